"""Finds the passwords and keys that only their place in a URL, a header or a command gives away."""

import base64
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from dataprep_assets.clean.rewrite.secrets.scan import Finder, Secret
from dataprep_assets.clean.rewrite.secrets.values import (
    MAX_VALUE,
    Holds,
    is_secret,
)


def _is_encoded_login(value: str) -> bool:
    """Return whether a value is the Base64 of `user:password`."""
    login = base64.b64decode(value).decode("latin-1")
    return login.isascii() and is_secret(login.partition(":")[2], Holds.PASSWORD)


_is_password = partial(is_secret, kind=Holds.PASSWORD)
_is_api_key = partial(is_secret, kind=Holds.API_KEY)
_is_token = partial(is_secret, kind=Holds.TOKEN)


def _in_place(
    kind: str, trigger: str, pattern: str, accepts: Callable[[str], bool] = _is_password
) -> Finder:
    """Return a finder of what a pattern's group matches. The pattern starts as the trigger does."""
    match_at = re.compile(pattern).match

    def find(text: str, starts: Sequence[int]) -> Iterator[Secret]:
        for start in starts:
            match = match_at(text, start, start + 2 * MAX_VALUE)
            if match and accepts(match[1]):
                yield Secret(kind, match[1], match.start(1), [match.span(1)])

    return Finder(trigger, find)


# After a quote, anything but a letter or a digit may be the code that follows a string.
_ARGUMENT = r"""["']?([A-Za-z0-9][^\s"'`\\;|&<>()\[\]{},]*+)(?![(<\[{])"""
PASSWORDS = [
    # A password may hold an @. A number and a mark after the colon are a port and what follows it.
    _in_place(
        "URL",
        r"://[^\s/:]*:[^\s/@]+@",
        r"""://[^\s/:"'<>\[?#]*+:(?!\d+[?#,;&|)])([^\s/"'`<>\\]+)@[\w\[$%{<]""",
    ),
    # With a / in it, it is told from a port and a path by its start and by the user's name.
    _in_place(
        "URL",
        r"://[\w-]*:[^\s/@:]+/[^\s@:]*@",
        r"""://[\w-]*+:(?!\d+/|[$%{]|(?i:\w*port)/)([^\s"'`<>\\@:]+)@(?!sha256:)\w""",
    ),
    _in_place("URL", r"https?://\w{20,}[:@]", r"\w+://(\w+)(?::[\w-]*)?@\w", _is_api_key),
    # Azure's shared access signature is 32 bytes in Base64.
    _in_place("URL", r"[?&;]sig=", r".sig=([A-Za-z0-9+/%]{43,90}(?:=|%3[dD]))", _is_token),
    _in_place("URL", r":[^\s:/]+@tcp\(", r""":([^\s"'`<>\\]+)@tcp\("""),
    _in_place(
        "header",
        r"(?:Bearer|Basic|Token) [\w+/.~-]{16}",
        r"\w+ ([A-Za-z0-9_+/.~-]*[A-Za-z0-9_-]=*+)(?![\w(])",
        _is_token,
    ),
    _in_place(
        "header",
        r"(?i)authorization\W{1,8}(?:token|bearer) \w{16}",
        r"\w+\W+\w+ ([A-Za-z0-9]++)(?![\w(+/.~=-])",
        _is_api_key,
    ),
    _in_place(
        "setting",
        r"""["']auth\\?["']: ?\\?["']""",
        r""".auth\W+?["']((?:[A-Za-z0-9+/]{4})++(?:[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?)\\?["']""",
        _is_encoded_login,
    ),
    _in_place(
        "command",
        r"IDENTIFIED (?:WITH \w+ )?BY '|' identified by '",
        r"""(?i)(?:' )?identified (?:with \w+ )?by '([^\s"'`\\]+)'""",
    ),
    _in_place(
        "command",
        r"curl [^\n]*(?:-u|--user) ",
        rf"""curl (?:[^\n]{{0,200}}? )?(?:-u|--user) ["']?[\w.@-]{{1,80}}:{_ARGUMENT}""",
    ),
    _in_place(
        "command", r"mysql(?:dump|admin)? -", rf"mysql\w* (?:[^\n]{{0,200}}? )?-p{_ARGUMENT}"
    ),
    _in_place("command", "sshpass -p", rf"sshpass -p ?{_ARGUMENT}"),
    _in_place(
        "command",
        r"--password [^-]|requirepass \w",
        rf"\S+ (?=\S{{0,80}}\d){_ARGUMENT}",
    ),
]

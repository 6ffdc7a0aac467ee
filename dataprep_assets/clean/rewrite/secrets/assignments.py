"""Finds the passwords and keys that are assigned to a name such as `db_password`."""

import re
import string
from collections.abc import Iterator, Sequence

from dataprep_assets.clean.rewrite.secrets.scan import Finder, Secret
from dataprep_assets.clean.rewrite.secrets.values import (
    MAX_VALUE,
    SECRET_NAME,
    holds,
    is_generated,
    is_scrambled,
    is_secret,
    is_strong,
    is_wordy,
)

_NAME_CHARACTERS = string.ascii_letters + string.digits + "_.-"
_LINE_CONTEXT, _CODE_CONTEXT, _VARIABLE_CONTEXT = 200, 300, 3000

_QUOTE = r"""\\{0,3}["']"""
# What may stand between a setting's name and its value, in the syntax that both engines know.
_LINKS = {
    "element": rf"(?:{_QUOTE})?>(?:<!\[CDATA\[)?|</(?:name|key)>\s{{0,40}}<(?:value|string)>",
    "pair": rf"(?:{_QUOTE})?,?\s{{1,40}}(?:{_QUOTE})?value(?:{_QUOTE})? ?[:=] ?",
    "typed": r"(?:: ?&?[\w\[\]]{3,16}(?: ?\| ?\w{3,9}){0,2}| string|\[[0-9]{0,4}\]) ?= ?",
    "compared": r" ?[=!]==? ?",
    "fallback": r"""["']?[)\]]? (?:\|\||\?[?:]|or) """,
    "block": r": [>|][-+]?\r?\n[ \t]{1,80}",
    "wrapped": r"""(?: ?= ?\(|":\r?\n| =\r?\n)\s{0,80}(?=b?["'])""",
    "assigned": rf"(?:{_QUOTE})?\]?[ \t]{{0,40}}(?::=|=>|\?=|<-|[:=])[ \t]{{0,40}}",
    "listed": rf"{_QUOTE}, ?",
    "called": r"\(",
    "spaced": r"[ \t]{1,40}",
}
_SETTING = re.compile(
    rf"(?:ENV \w{{0,60}}?)?(?P<name>{SECRET_NAME})(?:"
    + "|".join(f"(?P<{name}>{pattern})" for name, pattern in _LINKS.items())
    + ")",
    re.IGNORECASE,
)
_SETTING_TRIGGER = (
    rf"""(?i){SECRET_NAME}(?:[\\"'\]]{{0,5}}[ \t]*(?:[:=>]|<-)|[\\"', \t(]+["']|</|\[[0-9]*\] ?="""
    r"""| string ?=| [!?]=|["',]*\s+["']?value|["']?[)\]]? (?:\|\||\?[?:]|or) ["'])"""
)
_OPENING = re.compile(r"""(?:[bBrRuULN@]|[bB][rR])?(\\{0,3})("{3}|'{3}|["'`])""")
_QUOTED = {
    quote: re.compile(rf"(?:[^\s\\{quote}]|\\\S){{1,{MAX_VALUE}}}+") for quote in ("'", '"', "`")
}
_QUOTED_IN_YAML = re.compile(rf"(?:[^\s']|''){{1,{MAX_VALUE}}}+(?='\r?$)", re.MULTILINE)
_REST_OF_LINE = re.compile(rf"\S{{1,{MAX_VALUE}}}+(?=\r?$| +#)", re.MULTILINE)
_ENDS_STRING = re.compile(r"""(["'`])\1*[;,)]*\Z|(?:\\[nr])+\\\Z""")
_NEXT_SETTING = re.compile(r"\s{0,200}(?:\Z|[#\[`-]|[\w.-]{1,80} ?[:=])")
_SHELL_DEFAULT = re.compile(r"""(?:(?<=:)-|(?<=:=))([^\s"'`\\${}]{1,200})\}""")
_NEXT_LITERAL = re.compile(
    r"""(["'])(?:\s{0,80}\+|[ \\\r]{0,3}\n)\s{0,80}\1(?P<part>[\w+/=-]++)(?=\1(?! ?[:=]))"""
)
_WITHOUT_ESCAPES = re.compile(rf"""[^\s\\"'`]{{1,{MAX_VALUE}}}+""")
_FORMATTED = re.compile(r"""\b[rR]?[fF][rR]?["']|\$"|`""")
_BARE_QUOTE = re.compile(r"""(?<!\\)["'`]""")
_ELEMENT = re.compile(rf"""([^\s<>"'`\\]{{1,{MAX_VALUE}}}?)(?:\]\]>)?</""")
_LINE_END = re.compile(r"""[ \t]{0,80}(?:\r?\n|\Z)|[ \t]{1,80}[#;]|\\[nr]""")
_COMMAND_GOES_ON = re.compile(r""" [^=+*%?:<>(.,]|["'`](?!\w)|;""")
_LINE_START = re.compile(r"[ \t]*(?:[-#;>+] ?|// ?)?[ \t]*")
_IN_CONNECTION = re.compile(r"""[^\s\\"'`<>()\[\]{},;]++""")
_IN_QUERY = re.compile(r"""[^\s\\"'`<>()\[\]{},;&]++""")
_FIRST_PARAMETER = re.compile(_IN_QUERY.pattern + r"(?=[;&][A-Za-z][\w ]{2,30}=)")
_FOLLOWS_PARAMETER = re.compile(r"""(?:=[^=;\s"']*; ?|\b(?:user|host|dbname)=\S+ )\Z""")
_EXPRESSION = re.compile(
    r"[A-Za-z_$][\w$]*(?:(?:\??\.|->|::)[A-Za-z_]\w*)+[!?]?|[A-Za-z_]\w*[-+*/|&%]+\w{1,3}"
    r"|[A-Za-z]*(?:_[A-Za-z]+\d*)+_?\d*|0[xb]\w+|[a-z]+(?:[A-Z][a-z]+)+\d?|[a-z_]+[?!]"
    r"|u?(?:int|float)\d+"
)
_LOOKS_LIKE_CODE = re.compile(
    r"\b(?:def|func|function|return|class|var|let|const|self|this|import)\b|[;{(,]\r?\n|\)\r?\n"
    r"""|\"\"\"|>>>|:param"""
)
_BRACKET = re.compile(r"[()\[\]{}<>,;]")
_SETTING_LINE = re.compile(r"(?m)^[ \t-]*[\w.-]+ ?[:=] ?\S+\r?$")


def _find_settings(text: str, starts: Sequence[int]) -> Iterator[Secret]:
    for start in starts:
        if not (setting := _SETTING.match(text, start)):
            continue
        start = setting.start("name")
        line = text[max(0, start - _LINE_CONTEXT) : start].rpartition("\n")[2]
        before = line.rstrip(_NAME_CHARACTERS)
        if before.endswith("\\") and line[len(before) :].startswith(("n", "r")):
            before, line = "", line[len(before) + 1 :]
        name = line[len(before) :] + setting["name"]
        if not (kind := holds(name)) or not (span := _value_span(text, setting, before, name)):
            continue
        value = text[slice(*span)]
        after = text[span[1] : span[1] + 4]
        if is_secret(value, kind, name) and _assigns(setting.lastgroup, before, name, value, after):
            spans = [span, *_further_parts(text, setting, span[1])]
            value = "".join(text[slice(*part)] for part in spans)
            yield Secret("setting", value, span[0], spans, text[span[0] - 1] not in _QUOTED)


def _further_parts(text: str, setting: re.Match[str], end: int) -> Iterator[tuple[int, int]]:
    """Yield the rest of a value that is spread over string literals, or over a block's lines."""
    pattern = _NEXT_LITERAL
    if block := setting["block"]:
        indent = block.partition("\n")[2]
        pattern = re.compile(rf"(?m)\r?\n{indent}(?P<part>[\w+/=-]++)(?=\r?$)")
    while (match := pattern.match(text, end)) and not is_wordy(match["part"]):
        yield match.span("part")
        end = match.end()


def _assigns(link: str | None, before: str, name: str, value: str, after: str) -> bool:
    """Return whether a value belongs to the name, where lists and prose are spelled alike."""
    if link == "listed":
        is_pair = before.rstrip("\\\"' ").endswith(("(", "{")) and re.search("[)}]", after)
        return bool(is_pair) and (is_strong(value) or "define" in before[-10:])
    if link == "called":
        method = name.rpartition(".")[2].lower()
        is_builder = "." in name and method in ("password", "apikey", "api_key", "token", "secret")
        return method.startswith(("set", "with")) or (is_builder and is_strong(value))
    if link == "spaced":
        is_declared = before.endswith(("#define ", "ENV ", "WITH ")) or name.startswith("--")
        return is_declared or (is_strong(value) and name.lower() not in ("pass", "secret", "token"))
    if link == "wrapped":
        is_tuple = after[1:].startswith(",") and not before.endswith('"')
        return ":" not in after and not is_tuple
    if link == "fallback":
        return is_strong(value) or name.rpartition(".")[2].isupper()
    return link != "compared" or is_strong(value)


def _value_span(
    text: str, setting: re.Match[str], before: str, name: str
) -> tuple[int, int] | None:
    """Return where a setting's value is, if it is a literal. `before` is the rest of its line."""
    start, link = setting.end(), setting.lastgroup
    if link == "element":
        is_opening = before.endswith(("<", ":", 'name="', 'key="', "<name>", "<key>"))
        element = _ELEMENT.match(text, start)
        return element.span(1) if element and is_opening else None
    if link == "block":
        line = _REST_OF_LINE.match(text, start)
        return (start, start + len(_ENDS_STRING.sub("", line[0]))) if line else None
    if before.endswith("${") and (default := _SHELL_DEFAULT.match(text, start)):
        return default.span(1)
    if span := _generated_span(text, setting, before, name):
        return span
    if opening := _OPENING.match(text, start):
        # In `hidden ? "password" : "text"`, the colon assigns nothing.
        is_choice = before.rstrip("\"' ").endswith("?") and ":" in setting[0]
        return None if is_choice else _quoted_span(text, opening, before + setting[0])
    if not (bare := _WITHOUT_ESCAPES.match(text, start)):
        return None
    if link == "spaced" and before.lstrip() == "ENV ":
        return _bare_span(text, bare, before, name, "=")
    if link == "pair":
        return _bare_span(text, bare, "", name, ": ")
    return _bare_span(text, bare, before, name, setting[link]) if link == "assigned" else None


def _generated_span(
    text: str, setting: re.Match[str], before: str, name: str
) -> tuple[int, int] | None:
    """Return where a generated password is, if it fills the rest of a line of settings.

    It may hold any symbol, so only the line's end shows where it ends.
    """
    start, line_start = setting.end(), setting.end("name") - len(name) - len(before)
    if (setting["assigned"] or "").strip() not in ("=", ":") or not _LINE_START.fullmatch(before):
        return None
    if text[line_start - 1 : line_start] not in ("", "\n") or text.startswith(" #", start - 1):
        return None
    if text.startswith("'", start):
        quoted = _QUOTED_IN_YAML.match(text, start + 1)
        return quoted.span() if quoted and is_generated(quoted[0]) else None
    if _OPENING.match(text, start) or not (line := _REST_OF_LINE.match(text, start)):
        return None
    if not is_generated(line[0]) or _LOOKS_LIKE_CODE.search(_around(text, *line.span())):
        return None
    value, end = line[0], line.end()
    # A connection string has more parameters, and code may go on in the next line.
    if re.search(r"[;&][A-Za-z][a-z]{2}\w*=", value):
        return None
    if re.search(r"[(\[{\\]", value) and not _NEXT_SETTING.match(text, end):
        return None
    # A string that holds the whole setting keeps its end.
    if closing := _ENDS_STRING.search(value):
        quote, earlier = closing[1], text[max(0, start - _VARIABLE_CONTEXT) : start]
        if not quote or (value.count(quote) % 2 and quote in earlier and "#" not in value):
            end = start + closing.start()
    return start, end


def _around(text: str, start: int, end: int) -> str:
    return text[max(0, start - _CODE_CONTEXT) : start] + "\n" + text[end : end + _CODE_CONTEXT]


def _quoted_span(text: str, opening: re.Match[str], before: str) -> tuple[int, int] | None:
    escape, quote = opening.groups()
    match = (_WITHOUT_ESCAPES if escape else _QUOTED[quote[0]]).match(text, opening.end())
    if not match or not text.startswith(escape + quote, match.end()):
        return None
    value, end = match[0], match.end() + len(escape + quote)
    # In "password="+x+"y", the first quote ends a string and the second one starts another.
    may_be_closing = not escape and (before.count(quote) % 2 or len(before) >= _LINE_CONTEXT)
    if (may_be_closing and not value[0].isalnum()) or text[end : end + 1].isalnum():
        return None
    if _FORMATTED.search(before + opening[0]) and ("{" in value or "}" in value):
        return None
    if not any(before.count(mark) % 2 for mark in _QUOTED) and is_generated(value):
        return match.span()
    # Another kind of quote may end a string that holds the whole setting.
    if re.search(r"""(?<![A-Za-z0-9\\])["'`]|(?<!\\)["'`](?![A-Za-z0-9])|\\[nrt]$""", value):
        return None
    return None if len(_BARE_QUOTE.findall(value)) > 1 else match.span()


def _bare_span(
    text: str, match: re.Match[str], before: str, name: str, link: str
) -> tuple[int, int] | None:
    """Return where a value without quotes is, unless it may be a variable or other code."""
    start, value = match.start(), match[0]
    if not value[0].isalnum() or link.strip() not in ("=", ":"):
        return None
    if link == "=" and (end := _end_of_parameter(text, start, before)):
        value = text[start:end]
        is_code = _is_expression(value) or text.startswith(("(", "[", "{"), end)
        return None if is_code or _is_variable(text, start, value) else (start, end)
    # The last of these is a registry's setting in .npmrc.
    is_shell = link == "=" and (
        name.isupper() or name.startswith("-") or before.endswith(('"', "'", "/:"))
    )
    value = value.removesuffix(";") if is_shell else value
    end = start + len(value)
    # In code, what follows an operator or a # would belong to it.
    goes_on = (
        is_shell and not re.search("#|[-=+*/%&|^]$", value) and _COMMAND_GOES_ON.match(text, end)
    )
    if not (goes_on or _LINE_END.match(text, end)):
        return None
    if value.endswith((":", ",", ";", ".")) or "/*" in value or "*/" in value:
        return None
    if not is_shell and not _LINE_START.fullmatch(before):
        return None
    around = _around(text, start, end)
    if _LOOKS_LIKE_CODE.search(around) or _BRACKET.search(before):
        is_literal = _is_literal_in_code(value, is_shell) and not _is_variable(text, start, value)
    else:
        is_setting = is_shell or "." in name or bool(_SETTING_LINE.search(around))
        is_literal = _is_literal_in_settings(value, is_shell, is_setting)
    return (start, end) if is_literal else None


def _end_of_parameter(text: str, start: int, before: str) -> int | None:
    """Return where a value ends, if it is in a connection string or in a URL's query."""
    in_query = before.endswith(("?", "&", "#", "&amp;")) and bool(before[:-1].strip())
    match = (_IN_QUERY if in_query else _IN_CONNECTION).match(text, start, start + MAX_VALUE)
    if match and (in_query or _FOLLOWS_PARAMETER.search(before[-80:])):
        return match.end()
    first = _FIRST_PARAMETER.match(text, start, start + MAX_VALUE)
    return first.end() if first else None


def _is_expression(value: str) -> bool:
    return bool(_EXPRESSION.fullmatch(value)) and not is_scrambled(value)


def _is_literal_in_code(value: str, is_shell: bool) -> bool:
    """Return whether a value among code is a literal, as in a script or an embedded file."""
    if _BRACKET.search(value) or _is_expression(value):
        return False
    return is_shell or (is_strong(value) and not re.match(r"\w+\.[a-z_]+\b", value))


def _is_literal_in_settings(value: str, is_shell: bool, is_setting: bool) -> bool:
    """Return whether a value with no code around it is a literal, and not a call or prose."""
    if _BRACKET.search(value):
        return bool(re.search(r"[@#$^]|![^=]", value))
    if _is_expression(value):
        # With a number in it, what is spelled as a variable is more likely a password.
        return (is_shell and "." not in value) or bool(re.search(r"\d\d", value))
    return is_setting or not (value.isalpha() and is_wordy(value))


def _is_variable(text: str, start: int, value: str) -> bool:
    """Return whether a value is a name that the code nearby assigns or takes as a parameter."""
    if not value.isidentifier():
        return False
    nearby = text[max(0, start - _VARIABLE_CONTEXT) : start]
    if value not in nearby:
        return False
    endings = (" =", "=", ",", ")", ":", " :=")
    return any(f"{first}{value}{last}" in nearby for first in " \n\t(," for last in endings)


ASSIGNMENTS = [
    Finder(_SETTING_TRIGGER, _find_settings),
    Finder("ENV [A-Za-z]", _find_settings),
]

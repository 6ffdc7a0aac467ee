"""Keeps the user name and the query of a web address out of all that is stored or shown.

Either may be a token. As soon as a URL is read, they are replaced by a handle, as in
`https://hidden-3f2a9c1b07de@host/a.jsonl`, and only a request puts them back.
"""

import re
from dataclasses import dataclass

import xxhash

from dataprep_assets.errors import SettingsError

_URL = re.compile(r"(?P<scheme>\w+://)(?:(?P<user>[^/?]*)@)?(?P<rest>.*)", re.DOTALL)
_HANDLE = re.compile(r"(?<=://)(hidden-[0-9a-f]{12})@")
_BARE_QUERY = re.compile(r"\.(?:[a-z]\w+)(\?)[\w%~][\w%~.-]*\Z")
# These are the parameters of AWS's, Google's and Azure's signatures, and the usual tokens.
_SIGNING = re.compile(
    r"(x-amz-[\w-]+|x-goog-[\w-]+|expires|policy|key-pair-id|awsaccesskeyid|googleaccessid"
    r"|s[eiprstv]|sip|spr|srt|sdd|sk(oid|tid|[estv])|sig|signature|(access_|private_)?token)=.*",
    re.IGNORECASE,
)
_FILE_NAME = re.compile(r".*/[^/]*\.(?!php|aspx?|jsp|cgi)[^/.]+")


@dataclass(frozen=True, repr=False)
class Credentials:
    user: str
    query: str


_by_handle: dict[str, Credentials] = {}


def hidden(text: str) -> str:
    """Return a URL with a handle in place of its credentials, and any other text as it is."""
    if not (url := _URL.fullmatch(text)) or _HANDLE.search(text):
        return text
    scheme = url["scheme"].lower()
    is_web = scheme in ("http://", "https://")
    rest, query = _split_query(url["rest"])
    user = url["user"] or ""
    has_key = scheme in ("s3://", "s3a://", "hf://", "gs://") and user
    is_signed = re.search(r"(?i)(^|&)[\w-]*(sig|signature|token)=", query)
    if re.search(r"://[^/@?]*:(?!\d+[/?])[^@]*@", text) or (not is_web and (has_key or is_signed)):
        raise SettingsError(
            "A URL holds a password or key. Give credentials in the environment or a profile."
        )
    if not is_web or not (user or query):
        return text
    # A renewed signature names the same file, while `?part=2` names another file than `?part=1`.
    # The query of a program, such as `download?token=…`, may be all that names the file.
    is_file = _FILE_NAME.fullmatch(rest)
    identifying = [
        parameter
        for parameter in query.split("&")
        if not (is_file and _SIGNING.fullmatch(parameter))
    ]
    handle = f"hidden-{xxhash.xxh3_64_hexdigest(repr((rest, identifying)).encode())[:12]}"
    _by_handle[handle] = Credentials(user, query)
    return f"{scheme}{handle}@{rest}"


def _split_query(rest: str) -> tuple[str, str]:
    """Split at the question mark that starts a query. Any other one is a pattern's wildcard."""
    if mark := re.search(r"(\?)[^/?]*=", rest) or _BARE_QUERY.search(rest):
        return rest[: mark.start(1)], rest[mark.end(1) :]
    return rest, ""


def without_handle(url: str) -> str:
    return _HANDLE.sub("", url)


def credentials_of(url: str) -> Credentials | None:
    """Return what a URL's handle stands for, if this process has read the URL that had them."""
    return _by_handle.get(handle[1]) if (handle := _HANDLE.search(url)) else None


def remember(url: str, credentials: Credentials | None) -> None:
    """Let this process use credentials that another has read."""
    if credentials and (handle := _HANDLE.search(url)):
        _by_handle[handle[1]] = credentials

"""Tells a password or a key from the other things that a setting of such a name can hold."""

import re
from enum import Enum, auto
from functools import lru_cache
from itertools import pairwise

STAND_IN = "REDACTED"
NUMERIC_STAND_IN = "9000000"
MAX_VALUE = 2048


class Holds(Enum):
    """What a setting's name says of its value."""

    PASSWORD = auto()
    """It may be as plain as a word."""
    SECRET = auto()
    """It may be chosen by a person, but the name also has other uses."""
    API_KEY = auto()
    """It is random, and may be hexadecimal."""
    TOKEN = auto()
    """It is random. In hexadecimal it is more likely a hash or a test vector."""
    KEY = auto()
    """A name such as OPENAI_KEY. Most of these hold no secret, so the value must be Base64."""


SECRET_NAME = (
    "(?:pass(?:word|wd|phrase)?|pwd|[_.]pw|secret|token|_auth|(?-i:_KEY)"
    "|(?:api|app|access|account|auth|secret|private|master|signing|encryption|license|client"
    "|subscription)[_.-]?key)"
    "(?:[_.-]?(?:[0-9]|prod|production|dev|staging|live|value|base|confirmation))?"
)
"""The pattern of the end of a setting's name, in any case. `password_field` does not match it."""
_NAME_END = re.compile(rf"(?:{SECRET_NAME})\Z", re.IGNORECASE)
_NAME_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_OWNERS = (
    "db|database|mysql|pg|postgres|redis|mongo|ldap|smtp|mail|email|ftp|ssh|admin|root|user|key"
    "|store|auth|proxy|wifi|mqtt|rabbitmq|require|login|default|api|sql|bind"
)
_OWNED_PASS = re.compile(rf"(?:^|_)(?:{_OWNERS})_?(?:pass|pw)(?:_|$)")
_SERVICE_KEY = re.compile(
    "(?:api|app|access|account|auth|client|consumer|license|subscription|webhook|bot|jwt|session"
    "|refresh|bearer|github)_?(?:key|secret|token)|secret_key_base"
)
_HARMLESS_KEY = re.compile("test|example|sample|cache|site|host|ssh|gpg|pgp|verif|pub")
_NOT_SECRET = re.compile(
    "(?:^|_)(?:hashed|hash|public|pub|publishable|next|page|continuation|sync|csrf|xsrf|idempotency"
    "|err|error|msg|label|lbl|invalid|forgot|show|hide|is|has|use|ask|prompt|no|allow|title|hint"
    "|icon|field|type|enter|missing|empty)_"
    "|(?:update|change|grant|request|client|verification|lock)_token|^pass_value"
)

_WORD = re.compile("[A-Z]?[a-z]{3,}")
_PART = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_HEX = re.compile("(?:0x)?[0-9a-fA-F]+")
_BASE64_KEY = re.compile(r"[\w+/-]{20,}={0,2}")
_UUID = re.compile("[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_HASH_LENGTHS = (32, 40, 56, 64, 96, 128)
_MIN_HEX_KEY, _MAX_GENERATED = 20, 128
_PROTECTED = re.compile(
    r"\$[\w-]{1,20}\$|\{[\w-]{3,20}\}|\*[0-9A-F]{40}$|md5[0-9a-f]{32}$|ENC[(\[]|!vault"
    r"|(?i:pbkdf2|scrypt|bcrypt|argon2|sha-?(?:1|256|384|512)|md5|scram-sha)[\w-]{0,12}[$:]"
    r"|sha(?:1|256|384|512)-|AQAAAA[EI]AA|U2FsdGVkX1|[\w.-]+:(?:\$\w{1,8}\$|\{SHA\})"
)
_TEMPLATE = re.compile(
    r"\$\{|\$\(|\{\{|<%|#\{|\{%|%\(\w+\)|\{[\w.]*(?:[}\[(]|![rsa]\}|:[^{}]{0,20}\})|\{$|\\\("
    r"|^\$[A-Za-z_][a-z_]*\d?$|^\$[A-Z_][A-Z_0-9]*$|^\$\d$|\$[A-Z_]{4,}\b|^\$[a-z]+(?:[A-Z][a-z]+)+$"
    r"|^\$\w+(?:->|[:.\[])|^%\w+%$|^\W*%[\d.-]*[a-z@]\W*$|%[sd](?![A-Za-z0-9])"
    r"|^<.*>$|^\[.*\]$|^\{.*\}$|^\(.*\)$|^@.*@$|^__.*__$|^&lt;|^[:@?][a-z_]+$"
    r"|\.\.\.|…|\*\*\*"
)
_MARKED = re.compile(
    f"example|placeholder|change[_-]?(?:me|it|this)|replace[_-]?(?:me|this|with)|{STAND_IN.lower()}"
    r"|dummy|sample|(?<![a-z0-9])(?:your|fake|insert[_-]|todo\b)|[_-]here$"
)
_PLACE = re.compile(
    r"(?:\.{0,2}|~)/[\w.-]+(?:/[\w.-]+)*/?$|[A-Za-z]:\\"
    r"|[\w./-]+\.(?:txt|pem|key|json|ya?ml|html?|php|js|py|png|svg|p12|jks|gpg|enc|crt|der)$"
)
_CODE = re.compile(
    r"\^.*[$*+\]]|.*(?:\[a-z|\[A-Z|\[0-9|\[\^|\(\?[:=!<iP]|\\[dwsx]|\\u[0-9a-f]{4}|\\[0-7]{3})"
    r"|.*(?:required|nullable|string)\||[A-Za-z_][\w.]*\(.*\)$|--?[a-z][a-z-]*$|[#.][a-z_-]+\d?$"
    r"|#[0-9a-fA-F]{3,8}$|[\w.]+\[[\w=]*\]$"
    r"|0x[0-9a-fA-F]{1,16}$|\w+://|arn:|\w+::|(?:env|file|vault|pass):"
)
_VERSION = re.compile(r"[\^~<>=v]{0,2}\d+\.\d+(?:\.[\dx*]+(?:[-+.]?[A-Za-z0-9][\w.+-]*)?)?")
# A generated password often holds one mark of a template or a pattern, but seldom a whole one.
_WHOLE_CODE = re.compile(
    r"""\$\{\w.*\}|\$\(\w.*\)|\{\{.*\}\}|<%.*%>|[#%]\{\w.*\}|%\(\w+\)|\{[\w.]{3,}\}|\$[A-Z_]{5}"""
    r"""|a-z|A-Z|0-9|\(\?[:=!].*\)|(?:\\[dwsxu0-3].*){2}|\.\.\.|["'][+.,].*[+.,]["']"""
    r"""|^\$?[\w.:>-]+(?:[(\[].*[)\]])?[,;]?$"""
)
_ABOUT_SECRETS = re.compile("pass|pwd|pswd|secret|token|key|credential|auth|login|user")
_PLAIN_WORDS = re.compile(
    "(?:my|the|a|some|new|old|bad|wrong|good|other|not|no|un|test(?:ing)?|demo|mock|foo|bar|baz|qux"
    "|spam|eggs|blah|abc|def|xyz|asdf|qwerty|hello|world|x|pw|admin|root|guest|default|none|null|nil"
    "|true|false|yes|on|off|undefined|empty|blank|string|str|bytes|text|char|varchar|int|integer"
    "|bool|boolean|number|object|any|anything|something|whatever|value|name|data|input|field|hidden"
    "|required|optional|enabled?|disabled?|always|never|auto|prompt|ask|set|valid|invalid|correct"
    "|incorrect|missing|known|error|failed|ok|plain|clear|hash(?:ed)?|encrypted|masked|removed|omit"
    "|omitted|ignored?|used|anonymous|email|md5|sha1|sha256|sha512|bcrypt|base64|utf-?8|write|read"
    "|reserved|attribute|postgres|mysql|redis|unicode|self|this|lock|wachtwoord|kennwort|senha|contrasena|clave"
    r"|[\W_])+"
)


@lru_cache(maxsize=4096)
def holds(name: str) -> Holds | None:
    """Return what a setting of this name holds, or None if it is no secret."""
    if not (ending := _NAME_END.search(name[-40:])):
        return None
    last, words = ending[0].lower(), "_".join(_NAME_WORD.findall(name)).lower()
    if _NOT_SECRET.search(words):
        return None
    if last.startswith(("passw", "passp", "pwd")):
        # In capitals and alone, this is the working directory or a part of a connection string.
        return Holds.SECRET if name in ("PWD", "OLDPWD") else Holds.PASSWORD
    if last.startswith(("pass", "_pw", ".pw")):
        if _OWNED_PASS.search(words):
            return Holds.PASSWORD
        return Holds.SECRET if "pass" in words.split("_") or "pw" in last else None
    if last.startswith("_key"):
        return None if _HARMLESS_KEY.search(words) else Holds.KEY
    is_shouted = name.isupper() and "_" in name and "private" not in last
    if is_shouted or _SERVICE_KEY.search(words):
        return Holds.SECRET if "secret" in last else Holds.API_KEY
    return Holds.SECRET if "secret" in last else Holds.TOKEN


def is_secret(value: str, kind: Holds, name: str = "") -> bool:
    """Return whether a setting's value is a secret, as far as its spelling shows."""
    if not 4 <= len(value) <= MAX_VALUE or not value.isprintable() or " " in value:
        return False
    if _PROTECTED.match(value) or _UUID.search(value) or _VERSION.fullmatch(value):
        return False
    if is_made_up(value):
        return False
    if kind in (Holds.PASSWORD, Holds.SECRET) and is_generated(value):
        return True
    if (
        _TEMPLATE.search(value)
        or _CODE.match(value)
        or (_PLACE.match(value) and not _is_random(value))
    ):
        return False
    if kind is Holds.KEY:
        return bool(_BASE64_KEY.fullmatch(value)) and is_scrambled(value) and not is_hex(value)
    if is_hex(value) and len(value) >= 16:
        if kind is Holds.PASSWORD:
            return len(value.removeprefix("0x")) not in _HASH_LENGTHS
        if len(value) < _MIN_HEX_KEY:
            return False
        is_for_service = _SERVICE_KEY.search("_".join(_NAME_WORD.findall(name)).lower())
        return kind is Holds.API_KEY or bool(is_for_service) or (name.isupper() and "_" in name)
    if kind is Holds.PASSWORD:
        return _is_password(value)
    return _is_random(value) or (kind is Holds.SECRET and is_strong(value) and _is_password(value))


def is_strong(value: str) -> bool:
    """Return whether a value mixes letters with digits, and is too long to be a common word."""
    has_both = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
    is_name = re.fullmatch(r"[A-Za-z]+([_.-][A-Za-z]+)+_?\d", value) and not is_scrambled(value)
    return len(value) >= 7 and has_both and not is_name


def is_made_up(value: str) -> bool:
    """Return whether a value says that it is an example, or only counts or repeats."""
    lower, is_masked = value.lower(), "xxxx" in value or "XXXX" in value
    if is_masked or _MARKED.search(lower) or value.startswith(NUMERIC_STAND_IN):
        return True
    steps = sum(0 <= ord(second) - ord(first) <= 1 for first, second in pairwise(lower))
    return steps >= 0.7 * (len(value) - 1) or (len(value) >= 16 and len(set(value)) <= 5)


def is_hex(value: str) -> bool:
    return bool(_HEX.fullmatch(value))


def is_wordy(value: str, share: float = 0.65) -> bool:
    """Return whether a value is mostly words, as a variable's name is and a random text is not."""
    words = [word for word in _WORD.findall(value) if not re.search("(?i)[^aeiouy]{5}", word)]
    return sum(map(len, words)) > share * sum(map(str.isalnum, value))


def is_scrambled(value: str) -> bool:
    """Return whether a value changes between cases and digits more often than names do."""
    parts = _PART.findall(value)
    is_mixed = value not in (value.lower(), value.upper())
    return is_mixed and len(parts) >= 5 and sum(map(len, parts)) < 2.8 * len(parts)


def is_generated(value: str) -> bool:
    """Return whether a value is a random mix of letters and symbols, as generators make them."""
    if not 10 <= len(value) <= _MAX_GENERATED or not value.isascii() or is_wordy(value, 0.8):
        return False
    parts, symbols = len(_PART.findall(value)), len(set(re.findall(r"[^\w.:/-]", value)))
    # Django's keys have no capitals, but many parts.
    is_mixed = is_scrambled(value) or (parts >= 3 and symbols >= 4) or (parts > 16 and symbols > 1)
    return is_mixed and not _WHOLE_CODE.search(value)


def may_be_name(value: str) -> bool:
    """Return whether a value may also name a module or a program, as `python3` does."""
    return bool(re.fullmatch(r"[\w.-]+", value)) and len(_PART.findall(value)) < 5


def _is_random(value: str) -> bool:
    if len(value) < 16 or not value.isascii() or (is_wordy(value) and not is_scrambled(value)):
        return False
    # Constants and names with short parts, such as CKA_X509_V3_ID, are not wordy either.
    if re.fullmatch(
        r"(?:(?:[A-Z]+|(?:[A-Z]?[a-z]{2,}+)++|[a-z]|\d)\d{0,4}(?:[_./:-]++|$))++", value
    ):
        return False
    has_both_cases = value not in (value.lower(), value.upper())
    return any(map(str.isdigit, value)) or (has_both_cases and len(value) >= 20)


def _is_password(value: str) -> bool:
    lower = value.lower()
    if re.fullmatch(r"[a-z]+\d?(?:[A-Z][a-z]+)*Pass(?:word|phrase)?", value):
        return False
    if is_scrambled(value) and value.isascii():
        return True
    if value.isdigit():
        return len(value) >= 6
    if not any(map(str.isalpha, value)) or _is_plain(lower):
        return False
    # Such as password2, or the name of an environment variable.
    if re.fullmatch(r"[A-Za-z_.:/-]+[0-9]?[:?]?", value) and _ABOUT_SECRETS.search(lower):
        return False
    if re.fullmatch("[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+", value):
        return False
    if any(map(str.isdigit, value)):
        return not _is_plain(lower.rstrip("0123456789")) or len(value) >= 8
    # Labels and prompts are capitalized words, in any script.
    if not value.isascii() or re.fullmatch(r"[A-Z][a-z]+[:?.]?|[A-Z]+", value):
        return False
    is_name = re.fullmatch("[A-Za-z]+(?:[_.:/-]+[A-Za-z]+)+|[a-z]+(?:[A-Z][a-z]{2,})+", value)
    return not is_name or (value.count("-") >= 2 and value.islower())


def _is_plain(lower: str) -> bool:
    # The length is limited because the pattern can split a text into words in many ways.
    return len(lower) <= 20 and bool(_PLAIN_WORDS.fullmatch(lower))

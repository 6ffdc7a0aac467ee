"""Finds email addresses in any script, and tells them from the other things that have an @.

The search starts at each @ and looks a limited distance to either side. Searching for the name
first would take quadratic time in a long word.
"""

import re
import string
import unicodedata
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from dataprep_assets.clean.hosts import top_level_domains
from dataprep_assets.clean.rewrite.stand_ins import Choose, Placeholders

EMAILS = Placeholders(
    "email", ("email@example.com", "firstname.lastname@example.org"), "email{}@example.com".format
)
_MAX_NAME, _CONTEXT = 64, 80
_MAX_UNSPACED_NAME = 6
_PLAIN_LETTERS = string.ascii_letters + string.digits + "._+-"

_FULL_WIDTH_AT = "\uff20"
_HALF_WIDTH = {ord(character) + 0xFEE0: character for character in _PLAIN_LETTERS + "@"}
# URLs and HTML escape the @. A search for each further spelling would add a tenth to the time.
_SPELLINGS = {
    "@": re.compile("@"),
    "%": re.compile("%(?:25)?40"),
    "&": re.compile("&#(?:0?64|x40);"),
}
_ESCAPE = re.compile(r"\\(?:u00[0-9a-fA-F]{2}|x[0-9a-fA-F]{2}|f[BIRP]|[nrt])|%[0-9A-F]{2}|%3[acde]")

_COMMON = {"com", "org", "net", "edu", "gov", "test", "example"}
_UNREGISTERED = {"test", "example", "invalid", "local", "localdomain", "internal", "intranet"}
_UNREGISTERED |= {"lan", "corp", "home", "onion", "uucp", "bitnet", "con", "测试", "測試", "テスト"}
_UNREGISTERED |= {"테스트", "испытание", "тест", "δοκιμή", "परीक्षा", "إختبار", "טעסט"}
_MAIL_HOSTS = {"gmail", "yahoo", "hotmail", "outlook", "aol", "icloud", "qq", "163", "yandex"}
_ALSO_FILE_TYPES = {"py", "sh", "md", "rs", "so"}
# These are top-level domains, but after an @ they are nearly always file types or attributes.
_WORDS_OF_CODE = {"zip", "mov", "java", "target", "data", "dot", "map", "new", "next", "call"}
_WORDS_OF_CODE |= {"read", "save", "open", "search", "select", "style", "prod", "total", "now"}

_VERSION = re.compile(r"v?\d+\.(?:\d|x\b)|\d+(?:\.\d+)?x(?:$|[._-])")
_CODE = re.compile(r"(?:self|this|cls|super|return|np|torch|jnp|tf)(?:\.|$)")
_REMOTE_PATH = re.compile(r":(?:[/~]|[\w.-]+/|[\w.-]+\.git\b)")
_IN_URL = re.compile(r"://[^\s/?#\"'<>,;]*\Z")
_LOGIN = re.compile(
    r"(?:\b(?:ssh|sftp|mosh|ssh-copy-id|autossh)(?: +-\w+(?: +[^\s-]\S*)?)*|\bProxyJump) +[\"']?\Z"
)
_MESSAGE_ID = re.compile(
    r"(?:(?:message-?id|msgid|in-reply-to|references|content-id|in article)[\"']?[:= ]"
    r"(?:[ \"']*<[^<>]*>)*[ \"']*<|\bcid:|\bnews:|"
    r"(?:(?:lore|lkml)\.kernel\.org/[\w-]+|mid\.gmane\.org|/message-id)/\S*)\Z",
    re.IGNORECASE,
)
_ID_HEADER = re.compile("id|in-reply|references|in article|news:|kernel")
_DIGIT = re.compile("[0-9]")
_HOLDS_SENDER = re.compile(r"(?:-\d+-|\.git\.)[a-z]|\.[a-z]{4,}\Z")
_CALLED_MAIL = re.compile(r"(?:mailto:|mail\W{1,4}|(?:From|To|Cc):[^\n@]{0,40})\Z", re.IGNORECASE)
_SHARED_DOMAIN = re.compile(r"\\?\{ ?[\w.-]+(?: ?[,|] ?[\w.-]+)+ ?\\?\}\Z")
# These words and particles often come straight before an address, in scripts without spaces.
_UNSPACED_LEAD = re.compile(
    ".*(?:联系|聯繫|聯絡|邮箱|郵箱|信箱|邮件|地址|[至到给給是为為或和]|[ぁ-ゖ](?![ぁ-ゖ]))(?! )"
)
# A list's bounces go to an address that holds the recipient's, as in bounce-ann=mail.test@….
_BOUNCE = re.compile(r"(?:<|\b(?=bounce|return-|SRS\d))([\w.+=-]+=)\Z")


class _Patterns(NamedTuple):
    domain: re.Pattern[str]
    names: tuple[re.Pattern[str], ...]
    """Each matches a name backwards, in one kind of script."""
    unspaced_name: re.Pattern[str]


@cache
def _patterns() -> _Patterns:
    """Compile the patterns for domains and names.

    An address ends where the script changes, since many languages put no space beside it.
    """

    def letters(*ranges: tuple[int, int]) -> str:
        points = (chr(point) for first, last in ranges for point in range(first, last + 1))
        return "".join(
            character for character in points if unicodedata.category(character)[0] in "LM"
        )

    latin = "A-Za-z" + letters((0xC0, 0x24F), (0x300, 0x36F), (0x1E00, 0x1EFF))
    spaced = letters((0x370, 0xDFF), (0x10A0, 0x10FF), (0x1200, 0x137F))
    unspaced = letters((0xE00, 0x109F), (0x1780, 0x17FF), (0x3041, 0x30FF))
    unspaced += "\u3400-\u9fff\uac00-\ud7a3"
    # A manual page escapes its hyphens, and LaTeX its underscores.
    labels = [
        rf"[{alphabet}0-9][{alphabet}0-9_-]{{0,62}}+" for alphabet in (latin, spaced, unspaced)
    ]
    labels[0] += r"(?:\\-[a-zA-Z0-9]{1,62}+){0,4}"
    last, inner = "|".join(labels), "|".join(rf"{label}\." for label in labels)
    literal = r"\[(?:[0-9.]{7,15}|IPv6:[\w:.]{3,45})\]"
    # Names are matched backwards. They may have an apostrophe, as in o'brien.
    marks = r"[_-]\\|\.(?!\.)|['\u2019](?=[oO](?![a-zA-Z])|[dD]\.)"
    return _Patterns(
        re.compile(f"(?:{inner}){{1,8}}(?:{last})|{literal}"),
        tuple(re.compile(rf"(?:[{alphabet}0-9+]+|{marks}|[_-])+") for alphabet in (latin, spaced)),
        re.compile(f"[0-9._-]*[{unspaced}]+"),
    )


def email_replacements(text: str, choose: Choose) -> list[tuple[int, int, str]]:
    """Return each address's start and end, with its placeholder."""
    if _FULL_WIDTH_AT in text:
        text = text.translate(_HALF_WIDTH)
    signs: list[tuple[int, int]] = []
    for first, pattern in _SPELLINGS.items():
        # Python finds one character many times faster than a pattern.
        if (start := text.find(first)) >= 0 and (first != "&" or "#" in text):
            signs += [sign.span() for sign in pattern.finditer(text, start, text.rfind(first) + 6)]
    return list(_replacements(text, sorted(signs), choose)) if signs else []


def _replacements(
    text: str, signs: list[tuple[int, int]], choose: Choose
) -> Iterator[tuple[int, int, str]]:
    done, match_domain = 0, _patterns().domain.match
    for at, after in signs:
        if at <= done or not (match := match_domain(text, after)):
            continue
        # Perl writes \@ in a string, and Texinfo @@.
        at -= text[at - 1] in "\\@"
        start = _name_start(text, max(done, at - _MAX_NAME), at)
        if start == at:
            continue
        before = text[max(0, start - _CONTEXT) : start]
        if not (domain := _domain_in(match[0], before)):
            continue
        end = after + len(domain)
        if _is_address(before, text[start:at], domain, text[end : end + _CONTEXT]):
            yield start, end, choose(f"{text[start:at]}@{domain}").replace("@", text[at:after])
            done = end


def _name_start(text: str, earliest: int, at: int) -> int:
    """Return where the name before an @ starts, which is `at` itself if there is none."""
    window, patterns = text[earliest:at], _patterns()
    # Most names are plain, and follow a space or a bracket.
    plain = window.rstrip(_PLAIN_LETTERS)
    if (
        plain.endswith((" ", "<", "\n"))
        and window[len(plain) :][:1].isalnum()
        and ".." not in window
    ):
        return earliest + len(plain)
    if window.endswith("}"):
        shared = _SHARED_DOMAIN.search(window)
        return earliest + shared.start() if shared else at
    if "%" in window or "\\" in window:
        # An escaped plus or dot is part of a name. Any other escape comes before it.
        window = re.sub("%2[BbEe]", "+++", window)
        window = _ESCAPE.sub(lambda escape: " " * len(escape[0]), window)
    backwards = window[::-1]
    length = _matched(patterns.names[0], backwards)
    if not window.isascii():
        length = max(length, _matched(patterns.names[1], backwards))
    if not length and (match := patterns.unspaced_name.match(backwards)):
        name = window[-match.end() :]
        lead = _UNSPACED_LEAD.match(name.rstrip("0123456789._-") + " ")
        return at - min(len(name) - (lead.end() if lead else 0), _MAX_UNSPACED_NAME)
    start = len(window) - len(window[len(window) - length :].lstrip("._+-\\"))
    bounce = length and window.endswith("=", 0, start) and _BOUNCE.search(window, 0, start)
    return earliest + (bounce.start(1) if bounce else start)


def _matched(pattern: re.Pattern[str], text: str) -> int:
    return match.end() if (match := pattern.match(text)) else 0


def _domain_in(dotted: str, before: str) -> str:
    """Return the domain that some dotted words start with, or an empty string."""
    labels = dotted.split(".")
    is_plain = labels[-1] in _COMMON or (dotted.isascii() and labels[-1] in top_level_domains())
    if is_plain or dotted.startswith("["):
        return dotted
    for last in range(len(labels) - 1, 0, -1):
        label, host = labels[last], ".".join(labels[:last])
        # A sentence may follow with no space, and start with a word that is a top-level domain.
        starts_sentence = label.istitle() or label.isascii() != labels[last - 1].isascii()
        if last > 1 and starts_sentence and labels[last - 1] in _COMMON:
            continue
        if ending := _ending_in(label):
            return f"{host}.{ending}"
    is_word = labels[-1].isalpha() and len(labels[-1]) > 1
    return dotted if is_word and _CALLED_MAIL.search(before) else ""


def _ending_in(label: str) -> str:
    """Return the top-level domain that a label is, or that it has before another word."""
    if label.startswith("xn--"):
        return label.rstrip("_-")
    if label.isascii():
        word = re.match("[a-z]+(?!_[a-z])|[A-Z]+(?![a-z])|[A-Z][a-z]+|", label)
        candidates = [word[0] if word else ""]
        # Text from a page may lack the space after an address.
        candidates += [
            ending for ending in ("com", "org", "net") if re.fullmatch(f"{ending}[a-z]+", label)
        ]
    else:
        candidates = [label[:end] for end in range(min(len(label), 12), 1, -1)]
        candidates = [ending for ending in candidates if not ending.isascii() or ending in _COMMON]
    known = top_level_domains()
    for ending in candidates:
        if ending.lower() in known or ending.lower() in _UNREGISTERED:
            return ending
    return ""


def _is_address(before: str, name: str, domain: str, after: str) -> bool:
    host, _, ending = domain.lower().rpartition(".")
    if len(name) < 3 and "a" <= after[:1] <= "z":
        return False
    if _VERSION.match(domain):
        return False
    # A product such as self.x@self.net, or Kotlin's this@Main.test.
    may_be_code = _CODE.match(name) and (_CODE.match(host) or domain[0].isupper())
    is_other = may_be_code or (
        ending not in _COMMON and _is_code_or_mention(before, name, host, ending, after)
    )
    if (is_other or name in ("git", "hg")) and not _is_called_mail(before, after):
        return False
    # A variable in a template, or a handle such as @ann@mastodon.social.
    if before.endswith(("$", "@")) or (before.endswith("%") and len(name) == 1):
        return False
    if host in ("openssh", "libssh") and not name.isalpha():
        return False
    is_login = host not in _MAIL_HOSTS and _REMOTE_PATH.match(after)
    if (is_login or ("://" in before and _IN_URL.search(before))) and not _has_password(after):
        return False
    if ("sh" in before or "sftp" in before or "Jump" in before) and _LOGIN.search(before):
        return False
    may_be_id = before[-1:] in "<:/=" and _DIGIT.search(name)
    is_message_id = may_be_id and _ID_HEADER.search(before.lower()) and _MESSAGE_ID.search(before)
    # Some programs put the sender's address into the id of a message.
    return not is_message_id or bool(_HOLDS_SENDER.search(name))


def _is_called_mail(before: str, after: str) -> bool:
    return (before.endswith("<") and after.startswith(">")) or bool(_CALLED_MAIL.search(before))


def _has_password(after: str) -> bool:
    """Return whether an address is the user in a URL, with a password and a host after it."""
    return bool(re.match(r"(?::[^\s/@]*)?@\w", after))


def _is_code_or_mention(before: str, name: str, host: str, ending: str, after: str) -> bool:
    """Return whether a match whose top-level domain is like .to or .py is code or a mention."""
    is_call = after.startswith("(") and not re.match(r"\((?:[A-Z][a-z]|[^\0-\x7f])", after)
    is_product = len(name) == 1 and len(host) == 1
    is_mention = host.isascii() and not name.isascii() and _patterns().unspaced_name.match(name[-1])
    is_file = ending in _ALSO_FILE_TYPES and before.endswith("/")
    is_field = ending in _WORDS_OF_CODE or after.startswith("$") or _CODE.match(host)
    is_factor = _CODE.match(name) and host.rpartition(".")[2] not in (*_COMMON, "ac", "co")
    return bool(is_call or is_product or is_mention or is_file or is_field or is_factor)

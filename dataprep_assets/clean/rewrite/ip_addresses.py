"""Finds public IP addresses, and tells them from versions, section numbers and other such things.

Four numbers with dots can be any of these, so the nearby words decide. The less the numbers look
like a random address, the more evidence is needed to treat them as one.
"""

import re
from bisect import bisect
from collections.abc import Iterator
from ipaddress import IPv4Network, IPv6Address

from dataprep_assets.clean.rewrite.stand_ins import Choose, Placeholders

# These are datatrove's placeholders. A second pass may replace one by another, which does no harm.
_DATATROVE_ADDRESSES = (
    *("22.214.171.124", "126.96.36.199", "188.8.131.52"),
    *("184.108.40.206", "220.127.116.11", "18.104.22.168"),
)
IPV4 = Placeholders("IPv4", _DATATROVE_ADDRESSES, lambda number: f"203.0.113.{number % 254 + 1}")
IPV6 = Placeholders(
    "IPv6", [f"2001:db8::{n}" for n in range(1, 7)], lambda n: f"2001:db8::{n % 65536:x}"
)
_CONTEXT = 80

# Python's own `is_global` differs between its versions, and includes multicast.
_NOT_PUBLIC = [
    edge
    for network in map(
        IPv4Network,
        (
            *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16"),
            *("172.16.0.0/12", "192.0.0.0/24", "192.0.2.0/24", "192.168.0.0/16", "198.18.0.0/15"),
            *("198.51.100.0/24", "203.0.113.0/24", "224.0.0.0/3"),
        ),
    )
    for edge in (int(network[0]), int(network[-1]) + 1)
]
"""The start and the end of each range, in order."""
_OCTETS = {str(number): number for number in range(256)}
_RESOLVERS = [
    list(map(int, address.split(".")))
    for address in ("1.1.1.1", "1.0.0.1", "4.2.2.2", "8.8.4.4", "8.8.8.8", "9.9.9.9")
]

# Python searches fastest for a pattern that starts with a fixed character.
_THREE_DOTS = re.compile(r"\.[0-9]{1,3}\.[0-9]{1,3}\.[0-9]{1,3}(?![0-9])")
_FIRST_NUMBER = re.compile(r"(?:(?<![0-9])|(?<=%20)|(?<=%2[23CF])|(?<=%3[AD]))[1-9][0-9]{0,2}\Z")
_AFTER_FIRST_GROUP = re.compile(
    r":[0-9a-fA-F](?<=2(?:00[123]|[468aAcC][0-9a-fA-F]{2}):.)(?<![0-9A-Za-z].{6})"
    r"[0-9a-fA-F]{0,3}:[0-9a-fA-F:]{0,36}"
)
_JOINED = re.compile(r"(?:[0-9]\.|(?<!\\)[A-Za-z](?<!IP)(?<!ip)(?<!%\w\w))\Z")
_JOINED_AFTER = re.compile(r"\.[0-9]|[a-z](?![a-z]{2})")
_PACKET = re.compile(r"\.[0-9]{1,5}(?: > [0-9]|: (?:Flags|UDP|tcp|[0-9]))")

_VERSION_WORDS = r"""
    v rfc versi[oóõ]\w* vers[ãa]o ver rev revision releases? released build firmware fw bios patch
    sdk changelog update[sd]? upgrad\w+ downgrad\w+ bump\w* driver kernel wersj\w+ verz\w+
    versie sürüm\w* phiên\sbản верси\w+ версі\w+ сборк\w+ прошивк\w+ έκδοση\w* mise\sà\sjour
    sections? sect sec subsection chapters? clauses? subclause paragraphs? para article art annex
    appendix figure fig table item rule step requirement equation theorem abschnitt kapitel
    punkt ziffer absatz chapitre paragraphe secci[oó]n apartado cap[ií]tulo se[cç][cç]?[ãa]o
    sezione paragrafo hoofdstuk rozdzia\w+ madde bölüm пункт\w* п раздел\w* глав\w+ стать\w+
    oid ec snmp mib wbs
"""
_VERSION_SIGNS = """
    § ¶ version 版本 版 バージョン 버전 펌웨어 固件 升级 更新 第
    เวอร์ชัน เวอร์ชั่น รุ่น إصدار نسخة نسخه גרס संस्करण
"""
_ADDRESS_WORDS = r"""
    ips? ipv4 inet addr\w* adres\w* direcci[oó]n indirizzo endere[cç]o hosts? hostname serv[ei]\w*
    nameservers? dns gateway router proxy resolver peer clients? remote ping\w* traceroute ssh
    telnet curl wget nslookup dig nmap whois connect\w* listen\w* bind block\w* ban banned deny
    allow\w* whitelist\w* blacklist\w* resolv\w+ route src dst login logged request\w* traffic
    attack\w* адрес\w* сервер\w* хост\w* sunucu\w* serwer\w* palvelin\w* osoit\w+ διεύθυνση\w*
"""
_ADDRESS_SIGNS = """
    地址 位址 服务器 伺服器 主机 网关 アドレス サーバ ホスト 주소 서버
    ที่อยู่ เซิร์ฟเวอร์ عنوان خادم آدرس כתובת שרת सर्वर
"""


def _any_of(words: str, signs: str) -> str:
    """Return a pattern for whole words, also as parts of a name, and for signs anywhere."""
    edge = "a-z\u00df-\u024f\u0370-\u04ff"
    return f"(?<![{edge}])(?:{'|'.join(words.split())})(?![{edge}])|{'|'.join(signs.split())}"


_VERSION_WORD = _any_of(_VERSION_WORDS, _VERSION_SIGNS)
_WORD = re.compile(f"(?P<version>{_VERSION_WORD})|{_any_of(_ADDRESS_WORDS, _ADDRESS_SIGNS)}")
_CAMEL_CASE = re.compile("(?<=[a-z])(?=[A-Z])")
_LINKING = re.compile(r"[\W_]*(?:(?:is|was|of|to|no|number|号|为|是|到|至|は|은|는)[\W_]*)?")
_TITLE_AFTER = re.compile(r"\.[^\S\n]+\S|\.?[ \t]+(?![a-z])[^\W\d]")
_UNIT_AFTER = re.compile(
    r" ?(?:[€$£₫₺₽版节章条項节]|(?:eur|euros?|usd|vnd|đồng|tl|kr|habitantes|einwohner)\b)|"
    r"[-~+](?:rc|beta|alpha|dev|dfsg|deb|snapshot|release|\d+(?![.\d]))|\.(?:Final|RELEASE|GA)\b",
    re.IGNORECASE,
)
_CURRENCIES = (*"€£₫₺₽", "Rp", "Rp.", "R$")
_SURELY_VERSION = re.compile(",v |ver[sz]|wersj|firmware|build|верси|版|バージョン|버전")
_PRODUCT = re.compile(r"\b(?!DNS|NTP|The)[A-Z]\w+ (?:Server|Client) \Z")
_PACKAGE = re.compile(
    r"(?:(?P<browser>(?<![\w/.])(?!IP|TCP|UDP|User|Client|Host|Peer)[A-Z][A-Za-z]+/)"
    r"|\.\w+:[\w.-]+:"
    r"|[A-Za-z]\d*(?<![iI][pP])(?<!host)(?<!addr)[/_-])\Z"
)
_NAME = re.compile(r"(?:[A-Za-z+]@|[=<>~!]=|[~^]|\b[A-Z][\w.+#]*[a-zA-Z+#] \(?)\Z")
_NETWORK_BEFORE = ("://", "://[", "\\\\", "root@", "admin@", "user@", "::ffff:", " @")
# An address follows the type of a DNS record, or the time in a log.
_RECORD = re.compile(r"(?:(?:IN\s+|\t|  )A\s+|:\d\d:\d\d(?:\.\d+)?Z?\]?[ \t,;|]+)\Z")
_NETWORK_AFTER = re.compile(
    r":\d{1,5}(?!\.?\d)|/(?:3[0-2]|[12]\d|8)(?!\.?\d|/)|/255\.|#53| - - \[| port \d|\.in-addr"
    r"|[ \t,;|\"]+(?:GET|POST|PUT|HEAD|DELETE|PATCH|OPTIONS|CONNECT|TCP|UDP)\b"
)


def ipv4_replacements(text: str, choose: Choose) -> list[tuple[int, int, str]]:
    """Return each public address's start and end, with its placeholder."""
    return list(_ipv4(text, dots.start(), choose)) if (dots := _THREE_DOTS.search(text)) else []


def _ipv4(text: str, first_dot: int, choose: Choose) -> Iterator[tuple[int, int, str]]:
    for dots in _THREE_DOTS.finditer(text, first_dot):
        if not (first := _FIRST_NUMBER.search(text, max(0, dots.start() - 3), dots.start())):
            continue
        start, end = first.start(), dots.end()
        numbers = [_OCTETS.get(part, -1) for part in text[start:end].split(".")]
        if -1 in numbers or bisect(_NOT_PUBLIC, int.from_bytes(bytes(numbers))) % 2:
            continue
        before = text[max(0, start - _CONTEXT) : start]
        after = text[end : end + _CONTEXT]
        if _stands_alone(before, after) and _is_address(numbers, before, after):
            yield start, end, choose(str(numbers))


def _stands_alone(before: str, after: str) -> bool:
    """Return whether four numbers are not part of a longer number or of a word."""
    if _JOINED_AFTER.match(after) and not _PACKET.match(after):
        return False
    return not (before[-1:].isalpha() or before.endswith(".")) or not _JOINED.search(before[-4:])


def _is_address(numbers: list[int], before: str, after: str) -> bool:
    """Return whether four numbers are an IP address. The strongest evidence is tested first."""
    if _NETWORK_AFTER.match(after) or before.endswith(_NETWORK_BEFORE):
        return True
    first, second, third, _ = numbers
    is_resolver = numbers in _RESOLVERS
    # Under 1% of all public addresses are as small as this, and about 2% as low.
    is_small = (first < 32 and (second == 0 or max(second, third) < 32)) or max(first, second) < 16
    is_small = (is_small or second == third == 0) and not is_resolver
    is_low = is_small or is_resolver or max(first, second) < 32 or max(numbers) < 64
    is_low = is_low or numbers[2:] == [0, 0]
    if is_small and before.rstrip("# ")[-1:] in "\n" and _TITLE_AFTER.match(after):
        return False
    if is_small and before.endswith((" Server ", " Client ")) and _PRODUCT.search(before[-30:]):
        return False
    package = before.endswith(("/", "-", "_", ":")) and _PACKAGE.search(before[-30:])
    if package and (package["browser"] or (is_low and not is_resolver)):
        return False
    has_unit = _UNIT_AFTER.match(after) or before.rstrip(" ").endswith(_CURRENCIES)
    if has_unit and (is_low or min(numbers[1:]) >= 100):
        return False
    if not is_low and not _SURELY_VERSION.search(before[-24:].lower()):
        return True
    words = _CAMEL_CASE.sub(" ", before).lower()
    nearest = _last_word(words)
    calls_it_version = bool(nearest and nearest["version"])
    if nearest and _LINKING.fullmatch(words, nearest.end()):
        return not calls_it_version
    if not is_low or (is_resolver and not calls_it_version) or _RECORD.search(before[-20:]):
        return True
    if _NAME.search(before[-30:]) and (is_small or not before.endswith(" ")):
        return False
    if nearest and ("\n" not in words[nearest.end() :] or not is_small):
        return not calls_it_version
    following = _WORD.search(after.partition("\n")[0][:30].lower())
    return not following["version"] if following else not is_small


def _last_word(words: str) -> re.Match[str] | None:
    """Return the last word that suggests a version or an address. The end is searched first."""
    for start in (max(0, len(words) - 24), 0):
        if matches := list(_WORD.finditer(words, start)):
            return matches[-1]
    return None


def ipv6_replacements(text: str, choose: Choose) -> list[tuple[int, int, str]]:
    """Return each address in the ranges that registries give out, with its placeholder."""
    first_colon = text.find(":")
    match = first_colon >= 0 and _AFTER_FIRST_GROUP.search(text, first_colon, text.rfind(":") + 1)
    return list(_ipv6(text, match.start(), choose)) if match else []


def _ipv6(text: str, first_colon: int, choose: Choose) -> Iterator[tuple[int, int, str]]:
    for match in _AFTER_FIRST_GROUP.finditer(text, first_colon):
        start = match.start() - 4
        groups = text[start : match.end()].split(":")
        # A port or a colon may follow, but more groups make it a fingerprint.
        if (groups[-1] == "" and groups[-2] != "") or (
            len(groups) > 3 and groups[-1].isdigit() and (len(groups) == 9 or len(groups[-1]) > 4)
        ):
            groups.pop()
        end = start + len(spelled := ":".join(groups))
        try:
            value = int(IPv6Address(spelled))
        except ValueError:
            continue
        is_continued = re.search(r"(?<!\w)[0-9a-fA-F]{4}:\Z", text[max(0, start - 6) : start])
        is_example = value >> 96 in (0x20010DB8, 0x20010002)
        if not (is_continued or is_example or re.match("[A-Za-z]", text[end : end + 1])):
            yield start, end, choose(str(value))

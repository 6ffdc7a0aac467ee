"""Replaces email addresses and public IPv4 addresses, in time linear in the text's length."""

import ipaddress
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle
from typing import NamedTuple

from dataprep_assets.project.cleaning import PiiSettings

# These are datatrove's replacements, which take turns. Here each document starts with the first.
_EMAILS = ("email@example.com", "firstname.lastname@example.org")
_IP_ADDRESSES = (
    *("22.214.171.124", "126.96.36.199", "188.8.131.52"),
    *("184.108.40.206", "220.127.116.11", "18.104.22.168"),
)

_ATOM = r"[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]"
_HOST_LABEL = r"[A-Za-z0-9](?:[A-Za-z0-9-]*[A-Za-z0-9])?"
_OCTET = r"(?:25[0-5]|2[0-4][0-9]|[01]?[0-9][0-9]?)"
_LITERAL = rf"\[(?:{_OCTET}\.){{3}}(?:{_OCTET}|[A-Za-z0-9-]*[A-Za-z0-9]:)\]"
_AT_DOMAIN = re.compile(rf"@(?:(?:{_HOST_LABEL}\.)+{_HOST_LABEL}|{_LITERAL})")
_LOCAL_PART, _LOCAL_START = re.compile(rf"{_ATOM}+(?:\.{_ATOM}+)*"), re.compile(rf"\b{_ATOM}")
_IP_ADDRESS = re.compile(rf"(?:{_OCTET}\.){{3}}{_OCTET}")
_THREE_DOTS = re.compile(r"\.[0-9]{1,3}\.[0-9]{1,3}\.[0-9]{1,3}")
"""Python finds this much faster than an address, since it starts with a fixed character."""

_Span = tuple[int, int]


class Replaced(NamedTuple):
    text: str
    emails: int = 0
    ip_addresses: int = 0


def without_pii(text: str, settings: PiiSettings) -> Replaced:
    emails = addresses = 0
    if settings.emails and "@" in text:
        text, emails = _replaced(text, _emails(text), _EMAILS)
    if settings.ip_addresses and _THREE_DOTS.search(text):
        text, addresses = _replaced(text, _public_addresses(text), _IP_ADDRESSES)
    return Replaced(text, emails, addresses)


def _replaced(text: str, spans: Iterable[_Span], stand_ins: Sequence[str]) -> tuple[str, int]:
    parts, done = [], 0
    for (start, end), stand_in in zip(spans, cycle(stand_ins)):
        parts += [text[done:start], stand_in]
        done = end
    return "".join([*parts, text[done:]]), len(parts) // 2


def _emails(text: str) -> Iterator[_Span]:
    """Look backwards from each domain. Searching forwards is quadratic in a long word's length."""
    done = 0
    for domain in _AT_DOMAIN.finditer(text):
        at = domain.start()
        local = _LOCAL_PART.match(text[done:at][::-1])
        if local and (start := _LOCAL_START.search(text, at - local.end(), at)):
            yield start.start(), domain.end()
            done = domain.end()
        else:
            done = at + 1


def _public_addresses(text: str) -> Iterator[_Span]:
    done = at = 0
    while dots := _THREE_DOTS.search(text, at):
        if found := _IP_ADDRESS.search(text, max(done, dots.start() - 3), dots.end()):
            yield from [found.span()] if _is_public(found[0]) else []
            done = at = found.end()
        else:
            at = dots.start() + 1


def _is_public(address: str) -> bool:
    try:
        return ipaddress.IPv4Address(address).is_global
    except ValueError:
        return False

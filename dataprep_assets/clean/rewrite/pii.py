"""Replaces email addresses and public IP addresses, in time linear in the text's length."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from dataprep_assets.clean.rewrite.emails import EMAILS, email_replacements
from dataprep_assets.clean.rewrite.ip_addresses import (
    IPV4,
    IPV6,
    ipv4_replacements,
    ipv6_replacements,
)
from dataprep_assets.clean.rewrite.stand_ins import Placeholders, StandIns
from dataprep_assets.project.cleaning import PiiSettings

PII_VERSION = 2
"""Part of the cache keys. Raise it with any change to what is replaced."""


class Replaced(NamedTuple):
    text: str
    emails: int = 0
    ip_addresses: int = 0


def without_pii(text: str, settings: PiiSettings, stand_ins: StandIns | None = None) -> Replaced:
    chooser = stand_ins.chooser if stand_ins else Placeholders.in_turn
    emails = ipv4 = ipv6 = 0
    if settings.emails and (spans := email_replacements(text, chooser(EMAILS))):
        text, emails = _replaced(text, spans), len(spans)
    if settings.ip_addresses and (spans := ipv6_replacements(text, chooser(IPV6))):
        text, ipv6 = _replaced(text, spans), len(spans)
    if settings.ip_addresses and (spans := ipv4_replacements(text, chooser(IPV4))):
        text, ipv4 = _replaced(text, spans), len(spans)
    return Replaced(text, emails, ipv4 + ipv6)


def value_without_pii(
    value: Any, settings: PiiSettings, stand_ins: StandIns | None = None, name: str = ""
) -> Any:
    """Return a record's value with the addresses replaced in each of its texts.

    The field's name is their context, and tells `ip` from `version`.
    """
    if isinstance(value, dict):
        return {
            key: value_without_pii(item, settings, stand_ins, str(key))
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [value_without_pii(item, settings, stand_ins, name) for item in value]
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if not isinstance(value, str):
        return value
    lead = re.sub(r"\W", " ", name) + ": "
    return without_pii(lead + value, settings, stand_ins).text[len(lead) :]


def _replaced(text: str, replacements: Iterable[tuple[int, int, str]]) -> str:
    parts, done = [], 0
    for start, end, stand_in in replacements:
        parts += [text[done:start], stand_in]
        done = end
    return "".join([*parts, text[done:]])

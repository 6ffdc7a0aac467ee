"""Replaces email addresses and public IP addresses, in time linear in the text's length."""

import re
from typing import NamedTuple

from dataprep_assets.clean.rewrite.emails import EMAILS, email_replacements
from dataprep_assets.clean.rewrite.ip_addresses import (
    IPV4,
    IPV6,
    ipv4_replacements,
    ipv6_replacements,
)
from dataprep_assets.clean.rewrite.stand_ins import Placeholders, StandIns, with_replacements
from dataprep_assets.project.cleaning import PiiSettings

PII_VERSION = 2
"""Part of the cache keys. Raise it with any change to what is replaced."""


class Replaced(NamedTuple):
    text: str
    emails: int = 0
    ip_addresses: int = 0
    secrets: int = 0


def without_pii(text: str, settings: PiiSettings, stand_ins: StandIns | None = None) -> Replaced:
    chooser = stand_ins.chooser if stand_ins else Placeholders.in_turn
    emails = ipv4 = ipv6 = 0
    if settings.emails and (spans := email_replacements(text, chooser(EMAILS))):
        text, emails = with_replacements(text, spans), len(spans)
    if settings.ip_addresses and (spans := ipv6_replacements(text, chooser(IPV6))):
        text, ipv6 = with_replacements(text, spans), len(spans)
    if settings.ip_addresses and (spans := ipv4_replacements(text, chooser(IPV4))):
        text, ipv4 = with_replacements(text, spans), len(spans)
    return Replaced(text, emails, ipv4 + ipv6)


def field_without_pii(
    value: str, name: str, settings: PiiSettings, stand_ins: StandIns | None = None
) -> str:
    """Return a field's text with its addresses replaced. Its name tells `ip` from `version`."""
    lead = re.sub(r"\W", " ", name) + ": "
    return without_pii(lead + value, settings, stand_ins).text[len(lead) :]

"""Replaces secrets with numbered stand-ins, in time linear in the text's length.

A stand-in has only letters and digits, which mean the same in every language's strings, comments
and settings. Its number counts the document's secrets, so it tells nothing of the secret itself.
"""

import re
from collections.abc import Iterator
from functools import cache

from dataprep_assets.clean.rewrite.secrets.assignments import ASSIGNMENTS
from dataprep_assets.clean.rewrite.secrets.passwords import PASSWORDS
from dataprep_assets.clean.rewrite.secrets.private_keys import PRIVATE_KEYS
from dataprep_assets.clean.rewrite.secrets.scan import Scanner, Secret, starts_word
from dataprep_assets.clean.rewrite.secrets.tokens import TOKENS
from dataprep_assets.clean.rewrite.secrets.values import (
    MAX_VALUE,
    NUMERIC_STAND_IN,
    STAND_IN,
    holds,
    is_secret,
    is_strong,
    may_be_name,
)
from dataprep_assets.clean.rewrite.stand_ins import StandIns, with_replacements

# Each of these costs one more pass over the text.
_MAX_REMEMBERED = 100
_NAME_GOES_ON = re.compile(r"[A-Za-z0-9_(\[]|\.[A-Za-z_]| ?=")
_IMPORT = re.compile(r"""\b(?:import|from|require)[ (]["']\Z""")
_CALLED_PASSWORD = re.compile(r"(?i)\b(?:password|pw)(?: is)? \Z")
# Quotes that touch stay together, since YAML and SQL escape a quote by doubling it.
_QUOTES = re.compile(r"""(?:\\*+["'`])++|\\++""")


@cache
def _scanner() -> Scanner:
    return Scanner([*PRIVATE_KEYS, *TOKENS, *ASSIGNMENTS, *PASSWORDS])


def find_secrets(text: str, remembered: set[str] | None = None) -> list[Secret]:
    """Return a text's secrets in order, and add its passwords to those that are remembered.

    A remembered password is also found where nothing marks it as one, as in `login(user, "…")`.
    """
    secrets = _scanner().secrets_in(text)
    if not secrets and not remembered:
        return []
    secrets, remembered = _without_overlaps(secrets), set() if remembered is None else remembered
    for secret in secrets:
        if secret.spans[0][0] == secret.start and len(secret.spans) == 1:
            _remember(secret.value, remembered)
    return _without_overlaps([*secrets, *_repeats(text, remembered)])


def without_secrets(text: str, stand_ins: StandIns | None = None) -> tuple[str, int]:
    """Return a text with its secrets replaced, and how many there were."""
    if not (secrets := find_secrets(text, stand_ins.passwords if stand_ins else None)):
        return text, 0
    stand_ins, replacements = stand_ins or StandIns(), []
    for secret in secrets:
        stand_in = _stand_in(secret.value, stand_ins, secret.is_bare)
        replacements += [(start, end, stand_in) for start, end in secret.spans]
    return with_replacements(text, replacements), len(secrets)


def field_without_secrets(value: str, name: str, stand_ins: StandIns | None = None) -> str:
    """Return a field's text with its secrets replaced. The field's name is that of a setting."""
    replaced, count = without_secrets(value, stand_ins)
    if count or not (kind := holds(name)) or not is_secret(value, kind, name):
        return replaced
    stand_ins = stand_ins or StandIns()
    _remember(value, stand_ins.passwords)
    return _stand_in(value, stand_ins)


def _stand_in(value: str, stand_ins: StandIns, is_bare: bool = False) -> str:
    number = stand_ins.number("secret", value) + 1
    # A number may stand without quotes where a word may not.
    if value.isdigit():
        return f"{NUMERIC_STAND_IN}{number}"
    if is_bare:
        return f"{STAND_IN}{number}"
    # Whether a quote ends a string depends on the language, so each one stays, with its escape.
    quotes = [mark for mark in _QUOTES.findall(value) if not mark.endswith("\\")]
    return f"{STAND_IN}{number}" + "".join(f"{quote}X" for quote in quotes)


def _remember(value: str, remembered: set[str]) -> None:
    if len(remembered) < _MAX_REMEMBERED and len(value) <= MAX_VALUE and is_strong(value):
        remembered.add(value)


def _repeats(text: str, passwords: set[str]) -> Iterator[Secret]:
    for password in sorted(passwords):
        end, is_ambiguous = 0, may_be_name(password)
        while (start := text.find(password, end)) >= 0:
            end = start + len(password)
            is_in_name = text.endswith(("\\", ".", "_"), 0, start) or _NAME_GOES_ON.match(text, end)
            if is_in_name or not starts_word(text, start):
                continue
            if not is_ambiguous or _is_used_as_value(text, start, end):
                yield Secret("repeat", password, start, [(start, end)])


def _is_used_as_value(text: str, start: int, end: int) -> bool:
    """Return whether a word is a whole string that no import names, or is called a password."""
    before = text[max(0, start - 16) : start]
    if before.endswith(("'", '"', "`")):
        return text.startswith((before[-1], "\\" + before[-1]), end) and not _IMPORT.search(before)
    return bool(_CALLED_PASSWORD.search(before))


def _without_overlaps(secrets: list[Secret]) -> list[Secret]:
    """Keep the secret that starts first, then the longest one, then the one listed first."""
    kept: list[Secret] = []
    for secret in sorted(secrets, key=lambda secret: (secret.start, -secret.end)):
        if not kept or secret.start >= kept[-1].end:
            kept.append(secret)
    return kept

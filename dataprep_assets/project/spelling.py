"""Suggests the right spelling for a mistyped name."""

from collections.abc import Iterable
from difflib import get_close_matches


def did_you_mean(given: str, valid: Iterable[str]) -> str:
    by_lower = {name.lower(): name for name in valid}
    if nearest := get_close_matches(given.lower(), by_lower, n=1):
        return f'Did you mean "{by_lower[nearest[0]]}"?'
    return f"Choose from: {', '.join(by_lower.values())}." if by_lower else "None is defined."

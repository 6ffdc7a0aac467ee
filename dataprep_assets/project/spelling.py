"""Suggests the right spelling for a mistyped name."""

from collections.abc import Iterable
from difflib import get_close_matches


def did_you_mean(given: str, valid: Iterable[str]) -> str:
    by_lower = {name.lower(): name for name in valid}
    given = given.lower()
    # difflib misses swapped letters in a short name, and "epochs" for "max_epochs".
    related = [
        name
        for name in by_lower
        if sorted(name) == sorted(given) or set(given.split("_")) < set(name.split("_"))
    ]
    nearest = get_close_matches(given, by_lower, n=1, cutoff=0.75) or related
    if len(nearest) == 1:
        return f'Did you mean "{by_lower[nearest[0]]}"?'
    return f"Choose from: {', '.join(by_lower.values())}." if by_lower else "None is defined."

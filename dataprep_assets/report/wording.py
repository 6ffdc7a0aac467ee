"""Formats counts and lists for messages."""

from dataprep_assets.errors import one_line


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, as in "1 file" or "2,000 files"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some_of(names: list[str], limit: int = 5) -> str:
    """Return the first few names, followed by the number of the others."""
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return one_line(", ".join(names[:limit])) + rest


def abbreviated(count: int) -> str:
    """Return a count in a few characters, as in "1,234", "56.7k" or "8.9B"."""
    for limit, suffix in ((10**12, "T"), (10**9, "B"), (10**6, "M"), (10**4, "k")):
        if count >= limit:
            return f"{count / (1000 if suffix == 'k' else limit):.1f}{suffix}"
    return f"{count:,}"


def amount(value: float) -> str:
    """Return a signal's value or a threshold, with six digits unless it is a whole number."""
    return f"{value:,.0f}" if value % 1 == 0 else f"{value:,.6g}"

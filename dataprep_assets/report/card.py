"""Renders a data card: one HTML page that needs no other file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from typing import Any

from dataprep_assets.report.wording import amount
from dataprep_assets.storage.stored import FORMAT_VERSION

OUTPUT = "OUTPUT"
"""What stands for the output folder on a card, which is the same wherever the build lies."""


@dataclass(frozen=True)
class About:
    """The facts about the project that a data card shows and that the build does not hold."""

    title: str = ""
    tokenizer: str = ""
    settings: Mapping[str, str] = field(default_factory=dict)
    lengths: Mapping[str, Mapping[int, int]] = field(default_factory=dict)
    """For each source, the number of documents by length, rounded down to a power of two."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """The label of each reason for leaving a document out, in the order in which they apply."""
    notes: Sequence[str] = ()
    for_trainers: str = ""
    rewriting: Mapping[str, str] = field(default_factory=dict)
    cuts: Sequence[str] = ()
    """A sentence on where each percentile that the settings name lies."""
    scores: Sequence[Any] = ()
    faults: Mapping[tuple[str, str], str] = field(default_factory=dict)
    """The first fault of each instruct file that has one, by its set and its name."""


@cache
def _template() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dataprep_assets.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"n": "{:,}".format, "percent": "{:.1%}".format, "short": _short}
    environment.filters["amount"] = amount
    return environment.get_template("report.html")


def render_card(about: About, **contents: Any) -> bytes:
    """Fill the template with what the project says and with a build's `contents`."""
    page: str = _template().render(
        about=about,
        versions=f"dataprep {version('dataprep')}, stored format {FORMAT_VERSION}",
        histograms=_histograms(about.lengths),
        **contents,
    )
    return page.encode(errors="replace")


def _short(count: int) -> str:
    for limit, suffix in ((10**12, "T"), (10**9, "B"), (10**6, "M"), (10**4, "k")):
        if count >= limit:
            return f"{count / (1000 if suffix == 'k' else limit):.1f}{suffix}"
    return f"{count:,}"


def _histograms(lengths: Mapping[str, Mapping[int, int]]) -> dict[str, list[tuple[int, int]]]:
    """Return each source's bars, all over the same range so that they can be compared."""
    seen = [length for counts in lengths.values() for length in counts]
    powers = range(min(seen, default=1).bit_length() - 1, max(seen, default=0).bit_length())
    return {name: [(1 << p, of.get(1 << p, 0)) for p in powers] for name, of in lengths.items()}


def plain(value: object) -> str:
    """Return a setting's value as the card shows it."""
    if isinstance(value, dict):
        return ", ".join(_entry(key, item) for key, item in value.items())
    if isinstance(value, list | tuple):
        return ("; " if isinstance(value[0], dict) else " + ").join(map(plain, value))
    return value if isinstance(value, str) else str(value).lower().removesuffix(".0")


def _entry(key: str, value: object) -> str:
    if not isinstance(value, dict):
        return f"{key}: {plain(value)}"
    return f"{key} ({plain(value)})" if value else key

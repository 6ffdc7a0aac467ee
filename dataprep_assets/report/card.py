"""Renders a data card: one HTML page that needs no other file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from typing import Any

from dataprep_assets.report.escapes import legible_value
from dataprep_assets.report.wording import abbreviated, amount, counted
from dataprep_assets.storage.stored import FORMAT_VERSION

OUTPUT = "OUTPUT"
"""What stands for the output folder on a card, which is the same wherever the build lies."""


@dataclass(frozen=True)
class About:
    """The facts about the project that a data card shows and that the build does not hold."""

    title: str = ""
    tokenizer: str = ""
    settings: str = ""
    """The dataset and its sources, as YAML for a project file."""
    resolved: Mapping[str, str] = field(default_factory=dict)
    """What those settings came to, such as a template's fingerprint."""
    cleaning: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """For each cleaned corpus, all the settings of each step."""
    unit: str = "tokens"
    """What the budget and the weights count."""
    limit: str = ""
    """A sentence that names the source which limits the mix, if one does."""
    lengths: Mapping[str, Mapping[int, int]] = field(default_factory=dict)
    """For each source, the number of documents by length, rounded down to a power of two."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """The label of each reason for leaving a document out, in the order in which they apply."""
    causes: Mapping[str, str] = field(default_factory=dict)
    """The setting behind each of those reasons as YAML, if one line can say it."""
    notes: Sequence[str] = ()
    for_trainers: str = ""
    rewriting: Mapping[str, str] = field(default_factory=dict)
    cuts: Sequence[str] = ()
    """A sentence on where each percentile that the settings name lies."""
    scores: Sequence[Any] = ()
    faults: Mapping[tuple[str, str], str] = field(default_factory=dict)
    """The first fault of each instruct file that has one, by its set and its partition key."""


@cache
def _template() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dataprep_assets.report"),
        autoescape=True,
        finalize=legible_value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=["jinja2.ext.do"],
    )
    environment.filters |= {"n": "{:,}".format, "percent": _percent, "short": abbreviated}
    environment.filters |= {"amount": amount, "counted": counted}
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


def _percent(share: float) -> str:
    """Return a share that reads as none or as all only if it is."""
    text = f"{share:.1%}"
    return {"0.0%": "<0.1%", "100.0%": ">99.9%"}.get(text, text) if 0 < share < 1 else text


def _histograms(lengths: Mapping[str, Mapping[int, int]]) -> dict[str, list[tuple[int, int]]]:
    """Return each source's bars, all over the same range so that they can be compared."""
    seen = [length for counts in lengths.values() for length in counts]
    powers = range(min(seen, default=1).bit_length() - 1, max(seen, default=0).bit_length())
    return {name: [(1 << p, of.get(1 << p, 0)) for p in powers] for name, of in lengths.items()}

"""The tables and sentences that describe a mixture, in the terminal, the UI and the card."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict

from msgspec import UNSET

from dataprep_assets.mixture.accounts import (
    UNSELECTED,
    VALIDATION,
    Cut,
    Mixture,
    Size,
    SourceAccount,
    distinct_files,
)
from dataprep_assets.mixture.budget.allocation import limiting_sources
from dataprep_assets.mixture.rules.conditions import WHERE, WHERE_NULL
from dataprep_assets.mixture.rules.repeat import NO_COPIES
from dataprep_assets.project.datasets import DatasetSettings
from dataprep_assets.report.metadata import Row, Shares, Table
from dataprep_assets.report.wording import counted, some_of

_CLAUSES = {
    WHERE: "for which where is false",
    WHERE_NULL: "for which where is null",
    VALIDATION: "for validation",
    UNSELECTED: "beyond the budget",
    NO_COPIES: "to which repeat gives no copy",
    "also_in_training": "held out, but with a copy in a repository that is not",
    "empty_prompt": "with an empty prompt",
    "empty_answer": "with an empty answer",
    "equal_answers": "with equal answers",
    "control_token_text": "whose text spells a control token",
}


def mix_table(
    sources: Mapping[str, tuple[Size, Size]], unit: str, trained: Mapping[str, int] | None = None
) -> tuple[Table, Shares]:
    """Return the mixture's table and chart, given each source's available and selected size.

    With the trained tokens of each source, the documents are samples.
    """
    amounts = {name: getattr(selected, unit) for name, (_, selected) in sources.items()}
    chart = Shares.of("samples" if trained is not None and unit == "documents" else unit, amounts)
    other = "documents" if unit == "tokens" else "tokens"

    def sizes(name: str, available: Size, selected: Size) -> dict[str, int]:
        if trained is not None:
            own = {"trained tokens": trained[name]} if any(trained.values()) else {}
            return {"samples": selected.documents, "tokens": selected.tokens, **own}
        return {
            f"available {unit}": getattr(available, unit),
            f"selected {unit}": getattr(selected, unit),
            other: getattr(selected, other),
        }

    rows: list[Row] = [
        {
            "source": name,
            **sizes(name, available, selected),
            "share": f"{chart.shares[name]:.1%}",
            "epochs": round(getattr(selected, unit) / (getattr(available, unit) or 1), 3),
        }
        for name, (available, selected) in sources.items()
    ]
    return Table(rows), chart


def accounts_table(sources: Mapping[str, SourceAccount], unit: str) -> tuple[Table, Shares]:
    sizes = {name: (account.available, account.selected) for name, account in sources.items()}
    trained = {
        n: own.trained_tokens for n, own in sources.items() if own.trained_tokens is not UNSET
    }
    return mix_table(sizes, unit, trained or None)


def mix_bars(table: Table, chart: Shares, *others: Shares) -> str:
    """Return the mixture's table for a terminal, followed by its shares in any other units."""
    if len(table.rows) == 1:
        return table.text()
    with_bars = [{**row, "": bar} for row, bar in zip(table.rows, chart.bars(8), strict=True)]
    sentences = [f"Shares are of {chart.unit}."]
    for other in others:
        parts = [f"{name} {share:.1%}" for name, share in other.shares.items()]
        sentences.append(f"Of {other.unit}: {some_of(parts, 8)}.")
    return f"{Table(with_bars).text()}\n{' '.join(sentences)}"


def other_shares(sources: Mapping[str, SourceAccount], unit: str) -> list[Shares]:
    """Return the shares of what the model sees and learns, if the budget counts something else."""
    tokens = {name: source.selected.tokens for name, source in sources.items()}
    trained = {name: source.trained_tokens or 0 for name, source in sources.items()}
    amounts = {"tokens": tokens, "trained tokens": trained}
    return [Shares.of(n, own) for n, own in amounts.items() if n != unit and any(own.values())]


def limit_text(settings: DatasetSettings, sources: Mapping[str, SourceAccount]) -> str:
    """Name the source that limits a mix by weights, or return an empty string if none does."""
    unused = sum(source.left_out.get(UNSELECTED, Size()).tokens for source in sources.values())
    if not unused or not (names := limiting_sources(settings, sources)):
        return ""
    share = unused / sum(source.available.tokens for source in sources.values())
    return (
        f"The mix is limited by {some_of(names)}: once that is used up, the weights leave out "
        f"{counted(unused, 'token')} ({share:.1%} of all). Lower its weight, or raise its "
        "max_epochs."
    )


def cut_text(cut: Cut) -> str:
    return f"In {cut.source}, the cut at {cut.percentile:g} falls at {cut.expression} = {cut.value}"


def seen_text(source: str, seen: Mapping[int, Size]) -> str:
    parts = [f"{size.tokens:,} seen {_times(times)}" for times, size in sorted(seen.items())]
    return f"Tokens of {source}: {some_of(parts, 8)}"


def seen_table(sources: Mapping[str, SourceAccount]) -> Table:
    return Table(
        [
            {"source": name, "seen": _times(times), **asdict(size)}
            for name, source in sources.items()
            for times, size in sorted((source.seen or {}).items())
        ]
    )


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def size_text(size: Size, noun: str = "document") -> str:
    return f"{counted(size.documents, noun)} and {counted(size.tokens, 'token')}"


def left_out_text(mixture: Mixture, noun: str = "document") -> str:
    """List how many records and documents are not in a mixture, by reason."""
    counts = [file.counts for file in distinct_files(mixture.files)]
    rejected, empty = sum(own.rejected for own in counts), sum(own.empty for own in counts)
    records = {"bad record": rejected, "empty record": empty}
    parts = [counted(count, kind) for kind, count in records.items() if count]
    documents = Counter[str]()
    for source in mixture.sources.values():
        documents.update({reason: size.documents for reason, size in source.left_out.items()})
    for reason, count in (+documents).items():
        if reason in _CLAUSES:
            parts.append(f"{counted(count, noun)} {_CLAUSES[reason]}")
        else:
            parts.append(counted(count, f"{reason.replace('_', '-')} {noun}"))
    return ", ".join(parts)

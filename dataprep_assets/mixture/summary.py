"""The tables and sentences that describe a mixture, in the terminal, the UI and the card."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

from msgspec import UNSET

from dataprep_assets.clean.filters.base import Threshold
from dataprep_assets.mixture.accounts import (
    UNSELECTED,
    VALIDATION,
    Cut,
    Mixture,
    Size,
    SourceAccount,
    SourceFile,
    distinct_files,
)
from dataprep_assets.mixture.funnel import LanguageAccount, LanguageReport, Stage, costliest
from dataprep_assets.mixture.rules.conditions import WHERE, WHERE_NULL
from dataprep_assets.mixture.rules.repeat import NO_COPIES
from dataprep_assets.report.metadata import Row, Shares, Table
from dataprep_assets.report.wording import counted, some_of

_MAX_FUNCTION_REASONS = 20
_FEW_KEPT = 0.1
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


def funnel_of(stages: Sequence[Stage]) -> list[Stage]:
    """Return a corpus's stages, with the rarer reasons of the user's functions as one."""
    own = [stage for stage in stages if stage.rule.step == "python"]
    ranked = costliest(own, len(own))
    rest = sum((stage.lost for stage in ranked[_MAX_FUNCTION_REASONS:]), Size())
    label = counted(len(ranked) - _MAX_FUNCTION_REASONS, "rarer reason")
    tail = [Stage(Threshold("python", label, ""), rest)] if rest.documents else []
    return [*stages[: len(stages) - len(own)], *ranked[:_MAX_FUNCTION_REASONS], *tail]


@dataclass(frozen=True)
class Funnel:
    """What cleaning did to a corpus, or to one of its languages."""

    read: Size
    stages: list[Stage]
    language: LanguageAccount | None = None

    @property
    def kept(self) -> Size:
        return self.read - sum((stage.lost for stage in self.stages), Size())

    @property
    def kept_share(self) -> float:
        return self.kept.documents / (self.read.documents or 1)


def funnels_of(
    corpus: str, files: Sequence[SourceFile], stages: list[Stage], report: LanguageReport | None
) -> list[Funnel]:
    """Return a funnel for each of a corpus's languages, or one if all are judged as English."""
    if not report or not report.accounts:
        sizes = (file.counts.size for file in distinct_files(files) if file.corpus == corpus)
        return [Funnel(sum(sizes, Size()), stages)]
    by_language = defaultdict[str, list[Stage]](list)
    for stage in stages:
        by_language[stage.rule.language].append(stage)
    return [Funnel(own.read, by_language[own.name], own) for own in report.accounts]


def language_table(funnels: Sequence[Funnel], most: int) -> Table:
    """Return a row for the commonest languages, and for as many more that lose nearly all."""
    losing = [funnel for funnel in funnels[most:] if funnel.kept_share < _FEW_KEPT]
    shown = [*funnels[:most], *losing[:most]]

    def row(label: str, thresholds: str, funnel: Funnel, worst: str = "") -> dict[str, str | int]:
        sizes = {"documents": funnel.read.documents, "kept": funnel.kept.documents}
        share = {"share": f"{funnel.kept_share:.1%}", "most dropped if": worst}
        return {"language": label, "thresholds": thresholds, **sizes, **share}

    rows = []
    for funnel in shown:
        assert funnel.language
        worst = "".join(s.rule.condition or s.rule.reason for s in costliest(funnel.stages, 1))
        rows.append(row(funnel.language.label, funnel.language.thresholds, funnel, worst))
    if rest := [funnel for funnel in funnels if funnel not in shown]:
        read, stages = sum((f.read for f in rest), Size()), [s for f in rest for s in f.stages]
        rows.append(row(f"{len(rest):,} more", "", Funnel(read, stages), "(see the data card)"))
    return Table(rows)


def funnel_table(funnel: Funnel, most: int | None = None) -> Table:
    """Return a row for each rule that drops a document, and a last row for what is kept.

    With `most`, only so many of the costliest rules have rows of their own.
    """

    def row(step: str, reason: str, threshold: str, size: Size) -> dict[str, str | int]:
        share = f"{size.documents / (funnel.read.documents or 1):.1%}"
        named = {"step": step, "reason": reason, "dropped if": threshold}
        return {**named, "documents": size.documents, "share": share, "tokens": size.tokens}

    losing = [stage for stage in funnel_of(funnel.stages) if stage.lost.documents]
    shown = costliest(losing, most) if most and len(losing) > most + 1 else losing
    rows = [row(s.rule.step, s.rule.reason, s.rule.condition, s.lost) for s in shown]
    if rest := [stage.lost for stage in losing if stage not in shown]:
        rows.append(row(f"{len(rest)} more rules", "(see the data card)", "", sum(rest, Size())))
    return Table([*rows, row("kept", "", "", funnel.kept)])


def narrowed(funnel: Table) -> Table:
    """Return a funnel's table for a terminal, with a reason only where there is no threshold."""
    return Table(
        [
            {name: cell for name, cell in row.items() if name != "reason"}
            | {"dropped if": row["dropped if"] or row["reason"]}
            for row in funnel.rows
        ]
    )


def mix_table(
    sources: Mapping[str, tuple[Size, Size]], unit: str, trained: Mapping[str, int] | None = None
) -> tuple[Table, Shares]:
    """Return the mixture's table and chart, given each source's available and selected size.

    With the trained tokens of each source, the documents are samples.
    """
    total = sum(getattr(selected, unit) for _, selected in sources.values()) or 1
    shares = {name: getattr(selected, unit) / total for name, (_, selected) in sources.items()}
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
            "share": f"{shares[name]:.1%}",
            "epochs": round(getattr(selected, unit) / (getattr(available, unit) or 1), 3),
        }
        for name, (available, selected) in sources.items()
    ]
    return Table(rows), Shares(shares)


def accounts_table(sources: Mapping[str, SourceAccount], unit: str) -> tuple[Table, Shares]:
    sizes = {name: (account.available, account.selected) for name, account in sources.items()}
    trained = {
        n: own.trained_tokens for n, own in sources.items() if own.trained_tokens is not UNSET
    }
    return mix_table(sizes, unit, trained or None)


def mix_bars(table: Table, chart: Shares) -> str:
    rows = [{**row, "": bar} for row, bar in zip(table.rows, chart.bars(8), strict=True)]
    return Table(rows if len(rows) > 1 else table.rows).text()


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

"""Divides a corpus's funnel by language, and lays it out for the terminal and the UI."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from dataprep_assets.clean.filters.base import Threshold
from dataprep_assets.mixture.accounts import Size, SourceFile, distinct_files
from dataprep_assets.mixture.funnel import LanguageAccount, LanguageReport, Stage, costliest
from dataprep_assets.report.metadata import Table
from dataprep_assets.report.wording import abbreviated, counted

_MAX_FUNCTION_REASONS = 20
_FEW_KEPT = 0.1


def with_rare_reasons_joined(stages: Sequence[Stage]) -> list[Stage]:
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

    def row(step: str, condition: str, size: Size) -> dict[str, str | int]:
        share = f"{size.documents / (funnel.read.documents or 1):.1%}"
        named = {"step": step, "dropped if": condition}
        return {**named, "documents": size.documents, "share": share, "tokens": size.tokens}

    losing = [stage for stage in with_rare_reasons_joined(funnel.stages) if stage.lost.documents]
    shown = costliest(losing, most) if most and len(losing) > most + 1 else losing
    rows = [row(s.rule.step, s.rule.condition or s.rule.reason, s.lost) for s in shown]
    if rest := [stage.lost for stage in losing if stage not in shown]:
        rows.append(row(f"{len(rest)} more rules", "(see the data card)", sum(rest, Size())))
    return Table([*rows, row("kept", "", funnel.kept)])


def narrow_funnel_table(funnel: Funnel) -> Table:
    """Return the same rows for the UI. The numbers come first, since a long name hides the rest."""
    return Table(
        [
            {
                "documents": f"{row['documents']:,} ({row['share']})",
                "tokens": abbreviated(int(row["tokens"])),
                "dropped if": f"{row['step']}: {row['dropped if']}".removesuffix(": "),
            }
            for row in funnel_table(funnel).rows
        ]
    )

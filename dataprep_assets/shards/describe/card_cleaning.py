"""Gathers what a data card shows of cleaning and near-dedup.

Every text is decoded from a token file, which holds nothing that PII replacement removed.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dataprep_assets.clean.thresholds import evidence_of
from dataprep_assets.mixture.accounts import Cluster, DocumentRow
from dataprep_assets.mixture.funnel import (
    BINS_ABOVE,
    BINS_BELOW,
    Example,
    Funnels,
    LanguageReport,
    Stage,
    costliest,
)
from dataprep_assets.mixture.funnel_tables import Funnel, funnels_of, with_rare_reasons_joined
from dataprep_assets.report.card import About
from dataprep_assets.shards.describe.card_settings import rule_line
from dataprep_assets.shards.inspect.differences import differences, shortened
from dataprep_assets.shards.inspect.trace import Tracer

_TOKENS, _CHARACTERS, _COMPARED = 150, 300, 3


@dataclass(frozen=True)
class _Bar:
    low: float
    high: float | None
    count: int
    fails: bool


@dataclass(frozen=True)
class _Quote:
    name: str
    text: str | None
    """The document's start, or None if it must not be shown."""
    value: float = 0


@dataclass(frozen=True)
class ShownRule:
    stage: Stage
    anchor: str
    setting: str
    """The rule's setting, as a line of YAML."""
    bars: list[_Bar]
    passing: list[_Quote]
    failing: list[_Quote]


@dataclass(frozen=True)
class ShownFunnel:
    funnel: Funnel
    rules: list[ShownRule]

    @property
    def worst(self) -> list[Stage]:
        return costliest(self.funnel.stages, 1)


@dataclass(frozen=True)
class CleanedCorpus:
    name: str
    note: str
    funnels: list[ShownFunnel]


def cleaned_corpora(
    tracer: Tracer, about: About, funnels: Funnels, languages: Mapping[str, LanguageReport]
) -> Iterator[CleanedCorpus]:
    for corpus, stages in funnels.items():
        report, steps = languages.get(corpus, LanguageReport()), about.cleaning[corpus]
        shown = [
            ShownFunnel(funnel, list(_rules_of(tracer, funnel, steps, f"rule-{corpus}-{number}")))
            for number, funnel in enumerate(funnels_of(corpus, tracer.files, stages, report))
        ]
        yield CleanedCorpus(corpus, report.note, shown)


def _rules_of(
    tracer: Tracer, funnel: Funnel, steps: Mapping[str, Any], anchor: str
) -> Iterator[ShownRule]:
    for number, stage in enumerate(with_rare_reasons_joined(funnel.stages)):
        passing, failing = (
            [_quoted(tracer, example, evidence_of(stage.rule)) for example in side]
            for side in (stage.passing, stage.failing)
        )
        bars = _bars(stage) if any(stage.bins) else []
        yield ShownRule(
            stage, f"{anchor}-{number}", rule_line(stage.rule, steps), bars, passing, failing
        )


def _quoted(tracer: Tracer, example: Example, evidence: str) -> _Quote:
    text = _excerpt(tracer, example.document, evidence) if example.is_quotable else None
    return _Quote(tracer.name_of(example.document), text, example.value)


def _excerpt(tracer: Tracer, document: DocumentRow, evidence: str = "") -> str:
    """Return a document's start, or the part around the text for which it was dropped."""
    text = tracer.text_of(document) if evidence else tracer.text_of(document, _TOKENS)
    match = re.search(re.escape(evidence), text, re.IGNORECASE)
    start = max(0, match.start() - _CHARACTERS // 2) if match else 0
    return ("… " if start else "") + shortened(text[start:], _CHARACTERS)


def _bars(stage: Stage) -> list[_Bar]:
    """Return the bins from zero up to the last that is not empty, with some beyond the line."""
    limit, width, bars = stage.rule.limit, stage.bin_width, []
    last = max(BINS_BELOW + 1, *(n for n, count in enumerate(stage.bins) if count))
    for place, count in enumerate(stage.bins[: last + 1], -BINS_BELOW):
        low, high = limit + place * width, limit + (place + 1) * width
        if count or high > width / 2 or place == -1:
            end = None if place == BINS_ABOVE - 1 else high
            start = low if low > width / 1000 else 0
            bars.append(_Bar(start, end, count, (place < 0) == stage.rule.is_minimum))
    return bars


def shown_clusters(tracer: Tracer, clusters: Sequence[Cluster]) -> Iterator[dict[str, Any]]:
    for cluster in clusters:
        kept = tracer.text_of(cluster.kept)
        copies = [
            {"name": tracer.name_of(copy.document), "overlap": copy.overlap}
            for copy in cluster.copies
        ]
        compared = [
            shown | {"differences": differences(kept, tracer.text_of(copy.document))}
            for shown, copy in zip(copies[:_COMPARED], cluster.copies, strict=False)
        ]
        yield {
            "documents": cluster.documents,
            "kept": _Quote(tracer.name_of(cluster.kept), _excerpt(tracer, cluster.kept)),
            "fate": tracer.why_left_out(cluster.kept),
            "compared": compared,
            "others": copies[_COMPARED:],
        }

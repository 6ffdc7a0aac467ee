"""Gathers what a data card shows of cleaning and near-dedup.

Every text is decoded from a token file, which holds nothing that PII replacement removed.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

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
from dataprep_assets.mixture.summary import Funnel, funnel_of, funnels_of
from dataprep_assets.shards.inspect.differences import differences, shortened
from dataprep_assets.shards.inspect.trace import Tracer

_TOKENS, _CHARACTERS, _COMPARED = 150, 300, 3


@dataclass(frozen=True)
class _Bar:
    low: float
    high: float | None
    count: int
    fails: bool


def cleaned_corpora(
    tracer: Tracer, funnels: Funnels, languages: Mapping[str, LanguageReport]
) -> Iterator[dict[str, Any]]:
    for corpus, stages in funnels.items():
        report = languages.get(corpus, LanguageReport())
        each = funnels_of(corpus, tracer.files, stages, report)
        yield {"name": corpus, "note": report.note, "funnels": [_shown(tracer, f) for f in each]}


def _shown(tracer: Tracer, funnel: Funnel) -> dict[str, Any]:
    return {
        "language": funnel.language,
        "read": funnel.read,
        "kept": funnel.kept,
        "share": funnel.kept_share,
        "worst": costliest(funnel.stages, 1),
        "stages": funnel_of(funnel.stages),
        "thresholds": [_threshold(tracer, stage) for stage in funnel.stages if any(stage.bins)],
    }


def _threshold(tracer: Tracer, stage: Stage) -> dict[str, Any]:
    def shown(examples: Sequence[Example]) -> list[dict[str, Any]]:
        return [
            _sample(tracer, example.document) | {"value": example.value} for example in examples
        ]

    bars = _bars(stage)
    return {
        "stage": stage,
        "bars": bars,
        "below": sum(bar.fails == stage.rule.is_minimum for bar in bars),
        "sides": {"passes": shown(stage.passing), "fails": shown(stage.failing)},
    }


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
            "kept": _sample(tracer, cluster.kept),
            "fate": tracer.why_left_out(cluster.kept),
            "compared": compared,
            "others": copies[_COMPARED:],
        }


def _sample(tracer: Tracer, document: DocumentRow) -> dict[str, Any]:
    text = shortened(tracer.text_of(document, _TOKENS), _CHARACTERS)
    return {"name": tracer.name_of(document), "text": text}

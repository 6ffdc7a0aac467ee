"""Gathers the texts that the card and the UI show: the first records, and samples left out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from dataprep_assets.clean.thresholds import FILTERED
from dataprep_assets.engine.model.partition_keys import file_name
from dataprep_assets.mixture.accounts import SPLIT_REASONS
from dataprep_assets.mixture.verdicts import first_left_out
from dataprep_assets.shards.builds.build import VERDICTS
from dataprep_assets.shards.describe.account import left_out
from dataprep_assets.shards.formats.documents import first_documents
from dataprep_assets.shards.inspect.differences import shortened
from dataprep_assets.shards.inspect.trace import MaskedText, Span, Tracer
from dataprep_assets.takedown.steps import TAKEN_DOWN

_SAMPLES, _PARTS, _CHARACTERS, _RUNS = 3, 3, 400, 8


@dataclass(frozen=True)
class Excerpt:
    """The start of a document, or of its part in a sequence."""

    source: str
    runs: list[MaskedText]


@dataclass(frozen=True)
class FirstRecord:
    title: str
    excerpts: list[Excerpt]
    has_more: bool = False


def first_records(tracer: Tracer, count: int = _SAMPLES) -> list[FirstRecord]:
    """Return the start of the shuffled dataset, with an excerpt for each document."""
    if tracer.info.format == "documents":
        return [
            FirstRecord(f"Document {number}", [_excerpt_of_line(tracer, line)])
            for number, line in enumerate(first_documents(tracer.first_folder, count), 1)
        ]
    records, noun = [], "Sequence" if tracer.info.holds_tokens else "Row"
    for place in range(min(count, tracer.sequences)):
        spans = list(islice(tracer.spans(place), _PARTS + 1))
        excerpts = [_excerpt_of_span(span, tracer.info.holds_tokens) for span in spans[:_PARTS]]
        records.append(FirstRecord(f"{noun} {spans[0].key}", excerpts, len(spans) > _PARTS))
    return records


def _excerpt_of_line(tracer: Tracer, line: Mapping[str, Any]) -> Excerpt:
    corpus, key = line["corpus"], line["file"]
    is_bundled = any(file.bundle for file in tracer.files if file.corpus == corpus)
    source = _source(corpus, key if is_bundled else file_name(key), line["line"], line.get("id"))
    return Excerpt(source, [MaskedText(shortened(line["text"], _CHARACTERS), False)])


def _excerpt_of_span(span: Span, has_ids: bool) -> Excerpt:
    source = _source(span.corpus, span.file, span.line, span.id)
    source += f" · ids {span.start:,} to {span.end:,}" if has_ids else ""
    return Excerpt(source, _shortened(span.masked or [MaskedText(span.text, False)]))


def _source(corpus: str, file: str, line: int, record_id: str | None) -> str:
    named = f" · id {shortened(record_id, 200)}" if record_id and record_id != file else ""
    return f"{corpus}/{file}:{line}{named}"


def _shortened(runs: list[MaskedText]) -> list[MaskedText]:
    """Leave out the middle of long runs, whose ends show where a mask or a document ends."""
    half = _CHARACTERS // 2
    if len(runs) > _RUNS:
        runs = [*runs[: _RUNS - 2], MaskedText("\n[…]\n", False), *runs[-2:]]
    return [
        MaskedText(f"{run.text[:half]} […] {run.text[-half:]}", run.trained)
        if len(run.text) > _CHARACTERS
        else run
        for run in runs
    ]


def left_out_samples(tracer: Tracer, labels: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    """Yield the first few samples that a fine-tuning dataset leaves out for each reason."""
    sizes = left_out(tracer.info) if tracer.info.holds_samples else {}
    counts = {
        why: sizes[why].documents for why in labels if why in sizes.keys() - SPLIT_REASONS.keys()
    }
    wanted = {reason: min(count, _SAMPLES) for reason, count in counts.items() if count}
    for reason, numbers in first_left_out(tracer.folder / VERDICTS, wanted).items():
        examples = []
        for document in map(tracer.numbered, numbers):
            verdict, kept = tracer.verdict_of(document), tracer.kept_copy(document)
            threshold = verdict and verdict.threshold
            # What a function drops has not been through the later ones, which may remove secrets.
            is_unsafe = reason == FILTERED and tracer.files[document.file].rewriter
            is_hidden = is_unsafe or reason == TAKEN_DOWN
            examples.append(
                {
                    "name": tracer.name_of(document),
                    "why": f"{threshold}." if threshold else "",
                    "kept": kept and tracer.name_of(kept),
                    "runs": [] if is_hidden else _shortened(tracer.masked_text_of(document)),
                }
            )
        yield {"label": labels[reason], "count": counts[reason], "examples": examples}

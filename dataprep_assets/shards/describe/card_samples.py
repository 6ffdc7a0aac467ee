"""Gathers the texts that a data card shows: the first sequences, and samples that are left out."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from dataprep_assets.clean.thresholds import FILTERED
from dataprep_assets.corpus.listing.keys import file_name
from dataprep_assets.mixture.accounts import SPLIT_REASONS
from dataprep_assets.mixture.verdicts import first_left_out
from dataprep_assets.shards.builds.build import VERDICTS
from dataprep_assets.shards.formats.documents import first_documents
from dataprep_assets.shards.formats.tar import sequence_key
from dataprep_assets.shards.inspect.trace import MaskedText, Tracer
from dataprep_assets.takedown.steps import TAKEN_DOWN

_SAMPLES, _PARTS, _CHARACTERS, _RUNS = 3, 3, 400, 8


def first_samples(tracer: Tracer) -> list[dict[str, Any]]:
    each: list[tuple[str, list[dict[str, Any]]]]
    if tracer.info.format == "documents":
        documents = enumerate(first_documents(tracer.first_folder, _SAMPLES), 1)
        each = [(f"Document {n}", [{"id": None} | own | {"masked": None}]) for n, own in documents]
    else:
        noun = "Sequence" if tracer.info.holds_tokens else "Row"
        each = [
            (f"{noun} {sequence_key(n)}", list(map(vars, islice(tracer.spans(n), _PARTS + 1))))
            for n in range(min(_SAMPLES, tracer.sequences))
        ]
    return [
        {"title": title, "parts": list(map(_shown, parts[:_PARTS])), "more": len(parts) > _PARTS}
        for title, parts in each
    ]


def _shown(part: dict[str, Any]) -> dict[str, Any]:
    text = part["text"] if len(part["text"]) <= _CHARACTERS else f"{part['text'][:_CHARACTERS]} …"
    runs = _shortened(part["masked"]) if part["masked"] else [MaskedText(text, False)]
    return part | {"runs": runs, "file": file_name(part["file"])}


def _shortened(runs: list[MaskedText]) -> list[MaskedText]:
    """Leave out the middle of long runs, since their ends show where the mask changes."""
    half = _CHARACTERS // 2
    if len(runs) > _RUNS:
        runs = [*runs[: _RUNS - 2], MaskedText("\n…\n", False), *runs[-2:]]
    return [
        MaskedText(f"{run.text[:half]} … {run.text[-half:]}", run.trained)
        if len(run.text) > _CHARACTERS
        else run
        for run in runs
    ]


def left_out_samples(tracer: Tracer, labels: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    """Yield the first few samples that a fine-tuning dataset leaves out for each reason."""
    accounts = [source.left_out for source in tracer.info.mixture.values()]
    counts = {
        reason: sum(own[reason].documents for own in accounts if reason in own)
        for reason in labels
        if reason not in SPLIT_REASONS and tracer.info.holds_samples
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

"""`dataprep trace` shows where sequences came from, or which sequences hold a document."""

import argparse
import sys
from contextlib import suppress
from dataclasses import asdict
from itertools import groupby

import numpy as np

from dataprep_assets.cli.datasets import find_dataset
from dataprep_assets.cli.output import emit, harmless, say
from dataprep_assets.engine.layout import Layout
from dataprep_assets.errors import DataprepError, SettingsError
from dataprep_assets.report.wording import counted
from dataprep_assets.shards.builds import Build, open_build
from dataprep_assets.shards.epochs import EpochOrder
from dataprep_assets.shards.provenance import open_tracer
from dataprep_assets.shards.trace import Span, Tracer


def run(arguments: argparse.Namespace) -> int:
    if [arguments.key, arguments.step, arguments.document].count(None) != 2:
        raise SettingsError("Give one of KEY, --step or --document.")
    step_flags = [arguments.seed, arguments.global_batch_size]
    if arguments.step is not None and None in step_flags:
        raise SettingsError("--step needs the loader's --seed and its --global-batch-size.")
    loader_flags = [*step_flags, arguments.epoch, arguments.samples_per_epoch]
    if arguments.step is None and any(flag is not None for flag in loader_flags):
        raise SettingsError("The loader's settings are only for --step.")
    folder, graph = find_dataset(arguments)
    build = open_build(folder)
    tracer = open_tracer(graph.layout if graph else _find_layout(build), build)
    if arguments.document is not None:
        spans = _spans_of_document(tracer, arguments.document)
    else:
        find = _place_of_key if arguments.step is None else _places_of_step
        spans = [span for place in find(arguments, tracer) for span in tracer.spans(place)]
    if not arguments.json:
        # The pipe breaks when the output goes to a reader such as `head`.
        with suppress(BrokenPipeError):
            _show(spans, build)
    emit(arguments, list(map(asdict, spans)))
    return 0


def _find_layout(build: Build) -> Layout:
    root = build.folder
    for _ in range(4):
        if (layout := Layout(root := root.parent)).tokenizers.is_folder():
            return layout
    raise DataprepError(f"tracing needs the cache that {build.folder.shown()} was made with.")


def _place_of_key(arguments: argparse.Namespace, tracer: Tracer) -> list[int]:
    key, last = arguments.key.partition(".")[0], tracer.info.sequences - 1
    if not key.isdecimal() or len(key) > 20 or int(key) > last:
        raise SettingsError(f'There is no sequence "{arguments.key}". The keys are 0 to {last}.')
    return [int(key)]


def _places_of_step(arguments: argparse.Namespace, tracer: Tracer) -> list[int]:
    size, per_epoch = (
        arguments.global_batch_size,
        arguments.samples_per_epoch or tracer.info.sequences,
    )
    if not (steps := per_epoch // size):
        raise SettingsError(f"An epoch has {per_epoch:,} sequences, too few for such a batch.")
    epoch, step = divmod(arguments.step, steps)
    if arguments.epoch is not None and epoch:
        raise SettingsError(f"An epoch has steps 0 to {steps - 1}.")
    epoch = arguments.epoch or epoch
    if epoch * per_epoch >= 1 << 62:
        raise SettingsError("No training gets that far.")
    say(f"Step {step:,} of epoch {epoch:,}, both counted from 0:")
    order = EpochOrder(tracer.info.sequences, arguments.seed, per_epoch)
    return list(order.at(epoch, np.arange(step * size, (step + 1) * size)).tolist())


def _spans_of_document(tracer: Tracer, name: str) -> list[Span]:
    if not (documents := tracer.find(name)):
        raise DataprepError(
            f'"{name}" is not the id, or the FILE:LINE, of any document in this build\'s sources. '
            "Empty and rejected records are no documents."
        )
    spans = []
    for document in documents:
        spans += (own := list(tracer.spans_of(document)))
        if not own:
            file = tracer.files[document.file]
            rows = tracer.tokens(document.file).rows(document.row, document.row + 1)
            why = tracer.why_absent(document)
            place = f"{file.corpus}/{file.key}:{rows.table['line'][0]}"
            say(f"{place} was read, but is in no sequence of this build. {why}")
    return spans


def _show(spans: list[Span], build: Build) -> None:
    for key, group in groupby(spans, lambda span: span.key):
        print(f"Sequence {key} of build {build.id}")
        for span in group:
            part = counted(span.document_tokens, "token")
            if (size := span.end - span.start) < span.document_tokens:
                part = f"{span.offset:,} to {span.offset + size:,} of its {part}"
            named = f", id {span.id}" if span.id else ""
            where = f"{span.corpus}/{span.file}:{span.line}{named}".replace("\n", "\\n")
            print(harmless(f"\n[{span.start}, {span.end}) {where} ({part})"))
            # The text is indented, so that none of it can pass for a heading.
            for line in span.text.replace("\r\n", "\n").split("\n"):
                print(harmless(f"  | {line.expandtabs(4)}"))
        print()
    sys.stdout.flush()

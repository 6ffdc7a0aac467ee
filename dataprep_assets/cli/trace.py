"""`dataprep trace` shows where sequences came from, or which sequences hold a document."""

import argparse
import sys
from bisect import bisect_right
from contextlib import suppress
from dataclasses import asdict
from itertools import accumulate, groupby

import numpy as np

from dataprep_assets.cli.datasets import find_manifest
from dataprep_assets.cli.output import emit, harmless, say
from dataprep_assets.engine.layout import Layout
from dataprep_assets.errors import DataprepError, SettingsError
from dataprep_assets.report.wording import counted
from dataprep_assets.shards.builds import Build
from dataprep_assets.shards.epochs import EpochOrder
from dataprep_assets.shards.listed import ListedShard, builds_in, listed_shards
from dataprep_assets.shards.provenance import open_tracer
from dataprep_assets.shards.trace import Span, Tracer

Tracers = dict[Build, Tracer]


def run(arguments: argparse.Namespace) -> int:
    if [arguments.key, arguments.step, arguments.document].count(None) != 2:
        raise SettingsError("Give one of KEY, --step or --document.")
    step_flags = [arguments.seed, arguments.global_batch_size]
    if arguments.step is not None and None in step_flags:
        raise SettingsError("--step needs the loader's --seed and its --global-batch-size.")
    loader_flags = [*step_flags, arguments.epoch, arguments.samples_per_epoch]
    if arguments.step is None and any(flag is not None for flag in loader_flags):
        raise SettingsError("The loader's settings are only for --step.")
    manifest, graph = find_manifest(arguments)
    listed = listed_shards(manifest)
    tracers = {
        build: open_tracer(graph.layout if graph else _find_layout(build), build)
        for build in builds_in(listed)
    }
    if arguments.document is not None:
        spans = _spans_of_document(tracers, listed, arguments.document)
    else:
        find = _places_of_key if arguments.step is None else _places_of_step
        places = find(arguments, tracers, listed)
        spans = [(build, span) for build, place in places for span in tracers[build].spans(place)]
    if not arguments.json:
        # The pipe breaks when the output goes to a reader such as `head`.
        with suppress(BrokenPipeError):
            _show(spans)
    emit(arguments, [asdict(span) for _, span in spans])
    return 0


def _find_layout(build: Build) -> Layout:
    root = build.folder
    for _ in range(4):
        if (layout := Layout(root := root.parent)).tokenizers.is_folder():
            return layout
    raise DataprepError(f"tracing needs the cache that {build.folder.shown()} was made with.")


def _places_of_key(
    arguments: argparse.Namespace, tracers: Tracers, listed: list[ListedShard]
) -> list[tuple[Build, int]]:
    """Return the sequence that has this key in each build of which the manifest lists it."""
    key = arguments.key.partition(".")[0]
    place = int(key) if key.isdecimal() and len(key) <= 20 else -1
    if found := [(one.build, place) for one in listed if place in _places_in(one, tracers)]:
        return list(dict.fromkeys(found))
    last = max(_places_in(one, tracers).stop for one in listed) - 1
    raise SettingsError(f'There is no sequence "{arguments.key}". The keys are 0 to {last}.')


def _places_in(shard: ListedShard, tracers: Tracers) -> range:
    first = shard.number * tracers[shard.build].info.sequences_per_shard
    return range(first, first + shard.count)


def _places_of_step(
    arguments: argparse.Namespace, tracers: Tracers, listed: list[ListedShard]
) -> list[tuple[Build, int]]:
    firsts = [0, *accumulate(shard.count for shard in listed)]
    size, per_epoch = arguments.global_batch_size, arguments.samples_per_epoch or firsts[-1]
    if not (steps := per_epoch // size):
        raise SettingsError(f"An epoch has {per_epoch:,} sequences, too few for such a batch.")
    epoch, step = divmod(arguments.step, steps)
    if arguments.epoch is not None and epoch:
        raise SettingsError(f"An epoch has steps 0 to {steps - 1}.")
    epoch = arguments.epoch or epoch
    if epoch * per_epoch >= 1 << 62:
        raise SettingsError("No training gets that far.")
    say(f"Step {step:,} of epoch {epoch:,}, both counted from 0:")
    order, places = EpochOrder(firsts[-1], arguments.seed, per_epoch), []
    for number in order.at(epoch, np.arange(step * size, (step + 1) * size)).tolist():
        shard = listed[at := bisect_right(firsts, number) - 1]
        places.append((shard.build, _places_in(shard, tracers)[number - firsts[at]]))
    return places


def _spans_of_document(
    tracers: Tracers, listed: list[ListedShard], name: str
) -> list[tuple[Build, Span]]:
    documents = [(build, row) for build, tracer in tracers.items() for row in tracer.find(name)]
    if not documents:
        raise DataprepError(
            f'"{name}" is not the id, or the FILE:LINE, of any document in this build\'s sources. '
            "Empty and rejected records are no documents."
        )
    spans = []
    for build, document in documents:
        tracer, shards = tracers[build], {one.number for one in listed if one.build == build}
        own, per_shard = list(tracer.spans_of(document)), tracer.info.sequences_per_shard
        kept = [(build, span) for span in own if int(span.key) // per_shard in shards]
        spans += kept
        if not kept:
            file = tracer.files[document.file]
            rows = tracer.tokens(document.file).rows(document.row, document.row + 1)
            why = "The manifest does not list its shard." if own else tracer.why_absent(document)
            place = f"{file.corpus}/{file.key}:{rows.table['line'][0]}"
            which = "this build" if len(tracers) == 1 else f"build {build.id}"
            say(f"{place} was read, but is in no sequence of {which}. {why}")
    return spans


def _show(spans: list[tuple[Build, Span]]) -> None:
    for (build, key), group in groupby(spans, lambda one: (one[0], one[1].key)):
        print(f"Sequence {key} of build {build.id}")
        for _, span in group:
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

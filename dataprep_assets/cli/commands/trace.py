"""`dataprep trace` shows where sequences came from, or which sequences hold a document."""

import argparse
import sys
from bisect import bisect_right
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import accumulate, groupby
from tempfile import TemporaryDirectory

import numpy as np

from dataprep_assets.cli.datasets import find_manifest
from dataprep_assets.cli.output import emit, harmless, say
from dataprep_assets.cli.training_steps import (
    Batch,
    batch_of,
    dataset_folder,
    manifests_of,
    read_state,
    stages_of,
)
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.errors import DataprepError, SettingsError, one_line
from dataprep_assets.migrate.builds import readable_verdicts
from dataprep_assets.mixture.accounts import DocumentRow
from dataprep_assets.report.wording import counted
from dataprep_assets.shards.builds.build import Build
from dataprep_assets.shards.builds.listed import ListedShard, builds_in, listed_shards
from dataprep_assets.shards.inspect.differences import differences, shortened
from dataprep_assets.shards.inspect.provenance import layout_around, open_tracer
from dataprep_assets.shards.inspect.trace import MaskedText, Span, Tracer
from dataprep_assets.storage.locate import locate

Tracers = dict[Build, Tracer]
_CHARACTERS, _DIFFERENCES = 1000, 20


def run(arguments: argparse.Namespace) -> int:
    datasets, keys = _datasets_and_keys(arguments)
    _check_flags(arguments, datasets, keys)
    found = [find_manifest(arguments, dataset) for dataset in datasets]
    manifests = named = [manifest for manifest, _ in found]
    graph = next((graph for _, graph in found if graph), None)
    if state := read_state(arguments.state) if arguments.state else None:
        manifests = manifests_of(state, named)
    if keys or arguments.document is not None:
        # Only a batch needs the stages that the command does not name.
        folders = set(map(dataset_folder, named))
        manifests = [own for own in dict.fromkeys(manifests) if dataset_folder(own) in folders]
    stages = list(map(listed_shards, manifests))
    listed = [shard for stage in stages for shard in stage]
    layouts = {build: _find_layout(build, graph) for build in builds_in(listed)}
    tracers = {build: open_tracer(layout, build) for build, layout in layouts.items()}
    formats = {tracer.info.format for tracer in tracers.values()}
    if arguments.document is None and "documents" in formats:
        raise SettingsError("This dataset holds documents. Each line names its file and line.")
    if arguments.document is not None:
        with TemporaryDirectory() as scratch:
            for build, layout in layouts.items():
                verdicts = readable_verdicts(layout, build, locate(scratch))
                tracers[build] = replace(tracers[build], verdicts=verdicts)
            spans = _spans_of_document(tracers, listed, arguments.document)
    else:
        if keys:
            places = [place for key in keys for place in _places_of(key, tracers, listed)]
        else:
            sizes = [sum(len(_whole_sequences(shard, tracers)) for shard in own) for own in stages]
            batch = batch_of(arguments, state, stages_of(manifests, sizes))
            places = _places_of_batch(batch, tracers, listed)
        spans = [(build, span) for build, place in places for span in tracers[build].spans(place)]
    if not arguments.json:
        # The pipe breaks when the output goes to a reader such as `head`.
        with suppress(BrokenPipeError):
            _show(spans)
    # Each build numbers its sequences from 0, so among several a key alone names none.
    names = {build: {"build": build.id} if len(tracers) > 1 else {} for build in tracers}
    emit(arguments, [_as_json(span) | names[build] for build, span in spans])
    return 0


def _as_json(span: Span) -> dict[str, object]:
    return {name: value for name, value in asdict(span).items() if name != "masked" or value}


def _datasets_and_keys(arguments: argparse.Namespace) -> tuple[list[str], list[str]]:
    """Divide the positional arguments. With --step or --state, those that are no key are stages."""
    if arguments.step is None and not arguments.state:
        return [arguments.dataset], arguments.keys
    keys = [word for word in arguments.keys if word.partition(".")[0].isdecimal()]
    return [arguments.dataset, *(word for word in arguments.keys if word not in keys)], keys


def _check_flags(arguments: argparse.Namespace, datasets: list[str], keys: list[str]) -> None:
    asked = 3 - [keys or None, arguments.step, arguments.document].count(None)
    if asked > 1 or not (asked or arguments.state):
        raise SettingsError("Give one of KEY, --step, --document or --state.")
    from_state = [arguments.seed, arguments.samples_per_epoch]
    if arguments.state and from_state != [None, None]:
        raise SettingsError("--state has the loader's --seed and --samples-per-epoch already.")
    needed = [arguments.seed, arguments.global_batch_size]
    if arguments.step is not None and not arguments.state and None in needed:
        raise SettingsError("--step needs the loader's --seed and its --global-batch-size.")
    loader_flags = [*from_state, arguments.epoch, (asked and arguments.global_batch_size) or None]
    if arguments.step is None and any(flag is not None for flag in loader_flags):
        raise SettingsError("The loader's settings are only for --step.")
    if datasets[1:] and arguments.samples_per_epoch:
        raise SettingsError("A loader with stages has no --samples-per-epoch.")


def _find_layout(build: Build, graph: Graph | None) -> Layout:
    if graph and graph.layout.datasets.holds(build.folder):
        return graph.layout
    if layout := layout_around(build):
        return layout
    raise DataprepError(f"tracing needs the cache that {build.folder.shown()} was made with.")


def _places_of(key: str, tracers: Tracers, listed: list[ListedShard]) -> list[tuple[Build, int]]:
    """Return the sequence that has this key in each build of which the manifest lists it."""
    places = {build: tracer.place_of(key) for build, tracer in tracers.items()}
    known = ((shard, place) for shard in listed if (place := places[shard.build]) is not None)
    if matches := [
        (shard.build, place) for shard, place in known if place in _places_in(shard, tracers)
    ]:
        return list(dict.fromkeys(matches))
    last = max(_places_in(shard, tracers).stop for shard in listed) - 1
    raise SettingsError(f'There is no sequence "{key}". The keys are 0 to {last}.')


def _places_in(shard: ListedShard, tracers: Tracers) -> range:
    return tracers[shard.build].keys_in(shard.number)


def _whole_sequences(shard: ListedShard, tracers: Tracers) -> range:
    """Return the places in a shard that a loader yields."""
    places = _places_in(shard, tracers)
    return range(places.start, min(places.stop, tracers[shard.build].info.loader_sequences))


def _places_of_batch(
    batch: Batch, tracers: Tracers, listed: list[ListedShard]
) -> list[tuple[Build, int]]:
    say(f"{batch.title}:")
    shards = [_whole_sequences(shard, tracers) for shard in listed]
    firsts, places = [0, *accumulate(map(len, shards))], []
    for number in batch.order.at(batch.epoch, batch.position + np.arange(batch.size)).tolist():
        at = bisect_right(firsts, number) - 1
        places.append((listed[at].build, shards[at][number - firsts[at]]))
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
        if tracers[build].info.format == "documents":
            say(one_line(tracers[build].fate_of(document)))
            _show_beside_kept(tracers[build], document)
            continue
        tracer, shards = (
            tracers[build],
            [_places_in(s, tracers) for s in listed if s.build == build],
        )
        own = list(tracer.spans_of(document))
        kept = [
            (build, span)
            for span in own
            if any(tracer.place_of(span.key) in places for places in shards)
        ]
        spans += kept
        if not kept:
            why = "The manifest does not list its shard." if own else tracer.why_absent(document)
            which = "this build" if len(tracers) == 1 else f"build {build.id}"
            place = tracer.name_of(document)
            say(one_line(f"{place} was read, but is in no sequence of {which}. {why}"))
            _show_beside_kept(tracer, document)
    return spans


def _show_beside_kept(tracer: Tracer, document: DocumentRow) -> None:
    """Print a duplicate and the copy that was kept for it, and then where they differ."""
    if not (copy := tracer.kept_copy(document)):
        return
    dropped, kept = tracer.text_of(document), tracer.text_of(copy)
    for label, row, text in (("Left out", document, dropped), ("Kept", copy, kept)):
        say(one_line(f"  {label}: {tracer.name_of(row)}"))
        for line in shortened(text, _CHARACTERS).splitlines():
            say(harmless(f"  | {line.expandtabs(4)}"))
    if found := differences(kept, dropped):
        say("  Differences, with [-only in the kept one-] and {+only in the other+}:")
    for change in found[:_DIFFERENCES]:
        removed = f"[-{change.kept}-]" if change.kept else ""
        added = f"{{+{change.dropped}+}}" if change.dropped else ""
        say(harmless(one_line(f"    … {change.before}{removed}{added}{change.after} …")))
    if len(found) > _DIFFERENCES:
        say(f"    and {len(found) - _DIFFERENCES:,} more")


def _show(spans: list[tuple[Build, Span]]) -> None:
    for (build, key), group in groupby(spans, lambda pair: (pair[0], pair[1].key)):
        own = [span for _, span in group]
        legend = ". Lines with + are trained" if own[0].masked else ""
        print(f"Sequence {key} of build {build.id}{legend}")
        for span in own:
            part = counted(span.document_tokens, "token")
            if (size := span.end - span.start) < span.document_tokens:
                part = f"{span.offset:,} to {span.offset + size:,} of its {part}"
            named = f", id {span.id}" if span.id and span.id != span.file else ""
            where = f"{span.corpus}/{span.file}:{span.line}{named}".replace("\n", "\\n")
            print(harmless(f"\n[{span.start}, {span.end}) {where} ({part})"))
            # The text is indented, so that none of it can pass for a heading.
            for run in span.masked or [MaskedText(span.text, False)]:
                text = run.text.removesuffix("\n") if span.masked else run.text
                for line in text.replace("\r\n", "\n").split("\n"):
                    print(harmless(f"{'+' if run.trained else ' '} | {line.expandtabs(4)}"))
        print()
    sys.stdout.flush()

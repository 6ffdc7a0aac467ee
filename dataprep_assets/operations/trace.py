"""Finds where sequences came from, or which sequences hold a document."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from tempfile import TemporaryDirectory

from dataprep_assets.errors import DataprepError, SettingsError, one_line
from dataprep_assets.mixture.accounts import DocumentRow
from dataprep_assets.operations.listed_builds import ListedBuilds
from dataprep_assets.operations.manifests import ProjectPath, named_manifest
from dataprep_assets.operations.results import Results
from dataprep_assets.operations.training_steps import (
    LoaderSettings,
    Training,
    TrainingStep,
    dataset_folder,
    manifests_of,
    read_state,
    require_count,
)
from dataprep_assets.shards.builds.build import Build
from dataprep_assets.shards.inspect.differences import differences, shortened
from dataprep_assets.shards.inspect.trace import Span, Tracer
from dataprep_assets.storage.locate import locate

_CHARACTERS, _DIFFERENCES, _SHOWN_CHARACTERS = 1000, 20, 60


@dataclass(frozen=True, repr=False)
class TracedSpan(Span):
    build: str = field(kw_only=True)
    steps: tuple[TrainingStep, ...] | None = field(default=None, kw_only=True)
    """For a document and a loader, the steps in which the loader yields the sequence."""

    def __repr__(self) -> str:
        place = f"{self.corpus}/{self.file}:{self.line}"
        text = self.text[:_SHOWN_CHARACTERS] + "…" * (len(self.text) > _SHOWN_CHARACTERS)
        steps = "" if self.steps is None else f", steps {[step.step for step in self.steps]}"
        return f"Span({self.key} [{self.start}, {self.end}), {place!r}{steps}, {text!r})"


@dataclass(frozen=True, repr=False)
class Spans(Results[TracedSpan]):
    """The notes say which batch this is, or why a document is in no sequence."""

    builds: tuple[str, ...]
    """The builds that were looked in."""


def trace(
    project: ProjectPath,
    datasets: Sequence[str],
    keys: Sequence[str],
    document: str | None,
    step: int | None,
    loader: LoaderSettings,
) -> Spans:
    """Return the spans of some keys, of a document, of a step, or of the batch after a state."""
    _check_request(datasets, keys, document, step, loader)
    located = [named_manifest(project, dataset) for dataset in datasets]
    manifests = named = [manifest for manifest, _ in located]
    graph = next((graph for _, graph in located if graph), None)
    if state := None if loader.state is None else read_state(loader.state):
        manifests = manifests_of(state, named)
    shown = manifests
    if keys or document is not None:
        # Only a batch and a step's number need the stages that the user does not name.
        folders = set(map(dataset_folder, named))
        shown = [own for own in dict.fromkeys(manifests) if dataset_folder(own) in folders]
    listed, notes = ListedBuilds(shown, graph), list[str]()
    if document is not None:
        spans = _spans_of_document(listed, document, notes)
        # A state that does not know its batch size still selects the build.
        if spans and (loader.global_batch_size or (state and state.global_batch_size)):
            stages = listed if shown == manifests else ListedBuilds(manifests, graph)
            spans = _with_steps(spans, stages, stages.training(loader, state))
    elif any(tracer.info.format == "documents" for tracer in listed.tracers.values()):
        raise SettingsError("This dataset holds documents. Each line names its file and line.")
    else:
        places = [place for key in keys for place in _places_of(key, listed)]
        if not keys:
            batch = listed.training(loader, state).batch(step)
            places, notes = listed.places_of(batch), [f"{batch.title}:"]
        spans = [
            (build, TracedSpan(**vars(span), build=build.id))
            for build, place in places
            for span in listed.tracers[build].spans(place)
        ]
    builds = tuple(build.id for build in listed.tracers)
    return Spans(tuple(span for _, span in spans), tuple(notes), builds)


def _check_request(
    datasets: Sequence[str],
    keys: Sequence[str],
    document: str | None,
    step: int | None,
    loader: LoaderSettings,
) -> None:
    require_count("step", step, 0)
    asked = 3 - [keys or None, step, document].count(None)
    if asked > 1 or not datasets or (not asked and loader.state is None):
        raise SettingsError("Give one of KEY, --step, --document or --state.")
    if step is not None or (document is not None and loader.is_given):
        loader.require_order("--step" if document is None else "A document's step")
    elif loader != LoaderSettings(loader.state, None, None if asked else loader.global_batch_size):
        raise SettingsError("The loader's settings are only for --step and --document.")
    if datasets[1:] and loader.samples_per_epoch:
        raise SettingsError("A loader with stages has no --samples-per-epoch.")


def _places_of(key: str, listed: ListedBuilds) -> list[tuple[Build, int]]:
    """Return the sequence that has this key in each build of which the manifest lists it."""
    places = ((build, tracer.place_of(key)) for build, tracer in listed.tracers.items())
    if matches := [(b, at) for b, at in places if at is not None and listed.lists(b, at)]:
        return matches
    last = max(listed.places_in(shard).stop for shard in listed.shards) - 1
    raise SettingsError(f'There is no sequence "{key}". The keys are 0 to {last}.')


def _with_steps(
    spans: Sequence[tuple[Build, TracedSpan]], stages: ListedBuilds, training: Training
) -> list[tuple[Build, TracedSpan]]:
    return [
        (build, replace(span, steps=training.steps_of(stages.samples_of(build, [span.key]))))
        for build, span in spans
    ]


def _spans_of_document(
    listed: ListedBuilds, name: str, notes: list[str]
) -> list[tuple[Build, TracedSpan]]:
    """Return a document's spans. For each build that lacks it, add the reason to `notes`."""
    spans = []
    with TemporaryDirectory() as scratch:
        tracers = {build: listed.with_verdicts(build, locate(scratch)) for build in listed.tracers}
        documents = [(build, row) for build, tracer in tracers.items() for row in tracer.find(name)]
        if not documents:
            raise DataprepError(
                f'"{name}" is not the id, or the FILE:LINE, of any document in this build\'s '
                "sources. Empty and rejected records are no documents."
            )
        for build, document in documents:
            if (tracer := tracers[build]).info.format == "documents":
                notes += [one_line(tracer.fate_of(document)), *_beside_kept(tracer, document)]
                continue
            own = list(tracer.spans_of(document))
            kept = [span for span in own if listed.lists(build, tracer.place_of(span.key))]
            spans += [(build, TracedSpan(**vars(span), build=build.id)) for span in kept]
            if not kept:
                why = (
                    "The manifest does not list its shard." if own else tracer.why_absent(document)
                )
                which = "this build" if len(tracers) == 1 else f"build {build.id}"
                place = tracer.name_of(document)
                notes.append(one_line(f"{place} was read, but is in no sequence of {which}. {why}"))
                notes += _beside_kept(tracer, document)
    return spans


def _beside_kept(tracer: Tracer, document: DocumentRow) -> Iterator[str]:
    """Yield lines that show a duplicate and the copy that was kept, and then where they differ."""
    if not (copy := tracer.kept_copy(document)):
        return
    dropped, kept = tracer.text_of(document), tracer.text_of(copy)
    for label, row, text in (("Left out", document, dropped), ("Kept", copy, kept)):
        yield one_line(f"  {label}: {tracer.name_of(row)}")
        for line in shortened(text, _CHARACTERS).splitlines():
            yield f"  | {line.expandtabs(4)}"
    if changes := differences(kept, dropped):
        yield "  Differences, with [-only in the kept one-] and {+only in the other+}:"
    for change in changes[:_DIFFERENCES]:
        removed = f"[-{change.kept}-]" if change.kept else ""
        added = f"{{+{change.dropped}+}}" if change.dropped else ""
        yield one_line(f"    … {change.before}{removed}{added}{change.after} …")
    if len(changes) > _DIFFERENCES:
        yield f"    and {len(changes) - _DIFFERENCES:,} more"

"""Opens the build of each of a project's datasets, for looking up documents that a search found."""

from collections.abc import Iterator
from dataclasses import replace

from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.step import Plan, Plans, receipts_of
from dataprep_assets.errors import DataprepError, SettingsError, explain
from dataprep_assets.loader.token_shards import manifest_at
from dataprep_assets.mixture.step import MixtureStep
from dataprep_assets.operations.find.fates import (
    NOT_BUILT,
    UNKNOWN,
    BuildReader,
    BuiltDataset,
    Fate,
    FoundDocument,
    TokenDigests,
)
from dataprep_assets.operations.listed_builds import ListedBuilds
from dataprep_assets.operations.training_steps import (
    LoaderSettings,
    Training,
    dataset_folder,
    manifests_of,
    read_state,
)
from dataprep_assets.report.wording import some_of
from dataprep_assets.search.query import Query
from dataprep_assets.shards.builds.build import VALIDATION_FOLDER, Build, published_builds
from dataprep_assets.shards.builds.manifest import MANIFEST
from dataprep_assets.shards.builds.pins import validation_builds_of
from dataprep_assets.shards.step import Shards
from dataprep_assets.storage.location import Location


class Datasets:
    """Each dataset's current build, or else the build that the loader's state was trained on."""

    def __init__(
        self, graph: Graph, plans: Plans, loader: LoaderSettings, scratch: Location
    ) -> None:
        self._graph, self._plans, self._loader, self._scratch = graph, plans, loader, scratch
        self._mixes = {step.entry: step for step in plans if isinstance(step, MixtureStep)}
        self._notes: list[str] = []
        self._trained = None if loader.state is None else self._open_state()
        self._opened: dict[str, BuiltDataset | Fate] = {}
        for step, plan in plans.items():
            if isinstance(step, Shards):
                try:
                    self._opened[step.entry] = self._open(step.folder, plan)
                except SettingsError:
                    raise
                except (DataprepError, OSError) as error:
                    self._opened[step.entry] = _unknown(error)

    def _open_state(self) -> tuple[ListedBuilds, Training]:
        state = read_state(self._loader.state or {})
        saved = manifest_at(state.paths[0])
        # The output folder may have moved since the state was saved.
        name = dataset_folder(saved).name
        named = self._graph.layout.datasets / name / MANIFEST if name in self._mixes else saved
        listed = ListedBuilds(manifests_of(state, [named]), self._graph)
        folders = [build.folder.parent for build in listed.tracers]
        training_sets = {self._graph.layout.datasets / name for name in self._mixes}
        if len(set(folders)) < len(folders) or not training_sets.issuperset(folders):
            raise SettingsError(
                f"--state: it is from {', '.join(state.paths)}, and find takes one training build "
                "of each of this project's datasets. Use `dataprep trace --document` for others."
            )
        return listed, listed.training(self._loader, state)

    def _open(self, folder: Location, plan: Plan) -> BuiltDataset | Fate:
        published, name = published_builds(folder), plan.step.entry
        trained = self._trained[0].tracers if self._trained else ()
        build = next((build for build in trained if build.folder.parent == folder), None)
        training: Training | None
        if build and self._trained:
            listed, training = self._trained
        elif published and published[0].folder.parent == folder:
            listed = ListedBuilds([folder / MANIFEST], self._graph)
            build, training = published[0], self._training_by_seed(name, listed)
        else:
            return Fate(NOT_BUILT, f"It is not built yet. Run `dataprep build {name}`.")
        is_published = build in published
        held_out = published[1:] if is_published else validation_builds_of(build)[:1]
        return BuiltDataset(
            BuildReader(listed, build, self._scratch),
            list(map(self._validation_reader, held_out)),
            training,
            self._digests(self._mixes[name]),
            stale=not (is_published and plan.current),
        )

    def _validation_reader(self, build: Build) -> BuildReader:
        listed = ListedBuilds([build.folder / MANIFEST], self._graph)
        return BuildReader(listed, build, self._scratch / VALIDATION_FOLDER)

    def _training_by_seed(self, name: str, listed: ListedBuilds) -> Training | None:
        holds_tokens = all(tracer.info.holds_tokens for tracer in listed.tracers.values())
        try:
            if self._loader.seed is not None and holds_tokens:
                return listed.training(self._loader, None)
        except SettingsError as error:
            # The loader may be meant for another of the project's datasets.
            self._notes.append(f"note: {name} has no steps. {error}")
        return None

    def _digests(self, mix: MixtureStep) -> TokenDigests:
        return {
            (corpus, task.partition or ""): step.contents(receipt).digest
            for corpus, step in mix.corpora.items()
            for tasks in [self._plans[step].current]
            for task, receipt in zip(tasks, receipts_of(tasks), strict=True)
        }

    def fates_of(self, document: FoundDocument, query: Query) -> dict[str, Fate]:
        """Return a document's fate in each dataset that takes its corpus, or whose build did."""
        fates: dict[str, Fate] = {}
        for name, dataset in self._opened.items():
            is_source = document.corpus in self._mixes[name].corpora
            if isinstance(dataset, Fate):
                if is_source:
                    fates[name] = dataset
            elif is_source or document.corpus in dataset.training.corpora:
                try:
                    fates[name] = dataset.fate_of(document, query)
                except (DataprepError, OSError) as error:
                    fates[name] = replace(_unknown(error), build=dataset.training.build.id)
        return fates

    def notes(self) -> Iterator[str]:
        """Yield a line for each build that may hold text which the search could not see."""
        yield from self._notes
        for name, dataset in self._opened.items():
            if isinstance(dataset, Fate):
                yield f"note: {name}: {dataset.why}"
            elif dataset.stale:
                readers = dataset.training, *dataset.validation
                changed = {*(f for own in readers for f in own.files_changed(dataset.digests))}
                note = f"note: {name}: build {dataset.training.build.id} is not up to date."
                if changed:
                    note += (
                        " It may hold text that was not searched, from files that have changed or "
                        f"are gone: {some_of(sorted(changed), 3)}."
                    )
                yield note


def _unknown(error: Exception) -> Fate:
    return Fate(UNKNOWN, f"Its build cannot be traced: {explain(error)}")

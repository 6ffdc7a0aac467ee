"""Opens the builds that some manifests list, and numbers their sequences as a loader does."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.errors import DataprepError
from dataprep_assets.loader.epochs import Places
from dataprep_assets.migrate.verdicts import readable_verdicts
from dataprep_assets.operations.training_steps import (
    Batch,
    LoaderSettings,
    SavedLoaderState,
    Training,
    stages_of,
)
from dataprep_assets.shards.builds.build import Build
from dataprep_assets.shards.builds.listed import ListedShard, builds_in, listed_shards
from dataprep_assets.shards.inspect.provenance import layout_around, open_tracer
from dataprep_assets.shards.inspect.trace import Tracer
from dataprep_assets.storage.location import Location


class ListedBuilds:
    """The builds of a loader's stages. A place is a sequence's number within its own build."""

    def __init__(self, manifests: Sequence[Location], graph: Graph | None) -> None:
        self._manifests, self._graph = manifests, graph
        self._stages = list(map(listed_shards, manifests))
        self.shards = [shard for stage in self._stages for shard in stage]
        self.tracers = {
            build: open_tracer(self._layout_of(build), build) for build in builds_in(self.shards)
        }

    def _layout_of(self, build: Build) -> Layout:
        if self._graph and self._graph.layout.datasets.holds(build.folder):
            return self._graph.layout
        if layout := layout_around(build):
            return layout
        raise DataprepError(f"tracing needs the cache that {build.folder.shown()} was made with.")

    def with_verdicts(self, build: Build, scratch: Location) -> Tracer:
        """Return a tracer that can say why a document is left out, as long as `scratch` exists."""
        verdicts = readable_verdicts(self._layout_of(build), build, scratch)
        return replace(self.tracers[build], verdicts=verdicts)

    def places_in(self, shard: ListedShard) -> range:
        return self.tracers[shard.build].keys_in(shard.number)

    def lists(self, build: Build, place: int | None) -> bool:
        """Return whether the manifests list the shard of a sequence."""
        own = (shard for shard in self.shards if shard.build == build)
        return place is not None and any(place in self.places_in(shard) for shard in own)

    def _whole_sequences(self, shard: ListedShard) -> range:
        """Return the places in a shard that a loader yields."""
        places, info = self.places_in(shard), self.tracers[shard.build].info
        return range(places.start, min(places.stop, info.loader_sequences))

    @cached_property
    def _numbering(self) -> tuple[list[range], list[int]]:
        """Return each shard's places, and the loader's number for the first of them."""
        places = list(map(self._whole_sequences, self.shards))
        return places, [0, *accumulate(map(len, places))]

    def training(self, loader: LoaderSettings, state: SavedLoaderState | None) -> Training:
        sizes = [sum(len(self._whole_sequences(shard)) for shard in own) for own in self._stages]
        return Training.of(loader, state, stages_of(self._manifests, sizes))

    def places_of(self, batch: Batch) -> list[tuple[Build, int]]:
        (places, firsts), sequences = self._numbering, []
        for number in batch.order.at(batch.epoch, batch.position + np.arange(batch.size)).tolist():
            at = bisect_right(firsts, number) - 1
            sequences.append((self.shards[at].build, places[at][number - firsts[at]]))
        return sequences

    @cached_property
    def _bounds(self) -> tuple[Places, Places]:
        places = self._numbering[0]
        return np.array([own.start for own in places]), np.array([own.stop for own in places])

    def samples_of(self, build: Build, keys: Iterable[str]) -> list[tuple[str, int]]:
        """Return each key with the loader's number for it, once for each time that it is listed."""
        (starts, stops), firsts = self._bounds, self._numbering[1]
        return [
            (key, firsts[at] + place - int(starts[at]))
            for key in keys
            if (place := self.tracers[build].place_of(key)) is not None
            for at in np.flatnonzero((starts <= place) & (place < stops)).tolist()
            if self.shards[at].build == build
        ]

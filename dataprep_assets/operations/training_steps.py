"""Relates training steps to samples, given a loader's settings or its state."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import msgspec
import numpy as np

from dataprep_assets.errors import DataprepError, SettingsError
from dataprep_assets.loader.epochs import Order, Stage, order_of
from dataprep_assets.loader.token_shards import manifest_at, open_token_shards
from dataprep_assets.report.wording import counted
from dataprep_assets.shards.builds.build import VALIDATION_FOLDER, names_build, removed_build
from dataprep_assets.shards.builds.manifest import MANIFEST
from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.location import Location

_NonNegative = Annotated[int, msgspec.Meta(ge=0)]
_Positive = Annotated[int, msgspec.Meta(ge=1)]
_ZIP = b"PK\x03\x04"
_MAX_PASSES = 100
GivenState = str | os.PathLike[str] | Mapping[str, object]


class SavedLoaderState(msgspec.Struct, frozen=True):
    """What a loader's `state_dict` returns. With stages, it has a build and a path for each."""

    build: str | tuple[str, ...]
    path: str | tuple[str, ...]
    seed: _NonNegative
    samples_per_epoch: _Positive
    epoch: _NonNegative
    position: _NonNegative
    global_batch_size: _Positive | None = None

    def __post_init__(self) -> None:
        if not self.builds or len(self.builds) != len(self.paths):
            raise ValueError("it needs a build and a path for each stage")

    @property
    def builds(self) -> tuple[str, ...]:
        return (self.build,) if isinstance(self.build, str) else self.build

    @property
    def paths(self) -> tuple[str, ...]:
        return (self.path,) if isinstance(self.path, str) else self.path


@dataclass(frozen=True)
class LoaderSettings:
    """What the user says of the loader that training uses."""

    state: GivenState | None = None
    seed: int | None = None
    global_batch_size: int | None = None
    samples_per_epoch: int | None = None
    epoch: int | None = None

    def __post_init__(self) -> None:
        for name in ("seed", "global_batch_size", "samples_per_epoch", "epoch"):
            require_count(name, getattr(self, name), 0 if name in ("seed", "epoch") else 1)
        if self.state is not None and (self.seed, self.samples_per_epoch) != (None, None):
            raise SettingsError("--state has the loader's --seed and --samples-per-epoch already.")

    @property
    def is_given(self) -> bool:
        return self != LoaderSettings()

    def require_order(self, needed_by: str) -> None:
        if self.state is None and None in (self.seed, self.global_batch_size):
            raise SettingsError(
                f"{needed_by} needs the loader's --seed and its --global-batch-size."
            )


def require_count(name: str, value: object, minimum: int) -> None:
    if value is not None and (not isinstance(value, int | np.integer) or value < minimum):
        raise SettingsError(f"{name} must be a whole number from {minimum} up, not {value!r}.")


@dataclass(frozen=True)
class TrainingStep:
    """A step in which the loader yields the sequence `key`."""

    key: str
    step: int
    """The batch's number, counted from 0 and on through the epochs."""
    epoch: int
    seen: bool | None
    """Whether the loader's state is past this step. This is None without a state."""


@dataclass(frozen=True)
class Batch:
    """The samples of all ranks in one step."""

    order: Order
    epoch: int
    position: int
    size: int

    @property
    def title(self) -> str:
        step, rest = divmod(self.position, self.size)
        where = f"The batch from sample {self.position:,}" if rest else f"Step {step:,}"
        return f"{where} of epoch {self.epoch:,}, both counted from 0"


def read_state(given: GivenState) -> SavedLoaderState:
    """Find a loader's state in a dict, in JSON or in a PyTorch checkpoint, at whatever depth."""
    name = "the dict" if isinstance(given, Mapping) else locate(os.fspath(given)).shown()
    try:
        content = given if isinstance(given, Mapping) else _read_content(locate(os.fspath(given)))
        states = dict.fromkeys(
            msgspec.convert(saved, SavedLoaderState) for saved in _states_in(content)
        )
    except (ValueError, msgspec.ValidationError) as error:
        raise SettingsError(f"--state: {name} has no loader's state: {error}") from None
    if len(states) != 1:
        raise SettingsError(
            f"--state: {name} has {len(states) or 'no'} loaders' states. Give it one, as "
            "state_dict() returns it."
        )
    return next(iter(states))


def _read_content(file: Location) -> object:
    if not file.stat():
        raise SettingsError(f"--state: there is no file {file.shown()}.")
    if file.read_range(0, len(_ZIP)) != _ZIP:
        return json.loads(file.read())
    from dataprep_assets.loader.checkpoints import read_checkpoint

    return read_checkpoint(file)


def _states_in(content: object) -> Iterator[object]:
    if isinstance(content, Mapping) and {"build", "position"} <= content.keys():
        yield content
    elif isinstance(content, Mapping | list | tuple):
        for part in content.values() if isinstance(content, Mapping) else content:
            yield from _states_in(part)


def manifests_of(state: SavedLoaderState, named: Sequence[Location]) -> list[Location]:
    """Return the manifest of each stage's build. The command names all the stages, or just one."""
    if len(named) == len(state.builds):
        return list(map(_manifest_of, state.builds, state.paths, named))
    saved = ", ".join(state.paths)
    if len(named) > 1:
        raise SettingsError(
            f"The state has {counted(len(state.builds), 'stage')} ({saved}), but {len(named)} "
            "datasets are named. One of them is enough."
        )
    folder = dataset_folder(named[0])
    places = [_saved_manifest(path, folder.parent) for path in state.paths]
    if folder not in map(dataset_folder, places):
        raise DataprepError(f"the state is from {saved}, and none of them is in {folder.shown()}.")
    return list(map(_manifest_of, state.builds, state.paths, places))


def dataset_folder(manifest: Location) -> Location:
    """Return the folder of the dataset that a manifest, or that of one of its builds, is in."""
    folder = manifest.parent.parent if names_build(manifest.parent.url) else manifest.parent
    return folder.parent if folder.name == VALIDATION_FOLDER else folder


def _saved_manifest(path: str, datasets: Location) -> Location:
    """Return a stage's manifest. It lies below `datasets` if the output folder has moved there."""
    saved = manifest_at(path)
    moved = datasets / saved.url.removeprefix(dataset_folder(saved).parent.url).lstrip("/")
    return moved if moved.stat() or not saved.stat() else saved


def _manifest_of(build: str, path: str, named: Location) -> Location:
    """Return the manifest of a state's build. `named` is a manifest of the same dataset."""
    if not names_build(path):
        # The loader read a hand-joined manifest, whose identity only the loader's code computes.
        if open_token_shards(named.url).identity != build:
            raise DataprepError(f"the state is from {path}, not from {named.shown()}.")
        return named
    folder = named.parent.parent if names_build(named.parent.url) else named.parent
    for side in (folder, folder / VALIDATION_FOLDER):
        if (manifest := side / build / MANIFEST).stat():
            return manifest
    saved = locate(path)
    if saved.parent.name not in (folder.name, VALIDATION_FOLDER) or saved.names():
        raise DataprepError(f"the state is from {path}, which is not in {folder.shown()}.")
    raise DataprepError(removed_build((folder / build).shown()))


def stages_of(manifests: Sequence[Location], sequences: Sequence[int]) -> list[Stage]:
    """Return the stages as a loader knows them, given the number of sequences in each."""
    # An identity only shows that a dataset is listed twice, so a single one is not opened for it.
    return [
        Stage(open_token_shards(manifest.url).identity if manifests[1:] else "", count)
        for manifest, count in zip(manifests, sequences, strict=True)
    ]


@dataclass(frozen=True)
class Training:
    """The batches that a loader yields, over all ranks."""

    order: Order
    batch_size: int
    state: SavedLoaderState | None
    epoch: int | None
    """The one epoch that the user asks about, if any."""

    @classmethod
    def of(
        cls, loader: LoaderSettings, state: SavedLoaderState | None, stages: Sequence[Stage]
    ) -> "Training":
        if not (size := loader.global_batch_size or (state and state.global_batch_size)):
            raise SettingsError(
                "This state does not say how large a batch is: add --global-batch-size."
            )
        per_epoch = state.samples_per_epoch if state else loader.samples_per_epoch
        order = order_of(stages, state.seed if state else loader.seed or 0, per_epoch)
        if order.per_epoch < size:
            raise SettingsError(
                f"An epoch has {order.per_epoch:,} sequences, too few for such a batch."
            )
        return cls(order, int(size), state, loader.epoch)

    @property
    def _steps_per_epoch(self) -> int:
        return self.order.per_epoch // self.batch_size

    def _end_of(self, epoch: int) -> int:
        """Return how many positions there are up to the end of an epoch."""
        if (end := (int(epoch) + 1) * self.order.per_epoch) >= 1 << 62:
            raise SettingsError("No training gets that far.")
        return end

    def batch(self, step: int | None) -> Batch:
        """Return the batch of a step, or else the one that follows the state."""
        state, size = self.state, self.batch_size
        if state and step is None:
            has_ended = state.position + size > self.order.per_epoch
            epoch, position = (state.epoch + 1, 0) if has_ended else (state.epoch, state.position)
        else:
            epoch, step = divmod(step or 0, self._steps_per_epoch)
            if self.epoch is not None and epoch:
                raise SettingsError(f"An epoch has steps 0 to {self._steps_per_epoch - 1}.")
            epoch, position = self.epoch or epoch, step * size
        self._end_of(epoch)
        return Batch(self.order, epoch, position, size)

    def steps_of(self, samples: Sequence[tuple[str, int]]) -> tuple[TrainingStep, ...]:
        """Return the steps that yield some samples, each given as its key and its number.

        This covers the one epoch that was asked for. Otherwise it covers every pass over the data
        that has begun by the end of the state's epoch, or of the first epoch.
        """
        order, state, steps = self.order, self.state, []
        end = self._end_of(state.epoch if state and self.epoch is None else self.epoch or 0)
        start = 0 if self.epoch is None else end - order.per_epoch
        passes = range(start // order.samples, -(-end // order.samples))[:_MAX_PASSES]
        numbers = np.array([number for _, number in samples], np.int64)
        for number in passes if samples else ():
            places = order.places_of(number, numbers).tolist()
            for (key, _), place in zip(samples, places, strict=True):
                epoch, position = divmod(number * order.samples + place, order.per_epoch)
                batch = position // self.batch_size
                # The samples after an epoch's last whole batch are not read in that epoch.
                if batch < self._steps_per_epoch and self.epoch in (None, epoch):
                    seen = (epoch, position) < (state.epoch, state.position) if state else None
                    steps.append(
                        TrainingStep(key, epoch * self._steps_per_epoch + batch, epoch, seen)
                    )
        return tuple(sorted(steps, key=lambda step: step.step))

"""Finds the training batch for `dataprep trace`, from its flags or from a loader's state."""

import argparse
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import msgspec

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


def read_state(path: str) -> SavedLoaderState:
    """Read a loader's state from JSON or from a PyTorch checkpoint, at whatever depth it lies."""
    if not (file := locate(path)).stat():
        raise SettingsError(f"--state: there is no file {file.shown()}.")
    try:
        if file.read_range(0, len(_ZIP)) == _ZIP:
            from dataprep_assets.loader.checkpoints import read_checkpoint

            content = read_checkpoint(file)
        else:
            content = json.loads(file.read())
        states = dict.fromkeys(
            msgspec.convert(saved, SavedLoaderState) for saved in _states_in(content)
        )
    except (ValueError, msgspec.ValidationError) as error:
        raise SettingsError(f"--state: {file.shown()} has no loader's state: {error}") from None
    if len(states) != 1:
        raise SettingsError(
            f"--state: {file.shown()} has {len(states) or 'no'} loaders' states. Give it one, as "
            "state_dict() returns it."
        )
    return next(iter(states))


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


def batch_of(
    arguments: argparse.Namespace, state: SavedLoaderState | None, stages: Sequence[Stage]
) -> Batch:
    """Return the batch that --step names, or else the one that follows the state."""
    if not (size := arguments.global_batch_size or (state and state.global_batch_size)):
        raise SettingsError(
            "This state does not say how large a batch is: add --global-batch-size."
        )
    per_epoch = state.samples_per_epoch if state else arguments.samples_per_epoch
    order = order_of(stages, state.seed if state else arguments.seed, per_epoch)
    per_epoch = order.per_epoch
    if not (steps := per_epoch // size):
        raise SettingsError(f"An epoch has {per_epoch:,} sequences, too few for such a batch.")
    if state and arguments.step is None:
        has_ended = state.position + size > per_epoch
        epoch, position = (state.epoch + 1, 0) if has_ended else (state.epoch, state.position)
    else:
        epoch, step = divmod(arguments.step, steps)
        if arguments.epoch is not None and epoch:
            raise SettingsError(f"An epoch has steps 0 to {steps - 1}.")
        epoch, position = arguments.epoch or epoch, step * size
    if (epoch + 1) * per_epoch >= 1 << 62:
        raise SettingsError("No training gets that far.")
    return Batch(order, epoch, position, size)

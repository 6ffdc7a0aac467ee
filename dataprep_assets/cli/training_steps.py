"""Finds the training batch for `dataprep trace`, from its flags or from a loader's state."""

import argparse
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated

import msgspec

from dataprep_assets.errors import DataprepError, SettingsError
from dataprep_assets.loader.epochs import EpochOrder
from dataprep_assets.shards.builds.build import VALIDATION_FOLDER, names_build, removed_build
from dataprep_assets.shards.builds.manifest import MANIFEST
from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.location import Location

_NonNegative = Annotated[int, msgspec.Meta(ge=0)]
_Positive = Annotated[int, msgspec.Meta(ge=1)]
_ZIP = b"PK\x03\x04"


class SavedLoaderState(msgspec.Struct, frozen=True):
    """What a loader's `state_dict` returns."""

    build: str
    path: str
    seed: _NonNegative
    samples_per_epoch: _Positive
    epoch: _NonNegative
    position: _NonNegative
    global_batch_size: _Positive | None = None


@dataclass(frozen=True)
class Batch:
    """The samples of all ranks in one step."""

    order: EpochOrder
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


def manifest_of(state: SavedLoaderState, named: Location) -> Location:
    """Return the manifest of the state's build. `named` is that of the dataset in the command."""
    if not names_build(state.path):
        # The loader read a hand-joined manifest, whose identity only the loader's code computes.
        from dataprep_assets.loader.token_shards import open_token_shards

        if open_token_shards(named.url).identity != state.build:
            raise DataprepError(f"the state is from {state.path}, not from {named.shown()}.")
        return named
    folder = named.parent.parent if names_build(named.parent.url) else named.parent
    for side in (folder, folder / VALIDATION_FOLDER):
        if (manifest := side / state.build / MANIFEST).stat():
            return manifest
    saved = locate(state.path)
    if saved.parent.name not in (folder.name, VALIDATION_FOLDER) or saved.names():
        raise DataprepError(f"the state is from {state.path}, which is not in {folder.shown()}.")
    raise DataprepError(removed_build((folder / state.build).shown()))


def batch_of(
    arguments: argparse.Namespace, state: SavedLoaderState | None, sequences: int
) -> Batch:
    """Return the batch that --step names, or else the one that follows the state."""
    if not (size := arguments.global_batch_size or (state and state.global_batch_size)):
        raise SettingsError(
            "This state does not say how large a batch is: add --global-batch-size."
        )
    per_epoch = state.samples_per_epoch if state else arguments.samples_per_epoch or sequences
    order = EpochOrder(sequences, state.seed if state else arguments.seed, per_epoch)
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

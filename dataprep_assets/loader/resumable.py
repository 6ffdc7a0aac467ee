"""The base of both loaders. It shares an epoch among ranks and workers, and keeps a position."""

import operator
import os
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from dataprep_assets.errors import LoaderError
from dataprep_assets.loader.epochs import Order, Places, Stage, order_of
from dataprep_assets.loader.ranks import find_rank, first_to_open
from dataprep_assets.report.wording import counted
from dataprep_assets.shards.builds.build import names_build, removed_build
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.stored import DATA_VERSION

B = TypeVar("B")
Paths = str | os.PathLike[str] | list[Any] | tuple[Any, ...]

_GLOBAL_BATCH_SIZE = "global_batch_size"
_READS_AHEAD = 3
_PLACES_AT_ONCE = 4096


class SampleSource(Protocol):
    """A dataset whose samples are read by number. It is sent to the worker processes."""

    @property
    def samples(self) -> int: ...
    @property
    def identity(self) -> str: ...
    @property
    def path(self) -> str: ...

    def fetch(self, numbers: Places) -> Any:
        """Read the samples without decoding them, so that threads can do so ahead of time."""

    def decode(self, numbers: Places, fetched: Any, seed: int, epoch: int) -> Any: ...


@dataclass(frozen=True)
class _Batches(IterableDataset[Any]):
    """Yields each read as a list of parts: a stage's index, and its decoded samples."""

    stages: Sequence[SampleSource]
    order: Order
    epoch: int
    starts: range
    size: int
    together: int
    """How many consecutive batches are read, decoded and sent from a worker as one."""

    def __iter__(self) -> Iterator[Any]:
        pending: deque[Future[list[tuple[int, Places, Any]]]] = deque()

        def decode_next() -> list[tuple[int, Any]]:
            return [
                (stage, self.stages[stage].decode(numbers, fetched, self.order.seed, self.epoch))
                for stage, numbers, fetched in pending.popleft().result()
            ]

        with ThreadPoolExecutor(_READS_AHEAD) as threads:
            for numbers in self._worker_batches():
                pending.append(threads.submit(self._fetch, numbers))
                if len(pending) == _READS_AHEAD:
                    yield decode_next()
            while pending:
                yield decode_next()

    def _fetch(self, numbers: Places) -> list[tuple[int, Places, Any]]:
        """Read from each stage its share of the samples, which come in the order of the stages."""
        parts = []
        for index, stage in enumerate(self.stages):
            if len(own := numbers[(numbers >= 0) & (numbers < stage.samples)]):
                parts.append((index, own, stage.fetch(own)))
            numbers = numbers - stage.samples
        return parts

    def _worker_batches(self) -> Iterator[Places]:
        """Yield the sample numbers of every n-th read, as a DataLoader's n workers take turns."""
        worker, firsts = get_worker_info(), range(0, len(self.starts), self.together)
        firsts = firsts[worker.id :: worker.num_workers] if worker else firsts
        each = self.size * self.together
        step = max(1, _PLACES_AT_ONCE // each)
        for at in range(0, len(firsts), step):
            starts = [s for n in firsts[at : at + step] for s in self.starts[n : n + self.together]]
            positions = np.array(starts)[:, None] + np.arange(self.size)
            numbers = self.order.at(self.epoch, positions.ravel())
            yield from np.split(numbers, range(each, len(numbers), each))


def _no_collate(batch: Any) -> Any:
    return batch


def paths_of(shards: Paths) -> list[str]:
    paths = shards if isinstance(shards, list | tuple) else [shards]
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise LoaderError(f"shards must be a path or a list of paths, not {shards!r}.")
    return [str(os.fspath(path)) for path in paths]


def whole_number(name: str, value: Any, minimum: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < minimum:
        raise LoaderError(f"{name} must be a whole number from {minimum} up, not {value!r}.")
    return operator.index(value)


S = TypeVar("S", bound=SampleSource)


def open_agreed(open_source: Callable[[list[str]], S], paths: list[str], world_size: int) -> S:
    """Open the build that the first rank opened, even if another has been published since."""
    source = open_source(paths)
    first = first_to_open("::".join(paths), source.identity, world_size)
    beside = locate(source.path).parent / first[:16]
    if first != source.identity and names_build(source.path) and beside.is_folder():
        source = open_source([beside.url])
    if first != source.identity:
        raise LoaderError(
            f"This rank finds other data in {paths[0]} than an earlier rank did. "
            "Start again, once it has stopped changing."
        )
    return source


class ResumableLoader(ABC, Generic[S, B]):
    _samples_at_once: ClassVar[int] = 1
    """Smaller batches are read several at a time, since each read has a fixed cost."""

    def __init__(
        self,
        shards: Paths,
        batch_size: int,
        seed: int,
        workers: int,
        rank: int | None,
        world_size: int | None,
        samples_per_epoch: int | None,
        multiprocessing_context: str | None,
    ) -> None:
        paths = paths_of(shards)
        self._batch_size = whole_number("batch_size", batch_size, 1)
        self._workers = whole_number("workers", workers, 0)
        self._rank, self._world_size = find_rank(
            None if rank is None else whole_number("rank", rank, 0),
            None if world_size is None else whole_number("world_size", world_size, 1),
        )
        self._context = multiprocessing_context
        seed = whole_number("seed", seed, 0)
        if samples_per_epoch is not None:
            samples_per_epoch = whole_number("samples_per_epoch", samples_per_epoch, 1)
        self._stages = self._open_stages(paths)
        stages = [Stage(source.identity, source.samples) for source in self._stages]
        self._order = order_of(stages, seed, samples_per_epoch)
        if not self.num_batches:
            raise LoaderError(
                f"An epoch has {self._order.per_epoch:,} samples, too few for one batch of "
                f"{batch_size:,} on each of {self._world_size:,} ranks."
            )
        self._epoch = self._position = 0
        self._exhausted = False
        self._iteration = object()
        self._batch_fields: dict[str, Any] = self._own_batch_fields

    @abstractmethod
    def _open_stages(self, paths: list[str]) -> list[S]:
        """Open the datasets that are read in turn, each with `open_agreed`. Most runs have one."""

    @abstractmethod
    def _to_batches(self, parts: list[tuple[int, Any]]) -> Iterator[B]:
        """Turn one decoded read into what the loader yields. This runs in the training process."""

    @property
    def _own_batch_fields(self) -> dict[str, int]:
        """Return what a state says of the batches, which only `dataprep trace` goes by."""
        return {_GLOBAL_BATCH_SIZE: self._batch_size * self._world_size}

    @property
    def num_batches(self) -> int:
        """Return the number of batches that each rank gets in a whole epoch."""
        return self._order.per_epoch // (self._batch_size * self._world_size)

    @property
    def num_samples(self) -> int:
        """Return the number of samples that all ranks together get in a whole epoch."""
        return self.num_batches * self._batch_size * self._world_size

    @property
    def dataloader(self) -> Self:
        """Return the loader itself, since open_clip's training loop asks for this attribute."""
        return self

    def __len__(self) -> int:
        return self.num_batches

    def set_epoch(self, epoch: int) -> None:
        """Move to the start of another epoch. Naming the current epoch keeps the position."""
        if (epoch := whole_number("epoch", epoch, 0)) != self._epoch:
            self._seek(epoch, 0)
        self._exhausted = False

    def _seek(self, epoch: int, position: int) -> None:
        self._epoch, self._position, self._exhausted = epoch, position, False
        self._iteration = object()

    def __iter__(self) -> Iterator[B]:
        """Go on from the position, or start the epoch again directly after a complete loop."""
        self._seek(self._epoch, 0 if self._exhausted else self._position)
        self._batch_fields = self._own_batch_fields
        return self._batches(self._iteration)

    def _batches(self, iteration: object) -> Iterator[B]:
        stride, offset = self._batch_size * self._world_size, self._batch_size * self._rank
        last = self._order.per_epoch - stride
        starts = range(self._position + offset, last + offset + 1, stride)
        # With a generator of its own, a DataLoader leaves the global random state alone.
        seed = fingerprint(self._order.seed, self._epoch, starts.start)
        together = max(1, self._samples_at_once // self._batch_size)
        reads = DataLoader(
            _Batches(self._stages, self._order, self._epoch, starts, self._batch_size, together),
            batch_size=None,
            collate_fn=_no_collate,
            num_workers=min(self._workers, len(starts)),
            multiprocessing_context=self._context if self._workers and starts else None,
            generator=torch.Generator().manual_seed(int(seed[:15], 16)),
        )
        for parts in reads:
            for batch in self._to_batches(parts):
                if iteration is not self._iteration:
                    raise LoaderError("The loader was moved or iterated anew during this loop.")
                # This precedes the yield, so that a state taken in the loop counts this batch.
                self._position += stride
                yield batch
        self._exhausted = iteration is self._iteration or self._exhausted

    def state_dict(self) -> dict[str, Any]:
        """Return the state, which is the same on all ranks that have taken as many batches."""
        return {
            "format_version": DATA_VERSION,
            "build": _one_or_list([stage.identity for stage in self._stages]),
            "path": _one_or_list([stage.path for stage in self._stages]),
            "seed": self._order.seed,
            "samples_per_epoch": self._order.per_epoch,
            "epoch": self._epoch,
            "position": self._position,
            **self._batch_fields,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        own = {key: value for key, value in self.state_dict().items() if key != _GLOBAL_BATCH_SIZE}
        if missing := [key for key in own if not isinstance(state, Mapping) or key not in state]:
            raise LoaderError(f'This is no loader\'s state: it has no "{missing[0]}".')
        if state["format_version"] != DATA_VERSION:
            raise LoaderError(f"The state has version {state['format_version']}. Upgrade dataprep.")
        if (builds := _as_list(state["build"])) != _as_list(own["build"]):
            raise LoaderError(self._build_mismatch(builds, _as_list(state["path"])))
        for key in ("seed", "samples_per_epoch"):
            if state[key] != own[key]:
                raise LoaderError(f"The state is for {key}={state[key]}, not {own[key]}.")
        position = whole_number("The state's position", state["position"], 0)
        if position > self._order.per_epoch:
            raise LoaderError(f"The state's position, {position:,}, is past the epoch's end.")
        self._seek(whole_number("The state's epoch", state["epoch"], 0), position)
        # Until the loader moves on, it gives back the state that it was given.
        self._batch_fields = {key: state[key] for key in state.keys() & {_GLOBAL_BATCH_SIZE}}

    def _build_mismatch(self, builds: list[str], paths: list[str]) -> str:
        """Return the error message for a state that was saved with other data."""
        if len(builds) != len(paths):
            return "This is no loader's state: its builds and paths differ in number."
        saved = list(zip(builds, paths, strict=True))
        if len(saved) != len(self._stages):
            problem = f"The state has {counted(len(saved), 'stage')}, not {len(self._stages)}."
        else:
            pairs = zip(self._stages, saved, strict=True)
            here, path = next((s.path, path) for s, (build, path) in pairs if s.identity != build)
            if path == here:
                return f"The shards of {here} are not those that the state was saved with."
            problem = f"The state is from another build than {here}."
        right = [self._path_today(build, path) for build, path in saved]
        for path in filter(names_build, right):
            if locate(path).parent.is_folder() and not locate(path).is_folder():
                return f"{problem} {removed_build(path)}"
        return f"{problem} To resume, open {_one_or_list(right)}"

    def _path_today(self, build: str, path: str) -> str:
        """Return where a state's build lies. The output folder may have moved since."""
        beside = (locate(stage.path).parent / build[:16] for stage in self._stages)
        moved = (folder.url for folder in beside if folder.is_folder())
        return next(moved, path) if path.endswith(build[:16]) else path


def _one_or_list(values: list[str]) -> str | list[str]:
    """Return a value of each stage as a state holds it: in a list, unless there is one stage."""
    return values[0] if len(values) == 1 else values


def _as_list(value: object) -> list[str]:
    return list(map(str, value)) if isinstance(value, list | tuple) else [str(value)]

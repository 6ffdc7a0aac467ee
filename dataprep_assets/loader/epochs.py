"""The order in which loaders yield samples, which depends on the seed and the epoch alone.

Stored resume points and `trace --step` depend on this order, so it must never change.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import xxhash
from numpy.typing import NDArray

from dataprep_assets.errors import LoaderError
from dataprep_assets.mixture.order import permute

Places = NDArray[np.int64]

# Blocks of adjacent samples stay together, so that a batch takes few reads. They are mixed among
# a few segments at a time, so that few shards are in use at once.
_BLOCK, _SEGMENT, _SEGMENTS_PER_WINDOW = 32, 8192, 16


@dataclass(frozen=True)
class EpochOrder:
    samples: int
    seed: int
    per_epoch: int

    def at(self, epoch: int, positions: Places) -> Places:
        """Return the samples at these positions of an epoch, which may span passes of the data."""
        passes, places = np.divmod(epoch * self.per_epoch + positions, self.samples)
        for number in np.unique(passes).tolist():
            places[passes == number] = self._pass(number, places[passes == number])
        return places

    def places_of(self, number: int, samples: Places) -> Places:
        """Return where these samples come in one pass over the data. This is the inverse of `at`.

        Place p of pass n is position `n * samples + p`, counted on through the epochs.
        """
        if not self._shares_base_order:
            return self._unshuffled(samples, self.samples, number)
        return self._in_thirds(self._unshuffled, number, self._unshuffled(samples, self.samples, 0))

    @property
    def _shares_base_order(self) -> bool:
        return self.per_epoch <= self.samples and self.samples % self.per_epoch != 0

    def _pass(self, number: int, places: Places) -> Places:
        if not self._shares_base_order:
            return self._shuffled(places, self.samples, number)
        return self._shuffled(self._in_thirds(self._shuffled, number, places), self.samples, 0)

    def _in_thirds(
        self, shuffle: Callable[[Places, int, int], Places], number: int, places: Places
    ) -> Places:
        # An epoch that spans two passes must not get a sample from both. So all passes share one
        # base order. Each pass then shuffles its head, its middle and its tail separately, where
        # the head and the tail lie in the epochs that it shares with its neighbours.
        head = -number * self.samples % self.per_epoch
        tail = self.samples - (number + 1) * self.samples % self.per_epoch
        moved = places.copy()
        for start, stop in ((0, head), (head, tail), (tail, self.samples)):
            if number and (inside := (start <= places) & (places < stop)).any():
                moved[inside] = start + shuffle(places[inside] - start, stop - start, number)
        return moved

    def _shuffled(self, places: Places, count: int, number: int) -> Places:
        """Shuffle for pass `number`: the blocks in each window, then the segments, then rotate."""
        places = self._within_windows(places, count, number, back=False)
        places = _permute_blocks(places, count, _SEGMENT, self._key(number, -1), back=False)
        return (places + self._rotation(count, number)) % count

    def _unshuffled(self, places: Places, count: int, number: int) -> Places:
        places = (places - self._rotation(count, number)) % count
        places = _permute_blocks(places, count, _SEGMENT, self._key(number, -1), back=True)
        return self._within_windows(places, count, number, back=True)

    def _within_windows(self, places: Places, count: int, number: int, back: bool) -> Places:
        block = min(_BLOCK, max(1, self.samples // 16))
        windows, within = np.divmod(places, width := _SEGMENT * _SEGMENTS_PER_WINDOW)
        for window in np.unique(windows).tolist():
            size, key = min(width, count - window * width), self._key(number, window)
            inside = windows == window
            within[inside] = _permute_blocks(within[inside], size, block, key, back)
        return np.asarray(windows * width + within)

    def _rotation(self, count: int, number: int) -> int:
        # Rotating by the golden ratio varies the blocks' edges, and what an epoch leaves out.
        return (self._key(-1, -1) + number * max(1, count * 618_034 // 1_000_000)) % count

    def _key(self, number: int, window: int) -> int:
        return xxhash.xxh3_64_intdigest(f"{self.seed} {number} {window}".encode())


@dataclass(frozen=True)
class Stage:
    """One of the datasets that a loader reads in turn."""

    identity: str
    samples: int


@dataclass(frozen=True)
class StagedOrder:
    """The order of several datasets in turn. Their samples are numbered in one range."""

    stages: tuple[Stage, ...]
    seed: int

    @property
    def per_epoch(self) -> int:
        return sum(stage.samples for stage in self.stages)

    @property
    def samples(self) -> int:
        return self.per_epoch

    def at(self, epoch: int, positions: Places) -> Places:
        """Return the samples at these positions. Each stage has the order that it has alone."""
        return self._by_stage(EpochOrder.at, epoch, positions)

    def places_of(self, number: int, samples: Places) -> Places:
        """Return where these samples come in one pass over the data, which is one epoch."""
        return self._by_stage(EpochOrder.places_of, number, samples)

    def _by_stage(
        self, move: Callable[[EpochOrder, int, Places], Places], epoch: int, positions: Places
    ) -> Places:
        numbers, start = np.empty_like(positions), 0
        for index, stage in enumerate(self.stages):
            if (inside := (start <= positions) & (positions < start + stage.samples)).any():
                # A dataset that is listed again goes on to its next epoch, which has a new order.
                own_epoch = epoch * self.stages.count(stage) + self.stages[:index].count(stage)
                alone = EpochOrder(stage.samples, self.seed, stage.samples)
                numbers[inside] = start + move(alone, own_epoch, positions[inside] - start)
            start += stage.samples
        return numbers


Order = EpochOrder | StagedOrder


def order_of(stages: Sequence[Stage], seed: int, per_epoch: int | None) -> Order:
    """Return a loader's order. Without `per_epoch`, an epoch has every sample once."""
    if len(stages) == 1:
        return EpochOrder(stages[0].samples, seed, per_epoch or stages[0].samples)
    order = StagedOrder(tuple(stages), seed)
    if per_epoch not in (None, order.per_epoch):
        raise LoaderError(
            "samples_per_epoch cannot be used with stages: an epoch reads each stage once, to its "
            "end. Set a stage's size with `keep` in its dataset."
        )
    return order


def _permute_blocks(places: Places, count: int, size: int, key: int, back: bool) -> Places:
    """Permute all blocks but the last, which may be short and is moved only by the rotation."""
    blocks, offsets = np.divmod(places, size)
    if (last := (count - 1) // size) > 1 and (moved := blocks < last).any():
        blocks[moved] = permute(blocks[moved].astype(np.uint64), last, key, back)
    return np.asarray(blocks * size + offsets)

"""Texts as the kernels take them, and the comparisons that several kernels share."""

import codecs
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.clean.kernels.compiled import inlined

Array = NDArray[Any]

SPACE_POINT = ord(" ")
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
"""An odd number whose products mix well into their top bits."""
_OTHER_MULTIPLIER = np.uint64(0xC2B2AE3D27D4EB4F)
_SPARSE_SLOTS = 1 << 15


class Texts(NamedTuple):
    """The code points of several texts in a row. Text n is `points[bounds[n] : bounds[n + 1]]`."""

    points: Array
    bounds: Array

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Texts":
        points = np.frombuffer("".join(texts).encode("utf-32-le"), np.uint32)
        return cls(points, np.cumsum([0, *map(len, texts)], dtype=np.int64))

    @classmethod
    def filled(cls, points: Array, bounds: Array) -> "Texts":
        """Wrap a kernel's output. It must be read-only, or numba would compile for it anew."""
        used = points[: bounds[-1]]
        used.flags.writeable = False
        return cls(used, bounds)

    def strings(self) -> list[str]:
        data, spans = self.points.data, pairwise(self.bounds.tolist())
        return [codecs.decode(data[start:end], "utf-32-le") for start, end in spans]


def hash_table(entries: int) -> Array:
    """Return room for the slots of a hash table with up to this many entries."""
    return np.empty(max(4 * entries, _SPARSE_SLOTS), np.int32)


@inlined
def cleared(slots: Array, entries: int) -> int:
    """Empty as many slots as these entries need, a power of two, and return that less one."""
    size = 4
    # In a sparse table the first slot nearly always decides, which the processor can predict.
    while size < max(2 * entries, min(8 * entries, _SPARSE_SLOTS)):
        size *= 2
    for slot in range(size):
        slots[slot] = -1
    return size - 1


@inlined
def slot_of(value: Any, mask: int) -> int:
    return int(np.int64((np.uint64(value) * MULTIPLIER) >> np.uint64(32))) & mask


@inlined
def hash_of(points: Array, start: int, end: int) -> Any:
    """Return a polynomial hash. Texts can be made to collide, so equal hashes prove nothing."""
    value, whole = np.uint64(0), end - (end - start) % 4
    # Each step must wait for the product before it, so it takes four characters.
    for at in range(start, whole, 4):
        some = points[at : at + 4]
        low = np.uint64(some[0]) | np.uint64(some[1]) << np.uint64(21)
        high = np.uint64(some[2]) | np.uint64(some[3]) << np.uint64(21)
        value = value * MULTIPLIER + (low + high * _OTHER_MULTIPLIER)
    for at in range(whole, end):
        value = value * MULTIPLIER + np.uint64(points[np.uint64(at)])
    return value


@inlined
def is_same(first: Array, first_at: int, second: Array, second_at: int, length: int) -> bool:
    same = 0
    while (
        same < length and first[np.uint64(first_at + same)] == second[np.uint64(second_at + same)]
    ):
        same += 1
    return same == length


@inlined
def add_span(
    points: Array, start: int, end: int, spans: Array, count: int, slots: Array, mask: int
) -> int:
    """Return the number of the span with this text. A new one is added, and gets `count`."""
    slot = slot_of(hash_of(points, start, end), mask)
    while slots[slot] >= 0:
        known = slots[slot]
        at, length = spans[known, 0], spans[known, 1]
        if length == end - start and is_same(points, at, points, start, length):
            return int(known)
        slot = (slot + 1) & mask
    slots[slot], spans[count, 0], spans[count, 1] = count, start, end - start
    return count

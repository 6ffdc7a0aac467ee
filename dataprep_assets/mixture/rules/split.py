"""Decides which documents are held out for validation.

A document is held out by the hash of its text, and takes with it those that differ only in white
space. A hash of the text without any white space would need no exchange, but would move nearly
every held-out document of an existing dataset. A conversation goes by its first prompt.

A file of a repository goes by the repository's name, and cannot move. If its text is on both sides,
the held-out copy is dropped.
"""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from dataprep_assets.compute.rows import RowBucket, Rows, rows_of
from dataprep_assets.dedup.exact import first_copies
from dataprep_assets.dedup.split_keys import HASH, KEY, SUFFIX, SplitKeys
from dataprep_assets.mixture.parts import Mask, Part, number_edges, readers_by_part
from dataprep_assets.mixture.rules.base import Rule, RuleInputs
from dataprep_assets.storage.columns import ColumnFile, to_numpy

ALSO_IN_TRAINING = "also_in_training"
# All documents with one key go to one side. The highest of these values among them decides which.
_FOR_TRAINING, _HELD_OUT, _FIXED_FOR_TRAINING = range(3)


class SplitRule(Rule):
    setting = "validation"
    needs = ("hashes",)

    def __init__(self, has_repositories: bool) -> None:
        label = "Held out with its repository, but its text is also in one that is not"
        self.labels = {ALSO_IN_TRAINING: label} if has_repositories else {}

    def apply(self, parts: list[Part], inputs: RuleInputs) -> list[Part]:
        space, pool = inputs.space, inputs.space.pool
        if inputs.settings.holds_samples:
            return pool.map([partial(_by_prompt, p, inputs.settings.held_out_below) for p in parts])
        tasks = [task for task in inputs.task.inputs if isinstance(task.step, SplitKeys)]
        tables = [ColumnFile(task.cache.checked(SUFFIX)) for task in tasks]
        own = readers_by_part(parts, dict(enumerate(tables)), pool)
        limit, pairs = inputs.settings.held_out_below, zip(parts, own, strict=True)
        parts = pool.map([partial(_with_keys, *pair, limit) for pair in pairs])
        loads = [partial(_distinct_keys, part) for part in parts]
        with space.exchanged(loads, 3, space.hash_edges(parts[-1].stop)) as by_key:
            loads = [partial(_moved, bucket) for bucket in by_key]
            with space.exchanged(loads, 2, number_edges(parts)) as moved:
                return pool.map([partial(_with_moved, *p) for p in zip(parts, moved, strict=True)])


def _by_prompt(part: Part, limit: int) -> Part:
    return part.with_columns(held_out=part["prompt"][:, 0] < limit).with_codes(part["codes"])


def _with_keys(part: Part, tables: Mapping[int, ColumnFile], limit: int) -> Part:
    lines, both = part["lines"], part["hashes"]
    for file_range, own in part.slices():
        for places, run in tables[file_range.file].runs(lines[own]):
            both[own][places] = rows_of(to_numpy(run[KEY]), to_numpy(run[HASH]))
    held_out, is_fixed = both[:, 1] < limit, _in_repositories(part)
    if is_fixed.any():
        held_out = np.where(is_fixed, part["repository"] < limit, held_out)
    return part.with_columns(split_keys=both[:, 0], held_out=held_out)


def _in_repositories(part: Part) -> Mask:
    has_any = "repository" in part.columns
    return part["repository"] != 0 if has_any else np.zeros(part.stop - part.first, np.bool_)


def _distinct_keys(part: Part) -> Iterator[Rows]:
    for_training = np.where(_in_repositories(part), _FIXED_FOR_TRAINING, _FOR_TRAINING)
    sides = np.where(part["held_out"], _HELD_OUT, for_training)
    # Each part sends a key and its side only once, so that no text can fill a bucket.
    rows = rows_of(part["split_keys"], sides, part.numbers)
    yield rows[first_copies(rows[:, :2]) == np.arange(len(rows))]


def _moved(bucket: RowBucket) -> Iterator[Rows]:
    """Yield the number of each document that must change sides, with its key's new side."""
    keys, sides, numbers = bucket.read().T
    highest = sides.copy()
    for side in (_HELD_OUT, _FIXED_FOR_TRAINING):
        highest[np.isin(keys, keys[sides == side])] = side
    yield rows_of(numbers, highest)[highest != sides]


def _with_moved(part: Part, moved: RowBucket) -> Part:
    keys, held_out, rows = part["split_keys"], part["held_out"], moved.read()
    to_validation, to_training = (
        np.isin(keys, keys[moved.places_of(rows[rows[:, 1] == side])])
        for side in (_HELD_OUT, _FIXED_FOR_TRAINING)
    )
    is_stuck = held_out & to_training & _in_repositories(part)
    held_out = (held_out | to_validation) & (is_stuck | ~to_training)
    part = part.with_columns(held_out=held_out).with_codes(part["codes"])
    return part.without(is_stuck, ALSO_IN_TRAINING)

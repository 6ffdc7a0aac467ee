"""`dedup: prompt`, which keeps one conversation for each first user message.

A conversation may have several rows. Its first usable row goes through exact dedup with the hash of
its prompt, and its other rows then share that row's fate.
"""

import numpy as np

from dataprep_assets.compute.splitmix import splitmix64
from dataprep_assets.dedup.exact import DUPLICATE
from dataprep_assets.mixture.parts import Part


def with_prompts_as_texts(part: Part) -> Part:
    """Replace the column `hashes`, and add `leaders`, the row that stands for each row."""
    names, usable = part["names"], np.flatnonzero(part["codes"] == 0)
    leaders, hashes = np.arange(len(names)), part["prompt"]
    leaders[usable] = usable[names[usable].searchsorted(names[usable])]
    # The other rows get unique hashes, so that exact dedup matches them with nothing.
    follows = leaders != np.arange(len(names))
    hashes[follows, 0] = splitmix64(hashes[follows, 0] + part.numbers[follows])
    return part.with_columns(hashes=hashes, leaders=leaders)


def without_other_rows(part: Part) -> Part:
    return part.without(part["codes"][part["leaders"]] == part.code_of(DUPLICATE), DUPLICATE)


def with_details_for_all_rows(part: Part) -> Part:
    """Copy each leader's details to its other rows, which its cluster must not count."""
    names, leaders = ("kept", "values", "cluster_sizes"), part["leaders"]
    return part.with_columns(**{name: part.detail(name)[leaders] for name in names})

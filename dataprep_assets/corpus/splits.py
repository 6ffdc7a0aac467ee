"""Tells the training split of a published dataset from its validation and test splits."""

import re
from collections.abc import Collection

from dataprep_assets.report.wording import counted, some_of

# These are the words by which Hugging Face's `datasets` knows a split, and SlimPajama's.
_SPLIT = re.compile(
    r"(?<![a-z])(?:(?P<training>train|training)"
    r"|validation|valid|val|dev|test|testing|eval|evaluation|holdout|heldout)(?![a-z])"
)
_HUB_SHARD = re.compile(r"\w*-\d{5}-of-\d{5}")


def other_splits(paths: Collection[str], is_tree: bool = False) -> set[str]:
    """Return the paths that are of another split, if some are of the training split.

    A word names a split where a training file has its own word after the same start, as in
    `c4-train.0` and `c4-validation.0`, or in a shard's name as the hub writes it. In a source tree,
    `test` is no split unless every file has such a word.
    """
    words = {path: list(_SPLIT.finditer(path.lower())) for path in paths}
    starts = {
        one.string[: one.start()] for some in words.values() for one in some if one["training"]
    }
    if not starts or (is_tree and not all(words.values())):
        return set()

    def is_other(word: re.Match[str]) -> bool:
        start = word.string[: word.start()]
        is_shard = start[-1:] in "/" and _HUB_SHARD.match(word.string, word.end())
        return not word["training"] and bool(start in starts or is_shard)

    return {path for path, some in words.items() if any(map(is_other, some))}


def splits_note(names: Collection[str]) -> list[str]:
    """Return a note on the files of other splits, if there are any."""
    note = (
        f"only the training split is read. Left out: {counted(len(names), 'file')} "
        f"({some_of(sorted(names), 5)}). To read another split, give it a pattern of its own"
    )
    return [note] if names else []

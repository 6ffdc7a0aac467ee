"""Tells the training split of a published dataset from its validation and test splits."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from dataprep_assets.report.wording import counted, some_of

# These are the words by which Hugging Face's `datasets` knows a split, and SlimPajama's.
_SPLIT = re.compile(
    r"(?<![a-z])(?:(?P<training>training|train)"
    r"|validation|valid|val|dev|testing|test|evaluation|eval|holdout|heldout)"
    r"(?:[_-]?(?:set|data|split))?(?![a-z])"
)
_ANY_WORD = re.compile("train|val|dev|test|ldout")
_CAMEL_CASE = re.compile("(?<=[a-z])(?=[A-Z])")
_HUB_SHARD = re.compile(r"-\d{5}-of-\d{5}.*")
_SUFFIX = re.compile(r"\.\w+(?:\.(?:zstd?|gz|gzip|bz2|xz|snappy))?\Z")
_NO_LETTER = re.compile(r"[\W\d_]+")
_PROSE = re.compile(r".*\.(?:txt|text|raw|tokens)\b")
_MAX_FILES_OUTSIDE_SPLITS = 5


class _SplitName(NamedTuple):
    """The name of a file or folder that has a split's word, with the letters around that word."""

    is_training: bool
    is_shard: bool
    folder: str
    before: str
    after: str


def other_splits(paths: Collection[str], is_tree: bool = False) -> set[str]:
    """Return the paths that are of another split, if any path is of the training split.

    A tree of whole files has splits only if nearly all its files are in a split.
    """
    if not any("train" in path.lower() for path in paths):
        return set()
    names = {path: set(_names_in(path, is_tree)) for path in paths}
    if is_tree and sum(not path_names for path_names in names.values()) > _MAX_FILES_OUTSIDE_SPLITS:
        return set()
    distinct = set[_SplitName]().union(*names.values())
    if not (training := [name for name in distinct if name.is_training]):
        return set()
    spellings = {(name.before, name.after) for name in training}
    starts, afters = {before for before, _ in spellings}, {after for _, after in spellings}
    plain = {(name.folder, name.before) for name in training if not name.after}

    def is_other(name: _SplitName) -> bool:
        """Return whether a name matches a training split's name, apart from the split's word.

        `dev-docs` matches `train-docs` and `train`, but not `train-travel`.
        """
        if name.is_shard or (name.before, name.after) in spellings:
            return True
        if name.after:
            return (name.folder, name.before) in plain
        return name.before in starts or (not name.before and "" in afters)

    others = {name for name in distinct if not name.is_training and is_other(name)}
    return {path for path, path_names in names.items() if path_names & others}


def _names_in(path: str, is_tree: bool) -> Iterator[_SplitName]:
    if not _ANY_WORD.search(path.lower()):
        return
    *folders, file = parts = _CAMEL_CASE.sub("_", path).lower().split("/")
    # In a source tree, train.py and test.py are programs and not splits.
    for depth, part in enumerate(folders if is_tree and not _PROSE.match(file) else parts):
        for word in _SPLIT.finditer(part):
            after, shards = _HUB_SHARD.subn("", part[word.end() :])
            after = _SUFFIX.sub("", after) if depth == len(folders) else after
            around = (_NO_LETTER.sub("", side) for side in (part[: word.start()], after))
            is_shard = bool(shards) and not word.start()
            yield _SplitName(bool(word["training"]), is_shard, "/".join(parts[:depth]), *around)


def splits_note(names: Collection[str]) -> list[str]:
    """Return a note on the files of other splits, if there are any."""
    note = (
        f"only the training split is read. Left out: {counted(len(names), 'file')} "
        f"({some_of(sorted(names), 5)}). To read another split, give it a pattern of its own"
    )
    return [note] if names else []

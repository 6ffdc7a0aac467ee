"""The builds that a trainer is given, and the ways to name their shards."""

import glob
import json
import shlex
from dataclasses import dataclass

from dataprep_assets.shards.builds.build import DatasetInfo
from dataprep_assets.shards.builds.manifest import MANIFEST, shard_name
from dataprep_assets.shards.builds.segments import SEGMENTS_FOLDER


@dataclass(frozen=True)
class Split:
    """A training or validation build, with the folder by which a trainer finds it."""

    folder: str
    info: DatasetInfo

    def pattern(self, suffix: str) -> str:
        return f"{glob.escape(self.folder)}/shard-*.{suffix}"

    @property
    def remote_segments(self) -> str | None:
        """Return the folder of its segments, if those lie in a store that has no links."""
        is_apart = self.info.segments and "://" in self.folder
        return f"{self.folder.rpartition('/')[0]}/{SEGMENTS_FOLDER}" if is_apart else None

    def patterns(self, suffix: str) -> str | list[str]:
        if not (folder := self.remote_segments):
            return self.pattern(suffix)
        return [
            f"{glob.escape(folder)}/{own.id}/shard-*.{suffix}" for own in self.info.segments or ()
        ]

    @property
    def manifest(self) -> str:
        folder, build = self.remote_segments, self.folder.rpartition("/")[2]
        return f"{folder}/{build}.jsonl" if folder else f"{self.folder}/{MANIFEST}"

    @property
    def numbers(self) -> str:
        """Return the shards' names as a brace range, which shells and webdataset both expand."""
        return _brace_range(self.info.shards)

    @property
    def prefixes(self) -> str:
        """Return a word that a shell expands to the shards' paths without their suffix."""
        if not (folder := self.remote_segments):
            return f"{shlex.quote(self.folder)}/{self.numbers}"
        paths = [f"{own.id}/{_brace_range(own.shards)}" for own in self.info.segments or ()]
        return f"{shlex.quote(folder)}/" + (f"{{{','.join(paths)}}}" if paths[1:] else paths[0])

    @property
    def copy_name(self) -> str:
        """Return a name for a folder of copies, which no other build's files share."""
        # The card is made before `info` has the build's id.
        return f"dataprep-{self.folder.rpartition('/')[2]}"

    @property
    def shard_tokens(self) -> int:
        """Return how many tokens a trainer can count on in each shard of whole documents."""
        sizes = [(segment.tokens, segment.shards) for segment in self.info.segments or ()]
        # Shards hold equal numbers of shuffled documents, so their tokens vary around the mean.
        return min(
            tokens if shards == 1 else tokens // (2 * shards)
            for tokens, shards in sizes or [(self.info.selected.tokens, self.info.shards)]
        )


@dataclass(frozen=True)
class Splits:
    """A training build, with its validation build if it has one."""

    output: str
    """The project's output folder."""
    training: Split
    validation: Split | None

    @property
    def all(self) -> list[Split]:
        return [split for split in (self.training, self.validation) if split]

    @property
    def are_remote(self) -> bool:
        return "://" in self.output

    def data_files(self, suffix: str) -> str:
        """Return the argument of `load_dataset` that names the shards."""
        named = zip(("train", "validation"), self.all, strict=False)
        return literal({name: split.patterns(suffix) for name, split in named})


def _brace_range(shards: int) -> str:
    return f"shard-{{0000000..{shards - 1:07d}}}" if shards > 1 else shard_name(0)


def power_of_two(limit: int) -> int:
    """Return the largest power of two that is at most `limit`, or 1."""
    return 1 << max(0, limit.bit_length() - 1)


def literal(value: object) -> str:
    """Return a string or a mapping of strings as Python would read it."""
    return json.dumps(value, ensure_ascii=False)

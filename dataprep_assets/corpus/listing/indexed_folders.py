"""Finds the files that are not data in folders that have an index of their data files."""

import posixpath
import re
from collections.abc import Collection
from dataclasses import dataclass, field

import msgspec

from dataprep_assets.corpus.listing.names import format_of
from dataprep_assets.errors import DataprepError
from dataprep_assets.storage.location import Location

_HF_DESCRIPTIONS = ("dataset_info.json", "dataset_infos.json", "dataset_dict.json")
_HF_SAVED = re.compile(r"(?P<folder>.*/|)(data-\d+-of-\d+\.arrow|dataset_info\.json)")
_HF_EXTRAS = re.compile(r"(.*/)?(state\.json|cache-[0-9a-f_of]+\.arrow)")
_SHARD = re.compile(
    r"(?P<build>(?P<dataset>.*?)(?:validation/)?(?:(?:segments/)?[0-9a-f]{16}/)?)"
    r"shard-\d{7}\.jsonl"
)
_OUR_FILES = re.compile(
    r"(.*/)?(shard-\d{7}\.jsonl|(manifest|contaminated)\.jsonl|(dataset|files)\.json"
    r"|(extents|left_out)\.bin|report\.html|shards\.txt|[0-9a-f]{16}\.jsonl)"
)


class _DataFile(msgspec.Struct):
    filename: str


class _SavedDatasetState(msgspec.Struct):
    files: list[_DataFile] = msgspec.field(name="_data_files")


class _ListedShard(msgspec.Struct):
    shard: str


@dataclass
class NonDataFiles:
    expected: set[str] = field(default_factory=set)
    """Descriptions, caches and earlier builds, which are skipped without a warning."""
    strays: set[str] = field(default_factory=set)
    """Other files that the index does not list, which are skipped with a warning."""

    def skip(self, paths: set[str], expected: re.Pattern[str]) -> None:
        """Skip these paths: silently if they match `expected`, and otherwise as strays."""
        self.expected.update(filter(expected.fullmatch, paths))
        self.strays |= paths - self.expected


def is_data_name(name: str) -> bool:
    """Return whether a file of this name would be read as data, if a pattern matched it."""
    describes = name in _HF_DESCRIPTIONS or name == "manifest.jsonl"
    return bool(format_of(name)) and not describes and not name.startswith(".")


def non_data_files(root: Location, paths: Collection[str]) -> NonDataFiles:
    """Find which of these paths below `root` are not data, going by the folders' indexes."""
    non_data = NonDataFiles({path for path in paths if path.rpartition("/")[2] in _HF_DESCRIPTIONS})
    _skip_hf_extras(root, paths, non_data)
    _skip_our_extras(root, paths, non_data)
    return non_data


def _skip_hf_extras(root: Location, paths: Collection[str], non_data: NonDataFiles) -> None:
    """Skip the unlisted files of a `save_to_disk` folder, where `Dataset.map` leaves copies."""
    for folder in sorted({saved["folder"] for saved in map(_HF_SAVED.fullmatch, paths) if saved}):
        if not (index := root / f"{folder}state.json").stat():
            continue
        try:
            state = msgspec.json.decode(index.read(), type=_SavedDatasetState)
        except msgspec.DecodeError as error:
            raise DataprepError(f"{index.shown()} is damaged ({error}).") from None
        listed = {folder + file.filename for file in state.files}
        beside = {path for path in paths if posixpath.dirname(path) == folder.rstrip("/")}
        if f"{folder}state.json" in paths:
            _require_all(index, listed, beside)
        non_data.skip(beside - listed, _HF_EXTRAS)


def _skip_our_extras(root: Location, paths: Collection[str], non_data: NonDataFiles) -> None:
    """Skip unlisted files in our own datasets, such as earlier builds and the validation set."""
    shards = [shard for shard in map(_SHARD.fullmatch, paths) if shard]
    current = set[str]()
    for folder in sorted({shard[part] for shard in shards for part in ("dataset", "build")}):
        if (index := f"{folder}manifest.jsonl") in paths and index not in non_data.expected:
            try:
                rows = msgspec.json.Decoder(_ListedShard).decode_lines((root / index).read())
            except msgspec.DecodeError:
                continue
            # In a build's own folder, links stand for the shards of its segments.
            names = (
                f"shard-{n:07d}" if r.shard.startswith("../") else r.shard
                for n, r in enumerate(rows)
            )
            listed = {f"{folder}{name}.jsonl" for name in names}
            current |= listed
            below = {path for path in paths if path.startswith(folder)}
            _require_all(root / index, listed, below)
            non_data.skip(below - listed, _OUR_FILES)
    builds: dict[str, str] = {}
    for shard in (shard for shard in shards if shard[0] not in non_data.expected):
        is_segment = shard[0] in current and "segments/" in shard["build"]
        build = shard["dataset"] if is_segment else shard["build"]
        if builds.setdefault(shard["dataset"], build) != build:
            folder = (root / shard["dataset"]).shown()
            raise DataprepError(
                f"the pattern matches several builds of {folder}. Name that folder instead, which "
                "gives its current build."
            )


def _require_all(index: Location, listed: set[str], present: set[str]) -> None:
    if missing := listed - present:
        raise DataprepError(f"{index.shown()} lists {min(missing)}, which is missing.")

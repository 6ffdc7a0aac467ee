"""Files that look like data, but only describe a saved dataset, or are not part of it."""

import posixpath
import re
from collections.abc import Collection

import msgspec

from dataprep_assets.errors import DataprepError
from dataprep_assets.storage.location import Location

_DESCRIPTIONS = ("dataset_info.json", "dataset_infos.json", "dataset_dict.json")
_OUR_SHARD = re.compile(r"(?P<build>(?P<dataset>.*?)(?:[0-9a-f]{16}/)?)shard-0000000\.jsonl")


class _DataFile(msgspec.Struct):
    filename: str


class _State(msgspec.Struct):
    files: list[_DataFile] = msgspec.field(name="_data_files")


class _Shard(msgspec.Struct):
    shard: str


def bookkeeping(root: Location, paths: Collection[str]) -> set[str]:
    """Those of these paths below `root`."""
    found = {path for path in paths if posixpath.basename(path) in _DESCRIPTIONS}
    for folder in (path.removesuffix(_DESCRIPTIONS[0]) for path in set(found)):
        # `save_to_disk`. Mapping such a dataset leaves copies of it in the same folder.
        if (index := f"{folder}state.json") in paths:
            try:
                state = msgspec.json.decode((root / index).read(), type=_State)
            except msgspec.DecodeError as error:
                raise DataprepError(f"{(root / index).shown()} is damaged ({error}).") from None
            beside = [p for p in paths if posixpath.dirname(p) == folder.rstrip("/")]
            found |= _unlisted(root, index, beside, [folder + one.filename for one in state.files])
    shards = list(filter(None, map(_OUR_SHARD.fullmatch, paths)))
    for folder in sorted({shard[part] for shard in shards for part in ("dataset", "build")}):
        # `format: documents`. Earlier builds and the validation set lie in the same folder.
        if (index := f"{folder}manifest.jsonl") in paths and index not in found:
            try:
                listed = msgspec.json.Decoder(_Shard).decode_lines((root / index).read())
            except msgspec.DecodeError:
                continue
            below = [path for path in paths if path.startswith(folder)]
            found |= _unlisted(root, index, below, [f"{folder}{one.shard}.jsonl" for one in listed])
    return found


def _unlisted(root: Location, index: str, present: list[str], listed: list[str]) -> set[str]:
    if missing := set(listed).difference(present):
        raise DataprepError(f"{(root / index).shown()} lists {min(missing)}, which is missing.")
    return set(present).difference(listed)

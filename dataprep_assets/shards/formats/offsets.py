"""Reads one record of a shard by the `.offsets` file beside it."""

import numpy as np

from dataprep_assets.corpus.formats.tar_members import MEMBER, read_members
from dataprep_assets.errors import DataprepError
from dataprep_assets.shards.builds.build import DatasetInfo
from dataprep_assets.shards.builds.manifest import shard_name
from dataprep_assets.storage.location import Location


def read_record(folder: Location, info: DatasetInfo, place: int, suffix: str) -> bytes:
    """Return the bytes of the record at a place in a build. Raise if they are damaged."""
    shard, row = divmod(place, info.sequences_per_shard)
    file, index = (folder / f"{shard_name(shard)}.{extension}" for extension in (suffix, "offsets"))
    listed = index.read_range(row * MEMBER.itemsize, MEMBER.itemsize)
    is_whole = len(listed) == MEMBER.itemsize
    if not is_whole or not (data := read_members(file, np.frombuffer(listed, MEMBER))[0]):
        raise DataprepError(f"{file.shown()} is damaged. Run `dataprep verify`.")
    return data

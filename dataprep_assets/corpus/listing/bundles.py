"""Bundles the files that are one document each, so that a source tree has few partitions.

A bundle is a run of files in the order of their paths. Where it ends depends on the paths alone, so
editing a file redoes one bundle, and adding or deleting one rarely more.
"""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import xxhash

from dataprep_assets.engine.model.partition_keys import partition_key
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.inputs import WHOLE_FILES, InputFile, Listing
from dataprep_assets.storage.location import Stat

MIN_FILES = 512
"""The fewest files in a bundle, unless the corpus has fewer. The average is twice as many."""
LARGE_BYTES = 1 << 20
"""A larger file is a partition by itself."""


def bundled(listing: Listing) -> Listing:
    """Return a listing whose text files and pages are the members of bundles."""
    files = [file for file in listing.files if file.format.container not in WHOLE_FILES]
    runs: list[Sequence[InputFile]] = []
    for kind in WHOLE_FILES:
        of_kind = [file for file in listing.files if file.format.container == kind]
        large = [_bundle(partition_key(f.key), [f]) for f in of_kind if f.stat.size > LARGE_BYTES]
        files += [
            replace(f, format=replace(f.format, lone_share=len(large) / len(of_kind)))
            for f in large
        ]
        runs += _runs([file for file in of_kind if file.stat.size <= LARGE_BYTES])
    taken = {file.key for file in files}
    for run in runs:
        name = f"bundle@{run[0].key}"
        while partition_key(name) in taken:
            name = f"@{name}"
        files.append(_bundle(partition_key(name), run))
    return replace(listing, files=sorted(files, key=lambda file: file.key))


def _runs(files: Sequence[InputFile]) -> Iterator[Sequence[InputFile]]:
    """Start a run where a path's hash is a multiple of MIN_FILES, unless a run gets too short."""
    starts = [0] if files else []
    for at in range(MIN_FILES, len(files) - MIN_FILES + 1):
        is_edge = not xxhash.xxh3_64_intdigest(files[at].key.encode()) % MIN_FILES
        if is_edge and at - starts[-1] >= MIN_FILES:
            starts.append(at)
    return (files[start:stop] for start, stop in pairwise([*starts, len(files)]))


def _bundle(key: str, members: Sequence[InputFile]) -> InputFile:
    stats = [member.stat for member in members]
    stat = Stat(
        sum(stat.size for stat in stats),
        fingerprint([(member.key, member.stat.size, member.stat.stamp) for member in members]),
        max(stat.changed for stat in stats),
        all(stat.names_content for stat in stats),
    )
    first, last = members[0].location, members[-1].location
    shared = posixpath.commonprefix([first.url, last.url]).rpartition("/")[0]
    location = first if first == last else replace(first, url=shared or "/")
    kind = replace(members[0].format, compression=None)
    return InputFile(key, location, stat, kind, tuple(members))

"""Writes and reads an image-text set's builds: immutable manifests of tars and their indexes."""

import re
from dataclasses import dataclass, replace

import msgspec

from dataprep_assets.errors import DataprepError
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.location import Location
from dataprep_assets.storage.stored import DATA_VERSION

MANIFEST = "manifest.jsonl"


@dataclass(frozen=True)
class ListedTar:
    """A row of a manifest. The tar's path is a URL, or is relative to the set's folder."""

    tar: str
    bytes: int
    index: str
    """The cache key of the tar's index, which follows from the tar's content."""
    samples: int
    bad: int
    fault: str | None
    build: str = ""
    format_version: int = DATA_VERSION


def publish(folder: Location, tars: list[ListedTar]) -> None:
    """Write a build of these tars, and make it the set's current one."""
    if outdated(folder, tars):
        files, lines = _manifests(folder, tars)
        for file in files:
            file.write(lines)


def outdated(folder: Location, tars: list[ListedTar]) -> list[Location]:
    """Return those of the build's manifest and the set's that do not list just these tars."""
    files, lines = _manifests(folder, tars)
    return [file for file in files if not file.stat() or file.read() != lines]


def _manifests(folder: Location, tars: list[ListedTar]) -> tuple[list[Location], bytes]:
    keys = ("tar", "bytes", "index", "samples", "bad", "build", "format_version")
    rows = [{n: getattr(tar, n) for n in keys} | {"fault": tar.fault and True} for tar in tars]
    build = fingerprint(rows)[:16]
    lines = msgspec.json.Encoder().encode_lines(replace(tar, build=build) for tar in tars)
    return [folder / build / MANIFEST, folder / MANIFEST], lines


def read_listed(manifest: Location) -> list[ListedTar]:
    try:
        listed = msgspec.json.Decoder(ListedTar).decode_lines(manifest.read())
    except msgspec.DecodeError as error:
        raise DataprepError(f"{manifest} is no manifest of an image-text set ({error}).") from None
    if not listed:
        raise DataprepError(f"{manifest} is empty.")
    if any(row.format_version != DATA_VERSION for row in listed):
        raise DataprepError(f"{manifest} is from a later version. Upgrade dataprep.")
    return listed


def builds_of(folder: Location) -> list[Location]:
    """Return the manifest of each build: the current build first, then the rest, newest first."""
    manifests = {
        p: s for p, s in folder.walk(2).items() if re.fullmatch(rf"\w{{16}}/{MANIFEST}", p)
    }
    current = read_listed(folder / MANIFEST)[0].build if (folder / MANIFEST).stat() else None
    order = sorted(manifests, key=lambda path: (path[:16] != current, -manifests[path].changed))
    return [folder / path for path in order]

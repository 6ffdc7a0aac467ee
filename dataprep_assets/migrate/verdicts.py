"""Converts the three files in which version 0.2 kept a build's verdicts into today's table."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from dataprep_assets.clean.filters.base import Threshold
from dataprep_assets.dedup.exact import DUPLICATE, first_copies
from dataprep_assets.dedup.near import NEAR_DUPLICATE
from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.errors import DamagedError
from dataprep_assets.migrate.builds import unless_damaged
from dataprep_assets.mixture.accounts import SPLIT_REASONS
from dataprep_assets.mixture.parts import DETAILS
from dataprep_assets.mixture.verdicts import Legend, VerdictBatch, write_verdicts
from dataprep_assets.shards.builds.build import VERDICTS, Build
from dataprep_assets.shards.inspect.provenance import CachedTokenFiles
from dataprep_assets.storage.checksums import checksum_of
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.token_file import TokenFile, text_hashes

_REASONS, _THRESHOLDS, _KEPT = _OLD_FILES = ("left_out.bin", "filtered.bin", "near_duplicates.bin")
"""Version 0.2 kept a build's verdicts in these, each with a fixed-size row for each document."""
_FAILURE = np.dtype([("threshold", "<u4"), ("value", "<f8")])
_MAX_HASHED_DOCUMENTS = 10_000_000


@dataclass(frozen=True)
class _ReasonsHeader:
    reasons: list[tuple[str, str]]


@dataclass(frozen=True)
class _ThresholdsFooter:
    rules: list[Threshold]


def convert_verdicts(layout: Layout, builds: list[Build]) -> None:
    """Put a table of verdicts in place of version 0.2's three files, in builds and in receipts."""
    old = [build for build in builds if not set(_OLD_FILES).isdisjoint(build.folder.names())]
    entries = [
        entry for entry in layout.cache_dir("shards").entries().values() if old and entry.done
    ]
    receipts = {}
    for entry in entries:
        with suppress(DamagedError):
            receipts[entry.key] = entry, entry.receipt()
    for build in old:
        paths = {layout.path_of(build.folder / name) for name in _OLD_FILES}
        own = [pair for pair in receipts.values() if not paths.isdisjoint(pair[1].published)]
        table = build.folder / VERDICTS
        # A table that cannot be made is no loss: the next build of the dataset writes its own.
        with unless_damaged():
            if not table.stat():
                for path in paths:
                    known = {r.published[path] for _, r in own if path in r.published}
                    if known and checksum_of(layout.root / path) not in known:
                        raise DamagedError(path, "its checksum is not the receipt's")
                _write_table(layout, build, table)
        added = {layout.path_of(table): checksum_of(table)} if table.stat() else {}
        for entry, receipt in own:
            kept = {path: value for path, value in receipt.published.items() if path not in paths}
            receipts[entry.key] = (
                entry,
                entry.save_receipt(replace(receipt, published=kept | added)),
            )
        for name in _OLD_FILES:
            (build.folder / name).remove()


def _write_table(layout: Layout, build: Build, target: Location) -> None:
    files, folder = build.source_files(), build.folder
    cached = CachedTokenFiles.of(layout, build.info(), files)
    firsts = [0, *accumulate(file.counts.documents for file in files)]
    with (folder / _REASONS).open() as stream:
        header = stream.readline()
    labels, thresholds = dict(msgspec.json.decode(header, type=_ReasonsHeader).reasons), []
    if (folder / _THRESHOLDS).stat():
        footer = (folder / _THRESHOLDS).read_from(firsts[-1] * _FAILURE.itemsize)
        rules = msgspec.json.decode(footer, type=_ThresholdsFooter).rules
        thresholds = [replace(rule, drops_at_limit=rule.step == "language") for rule in rules]
    has_kept = bool((folder / _KEPT).stat())

    def column(name: str, dtype: Any, documents: range, offset: int = 0) -> NDArray[Any]:
        size = np.dtype(dtype).itemsize
        data = (folder / name).read_range(offset + documents.start * size, len(documents) * size)
        return np.frombuffer(data, dtype, len(documents))

    def tokens(number: int) -> TokenFile | None:
        with unless_damaged():
            return cached.unchecked(number).with_sound_table()
        return None

    exact_copies = None
    if DUPLICATE in labels and firsts[-1] <= _MAX_HASHED_DOCUMENTS:
        with unless_damaged():
            codes = column(_REASONS, np.uint8, range(firsts[-1]), len(header))
            exact_copies = _exact_copies(
                list(map(cached.unchecked, range(len(files)))), codes, [*labels]
            )

    def batch(number: int) -> VerdictBatch:
        documents = range(firsts[number], firsts[number + 1])
        columns = {name: np.full(len(documents), value) for name, value in DETAILS.items()}
        columns["codes"] = column(_REASONS, np.uint8, documents, len(header))
        columns["lines"] = columns["sizes"] = np.zeros(len(documents), np.int64)
        if file := tokens(number):
            rows = file.rows(0, len(documents))
            columns |= {"lines": rows.table["line"].astype(np.int64), "sizes": np.diff(rows.bounds)}
        if thresholds:
            failures = column(_THRESHOLDS, _FAILURE, documents)
            values = np.where(failures["threshold"], failures["value"], np.nan)
            columns |= {"thresholds": failures["threshold"], "values": values}
        if has_kept:
            columns["kept"] = column(_KEPT, "<i8", documents)
        if exact_copies is not None:
            columns["kept"] = np.maximum(
                columns["kept"], exact_copies[documents.start : documents.stop]
            )
        return columns

    write_verdicts(target, Legend(labels, thresholds), files, tokens, map(batch, range(len(files))))


def _exact_copies(
    files: list[TokenFile], codes: NDArray[np.uint8], reasons: list[str]
) -> NDArray[np.int64]:
    """Return the copy that was kept for each exact duplicate, which version 0.2 did not store."""
    hashes = np.concatenate([text_hashes(file.read_table()) for file in files])
    later = [1 + reasons.index(why) for why in (*SPLIT_REASONS, NEAR_DUPLICATE) if why in reasons]
    duplicates = np.flatnonzero(codes == 1 + reasons.index(DUPLICATE))
    order = np.append(np.flatnonzero(np.isin(codes, [0, *later])), duplicates)
    kept = np.full(len(codes), DETAILS["kept"])
    kept[duplicates] = order[first_copies(hashes[order])][len(order) - len(duplicates) :]
    return kept


def readable_verdicts(layout: Layout, build: Build, scratch: Location) -> Location:
    """Return a build's table of verdicts. If it was not upgraded, this writes one in `scratch`."""
    if (table := build.folder / VERDICTS).stat() or not (build.folder / _REASONS).stat():
        return table
    _write_table(layout, build, table := scratch / f"{build.id}.parquet")
    return table

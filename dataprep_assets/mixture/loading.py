"""Fills a dataset's parts with the columns that follow from the token files' tables."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.compute import progress
from dataprep_assets.compute.pool import Advance
from dataprep_assets.compute.splitmix import splitmix64
from dataprep_assets.corpus.documents.numbers import document_numbers
from dataprep_assets.mixture.parts import FileRange, Part, shared_files
from dataprep_assets.mixture.rules.base import RuleInputs
from dataprep_assets.project.datasets import DatasetSettings
from dataprep_assets.storage.checksums import CheckedFile
from dataprep_assets.storage.reads import read_each
from dataprep_assets.tokens.code_layout import MEMBER
from dataprep_assets.tokens.token_file import SAMPLE, TokenFile, text_hashes


def load_parts(
    parts: Sequence[Part], inputs: RuleInputs, optional: Collection[str], advance: Advance
) -> list[Part]:
    """Return the parts with their columns, and with these optional ones."""
    # Each copy of a file gets its own salt, so that a budget does not take or leave them together.
    seen, salts = Counter[str](), []
    for file in inputs.files:
        salts.append(seen[file.digest] << 40)
        seen[file.digest] += 1
    # A file that several parts share is checked once, and each part then reads only its rows.
    pool = inputs.space.pool
    pool.map([inputs.tokens[number].with_sound_table for number in shared_files(parts)])
    tasks = []
    for part in parts:
        files = {number: (inputs.tokens[number], salts[number]) for number in part.files}
        tasks.append(partial(_load, part, files, inputs.settings, optional))
    parts = pool.map(tasks, advance)
    if not (tables := {number: table for number, table in enumerate(inputs.side_tables) if table}):
        return parts
    pool.map([table.check for table in tables.values()])
    own = ({n: tables[n] for n in part.files if n in tables} for part in parts)
    dtype = SAMPLE if inputs.settings.holds_samples else MEMBER
    return pool.map([partial(_with_rows, *pair, dtype) for pair in zip(parts, own, strict=True)])


def _with_rows(part: Part, tables: Mapping[int, CheckedFile], dtype: np.dtype[np.void]) -> Part:
    def read(file_range: FileRange) -> bytes:
        start, size = (
            dtype.itemsize * rows for rows in (file_range.rows.start, len(file_range.rows))
        )
        table = tables.get(file_range.file)
        return table.location.read_range(start, size) if table and size else bytes(size)

    rows = np.frombuffer(b"".join(read_each(read, part.ranges)), dtype)
    columns = {name: rows[name] for name in dtype.names or ()}
    # The counts are made signed, for arithmetic. The hashes have 64 bits already.
    counts = {name: own.astype(np.int64) for name, own in columns.items() if own.dtype == np.uint32}
    return part.with_columns(**columns | counts)


def _load(
    part: Part,
    files: Mapping[int, tuple[TokenFile, int]],
    settings: DatasetSettings,
    optional: Collection[str],
) -> Part:
    columns = defaultdict[str, list[NDArray[Any]]](list)
    seed = splitmix64(np.array([settings.seed], np.uint64))
    tables = read_each(lambda file_range: _read(files[file_range.file][0], file_range), part.ranges)
    for file_range, (rows, bounds) in zip(part.ranges, tables, strict=True):
        hashes, salt = text_hashes(rows), np.uint64(files[file_range.file][1])
        columns["lines"].append(rows["line"].astype(np.int64))
        columns["starts"].append(bounds[:-1])
        columns["sizes"].append(np.diff(bounds).astype(np.uint32))
        columns["held_out"].append(np.zeros(len(rows), np.bool_))
        columns["ranks"].append(splitmix64(splitmix64(hashes[:, 0] + seed) + rows["line"] + salt))
        if "hashes" in optional:
            columns["hashes"].append(hashes)
        if "names" in optional:
            columns["names"].append(document_numbers(file_range.file, rows["line"].copy()))
        progress.advance(len(rows))
    del tables, rows
    for name in list(columns):
        part = part.with_columns(**{name: np.concatenate(columns.pop(name))})
    return part.with_codes(np.zeros(part.stop - part.first, np.uint8))


def _read(file: TokenFile, file_range: FileRange) -> tuple[NDArray[np.void], NDArray[np.int64]]:
    """Return a range's rows, and the offsets that bound their ids."""
    if len(file_range.rows) < file.documents:
        rows = file.rows(file_range.rows.start, file_range.rows.stop)
        return rows.table, rows.bounds
    return (table := file.read_table()), np.append(0, table["end"].astype(np.int64))

"""Removes the spans that the search has found from one file's stored text."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from dataprep_assets.clean.repeated.lines import bounds_of, is_too_little_left, without_lines
from dataprep_assets.clean.repeated.search import (
    SPAN,
)
from dataprep_assets.corpus.documents.drops import Drop, write_drops
from dataprep_assets.corpus.documents.numbers import places_of
from dataprep_assets.corpus.documents.split_hash import UNTRIMMED, split_hash
from dataprep_assets.storage.columns import (
    LINE,
    ArrowTable,
    ColumnFile,
    Lines,
    table_of,
    to_numpy,
    write_parquet,
)
from dataprep_assets.storage.location import Location

REPEATED = "repeated"


@dataclass(frozen=True)
class TrimmedFile:
    shortened: int
    dropped: int
    removed_characters: int


def trim_file(
    text: ColumnFile, number: int, tables: Sequence[ColumnFile], target: Location, drops: Location
) -> TrimmedFile:
    """Write a file's stored text without its spans. A document that is dropped stays whole."""
    spans, dropped, shortened, removed = _spans(number, tables), list[Lines](), 0, 0

    def blocks() -> Iterator[ArrowTable]:
        nonlocal shortened, removed
        line, own = next(spans, (0, []))
        for block in text.groups():
            texts, fields, little = block["text"].to_pylist(), block["fields"].to_pylist(), []
            for row, stored_line in enumerate(to_numpy(block[LINE]).tolist()):
                if stored_line != line:
                    continue
                if is_too_little_left(rest := without_lines(texts[row], own), texts[row], own):
                    little.append(line)
                else:
                    shortened, removed = shortened + 1, removed + len(texts[row]) - len(rest)
                    before = {UNTRIMMED: split_hash(texts[row])}
                    texts[row], fields[row] = rest, json.dumps(json.loads(fields[row]) | before)
                line, own = next(spans, (0, []))
            dropped.append(np.array(little, np.int64))
            columns = {name: block[name] for name in block.column_names}
            yield table_of(columns | {"text": texts, "fields": fields})

    write_parquet(target, blocks(), use_dictionary=["kind"])
    count = write_drops(drops, ([Drop(n, REPEATED) for n in lines.tolist()] for lines in dropped))
    return TrimmedFile(shortened, count, removed)


def _spans(file: int, tables: Sequence[ColumnFile]) -> Iterator[tuple[int, list[tuple[int, int]]]]:
    """Yield the line of each of a file's documents that has spans to remove, with those."""
    for rows in (rows for table in tables for rows in table.groups()):
        files, lines = places_of(to_numpy(rows[LINE]).astype(np.uint64))
        firsts, stops = bounds_of(to_numpy(rows[SPAN])[files == file])
        own = zip(lines[files == file].tolist(), firsts.tolist(), stops.tolist(), strict=True)
        for line, spans in groupby(own, lambda span: span[0]):
            yield line, [(first, stop) for _, first, stop in spans]

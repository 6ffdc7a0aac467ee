"""Stores blocks of documents as Parquet, and reads them back as the same blocks.

Each block is a row group. A row is a document, a bad record, or a part of the input that is no
record, so a reader's accounts are those that it would get from the input.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from dataprep_assets.corpus.records import Block, LazyBlock
from dataprep_assets.engine.cache.entries import Reject
from dataprep_assets.storage.columns import LINE, ArrowTable, ColumnFile, table_of

STORED_TEXT = ""
"""The key of the text in a record that is read back. No field that is stored has this name."""
_DOCUMENT, _REJECTED, _SKIPPED = "document", "rejected", "skipped"


def rows_of(block: Block, documents: Sequence[tuple[int, str, Mapping[str, Any]]]) -> ArrowTable:
    """Return the rows of a block, given the line, the text and the fields of each document."""
    rows = [(line, _DOCUMENT, text, fields) for line, text, fields in documents]
    for kind, parts in ((_REJECTED, block.rejects), (_SKIPPED, block.skipped)):
        rows += [(part.line, kind, "", vars(part)) for part in parts]
    return table_of(
        {
            LINE: np.array([row[0] for row in rows], np.int64),
            "kind": [row[1] for row in rows],
            "text": [row[2] for row in rows],
            "fields": [json.dumps(row[3], default=str) for row in rows],
        }
    )


def stored_blocks(stored: ColumnFile, size: int) -> Iterator[tuple[LazyBlock, int]]:
    """Yield each block, with an estimate of where it ends in an input of this size."""
    with stored.open() as parquet:
        for number in range(count := parquet.num_row_groups):
            yield partial(_read_block, parquet, number), size * (number + 1) // count


def _read_block(parquet: Any, number: int) -> Block:
    block, columns = Block(), parquet.read_row_group(number, use_threads=False).columns
    for line, kind, text, fields in zip(*(column.to_pylist() for column in columns), strict=True):
        if kind == _DOCUMENT:
            block.add(line, json.loads(fields) | {STORED_TEXT: text})
        else:
            (block.rejects if kind == _REJECTED else block.skipped).append(
                Reject(**json.loads(fields))
            )
    return block

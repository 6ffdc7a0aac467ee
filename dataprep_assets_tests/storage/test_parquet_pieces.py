"""Parquet files that are joined from pieces, read by pyarrow and by DuckDB."""

import random

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.parquet_pieces import encode_piece, joined_pieces

SCHEMA = pa.schema(
    {"ids": pa.list_(pa.int32()), "name": pa.string(), "x": pa.float64()}, {"a": "b"}
)


@pytest.mark.parametrize("count", [0, 1, 14, 15, 200])
@pytest.mark.parametrize("options", [{}, {"use_dictionary": False, "write_statistics": False}])
def test_the_pieces_are_read_as_one_table(tmp_path, count, options):
    chance = random.Random(count)

    def row():
        ids = [chance.randrange(-100, 1 << 31) for _ in range(chance.randrange(40))]
        return {"ids": ids, "name": chance.choice(["a", "é" * 99, None]), "x": chance.random()}

    pieces = [[row() for _ in range(chance.randrange(not n, 5))] for n in range(count)]
    file, empty = tmp_path / "joined.parquet", encode_piece(SCHEMA.empty_table(), **options)
    with joined_pieces(locate(str(file)), empty) as joined:
        for rows in pieces:
            joined.add(encode_piece(pa.Table.from_pylist(rows, SCHEMA), **options))
    expected = [row for rows in pieces for row in rows]
    assert pq.read_table(file).to_pylist() == expected
    assert pq.read_schema(file).metadata == {b"a": b"b"}
    assert pq.read_metadata(file).num_rows == len(expected)
    assert duckdb.read_parquet(str(file)).fetchall() == [tuple(row.values()) for row in expected]

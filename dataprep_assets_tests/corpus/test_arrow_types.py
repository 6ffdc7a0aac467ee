"""Every Arrow type that can hold text gives the text that was stored."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dataprep_assets.corpus.documents.extraction import documents_of
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.formats import table_records
from dataprep_assets.corpus.formats.reader import Reading, read_blocks
from dataprep_assets.corpus.listing.names import format_of
from dataprep_assets.storage.inputs import InputFile
from dataprep_assets.storage.locate import locate

TEXTS = [f'Row {n:03} says "é",\nand \\ more.' for n in range(100)]
QUOTED = list(map(json.dumps, TEXTS))
PLAIN, STEPS = pa.array(TEXTS), list(range(len(TEXTS) + 1))
STRINGS = [pa.string(), pa.large_string(), pa.string_view()]
BINARIES = [pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(len(TEXTS[0].encode()))]


def as_json(values, storage=STRINGS[0]):
    return pa.ExtensionArray.from_storage(pa.json_(storage), pa.array(values, storage))


LEAVES = {
    **{str(kind): pa.array(TEXTS, kind) for kind in STRINGS},
    **{str(kind): pa.array([text.encode() for text in TEXTS], kind) for kind in BINARIES},
    **{f"json of {kind}": as_json(QUOTED, kind) for kind in STRINGS},
    "json list": as_json([json.dumps([text]) for text in TEXTS]),
    "opaque": pa.ExtensionArray.from_storage(pa.opaque(pa.string(), "clob", "vendor"), PLAIN),
}
SHAPES = {
    "alone": lambda leaf: leaf,
    "dictionary": lambda leaf: pa.DictionaryArray.from_arrays(STEPS[:-1], leaf),
    "runs": lambda leaf: pa.RunEndEncodedArray.from_arrays(STEPS[1:], leaf),
    "list": lambda leaf: pa.ListArray.from_arrays(STEPS, leaf),
    "large list": lambda leaf: pa.LargeListArray.from_arrays(STEPS, leaf),
    "fixed list": lambda leaf: pa.FixedSizeListArray.from_arrays(leaf, 1),
    "list view": lambda leaf: pa.ListViewArray.from_arrays(STEPS[:-1], [1] * len(leaf), leaf),
    "list of dictionary": lambda leaf: SHAPES["list"](SHAPES["dictionary"](leaf)),
    "union": lambda leaf: pa.UnionArray.from_sparse(pa.array([0] * len(leaf), pa.int8()), [leaf]),
    "struct": lambda leaf: pa.StructArray.from_arrays([leaf], ["body"]),
    "map": lambda leaf: pa.MapArray.from_arrays(STEPS, ["body"] * len(leaf), leaf),
}


def blocks_of(path, column, field="text"):
    table = pa.table({"text": column})
    if path.suffix == ".parquet":
        pq.write_table(table, path)
    else:
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table)
    location = locate(str(path))
    return read_blocks(
        InputFile("a", location, location.stat(), format_of(path.name)), Reading([field])
    )


def read(path, column, field="text"):
    blocks = list(blocks_of(path, column, field))
    texts = [
        document.text for block in blocks for document in documents_of(block, TextRule(((field,),)))
    ]
    return texts, {reject.line: reject.reason for block in blocks for reject in block.rejects}


def parquet_holds(column):
    try:
        pq.write_table(pa.table({"text": column}), pa.BufferOutputStream())
    except pa.ArrowException:
        return False
    return True


# pyarrow cannot read back its own dictionary of an extension type with JSON in it.
PAIRS = [(s, leaf) for s in SHAPES for leaf in LEAVES if not ("dictionary" in s and "json" in leaf)]


@pytest.mark.parametrize(("shape", "leaf"), PAIRS)
def test_every_type_gives_the_stored_text(tmp_path, shape, leaf):
    column = SHAPES[shape](LEAVES[leaf])
    field = "text.body" if shape in ("struct", "map") else "text"
    assert read(tmp_path / "a.arrow", column, field) == (TEXTS, {})
    if parquet_holds(column):
        assert read(tmp_path / "a.parquet", column, field) == (TEXTS, {})


def test_a_path_goes_into_a_json_column(tmp_path):
    column = as_json([json.dumps({"body": text}) for text in TEXTS])
    assert read(tmp_path / "a.parquet", column, "text.body") == (TEXTS, {})


def test_a_bad_value_of_a_json_column_costs_one_row(tmp_path):
    texts, rejects = read(tmp_path / "a.parquet", as_json(['"a"', "oops", "null", None, '"b"']))
    assert texts == ["a", "b"]
    assert sorted(rejects) == [2, 3, 4]


@pytest.mark.parametrize("suffix", ["arrow", "parquet"])
@pytest.mark.parametrize("shape", ["alone", "dictionary", "list view", "list of dictionary"])
@pytest.mark.parametrize("leaf", ["string", "string_view"])
def test_a_row_is_not_charged_for_the_values_of_other_rows(
    tmp_path, monkeypatch, suffix, shape, leaf
):
    monkeypatch.setattr(table_records, "MAX_RECORD_BYTES", 1000)
    column = SHAPES[shape](LEAVES[leaf])
    if suffix == "arrow" or parquet_holds(column):
        assert read(tmp_path / f"a.{suffix}", column) == (TEXTS, {})


@pytest.mark.parametrize(
    "column",
    [
        pa.DictionaryArray.from_arrays([0] * 2048, ["x" * 300_000]),
        pa.RunEndEncodedArray.from_arrays([2048], ["x" * 300_000]),
    ],
    ids=["dictionary", "runs"],
)
def test_repeated_text_is_not_expanded_all_at_once(tmp_path, column):
    assert len(next(blocks_of(tmp_path / "a.arrow", column)).records) <= 32

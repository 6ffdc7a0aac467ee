import bz2
import gzip
import io
import json
import lzma

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from dataprep_assets.corpus.documents.extraction import documents_of
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.formats import framing
from dataprep_assets.corpus.formats.json_records import parse_frames
from dataprep_assets.corpus.formats.reader import Reading, read_blocks
from dataprep_assets.corpus.listing.names import format_of
from dataprep_assets.corpus.records import BadRecordError, Block
from dataprep_assets.errors import DataprepError, RefusedError
from dataprep_assets.storage.inputs import InputFile
from dataprep_assets.storage.local import LocalLocation
from dataprep_assets.storage.locate import locate
from dataprep_assets_tests.support.project import jsonl
from dataprep_assets_tests.support.texts import AWKWARD, documents

RECORDS = [{"id": str(n), "text": text} for n, text in enumerate(documents(200) + AWKWARD)]
LINES = jsonl(RECORDS)
COMPRESS = {
    "zst": zstandard.ZstdCompressor(write_checksum=True).compress,
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
}


def table_bytes(kind, table=None):
    table, sink = pa.Table.from_pylist(RECORDS) if table is None else table, io.BytesIO()
    if kind == "parquet":
        pq.write_table(table, sink, row_group_size=70)
    else:
        with getattr(pa.ipc, f"new_{kind}")(sink, table.schema) as writer:
            writer.write_table(table, max_chunksize=70)
    return sink.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(name, data, fields=("id", "text"), exact=False, most_records=0, **stripes):
        location = locate(str(tmp_path / name))
        location.write(data, durable=False)
        file = InputFile(name, location, location.stat(), format_of(name))
        blocks = list(read_blocks(file, Reading(fields, (), exact, most_records), **stripes))
        rows = {n: r for block in blocks for n, r in zip(block.lines, block.records, strict=True)}
        return rows, {reject.line: reject.reason for block in blocks for reject in block.rejects}

    return read


def long_window():
    parameters = zstandard.ZstdCompressionParameters(window_log=31)
    compressor = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
    return compressor.compress(LINES) + compressor.flush()


FILES = {
    "plain.jsonl": LINES,
    "UPPER.JSONL": LINES,
    "lines.json": LINES,
    "c4-train.00000-of-01024.json.gz": gzip.compress(LINES),
    "bom.jsonl": b"\xef\xbb\xbf" + LINES,
    "crlf.jsonl": LINES.replace(b"\n", b"\r\n"),
    "unended.jsonl": LINES.rstrip(),
    "unescaped.jsonl": "\n".join(json.dumps(r, ensure_ascii=False) for r in RECORDS).encode(),
    "array.json": json.dumps(RECORDS).encode(),
    "array.jsonl": json.dumps(RECORDS).encode(),
    "indented.json.gz": gzip.compress(b"\xef\xbb\xbf" + json.dumps(RECORDS, indent=2).encode()),
    "jq.json": "\n".join(json.dumps(record, indent=2) for record in RECORDS).encode(),
    "long.jsonl.zst": long_window(),
    "a.parquet": table_bytes("parquet"),
    "a.parquet.gz": gzip.compress(table_bytes("parquet")),
    "file.arrow": table_bytes("file"),
    "stream.arrow": table_bytes("stream"),
    **{f"one.jsonl.{suffix}": pack(LINES) for suffix, pack in COMPRESS.items()},
    **{f"two.jsonl.{s}": pack(LINES[:999]) + pack(LINES[999:]) for s, pack in COMPRESS.items()},
}


@pytest.mark.parametrize("name", FILES)
def test_every_form_gives_the_same_records(read, name):
    assert read(name, FILES[name]) == (dict(enumerate(RECORDS, 1)), {})


@pytest.mark.parametrize("name", [n for n in FILES if not n.lower().endswith(("json", "jsonl"))])
def test_a_truncated_file_fails_wherever_it_is_cut(read, name):
    data = FILES[name]
    for size in (0, 3, 50, len(data) // 3, len(data) // 2, len(data) - 8, len(data) - 1):
        with pytest.raises(RefusedError, match="truncated"):
            read(name, data[:size])


@pytest.mark.parametrize("suffix", COMPRESS)
def test_damage_anywhere_in_a_compressed_file_fails_it(read, suffix):
    first = COMPRESS[suffix](LINES)
    for at in (0, len(first) // 2, len(first), len(first) * 3 // 2):
        data = bytearray(first * 2)
        data[at] ^= 0x55
        with pytest.raises(RefusedError):
            read(f"a.jsonl.{suffix}", bytes(data))


@pytest.mark.parametrize("suffix", COMPRESS)
def test_a_download_that_left_only_zeros_fails(read, suffix):
    with pytest.raises(RefusedError, match="corrupt"):
        read(f"a.jsonl.{suffix}", bytes(4096))


def test_xz_may_have_padding_after_a_stream_but_not_before_the_first(read):
    stream, padding = lzma.compress(b'{"text": "a"}\n'), bytes(8)
    assert read("a.jsonl.xz", (stream + padding) * 2) == ({1: {"text": "a"}, 2: {"text": "a"}}, {})
    with pytest.raises(RefusedError, match="corrupt"):
        read("a.jsonl.xz", padding + stream)


@pytest.mark.parametrize("data", [b"", b"\n \r\n", b"\xef\xbb\xbf", b"[]", b" [\n]\n"])
def test_an_empty_file_has_no_records(read, data):
    assert read("a.json", data) == ({}, {})
    assert read("a.json.zst", zstandard.compress(data)) == ({}, {})


def test_bad_records_are_rejected_by_line_and_odd_ones_kept(read):
    lines = [
        b'{"text": "a", "score": NaN, "other": "\\ud800"}',
        b"",
        b'{"text": "cut',
        b'{"text": "caf\xe9"}',
        b'["text"]',
        b'{"text": "a", "deep": ' + b"[" * 100_000 + b"]" * 100_000 + b"}",
        b'\xef\xbb\xbf{"text": "after cat"}',
        b'{"id": 123456789012345678901234567890, "text": "b"}',
    ]
    rows, rejects = read("a.jsonl", b"\n".join(lines))
    assert {line: row["text"] for line, row in rows.items()} == {1: "a", 7: "after cat", 8: "b"}
    (document,) = documents_of(Block([9], [rows[8]]), TextRule())
    assert document.id == "123456789012345678901234567890"
    assert rejects == {
        3: "invalid JSON (Unterminated string starting at character 10)",
        4: "invalid UTF-8 (byte 0xe9 at offset 13)",
        5: "the record is an array, not a JSON object",
        6: "the record is nested too deeply",
    }


@pytest.mark.parametrize("layout", [(b"", b"\n", b""), (b"[", b",", b"]")])
@pytest.mark.slow
def test_a_record_over_the_limit_is_rejected_and_the_next_is_read(read, layout):
    start, between, end = layout
    pack = zstandard.ZstdCompressor().compressobj()
    pieces = [
        start,
        b'{"text": "',
        *[b"x" * (1 << 20)] * 256,
        b'"}',
        between,
        b'{"text": "b"}',
        end,
    ]
    data = b"".join(map(pack.compress, pieces)) + pack.flush()
    assert read("a.json.zst", data) == ({2: {"text": "b"}}, {1: "the record is over 256 MB"})


@pytest.mark.parametrize(
    ("data", "rows", "reason"),
    [
        (b'[{"text": "a"}]\n{"text": "b"}', [2], "the record is an array"),
        (b'{"text": "a"},\n{"text": "b"}', [2], "a comma follows the record"),
        (b'{"text": "a"}\r{"text": "b"}\r', [], "lines end in CR alone"),
    ],
)
def test_an_odd_first_line_is_rejected_with_its_cause(read, data, rows, reason):
    records, rejects = read("a.jsonl", data)
    assert (list(records), list(rejects)) == (rows, [1])
    assert reason in rejects[1]


def test_a_bad_item_of_an_array_is_rejected_alone(read):
    rows, rejects = read("a.json", b'[{"text": "a"}, {"text": oops}, 3, {"text": "b", "x": NaN},]')
    assert (list(rows), list(rejects)) == ([1, 4], [2, 3])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'[{"text": "a"}, {"text": "b"}', "never closes"),
        (b'[{"text": "a"}][{"text": "b"}]', "more follows"),
        (b'[{"text": "a"b"}, {"text": "c"}, {"text": "d"e"}]', "unclear where the next begins"),
        (LINES.decode().encode("utf-16"), "Save it as UTF-8"),
        (gzip.compress(LINES), r"Add \.gz to its name"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
    ids=range(6),
)
def test_a_file_whose_records_cannot_be_told_apart_fails(read, data, message):
    with pytest.raises(RefusedError, match=message):
        read("a.json", data)


TRICKY = st.text(alphabet='ab\\"[]{},\n ', max_size=8)
VALUES = st.recursive(TRICKY, lambda v: st.lists(v) | st.dictionaries(TRICKY, v), max_leaves=5)


@given(st.lists(st.dictionaries(TRICKY, VALUES, max_size=3), max_size=5), st.integers(1, 9))
def test_arrays_split_rightly_wherever_chunks_end(records, size):
    records = [{"pad": "x" * 4096}, *records]
    data = json.dumps(records).encode()
    chunks = (data[start : start + size] for start in range(0, len(data), size))
    blocks = list(map(parse_frames, framing.frames(chunks)))
    assert [record for block in blocks for record in block.records] == records
    assert [line for block in blocks for line in block.lines] == list(range(1, len(records) + 1))


def test_stripes_share_out_every_record_once(read):
    data = zstandard.compress(LINES * 80)
    stripes = [read("a.jsonl.zst", data, stripe=n, stripes=3)[0] for n in range(3)]
    assert all(stripes)
    assert sorted(line for rows in stripes for line in rows) == list(range(1, 80 * 206 + 1))


def test_invalid_utf8_in_a_table_costs_one_row(read):
    column = pa.array([b"good", b"caf\xe9", b"fine"]).view(pa.string())
    rows, rejects = read("a.arrow", table_bytes("file", pa.table({"text": column})))
    assert (rows, rejects) == ({1: {"text": "good"}, 3: {"text": "fine"}}, {2: "invalid UTF-8"})


def test_nested_columns_are_read(read):
    table = pa.Table.from_pylist([{"meta": {"body": ["a", "b"]}, "url": "u"}])
    rows, _ = read("a.parquet", table_bytes("parquet", table), fields=["meta.body"])
    assert TextRule((("meta.body",),)).extract(rows[1])[0] == "a\n\nb"


@pytest.mark.parametrize(
    ("fields", "record", "text"),
    [
        (None, {"text": "a", "content": "b"}, "a"),
        (None, {"text": None, "content": "b"}, "b"),
        (None, {"text": ["a", ["b", None], "", "c"]}, "a|b|c"),
        (None, {"text": []}, ""),
        (None, {"text": b"bytes"}, "bytes"),
        (("b", "a"), {"a": "1", "b": ["2", "3"]}, "2|3|1"),
        (("title", "body"), {"body": "b"}, "b"),
        (("m.body",), {"m": {"body": "nested"}}, "nested"),
        (("m.body",), {"m.body": "flat", "m": {"body": "nested"}}, "flat"),
        (("turns.text",), {"turns": [{"text": "a"}, {"text": "b"}]}, "a|b"),
    ],
)
def test_text_is_joined_from_its_fields(fields, record, text):
    rule = TextRule((fields,), "|") if fields else TextRule(separator="|")
    assert rule.extract(record)[0] == text


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        ({"body": "a", "url": "b"}, 'no "text" or "content" field (found: body, url)'),
        ({"text": None}, 'no text: "text" is null'),
        ({"text": 7}, '"text" holds a number, not text'),
        ({"text": [{"a": "b"}]}, '"text" holds an object, not text'),
    ],
)
def test_a_record_without_text_is_bad(record, reason):
    with pytest.raises(BadRecordError) as raised:
        TextRule().extract(record)
    assert str(raised.value) == reason


@pytest.mark.parametrize("name", ["one.jsonl.gz", "one.jsonl.xz", "a.parquet", "stream.arrow"])
def test_a_storage_error_is_not_taken_for_bad_content(read, monkeypatch, name):
    class TimingOut(io.BytesIO):
        def read(self, size=-1):
            raise TimeoutError

    monkeypatch.setattr(LocalLocation, "open_version", lambda self, listed: TimingOut(FILES[name]))
    with pytest.raises(DataprepError, match="reading failed") as raised:
        read(name, FILES[name])
    assert not isinstance(raised.value, RefusedError)


def test_dictionary_encoded_text_is_not_expanded_all_at_once(tmp_path):
    column = pa.DictionaryArray.from_arrays([0] * 2048, ["x" * 300_000])
    pq.write_table(pa.table({"text": column}), tmp_path / "a.parquet", store_schema=False)
    location = locate(str(tmp_path / "a.parquet"))
    blocks = read_blocks(
        InputFile("a", location, location.stat(), format_of("a.parquet")), Reading(["text"])
    )
    before = pa.total_allocated_bytes()
    assert next(blocks).records[0]["text"] == "x" * 300_000
    assert pa.total_allocated_bytes() - before < 50e6

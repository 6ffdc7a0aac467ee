"""The folders and names that Spark, pandas and table formats give their Parquet files."""

import gzip
import io

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
import zstandard

from dataprep_assets.corpus.formats.reader import Reading, read_blocks
from dataprep_assets.corpus.listing.files import list_inputs
from dataprep_assets.errors import DataprepError, RefusedError
from dataprep_assets.storage.locate import locate
from dataprep_assets_tests.support.project import names

TEXTS = ["harbour", "mill", "orchard", "bridge"]
LOGS = {
    "Delta": "_delta_log/00000000000000000000.json",
    "Hudi": ".hoodie/hoodie.properties",
    "Iceberg": "metadata/v1.metadata.json",
}


def parquet(compression="snappy", **columns):
    sink = io.BytesIO()
    pq.write_table(pa.table({"text": TEXTS} | columns), sink, compression=compression)
    return sink.getvalue()


@pytest.fixture
def listing(tmp_path):
    def listing(files, *patterns, root=str(tmp_path)):
        for path, data in files.items():
            (locate(root) / "raw" / path).write(data, durable=False)
        return list_inputs(patterns or ["raw"], root, locate(str(tmp_path / "out")))

    return listing


def texts_of(file):
    return [
        record["text"] for block in read_blocks(file, Reading(["text"])) for record in block.records
    ]


SPARK = dict.fromkeys(
    ["a.parquet", "_temporary/0/b.parquet", "day=1/_c.parquet", "day=1/d_.parquet"], parquet()
)


def test_a_folder_gives_the_files_that_pyarrow_reads(listing, tmp_path):
    urls = [file.location.url for file in listing(SPARK).files]
    assert urls == sorted(ds.dataset(tmp_path / "raw").files)


def test_leftovers_are_named(listing):
    listed = listing(SPARK)
    assert [file.name for file in listed.skipped] == ["b.parquet", "_c.parquet"]
    assert "_temporary/0/b.parquet" in listed.notes[0]


@pytest.mark.parametrize(
    ("pattern", "name"),
    [
        ("raw/day=1/_c.parquet", "_c.parquet"),
        ("raw/**/_*.parquet", "_c.parquet"),
        ("raw/_temporary", "b.parquet"),
    ],
)
def test_a_spelled_out_underscore_is_read(listing, pattern, name):
    assert [file.location.name for file in listing(SPARK, pattern).files] == [name]


@pytest.mark.parametrize("kind", LOGS)
@pytest.mark.parametrize("pattern", ["raw", "raw/t/data/*/*.parquet", "raw/t/data/day=1"])
@pytest.mark.parametrize("place", ["disk", "s3"])
def test_a_table_with_a_log_is_refused(listing, request, tmp_path, place, pattern, kind):
    root = str(tmp_path)
    if place == "s3":
        request.getfixturevalue("s3")
        root = "s3://bucket"
    files = {f"t/{LOGS[kind]}": b"{}", "t/data/day=1/a.parquet": parquet()}
    with pytest.raises(DataprepError, match=f"raw/t is an? {kind} table"):
        listing(files, f"{root}/{pattern}", root=root)


def test_a_table_in_a_bucket_may_itself_be_called_data(listing, s3):
    files = {f"data/{LOGS['Delta']}": b"{}", "data/a.parquet": parquet()}
    with pytest.raises(DataprepError, match="raw/data is a Delta table"):
        listing(files, "s3://bucket/raw/data/*.parquet", root="s3://bucket")


def test_a_file_of_a_table_is_read_if_it_is_named(listing):
    assert len(listing({LOGS["Delta"]: b"{}", "a.parquet": parquet()}, "raw/a.parquet").files) == 1


def test_a_table_beside_the_files_is_no_obstacle(listing):
    files = {f"t/{LOGS['Delta']}": b"{}", "a.parquet": parquet(), "metadata/a.txt": b""}
    assert len(listing(files, "raw/**/*.parquet").files) == 1


NAMED = {
    "a.parquet.gzip": parquet("gzip"),
    "a.parquet.gz": parquet("gzip"),
    "a.parquet.zst": parquet("zstd"),
    "a.parquet.snappy": parquet(),
    "a.parquet.lz4": parquet("lz4"),
    "a.parquet.br": parquet("brotli"),
    "a.snappy.parquet": parquet(),
    "a.gz.parquet": parquet("gzip"),
    "whole.parquet.gzip": gzip.compress(parquet()),
    "whole.parquet.zst": zstandard.compress(parquet()),
}


@pytest.mark.parametrize("name", NAMED)
def test_a_codec_in_the_name_may_be_inside_or_around_the_table(listing, name):
    assert texts_of(*listing({name: NAMED[name]}).files) == TEXTS


def test_a_table_inside_lz4_is_refused_with_advice(listing):
    (file,) = listing({"a.parquet.lz4": pa.compress(parquet(), "lz4", asbytes=True)}).files
    with pytest.raises(RefusedError, match="Unpack it first"):
        texts_of(file)


def test_a_file_that_was_refused_under_other_rules_is_read_again(project):
    project.put("a.parquet.gzip", NAMED["a.parquet.gzip"])
    project.build("web/raw")
    (task,) = (task for task in project.survey() if task.step.name == "web/tokens")
    task.cache.file("refused.json").write(b'{"format_version": 1, "reason": "not gzip"}')
    assert names(project.build("web").built) == ["web/tokens a.parquet.gzip"]

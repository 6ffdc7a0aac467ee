import pytest
from hypothesis import given
from hypothesis import strategies as st

from dataprep_assets.corpus.listing.files import list_inputs
from dataprep_assets.engine.model.partition_keys import partition_key
from dataprep_assets.errors import DataprepError
from dataprep_assets.storage.locate import locate

TREE = [
    "raw/a.jsonl",
    "raw/README.md",
    "raw/_SUCCESS",
    "raw/.a.jsonl.partial.jsonl",
    "raw/2024/b.jsonl.zst",
    "raw/2024/deep/c.parquet",
    "raw2/a.jsonl",
    "odd[1]/d.jsonl",
    "out/datasets/x/manifest.jsonl",
    "out/datasets/x/users.jsonl",
]


@pytest.fixture
def listing(tmp_path):
    base = locate(str(tmp_path / "my [project]"))
    for path in TREE:
        (base / path).write(b"", durable=False)
    return lambda *patterns: list_inputs(patterns, base.url, base / "out")


@pytest.mark.parametrize(
    ("patterns", "keys"),
    [
        (["raw"], ["2024/b.jsonl.zst", "2024/deep/c.parquet", "a.jsonl"]),
        (["raw/2024/"], ["b.jsonl.zst", "deep/c.parquet"]),
        (["raw/*"], ["a.jsonl"]),
        (["raw/**/*.jsonl*"], ["2024/b.jsonl.zst", "a.jsonl"]),
        (["raw/a.jsonl"], ["a.jsonl"]),
        (["raw/[ab].jsonl"], ["a.jsonl"]),
        (["raw/*.jsonl", "raw/a.jsonl"], ["a.jsonl"]),
        (["raw/a.jsonl", "raw2/a.jsonl"], ["raw/a.jsonl", "raw2/a.jsonl"]),
        (["out"], ["datasets/x/users.jsonl"]),
        (["odd[1]"], ["d.jsonl"]),
        (["**/[am]*.jsonl"], ["raw/a.jsonl", "raw2/a.jsonl"]),
    ],
)
def test_keys_are_paths_below_the_shared_prefix(listing, patterns, keys):
    assert [file.key for file in listing(*patterns).files] == keys


def test_other_files_are_skipped_and_named(listing):
    skipped = [file.name for file in listing("raw").skipped]
    assert skipped == [".a.jsonl.partial.jsonl", "README.md", "_SUCCESS"]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("rwa/*.jsonl", "does not exist"),
        ("raw/*.arrow", "matches no file in .*raw, which has .*README.md"),
        ("raw/README.md", r"only files that are skipped \(README.md\)"),
    ],
)
def test_each_pattern_must_match(listing, pattern, message):
    with pytest.raises(DataprepError, match=message):
        listing("raw", pattern)


NAMES = st.text(alphabet="a.,% 2C|\n/é\udc80", min_size=1, max_size=6)


@given(st.sets(NAMES | NAMES.map(lambda name: "x" * 150 + name + "y" * 150), max_size=30))
def test_keys_are_distinct_and_fit_dagsters_commands(paths):
    keys = {partition_key(path) for path in paths}
    assert len(keys) == len(paths)
    for key in keys:
        assert key == key.strip()
        assert len(key.encode()) <= 200
        assert not any(part in key for part in (",", "...", "\n", "|"))


def test_ordinary_names_are_their_own_keys():
    assert partition_key("2024/my données.jsonl") == "2024/my données.jsonl"
    assert partition_key("a,b.jsonl") == "a%2Cb.jsonl"

import tracemalloc

import pytest

from dataprep_assets.errors import DamagedError
from dataprep_assets.storage import checksums
from dataprep_assets.storage.line_blocks import ByteRange, block_of, ranges_for
from dataprep_assets.storage.locate import locate

BLOCKS = {b"aa": [1, 2], b"": [], b"bbb": [3, 9], b"c": [12, 10], b"dddd": [20]}


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (range(1, 3), b"aa"),
        (range(2, 4), b"aabbb"),
        (range(10, 11), b"c"),
        (range(13, 20), b""),
        (range(9, 99), b"bbbcdddd"),
    ],
)
def test_a_range_has_just_the_blocks_with_its_lines(tmp_path, lines, expected):
    (file := locate(str(tmp_path / "file"))).write(b"".join(BLOCKS))
    blocks = [block_of(len(data), own) for data, own in BLOCKS.items()]
    (found,) = ranges_for(file, blocks, [lines])
    assert found.open().read() == expected


def test_a_range_is_not_held_in_memory(tmp_path):
    (file := locate(str(tmp_path / "file"))).write((b"x" * 9999 + b"\n") * 6000)
    tracemalloc.start()
    with ByteRange(file, 10_000, 60_000_000).open() as stream:
        lines = sum(1 for _ in stream)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert lines == 5999
    assert peak < 20_000_000


def test_a_range_of_a_file_that_has_shrunk_is_damage(tmp_path):
    (file := locate(str(tmp_path / "file"))).write(b"abc")
    with pytest.raises(DamagedError, match="shorter"):
        ByteRange(file, 1, 5).open().read()


def test_a_large_file_on_s3_can_be_read_in_blocks_of_lines(s3):
    (file := locate("s3://bucket/file")).write(b"a\nb\nc\n")
    with checksums.CheckedFile(file, None).open() as stream:
        assert stream.readlines(3) == [b"a\n", b"b\n"]

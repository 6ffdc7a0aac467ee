import pytest

from dataprep_assets.storage.line_blocks import block_of, ranges_for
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

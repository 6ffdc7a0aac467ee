"""Facts about documents, written as Parquet and read back by their lines."""

import numpy as np
import pyarrow.parquet as pq
import pytest

from dataprep_assets.storage.checksums import CheckedFile, checksum_of
from dataprep_assets.storage.columns import ColumnFile, table_of, to_numpy, write_parquet
from dataprep_assets.storage.locate import locate

COLUMNS = {
    "line": np.array([1, 3, 4, 8, 9]),
    "flag": np.array([True, False, False, True, True]),
    "share": np.array([0.5, np.nan, 1, np.nan, 0], np.float32),
    "name": np.array(["a", "", "東京", "d", "e"], object),
}


@pytest.fixture
def stored(tmp_path):
    file, table = locate(str(tmp_path / "facts.parquet")), table_of(COLUMNS)
    write_parquet(file, [table[:2], table[2:]])
    return ColumnFile(CheckedFile(file, checksum_of(file)))


@pytest.mark.parametrize("name", COLUMNS)
def test_the_wanted_lines_come_back_with_their_values(stored, name):
    places, runs = zip(*stored.runs(np.array([2, 3, 8, 9])), strict=True)
    assert np.concatenate(places).tolist() == [1, 2, 3]
    values = np.concatenate([to_numpy(run.column(name)) for run in runs])
    np.testing.assert_array_equal(values, COLUMNS[name][[1, 3, 4]], strict=True)


def test_other_readers_get_null_for_a_share_of_nothing(stored):
    assert pq.read_table(stored.file.location.url)["share"].to_pylist() == [0.5, None, 1, None, 0]

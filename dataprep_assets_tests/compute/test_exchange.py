from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest

from dataprep_assets.compute.exchange import Limits, exchange
from dataprep_assets.storage.locate import locate


@dataclass
class Hashes:
    keys: np.ndarray

    def checksum(self):
        return sum(self.keys.tolist())

    def write(self, stream, order):
        stream.write(self.keys[order].tobytes())
        return np.full(len(order), 8)


class InThisProcess:
    def map(self, tasks, advance):
        return [task() for task in tasks]


def parse(data):
    return Hashes(np.frombuffer(data, np.uint64))


@pytest.mark.parametrize("fan_out", [2, 256])
def test_hashes_reach_the_bucket_of_their_top_bits(tmp_path, fan_out):
    hashes = np.random.default_rng(0).integers(1 << 64, size=1000, dtype=np.uint64)
    hashes[:3] = [0, (1 << 64) - 1, (1 << 64) - 1]
    loads = [partial(list, [Hashes(part)]) for part in np.split(hashes, 5)]
    edges, scratch = [top << 61 for top in range(9)], locate(str(tmp_path))
    done = exchange(loads, parse, edges, scratch, InThisProcess(), Limits(400, fan_out), None)
    received = [sorted(parse(b"".join(bucket.pieces())).keys.tolist()) for bucket in done.buckets]
    assert received == [sorted(h for h in hashes.tolist() if h >> 61 == top) for top in range(8)]

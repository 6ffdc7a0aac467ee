"""Divides a build's records among its shards."""

import math
from dataclasses import dataclass
from fractions import Fraction


@dataclass(frozen=True)
class Sharding:
    records: int
    per_shard: Fraction
    """A whole number gives equal shards and a short last one.

    A fraction gives shards whose sizes differ by at most one record.
    """

    @property
    def shards(self) -> int:
        return math.ceil(self.records / self.per_shard)

    def first_place(self, shard: int) -> int:
        return min(self.records, math.ceil(shard * self.per_shard))

    def places(self, shard: int) -> range:
        return range(self.first_place(shard), self.first_place(shard + 1))

    def shard_of(self, place: int) -> int:
        return place // self.per_shard

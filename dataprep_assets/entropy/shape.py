"""The byte model's sizes and vocabulary."""

from dataclasses import dataclass
from typing import Literal

Precision = Literal["auto", "float32", "bfloat16"]

BOS, EOS, FIRST_BYTE = 1, 2, 4
VOCABULARY = 260
CHUNK = 8192
"""A document is scored in independent chunks of this many tokens."""


@dataclass(frozen=True)
class Shape:
    dim: int
    layers: int
    heads: int
    kv_heads: int
    head_dim: int
    hidden: int
    """The width of the feed-forward layers."""
    window: int = 512
    """The number of positions that each position attends to, itself included."""
    rope_theta: float = 10_000.0
    norm_eps: float = 1e-5

    def __post_init__(self) -> None:
        if not all(isinstance(size, int | float) and size > 0 for size in vars(self).values()):
            raise ValueError(f"every size must be a positive number: {self}")
        if not all(isinstance(size, int) for size in list(vars(self).values())[:7]):
            raise ValueError(f"every size must be a whole number: {self}")
        if self.head_dim % 2 or self.heads % self.kv_heads:
            raise ValueError(f"the heads do not divide evenly: {self}")


def feed_forward_width(dim: int, multiplier: float | None = None, multiple_of: int = 256) -> int:
    width = int(8 * dim // 3 * (multiplier or 1))
    return -(-width // multiple_of) * multiple_of

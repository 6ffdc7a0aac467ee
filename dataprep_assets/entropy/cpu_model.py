"""The byte model for scoring on an x86 processor, with oneDNN's fused matrix products.

These are the operators that `torch.compile` would choose, and they need no compiler. On AMD's
processors with AVX-512 they are also twice as fast as PyTorch's usual matrix product. With AVX2
alone they are about 15% slower than the usual product, which is then used instead.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear, pad, silu

from dataprep_assets.entropy.attention import attention
from dataprep_assets.entropy.model import rotations
from dataprep_assets.entropy.shape import VOCABULARY, Shape

# oneDNN generates code for each number of rows that it meets. So rows are taken a tile at a time,
# and the last tile is rounded up to a multiple of a few rows.
_TILE_ROWS, _ROW_MULTIPLE = 512, 32
_TYPICAL_ROWS = 2048
"""oneDNN lays a matrix out for inputs with about this many rows."""


@cache
def is_supported() -> bool:
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return False
    # The operators are private to PyTorch, and some of its builds lack them.
    try:
        product = _FusedLinear.of(ones := torch.ones(16, 16), torch.float32)
        product.combined(ones, product(ones, "swish"), "mul")
    except (AttributeError, RuntimeError):
        return False
    return True


def has_bfloat16() -> bool:
    """Return whether the processor multiplies bfloat16 itself. Emulating that is slow."""
    return is_supported() and torch.cpu._is_avx512_bf16_supported()


def fusing_is_faster() -> bool:
    return torch.backends.cpu.get_cpu_capability() == "AVX512"


@dataclass(frozen=True)
class _FusedLinear:
    packed: Tensor

    @classmethod
    def of(cls, weight: Tensor, dtype: torch.dtype) -> "_FusedLinear":
        return cls(torch.ops.mkldnn._reorder_linear_weight(weight.to(dtype), _TYPICAL_ROWS))

    def __call__(self, x: Tensor, activation: str = "none") -> Any:
        return torch.ops.mkldnn._linear_pointwise(x, self.packed, None, activation, [], "")

    def combined(self, x: Tensor, other: Tensor, how: str) -> Any:
        """Return the product, with `other` added or multiplied in."""
        if other.dtype != x.dtype:
            return getattr(other, how)(self(x))
        return torch.ops.mkldnn._linear_pointwise.binary(x, other, self.packed, None, how)


@dataclass(frozen=True)
class _PlainLinear:
    weight: Tensor

    def __call__(self, x: Tensor, activation: str = "none") -> Tensor:
        product = linear(x, self.weight)
        return silu(product, inplace=True) if activation == "swish" else product

    def combined(self, x: Tensor, other: Tensor, how: str) -> Tensor:
        """Return the product, with `other` added or multiplied in."""
        return torch.addmm(other, x, self.weight.T) if how == "add" else self(x).mul_(other)


_Linear = _FusedLinear | _PlainLinear


def _linear_of(weight: Tensor, dtype: torch.dtype) -> _Linear:
    if dtype == torch.float32 and not fusing_is_faster():
        return _PlainLinear(weight)
    return _FusedLinear.of(weight, dtype)


@dataclass(frozen=True)
class _Layer:
    qkv: _Linear
    out: _Linear
    gate: _Linear
    up: _Linear
    down: _Linear


class CpuModel:
    """Only the matrix products and attention use `dtype`. The residual stream stays in float32."""

    def __init__(self, shape: Shape, weights: Mapping[str, Tensor], dtype: torch.dtype) -> None:
        """Prepare the matrices for the products. The given weights are not kept."""

        def matrix(*names: str) -> Tensor:
            return torch.cat([weights[f"{name}.weight"] for name in names]).float()

        def after_norm(norm: str, *names: str) -> Tensor:
            """Return some matrices as one, with the weights of the norm before them folded in."""
            return matrix(*names) * matrix(norm)

        def qkv(at: str) -> Tensor:
            return after_norm(f"{at}attention_norm", *(f"{at}attention.w{one}" for one in "qkv"))

        def layer(at: str) -> _Layer:
            matrices = [
                qkv(at),
                matrix(f"{at}attention.wo"),
                after_norm(f"{at}ffn_norm", f"{at}feed_forward.w1"),
                after_norm(f"{at}ffn_norm", f"{at}feed_forward.w3"),
                matrix(f"{at}feed_forward.w2"),
            ]
            return _Layer(*(_linear_of(one, dtype) for one in matrices))

        self.shape, self.dtype = shape, dtype
        self._embeddings = matrix("tok_embeddings")
        # The first layer's queries, keys and values depend on the token alone.
        self._first_qkv = self._normed(self._embeddings, torch.float32) @ qkv("layers.0.").T
        self._layers = [layer(f"layers.{number}.") for number in range(shape.layers)]
        self._output = _linear_of(after_norm("norm", "output"), torch.float32)

    def _normed(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        squares = torch.linalg.vector_norm(x, dim=1, keepdim=True).square_()
        scale: Tensor = squares.div_(self.shape.dim).add_(self.shape.norm_eps).rsqrt_()
        return (x * scale).to(dtype)

    def logits(self, tokens: Tensor, positions: Tensor, lengths: Sequence[int]) -> Tensor:
        shape, count, dtype = self.shape, len(tokens), self.dtype
        spare = -count % _ROW_MULTIPLE
        tokens, positions = pad(tokens, (0, spare)), pad(positions, (0, spare))
        x = self._embeddings.index_select(0, tokens)
        attend = attention([*lengths, spare], shape.window, x.new_empty(0, dtype=dtype))
        turns, qkv = rotations(positions, shape), self._first_qkv.index_select(0, tokens)
        logits = x.new_empty(len(x), VOCABULARY)
        for layer, following in zip(self._layers, [*self._layers[1:], None], strict=True):
            attended = attend(*self._heads(qkv, turns)).flatten(1)
            for tile in (slice(at, at + _TILE_ROWS) for at in range(0, len(x), _TILE_ROWS)):
                done = self._after_attention(layer, x[tile], attended[tile])
                if following:
                    x[tile], qkv[tile] = done, following.qkv(self._normed(done, dtype))
                else:
                    logits[tile] = self._output(self._normed(done, torch.float32))
        return logits[:count]

    def _heads(self, qkv: Tensor, turns: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the queries, keys and values, with RoPE applied in place."""
        heads, kv_heads = self.shape.heads, self.shape.kv_heads
        qkv = qkv.unflatten(1, (-1, self.shape.head_dim))
        torch.view_as_complex(qkv[:, : heads + kv_heads].unflatten(-1, (-1, 2))).mul_(turns)
        q, k, v = qkv.to(self.dtype).split([heads, kv_heads, kv_heads], 1)
        if kv_heads != heads:
            k, v = (one.repeat_interleave(heads // kv_heads, 1) for one in (k, v))
        return q, k, v

    def _after_attention(self, layer: _Layer, x: Tensor, attended: Tensor) -> Any:
        x = layer.out.combined(attended, x, "add")
        normed = self._normed(x, self.dtype)
        gated = layer.up.combined(normed, layer.gate(normed, "swish"), "mul")
        return layer.down.combined(gated, x, "add")

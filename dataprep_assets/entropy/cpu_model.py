"""The byte model for scoring on an x86 processor, with oneDNN's fused matrix products.

These are the operators that `torch.compile` would choose, and they need no compiler. On AMD's
processors they are also twice as fast as PyTorch's usual matrix product.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from dataprep_assets.entropy.attention import attention
from dataprep_assets.entropy.model import ByteModel, rotations
from dataprep_assets.entropy.shape import VOCABULARY

# oneDNN generates code for each number of rows that it meets. So rows are taken a tile at a time,
# and the last tile is rounded up.
_TILE_ROWS, _ROWS = 512, 32


def is_supported() -> bool:
    is_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return is_x86 and torch.backends.mkldnn.is_available()


def has_bfloat16() -> bool:
    """Return whether the processor multiplies bfloat16 itself. Emulating that is slow."""
    return is_supported() and torch.cpu._is_avx512_bf16_supported()


@dataclass(frozen=True)
class _Linear:
    packed: Tensor

    @classmethod
    def of(cls, weight: Tensor, dtype: torch.dtype) -> "_Linear":
        return cls(torch.ops.mkldnn._reorder_linear_weight(weight.to(dtype), 2048))

    def __call__(self, x: Tensor, activation: str = "none") -> Any:
        return torch.ops.mkldnn._linear_pointwise(x, self.packed, None, activation, [], "")

    def combined(self, x: Tensor, other: Tensor, how: str) -> Any:
        """Return the product, with `other` added or multiplied in."""
        if other.dtype != x.dtype:
            return getattr(other, how)(self(x))
        return torch.ops.mkldnn._linear_pointwise.binary(x, other, self.packed, None, how)


@dataclass(frozen=True)
class _Layer:
    qkv: _Linear
    out: _Linear
    gate: _Linear
    up: _Linear
    down: _Linear


@dataclass(frozen=True)
class CpuModel(ByteModel):
    """Only the matrix products and attention use `dtype`. The residual stream stays in float32."""

    dtype: torch.dtype = torch.float32

    def _after_norm(self, norm: str, *names: str) -> Tensor:
        """Return some matrices as one, with the weights of the norm before them folded in."""
        joined = torch.cat([self.weights[f"{name}.weight"] for name in names])
        return joined * self.weights[f"{norm}.weight"]

    def _qkv(self, at: str) -> Tensor:
        return self._after_norm(f"{at}attention_norm", *(f"{at}attention.w{one}" for one in "qkv"))

    @cached_property
    def _layers(self) -> list[_Layer]:
        def layer(at: str) -> _Layer:
            matrices = [
                self._qkv(at),
                self.weights[f"{at}attention.wo.weight"],
                self._after_norm(f"{at}ffn_norm", f"{at}feed_forward.w1"),
                self._after_norm(f"{at}ffn_norm", f"{at}feed_forward.w3"),
                self.weights[f"{at}feed_forward.w2.weight"],
            ]
            return _Layer(*(_Linear.of(matrix, self.dtype) for matrix in matrices))

        return [layer(f"layers.{number}.") for number in range(self.shape.layers)]

    @cached_property
    def _first_qkv(self) -> Tensor:
        """The first layer's queries, keys and values depend on the token alone."""
        normed = self._normed(self.weights["tok_embeddings.weight"], torch.float32)
        return normed @ self._qkv("layers.0.").T

    @cached_property
    def _output(self) -> _Linear:
        return _Linear.of(self._after_norm("norm", "output"), torch.float32)

    def _normed(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        squares = torch.linalg.vector_norm(x, dim=1, keepdim=True).square_()
        scale: Tensor = squares.div_(self.shape.dim).add_(self.shape.norm_eps).rsqrt_()
        return (x * scale).to(dtype)

    def logits(self, tokens: Tensor, positions: Tensor, lengths: Sequence[int]) -> Tensor:
        shape, count, dtype = self.shape, len(tokens), self.dtype
        spare = -count % _ROWS
        tokens, positions = pad(tokens, (0, spare)), pad(positions, (0, spare))
        x = self.weights["tok_embeddings.weight"].index_select(0, tokens)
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

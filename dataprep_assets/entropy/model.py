"""BLT's entropy model: a bias-free, pre-norm decoder over bytes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import embedding, linear, rms_norm, silu

from dataprep_assets.entropy.attention import attention
from dataprep_assets.entropy.shape import VOCABULARY, Shape


def weight_shapes(shape: Shape) -> dict[str, tuple[int, ...]]:
    """Return the shape of every weight tensor, under BLT's name for it."""
    dim, hidden = shape.dim, shape.hidden
    queries, keys = shape.heads * shape.head_dim, shape.kv_heads * shape.head_dim
    layer = {
        "attention_norm": (dim,),
        "attention.wq": (queries, dim),
        "attention.wk": (keys, dim),
        "attention.wv": (keys, dim),
        "attention.wo": (dim, queries),
        "ffn_norm": (dim,),
        "feed_forward.w1": (hidden, dim),
        "feed_forward.w3": (hidden, dim),
        "feed_forward.w2": (dim, hidden),
    }
    sizes = {"tok_embeddings": (VOCABULARY, dim), "norm": (dim,), "output": (VOCABULARY, dim)}
    sizes |= {f"layers.{n}.{name}": layer[name] for n in range(shape.layers) for name in layer}
    return {f"{name}.weight": size for name, size in sizes.items()}


@dataclass(frozen=True)
class ByteModel:
    shape: Shape
    weights: Mapping[str, Tensor]
    """The tensors by BLT's names, on one device. The layers' matrices may have a smaller dtype."""

    def logits(self, tokens: Tensor, positions: Tensor, lengths: Sequence[int]) -> Tensor:
        """Return the logits of chunks packed end to end. `positions` restart in each chunk."""
        shape, table = self.shape, self.weights["tok_embeddings.weight"]
        attend = attention(lengths, shape.window, table)
        turns = _rotations(positions, shape)
        x = embedding(tokens, table)
        for number in range(shape.layers):
            prefix = f"layers.{number}."
            layer = {
                name.removeprefix(prefix).removesuffix(".weight"): weight
                for name, weight in self.weights.items()
                if name.startswith(prefix)
            }
            attended = attend(*_before_attention(x, turns, layer, shape))
            x = _after_attention(x, attended, layer, shape)
        return linear(_norm(x, self.weights["norm.weight"], shape), self.weights["output.weight"])


def _rotations(positions: Tensor, shape: Shape) -> Tensor:
    """Return RoPE's rotation of each pair of a head at each position, as complex numbers."""
    steps = torch.arange(0, shape.head_dim, 2, device=positions.device) / shape.head_dim
    angles = positions[:, None, None] * shape.rope_theta**-steps
    return torch.complex(angles.cos(), angles.sin())


def _before_attention(
    x: Tensor, turns: Tensor, layer: Mapping[str, Tensor], shape: Shape
) -> tuple[Tensor, Tensor, Tensor]:
    normed = _norm(x, layer["attention_norm"], shape).to(layer["attention.wq"].dtype)
    q, k, v = (
        linear(normed, layer[f"attention.{name}"]).unflatten(1, (-1, shape.head_dim))
        for name in ("wq", "wk", "wv")
    )
    q, k = _apply_rope(q, turns), _apply_rope(k, turns)
    if shape.kv_heads != shape.heads:
        k, v = (tensor.repeat_interleave(shape.heads // shape.kv_heads, 1) for tensor in (k, v))
    return q, k, v


def _after_attention(
    x: Tensor, attended: Tensor, layer: Mapping[str, Tensor], shape: Shape
) -> Tensor:
    x = _add_product(x, attended.flatten(1), layer["attention.wo"])
    normed = _norm(x, layer["ffn_norm"], shape).to(attended.dtype)
    gated = silu(linear(normed, layer["feed_forward.w1"]), inplace=True)
    gated *= linear(normed, layer["feed_forward.w3"])
    return _add_product(x, gated, layer["feed_forward.w2"])


def _add_product(residual: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    if residual.dtype == weight.dtype:
        return torch.addmm(residual, x, weight.T)
    return residual + linear(x, weight)


def _norm(x: Tensor, weight: Tensor, shape: Shape) -> Tensor:
    return rms_norm(x, [shape.dim], weight, shape.norm_eps)


def _apply_rope(x: Tensor, turns: Tensor) -> Tensor:
    """Apply RoPE in float32. BLT rotates adjacent pairs, where most models pair the two halves."""
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * turns).flatten(-2).to(x.dtype)

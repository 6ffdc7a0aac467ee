"""Windowed causal attention over chunks that are packed end to end, with no padding."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

Attend = Callable[[Tensor, Tensor, Tensor], Tensor]
"""Takes queries, keys and values. They and the result are each [tokens, heads, head_dim]."""

_BAND, _NARROW_BAND = 64, 32


def attention(lengths: Sequence[int], window: int, like: Tensor) -> Attend:
    """Return the fastest attention function for the device and dtype of `like`."""
    bounds = [0, *accumulate(lengths)]
    if like.is_cuda and like.dtype == torch.bfloat16:
        return _fused(bounds, max(lengths), window, like.device)
    return lambda q, k, v: _banded(q, k, v, bounds, window)


def _fused(bounds: list[int], longest: int, window: int, device: torch.device) -> Attend:
    from torch.nn.attention.varlen import varlen_attn

    starts = torch.tensor(bounds, dtype=torch.int32).pin_memory().to(device, non_blocking=True)

    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        result = varlen_attn(q, k, v, starts, starts, longest, longest, window_size=(window - 1, 0))
        assert isinstance(result, Tensor)
        return result

    return attend


def _banded(q: Tensor, k: Tensor, v: Tensor, bounds: list[int], window: int) -> Tensor:
    """Attend a band of queries at a time, each over only the keys that its windows cover."""
    bands: list[Tensor] = []
    for start, stop in pairwise(bounds):
        # Only queries whose windows are whole can be batched. Training batches none, since the
        # gradient of overlapping views is slow.
        first = min(stop, start + -(-(window - 1) // _BAND) * _BAND)
        batched = range(first, first if q.requires_grad else stop - (stop - first) % _NARROW_BAND)
        bands += _one_by_one(q, k, v, start, range(start, batched.start), window)
        if batched:
            bands.append(_all_at_once(q, k, v, batched, window))
        bands += _one_by_one(q, k, v, start, range(batched.stop, stop), window)
    return torch.cat(bands)


def _one_by_one(
    q: Tensor, k: Tensor, v: Tensor, start: int, queries: range, window: int
) -> Iterator[Tensor]:
    """Yield the bands of some queries, in a chunk that begins at `start`."""
    q, k, v = (tensor.transpose(0, 1).unsqueeze(0) for tensor in (q, k, v))
    mask = _band_mask(window, q.dtype, q.device)
    for first in queries[::_BAND]:
        last, reach = min(queries.stop, first + _BAND), first - window + 1
        keys = slice(max(start, reach), last)
        allowed = mask[: last - first, keys.start - reach : last - reach]
        band = (q[:, :, first:last], k[:, :, keys], v[:, :, keys])
        yield scaled_dot_product_attention(*band, attn_mask=allowed)[0].transpose(0, 1)


def _all_at_once(q: Tensor, k: Tensor, v: Tensor, queries: range, window: int) -> Tensor:
    """Attend narrow bands as one batch, over overlapping views of the keys and values."""
    keys, width = slice(queries.start - window + 1, queries.stop), _NARROW_BAND + window - 1
    k, v = (tensor[keys].unfold(0, width, _NARROW_BAND).transpose(2, 3) for tensor in (k, v))
    q = q[queries.start : queries.stop].unflatten(0, (-1, _NARROW_BAND)).transpose(1, 2)
    allowed = _band_mask(window, q.dtype, q.device)[:_NARROW_BAND, :width]
    return scaled_dot_product_attention(q, k, v, attn_mask=allowed).transpose(1, 2).flatten(0, 1)


@lru_cache(maxsize=4)
@torch.inference_mode(False)  # Training may get the mask that scoring has made.
def _band_mask(window: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    ahead = torch.arange(_BAND + window - 1) - torch.arange(_BAND)[:, None]
    return torch.where((ahead >= 0) & (ahead < window), 0.0, -torch.inf).to(device, dtype)

"""Windowed causal attention over chunks that are packed end to end, with no padding."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

Attend = Callable[[Tensor, Tensor, Tensor], Tensor]
"""Takes queries, keys and values. They and the result are each [tokens, heads, head_dim]."""

_BAND = 64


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
    q, k, v = (one.transpose(0, 1).unsqueeze(0) for one in (q, k, v))
    mask = _band_mask(window, q.dtype, q.device)
    bands = []
    for start, stop in pairwise(bounds):
        for first in range(start, stop, _BAND):
            last, reach = min(stop, first + _BAND), first - window + 1
            keys = slice(max(start, reach), last)
            allowed = mask[: last - first, keys.start - reach : last - reach]
            band = (q[:, :, first:last], k[:, :, keys], v[:, :, keys])
            bands.append(scaled_dot_product_attention(*band, attn_mask=allowed))
    return torch.cat([band[0].transpose(0, 1) for band in bands])


@lru_cache(maxsize=4)
def _band_mask(window: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    ahead = torch.arange(_BAND + window - 1) - torch.arange(_BAND)[:, None]
    return torch.where((ahead >= 0) & (ahead < window), 0.0, -torch.inf).to(device, dtype)

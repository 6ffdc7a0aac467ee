"""XXH64 as its specification has it, for kernels, which cannot call the xxhash package."""

from typing import Any

import numpy as np

from dataprep_assets.clean.kernels.compiled import helper, inlined
from dataprep_assets.clean.kernels.texts import Array

_U = np.uint64
_P1, _P2, _P3 = _U(0x9E3779B185EBCA87), _U(0xC2B2AE3D27D4EB4F), _U(0x165667B19E3779F9)
_P4, _P5 = _U(0x85EBCA77C2B2AE63), _U(0x27D4EB2F165667C5)


@inlined
def _rotated(value: Any, bits: int) -> Any:
    return value << _U(bits) | value >> _U(64 - bits)


@inlined
def _read(data: Array, at: int, size: int) -> Any:
    """Read a little-endian number. The compiler makes one load of this."""
    value = _U(0)
    for byte in range(size):
        value |= _U(data[_U(at + byte)]) << _U(8 * byte)
    return value


@inlined
def _round(state: Any, lane: Any) -> Any:
    return _rotated(state + lane * _P2, 31) * _P1


@helper
def xxh64(data: Array, at: int, end: int, seed: Any) -> Any:
    length, value = end - at, seed + _P5
    if length >= 32:
        a, b, c, d = seed + _P1 + _P2, seed + _P2, seed, seed - _P1
        while at + 32 <= end:
            a, b = _round(a, _read(data, at, 8)), _round(b, _read(data, at + 8, 8))
            c, d = _round(c, _read(data, at + 16, 8)), _round(d, _read(data, at + 24, 8))
            at += 32
        value = _rotated(a, 1) + _rotated(b, 7) + _rotated(c, 12) + _rotated(d, 18)
        for lane in (a, b, c, d):
            value = (value ^ _round(_U(0), lane)) * _P1 + _P4
    value += _U(length)
    while at + 8 <= end:
        value, at = _rotated(value ^ _round(_U(0), _read(data, at, 8)), 27) * _P1 + _P4, at + 8
    if at + 4 <= end:
        value, at = _rotated(value ^ _read(data, at, 4) * _P1, 23) * _P2 + _P3, at + 4
    while at < end:
        value, at = _rotated(value ^ _read(data, at, 1) * _P5, 11) * _P1, at + 1
    value = (value ^ value >> _U(33)) * _P2
    value = (value ^ value >> _U(29)) * _P3
    return value ^ value >> _U(32)

"""Two loops in explicit vector instructions, which LLVM does not find by itself.

It vectorizes no search, and would add a row of 16 numbers one by one.
"""

from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from dataprep_assets.clean.kernels.compiled import inlined
from dataprep_assets.clean.kernels.texts import Array

_LANES = 8
_LINE_BREAKS = ((0x0A, 0x1E), (0x85, 0x85), (0x2028, 0x2029))
"""Ranges that hold every character at which `str.splitlines` splits."""


def _lanes_at(context: Any, builder: Any, kind: Any, array: Any, start: Any) -> Any:
    """Return a pointer to a vector of a contiguous array's elements."""
    assert kind.layout == "C"
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [start])
    vector = ir.VectorType(context.get_value_type(kind.dtype), _LANES)
    return builder.bitcast(first, vector.as_pointer())


def _typed_addition(context: Any, total: Any, column: Any, rows: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target = _lanes_at(context, builder, total, *values[:2])
        source = _lanes_at(context, builder, rows, *values[2:])
        added = builder.fadd(builder.load(target, align=4), builder.load(source, align=4))
        builder.store(added, target, align=4)

    assert total.dtype == rows.dtype == types.float32
    return types.void(total, types.int64, rows, types.int64), generate


def _typed_search(context: Any, points: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = builder.load(_lanes_at(context, builder, points, *values), align=4)

        def is_within(low: int, high: int) -> Any:
            offsets = builder.sub(lanes, lanes.type([low] * _LANES))
            return builder.icmp_unsigned("<=", offsets, lanes.type([high - low] * _LANES))

        matches = reduce(builder.or_, (is_within(*ends) for ends in _LINE_BREAKS))
        first = builder.cttz(builder.bitcast(matches, ir.IntType(_LANES)), ir.IntType(1)(0))
        return builder.zext(first, ir.IntType(64))

    assert points.dtype == types.uint32
    return types.int64(points, types.int64), generate


_add_lanes: Any = intrinsic(_typed_addition)
_lanes_before_line_break: Any = intrinsic(_typed_search)


@inlined
def next_line_break(points: Array, at: int, end: int) -> int:
    """Skip characters that end no line. The last few before `end` are left to the caller."""
    while at + _LANES <= end:
        skipped = _lanes_before_line_break(points, at)
        if skipped < _LANES:
            return int(at + skipped)
        at += _LANES
    return at


@inlined
def add_row(rows: Array, row: Any, total: Array) -> None:
    width = len(total)
    # The bounds of the last number are those of the whole row, so they are checked when fuzzing.
    last = total[np.uint64(width - 1)] + rows[np.uint64(row), np.uint64(width - 1)]
    whole = width - width % _LANES
    for column in range(0, whole, _LANES):
        _add_lanes(total, column, rows, np.int64(row) * width + column)
    for column in range(whole, width - 1):
        total[np.uint64(column)] += rows[np.uint64(row), np.uint64(column)]
    if whole < width:
        total[np.uint64(width - 1)] = last

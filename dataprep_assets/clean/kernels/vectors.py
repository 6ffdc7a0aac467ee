"""Adds rows of single-precision numbers eight at a time.

LLVM vectorizes a loop of unknown length only in steps of 32, so it would add a row of 16 numbers
one by one, at a third of the speed.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from dataprep_assets.clean.kernels.compiled import inlined
from dataprep_assets.clean.kernels.texts import Array

_LANES = 8


def _typed_addition(context: Any, total: Any, column: Any, rows: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = ir.VectorType(ir.FloatType(), _LANES)

        def pointer(argument: int) -> Any:
            array = context.make_array(signature.args[argument])(context, builder, values[argument])
            return builder.bitcast(
                builder.gep(array.data, [values[argument + 1]]), vector.as_pointer()
            )

        target, source = pointer(0), pointer(2)
        added = builder.fadd(builder.load(target, align=4), builder.load(source, align=4))
        builder.store(added, target, align=4)

    assert all(one.dtype == types.float32 and one.layout == "C" for one in (total, rows))
    return types.void(total, types.int64, rows, types.int64), generate


_add_lanes: Any = intrinsic(_typed_addition)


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

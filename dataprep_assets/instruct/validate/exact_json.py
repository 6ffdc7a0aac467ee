"""Writes JSON whose numbers Hugging Face's `datasets` reads back exactly.

That library decodes a JSON column with pandas' parser, which multiplies a number's digits by a
power of ten. So it reads 0.3 as 0.30000000000000004, but 0.30 as 0.3. A trainer would write the
wrong number into a tool call. Each number gets a spelling that is right for this and any parser.
"""

import json
import math
from decimal import Decimal
from typing import Any

from dataprep_assets.instruct.findings import FaultError, quoted

_MAX_DECIMALS, _MAX_DIGITS = 15, 18


def exact_json(value: Any) -> str:
    """Return a value as JSON. Raise FaultError for a number that the library cannot load."""
    if isinstance(value, dict):
        items = (f"{exact_json(str(key))}: {exact_json(item)}" for key, item in value.items())
        return f"{{{', '.join(items)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(exact_json, value))}]"
    if isinstance(value, float) and math.isfinite(value):
        return _spelling(value)
    if isinstance(value, int) and not -(1 << 63) <= value < 1 << 64:
        problem = f"it has the number {quoted(value)}, which Hugging Face's datasets cannot load"
        raise FaultError("tokenization", "number_too_large", problem)
    return json.dumps(value, ensure_ascii=False, default=str)


def _spelling(number: float) -> str:
    sign, digits, exponent = Decimal(repr(number)).as_tuple()
    assert isinstance(exponent, int)
    size, minus, significant = abs(number), "-" * sign, "".join(map(str, digits))
    if "e" not in repr(number):
        whole, _, fraction = repr(size).partition(".")
        for decimals in range(len(fraction), _MAX_DECIMALS + 1):
            padded = fraction.ljust(decimals, "0")
            if int(whole) + int(padded) * float(f"1e-{decimals}") == size:
                return f"{minus}{whole}.{padded}"
    for zeros in range(_MAX_DIGITS - len(significant) + 1):
        padded = significant + "0" * zeros
        if int(padded) * 10.0 ** (exponent - zeros) == size:
            return f"{minus}{padded}e{exponent - zeros}"
    return repr(number)

"""The rule that leaves out a sample, or a pair with a side, that is longer than `seq_len`."""

from functools import partial

from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.errors import RefusedError
from dataprep_assets.mixture.parts import Part, Totals
from dataprep_assets.mixture.rules.base import Rule, RuleInputs

TOO_LONG = "too_long"


class LengthRule(Rule):
    setting = "seq_len"

    def __init__(self, seq_len: int) -> None:
        self.labels, self._seq_len = {TOO_LONG: f"Longer than seq_len, {seq_len:,}"}, seq_len

    def named_values(self) -> NamedValues:
        return {"seq_len": self._seq_len}

    def apply(self, parts: list[Part], inputs: RuleInputs) -> list[Part]:
        results = inputs.space.pool.map([partial(_without, part, self._seq_len) for part in parts])
        parts = [part for part, _ in results]
        shortest = [size for _, size in results if size]
        if shortest and not Totals.of(parts).size(None).documents:
            raise RefusedError(
                f"no row fits seq_len {self._seq_len:,}: the shortest has {min(shortest):,} "
                "tokens. Raise it."
            )
        return parts


def _without(part: Part, seq_len: int) -> tuple[Part, int | None]:
    """Return the part without its rows that are too long, and the size of the shortest of those."""
    sizes = part["longest"]
    too_long = (sizes > seq_len) & (part["codes"] == 0)
    return part.without(too_long, TOO_LONG), int(sizes[too_long].min()) if too_long.any() else None

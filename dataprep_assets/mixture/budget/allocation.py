"""Divides a dataset's budget among its sources. All arithmetic is exact."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction

from dataprep_assets.errors import RefusedError
from dataprep_assets.mixture.accounts import UNSELECTED, Size, SourceAccount
from dataprep_assets.project.datasets import DatasetSettings


@dataclass(frozen=True)
class Allocation:
    unit: str
    """What the amounts below count: `documents` or `tokens`."""
    sizes: dict[str, int]
    limits: dict[str, int]
    """The most that each source can give, with as many repeats as `max_epochs` allows."""
    targets: dict[str, int]

    @property
    def total(self) -> int:
        """Return how much can be taken, or -1 if a source is short."""
        is_short = any(target > self.limits[name] for name, target in self.targets.items())
        return -1 if is_short else sum(self.targets.values())

    def require_feasible(self, lost: Callable[[str], str] = lambda source: "") -> None:
        """Raise if a source is short. `lost` says in a clause what the rules took from a source."""
        sizes, limits, targets = self.sizes, self.limits, self.targets
        short = [name for name, target in targets.items() if target > limits[name]]
        if not short:
            return
        faults = [
            f"{name} is {targets[name] - limits[name]:,} {self.unit} short: its share is "
            f"{targets[name]:,}, and it has {sizes[name]:,}"
            + (f", or {limits[name]:,} with repeats" if limits[name] > sizes[name] else "")
            + lost(name)
            for name in short
        ]
        relax = ", relax those rules" if any(map(lost, short)) else ""
        advice = f"Lower keep, change the weights{relax} or add data."
        if all(sizes[name] for name in short):
            epochs = max(-(-100 * targets[name] // sizes[name]) for name in short) / 100
            advice += f" Or repeat documents, with max_epochs: {epochs:.12g}."
        raise RefusedError(f"{'; '.join(faults)}. {advice}")


def allocate(
    settings: DatasetSettings,
    available: Mapping[str, Size],
    lost: Callable[[str], str] = lambda source: "",
) -> Allocation:
    """Give each source a target: priority sources first, and the others by weight or by size."""
    keep, sources = settings.keep, settings.sources
    unit = unit_of(settings)
    sizes: dict[str, int] = {name: getattr(available[name], unit) for name in sources}
    limits = {
        name: math.floor(sizes[name] * _exact(source.max_epochs or settings.max_epochs))
        for name, source in sources.items()
    }
    priority = {name: sizes[name] for name, source in sources.items() if source.priority}
    others = {name: sizes[name] for name in sources if name not in priority}
    weights = {
        n: _exact(source.weight) for n, source in sources.items() if source.weight is not None
    }
    if keep:
        budget = keep.tokens or keep.documents or _share_of(keep.fraction or 0, sum(sizes.values()))
        rest = budget - sum(priority.values())
        if rest <= 0 or not (weights or any(others.values())):
            targets = dict.fromkeys(others, 0) | apportion(budget, priority or others)
        else:
            targets = priority | apportion(rest, weights or others)
    elif weights:
        if empty := [name for name, weight in weights.items() if weight and not sizes[name]]:
            raise RefusedError(
                f"{empty[0]} has a weight, but no documents{lost(empty[0])}. "
                "Add data, or remove it."
            )
        scale = min(limits[name] / weight for name, weight in weights.items() if weight)
        targets = priority | {name: math.floor(scale * weight) for name, weight in weights.items()}
    else:
        targets = sizes
    return Allocation(unit, sizes, limits, {name: targets[name] for name in sources})


def limiting_sources(settings: DatasetSettings, accounts: Mapping[str, SourceAccount]) -> list[str]:
    """Return the sources that run out first in a mix which has weights and no `keep`."""
    used_up = [
        name
        for name, source in settings.sources.items()
        if source.weight and not accounts[name].left_out.get(UNSELECTED, Size()).documents
    ]
    if settings.keep or not used_up:
        return []
    # With max_epochs, a source can give all its documents and still have repeats to spare.
    allocation = allocate(settings, {name: own.available for name, own in accounts.items()})
    exhausted = [name for name in used_up if allocation.targets[name] == allocation.limits[name]]
    # The accounts do not say how large `repeat` has made a source.
    return used_up if settings.repeats() else exhausted


def unit_of(settings: DatasetSettings) -> str:
    return "documents" if settings.keep and not settings.keep.tokens else "tokens"


def apportion(total: int, weights: Mapping[str, Fraction | int]) -> dict[str, int]:
    """Divide by Sainte-Laguë: unlike largest remainders, a larger total never shrinks a share."""
    if not any(weights.values()):
        weights = dict.fromkeys(weights, 1)
    whole = sum(weights.values())
    # The method gives each name at least this much, so few units are left to hand out one by one.
    shares = {
        name: max(0, total - len(weights)) * weight // whole for name, weight in weights.items()
    }
    for _ in range(total - sum(shares.values())):
        shares[max(shares, key=lambda name: Fraction(weights[name], 2 * shares[name] + 1))] += 1
    return shares


def _exact(number: float) -> Fraction:
    """Return a number as it was written in decimal, so that 0.1 is exactly a tenth."""
    return Fraction(str(number))


def _share_of(fraction: float, whole: int) -> int:
    return math.floor(_exact(fraction) * whole + Fraction(1, 2))

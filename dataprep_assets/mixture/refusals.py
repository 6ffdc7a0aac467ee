"""Refuses a dataset of which the rules leave nothing, and names the rule."""

from collections.abc import Sequence

from dataprep_assets.clean.thresholds import FILTERED
from dataprep_assets.errors import RefusedError
from dataprep_assets.mixture.filtered import Funnels, costliest
from dataprep_assets.mixture.parts import Totals
from dataprep_assets.mixture.tables import FilteredPart
from dataprep_assets.mixture.used import USED
from dataprep_assets.mixture.where import WHERE, WHERE_NULL
from dataprep_assets.project.datasets import DatasetSettings


def require_documents(
    settings: DatasetSettings, totals: Totals, funnels: Funnels, after_rules: Sequence[FilteredPart]
) -> None:
    usable, used, false, null = (
        totals.size(reason).documents for reason in (None, USED, WHERE, WHERE_NULL)
    )
    worst = costliest((stage for stages in funnels.values() for stage in stages), 5)
    if worst and totals.size(FILTERED).documents == after_rules[-1].part.stop:
        rules = "; ".join(f"{one.lost.documents:,} by {one.rule}" for one in worst)
        raise RefusedError(f"no document is left, since cleaning drops them all: {rules}.")
    too_long = [one.shortest_too_long for one in after_rules if one.shortest_too_long]
    if too_long and not usable and not used:
        raise RefusedError(
            f"no row fits seq_len {settings.seq_len:,}: the shortest has {min(too_long):,} tokens. "
            "Raise it."
        )
    if false + null and not usable and not settings.after:
        raise RefusedError(
            f"no document is left, since where is false for {false:,} and null for {null:,}."
        )
    if used and not any(totals.for_training(name).documents for name in settings.sources):
        raise RefusedError(
            f"no document is left after {' and '.join(settings.after)}, with {used:,} taken or "
            "held out already. Leave some with a budget there (keep), or add other sources here."
        )

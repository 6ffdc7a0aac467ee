"""Refuses a dataset of which the rules leave nothing, and names the rule."""

from collections.abc import Sequence

from dataprep_assets.clean.thresholds import FILTERED
from dataprep_assets.dedup.exact import DUPLICATE
from dataprep_assets.dedup.near import NEAR_DUPLICATE
from dataprep_assets.errors import RefusedError
from dataprep_assets.mixture.filtered import Funnels, costliest
from dataprep_assets.mixture.parts import Totals
from dataprep_assets.mixture.rules.after import USED
from dataprep_assets.mixture.rules.where import WHERE, WHERE_NULL
from dataprep_assets.mixture.tables import TOO_LONG, FilteredPart
from dataprep_assets.project.datasets import DatasetSettings

_CAUSES = {
    WHERE: "where",
    WHERE_NULL: "where, which is null if a record lacks the field",
    FILTERED: "cleaning",
    USED: "after",
    DUPLICATE: "dedup",
    NEAR_DUPLICATE: "near-dedup",
    TOO_LONG: "seq_len",
    "contaminated": "decontaminate",
}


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
    for name in settings.sources:
        lacking, others = (
            totals.size(WHERE_NULL, name),
            (totals.size(one, name) for one in (None, WHERE, USED)),
        )
        if lacking.documents and not any(size.documents for size in others):
            raise RefusedError(
                f"where is null for every document of {name}, as it is if they lack a field. Put "
                "where under the sources that have the field, or give it a default with coalesce."
            )
    if used and not any(totals.for_training(name).documents for name in settings.sources):
        raise RefusedError(
            f"no document is left after {' and '.join(settings.after)}, with {used:,} taken or "
            "held out already. Leave some with a budget there (keep), or add other sources here."
        )


def losses_of(totals: Totals, source: str) -> str:
    """Return a clause on the documents that rules took from a source, or an empty string."""
    reasons = {reason for name, reason, _ in totals.tally if name == source and reason}
    counts = sorted(((totals.size(one, source).documents, one) for one in reasons), reverse=True)
    lost = [f"{_CAUSES.get(reason, reason)}: {count:,}" for count, reason in counts if count]
    return f" (documents left out, by {'; by '.join(lost)})" if lost else ""

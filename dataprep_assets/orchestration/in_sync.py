"""Notes that Dagster shows what some plans say, so that an idle build need not ask it again.

Asking takes several queries for each asset. The note holds until the plans or Dagster's log change.
"""

from collections.abc import Sequence

import dagster as dg

from dataprep_assets.engine.model.task import Plan
from dataprep_assets.orchestration import internals
from dataprep_assets.orchestration.checks import checks_of
from dataprep_assets.orchestration.ledger import PAGE_VERSION, asset_key
from dataprep_assets.storage.fingerprint import fingerprint

_NOTE = "dataprep_in_sync"


def state_of(instance: dg.DagsterInstance, plans: Sequence[Plan]) -> str | None:
    """Return a hash of the plans and the log, or None if an asset is not current or not shown."""
    shown = set(instance.get_asset_keys())
    if any(
        len(plan.current) < len(plan.tasks) or asset_key(plan.step) not in shown for plan in plans
    ):
        return None
    wanted = {
        plan.step.name: (
            [(task.partition, task.data_version) for task in plan.tasks],
            [(one.name, one.passed, one.only_warns, one.summary) for one in checks_of(plan)],
        )
        for plan in plans
    }
    return fingerprint(PAGE_VERSION, wanted, internals.log_position(instance))


def is_noted(instance: dg.DagsterInstance, state: str | None) -> bool:
    return state is not None and internals.stored_value(instance, _NOTE) == state


def note(instance: dg.DagsterInstance, state: str | None) -> None:
    if state:
        internals.store_value(instance, _NOTE, state)

"""Remembers that Dagster shows all of some plans, for as long as neither of them changes.

Comparing them takes several queries for each asset, and each reads a row for every file. An idle
build and an idle tick skip that while the hash of both equals the stored one.
"""

from collections.abc import Iterable

import dagster as dg

from dataprep_assets.engine.model.step import Plan
from dataprep_assets.orchestration import internals
from dataprep_assets.orchestration.recording.checks import checks_of
from dataprep_assets.orchestration.recording.ledger import PAGE_VERSION
from dataprep_assets.storage.fingerprint import fingerprint

_KEY = "dataprep_in_sync"


def sync_state(instance: dg.DagsterInstance, plans: Iterable[Plan]) -> str:
    """Return a hash of all that the ledger compares of the plans, and of Dagster's log."""
    wanted = {
        plan.step.name: (
            [(task.partition, task.state, task.data_version) for task in plan.tasks],
            [
                (check.name, check.passed, check.only_warns, check.summary)
                for check in checks_of(plan)
            ],
        )
        for plan in plans
    }
    return fingerprint(PAGE_VERSION, wanted, internals.log_position(instance))


def is_in_sync(instance: dg.DagsterInstance, state: str) -> bool:
    return state == internals.stored_value(instance, _KEY)


def mark_in_sync(instance: dg.DagsterInstance, state: str) -> None:
    internals.store_value(instance, _KEY, state)

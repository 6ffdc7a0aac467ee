"""Takes the assets that a project no longer has out of Dagster's catalog.

Projects can share an instance, so the instance notes which output folder built each asset.
"""

import json
from collections.abc import Iterable

import dagster as dg

from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.step import Step
from dataprep_assets.orchestration import internals
from dataprep_assets.orchestration.recording.ledger import PAGE_TAG

_KEY = "dataprep_outputs"


def note_assets(instance: dg.DagsterInstance, steps: Iterable[Step]) -> None:
    """Note the output folder of the assets that a run builds."""
    before = _outputs(instance)
    outputs = before | {step.name: step.layout.root.url for step in steps}
    if outputs != before:
        internals.store_value(instance, _KEY, json.dumps(outputs))


def wipe_removed_assets(instance: dg.DagsterInstance, graph: Graph) -> None:
    """Wipe the assets that the project built and no longer has. Their output and run logs stay."""
    outputs, live = _outputs(instance), {step.name for step in graph.steps}
    own = (name for name, output in outputs.items() if output == graph.layout.root.url)
    # A project file is empty for a moment while some editors save it.
    if live and (removed := [name for name in own if name not in live]):
        keys = map(dg.AssetKey.from_user_string, removed)
        instance.wipe_assets([key for key in keys if _is_ours(instance, key)])
        kept = {name: output for name, output in outputs.items() if name not in removed}
        internals.store_value(instance, _KEY, json.dumps(kept))


def _outputs(instance: dg.DagsterInstance) -> dict[str, str]:
    return dict(json.loads(internals.stored_value(instance, _KEY) or "{}"))


def _is_ours(instance: dg.DagsterInstance, key: dg.AssetKey) -> bool:
    """Return whether dataprep, and not one of the user's own assets, last materialized this key."""
    latest = instance.get_latest_materialization_event(key)
    event = latest and latest.asset_materialization
    return bool(event and PAGE_TAG in (event.tags or {}))

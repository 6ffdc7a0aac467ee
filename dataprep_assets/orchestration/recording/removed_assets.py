"""Takes the assets that a project no longer has out of Dagster's catalog.

Projects can share an instance, so the instance notes which output folder each asset belongs to.
"""

import json

import dagster as dg

from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.orchestration import internals
from dataprep_assets.orchestration.recording.ledger import PAGE_TAG

_KEY = "dataprep_outputs"


def note_assets(instance: dg.DagsterInstance, graph: Graph) -> dict[str, str]:
    """Note that these assets are the project's, and return the output folder of every asset."""
    before: dict[str, str] = json.loads(internals.stored_value(instance, _KEY) or "{}")
    outputs = before | {step.name: graph.layout.root.url for step in graph.steps}
    if outputs != before:
        internals.store_value(instance, _KEY, json.dumps(outputs))
    return outputs


def wipe_removed_assets(instance: dg.DagsterInstance, graph: Graph) -> None:
    """Wipe the project's former assets. Their output and the logs of their runs stay."""
    outputs, live = note_assets(instance, graph), {step.name for step in graph.steps}
    own = (name for name, output in outputs.items() if output == graph.layout.root.url)
    if removed := [name for name in own if name not in live]:
        keys = map(dg.AssetKey.from_user_string, removed)
        instance.wipe_assets([key for key in keys if not _is_taken_over(instance, key)])
        kept = {name: output for name, output in outputs.items() if name not in removed}
        internals.store_value(instance, _KEY, json.dumps(kept))


def _is_taken_over(instance: dg.DagsterInstance, key: dg.AssetKey) -> bool:
    """Return whether one of the user's own assets has been materialized under this key since."""
    latest = instance.get_latest_materialization_event(key)
    event = latest and latest.asset_materialization
    return bool(event and PAGE_TAG not in (event.tags or {}))

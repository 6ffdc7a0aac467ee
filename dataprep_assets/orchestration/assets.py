"""Defines a project's steps as Dagster assets.

All assets share one op, which records each task as a plain materialization event. Only such events
can give each file of a range its own result.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dagster as dg

from dataprep_assets.engine.graph import Graph
from dataprep_assets.engine.planning import Request, survey
from dataprep_assets.engine.step import Step
from dataprep_assets.graph import project_graph
from dataprep_assets.orchestration import internals
from dataprep_assets.orchestration.ledger import asset_key, partitions_name
from dataprep_assets.orchestration.record import AssetEvent, check_events, run_update
from dataprep_assets.project.load import load_project


def assets(project_file: Path, graph: Graph) -> dg.AssetsDefinition:
    @dg.multi_asset(
        name="dataprep",
        specs=[_spec(step) for step in graph.steps],
        check_specs=[
            dg.AssetCheckSpec(name, asset=asset_key(step), description=description)
            for step in graph.steps
            for name, description in step.kind.checks.items()
        ],
        can_subset=True,
        backfill_policy=dg.BackfillPolicy.single_run(),
    )
    def materialize(context: dg.AssetExecutionContext) -> Iterator[Any]:
        """Bring the selected assets up to date, along with everything that they depend on."""
        selected = context.selected_asset_check_keys
        for event in run(context):
            if isinstance(event, dg.AssetCheckEvaluation) and event.asset_check_key in selected:
                # The run expects each selected check as an output of the op.
                yield dg.AssetCheckResult(
                    asset_key=event.asset_key,
                    check_name=event.check_name,
                    passed=event.passed,
                    metadata=event.metadata,
                )
            else:
                yield event
        # Dagster skips a user's asset unless the assets that it depends on have yielded an output.
        for key in map(asset_key, graph.steps):
            if key in context.selected_asset_keys:
                yield internals.silent_output(key)

    def run(context: dg.AssetExecutionContext) -> Iterator[AssetEvent]:
        current = project_graph(load_project(project_file))
        if names := [key.to_user_string() for key in context.selected_asset_keys]:
            has_partitions = context.has_partition_key or context.has_partition_key_range
            request = Request(names, set(context.partition_keys) if has_partitions else None)
            yield from run_update(internals.op_context(context), current, request, names)
        checked = {key.asset_key.to_user_string() for key in context.selected_asset_check_keys}
        if only_checked := checked.difference(names):
            plans = survey(current, Request(only_checked), confirm_seconds=0)
            with current.pool() as pool:
                for step in current.named(only_checked):
                    yield from check_events(plans[step], pool)

    return materialize


def _spec(step: Step) -> dg.AssetSpec:
    partitions = dg.DynamicPartitionsDefinition(name=partitions_name(step))
    return dg.AssetSpec(
        asset_key(step),
        deps=[asset_key(upstream) for upstream in step.upstream],
        description=step.kind.description,
        group_name=step.group,
        code_version=str(step.kind.version),
        partitions_def=partitions if step.partitioned else None,
        skippable=True,
    )

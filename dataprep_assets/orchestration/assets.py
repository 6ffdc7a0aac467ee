"""Defines a project's steps as Dagster assets.

All assets share one op, which records each task as a plain materialization event. Only such events
can give each file of a range its own result.
"""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import dagster as dg

from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.step import Step
from dataprep_assets.engine.plan.status import up_to_date
from dataprep_assets.engine.plan.survey import Request, survey
from dataprep_assets.engine.run.update import build_lease
from dataprep_assets.graph import project_graph
from dataprep_assets.orchestration import internals
from dataprep_assets.orchestration.recording.checks import CONFIRM_SECONDS, check_specs
from dataprep_assets.orchestration.recording.ledger import Ledger, asset_key, partitions_name
from dataprep_assets.orchestration.recording.recorder import Recorder, as_failure
from dataprep_assets.orchestration.runs import release
from dataprep_assets.project.load import load_project


def assets(project_file: Path, graph: Graph) -> dg.AssetsDefinition:
    @dg.multi_asset(
        name="dataprep",
        specs=[_spec(step) for step in graph.steps],
        check_specs=[spec for step in graph.steps for spec in check_specs(step)],
        can_subset=True,
        backfill_policy=dg.BackfillPolicy.single_run(),
    )
    def materialize(context: dg.AssetExecutionContext) -> Iterator[Any]:
        """Bring the selected assets up to date, along with everything that they depend on."""
        with as_failure():
            current = project_graph(load_project(project_file))
        checks = set(context.selected_asset_check_keys)
        if names := [key.to_user_string() for key in context.selected_asset_keys]:
            has_partitions = context.has_partition_key or context.has_partition_key_range
            request = Request(names, set(context.partition_keys) if has_partitions else None)
            yield from Recorder(
                internals.op_context(context), current, request, names, checks
            ).run()
        standalone = {key for key in checks if key.asset_key not in context.selected_asset_keys}
        for event in _run_standalone_checks(context, current, standalone):
            if not event.passed and event.severity is dg.AssetCheckSeverity.ERROR:
                checks.discard(event.asset_check_key)
            yield event
        if len(context.job_def.nodes) > 1:
            release(internals.op_context(context))
        # Dagster skips a user's asset unless the assets that it depends on, and their checks, have
        # yielded an output.
        for key in map(asset_key, graph.steps):
            if key in context.selected_asset_keys:
                yield internals.silent_output(key)
        yield from (internals.check_output(context, key) for key in sorted(checks))

    return materialize


def _run_standalone_checks(
    context: dg.AssetExecutionContext, graph: Graph, keys: Collection[dg.AssetCheckKey]
) -> Iterator[dg.AssetCheckEvaluation]:
    """Run the checks of assets that the run does not materialize. These read the data back."""
    if not (names := {key.asset_key.to_user_string() for key in keys}):
        return
    ledger = Ledger(context.instance)
    with as_failure(), build_lease(graph), graph.pool() as pool:
        plans = survey(graph, Request(names), CONFIRM_SECONDS)
        for step in graph.named(names):
            context.log.info(f"{step.name}: checking.")
            results = step.checks(plans[step], pool)
            # Reading back may have found damage, which changes the asset's plan.
            if not all(check.passed for check in results):
                plans |= survey(graph, Request([step.name]), CONFIRM_SECONDS)
            yield from ledger.evaluations(step, [*results, up_to_date(plans[step])], keys)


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

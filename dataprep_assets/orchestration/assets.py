"""Defines a project's steps as Dagster assets.

All assets share one op, which records each task as a plain materialization event. Only such events
can give each file of a range its own result.
"""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dagster as dg

from dataprep_assets.decontaminate.evaluations_step import Evaluations
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.step import Step
from dataprep_assets.engine.plan.status import up_to_date
from dataprep_assets.engine.plan.survey import Request, survey
from dataprep_assets.engine.run.update import build_lease
from dataprep_assets.graph import project_graph
from dataprep_assets.orchestration import internals
from dataprep_assets.orchestration.internals.bulk_events import AssetEvent
from dataprep_assets.orchestration.recording.checks import CONFIRM_SECONDS, check_specs
from dataprep_assets.orchestration.recording.ledger import Ledger, asset_key, partitions_name
from dataprep_assets.orchestration.recording.metadata import printable
from dataprep_assets.orchestration.recording.recorder import Recorder, as_failure
from dataprep_assets.orchestration.runs import release
from dataprep_assets.orchestration.selected_files import SelectedFiles
from dataprep_assets.project.load import load_project
from dataprep_assets.report.metadata import Check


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
            files = SelectedFiles.of(context, current)
        is_alone = len(context.job_def.nodes) == 1
        try:
            yield from _build(context, project_file, current, files)
            yield from _run_standalone_checks(context, current)
            if not is_alone:
                release(internals.op_context(context))
            # Dagster skips a user's asset unless the assets that it depends on, and their checks,
            # have yielded an output.
            for key in map(asset_key, graph.steps):
                if key in context.selected_asset_keys:
                    yield internals.silent_output(key)
            for check in sorted(context.selected_asset_check_keys):
                yield internals.check_output(context, check)
        finally:
            # The user's assets in the same run still need its partitions.
            if is_alone:
                files.delete_gone(context)

    return materialize


def _build(
    context: dg.AssetExecutionContext, project_file: Path, graph: Graph, files: SelectedFiles
) -> Iterator[AssetEvent]:
    if names := [key.to_user_string() for key in context.selected_asset_keys]:
        with as_failure():
            yield from files.report_gone(context)
        request, checks = Request(names, files.keys), context.selected_asset_check_keys
        recorder = Recorder(internals.op_context(context), graph, request, names, checks)
        yield from recorder.run(project_file)


def _run_standalone_checks(
    context: dg.AssetExecutionContext, graph: Graph
) -> Iterator[dg.AssetCheckEvaluation]:
    """Run the checks of assets that the run does not materialize, and fail if one finds a fault.

    These checks read the data back.
    """
    built = context.selected_asset_keys
    keys = {key for key in context.selected_asset_check_keys if key.asset_key not in built}
    if not (names := {key.asset_key.to_user_string() for key in keys}):
        return
    ledger, faults = Ledger(context.instance), list[str]()
    with as_failure(), build_lease(graph), graph.pool() as pool:
        plans = survey(graph, Request(names), CONFIRM_SECONDS)
        for step in graph.named(names):
            context.log.info(f"{step.name}: checking.")
            results = step.checks(plans[step], pool)
            # Reading back may have found damage, which changes the asset's plan.
            if not all(check.passed for check in results):
                plans |= survey(graph, Request([step.name]), CONFIRM_SECONDS)
            results.append(up_to_date(plans[step]))
            yield from ledger.evaluations(step, results, keys)
            for check in results:
                if dg.AssetCheckKey(asset_key(step), check.name) in keys:
                    level, line = _log_line(step, check)
                    context.log.log(level, line)
                    faults += [line] if level == logging.ERROR else []
    if faults:
        raise dg.Failure("\n".join(faults))


def _log_line(step: Step, check: Check) -> tuple[int, str]:
    level, verdict = logging.ERROR, "failed"
    if check.passed:
        level, verdict = logging.INFO, "passed"
    elif check.only_warns:
        level, verdict = logging.WARNING, "warns"
    return level, printable(f"{step.name}: {check.name} {verdict}: {check.summary}")


def group_name(step: Step) -> str:
    """Return the group in which the lineage draws an asset, under the last part of its key.

    A dataset's evaluation items come before its corpora's leaks. Drawn with the dataset, they
    would make the corpora look like its outputs.
    """
    return f"{step.entry}_evaluations" if isinstance(step, Evaluations) else step.entry


def _spec(step: Step) -> dg.AssetSpec:
    partitions = dg.DynamicPartitionsDefinition(name=partitions_name(step))
    return dg.AssetSpec(
        asset_key(step),
        deps=[asset_key(upstream) for upstream in step.upstream],
        description=step.kind.description,
        group_name=group_name(step),
        code_version=str(step.kind.version),
        partitions_def=partitions if step.partitioned else None,
        skippable=True,
    )

"""Evaluates the checks of a project's assets, from the same survey as `dataprep status`."""

from collections.abc import Collection, Sequence
from pathlib import Path

import dagster as dg

from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.step import Plan, Step
from dataprep_assets.engine.plan.status import UP_TO_DATE, UP_TO_DATE_CHECK, up_to_date
from dataprep_assets.engine.plan.survey import Request, survey
from dataprep_assets.errors import DataprepError, explain
from dataprep_assets.graph import project_graph
from dataprep_assets.orchestration.recording.ledger import Ledger, asset_key
from dataprep_assets.project.load import load_project
from dataprep_assets.report.metadata import ADVICE, Check

CONFIRM_SECONDS = 20
"""How long a survey may hash files to tell a touch from an edit. Dagster gives a tick 60 s."""


def check_specs(step: Step) -> list[dg.AssetCheckSpec]:
    return [
        dg.AssetCheckSpec(name, asset=asset_key(step), description=description, blocking=True)
        for name, description in {**step.kind.checks, **UP_TO_DATE_CHECK}.items()
    ]


def checks_of(plan: Plan) -> list[Check]:
    return [*plan.step.checks(plan), up_to_date(plan)]


def surveyed_checks(
    ledger: Ledger, graph: Graph, steps: Sequence[Step], always: Collection[dg.AssetCheckKey] = ()
) -> list[dg.AssetCheckEvaluation]:
    """Survey these steps, and return the results of their checks that Dagster lacks."""
    if not steps:
        return []
    try:
        plans = survey(graph, Request([step.name for step in steps]), CONFIRM_SECONDS)
        return [e for s in steps for e in ledger.evaluations(s, checks_of(plans[s]), always)]
    except (DataprepError, OSError) as error:
        return unknown_state(ledger, steps, error)


def checks_after_run(
    ledger: Ledger, project_file: Path, steps: Sequence[Step], always: Collection[dg.AssetCheckKey]
) -> list[dg.AssetCheckEvaluation]:
    """Survey a run's steps anew, since the project file or an input may have changed meanwhile."""
    try:
        project = load_project(project_file)
        graph = project_graph(project, listing_age=project.settings.sensors.remote_interval_seconds)
    except (DataprepError, OSError) as error:
        return unknown_state(ledger, steps, error)
    names = {step.name for step in steps}
    return surveyed_checks(ledger, graph, [s for s in graph.steps if s.name in names], always)


def unknown_state(
    ledger: Ledger, steps: Sequence[Step], error: Exception
) -> list[dg.AssetCheckEvaluation]:
    """Return failed checks for steps that cannot be surveyed, as when dataprep.yaml is wrong."""
    advice = "Nothing can be built until this is mended. `dataprep status` shows the same error."
    check = Check(UP_TO_DATE, False, explain(error), {ADVICE: advice})
    return [event for step in steps for event in ledger.evaluations(step, [check])]


def report_checks(instance: dg.DagsterInstance, graph: Graph, steps: Sequence[Step]) -> None:
    """Bring the checks of these steps up to date, outside any run."""
    for event in surveyed_checks(Ledger(instance), graph, steps):
        instance.report_runless_asset_event(event)

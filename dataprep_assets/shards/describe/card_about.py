"""Gathers what a data card says of the project, out of a mixture's task and its inputs."""

import re
from collections.abc import Mapping
from typing import Any

from dataprep_assets.engine.model.step import Plan, Task, receipts_of
from dataprep_assets.instruct.source_step import InstructSource
from dataprep_assets.mixture.accounts import SPLIT_REASONS
from dataprep_assets.mixture.budget.allocation import unit_of
from dataprep_assets.mixture.selection import MixtureResult
from dataprep_assets.mixture.step import MixtureStep
from dataprep_assets.mixture.summary import cut_text, limit_text
from dataprep_assets.project.scorers import ScorerSettings
from dataprep_assets.report.card import About
from dataprep_assets.score.scorer_step import Scorer
from dataprep_assets.shards.describe.card_settings import (
    as_line,
    as_yaml,
    clean_section,
    dataset_section,
    project_sections,
    without_folder,
)


def card_about(mix: MixtureStep, mixture: Task, mixed: MixtureResult, tokenizer: str) -> About:
    tasks, report = _task_per_step(mixture), mixed.selection.report
    shared = [task for task in tasks if not task.step.partitioned]
    notes = [note for task in shared for note in task.step.warnings(Plan(task.step, [task]))]
    notes += mix.sharing_notes
    is_file = tokenizer.endswith((".json", ".model"))
    on_hub = re.fullmatch(r"[\w-]+/[\w.-]+", tokenizer) and not is_file
    tokenizer = tokenizer if on_hub else without_folder(tokenizer)
    cleaned = {name: step.cleaning for name, step in mix.corpora.items() if step.cleaning}
    return About(
        title=mix.entry,
        tokenizer=tokenizer,
        settings=as_yaml(project_sections(mix, tokenizer, _scorers(tasks))),
        resolved=_resolved(mix, tasks),
        cleaning={name: clean_section(own.settings, False) for name, own in cleaned.items()},
        unit=unit_of(mix.config),
        limit=limit_text(mix.config, mixed.selection.training.sources),
        lengths=mixed.lengths,
        rewriting=report.rewriting,
        cuts=list(map(cut_text, report.cuts)),
        scores=report.scores,
        labels=mix.drop_labels | SPLIT_REASONS,
        causes=_causes(mix),
        notes=[f"{note[0].upper()}{note[1:]}." for note in notes],
        faults=_first_faults(mixture),
    )


def _causes(mix: MixtureStep) -> dict[str, str]:
    """Return the dataset's setting behind each reason, unless the sources have their own."""
    section = dataset_section(mix.config)
    of_sources = {name for own in mix.config.sources.values() for name in own.model_fields_set}
    return {
        reason: as_line(setting, section[setting])
        for reason, setting in mix.drop_settings.items()
        if setting in section.keys() - of_sources - {"decontaminate"}
    }


def _scorers(tasks: list[Task]) -> dict[str, Any]:
    own = (task for task in tasks if isinstance(task.step, Scorer))
    return {
        task.step.entry: {name: row[name] for name in ScorerSettings.model_fields if name in row}
        for task in own
        for row in task.step.card_rows(task).values()
        if isinstance(row, dict)
    }


def _resolved(mix: MixtureStep, tasks: list[Task]) -> dict[str, str]:
    rows = {label: row for task in tasks for label, row in task.step.card_rows(task).items()}
    noun = "instruct set" if mix.config.holds_samples else "corpus"
    for name, step in mix.corpora.items():
        rows[f"{noun} {name}"] = {k: v for k, v in step.described().items() if v is not None}
    return {label: _plain(row) for label, row in rows.items()}


def _plain(value: object) -> str:
    if isinstance(value, Mapping):
        return ", ".join(
            f"{key} ({_plain(item)})" if isinstance(item, Mapping) else f"{key}: {_plain(item)}"
            for key, item in value.items()
        )
    if isinstance(value, list | tuple):
        return ("; " if value and isinstance(value[0], dict) else " + ").join(map(_plain, value))
    return value if isinstance(value, str) else str(value).lower().removesuffix(".0")


def _first_faults(mixture: Task) -> dict[tuple[str, str], str]:
    tasks = [t for t in mixture.inputs if isinstance(t.step, InstructSource) and t.cache.rejected]
    return {
        (task.step.entry, task.partition or ""): f"Line {first.line}: {first.reason}."
        for task, receipt in zip(tasks, receipts_of(tasks), strict=True)
        if (first := receipt.first_reject)
    }


def _task_per_step(mixture: Task) -> list[Task]:
    """Return a task of each step that the mixture is built from, and of each of their inputs."""
    direct = {task.step: task for task in mixture.inputs if task.step.kind != mixture.step.kind}
    upstream = {source.step: source for task in direct.values() for source in task.inputs}
    return list((direct | upstream).values())

"""Gathers a data card's settings. They have no paths, so that a card is the same anywhere."""

import re

from dataprep_assets.engine.model.task import Plan, Task
from dataprep_assets.mixture.accounts import SPLIT_REASONS
from dataprep_assets.mixture.step import MixtureResult, MixtureStep
from dataprep_assets.project.cleaning import CleanSettings
from dataprep_assets.project.datasets import ROW_SETTINGS
from dataprep_assets.report.card import About, plain


def card_settings(mix: MixtureStep, mixture: Task) -> dict[str, str]:
    """Return the rows of the card's table of settings, given the mixture's task."""
    always = {"seq_len", "sequences_per_shard", "format", "seed", "dedup", "packing"}
    rows = mix.config.model_dump(exclude_defaults=True) | mix.config.model_dump(include=always)
    for name in ROW_SETTINGS if mix.config.holds_whole_documents else ():
        rows.pop(name, None)
    for task in _task_per_step(mixture):
        rows |= task.step.card_rows(task)
    for name, tokens in mix.corpora.items():
        group = mix.source_of[name] if mix.source_of[name] != name else None
        described = {"in": group, **tokens.described()}
        noun = "instruct set" if mix.config.holds_samples else "corpus"
        rows[f"{noun} {name}"] = {k: v for k, v in described.items() if v is not None}
        if tokens.cleaning:
            rows[f"cleaning of {name}"] = _cleaning(tokens.cleaning.settings)
    return {key: plain(value) for key, value in rows.items()}


def _cleaning(settings: CleanSettings) -> dict[str, object]:
    """Return each cleaning step's non-default settings, with file names in place of paths."""
    steps = {s: getattr(settings, s).model_dump(exclude_defaults=True) for s in settings.steps}
    files = dict(settings.files)
    if settings.python:
        files |= {f"python.{name}": paths for name, paths in settings.python if paths}
    for setting, paths in files.items():
        step, _, name = setting.partition(".")
        steps[step][name] = [p if p.startswith("hf://") else p.rpartition("/")[2] for p in paths]
    return steps


def card_about(mix: MixtureStep, mixture: Task, mixed: MixtureResult, tokenizer: str) -> About:
    shared = [task for task in _task_per_step(mixture) if not task.step.partitioned]
    notes = [note for task in shared for note in task.step.warnings(Plan(task.step, [task]))]
    is_file = tokenizer.endswith((".json", ".model"))
    on_hub = re.fullmatch(r"[\w-]+/[\w.-]+", tokenizer) and not is_file
    return About(
        title=mix.entry,
        tokenizer=tokenizer if on_hub else tokenizer.rstrip("/").rpartition("/")[2],
        settings=card_settings(mix, mixture),
        lengths=mixed.lengths,
        rewriting=mixed.selection.report.rewriting,
        labels=mix.drop_labels | SPLIT_REASONS,
        notes=[f"{note[0].upper()}{note[1:]}." for note in notes],
    )


def _task_per_step(mixture: Task) -> list[Task]:
    """Return a task of each step that the mixture is built from, and of each of their inputs."""
    direct = {task.step: task for task in mixture.inputs if task.step.kind != mixture.step.kind}
    upstream = {source.step: source for task in direct.values() for source in task.inputs}
    return list((direct | upstream).values())

"""What a dataset's data card says of the project. No path goes in: a build is the same anywhere."""

import json
import re

from dataprep_assets.clean.evaluations import Indexed
from dataprep_assets.clean.evaluations_step import Evaluations
from dataprep_assets.engine.task import Plan, Task
from dataprep_assets.mixture.step import Mix, Mixed
from dataprep_assets.report.wording import counted, some_of
from dataprep_assets.shards.card import About


def card_settings(mix: Mix, task: Task) -> dict[str, str]:
    """Part of a build's id, so that a card never shows other settings than the current ones."""
    given = mix.given
    always = {"seq_len", "sequences_per_shard", "format", "seed", "dedup", "packing"}
    settings = given.model_dump(exclude_defaults=True) | given.model_dump(include=always)
    if given.decontaminate:
        settings["decontaminate"] = [
            {"text": one.text or "text", "words": one.words, "min_words": one.shortest}
            for one in given.decontaminate
        ]
    for found in (one.result(Indexed) for one in _evaluations(task)):
        settings["evaluations"] = (
            f"{counted(found.items, 'item')} of {some_of(found.files, 30)}, "
            f"fingerprint {found.digest[:16]}"
        )
    for name, corpus in mix.corpora.items():
        fields = " or ".join(" + ".join(choice) for choice in corpus.rule.choices)
        described = {
            "in": mix.source_of[name] if mix.source_of[name] != name else None,
            "preset": corpus.corpus.preset,
            "file_fraction": corpus.corpus.file_fraction
            if corpus.corpus.file_fraction < 1
            else None,
            "text": fields,
            "separator": json.dumps(corpus.rule.separator, ensure_ascii=False),
        }
        settings[f"corpus {name}"] = {k: v for k, v in described.items() if v is not None}
    return {key: _plain(value) for key, value in settings.items()}


def _plain(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(_entry(key, one) for key, one in value.items())
    if isinstance(value, list | tuple):
        return ("; " if isinstance(value[0], dict) else " + ").join(map(_plain, value))
    return value if isinstance(value, str) else str(value).lower().removesuffix(".0")


def _entry(key: str, value: object) -> str:
    if not isinstance(value, dict):
        return f"{key}: {_plain(value)}"
    return f"{key} ({_plain(value)})" if value else key


def card_about(title: str, tokenizer: str, mix: Mix, mixed: Mixed, task: Task) -> About:
    evaluations = _evaluations(task)
    notes = [
        f"{note.capitalize()}."
        for one in evaluations
        for note in one.step.warnings(Plan(one.step, [one]))
    ]
    on_hub = re.fullmatch(r"[\w-]+/[\w.-]+", tokenizer) and not tokenizer.endswith(
        (".json", ".model")
    )
    name = tokenizer if on_hub else tokenizer.rstrip("/").rpartition("/")[2]
    return About(title, name, card_settings(mix, task), mixed.lengths, notes)


def _evaluations(task: Task) -> list[Task]:
    shared = (one.inputs[-1] for one in task.inputs[0].inputs)
    return list({one for one in shared if isinstance(one.step, Evaluations)})

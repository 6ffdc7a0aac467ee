"""What the command line, the UI and the data card show of a dataset's builds.

A card's settings have no paths, so that the card is the same wherever it is built.
"""

import re
from collections.abc import Mapping, Sequence

from msgspec import to_builtins

from dataprep_assets.corpus.listing.keys import file_name
from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.engine.model.step import Plan, Task, receipts_of
from dataprep_assets.instruct.source_step import InstructSource
from dataprep_assets.mixture.accounts import SPLIT_REASONS
from dataprep_assets.mixture.selection import MixtureResult
from dataprep_assets.mixture.step import MixtureStep
from dataprep_assets.mixture.summary import accounts_table, cut_text, size_text
from dataprep_assets.project.cleaning import CleanSettings
from dataprep_assets.project.datasets import ROW_SETTINGS
from dataprep_assets.report.card import About, plain
from dataprep_assets.report.metadata import Check, Link, Metadata, Outcome
from dataprep_assets.report.wording import counted
from dataprep_assets.shards.builds.build import CARD, TOKENIZER_FOLDER, Build, DatasetInfo
from dataprep_assets.shards.builds.manifest import MANIFEST
from dataprep_assets.shards.describe.card import account_table
from dataprep_assets.shards.formats import format_of


def build_outcome(builds: Sequence[Build], for_trainers: str, kept: str) -> Outcome:
    """Describe what a training build and its validation build hold, and where they are."""
    (build, *held_out), info = builds, builds[0].info()
    details = [f"Packed: {packed}"] if (packed := _packing(info)) else []
    details += [kept] if kept else []
    for validation in held_out:
        folder = validation.folder.parent.shown()
        details.append(f"Validation: {_contents(validation.info())}, in {folder}")
    details.append(f"Data card: {(build.folder / CARD).shown()}")
    return Outcome(_contents(info), build.folder.parent / MANIFEST, details, for_trainers)


def _contents(info: DatasetInfo) -> str:
    is_counted = info.holds_sequences or info.holds_messages
    records = format_of(info).contents(info) if is_counted else size_text(info.selected)
    return f"{records} in {counted(info.shards, 'shard')}"


def _packing(info: DatasetInfo) -> str | None:
    size = info.selected
    if not info.holds_sequences or info.packing == "none":
        return None
    if info.holds_samples:
        content = f"{counted(size.documents, 'sample')} and {counted(size.tokens, 'token')}"
        return f"{content} ({size.tokens / (info.sequences * info.seq_len):.1%} full)"
    tail = f"last {counted(info.dropped_tokens, 'token')} dropped"
    if info.padding_tokens or info.cut_documents is not None:
        share = info.padding_tokens / (size.tokens + info.padding_tokens)
        tail = f"{counted(info.padding_tokens, 'token')} of padding, {share:.2%}"
    if info.cut_documents is not None:
        tail += f"; {counted(info.cut_documents, 'long document')} cut"
    return f"{size_text(size)} ({tail})"


def build_metadata(layout: Layout, builds: Sequence[Build], labels: Mapping[str, str]) -> Metadata:
    """Describe a training build and its validation build. `labels` name the reasons."""

    def card_links(build: Build, label: str) -> Metadata:
        card = build.folder / CARD
        return {label: Link(layout.path_of(card)), f"{label} path": card}

    build, *held_out = builds
    info = build.info()
    shown: Metadata = {
        "sequences": info.loader_sequences,
        "shards": info.shards,
        "documents": info.selected.documents,
        "tokens": info.selected.tokens,
        "rejects": info.accounts.rejected,
        "dropped tokens": info.dropped_tokens,
        "padding tokens": info.padding_tokens,
        "build": info.build,
        "path": build.folder.parent / MANIFEST,
        "build path": build.folder,
        **card_links(build, "data card"),
    }
    for validation in held_out:
        shown["validation"] = validation.folder.parent / MANIFEST
        shown |= card_links(validation, "validation data card")
    if info.segments:
        shown["segments"] = len(info.segments)
    if info.cut_documents is not None:
        shown["cut documents"] = info.cut_documents
    if info.trained_tokens:
        shown["trained tokens"] = info.trained_tokens
    if info.holds_samples:
        shown["tokenizer path"] = build.folder / TOKENIZER_FOLDER
    return shown | {
        "mix": accounts_table(info.mixture, "tokens")[0],
        "account": account_table(info, labels),
    }


def build_checks(info: DatasetInfo, defects: Sequence[str], read_back: bool) -> list[Check]:
    accounts: Metadata = to_builtins(info.accounts) | {
        "selected tokens": info.selected.tokens,
        "dropped tokens": info.dropped_tokens,
        "padding tokens": info.padding_tokens,
        "sequences": info.sequences,
    }
    imbalance = info.imbalance()
    about: Metadata = {"build": info.build, "read back": read_back}
    integrity = " ".join(defects) or f"No fault found in {counted(info.shards, 'shard')}."
    return [
        Check("token_accounts", not imbalance, imbalance or "The counts add up.", accounts),
        Check("shard_integrity", not defects, integrity, about),
    ]


def card_settings(mix: MixtureStep, mixture: Task) -> dict[str, str]:
    """Return the rows of the card's table of settings, given the mixture's task."""
    always = {"seq_len", "sequences_per_shard", "format", "seed", "dedup", "packing"}
    rows = mix.config.model_dump(
        exclude_defaults=True, exclude={"keep_builds"}
    ) | mix.config.model_dump(include=always)
    for name in ROW_SETTINGS if mix.config.holds_whole_documents else ():
        rows.pop(name, None)
    for task in _task_per_step(mixture):
        rows |= task.step.card_rows(task)
    for name, tokens in mix.corpora.items():
        groups = [source for source, corpus in mix.members if corpus == name != source]
        described = {"in": ", ".join(groups) or None, **tokens.described()}
        noun = "instruct set" if mix.config.holds_samples else "corpus"
        rows[f"{noun} {name}"] = {k: v for k, v in described.items() if v is not None}
        if tokens.cleaning:
            rows[f"cleaning of {name}"] = _cleaning(tokens.cleaning.settings)
    return {key: plain(value) for key, value in rows.items()}


def _cleaning(settings: CleanSettings) -> dict[str, object]:
    """Return each cleaning step's non-default settings, with file names in place of paths."""
    names = [*settings.steps, *(["repeated"] if settings.repeated else [])]
    steps = {name: getattr(settings, name).model_dump(exclude_defaults=True) for name in names}
    files = dict(settings.files)
    if settings.python:
        files |= {f"python.{name}": paths for name, paths in settings.python if paths}
    for setting, paths in files.items():
        step, _, name = setting.partition(".")
        steps[step][name] = [p if p.startswith("hf://") else p.rpartition("/")[2] for p in paths]
    if source := steps.get("language", {}).get("thresholds"):
        steps["language"]["thresholds"] = source.rstrip("/").rpartition("/")[2]
    return steps | ({"by_language": settings.by_language} if settings.by_language else {})


def card_about(mix: MixtureStep, mixture: Task, mixed: MixtureResult, tokenizer: str) -> About:
    shared = [task for task in _task_per_step(mixture) if not task.step.partitioned]
    notes = [note for task in shared for note in task.step.warnings(Plan(task.step, [task]))]
    notes += mix.sharing_notes
    is_file = tokenizer.endswith((".json", ".model"))
    on_hub = re.fullmatch(r"[\w-]+/[\w.-]+", tokenizer) and not is_file
    return About(
        title=mix.entry,
        tokenizer=tokenizer if on_hub else tokenizer.rstrip("/").rpartition("/")[2],
        settings=card_settings(mix, mixture),
        lengths=mixed.lengths,
        rewriting=mixed.selection.report.rewriting,
        cuts=list(map(cut_text, mixed.selection.report.cuts)),
        scores=mixed.selection.report.scores,
        labels=mix.drop_labels | SPLIT_REASONS,
        notes=[f"{note[0].upper()}{note[1:]}." for note in notes],
        faults=_first_faults(mixture),
    )


def _first_faults(mixture: Task) -> dict[tuple[str, str], str]:
    tasks = [t for t in mixture.inputs if isinstance(t.step, InstructSource) and t.cache.rejected]
    return {
        (task.step.entry, file_name(task.partition or "")): f"Line {first.line}: {first.reason}."
        for task, receipt in zip(tasks, receipts_of(tasks), strict=True)
        if (first := receipt.first_reject)
    }


def _task_per_step(mixture: Task) -> list[Task]:
    """Return a task of each step that the mixture is built from, and of each of their inputs."""
    direct = {task.step: task for task in mixture.inputs if task.step.kind != mixture.step.kind}
    upstream = {source.step: source for task in direct.values() for source in task.inputs}
    return list((direct | upstream).values())

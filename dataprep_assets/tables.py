"""What dataprep knows of each document, as pandas tables. This imports no Dagster."""

import os
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from dataprep_assets.clean.signals.signal_file import SignalFile
from dataprep_assets.clean.signals.step import SignalsStep
from dataprep_assets.clean.thresholds import judge
from dataprep_assets.corpus.documents.drops import drop_table, drops_at
from dataprep_assets.corpus.documents.text_step import StoredText
from dataprep_assets.documents.table import document_table, lines_of
from dataprep_assets.documents.texts import read_texts
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.partition_keys import file_name
from dataprep_assets.engine.model.step import Step, Task
from dataprep_assets.engine.plan.survey import Request, survey
from dataprep_assets.errors import DataprepError, TableError
from dataprep_assets.fields.reading import read_fields
from dataprep_assets.fields.step import Fields
from dataprep_assets.graph import project_graph
from dataprep_assets.mixture.step import MixtureStep
from dataprep_assets.project.load import load_project
from dataprep_assets.project.spelling import did_you_mean
from dataprep_assets.score.step import Scores
from dataprep_assets.storage.columns import Lines, table_of
from dataprep_assets.storage.inputs import InputFile
from dataprep_assets.tokens.step import Tokens

__all__ = ["documents"]

S = TypeVar("S", bound=Step)
_Path = str | os.PathLike[str]
_OWN_COLUMNS = ("file", "line", "id", "tokens", "dropped_by", "reason", "left_out")
_DEDUP_COLUMNS = ("cluster_size", "kept_corpus", "kept_file", "kept_line", "overlap")


def documents(
    project: _Path,
    corpus: str,
    dataset: str | None = None,
    *,
    files: _Path | Sequence[_Path] | None = None,
    fields: str | Sequence[str] = (),
    text: bool = False,
) -> pd.DataFrame:
    """Return a row for each document of a corpus that has been built.

    The columns are `file`, `line`, `id`, `tokens`, a cleaned corpus's signals, its scores,
    `dropped_by` and `reason`. With a dataset, `left_out` has the reason for which its training set
    lacks the document, or null. With dedup, there are also `cluster_size`, `kept_corpus`,
    `kept_file`, `kept_line` and `overlap`.

    `files` takes only some files, by name or glob, and `fields` adds columns with the records'
    fields. `text` adds the text as it is after cleaning. This raises ValueError for a wrong
    argument, and for files that are not built yet.
    """
    some = [files] if isinstance(files, str | os.PathLike) else files
    patterns = None if some is None else [os.fspath(file) for file in some]
    names = list(dict.fromkeys([fields] if isinstance(fields, str) else fields))
    try:
        graph = project_graph(load_project(os.fspath(project)))
        return _documents(graph, corpus, dataset, patterns, names, text)
    except DataprepError as error:
        raise TableError(str(error)) from None


def _documents(
    graph: Graph,
    corpus: str,
    dataset: str | None,
    patterns: list[str] | None,
    fields: list[str],
    text: bool,
) -> pd.DataFrame:
    tokens = _step_of(graph, Tokens, corpus, "tokenized corpus")
    # As in `where`, a signal or `tokens` hides a record's field of the same name.
    scorers = [s.scorer.entry for s in graph.steps if isinstance(s, Scores) and s.entry == corpus]
    fields = [n for n in fields if n not in ("id", "tokens", *tokens.corpus.signals, *scorers)]
    if taken := [name for name in fields if name in _OWN_COLUMNS or (text and name == "text")]:
        raise TableError(f'fields: the table has a column "{taken[0]}" of its own.')
    mix = None if dataset is None else _step_of(graph, MixtureStep, dataset, "dataset")
    if mix and mix.config.dedup != "none" and (taken := [*set(fields) & set(_DEDUP_COLUMNS)]):
        raise TableError(f'fields: the table has a column "{taken[0]}" of its own.')
    if mix and corpus not in mix.corpora:
        raise TableError(f"{dataset} takes nothing from {corpus}.")
    own = [step for step in graph.steps if step.group == corpus]
    judging = [step for step in own if step.kind.drops or isinstance(step, SignalsStep | Scores)]
    wanted = [tokens, *judging, *(step for step in own if isinstance(step, Fields | StoredText))]
    plans = survey(graph, Request([step.name for step in [*wanted, *filter(None, [mix])]]), np.inf)
    tasks = _chosen(plans[tokens].tasks, patterns)
    _require_built(tasks)
    tables, lines = [], []
    by_file = [{task.partition: task for task in plans[step].tasks} for step in judging]
    for task in tasks:
        _require_built(verdicts := [of_step[task.partition] for of_step in by_file])
        table = document_table([task, *verdicts])
        rows = table.tokens.with_sound_table().rows(0, table.tokens.documents)
        lines.append(lines_of(rows))
        columns = table.own_columns(rows) | table.measured_columns(lines[-1])
        tables.append(columns | _drop_columns(table.signals, verdicts, lines[-1]))
    if mix:
        _require_built(plans[mix].tasks)
        for columns, outcomes in zip(tables, mix.outcomes(plans[mix].tasks[0], tasks), strict=True):
            columns["left_out"] = pa.nulls(len(columns["tokens"]), pa.string())
            names = ("left_out", *(_DEDUP_COLUMNS if mix.config.dedup != "none" else ()))
            columns |= {name: outcomes[name] for name in names if outcomes}
    whole = pa.concat_tables(map(table_of, tables), promote_options="default")
    for at, (name, column) in enumerate(read_fields(plans, tokens.rule, tasks, lines, fields), 4):
        whole = whole.add_column(at, name, column)
    frame: pd.DataFrame = whole.to_pandas()
    if text:
        with graph.pool() as pool:
            frame["text"] = pd.array(read_texts(tokens, tasks, plans, pool), "str")
    for name in fields:
        # pandas holds whole numbers as floats once one is missing, which rounds the long ones.
        column = whole.column(name)
        if pa.types.is_integer(column.type) and (frame[name].abs() >= 2**53).any():
            frame[name] = pd.array(column.to_pylist())
    if patterns is not None:
        named = {file.key for task in tasks for file in _matches(task, patterns)}
        frame = frame[frame["file"].isin(named)].reset_index(drop=True)
    # The stored tables have partition keys, except that a bundle's members have their real names.
    inputs = (task.file for step in plans if isinstance(step, Tokens) for task in plans[step].tasks)
    if real := {f.key: file_name(f.key) for f in inputs if f and "%" in f.key and not f.members}:
        for name in {"file", "kept_file"} & {*frame.columns} - {*fields}:
            frame[name] = frame[name].map(real).fillna(frame[name]).astype("str")
    return frame


def _step_of(graph: Graph, kind: type[S], entry: str, noun: str) -> S:
    steps = {step.entry: step for step in graph.steps if isinstance(step, kind)}
    if entry not in steps:
        raise TableError(f'There is no {noun} "{entry}". {did_you_mean(str(entry), steps)}')
    return steps[entry]


def _matches(task: Task, patterns: Sequence[str]) -> list[InputFile]:
    """Return a task's files that a pattern names, by key, by path or as part of a named bundle."""
    assert task.file
    files = list(task.file.members or [task.file])
    paths = {os.path.abspath(pattern) for pattern in patterns}

    def is_named(file: InputFile) -> bool:
        names = (file.key, file_name(file.key), file.location.url)
        globbed = (n == p or fnmatchcase(n, p) for n in names for p in [*patterns, *paths])
        return any(globbed)

    return files if task.partition in patterns else list(filter(is_named, files))


def _chosen(tasks: Sequence[Task], patterns: list[str] | None) -> list[Task]:
    if patterns is None or not tasks[0].file:
        return list(tasks)
    if not patterns:
        raise TableError("files is empty. Leave it out for all files.")
    for pattern in patterns:
        if not any(_matches(task, [pattern]) for task in tasks):
            first = tasks[0].file.place_of(1)[0].key
            raise TableError(f'files: "{pattern}" matches no file. The first one is {first}.')
    return [task for task in tasks if _matches(task, patterns)]


def _require_built(tasks: Sequence[Task]) -> None:
    for task in (task for task in tasks if not task.current):
        why = f" ({task.reason})" if task.reason else ""
        raise TableError(
            f"{task.label} is not up to date{why}. Run `dataprep build {task.step.name}`."
        )


def _drop_columns(
    signals: SignalFile | None, tasks: Sequence[Task], lines: Lines
) -> dict[str, Any]:
    """Return the step that dropped each document first, and its reason."""
    dropped: dict[int, tuple[str, str]] = {}
    if signals:
        names = [(threshold.step, threshold.reason) for threshold in signals.thresholds]
        for places, run in signals.runs(lines):
            codes = judge(signals.thresholds, run).codes.tolist()
            pairs = zip(lines[places].tolist(), codes, strict=True)
            dropped |= {line: names[code - 1] for line, code in pairs if code}
    for task in tasks:
        if declared := task.step.kind.drops:
            for line, reason, _ in drops_at(drop_table(task), lines, list(declared.reasons)):
                dropped.setdefault(line, (declared.step or task.step.kind.name, reason))
    rows = [dropped.get(line, (None, None)) for line in lines.tolist()]
    return {
        name: pa.array([row[at] for row in rows], pa.string())
        for at, name in enumerate(("dropped_by", "reason"))
    }

"""What dataprep knows of each document, as pandas tables. This imports no Dagster."""

import os
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from dataprep_assets.clean.signals.signal_file import SignalFile
from dataprep_assets.clean.signals.step import SignalsStep, signal_files
from dataprep_assets.clean.thresholds import judge
from dataprep_assets.corpus.documents.drops import DropTable
from dataprep_assets.corpus.listing.keys import file_name
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.step import Plans, Step
from dataprep_assets.engine.model.task import Task
from dataprep_assets.engine.plan.survey import Request, survey
from dataprep_assets.errors import DataprepError, TableError
from dataprep_assets.fields.reading import read_fields
from dataprep_assets.graph import project_graph
from dataprep_assets.mixture.step import MixtureStep
from dataprep_assets.project.load import load_project
from dataprep_assets.project.spelling import did_you_mean
from dataprep_assets.storage.inputs import InputFile
from dataprep_assets.tokens.job import TokenizedFile
from dataprep_assets.tokens.step import Tokens

__all__ = ["documents"]

S = TypeVar("S", bound=Step)
_Path = str | os.PathLike[str]
_Dropped = dict[int, tuple[str, str]]
"""The step that drops a document and its reason, by the document's line."""
_OWN_COLUMNS = ("file", "line", "id", "tokens", "dropped_by", "reason", "left_out")


def documents(
    project: _Path,
    corpus: str,
    dataset: str | None = None,
    *,
    files: _Path | Sequence[_Path] | None = None,
    fields: str | Sequence[str] = (),
) -> pd.DataFrame:
    """Return a row for each document of a corpus that has been built.

    The columns are `file`, `line`, `id`, `tokens`, a cleaned corpus's signals, `dropped_by`
    and `reason`. With a dataset,
    `left_out` has the reason for which its training set lacks the document, or null. `files` takes
    only some files, by name or glob, and `fields` adds columns with the records' own fields.
    This raises ValueError for a wrong argument, and for files that are not built yet.
    """
    some = [files] if isinstance(files, str | os.PathLike) else files
    patterns = None if some is None else [os.fspath(one) for one in some]
    names = list(dict.fromkeys([fields] if isinstance(fields, str) else fields))
    try:
        graph = project_graph(load_project(os.fspath(project)))
        return _documents(graph, corpus, dataset, patterns, names)
    except DataprepError as error:
        raise TableError(str(error)) from None


def _documents(
    graph: Graph, corpus: str, dataset: str | None, patterns: list[str] | None, fields: list[str]
) -> pd.DataFrame:
    tokens = _step_of(graph, Tokens, corpus, "tokenized corpus")
    # As in `where`, a signal or `tokens` hides a record's field of the same name.
    fields = [name for name in fields if name not in ("id", "tokens", *tokens.corpus.signals)]
    if taken := [name for name in fields if name in _OWN_COLUMNS]:
        raise TableError(f'fields: the table has a column "{taken[0]}" of its own.')
    mix = None if dataset is None else _step_of(graph, MixtureStep, dataset, "dataset")
    if mix and corpus not in mix.corpora:
        raise TableError(f"{dataset} takes nothing from {corpus}.")
    own = [step for step in graph.steps if step.group == corpus]
    filters = [step for step in own if step.kind.drops]
    wanted = [tokens, *filters, *(step for step in own if step.kind.name in ("fields", "signals"))]
    plans = survey(graph, Request([step.name for step in [*wanted, *filter(None, [mix])]]), np.inf)
    tasks = _chosen(plans[tokens].tasks, patterns)
    _require_built(tasks)
    tables = [_own_columns(tokens, task) for task in tasks]
    lines = [table.pop("row") for table in tables]
    partitions = {task.partition for task in tasks}
    measured = [task for s in own if isinstance(s, SignalsStep) for task in plans[s].tasks]
    _require_built(measured := [task for task in measured if task.partition in partitions])
    signals = signal_files(measured)
    for table, task, rows in zip(tables, tasks, lines, strict=True):
        columns, filtered = _signal_columns(signals.get((corpus, task.partition)), tokens, task)
        table |= columns | _drop_columns(plans, filters, task, rows, filtered)
    if mix:
        _require_built(plans[mix].tasks)
        for table, reasons in zip(tables, mix.left_out(plans[mix].tasks[0], tasks), strict=True):
            table["left_out"] = pa.array(reasons, pa.string())
    whole = pa.concat_tables(map(pa.table, tables), promote_options="default")
    for at, (name, column) in enumerate(read_fields(plans, tokens.rule, tasks, lines, fields), 4):
        whole = whole.add_column(at, name, column)
    frame: pd.DataFrame = whole.to_pandas()
    for name in fields:
        # pandas holds whole numbers as floats once one is missing, which rounds the long ones.
        column = whole.column(name)
        if pa.types.is_integer(column.type) and (frame[name].abs() >= 2**53).any():
            frame[name] = pd.array(column.to_pylist())
    if patterns is None:
        return frame
    named = {file.key for task in tasks for file in _matches(task, patterns)}
    return frame[frame["file"].isin(named)].reset_index(drop=True)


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


def _own_columns(step: Tokens, task: Task) -> dict[str, Any]:
    """Return the columns that a token file gives. `row` has the lines as that file counts them."""
    assert task.file
    counts = task.result(TokenizedFile)
    file = step.token_file(task, counts.tokens, counts.documents).with_sound_table()
    rows = file.rows(0, counts.documents)
    ids, lines = file.record_ids(rows), rows.table["line"].astype(np.int64)
    is_bundle = bool(task.file.members)
    return {
        "file": pa.array(ids if is_bundle else [task.partition] * len(ids), pa.string()),
        "line": np.ones_like(lines) if is_bundle else lines,
        "id": pa.array([one or None for one in ids], pa.string()),
        "tokens": np.diff(rows.bounds),
        "row": lines,
    }


def _signal_columns(
    signals: SignalFile | None, step: Tokens, task: Task
) -> tuple[dict[str, Any], _Dropped]:
    """Return a file's signals, and the documents that cleaning drops."""
    if not signals:
        return {}, {}
    counts, dropped = task.result(TokenizedFile), _Dropped()
    table = step.token_file(task, counts.tokens, counts.documents).read_table()
    names = [(rule.step, rule.reason) for rule in signals.rules]
    for run in signals.runs(table):
        codes = judge(signals.rules, run).codes.tolist()
        pairs = zip(table["line"][run.places].tolist(), codes, strict=True)
        dropped |= {line: names[code - 1] for line, code in pairs if code}
    return signals.columns(table, signals.settings.signals), dropped


def _drop_columns(
    plans: Plans, filters: Sequence[Step], task: Task, lines: Any, filtered: _Dropped
) -> dict[str, Any]:
    """Return the step that dropped each document first, and its reason."""
    dropped = dict(filtered)
    for step in filters:
        (own,) = (one for one in plans[step].tasks if one.partition == task.partition)
        _require_built([own])
        assert step.kind.drops
        for row in DropTable(own.cache, step.kind.outputs[0], step.kind.drops).rows():
            dropped.setdefault(row["line"], (step.kind.name, row["reason"]))
    pairs = [dropped.get(line, (None, None)) for line in lines.tolist()]
    return {
        name: pa.array([pair[at] for pair in pairs], pa.string())
        for at, name in enumerate(("dropped_by", "reason"))
    }

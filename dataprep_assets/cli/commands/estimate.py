"""`dataprep estimate` estimates each corpus's tokens and the size of its shards from a sample."""

import argparse
import math
from collections.abc import Iterator

from tqdm import tqdm

from dataprep_assets.cli import progress
from dataprep_assets.cli.output import emit, say, table
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.errors import SettingsError
from dataprep_assets.graph import project_graph
from dataprep_assets.project.datasets import DatasetSettings
from dataprep_assets.project.load import load_project
from dataprep_assets.project.settings import Settings
from dataprep_assets.report.wording import counted
from dataprep_assets.shards.formats import FORMATS
from dataprep_assets.tokens.estimate.estimator import Estimator
from dataprep_assets.tokens.estimate.statistics import Estimate
from dataprep_assets.tokens.step import Tokens


def run(arguments: argparse.Namespace) -> int:
    project = load_project(arguments.project)
    settings, graph = project.settings, project_graph(project).with_workers(arguments.workers)
    steps = estimate_steps(graph, arguments.names)
    if not steps:
        raise SettingsError("There is no corpus to estimate: only those that are tokenized can be.")
    estimator, status = Estimator(graph, steps, arguments.seed), 0
    try:
        sample(estimator, graph, arguments.precision)
    except KeyboardInterrupt:
        say("\nInterrupted. This is the estimate so far.")
        status = 130
    estimates, vocabulary = estimator.estimates(), steps[0].tokenizer().vocabulary
    space = {}
    for name, estimate in estimates.items():
        dataset, ids = _dataset_of(name, settings), estimator.ids(name)
        space[name] = FORMATS[dataset.format].estimate_bytes(
            estimate, ids, dataset.seq_len, vocabulary
        )
    rows = [_row(name, estimate, space[name]) for name, estimate in estimates.items()]
    say(table([*rows, _row("total", sum(estimates.values(), Estimate()), sum(space.values()))]))
    if unread := [
        name for name, estimate in estimates.items() if not estimate.sampled + estimate.tokenized
    ]:
        say(f"The total lacks {', '.join(unread)}.")
    for note in notes_of(estimator):
        say(note)
    emit(arguments, {name: _json(estimate, space[name]) for name, estimate in estimates.items()})
    return status


def estimate_steps(graph: Graph, names: list[str]) -> list[Tokens]:
    """Return the tokens steps of the corpora that the named entries are or depend on."""
    entries = {step.entry for step in graph.with_upstream(graph.named(names))}
    return [s for s in graph.steps if isinstance(s, Tokens) and s.entry in entries]


def sample(estimator: Estimator, graph: Graph, precision: float) -> None:
    show = progress.status_line()

    def running(name: str, estimate: Estimate) -> None:
        has_margin = 0 < estimate.margin < math.inf
        margin = f" ± {estimate.margin / estimate.tokens:.1%}" if has_margin else ""
        read = f"{estimate.sampled + estimate.tokenized:,} of {counted(estimate.files, 'file')}"
        show(f"{name}: about {estimate.tokens:,.0f} tokens{margin}, from {read}")

    try:
        with graph.pool() as pool:
            estimator.run(pool, precision, running)
    finally:
        progress.clear()


def notes_of(estimator: Estimator) -> Iterator[str]:
    for note in estimator.notes:
        yield f"note: {note}"
    for name, estimate in estimator.estimates().items():
        if estimate.rejected:
            bad = counted(estimate.rejected, "bad record")
            yield f"note: {name}: {bad} in the files read, not counted. A build says why"


def _dataset_of(corpus: str, settings: Settings) -> DatasetSettings:
    """Return the settings of the first dataset that uses a corpus, or else the defaults."""
    for dataset in settings.datasets.values():
        if corpus in settings.corpora_in(dataset.sources):
            return dataset
    return DatasetSettings.model_validate({"sources": corpus})


def _bounds(estimate: Estimate) -> tuple[int, int | None]:
    tokens, margin = estimate.tokens, estimate.margin
    if margin == math.inf:
        return 0, None
    return max(0, math.floor(tokens - margin)), math.ceil(tokens + margin)


def _row(name: str, estimate: Estimate, shard_bytes: int) -> dict[str, str | int]:
    low, high = _bounds(estimate)
    if estimate.tokens == 0 and high is None:
        unknown = dict.fromkeys(["documents", "bytes", "tokens", "95% interval", "shards"], "?")
        return {"corpus": name, "files read": f"0 of {estimate.files:,}", **unknown}
    interval = "unknown" if high is None else f"{low:,} to {high:,}"
    return {
        "corpus": name,
        "files read": f"{estimate.sampled + estimate.tokenized:,} of {estimate.files:,}",
        "documents": round(estimate.documents),
        "bytes": tqdm.format_sizeof(estimate.text_bytes, "B"),
        "tokens": round(estimate.tokens),
        "95% interval": "exact" if estimate.exact else interval,
        "shards": tqdm.format_sizeof(shard_bytes, "B"),
    }


def _json(estimate: Estimate, shard_bytes: int) -> dict[str, object]:
    low, high = _bounds(estimate)
    return {
        "documents": round(estimate.documents),
        "bytes": round(estimate.text_bytes),
        "tokens": round(estimate.tokens),
        "low": low,
        "high": high,
        "exact": estimate.exact,
        "shard_bytes": shard_bytes,
        "files": estimate.files,
        "files_read": estimate.sampled + estimate.tokenized,
    }

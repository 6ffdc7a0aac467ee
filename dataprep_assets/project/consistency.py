"""Refuses settings that are valid by themselves, but do not fit those of another entry."""

import re
from graphlib import CycleError, TopologicalSorter

from dataprep_assets.project.conditions import SAMPLE_COLUMNS
from dataprep_assets.project.datasets import BUILD_ID
from dataprep_assets.project.entries import Entries
from dataprep_assets.project.spelling import did_you_mean

_COLUMNS = (
    *("corpus", "file", "line", "id", "text", "text_hash", "tokens", "minhash", "dropped_by"),
    *("reason", "left_out", "cluster_size", "kept_corpus", "kept_file", "kept_line", "overlap"),
    *SAMPLE_COLUMNS,
)
"""The columns that SQL and the tables of documents have of their own."""


def check_scorers(entries: Entries) -> None:
    """Raise if a scorer's name is taken, or its good and bad corpora overlap."""
    signals = {signal for own in entries.sources.values() for signal in own.signals}
    for name, scorer in entries.scorers.items():
        if name.lower() in {*signals, *_COLUMNS} or not name.isidentifier():
            raise ValueError(
                f'scorers: "{name}" cannot be a column, or is one already. Choose another name'
            )
        for dataset in (n for n, own in entries.datasets.items() if name in own.fields.values()):
            raise ValueError(
                f'datasets.{dataset}.fields: "{name}" is a scorer, and only a record\'s fields '
                "can be carried. The tables of documents have the scores. If the records have "
                "such a field, rename the scorer"
            )
        good, bad = entries.corpora_in(scorer.good), entries.corpora_in(scorer.bad)
        if both := [corpus for corpus in good if corpus in bad]:
            raise ValueError(f'scorers.{name}: "{both[0]}" is both good and bad')


def check_carried_text(entries: Entries) -> None:
    """Raise if a dataset would carry on a text field as it was before cleaning."""
    for name, dataset in entries.datasets.items():
        taken = entries.corpora_in(dataset.sources)
        for corpus in (entries.corpora[member] for member in taken if member in entries.corpora):
            texts = {
                field
                for field in dataset.fields.values()
                for text in corpus.text or ("text", "content")
                if f"{text}.".startswith(f"{field}.")
            }
            clean = corpus.clean
            if texts and clean and (clean.secrets or clean.pii or clean.python):
                raise ValueError(
                    f'datasets.{name}.fields: "{min(texts)}" would be carried as it was before '
                    "cleaning, with all that secrets, pii or python removed. Leave it out, or "
                    "name another field in the corpus's text"
                )


def check_after(entries: Entries) -> None:
    """Raise if `after` names no dataset or build, or makes a cycle."""
    for name, dataset in entries.datasets.items():
        for earlier, slash, build in (reference.partition("/") for reference in dataset.after):
            # A build can be named even after its dataset was removed from the project.
            if earlier not in entries.datasets and not (slash and earlier.isidentifier()):
                others = [other for other in entries.datasets if other != name]
                hint = did_you_mean(earlier, others)
                raise ValueError(f'datasets.{name}.after: there is no dataset "{earlier}". {hint}')
            if slash and not re.fullmatch(BUILD_ID, build):
                raise ValueError(
                    f'datasets.{name}.after: "{build}" is no build\'s id. `dataprep status` '
                    "lists those"
                )
    predecessors = {name: dataset.after_datasets for name, dataset in entries.datasets.items()}
    try:
        TopologicalSorter(predecessors).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise ValueError(
            f"datasets.{cycle[0]}.after: this is a cycle: {' after '.join(cycle)}"
        ) from None

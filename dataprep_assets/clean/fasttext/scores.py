"""Measures the score that a classifier gives a text."""

from collections.abc import Sequence

import numpy as np

from dataprep_assets.clean.fasttext.model import load_model
from dataprep_assets.clean.kernels.texts import Array
from dataprep_assets.clean.named_files import NamedFile
from dataprep_assets.errors import RefusedError
from dataprep_assets.report.wording import some_of

_PREFIX = "__label__"


def classifier_scores(model: NamedFile, label: str, texts: Sequence[str]) -> Array:
    """Return the label's probability for each text, whose lines are joined as DCLM joins them."""
    column = label_column(model, label)
    lines = [" ".join(text.strip().splitlines()).encode() for text in texts]
    return np.concatenate([batch[:, column] for batch in load_model(model).probabilities(lines)])


def label_column(model: NamedFile, label: str) -> int:
    labels = [name.removeprefix(_PREFIX) for name in load_model(model).labels]
    if label.removeprefix(_PREFIX) not in labels:
        raise unknown_label(model, label)
    return labels.index(label.removeprefix(_PREFIX))


def unknown_label(model: NamedFile, name: str) -> RefusedError:
    labels = [label.removeprefix(_PREFIX) for label in load_model(model).labels]
    start = name.removeprefix(_PREFIX).lower()[:2]
    labels.sort(key=lambda label: not label.startswith(start))
    problem = f'has no label "{name}"' if name else "needs a label to score"
    return RefusedError(f"{model} {problem}. Its labels are {some_of(labels, 10)}.")

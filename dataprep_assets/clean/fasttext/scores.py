"""Measures a text's language, and the score that a classifier gives it."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from dataprep_assets.clean.fasttext.model import load_model
from dataprep_assets.clean.kernels.texts import Array
from dataprep_assets.clean.named_files import NamedFile
from dataprep_assets.errors import RefusedError
from dataprep_assets.project.cleaning import ANY_LANGUAGE
from dataprep_assets.report.wording import some_of

_PREFIX = "__label__"


def language_scores(
    model: NamedFile, keep: tuple[str, ...], texts: Sequence[bytes]
) -> dict[str, Array]:
    """Return the likeliest language, its score, and the best score of the languages to keep."""
    loaded, wanted = load_model(model), language_columns(model, keep)
    names = np.array([label.removeprefix(_PREFIX) for label in loaded.labels], object)
    chunks = [
        (names[batch.argmax(axis=1)], batch.max(axis=1), batch[:, wanted].max(axis=1))
        for batch in loaded.probabilities(texts)
    ]
    columns = map(np.concatenate, zip(*chunks, strict=True))
    return dict(zip(("language", "language_score", "kept_language_score"), columns, strict=True))


def classifier_scores(model: NamedFile, label: str, texts: Sequence[str]) -> Array:
    """Return the label's probability for each text, whose lines are joined as DCLM joins them."""
    column = label_column(model, label)
    lines = [" ".join(text.strip().splitlines()).encode() for text in texts]
    return np.concatenate([batch[:, column] for batch in load_model(model).probabilities(lines)])


@cache
def language_columns(model: NamedFile, keep: tuple[str, ...]) -> list[int]:
    """Find the labels of some languages. `en` also stands for `eng_Latn`, and `eng` for `en`."""
    import pycountry

    labels = [label.removeprefix(_PREFIX).lower() for label in load_model(model).labels]
    columns: list[int] = []
    for name in keep:
        code = name.removeprefix(_PREFIX).lower()
        known = pycountry.languages.get(alpha_2=code) or pycountry.languages.get(alpha_3=code)
        codes = {code, getattr(known, "alpha_2", code), getattr(known, "alpha_3", code)}
        matching = [n for n, label in enumerate(labels) if label == code or code == ANY_LANGUAGE]
        matching = matching or [
            n for n, label in enumerate(labels) if label.partition("_")[0] in codes
        ]
        if not matching:
            raise _unknown(model, name)
        columns += matching
    return columns


def label_column(model: NamedFile, label: str) -> int:
    labels = [name.removeprefix(_PREFIX) for name in load_model(model).labels]
    if label.removeprefix(_PREFIX) not in labels:
        raise _unknown(model, label)
    return labels.index(label.removeprefix(_PREFIX))


def _unknown(model: NamedFile, name: str) -> RefusedError:
    labels = [label.removeprefix(_PREFIX) for label in load_model(model).labels]
    start = name.removeprefix(_PREFIX).lower()[:2]
    labels.sort(key=lambda label: not label.startswith(start))
    return RefusedError(f'{model} has no label "{name}". Its labels are {some_of(labels, 10)}.')

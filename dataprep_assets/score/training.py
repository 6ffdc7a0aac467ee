"""Trains a fastText classifier to tell a sample of good documents from one of bad documents."""

import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.corpus.documents.sample import sample_texts
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.errors import RefusedError
from dataprep_assets.report.wording import counted
from dataprep_assets.storage.inputs import InputFile
from dataprep_assets.storage.location import Location

GOOD, _BAD = "good", "bad"
_SAMPLE_BYTES, _LONGEST_SAMPLE, _SCORED_CHARACTERS = 50 << 20, 8000, 100_000
_MIN_DOCUMENTS, _MAX_IMBALANCE, _MAX_HELD_OUT = 10, 3, 2000
_UPDATES, _MIN_EPOCHS, _MAX_EPOCHS = 100_000, 5, 50
_OPTIONS = {"dim": 16, "lr": 0.5, "wordNgrams": 2, "bucket": 1 << 20, "minCount": 2}
_SHOWN, _SHOWN_CHARACTERS = 5, 300
_FLORETS_SETTINGS = slice(52, 60)

Files = Sequence[tuple[InputFile, TextRule]]


@dataclass(frozen=True)
class ScoredExample:
    score: float
    side: str
    text: str


@dataclass(frozen=True)
class TrainingReport:
    trained_on: dict[str, int]
    """The number of good and of bad documents."""
    held_out: int
    auc: float
    highest: list[ScoredExample]
    lowest: list[ScoredExample]


def words_of(text: str) -> str:
    """Return a text as fastText needs it, with a space between all words and marks.

    A character of a script without spaces is a word, since pairs of words count too. No word has
    an underscore, so none can pass for one of fastText's labels.
    """
    return " ".join(_word_pattern().findall(text[:_SCORED_CHARACTERS].lower()))


@cache
def _word_pattern() -> Any:
    import regex

    scripts = ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar")
    unspaced = "".join(rf"\p{{{script}}}" for script in scripts)
    return regex.compile(rf"(?V1)[[\p{{L}}\p{{M}}\p{{N}}]--[{unspaced}]]+|[^\s\x00]")


def train(setting: str, good: Files, bad: Files, seed: int, target: Location) -> TrainingReport:
    """Write the model to `target`. The same files and seed give the same bytes."""
    samples = _samples(setting, good, bad, seed)
    counts = {side: min(len(texts) // 5, _MAX_HELD_OUT) for side, texts in samples.items()}
    held_out = [(side, text) for side, texts in samples.items() for text in texts[: counts[side]]]
    lines = [
        f"__label__{side} {words_of(text)}\n"
        for side, texts in samples.items()
        for text in texts[counts[side] :]
    ]
    order = np.random.RandomState(seed % (1 << 32)).permutation(len(lines))
    with tempfile.TemporaryDirectory() as folder:
        import floret

        data, saved = Path(folder, "train.txt"), Path(folder, "model.bin")
        data.write_text("".join(lines[at] for at in order), "utf-8")
        epochs = int(np.clip(_UPDATES // len(lines), _MIN_EPOCHS, _MAX_EPOCHS))
        # Several threads would race, and give another model each time.
        model = floret.train_supervised(str(data), epoch=epochs, thread=1, verbose=0, **_OPTIONS)
        model.save_model(str(saved))
        target.write(_as_fasttext(saved.read_bytes()))
    scores = np.array([_good_score(model, text) for _, text in held_out])
    ranked = [
        ScoredExample(float(scores[at]), side, re.sub(r"\s+", " ", text)[:_SHOWN_CHARACTERS])
        for at in np.argsort(-scores, kind="stable")
        for side, text in [held_out[at]]
    ]
    trained_on = {side: len(texts) - counts[side] for side, texts in samples.items()}
    auc = _auc(scores[: counts[GOOD]], scores[counts[GOOD] :])
    return TrainingReport(trained_on, len(held_out), auc, ranked[:_SHOWN], ranked[::-1][:_SHOWN])


def _good_score(model: Any, text: str) -> float:
    predictions = model.f.predict(f"{words_of(text)}\n", 2, 0, "strict")
    return float({label: chance for chance, label in predictions}[f"__label__{GOOD}"])


def _samples(setting: str, good: Files, bad: Files, seed: int) -> dict[str, list[str]]:
    """Return distinct texts of each side in a seeded order. A text on both sides is good."""
    drawn = {GOOD: sample_texts(good, seed, _SAMPLE_BYTES, _LONGEST_SAMPLE)}
    is_good = set(drawn[GOOD]).__contains__
    drawn[_BAD] = [
        t for t in sample_texts(bad, seed, _SAMPLE_BYTES, _LONGEST_SAMPLE) if not is_good(t)
    ]
    for side, texts in drawn.items():
        if len(texts) < _MIN_DOCUMENTS:
            raise RefusedError(
                f"{setting}.{side} has {counted(len(texts), 'distinct document')} of its own that "
                f"cleaning keeps, and training needs {_MIN_DOCUMENTS} or more."
            )
    most = _MAX_IMBALANCE * min(map(len, drawn.values()))
    return {
        side: [t.decode(errors="ignore") for t in texts[:most]] for side, texts in drawn.items()
    }


def _as_fasttext(model: bytes) -> bytes:
    """Return floret's file without the two settings that it adds to fastText's header."""
    return model[: _FLORETS_SETTINGS.start] + model[_FLORETS_SETTINGS.stop :]


def _auc(good: NDArray[Any], bad: NDArray[Any]) -> float:
    """Return the chance that a good document scores above a bad one. A tie counts half."""
    below = sum(np.sort(bad).searchsorted(good, side).sum() for side in ("left", "right"))
    return float(below / (2 * len(good) * len(bad)))

"""Our reader of fastText's models against fastText's own code."""

import os
import random

import fasttext
import numpy as np
import pytest

from dataprep_assets.clean.fasttext.model import FastTextModel
from dataprep_assets.clean.fasttext.model_file import BadModelError, unpack
from dataprep_assets_tests.support.fasttext_models import LOSSES, model_bytes
from dataprep_assets_tests.support.fuzz_texts import awkward_text
from dataprep_assets_tests.support.language_model import LANGUAGE_MODEL

ROUNDS = int(os.getenv("DATAPREP_FUZZ_ROUNDS", "1"))
TEXTS = ["", "the river", "a __label__hq café __label__x 東京 a", "the </s> river", "é" * 300]
# fastText adds in single precision, so on long texts its own error shows.
TEXTS += [awkward_text(seed)[:200] for seed in range(60)]


UTF8 = [text.encode() for text in TEXTS]


def opened(data, folder):
    unpack(data, folder)
    return FastTextModel(folder)


def require_same(path, folder, tolerance=3e-5):
    with open(path, "rb") as file:
        model, theirs = opened(file.read(), folder), fasttext.load_model(str(path))
    for text, ours in zip(TEXTS, np.concatenate(list(model.probabilities(UTF8))), strict=True):
        predicted = dict(zip(*theirs.predict(text.replace("\n", " "), k=-1), strict=True))
        expected = [predicted.get(label, 0) for label in model.labels]
        assert ours.tolist() == pytest.approx(expected, abs=tolerance), ascii(text)


@pytest.mark.slow
def test_the_language_model(tmp_path):
    require_same(LANGUAGE_MODEL, tmp_path)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"labels": "abcdefghi", "ngrams": 3, "subwords": (1, 4)},
        {"labels": "abc", "subwords": (2, 5), "quantized": True},
        {"subwords": (3, 6), "version": 11},
        {"labels": "a", "ngrams": 1, "buckets": 0},
    ],
)
def test_each_kind_of_model(tmp_path, loss, shape):
    (path := tmp_path / "model.bin").write_bytes(model_bytes(loss, **shape))
    require_same(path, tmp_path)


def test_a_score_does_not_depend_on_the_other_texts(tmp_path):
    model = opened(model_bytes(labels="abcdefghi", subwords=(1, 4)), tmp_path)
    alone = [next(model.probabilities([text]))[0].tolist() for text in UTF8]
    assert next(model.probabilities(UTF8)).tolist() == alone


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (b"", "not a .bin or .ftz file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (model_bytes(kind=1), "word vectors"),
        (model_bytes(version=13), "version 13"),
        (model_bytes()[:-1], "cut off"),
        (model_bytes()[:-4] + b"\0\0\xc0\x7f", "not numbers"),
    ],
    ids=range(6),
)
def test_a_file_that_is_no_classifier_is_refused(tmp_path, data, problem):
    with pytest.raises(BadModelError, match=problem):
        unpack(data, tmp_path)


@pytest.mark.parametrize("quantized", [False, True])
def test_a_damaged_model_is_refused_or_gives_probabilities(tmp_path, quantized):
    choose, refused = random.Random(0), 0
    whole = model_bytes("hs", "abc", subwords=(1, 3), quantized=quantized)
    for _ in range(150 * ROUNDS):
        data = bytearray(whole)
        at = choose.randrange(choose.choice([100, 600, len(data)]))
        data[at : at + 1] = choose.choice([b"", b"\0", b"\xff", b"\x7f", choose.randbytes(1)])
        try:
            model = opened(bytes(data), tmp_path)
        except BadModelError:
            refused += 1
        else:
            assert all(((p >= 0) & (p < 1.001)).all() for p in model.probabilities(UTF8[:8]))
    assert refused

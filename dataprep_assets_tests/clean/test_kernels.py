"""The compiled kernels against spaCy and the plain Python rules."""

import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from dataprep_assets.clean.filters.gopher_quality import GopherQuality
from dataprep_assets.clean.kernels import reference
from dataprep_assets.clean.kernels.splitter.pipelines import pipeline
from dataprep_assets.clean.kernels.splitter.splitting import split
from dataprep_assets.clean.kernels.texts import Texts
from dataprep_assets.clean.sample_check import by_kernels, by_reference
from dataprep_assets.project.cleaning import C4Settings
from dataprep_assets_tests.support.cleaning import prose
from dataprep_assets_tests.support.fuzz_texts import awkward_text

ROUNDS = int(os.getenv("DATAPREP_FUZZ_ROUNDS", "1"))
STOP_WORDS = GopherQuality().stop_words
LENIENT = C4Settings(line_endings=False, curly_bracket=False, min_words_per_line=1)


def require_same_tokens(texts):
    tokens, whole = split(Texts.of(texts)), "".join(texts)
    for text, first, stop in zip(texts, tokens.bounds, tokens.bounds[1:], strict=False):
        found = [whole[start:end] for start, end in tokens.spans[first:stop]]
        assert found == reference.tokens_of(text), ascii(text)


def require_same_counts(texts, c4):
    pairs = zip(by_kernels(texts, c4, STOP_WORDS), by_reference(texts, c4, STOP_WORDS), strict=True)
    for text, (ours, theirs) in zip(texts, pairs, strict=True):
        assert ours == theirs, ascii(text[:2000])


def test_tokens_of_awkward_texts():
    require_same_tokens([awkward_text(seed) for seed in range(1500 * ROUNDS)])


def test_tokens_around_spacys_exceptions():
    choose, known = random.Random(0), sorted(pipeline().tokenizer.rules)
    around = ["", "", " ", "(", ")", ".", ",", '"', "'", "-", "...", "'s", "x", "1", ":", "/"]
    require_same_tokens(
        [
            "".join(choose.choice(some) for some in (around, [one], around, [*known, *[""] * 999]))
            for one in known * 3 * ROUNDS
        ]
    )


@pytest.mark.parametrize(
    "c4",
    [
        None,
        C4Settings(),
        LENIENT,
        C4Settings(line_endings=False, max_word_length=12, citations=False, lorem_ipsum=False),
        C4Settings(min_words_per_line=0, line_endings=False, javascript=False, policy=False),
    ],
)
def test_counts_of_awkward_texts(c4):
    require_same_counts([awkward_text(seed) for seed in range(200 * ROUNDS)], c4)


@pytest.mark.parametrize("texts", [[], [""], ["", " ", "\n", "\n\n\n", ""]])
def test_empty_texts(texts):
    require_same_counts(texts, LENIENT)


def test_huge_texts():
    lines = "\n".join(prose(n % 150, 2) for n in range(300 * ROUNDS))
    require_same_counts([lines, "x" * 70_000, "東京。" * 300, "(" * 500, "a " * 9000], LENIENT)


def test_texts_whose_hashes_collide():
    """The two Thue-Morse words of this length have the same polynomial hash, modulo 2**64."""
    one = "".join("ab"[n.bit_count() % 2] for n in range(2048))
    other = one.translate(str.maketrans("ab", "ba"))
    require_same_counts([f"{one}\n{other}", f"{one} b c d e {other} b c d e"], None)


@pytest.mark.slow
def test_no_kernel_leaves_its_arrays():
    here = Path(__file__)
    files = [here, here.with_name("test_fasttext.py"), here.parents[1] / "dedup" / "test_near.py"]
    checked = {"NUMBA_BOUNDSCHECK": "1", "DATAPREP_FUZZ_ROUNDS": "3"}
    command = [sys.executable, "-m", "pytest", "-q", "-m", "not slow", *files]
    done = subprocess.run(command, env=os.environ | checked, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:]

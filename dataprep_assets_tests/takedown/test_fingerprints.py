"""Fingerprints against plain sets of 5-grams, and the file that holds them."""

import random

import numpy as np
import pytest

from dataprep_assets.errors import SettingsError
from dataprep_assets.project.takedowns import Takedown, add_takedowns, read_takedowns
from dataprep_assets.takedown.fingerprints import Likeness, Matcher, fingerprint_of
from dataprep_assets.takedown.shingle_table import ShingledTexts, Version
from dataprep_assets_tests.support.takedowns import words


def shingled(texts):
    return ShingledTexts.of([(n, Version.ORIGINAL, text) for n, text in enumerate(texts)])


def fingerprint(text):
    own = shingled([text])
    return fingerprint_of(int(own.words[0]), own[0], np.ones(len(own[0]), np.bool_))


def copies(text, candidates):
    return Matcher([fingerprint(text)], Likeness(0.8)).copies(shingled(candidates)).tolist()


def overlap(*texts):
    a, b = ({*zip(*(t.split()[n:] for n in range(5)), strict=False)} for t in texts)
    return len(a & b) / min(len(a), len(b))


@pytest.mark.parametrize("size", [12, 30, 60, 300, 5000])
def test_a_copy_is_what_shares_most_of_its_5_grams(size):
    rng, text, candidates = random.Random(size), words(size, size), []
    for seed in range(100):
        own = text.split()
        for at in rng.sample(range(size), rng.randrange(2 + size // 8)):
            own[at] = f"new{at}"
        candidates.append(" ".join(own + words(-seed - 1, rng.randrange(size // 4)).split()))
    verdicts = list(
        zip((overlap(text, c) for c in candidates), copies(text, candidates), strict=True)
    )
    assert {is_copy for share, is_copy in verdicts if share >= 0.85} == {True}
    assert {is_copy for share, is_copy in verdicts if share <= 0.68} == {False}


@pytest.mark.parametrize("size", [1, 5, 6, 9, 20, 40])
def test_no_short_text_matches_by_chance(size):
    assert not any(copies(words("one", size), [words(seed, size) for seed in range(5000)]))


def test_a_short_text_matches_whatever_its_case_and_spacing():
    candidates = ["call  ANNA now", "Call Anna now!", "Call Berta now.", "", "?"]
    assert copies("Call Anna now.", candidates) == [True, True, False, False, False]


def test_chinese_matches_with_a_character_changed():
    text, other = (
        "".join(map(chr, random.Random(n).choices(range(0x4E00, 0x5E00), k=150))) for n in (1, 2)
    )
    assert copies(text, [text[:70] + "某" + text[71:], other]) == [True, False]


def test_four_known_words_do_not_give_away_the_fifth():
    sketch = fingerprint(words(1)).sketch
    assert len(sketch.own) / sketch.slots > 0.1


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "takedowns.jsonl"
    add_takedowns(path, [Takedown.of([], [fingerprint(words(seed))]) for seed in range(2)])
    return path


def test_the_file_may_be_saved_by_any_editor(file):
    checksums = [takedown.checksum for takedown in read_takedowns(file)]
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().strip().replace(b"\n", b"\r\n\r\n"))
    add_takedowns(file, [new := Takedown.of([], [fingerprint("Hello")])])
    read = [(takedown.line, takedown.checksum) for takedown in read_takedowns(file)]
    assert read == list(zip([1, 3, 4], [*checksums, new.checksum], strict=True))


@pytest.mark.parametrize(
    "change",
    [
        lambda line: line[:-20],
        lambda line: line.replace(b'"own":[', b'"own":[1,'),
        lambda line: line.replace(b'"version":1', b'"version":2'),
        lambda line: b'{"url": "https://a.example/1"}',
        lambda line: b"<<<<<<< HEAD",
        lambda line: b"\xff\xfe",
    ],
    ids=["cut", "edited", "later", "url", "conflict", "binary"],
)
def test_a_damaged_line_is_named(file, change):
    first, second = file.read_bytes().splitlines()
    file.write_bytes(first + b"\n" + change(second) + b"\n")
    with pytest.raises(SettingsError, match=r"^takedowns\.jsonl:2: "):
        read_takedowns(file)

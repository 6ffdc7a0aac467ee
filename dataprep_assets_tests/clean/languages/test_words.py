"""Each language's words, against spaCy itself and against datatrove's."""

import os
import random

import pytest

from dataprep_assets.clean.kernels.splitter.pipelines import pipeline
from dataprep_assets.clean.kernels.texts import Texts
from dataprep_assets.clean.languages.splitters import Splitter, splitter_of, tuned_with
from dataprep_assets_tests.support.fuzz_texts import awkward_text
from dataprep_assets_tests.support.languages import GOLDEN, PROSE

PIPELINES = sorted(set(tuned_with().values()) - {"other", "jieba", "sudachi"})
# These have rules of kinds that English lacks. DATAPREP_FUZZ_ROUNDS makes the test take all.
UNUSUAL = ["de", "fr", "ru", "pt", "el", "hu", "lb", "sl", "tr", "ms"]


def words(splitter, texts):
    tokens, whole = splitter.split(Texts.of(texts)), "".join(texts)
    pairs = zip(tokens.bounds, tokens.bounds[1:], strict=False)
    return [[whole[start:end] for start, end in tokens.spans[first:stop]] for first, stop in pairs]


@pytest.mark.parametrize("row", [r for r in GOLDEN if "words" in r], ids=lambda r: r["language"])
def test_words_are_datatroves(row):
    texts = [row["text"], " ", row["text"]]
    assert words(splitter_of(row["language"]), texts) == [row["words"], [], row["words"]]


@pytest.mark.slow
@pytest.mark.parametrize("code", PIPELINES if os.getenv("DATAPREP_FUZZ_ROUNDS") else UNUSUAL)
def test_the_compiled_splitter_equals_a_blank_pipeline(code):
    tokenizer, choose = pipeline(code).tokenizer, random.Random(0)
    around = ["", "", " ", "(", ")", ".", ",", '"', "'", "-", "...", "x", "1", ":", "/"]
    exceptions = choose.choices(sorted(tokenizer.rules), k=800)
    texts = [*PROSE.values(), *map(awkward_text, range(100))]
    texts += [choose.choice(around) + string + choose.choice(around) for string in exceptions]
    for text, ours in zip(texts, words(Splitter(code), texts), strict=True):
        assert ours == [t.text for t in tokenizer(text) if not t.text.isspace()], ascii(text)


def test_latin_names_in_chinese_are_split_as_jieba_splits_them():
    expected = "用 apt - get 编辑 smb . conf \uff0c 版本 1.18 . 1 和 C++"
    assert words(splitter_of("cmn_Hani"), [expected.replace(" ", "")]) == [expected.split()]


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("tha_Thai", "ฉันชอบกินข้าว", ["ฉัน", "ชอบ", "กิน", "ข้าว"]),
        ("khm_Khmr", "ខ្ញុំ\u200bមាន\u200bផ្ទះ", ["ខ្ញុំ", "មាន", "ផ្ទះ"]),
        ("bod_Tibt", "ང་དང་ཁྱེད།", ["ང་", "དང་", "ཁྱེད", "།"]),
    ],
)
def test_the_general_splitter_makes_no_token_of_what_stands_between_words(language, text, expected):
    assert words(splitter_of(language), [text]) == [expected]


@pytest.mark.parametrize("language", ["cmn_Hani", "jpn_Jpan", "tha_Thai"])
def test_a_library_loses_no_character(language):
    texts = [*map(awkward_text, range(100)), "\ufdfa" * 5000, "あ" * 20_000, "a\0b", ""]
    for text, own in zip(texts, words(splitter_of(language), texts), strict=True):
        visible = ("".join(part.replace("\u200b", "").split()) for part in (text, "".join(own)))
        assert next(visible) == next(visible), ascii(text[:200])

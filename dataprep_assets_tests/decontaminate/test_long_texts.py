import re
import tracemalloc
import unicodedata
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dataprep_assets.decontaminate import batches
from dataprep_assets.decontaminate.item_runs import EvaluationItem
from dataprep_assets.decontaminate.ngram_index import NgramIndex

PARTS = ["a", "b", "e\u0301", "é", " ", "\n", "-", "- - - - - -", "aaaaaaaaa"]
texts = st.lists(st.sampled_from(PARTS), max_size=30).map("".join)


def spellings(text):
    text = unicodedata.normalize("NFKC", text)
    return [re.findall(r"[\w\u0301]+", one) for one in (text, text.replace("-", ""))]


@settings(max_examples=50)
@given(texts, texts, texts)
def test_texts_that_are_cut_in_pieces_match_as_in_a_plain_search(item, before, after):
    item = f"{item} a b"
    runs = {
        " ".join(words[at : at + 3])
        for words in spellings(item)
        for at in range(max(1, len(words) - 2))
    }
    documents = [before + after, before + item + after, before + item[3:]]
    expected = [
        number
        for number, text in enumerate(documents)
        if any(f" {run} " in f" {' '.join(one)} " for run in runs for one in spellings(text))
    ]
    with patch.multiple(batches, _BATCH=7, _PIECE=5):
        index = NgramIndex.of([EvaluationItem("e", 1, "text", item, 3, 2)])
        assert sorted(index.matches(documents)) == expected


def test_chinese_is_found_across_every_cut():
    item = "".join(map(chr, range(0x4E00, 0x4E16)))
    with patch.multiple(batches, _BATCH=7, _PIECE=16):
        index = NgramIndex.of([EvaluationItem("e", 1, "text", item)])
        assert len(index.matches(["好" * n + item + "好" for n in range(80)])) == 80


@pytest.mark.parametrize("word", ["word\n", "word\t", "word,", "wörd", "中文的字"])
def test_a_long_document_is_searched_in_bounded_memory(word):
    index = NgramIndex.of([EvaluationItem("e", 1, "text", "问题" * 20)])
    index.matches(["Tables are made at first use: 好"])
    document = word * 1_000_000
    tracemalloc.start()
    try:
        index.matches([document])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 10 * len(document)

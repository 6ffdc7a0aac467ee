"""Chooses the runs of words by which copies of evaluation items are found.

Words that many items share, such as an instruction or a template, say nothing of any one item.
A run must therefore have enough of its item's own words.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.compute.splitmix import Indices
from dataprep_assets.corpus.words import Words, folded, has_unspaced
from dataprep_assets.decontaminate.batches import Splitting, batches

RUN = np.dtype([("hash", "<u8"), ("opening", "<u8"), ("item", "<u4"), ("words", "<u4")])
"""An indexed run. `opening` hashes its first `min_words` words, by the smallest such setting.

`words` counts the run's terms. In a script without spaces, several terms make one word.
"""
_MANY, _MANY_OF_A_LARGE_SET = 8, 50
"""A run is shared if a fifth of a field's items have it. That count is clipped to these bounds."""
_LETTERS_OF_A_LINE = 5
"""Without letters, an item such as 1, 2, 3 would match every section number."""
SHORTEST_LINE = 3
"""A shorter item, such as "Paris" or "42", is a line of countless documents."""
Counts = NDArray[np.float64]
Spans = tuple[NDArray[np.intp], NDArray[np.intp]]


@dataclass(frozen=True)
class EvaluationItem:
    file: str
    line: int
    field: str
    text: str
    words: int = 13
    min_words: int = 8


@dataclass(frozen=True)
class ItemRuns:
    anywhere: NDArray[np.void]
    """The runs that match anywhere in a document, sorted by hash."""
    whole: NDArray[np.void]
    """The shorter runs, which match only a whole line, paragraph or document, sorted by hash."""
    unsearched: int
    """The number of items that have neither: they are too short, or many records have them."""


def runs_of(items: Sequence[EvaluationItem], splitting: Splitting) -> ItemRuns:
    sizes, opening = Counter((i.file, i.field) for i in items), min(i.min_words for i in items)
    fifths = np.array([sizes[item.file, item.field] / 5 for item in items])
    many = fifths.clip(_MANY, _MANY_OF_A_LARGE_SET)
    chosen = _distinct(items, many, fifths.clip(_MANY))
    texts = [items[number].text for number in chosen]

    def each_batch() -> Iterator[_Batch]:
        for places, words in batches(texts, splitting):
            yield _Batch(items, [chosen[place] for place in places], words)

    every = [batch.rows(batch.all_runs(), opening) for batch in each_batch()]
    shared = _shared_hashes(np.concatenate([np.empty(0, RUN), *every]), many)
    anywhere, whole = [np.empty(0, RUN)], [np.empty(0, RUN)]
    for batch in each_batch():
        for long_spans, short_spans in batch.distinctive_runs(shared):
            anywhere.append(batch.rows(long_spans, opening))
            whole.append(batch.rows(short_spans, 0))
    short = np.concatenate(whole)
    letters = np.array([sum(map(str.isalpha, items[n].text)) for n in short["item"].tolist()])
    both = np.concatenate(anywhere), short[letters >= _LETTERS_OF_A_LINE]
    searched = {_plain(items[n].text) for runs in both for n in np.unique(runs["item"]).tolist()}
    anywhere_runs, whole_runs = (
        runs[np.unique(runs["hash"], return_index=True)[1]] for runs in both
    )
    return ItemRuns(
        anywhere_runs, whole_runs, sum(_plain(item.text) not in searched for item in items)
    )


def _plain(text: str) -> str:
    return " ".join(folded(text).split())


def _distinct(items: Sequence[EvaluationItem], if_short: Counts, if_long: Counts) -> list[int]:
    """Return the number of the first item with each text, unless many records have that text.

    A passage that comes with a few dozen of a large set's questions is still an item. An
    instruction that comes with a fifth of them is not, and neither is "None of the above".
    """
    texts = [_plain(item.text) for item in items]
    copies = Counter((item.file, item.field, text) for item, text in zip(items, texts, strict=True))
    firsts = dict[object, int]()
    for number, (item, text) in enumerate(zip(items, texts, strict=True)):
        is_short = (len(text) / 2 if has_unspaced(text) else text.count(" ") + 1) < item.min_words
        if copies[item.file, item.field, text] < (if_short if is_short else if_long)[number]:
            firsts.setdefault((text, item.words, item.min_words), number)
    return list(firsts.values())


def _shared_hashes(runs: NDArray[np.void], many: Counts) -> Indices:
    runs = runs[np.lexsort((runs["item"], runs["hash"]))]
    hashes, owners = runs["hash"], runs["item"]
    is_new = np.append(True, (hashes[1:] != hashes[:-1]) | (owners[1:] != owners[:-1]))
    hashes, owners = hashes[is_new[: len(hashes)]], owners[is_new[: len(hashes)]]
    distinct, firsts, counts = np.unique(hashes, return_index=True, return_counts=True)
    return np.asarray(distinct[counts >= many[owners[firsts]]])


class _Batch:
    """The words of some items, with their punctuation either deleted or replaced by spaces."""

    def __init__(self, items: Sequence[EvaluationItem], numbers: list[int], words: Words) -> None:
        self._numbers, self._words = np.array(numbers), words
        self._lengths = np.array([items[number].words for number in numbers])
        self._least = np.array([items[number].min_words for number in numbers])

    def rows(self, spans: Spans, opening: int) -> NDArray[np.void]:
        (firsts, ends), words = spans, self._words
        runs = np.empty(len(firsts), RUN)
        runs["hash"], runs["words"] = words.hashes(firsts, ends), ends - firsts
        runs["opening"] = words.hashes(firsts, words.reach(firsts, opening))
        runs["item"] = self._numbers[words.text_of(firsts)]
        return runs

    def all_runs(self) -> Spans:
        firsts = np.arange(len(self._words))
        texts = self._words.text_of(firsts)
        ends = self._words.reach(firsts, self._lengths[texts])
        fits = ends <= self._words.bounds[texts + 1]
        return firsts[fits], ends[fits]

    def distinctive_runs(self, shared: Indices) -> Iterator[tuple[Spans, Spans]]:
        """Yield pairs: runs that match anywhere, and runs that match only whole lines."""
        words, (firsts, ends) = self._words, self.all_runs()
        is_shared, depth = (
            np.isin(words.hashes(firsts, ends), shared),
            np.zeros(len(words) + 1, int),
        )
        np.add.at(depth, firsts[is_shared], 1)
        np.add.at(depth, ends[is_shared], -1)
        is_own = depth.cumsum()[:-1] == 0
        own, texts = np.append(0, is_own.cumsum()), words.text_of(firsts)
        in_run, in_item = own[ends] - own[firsts], np.diff(own[words.bounds])
        share = self._least[texts] / self._lengths[texts]
        is_distinctive = (in_run > 0) & (
            (in_run >= share * (ends - firsts)) | (in_run == in_item[texts])
        )
        none = firsts[:0], ends[:0]
        yield (firsts[is_distinctive], ends[is_distinctive]), none
        # An item without a distinctive run, such as a short one, is taken whole.
        without_run = np.setdiff1d(np.flatnonzero(np.diff(words.bounds)), texts[is_distinctive])
        yield self._whole(words.bounds[without_run], words.bounds[without_run + 1])
        # So is a short question after a shared instruction, which a copy may lack.
        edges = np.union1d(words.bounds, np.flatnonzero(np.diff(is_own)) + 1)
        starts, stops = edges[:-1], edges[1:]
        owners = words.text_of(starts)
        is_short = words.reach(starts, self._lengths[owners]) > stops
        is_question = is_own[starts] & is_short & (stops - starts == in_item[owners])
        yield self._whole(starts[is_question], stops[is_question])

    def _whole(self, firsts: NDArray[np.intp], ends: NDArray[np.intp]) -> tuple[Spans, Spans]:
        words = self._words
        is_long = words.reach(firsts, self._least[words.text_of(firsts)]) <= ends
        is_line = ~is_long & (words.reach(firsts, SHORTEST_LINE) <= ends)
        return (firsts[is_long], ends[is_long]), (firsts[is_line], ends[is_line])

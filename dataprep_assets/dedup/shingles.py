"""Turns documents and conversations into sets of shingles, and proposes band keys for them.

A shingle is the 32-bit hash of a run of words. Numbers count as they are. Case and punctuation do
not, and a letter of a script without spaces is a part of a word, as in decontamination.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import xxhash
from numpy.typing import NDArray

from dataprep_assets.compute.splitmix import Indices, splitmix64
from dataprep_assets.corpus.words import Words, folded, has_unspaced
from dataprep_assets.project.datasets import NearSettings

Shingles = NDArray[np.uint32]
MESSAGE_END, ANSWER, PROMPT, CALLS = "\0", "a", "p", "c"
"""In the text of a conversation, a message starts with its side and ends with this character."""
_BATCH = 1 << 20
"""Words are found in this many characters at a time, at 30 to 80 bytes of memory each."""
_MIN_ANSWER_SHINGLES = 30
"""With fewer shingles, an answer such as "Yes" fits many questions, so both must be equal."""
_END_WORDS, _END_LETTERS, _END_CHARACTERS = 14, 28, 1000
"""The size of a prompt's ends. Copies may differ there by two words, but not by a question."""
_MARKS = re.compile(r"\s+|[.,!?。](?!\d)")
_HALF = np.uint64(32)


@dataclass(frozen=True)
class Signed:
    """Some documents that are long enough to compare."""

    places: list[int]
    sets: list[Shingles]
    """Each document in the form that the kernel `overlaps` reads."""
    bands: Indices


@dataclass(frozen=True)
class _Shingled:
    distinct: Shingles
    """The text's runs of words, sorted."""
    for_minhash: Shingles
    """The runs of `ngram` terms. In Chinese these are shorter, so fewer copies are missed."""


def shingle_sets(texts: Sequence[str], ngram: int) -> list[Shingles]:
    """Return each text's distinct shingles, sorted."""
    return [text.distinct for text in _shingled(texts, ngram)]


def without_marks(text: str) -> str:
    """Return a text without its case, its spaces and the marks that end or divide a sentence."""
    return _MARKS.sub("", folded(text))


def sign_documents(texts: Sequence[str], near: NearSettings) -> Signed:
    shingled = _shingled(texts, near.ngram)
    places = [place for place, text in enumerate(shingled) if len(text.distinct)]
    sets = [_sections([shingled[place].distinct]) for place in places]
    signed = _signatures([shingled[place].for_minhash for place in places], near)
    return Signed(places, sets, _band_keys(signed, near))


def sign_conversations(texts: Sequence[str], near: NearSettings) -> Signed:
    """Compare message by message, so that a long shared one cannot outweigh those that differ."""
    conversations = [text.split(MESSAGE_END)[:-1] for text in texts]
    parts = [part for messages in conversations for m in messages for part in _with_ends(m)]
    shingled = iter(shingle_sets(parts, near.ngram))
    sets, prompts, answers = [], [], []
    for messages in filter(None, conversations):
        own = [[next(shingled) for _ in _with_ends(message)] for message in messages]
        is_weak = [
            message[0] == CALLS
            or (message[0] == ANSWER and len(sections[0]) < _MIN_ANSWER_SHINGLES)
            for message, sections in zip(messages, own, strict=True)
        ]
        for at, message in enumerate(messages):
            if any(is_weak[at : at + 2]) or not all(map(len, own[at])):
                own[at] = [_whole(message)]
        sets.append(_sections([section for sections in own for section in sections]))
        # Examples and passages come first, so the last exchange tells conversations apart best.
        prompts.append(own[max(0, len(own) - 2)][0])
        answers.append(own[-1][0])
    is_odd = np.arange(near.bands * near.rows) % 2
    signed = np.where(is_odd, _signatures(prompts, near), _signatures(answers, near))
    places = [place for place, messages in enumerate(conversations) if messages]
    return Signed(places, sets, _band_keys(signed, near))


def _with_ends(message: str) -> list[str]:
    """Return a message's text, and for a prompt also its two ends, where its question stands."""
    side, text = message[0], message[1:]
    if side != PROMPT:
        return [text]
    start, end = text[:_END_CHARACTERS], text[-_END_CHARACTERS:]
    return [
        text,
        start[:_END_LETTERS] if has_unspaced(start) else " ".join(start.split()[:_END_WORDS]),
        end[-_END_LETTERS:] if has_unspaced(end) else " ".join(end.split()[-_END_WORDS:]),
    ]


def _whole(message: str) -> Shingles:
    """Return one shingle for all of a message, in which signs such as a minus count too."""
    plain = message if message[0] == CALLS else without_marks(message)
    return np.array([xxhash.xxh32_intdigest(plain.encode())], np.uint32)


def _sections(sections: list[Shingles]) -> Shingles:
    return np.concatenate([np.array([len(sections), *map(len, sections)], np.uint32), *sections])


def _shingled(texts: Sequence[str], ngram: int) -> list[_Shingled]:
    pieces: list[list[_Shingled]] = [[] for _ in texts]
    for places, batch in _batches(texts):
        for place, piece in zip(places, _shingled_batch(batch, ngram), strict=True):
            pieces[place].append(piece)
    return list(map(_joined, pieces))


def _joined(pieces: list[_Shingled]) -> _Shingled:
    if len(pieces) == 1:
        return pieces[0]
    distinct = np.unique(np.concatenate([piece.distinct for piece in pieces]))
    return _Shingled(distinct, np.concatenate([piece.for_minhash for piece in pieces]))


def _batches(texts: Sequence[str]) -> Iterator[tuple[list[int], list[str]]]:
    """Yield folded texts with their places. A cut in a long text costs only a few shingles."""
    places, batch, size = list[int](), list[str](), 0
    for place, text in enumerate(texts):
        for start in range(0, len(text) or 1, _BATCH):
            if size + len(piece := folded(text[start : start + _BATCH])) > _BATCH and batch:
                yield places, batch
                places, batch, size = [], [], 0
            places.append(place)
            batch.append(piece)
            size += len(piece) + 1
    if batch:
        yield places, batch


def _shingled_batch(texts: list[str], ngram: int) -> list[_Shingled]:
    words = Words(texts, joined=False, unspaced=True)
    firsts = np.arange(len(words))
    owners = np.repeat(np.arange(len(texts), dtype=np.uint64), np.diff(words.bounds))
    limits = np.repeat(words.bounds[1:], np.diff(words.bounds))

    def keys(ends: NDArray[np.intp]) -> Indices:
        """Return the runs that fit into their texts, each as its text's number and its hash."""
        fits = ends <= limits
        return owners[fits] << _HALF | splitmix64(words.hashes(firsts[fits], ends[fits])) >> _HALF

    def by_text(ordered: Indices) -> list[Shingles]:
        bounds = (ordered >> _HALF).searchsorted(np.arange(len(texts) + 1, dtype=np.uint64))
        hashes = ordered.astype(np.uint32)
        return [hashes[start:stop] for start, stop in pairwise(bounds.tolist())]

    runs = np.sort(keys(ends := words.reach(firsts, ngram)))
    distinct = by_text(runs[np.append(True, runs[1:] != runs[:-1])[: len(runs)]])
    is_spaced = np.array_equal(ends, firsts + ngram)
    return list(map(_Shingled, distinct, distinct if is_spaced else by_text(keys(firsts + ngram))))


def _signatures(sets: list[Shingles], near: NearSettings) -> NDArray[np.uint32]:
    from dataprep_assets.clean.kernels.minhash import signatures

    bounds = np.cumsum([0, *map(len, sets)])
    return signatures(
        np.concatenate([np.empty(0, np.uint32), *sets]), bounds, near.bands * near.rows
    )


def _band_keys(signed: NDArray[np.uint32], near: NearSettings) -> Indices:
    """Hash each band with its number, so that equal values in different bands do not match."""
    keys = splitmix64(np.tile(np.arange(near.bands, dtype=np.uint64), (len(signed), 1)))
    for row in range(near.rows):
        keys = splitmix64(keys + signed[:, row :: near.rows])
    return keys

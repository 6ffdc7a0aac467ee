"""Unigram on many pre-tokens at once, with the results of the tokenizers library."""

from itertools import pairwise
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from dataprep_assets.tokens.engines.words.splitting import NO_ID, PreTokens, ranges
from dataprep_assets.tokens.engines.words.trie import SPACE, Numbers, Trie, text_of
from dataprep_assets.tokens.tokenizer.translation import MARK

_UNKNOWN_PENALTY = 10.0
# Unigram takes a step for each character of the longest pre-token. A step that serves only a few
# is slower than the reference, so that gets the longest few, and any that is very long.
_FEW, _SHORT, _VERY_LONG = 12, 32, 4096


class _UnigramJson(msgspec.Struct):
    vocab: list[tuple[str, float]]
    unk_id: int | None = None
    byte_fallback: bool = False


class Unigram:
    """Takes the pieces with the best sum of scores, by Viterbi's algorithm.

    Rounding decides between orders of the same pieces, as in "---". So the scores are the ones that
    the reference parsed, and are added as it adds them: from the start, as 64-bit floats.
    """

    def __init__(self, reference: Any) -> None:
        model = msgspec.json.decode(reference.__getstate__(), type=_UnigramJson)
        scores = [score for _, score in model.vocab]
        # If all scores were positive, unknown characters could beat a piece that is made of them.
        if model.unk_id is None or model.byte_fallback or min(scores) > 0:
            raise ValueError("the model is not plain Unigram")
        self._trie = Trie({piece: index for index, (piece, _) in enumerate(model.vocab)})
        self._reference, self._unknown = reference, model.unk_id
        # A further piece stands for any unknown character.
        self._scores = np.array([*scores, min(scores) - _UNKNOWN_PENALTY])
        self._lengths = np.array([*(len(piece) for piece, _ in model.vocab), 1], np.int32)

    def __call__(self, pre_tokens: PreTokens) -> NDArray[np.int32]:
        characters, (starts, ends) = pre_tokens.characters, pre_tokens.bounds
        ids = np.full(len(characters), NO_ID, np.int32)
        lengths = ends - starts
        limit = np.clip(np.sort(lengths)[-_FEW:].min(initial=_VERY_LONG), _SHORT, _VERY_LONG)
        is_long = lengths > limit
        for start, end in zip(starts[is_long].tolist(), ends[is_long].tolist(), strict=True):
            tokens = self._reference.tokenize(MARK + text_of(characters[start:end]))
            ids[start - 1 : start - 1 + len(tokens)] = [token.id for token in tokens]
        # The space before a pre-token is the place of its mark.
        starts, lengths = starts[~is_long] - 1, lengths[~is_long] + 1
        if not len(starts):
            return ids
        # In a copy, each pre-token also gets a space of its own after it.
        sources = ranges(starts, lengths + 1)
        marked = characters.take(sources)
        ends = (lengths + 1).cumsum() - 1
        marked[ends - lengths] = ord(MARK)
        pieces = self._best_pieces(marked, ends - lengths, ends)
        places = np.flatnonzero(pieces != NO_ID)
        ids[sources.take(places)] = pieces.take(places)
        return ids

    def _best_pieces(
        self, characters: Numbers, starts: Numbers, ends: Numbers
    ) -> NDArray[np.int32]:
        """Return the id of each chosen piece at the place where it starts."""
        sources, pieces = self._lattice(characters)
        # A step handles the pieces that start equally far into their pre-tokens.
        depths = np.arange(len(characters)) - starts.repeat(ends + 1 - starts)
        steps = depths.astype(np.uint16).take(sources)
        order = steps.argsort(kind="stable")
        sources, pieces = sources.take(order), pieces.take(order)
        targets, sums = sources + self._lengths.take(pieces), self._scores.take(pieces)
        best = np.full(len(characters), -np.inf)
        best[starts] = 0
        step_ends = steps.searchsorted(np.arange(steps.max() + 1, dtype=np.uint16), "right", order)
        for first, last in pairwise([0, *step_ends.tolist()]):
            sums[first:last] += best.take(sources[first:last])
            np.maximum.at(best, targets[first:last], sums[first:last])
        # Of the pieces that end a best path at a place, the one that starts first wins.
        winners = np.flatnonzero(sums == best.take(targets))
        last_pieces = np.full(len(characters), len(pieces))
        np.minimum.at(last_pieces, targets.take(winners), winners)
        ids = np.full(len(characters), NO_ID, np.int32)
        chosen = last_pieces.take(ends)
        while len(chosen):
            places = sources.take(chosen)
            ids[places] = pieces.take(chosen)
            chosen = last_pieces.take(places)
            chosen = chosen[chosen < len(pieces)]
        return self._with_unknowns_fused(ids, starts)

    def _lattice(self, characters: Numbers) -> tuple[Numbers, Numbers]:
        """Return the start and the id of every piece in the text."""
        is_unknown = characters != SPACE
        inside = np.flatnonzero(is_unknown)
        matches = self._trie.matches(characters, inside, np.full(len(inside), self._trie.root))
        _, places, ids = zip(*matches, strict=True)
        is_unknown[places[0]] = False
        unknown = np.flatnonzero(is_unknown)
        unknown_ids = np.full(len(unknown), len(self._scores) - 1)
        return np.concatenate([unknown, *places]), np.concatenate([unknown_ids, *ids])

    def _with_unknowns_fused(self, ids: NDArray[np.int32], starts: Numbers) -> NDArray[np.int32]:
        """Return the ids with one unknown token for each run of them within a pre-token."""
        ids[ids == len(self._scores) - 1] = self._unknown
        places = np.flatnonzero(ids != NO_ID)
        is_unknown = ids.take(places) == self._unknown
        repeated = places[1:][is_unknown[1:] & is_unknown[:-1]]
        first_ids = ids.take(starts)
        ids[repeated] = NO_ID
        ids[starts] = first_ids
        return ids

"""WordPiece on many pre-tokens at once, with the results of the tokenizers library."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from dataprep_assets.tokens.engines.words.splitting import NO_ID, PreTokens, ranges
from dataprep_assets.tokens.engines.words.trie import SPACE, Trie


class _WordPieceJson(msgspec.Struct):
    unk_token: str
    continuing_subword_prefix: str
    max_input_chars_per_word: int


class WordPiece:
    """Takes the longest piece again and again. If none fits, the whole pre-token is unknown."""

    def __init__(self, reference: Any, vocabulary: Mapping[str, int]) -> None:
        """Set up the model. The reference's state lacks a piece if two share an id."""
        model = msgspec.json.decode(reference.__getstate__(), type=_WordPieceJson)
        if model.unk_token not in vocabulary:
            raise ValueError("the model has no token for unknown words")
        self._trie = Trie(vocabulary)
        self._continuing = self._trie.node_of(model.continuing_subword_prefix)
        self._unknown, self._max_length = (
            vocabulary[model.unk_token],
            model.max_input_chars_per_word,
        )

    def __call__(self, pre_tokens: PreTokens) -> NDArray[np.int32]:
        characters, (starts, ends) = pre_tokens.characters, pre_tokens.bounds
        nodes = np.full(len(characters), self._continuing)
        nodes[starts] = self._trie.root
        inside = np.flatnonzero(characters != SPACE)
        longest, lengths = np.empty(len(nodes), np.int32), np.zeros(len(nodes), np.intp)
        for length, places, pieces in self._trie.matches(characters, inside, nodes.take(inside)):
            longest[places], lengths[places] = pieces, length
        ids = np.full(len(characters), NO_ID, np.int32)
        places = starts[ends - starts <= self._max_length]
        is_reached = np.zeros(len(characters), bool)
        while len(places := places[lengths.take(places) > 0]):
            ids[places] = longest.take(places)
            places = places + lengths.take(places)
            is_reached[places] = True
        unknown = ~is_reached[ends]
        ids[ranges(starts[unknown], (ends - starts)[unknown])] = NO_ID
        ids[starts[unknown]] = self._unknown
        return ids

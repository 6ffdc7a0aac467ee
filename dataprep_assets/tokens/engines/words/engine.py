"""Encodes texts word by word, for the tokenizers in which no stage looks past a separator.

The separators are the space, the tab and the two line ends.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from dataprep_assets.tokens.engines.libraries import Encode, Encoded, Reference, with_reference
from dataprep_assets.tokens.engines.words.cache import SEPARATORS, WordCache
from dataprep_assets.tokens.engines.words.splitting import NO_ID, PreTokenizer, PreTokens
from dataprep_assets.tokens.engines.words.unigram import Unigram
from dataprep_assets.tokens.engines.words.wordpiece import WordPiece
from dataprep_assets.tokens.tokenizer.definition import loaded_stages
from dataprep_assets.tokens.tokenizer.translation import MARK

Model = Callable[[PreTokens], NDArray[np.int32]]
"""A model returns an array as long as the characters. A pre-token's ids lie in order within its own
place and the space before it, and NO_ID is everywhere else."""

_DISPUTED = np.iinfo(np.int32).max
"""This id stands for a word that sends its text to the reference."""

_NMT_NFKC = "5d787351d26d9103"
"""The hash of SentencePiece's default table of replacements, as T5 and XLM-R have it."""
_METASPACE = {"type": "Metaspace", "replacement": MARK, "prepend_scheme": "always", "split": True}
_WHITESPACE = {"type": "WhitespaceSplit"}
_ONE_SPACE = {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "}


def suits(reference: Reference) -> bool:
    """Return whether the tokenizer's model is one of this engine's."""
    return type(getattr(reference.model, "model", None)).__name__ in ("Unigram", "WordPiece")


def word_engine(reference: Reference) -> Encode:
    """Return an encoder, or raise ValueError if the tokenizer's stages are not the known ones."""
    model = _model_of(reference.model)
    pre_tokenizer = PreTokenizer(reference.model, marks_words=isinstance(model, Unigram))
    cache = WordCache(partial(_encode_words, pre_tokenizer, model))
    # Flan-T5 keeps the white space at the end of a text, as a lone mark.
    final_ids = reference.encode([" "]).ids

    def encode(texts: list[str]) -> Encoded:
        encoded = cache.encode([text.encode() for text in texts])
        places = np.flatnonzero(encoded.ids == _DISPUTED)
        disputed = set((encoded.offsets.searchsorted(places, "right") - 1).tolist())
        if len(final_ids):
            ends = [text[-1:] or "a" for text in texts]
            encoded = _appended(encoded, [end in SEPARATORS for end in ends], final_ids[0])
            unclear = {end for end in {*ends} - {*SEPARATORS} if not pre_tokenizer.is_letter(end)}
            disputed |= {index for index, end in enumerate(ends) if end in unclear}
        return with_reference(encoded, texts, disputed, reference.encode)

    return encode


def _model_of(tokenizer: Any) -> Model:
    added = tokenizer.get_added_tokens_decoder().values()
    if not all(token.special and tokenizer.encode_special_tokens for token in added):
        raise ValueError("an added token could span words")
    normalizers, pre_tokenizers = loaded_stages(tokenizer)
    match type(tokenizer.model).__name__, normalizers:
        case "WordPiece", [{"clean_text": True, "handle_chinese_chars": True} as bert]:
            is_usual = bert["strip_accents"] in (None, bert["lowercase"])
            if is_usual and pre_tokenizers == [{"type": "BertPreTokenizer"}]:
                return WordPiece(tokenizer.model, tokenizer.get_vocab(with_added_tokens=False))
        case "Unigram", [{"type": "Precompiled", "precompiled_charsmap": str(table)}, *others]:
            is_known = xxhash.xxh3_64_hexdigest(table.encode()) == _NMT_NFKC
            if is_known and [*others, *pre_tokenizers] in (
                [_WHITESPACE, _METASPACE],
                [_ONE_SPACE, _METASPACE],
            ):
                return Unigram(tokenizer.model)
    raise ValueError("the stages are not those of BERT, T5 or XLM-R")


def _encode_words(pre_tokenizer: PreTokenizer, model: Model, words: str) -> Encoded:
    pre_tokens, bounds, disputed = pre_tokenizer.split(words)
    ids = model(pre_tokens)
    ids[bounds[disputed]] = _DISPUTED
    places = np.flatnonzero(ids != NO_ID)
    return Encoded(ids.take(places).view(np.uint32), places.searchsorted(bounds))


def _appended(encoded: Encoded, is_chosen: list[bool], token: int) -> Encoded:
    """Return the ids with a token after each chosen text."""
    ids = np.insert(encoded.ids, encoded.offsets[1:][np.array(is_chosen, bool)], token)
    return Encoded(ids, encoded.offsets + np.cumsum([0, *is_chosen]))

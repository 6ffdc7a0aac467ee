"""SentencePiece, with each distinct word encoded once.

In a BPE model none of whose pieces spans the start of a word, no merge can cross one, so a text's
ids are exactly its words' ids in turn. Llama's and Mistral's models are of that kind.
"""

import re
from array import array
from itertools import chain

import numpy as np
from sentencepiece import SentencePieceProcessor, sentencepiece_model_pb2

from dataprep_assets.tokens.engines import Encode, Encoded

_MARK = "\u2581"
_WORDS = re.compile(r" *[^ \n]+|\n| +")
_MOST_WORDS = 300_000
_LONGEST_KEPT = 64


def word_cache_engine(definition: bytes) -> Encode:
    """Raises ValueError for a model whose words are not independent of each other."""
    model = sentencepiece_model_pb2.ModelProto.FromString(definition)
    trainer, normalizer = model.trainer_spec, model.normalizer_spec
    spans_words = re.compile(f"[^{_MARK}]{_MARK}|[ \n]")
    if not (
        trainer.model_type == trainer.BPE
        and trainer.byte_fallback
        and not trainer.treat_whitespace_as_suffix
        and normalizer.escape_whitespaces
        and not normalizer.precompiled_charsmap
        and not normalizer.remove_extra_whitespaces
        and not any(spans_words.search(piece.piece) for piece in model.pieces)
    ):
        raise ValueError("the model's words are not independent")
    prefix = " " if normalizer.add_dummy_prefix else ""
    normalizer.add_dummy_prefix = False
    processor = SentencePieceProcessor(model_proto=model.SerializeToString())
    known: dict[str, bytes] = {}

    def encode(texts: list[str]) -> Encoded:
        if len(known) > _MOST_WORDS:
            known.clear()
        split = [_WORDS.findall(text and prefix + text.replace(_MARK, " ")) for text in texts]
        new = list(set(chain.from_iterable(split)).difference(known))
        for word, ids in zip(new, processor.encode(new, num_threads=1), strict=True):
            known[word] = array("I", ids).tobytes()
        each = [b"".join(map(known.__getitem__, words)) for words in split]
        for word in new:
            if len(word) > _LONGEST_KEPT:
                del known[word]
        offsets = np.cumsum([0, *map(len, each)]) // 4
        return Encoded(np.frombuffer(b"".join(each), np.uint32), offsets)

    return encode

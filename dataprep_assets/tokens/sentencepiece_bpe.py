"""A SentencePiece BPE model, such as Llama's or Mistral's, as a fastokens engine.

SentencePiece merges the neighbours that make the piece with the best score, so its scores give a
list of merges. That is four times as fast as SentencePiece itself.
"""

import re
from collections import Counter
from typing import Any

import fastokens
import msgspec
import numpy as np
from sentencepiece import sentencepiece_model_pb2

from dataprep_assets.tokens.engines import Encode, Encoded, encode_flat

_MARK = "\u2581"


def sentencepiece_engine(definition: bytes, reference: Encode) -> Encode:
    """Raises ValueError for a model that cannot be expressed exactly."""
    model = sentencepiece_model_pb2.ModelProto.FromString(definition)
    kinds = sentencepiece_model_pb2.ModelProto.SentencePiece
    scores = {one.piece: one.score for one in model.pieces if one.type == kinds.NORMAL}
    if not _is_plain_bpe(model, scores) or any(one.type == kinds.UNUSED for one in model.pieces):
        raise ValueError("the model is not plain BPE")
    # Runs of spaces share one score, and then the leftmost run grows first: the longer piece wins.
    merges = [
        [piece[:cut], piece[cut:]]
        for piece in sorted(scores, key=lambda piece: (-scores[piece], -len(piece)))
        for cut in range(len(piece) - 1, 0, -1)
        if piece[:cut] in scores and piece[cut:] in scores
    ]
    vocabulary = {one.piece: index for index, one in enumerate(model.pieces)}
    bpe = {"type": "BPE", "vocab": vocabulary, "merges": merges, "byte_fallback": True}
    converted = {"added_tokens": [], "model": bpe}
    engine = fastokens.Tokenizer.from_json_str(msgspec.json.encode(converted).decode())
    prefix = _MARK if model.normalizer_spec.add_dummy_prefix else ""
    whole = [re.escape(one.piece) for one in model.pieces if one.type == kinds.USER_DEFINED]
    matched_whole = re.compile("|".join(whole) or "(?!)")

    def encode(texts: list[str]) -> Encoded:
        marked = [text and prefix + text.replace(" ", _MARK) for text in texts]
        encoded = encode_flat(engine, marked)
        # Pieces that SentencePiece matches before any merge are rare in text, and left to it.
        if not (rare := [index for index, text in enumerate(marked) if matched_whole.search(text)]):
            return encoded
        each = [encoded.of(index) for index in range(len(texts))]
        for index in rare:
            each[index] = reference([texts[index]]).ids
        return Encoded(np.concatenate(each), np.cumsum([0, *map(len, each)]))

    return encode


def _is_plain_bpe(model: Any, scores: dict[str, float]) -> bool:
    trainer, normalizer = model.trainer_spec, model.normalizer_spec
    merged = {piece: score for piece, score in scores.items() if len(piece) > 1}
    shared = Counter(merged.values())
    return bool(
        trainer.model_type == trainer.BPE
        and trainer.byte_fallback
        and not trainer.treat_whitespace_as_suffix
        and normalizer.escape_whitespaces
        and not normalizer.precompiled_charsmap
        and not normalizer.remove_extra_whitespaces
        and all(character in scores for character in set("".join(scores)))
        and not any(shared[score] > 1 and piece.strip(_MARK) for piece, score in merged.items())
    )

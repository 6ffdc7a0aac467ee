"""A SentencePiece BPE model, such as Llama's or Mistral's, as a fastokens engine.

SentencePiece merges the neighbours that make the piece with the best score, so its scores give a
list of merges. fastokens is fastest on bytes and on words, so two more steps are taken. Merges that
put each character together from its bytes go first; what is left of an unknown character becomes
byte ids, as in SentencePiece. And the text is split before words, which no piece spans.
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
_WORDS = r" *[^ \n]+|\n| +"
# Byte-level BPE spells each byte as a printable character.
_UNPRINTABLE = [*range(33), *range(127, 161), 173]
_SPELLING = {byte: 256 + index for index, byte in enumerate(_UNPRINTABLE)}


def sentencepiece_engine(definition: bytes, reference: Encode) -> Encode:
    """Return a fastokens encoder, or raise ValueError if the model cannot be expressed exactly."""
    model = sentencepiece_model_pb2.ModelProto.FromString(definition)
    kinds = sentencepiece_model_pb2.ModelProto.SentencePiece
    scores = {one.piece: one.score for one in model.pieces if one.type == kinds.NORMAL}
    if not _is_plain_bpe(model, scores) or any(one.type == kinds.UNUSED for one in model.pieces):
        raise ValueError("the model is not plain BPE over words")
    ids = {one.piece: index for index, one in enumerate(model.pieces)}
    engine, piece_ids = _byte_level(scores, ids)
    widths = np.array([len(some) for some in piece_ids])
    table = np.array([[*some, 0, 0][:3] for some in piece_ids], np.uint32)
    firsts, is_part = table[:, 0].copy(), widths > 1
    prefix = " " if model.normalizer_spec.add_dummy_prefix else ""
    user_pieces = [one.piece for one in model.pieces if one.type == kinds.USER_DEFINED]
    escaped = [re.escape(piece.replace(_MARK, " ")) for piece in user_pieces]
    user_pattern = re.compile("|".join(escaped) or "(?!)")

    def encode(texts: list[str]) -> Encoded:
        spaced = [text and prefix + text.replace(_MARK, " ") for text in texts]
        raw = encode_flat(engine, spaced)
        parts = np.flatnonzero(is_part[raw.ids])
        # The first two or three bytes of an unknown character stand for as many ids.
        more = widths[raw.ids[parts]] - 1
        rest = table[raw.ids[parts], 1:][np.arange(2) < more[:, None]]
        shifts = np.concatenate([[0], np.cumsum(more)])[np.searchsorted(parts, raw.offsets)]
        flat = np.insert(firsts[raw.ids], np.repeat(parts + 1, more), rest)
        encoded = Encoded(flat, raw.offsets + shifts)
        # Pieces that SentencePiece matches before any merge are rare in text, so it encodes them.
        if not (rare := [index for index, text in enumerate(spaced) if user_pattern.search(text)]):
            return encoded
        each = [encoded.of(index) for index in range(len(texts))]
        for index in rare:
            each[index] = reference([texts[index]]).ids
        return Encoded(np.concatenate(each), np.cumsum([0, *map(len, each)]))

    return encode


def _byte_level(scores: dict[str, float], ids: dict[str, int]) -> tuple[Any, list[list[int]]]:
    """Return a byte-level engine, and the SentencePiece ids that each of its tokens stands for."""
    spelled = {
        p: p.replace(_MARK, " ").encode().decode("latin-1").translate(_SPELLING) for p in scores
    }
    piece_ids = {chr(byte).translate(_SPELLING): [ids[f"<0x{byte:02X}>"]] for byte in range(256)}
    merges: dict[tuple[str, str], None] = {}
    for character in (spelled[piece] for piece in scores if len(piece) == 1):
        for end in range(1, len(character)):
            merges[character[:end], character[end]] = None
            piece_ids[character[: end + 1]] = piece_ids[character[:end]] + piece_ids[character[end]]
    piece_ids |= {spelled[piece]: [ids[piece]] for piece in scores}
    # Runs of spaces share one score, and then the leftmost run grows first: the longer piece wins.
    merges |= {
        (spelled[piece[:cut]], spelled[piece[cut:]]): None
        for piece in sorted(scores, key=lambda piece: (-scores[piece], -len(piece)))
        for cut in range(len(piece) - 1, 0, -1)
        if piece[:cut] in scores and piece[cut:] in scores
    }
    split = {"type": "Split", "pattern": {"Regex": _WORDS}, "behavior": "Isolated", "invert": False}
    as_bytes = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False}
    vocabulary = {token: index for index, token in enumerate(piece_ids)}
    converted = {
        "added_tokens": [],
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [split, as_bytes]},
        "model": {"type": "BPE", "vocab": vocabulary, "merges": list(merges)},
    }
    engine = fastokens.Tokenizer.from_json_str(msgspec.json.encode(converted).decode())
    return engine, list(piece_ids.values())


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
        and _MARK in scores
        and not any(map(re.compile(f"[^{_MARK}]{_MARK}|[ \\n]").search, scores))
        and all(character in scores for character in set("".join(scores)))
        and not any(shared[score] > 1 and piece.strip(_MARK) for piece, score in merged.items())
    )

"""Translates a SentencePiece BPE model or a tekken.json into a tokenizer.json with the same ids."""

import base64
import json
from collections.abc import Collection, Mapping
from typing import Any

import msgspec

from dataprep_assets.tokens.tokenizer.definition import Definition, added_token
from dataprep_assets.tokens.tokenizer.spec import Tokenizer

MARK = "\u2581"
"""SentencePiece's vocabularies write a space as this mark."""
_UNPRINTABLE = [*range(33), *range(127, 161), 173]
BYTE_SPELLINGS = {byte: 256 + index for index, byte in enumerate(_UNPRINTABLE)}
"""Byte-level BPE spells each byte as a printable character. This table is for `str.translate`."""


def as_tokenizer_json(tokenizer: Tokenizer) -> bytes:
    if tokenizer.vocabulary.kind == "tokenizers":
        return tokenizer.definition()
    translate = _from_tekken if tokenizer.vocabulary.kind == "tekken" else _from_sentencepiece
    definition: Definition = {"version": "1.0"} | translate(tokenizer.definition())
    if (bos := tokenizer.vocabulary.bos) is not None:
        spelling = next(t["content"] for t in definition["added_tokens"] if t["id"] == bos)
        definition["post_processor"] = _starting_with(spelling, bos)
    return msgspec.json.encode(definition)


def merges_of(pieces: Collection[str]) -> list[tuple[str, str]]:
    """Return each pair of pieces that makes another piece, in the order of those pieces."""
    known = set(pieces)
    return [
        (piece[:cut], piece[cut:])
        for piece in pieces
        for cut in range(len(piece) - 1, 0, -1)
        if piece[:cut] in known and piece[cut:] in known
    ]


def by_score(scores: Mapping[str, float]) -> list[str]:
    """Return SentencePiece's pieces in the order in which it merges them."""
    # Runs of spaces share one score, and then the leftmost run grows first: the longer piece wins.
    return sorted(scores, key=lambda piece: (-scores[piece], -len(piece)))


def _from_sentencepiece(data: bytes) -> Definition:
    from sentencepiece import sentencepiece_model_pb2

    model = sentencepiece_model_pb2.ModelProto.FromString(data)
    kinds = sentencepiece_model_pb2.ModelProto.SentencePiece
    scores = {entry.piece: entry.score for entry in model.pieces if entry.type == kinds.NORMAL}
    normalizers = [{"type": "Replace", "pattern": {"String": " "}, "content": MARK}]
    decoders: list[dict[str, Any]] = [
        {"type": "Replace", "pattern": {"String": MARK}, "content": " "},
        {"type": "ByteFallback"},
        {"type": "Fuse"},
    ]
    if model.normalizer_spec.add_dummy_prefix:
        # This marks each text between control tokens, as when the texts are encoded one by one.
        normalizers.insert(0, {"type": "Prepend", "prepend": MARK})
        decoders.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    return {
        "added_tokens": [
            added_token(index, {"content": entry.piece, "special": special, "normalized": False})
            for index, entry in enumerate(model.pieces)
            if (special := entry.type in (kinds.CONTROL, kinds.UNKNOWN))
            or entry.type == kinds.USER_DEFINED
        ],
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "decoder": {"type": "Sequence", "decoders": decoders},
        "model": {
            "type": "BPE",
            "byte_fallback": True,
            "vocab": {entry.piece: index for index, entry in enumerate(model.pieces)},
            "merges": merges_of(by_score(scores)),
        },
    }


def tekken_control_tokens(tekken: dict[str, Any]) -> list[str]:
    """Return the spellings of a tekken.json's control tokens, in the order of their ids."""
    from mistral_common.tokens.tokenizers.tekken import Tekkenizer

    # The earliest tekken.json files list no control tokens, and mistral-common then uses its own.
    names = {
        token["rank"]: getattr(token["token_str"], "value", token["token_str"])
        for token in tekken.get("special_tokens") or Tekkenizer.DEPRECATED_SPECIAL_TOKENS
    }
    count = tekken["config"]["default_num_special_tokens"]
    return [names.get(rank, f"<SPECIAL_{rank}>") for rank in range(count)]


def _from_tekken(data: bytes) -> Definition:
    tekken = json.loads(data)
    config, special = tekken["config"], tekken_control_tokens(tekken)
    pieces = [
        base64.b64decode(token["token_bytes"]).decode("latin-1").translate(BYTE_SPELLINGS)
        for token in tekken["vocab"][: config["default_vocab_size"] - len(special)]
    ]
    as_bytes = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    as_bytes |= {"use_regex": False}
    split: dict[str, Any] = {"type": "Split", "pattern": {"Regex": config["pattern"]}}
    split |= {"behavior": "Isolated", "invert": False}
    return {
        "added_tokens": [
            added_token(index, {"content": name, "special": True})
            for index, name in enumerate(special)
        ],
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [split, as_bytes]},
        "decoder": as_bytes,
        "model": {
            "type": "BPE",
            "ignore_merges": True,
            "vocab": {piece: index for index, piece in enumerate([*special, *pieces])},
            "merges": merges_of(pieces),
        },
    }


def _starting_with(bos: str, index: int) -> dict[str, Any]:
    """Return a post-processor that puts a BOS before each text."""
    first, second = (
        [{"SpecialToken": {"id": bos, "type_id": n}}, {"Sequence": {"id": name, "type_id": n}}]
        for n, name in enumerate("AB")
    )
    return {
        "type": "TemplateProcessing",
        "single": first,
        "pair": first + second,
        "special_tokens": {bos: {"id": bos, "ids": [index], "tokens": [bos]}},
    }

"""Runs BPE over characters with byte fallback, as in Llama 2, Mistral and Gemma, on fastokens.

The model may come from a SentencePiece file or from a tokenizer.json. fastokens is fastest on bytes
and on words, so the model is rewritten in two ways. First, new merges with the lowest ranks build
each character from its bytes, and the bytes of an unknown character become byte ids, as in the
reference. Second, the text is split into words at places that no merge spans.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import fastokens
import msgspec
import numpy as np

from dataprep_assets.tokens.engines import word_scanner
from dataprep_assets.tokens.engines.libraries import (
    Encode,
    Encoded,
    encode_flat,
    split_by,
    with_reference,
)
from dataprep_assets.tokens.tokenizer.definition import Definition, added_tokens, stages_of
from dataprep_assets.tokens.tokenizer.translation import BYTE_SPELLINGS, MARK, by_score, merges_of

Merges = Sequence[tuple[str, str]]

_BEFORE_MARK = re.compile(f"([^{MARK}]){MARK}")
_MAX_WORDS = 16

_PREPEND = {"type": "Prepend", "prepend": MARK}
_REPLACE = {"type": "Replace", "pattern": {"String": " "}, "content": MARK}
_OPTIONS = ("dropout", "continuing_subword_prefix", "end_of_word_suffix", "ignore_merges")
_MARKED_WORDS = " [^ ]*|[^ ]+"


def sentencepiece_engine(definition: bytes, reference: Encode) -> Encode:
    """Return an encoder for a SentencePiece model, or raise ValueError if it would not be exact.

    SentencePiece merges the neighbours that make the piece with the best score, so its scores give
    a list of merges.
    """
    from sentencepiece import sentencepiece_model_pb2

    model = sentencepiece_model_pb2.ModelProto.FromString(definition)
    kinds = sentencepiece_model_pb2.ModelProto.SentencePiece
    pieces = [(entry.piece, entry.type, entry.score) for entry in model.pieces]
    scores = {piece: score for piece, kind, score in pieces if kind == kinds.NORMAL}
    if not _is_plain_bpe(model, scores) or any(kind == kinds.UNUSED for _, kind, _ in pieces):
        raise ValueError("the model is not plain BPE over words")
    merges = merges_of(ordered := by_score(scores))
    ids = {piece: index for index, (piece, _, _) in enumerate(pieces)}
    characters = [piece for piece in scores if len(piece) == 1]
    runs_are_last = word_scanner.merges_runs_last(ordered)
    unsafe = word_scanner.unsafe_characters(ordered) if runs_are_last else None
    load = _engine_loader(ids, characters, merges, has_stand_ins=unsafe is not None)
    if unsafe is None:
        engine = load(split_by(_unspanned_words(ordered)))
    else:
        engine = word_scanner.joining_runs(load(word_scanner.PRE_TOKENIZER), ids)
        engine = word_scanner.with_stand_ins(engine)
    prefix = " " if model.normalizer_spec.add_dummy_prefix else ""
    # SentencePiece matches these pieces before any merge.
    user_pieces = [piece for piece, kind, _ in pieces if kind == kinds.USER_DEFINED]
    return _with_fallback(
        user_pieces, lambda text: prefix + text.replace(MARK, " "), engine, reference, unsafe or ()
    )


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
        and not any(shared[score] > 1 and piece.strip(MARK) for piece, score in merged.items())
    )


def metaspace_engine(definition: Definition, reference: Encode) -> Encode:
    """Return an encoder for a tokenizer.json, or raise ValueError if it would not be exact.

    Such a file turns spaces into marks in its normalizer or in a Metaspace pre-tokenizer. Either
    may also put a mark before the text.
    """
    model, normalizers = definition["model"], stages_of(definition.get("normalizer"))
    metaspace = _metaspace(normalizers, stages_of(definition.get("pre_tokenizer")))
    if "merges" not in model or any(map(model.get, _OPTIONS)):
        raise ValueError("the model is not plain BPE")
    pairs = [tuple(pair.split(" ") if isinstance(pair, str) else pair) for pair in model["merges"]]
    # A pair that is listed twice has its later rank.
    merges = list(dict.fromkeys(reversed(pairs)))[::-1]
    characters = [piece for piece in model["vocab"] if len(piece) == 1]
    merged = {left + right for left, right in merges}
    splits = metaspace and metaspace.get("split", True)
    add_prefix, added = _prefix_rule(normalizers, metaspace), added_tokens(definition)
    # A prefix may also follow an added token, and a normalizer changes how such a token matches.
    # Then the engine knows no added tokens, and a text that spells one goes to the reference.
    if add_prefix or (normalizers and any(token["normalized"] for token in added)):
        spellings, added = [token["content"] for token in added if not token["special"]], []
    else:
        spellings = []
    # A stand-in or a gap could break up an added token.
    can_scan = all(token["special"] for token in added)
    unsafe = word_scanner.unsafe_characters(merged) if can_scan else None
    load = _engine_loader(model["vocab"], characters, merges, added, unsafe is not None)
    engine = load(split_by(_MARKED_WORDS if splits else _unspanned_words(merged)))
    if unsafe is not None:
        engine = word_scanner.with_runs_apart(load(word_scanner.PRE_TOKENIZER), engine)
        engine, unsafe = word_scanner.with_stand_ins(engine), [*unsafe, word_scanner.GAP]
    prepare = add_prefix or (lambda text: text)
    return _with_fallback(spellings, prepare, engine, reference, unsafe or ())


def _metaspace(
    normalizers: list[dict[str, Any]], pre_tokenizers: list[dict[str, Any]]
) -> dict[str, Any] | None:
    """Return the Metaspace stage, if any. Raise if the stages do more than mark spaces."""
    if normalizers in ([_REPLACE], [_PREPEND, _REPLACE], [_REPLACE, _PREPEND]):
        # Gemma also splits at spaces, which does nothing, since its normalizer has replaced them.
        match pre_tokenizers:
            case [] | [{"type": "Split", "pattern": {"String": " "}, "invert": False}]:
                return None
    elif not normalizers:
        match pre_tokenizers:
            case [{"type": "Metaspace", "replacement": "\u2581"} as metaspace]:
                return metaspace
    raise ValueError("the stages do more than to mark spaces")


def _prefix_rule(
    normalizers: list[dict[str, Any]], metaspace: dict[str, Any] | None
) -> Callable[[str], str] | None:
    """Return the function that puts a space before a text, if the tokenizer ever does so."""
    if _PREPEND in normalizers:
        return lambda text: " " + text
    if not metaspace or metaspace.get("prepend_scheme") == "never":
        return None
    if metaspace.get("add_prefix_space") is False:
        return None
    return lambda text: text if text.startswith(" ") else " " + text


def _engine_loader(
    ids: Mapping[str, int],
    characters: Collection[str],
    merges: Merges,
    added_tokens: Sequence[dict[str, Any]] = (),
    has_stand_ins: bool = False,
) -> Callable[[dict[str, Any]], Encode]:
    """Return a function that makes an encoder with a given pre-tokenizer.

    Raise ValueError if the model cannot be expressed exactly. The `merges` are in the order of
    their ranks.
    """
    merged = {left + right for left, right in merges}
    parts = {part for pair in merges for part in pair}
    if MARK not in characters or parts - merged - {*characters} or any(" " in p for p in parts):
        raise ValueError("the model is not plain BPE over characters")
    spellings = word_scanner.SWAPPED_SPELLINGS if has_stand_ins else BYTE_SPELLINGS
    piece_ids, spelled_merges = _byte_level(ids, characters, merged, merges, spellings)
    for token in added_tokens:
        if piece_ids.setdefault(token["content"], [token["id"]]) != [token["id"]]:
            raise ValueError("an added token is spelled like the bytes of another token")
    vocabulary = {token: index for index, token in enumerate(piece_ids)}
    converted = {
        "added_tokens": [token | {"id": vocabulary[token["content"]]} for token in added_tokens],
        "model": {"type": "BPE", "vocab": vocabulary, "merges": spelled_merges},
    }
    true_ids = _translation(list(piece_ids.values()))

    def load(pre_tokenizer: dict[str, Any]) -> Encode:
        definition = msgspec.json.encode(converted | {"pre_tokenizer": pre_tokenizer})
        engine = fastokens.Tokenizer.from_json_str(definition.decode())
        return lambda texts: true_ids(encode_flat(engine, texts))

    return load


def _byte_level(
    ids: Mapping[str, int],
    characters: Collection[str],
    merged: Collection[str],
    merges: Merges,
    spellings: Mapping[int, int],
) -> tuple[dict[str, list[int]], Merges]:
    """Return the model's ids that each byte-level token stands for, and the byte-level merges."""
    spelled = {
        piece: piece.replace(MARK, " ").encode().decode("latin-1").translate(spellings)
        for piece in [*characters, *sorted(merged)]
        if piece != " "
    }
    piece_ids = {}
    for byte in range(256):
        # Gemma has no byte token for the tab, which is a character of its vocabulary.
        fallback = ids.get(f"<0x{byte:02X}>", ids.get(chr(byte)) if byte < 128 else None)
        if fallback is None:
            raise ValueError("the model lacks a byte")
        piece_ids[chr(byte).translate(spellings)] = [fallback]
    pairs: dict[tuple[str, str], None] = {}
    for character in (spelled[piece] for piece in characters if piece != " "):
        for end in range(1, len(character)):
            pairs[character[:end], character[end]] = None
            piece_ids[character[: end + 1]] = piece_ids[character[:end]] + piece_ids[character[end]]
    piece_ids |= {token: [ids[piece]] for piece, token in spelled.items()}
    return piece_ids, [*pairs, *((spelled[left], spelled[right]) for left, right in merges)]


def _unspanned_words(merged: Collection[str]) -> str:
    """Return a pattern that splits before spaces and around line ends, where no merge joins.

    For Llama 2 it splits "a  b\\nc" into "a", "  b", "\\n" and "c".
    """
    joins_lines = any("\n" in piece and piece.strip("\n") for piece in merged)
    letter, lines = ("[^ ]", "") if joins_lines else (r"[^ \n]", r"|\n+")
    # Gemma has the token "> </".
    before_space = sorted(
        {character for piece in merged for character in _BEFORE_MARK.findall(piece)}
    )
    joining = "".join(f"\\x{{{ord(character):x}}}" for character in before_space)
    more = f"(?:(?<=[{joining}]) +{letter}*)*+" if joining else ""
    return f" *{letter}+{more}{lines}| +"


def _translation(piece_ids: list[list[int]]) -> Callable[[Encoded], Encoded]:
    """Return a function that replaces each of the engine's ids with those that it stands for."""
    widths = np.array([len(ids) for ids in piece_ids])
    # A token stands for at most three ids, which are the first bytes of a four-byte character.
    table = np.array([[*ids, 0, 0][:3] for ids in piece_ids], np.uint32)
    firsts, is_part = table[:, 0].copy(), widths > 1

    def translate(raw: Encoded) -> Encoded:
        flat, parts = firsts.take(raw.ids), np.flatnonzero(is_part.take(raw.ids))
        if not len(parts):
            return Encoded(flat, raw.offsets)
        # The first two or three bytes of an unknown character stand for as many ids.
        more = widths[raw.ids[parts]] - 1
        rest = table[raw.ids[parts], 1:][np.arange(2) < more[:, None]]
        shifts = np.concatenate([[0], np.cumsum(more)])[np.searchsorted(parts, raw.offsets)]
        return Encoded(np.insert(flat, np.repeat(parts + 1, more), rest), raw.offsets + shifts)

    return translate


def _with_fallback(
    spellings: Collection[str],
    prepare: Callable[[str], str],
    engine: Encode,
    reference: Encode,
    characters: Collection[str] = (),
) -> Encode:
    """Return an encoder that gives texts with one of the spellings or characters to the reference.

    All other texts go through `prepare`, and then to the engine.
    """
    spellings = [spelling.replace(MARK, " ") for spelling in spellings]
    # Nearly every text has some white space, and a search for many words is slow.
    words = sum(spelling[:1].isalnum() or spelling[:1].isspace() for spelling in spellings)
    if words > _MAX_WORDS or any(map(str.isspace, spellings)):
        raise ValueError("the reference would be quicker")
    pattern = re.compile("|".join(map(re.escape, spellings)) or "(?!)")

    def encode(texts: list[str]) -> Encoded:
        prepared = [text and prepare(text) for text in texts]
        rare = {n for c in (MARK, *characters) for n, text in enumerate(prepared) if c in text}
        rare |= {n for n, text in enumerate(prepared) if spellings and pattern.search(text)}
        encoded = engine(["" if n in rare else text for n, text in enumerate(prepared)])
        return with_reference(encoded, texts, rare, reference)

    return encode

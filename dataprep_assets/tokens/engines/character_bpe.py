"""BPE over characters with byte fallback, as in Llama 2, Mistral and Gemma, as a fastokens engine.

fastokens is fastest on bytes and on words, so two steps are taken. Merges that put each character
together from its bytes go first; what is left of an unknown character becomes byte ids, as in the
reference. And the text is split into words, at places that no merge spans.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import fastokens
import msgspec
import numpy as np

from dataprep_assets.tokens.engines.libraries import (
    Encode,
    Encoded,
    encode_flat,
    split_by,
    with_reference,
)

MARK = "\u2581"
"""Such a vocabulary spells a space so. The engine takes text with plain spaces."""

Merges = Sequence[tuple[str, str]]

# Byte-level BPE spells each byte as a printable character.
_UNPRINTABLE = [*range(33), *range(127, 161), 173]
_SPELLING = {byte: 256 + index for index, byte in enumerate(_UNPRINTABLE)}
_BEFORE_MARK = re.compile(f"([^{MARK}]){MARK}")
_MOST_WORDS = 16


def character_engine(
    ids: Mapping[str, int],
    characters: Collection[str],
    merges: Merges,
    words: str | None = None,
    added_tokens: Sequence[dict[str, Any]] = (),
) -> Encode:
    """Return an encoder, or raise ValueError if the model cannot be expressed exactly.

    The `merges` are in the order of their ranks. `words` is the model's own pattern, if it has one.
    """
    merged = {left + right for left, right in merges}
    parts = {part for pair in merges for part in pair}
    if MARK not in characters or parts - merged - {*characters} or any(" " in p for p in parts):
        raise ValueError("the model is not plain BPE over characters")
    piece_ids, spelled_merges = _byte_level(ids, characters, merged, merges)
    for token in added_tokens:
        if piece_ids.setdefault(token["content"], [token["id"]]) != [token["id"]]:
            raise ValueError("an added token is spelled like the bytes of another token")
    vocabulary = {token: index for index, token in enumerate(piece_ids)}
    converted = {
        "added_tokens": [token | {"id": vocabulary[token["content"]]} for token in added_tokens],
        "pre_tokenizer": split_by(words or _unspanned_words(merged)),
        "model": {"type": "BPE", "vocab": vocabulary, "merges": spelled_merges},
    }
    engine = fastokens.Tokenizer.from_json_str(msgspec.json.encode(converted).decode())
    true_ids = _translation(list(piece_ids.values()))
    return lambda texts: true_ids(encode_flat(engine, texts))


def _byte_level(
    ids: Mapping[str, int], characters: Collection[str], merged: Collection[str], merges: Merges
) -> tuple[dict[str, list[int]], Merges]:
    """Return the model's ids that each byte-level token stands for, and the byte-level merges."""
    spelled = {
        piece: piece.replace(MARK, " ").encode().decode("latin-1").translate(_SPELLING)
        for piece in [*characters, *sorted(merged)]
        if piece != " "
    }
    piece_ids = {}
    for byte in range(256):
        # Gemma has no byte token for the tab, which is a character of its vocabulary.
        fallback = ids.get(f"<0x{byte:02X}>", ids.get(chr(byte)) if byte < 128 else None)
        if fallback is None:
            raise ValueError("the model lacks a byte")
        piece_ids[chr(byte).translate(_SPELLING)] = [fallback]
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
    before_space = sorted({one for piece in merged for one in _BEFORE_MARK.findall(piece)})
    joining = "".join(f"\\x{{{ord(one):x}}}" for one in before_space)
    more = f"(?:(?<=[{joining}]) +{letter}*)*+" if joining else ""
    return f" *{letter}+{more}{lines}| +"


def _translation(piece_ids: list[list[int]]) -> Callable[[Encoded], Encoded]:
    """Return a function that replaces each of the engine's ids with those that it stands for."""
    widths = np.array([len(some) for some in piece_ids])
    # A token stands for at most three ids, which are the first bytes of a four-byte character.
    table = np.array([[*some, 0, 0][:3] for some in piece_ids], np.uint32)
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


def unless_spelled(
    spellings: Collection[str], prepare: Callable[[str], str], engine: Encode, reference: Encode
) -> Encode:
    """Return an encoder that leaves the rare texts with one of the spellings to the reference.

    The engine gets each other text as `prepare` makes it.
    """
    spellings = [one.replace(MARK, " ") for one in spellings]
    # Nearly every text has some white space, and a search for many words is slow.
    words = sum(one[:1].isalnum() or one[:1].isspace() for one in spellings)
    if words > _MOST_WORDS or any(map(str.isspace, spellings)):
        raise ValueError("the reference would be quicker")
    pattern = re.compile("|".join(map(re.escape, spellings)) or "(?!)")

    def encode(texts: list[str]) -> Encoded:
        prepared = [text and prepare(text) for text in texts]
        rare = {n for n, t in enumerate(prepared) if MARK in t or (spellings and pattern.search(t))}
        encoded = engine(["" if n in rare else text for n, text in enumerate(prepared)])
        return with_reference(encoded, texts, rare, reference)

    return encode

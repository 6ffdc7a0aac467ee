"""Lets a BPE over characters use fastokens' built-in scanner for GPT-2's words.

That scanner makes encoding three times as fast as any pattern of our own. It splits text between
letters, numbers, white space and other characters, which changes no id if no merge spans such a
place. Two of its habits are undone here. It cuts "'s" from a word and a carriage return from
punctuation, so those characters are replaced by stand-ins. It also cuts the last space from a run
of spaces, so runs are either joined again afterwards, or kept from the scanner.
"""

import re
import unicodedata
from collections.abc import Collection, Mapping
from itertools import pairwise

import numpy as np

from dataprep_assets.tokens.engines.libraries import Encode, Encoded
from dataprep_assets.tokens.tokenizer.translation import BYTE_SPELLINGS, MARK

PRE_TOKENIZER = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
_STAND_INS = {"'": "\x01", "\r": "\x02"}
SWAPPED_SPELLINGS = BYTE_SPELLINGS | {
    ord(first): BYTE_SPELLINGS.get(ord(second), ord(second))
    for pair in _STAND_INS.items()
    for first, second in (pair, pair[::-1])
}
"""The spellings of bytes, with each stand-in in the place of its original."""
_MAX_UNSAFE = 4
GAP = "\x03"
"""This character stands where a run of spaces was taken out."""
_RUN_AND_WORD = re.compile("(  [ ]*[^ \n]*)")


def unsafe_characters(pieces: Collection[str]) -> list[str] | None:
    """Return the characters that the scanner must not get, or None if it does not suit a model."""
    pairs = {pair for piece in pieces if piece.strip(MARK) for pair in pairwise(piece)}
    unsafe = set()
    for left, right in pairs:
        if GAP in (left, right):
            return None
        if _kind(right) == "space" or (left != MARK and _kind(left) != _kind(right)):
            unsafe.add(max(left, right))
        # The scanner's Unicode may be newer, so it may know the kind of an unassigned character.
        unsafe.update(side for side in (left, right) if unicodedata.category(side) == "Cn")
    if len(unsafe) > _MAX_UNSAFE or any(c.isascii() or c == MARK for c in unsafe):
        return None
    return [*_STAND_INS.values(), *sorted(unsafe)]


def _kind(character: str) -> str:
    if character == MARK or (character.isspace() and character not in _STAND_INS):
        return "space"
    return {"L": "letter", "N": "number"}.get(unicodedata.category(character)[0], "other")


def with_stand_ins(engine: Encode) -> Encode:
    def encode(texts: list[str]) -> Encoded:
        for original, stand_in in _STAND_INS.items():
            texts = [text.replace(original, stand_in) for text in texts]
        return engine(texts)

    return encode


def merges_runs_last(pieces: Collection[str]) -> bool:
    """Return whether the runs of spaces come last among pieces in the order of their merges."""
    is_run = [not piece.strip(MARK) for piece in pieces if len(piece) > 1]
    return is_run == sorted(is_run)


def joining_runs(engine: Encode, ids: Mapping[str, int]) -> Encode:
    """Return an encoder that joins runs of spaces again, as SentencePiece merges them last."""
    runs = {len(piece): index for piece, index in ids.items() if not piece.strip(MARK)}
    widths = np.zeros(len(ids), np.int32)
    widths[list(runs.values())] = list(runs)
    run_ids = np.array([runs.get(width, -1) for width in range(2 * max(runs) + 1)])

    def encode(texts: list[str]) -> Encoded:
        encoded = engine(texts)
        flat, offsets = encoded.ids, encoded.offsets
        is_kept = np.ones(len(flat), bool)
        is_start = np.zeros(len(flat) + 1, bool)
        is_start[offsets] = True
        # Each space that is alone joins the run before it, and that may join the next earlier one.
        places = np.flatnonzero(flat == runs[1])
        while len(places := places[~is_start[places]]):
            before = widths[flat[places - 1]]
            joined = run_ids[before + widths[flat[places]]]
            joins = (before > 0) & (joined >= 0)
            is_kept[places[joins]] = False
            places = places[joins] - 1
            flat[places] = joined[joins]
        return Encoded(flat[is_kept], offsets - np.flatnonzero(~is_kept).searchsorted(offsets))

    return encode


def with_runs_apart(scanner: Encode, by_pattern: Encode) -> Encode:
    """Return an encoder that gives each run of spaces, with the word after it, to `by_pattern`.

    This is exact in whichever order a model merges its runs. The texts must not have a GAP.
    """
    (gap_id,) = scanner([GAP]).ids

    def encode(texts: list[str]) -> Encoded:
        parts = [_RUN_AND_WORD.split(text) for text in texts]
        rest = scanner([GAP.join(pieces[::2]) for pieces in parts])
        runs = by_pattern([GAP.join([*pieces[1::2], ""]) for pieces in parts]).ids
        gaps, ends = np.flatnonzero(rest.ids == gap_id), np.flatnonzero(runs == gap_id)
        widths = np.ones(len(rest.ids), np.intp)
        widths[gaps] = np.diff(ends, prepend=-1) - 1
        ids = rest.ids.repeat(widths)
        ids[ids == gap_id] = runs[runs != gap_id]
        shifts = np.concatenate([[0], np.cumsum(widths[gaps] - 1)])
        return Encoded(ids, rest.offsets + shifts[gaps.searchsorted(rest.offsets)])

    return encode

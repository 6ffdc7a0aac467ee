"""Lets SmolLM2's and StarCoder2's pre-tokenizer use fastokens' built-in scanner for GPT-2's words.

These tokenizers split off each numeral, and then split the rest as GPT-2 does. The scanner is three
times as fast as one pattern for both stages. A vertical tab before each numeral makes it cut there,
and keep any white space before it whole. The tab's id is removed afterwards.
"""

import re
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.tokens.engines import libraries as engines
from dataprep_assets.tokens.engines.libraries import Encode, Encoded, Reference
from dataprep_assets.tokens.engines.word_scanner import PRE_TOKENIZER
from dataprep_assets.tokens.tokenizer.definition import loaded_stages
from dataprep_assets.tokens.tokenizer.spec import Tokenizer
from dataprep_assets.tokens.tokenizer.translation import BYTE_SPELLINGS

_BOTH_STAGES = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+|\s+(?![^\s\p{N}])|\s+"
"""Where a text cannot be cut, this one pattern is still four times as fast as the two stages."""
_CUT = "\v"
_CUT_TOKEN = _CUT.translate(BYTE_SPELLINGS)
_NUMERALS_END = 0x20000
"""Unicode has no numeral from this code point on."""
_PLAIN_SPELLING = re.compile(r"[!-/:-~]+")
"""ASCII without digits and white space."""


def suits(reference: Reference) -> bool:
    """Return whether the tokenizer has these two stages."""
    match reference.model and loaded_stages(reference.model)[1]:
        case [
            {"type": "Digits", "individual_digits": True},
            {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True},
        ]:
            return True
    return False


def _can_cut(loaded: Any) -> bool:
    """Return whether the tokenizer has no normalizer and no added token that a cut disturbs."""
    if loaded_stages(loaded)[0] or loaded.token_to_id(_CUT_TOKEN) is None:
        return False
    return all(
        _PLAIN_SPELLING.fullmatch(token.content)
        and not (token.lstrip or token.rstrip or token.single_word)
        for token in loaded.get_added_tokens_decoder().values()
        if not (token.special and loaded.encode_special_tokens)
    )


def digits_engine(tokenizer: Tokenizer) -> Encode:
    reference = engines.reference(tokenizer)
    if not _can_cut(reference.model):
        return engines.fastokens_engine(tokenizer, pre_tokenizer=engines.split_by(_BOTH_STAGES))
    scanner = engines.fastokens_engine(tokenizer, pre_tokenizer=PRE_TOKENIZER)
    cut_id = reference.model.token_to_id(_CUT_TOKEN)

    def encode(texts: list[str]) -> Encoded:
        encoded = scanner(list(map(_with_cuts, texts)))
        is_cut = encoded.ids == cut_id
        offsets = encoded.offsets - np.flatnonzero(is_cut).searchsorted(encoded.offsets)
        with_tabs = [index for index, text in enumerate(texts) if _CUT in text]
        encoded = Encoded(encoded.ids[~is_cut], offsets)
        return engines.with_reference(encoded, texts, with_tabs, reference.encode)

    return encode


def _with_cuts(text: str) -> str:
    numerals = "0123456789"
    if not text.isascii():
        points = np.frombuffer(text.encode("utf-32-le"), "<u4")
        points = points[points > 127]
        points = points[_is_numeral().take(points, mode="clip")]
        numerals += "".join(map(chr, set(points.tolist())))
    for numeral in numerals:
        text = text.replace(numeral, _CUT + numeral)
    return text


@cache
def _is_numeral() -> NDArray[np.bool_]:
    """Return whether each code point is a numeral to the reference, whose Unicode may be newer."""
    from tokenizers.pre_tokenizers import Digits

    def split_off(text: str) -> list[str]:
        parts = Digits(individual_digits=True).pre_tokenize_str(text)
        return [part for part, _ in parts if len(part) == 1]

    characters = np.r_[:0xD800, 0xE000:_NUMERALS_END].astype("<u4").tobytes().decode("utf-32-le")
    # The first split also leaves alone any other character that lies between two numerals.
    numerals = split_off("aa".join(["", *split_off(characters), ""]))
    is_numeral = np.zeros(_NUMERALS_END, bool)
    is_numeral[list(map(ord, numerals))] = True
    return is_numeral

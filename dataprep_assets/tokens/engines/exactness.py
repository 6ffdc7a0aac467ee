"""Decides whether a faster engine can replace the reference library, and spot-checks its ids."""

from contextlib import suppress
from functools import lru_cache, partial

import msgspec
import numpy as np

from dataprep_assets.compute.pool import Pool
from dataprep_assets.errors import RefusedError
from dataprep_assets.storage.local import LocalLocation
from dataprep_assets.tokens.engines import digits
from dataprep_assets.tokens.engines import libraries as engines
from dataprep_assets.tokens.engines.libraries import Encode, Encoded
from dataprep_assets.tokens.engines.words import engine as words
from dataprep_assets.tokens.tokenizer.probes import (
    AWKWARD_TEXTS,
    DISPUTED_CHARACTERS,
    SCANNED_TEXT,
    WORD_TEXTS,
    around,
    beside,
)
from dataprep_assets.tokens.tokenizer.spec import Tokenizer

# This many characters are compared in a file's first block of 1 MB, and in each later block. The
# reference is about 40 times slower, so 0.2% of the text costs 8% more time.
FIRST_SAMPLE = 16_384
LATER_SAMPLE = 2_048
# A small file's sample is at most this share of it, but never less than a later block's.
_FIRST_SHARE = 1 / 16


@lru_cache(maxsize=2)
def fast_engine(tokenizer: Tokenizer) -> Encode | None:
    """Return the faster engine for a tokenizer, if it matches the reference on awkward text."""
    if not tokenizer.fast:
        return None
    reference = engines.reference(tokenizer)
    probes = [*AWKWARD_TEXTS, SCANNED_TEXT, *WORD_TEXTS, *map(around, reference.spellings[:2000])]
    try:
        encode = _unchecked_engine(tokenizer)
        ours = encode(probes)
    except ValueError:
        return None
    expected = reference.encode(probes)
    if not np.array_equal(ours.ids, expected.ids) or any(ours.offsets != expected.offsets):
        return None
    encode = partial(_or_reference, encode, reference.encode)
    disputed = [
        character
        for character in DISPUTED_CHARACTERS
        if not np.array_equal(
            encode([beside(character)]).ids, reference.encode([beside(character)]).ids
        )
    ]
    return partial(_unless_disputed, disputed, encode, reference.encode) if disputed else encode


def engine_name(tokenizer: Tokenizer) -> str:
    """Return the name of the engine that `encode_checked` uses."""
    if not fast_engine(tokenizer):
        return "reference"
    return "word cache" if words.suits(engines.reference(tokenizer)) else "fastokens"


def _unless_disputed(
    characters: list[str], fast: Encode, reference: Encode, texts: list[str]
) -> Encoded:
    """Encode with the fast engine, but use the reference for texts with one of the characters."""
    non_ascii = ((n, text) for n, text in enumerate(texts) if not text.isascii())
    indices = {n for n, text in non_ascii if any(character in text for character in characters)}
    return engines.with_reference(fast(texts), texts, indices, reference)


def _or_reference(fast: Encode, reference: Encode, texts: list[str]) -> Encoded:
    """Encode with the fast engine, and leave the texts that it refuses to the reference."""
    try:
        return fast(texts)
    except ValueError:
        # SmolLM2's vocabulary lacks some bytes, for example, and the reference leaves those out.
        if len(texts) == 1:
            return reference(texts)
        return engines.joined([_or_reference(fast, reference, [text]).ids for text in texts])


def preload(tokenizer: Tokenizer, pool: Pool) -> None:
    """Load a tokenizer once for all of a pool's workers."""
    # The clients of object stores start threads, which a process that forks must not have.
    if isinstance(tokenizer.file, LocalLocation):
        pool.preload(fast_engine if tokenizer.fast else engines.reference, tokenizer)


def _unchecked_engine(tokenizer: Tokenizer) -> Encode:
    kind, reference = tokenizer.vocabulary.kind, engines.reference(tokenizer).encode
    if words.suits(engines.reference(tokenizer)):
        return words.word_engine(engines.reference(tokenizer))
    if kind == "sentencepiece":
        from dataprep_assets.tokens.engines.character_bpe import sentencepiece_engine

        return sentencepiece_engine(tokenizer.definition(), reference)
    is_plain_json = kind == "tokenizers" and not tokenizer.reads_control_tokens
    if is_plain_json and engines.has_byte_fallback(data := tokenizer.definition()):
        from dataprep_assets.tokens.engines.character_bpe import metaspace_engine

        # If the model cannot be rewritten, fastokens may still load it unchanged, and run slower.
        with suppress(ValueError):
            return metaspace_engine(msgspec.json.decode(data), reference)
    if digits.suits(engines.reference(tokenizer)):
        return digits.digits_engine(tokenizer)
    return engines.fastokens_engine(tokenizer)


def encode_checked(
    tokenizer: Tokenizer, texts: list[str], lines: list[int], first: bool
) -> Encoded:
    """Encode one block's texts with the fastest engine that is exact."""
    if not (fast := fast_engine(tokenizer)):
        return _by_reference(tokenizer, texts, lines)
    encoded = fast(texts)
    share = min(FIRST_SAMPLE, int(_FIRST_SHARE * sum(map(len, texts)))) if first else 0
    _check_sample(tokenizer, fast, texts, lines, encoded, max(share, LATER_SAMPLE))
    return encoded


def _by_reference(tokenizer: Tokenizer, texts: list[str], lines: list[int]) -> Encoded:
    encode = engines.reference(tokenizer).encode
    try:
        return encode(texts)
    except ValueError:
        # The Tekken reference, for example, gives up on a run of a million spaces.
        for text, line in zip(texts, lines, strict=True):
            try:
                encode([text])
            except ValueError as error:
                raise RefusedError(f"the tokenizer cannot encode line {line}: {error}") from None
        raise


def _check_sample(
    tokenizer: Tokenizer, fast: Encode, texts: list[str], lines: list[int], ours: Encoded, size: int
) -> None:
    """Compare the ids of about `size` characters of a block with the reference's ids.

    The documents are spread over the block. Of a long document, only the middle is compared.
    """
    reference = engines.reference(tokenizer)
    # Multiples of the golden ratio spread evenly however few are taken.
    for index in np.argsort(np.arange(len(texts)) * 0.6180339887 % 1)[:size].tolist():
        text, ids = texts[index], ours.of(index)
        if len(text) > 2 * size:
            start = (len(text) - size) // 2
            text = text[start : start + size]
            ids = fast([text]).ids
        if not np.array_equal(ids, reference.encode([text]).ids):
            raise RefusedError(
                f"at line {lines[index]}, {engine_name(tokenizer)} and the reference give "
                "different ids. Set tokenizer.engine to reference (with `dataprep tokenize`: "
                "--engine reference)."
            )
        if (size := size - len(text)) <= 0:
            return

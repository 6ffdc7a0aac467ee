"""Decides whether fastokens may stand in for the reference, and checks its work."""

from functools import lru_cache

import numpy as np

from dataprep_assets.compute.pool import Pool
from dataprep_assets.errors import RefusedError
from dataprep_assets.storage.local import LocalLocation
from dataprep_assets.tokens import engines
from dataprep_assets.tokens.engines import Encode, Encoded
from dataprep_assets.tokens.probes import AWKWARD_TEXTS, around
from dataprep_assets.tokens.spec import Tokenizer

# This many characters are compared in a file's first block of 1 MB, and in each later block. The
# reference is about 40 times slower, so 0.2% of the text costs 8% more time.
FIRST_SAMPLE = 16_384
LATER_SAMPLE = 2_048
# A small file's sample is at most this share of it, but never less than a later block's.
_FIRST_SHARE = 1 / 16


@lru_cache(maxsize=2)
def fast_engine(tokenizer: Tokenizer) -> Encode | None:
    """Return fastokens, if it supports the tokenizer and matches the reference on awkward text."""
    if not tokenizer.fast:
        return None
    reference = engines.reference(tokenizer)
    probes = [*AWKWARD_TEXTS, *map(around, reference.spellings[:2000])]
    try:
        encode = _unchecked_engine(tokenizer)
        ours = encode(probes)
    except ValueError:
        return None
    expected = reference.encode(probes)
    same = np.array_equal(ours.ids, expected.ids) and np.array_equal(ours.offsets, expected.offsets)
    return encode if same else None


def preload(tokenizer: Tokenizer, pool: Pool) -> None:
    """Load a tokenizer once for all of a pool's workers."""
    # The clients of object stores start threads, which a process that forks must not have.
    if isinstance(tokenizer.file, LocalLocation):
        pool.preload(fast_engine if tokenizer.fast else engines.reference, tokenizer)


def _unchecked_engine(tokenizer: Tokenizer) -> Encode:
    if tokenizer.vocabulary.kind != "sentencepiece":
        return engines.fastokens_engine(tokenizer)
    from dataprep_assets.tokens.sentencepiece_bpe import sentencepiece_engine

    return sentencepiece_engine(tokenizer.definition(), engines.reference(tokenizer).encode)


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

    The documents are spread over the block. If a document is too long, a piece is encoded anew.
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
                f"at line {lines[index]}, fastokens and the reference give different "
                "ids. Set tokenizer.engine to reference (with `dataprep tokenize`: --engine "
                "reference)."
            )
        if (size := size - len(text)) <= 0:
            return

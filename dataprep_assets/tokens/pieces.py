"""Encodes documents that are made of texts and control tokens."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from dataprep_assets.errors import RefusedError
from dataprep_assets.tokens.engines import libraries as engines
from dataprep_assets.tokens.engines.exactness import encode_checked
from dataprep_assets.tokens.engines.libraries import Ids
from dataprep_assets.tokens.tokenizer.spec import Tokenizer

Piece = int | str
"""A control token's id, or a text."""
_LEAD = "\U0010fffd"
"""A character for private use, which no vocabulary joins to the text after it."""


def encode_texts(
    tokenizer: Tokenizer, lines: Mapping[str, int], first: bool, exactly: bool = False
) -> dict[str, Ids]:
    """Encode each text alone, given the line that it is from.

    Some tokenizers put a space before a text. With `exactly`, they do not.
    """
    lead = _lead_ids(tokenizer) if exactly else ()
    texts = [_LEAD + text for text in lines] if len(lead) else list(lines)
    encoded = encode_checked(tokenizer, texts, list(lines.values()), first)
    for number, line in enumerate(lines.values() if len(lead) else ()):
        if not np.array_equal(encoded.of(number)[: len(lead)], lead):
            raise RefusedError(
                f"the tokenizer cannot encode line {line} without a space before it."
            )
    return {text: encoded.of(number)[len(lead) :] for number, text in enumerate(lines)}


@lru_cache(maxsize=2)
def _lead_ids(tokenizer: Tokenizer) -> Ids:
    """Return the ids of a character that takes the added space, or none if no space is added."""
    reference = engines.reference(tokenizer)
    adds_space = reference.decode(reference.encode(["a", "b"]).ids.tolist()) != "ab"
    return reference.encode([_LEAD] if adds_space else []).ids

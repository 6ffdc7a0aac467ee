"""A SentencePiece BPE model in a tokenizer.json, such as Llama 2's or Gemma's, on fastokens.

Such a file turns spaces into marks in its normalizer or in a Metaspace pre-tokenizer. Either may
also put a mark before the text.
"""

from collections.abc import Callable
from typing import Any

from dataprep_assets.tokens.engines.character_bpe import MARK, character_engine, unless_spelled
from dataprep_assets.tokens.engines.libraries import Encode
from dataprep_assets.tokens.tokenizer.definition import Definition, added_tokens, stages_of

_PREPEND = {"type": "Prepend", "prepend": MARK}
_REPLACE = {"type": "Replace", "pattern": {"String": " "}, "content": MARK}
_OPTIONS = ("dropout", "continuing_subword_prefix", "end_of_word_suffix", "ignore_merges")
_MARKED_WORDS = " [^ ]*|[^ ]+"


def metaspace_engine(definition: Definition, reference: Encode) -> Encode:
    """Return a fastokens encoder, or raise ValueError if the file cannot be expressed exactly."""
    model, normalizers = definition["model"], stages_of(definition.get("normalizer"))
    metaspace = _metaspace(normalizers, stages_of(definition.get("pre_tokenizer")))
    if "merges" not in model or any(map(model.get, _OPTIONS)):
        raise ValueError("the model is not plain BPE")
    pairs = [tuple(pair.split(" ") if isinstance(pair, str) else pair) for pair in model["merges"]]
    # A pair that is listed twice has its later rank.
    merges = list(dict.fromkeys(reversed(pairs)))[::-1]
    characters = [piece for piece in model["vocab"] if len(piece) == 1]
    words = _MARKED_WORDS if metaspace and metaspace.get("split", True) else None
    add_prefix, added = _prefix_rule(normalizers, metaspace), added_tokens(definition)
    # A prefix may also follow an added token, and a normalizer changes how such a token matches.
    # Then the engine knows no added tokens, and a text that spells one goes to the reference.
    if add_prefix or (normalizers and any(one["normalized"] for one in added)):
        spellings, added = [token["content"] for token in added if not token["special"]], []
    else:
        spellings = []
    engine = character_engine(model["vocab"], characters, merges, words, added)
    return unless_spelled(spellings, add_prefix or (lambda text: text), engine, reference)


def _metaspace(
    normalizers: list[dict[str, Any]], pre_tokenizers: list[dict[str, Any]]
) -> dict[str, Any] | None:
    """Return the Metaspace stage, if any. Raise if the stages do more than to mark spaces."""
    if normalizers in ([_REPLACE], [_PREPEND, _REPLACE], [_REPLACE, _PREPEND]):
        # Gemma splits at spaces, when its normalizer has left none.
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

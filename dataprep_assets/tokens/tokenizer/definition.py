"""Reads, changes and compares definitions: the parsed contents of tokenizer.json files."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any

import msgspec

from dataprep_assets.tokens.tokenizer.probes import AWKWARD_TEXTS, around

Definition = dict[str, Any]


def serialize(definition: Definition, control: Collection[str | None] = ()) -> str:
    """Return a definition's text, with truncation, padding and dropout off.

    The `control` tokens are made special, as only special tokens stay text in a document.
    """
    changed = definition | {"truncation": None, "padding": None}
    if definition["model"].get("dropout"):
        changed["model"] = definition["model"] | {"dropout": None}
    if added := added_tokens(definition):
        changed["added_tokens"] = [
            token | {"special": token["special"] or token["content"] in control} for token in added
        ]
    return json.dumps(changed, ensure_ascii=False, separators=(",", ":"))


def load(text: str) -> Any:
    import tokenizers

    loaded: Any = tokenizers.Tokenizer.from_str(text)
    loaded.encode_special_tokens = True
    return loaded


def added_tokens(definition: Definition) -> list[dict[str, Any]]:
    return definition.get("added_tokens") or []


def added_token(index: int, token: Mapping[str, Any]) -> dict[str, Any]:
    """Return an added token as a tokenizer.json lists it, with defaults for its flags."""
    special = bool(token.get("special"))
    return {
        "id": index,
        "content": token["content"],
        **{flag: bool(token.get(flag)) for flag in ("single_word", "lstrip", "rstrip")},
        "normalized": token.get("normalized", not special),
        "special": special,
    }


class AddedToken(msgspec.Struct):
    id: int
    content: str
    special: bool
    normalized: bool = False
    single_word: bool = False


class _AddedTokens(msgspec.Struct):
    added_tokens: list[AddedToken] | None = None


def read_added_tokens(data: bytes) -> list[AddedToken]:
    """Return a tokenizer.json's added tokens, without parsing its vocabulary."""
    return msgspec.json.decode(data, type=_AddedTokens).added_tokens or []


def with_special_tokens(
    definition: Definition, spellings: Sequence[str], control: Collection[str]
) -> str:
    """Return the text of a definition in which each spelling is a special token with no flags.

    The `control` tokens that it has are made special too, and keep their flags.
    """
    tokens = [token for token in added_tokens(definition) if token["content"] not in spellings]
    loaded = load(serialize(definition))
    # A token that the vocabulary has keeps its id, and the library gives the others the next ones.
    loaded.add_special_tokens(list(spellings))
    tokens += [
        added_token(loaded.token_to_id(spelling), {"content": spelling, "special": True})
        for spelling in spellings
    ]
    tokens.sort(key=lambda token: token["id"])
    return serialize(definition | {"added_tokens": tokens}, control)


def template_bos(loaded: Any) -> int | None:
    """Return the id that the tokenizer's own template puts before a text, if any."""
    for text in _any_texts(loaded):
        encoding = loaded.encode(text)
        if 0 in encoding.sequence_ids:
            if (count := encoding.sequence_ids.index(0)) > 1:
                raise ValueError(f"it puts {count} tokens before each text, and we expect one BOS")
            return int(encoding.ids[0]) if count else None
    raise ValueError("it encodes no text")


def _any_texts(loaded: Any) -> Iterator[str]:
    yield "a"
    yield from loaded.get_vocab()


def adds_prefix_space(definition: Definition) -> bool:
    """Return whether the normalizer or the pre-tokenizer puts a space before a text."""
    return any(map(_prefixes, _parts(definition)))


def with_prefix_space(definition: Definition, wanted: bool) -> Definition:
    """Return a copy in which each part that can put a space before a text does so, or does not."""
    stages = {name: deepcopy(definition.get(name)) for name in ("normalizer", "pre_tokenizer")}
    for part in _parts(stages):
        if part["type"] == "ByteLevel" and "add_prefix_space" in part:
            part["add_prefix_space"] = wanted
        elif part["type"] == "Metaspace":
            part.pop("add_prefix_space", None)
            part["prepend_scheme"] = "first" if wanted else "never"
        elif part["type"] == "Prepend" and not wanted:
            part.clear()
            part.update(type="Sequence", normalizers=[])
    return definition | stages


def _prefixes(part: dict[str, Any]) -> bool:
    if part["type"] == "Metaspace":
        return bool(part.get("add_prefix_space", True) and part.get("prepend_scheme") != "never")
    return part["type"] == "Prepend" or bool(part.get("add_prefix_space"))


def _parts(node: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the normalizers and pre-tokenizers under a node, with those inside sequences."""
    children = [node.get("normalizer"), node.get("pre_tokenizer")]
    children += [*node.get("normalizers", []), *node.get("pretokenizers", [])]
    for child in filter(None, children):
        yield child
        yield from _parts(child)


def stages_of(node: dict[str, Any] | None) -> list[dict[str, Any]]:
    """Return a normalizer or a pre-tokenizer as the list of its stages, without sequences."""
    parts = _parts({"normalizer": node})
    return [part for part in parts if part["type"] != "Sequence"]


def loaded_stages(loaded: Any) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Return a loaded tokenizer's normalizers and pre-tokenizers, with all their defaults."""
    normalizers, pre_tokenizers = (
        stages_of(None if node is None else msgspec.json.decode(node.__getstate__()))
        for node in (loaded.normalizer, loaded.pre_tokenizer)
    )
    return normalizers, pre_tokenizers


def same_model(first: Definition, second: Definition) -> bool:
    """Return whether two definitions have the same vocabulary and merges."""

    def merges(definition: Definition) -> list[str]:
        pairs = definition["model"].get("merges") or []
        return [pair if isinstance(pair, str) else " ".join(pair) for pair in pairs]

    return first["model"]["vocab"] == second["model"]["vocab"] and merges(first) == merges(second)


def same_ids(candidate: Definition, wanted: Definition, control: Collection[str | None]) -> bool:
    """Return whether `candidate` has every token of `wanted`, and encodes awkward text alike."""
    if candidate == wanted:
        return True
    # Few texts show these options, so the probes could miss them.
    for option in ("ignore_merges", "byte_fallback"):
        if bool(candidate["model"].get(option)) != bool(wanted["model"].get(option)):
            return False
    if not same_model(candidate, wanted):
        return False
    first, second = (load(serialize(definition, control)) for definition in (candidate, wanted))
    if not second.get_vocab().items() <= first.get_vocab().items():
        return False
    spellings = {
        token["content"] for definition in (candidate, wanted) for token in added_tokens(definition)
    }
    return all(
        first.encode(text, add_special_tokens=False).ids
        == second.encode(text, add_special_tokens=False).ids
        for text in (*AWKWARD_TEXTS, *map(around, spellings))
    )

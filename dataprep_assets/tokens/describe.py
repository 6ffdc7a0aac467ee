"""Works out, from a tokenizer's files, the one file that defines it and its control tokens."""

import json
import os
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dataprep_assets.tokens.spec import TokenizerKind

_ROLES = ("eos_token", "pad_token")
_USUAL_SPELLINGS = {
    "eos_token": ("<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "[EOS]", "<|eos|>"),
    "pad_token": ("<|padding|>", "<pad>", "[PAD]", "<|pad|>"),
}


@dataclass(frozen=True)
class ParsedTokenizer:
    kind: TokenizerKind
    data: bytes
    size: int
    bos: int | None
    eos: int | None
    pad: int | None
    id_of: Callable[[str], int | None]


def describe(files: Mapping[str, bytes], eos_token: str | None) -> ParsedTokenizer:
    """Describe the tokenizer in `files`, the first of which is the main file."""
    name, data = next(iter(files.items()))
    config = {
        key: value
        for part in ("special_tokens_map.json", "tokenizer_config.json")
        for key, value in json.loads(files.get(part, b"{}")).items()
        if value is not None
    }
    if name.startswith(("vocab.", "merges.")) or (".model" in name and config):
        return _tokenizers(*_via_transformers(files), eos_token)
    if not name.endswith(".json"):
        return _sentencepiece(data)
    definition = json.loads(data)
    if "model" not in definition:
        return _tekken(definition, data)
    named = {role: _spelling(config[role]) for role in _ROLES if role in config}
    if _config_adds_tokens(definition, config):
        return _tokenizers(*_via_transformers(files), eos_token)
    found = _tokenizers(definition, named, eos_token)
    if found.eos is None and not eos_token and len(files) > 1:
        # The tokenizer's class may have a default.
        return _tokenizers(definition, _via_transformers(files)[1], eos_token)
    if config.get("add_bos_token") and found.bos is None:
        return _tokenizers(*_via_transformers(files), eos_token)
    return found


def _spelling(token: str | dict[str, Any]) -> str:
    return token if isinstance(token, str) else str(token["content"])


def _config_adds_tokens(definition: dict[str, Any], config: dict[str, Any]) -> bool:
    """Return whether tokenizer_config.json has added tokens that tokenizer.json lacks."""
    known = {token["content"] for token in definition.get("added_tokens", [])}
    return any(t["content"] not in known for t in config.get("added_tokens_decoder", {}).values())


def _via_transformers(files: Mapping[str, bytes]) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the tokenizer.json and the control tokens that transformers makes of the files."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    from transformers import AutoTokenizer

    with tempfile.TemporaryDirectory() as folder:
        for name, data in files.items():
            Path(folder, name).write_bytes(data)
        loaded = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    backend = getattr(loaded, "backend_tokenizer", None)
    if backend is None:
        raise ValueError("it cannot be expressed as a tokenizer.json; name its .model file")
    named = {role: str(getattr(loaded, role)) for role in _ROLES if getattr(loaded, role)}
    return json.loads(backend.to_str()), named


def _tokenizers(
    definition: dict[str, Any], named: Mapping[str, str], eos_token: str | None
) -> ParsedTokenizer:
    import tokenizers

    definition |= {"truncation": None, "padding": None}
    if definition["model"].get("dropout"):
        definition["model"]["dropout"] = None
    added = definition.get("added_tokens") or []
    spellings = dict(named)
    for role, usual in _USUAL_SPELLINGS.items():
        # If no file names the role's token, take a usual spelling, provided that only one occurs.
        candidates = [token["content"] for token in added if token["content"] in usual]
        if role not in spellings and len(candidates) == 1:
            spellings[role] = candidates[0]
    for token in added:
        # Only special tokens stay text when a document spells them.
        token["special"] = token["special"] or token["content"] in (*spellings.values(), eos_token)
    text = json.dumps(definition, ensure_ascii=False, separators=(",", ":"))
    loaded = tokenizers.Tokenizer.from_str(text)
    before = _prefix_ids(loaded)
    if len(before) > 1:
        raise ValueError(f"it puts {len(before)} tokens before each text, and we expect one BOS")
    eos, pad = (loaded.token_to_id(spellings[r]) if r in spellings else None for r in _ROLES)
    size = max(loaded.get_vocab().values()) + 1
    bos = before[0] if before else None
    return ParsedTokenizer("tokenizers", text.encode(), size, bos, eos, pad, loaded.token_to_id)


def _prefix_ids(loaded: Any) -> list[int]:
    """Return the ids that the tokenizer's own template puts before a text."""
    for text in ("a", *loaded.get_vocab()):
        encoding = loaded.encode(text)
        if 0 in encoding.sequence_ids:
            return list(encoding.ids[: encoding.sequence_ids.index(0)])
    raise ValueError("it encodes no text")


def _sentencepiece(data: bytes) -> ParsedTokenizer:
    from sentencepiece import SentencePieceProcessor

    try:
        model = SentencePieceProcessor(model_proto=data)
        size = model.get_piece_size()
    except RuntimeError:
        size = 0
    if not size:
        raise ValueError("it is no SentencePiece model, and its name does not end in .json")

    def id_of(piece: str) -> int | None:
        found: int = model.piece_to_id(piece)
        return found if model.id_to_piece(found) == piece else None

    control_ids = (model.bos_id(), model.eos_id(), model.pad_id())
    bos, eos, pad = (token if token >= 0 else None for token in control_ids)
    return ParsedTokenizer("sentencepiece", data, size, bos, eos, pad, id_of)


def _tekken(definition: dict[str, Any], data: bytes) -> ParsedTokenizer:
    if "pattern" not in definition.get("config", {}):
        raise ValueError("it is neither a tokenizer.json nor a tekken.json")
    # The earliest tekken.json files list no control tokens; mistral-common then uses these ranks.
    ranks = {token["token_str"]: token["rank"] for token in definition.get("special_tokens") or []}
    id_of = (ranks or {"<unk>": 0, "<s>": 1, "</s>": 2, "<pad>": 11}).get
    size = definition["config"]["default_vocab_size"]
    return ParsedTokenizer("tekken", data, size, id_of("<s>"), id_of("</s>"), id_of("<pad>"), id_of)

"""Works out, from a tokenizer's files, the one file that defines it and its control tokens."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from dataprep_assets.errors import explain
from dataprep_assets.tokens.tokenizer import reconcile
from dataprep_assets.tokens.tokenizer.configs import ADDED, Configs, read_configs
from dataprep_assets.tokens.tokenizer.conversion import Conversion, convert, convert_once
from dataprep_assets.tokens.tokenizer.definition import (
    Definition,
    added_tokens,
    load,
    same_ids,
    serialize,
    template_bos,
)
from dataprep_assets.tokens.tokenizer.probes import AWKWARD_TEXTS, lost_text
from dataprep_assets.tokens.tokenizer.spec import TokenizerKind

_PLAIN_CLASSES = (None, "PreTrainedTokenizerFast", "TokenizersBackend")
"""With these, transformers takes tokenizer.json as it is."""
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
    spelling_of: Callable[[int], str]
    notes: tuple[str, ...] = ()
    """What the user should know: where the files disagree, and what text is lost."""
    loaded: Any = None
    """The `tokenizers.Tokenizer`, if that library reads the definition."""


def describe(
    files: Mapping[str, bytes], eos_token: str | None, conversion: Conversion | None = None
) -> ParsedTokenizer:
    """Describe the tokenizer in `files`, the first of which is the main file.

    If a stored `conversion` of the same files is given, it is used instead of transformers' own.
    """
    name, data = next(iter(files.items()))
    configs = read_configs(files)
    if name.startswith(("vocab.", "merges.")) or (".model" in name and configs.merged):
        converted = conversion or convert(files)
        parsed = _parse_definition(converted.definition, converted.named, configs, eos_token)
        return _with_notes(parsed, reconcile.misplaced_tokens(configs, parsed.id_of))
    if name.endswith(".json"):
        definition = json.loads(data)
        if "model" in definition:
            return _parse_tokenizer_json(definition, files, configs, eos_token, conversion)
        parsed = _parse_tekken(definition, data)
    else:
        parsed = _parse_sentencepiece(data)
    if any(parsed.id_of(token) is None for token in configs.added_tokens):
        return _with_notes(
            parsed, [f"{ADDED} and {name} disagree: tokens that {name} lacks are unused"]
        )
    return parsed


def as_transformers_loads_it(
    parsed: ParsedTokenizer, files: Mapping[str, bytes]
) -> ParsedTokenizer:
    """Return the tokenizer that AutoTokenizer makes of the files, unless that one loses text.

    A chat model is trained and served through transformers, so its ids must be that library's.
    """
    configs = read_configs(files)
    if parsed.kind != "tokenizers" or configs.config.get("tokenizer_class") in _PLAIN_CLASSES:
        return parsed
    try:
        converted = convert_once(files)
        theirs = _parse_definition(
            converted.definition, converted.named | configs.named, configs, None
        )
    except Exception as error:  # The tokenizer libraries raise bare exceptions.
        return _with_notes(parsed, [f"transformers cannot load it ({explain(error)[:100]})"])
    if {*theirs.notes} - {*parsed.notes}:
        return _with_notes(
            parsed, ["transformers misreads its tokenizer.json. The file's ids are used"]
        )
    first, second = parsed.loaded, theirs.loaded
    probes = (*AWKWARD_TEXTS, "a\n\n1.  2")
    if any(first.encode(text).ids != second.encode(text).ids for text in probes):
        return _with_notes(
            theirs,
            ["transformers and tokenizer.json split text differently. The ids are transformers'"],
        )
    return theirs


def _with_notes(parsed: ParsedTokenizer, notes: list[str]) -> ParsedTokenizer:
    return replace(parsed, notes=(*notes, *parsed.notes))


def _parse_tokenizer_json(
    original: Definition,
    files: Mapping[str, bytes],
    configs: Configs,
    eos_token: str | None,
    conversion: Conversion | None,
) -> ParsedTokenizer:
    """Describe a tokenizer.json, with what the files beside it add.

    transformers never decides how text is split, because some of its versions rebuild a tokenizer
    by the name of its class, whatever tokenizer.json says.
    """
    definition = reconcile.with_listed_tokens(original, configs)
    definition, notes = reconcile.with_configured_prefix(definition, configs, files)
    named = configs.named
    parsed = _parse_definition(definition, named, configs, eos_token)
    converted = conversion
    has_more = len(added_tokens(definition)) > len(added_tokens(original))
    if not conversion and has_more and configs.lists_tokens:
        with suppress(Exception):  # The definition is complete without transformers.
            converted = convert(files)
    if converted:
        # Cached tokens are keyed by the text of the definition, so an equal conversion is kept.
        if same_ids(converted.definition, definition, {*named.values(), eos_token}):
            if template_bos(load(serialize(converted.definition))) == parsed.bos:
                named = converted.named | named
                parsed = _parse_definition(converted.definition, named, configs, eos_token)
        elif not conversion:
            notes.append("tokenizer.json and transformers disagree on ids. The file's are used")
    lacks_eos = parsed.eos is None and not eos_token
    lacks_bos = parsed.bos is None and configs.config.get("add_bos_token")
    if len(files) > 1 and (lacks_eos or (lacks_bos and "bos_token" not in named)):
        # The tokenizer's class may have a default.
        known = conversion.named if conversion and not lacks_bos else {}
        defaults = known if "eos_token" in known else convert(files).named
        parsed = _parse_definition(json.loads(parsed.data), defaults | named, configs, eos_token)
    return _with_notes(parsed, notes + reconcile.misplaced_tokens(configs, parsed.id_of))


def control_spellings(definition: Definition, named: Mapping[str, str]) -> dict[str, str]:
    """Return the end-of-text and pad tokens.

    For a role that `named` lacks, use a well-known spelling if the tokenizer has exactly one.
    """
    spellings = {}
    for role, usual in _USUAL_SPELLINGS.items():
        candidates = [
            token["content"] for token in added_tokens(definition) if token["content"] in usual
        ]
        if role in named or len(candidates) == 1:
            spellings[role] = named[role] if role in named else candidates[0]
    return spellings


def _parse_definition(
    definition: Definition, named: Mapping[str, str], configs: Configs, eos_token: str | None
) -> ParsedTokenizer:
    spellings = control_spellings(definition, named)
    control = {*spellings.values(), eos_token}
    text = serialize(definition, control)
    loaded = load(text)
    named_bos = loaded.token_to_id(named["bos_token"]) if "bos_token" in named else None
    bos, notes = reconcile.choose_bos(template_bos(loaded), named_bos, configs)
    if bos is not None:
        text = serialize(definition, {*control, loaded.id_to_token(bos)})
    eos, pad = (
        loaded.token_to_id(spellings[role]) if role in spellings else None
        for role in _USUAL_SPELLINGS
    )
    roles = {"bos_token": bos is not None, "eos_token": not eos_token, "pad_token": True}
    notes += filter(None, (configs.disagreement(role) for role, used in roles.items() if used))
    if pad is None and "pad_token" in configs.named:
        notes.append(f'its files disagree: it lacks the pad_token "{configs.named["pad_token"]}"')
    notes += lost_text(
        lambda probe: loaded.decode(loaded.encode(probe, add_special_tokens=False).ids, False)
    )
    size = max(loaded.get_vocab().values()) + 1
    lookups = (loaded.token_to_id, loaded.id_to_token)
    return ParsedTokenizer(
        "tokenizers", text.encode(), size, bos, eos, pad, *lookups, tuple(notes), loaded
    )


def _parse_sentencepiece(data: bytes) -> ParsedTokenizer:
    from sentencepiece import SentencePieceProcessor

    try:
        model = SentencePieceProcessor(model_proto=data)
        size = model.get_piece_size()
    except RuntimeError:
        size = 0
    if not size:
        raise ValueError("it is no SentencePiece model, and its name does not end in .json")

    def id_of(piece: str) -> int | None:
        index: int = model.piece_to_id(piece)
        return index if model.id_to_piece(index) == piece else None

    control_ids = (model.bos_id(), model.eos_id(), model.pad_id())
    bos, eos, pad = (token if token >= 0 else None for token in control_ids)
    notes = lost_text(lambda text: model.decode(model.encode(text)))
    return ParsedTokenizer(
        "sentencepiece", data, size, bos, eos, pad, id_of, model.id_to_piece, tuple(notes)
    )


def _parse_tekken(definition: dict[str, Any], data: bytes) -> ParsedTokenizer:
    if "pattern" not in definition.get("config", {}):
        raise ValueError("it is neither a tokenizer.json nor a tekken.json")
    # The earliest tekken.json files list no control tokens; mistral-common then uses these ranks.
    ranks = {token["token_str"]: token["rank"] for token in definition.get("special_tokens") or []}
    ranks = ranks or {"<unk>": 0, "<s>": 1, "</s>": 2, "<pad>": 11}
    spellings = {rank: spelling for spelling, rank in ranks.items()}
    bos, eos, pad = map(ranks.get, ("<s>", "</s>", "<pad>"))
    size = definition["config"]["default_vocab_size"]
    return ParsedTokenizer("tekken", data, size, bos, eos, pad, ranks.get, spellings.__getitem__)

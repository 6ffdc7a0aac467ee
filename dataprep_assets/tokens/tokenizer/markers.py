"""Finds the control tokens with which a tokenizer marks repositories and fill-in-the-middle."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

from dataprep_assets.errors import SettingsError
from dataprep_assets.project.settings import Markers, TokenizerSettings
from dataprep_assets.tokens.tokenizer.definition import read_added_tokens, serialize
from dataprep_assets.tokens.tokenizer.describe import ParsedTokenizer
from dataprep_assets.tokens.tokenizer.translation import tekken_control_tokens

_STARCODER, _QWEN = "<{}>", "<|{}|>"


def with_markers(
    parsed: ParsedTokenizer, settings: TokenizerSettings
) -> tuple[ParsedTokenizer, dict[str, int]]:
    """Return the tokenizer, in which no text gives a marker, and the ids of those that it has."""
    named = {marker: spelling for marker, spelling in settings.markers if spelling}
    usual = {m: (_STARCODER.format(m), _QWEN.format(m)) for m in Markers.model_fields}
    wanted = {*named.values(), *(spelling for pair in usual.values() for spelling in pair)}
    control = _control_tokens(parsed, sorted(wanted))
    for marker, spelling in named.items():
        if spelling not in control:
            raise SettingsError(
                f'tokenizer.markers.{marker}: {settings.name} has no control token "{spelling}".'
            )
    present = {marker: s for marker, pair in usual.items() for s in pair if s in control} | named
    roles = ((settings.eos_token, parsed.eos), (settings.pad_token, parsed.pad))
    taken = [parsed.id_of(spelling) if spelling else default for spelling, default in roles]
    taken += [parsed.bos, *map(control.get, present.values())]
    for marker, spelling in [*named.items(), *present.items()]:
        if taken.count(control[spelling]) > 1:
            raise SettingsError(
                f'tokenizer.markers.{marker}: "{spelling}" has another job already. Name a token '
                "that is spare."
            )
    if parsed.kind == "tokenizers":
        # Qwen's markers are not special, so a text that spells one would get its id.
        text = serialize(json.loads(parsed.data), set(present.values()))
        parsed = replace(parsed, data=text.encode())
    return parsed, {marker: control[spelling] for marker, spelling in present.items()}


def _control_tokens(parsed: ParsedTokenizer, spellings: Sequence[str]) -> dict[str, int]:
    """Return the ids of those spellings that are tokens which can be kept out of any text."""
    ids = {spelling: id for spelling in spellings if (id := parsed.id_of(spelling)) is not None}
    if parsed.kind == "tokenizers":
        added = {token.id for token in read_added_tokens(parsed.data)}
        return {spelling: id for spelling, id in ids.items() if id in added}
    if parsed.kind == "sentencepiece":
        from sentencepiece import SentencePieceProcessor

        model = SentencePieceProcessor(model_proto=parsed.data)
        return {spelling: id for spelling, id in ids.items() if model.is_control(id)}
    control = tekken_control_tokens(json.loads(parsed.data))
    ranks = {spelling: rank for rank, spelling in enumerate(control)}
    return {spelling: ranks[spelling] for spelling in spellings if spelling in ranks}


def require_markers(setting: str, needed: Sequence[str], markers: Mapping[str, int]) -> None:
    """Raise if a tokenizer lacks one of the markers that a setting needs."""
    if missing := [marker for marker in needed if marker not in markers]:
        spellings = ", ".join(map(_STARCODER.format, missing))
        line = ", ".join(f'{marker}: "TOKEN"' for marker in missing)
        raise SettingsError(
            f"{setting} needs the control tokens {spellings}, and the tokenizer has them in "
            "neither StarCoder's nor Qwen's spelling. Name spare control tokens of its own for "
            f"them: tokenizer: {{name: …, markers: {{{line}}}}}"
        )

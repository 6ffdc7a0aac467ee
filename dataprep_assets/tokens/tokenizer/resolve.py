"""Turns a `tokenizer` setting into a tokenizer, once, and keeps it with the output.

A name on the hub is looked up only the first time, so that a change there cannot change a
project's ids. A tokenizer's own files are read again when their size or times change.
"""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace

import xxhash

from dataprep_assets.errors import SettingsError, explain
from dataprep_assets.project.settings import TokenizerSettings
from dataprep_assets.storage import stored
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.tokenizer.conversion import Conversion
from dataprep_assets.tokens.tokenizer.describe import (
    ParsedTokenizer,
    as_transformers_loads_it,
    describe,
)
from dataprep_assets.tokens.tokenizer.markers import with_markers
from dataprep_assets.tokens.tokenizer.sources import hub_files, own_files
from dataprep_assets.tokens.tokenizer.spec import Tokenizer, Vocabulary

_LIKELY_ENDS = ("[SEP]", "</s>", "<|endoftext|>", "<|end_of_text|>", "<eos>", "[EOS]", "<|im_end|>")


@dataclass(frozen=True)
class Memo(Vocabulary):
    """What a setting resolved to."""

    control_tokens: str = ""
    notes: tuple[str, ...] = ()
    commit: str | None = None
    """The revision on the hub that the tokenizer came from, if that is known."""
    markers: dict[str, int] = field(default_factory=dict)

    @property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.kind, self.fingerprint, self.size, self.bos, self.eos, self.pad)


@dataclass(frozen=True)
class Resolved:
    memo: Memo
    data: bytes


def resolve(
    settings: TokenizerSettings,
    base: str,
    folder: Location,
    for_chat: bool = False,
    for_code: bool = False,
) -> Tokenizer:
    files = own_files(settings.name, base)
    memo_file, memo = memo_file_of(settings, files, folder, for_chat, for_code), None
    with suppress(FileNotFoundError):
        memo = stored.load(memo_file, Memo)
    if memo and (known := tokenizer_of(memo, settings, folder)).file.stat():
        return known
    commit = None
    if not files:
        revision = (memo and memo.commit) or settings.revision
        files = hub_files(settings.model_copy(update={"revision": revision}))
        commit = files[0].parent.name
    resolved = resolve_files(
        read_files(files), settings, commit=commit, for_chat=for_chat, for_code=for_code
    )
    return store(resolved, settings, memo_file)


def memo_file_of(
    settings: TokenizerSettings,
    files: list[Location] | None,
    folder: Location,
    for_chat: bool,
    for_code: bool = False,
) -> Location:
    source = [(file.url, _stat_values(file)) for file in files] if files else None
    chosen = settings.model_dump(include={"name", "revision", "eos_token", "pad_token"})
    chosen |= {"for_chat": True} if for_chat and not (files and len(files) == 1) else {}
    chosen |= {"markers": settings.markers.model_dump()} if for_code else {}
    return folder / f"{fingerprint(chosen, source)}.json"


def store(resolved: Resolved, settings: TokenizerSettings, memo_file: Location) -> Tokenizer:
    tokenizer = tokenizer_of(resolved.memo, settings, memo_file.parent)
    tokenizer.file.write(resolved.data)
    stored.save(memo_file, resolved.memo)
    return tokenizer


def read_files(files: list[Location]) -> dict[str, bytes]:
    return {file.name: file.read() for file in files}


def resolve_files(
    contents: Mapping[str, bytes],
    settings: TokenizerSettings,
    converted: Conversion | None = None,
    commit: str | None = None,
    for_chat: bool = False,
    for_code: bool = False,
) -> Resolved:
    """Resolve a tokenizer from its files. With `converted`, transformers is not asked."""
    try:
        parsed = describe(contents, settings.eos_token, converted)
        parsed = as_transformers_loads_it(parsed, contents) if for_chat else parsed
    except Exception as error:  # The tokenizer libraries raise bare exceptions.
        reason = str(error) if type(error) is ValueError else explain(error)
        if "trust_remote_code" in reason:
            reason = "it needs its own code, which we never run"
        raise SettingsError(f"tokenizer: cannot use {settings.name}: {reason[:300]}.") from None
    parsed, markers = with_markers(parsed, settings) if for_code else (parsed, {})
    memo = memo_of(_vocabulary(parsed, settings), parsed)
    # If the setting names the pad token, notes on the files' pad token do not apply.
    notes = (note for note in memo.notes if not (settings.pad_token and "pad_token" in note))
    return Resolved(replace(memo, notes=tuple(notes), commit=commit, markers=markers), parsed.data)


def memo_of(vocabulary: Vocabulary, parsed: ParsedTokenizer) -> Memo:
    shown = shown_control_tokens(vocabulary, parsed.spelling_of)
    return Memo(**asdict(vocabulary), control_tokens=shown, notes=parsed.notes)


def shown_control_tokens(vocabulary: Vocabulary, spelling_of: Callable[[int], str]) -> str:
    ids = {"BOS": vocabulary.bos, "end-of-text": vocabulary.eos, "pad": vocabulary.pad}
    return ", ".join(
        f"no {role}" if token is None else f"{role} {_quoted(spelling_of(token))} ({token})"
        for role, token in ids.items()
    )


def _quoted(spelling: str) -> str:
    return json.dumps(spelling, ensure_ascii=False)


def _stat_values(file: Location) -> dict[str, object]:
    stat = file.stat()
    names = ("size", "stamp", "changed", "names_content")
    return {name: getattr(stat, name, None) for name in names}


def tokenizer_of(memo: Memo, settings: TokenizerSettings, folder: Location) -> Tokenizer:
    file = folder / f"{memo.fingerprint}.{memo.kind}"
    fast = settings.engine == "auto"
    described = memo.control_tokens, memo.notes, memo.commit
    return Tokenizer(memo.vocabulary, file, fast, *described, markers=memo.markers)


def _vocabulary(parsed: ParsedTokenizer, settings: TokenizerSettings) -> Vocabulary:
    def chosen(setting: str, default: int | None) -> int | None:
        spelling = getattr(settings, setting)
        if spelling is None:
            return default
        if (token := parsed.id_of(spelling)) is None:
            raise SettingsError(f'tokenizer.{setting}: {settings.name} has no token "{spelling}".')
        return token

    eos = chosen("eos_token", parsed.eos)
    if eos is None:
        advice = "Set tokenizer.eos_token to one of its tokens"
        if likely := next((end for end in _LIKELY_ENDS if parsed.id_of(end) is not None), None):
            advice += f", as in: tokenizer: {{name: {settings.name}, eos_token: {_quoted(likely)}}}"
        raise SettingsError(
            f"tokenizer: {settings.name} names no end-of-text token that it has. {advice}"
        )
    digest = xxhash.xxh3_128_hexdigest(parsed.data)
    pad = chosen("pad_token", parsed.pad)
    return Vocabulary(parsed.kind, digest, parsed.size, parsed.bos, eos, pad)

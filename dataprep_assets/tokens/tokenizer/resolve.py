"""Turns a `tokenizer` setting into a tokenizer, once, and keeps it with the output.

A name on the hub is looked up only the first time, so that a change there cannot change a
project's ids. A tokenizer's own files are read again when their size or times change.
"""

import json
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace

import xxhash

from dataprep_assets.errors import SettingsError, explain
from dataprep_assets.migrate import tokenizers as released
from dataprep_assets.project.settings import TokenizerSettings
from dataprep_assets.storage import stored
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.tokenizer.describe import (
    ParsedTokenizer,
    as_transformers_has_it,
    describe,
)
from dataprep_assets.tokens.tokenizer.sources import hub_files, own_files
from dataprep_assets.tokens.tokenizer.spec import Tokenizer, Vocabulary

_RETRY_SECONDS = 24 * 3600
_LIKELY_ENDS = ("[SEP]", "</s>", "<|endoftext|>", "<|end_of_text|>", "<eos>", "[EOS]", "<|im_end|>")


@dataclass(frozen=True)
class _Memo(Vocabulary):
    """What a setting resolved to. The first release stored only the vocabulary's fields."""

    control_tokens: str = ""
    notes: tuple[str, ...] = ()
    commit: str | None = None
    """The revision on the hub that the tokenizer came from, if that is known."""
    retry_at: float | None = None
    """When to try again to check a first release's tokenizer, if the hub was out of reach."""

    @property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.kind, self.fingerprint, self.size, self.bos, self.eos, self.pad)

    @property
    def needs_check(self) -> bool:
        if self.retry_at is not None:
            return time.time() >= self.retry_at and not _offline()
        return not self.control_tokens


@dataclass(frozen=True)
class _Resolved:
    memo: _Memo
    data: bytes


def resolve(
    settings: TokenizerSettings, base: str, folder: Location, for_chat: bool = False
) -> Tokenizer:
    files = own_files(settings.name, base)
    source = [(file.url, _stat_values(file)) for file in files] if files else None
    chosen = settings.model_dump(include={"name", "revision", "eos_token", "pad_token"})
    chosen |= {"for_chat": True} if for_chat and not (files and len(files) == 1) else {}
    memo_file = folder / f"{fingerprint(chosen, source)}.json"
    memo = None
    with suppress(FileNotFoundError):
        memo = stored.load(memo_file, _Memo)
    if memo and (known := _tokenizer(memo, settings, folder)).file.stat():
        if not memo.needs_check:
            return known
        resolved = _check_released(known, settings, files)
        if resolved.memo.vocabulary == known.vocabulary:
            with suppress(OSError):  # A sound project stays readable without the right to write.
                stored.save(memo_file, resolved.memo)
            return _tokenizer(resolved.memo, settings, folder)
    elif files:
        resolved = _resolve_files(_read(files), settings, for_chat=for_chat)
    else:
        revision = (memo and memo.commit) or settings.revision
        files = hub_files(settings.model_copy(update={"revision": revision}))
        resolved = _resolve_files(
            _read(files), settings, commit=files[0].parent.name, for_chat=for_chat
        )
    tokenizer = _tokenizer(resolved.memo, settings, folder)
    tokenizer.file.write(resolved.data)
    stored.save(memo_file, resolved.memo)
    return tokenizer


def _check_released(
    known: Tokenizer, settings: TokenizerSettings, files: list[Location] | None
) -> _Resolved:
    """Resolve a first release's tokenizer again, from the files that it came from."""
    parsed = released.parse_stored(known)
    earlier = released.as_conversion(parsed, known.vocabulary, settings)
    if files:
        return _resolve_files(_read(files), settings, earlier)
    kept = _memo(known.vocabulary, parsed)
    if not earlier:
        return _Resolved(kept, parsed.data)
    try:
        for revisions in released.revisions(settings):
            corrected = None
            for contents in map(_read, revisions):
                with suppress(SettingsError):
                    again = _resolve_files(contents, settings, earlier)
                    if again.memo.vocabulary == known.vocabulary:
                        return again
                    if released.came_from(contents, earlier, settings):
                        corrected = again
            if corrected:
                return corrected
        reason, retry_at = "the hub now has another revision", None
    except (SettingsError, OSError):
        reason = "the hub is out of reach"
        retry_at = 0.0 if _offline() else time.time() + _RETRY_SECONDS
    note = (
        f"an earlier dataprep, which could miss a BOS or an added token, resolved {settings.name}. "
        f"It is kept unchecked, because {reason}. Set tokenizer.revision to resolve it anew"
    )
    return _Resolved(replace(kept, notes=(note, *kept.notes), retry_at=retry_at), parsed.data)


def _offline() -> bool:
    return os.getenv("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE")


def _read(files: list[Location]) -> dict[str, bytes]:
    return {file.name: file.read() for file in files}


def _resolve_files(
    contents: Mapping[str, bytes],
    settings: TokenizerSettings,
    earlier: released.StoredConversion | None = None,
    commit: str | None = None,
    for_chat: bool = False,
) -> _Resolved:
    try:
        found = describe(contents, settings.eos_token, earlier and earlier.confirmed_by(contents))
        found = as_transformers_has_it(found, contents) if for_chat else found
    except Exception as error:  # The tokenizer libraries raise bare exceptions.
        reason = str(error) if type(error) is ValueError else explain(error)
        if "trust_remote_code" in reason:
            reason = "it needs its own code, which we never run"
        raise SettingsError(f"tokenizer: cannot use {settings.name}: {reason[:300]}.") from None
    memo = _memo(_vocabulary(found, settings), found)
    # The setting settles what the files say of the pad.
    notes = (note for note in memo.notes if not (settings.pad_token and "pad_token" in note))
    return _Resolved(replace(memo, notes=tuple(notes), commit=commit), found.data)


def _memo(vocabulary: Vocabulary, found: ParsedTokenizer) -> _Memo:
    ids = {"BOS": vocabulary.bos, "end-of-text": vocabulary.eos, "pad": vocabulary.pad}
    shown = ", ".join(
        f"no {role}" if token is None else f"{role} {_quoted(found.spelling_of(token))} ({token})"
        for role, token in ids.items()
    )
    return _Memo(**asdict(vocabulary), control_tokens=shown, notes=found.notes)


def _quoted(spelling: str) -> str:
    return json.dumps(spelling, ensure_ascii=False)


def _stat_values(file: Location) -> dict[str, object]:
    stat = file.stat()
    names = ("size", "stamp", "changed", "names_content")
    return {name: getattr(stat, name, None) for name in names}


def _tokenizer(memo: _Memo, settings: TokenizerSettings, folder: Location) -> Tokenizer:
    file = folder / f"{memo.fingerprint}.{memo.kind}"
    fast = settings.engine == "auto"
    return Tokenizer(memo.vocabulary, file, fast, memo.control_tokens, memo.notes, memo.commit)


def _vocabulary(found: ParsedTokenizer, settings: TokenizerSettings) -> Vocabulary:
    def chosen(setting: str, default: int | None) -> int | None:
        spelling = getattr(settings, setting)
        if spelling is None:
            return default
        if (token := found.id_of(spelling)) is None:
            raise SettingsError(f'tokenizer.{setting}: {settings.name} has no token "{spelling}".')
        return token

    eos = chosen("eos_token", found.eos)
    if eos is None:
        advice = "Set tokenizer.eos_token to one of its tokens"
        if likely := next((one for one in _LIKELY_ENDS if found.id_of(one) is not None), None):
            advice += f", as in: tokenizer: {{name: {settings.name}, eos_token: {_quoted(likely)}}}"
        raise SettingsError(
            f"tokenizer: {settings.name} names no end-of-text token that it has. {advice}"
        )
    digest = xxhash.xxh3_128_hexdigest(found.data)
    pad = chosen("pad_token", found.pad)
    return Vocabulary(found.kind, digest, found.size, found.bos, eos, pad)

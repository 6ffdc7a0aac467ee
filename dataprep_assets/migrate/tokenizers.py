"""Checks a tokenizer that version 0.1 resolved, which overlooked some of its configs.

That version did not record a hub tokenizer's revision, so the revision is recognized by its files.
"""

import json
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from dataprep_assets.errors import DamagedError, SettingsError
from dataprep_assets.project.settings import TokenizerSettings
from dataprep_assets.storage import stored
from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.tokenizer.configs import named_in, read_configs
from dataprep_assets.tokens.tokenizer.conversion import Conversion, convert
from dataprep_assets.tokens.tokenizer.definition import added_tokens, same_model, serialize
from dataprep_assets.tokens.tokenizer.describe import ParsedTokenizer, control_spellings, describe
from dataprep_assets.tokens.tokenizer.resolve import (
    Memo,
    Resolved,
    memo_file_of,
    memo_of,
    read_files,
    resolve_files,
    store,
    tokenizer_of,
)
from dataprep_assets.tokens.tokenizer.sources import files_in, hub_files, own_files
from dataprep_assets.tokens.tokenizer.spec import Tokenizer, Vocabulary

_RETRY_SECONDS = 24 * 3600


@dataclass(frozen=True)
class StoredConversion(Conversion):
    """A cached tokenizer, in the form that spares `describe` from asking transformers."""

    doubtful: frozenset[str]
    """The roles whose ids are no special token's. That version kept no checksum of them."""

    def confirmed_by(self, files: Mapping[str, bytes]) -> Conversion:
        """Return the conversion, with what the files say in place of each doubtful token."""
        said = read_configs(files).named
        if len(files) > 1 and not self.doubtful <= said.keys():
            with suppress(Exception):  # Without transformers, the files are all that is known.
                said = convert(files).named | said
        trusted = {
            role: spelling for role, spelling in self.named.items() if role not in self.doubtful
        }
        confirmed = {role: said[role] for role in self.doubtful if role in said}
        return Conversion(self.definition, trusted | confirmed)


@dataclass(frozen=True)
class _OldMemo(Memo):
    """Version 0.1 stored only the vocabulary's fields."""

    retry_at: float | None = None
    """When to try the check again, if the hub was out of reach."""

    @property
    def is_unchecked(self) -> bool:
        return self.retry_at is not None or not self.control_tokens


def check_tokenizer(settings: TokenizerSettings, base: str, folder: Location) -> float | None:
    """Check the project's tokenizer if it needs that. Return when to try again, if at all."""
    files = own_files(settings.name, base)
    memo_file = memo_file_of(settings, files, folder, for_chat=False)
    if not memo_file.stat() or not (memo := stored.load(memo_file, _OldMemo)).is_unchecked:
        return None
    is_offline = os.getenv("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE")
    if memo.retry_at is not None and (is_offline or time.time() < memo.retry_at):
        return memo.retry_at
    if not (known := tokenizer_of(memo, settings, folder)).file.stat():
        memo_file.remove()
        return None
    resolved, is_final = _resolved_again(known, settings, files)
    retry_at = None if is_final else 0 if is_offline else time.time() + _RETRY_SECONDS
    store(
        replace(resolved, memo=_OldMemo(**vars(resolved.memo), retry_at=retry_at)),
        settings,
        memo_file,
    )
    return retry_at


def renew_memos(folder: Location) -> None:
    """Write each memo with today's version, which stops an earlier dataprep from building here.

    One that was never checked belongs to no setting of the project, and is resolved anew if needed.
    """
    for file in (folder / name for name in folder.names() if name.endswith(".json")):
        with suppress(DamagedError):
            if (memo := stored.load(file, _OldMemo)).control_tokens:
                stored.save(file, memo)
            else:
                file.remove()


def _resolved_again(
    known: Tokenizer, settings: TokenizerSettings, files: list[Location] | None
) -> tuple[Resolved, bool]:
    """Resolve a tokenizer again from the files that it came from, and say whether that is final."""
    parsed = parse_stored(known)
    earlier = as_conversion(parsed, known.vocabulary, settings)
    if files:
        return _resolve(read_files(files), settings, earlier), True
    kept = memo_of(known.vocabulary, parsed)
    if not earlier:
        return Resolved(kept, parsed.data), True
    try:
        for revisions in _revisions(settings):
            corrected = None
            for contents in map(read_files, revisions):
                with suppress(SettingsError):
                    again = _resolve(contents, settings, earlier)
                    if again.memo.vocabulary == known.vocabulary:
                        return again, True
                    if came_from(contents, earlier, settings):
                        corrected = again
            if corrected:
                return corrected, True
        reason, is_final = "the hub now has another revision", True
    except (SettingsError, OSError):
        reason, is_final = "the hub is out of reach", False
    note = (
        f"an earlier dataprep, which could miss a BOS or an added token, resolved {settings.name}. "
        f"It is kept unchecked, because {reason}. Set tokenizer.revision to resolve it anew"
    )
    return Resolved(replace(kept, notes=(note, *kept.notes)), parsed.data), is_final


def _resolve(
    contents: Mapping[str, bytes], settings: TokenizerSettings, earlier: StoredConversion | None
) -> Resolved:
    return resolve_files(contents, settings, earlier and earlier.confirmed_by(contents))


def parse_stored(known: Tokenizer) -> ParsedTokenizer:
    """Describe a cached tokenizer from its one file."""
    name = "tokenizer.model" if known.vocabulary.kind == "sentencepiece" else "tokenizer.json"
    return describe({name: known.definition()}, None)


def as_conversion(
    stored: ParsedTokenizer, known: Vocabulary, settings: TokenizerSettings
) -> StoredConversion | None:
    if stored.kind != "tokenizers":
        return None
    ids = {"bos_token": known.bos, "eos_token": known.eos, "pad_token": known.pad}
    if settings.pad_token:
        # A pad that the setting names is no part of the definition.
        del ids["pad_token"]
    definition = json.loads(stored.data)
    special = {token["id"] for token in added_tokens(definition) if token["special"]}
    given = {role: token for role, token in ids.items() if token is not None}
    named = {
        role: stored.spelling_of(token) for role, token in given.items() if 0 <= token < stored.size
    }
    doubtful = frozenset(role for role, token in given.items() if token not in special)
    return StoredConversion(definition, named, doubtful)


def _revisions(settings: TokenizerSettings) -> Iterator[list[list[Location]]]:
    """Yield the revisions that are on this machine, and then the one that the hub has now."""
    yield downloaded_revisions(settings.name)
    yield [hub_files(settings)]


def came_from(files: Mapping[str, bytes], stored: Conversion, settings: TokenizerSettings) -> bool:
    """Return whether version 0.1 would have made the stored tokenizer of these files."""
    with suppress(KeyError, ValueError):
        definition, configs = json.loads(files["tokenizer.json"]), read_configs(files)
        own = {token["content"] for token in added_tokens(definition)}
        listed = {token["content"] for token in configs.listed_tokens()}
        converted = (configs.lists_tokens and not listed <= own) or (
            configs.config.get("add_bos_token") and "bos_token" not in stored.named
        )
        named = configs.named if converted else named_in(configs.merged | configs.config)
        spellings = control_spellings(definition, named)
        has = {token["content"] for token in added_tokens(stored.definition)}
        for role, spelling in spellings.items():
            if not getattr(settings, role) and stored.named.get(role, spelling) != spelling:
                return False
        if converted:
            # The other parts depend on the version of transformers that was installed.
            return same_model(definition, stored.definition) and own <= has
        control = {*spellings.values(), *stored.named.values(), settings.eos_token}
        return serialize(definition, control) == serialize(stored.definition, control)
    return False


def downloaded_revisions(name: str) -> list[list[Location]]:
    """Return the files of each revision of a hub tokenizer that this machine has downloaded."""
    from huggingface_hub.constants import HF_HUB_CACHE

    snapshots = Path(HF_HUB_CACHE, f"models--{name.replace('/', '--')}", "snapshots")
    revisions = []
    # A revision without the config may have been downloaded in part, by another program.
    for config in sorted(snapshots.glob("*/tokenizer_config.json")):
        with suppress(SettingsError):
            revisions.append(files_in(locate(str(config.parent)), name))
    return revisions

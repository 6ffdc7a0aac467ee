"""Turns a `tokenizer` setting into a tokenizer, once, and keeps it with the output.

A name on the hub is looked up only the first time, so that a change there cannot change a
project's ids. A tokenizer's own files are read again when their size or times change.
"""

from contextlib import suppress

import xxhash

from dataprep_assets.errors import SettingsError, explain
from dataprep_assets.project.settings import TokenizerSettings
from dataprep_assets.storage import stored
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.describe import ParsedTokenizer, describe
from dataprep_assets.tokens.sources import hub_files, own_files
from dataprep_assets.tokens.spec import Tokenizer, Vocabulary


def resolve(settings: TokenizerSettings, base: str, folder: Location) -> Tokenizer:
    files = own_files(settings.name, base)
    source = [(file.url, _stat_values(file)) for file in files] if files else None
    chosen = settings.model_dump(include={"name", "revision", "eos_token", "pad_token"})
    memo = folder / f"{fingerprint(chosen, source)}.json"
    with suppress(FileNotFoundError):
        known = _tokenizer(stored.load(memo, Vocabulary), settings, folder)
        if known.file.stat():
            return known
    contents = {file.name: file.read() for file in files or hub_files(settings)}
    try:
        found = describe(contents, settings.eos_token)
    except Exception as error:  # The tokenizer libraries raise bare exceptions.
        reason = str(error) if type(error) is ValueError else explain(error)
        if "trust_remote_code" in reason:
            reason = "it needs its own code, which we never run"
        raise SettingsError(f"tokenizer: cannot use {settings.name}: {reason[:300]}.") from None
    tokenizer = _tokenizer(_vocabulary(found, settings), settings, folder)
    tokenizer.file.write(found.data)
    stored.save(memo, tokenizer.vocabulary)
    return tokenizer


def _stat_values(file: Location) -> dict[str, object]:
    stat = file.stat()
    names = ("size", "stamp", "changed", "names_content")
    return {name: getattr(stat, name, None) for name in names}


def _tokenizer(vocabulary: Vocabulary, settings: TokenizerSettings, folder: Location) -> Tokenizer:
    file = folder / f"{vocabulary.fingerprint}.{vocabulary.kind}"
    return Tokenizer(vocabulary, file, fast=settings.engine == "auto")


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
        raise SettingsError(
            f"tokenizer: {settings.name} names no end-of-text token. Set tokenizer.eos_token to "
            f'one of its tokens, as in: tokenizer: {{name: {settings.name}, eos_token: "</s>"}}'
        )
    digest = xxhash.xxh3_128_hexdigest(found.data)
    pad = chosen("pad_token", found.pad)
    return Vocabulary(found.kind, digest, found.size, found.bos, eos, pad)

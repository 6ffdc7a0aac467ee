"""Checks a tokenizer that the first release resolved, which overlooked some of its configs.

That release did not record a hub tokenizer's revision, so the revision is recognized by its files.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from dataprep_assets.project.settings import TokenizerSettings
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.tokenizer.configs import named_in, read_configs
from dataprep_assets.tokens.tokenizer.conversion import Conversion, convert
from dataprep_assets.tokens.tokenizer.definition import added_tokens, same_model, serialize
from dataprep_assets.tokens.tokenizer.describe import ParsedTokenizer, control_spellings, describe
from dataprep_assets.tokens.tokenizer.sources import downloaded_revisions, hub_files
from dataprep_assets.tokens.tokenizer.spec import Tokenizer, Vocabulary


@dataclass(frozen=True)
class StoredConversion(Conversion):
    """A cached tokenizer, in the form that spares `describe` from asking transformers."""

    doubtful: frozenset[str]
    """The roles whose ids are no special token's. That release kept no checksum of them."""

    def confirmed_by(self, files: Mapping[str, bytes]) -> Conversion:
        """Return the conversion, with what the files say in place of each doubtful token."""
        said = read_configs(files).named
        if len(files) > 1 and not self.doubtful <= said.keys():
            with suppress(Exception):  # Without transformers, the files are all that is known.
                said = convert(files).named | said
        trusted = {role: one for role, one in self.named.items() if role not in self.doubtful}
        confirmed = {role: said[role] for role in self.doubtful if role in said}
        return Conversion(self.definition, trusted | confirmed)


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
    special = {one["id"] for one in added_tokens(definition) if one["special"]}
    given = {role: token for role, token in ids.items() if token is not None}
    named = {role: stored.spelling_of(one) for role, one in given.items() if 0 <= one < stored.size}
    doubtful = frozenset(role for role, token in given.items() if token not in special)
    return StoredConversion(definition, named, doubtful)


def revisions(settings: TokenizerSettings) -> Iterator[list[list[Location]]]:
    """Yield the revisions that are on this machine, and then the one that the hub has now."""
    yield downloaded_revisions(settings.name)
    yield [hub_files(settings)]


def came_from(files: Mapping[str, bytes], stored: Conversion, settings: TokenizerSettings) -> bool:
    """Return whether the first release would have made the stored tokenizer of these files."""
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

"""The recipe of a build: the settings, the mixture and the files that it is made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from dataprep_assets.compute.exchange import Limits
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.errors import SettingsError
from dataprep_assets.fields.field_file import FieldFile
from dataprep_assets.mixture.accounts import Mixture
from dataprep_assets.mixture.extents import Extents
from dataprep_assets.project.datasets import DatasetSettings
from dataprep_assets.shards.builds.build import DatasetInfo, used_numbers
from dataprep_assets.shards.pack.carried import Carried
from dataprep_assets.storage.columns import ColumnFile
from dataprep_assets.storage.inputs import InputFile
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.token_file import TokenFile
from dataprep_assets.tokens.tokenizer.spec import Tokenizer, Vocabulary


@dataclass(frozen=True)
class Origin:
    """An input file, with the text rule and the tags for a format that stores documents as text."""

    file: InputFile
    content_hash: str
    rule: TextRule
    tags: Mapping[str, str]
    copied: tuple[str, ...] = ()
    """The fields that are copied from each record into its document, as strings."""
    fields: FieldFile | None = None
    carried: Carried | None = None
    """The dataset's `fields`, whose values come from the cache."""
    rows: ColumnFile | None = None
    """The records in TRL's columns, for a format of messages."""
    uses: Sequence[str] = ()
    """Which optional columns and types the records of the whole dataset need."""


@dataclass(frozen=True)
class Recipe:
    """All that decides a build's shards. `tokens` and `origins` are in `mixture.files` order."""

    settings: DatasetSettings
    tokenizer: Tokenizer
    mixture: Mixture
    extents: Location
    tokens: Sequence[TokenFile]
    origins: Sequence[Origin] = ()
    limits: Limits = field(default_factory=Limits)
    templates: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    """What each instruct set's rows were made with."""
    markers: Mapping[str, int] = field(default_factory=dict)
    segment: str = ""
    """The id of the segment, if this is the recipe of one."""

    @property
    def length(self) -> int:
        """Return the number of ids in a sequence."""
        return self.settings.seq_len + 1

    @property
    def pad(self) -> int | None:
        return pad_id(self.settings, self.tokenizer.vocabulary)


@dataclass(frozen=True)
class Draft:
    """What is known of a build before any shard is written. Its `info` has no id or checksum."""

    recipe: Recipe
    info: DatasetInfo
    extents: Extents

    def used(self) -> tuple[Extents, list[TokenFile]]:
        """Return the extents and the token files, numbered without the files that give nothing."""
        used = used_numbers(self.recipe.mixture.files)
        files = [self.recipe.tokens[number] for number in used]
        return self.extents.renumbered(used, range(len(used))), files


def pad_id(settings: DatasetSettings, vocabulary: Vocabulary) -> int | None:
    """Return the id to pad with, or None if the dataset is not padded."""
    if settings.holds_samples:
        return None
    if settings.pads and vocabulary.pad is None:
        raise SettingsError(
            "best_fit and last_sequence: pad need a pad token, and the tokenizer has none. "
            "Set tokenizer.pad_token to one of its tokens, as in: "
            'tokenizer: {name: mistral-v3, pad_token: "<unk>"}'
        )
    return vocabulary.pad if settings.pads else None

"""Recognises the builds of the first release, whose ids were made in another way.

Such a build keeps its id and its shards, since trainers' checkpoints name it.
"""

from contextlib import suppress

from dataprep_assets.engine.model.task import Task
from dataprep_assets.errors import DataprepError
from dataprep_assets.mixture.step import MixtureStep
from dataprep_assets.shards.builder import build_id
from dataprep_assets.shards.builds.build import Build, DatasetInfo
from dataprep_assets.shards.builds.pins import builds_below
from dataprep_assets.shards.describe.about import card_settings
from dataprep_assets.shards.pack.recipe import pad_id
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.tokenizer.spec import Vocabulary

RELEASED_SETTINGS = {
    *("seq_len", "sequences_per_shard", "format", "seed", "packing", "last_sequence"),
    *("pad_token", "tokenizer.name", "corpora"),
}
"""The settings that `released_digest` covers. A dataset that uses another has no such digest."""


def released_digest(mix: MixtureStep, mixture: Task, vocabulary: Vocabulary) -> str:
    """Return the digest of settings by which the first release named a dataset's receipt."""
    config = mix.config
    shape = [config.seq_len, config.sequences_per_shard, config.format, config.seed, config.packing]
    named = ("kind", "fingerprint", "size", "bos", "eos", "pad")
    presets = (
        []
        if config.format != "documents"
        else [t for t in mix.corpora.values() if t.described()["preset"]]
    )
    tags = [task.inputs[0].data_version for task in mixture.inputs if task.step in presets]
    return fingerprint(
        1,
        [*shape, pad_id(config, vocabulary)],
        {name: getattr(vocabulary, name) for name in named},
        (card_settings(mix, mixture), tags),
    )


def released_build(dataset: Location, wanted: DatasetInfo, wanted_id: str) -> Build | None:
    """Return a build in a dataset's folder that has the shards that `wanted_id` stands for."""
    builds = builds_below(dataset)
    for build in [] if Build(dataset / wanted_id) in builds else builds:
        with suppress(DataprepError, FileNotFoundError):
            info = build.info()
            # Comparing the counts first saves reading the extents of most builds.
            alike = (info.sequences, info.seed) == (wanted.sequences, wanted.seed)
            alike = alike and not info.has_megatron_rows
            if alike and build_id(1, info, *build.files_and_extents()) == wanted_id:
                return build
    return None

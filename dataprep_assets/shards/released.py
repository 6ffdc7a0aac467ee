"""Recognises the builds of the first release, whose ids were made in another way.

Such a build keeps its id and its shards, since trainers' checkpoints name it.
"""

from contextlib import suppress

from dataprep_assets.engine.task import Task
from dataprep_assets.errors import DataprepError
from dataprep_assets.mixture.extents import Extents
from dataprep_assets.mixture.step import Mix
from dataprep_assets.shards.about import card_settings
from dataprep_assets.shards.builder import build_id
from dataprep_assets.shards.builds import EXTENTS, Build, open_build
from dataprep_assets.shards.recipe import pad_id
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.spec import Vocabulary


def released_digest(mix: Mix, mixture: Task, vocabulary: Vocabulary) -> str:
    """Return the digest of settings by which the first release named a dataset's receipt."""
    given = mix.given
    shape = [given.seq_len, given.sequences_per_shard, given.format, given.seed, given.packing]
    named = ("kind", "fingerprint", "size", "bos", "eos", "pad")
    presets = [] if given.holds_sequences else [t for t in mix.corpora.values() if t.corpus.preset]
    tags = [task.inputs[0].version for task in mixture.inputs if task.step in presets]
    return fingerprint(
        1,
        [*shape, pad_id(given, vocabulary)],
        {name: getattr(vocabulary, name) for name in named},
        (card_settings(mix, mixture), tags),
    )


def released_build(dataset: Location, wanted_id: str) -> Build | None:
    """Return a dataset's current build, if it has the shards that `wanted_id` stands for."""
    with suppress(DataprepError, FileNotFoundError):
        build = open_build(dataset)
        extents = Extents.open(build.folder / EXTENTS)
        if build_id(1, build.info(), build.source_files(), extents) == wanted_id:
            return build
    return None

"""Makes a build of a dataset from its mixture."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from dataprep_assets.compute.pool import Advance, Pool
from dataprep_assets.errors import DataprepError, RefusedError, SettingsError
from dataprep_assets.mixture.mixture import Mixture
from dataprep_assets.project.settings import DatasetSettings
from dataprep_assets.shards.builds import Build, DatasetInfo, SourceSize
from dataprep_assets.shards.pack import count_sequences, packs
from dataprep_assets.shards.shuffle import Limits, passes, row_type, shuffle
from dataprep_assets.shards.write import ShardWriter
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.location import Location
from dataprep_assets.storage.receipts import Shelf
from dataprep_assets.storage.stored import FORMAT_VERSION
from dataprep_assets.tokens.spec import Vocabulary
from dataprep_assets.tokens.token_file import TokenFile


@dataclass(frozen=True)
class Recipe:
    """Everything besides the documents that decides a build's bytes."""

    settings: DatasetSettings
    vocabulary: Vocabulary
    limits: Limits = field(default_factory=Limits)

    @property
    def pad(self) -> int | None:
        if self.settings.last_sequence == "drop":
            return None
        if self.vocabulary.pad is None:
            raise SettingsError(
                "last_sequence is pad, but the tokenizer has no pad token. "
                "Set tokenizer.pad_token to one of its tokens."
            )
        return self.vocabulary.pad

    @property
    def version(self) -> str:
        # Named one by one, so that a setting added later leaves the ids of old builds alone.
        s = self.settings
        shape = [s.seq_len, s.sequences_per_shard, s.format, s.seed, self.pad]
        return fingerprint(FORMAT_VERSION, shape, self.vocabulary)

    def build_id(self, mixture: Mixture) -> str:
        return fingerprint(self.version, mixture.version)[:16]


def write_build(
    build: Build,
    recipe: Recipe,
    mixture: Mixture,
    tokens: Shelf,
    scratch: Location,
    pool: Pool,
    begin: Callable[[int], Advance],
) -> None:
    """`begin` is told how many ids will be written, and returns what hears of the progress."""
    settings, vocabulary, total = recipe.settings, recipe.vocabulary, mixture.total
    length, width = settings.seq_len + 1, vocabulary.dtype.itemsize
    sequences = count_sequences(total.tokens, length, recipe.pad)
    if not sequences:
        raise RefusedError(
            f"the sources hold {total.tokens:,} tokens, too few for one sequence of {length:,}. "
            "Add data, or lower seq_len."
        )
    writer = ShardWriter(
        build.folder,
        settings.format,
        sequences,
        settings.sequences_per_shard,
        length,
        vocabulary.size,
    )
    most = max(1, recipe.limits.task_bytes // row_type(length, width).itemsize)
    edges = writer.edges(most)
    moves = passes(len(edges) - 1, recipe.limits) + 1
    shown = begin(sequences * length)

    def advance(ids: int) -> None:
        shown(-(-ids // moves))

    files = [
        TokenFile(tokens.file(work, "tokens"), width, file.counts.tokens)
        for work, file in zip(mixture.works, mixture.files, strict=True)
    ]
    try:
        packed = list(packs(files, length, recipe.pad, most))
        shuffled = shuffle(packed, edges, settings.seed, scratch, pool, recipe.limits, advance)
        shares = writer.shares(shuffled.groups)
        written = pool.map([partial(writer.write, share) for share in shares], advance)
    finally:
        scratch.remove_tree()
    shards = [shard for share in written for shard in share.shards]
    info = DatasetInfo(
        build=build.id,
        format=settings.format,
        seq_len=settings.seq_len,
        sequences_per_shard=settings.sequences_per_shard,
        seed=settings.seed,
        sequences=sum(shard.num_sequences for shard in shards),
        shards=len(shards),
        sources={n: SourceSize(c.documents, c.tokens) for n, c in mixture.by_source().items()},
        accounts=total,
        dropped_tokens=max(0, total.tokens - sequences * length),
        padding_tokens=max(0, sequences * length - total.tokens),
        id_sum=sum(share.id_sum for share in written),
        tokenizer=vocabulary,
    )
    fault = "ids changed in the shuffle" if info.id_sum != shuffled.id_sum else info.imbalance()
    if fault:
        raise DataprepError(f"the build was not published, because {fault}.")
    build.finish(info, mixture.files, shards)

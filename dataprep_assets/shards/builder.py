"""Makes a build of a dataset from its mixture."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate

from dataprep_assets.compute.exchange import Limits, Load
from dataprep_assets.compute.pool import Advance, Pool
from dataprep_assets.errors import DataprepError, RefusedError, SettingsError
from dataprep_assets.mixture.accounts import Mixture, Size
from dataprep_assets.mixture.extents import Extents
from dataprep_assets.project.datasets import DatasetSettings
from dataprep_assets.shards.best_fit import Cuts, repack
from dataprep_assets.shards.builds import CHECKSUM_MODULUS, EXTENTS, LEAKS, Build, DatasetInfo
from dataprep_assets.shards.card import About, write_card
from dataprep_assets.shards.documents import DocumentContent, DocumentLoad, Origin
from dataprep_assets.shards.pack import count_sequences, packs
from dataprep_assets.shards.sequences import SequenceContent, load_pack
from dataprep_assets.shards.trace import Tracer
from dataprep_assets.shards.write import Content, ShardWriter
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.location import Location
from dataprep_assets.storage.stored import FORMAT_VERSION
from dataprep_assets.tokens.spec import Tokenizer, Vocabulary
from dataprep_assets.tokens.token_file import TokenFile

# A document's text and fields in memory, generously.
_BYTES_A_TOKEN, _BYTES_A_LINE = 6, 300


@dataclass(frozen=True)
class Recipe:
    """Everything besides the documents that decides a build's bytes."""

    settings: DatasetSettings
    tokenizer: Tokenizer
    limits: Limits = field(default_factory=Limits)
    described: object = None
    """The settings that the data card shows, and the tags of `format: documents`."""

    @property
    def vocabulary(self) -> Vocabulary:
        return self.tokenizer.vocabulary

    @property
    def length(self) -> int:
        return self.settings.seq_len + 1

    @property
    def packs_ids(self) -> bool:
        return self.settings.format != "documents"

    @property
    def pad(self) -> int | None:
        if not self.settings.pads:
            return None
        if self.vocabulary.pad is None:
            raise SettingsError(
                "best_fit and last_sequence: pad need a pad token, and the tokenizer has none. "
                "Set tokenizer.pad_token to one of its tokens, as in: "
                'tokenizer: {name: mistral-v3, pad_token: "<unk>"}'
            )
        return self.vocabulary.pad

    @property
    def version(self) -> str:
        # Named one by one, so that a setting added later leaves the ids of old builds alone.
        s = self.settings
        shape = [s.seq_len, s.sequences_per_shard, s.format, s.seed, s.packing, self.pad]
        return fingerprint(FORMAT_VERSION, shape, self.vocabulary, self.described)

    def build_id(self, mixture: Mixture) -> str:
        return fingerprint(self.version, mixture.version)[:16]


def require_records(settings: DatasetSettings, size: Size, what: str) -> None:
    if not size.documents:
        raise RefusedError(f"{what} has no documents. Give it more.")
    drops = settings.format != "documents" and not settings.pads
    if drops and size.tokens <= settings.seq_len:
        raise RefusedError(
            f"{what} has {size.tokens:,} tokens, too few for one sequence of "
            f"{settings.seq_len + 1:,}. Give it more, or lower seq_len."
        )


@dataclass(frozen=True)
class Material:
    """A mixture, and where its parts lie. `tokens` and `origins` follow the mixture's files."""

    mixture: Mixture
    extents: Location
    tokens: Sequence[TokenFile]
    origins: Sequence[Origin] = ()
    leaks: Location | None = None
    about: About = field(default_factory=About)


def write_build(
    build: Build,
    recipe: Recipe,
    material: Material,
    scratch: Location,
    pool: Pool,
    begin: Callable[[int], Advance],
) -> None:
    """`begin` is told how many records will be written, and returns what hears of the progress."""
    settings, mixture = recipe.settings, material.mixture
    require_records(settings, size := mixture.selected, "the dataset")
    content: Content = DocumentContent(
        _BYTES_A_LINE + _BYTES_A_TOKEN * size.tokens // size.documents
    )
    try:
        extents, cuts = _lay_out(build, recipe, material, scratch, pool)
        records, ids = size.documents, size.tokens
        if recipe.packs_ids:
            content = SequenceContent(settings.format, recipe.length, recipe.vocabulary)
            records = count_sequences(extents.total, recipe.length, recipe.pad)
            ids = records * recipe.length
        per_shard = settings.sequences_per_shard
        writer = ShardWriter(build.folder, content, records, per_shard, recipe.limits)
        loads = (_packs if recipe.packs_ids else _documents)(recipe, material, extents, writer)
        written = writer.shuffle_and_write(loads, scratch, pool, begin(records))
    finally:
        scratch.remove_tree()
    info = DatasetInfo(
        build=build.id,
        format=settings.format,
        seq_len=settings.seq_len,
        sequences_per_shard=settings.sequences_per_shard,
        seed=settings.seed,
        packing=settings.packing,
        sequences=sum(shard.num_sequences for shard in written.shards),
        shards=len(written.shards),
        sources={name: source.selected for name, source in mixture.sources.items()},
        accounts=mixture.read,
        mixture=mixture.sources,
        dropped_tokens=max(0, size.tokens - ids),
        padding_tokens=max(0, ids - size.tokens),
        cut_documents=cuts.documents if cuts else None,
        cuts=cuts.cuts if cuts else None,
        checksum=written.checksum % CHECKSUM_MODULUS,
        tokenizer=recipe.vocabulary,
    )
    if fault := info.imbalance():
        raise DataprepError(f"the build was not published, because {fault}.")
    if material.leaks:
        pool.near_data(partial(material.leaks.copy_to, build.folder / LEAKS))
    tokens = material.tokens.__getitem__
    tracer = Tracer(build.folder, info, extents, mixture.files, tokens, recipe.tokenizer)
    pool.map([partial(write_card, tracer, material.about)])
    build.finish(info, mixture.files, written.shards)


def _lay_out(
    build: Build, recipe: Recipe, given: Material, scratch: Location, pool: Pool
) -> tuple[Extents, Cuts | None]:
    """Gives the build its extents."""
    extents, own, cuts = Extents.open(given.extents), build.folder / EXTENTS, None
    if extents.total != given.mixture.selected.tokens:
        raise DataprepError(f"{given.extents.shown()} is not this mixture's. Delete it.")
    if recipe.settings.packing == "best_fit":
        cuts = repack(extents, given.tokens, recipe.length, own, scratch, pool)
    else:
        pool.near_data(partial(given.extents.copy_to, own))
    return Extents.open(own), cuts


def _packs(recipe: Recipe, given: Material, extents: Extents, writer: ShardWriter) -> list[Load]:
    packed = packs(extents, given.tokens, recipe.length, recipe.pad, writer.task_records)
    return [partial(load_pack, pack, writer.records, recipe.settings.seed) for pack in packed]


def _documents(
    recipe: Recipe, given: Material, extents: Extents, writer: ShardWriter
) -> list[Load]:
    counts = [file.selected.documents for file in given.mixture.files]
    firsts = [0, *accumulate(counts)]
    shared = (writer.records, recipe.settings.seed, recipe.limits.task_bytes)
    return [
        DocumentLoad(given.origins[n], given.tokens[n], n, extents.with_file(n), firsts[n], *shared)
        for n, count in enumerate(counts)
        if count
    ]

"""Makes a build of a dataset from its mixture.

A build has two parts. Its shards and extents never change, and its id is a hash of what decides
them. Its description (the accounts, the list of files and the data card) follows the project, and
is written again when a change leaves the shards as they are.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from msgspec import UNSET

from dataprep_assets.clean.repeated.search import Passage
from dataprep_assets.compute.pool import Advance, Pool
from dataprep_assets.engine.model.kind import DropSpec
from dataprep_assets.errors import DamagedError, DataprepError, RefusedError
from dataprep_assets.mixture.accounts import Cluster, Size, SourceFile
from dataprep_assets.mixture.extents import Extents
from dataprep_assets.mixture.funnel import Funnels, LanguageReport
from dataprep_assets.project.datasets import WHOLE_DOCUMENTS, DatasetSettings
from dataprep_assets.report.card import About
from dataprep_assets.shards.builds.build import (
    CHECKSUM_MODULUS,
    EXTENTS,
    TOKENIZER_FOLDER,
    Build,
    DatasetInfo,
    SourceSize,
    used_numbers,
)
from dataprep_assets.shards.builds.segments import write_names
from dataprep_assets.shards.describe.card import write_card
from dataprep_assets.shards.formats import FORMATS
from dataprep_assets.shards.formats.base import Capacity
from dataprep_assets.shards.inspect.segmented_trace import tracer_of
from dataprep_assets.shards.pack.best_fit import Cuts, repack
from dataprep_assets.shards.pack.recipe import Draft, Origin, Recipe
from dataprep_assets.shards.pack.sequence_spans import write_spans
from dataprep_assets.shards.shuffle.write import ShardWriter, WrittenShards
from dataprep_assets.storage.checksums import CheckedFile
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.token_file import TokenFile


@dataclass(frozen=True)
class Description:
    """The parts of a build that follow the project: the data card's content and the drop lists."""

    about: About = field(default_factory=About)
    listed: Sequence[DropSpec] = ()
    after: Sequence[str] = ()
    copies: Mapping[str, CheckedFile | None] = field(default_factory=dict)
    """The files to copy into the build, by name. None means that the file must be removed."""
    funnels: Funnels = field(default_factory=dict)
    languages: Mapping[str, LanguageReport] = field(default_factory=dict)
    clusters: Sequence[Cluster] = ()
    passages: Mapping[str, Sequence[Passage]] = field(default_factory=dict)
    tokenizer_files: Mapping[str, bytes] = field(default_factory=dict)


def require_records(settings: DatasetSettings, size: Size, what: str) -> None:
    """Raise unless a selection of this size gives at least one record."""
    if not size.documents:
        raise RefusedError(f"{what} has no documents. Give it more.")
    if settings.holds_sequences and not settings.pads and size.tokens <= settings.seq_len:
        raise RefusedError(
            f"{what} has {size.tokens:,} tokens, too few for one sequence of "
            f"{settings.seq_len + 1:,}. Give it more, or lower seq_len."
        )


def draft_build(recipe: Recipe, scratch: Location, pool: Pool) -> Draft:
    """Lay out the stream of ids and count what the shards will hold. This reads no id."""
    settings, mixture = recipe.settings, recipe.mixture
    size, extents, cuts = mixture.selected, Extents.open(recipe.extents), None
    if extents.total != size.tokens:
        raise DamagedError(recipe.extents.url, "it is not this mixture's")
    if settings.packing != "concatenate" and settings.holds_sequences:
        reach = max(file.repository_tokens or 0 for file in mixture.files)
        cuts = repack(extents, recipe.tokens, settings, reach, scratch / EXTENTS, scratch, pool)
        extents = Extents.open(scratch / EXTENTS)
    info = info_of(recipe, FORMATS[settings.format].capacity(recipe, extents.total), cuts)
    return Draft(recipe, info.checked(), extents)


def info_of(recipe: Recipe, held: Capacity, cuts: Cuts | None = None) -> DatasetInfo:
    """Return a build's dataset.json without its id and its checksum."""
    settings, mixture, size = recipe.settings, recipe.mixture, recipe.mixture.selected
    trained = sum(source.trained_tokens or 0 for source in mixture.sources.values())
    return DatasetInfo(
        build="",
        format=settings.format,
        seq_len=settings.seq_len,
        sequences_per_shard=held.max_per_shard,
        seed=settings.seed,
        packing=WHOLE_DOCUMENTS if settings.holds_whole_documents else settings.packing,
        sequences=held.records,
        shards=held.shards,
        sources={name: SourceSize.of(source) for name, source in mixture.sources.items()},
        accounts=mixture.read,
        mixture=mixture.sources,
        dropped_tokens=max(0, size.tokens - held.tokens),
        padding_tokens=max(0, held.tokens - size.tokens),
        cut_documents=cuts.documents if cuts else None,
        cuts=cuts.cuts if cuts else None,
        checksum=0,
        tokenizer=recipe.tokenizer.vocabulary,
        skipped=mixture.skipped or UNSET,
        templates=dict(recipe.templates) or UNSET,
        trained_tokens=trained if settings.holds_samples else UNSET,
        markers=dict(recipe.markers) or UNSET,
        segment=recipe.segment or UNSET,
    )


def build_id(
    version: int,
    info: DatasetInfo,
    files: Sequence[SourceFile],
    extents: Extents,
    origins: Sequence[Origin] = (),
) -> str:
    """Hash what decides the bytes of the shards, and nothing else."""
    # A file that gives no document must not count, even though it shifts the others' numbers.
    used = used_numbers(files)
    named = {
        "version": version,
        "format": info.format,
        "records": info.sequences,
        "records per shard": min(info.sequences_per_shard, info.sequences),
        "seed": info.seed,
        "token files": [files[number].digest for number in used],
        "extents": extents.renumbered(used, range(len(used))).digest(),
    }
    own = FORMATS[info.format].identity(info, [origins[number] for number in used if origins])
    return fingerprint(named, own)[:16]


def write_shards(
    build: Build, draft: Draft, scratch: Location, pool: Pool, advance: Advance
) -> WrittenShards:
    """Write a build's shards, and report the finished records to `advance`."""
    recipe, format = draft.recipe, FORMATS[draft.info.format]
    writer = ShardWriter(build.folder, format.content(recipe), draft.info.sharding, recipe.limits)
    return writer.shuffle_and_write(format.loads(draft, writer, pool), scratch, pool, advance)


def add_spans(build: Build, draft: Draft, scratch: Location, pool: Pool) -> None:
    """Write the spans of a build of sequences."""
    limits = draft.recipe.limits
    write_spans(build.folder, draft.info, *draft.used(), limits, scratch / "spans", pool)


def describe(
    build: Build, draft: Draft, written: WrittenShards, description: Description | None, pool: Pool
) -> None:
    """Write the description of a build whose shards are written, and then its manifest.

    A segment has no `description`, since its builds have the data card and the verdicts.
    """
    recipe, files = draft.recipe, draft.recipe.mixture.files
    info = replace(draft.info, build=build.id, checksum=written.checksum % CHECKSUM_MODULUS)
    if sum(shard.num_sequences for shard in written.shards) != info.sequences:
        raise DataprepError("the build was not published, because its shards lack records.")
    pool.near_data(partial(build.list_files, files, draft.extents))
    if not description:
        build.finish(info, written.shards)
        return
    info = replace(info, after=list(description.after) or UNSET)
    if info.segments:
        write_names(build.folder, written.shards)
    for name, source in description.copies.items():
        if source:
            pool.near_data(partial(source.copy_to, build.folder / name))
        else:
            (build.folder / name).remove()
    for name, content in description.tokenizer_files.items():
        (build.folder / TOKENIZER_FOLDER / name).write(content)
    tokens = partial(_with_sound_table, recipe.tokens)
    tracer = tracer_of(build, info, written.shards, draft.extents, files, tokens, recipe.tokenizer)
    shown = description.about, description.listed, description.funnels, description.languages
    pool.map([partial(write_card, tracer, *shown, description.clusters, description.passages)])
    build.finish(info, written.shards)


def _with_sound_table(files: Sequence[TokenFile], number: int) -> TokenFile:
    return files[number].with_sound_table()

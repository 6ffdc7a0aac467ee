"""Opens the token shards that a path names: a dataset, a build, a manifest or a pattern of tars."""

import numpy as np

from dataprep_assets.errors import LoaderError
from dataprep_assets.images.tars import find_tars
from dataprep_assets.loader.numbering import ShardRange
from dataprep_assets.loader.token_readers import (
    OUR_TAR,
    ShardIndex,
    TokenShards,
    TokenStream,
    index_tar,
)
from dataprep_assets.shards.builds.build import INFO, Build, names_build, removed_build
from dataprep_assets.shards.builds.listed import listed_shards, manifest_rows
from dataprep_assets.shards.builds.manifest import MANIFEST, shard_name
from dataprep_assets.shards.builds.segments import SEGMENTS_FOLDER
from dataprep_assets.shards.formats import megatron
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.location import Location


def manifest_at(path: str) -> Location:
    """Return the manifest that a path names, by itself or by its folder. It may not exist."""
    given = locate(path)
    return given if given.name.endswith(".jsonl") else given / MANIFEST


def is_pattern(path: str) -> bool:
    return any(mark in path for mark in ("{", "*", "::"))


def open_token_shards(path: str) -> TokenShards | TokenStream:
    manifest = manifest_at(path)
    shards: TokenShards | TokenStream
    if not is_pattern(path) and manifest.stat():
        shards = _open_manifest(manifest)
    elif names_build(manifest.parent.url) and not manifest.parent.names():
        raise LoaderError(removed_build(manifest.parent.url))
    else:
        shards = _open_tars(path)
    if not shards.numbering.samples:
        raise LoaderError(f"{shards.path} holds no whole sequence.")
    if not shards.length:
        ids = shards.decode(np.zeros(1, np.int64), shards.read(ShardRange(0, 0, 1)))
        # Other data may have the same names and sizes, so the first sequence is hashed too.
        shards.identity = fingerprint(shards.identity, ids.tolist())[:16]
    return shards


def _open_manifest(manifest: Location) -> TokenShards | TokenStream:
    """Open the shards that a manifest lists, as one of our builds if it is that build's own."""
    listed = manifest_rows(manifest)
    tars = [manifest.parent / f"{row.shard.removesuffix('.tar')}.tar" for row in listed]
    counts = [row.count for row in listed]
    if listed and f"{SEGMENTS_FOLDER}/" in tars[0].url and listed[0].build:
        shards = listed_shards(manifest)
        whole = [(shards[0].build, number) for number in range(shards[0].build.info().shards)]
        if [(shard.build, shard.number) for shard in shards] == whole:
            return _open_build(shards[0].build)
    if tars and (tars[0].parent / INFO).stat() and manifest.name == MANIFEST:
        build = Build(tars[0].parent)
        # A manifest that was put together by hand means only the shards that it lists.
        unfinished = not (build.folder / MANIFEST).stat()
        if unfinished or tars == [build.folder / f"{shard.shard}.tar" for shard in build.shards()]:
            return _open_build(build)
    if any(row.num_sequences is row.num_chunks is None for row in listed):
        raise LoaderError(f"{manifest} lists a shard without num_sequences.")
    present = {folder: set(folder.names()) for folder in {tar.parent for tar in tars}}
    if missing := [tar for tar in tars if tar.name not in present[tar.parent]]:
        raise LoaderError(f"{manifest} lists {missing[0]}, which is missing.")
    sizes = [tar.stat() for tar in tars[:8]]
    keys = ("shard", "num_sequences", "num_chunks")
    rows = [{name: getattr(row, name) for name in keys} for row in listed]
    identity = fingerprint(rows, [stat and stat.size for stat in sizes])[:16]
    return TokenShards(manifest.url, identity, tars, counts)


def _open_build(build: Build) -> TokenShards | TokenStream:
    if defect := build.defect():
        raise LoaderError(f"{build.folder}: {defect}.")
    info, shards, folder = build.info(), build.shards(), build.folder
    if not info.holds_tokens:
        raise LoaderError(f"{folder} holds documents, not tokens. Build another format.")
    if info.holds_whole_documents:
        return TokenStream.of(build, info.seq_len + 1)
    vocabulary = info.tokenizer
    raw_dtype = megatron.id_type(vocabulary.size) if info.has_megatron_rows else None
    suffix = "bin" if raw_dtype or info.holds_samples else "tar"
    stems = [holder.folder / shard_name(number) for holder, number in build.stored_shards()]
    return TokenShards(
        folder.url,
        info.build,
        [stem.parent / f"{stem.name}.{suffix}" for stem in stems],
        [shard.num_sequences for shard in shards],
        {n: ShardIndex(stem.parent / f"{stem.name}.offsets") for n, stem in enumerate(stems)},
        info.seq_len + 1,
        raw_dtype,
        vocabulary.size,
        build,
        (vocabulary.eos if vocabulary.pad is None else vocabulary.pad)
        if info.holds_samples
        else None,
    )


def _open_tars(pattern: str) -> TokenShards:
    matched = find_tars([pattern], ".")
    if any(OUR_TAR.search(f.location.url) for f in matched.files):
        # Among the tars might be those of unfinished or earlier builds, or the validation set's.
        raise LoaderError(f"{pattern} has no {MANIFEST}. Name a dataset or build that has one.")
    if matched.missing:
        raise LoaderError(f"{matched.missing[0]} is missing.")
    tars = [file.location for file in matched.files]
    indexes, counts = zip(*map(index_tar, tars), strict=True)
    identity = fingerprint([(ascii(f.location.name), f.stat.size) for f in matched.files])[:16]
    return TokenShards(locate(pattern).url, identity, tars, list(counts), dict(enumerate(indexes)))

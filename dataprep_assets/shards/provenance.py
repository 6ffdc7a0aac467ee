"""Finds the token files that a build was made from.

A build names token files by content, to be the same on any machine. The cache records their keys.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from dataprep_assets.engine.layout import Layout
from dataprep_assets.errors import DamagedError, DataprepError, SettingsError
from dataprep_assets.shards.builds import Build
from dataprep_assets.shards.trace import Tracer
from dataprep_assets.storage import stored
from dataprep_assets.storage.local import LocalLocation
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.job import TokenizedFile
from dataprep_assets.tokens.spec import Tokenizer
from dataprep_assets.tokens.token_file import TokenFile

_FEW_DOCUMENTS = 10_000


@dataclass(frozen=True)
class _Sources:
    works: list[str]
    """The cache key of each token file."""
    digests: list[str] | None = None
    """The hash of each. Datasets with the same shards share this note, but may list other files."""


def note_sources(layout: Layout, build: Build, keys: list[str], digests: list[str]) -> None:
    """Record the cache keys of a build's token files."""
    stored.save(layout.sources / f"{build.id}.json", _Sources(keys, digests))


def open_tracer(layout: Layout, build: Build) -> Tracer:
    info, (files, extents), cache_dir = (
        build.info(),
        build.files_and_extents(),
        layout.cache_dir("tokens"),
    )
    if not info.holds_sequences:
        raise SettingsError("This dataset holds documents. Each line names its file and line.")
    keys = {}
    with suppress(FileNotFoundError, DamagedError):
        note = stored.load(layout.sources / f"{build.id}.json", _Sources)
        keys = dict(zip(note.digests or [file.digest for file in files], note.works, strict=False))

    @cache
    def by_digest() -> dict[str, Location]:
        """Find the token files by their content, for a cache that was made anew."""
        done = [e for e in cache_dir.entries().values() if e.done and "tokens" in e.suffixes]
        return {e.receipt().result_as(TokenizedFile).digest: e.file("tokens") for e in done}

    @cache
    def tokens(number: int) -> TokenFile:
        file = files[number]
        noted = cache_dir.entry(keys[file.digest]).file("tokens") if file.digest in keys else None
        if not (found := noted if noted and noted.stat() else by_digest().get(file.digest)):
            raise DataprepError(
                f"the tokens of {file.corpus}/{file.key}, as build {build.id} saw it, are not in "
                f"{layout.cache.shown()}. Build with that version of the file to bring them back."
            )
        width, counts = info.tokenizer.dtype.itemsize, file.counts
        opened = TokenFile(found, width, counts.tokens, counts.documents)
        # One step of training can touch a thousand files, whose tables are slow to download.
        is_near = isinstance(found, LocalLocation) or counts.documents <= _FEW_DOCUMENTS
        return opened.with_sound_table() if is_near else opened

    vocab = info.tokenizer
    tokenizer = Tokenizer(vocab, layout.tokenizers / f"{vocab.fingerprint}.{vocab.kind}", False)
    if not tokenizer.file.stat():
        raise DataprepError(
            f"tracing needs {layout.cache.shown()}, which lacks this build's tokenizer. Build "
            "again with the same tokenizer and inputs."
        )
    return Tracer(build.folder, info, extents, files, tokens, tokenizer)

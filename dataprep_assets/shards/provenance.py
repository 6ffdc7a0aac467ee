"""Finds the token files that a build was made from.

A build names them by content, to be the same on any machine. The cache says which files those are.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from dataprep_assets.engine.layout import Layout
from dataprep_assets.errors import DataprepError, SettingsError
from dataprep_assets.mixture.extents import Extents
from dataprep_assets.shards.builds import EXTENTS, Build
from dataprep_assets.shards.trace import Tracer
from dataprep_assets.storage import stored
from dataprep_assets.tokens.job import TokenizedFile
from dataprep_assets.tokens.spec import Tokenizer
from dataprep_assets.tokens.token_file import TokenFile


@dataclass(frozen=True)
class _Works:
    works: list[str]


def note_sources(layout: Layout, build: Build, works: list[str]) -> None:
    stored.save(layout.sources / f"{build.id}.json", _Works(works))


def open_tracer(layout: Layout, build: Build) -> Tracer:
    info, files, shelf = build.info(), build.source_files(), layout.shelf("tokens")
    if info.format == "documents":
        raise SettingsError("This dataset holds documents. Each line names its file and line.")
    works = None
    with suppress(FileNotFoundError):
        works = stored.load(layout.sources / f"{build.id}.json", _Works).works

    @cache
    def by_digest() -> dict[str, str]:
        """For a cache that was made anew."""
        done = {w: m for w, m in shelf.marks().items() if m.done and "tokens" in m.suffixes}
        return {shelf.receipt(w, m).result_as(TokenizedFile).digest: w for w, m in done.items()}

    @cache
    def tokens(number: int) -> TokenFile:
        file = files[number]
        noted = works and shelf.file(works[number], "tokens").stat() and works[number]
        if not (work := noted or by_digest().get(file.digest)):
            raise DataprepError(
                f"the tokens of {file.corpus}/{file.key}, as build {build.id} saw it, are not in "
                f"{layout.cache.shown()}. Build with that version of the file to bring them back."
            )
        width, counts = info.tokenizer.dtype.itemsize, file.counts
        return TokenFile(shelf.file(work, "tokens"), width, counts.tokens, counts.documents)

    words = info.tokenizer
    tokenizer = Tokenizer(words, layout.tokenizers / f"{words.fingerprint}.{words.kind}", False)
    if not tokenizer.file.stat():
        raise DataprepError(
            f"tracing needs {layout.cache.shown()}, which lacks this build's tokenizer. Build "
            "again with the same tokenizer and inputs."
        )
    return Tracer(
        build.folder, info, Extents.open(build.folder / EXTENTS), files, tokens, tokenizer
    )

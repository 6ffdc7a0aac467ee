"""Searches input files, or their stored text, on a pool of workers."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain, islice

import xxhash

from dataprep_assets.compute.pool import Advance, Pool
from dataprep_assets.corpus.documents.extraction import documents_of, reading_of
from dataprep_assets.corpus.documents.names import name_in
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.formats.reader import Reading, read_blocks
from dataprep_assets.corpus.passes.jobs import FilePass
from dataprep_assets.corpus.passes.runner import convert
from dataprep_assets.corpus.records import ID_FIELD, Block
from dataprep_assets.search.query import Query, excerpt_at
from dataprep_assets.storage.inputs import InputFile
from dataprep_assets.storage.location import Location

_LARGE_FILE_BYTES, _FIRST_BLOCKS = 64 << 20, 16


@dataclass(frozen=True)
class Match:
    """A document that holds the text, or that has the URL. All of it is from after cleaning."""

    line: int
    id: str
    excerpt: str
    by_url: bool
    text_bytes: int
    text_hash: bytes


@dataclass(frozen=True)
class FileSearch(FilePass[list[Match]]):
    """Finds the first `limit` matches in one file."""

    file: InputFile
    rule: TextRule
    query: Query
    limit: int
    url_fields: Sequence[str]
    url_lines: frozenset[int] = frozenset()
    """The lines that are already known to have the URL."""

    @property
    def reading(self) -> Reading:
        urls = [name for name in self.url_fields if self.query.url and name != ID_FIELD]
        return replace(reading_of(self.rule, ID_FIELD), optional=urls)

    def convert_block(self, block: Block, first: bool) -> list[Match]:
        return list(islice(self._matches(block), self.limit))

    def _matches(self, block: Block) -> Iterator[Match]:
        block.source, with_url = self.file, set(self.lines_with_url(block))
        for document in documents_of(block, self.rule):
            excerpt = self.query.excerpt(document.text)
            by_url = document.line in with_url or document.line in self.url_lines
            if excerpt or (by_url and document.text):
                excerpt = excerpt or excerpt_at(document.text, 0, 60)
                stored = len(document.utf8), xxhash.xxh3_128_digest(document.utf8)
                yield Match(document.line, document.id, excerpt, by_url, *stored)

    def lines_with_url(self, block: Block) -> Iterator[int]:
        for line, record in zip(block.lines, block.records, strict=True) if self.query.url else ():
            if any(self.query.is_url(name_in(record, [name])) for name in self.url_fields):
                yield line

    def store(self, blocks: Iterator[list[Match]], started: float) -> list[Match]:
        return list(islice(chain.from_iterable(blocks), self.limit))

    def first_matches(self) -> list[Match]:
        """Return the matches in the file's first blocks."""
        blocks = islice(read_blocks(self.file, self.reading), _FIRST_BLOCKS)
        return self.store((self.convert_block(block, False) for block in blocks), 0)


@dataclass(frozen=True)
class _UrlLookup(FilePass[frozenset[int]]):
    """Finds the lines with a URL in the input, since a stored text lacks most fields."""

    file: InputFile
    search: FileSearch

    @property
    def reading(self) -> Reading:
        return replace(self.search.reading, stored=None, skips_text=True, all_fields=False)

    def convert_block(self, block: Block, first: bool) -> list[int]:
        return list(self.search.lines_with_url(block))

    def store(self, blocks: Iterator[list[int]], started: float) -> frozenset[int]:
        return frozenset(chain.from_iterable(blocks))


def search_files(
    searches: Sequence[FileSearch], pool: Pool, scratch: Location, advance: Advance
) -> Generator[Future[list[Match]], None, None]:
    """Yield each file's matches in order. Only a few files are read ahead of the caller.

    Closing this closes the pool, which ends the work on those files.
    """
    total, ahead = sum(search.file.stat.size for search in searches) or 1, 4 * pool.slots()

    def search_file(search: FileSearch) -> list[Match]:
        share = search.file.stat.size / total
        if search.query.url and search.rule.stored:
            lookup = _UrlLookup(search.file, search)
            search = replace(search, url_lines=convert(lookup, pool, scratch, _ignore, share))
        # Workers that share a file read it to its end, which a common text does not need.
        if search.file.stat.size > _LARGE_FILE_BYTES and round(pool.workers * share) > 1:
            matches = pool.submit(search.first_matches).result()
            if len(matches) == search.limit:
                return matches
        return convert(search, pool, scratch, advance, share)

    with ThreadPoolExecutor(ahead) as threads:
        try:
            yield from _read_ahead((threads.submit(search_file, s) for s in searches), ahead)
        finally:
            pool.close()


def _read_ahead(
    futures: Iterable[Future[list[Match]]], count: int
) -> Iterator[Future[list[Match]]]:
    started = deque[Future[list[Match]]]()
    for future in futures:
        started.append(future)
        if len(started) == count:
            yield started.popleft()
    yield from started


def _ignore(amount: int) -> None:
    pass

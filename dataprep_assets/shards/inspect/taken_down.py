"""Finds the stored builds that still have a text which was taken down."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from functools import partial

import numpy as np

from dataprep_assets.compute.pool import Pool
from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.errors import DataprepError
from dataprep_assets.mixture.accounts import DocumentRow
from dataprep_assets.shards.builds.build import VERDICTS, Build
from dataprep_assets.shards.builds.pins import StoredBuild, stored_builds
from dataprep_assets.shards.inspect.provenance import open_tracer, taken_by
from dataprep_assets.shards.inspect.trace import Tracer
from dataprep_assets.storage.columns import Lines
from dataprep_assets.takedown.fingerprints import Matcher
from dataprep_assets.takedown.names import hashes_of
from dataprep_assets.takedown.search import NamedDocument, Place, texts_at
from dataprep_assets.takedown.shingle_table import ShingledTexts
from dataprep_assets.takedown.steps import TAKEN_DOWN
from dataprep_assets.tokens.code_layout import in_reading_order
from dataprep_assets.tokens.engines import libraries as engines
from dataprep_assets.tokens.token_file import plain_ids

_DECODED_TOKENS, _WHOLE_TEXT = 1 << 18, 1 << 32


class Holding(StrEnum):
    SHARDS = "shards"
    CARD = "card"
    """The build left the text out for another reason, so its card or its lists may quote it."""
    UNKNOWN = "unknown"
    """The cache lacks the token files that would tell."""


@dataclass(frozen=True)
class HoldingBuild:
    dataset: str
    stored: StoredBuild
    holding: Holding


def _all_builds(layout: Layout) -> Iterator[tuple[str, StoredBuild]]:
    for dataset in sorted(layout.datasets.names()):
        yield from ((dataset, stored) for stored in stored_builds(layout.datasets / dataset))


def holding_builds(
    layout: Layout, known: Mapping[str, Lines], matcher: Matcher, pool: Pool
) -> list[HoldingBuild]:
    """Return the builds with a copy. `known` has the copies' lines in today's token files, by hash.

    Any other token file is of an earlier input or setting, and is decoded and searched.
    """
    lines, builds = dict(known), []
    for dataset, stored in _all_builds(layout):
        try:
            tracer = open_tracer(layout, stored.build)
            earlier = {f.digest: n for n, f in enumerate(tracer.files) if f.digest not in lines}
            search = partial(_decoded_copies, layout, stored.build, matcher)
            searches = [partial(search, number) for number in earlier.values()]
            lines |= zip(earlier, pool.map(searches), strict=True)
            holding = _holding(layout, stored.build, tracer, lines)
        except (DataprepError, FileNotFoundError):
            holding = Holding.UNKNOWN
        if holding:
            builds.append(HoldingBuild(dataset, stored, holding))
    return builds


def _holding(
    layout: Layout, build: Build, tracer: Tracer, lines: Mapping[str, Lines]
) -> Holding | None:
    holding, taken = None, taken_by(layout, build)
    has_verdicts = bool((build.folder / VERDICTS).stat())
    for number, file in enumerate(tracer.files):
        if not len(lines[file.digest]):
            continue
        table = tracer.tokens(number).read_table()
        rows = np.flatnonzero(np.isin(table["line"].astype(np.int64), lines[file.digest]))
        ends = table["end"].astype(np.int64)
        if number in taken.files and taken.extents.copies(number, ends)[rows].any():
            return Holding.SHARDS
        for row in rows.tolist():
            verdict = tracer.verdict_of(DocumentRow(number, row)) if has_verdicts else None
            if not verdict or verdict.reason != TAKEN_DOWN:
                holding = Holding.CARD
    return holding


def _decoded_copies(layout: Layout, build: Build, matcher: Matcher, number: int) -> Lines:
    """Return the lines of the copies in one of a build's token files."""
    tracer, copies = open_tracer(layout, build), [np.empty(0, np.int64)]
    file, decode = tracer.tokens(number), _decoder(tracer)
    table = file.read_table()
    bounds = np.append(0, table["end"].astype(np.int64))
    cuts = np.flatnonzero(np.diff(bounds[:-1] // _DECODED_TOKENS)) + 1
    for rows in filter(len, np.split(np.arange(len(table)), cuts)):
        first = int(bounds[rows[0]])
        ids = plain_ids(file.ids(first, int(bounds[rows[-1] + 1])))
        own = (decode(ids[bounds[row] - first : bounds[row + 1] - first]) for row in rows)
        pairs = zip(table["line"][rows].tolist(), own, strict=True)
        texts = ShingledTexts.of_decoded(pairs)
        copies.append(texts.lines[matcher.copies(texts)])
    return np.concatenate(copies)


def _decoder(tracer: Tracer) -> Callable[[list[int]], str]:
    """Return what decodes a document's ids without its control tokens."""
    engine, markers = engines.reference(tracer.tokenizer), tracer.info.markers or {}
    controls = set(map(int, engine.control_ids))

    def decode(ids: list[int]) -> str:
        return engine.decode([n for n in in_reading_order(ids, markers) if n not in controls])

    return decode


def find_in_builds(layout: Layout, names: Sequence[str]) -> list[NamedDocument]:
    """Return the documents with these ids in stored builds, for records that are deleted."""
    documents: dict[tuple[str, str], NamedDocument] = {}
    for _, stored in _all_builds(layout) if names else ():
        with suppress(DataprepError, FileNotFoundError):
            tracer = open_tracer(layout, stored.build)
            # A sample's tokens have its template, from which the messages cannot be told apart.
            for name in () if tracer.info.holds_samples else names:
                for row in tracer.find(name):
                    text = ShingledTexts.of_decoded([(0, tracer.text_of(row, _WHOLE_TEXT))])
                    corpus, _, rest = tracer.name_of(row).partition("/")
                    file, _, line = rest.rpartition(":")
                    place = Place(corpus, file, int(line))
                    document = NamedDocument([name], place, hashes_of(name), texts_at(text, 0))
                    documents.setdefault((name, document.words), document)
    return list(documents.values())

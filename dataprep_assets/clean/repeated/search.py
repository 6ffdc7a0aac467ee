"""Finds a corpus's repeated runs of lines through the exchange, and stores the spans to remove.

A document is named by one number, made of its file's number and its line, so lower is earlier.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from dataprep_assets.clean.repeated.lines import bounds_of, lines_of, runs_of, span_of
from dataprep_assets.clean.signals.signal_file import SignalFile
from dataprep_assets.clean.thresholds import judge
from dataprep_assets.compute.rows import LoadRows, RowBucket, Rows, Workspace, rows_of
from dataprep_assets.compute.splitmix import splitmix64
from dataprep_assets.corpus.documents.numbers import document_numbers, places_of
from dataprep_assets.project.cleaning import RepeatedSettings
from dataprep_assets.storage.columns import LINE, ColumnFile, table_of, to_numpy, write_parquet
from dataprep_assets.storage.location import Location

SPAN = "span"
_COMMONEST, _SHOWN_CHARACTERS = 10, 600
_TASK_BYTES = 4 << 20
_BYTES_PER_RUN = 16
"""About how many bytes of compressed text give one row of the exchange."""
_NOT_AN_EDGE = 0


@dataclass(frozen=True)
class TextFile:
    text: ColumnFile
    size: int
    last_line: int
    signals: SignalFile | None
    """The signals that decide which documents cleaning keeps, or None if it keeps all."""


@dataclass(frozen=True)
class Passage:
    text: str
    count: int


@dataclass(frozen=True)
class FileCuts:
    digest: int = 0
    """A sum over the file's spans, which changes only if they do."""
    tables: tuple[int, ...] = ()
    """The numbers of the tables that have the spans."""


@dataclass(frozen=True)
class Repeats:
    files: list[FileCuts]
    spans: int
    commonest: list[Passage]


def find_repeats(
    files: Sequence[TextFile],
    settings: RepeatedSettings,
    output: Callable[[int], Location],
    space: Workspace,
) -> Repeats:
    """Write tables of the spans to remove, in which `line` is the number of a document."""
    pool, count = space.pool, sum(file.size for file in files) // _BYTES_PER_RUN
    files = pool.map([partial(_checked, file) for file in files])
    loads: list[LoadRows] = [
        partial(_runs, shares, settings.min_chars, space.task_rows) for shares in _shares(files)
    ]
    with space.exchanged(loads, 4, space.hash_edges(count)) as by_hash:
        loads = [partial(_repeated, bucket, settings.min_documents) for bucket in by_hash]
        with space.exchanged(loads, 3, _document_edges(files, space.task_rows)) as by_document:
            sums = pool.map([partial(_store, b, output(n)) for n, b in enumerate(by_document)])
            spans = sum(count for count, _ in sums)
            loads = [partial(_by_passage, bucket) for bucket in by_document]
            with space.exchanged(loads, 3, space.hash_edges(spans)) as by_passage:
                commonest = pool.map([partial(_commonest, bucket) for bucket in by_passage])
    cuts = [FileCuts()] * len(files)
    for table, (_, digests) in enumerate(sums):
        for number, digest in digests.items():
            total = (cuts[number].digest + digest) % (1 << 63)
            cuts[number] = FileCuts(total, (*cuts[number].tables, table))
    top = sorted(chain.from_iterable(commonest))[:_COMMONEST]
    shown = [
        partial(_passage, files[places_of(doc)[0]].text, doc, span, -n) for n, doc, span in top
    ]
    return Repeats(cuts, spans, pool.map(shown))


def _checked(file: TextFile) -> TextFile:
    signals = file.signals.checked() if file.signals else None
    return TextFile(file.text.checked(), file.size, file.last_line, signals)


@dataclass(frozen=True)
class _Share:
    """Every `stripes`-th block of a file, from the `stripe`-th."""

    number: int
    file: TextFile
    stripe: int
    stripes: int


def _shares(files: Sequence[TextFile]) -> Iterator[list[_Share]]:
    """Yield the work of each task: several small files, or a share of a large one."""
    shares, size = list[_Share](), 0
    for number, file in enumerate(files):
        for stripe in range(stripes := 1 + file.size // _TASK_BYTES):
            shares.append(_Share(number, file, stripe, stripes))
            if (size := size + file.size // stripes) >= _TASK_BYTES // 2:
                yield shares
                shares, size = [], 0
    yield shares


def _runs(shares: Sequence[_Share], min_chars: int, max_rows: int) -> Iterator[Rows]:
    """Yield the runs of the kept documents. A passage has 0 in the column that only edges use."""
    pending = list[Rows]()
    for share in shares:
        with share.file.text.open() as parquet:
            for group in range(share.stripe, parquet.num_row_groups, share.stripes):
                block = parquet.read_row_group(group, [LINE, "text"], use_threads=False)
                texts = block["text"].to_pylist()
                places = np.flatnonzero([bool(text) for text in texts])
                lines = to_numpy(block[LINE])[places]
                is_kept = np.ones(len(lines), np.bool_)
                if signals := share.file.signals:
                    for at, values in signals.runs(lines):
                        is_kept[at] = judge(signals.thresholds, values).codes == 0
                numbers = document_numbers(share.number, lines[is_kept])
                runs = runs_of([texts[at] for at in places[is_kept].tolist()], numbers, min_chars)
                runs.edges[:, 3] |= np.uint64(1)
                pending += [rows_of(*runs.passages.T, _NOT_AN_EDGE), runs.edges]
                if sum(map(len, pending)) >= max_rows:
                    yield np.concatenate(pending)
                    pending = []
    if pending:
        yield np.concatenate(pending)


def _repeated(bucket: RowBucket, min_documents: int) -> Iterator[Rows]:
    """Yield the document, the span and the hash of each run to remove.

    An edge must stand in enough documents that go on differently. Otherwise ten copies of an
    article would take its first lines with them.
    """
    earliest, variety = np.empty((2, 0, 2), np.uint64)
    for rows in bucket.batches():
        is_edge = rows[:, 3] != _NOT_AN_EDGE
        earliest = _least(np.concatenate([earliest, rows[~is_edge, :2]]), 1)
        variety = _least(np.concatenate([variety, rows[is_edge, ::3]]), min_documents)
    keys, counts = np.unique(variety[:, 0], return_counts=True)
    for rows in bucket.batches():
        edges, passages = rows[rows[:, 3] != _NOT_AN_EDGE], rows[rows[:, 3] == _NOT_AN_EDGE]
        yield edges[np.isin(edges[:, 0], keys[counts >= min_documents])][:, [1, 2, 0]]
        firsts = earliest[np.ascontiguousarray(earliest[:, 0]).searchsorted(passages[:, 0]), 1]
        yield passages[passages[:, 1] > firsts][:, [1, 2, 0]]


def _least(pairs: Rows, count: int) -> Rows:
    """Return the lowest distinct values of each key, sorted."""
    pairs = pairs[np.argsort(pairs[:, 0])]
    # Most keys occur once, and sorting by both columns is much slower.
    same = pairs[1:, 0] == pairs[:-1, 0]
    shared = np.flatnonzero(np.append(same, False) | np.append(False, same))
    pairs[shared] = pairs[shared[np.lexsort(pairs[shared].T[::-1])]]
    pairs = pairs[np.append(True, ~same | (pairs[1:, 1] != pairs[:-1, 1]))[: len(pairs)]]
    is_early = np.ones(len(pairs), np.bool_)
    is_early[count:] = pairs[count:, 0] != pairs[:-count, 0]
    return np.asarray(pairs[is_early])


def _document_edges(files: Sequence[TextFile], max_rows: int) -> list[int]:
    """Divide the documents' numbers into ranges that have about as many runs as a task holds."""
    edges, size, step = [0], 0, max_rows * _BYTES_PER_RUN
    for number, file in enumerate(files):
        pieces = 1 + file.size // step
        for piece in range(pieces):
            if size >= step // 2:
                edges.append(
                    int(document_numbers(number, np.array(file.last_line * piece // pieces)))
                )
                size = 0
            size += file.size // pieces
    return sorted({*edges, 1 << 64})


def _merged(bucket: RowBucket) -> Rows:
    """Join the runs that touch. A joined span's hash is the sum of its runs'."""
    rows = bucket.read()
    rows = rows[np.lexsort((rows[:, 2], rows[:, 1], rows[:, 0]))]
    documents, (firsts, stops) = rows[:, 0], bounds_of(rows[:, 1])
    is_first = np.append(True, documents[1:] != documents[:-1])[: len(rows)]
    # The offsets make lines rise from one document to the next.
    offsets = is_first.cumsum() * (int(stops.max(initial=0)) + 1)
    reach = np.maximum.accumulate(stops + offsets)
    starts = np.flatnonzero(np.append(True, (firsts + offsets)[1:] > reach[:-1])[: len(rows)])
    spans = span_of(firsts[starts], np.maximum.reduceat(stops, starts))
    return rows_of(documents[starts], spans, np.add.reduceat(rows[:, 2], starts))


def _store(bucket: RowBucket, target: Location) -> tuple[int, dict[int, int]]:
    """Write a bucket's spans, and return their number and each file's digest of them."""
    documents, spans, _ = _merged(bucket).T
    write_parquet(target, [table_of({LINE: documents.astype(np.int64), SPAN: spans.copy()})])
    files, lines = places_of(documents)
    numbers, starts = np.unique(files, return_index=True)
    sums = np.add.reduceat(splitmix64(splitmix64(lines) + spans), starts)
    return len(documents), dict(zip(numbers.tolist(), sums.tolist(), strict=True))


def _by_passage(bucket: RowBucket) -> Iterator[Rows]:
    yield _merged(bucket)[:, [2, 0, 1]]


def _commonest(bucket: RowBucket) -> list[tuple[int, int, int]]:
    """Return the negated counts of the commonest spans, each with its first document and span."""
    counts, firsts = Counter[int](), dict[int, list[int]]()
    for rows in bucket.batches():
        rows = rows[np.lexsort(rows.T[::-1])]
        _, starts, sizes = np.unique(rows[:, 0], return_index=True, return_counts=True)
        for (key, *place), size in zip(rows[starts].tolist(), sizes.tolist(), strict=True):
            counts[key] += size
            firsts[key] = min(place, firsts.get(key, place))
    return sorted((-n, firsts[key][0], firsts[key][1]) for key, n in counts.items())[:_COMMONEST]


def _passage(file: ColumnFile, document: int, span: int, count: int) -> Passage:
    line, (first, stop) = places_of(document)[1], bounds_of(np.array([span], np.uint64))
    (text,) = (text for _, run in file.runs(np.array([line])) for text in run["text"].to_pylist())
    text = "\n".join(lines_of(text)[first[0] : stop[0]])
    return Passage(text[:_SHOWN_CHARACTERS] + " …" * (len(text) > _SHOWN_CHARACTERS), count)

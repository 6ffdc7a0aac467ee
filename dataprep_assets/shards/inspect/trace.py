"""Traces a sequence back to its documents, and a document forward to its sequences."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.clean.thresholds import setting_of
from dataprep_assets.dedup.near import NEAR_DUPLICATE
from dataprep_assets.engine.model.partition_keys import partition_key
from dataprep_assets.errors import DataprepError
from dataprep_assets.mixture.accounts import DocumentRow, SourceFile
from dataprep_assets.mixture.extents import PADDING, Extents
from dataprep_assets.mixture.order import permute
from dataprep_assets.mixture.rules.conditions import WHERE_REASONS
from dataprep_assets.mixture.verdicts import Verdict, read_verdict
from dataprep_assets.report.wording import amount
from dataprep_assets.shards.builds.build import VERDICTS, DatasetInfo
from dataprep_assets.shards.builds.stream import Stream
from dataprep_assets.shards.formats import format_of
from dataprep_assets.shards.formats.sequences import StoredSequences
from dataprep_assets.shards.formats.tar import sequence_key
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.code_layout import in_reading_order
from dataprep_assets.tokens.engines import libraries as engines
from dataprep_assets.tokens.engines.libraries import Ids
from dataprep_assets.tokens.token_file import TRAINED, TokenFile, plain_ids
from dataprep_assets.tokens.tokenizer.spec import Tokenizer

_COMPARED_TOKENS = 1 << 17


@dataclass(frozen=True)
class MaskedText:
    text: str
    trained: bool


@dataclass(frozen=True)
class Span:
    """The part of one document that lies in the sequence `key`, from `start` up to `end`."""

    key: str
    corpus: str
    file: str
    line: int
    id: str | None
    start: int
    end: int
    offset: int
    """Where the span starts among the document's own ids."""
    document_tokens: int
    text: str
    masked: list[MaskedText] | None = None
    """The text of a sample, in runs that are trained or not."""


@dataclass(frozen=True)
class Tracer:
    folder: Location
    info: DatasetInfo
    extents: Extents
    files: Sequence[SourceFile]
    tokens: Callable[[int], TokenFile]
    tokenizer: Tokenizer
    stream: Stream | None = None
    """The shards' ids, for a build that holds whole documents."""
    verdicts: Location | None = None
    """The table of verdicts, if that lies outside the build's folder."""

    @property
    def _verdicts(self) -> Location:
        return self.verdicts or self.folder / VERDICTS

    @property
    def first_folder(self) -> Location:
        """Return the folder whose first shard is the build's first."""
        return self.folder

    @property
    def sequences(self) -> int:
        """Return the number of keys. The last sequence of whole documents may be a short one."""
        length = self.info.seq_len + 1
        return -(-self.stream.total // length) if self.stream else self.info.sequences

    def place_of(self, key: str) -> int | None:
        """Return the place of the sequence with a key, a member's name or a number, if any."""
        number = key.partition(".")[0]
        number = number.removeprefix(f"{self.info.segment}-") if self.info.segment else number
        is_number = number.isdecimal() and len(number) <= 20
        return int(number) if is_number and int(number) < self.sequences else None

    def keys_in(self, shard: int) -> range:
        """Return the places of the sequences that start in a shard."""
        if not self.stream:
            return self.info.sharding.places(shard)
        return self.stream.sequences_in(shard, self.info.seq_len + 1)

    def _read(self, place: int) -> tuple[list[int], list[tuple[int, int, int]]]:
        """Return a sequence's ids, and each part's start, size and start before the shuffle."""
        info, length = self.info, self.info.seq_len + 1
        if self.stream:
            bounds = (place * length, min((place + 1) * length, self.stream.total))
            documents = self.stream.spans(*bounds)[["start", "size", "origin"]].tolist()
            parts = [
                (max(0, at), min(at + size, length) - max(0, at), origin - min(0, at))
                for at, size, origin in documents
            ]
            return self.stream.ids(*bounds).tolist(), parts
        format = format_of(info)
        assert isinstance(format, StoredSequences)
        number = int(permute(np.array([place], np.uint64), info.sequences, info.seed, True)[0])
        return format.read_sequence(self.folder, info, place), [(0, length, number * length)]

    def spans(self, place: int) -> Iterator[Span]:
        """Yield a sequence's spans. Raise if the shard's ids differ from the token files'."""
        if self.info.holds_messages:
            yield self._row(place)
            return
        (ids, parts), decode = self._read(place), engines.reference(self.tokenizer).decode
        extents = (
            (*row[:3], start + at)
            for start, size, origin in parts
            for rows, places in [self.extents.between(origin, origin + size)]
            for row, at in zip(rows.tolist(), places.tolist(), strict=True)
        )
        for index, first, size, at in extents:
            if index == PADDING:
                continue
            file, tokens = self.files[index], self.tokens(index)
            if plain_ids(stored := tokens.ids(first, first + size)) != ids[at : at + size]:
                raise DataprepError(
                    f"sequence {place} differs from {file.name}'s tokens. Run `dataprep verify`."
                )
            found = tokens.rows_between(first, first + size)
            bounds = found.bounds.tolist()
            for row, record_id in enumerate(tokens.record_ids(found)):
                start, end = (at + min(max(b - first, 0), size) for b in bounds[row : row + 2])
                name, line = file.shown_place_of(int(found.table["line"][row]), record_id)
                source = (file.corpus, name, line, record_id or None)
                within = (max(0, first - bounds[row]), bounds[row + 1] - bounds[row])
                text = decode(ids[start:end])
                masked = (
                    self._masked(stored[start - at : end - at]) if self.info.holds_samples else None
                )
                yield Span(
                    sequence_key(place, self.info.segment),
                    *source,
                    start,
                    end,
                    *within,
                    text,
                    masked,
                )

    def _masked(self, ids: Ids) -> list[MaskedText]:
        decode, is_trained = engines.reference(self.tokenizer).decode, ids >= TRAINED
        edges = [0, *(np.flatnonzero(np.diff(is_trained)) + 1).tolist(), len(ids)]
        return [
            MaskedText(decode(plain_ids(ids[a:b])), bool(is_trained[a])) for a, b in pairwise(edges)
        ]

    def masked_text_of(self, document: DocumentRow) -> list[MaskedText]:
        tokens = self.tokens(document.file)
        return self._masked(
            tokens.ids(*tokens.rows(document.row, document.row + 1).bounds.tolist())
        )

    def _row_numbers(self, file: int) -> NDArray[np.int64]:
        """Return the number before the shuffle of each document's first copy, and of the next."""
        ends = self.tokens(file).read_table()["end"].astype(np.int64)
        first = sum(earlier.selected.documents for earlier in self.files[:file])
        return np.append(first, self.extents.copies(file, ends)).cumsum()

    def _row(self, place: int) -> Span:
        """Return a row of messages as the template renders it. A pair has both conversations."""
        info = self.info
        number = int(permute(np.array([place], np.uint64), info.sequences, info.seed, True)[0])
        file = bisect_right([*accumulate(own.selected.documents for own in self.files)], number)
        document = DocumentRow(file, int(self._row_numbers(file).searchsorted(number, "right")) - 1)
        rows, masked = (
            self.tokens(file).rows(document.row, document.row + 1),
            self.masked_text_of(document),
        )
        size, text = int(np.diff(rows.bounds)[0]), "".join(run.text for run in masked)
        source = *self._place_of(document), self.tokens(file).record_ids(rows)[0] or None
        return Span(sequence_key(place, info.segment), *source, 0, size, 0, size, text, masked)

    def find(self, name: str) -> list[DocumentRow]:
        """Return the document at `[CORPUS/]FILE:LINE`, or else all documents with this id."""
        by_place = defaultdict[tuple[str, str, int], list[DocumentRow]](list)
        for document in self._in_every_source(name):
            file = self.files[document.file]
            by_place[file.corpus, file.key, document.row].append(document)
        # Of several sources that share a corpus, a document belongs to one.
        return [
            min(rows, key=self._fails_where) if rows[1:] else rows[0] for rows in by_place.values()
        ]

    def _fails_where(self, document: DocumentRow) -> bool:
        return bool((verdict := self.verdict_of(document)) and verdict.reason in WHERE_REASONS)

    def _in_every_source(self, name: str) -> list[DocumentRow]:
        path, _, line = name.rpartition(":")
        if line.isdecimal() and (named := self._files_named(path)):
            lines = {n: self.tokens(n).read_table()["line"] for n in named}
            rows = (
                (n, row) for n, own in lines.items() for row in np.flatnonzero(own == int(line))
            )
            if at_line := [DocumentRow(n, int(row)) for n, row in rows]:
                return at_line

        def rows_in(number: int) -> list[int]:
            file, ids = self.files[number], [name]
            if file.bundle:
                path = name.removesuffix(":1")
                ids += [path, path.removeprefix(f"{file.corpus}/")]
            encoded = (
                spelling.encode(errors="backslashreplace") for spelling in dict.fromkeys(ids)
            )
            return next(filter(None, map(self.tokens(number).rows_with_id, encoded)), [])

        with ThreadPoolExecutor(16) as threads:
            each = threads.map(rows_in, range(len(self.files)))
            return [DocumentRow(number, row) for number, some in enumerate(each) for row in some]

    def _files_named(self, path: str) -> list[int]:
        """Return the files with this real name, or else with this partition key or short name."""
        corpus, _, rest = path.partition("/")
        real, other = list[int](), list[int]()
        keys = {given: partition_key(given) for given in (path, rest)}
        for number, file in enumerate(self.files):
            spellings = (path, rest) if file.corpus == corpus else (path,)
            if any(keys[given] == file.key for given in spellings):
                real.append(number)
            elif any(given in (file.key, file.name) for given in spellings):
                other.append(number)
        return real or other

    def name_of(self, document: DocumentRow) -> str:
        """Return a document's CORPUS/FILE:LINE."""
        return "{}/{}:{}".format(*self._place_of(document))

    def text_of(self, document: DocumentRow, max_tokens: int = _COMPARED_TOKENS) -> str:
        """Decode a document, or the start of a long one, which then ends in an ellipsis."""
        tokens = self.tokens(document.file)
        start, end = tokens.rows(document.row, document.row + 1).bounds.tolist()
        if not self.info.holds_samples:
            start, end = start + (self.tokenizer.vocabulary.bos is not None), end - 1
        # The middle of a file may be stored last.
        stop = end if self.info.markers else min(end, start + max_tokens)
        ids = plain_ids(tokens.ids(start, stop)) if start < end else []
        ids = in_reading_order(ids, self.info.markers or {})[:max_tokens]
        text = engines.reference(self.tokenizer).decode(ids)
        return f"{text} …" if end - start > max_tokens else text

    def kept_copy(self, document: DocumentRow) -> DocumentRow | None:
        """Return the document that dedup kept in this one's place, if there is one."""
        verdict = self.verdict_of(document) if self._verdicts.stat() else None
        return self._kept_in(verdict) if verdict else None

    def why_left_out(self, document: DocumentRow) -> str | None:
        """Return the label of the reason for which the build lacks a document, if it does."""
        return verdict.label if (verdict := self.verdict_of(document)) else None

    def _kept_in(self, verdict: Verdict) -> DocumentRow | None:
        return None if verdict.kept_document is None else self.numbered(verdict.kept_document)

    def numbered(self, number: int) -> DocumentRow:
        """Return the document that has this number in the table of verdicts."""
        file = bisect_right(firsts := self._firsts, number) - 1
        return DocumentRow(file, number - firsts[file])

    def _place_of(self, document: DocumentRow) -> tuple[str, str, int]:
        file, tokens = self.files[document.file], self.tokens(document.file)
        rows = tokens.rows(document.row, document.row + 1)
        record_id = tokens.record_ids(rows)[0] if file.bundle else ""
        return file.corpus, *file.shown_place_of(int(rows.table["line"][0]), record_id)

    def fate_of(self, document: DocumentRow) -> str:
        """Say whether a build of `format: documents` has a document, and if not, why."""
        ends = self.tokens(document.file).read_table()["end"].astype(np.int64)
        if self.extents.copies(document.file, ends)[document.row]:
            return f"{self.name_of(document)} is in this build. Its line there names that place."
        name, why = self.name_of(document), self.why_absent(document)
        return f"{name} was read, but is not in this build. {why}"

    def why_absent(self, document: DocumentRow) -> str:
        """Say why a document is in no sequence."""
        left_out = self.info.mixture[self.files[document.file].source].left_out
        possible = [reason for reason, size in left_out.items() if size.documents]
        if possible and not self._verdicts.stat():
            tail = ["in the dropped tail"] if self.info.dropped_tokens else []
            return f"It is one of: {', '.join([*possible, *tail])}."
        if possible and (verdict := self.verdict_of(document)):
            details = _threshold_text(verdict) + self._kept_copy_text(verdict)
            return f"{verdict.label} ({verdict.reason}).{details}"
        return "It is in the dropped tail, after the last whole sequence."

    @property
    def _firsts(self) -> list[int]:
        """Return the number of each file's first document, and then the number of documents."""
        return [0, *accumulate(file.counts.documents for file in self.files)]

    def verdict_of(self, document: DocumentRow) -> Verdict | None:
        return read_verdict(self._verdicts, self._firsts[document.file] + document.row)

    def _kept_copy_text(self, verdict: Verdict) -> str:
        """Say which copy was kept in a document's place, if any, and what became of that."""
        if not (copy := self._kept_in(verdict)):
            return ""
        kept = f" The copy that was kept is {self.name_of(copy)}"
        if not (its_own := self.verdict_of(copy)):
            overlap = verdict.value if verdict.reason == NEAR_DUPLICATE else None
            return f"{kept}." + (f" Their overlap is {overlap:.3f}." if overlap else "")
        further = self._kept_copy_text(its_own)
        return f"{kept}, which was left out in turn: {its_own.label.lower()}.{further}"

    def spans_of(self, document: DocumentRow) -> Iterator[Span]:
        """Yield a document's spans from every sequence that holds a part of any of its copies."""
        info, length = self.info, self.info.seq_len + 1
        if info.holds_messages:
            copies = np.arange(
                *self._row_numbers(document.file)[document.row :][:2], dtype=np.uint64
            )
            yield from map(self._row, permute(copies, info.sequences, info.seed).tolist())
            return
        own_row = self.tokens(document.file).rows(document.row, document.row + 1)
        low, high = own_row.bounds.tolist()
        rows, places = self.extents.with_file(document.file).read()
        firsts, ends = rows["start"].clip(low, high), (rows["start"] + rows["size"]).clip(low, high)
        holding = (rows["file"] == document.file) & (firsts < ends)
        spans = np.stack([firsts, ends], 1)[holding] + (places - rows["start"])[holding, None]
        if self.stream:
            moves = [self.stream.start_of(a) - a for a, _ in spans.tolist()]
            spans += np.array(moves, int)[:, None]
        numbers = {n for a, b in spans.tolist() for n in range(a // length, -(-b // length))}
        kept = np.array(sorted(n for n in numbers if n < self.sequences), np.uint64)
        wanted = (*self._place_of(document), high - low)
        for place in (kept if self.stream else permute(kept, info.sequences, info.seed)).tolist():
            yield from (
                s
                for s in self.spans(place)
                if (s.corpus, s.file, s.line, s.document_tokens) == wanted
            )


def _threshold_text(verdict: Verdict) -> str:
    if not (rule := verdict.threshold):
        return ""
    if (value := verdict.value) is None:
        setting = not rule.condition and setting_of(rule)
        return f" {rule}, by the setting {rule.step}.{setting}." if setting else f" {rule}."
    # Rounding must not make a value look equal to its threshold.
    shown = repr(value) if amount(value) == amount(rule.limit) and value % 1 else amount(value)
    return f" {rule}, and its {rule.signal} is {shown}."

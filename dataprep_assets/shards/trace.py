"""Traces a sequence back to its documents, and a document forward to its sequences."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from dataprep_assets.errors import DataprepError
from dataprep_assets.mixture.accounts import SourceFile
from dataprep_assets.mixture.extents import PADDING, Extents
from dataprep_assets.mixture.left_out import reason_of
from dataprep_assets.mixture.order import permute
from dataprep_assets.shards.builds import LEFT_OUT, DatasetInfo
from dataprep_assets.shards.formats import TOKEN_FORMATS
from dataprep_assets.shards.formats.tar import sequence_key
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens import engines
from dataprep_assets.tokens.spec import Tokenizer
from dataprep_assets.tokens.token_file import TokenFile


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


@dataclass(frozen=True)
class DocumentRow:
    """A document, named by its file's number and its row in that file's table."""

    file: int
    row: int


@dataclass(frozen=True)
class Tracer:
    folder: Location
    info: DatasetInfo
    extents: Extents
    files: Sequence[SourceFile]
    tokens: Callable[[int], TokenFile]
    tokenizer: Tokenizer

    def spans(self, place: int) -> Iterator[Span]:
        """Yield a sequence's spans. Raise if the shard's ids differ from the token files'."""
        info, length = self.info, self.info.seq_len + 1
        number = int(permute(np.array([place], np.uint64), info.sequences, info.seed, True)[0])
        ids = TOKEN_FORMATS[info.format].read_sequence(self.folder, info, place)
        decode = engines.reference(self.tokenizer).decode
        rows, places = self.extents.between(number * length, (number + 1) * length)
        for (index, first, size), at in zip(rows.tolist(), places.tolist(), strict=True):
            if index == PADDING:
                continue
            file, tokens = self.files[index], self.tokens(index)
            if tokens.ids(first, first + size).tolist() != ids[at : at + size]:
                raise DataprepError(
                    f"sequence {place} differs from {file.key}'s tokens. Run `dataprep verify`."
                )
            found = tokens.rows_between(first, first + size)
            bounds = found.bounds.tolist()
            for row, record_id in enumerate(tokens.record_ids(found)):
                start, end = (at + min(max(b - first, 0), size) for b in bounds[row : row + 2])
                source = (file.corpus, file.key, int(found.table["line"][row]), record_id or None)
                within = (max(0, first - bounds[row]), bounds[row + 1] - bounds[row])
                text = decode(ids[start:end])
                yield Span(sequence_key(place), *source, start, end, *within, text)

    def find(self, name: str) -> list[DocumentRow]:
        """Return the document at `[CORPUS/]FILE:LINE`, or else all documents with this id."""
        key, _, line = name.rpartition(":")
        named = [n for n, f in enumerate(self.files) if key in (f.key, f"{f.corpus}/{f.key}")]
        if named and line.isdecimal():
            lines = {n: self.tokens(n).read_table()["line"].tolist() for n in named}
            at = int(line)
            if found := [DocumentRow(n, own.index(at)) for n, own in lines.items() if at in own]:
                return found
        wanted = name.encode(errors="backslashreplace")
        with ThreadPoolExecutor(16) as threads:
            rows = threads.map(
                lambda n: self.tokens(n).rows_with_id(wanted), range(len(self.files))
            )
            return [DocumentRow(number, row) for number, some in enumerate(rows) for row in some]

    def why_absent(self, document: DocumentRow) -> str:
        """Say why a document is in no sequence."""
        file, reasons = self.files[document.file], self.folder / LEFT_OUT
        number = sum(one.counts.documents for one in self.files[: document.file]) + document.row
        left_out = self.info.mixture[file.source].left_out
        possible = [reason for reason, size in left_out.items() if size.documents]
        if possible and not reasons.stat():
            # The builds of the first release have only the counts.
            return f"It is one of: {', '.join([*possible, 'in the dropped tail'])}."
        if possible and (found := reason_of(reasons, number)):
            return f"{found[1]} ({found[0]})."
        return "It is in the dropped tail, after the last whole sequence."

    def spans_of(self, document: DocumentRow) -> Iterator[Span]:
        """Yield a document's spans from every sequence that holds a part of any of its copies."""
        info, length, file = self.info, self.info.seq_len + 1, self.files[document.file]
        found = self.tokens(document.file).rows(document.row, document.row + 1)
        low, high = found.bounds.tolist()
        rows, places = self.extents.with_file(document.file).read()
        firsts, ends = rows["start"].clip(low, high), (rows["start"] + rows["size"]).clip(low, high)
        holding = (rows["file"] == document.file) & (firsts < ends)
        spans = np.stack([firsts, ends], 1)[holding] + (places - rows["start"])[holding, None]
        numbers = {n for a, b in spans.tolist() for n in range(a // length, -(-b // length))}
        kept = np.array(sorted(n for n in numbers if n < info.sequences), np.uint64)
        wanted = (file.corpus, file.key, found.table["line"][0])
        for place in permute(kept, info.sequences, info.seed).tolist():
            yield from (s for s in self.spans(place) if (s.corpus, s.file, s.line) == wanted)

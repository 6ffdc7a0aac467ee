"""Joins what the assets of one file have stored of its documents, by their lines."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dataprep_assets.clean.signals.signal_file import SignalFile
from dataprep_assets.clean.signals.step import signal_files
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.dedup.minhash_step import MinHash
from dataprep_assets.dedup.signatures import BANDS, SUFFIX
from dataprep_assets.engine.model.step import Task
from dataprep_assets.fields.field_file import FieldFile
from dataprep_assets.fields.step import field_files
from dataprep_assets.score.step import ScoreFile, score_files
from dataprep_assets.storage.columns import (
    LINE,
    ArrowTable,
    ColumnFile,
    Lines,
    aligned,
    table_of,
    to_arrow,
)
from dataprep_assets.tokens.job import TokenizedFile
from dataprep_assets.tokens.step import Tokens
from dataprep_assets.tokens.token_file import TableRows, TokenFile

_GROUP_ROWS = 1 << 16


@dataclass(frozen=True)
class DocumentTable:
    corpus: str
    file: str | None
    """The file's key, or None for a bundle, each of whose documents has its path as its id."""
    rule: TextRule
    tokens: TokenFile
    signals: SignalFile | None
    fields: FieldFile | None
    signatures: Mapping[str, ColumnFile]
    """The band keys under each setting of near-dedup, by the name of their asset."""
    scores: Mapping[str, ScoreFile]

    def own_columns(self, rows: TableRows) -> dict[str, Any]:
        """Return the file, the line, the id and the number of tokens of some documents."""
        ids, lines = self.tokens.record_ids(rows), lines_of(rows)
        return {
            "file": [self.file] * len(ids) if self.file else ids,
            LINE: lines if self.file else np.ones_like(lines),
            "id": _with_null_for_empty(to_arrow(ids)),
            "tokens": np.diff(rows.bounds),
        }

    def measured_columns(self, lines: Lines) -> dict[str, Any]:
        """Return the signals and the scores of some documents."""
        signals = self.signals.columns(lines, self.signals.settings.signals) if self.signals else {}
        return signals | {name: file.column(lines) for name, file in self.scores.items()}

    def published_groups(self) -> Iterator[ArrowTable]:
        """Yield the whole table in groups of rows. A file without documents has one empty group."""
        tokens = self.tokens.with_sound_table()
        table = replace(
            self,
            signals=self.signals and self.signals.checked(),
            fields=self.fields and self.fields.checked(),
            signatures={name: file.checked() for name, file in self.signatures.items()},
            scores={name: file.checked() for name, file in self.scores.items()},
        )
        for first in range(0, tokens.documents or 1, _GROUP_ROWS):
            yield table._published(tokens.rows(first, min(first + _GROUP_ROWS, tokens.documents)))

    def _published(self, rows: TableRows) -> ArrowTable:
        lines, hashes = lines_of(rows), rows.table["text_hash"].tobytes().hex()
        columns = {"corpus": [self.corpus] * len(lines), **self.own_columns(rows)}
        columns["text_hash"] = [hashes[at : at + 32] for at in range(0, len(hashes), 32)]
        columns |= self.measured_columns(lines)
        for name, file in self.signatures.items():
            if (bands := aligned(file.runs(lines), len(lines))) is not None:
                columns[name] = bands.column(BANDS)
        # As in `where`, a signal hides a record's field of the same name.
        return table_of(
            columns | {n: c for n, c in self._field_columns(lines).items() if n not in columns}
        )

    def _field_columns(self, lines: Lines) -> dict[str, Any]:
        """Return the stored fields, but nothing that cleaning may have removed from the text."""
        if not self.fields:
            return {}
        import pyarrow as pa

        from dataprep_assets.fields.reading import field_table
        from dataprep_assets.fields.values import storage_type

        types = {
            name: storage_type({kind})
            for name, kind in self.fields.summary.lossless_types.items()
            if not self.rule.holds_text(name)
        }
        if not types:
            return {}
        table = field_table(self.fields, lines, types)
        if not (transform := self.rule.transform):
            return dict(zip(types, table.columns, strict=True))
        columns = {}
        for name, column in zip(types, table.columns, strict=True):
            if column.type == pa.string():
                values = transform.without_pii({name: column.to_pylist()})[name]
                columns[name] = pa.array(values, pa.string())
            elif pa.types.is_primitive(column.type):
                columns[name] = column
        return columns


def document_table(tasks: Sequence[Task]) -> DocumentTable:
    """Open the results of one file's current tasks. The first is that of its tokens."""
    task, step = tasks[0], tasks[0].step
    assert isinstance(step, Tokens)
    counts, key = task.result(TokenizedFile), (step.entry, task.partition)
    signatures = {
        other.step.name.partition("/")[2]: ColumnFile(other.cache.checked(SUFFIX))
        for other in tasks
        if isinstance(other.step, MinHash)
    }
    return DocumentTable(
        step.entry,
        None if task.is_bundle else task.partition,
        step.rule,
        step.token_file(task, counts.tokens, counts.documents),
        signal_files(tasks).get(key),
        field_files(tasks).get(key),
        signatures,
        score_files(tasks).get(key, {}),
    )


def lines_of(rows: TableRows) -> Lines:
    """Return the lines as the stored tables count them. In a bundle, each file is a line."""
    return rows.table["line"].astype(np.int64)


def _with_null_for_empty(texts: Any) -> Any:
    import pyarrow as pa

    _, offsets, data = texts.buffers()
    is_valid = to_arrow(np.diff(np.frombuffer(offsets, np.int32)) > 0).buffers()[1]
    return pa.Array.from_buffers(texts.type, len(texts), [is_valid, offsets, data])

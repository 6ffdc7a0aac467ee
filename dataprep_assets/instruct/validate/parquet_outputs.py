"""Writes a validated file's token ids and its findings as two Parquet tables."""

import json
from contextlib import ExitStack

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dataprep_assets.corpus.passes.jobs import Output
from dataprep_assets.instruct.findings import Finding
from dataprep_assets.instruct.templates.source import ChatModel
from dataprep_assets.storage.arrow_lists import flat_array, list_array
from dataprep_assets.storage.columns import with_nulls
from dataprep_assets.storage.parquet_pieces import encode_piece, joined_pieces
from dataprep_assets.storage.stored import DATA_VERSION
from dataprep_assets.tokens.token_file import IGNORED, TRAINED, TokenBatch

_VERSION = {"dataprep_format_version": str(DATA_VERSION)}
_IDS = pa.list_(pa.int32())
_SAMPLES = pa.schema(
    {"input_ids": _IDS, "labels": _IDS, "loss_mask": pa.list_(pa.bool_()), "line": pa.int64()}
)
_TEXTS = ("severity", "category", "rule", "message")
_FINDINGS = pa.schema({"line": pa.int64()} | dict.fromkeys(_TEXTS, pa.string()), _VERSION)
_OPTIONS = {"use_dictionary": False, "write_statistics": False, "write_batch_size": 1 << 16}


def samples_piece(rows: TokenBatch, unpublished: list[int]) -> bytes:
    """Encode a block's rows, except those at some lines. Any worker can do that."""
    tokens, mask = (rows.ids & ~TRAINED).view(np.int32), rows.ids >= TRAINED
    offsets = np.append(0, rows.table["end"]).astype(np.int32)
    flat = (tokens, np.where(mask, tokens, np.int32(IGNORED)), mask)
    columns = [list_array(offsets, values) for values in flat]
    lines = rows.table["line"].astype(np.int64)
    table = pa.Table.from_arrays([*columns, flat_array(lines)], schema=_SAMPLES)
    if unpublished:
        table = table.filter(flat_array(~np.isin(lines, unpublished)))
    return encode_piece(table, **_OPTIONS)


class ParquetTables:
    def __init__(self, stack: ExitStack, output: Output, model: ChatModel) -> None:
        named = {
            "dataprep_tokenizer": model.shown_name,
            "dataprep_template": json.dumps(model.named_values()),
        }
        empty = pa.Table.from_batches([], _SAMPLES.with_metadata(_VERSION | named))
        self.samples = stack.enter_context(
            joined_pieces(output("ids"), encode_piece(empty, **_OPTIONS))
        )
        stream = stack.enter_context(output("faults").create())
        self._findings = stack.enter_context(pq.ParquetWriter(stream, _FINDINGS, **_OPTIONS))

    def add_findings(self, findings: list[Finding]) -> None:
        if not findings:
            return
        # pyarrow's own conversion of Python values imports pandas, which takes 0.3 seconds.
        lines = np.array([finding.line or 0 for finding in findings], np.int64)
        columns = [with_nulls(lines, lines == 0)]
        for texts in ([getattr(finding, name) for finding in findings] for name in _TEXTS):
            is_given = flat_array(np.array([text is not None for text in texts])).buffers()[1]
            _, *buffers = flat_array([text or "" for text in texts]).buffers()
            columns.append(pa.Array.from_buffers(pa.string(), len(texts), [is_given, *buffers]))
        self._findings.write_table(pa.Table.from_arrays(columns, schema=_FINDINGS))

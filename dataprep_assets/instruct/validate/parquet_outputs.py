"""Writes a validated file's token ids and its findings as two Parquet tables."""

import json
from contextlib import ExitStack

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dataprep_assets.corpus.documents.jobs import Output
from dataprep_assets.instruct.findings import Finding
from dataprep_assets.instruct.templates.source import ChatModel
from dataprep_assets.storage.arrow_lists import flat_array, list_array
from dataprep_assets.storage.stored import DATA_VERSION
from dataprep_assets.tokens.token_file import IGNORED, TRAINED, TokenBatch

_VERSION = {"dataprep_format_version": str(DATA_VERSION)}
_IDS = pa.list_(pa.int32())
_SAMPLES = pa.schema(
    {"input_ids": _IDS, "labels": _IDS, "loss_mask": pa.list_(pa.bool_()), "line": pa.int64()}
)
_FINDINGS = pa.schema(
    {"line": pa.int64()} | dict.fromkeys(["severity", "category", "rule", "message"], pa.string()),
    _VERSION,
)


class ParquetTables:
    def __init__(self, stack: ExitStack, output: Output, model: ChatModel) -> None:
        def writer(name: str, schema: pa.Schema) -> pq.ParquetWriter:
            stream = stack.enter_context(output(name).create())
            parquet = pq.ParquetWriter(stream, schema, use_dictionary=False, write_statistics=False)
            return stack.enter_context(parquet)

        named = {
            "dataprep_tokenizer": model.shown_name,
            "dataprep_template": json.dumps(model.named_values()),
        }
        self._samples = writer("ids", _SAMPLES.with_metadata(_VERSION | named))
        self._findings = writer("faults", _FINDINGS)

    def add_samples(self, rows: TokenBatch, unpublished: list[int]) -> None:
        if not len(rows.table):
            return
        tokens, mask = (rows.ids & ~TRAINED).view(np.int32), rows.ids >= TRAINED
        offsets = np.append(0, rows.table["end"]).astype(np.int32)
        flat = (tokens, np.where(mask, tokens, np.int32(IGNORED)), mask)
        columns = [list_array(offsets, values) for values in flat]
        lines = flat_array(rows.table["line"].astype(np.int64))
        table = pa.Table.from_arrays([*columns, lines], schema=_SAMPLES)
        if unpublished:
            table = table.filter(flat_array(~np.isin(rows.table["line"], unpublished)))
        self._samples.write_table(table)

    def add_findings(self, findings: list[Finding]) -> None:
        if findings:
            self._findings.write_table(pa.Table.from_pylist(list(map(vars, findings)), _FINDINGS))

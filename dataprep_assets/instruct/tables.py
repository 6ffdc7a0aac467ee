"""Writes a validated file's token ids and its findings as two Parquet tables."""

from contextlib import ExitStack

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dataprep_assets.corpus.jobs import Output
from dataprep_assets.instruct.findings import Finding
from dataprep_assets.storage.stored import FORMAT_VERSION

IGNORED = -100
"""The label that PyTorch's cross-entropy leaves out of the loss."""

_VERSION = {"dataprep_format_version": str(FORMAT_VERSION)}
_IDS = pa.list_(pa.int32())
_SAMPLES = pa.schema(
    {"input_ids": _IDS, "labels": _IDS, "loss_mask": pa.list_(pa.bool_()), "line": pa.int64()},
    _VERSION,
)
_FINDINGS = pa.schema(
    {"line": pa.int64()} | dict.fromkeys(["severity", "category", "rule", "message"], pa.string()),
    _VERSION,
)


class ParquetTables:
    def __init__(self, stack: ExitStack, output: Output) -> None:
        def writer(name: str, schema: pa.Schema) -> pq.ParquetWriter:
            stream = stack.enter_context(output(name).create())
            parquet = pq.ParquetWriter(stream, schema, use_dictionary=False, write_statistics=False)
            return stack.enter_context(parquet)

        self._samples = writer("ids", _SAMPLES)
        self._findings = writer("faults", _FINDINGS)

    def add_samples(self, lines: list[int], ids: list[bytes], masks: list[bytes]) -> None:
        if not lines:
            return
        tokens, mask = np.frombuffer(b"".join(ids), "<i4"), np.frombuffer(b"".join(masks), np.bool_)
        offsets = np.cumsum([0, *map(len, masks)], dtype=np.int32)
        flat = (tokens, np.where(mask, tokens, np.int32(IGNORED)), mask)
        columns = [pa.ListArray.from_arrays(offsets, values) for values in flat]
        table = pa.Table.from_arrays([*columns, pa.array(lines)], schema=_SAMPLES)
        self._samples.write_table(table)

    def add_findings(self, findings: list[Finding]) -> None:
        if findings:
            self._findings.write_table(pa.Table.from_pylist(list(map(vars, findings)), _FINDINGS))

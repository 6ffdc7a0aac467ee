"""`format: pairs`, `labelled` and `prompts`: Parquet files in TRL's conversational columns.

A message is a struct of `role` and `content` if that is all that the dataset's messages have.
Otherwise it has Parquet's JSON type, since a struct would give each the keys of all, as nulls.
"""

import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np
import orjson

from dataprep_assets.clean.rewrite.rewriter import Rewriter
from dataprep_assets.clean.rewrite.stand_ins import StandIns
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.model.partition_keys import file_name
from dataprep_assets.instruct.messages.job import RICH_MESSAGES, ROW, TOOLS, VARIABLES
from dataprep_assets.instruct.validate.examine import STAND_INS
from dataprep_assets.project.datasets import MESSAGE_COLUMNS, SAMPLE_NOUNS
from dataprep_assets.report.wording import counted
from dataprep_assets.shards.builds.build import DatasetInfo
from dataprep_assets.shards.builds.manifest import ShardFile, shard_name
from dataprep_assets.shards.formats.documents import DocumentContent, DocumentFormat, DocumentLoad
from dataprep_assets.shards.formats.parquet import parquet_metadata
from dataprep_assets.shards.pack.carried import as_json
from dataprep_assets.shards.pack.recipe import Origin, Recipe
from dataprep_assets.shards.shuffle.byte_records import sum_of_hashes
from dataprep_assets.shards.shuffle.write import Store
from dataprep_assets.storage.location import Location

_GROUP_BYTES = 4 << 20
_LISTS = {name for names in MESSAGE_COLUMNS.values() for name in names}


class _MessageLoad(DocumentLoad):
    def _lines(self) -> Iterator[bytes]:
        """Yield each selected copy of a record as JSON, with the values that Parquet stores."""
        (table, copies, carried), origin = self._selected(), self.origin
        assert origin.rows
        lines = table["line"].astype(np.int64)
        absent = dict.fromkeys(origin.carried.columns() if origin.carried else ())
        place = {"source": origin.tags["corpus"], "file": file_name(origin.file.key)}
        for places, run in origin.rows.runs(lines):
            for at, stored in zip(places.tolist(), run[ROW].to_pylist(), strict=True):
                row = orjson.loads(stored)
                for name in {TOOLS, VARIABLES} - {*origin.uses}:
                    del row[name]
                for name in () if RICH_MESSAGES in origin.uses else _LISTS & row.keys():
                    row[name] = list(map(orjson.loads, row[name]))
                fields, stand_ins = next(carried), StandIns(row.pop(STAND_INS, {}))
                if isinstance(rewriter := origin.rule.transform, Rewriter):
                    fields = rewriter.without_pii(fields, stand_ins)
                row |= absent | fields | place | {"line": int(lines[at])}
                yield from repeat(_canonical(row), copies[at])


def _canonical(row: Mapping[str, Any]) -> bytes:
    return orjson.dumps(row, as_json, orjson.OPT_SORT_KEYS)


@dataclass(frozen=True, kw_only=True)
class _MessageContent(DocumentContent):
    schema: Any
    storage: Any
    """The same schema with strings in place of JSON."""

    def write_shard(
        self, first: int, count: int, records: Iterator[list[bytes]], store: Store
    ) -> dict[str, ShardFile]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        sink, group, size = io.BytesIO(), list[Any](), 0
        options = {"use_dictionary": ["source", "file"], "write_statistics": False}
        with pq.ParquetWriter(sink, self.schema, **options) as writer:
            for number, record in enumerate((r for batch in records for r in batch), 1):
                group.append(orjson.loads(record))
                if (size := size + len(record)) >= _GROUP_BYTES or number == count:
                    writer.write_table(pa.Table.from_pylist(group, self.storage).cast(self.schema))
                    group, size = [], 0
        return {"parquet": store("parquet", [sink.getvalue()])}


def _rows(folder: Location, shard: int) -> Iterator[dict[str, Any]]:
    import pyarrow.parquet as pq

    with (folder / f"{shard_name(shard)}.parquet").open() as file:
        for batch in pq.ParquetFile(file).iter_batches(256):
            yield from batch.to_pylist()


class MessageFormat(DocumentFormat):
    suffix = "parquet"
    load = _MessageLoad

    def __init__(self, name: str) -> None:
        self._name = name

    def identity(self, info: DatasetInfo, origins: Sequence[Origin]) -> NamedValues:
        rows = [origin.rows.file.checksum for origin in origins if origin.rows]
        own = {"rows": rows, "uses": origins[0].uses, "templates": info.templates}
        return {**super().identity(info, origins), **own}

    def content(self, recipe: Recipe) -> _MessageContent:
        import pyarrow as pa

        uses, carried, text = recipe.origins[0].uses, recipe.origins[0].carried, pa.string()

        def schema(json_type: Any) -> Any:
            plain = pa.struct({"role": text, "content": text})
            message = json_type if RICH_MESSAGES in uses else plain
            columns = dict.fromkeys(MESSAGE_COLUMNS[self._name], pa.list_(message))
            columns |= {"label": pa.bool_()} if self._name == "labelled" else {}
            columns |= {n: t for n, t in ((TOOLS, text), (VARIABLES, json_type)) if n in uses}
            columns |= carried.columns() if carried else {}
            columns |= {"source": text, "file": text, "line": pa.int64()}
            return pa.schema(columns, parquet_metadata(recipe))

        size = super().content(recipe).record_bytes
        return _MessageContent(size, schema=schema(pa.json_()), storage=schema(text))

    def read_back(self, folder: Location, info: DatasetInfo, shard: int) -> Iterator[int]:
        return (sum_of_hashes([_canonical(row)]) for row in _rows(folder, shard))

    def contents(self, info: DatasetInfo) -> str:
        return counted(info.sequences, SAMPLE_NOUNS[self._name])

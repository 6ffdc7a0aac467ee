"""Takes some fields from each record of one input file.

The result is a series of Arrow IPC streams, each after its size as a uint64. A stream holds one
block of records, in the types that its values have, with their lines as the first column.
"""

import base64
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from dataprep_assets.corpus.jobs import Output
from dataprep_assets.corpus.reader import Reading
from dataprep_assets.corpus.records import Block

SUFFIX = "fields"
SIZE_BYTES = 8
_MOST_NAMES = 100
_SAMPLED_RECORDS = 8


@dataclass(frozen=True)
class FieldSummary:
    schema: str
    """The types of the fields in the whole file, as an Arrow schema in Base64."""
    found: list[str]
    """The names of the fields in a sample of the records, for messages."""
    examples: dict[str, str]
    """For each field that has one, a text that spells no number."""
    inexact: list[str] = field(default_factory=list)
    """The fields with a cell that a number would spell otherwise, such as 3.10 or +49."""

    @property
    def types(self) -> dict[str, Any]:
        import pyarrow as pa

        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(self.schema)))
        return dict(zip(schema.names, schema.types, strict=True))


@dataclass(frozen=True)
class _Taken:
    stream: bytes
    summary: FieldSummary


@dataclass(frozen=True)
class FieldJob:
    text_fields: Sequence[str]
    names: Sequence[str]

    @property
    def reading(self) -> Reading:
        return Reading(self.text_fields, self.names, exact=True, skips_text=True)

    def convert(self, block: Block, first: bool) -> _Taken:
        import pyarrow as pa

        from dataprep_assets.fields import values

        # A bad record is in no dataset, and its corpus's tokens report it.
        block.rejects.clear()
        arrays, types, examples = [pa.array(block.lines, pa.int64())], {}, {}
        inexact = []
        declared = {name: one.type for name, one in _leaves(block.schema or ())}
        for name in self.names:
            column = [values.value_at(record, name) for record in block.records]
            if block.untyped:
                arrays.append(values.text_array(cell or None for cell in column))
                types[name] = values.spelled_type(column)
                inexact += [name] if any(map(values.is_respelled, column)) else []
            else:
                arrays.append(values.typed_array(column, declared.get(name)))
                types[name] = arrays[-1].type if arrays[-1].null_count < len(column) else pa.null()
            for text in islice(filter(values.is_plain_text, column), 1):
                examples[name] = text[:30].encode(errors="replace").decode()
        batch, sink = pa.record_batch(arrays, ["", *self.names]), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        sample = block.records[:_SAMPLED_RECORDS]
        found = [*(name for record in sample for name in _names_in(record)), *declared]
        summary = replace(_summary(types, found, examples), inexact=inexact)
        return _Taken(sink.getvalue().to_pybytes(), summary)

    def write(self, converted: Iterator[_Taken], output: Output) -> FieldSummary:
        import pyarrow as pa

        whole = _summary(dict.fromkeys(self.names, pa.null()), [], {})
        with output(SUFFIX).create() as stream:
            for block in converted:
                stream.write(len(block.stream).to_bytes(SIZE_BYTES, "little") + block.stream)
                whole = merged([whole, block.summary])
        return whole


def merged(summaries: Sequence[FieldSummary]) -> FieldSummary:
    """Return the summary of several blocks or files together."""
    from dataprep_assets.fields.values import common_type

    each = [one.types for one in {one.schema: one for one in summaries}.values()]
    names = dict.fromkeys(name for types in each for name in types)
    whole = _summary(
        {name: common_type(types[name] for types in each if name in types) for name in names},
        [name for one in summaries for name in one.found],
        {name: text for one in reversed(summaries) for name, text in one.examples.items()},
    )
    return replace(whole, inexact=sorted({name for one in summaries for name in one.inexact}))


def _summary(types: Mapping[str, Any], found: list[str], examples: dict[str, str]) -> FieldSummary:
    import pyarrow as pa

    schema = base64.b64encode(pa.schema(types).serialize()).decode()
    return FieldSummary(schema, list(dict.fromkeys(found))[:_MOST_NAMES], examples)


def _leaves(fields: Any) -> Iterator[tuple[str, Any]]:
    """Yield the fields of an Arrow schema by their dotted paths, entering structs."""
    for one in fields:
        for leaf in one.flatten():
            yield from [(leaf.name, leaf)] if leaf.name == one.name else _leaves([leaf])


def _names_in(record: dict[str, Any], depth: int = 3) -> Iterator[str]:
    for key, value in islice(record.items(), _MOST_NAMES):
        name = str(key)[:60].encode(errors="replace").decode()
        inner = list(_names_in(value, depth - 1)) if depth and isinstance(value, dict) else []
        yield from [f"{name}.{one}" for one in inner] or [name]

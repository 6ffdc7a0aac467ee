"""Takes some fields from each record of one input file.

The result has the column `line`, and one for each field. JSON and CSV declare no types, so a
column's type is known only when the whole file has been read.
"""

import base64
import pickle
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from dataprep_assets.corpus.documents.names import key_of_field, value_at
from dataprep_assets.corpus.formats.reader import Reading
from dataprep_assets.corpus.passes.jobs import Output
from dataprep_assets.corpus.records import Block
from dataprep_assets.storage.columns import LINE, in_groups, write_parquet

SUFFIX = "parquet"
_MAX_NAMES = 100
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
    """The fields with a cell that would change if it became a number, such as 3.10 or +49."""
    wide: list[str] = field(default_factory=list)
    """The fields with a whole number that a float would round."""
    no_numbers: dict[str, tuple[int, str]] = field(default_factory=dict)
    """For each field that has one, the line and the text of its first value that is no number."""

    @property
    def types(self) -> dict[str, Any]:
        import pyarrow as pa

        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(self.schema)))
        return dict(zip(schema.names, schema.types, strict=True))

    @property
    def lossless_types(self) -> dict[str, Any]:
        """Return the types, with text where fractions stand beside whole numbers of many digits."""
        import pyarrow as pa

        mixed = (name for name in self.wide if pa.types.is_floating(self.types[name]))
        return self.types | dict.fromkeys(mixed, pa.string())


@dataclass(frozen=True)
class _Taken:
    arrays: list[Any]
    """The lines, and then each field in the type that its values have in this block."""
    summary: FieldSummary


@dataclass(frozen=True)
class FieldJob:
    text_fields: Sequence[str] | None
    """This is None for an instruct set, whose records are read whole."""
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
        inexact, wide, no_numbers = [], [], dict[str, tuple[int, str]]()
        declared = {name: leaf.type for name, leaf in _leaves(block.schema or ())}
        for name in self.names:
            key = key_of_field(name, block.records[0]) if block.untyped and block.records else name
            column = [value_at(record, key) for record in block.records]
            if block.untyped:
                arrays.append(values.text_array(cell or None for cell in column))
                types[name] = values.spelled_type(column)
                inexact += [name] if any(map(values.is_respelled, column)) else []
            else:
                arrays.append(values.typed_array(column, declared.get(name)))
                types[name] = arrays[-1].type if arrays[-1].null_count < len(column) else pa.null()
                if types[name] == pa.float64() and int in set(map(type, column)):
                    # If another block makes the field a text, 10 must not have become 10.0.
                    arrays[-1] = values.text_array(column)
            for text in islice(filter(values.is_plain_text, column), 1):
                examples[name] = _shortened(text)
            if types[name] == pa.string():
                misfits = (pair for pair in enumerate(column) if values.is_no_number(pair[1]))
                for at, text in islice(misfits, 1):
                    no_numbers[name] = block.lines[at], _shortened(text)
            elif any(map(values.is_too_wide_for_float, column)):
                wide.append(name)
        sample = block.records[:_SAMPLED_RECORDS]
        present = [*(name for record in sample for name in _names_in(record)), *declared]
        summary = replace(
            _summary(types, present, examples), inexact=inexact, wide=wide, no_numbers=no_numbers
        )
        return _Taken(arrays, summary)

    def write(self, converted: Iterator[_Taken], output: Output) -> FieldSummary:
        import pyarrow as pa

        from dataprep_assets.fields.values import as_type, storage_type

        whole, blocks = _summary(dict.fromkeys(self.names, pa.null()), [], {}), 0
        seen: list[set[Any]] = [set() for _ in self.names]
        with tempfile.SpooledTemporaryFile(4 << 20) as spool:
            for block in converted:
                pickle.dump(block.arrays, spool)
                whole, blocks = merged([whole, block.summary]), blocks + 1
                for types, array in zip(seen, block.arrays[1:], strict=True):
                    types.add(array.type)
            types_to_store = [pa.int64(), *map(storage_type, seen)]
            names = [LINE, *map(column_of, self.names)]
            spool.seek(0)
            columns = (map(as_type, pickle.load(spool), types_to_store) for _ in range(blocks))
            write_parquet(output(SUFFIX), in_groups(pa.table([*c], names) for c in columns))
        return whole


def column_of(name: str) -> str:
    """Return the name of a field's column. A record may have a field `line` of its own."""
    return f"field {name}"


def merged(summaries: Sequence[FieldSummary]) -> FieldSummary:
    """Return the summary of several blocks or files together."""
    from dataprep_assets.fields.values import common_type

    each = [
        summary.types for summary in {summary.schema: summary for summary in summaries}.values()
    ]
    names = dict.fromkeys(name for types in each for name in types)
    whole = _summary(
        {name: common_type(types[name] for types in each if name in types) for name in names},
        [name for summary in summaries for name in summary.found],
        {name: text for summary in reversed(summaries) for name, text in summary.examples.items()},
    )
    return replace(
        whole,
        inexact=sorted({name for summary in summaries for name in summary.inexact}),
        wide=sorted({name for summary in summaries for name in summary.wide}),
        no_numbers={
            n: first for summary in reversed(summaries) for n, first in summary.no_numbers.items()
        },
    )


def _shortened(text: str) -> str:
    return text[:30].encode(errors="replace").decode()


def _summary(types: Mapping[str, Any], found: list[str], examples: dict[str, str]) -> FieldSummary:
    import pyarrow as pa

    schema = base64.b64encode(pa.schema(types).serialize()).decode()
    return FieldSummary(schema, list(dict.fromkeys(found))[:_MAX_NAMES], examples)


def _leaves(fields: Any) -> Iterator[tuple[str, Any]]:
    """Yield the fields of an Arrow schema by their dotted paths, entering structs."""
    for column in fields:
        for leaf in column.flatten():
            if leaf.name == column.name:
                yield leaf.name, leaf
            else:
                yield from _leaves([leaf])


def _names_in(record: dict[str, Any], depth: int = 3) -> Iterator[str]:
    for key, value in islice(record.items(), _MAX_NAMES):
        name = str(key)[:60].encode(errors="replace").decode()
        inner = list(_names_in(value, depth - 1)) if depth and isinstance(value, dict) else []
        yield from [f"{name}.{child}" for child in inner] or [name]

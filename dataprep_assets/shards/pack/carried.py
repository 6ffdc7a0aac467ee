"""`fields`: carries fields of the records on into a format of documents or of messages."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from dataprep_assets.corpus.documents.text import Transform
from dataprep_assets.errors import RefusedError
from dataprep_assets.fields.field_file import FieldFile, missing_field, nested
from dataprep_assets.fields.job import FieldSummary, merged


@dataclass(frozen=True)
class Carried:
    """The fields to carry. Each has one type in the whole dataset, as readers of JSONL need."""

    names: Mapping[str, str]
    """The record's field for each name in a line."""
    summary: FieldSummary

    @classmethod
    def of(cls, setting: str, names: Mapping[str, str], files: Sequence[FieldFile]) -> "Carried":
        summary = merged([file.summary for file in files])
        if problem := missing_field(summary, list(names.values())):
            raise RefusedError(f"{setting}: {problem}")
        return cls(names, summary)

    @property
    def types(self) -> dict[str, Any]:
        import pyarrow as pa

        types = self.summary.lossless_types | dict.fromkeys(self.summary.inexact, pa.string())
        return {field: types[field] for field in self.names.values()}

    @property
    def has_text(self) -> bool:
        import pyarrow as pa

        return not all(map(pa.types.is_primitive, self.types.values()))

    def require_plain_keys(self, setting: str, transform: Transform) -> None:
        """Raise if a key holds what cleaning removes. Stand-ins would make several keys one."""
        for field, kind in self.types.items():
            if any(transform.without_pii(key) != key for key in _keys_in(kind)):
                raise RefusedError(
                    f"{setting}: {field} has an address as a key, or a secret, which cleaning "
                    "cannot replace. Leave it out, or name the fields below it that you need."
                )

    def identity(self) -> list[tuple[str, str, str]]:
        return [(name, field, str(self.types[field])) for name, field in self.names.items()]

    def values(self, file: FieldFile, lines: NDArray[Any]) -> Iterator[dict[str, Any]]:
        """Yield the fields of the document at each line, or {} if none are stored for it."""
        done = 0
        for places, run in file.runs(lines, self.types):
            for place, row in zip(places.tolist(), self._table(run).to_pylist(), strict=True):
                yield from [{}] * (place - done)
                yield row
                done = place + 1
        yield from [{}] * (len(lines) - done)

    def features(self) -> dict[str, str]:
        """Return each field's type as Hugging Face's datasets spells it."""
        return {name: _feature(kind) for name, kind in self.columns().items()}

    def columns(self) -> dict[str, Any]:
        """Return the Arrow type of each top-level field, as it is after a trip through JSON."""
        import pyarrow as pa

        empty = {field: pa.nulls(0, kind) for field, kind in self.types.items()}
        return {field.name: _json_type(field.type) for field in self._table(empty).schema}

    def _table(self, columns: Any) -> Any:
        import pyarrow as pa

        by_path = {tuple(name.split(".")): columns[field] for name, field in self.names.items()}
        return pa.table(nested(by_path))


def as_json(value: Any) -> str:
    """Spell a value for which JSON has no type."""
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _keys_in(kind: Any) -> Iterator[str]:
    for inner in map(kind.field, range(kind.num_fields)):
        yield inner.name
        yield from _keys_in(inner.type)


def _json_type(kind: Any) -> Any:
    import pyarrow as pa

    if pa.types.is_struct(kind):
        return pa.struct({member.name: _json_type(member.type) for member in kind})
    if pa.types.is_list(kind):
        return pa.list_(_json_type(kind.value_type))
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_null(kind):
        return kind
    return pa.float64() if pa.types.is_floating(kind) else pa.string()


def _feature(kind: Any) -> str:
    from pyarrow import types

    if types.is_struct(kind):
        return f"{{{', '.join(f'{member.name!r}: {_feature(member.type)}' for member in kind)}}}"
    if types.is_list(kind):
        return f"[{_feature(kind.value_type)}]"
    return f'Value("{"float64" if types.is_floating(kind) else kind}")'

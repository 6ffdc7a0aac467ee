"""The cache file with the counts of one input file's documents.

It is a series of zstd frames, each after its size as a uint64. A frame holds a block of documents
as a MessagePack map. Its values are lists of strings, or arrays as their type and their bytes.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import zstandard
from numpy.typing import NDArray

from dataprep_assets.clean.signals.values import Counts, Signals
from dataprep_assets.clean.thresholds import Rule, rules_of
from dataprep_assets.errors import RefusedError
from dataprep_assets.project.cleaning import CleanSettings
from dataprep_assets.storage.checksums import CheckedFile
from dataprep_assets.storage.line_blocks import ByteRange, block_of, ranges_for

SUFFIX = "signals"
_SIZE_BYTES, _RUN_BYTES = 8, 8 << 20


def frame_of(counts: Counts) -> bytes:
    def packed(array: NDArray[Any]) -> Any:
        if array.dtype.kind == "O":
            return array.tolist()
        # A count is below 2³¹, except that of overlapping n-grams in a very large document.
        is_small = array.dtype.kind == "i" and array.max(initial=0) < 1 << 31
        narrow = array.astype(np.int32) if is_small else array
        return {"type": narrow.dtype.str, "data": narrow.tobytes()}

    data = zstandard.compress(msgspec.msgpack.encode({n: packed(a) for n, a in counts.items()}), 1)
    return len(data).to_bytes(_SIZE_BYTES, "little") + data


def _unpacked(value: Any) -> NDArray[Any]:
    is_array = isinstance(value, dict)
    return np.frombuffer(value["data"], value["type"]) if is_array else np.array(value, object)


class Run:
    """The signals of those of a token file's documents that lie at `places` in its table."""

    def __init__(self, signals: Signals, rows: NDArray[np.intp], places: slice) -> None:
        self._signals, self._rows, self.places = signals, rows, places
        self._known: dict[str, NDArray[Any]] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self._known:
            self._known[name] = self._signals[name][self._rows]
        return self._known[name]


@dataclass(frozen=True)
class SignalFile:
    """A file's counts, with the settings to judge them by."""

    name: str
    file: CheckedFile | ByteRange
    settings: CleanSettings
    function_reasons: Sequence[str]
    hidden_fields: Sequence[str]
    sums: Mapping[str, int]

    @cached_property
    def rules(self) -> list[Rule]:
        return rules_of(self.settings, self.function_reasons)

    def runs(self, table: NDArray[Any]) -> Iterator[Run]:
        """Yield the signals of some adjacent rows of a token file's table, some at a time."""
        lines, done = table["line"].astype(np.uint64), 0
        for counts in self._counts():
            places = slice(done, done := int(lines.searchsorted(counts["line"][-1], "right")))
            if len(lines) and not done:
                continue
            # A record that the tokenizer rejected has signals, and is no document.
            rows = counts["line"].searchsorted(lines[places])
            hashes = np.ascontiguousarray(table["text_hash"][places]).view("<u8")[::2]
            if len(other := np.flatnonzero(counts["text_hash"][rows] != hashes)):
                raise self._unsteady(int(lines[places][other[0]]))
            yield Run(Signals(counts, self.settings.short_line_length), rows, places)
            if done == len(lines):
                return
        if done < len(lines):
            raise self._unsteady(int(lines[done]))

    def columns(self, table: NDArray[Any], names: Sequence[str]) -> dict[str, Any]:
        """Return some signals of a token file's documents as Arrow arrays, with null for NaN."""
        import pyarrow as pa

        parts = [[run[name] for name in names] for run in self.runs(table)] if names else []
        return {
            name: pa.array(np.concatenate([part[n] for part in parts]), from_pandas=True)
            if parts and len(table)
            else pa.nulls(0)
            for n, name in enumerate(names)
        }

    def split(self, lines: Sequence[range]) -> list["SignalFile"]:
        """Return a view for each range of lines, which reads only the frames with these."""
        blocks = (
            block_of(size, _unpacked(msgspec.msgpack.decode(data)["line"]))
            for size, data in self._frames()
        )
        return [replace(self, file=one) for one in ranges_for(self.file.location, blocks, lines)]

    def _frames(self) -> Iterator[tuple[int, bytes]]:
        """Yield each frame's size in the file, and its content."""
        with self.file.open() as stream:
            while size := int.from_bytes(stream.read(_SIZE_BYTES), "little"):
                yield _SIZE_BYTES + size, zstandard.decompress(stream.read(size))

    def _counts(self) -> Iterator[Counts]:
        frames, held = list[dict[str, Any]](), 0
        for _, data in self._frames():
            frames.append(msgspec.msgpack.decode(data))
            if (held := held + len(data)) >= _RUN_BYTES:
                yield _joined(frames)
                frames, held = [], 0
        if frames:
            yield _joined(frames)

    def _unsteady(self, line: int) -> RefusedError:
        return RefusedError(
            f"{self.name}:{line}: the text that was measured is not the text that was tokenized. "
            "A function in clean.python must give the same result each time."
        )


def _joined(frames: Sequence[dict[str, Any]]) -> Counts:
    return {name: np.concatenate([_unpacked(one[name]) for one in frames]) for name in frames[0]}

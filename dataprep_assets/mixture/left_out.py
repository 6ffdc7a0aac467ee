"""Reads and writes left_out.bin, which gives the reason for each document that is left out.

The file starts with a line of JSON that names the reasons. A byte follows for each document, in
the order of the files and of their tables: 0 if the document is taken, or else its reason's
number, counted from 1.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.typing import NDArray

from dataprep_assets.storage.checksums import CheckedFile
from dataprep_assets.storage.location import Location
from dataprep_assets.storage.stored import FORMAT_VERSION


@dataclass(frozen=True)
class _Header:
    format_version: int
    reasons: list[tuple[str, str]]


def write_left_out(
    file: Location, reasons: Mapping[str, str], codes: Iterable[NDArray[np.uint8]]
) -> None:
    with file.create() as stream:
        stream.write(msgspec.json.encode(_Header(FORMAT_VERSION, list(reasons.items()))) + b"\n")
        stream.writelines(some.tobytes() for some in codes)


def reason_of(file: Location, document: int) -> tuple[str, str] | None:
    """Return the name and the label of a document's reason, or None if the document is taken."""
    with file.open() as stream:
        header = stream.readline()
    (code,) = file.read_range(len(header) + document, 1)
    return msgspec.json.decode(header, type=_Header).reasons[code - 1] if code else None


def documents_in(file: Location) -> int:
    with file.open() as stream:
        msgspec.json.decode(header := stream.readline(), type=_Header)
        return stream.seek(0, os.SEEK_END) - len(header)


def reasons_in(file: CheckedFile, ranges: Iterable[range]) -> Iterator[Sequence[str | None]]:
    """Yield the name of each document's reason, or None, for each range of documents."""
    with file.open() as stream:
        reasons = msgspec.json.decode(header := stream.readline(), type=_Header).reasons
        names = [None, *(name for name, _ in reasons)]
        for documents in ranges:
            stream.seek(len(header) + documents.start)
            yield [names[code] for code in stream.read(len(documents))]

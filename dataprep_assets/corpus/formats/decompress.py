"""Streams a file's bytes, decompressed, and refuses a file that is cut short or corrupt.

`zstandard`'s reader returns a truncated file's first part without an error, `bz2.open` and
`lzma.open` take a damaged later stream for trailing garbage, and pyarrow's reader has no xz and
refuses `zstd --long=31`. So the decompressors are driven here, stream by stream.
"""

import bz2
import lzma
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import BinaryIO, Protocol, cast

import zstandard
from isal import igzip, isal_zlib

from dataprep_assets.errors import RefusedError
from dataprep_assets.storage.inputs import Compression

CHUNK = 1 << 20

CORRUPT = (OSError, zstandard.ZstdError, lzma.LZMAError, cast(type[Exception], isal_zlib.error))


class _Decompressor(Protocol):
    @property
    def eof(self) -> bool: ...
    @property
    def needs_input(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: bytes, max_length: int) -> bytes: ...


class _ZstdFrame:
    """Gives zstandard's decompressor the interface of the standard library's, with `max_length`."""

    # zstandard has no output limit, and a byte can expand to 32 KB, so a step gives at most 64 MB.
    _STEP = 2048

    def __init__(self, context: zstandard.ZstdDecompressor) -> None:
        self._frame = context.decompressobj()
        self._pending = memoryview(b"")

    @property
    def eof(self) -> bool:
        return self._frame.eof

    @property
    def needs_input(self) -> bool:
        return not self._pending

    @property
    def unused_data(self) -> bytes:
        return self._frame.unused_data + self._pending

    def decompress(self, data: bytes, max_length: int) -> bytes:
        pending = memoryview(data) if data else self._pending
        pieces, size = [], 0
        while pending and size < max_length and not self._frame.eof:
            pieces.append(self._frame.decompress(pending[: self._STEP]))
            size += len(pieces[-1])
            pending = pending[self._STEP :]
        self._pending = pending
        return b"".join(pieces)


def is_bare_table(stream: BinaryIO) -> bool:
    """Return whether a stream starts as Parquet or Arrow does, and go back to its start.

    A name such as a.parquet.gzip often tells only how the columns inside are compressed.
    """
    start = stream.read(6)
    stream.seek(0)
    return start.startswith((b"PAR1", b"ARROW1", b"\xff\xff\xff\xff"))


def chunks(stream: BinaryIO, compression: Compression | None, size: int = CHUNK) -> Iterator[bytes]:
    """Yield the stream's decompressed bytes, in non-empty chunks of up to `size` bytes."""
    if compression is None:
        yield from iter(partial(stream.read, size), b"")
        return
    with refusing_damage(stream, compression):
        for chunk in _decompressed(stream, compression, size):
            yield from (chunk[start : start + size] for start in range(0, len(chunk), size))


@contextmanager
def refusing_damage(stream: BinaryIO, compression: Compression) -> Iterator[None]:
    """Turn a decompressor's errors into a refusal of the file."""
    try:
        yield
        if stream.tell() == 0:
            raise EOFError
    except EOFError:
        raise RefusedError(
            f"the {compression} data is truncated after {stream.tell():,} bytes. "
            "Copy or download the file again."
        ) from None
    except CORRUPT as error:
        raise RefusedError(
            f"the file is corrupt, or is not {compression} as its name says ({error})."
        ) from None


def _decompressed(stream: BinaryIO, compression: Compression, size: int) -> Iterator[bytes]:
    if compression == "gzip":
        return iter(partial(igzip.GzipFile(fileobj=stream, mode="rb").read, size), b"")
    if compression == "bz2":
        return _streams(stream, bz2.BZ2Decompressor, size)
    if compression == "xz":
        return _streams(stream, lzma.LZMADecompressor, size, padding=b"\0")
    # Files made with `zstd --long=31` need the largest window.
    context = zstandard.ZstdDecompressor(max_window_size=1 << 31)
    return _streams(stream, partial(_ZstdFrame, context), size)


def _streams(
    stream: BinaryIO, start: Callable[[], _Decompressor], size: int, padding: bytes = b""
) -> Iterator[bytes]:
    """Decompress concatenated streams in turn, skipping any `padding` between them."""
    data = stream.read(size // 4)
    # A download that failed may leave only zeros, which must not pass for an empty file.
    if padding and data.startswith(padding):
        raise OSError("it starts with zeros")
    while data := data or stream.read(size // 4):
        if not (data := data.lstrip(padding)):
            continue
        decompressor = start()
        yield decompressor.decompress(data, size)
        while not decompressor.eof:
            data = b""
            if decompressor.needs_input and not (data := stream.read(size // 4)):
                raise EOFError
            yield decompressor.decompress(data, size)
        data = decompressor.unused_data

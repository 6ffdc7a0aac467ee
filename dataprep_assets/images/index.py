"""Writes the index of an image-text tar, which has a SAMPLE row for each usable sample."""

import base64
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import xxhash

from dataprep_assets.corpus.formats.image_records import ImageSample
from dataprep_assets.corpus.formats.reader import Reading
from dataprep_assets.corpus.formats.tar_members import MEMBER, checksum
from dataprep_assets.corpus.passes.jobs import Output
from dataprep_assets.corpus.records import BadRecordError, Block

SAMPLE = np.dtype([("key", "<u8"), ("members", MEMBER, (3,))])
"""An index row: a hash of the sample's key, then where its image, .json and .txt members lie."""

_MAX_THUMBNAILS, _THUMBNAIL_PIXELS = 4, 96


@dataclass(frozen=True)
class Picture:
    jpeg: str
    """A JPEG thumbnail, in base 64."""
    caption: str


@dataclass(frozen=True)
class IndexedTar:
    samples: int
    pictures: list[Picture]


def row_of(sample: ImageSample, contents: Sequence[bytes] | None = None) -> bytes:
    """Return a sample's index row. Without the members' `contents`, its checksums are 0."""
    checksums = list(map(checksum, contents)) if contents else [0] * 3
    members = [
        (member.start, member.size, digest) if member else (0, 0, 0)
        for member, digest in zip(sample.members, checksums, strict=True)
    ]
    key = xxhash.xxh3_64_intdigest(sample.key.encode(errors="surrogateescape"))
    return np.array((key, members), SAMPLE).tobytes()


@dataclass(frozen=True)
class _IndexedBlock:
    rows: list[bytes]
    pictures: list[Picture]


class IndexJob:
    """The job that indexes a tar. It decodes every sample, so a loader never gets a bad one."""

    reading = Reading([])

    def convert(self, block: Block, first: bool) -> _IndexedBlock:
        from dataprep_assets.images.decode import captions_of, image_of

        checked = _IndexedBlock([], [])
        for number, record in zip(block.lines, block.records, strict=True):
            sample, contents = record["sample"], record["contents"]
            try:
                captions, image = captions_of(*contents[1:]), image_of(contents[0])
            except BadRecordError as error:
                block.reject(number, BadRecordError(f"{sample.key}: {error}"))
                continue
            checked.rows.append(row_of(sample, contents))
            if first and len(checked.pictures) < _MAX_THUMBNAILS:
                image.thumbnail((_THUMBNAIL_PIXELS, _THUMBNAIL_PIXELS))
                image.save(jpeg := io.BytesIO(), "JPEG")
                caption = captions[0][:200].encode(errors="backslashreplace").decode()
                encoded = base64.b64encode(jpeg.getvalue()).decode()
                checked.pictures.append(Picture(encoded, caption))
        return checked

    def write(self, converted: Iterator[_IndexedBlock], output: Output) -> IndexedTar:
        samples, pictures = 0, []
        with output("index").create() as stream:
            for block in converted:
                stream.writelines(block.rows)
                samples += len(block.rows)
                pictures += block.pictures
        return IndexedTar(samples, pictures)

"""The index of an image-text tar: a SAMPLE row for each usable sample, and nothing else."""

import base64
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import xxhash

from dataprep_assets.corpus.formats.image_records import ImageSample
from dataprep_assets.corpus.formats.tar_members import MEMBER, checksum
from dataprep_assets.corpus.jobs import Output, Reading
from dataprep_assets.corpus.records import BadRecordError, Block

SAMPLE = np.dtype([("key", "<u8"), ("members", MEMBER, (3,))])
"""A hash of the key, and then the image, the .json and the .txt."""

_PICTURES, _SIDE = 4, 96


@dataclass(frozen=True)
class Picture:
    jpeg: str
    """In base 64."""
    caption: str


@dataclass(frozen=True)
class IndexedTar:
    samples: int
    pictures: list[Picture]


def row_of(sample: ImageSample, contents: Sequence[bytes] | None = None) -> bytes:
    sums = list(map(checksum, contents)) if contents else [0] * 3
    members = [
        (one.start, one.size, total) if one else (0, 0, 0)
        for one, total in zip(sample.members, sums, strict=True)
    ]
    key = xxhash.xxh3_64_intdigest(sample.key.encode(errors="surrogateescape"))
    return np.array((key, members), SAMPLE).tobytes()


@dataclass(frozen=True)
class _Checked:
    rows: list[bytes]
    pictures: list[Picture]


class IndexJob:
    """Decodes every sample, so that a loader need meet no bad one."""

    reading = Reading([])

    def convert(self, block: Block, first: bool) -> _Checked:
        from dataprep_assets.images.decode import captions_of, image_of

        checked = _Checked([], [])
        for number, record in zip(block.lines, block.records, strict=True):
            sample, contents = record["sample"], record["contents"]
            try:
                captions, image = captions_of(*contents[1:]), image_of(contents[0])
            except BadRecordError as error:
                block.reject(number, BadRecordError(f"{sample.key}: {error}"))
                continue
            checked.rows.append(row_of(sample, contents))
            if first and len(checked.pictures) < _PICTURES:
                image.thumbnail((_SIDE, _SIDE))
                image.save(jpeg := io.BytesIO(), "JPEG")
                caption = captions[0][:200].encode(errors="backslashreplace").decode()
                checked.pictures.append(
                    Picture(base64.b64encode(jpeg.getvalue()).decode(), caption)
                )
        return checked

    def write(self, converted: Iterator[_Checked], output: Output) -> IndexedTar:
        samples, pictures = 0, []
        with output("index").create() as stream:
            for block in converted:
                stream.writelines(block.rows)
                samples += len(block.rows)
                pictures += block.pictures
        return IndexedTar(samples, pictures)

"""Reads the samples of an image-text tar. A sample's members differ only in their suffix."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO

from dataprep_assets.corpus.formats.framing import MAX_RECORD_BYTES
from dataprep_assets.corpus.formats.tar_members import Member, scan
from dataprep_assets.corpus.records import TOO_LARGE, BadRecordError, Block, LazyBlock
from dataprep_assets.errors import RefusedError

_IMAGE_SUFFIXES = (".jpeg", ".jpg", ".png", ".webp")
_SAMPLES_PER_BLOCK = 64


@dataclass(frozen=True)
class ImageSample:
    key: str
    image: Member | None
    json: Member | None
    txt: Member | None

    @property
    def members(self) -> tuple[Member | None, ...]:
        return self.image, self.json, self.txt

    @property
    def fault(self) -> str | None:
        """Return why the sample cannot be used, as far as the tar's headers show."""
        if not self.image:
            return f"{self.key} has no image"
        if not self.json and not self.txt:
            return f"{self.key} has no .json or .txt"
        if any(one and one.size > MAX_RECORD_BYTES for one in self.members):
            return f"{self.key}: {TOO_LARGE}"
        return None


def samples_of(members: list[Member]) -> list[ImageSample]:
    """Group members, which need not be adjacent, into samples ordered by their first member."""
    groups: list[tuple[str, dict[str, Member]]] = []
    latest: dict[str, dict[str, Member]] = {}
    for member in members:
        key, suffix = posixpath.splitext(member.name)
        if (suffix := suffix.lower()) in (*_IMAGE_SUFFIXES, ".json", ".txt"):
            # Tars that were joined may use a key twice.
            if key not in latest or suffix in latest[key]:
                latest[key] = {}
                groups.append((key, latest[key]))
            latest[key][suffix] = member
    samples = []
    for key, by_suffix in groups:
        image = next(filter(None, map(by_suffix.get, _IMAGE_SUFFIXES)), None)
        samples.append(ImageSample(key, image, by_suffix.get(".json"), by_suffix.get(".txt")))
    # 0001.mask.png is an extra file of the sample 0001, not a sample of its own.
    whole = {sample.key for sample in samples if not sample.fault}
    return [sample for sample in samples if whole.isdisjoint(_stems(sample.key))]


def _stems(key: str) -> Iterator[str]:
    while (shorter := posixpath.splitext(key)[0]) != key:
        yield (key := shorter)


def image_blocks(stream: BinaryIO) -> Iterator[LazyBlock]:
    """Yield a tar's blocks. Each record holds a `sample` and the `contents` of its members."""
    scanned = scan(stream)
    if scanned.damage:
        raise RefusedError(f"{scanned.damage}. Copy or download it again.")
    samples = samples_of(scanned.members)
    for start in range(0, len(samples), _SAMPLES_PER_BLOCK):
        yield partial(_block, stream, samples[start : start + _SAMPLES_PER_BLOCK], start + 1)


def _block(stream: BinaryIO, samples: list[ImageSample], first: int) -> Block:
    block, contents = Block(), {}
    members = [one for sample in samples if not sample.fault for one in sample.members if one]
    for member in sorted(members, key=lambda one: one.start):
        stream.seek(member.start)
        contents[member] = stream.read(member.size)
    for number, sample in enumerate(samples, first):
        if sample.fault:
            block.reject(number, BadRecordError(sample.fault))
        else:
            data = [contents[one] if one else b"" for one in sample.members]
            block.add(number, {"sample": sample, "contents": data})
    return block

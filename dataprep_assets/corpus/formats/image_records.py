"""Groups the members of an image-text tar into samples, and reads them."""

import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO

from dataprep_assets.corpus.formats.framing import MAX_RECORD_BYTES
from dataprep_assets.corpus.formats.tar_members import Member, scan
from dataprep_assets.corpus.records import TOO_LARGE, BadRecordError, Block, LazyBlock
from dataprep_assets.errors import RefusedError

_IMAGE_SUFFIXES = (".jpeg", ".jpg", ".png", ".webp")
_SUFFIXES = (*_IMAGE_SUFFIXES, ".json", ".txt")
_ANNOTATION = re.compile(
    r"\.(mask|seg|segmentation|depth|normal|edge|alpha|thumb|thumbnail)s?[-_]?\d*", re.IGNORECASE
)
_COMPRESSED = (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"BZh", b"\xfd7zXZ", b"\x04\x22\x4d\x18")
"""The magic numbers of gzip, zstd, bzip2, xz and lz4."""
_SAMPLES_PER_BLOCK = 64

UNPACK = "it is compressed, so its samples cannot be read in place. Unpack it to a plain .tar"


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
        if any(member and member.size > MAX_RECORD_BYTES for member in self.members):
            return f"{self.key}: {TOO_LARGE}"
        return None


def samples_of(members: list[Member]) -> list[ImageSample]:
    """Group members, which need not be adjacent, into samples ordered by their first member."""
    used = [member for member in members if _suffix(member) in _SUFFIXES]
    groups = _grouped(used, usual_key)
    pair_keys = {usual_key(group[0]) for group in groups if _is_pair(group)}
    numbered = {stem for stem, last in map(posixpath.splitext, pair_keys) if last[1:].isdecimal()}
    groups = [group for group in groups if not _belongs_to_pair(group, pair_keys, numbered)]
    named = [(usual_key(group[0]), group) for group in groups]
    # If the names of complete pairs contain dots, only the last dot starts the extension.
    taken = pair_keys | {stem for key in pair_keys for stem in stems_of(key)}
    for key_of in (_key_before_fields, _webdataset_key):
        named = _join_fields(named, key_of, taken)
    order = {member: number for number, member in enumerate(used)}
    named.sort(key=lambda sample: order[sample[1][0]])
    return [_sample(key, group) for key, group in named]


def _suffix(member: Member) -> str:
    return posixpath.splitext(member.name)[1].lower()


def usual_key(member: Member) -> str:
    return posixpath.splitext(member.name)[0]


def _key_before_fields(member: Member) -> str:
    """Return a name up to its last numeric part, such as 22.05 for 22.05.input.jpg."""
    stems = [usual_key(member), *stems_of(usual_key(member))]
    return next((stem for stem in stems if posixpath.splitext(stem)[1][1:2].isdecimal()), stems[-1])


def _webdataset_key(member: Member) -> str:
    return [usual_key(member), *stems_of(usual_key(member))][-1]


def _grouped(members: list[Member], key_of: Callable[[Member], str]) -> list[list[Member]]:
    """Group members by a key. Tars that were joined may use a name twice, for another sample."""
    groups: list[dict[tuple[str, str], Member]] = []
    latest: dict[str, dict[tuple[str, str], Member]] = {}
    for member in members:
        key, name = key_of(member), (usual_key(member), _suffix(member))
        if key not in latest or name in latest[key]:
            latest[key] = {}
            groups.append(latest[key])
        latest[key][name] = member
    return [list(group.values()) for group in groups]


def _is_pair(group: list[Member]) -> bool:
    return {_suffix(member) in _IMAGE_SUFFIXES for member in group} == {True, False}


def _is_annotation(key: str) -> bool:
    return bool(_ANNOTATION.fullmatch(posixpath.splitext(key)[1]))


def _belongs_to_pair(group: list[Member], pair_keys: set[str], numbered: set[str]) -> bool:
    """Return whether a group holds extra files of a complete pair, as 0001.mask.png for 0001."""
    key = usual_key(group[0])
    if pair_keys.isdisjoint(stems_of(key)):
        return False
    if _is_pair(group):
        return _is_annotation(key)
    # Beside the pairs 22 and 22.05, a lone 22.06.jpg is a sample that has lost its caption.
    stem, last = posixpath.splitext(key)
    return not (stem in numbered and last[1:].isdecimal())


def _join_fields(
    named: list[tuple[str, list[Member]]], key_of: Callable[[Member], str], taken: set[str]
) -> list[tuple[str, list[Member]]]:
    """Join the unpaired groups that are the fields of one sample, unless its key is `taken`."""
    loose = [member for _, group in named if not _is_pair(group) for member in group]
    joined, used = [], set[Member]()
    for group in _grouped(sorted(loose, key=lambda member: member.start), key_of):
        if (key := key_of(group[0])) not in taken and (pair := _only_pair(group)):
            joined.append((key, pair))
            used.update(group)
    left = ((key, [member for member in group if member not in used]) for key, group in named)
    return [*((key, group) for key, group in left if group), *joined]


def _only_pair(fields: list[Member]) -> list[Member] | None:
    """Return the image and the captions among a sample's fields, or None if they are ambiguous."""
    pair = [member for member in fields if not _is_annotation(usual_key(member))]
    roles = ["image" if _suffix(member) in _IMAGE_SUFFIXES else _suffix(member) for member in pair]
    # 22.05.jpg and 22.06.txt are halves of two samples.
    numbers = set(map(_key_before_fields, pair)) - set(map(_webdataset_key, pair))
    is_clear = len(set(roles)) == len(roles) and len(numbers) < 2
    return pair if is_clear and _is_pair(pair) else None


def _sample(key: str, group: list[Member]) -> ImageSample:
    by_suffix = {_suffix(member): member for member in group}
    image = next(filter(None, map(by_suffix.get, _IMAGE_SUFFIXES)), None)
    return ImageSample(key, image, by_suffix.get(".json"), by_suffix.get(".txt"))


def stems_of(key: str) -> Iterator[str]:
    while (shorter := posixpath.splitext(key)[0]) != key:
        yield (key := shorter)


def is_compressed(stream: BinaryIO) -> bool:
    stream.seek(0)
    return stream.read(8).startswith(_COMPRESSED)


def image_blocks(stream: BinaryIO) -> Iterator[LazyBlock]:
    """Yield a tar's blocks. Each record holds a `sample` and the `contents` of its members."""
    scanned = scan(stream)
    if scanned.damage and is_compressed(stream):
        raise RefusedError(f"{UNPACK}.")
    if scanned.damage:
        raise RefusedError(f"{scanned.damage}. Copy or download it again.")
    samples = samples_of(scanned.members)
    for start in range(0, len(samples), _SAMPLES_PER_BLOCK):
        yield partial(_block, stream, samples[start : start + _SAMPLES_PER_BLOCK], start + 1)


def _block(stream: BinaryIO, samples: list[ImageSample], first: int) -> Block:
    block, contents = Block(), {}
    members = [
        member for sample in samples if not sample.fault for member in sample.members if member
    ]
    for member in sorted(members, key=lambda member: member.start):
        stream.seek(member.start)
        contents[member] = stream.read(member.size)
    for number, sample in enumerate(samples, first):
        if sample.fault:
            block.reject(number, BadRecordError(sample.fault))
        else:
            data = [contents[member] if member else b"" for member in sample.members]
            block.add(number, {"sample": sample, "contents": data})
    return block

"""Finds the tars that globs, folders and brace ranges name."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from braceexpand import braceexpand

from dataprep_assets.corpus.listing.exclusion import Exclusion
from dataprep_assets.corpus.listing.files import input_files
from dataprep_assets.corpus.listing.patterns import Expansion, expand
from dataprep_assets.corpus.listing.splits import other_splits, splits_note
from dataprep_assets.errors import DataprepError, without_secrets
from dataprep_assets.report.wording import counted, some_of
from dataprep_assets.storage.credentials import hidden
from dataprep_assets.storage.inputs import Format, InputFile, Listing
from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.location import Location, Stat

MAX_NAMES = 2_000_000

_PACKED_SUFFIXES = (
    *(
        f".tar.{codec}"
        for codec in ("gz", "gzip", "zst", "zstd", "bz2", "xz", "lz4", "lz", "lzma", "br", "Z")
    ),
    *(".tgz", ".tzst", ".tbz", ".tbz2", ".txz"),
)


@dataclass(frozen=True)
class Tars:
    files: list[InputFile]
    missing: list[str]
    packed: list[str]
    """The compressed tars that the patterns name, and that have no plain tar beside them."""
    packed_beside: list[str]
    """The compressed tars that lie beside a pattern's matches, and that no pattern names."""
    other_splits: list[str]


@dataclass
class _TarLister:
    """Gathers the tars of several patterns."""

    base: str
    matched: dict[Location, Stat] = field(default_factory=dict)
    prefixes: list[Location] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    packed: set[Location] = field(default_factory=set)
    packed_beside: set[Location] = field(default_factory=set)
    other_splits: set[Location] = field(default_factory=set)

    def add(self, pattern: str) -> None:
        names = _expand_braces(pattern)
        if names != [pattern] and pattern.endswith(".tar") and not re.search(r"[*?]", pattern):
            self._add_range(pattern, names)
        else:
            for name in names:
                self._add_glob(name)

    def _add_range(self, pattern: str, names: list[str]) -> None:
        """Add the names of a brace range. Their folder is listed once, to save a request each."""
        folder = pattern[: pattern.rfind("/", 0, pattern.index("{")) + 1]
        self.prefixes.append(prefix := locate(folder or ".", self.base))
        present = prefix.walk(pattern.count("/", len(folder)) + 2)
        has_packed = any(path.endswith(_PACKED_SUFFIXES) for path in present)
        for name in (name.removeprefix(folder) for name in names):
            if path := next(filter(present.get, _candidates(name)), None):
                self.matched[prefix / path] = present[path]
            elif has_packed and (path := next(filter(present.get, _packed_forms(name)), None)):
                self.packed.add(prefix / path)
            elif not _in_another_folder(name):
                self.missing.append((prefix / name).shown())

    def _add_glob(self, pattern: str) -> None:
        expanded = expand(pattern, self.base)
        if not expanded.matches and pattern.endswith(".tar"):
            expanded = _packed_instead(pattern, self.base)
        prefix = expanded.prefix
        visible = [path for path in expanded.matches if path not in expanded.hidden]
        packed = _packed_among(visible, prefix)
        self.packed |= packed
        self.packed_beside |= _packed_among(expanded.beside, prefix)
        if paths := [path for path in visible if path.endswith(".tar")]:
            held_out = other_splits(paths)
            self.matched |= {prefix / p: expanded.matches[p] for p in paths if p not in held_out}
            self.other_splits |= {prefix / path for path in held_out}
            self.prefixes.append(prefix)
        elif not packed:
            self.missing.append(pattern)

    def tars(self) -> Tars:
        kind = Format("tar")
        files = {tar: (stat, kind) for tar, stat in self.matched.items()}
        return Tars(
            input_files(files, self.prefixes),
            self.missing,
            self._without_plain_copy(self.packed),
            self._without_plain_copy(self.packed_beside - self.packed),
            [tar.shown() for tar in self.other_splits if tar not in self.matched],
        )

    def _without_plain_copy(self, packed: set[Location]) -> list[str]:
        return sorted(tar.shown() for tar in packed if _unpacked(tar) not in self.matched)


def find_tars(patterns: Sequence[str], base: str, allow_packed: bool = False) -> Tars:
    """Return the tars that the patterns match, and the missing names. "::" joins patterns.

    A compressed tar is an error. With `allow_packed`, the caller reports such tars instead.
    """
    lister, joined = _TarLister(base), "::".join(patterns)
    for pattern in (part for text in patterns for part in text.split("::")):
        lister.add(hidden(pattern))
    tars = lister.tars()
    if tars.packed and not (tars.files and allow_packed):
        raise DataprepError(f"{unpack_note(tars.packed)}.")
    if not tars.files:
        raise DataprepError(f'"{without_secrets(joined)[:300]}" matches no .tar file.')
    return tars


def list_tars(patterns: Sequence[str], base: str, exclude: Sequence[str] | None = None) -> Listing:
    """List the tars of an image-text set, with a note on those that are missing."""
    tars = find_tars(patterns, base, allow_packed=True)
    notes = []
    if tars.missing:
        notes.append(f"{counted(len(tars.missing), 'tar')} missing: {some_of(tars.missing)}")
    notes += splits_note(tars.other_splits)
    if packed := tars.packed + tars.packed_beside:
        notes.append(f"left out: {unpack_note(packed)}")
    return Exclusion(exclude, base).applied_to(Listing(tars.files, notes=notes))


def unpack_note(names: list[str]) -> str:
    return (
        f"{counted(len(names), 'compressed tar')} ({some_of(names)}). Samples are read in place, "
        "so unpack each to a plain .tar"
    )


def _packed_among(paths: Iterable[str], prefix: Location) -> set[Location]:
    packed = (prefix / path for path in paths if path.endswith(_PACKED_SUFFIXES))
    return {file for file in packed if not file.name.startswith(".")}


def _packed_instead(pattern: str, base: str) -> Expansion:
    """List the compressed tars that a pattern would match if they were unpacked."""
    listed = expand(f"{pattern.removesuffix('.tar')}.t*", base)
    packed = {
        path: stat for path, stat in listed.matches.items() if path.endswith(_PACKED_SUFFIXES)
    }
    return replace(listed, matches=packed, beside=[])


def _packed_forms(name: str) -> Iterator[str]:
    stems = (path.removesuffix(".tar") for path in _candidates(name))
    return (stem + suffix for stem in stems for suffix in _PACKED_SUFFIXES)


def _unpacked(file: Location) -> Location:
    suffix = next(ending for ending in _PACKED_SUFFIXES if file.name.endswith(ending))
    return file.parent / f"{file.name.removesuffix(suffix)}.tar"


def _expand_braces(pattern: str) -> list[str]:
    ranges = re.findall(r"\{(\d+)\.\.(\d+)", pattern)
    try:
        if all(abs(int(last) - int(first)) < MAX_NAMES for first, last in ranges):
            names = list(islice(braceexpand(pattern, escape=False), MAX_NAMES + 1))
            if len(names) <= MAX_NAMES:
                return names
    except ValueError:
        raise DataprepError(f'"{pattern}" has a brace without its partner.') from None
    raise DataprepError(f'"{pattern}" names over {MAX_NAMES:,} files. Use a folder or a glob.')


def _candidates(name: str) -> list[str]:
    """Return a tar's path as named, and as MetaCLIP files it: under its id's last two digits."""
    folder, file = posixpath.split(name)
    if not (number := file.removesuffix(".tar")).isdecimal():
        return [name]
    return [name, posixpath.join(folder, str(int(number) % 100), f"{int(number)}.tar")]


def _in_another_folder(name: str) -> bool:
    """Return whether MetaCLIP keeps this id in another folder, so that it is not missing here.

    Its pattern {0..99}/{0..999}.tar names each id in every folder.
    """
    numbers = re.fullmatch(r"(?:.*/)?(\d\d?)/(0|[1-9]\d*)\.tar", name)
    return bool(numbers and int(numbers[1]) != int(numbers[2]) % 100)

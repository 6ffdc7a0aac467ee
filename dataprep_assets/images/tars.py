"""Finds the tars that globs, folders and brace ranges name."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from braceexpand import braceexpand

from dataprep_assets.corpus.listing.exclusion import Exclusion
from dataprep_assets.corpus.listing.keys import partition_key
from dataprep_assets.corpus.listing.patterns import Expansion, expand, paths_below, shared_folder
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
        f".tar.{one}"
        for one in ("gz", "gzip", "zst", "zstd", "bz2", "xz", "lz4", "lz", "lzma", "br", "Z")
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
    """Such tars that lie among the matches of a pattern that does not name them."""
    other_splits: list[str]


def find_tars(patterns: Sequence[str], base: str, allow_packed: bool = False) -> Tars:
    """Return the tars that the patterns match, and the missing names. "::" joins patterns.

    A compressed tar is an error, unless the caller takes it on itself to report those.
    """
    found: dict[Location, Stat] = {}
    missing, prefixes = [], []
    packed: set[Location] = set()
    beside: set[Location] = set()
    held_out: set[Location] = set()
    for pattern in (hidden(one) for joined in patterns for one in joined.split("::")):
        names = _expand_braces(pattern)
        if names != [pattern] and pattern.endswith(".tar") and not re.search(r"[*?]", pattern):
            # The folder is listed once, to avoid a request for each name.
            folder = pattern[: pattern.rfind("/", 0, pattern.index("{")) + 1]
            prefixes.append(prefix := locate(folder or ".", base))
            present = prefix.walk(pattern.count("/", len(folder)) + 2)
            has_packed = any(path.endswith(_PACKED_SUFFIXES) for path in present)
            for name in (name.removeprefix(folder) for name in names):
                if path := next((one for one in _candidates(name) if one in present), None):
                    found[prefix / path] = present[path]
                elif has_packed and (path := next(filter(present.get, _packed_forms(name)), None)):
                    packed.add(prefix / path)
                elif not _in_another_folder(name):
                    missing.append((prefix / name).shown())
            continue
        for name in names:
            listed = expand(name, base)
            if not listed.matches and name.endswith(".tar"):
                listed = _packed_instead(name, base)
            packed |= (named := _packed_among(listed.matches.keys() - listed.hidden, listed.prefix))
            beside |= _packed_among(listed.beside, listed.prefix)
            if paths := [
                p for p in listed.matches if p.endswith(".tar") and p not in listed.hidden
            ]:
                others = other_splits(paths)
                found |= {listed.prefix / p: listed.matches[p] for p in paths if p not in others}
                held_out |= {listed.prefix / path for path in others}
                prefixes.append(listed.prefix)
            elif not named:
                missing.append(name)
    packed_names, beside_names = (
        sorted(one.shown() for one in some if _unpacked(one) not in found)
        for some in (packed, beside - packed)
    )
    if packed_names and not (found and allow_packed):
        raise DataprepError(f"{unpack_note(packed_names)}.")
    if not found:
        raise DataprepError(f'"{without_secrets("::".join(patterns))[:300]}" matches no .tar file.')
    shared = shared_folder(prefixes)
    files = [
        InputFile(partition_key(path), location, stat, Format("tar"))
        for path, (location, stat) in zip(paths_below(shared, found), found.items(), strict=True)
    ]
    files.sort(key=lambda file: file.key)
    unread = [tar.shown() for tar in held_out if tar not in found]
    return Tars(files, missing, packed_names, beside_names, unread)


def list_tars(patterns: Sequence[str], base: str, exclude: Sequence[str] | None = None) -> Listing:
    """List the tars of an image-text set, with a note on those that are missing."""
    tars = find_tars(patterns, base, allow_packed=True)
    note = f"{counted(len(tars.missing), 'tar')} missing: {some_of(tars.missing)}"
    notes = ([note] if tars.missing else []) + splits_note(tars.other_splits)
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
    stems = (one.removesuffix(".tar") for one in _candidates(name))
    return (stem + suffix for stem in stems for suffix in _PACKED_SUFFIXES)


def _unpacked(file: Location) -> Location:
    suffix = next(one for one in _PACKED_SUFFIXES if file.name.endswith(one))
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
    """Tell if MetaCLIP files this id elsewhere: {0..99}/{0..999}.tar names each in all folders."""
    numbers = re.fullmatch(r"(?:.*/)?(\d\d?)/(0|[1-9]\d*)\.tar", name)
    return bool(numbers and int(numbers[1]) != int(numbers[2]) % 100)

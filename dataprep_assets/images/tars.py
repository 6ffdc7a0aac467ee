"""Finds the tars that globs, folders and brace ranges name."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from braceexpand import braceexpand

from dataprep_assets.corpus.files import expand, shared_folder
from dataprep_assets.corpus.keys import partition_key
from dataprep_assets.errors import DataprepError
from dataprep_assets.report.wording import counted, some_of
from dataprep_assets.storage.inputs import Format, InputFile, Listing
from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.location import Location, Stat

MAX_NAMES = 2_000_000


@dataclass(frozen=True)
class Tars:
    files: list[InputFile]
    missing: list[str]


def find_tars(patterns: Sequence[str], base: str) -> Tars:
    """Return the tars that the patterns match, and the missing names. "::" joins patterns."""
    found: dict[Location, Stat] = {}
    missing, prefixes = [], []
    for pattern in (one for joined in patterns for one in joined.split("::")):
        names = _expand_braces(pattern)
        if names != [pattern] and pattern.endswith(".tar") and not re.search(r"[*?]", pattern):
            # The folder is listed once, to avoid a request for each name.
            folder = pattern[: pattern.rfind("/", 0, pattern.index("{")) + 1]
            prefixes.append(prefix := locate(folder or ".", base))
            present = prefix.walk(pattern.count("/", len(folder)) + 2)
            for name in (name.removeprefix(folder) for name in names):
                if path := next((one for one in _candidates(name) if one in present), None):
                    found[prefix / path] = present[path]
                elif not _in_another_folder(name):
                    missing.append((prefix / name).shown())
            continue
        for name in names:
            listed = expand(name, base)
            if paths := [
                p for p in listed.matches if p.endswith(".tar") and p not in listed.hidden
            ]:
                found |= {listed.prefix / path: listed.matches[path] for path in paths}
                prefixes.append(listed.prefix)
            else:
                missing.append(name)
    if not found:
        raise DataprepError(f'"{"::".join(patterns)[:300]}" matches no .tar file.')
    shared = shared_folder(prefixes)
    files = [
        InputFile(partition_key(location.url.removeprefix(shared)), location, stat, Format("tar"))
        for location, stat in found.items()
    ]
    return Tars(sorted(files, key=lambda file: file.key), missing)


def list_tars(patterns: Sequence[str], base: str) -> Listing:
    """List the tars of an image-text set, with a note on those that are missing."""
    tars = find_tars(patterns, base)
    note = f"{counted(len(tars.missing), 'tar')} missing: {some_of(tars.missing)}"
    return Listing(tars.files, notes=[note] if tars.missing else [])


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

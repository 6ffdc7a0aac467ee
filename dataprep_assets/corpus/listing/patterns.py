"""Matches the patterns of a project file against folders and paths."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import takewhile

from dataprep_assets.errors import DataprepError
from dataprep_assets.storage.credentials import hidden
from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.location import Location, Stat


@dataclass(frozen=True)
class Expansion:
    """The files of one pattern, by their paths below its fixed `prefix`."""

    prefix: Location
    matches: dict[str, Stat]
    hidden: set[str]
    """The matches that have a name which starts with a dot."""
    beside: list[str]
    """The other files in the folders of the matches."""
    underscored: set[str] = field(default_factory=set)
    """The matches where a wildcard stands for a name which starts with an underscore."""
    listed: list[str] = field(default_factory=list)
    """All the files that were seen below the prefix, or none if the pattern names one file."""
    recursive: bool = False
    last: str = "**"
    """The pattern's last part, which may spell the suffix of the matches."""


def expand(
    pattern: str, base: str, is_excluded: Callable[[Location, str], bool] = lambda top, path: False
) -> Expansion:
    """List the files that a pattern matches, without entering a folder that `is_excluded`."""
    parts = (pattern := hidden(pattern)).split("/")
    fixed = next((i for i, part in enumerate(parts) if re.search(r"[*?[]", part)), len(parts))
    if not re.search(r"[*?]", pattern):
        # A name with brackets in it is taken literally, if there is such a file or folder.
        whole = locate(pattern, base)
        if stat := whole.stat():
            return Expansion(whole.parent, {whole.name: stat}, set(), [], last=whole.name)
        if fixed == len(parts) or whole.is_folder():
            parts, fixed = [*parts, "**"], len(parts)
    prefix = locate("/".join(parts[:fixed]) + "/" if fixed else ".", base)
    rest = [part for part in parts[fixed:] if part] + (["**"] if parts[-1] == "" else [])
    wanted = matcher(rest, pattern)

    def role_of(folder: str) -> Hashable | None:
        # Two links to one folder are interchangeable only if the pattern treats them alike.
        role = _open_positions(rest, folder), is_hidden(folder), "/_" in f"/{folder}"
        return None if folder and is_excluded(prefix, folder) else role

    below = prefix.search(None if "**" in rest else len(rest), role_of)
    matches = {path: stat for path, stat in below.items() if wanted.match(path)}
    # As in a shell, wildcards leave dot files alone: editors and rsync keep partial copies there.
    named = any(part.startswith(".") for part in rest)
    dotted = set() if named else set(filter(is_hidden, matches))
    folders = {path.rpartition("/")[0] for path in matches}
    beside = [path for path in below if path not in matches and path.rpartition("/")[0] in folders]
    underscored = {
        path for path in matches if "/_" in f"/{path}" and _has_unspelled_underscore(path, rest)
    }
    return Expansion(
        prefix, matches, dotted, beside, underscored, list(below), "**" in rest, rest[-1]
    )


def is_hidden(path: str) -> bool:
    """Return whether any name in a relative path starts with a dot."""
    return "/." in f"/{path}"


def _open_positions(parts: list[str], folder: str) -> frozenset[int]:
    """Return the indexes of the pattern's parts that may match the next name below a folder."""
    if parts[0] == "**" and len(parts) <= 2:
        return frozenset(range(len(parts)))

    def with_skips(places: Iterable[int]) -> set[int]:
        """Add the index after each `**`, since that may match no folder at all."""
        reached = set(places)
        for place, part in enumerate(parts):
            if place in reached and part == "**":
                reached.add(place + 1)
        return reached - {len(parts)}

    places = with_skips([0])
    for name in filter(None, folder.split("/")):
        matching = (place for place in places if fnmatchcase(name, parts[place]))
        places = with_skips(place + (parts[place] != "**") for place in matching)
    return frozenset(places)


def _has_unspelled_underscore(path: str, parts: list[str]) -> bool:
    """Return whether a path has a name with a leading underscore that the pattern does not spell.

    Spark and Hadoop keep unfinished copies under such names, and pyarrow's datasets skip them.
    """
    spelled = [part for part in parts if part.startswith("_")]
    names = (name for name in path.split("/") if name.startswith("_"))
    return any(not any(fnmatchcase(name, part) for part in spelled) for name in names)


def matcher(parts: list[str], pattern: str) -> re.Pattern[str]:
    from fsspec.utils import glob_translate

    try:
        return re.compile(glob_translate("/".join(parts)))
    except (ValueError, re.error) as error:
        raise DataprepError(f'"{pattern}" is not a valid pattern: {error}') from None


def shared_folder(prefixes: Sequence[Location]) -> str:
    """Return the prefixes' common folder, with a final slash. Partition keys start below it."""
    levels = zip(*(prefix.plain_url.rstrip("/").split("/") for prefix in prefixes), strict=False)
    return "".join(f"{names[0]}/" for names in takewhile(lambda n: len(set(n)) == 1, levels))


def paths_below(shared: str, files: Collection[Location]) -> list[str]:
    """Return the files' paths below their shared folder, from which their keys are made.

    URLs that differ only in their hidden queries keep their handles, which tell them apart.
    """
    counts = Counter(urls := [file.plain_url for file in files])
    pairs = zip(urls, files, strict=True)
    return [url.removeprefix(shared) if counts[url] == 1 else file.url for url, file in pairs]


def fixed_part(pattern: str) -> str:
    """Return the start of a pattern, up to the first name that has a wildcard."""
    return re.sub(r"[^/]*[*?[].*", "", pattern)


def may_match(patterns: Sequence[str], base: str, path: Location) -> bool:
    """Return whether a file or folder may overlap with the patterns, going by names alone."""
    for pattern in patterns:
        fixed = fixed_part(pattern)
        prefix, rest = locate(fixed or ".", base), pattern.removeprefix(fixed)
        if path == prefix or path.holds(prefix):
            return True
        below = path.url.removeprefix(f"{prefix}/")
        if prefix.holds(path) and (not rest or matcher([rest], pattern).match(below)):
            return True
    return False


def without_matches(files: list[Location], patterns: Sequence[str], base: str) -> list[Location]:
    """Return the files that none of the patterns names, going by names alone."""
    for pattern in patterns if files else []:
        fixed = re.sub(r"[^/]*[*?[{].*", "", pattern)
        # The entry that has a bad pattern reports it.
        with suppress(DataprepError):
            prefix, rest = locate(fixed or ".", base), pattern.removeprefix(fixed)
            wanted = matcher([rest or "**"], pattern)
            files = [
                file
                for file in files
                if file != prefix
                and not (prefix.holds(file) and wanted.match(file.url.removeprefix(f"{prefix}/")))
            ]
    return files

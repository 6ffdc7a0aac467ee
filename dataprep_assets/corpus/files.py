"""Finds the input files that an entry's patterns name."""

import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import takewhile

from dataprep_assets.corpus.bookkeeping import bookkeeping, is_data_name
from dataprep_assets.corpus.formats.names import KNOWN_KINDS, format_of
from dataprep_assets.corpus.keys import partition_key
from dataprep_assets.corpus.table_folders import refuse_listed_tables, refuse_tables_around
from dataprep_assets.engine.layout import is_ours
from dataprep_assets.errors import DataprepError
from dataprep_assets.report.wording import some_of
from dataprep_assets.storage.inputs import Format, InputFile, Listing
from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.location import Location, Stat, short_names

_UNDERSCORES = "A name that starts with _ is read only if a pattern spells out the _"


@dataclass(frozen=True)
class Expansion:
    """The files of one pattern, by their paths below its fixed `prefix`."""

    prefix: Location
    matches: dict[str, Stat]
    hidden: set[str]
    """The matches that have a name which starts with a dot."""
    beside: list[str]
    """The other files in the folders of the matches."""
    leftovers: set[str] = field(default_factory=set)
    """The matches where a wildcard stands for a name which starts with an underscore."""
    listed: list[str] = field(default_factory=list)
    """All the files that were seen below the prefix, or none if the pattern names one file."""
    recursive: bool = False


def list_inputs(patterns: Sequence[str], base: str, output: Location) -> Listing:
    """List the files that the patterns name, except our output. Each must match a readable file."""
    prefixes = []
    found: dict[Location, tuple[Stat, Format]] = {}
    skipped, missed, leftovers = set(), set[Location](), set[Location]()
    notes: list[str] = []
    for pattern in patterns:
        expanded = expand(pattern, base)
        prefix, matches, hidden = expanded.prefix, expanded.matches, expanded.hidden
        hidden = hidden | expanded.leftovers
        prefixes.append(prefix)
        usable, others, ours = {}, [], _output_below(prefix, output)
        if ours is not None:
            own = {p for p in matches if p.startswith(ours) and is_ours(p.removeprefix(ours))}
            matches = {path: stat for path, stat in matches.items() if path not in own}
        non_data = bookkeeping(prefix, matches.keys() - hidden)
        hidden, notes = hidden | non_data.strays, notes + non_data.notes
        for path, stat in matches.items():
            location = prefix / path
            if path in non_data.expected:
                continue
            is_manifest = path == f"{ours}manifest.jsonl"
            if path not in hidden and not is_manifest and (kind := format_of(location.name)):
                found[location] = (stat, kind)
                usable[path] = kind
            else:
                others.append(location)
        _refuse_tables(expanded, usable)
        leftovers.update(prefix / path for path in expanded.leftovers if _is_data(path, matches))
        if not usable:
            raise DataprepError(_no_match_message(pattern, prefix, others))
        skipped.update(others)
        beside = (path for path in expanded.beside if ours is None or not path.startswith(ours))
        missed.update(prefix / path for path in beside if is_data_name(posixpath.basename(path)))
    shared = shared_folder(prefixes)
    files = [
        InputFile(partition_key(location.url.removeprefix(shared)), location, stat, kind)
        for location, (stat, kind) in found.items()
    ]
    files.sort(key=lambda file: file.key)
    if unread := sorted(file.shown() for file in leftovers - set(found)):
        notes.append(f"not read: {some_of(unread, 10)}. {_UNDERSCORES}")
    return Listing(
        files, sorted(skipped - set(found), key=str), notes, sorted(missed - set(found), key=str)
    )


def _refuse_tables(expanded: Expansion, usable: dict[str, Format]) -> None:
    """Raise if a pattern reaches into a table that has a log. A file named outright is read."""
    if expanded.listed:
        refuse_listed_tables(expanded.prefix, expanded.listed, usable)
        parquet = [path for path, kind in usable.items() if kind.container == "parquet"]
        refuse_tables_around(expanded.prefix, parquet, expanded.recursive)


def _is_data(path: str, matches: dict[str, Stat]) -> bool:
    return path in matches and is_data_name(posixpath.basename(path))


def shared_folder(prefixes: Sequence[Location]) -> str:
    """Return the prefixes' common folder, with a final slash. Partition keys start below it."""
    levels = zip(*(prefix.url.rstrip("/").split("/") for prefix in prefixes), strict=False)
    return "".join(f"{names[0]}/" for names in takewhile(lambda n: len(set(n)) == 1, levels))


def may_match(patterns: Sequence[str], base: str, path: Location) -> bool:
    """Return whether a file or folder may overlap with the patterns, going by names alone."""
    for pattern in patterns:
        fixed = re.sub(r"[^/]*[*?[].*", "", pattern)
        prefix, rest = locate(fixed or ".", base), pattern.removeprefix(fixed)
        if path == prefix or path.holds(prefix):
            return True
        below = path.url.removeprefix(f"{prefix}/")
        if prefix.holds(path) and (not rest or _matcher([rest], pattern).match(below)):
            return True
    return False


def without_matches(files: list[Location], patterns: Sequence[str], base: str) -> list[Location]:
    """Return the files that none of the patterns names, going by names alone."""
    for pattern in patterns if files else []:
        fixed = re.sub(r"[^/]*[*?[{].*", "", pattern)
        # The entry that has a bad pattern reports it.
        with suppress(DataprepError):
            prefix, rest = locate(fixed or ".", base), pattern.removeprefix(fixed)
            wanted = _matcher([rest or "**"], pattern)
            files = [
                file
                for file in files
                if file != prefix
                and not (prefix.holds(file) and wanted.match(file.url.removeprefix(f"{prefix}/")))
            ]
    return files


def _output_below(prefix: Location, output: Location) -> str | None:
    """Return the output folder's path below `prefix`, with a final slash, or None if outside."""
    start, inner = f"{prefix.real().url.rstrip('/')}/", f"{output.real()}/"
    return inner.removeprefix(start) if inner.startswith(start) else None


def expand(pattern: str, base: str) -> Expansion:
    """List the files that a pattern matches."""
    parts = pattern.split("/")
    fixed = next((i for i, part in enumerate(parts) if re.search(r"[*?[]", part)), len(parts))
    if not re.search(r"[*?]", pattern):
        # A name with brackets in it is taken literally, if there is such a file or folder.
        whole = locate(pattern, base)
        if stat := whole.stat():
            return Expansion(whole.parent, {whole.name: stat}, set(), [])
        if fixed == len(parts) or whole.is_folder():
            parts, fixed = [*parts, "**"], len(parts)
    prefix = locate("/".join(parts[:fixed]) + "/" if fixed else ".", base)
    rest = [part for part in parts[fixed:] if part] + (["**"] if parts[-1] == "" else [])
    wanted = _matcher(rest, pattern)
    below = prefix.walk(None if "**" in rest else len(rest))
    matches = {path: stat for path, stat in below.items() if wanted.match(path)}
    # As in a shell, wildcards leave dot files alone: editors and rsync keep partial copies there.
    named = any(part.startswith(".") for part in rest)
    hidden = set() if named else {path for path in matches if "/." in f"/{path}"}
    folders = set(map(posixpath.dirname, matches))
    beside = [path for path in below if path not in matches and posixpath.dirname(path) in folders]
    leftovers = {path for path in matches if "/_" in f"/{path}" and _is_leftover(path, rest)}
    return Expansion(prefix, matches, hidden, beside, leftovers, list(below), "**" in rest)


def _is_leftover(path: str, parts: list[str]) -> bool:
    """Return whether a path has a name with a leading underscore that the pattern does not spell.

    Spark and Hadoop keep unfinished copies under such names, and pyarrow's datasets skip them.
    """
    spelled = [part for part in parts if part.startswith("_")]
    names = (name for name in path.split("/") if name.startswith("_"))
    return any(not any(fnmatchcase(name, part) for part in spelled) for name in names)


def _matcher(parts: list[str], pattern: str) -> re.Pattern[str]:
    from fsspec.utils import glob_translate

    try:
        return re.compile(glob_translate("/".join(parts)))
    except (ValueError, re.error) as error:
        raise DataprepError(f'"{pattern}" is not a valid pattern: {error}') from None


def _no_match_message(pattern: str, prefix: Location, others: list[Location]) -> str:
    if others:
        names = ", ".join(sorted(short_names(others))[:5])
        below = (one.url.removeprefix(prefix.url) for one in others if is_data_name(one.name))
        advice = _UNDERSCORES if any("/_" in path for path in below) else f"We read {KNOWN_KINDS}"
        return f'"{pattern}" matches only files that are skipped ({names}). {advice}.'
    if not prefix.is_folder():
        hint = " Write paths with /, not \\." if "\\" in pattern else ""
        return f'"{pattern}" matches nothing: {prefix.shown()} does not exist.{hint}'
    return f'"{pattern}" matches no file in {prefix.shown()}.'

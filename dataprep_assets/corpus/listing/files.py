"""Finds the input files that an entry's patterns name."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dataprep_assets.corpus.listing.choice import FormatChoice
from dataprep_assets.corpus.listing.exclusion import Exclusion
from dataprep_assets.corpus.listing.indexed_folders import (
    NonDataFiles,
    is_data_name,
    non_data_files,
)
from dataprep_assets.corpus.listing.names import KNOWN_KINDS, format_of
from dataprep_assets.corpus.listing.patterns import Expansion, expand, paths_below, shared_folder
from dataprep_assets.corpus.listing.splits import other_splits, splits_note
from dataprep_assets.corpus.listing.table_folders import refuse_listed_tables, refuse_tables_around
from dataprep_assets.engine.model.layout import is_ours
from dataprep_assets.engine.model.partition_keys import partition_key
from dataprep_assets.errors import DataprepError
from dataprep_assets.report.wording import some_of
from dataprep_assets.storage.credentials import without_handle
from dataprep_assets.storage.inputs import WHOLE_FILES, Format, InputFile, Listing
from dataprep_assets.storage.location import Location, Stat, short_names

_UNDERSCORES = "A name that starts with _ is read only if a pattern spells out the _"


@dataclass
class _FileLister:
    """Gathers the files of one entry's patterns."""

    output: Location
    exclusion: Exclusion
    choice: FormatChoice | None
    all_splits: bool
    matched: dict[Location, tuple[Stat, Format]] = field(default_factory=dict)
    skipped: set[Location] = field(default_factory=set)
    missed: set[Location] = field(default_factory=set)
    underscored: set[Location] = field(default_factory=set)
    other_splits: set[Location] = field(default_factory=set)
    real_paths: dict[Location, str] = field(default_factory=dict)
    prefixes: list[Location] = field(default_factory=list)

    def add(self, pattern: str, expanded: Expansion) -> None:
        prefix, output_path = expanded.prefix, _output_below(expanded.prefix, self.output)
        self.prefixes.append(prefix)
        matches = self._wanted(pattern, expanded, output_path)
        choose = self.choice.for_pattern(expanded.last) if self.choice else format_of
        # In a source tree no name is special: __init__.py and state.json are documents too.
        is_tree = bool(self.choice and self.choice.kind_for(expanded.last) in WHOLE_FILES)
        hidden = expanded.hidden if is_tree else expanded.hidden | expanded.underscored
        non_data = NonDataFiles() if is_tree else non_data_files(prefix, matches.keys() - hidden)
        hidden = hidden | non_data.strays | {f"{output_path}manifest.jsonl"}
        usable, others = {}, []
        for path, stat in matches.items():
            if path in non_data.expected:
                continue
            is_read = path not in hidden and not (is_tree and stat.is_broken_link)
            if is_read and (kind := choose(path.rpartition("/")[2])):
                usable[path] = kind
            else:
                others.append(prefix / path)
        if not is_tree:
            _refuse_tables(expanded, usable)
            self.underscored.update(
                prefix / p for p in expanded.underscored if _is_data(p, matches)
            )
            beside = (
                path
                for path in expanded.beside
                if output_path is None or not path.startswith(output_path)
            )
            self.missed.update(prefix / p for p in beside if is_data_name(posixpath.basename(p)))
        if not usable:
            raise DataprepError(_no_match_message(pattern, expanded, others, self.choice))
        self.skipped.update(others)
        held_out = set() if self.all_splits else other_splits(usable, is_tree)
        self.other_splits.update(prefix / path for path in held_out)
        top = prefix.real().url.rstrip("/")
        for path in (path for path in usable if path not in held_out):
            self.matched[file := prefix / path] = matches[path], usable[path]
            real = matches[path].real_path or f"{top}/{path}"
            self.real_paths[file] = real if expanded.listed else file.real().url

    def _without_duplicates(self) -> dict[Location, tuple[Stat, Format]]:
        """Return each real file once, under a path without links if it has one."""
        if len(set(self.real_paths.values())) == len(self.matched):
            return self.matched
        firsts: dict[str, Location] = {}
        for file in sorted(self.matched, key=lambda f: (bool(self.matched[f][0].real_path), f.url)):
            firsts.setdefault(self.real_paths[file], file)
        return {file: self.matched[file] for file in firsts.values()}

    def _wanted(
        self, pattern: str, expanded: Expansion, output_path: str | None
    ) -> dict[str, Stat]:
        """Return the matches that are neither our own output nor excluded."""
        matches, top = expanded.matches, expanded.prefix.url.rstrip("/")
        if output_path is not None:
            own = {
                p
                for p in matches
                if p.startswith(output_path) and is_ours(p.removeprefix(output_path))
            }
            matches = {path: stat for path, stat in matches.items() if path not in own}
        if not self.exclusion or not (matches or self.exclusion.folders):
            return matches
        kept = {p: s for p, s in matches.items() if not self.exclusion.excludes(p, f"{top}/{p}")}
        if not kept:
            raise DataprepError(f'exclude leaves out every file that "{pattern}" matches.')
        return kept

    def listing(self) -> Listing:
        distinct, notes = self._without_duplicates(), self.exclusion.notes()
        files = input_files(distinct, self.prefixes)
        if duplicates := [file.shown() for file in self.matched if file not in distinct]:
            notes.append(
                f"not read again, since they lead to files that are read: {some_of(duplicates)}"
            )
        notes += splits_note([file.shown() for file in self._unread(self.other_splits)])
        if underscored := sorted(file.shown() for file in self._unread(self.underscored)):
            notes.append(f"not read: {some_of(underscored, 10)}. {_UNDERSCORES}")
        if self.choice:
            notes += self.choice.unused(file.format for file in files)
        return Listing(files, self._unread(self.skipped), notes, self._unread(self.missed))

    def _unread(self, files: set[Location]) -> list[Location]:
        """Return the files that one pattern passed over and that no other pattern reads."""
        return sorted((file for file in files if file not in self.matched), key=str)


def list_inputs(
    patterns: Sequence[str],
    base: str,
    output: Location,
    exclude: Sequence[str] | None = None,
    choice: FormatChoice | None = None,
    all_splits: bool = False,
) -> Listing:
    """List the files that the patterns name, except our output. Each must match a readable file.

    Without a `choice`, only JSON and tables are readable. Unless `all_splits` is true, a pattern
    that matches a training split gives no other.
    """
    lister = _FileLister(output, Exclusion(exclude, base), choice, all_splits)
    for pattern in patterns:
        expanded = expand(pattern, base, lister.exclusion.excludes_folder)
        lister.add(without_handle(pattern), expanded)
    return lister.listing()


def input_files(
    files: Mapping[Location, tuple[Stat, Format]], prefixes: Sequence[Location]
) -> list[InputFile]:
    """Return the files sorted by key. Keys start below the folder that the prefixes share."""
    paths = paths_below(shared_folder(prefixes), files)
    keyed = [
        InputFile(key_of(path, kind), location, stat, kind)
        for path, (location, (stat, kind)) in zip(paths, files.items(), strict=True)
    ]
    return sorted(keyed, key=lambda file: file.key)


def key_of(path: str, kind: Format) -> str:
    """Return a file's key. A file that is one document is not a partition, and is not escaped."""
    if kind.container in WHOLE_FILES:
        return path.encode(errors="backslashreplace").decode()
    return partition_key(path)


def _refuse_tables(expanded: Expansion, usable: dict[str, Format]) -> None:
    """Raise if a pattern reaches into a table that has a log. A file named outright is read."""
    if expanded.listed:
        refuse_listed_tables(expanded.prefix, expanded.listed, usable)
        parquet = [path for path, kind in usable.items() if kind.container == "parquet"]
        refuse_tables_around(expanded.prefix, parquet, expanded.recursive)


def _is_data(path: str, matches: dict[str, Stat]) -> bool:
    return path in matches and is_data_name(posixpath.basename(path))


def _output_below(prefix: Location, output: Location) -> str | None:
    """Return the output folder's path below `prefix`, with a final slash, or None if outside."""
    start, inner = f"{prefix.real().url.rstrip('/')}/", f"{output.real()}/"
    return inner.removeprefix(start) if inner.startswith(start) else None


def _no_match_message(
    pattern: str, expanded: Expansion, others: list[Location], choice: FormatChoice | None
) -> str:
    prefix = expanded.prefix
    if others:
        names = ", ".join(sorted(short_names(others))[:5])
        paths = [file.url.removeprefix(prefix.url) for file in others]
        visible = [posixpath.basename(path) for path in paths if "/." not in path]
        advice = (choice and visible and choice.advice(visible)) or f"We read {KNOWN_KINDS}"
        if any("/_" in path and is_data_name(posixpath.basename(path)) for path in paths):
            advice = _UNDERSCORES
        return f'"{pattern}" matches only files that are skipped ({names}). {advice}.'
    if not prefix.is_folder():
        hint = " Write paths with /, not \\." if "\\" in pattern else ""
        return f'"{pattern}" matches nothing: {prefix.shown()} does not exist.{hint}'
    visible = sorted(name for name in prefix.names() if not name.startswith("."))
    there = f", which has {some_of(visible, 3)}" if visible else ""
    return f'"{pattern}" matches no file in {prefix.shown()}{there}.'

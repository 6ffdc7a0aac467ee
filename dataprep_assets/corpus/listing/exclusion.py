"""`exclude`: leaves files out of a listing by their paths."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from dataprep_assets.corpus.listing.patterns import fixed_part, matcher
from dataprep_assets.engine.model.partition_keys import file_name
from dataprep_assets.errors import DataprepError
from dataprep_assets.report.wording import counted
from dataprep_assets.storage.credentials import without_handle
from dataprep_assets.storage.inputs import Listing
from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.location import Location


class _ExcludePattern:
    """One pattern, which may start at the listed folder, at the project's folder, or be a URL."""

    def __init__(self, written: str, glob: str, base: str) -> None:
        self.written = written
        glob = glob.rstrip("/")
        self._folder = ""
        if fixed := fixed_part(glob)[: glob.rfind("/") + 1]:
            self._folder = f"{without_handle(locate(fixed, base).url).rstrip('/')}/"
            self._below_folder = self._compile(glob.removeprefix(fixed))
            self._relative = self._compile(glob.removeprefix("./").lstrip("/"))
        elif "/" in written.rstrip("/"):
            self._relative = self._compile(glob)
        else:
            self._relative = self._compile(glob, f"**/{glob}")

    def _compile(self, *globs: str) -> re.Pattern[str]:
        """Return an expression that matches each of the globs and everything below it."""
        forms = [form for glob in globs for form in (glob, f"{glob}/**")]
        return re.compile("|".join(f"(?:{matcher([f], self.written).pattern})" for f in forms))

    def matches(self, path: str, url: str) -> bool:
        """Return whether a file matches, given its path below the listed folder and its URL."""
        if self._relative.match(path):
            return True
        # A pattern that would cover the whole listed folder is meant for a name inside it.
        return self._matches_url(url) and not self._matches_url(url.removesuffix(path).rstrip("/"))

    def _matches_url(self, url: str) -> bool:
        if not self._folder or not url.startswith(self._folder):
            return False
        return bool(self._below_folder.match(url, len(self._folder)))


class Exclusion:
    """Applies `exclude` to the files of one listing, and counts what each pattern leaves out.

    As in .gitignore, a folder stands for all below it, and a bare name for that name at any depth.
    Unlike there, a pattern may be an absolute path or a URL, and `#` and `!` are plain characters.
    """

    def __init__(self, patterns: Sequence[str] | None, base: str) -> None:
        patterns = patterns or ()
        self._file_patterns = [_ExcludePattern(text, text, base) for text in patterns]
        # A pattern for all that lies in a folder excludes the folder too, so it is not entered.
        self._folder_patterns = [
            _ExcludePattern(text, re.sub(r"(?<=[^/])/\*\*?/?$", "", text), base)
            for text in patterns
        ]
        self._counts = Counter(dict.fromkeys(patterns, 0))
        self._files, self.folders = set[str](), set[str]()

    def __bool__(self) -> bool:
        return bool(self._file_patterns)

    def excludes(self, path: str, url: str) -> bool:
        """Return whether to leave out a file, given its path below the listed folder."""
        return self._record(self._file_patterns, path, url, self._files)

    def excludes_folder(self, top: Location, path: str) -> bool:
        return bool(self) and self._record(
            self._folder_patterns, path, (top / path).url, self.folders
        )

    def _record(
        self, patterns: list[_ExcludePattern], path: str, url: str, excluded: set[str]
    ) -> bool:
        """Return whether any pattern matches. If so, count it and add the URL to `excluded`."""
        plain_url = without_handle(url)
        matching = [pattern.written for pattern in patterns if pattern.matches(path, plain_url)]
        if matching:
            self._counts.update(matching)
            excluded.add(url)
        return bool(matching)

    def notes(self) -> list[str]:
        notes = [f'exclude: "{text}" matches no file' for text, n in self._counts.items() if not n]
        kinds = {"file": len(self._files), "folder": len(self.folders)}
        if left_out := [counted(count, kind) for kind, count in kinds.items() if count]:
            notes.append(f"exclude leaves out {' and '.join(left_out)}")
        return notes

    def applied_to(self, listing: Listing) -> Listing:
        """Return a finished listing without the excluded files."""
        files = [f for f in listing.files if not self.excludes(file_name(f.key), f.location.url)]
        if not files:
            raise DataprepError("exclude leaves out every file.")
        return replace(listing, files=files, notes=listing.notes + self.notes())

"""`exclude`: leaves files out of a listing by their paths."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from dataprep_assets.corpus.listing.keys import file_name
from dataprep_assets.corpus.listing.patterns import matcher
from dataprep_assets.errors import DataprepError
from dataprep_assets.report.wording import counted
from dataprep_assets.storage.credentials import without_handle
from dataprep_assets.storage.inputs import Listing
from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.location import Location

_Rule = tuple[str, re.Pattern[str], str, re.Pattern[str]]


class Exclusion:
    """Judges the files of one listing, and counts what each pattern leaves out.

    As in .gitignore, a folder stands for all below it, and a bare name for that name at any depth.
    A pattern may start at the listed folder, or where the patterns of `files` start.
    """

    def __init__(self, patterns: Sequence[str] | None, base: str) -> None:
        self._rules = [
            (one, *_compile(one, base, "/" in one.rstrip("/"))) for one in patterns or ()
        ]
        # A pattern for all that lies in a folder is one for the folder too.
        whole = [(one, re.sub(r"(?<=[^/])/\*\*?/?$", "", one)) for one in patterns or ()]
        self._folder_rules = [
            (one, *_compile(folder, base, "/" in one.rstrip("/"))) for one, folder in whole
        ]
        self._counts = Counter(dict.fromkeys(patterns or (), 0))
        self._files, self.folders = set[str](), set[str]()

    def __bool__(self) -> bool:
        return bool(self._rules)

    def excludes(self, path: str, url: str) -> bool:
        """Return whether to leave out a file, given its path below the listed folder."""
        return self._is_hit(self._rules, path, url, self._files)

    def excludes_folder(self, top: Location, path: str) -> bool:
        return bool(self) and self._is_hit(self._folder_rules, path, (top / path).url, self.folders)

    def _is_hit(self, rules: list[_Rule], path: str, url: str, excluded: set[str]) -> bool:
        plain = without_handle(url)
        listed = plain.removesuffix(path).rstrip("/")

        def matches(rest: re.Pattern[str], folder: str, place: str) -> bool:
            return place.startswith(folder) and bool(rest.match(place, len(folder)))

        # A pattern that would cover the whole listed folder is meant for a name inside it.
        hits = [
            pattern
            for pattern, below, folder, rest in rules
            if below.match(path)
            or (matches(rest, folder, plain) and not matches(rest, folder, listed))
        ]
        if hits:
            self._counts.update(hits)
            excluded.add(url)
        return bool(hits)

    def notes(self) -> list[str]:
        notes = [f'exclude: "{one}" matches no file' for one, n in self._counts.items() if not n]
        kinds = {"file": len(self._files), "folder": len(self.folders)}
        left_out = " and ".join(counted(count, kind) for kind, count in kinds.items() if count)
        return notes + ([f"exclude leaves out {left_out}"] if left_out else [])

    def applied_to(self, listing: Listing) -> Listing:
        """Return a finished listing without the excluded files."""
        files = [f for f in listing.files if not self.excludes(file_name(f.key), f.location.url)]
        if not files:
            raise DataprepError("exclude leaves out every file.")
        return replace(listing, files=files, notes=listing.notes + self.notes())


def _compile(
    pattern: str, base: str, is_path: bool
) -> tuple[re.Pattern[str], str, re.Pattern[str]]:
    """Return a matcher of relative paths, the pattern's fixed folder, and a matcher below that."""

    def either(*globs: str) -> re.Pattern[str]:
        each = (matcher([one], pattern).pattern for glob in globs for one in (glob, f"{glob}/**"))
        return re.compile("|".join(f"(?:{one})" for one in each))

    glob = pattern.rstrip("/")
    start = re.split(r"[*?[]", glob, maxsplit=1)[0]
    if not (fixed := start[: start.rfind("/") + 1]):
        # Such a pattern must not match the folders above the listed one.
        return either(glob, *([] if is_path else [f"**/{glob}"])), "", re.compile("(?!)")
    folder = f"{without_handle(locate(fixed, base).url).rstrip('/')}/"
    return either(glob.removeprefix("./").lstrip("/")), folder, either(glob.removeprefix(fixed))

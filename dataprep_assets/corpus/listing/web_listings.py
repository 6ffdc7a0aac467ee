"""Keeps the latest listing of each source on the web, so that the sensor seldom asks the server.

Runs and commands always list anew, and the sensor then takes their listing.
"""

import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.errors import DataprepError, explain, without_secrets
from dataprep_assets.storage import stored
from dataprep_assets.storage.credentials import credentials_of
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.inputs import Format, InputFile, Listing
from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.location import Stat

_ON_THE_WEB = re.compile(r"(?!s3a?://|file://)\w+://")
_FAILURE_SECONDS = 60

_File = tuple[str, str, Stat, Format]


@dataclass(frozen=True)
class _Kept:
    listed_at: float
    files: list[_File]
    skipped: list[str]
    notes: list[str]
    missed: list[str]
    error: str = ""
    members: dict[str, list[_File]] = field(default_factory=dict)
    """The files of each bundle, by its key."""

    @classmethod
    def of(cls, listing: Listing, error: str = "") -> "_Kept":
        def plain(files: Sequence[InputFile]) -> list[_File]:
            return [(f.key, f.location.url, f.stat, f.format) for f in files]

        members = {file.key: plain(file.members) for file in listing.files if file.members}
        skipped, missed = (list(map(str, some)) for some in (listing.skipped, listing.missed))
        return cls(
            time.time(), plain(listing.files), skipped, listing.notes, missed, error, members
        )

    def listing(self) -> Listing:
        if self.error:
            raise DataprepError(self.error)

        def opened(file: _File, members: Sequence[_File] = ()) -> InputFile:
            key, url, stat, kind = file
            return InputFile(key, locate(url), stat, kind, tuple(map(opened, members)))

        files = [opened(file, self.members.get(file[0], ())) for file in self.files]
        return Listing(
            files, list(map(locate, self.skipped)), self.notes, list(map(locate, self.missed))
        )


@dataclass(frozen=True)
class WebListings:
    layout: Layout
    max_age: float = 0
    """For how many seconds a listing is used again."""

    def of(
        self, source: object, places: Sequence[str], list_files: Callable[[], Listing]
    ) -> Callable[[], Listing]:
        """Wrap the listing of a source, given its settings and the patterns that it reads."""
        if not any(map(_ON_THE_WEB.match, places)):
            return list_files
        file = self.layout.listings / f"{fingerprint(source)}.json"

        def kept_or_new() -> Listing:
            kept = None
            if any(map(credentials_of, places)) and not file.stat():
                self._remove_those_with_secrets()
            with suppress(FileNotFoundError, DataprepError):
                kept = stored.load(file, _Kept) if self.max_age else None
            limit = min(self.max_age, _FAILURE_SECONDS) if kept and kept.error else self.max_age
            if kept and 0 <= time.time() - kept.listed_at < limit:
                return kept.listing()
            try:
                kept = _Kept.of(list_files())
            except (DataprepError, OSError) as error:
                kept = _Kept.of(Listing([]), explain(error))
                raise
            finally:
                # Whoever only looks may have no right to write.
                with suppress(OSError):
                    if kept:
                        stored.save(file, kept, durable=False)
            return kept.listing()

        return kept_or_new

    def _remove_those_with_secrets(self) -> None:
        """Remove the listings in which version 0.2 stored URLs whole."""
        for file in (self.layout.listings / name for name in self.layout.listings.names()):
            with suppress(OSError):
                if without_secrets(text := file.read().decode(errors="replace")) != text:
                    file.remove()

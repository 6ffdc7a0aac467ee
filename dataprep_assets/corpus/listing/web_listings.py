"""Caches the latest listing of each source on the web, so that the sensor seldom asks the server.

Runs and commands always list anew, and the sensor then takes their listing.
"""

import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.errors import DataprepError, explain
from dataprep_assets.storage import stored
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.inputs import Format, InputFile, Listing
from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.location import Stat

_ON_THE_WEB = re.compile(r"(?!s3a?://|file://)\w+://")
_FAILURE_SECONDS = 60

_StoredFile = tuple[str, str, Stat, Format]


@dataclass(frozen=True)
class _CachedListing:
    listed_at: float
    files: list[_StoredFile]
    skipped: list[str]
    notes: list[str]
    missed: list[str]
    error: str = ""
    members: dict[str, list[_StoredFile]] = field(default_factory=dict)
    """The files of each bundle, by its key."""

    @classmethod
    def of(cls, listing: Listing, error: str = "") -> "_CachedListing":
        def plain(files: Sequence[InputFile]) -> list[_StoredFile]:
            return [(f.key, f.location.url, f.stat, f.format) for f in files]

        members = {file.key: plain(file.members) for file in listing.files if file.members}
        skipped, missed = (
            list(map(str, locations)) for locations in (listing.skipped, listing.missed)
        )
        return cls(
            time.time(), plain(listing.files), skipped, listing.notes, missed, error, members
        )

    def listing(self) -> Listing:
        if self.error:
            raise DataprepError(self.error)

        def restored(file: _StoredFile, members: Sequence[_StoredFile] = ()) -> InputFile:
            key, url, stat, kind = file
            return InputFile(key, locate(url), stat, kind, tuple(map(restored, members)))

        files = [restored(file, self.members.get(file[0], ())) for file in self.files]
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

        def cached_or_new() -> Listing:
            cached = None
            with suppress(FileNotFoundError, DataprepError):
                cached = stored.load(file, _CachedListing) if self.max_age else None
            limit = min(self.max_age, _FAILURE_SECONDS) if cached and cached.error else self.max_age
            if cached and 0 <= time.time() - cached.listed_at < limit:
                return cached.listing()
            try:
                cached = _CachedListing.of(list_files())
            except (DataprepError, OSError) as error:
                cached = _CachedListing.of(Listing([]), explain(error))
                raise
            finally:
                # A user who only runs `status` may have no right to write.
                with suppress(OSError):
                    if cached:
                        stored.save(file, cached, durable=False)
            return cached.listing()

        return cached_or_new

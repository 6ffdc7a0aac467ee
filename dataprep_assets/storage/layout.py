"""Where things lie below a project's output folder."""

from dataclasses import dataclass

from dataprep_assets.storage.location import Location
from dataprep_assets.storage.receipts import Shelf


@dataclass(frozen=True)
class Layout:
    root: Location

    @property
    def datasets(self) -> Location:
        return self.root / "datasets"

    @property
    def cache(self) -> Location:
        return self.root / "cache"

    @property
    def fingerprints(self) -> Location:
        return self.cache / "raw"

    @property
    def rejects(self) -> Location:
        return self.cache / "rejects"

    @property
    def tokenizers(self) -> Location:
        return self.cache / "tokenizers"

    @property
    def runs(self) -> Location:
        return self.cache / "runs"

    def shelf(self, kind: str) -> Shelf:
        return Shelf(self.cache / kind)

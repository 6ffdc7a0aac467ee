"""Says where things lie in a project's output folder."""

import re
from dataclasses import dataclass

from dataprep_assets.engine.cache.entries import CacheDir
from dataprep_assets.engine.model.kind import KINDS
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.location import Location

HISTORY_FILE = r"\w+/\w+\.json"


def is_ours(path: str) -> bool:
    """Return whether a path in the output folder is one that dataprep writes."""
    patterns = [
        rf"cache/({'|'.join(KINDS)})/.*[0-9a-f]{{32}}.*",
        r"cache/(rejects|tokenizers|runs|published|sources|damage|listings)/.*[0-9a-f]{8}.*",
        f"cache/history/{HISTORY_FILE}",
        r"cache/(format|aliases)\.json",
        *(pattern for kind in KINDS.values() for pattern in kind.published),
    ]
    return bool(re.fullmatch("|".join(patterns), path))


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
    def format_file(self) -> Location:
        return self.cache / "format.json"

    @property
    def aliases(self) -> Location:
        return self.cache / "aliases.json"

    @property
    def file_hashes(self) -> Location:
        return self.cache / "raw"

    @property
    def rejects(self) -> Location:
        return self.cache / "rejects"

    @property
    def tokenizers(self) -> Location:
        return self.cache / "tokenizers"

    @property
    def history(self) -> Location:
        return self.cache / "history"

    @property
    def sources(self) -> Location:
        return self.cache / "sources"

    @property
    def listings(self) -> Location:
        return self.cache / "listings"

    @property
    def published(self) -> Location:
        return self.cache / "published"

    @property
    def damage(self) -> Location:
        return self.cache / "damage"

    @property
    def emptied_records(self) -> Location:
        return self.cache / "emptied"

    @property
    def runs(self) -> Location:
        return self.cache / "runs"

    def path_of(self, file: Location) -> str:
        """Return a file's path in the output folder."""
        return file.url.removeprefix(self.root.url).lstrip("/")

    def emptied(self, folder: Location) -> Location:
        """Return the record that `gc` has removed our files from a folder, and left the user's."""
        return self.emptied_records / fingerprint(self.path_of(folder))

    def cache_dir(self, kind: str) -> CacheDir:
        return CacheDir(self.cache / kind)

    def markers(self, entry: str, kind: str) -> CacheDir:
        """Return the folder of markers that say which of an asset's results are published."""
        return CacheDir(self.published / entry / kind)

    def own_folders(self) -> list[Location]:
        """Return the folders at the top of the output folder that dataprep writes in."""
        names = {path.partition("/")[0] for kind in KINDS.values() for path in kind.published}
        return [self.cache, *(self.root / name for name in sorted(names) if name.isidentifier())]

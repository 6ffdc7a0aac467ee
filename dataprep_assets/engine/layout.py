"""Where things lie below a project's output folder."""

import re
from dataclasses import dataclass

from dataprep_assets.engine.cache import CacheDir
from dataprep_assets.storage.location import Location

OWN_FOLDERS = ("cache", "datasets", "instruct", "finetunes", "entropies", "models", "image_text")

_OURS = re.compile(
    r"cache/(raw|tokens|token_estimate|mixture|shards|validated|index|evaluations|leaks|train_plan|"
    r"entropy_model|entropies)/.*[0-9a-f]{32}.*"
    r"|cache/(rejects|tokenizers|runs|published|sources)/.*[0-9a-f]{8}.*"
    r"|(datasets/\w+/(validation/)?)?[0-9a-f]{16}/"
    r"(shard-\d+\.\w+|(dataset|files)\.json|extents\.bin|report\.html|(manifest|contaminated)\.jsonl)"
    r"|datasets/\w+/(validation/)?manifest\.jsonl"
    r"|instruct/\w+/(conversations|tokens|faults)/.*"
    r"|entropies/.*\.shard_\d+\.arrow(\.complete)?|entropy_sources/.*|models/\w+/[0-9a-f]{16}/.*"
    r"|image_text/\w+/([0-9a-f]{16}/)?manifest\.jsonl"
    r"|finetunes/\w+/train_stats\.json"
)


def is_ours(path: str) -> bool:
    """Whether a path below the output folder is one that we write."""
    return bool(_OURS.fullmatch(path))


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
    def sources(self) -> Location:
        return self.cache / "sources"

    @property
    def runs(self) -> Location:
        return self.cache / "runs"

    def shelf(self, kind: str) -> CacheDir:
        return CacheDir(self.cache / kind)

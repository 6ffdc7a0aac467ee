"""The names that an upgrade of the output folder could not change, since trainers rely on them."""

from dataclasses import dataclass, field

from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.storage import stored


@dataclass(frozen=True)
class Aliases:
    builds: dict[str, str] = field(default_factory=dict)
    """The id that a stored build has, by the path that a new build of its shards would get."""
    indexes: dict[str, str] = field(default_factory=dict)
    """The cache key that an image index has, by the key that it would get."""
    token_files: dict[str, str] = field(default_factory=dict)
    """The hash of a token file that a build was made from, by the cache key of its replacement."""


def aliases_of(layout: Layout) -> Aliases:
    try:
        return stored.load(layout.aliases, Aliases)
    except FileNotFoundError:
        return Aliases()

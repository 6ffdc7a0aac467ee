"""Declares a kind of asset that writes files for users, and tells `gc` how to treat them."""

from collections.abc import Callable, Collection, Mapping, Set
from dataclasses import dataclass

from dataprep_assets.engine.cache.entries import CacheEntry
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.kind import KINDS, Kind
from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.storage.location import Location

Files = dict[Location, int]
"""Files with their sizes."""


@dataclass(frozen=True)
class Retention:
    """What a kind that keeps builds tells `gc`."""

    garbage: Mapping[Location, str]
    """The files to remove, in order, each with its category."""
    needs: Callable[[CacheEntry], bool]
    """Returns whether a build that stays needs a cache entry."""
    freed: Set[str] = frozenset()
    """The cache keys from which the old builds among the garbage were made."""


@dataclass(frozen=True, kw_only=True)
class PublishingKind(Kind):
    find_removed: Callable[[Layout, Collection[str]], dict[str, Files]]
    """Given the entries that still have such an asset, returns the files of all other entries."""
    retention: Callable[[Graph, int | None], Retention] | None = None
    """For a kind with builds: tells `gc` which of them go, and what the others need."""


def publishing_kinds() -> list[PublishingKind]:
    return [kind for kind in KINDS.values() if isinstance(kind, PublishingKind)]

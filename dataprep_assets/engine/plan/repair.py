"""Takes a damaged file out of the cache, so that its task is stale and is built again."""

from collections.abc import Callable
from typing import TypeVar

from dataprep_assets.engine.cache.entries import CacheDir, Damage
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.kind import KINDS
from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.errors import DamagedError
from dataprep_assets.storage import stored
from dataprep_assets.storage.locate import locate

T = TypeVar("T")


class Repair:
    """Discards each damaged file once. One that is damaged again points to the storage itself."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.discarded: list[DamagedError] = []

    def discard(self, error: DamagedError) -> bool:
        """Remove a damaged cache file, and return whether it belonged to a task.

        Raise the error if removing the file cannot help.
        """
        if not self.is_cached(error):
            raise error
        self.remember(error)
        self._graph.forget_tokenizers()
        return discard(self._graph.layout, error)

    def is_cached(self, error: DamagedError) -> bool:
        return self._graph.layout.cache.holds(locate(error.url))

    def remember(self, error: DamagedError) -> None:
        """Take note of an error, or raise it if its file has been damaged before."""
        if any(error.url == earlier.url for earlier in self.discarded):
            raise error
        self.discarded.append(error)

    def retry(self, look: Callable[[], T]) -> T:
        """Call a function that reads the cache, until it meets no damaged file."""
        while True:
            try:
                return look()
            except DamagedError as error:
                self.discard(error)


def discard(layout: Layout, error: DamagedError) -> bool:
    """Remove a damaged cache file. If it is a task's, leave a note in place of the receipt."""
    file = locate(error.url)
    is_result = file.parent.parent == layout.cache and file.parent.name in KINDS
    if file.name.endswith(".json") and stored.is_intact(file):
        return is_result  # It has been made again since it was read.
    if is_result:
        cache_dir, key = CacheDir(file.parent), file.name[:32]
        entry = cache_dir.entries().get(key) or cache_dir.entry(key)
        entry.save_damage(Damage({layout.path_of(file): error.problem}))
        entry.clear("done-")
    file.remove()
    return is_result

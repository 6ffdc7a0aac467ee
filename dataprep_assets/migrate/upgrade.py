"""Brings an output folder to today's format, once, before anything is planned in it.

Every step can be done twice, and writes the new before it removes the old. `cache/format.json` is
written last. So an upgrade that is killed is simply run again by the next command.
"""

import logging
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from dataprep_assets.engine.model.aliases import aliases_of
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.kind import KINDS
from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.errors import DamagedError, FatalError, explain
from dataprep_assets.project.settings import TokenizerSettings
from dataprep_assets.storage import stored
from dataprep_assets.storage.leases import clear_abandoned, holders, lease

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _State:
    retry_at: float | None = None
    """When to go through the upgrade again, since an input or the hub was out of reach."""


def upgrade(graph: Graph, tokenizer: TokenizerSettings, base: str) -> None:
    layout = graph.layout
    if _is_upgraded(layout) or not layout.root.is_folder():
        return
    if not layout.format_file.stat() and not _has_results(layout):
        with suppress(OSError):
            stored.save(layout.format_file, _State())
        return
    # Nearly every command has returned by now, without the cost of this import.
    from dataprep_assets.migrate.to_version_2 import upgrade_to_2

    try:
        with _alone(layout):
            if not _is_upgraded(layout):
                if not layout.format_file.stat():
                    _log.warning(
                        "Checking and upgrading what is stored in %s.", layout.root.shown()
                    )
                stored.save(layout.format_file, _State(upgrade_to_2(graph, tokenizer, base)))
    except OSError as error:
        raise FatalError(
            f"{layout.root.shown()} needs an upgrade to this version's format, which failed: "
            f"{explain(error)}. Run `dataprep status` once with the right to write there."
        ) from None


def _is_upgraded(layout: Layout) -> bool:
    try:
        retry_at = stored.load(layout.format_file, _State).retry_at
        aliases_of(layout)
    except (FileNotFoundError, NotADirectoryError, DamagedError):
        return False
    return retry_at is None or time.time() < retry_at


def _has_results(layout: Layout) -> bool:
    folders = [layout.cache_dir(kind).folder for kind in KINDS if kind != "raw"]
    memos = (
        layout.tokenizers / name for name in layout.tokenizers.names() if name.endswith(".json")
    )
    return any(folder.names() for folder in (*folders, layout.datasets)) or not all(
        map(stored.is_intact, memos)
    )


@contextmanager
def _alone(layout: Layout) -> Iterator[None]:
    """Wait until no other upgrade runs, and refuse to work beside an earlier version."""
    clear_abandoned(layout.runs)
    for file in (layout.runs / name for name in layout.runs.names() if name.endswith(".json")):
        with suppress(FileNotFoundError, DamagedError):
            if stored.load(file, stored.Versioned).format_version < stored.FORMAT_VERSION:
                raise FatalError(
                    f"an earlier dataprep is working in {layout.root.shown()}. Stop it, or let it "
                    "finish, and try again."
                )
    while True:
        with lease(layout.runs, "upgrade"):
            if len(holders(layout.runs, "upgrade")) <= 1:
                yield
                return
        # Two that start at once both step back, for different times.
        time.sleep(random.uniform(0.1, 1))

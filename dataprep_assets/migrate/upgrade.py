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

from dataprep_assets.engine.model.aliases import Aliases, aliases_of
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.kind import KINDS
from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.entropy.step import Entropies
from dataprep_assets.errors import DamagedError, DataprepError, FatalError, explain, without_secrets
from dataprep_assets.images.step import ImageIndex
from dataprep_assets.migrate.builds import (
    convert_verdicts,
    needs_token_files,
    note_alias,
    stored_builds,
    unless_damaged,
)
from dataprep_assets.migrate.old_cache import OldCache, OldResult
from dataprep_assets.migrate.results import (
    carry_entropies,
    carry_tokens,
    check_indexes,
    seal_token_files,
)
from dataprep_assets.migrate.tokenizers import check_tokenizer, renew_memos
from dataprep_assets.project.settings import TokenizerSettings
from dataprep_assets.storage import stored
from dataprep_assets.storage.leases import clear_abandoned, holders, lease
from dataprep_assets.tokens.step import Tokens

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
    try:
        with _alone(layout):
            if not _is_upgraded(layout):
                if not layout.format_file.stat():
                    _log.warning(
                        "Checking and upgrading what is stored in %s.", layout.root.shown()
                    )
                stored.save(layout.format_file, _State(_upgrade(graph, tokenizer, base)))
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


def _upgrade(graph: Graph, tokenizer: TokenizerSettings, base: str) -> float | None:
    """Do all that can be done now, and return when to try the rest, if there is any."""
    layout, is_complete, retry_at = graph.layout, True, None
    tokens, models, entropies, indexes = (
        OldCache(layout.cache_dir(kind))
        for kind in ("tokens", "entropy_model", "entropies", "index")
    )
    aliases, carried = Aliases(), list[OldResult]()
    with suppress(DamagedError):
        aliases = aliases_of(layout)

    @contextmanager
    def or_later() -> Iterator[None]:
        """Leave the block for the next command if an input is out of reach."""
        nonlocal is_complete
        try:
            yield
        except DamagedError:
            raise
        except (DataprepError, OSError):
            is_complete = False

    with or_later():
        retry_at = check_tokenizer(tokenizer, base, layout.tokenizers)
    for step in graph.steps:
        with or_later():
            if isinstance(step, Tokens) and tokens:
                carried += carry_tokens(step, tokens, aliases)
            elif isinstance(step, Entropies) and models:
                carried += carry_entropies(step, models, entropies)
            elif isinstance(step, ImageIndex) and indexes:
                check_indexes(step, indexes, aliases)

    builds, in_use = stored_builds(graph), set[str]()
    for build in builds:
        with unless_damaged():
            in_use |= needs_token_files(build)
            note_alias(graph, build, aliases)
    if aliases != Aliases() or layout.aliases.stat():
        stored.save(layout.aliases, aliases)
    convert_verdicts(layout, builds)
    _remove_listings_with_secrets(layout)
    if not is_complete:
        return 0
    seal_token_files(tokens)
    for result in carried:
        if result.receipt.result.get("digest") not in in_use:
            result.remove()
    for kind in KINDS:
        for receipt in OldCache(layout.cache_dir(kind)).first_receipts.values():
            receipt.remove()
    renew_memos(layout.tokenizers)
    return retry_at


def _remove_listings_with_secrets(layout: Layout) -> None:
    """Version 0.2 stored URLs whole, with their tokens."""
    for file in (layout.listings / name for name in layout.listings.names()):
        if without_secrets(text := file.read().decode(errors="replace")) != text:
            file.remove()

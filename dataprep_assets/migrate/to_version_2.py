"""Upgrades an output folder of format version 1, as dataprep 0.1 and 0.2 wrote it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dataprep_assets.engine.model.aliases import Aliases, aliases_of
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.kind import KINDS
from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.entropy.step import Entropies
from dataprep_assets.errors import DamagedError, DataprepError, without_secrets
from dataprep_assets.images.step import ImageIndex
from dataprep_assets.migrate.builds import (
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
    retire_token_files,
)
from dataprep_assets.migrate.tokenizers import check_tokenizer, renew_memos
from dataprep_assets.migrate.verdicts import convert_verdicts
from dataprep_assets.project.settings import TokenizerSettings
from dataprep_assets.storage import stored
from dataprep_assets.tokens.step import Tokens


def upgrade_to_2(graph: Graph, tokenizer: TokenizerSettings, base: str) -> float | None:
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
    carried += list(retire_token_files(tokens, {result.entry.key for result in carried}))
    for result in carried:
        result.remove(keep_outputs=result.receipt.result.get("digest") in in_use)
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

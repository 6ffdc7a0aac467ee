"""What the command line and the UI show of a dataset's builds."""

from collections.abc import Mapping, Sequence

from msgspec import to_builtins

from dataprep_assets.engine.layout import Layout
from dataprep_assets.mixture.summary import mix_table
from dataprep_assets.report.metadata import Check, Link, Metadata
from dataprep_assets.report.wording import counted
from dataprep_assets.shards.builds import CARD, Build, DatasetInfo
from dataprep_assets.shards.card import account_table
from dataprep_assets.shards.formats import format_of
from dataprep_assets.shards.manifest import MANIFEST


def build_summary(build: Build) -> str:
    """Say what a build holds, and where its manifest and its data card are."""
    info = build.info()
    where = f"{(build.folder.parent / MANIFEST).shown()}\n  {(build.folder / CARD).shown()}"
    size, shards = info.selected, counted(info.shards, "shard")
    content = f"{counted(size.documents, 'document')} and {counted(size.tokens, 'token')}"
    if not info.holds_sequences:
        return f"{content} in {shards}\n  {where}"
    if info.holds_samples:
        content = f"{counted(size.documents, 'sample')} and {counted(size.tokens, 'token')}"
        full = size.tokens / (info.sequences * info.seq_len)
        rows = format_of(info).contents(info)
        return f"{rows} in {shards}, from {content} ({full:.1%} full)\n  {where}"
    tail = f"last {counted(info.dropped_tokens, 'token')} dropped"
    if info.padding_tokens or info.cut_documents is not None:
        share = info.padding_tokens / (size.tokens + info.padding_tokens)
        tail = f"{counted(info.padding_tokens, 'token')} of padding, {share:.2%}"
    if info.cut_documents is not None:
        tail += f"; {counted(info.cut_documents, 'long document')} cut"
    if info.accounts.empty:
        tail += f", {counted(info.accounts.empty, 'empty record')} left out"
    return f"{format_of(info).contents(info)} in {shards}, from {content} ({tail})\n  {where}"


def build_metadata(layout: Layout, builds: Sequence[Build], labels: Mapping[str, str]) -> Metadata:
    """Describe a training build and its validation build. `labels` name the reasons."""

    def card_links(build: Build, label: str) -> Metadata:
        card = build.folder / CARD
        return {label: Link(layout.path_of(card)), f"{label} path": card}

    build, *held_out = builds
    info = build.info()
    shown: Metadata = {
        "sequences": info.loader_sequences,
        "shards": info.shards,
        "documents": info.selected.documents,
        "tokens": info.selected.tokens,
        "rejects": info.accounts.rejected,
        "dropped tokens": info.dropped_tokens,
        "padding tokens": info.padding_tokens,
        "build": info.build,
        "path": build.folder.parent / MANIFEST,
        "build path": build.folder,
        **card_links(build, "data card"),
    }
    for one in held_out:
        shown["validation"] = one.folder.parent / MANIFEST
        shown |= card_links(one, "validation data card")
    if info.cut_documents is not None:
        shown["cut documents"] = info.cut_documents
    sizes = {name: (one.available, one.selected) for name, one in info.mixture.items()}
    return shown | {"mix": mix_table(sizes, "tokens")[0], "account": account_table(info, labels)}


def build_checks(info: DatasetInfo, defects: Sequence[str], read_back: bool) -> list[Check]:
    accounts: Metadata = to_builtins(info.accounts) | {
        "selected tokens": info.selected.tokens,
        "dropped tokens": info.dropped_tokens,
        "padding tokens": info.padding_tokens,
        "sequences": info.sequences,
    }
    imbalance = info.imbalance()
    about: Metadata = {"build": info.build, "read back": read_back}
    integrity = " ".join(defects) or f"No fault found in {counted(info.shards, 'shard')}."
    return [
        Check("token_accounts", not imbalance, imbalance or "The counts add up.", accounts),
        Check("shard_integrity", not defects, integrity, about),
    ]

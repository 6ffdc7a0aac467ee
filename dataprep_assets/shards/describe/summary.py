"""What the command line and the UI show of a dataset's builds."""

from collections.abc import Sequence

from msgspec import to_builtins

from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.mixture.accounts import SPLIT_REASONS
from dataprep_assets.mixture.display import mix_metadata
from dataprep_assets.mixture.step import MixtureStep
from dataprep_assets.mixture.summary import size_text
from dataprep_assets.report.metadata import Check, Link, Marked, Metadata, Outcome, Preview
from dataprep_assets.report.wording import counted
from dataprep_assets.shards.builds.build import CARD, TOKENIZER_FOLDER, Build, DatasetInfo
from dataprep_assets.shards.builds.manifest import MANIFEST
from dataprep_assets.shards.describe.account import account_table
from dataprep_assets.shards.describe.card_samples import FirstRecord
from dataprep_assets.shards.formats import format_of


def build_outcome(builds: Sequence[Build], for_trainers: str, kept: str) -> Outcome:
    """Describe what a training build and its validation build hold, and where they are."""
    (build, *held_out), info = builds, builds[0].info()
    details = [f"Packed: {packed}"] if (packed := _packing(info)) else []
    details += [kept] if kept else []
    for validation in held_out:
        folder = validation.folder.parent.shown()
        details.append(f"Validation: {_contents(validation.info())}, in {folder}")
    details.append(f"Data card: {(build.folder / CARD).shown()}")
    return Outcome(_contents(info), build.folder.parent / MANIFEST, details, for_trainers)


def _contents(info: DatasetInfo) -> str:
    is_counted = info.holds_sequences or info.holds_messages
    records = format_of(info).contents(info) if is_counted else size_text(info.selected)
    return f"{records} in {counted(info.shards, 'shard')}"


def _packing(info: DatasetInfo) -> str | None:
    size = info.selected
    if not info.holds_sequences or info.packing == "none":
        return None
    if info.holds_samples:
        content = f"{counted(size.documents, 'sample')} and {counted(size.tokens, 'token')}"
        return f"{content} ({size.tokens / (info.sequences * info.seq_len):.1%} full)"
    tail = f"last {counted(info.dropped_tokens, 'token')} dropped"
    if info.padding_tokens or info.cut_documents is not None:
        share = info.padding_tokens / (size.tokens + info.padding_tokens)
        tail = f"{counted(info.padding_tokens, 'token')} of padding, {share:.2%}"
    if info.cut_documents is not None:
        tail += f"; {counted(info.cut_documents, 'long document')} cut"
    return f"{size_text(size)} ({tail})"


def build_metadata(layout: Layout, builds: Sequence[Build], mix: MixtureStep) -> Metadata:
    """Describe a training build and its validation build."""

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
    for validation in held_out:
        shown["validation"] = validation.folder.parent / MANIFEST
        shown |= card_links(validation, "validation data card")
    if info.segments:
        shown["segments"] = len(info.segments)
    if info.cut_documents is not None:
        shown["cut documents"] = info.cut_documents
    if info.trained_tokens:
        shown["trained tokens"] = info.trained_tokens
    if info.holds_samples:
        shown["tokenizer path"] = build.folder / TOKENIZER_FOLDER
    return shown | {
        **mix_metadata(info.mixture, mix.config, "mix"),
        "account": account_table(info, mix.drop_labels | SPLIT_REASONS),
    }


def record_metadata(record: FirstRecord) -> Metadata:
    """Show a build's first record, with each document under its name."""
    parts: list[tuple[str, bool]] = []
    for excerpt in record.excerpts:
        gap = "\n" if parts else ""
        parts.append((f"{gap}── {excerpt.source}", False))
        parts += [(run.text, run.trained) for run in excerpt.runs]
    if any(trained for _, trained in parts):
        return {"first sequence (+ is trained)": Marked(parts)}
    return {"first sequence": Preview("\n".join(text for text, _ in parts))}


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

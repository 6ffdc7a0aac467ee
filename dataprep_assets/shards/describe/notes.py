"""Warns of a dataset's settings and builds that a trainer would not take as the user meant."""

from collections.abc import Collection, Iterator, Sequence

from tqdm import tqdm

from dataprep_assets.project.datasets import DatasetSettings
from dataprep_assets.report.wording import counted
from dataprep_assets.shards.builds.build import VALIDATION_FOLDER, SegmentInfo, current_build
from dataprep_assets.shards.builds.pins import builds_below, old_bytes, stored_builds
from dataprep_assets.storage.location import Location

MEGATRON_ROWS = (
    "its Megatron files hold cut rows, which Megatron joins with no end-of-text between them; "
    "a new build holds whole documents"
)


def has_megatron_rows(dataset: Location) -> bool:
    build = current_build(dataset)
    return bool(build and build.info().has_megatron_rows)


def _too_short_notes(dataset: Location) -> Iterator[str]:
    """A trainer cuts its own sequences from whole documents, and may find too few tokens."""
    for name, folder in (("training", dataset), ("validation", dataset / VALIDATION_FOLDER)):
        if (build := current_build(folder)) and not (info := build.info()).loader_sequences:
            yield (
                f"the {name} set has {info.selected.tokens:,} tokens, which is less than one "
                f"sequence of {info.seq_len + 1:,}. Add data, or lower seq_len"
            )


def kept_text(segments: Sequence[SegmentInfo], written: Collection[str]) -> str:
    total = sum(segment.bytes for segment in segments)
    kept = [segment.bytes for segment in segments if segment.id not in written]
    if not kept:
        return f"Wrote {counted(len(segments), 'segment')} ({_size(total)}), and kept none"
    wrote = f", and wrote {_size(total - sum(kept))}" if written else ""
    return (
        f"Kept {len(kept):,} of {counted(len(segments), 'segment')} from earlier builds "
        f"({sum(kept) / total:.1%} of {_size(total)}){wrote}"
    )


def old_builds_notes(
    settings: DatasetSettings, dataset: Location, named: Sequence[Location]
) -> Iterator[str]:
    """Say what frees the old builds, if they take more room than the current one."""
    if settings.keep_builds or len(builds_below(dataset)) < 2:
        return
    builds = stored_builds(dataset)
    current = sum(stored.size for stored in builds if stored.current)
    if (old := old_bytes(builds, named)) > current > 0:
        yield (
            f"its old builds take {_size(old)}, and the current one {_size(current)}. "
            "`dataprep gc --keep 1` frees them, and keep_builds: 2 does so after each build. "
            "First pin any that a trainer still reads"
        )


def _size(size: int) -> str:
    return str(tqdm.format_sizeof(size, "B"))


def format_notes(settings: DatasetSettings, dataset: Location) -> Iterator[str]:
    for name in settings.ignored:
        yield (
            f"{name} has no effect on format: {settings.format}, which stores whole documents in "
            "shards of its own size"
        )
    if not (build := current_build(dataset)):
        return
    if (info := build.info()).holds_whole_documents:
        yield from _too_short_notes(dataset)
    if info.has_megatron_rows:
        yield f"do not give build {build.id} to Megatron: {MEGATRON_ROWS}"
    elif (
        info.padding_tokens and not info.holds_samples and info.tokenizer.pad == info.tokenizer.eos
    ):
        yield (
            f"the pad is also the end-of-text, id {info.tokenizer.eos}, so a trainer that masks "
            "padding by id never learns to end a document. Use TokenLoader's masks=True, or set "
            "tokenizer.pad_token to another token"
        )

"""Warns of a dataset's settings and builds that a trainer would not take as the user meant."""

from collections.abc import Iterator

from dataprep_assets.project.datasets import DatasetSettings
from dataprep_assets.shards.builds.build import VALIDATION_FOLDER, current_build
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

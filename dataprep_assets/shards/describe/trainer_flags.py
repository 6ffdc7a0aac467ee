"""Writes the flags and settings to give each trainer that reads a build's format.

What is printed must run under the trainer's own defaults, and must read no other data than the
build's. docs/reference/trainers.md names the version of each trainer that it follows.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from dataprep_assets.errors import one_line
from dataprep_assets.instruct.templates.source import ChatModel
from dataprep_assets.shards.describe.trainers.fine_tuning import FineTuningCalls
from dataprep_assets.shards.describe.trainers.open_lm import open_lm_lines
from dataprep_assets.shards.describe.trainers.splits import Split as Split
from dataprep_assets.shards.describe.trainers.splits import Splits, literal
from dataprep_assets.shards.describe.trainers.whole_documents import whole_documents_lines
from dataprep_assets.shards.formats import FORMATS
from dataprep_assets.shards.formats.tar import TarFormat
from dataprep_assets.shards.formats.whole_documents import WholeDocuments


@dataclass(frozen=True)
class TrainerFlags:
    """The instructions for training on a build, and on its validation build if it has one."""

    output: str
    """The project's output folder."""
    features: Mapping[str, str]
    """Each field of a line with its type for `datasets`, if the build holds documents as JSON."""
    training: Split
    validation: Split | None = None
    model: ChatModel | None = None
    """The model of a fine-tuning dataset."""

    def text(self) -> str:
        """Return a heading for each trainer, with its arguments indented below it."""
        return "\n".join(map(one_line, self._lines()))

    def _lines(self) -> Iterator[str]:
        splits = Splits(self.output, self.training, self.validation)
        match FORMATS[self.training.info.format]:
            case TarFormat() as format:
                yield from _tar_lines(splits, format)
            case WholeDocuments() as format:
                yield from whole_documents_lines(splits, format)
            case _ if self.model:
                yield from FineTuningCalls(splits, self.model).lines()
            case _:
                yield from _json_lines(splits, self.features)
        if self.training.info.holds_tokens:
            yield from _loader_lines(self.training)


def _tar_lines(splits: Splits, format: TarFormat) -> Iterator[str]:
    if format.codec.read_by_open_lm:
        yield from open_lm_lines(splits)
    parsed = "" if format.codec.parsed_by_datasets else ", as text for json.loads"
    yield f'For Hugging Face\'s datasets, which puts the ids in "{format.member}"{parsed}:'
    yield f'  load_dataset("webdataset", data_files={splits.data_files("tar")})'


def _json_lines(splits: Splits, features: Mapping[str, str]) -> Iterator[str]:
    # Without features, the first lines decide the columns, and a later id is an error.
    columns = ", ".join(f"{literal(name)}: {kind}" for name, kind in features.items())
    files = splits.data_files("jsonl")
    yield "For Hugging Face's datasets:"
    yield f'  load_dataset("json", data_files={files}, features=Features({{{columns}}}))'


def _loader_lines(training: Split) -> Iterator[str]:
    info = training.info
    batch = max(1, min(8, info.loader_sequences))
    yield (
        "For PyTorch:"
        if info.holds_samples
        else "For PyTorch, or as TokenDataset(…) for Hugging Face's Trainer:"
    )
    yield f"  TokenLoader({literal(training.folder)}, batch_size={batch}, masks=True)"
    if info.packing != "none":
        yield "  # A Hugging Face model keeps the documents apart only with use_cache=False."
        yield "  # MPT and BLOOM never do."

"""Checks and encodes one file's pairs, labelled answers or prompts.

Each is stored as TRL's columns, and as one document of a token file. That has both sides of a pair,
and gives a dataset the lengths, the hashes and the masks to show.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from dataprep_assets.corpus.documents.drops import Drop
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.formats.reader import Reading
from dataprep_assets.corpus.passes.jobs import Output
from dataprep_assets.corpus.records import Block
from dataprep_assets.instruct.templates.choice import template_of
from dataprep_assets.instruct.templates.source import ChatModel
from dataprep_assets.instruct.validate.examine import (
    CONTROL_TOKEN_TEXT,
    RecordChecker,
    Sample,
    ValidationOptions,
)
from dataprep_assets.instruct.validate.records import examined
from dataprep_assets.instruct.validate.samples import (
    SampleBatch,
    SampleFile,
    SampleRows,
    write_samples,
)
from dataprep_assets.project.datasets import MESSAGE_COLUMNS
from dataprep_assets.storage.columns import LINE, ArrowTable, table_of

ROWS, ROW = "rows", "row"
"""The output with each record's columns, and its one column, which holds them as JSON.

In that JSON, each message is itself a string of JSON, as a Parquet file has it.
"""
TOOLS, VARIABLES, RICH_MESSAGES = "tools", "chat_template_kwargs", "rich messages"


@dataclass(frozen=True)
class MessageFile:
    digest: str
    samples: SampleFile
    uses: list[str]
    """What some record needs: TOOLS, VARIABLES, or RICH_MESSAGES with more than a role and text."""


@dataclass(frozen=True)
class MessageBlock:
    samples: SampleBatch
    rows: ArrowTable
    uses: set[str]


@dataclass(frozen=True)
class MessageJob:
    model: ChatModel
    options: ValidationOptions
    format: str
    cleaned_by: TextRule | None

    @property
    def reading(self) -> Reading:
        return Reading(None, exact=True)

    def convert(self, block: Block, first: bool) -> MessageBlock:
        template, table, samples = template_of(self.model), SampleRows(), []
        checker = RecordChecker(template, self.options, self.format)
        for line, name, sample in examined(block, checker, self.cleaned_by):
            if isinstance(sample, Sample) and sample.kind == self.format:
                samples.append((line, name, sample))
            elif isinstance(sample, Sample):
                table.skipped[sample.noun] += 1
        lines = [line for line, _, sample in samples for _ in sample.sides]
        rows = [row for _, _, sample in samples for row in sample.sides]
        encoded, uses = iter(template.encode(rows, lines, first)), set[str]()
        for line, record_id, sample in samples:
            sides, columns = list(islice(encoded, len(sample.sides))), sample.columns
            messages = [
                message for name in MESSAGE_COLUMNS[self.format] for message in columns[name]
            ]
            label = str(columns.get("label", "")).encode()
            table.add(line, record_id, messages, [sides], label)
            spelled = CONTROL_TOKEN_TEXT if CONTROL_TOKEN_TEXT in sample.warnings else ""
            if reason := sample.reason_to_drop(sides) or spelled:
                table.drops.append(Drop(line, reason))
            uses |= {name for name in (TOOLS, VARIABLES) if columns[name]}
            if not all(map(_is_plain, messages)):
                uses.add(RICH_MESSAGES)
        stored = {
            LINE: np.array([line for line, _, _ in samples], np.int64),
            ROW: [sample.stored for _, _, sample in samples],
        }
        return MessageBlock(table.packed(), table_of(stored), uses)

    def write(self, converted: Iterator[MessageBlock], output: Output) -> MessageFile:
        import pyarrow.parquet as pq

        uses = set[str]()

        def batches() -> Iterator[SampleBatch]:
            for block in converted:
                if len(block.rows):
                    rows.write_table(block.rows)
                uses.update(block.uses)
                yield block.samples

        schema = table_of({LINE: np.empty(0, np.int64), ROW: []}).schema
        with (
            output(ROWS).create() as stream,
            pq.ParquetWriter(
                stream, schema, compression="zstd", use_dictionary=False, write_statistics=[LINE]
            ) as rows,
        ):
            samples = write_samples(batches(), output)
        return MessageFile(samples.digest, samples, sorted(uses))


def _is_plain(message: dict[str, Any]) -> bool:
    return message.keys() == {"role", "content"} and isinstance(message["content"], str)

"""Estimates what one file of an instruct set gives a dataset, for `build --dry-run`."""

import random
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dataprep_assets.corpus.documents.extraction import documents_of
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.formats.reader import read_blocks
from dataprep_assets.corpus.passes.jobs import FileJob
from dataprep_assets.corpus.records import Block
from dataprep_assets.errors import RefusedError
from dataprep_assets.storage.inputs import InputFile
from dataprep_assets.tokens.sampling import FileEstimate

_DRAWS = 2000


@dataclass(frozen=True)
class SampleEstimator:
    """Reads every record, and runs the build's own job on an even draw of them."""

    job: FileJob[Any]
    kept_only: TextRule | None
    seed: int

    def of_file(self, file: InputFile, max_rejected: float = 1) -> FileEstimate:
        block, records, unreadable = self._draw(file)
        samples, scale = self.job.convert(block, True).samples, records / (len(block.lines) or 1)
        rejected = unreadable + round(scale * len(block.rejects))
        if block.rejects and rejected > max_rejected * (records + unreadable):
            raise RefusedError(
                f"{file.line_name(block.rejects[0].line)}: {block.rejects[0].reason}. About "
                f"{rejected:,} of {records + unreadable:,} records rejected, above max_rejected."
            )
        if self.kept_only:
            documents_of(block, self.kept_only)
        dropped = [part.line for part in block.skipped]
        table = samples.tokens.table
        is_kept = ~np.isin(table["line"], dropped)
        sizes = np.diff(table["end"].astype(np.int64), prepend=0)[is_kept]
        each = np.bincount(
            np.searchsorted(block.lines, table["line"][is_kept]), sizes, len(block.lines)
        )
        variance = float(each.var()) * records * (scale - 1) if len(each) else 0
        return FileEstimate(
            round(scale * len(sizes)), 0, scale * float(sizes.sum()), variance, rejected, []
        )

    def _draw(self, file: InputFile) -> tuple[Block, int, int]:
        """Return the drawn records, the number of records, and the number that cannot be parsed."""
        chance, drawn = random.Random(self.seed), list[tuple[int, dict[str, Any]]]()
        block, records, unreadable = Block(), 0, 0
        for block in read_blocks(file, self.job.reading):
            unreadable += len(block.rejects)
            for pair in zip(block.lines, block.records, strict=True):
                if (records := records + 1) <= _DRAWS:
                    drawn.append(pair)
                elif (place := chance.randrange(records)) < _DRAWS:
                    drawn[place] = pair
        drawn.sort(key=lambda pair: pair[0])
        lines, some = [line for line, _ in drawn], [record for _, record in drawn]
        return (
            replace(block, lines=lines, records=some, rejects=[], skipped=[]),
            records,
            unreadable,
        )

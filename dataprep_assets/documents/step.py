"""The asset `<corpus>/documents`, which publishes a table of each file's documents as Parquet."""

import re
import time
from collections.abc import Mapping, Sequence
from functools import partial

from dataprep_assets.clean.thresholds import deriving_settings
from dataprep_assets.documents.table import DocumentTable, document_table
from dataprep_assets.engine.cache.entries import CacheEntry, Receipt
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.maintain.publishing_kind import PublishingKind
from dataprep_assets.engine.maintain.removed import RecordedCopies
from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.engine.model.step import RunContext, Step, Task, summed
from dataprep_assets.engine.plan.per_file import PerFileStep
from dataprep_assets.engine.plan.publishing import Publisher
from dataprep_assets.report.metadata import Metadata
from dataprep_assets.storage.checksums import ChecksummedOutput
from dataprep_assets.storage.columns import write_parquet
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.step import Tokens

SUFFIX = "parquet"


def _folder_of(layout: Layout, corpus: str) -> Location:
    return layout.root / "documents" / corpus


class Documents(PerFileStep):
    kind = PublishingKind(
        "documents",
        version=1,
        description="A table of each file's documents, for DuckDB or pandas: their lines, ids, "
        "tokens, fields, signals, scores and signatures. It reads no text, and no dataset "
        "waits for it.",
        upstream=("tokens", "signals", "fields", "minhash", "scores"),
        outputs=(SUFFIX,),
        find_removed=RecordedCopies("documents", _folder_of),
        published=(r"documents/\w+/.*\.parquet",),
    )
    uses_file_name = True

    def __init__(self, tokens: Tokens, facts: Sequence[Step]) -> None:
        super().__init__(tokens.entry, [tokens, *facts], tokens.layout)
        self._tokens, self.folder = tokens, _folder_of(tokens.layout, tokens.entry)
        self.publisher = Publisher(self, self.folder, _copies)

    def settings(self, shared: Sequence[Task]) -> NamedValues:
        clean = self._tokens.corpus.clean
        return {"corpus": self.entry, **(deriving_settings(clean) if clean else {})}

    def make(self, task: Task, run: RunContext) -> Receipt:
        write = partial(_write, document_table(task.inputs), task.cache)
        return run.pool.submit(write).result()

    def metadata(self, task: Task) -> Metadata:
        (path,) = _copies(task.partition or "", True)
        return {"path": self.folder / path, **self.totals([task])}

    def totals(self, tasks: Sequence[Task]) -> Metadata:
        return {**summed(tasks, {"documents": "documents"})}


def _copies(partition: str, passed: bool) -> Mapping[str, str]:
    """Name a table after its file. All lie in one folder, so that `*.parquet` finds them."""
    name = re.sub(r"[^\w.-]", "_", partition, flags=re.ASCII)
    # Tools pass over names that start with a dot or an underscore, and two files may now be alike.
    if name != partition or not name[0].isalnum():
        name = f"{name[-150:].lstrip('._-')}-{fingerprint(partition)[:12]}".lstrip("-")
    return {f"{name}.parquet": SUFFIX}


def _write(table: DocumentTable, cache: CacheEntry) -> Receipt:
    started, output = time.monotonic(), ChecksummedOutput(cache.file(SUFFIX))
    rows = write_parquet(output, table.published_groups())
    seconds = time.monotonic() - started
    return cache.save_receipt(
        Receipt({"documents": rows}, seconds, outputs={SUFFIX: output.checksum})
    )

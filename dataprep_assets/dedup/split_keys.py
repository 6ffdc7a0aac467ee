"""The asset `<corpus>/split_keys`, which has two hashes of each document.

The `hash` decides whether it is held out. Documents with the same `key` lie on the same side.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import xxhash

from dataprep_assets.corpus.documents.extraction import nonempty_documents, reading_of
from dataprep_assets.corpus.documents.record_step import RecordStep
from dataprep_assets.corpus.documents.split_hash import UNTRIMMED, split_hash
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.documents.text_step import with_stored_text
from dataprep_assets.corpus.formats.reader import Reading
from dataprep_assets.corpus.passes.jobs import Output
from dataprep_assets.corpus.records import ID_FIELD, Block
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.model.kind import Kind
from dataprep_assets.engine.model.step import RunContext, Step, Task, summed
from dataprep_assets.report.metadata import Metadata
from dataprep_assets.storage.columns import LINE, ArrowTable, in_groups, table_of, write_parquet

SUFFIX, KEY, HASH = "parquet", "key", "hash"
_ASCII_SPACES = bytes(code for code in range(128) if chr(code).isspace())
_OTHER_SPACES = re.compile(r"[\x85\xa0\u1680\u2000-\u200b\u2028\u2029\u202f\u205f\u3000\ufeff]+")


def split_key(text: str) -> int:
    """Return a hash of a text without any of its white space."""
    data = (text if text.isascii() else _OTHER_SPACES.sub("", text)).encode()
    return xxhash.xxh3_64_intdigest(data.translate(None, _ASCII_SPACES))


@dataclass(frozen=True)
class SplitKeyJob:
    rule: TextRule

    @property
    def reading(self) -> Reading:
        return reading_of(self.rule, ID_FIELD)

    def convert(self, block: Block, first: bool) -> ArrowTable:
        documents = nonempty_documents(block, self.rule)
        keys = np.array([split_key(document.text) for document in documents], np.uint64)
        untrimmed = (doc.record.get(UNTRIMMED) if self.rule.stored else 0 for doc in documents)
        pairs = zip(untrimmed, documents, strict=True)
        hashes = np.array([old or split_hash(doc.text) for old, doc in pairs], np.uint64)
        lines = np.array([document.line for document in documents], np.int64)
        return table_of({LINE: lines, KEY: keys, HASH: hashes})

    def write(self, converted: Iterator[ArrowTable], output: Output) -> dict[str, int]:
        return {"keys": write_parquet(output(SUFFIX), in_groups(converted), use_dictionary=False)}


class SplitKeys(RecordStep):
    kind = Kind(
        "split_keys",
        version=1,
        description="The hashes of each document's text that decide its side of the validation "
        "split.",
        upstream=("raw", "trimmed"),
        outputs=(SUFFIX,),
    )

    def __init__(self, raw: Step, rule: TextRule, trimmed: Sequence[Step] = ()) -> None:
        super().__init__(raw.entry, [raw, *trimmed], raw.layout)
        self._rule = rule
        self.runs_with = None if trimmed else raw

    def settings(self, shared: Sequence[Task]) -> NamedValues:
        return self._rule.named_values()

    def job(self, task: Task, run: RunContext) -> SplitKeyJob:
        return SplitKeyJob(with_stored_text(self._rule, task.inputs))

    def metadata(self, task: Task) -> Metadata:
        return {"path": task.cache.file(SUFFIX), **self.totals([task])}

    def totals(self, tasks: Sequence[Task]) -> Metadata:
        return {**summed(tasks, {"hashed documents": "keys"})}

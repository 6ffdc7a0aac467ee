"""Reads the cleaned text of a file's documents again, for `tables.documents`."""

from collections.abc import Sequence
from functools import partial

import xxhash

from dataprep_assets.compute.pool import Pool
from dataprep_assets.corpus.documents.extraction import documents_of, reading_of
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.documents.text_step import StoredText, with_stored_text
from dataprep_assets.corpus.formats.reader import read_blocks
from dataprep_assets.corpus.records import ID_FIELD
from dataprep_assets.documents.table import document_table, lines_of
from dataprep_assets.engine.model.step import Plans, Task
from dataprep_assets.errors import DataprepError
from dataprep_assets.storage.inputs import InputFile
from dataprep_assets.tokens.step import Tokens
from dataprep_assets.tokens.token_file import TokenFile


def read_texts(tokens: Tokens, tasks: Sequence[Task], plans: Plans, pool: Pool) -> list[str]:
    """Return the text that each document of these tasks was tokenized from."""
    tokens.prepare()
    stored = {
        task.partition: [task]
        for step, plan in plans.items()
        if isinstance(step, StoredText) and step.entry == tokens.entry
        for task in plan.current
    }
    reads = []
    for task in tasks:
        assert task.file
        # A trimmed text is among the task's inputs, and comes first.
        rule = with_stored_text(tokens.rule, [*task.inputs, *stored.get(task.partition, ())])
        reads.append(partial(_texts_of, task.file, rule, document_table([task]).tokens))
    return [text for texts in pool.map(reads) for text in texts]


def _texts_of(file: InputFile, rule: TextRule, tokens: TokenFile) -> list[str]:
    blocks = read_blocks(file, reading_of(rule, ID_FIELD))
    texts = {doc.line: doc.text for block in blocks for doc in documents_of(block, rule)}
    rows = tokens.rows(0, tokens.documents)
    lines = lines_of(rows).tolist()
    for line, text_hash in zip(lines, rows.table["text_hash"], strict=True):
        if xxhash.xxh3_128_digest(texts.get(line, "").encode()) != bytes(text_hash):
            raise DataprepError(
                f"{file.key}, {file.line_name(line)}: the text is not the one that was tokenized. "
                "If the corpus has clean.python, a function may read something that has changed."
            )
    return [texts[line] for line in lines]

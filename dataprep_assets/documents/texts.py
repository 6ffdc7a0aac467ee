"""Reads the cleaned text of a file's documents again, for `tables.documents`."""

from collections.abc import Sequence
from functools import partial

from dataprep_assets.compute.pool import Pool
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.documents.text_step import StoredText, with_stored_text
from dataprep_assets.documents.reread import reread_documents
from dataprep_assets.documents.table import document_table
from dataprep_assets.engine.model.step import Plans, Task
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
    return [document.text for document in reread_documents(file, rule, tokens.read_table())]

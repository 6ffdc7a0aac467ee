"""Reads documents from their input file again, and checks that they are the tokenized ones."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import xxhash
from numpy.typing import NDArray

from dataprep_assets.corpus.documents.document import Document
from dataprep_assets.corpus.documents.extraction import documents_of, reading_of
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.formats.reader import read_blocks
from dataprep_assets.corpus.records import ID_FIELD
from dataprep_assets.errors import FileChangedError
from dataprep_assets.storage.inputs import InputFile


def reread_documents(
    file: InputFile, rule: TextRule, rows: NDArray[np.void], optional_fields: tuple[str, ...] = ()
) -> Iterator[Document]:
    """Yield the document of each of these rows of a token file's table.

    Raise FileChangedError if a document is gone, or if its text has another hash.
    """
    lines, done = np.append(rows["line"].astype(np.int64), -1), 0
    reading = replace(reading_of(rule, ID_FIELD), optional=optional_fields)
    documents = (doc for block in read_blocks(file, reading) for doc in documents_of(block, rule))
    try:
        for document in documents:
            if document.line == lines[done]:
                if xxhash.xxh3_128_digest(document.utf8) != bytes(rows["text_hash"][done]):
                    break
                yield document
                done += 1
    except FileChangedError:
        raise FileChangedError(
            f"{file.location.shown()}: the file changed since it was tokenized. Build again."
        ) from None
    if done < len(rows):
        raise FileChangedError(
            f"{file.location.shown()}, {file.line_name(int(lines[done]))}: the text is not the one "
            "that was tokenized. If the file has changed, build again. If the corpus has "
            "clean.python, a function may read something that has changed."
        )

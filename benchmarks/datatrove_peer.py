"""datatrove on the same job, in its own environment: CORPUS TOKENIZER_JSON OUT WORKERS KIND EOS.

KIND is jsonl, wet or tree.
"""

import sys
from collections.abc import Iterator

from datatrove.data import Document
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.readers import JsonlReader, WarcReader
from datatrove.pipeline.readers.base import BaseDiskReader
from datatrove.pipeline.tokens import DocumentTokenizer


class TreeReader(BaseDiskReader):
    """datatrove has no reader of whole files, so this is the least that a user would write."""

    def read_file(self, filepath: str) -> Iterator[Document]:
        with self.data_folder.open(filepath, "r", encoding="utf-8") as file:
            yield Document(file.read(), filepath)


READERS = {"jsonl": JsonlReader, "wet": WarcReader, "tree": TreeReader}

if __name__ == "__main__":
    corpus, tokenizer, out, workers, kind, eos = sys.argv[1:]
    tokenize = DocumentTokenizer(
        f"{out}/tokens",
        tokenizer_name_or_path=tokenizer,
        eos_token=eos,
        batch_size=1000,
        shuffle_documents=True,
        shuffle_chunk_size=2049,
        seed=0,
    )
    steps = [READERS[kind](corpus), tokenize]
    LocalPipelineExecutor(steps, tasks=4, workers=int(workers), logging_dir=f"{out}/logs").run()

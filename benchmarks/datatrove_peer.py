"""datatrove on the same job. Runs in its own environment: CORPUS TOKENIZER_JSON OUT WORKERS."""

import sys

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.tokens import DocumentTokenizer

if __name__ == "__main__":
    corpus, tokenizer, out, workers = sys.argv[1:]
    tokenize = DocumentTokenizer(
        f"{out}/tokens",
        tokenizer_name_or_path=tokenizer,
        eos_token="<|endoftext|>",
        batch_size=1000,
        shuffle_documents=True,
        shuffle_chunk_size=2049,
        seed=0,
    )
    steps = [JsonlReader(corpus), tokenize]
    LocalPipelineExecutor(steps, tasks=4, workers=int(workers), logging_dir=f"{out}/logs").run()

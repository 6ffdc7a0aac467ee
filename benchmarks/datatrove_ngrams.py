"""datatrove's n-gram filter. Runs in its own environment: CORPUS EVALUATIONS OUT WORKERS."""

import json
import sys
from pathlib import Path

import numpy as np
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.decont import NGramsDecontConfig, NGramsDecontFilter
from datatrove.pipeline.readers import JsonlReader
from datatrove.utils.text import ngrams, simplify_text

if __name__ == "__main__":
    corpus, evaluations, out, workers = sys.argv[1:]
    step = NGramsDecontFilter(f"{out}/index", NGramsDecontConfig(n_grams=13))
    # Its own indexer needs lighteval and the hub's datasets. This gives the same file.
    hashes = set()
    for record in map(json.loads, Path(evaluations).read_bytes().splitlines()):
        for text in (record["QUESTION"], record["LONG_ANSWER"]):
            words = step.tokenizer.word_tokenize(simplify_text(text, step.config.norm_config))
            hashes.update(step.hash_func(" ".join(run)) for run in ngrams(words, 13))
    Path(out, "index").mkdir(parents=True)
    np.array(list(hashes), step.config.hash_config.np_descr).tofile(f"{out}/index/e.index.hashes")
    steps = [JsonlReader(corpus), NGramsDecontFilter(f"{out}/index", step.config)]
    LocalPipelineExecutor(steps, tasks=4, workers=int(workers), logging_dir=f"{out}/logs").run()

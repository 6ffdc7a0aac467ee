"""FineWeb's filters, MinHash, PII replacement and tokens in datatrove. It runs in its own venv.

Usage: python datatrove_cleaning.py CORPUS TOKENIZER_JSON LANGUAGE_MODEL OUT WORKERS
CORPUS has zstd files of JSON lines, or gzipped WARC files, whose text trafilatura extracts.
It prints the CPU seconds of the stages as JSON, and leaves each dropped document's reason in OUT.
"""

import json
import os
import sys
from pathlib import Path

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup import minhash
from datatrove.pipeline.extractors import Trafilatura
from datatrove.pipeline.filters import (
    C4QualityFilter,
    FineWebQualityFilter,
    GopherQualityFilter,
    GopherRepetitionFilter,
    LanguageFilter,
)
from datatrove.pipeline.formatters import PIIFormatter
from datatrove.pipeline.readers import JsonlReader, WarcReader
from datatrove.pipeline.tokens import DocumentTokenizer
from datatrove.pipeline.writers import JsonlWriter
from datatrove.utils.lid import FT176LID


class LocalModel(FT176LID):
    """The model file that dataprep is given, in place of a download."""

    def __init__(self, path):
        super().__init__(["en"])
        self.path = path

    @property
    def model(self):
        from fasttext.FastText import _FastText

        self._model = self._model or _FastText(self.path)
        return self._model


def brief(writer, document):
    return {"id": document.id, **document.metadata}


def cpu_seconds():
    return sum(os.times()[:4])


def main(corpus, tokenizer, model, out, workers):
    files, seconds = len(list(Path(corpus).iterdir())), {}
    if any(Path(corpus).glob("*.warc.gz")):
        readers = [WarcReader(corpus), Trafilatura(favour_precision=True)]
    else:
        readers = [JsonlReader(corpus)]

    def stage(name, *steps, tasks=files):
        before = cpu_seconds()
        options = {"logging_dir": f"{out}/logs/{name}", "start_method": "fork"}
        LocalPipelineExecutor(list(steps), tasks, min(tasks, int(workers)), **options).run()
        seconds[name] = cpu_seconds() - before

    def listed(name):
        return JsonlWriter(f"{out}/{name}", compression=None, adapter=brief)

    language = LanguageFilter(["en"], exclusion_writer=listed("dropped/language"))
    language.model = LocalModel(model)
    kept = f"{out}/kept"
    stage(
        "filters",
        *readers,
        language,
        GopherRepetitionFilter(exclusion_writer=listed("dropped/gopher_repetition")),
        GopherQualityFilter(exclusion_writer=listed("dropped/gopher_quality")),
        C4QualityFilter(filter_no_terminal_punct=False, exclusion_writer=listed("dropped/c4")),
        FineWebQualityFilter(exclusion_writer=listed("dropped/fineweb_quality")),
        JsonlWriter(kept, compression=None),
    )
    stage("signatures", JsonlReader(kept), minhash.MinhashDedupSignature(f"{out}/signatures"))
    stage("buckets", minhash.MinhashDedupBuckets(f"{out}/signatures", f"{out}/pairs"), tasks=14)
    clusters = minhash.MinhashDedupCluster(f"{out}/pairs", f"{out}/ids")
    stage("clusters", clusters, tasks=1)
    stage(
        "tokens",
        JsonlReader(kept),
        minhash.MinhashDedupFilter(f"{out}/ids"),
        PIIFormatter(),
        DocumentTokenizer(f"{out}/tokens", tokenizer, eos_token="<|endoftext|>"),
    )
    print(json.dumps(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])

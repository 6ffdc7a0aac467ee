"""datatrove's MinHash dedup or its sentence dedup, with their defaults. It runs in its own venv.

Usage: python datatrove_dedup.py minhash|sentences CORPUS OUT WORKERS
"""

import sys
from pathlib import Path

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup import minhash, sentence_dedup
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter


def brief(writer, document):
    return {"id": document.id, **document.metadata}


def main(job, corpus, out, workers):
    files = len(list(Path(corpus).glob("*.zst")))

    def stage(name, *steps, tasks=files):
        options = {"logging_dir": f"{out}/logs/{name}", "start_method": "fork"}
        LocalPipelineExecutor(list(steps), tasks, min(tasks, int(workers)), **options).run()

    def reader():
        return JsonlReader(corpus, glob_pattern="*.zst")

    signatures, pairs, ids = (f"{out}/{name}" for name in ("signatures", "pairs", "ids"))
    if job == "sentences":
        # The first step fails unless it is handed the default settings.
        config = sentence_dedup.SentDedupConfig()
        signing = sentence_dedup.SentenceDedupSignature(signatures, config=config)
        stage("signatures", reader(), signing)
        stage("find", sentence_dedup.SentenceFindDedups(signatures, pairs), tasks=1)
        writer = JsonlWriter(f"{out}/kept", compression="zstd")
        stage("filter", reader(), sentence_dedup.SentenceDedupFilter(pairs), writer)
        return
    copies, kept = (
        JsonlWriter(f"{out}/{name}", compression=None, adapter=brief) for name in ("copies", "kept")
    )
    stage("signatures", reader(), minhash.MinhashDedupSignature(signatures))
    stage("buckets", minhash.MinhashDedupBuckets(signatures, pairs), tasks=14)
    stage("clusters", minhash.MinhashDedupCluster(pairs, ids, save_cluster_id=True), tasks=1)
    dropping = minhash.MinhashDedupFilter(ids, exclusion_writer=copies, load_cluster_ids=True)
    stage("filter", reader(), dropping, kept)


if __name__ == "__main__":
    main(*sys.argv[1:])

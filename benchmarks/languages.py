"""FineWeb-2's filters beside datatrove's, on the Debian Handbook's translations and man pages.

Usage: python benchmarks/languages.py CORPUS CONFIGS [de|fr|es|ru|zh|ja ...]

CONFIGS is the folder `configs` of FineWeb-2's repository.
"""

import json
import re
import statistics
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from cleaning import PEER
from duplicates import records, write_corpus
from main_job import new_project, peer_python
from measure import DATAPREP, WORK, measure

from dataprep_assets import tables
from dataprep_assets.clean.signals.step import SignalsStep
from dataprep_assets.corpus.documents.extraction import documents_of, reading_of
from dataprep_assets.corpus.formats.reader import read_blocks
from dataprep_assets.corpus.listing.files import list_inputs
from dataprep_assets.graph import project_graph
from dataprep_assets.project.load import load_project
from dataprep_assets.storage.locate import locate

NAMES = {"de": "deu_Latn", "fr": "fra_Latn", "es": "spa_Latn", "ru": "rus_Cyrl"}
NAMES |= {"zh": "cmn_Hani", "ja": "jpn_Jpan"}
SPLITTERS = ("jieba", "sudachipy", "sudachidict-core")


def filtering_seconds(project: Path, folder: Path) -> float:
    """Return the CPU time of reading and judging the texts in this process, as an estimate does."""
    graph = project_graph(load_project(str(project)))
    rule = next(s for s in graph.steps if isinstance(s, SignalsStep)).cleaning.kept_only
    (file,) = list_inputs([str(folder)], ".", locate(str(project / "out")), ()).files
    runs = []
    for _ in range(3):
        started = time.process_time()
        for block in read_blocks(file, reading_of(rule)):
            documents_of(block, rule)
        runs.append(time.process_time() - started)
    return statistics.median(runs)


def compare(code: str, texts: list[str], configs: Path, python: Path) -> None:
    folder = write_corpus("languages", texts, 1)
    language = {"assume": code, "thresholds": str(configs)}
    clean = {"clean": {"recipe": "fineweb", "language": language, "pii": False}}
    seconds = filtering_seconds(project := new_project(folder, clean), folder)
    whole = measure([DATAPREP, "build", "bench/signals", "--workers", "1"], project)
    measure([DATAPREP, "build", "bench/tokens"], project)
    ours = list(tables.documents(project, "bench")["reason"].fillna(""))
    (file := WORK / "texts.json").write_text(json.dumps(texts))
    script = Path(__file__).with_name("datatrove_languages.py")
    peer = json.loads(subprocess.check_output([python, script, configs, NAMES[code], file]))
    pairs, size = list(zip(ours, peer["reasons"], strict=True)), len("".join(texts).encode()) / 1e6
    same = sum(bool(mine) == bool(theirs) for mine, theirs in pairs) / len(pairs)
    print(
        f"{code}: {len(texts):,} documents, {size:.1f} MB. We keep {ours.count(''):,}, and "
        f"datatrove {peer['reasons'].count(''):,}. The same verdict: {same:.2%}.\n"
        f"  {size / seconds:.1f} MB/s against {size / peer['seconds']:.2f}: "
        f"{peer['seconds'] / seconds:.1f}×. As a cold build, with start-up: {whole.seconds:.1f} s "
        f"against {peer['seconds']:.1f}.\n"
        f"  Other reasons, ours first: {Counter(p for p in pairs if p[0] != p[1]).most_common(5)}",
        flush=True,
    )


if __name__ == "__main__":
    if len(sys.argv) < 3 or not NAMES.keys() >= set(sys.argv[3:]):
        sys.exit(__doc__)
    corpus, thresholds = (Path(argument).resolve() for argument in sys.argv[1:3])
    rows = [row for file in sorted(corpus.glob("*.zst")) for row in records(file)]
    peer = peer_python(*PEER, *SPLITTERS)
    for code in sys.argv[3:] or NAMES:
        is_own = re.compile(rf"manpages-{code}/|debian-handbook/.*/html/{code}-").match
        compare(code, [row["text"] for row in rows if is_own(row["id"])], thresholds, peer)

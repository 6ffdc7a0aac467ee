"""The golden documents, and texts that pass the rules."""

import json
import random
from pathlib import Path

from dataprep_assets_tests.support import shards

_FILE = Path(__file__).parents[1] / "golden" / "cleaning" / "documents.jsonl"
GOLDEN = [json.loads(line) for line in _FILE.read_bytes().splitlines()]

_NOUNS = """baker bridge candle cousin engine forest garden harbour jacket ladder lantern letter
meadow mirror painter river sailor teacher temple wagon window winter village basket""".split()  # noqa: SIM905
_VERBS = ["cleaned", "crossed", "found", "carried", "repaired", "visited", "watched", "painted"]
_KINDS = ["broken", "distant", "early", "frozen", "gentle", "heavy", "narrow", "wooden", "tidy"]


def prose(seed, sentences=10):
    """English that passes FineWeb's rules, with 11 words a sentence. No two texts are alike."""
    choose = random.Random(seed).choice
    return " ".join(
        f"The {choose(_KINDS)} {choose(_NOUNS)} {choose(_VERBS)} that {choose(_KINDS)} "
        f"{choose(_NOUNS)} with {choose(_KINDS)} {choose(_NOUNS)} {choose(_NOUNS)}s."
        for _ in range(sentences)
    )


def written(project, dataset=None):
    """The lines of a build of `format: documents`, in the order of the input files."""
    paths = shards.shard_paths(dataset or project.dataset)
    files = (path.with_suffix(".jsonl") for path in paths)
    rows = [json.loads(line) for file in files for line in file.read_bytes().splitlines()]
    return sorted(rows, key=lambda row: (row["corpus"], row["file"], row["line"]))


def texts_written(project, dataset=None):
    return [row["text"] for row in written(project, dataset)]


def built(project, *names, **request):
    """Build, and require that nothing fails."""
    report = project.build(*names, **request)
    assert not report.failed, [task.traceback or task.reason for task in report.failed]
    return report

"""Cold builds with this checkout and with an earlier commit in turn, and whether the shards agree.

Usage: python benchmarks/earlier_commit.py CORPUS COMMIT [warc|main|cleaned|files ...]

CORPUS is a folder from benchmarks/make-bench-corpus. `warc` needs apt-get and dpkg-deb.
"""

import compileall
import hashlib
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import zstandard
from cleaning import CLEAN, cleaned
from inputs import fresh, html_pages, write_archive
from main_job import CORES, new_project
from many_files import DOCUMENTS, write_project
from measure import DATAPREP, Measured, measure, median

ROOT, RUNS, ARCHIVES = Path(__file__).parent.parent, 3, 4
NewProject = Callable[[], Path]


def warc(corpus: Path) -> NewProject:
    pages, folder = html_pages(fresh("html")), fresh("warc")
    for number in range(ARCHIVES):
        write_archive(folder / f"{number}.warc.gz", "response", pages[number::ARCHIVES])
    return lambda: new_project(folder, {"read_as": "warc", **CLEAN}, dedup="near")


def files(corpus: Path) -> NewProject:
    lines = zstandard.decompress(min(corpus.glob("*.zst")).read_bytes()).splitlines(keepends=True)
    return lambda: write_project("files", lines[:DOCUMENTS], 2000)


JOBS: dict[str, Callable[[Path], NewProject]] = {
    "warc": warc,
    "main": lambda corpus: lambda: new_project(corpus),
    "cleaned": lambda corpus: lambda: cleaned(corpus),
    "files": files,
}


def build(project: Path, source: Path) -> tuple[Measured, str]:
    """Build with the package in a folder. Return the measurements, and a hash of the shards."""
    with patch.dict(os.environ, PYTHONPATH=str(source)):
        measured = measure([DATAPREP, "build", "--workers", str(CORES)], project)
    shards = sorted(project.glob("out/datasets/pretrain/*/shard-*"))
    return measured, hashlib.sha256(b"".join(map(Path.read_bytes, shards))).hexdigest()


def compare(name: str, new: NewProject, earlier: Path) -> None:
    # The first round compiles the kernels of both, and is not counted.
    _, *rounds = ([build(new(), source) for source in (earlier, ROOT)] for _ in range(1 + RUNS))
    before, now = (median([run for run, _ in side]) for side in zip(*rounds, strict=True))
    agree = len({digest for pair in rounds for _, digest in pair}) == 1
    print(
        f"{name}: {now.seconds:.2f} s against {before.seconds:.2f} s; {now.cpu_seconds:.1f} CPU s "
        f"against {before.cpu_seconds:.1f} ({now.cpu_seconds / before.cpu_seconds:.0%}); "
        f"{now.peak_bytes / 1e6:.0f} MB against {before.peak_bytes / 1e6:.0f}; "
        f"{'the same' if agree else 'OTHER'} shards",
        flush=True,
    )


if __name__ == "__main__":
    if len(sys.argv) < 3 or not JOBS.keys() >= set(sys.argv[3:]):
        sys.exit(__doc__)
    source = fresh("earlier")
    archive = subprocess.check_output(["git", "archive", sys.argv[2], "dataprep_assets"], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=source, check=True)
    # Both sides start from compiled bytecode, as an installed package does.
    for package in (source, ROOT / "dataprep_assets"):
        compileall.compile_dir(package, quiet=1)
    for name in sys.argv[3:] or JOBS:
        compare(name, JOBS[name](Path(sys.argv[1]).resolve()), source)

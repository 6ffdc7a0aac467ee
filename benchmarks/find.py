"""`dataprep find` as a whole command, beside `zstdgrep -i` and DuckDB.

Usage: python benchmarks/find.py CORPUS     (a folder from benchmarks/make-bench-corpus)
"""

import json
import shlex
import sys
from pathlib import Path

from main_job import CORES, RUNS, ours
from measure import DATAPREP, WORK, measure, median

TEXTS = ["fixing typographical or formatting errors", "größe der datei", "the"]
# This matches across line ends and in any case, as find does.
DUCKDB = """
import duckdb, re, sys
pattern = r"(?i)" + r"\\s+".join(map(re.escape, sys.argv[1].split()))
sql = "SELECT id FROM read_ndjson(?) WHERE regexp_matches(text, ?)"
print(len(duckdb.execute(sql, [sys.argv[2:], pattern]).fetchall()))
"""


def main(corpus: Path) -> None:
    ours(corpus)
    files = sorted(map(str, corpus.glob("*.zst")))
    for text in TEXTS:
        each_file = f"xargs -P {CORES} -n 1 zstdgrep -h -c -i -F {shlex.quote(text)}"
        # zstdgrep exits with 1 for a file without a match.
        grep = f"echo {shlex.join(files)} | LC_ALL=C.UTF-8 {each_file} || true"
        commands = {
            "dataprep find": [DATAPREP, "find", text, "--json", "--workers", str(CORES)],
            "zstdgrep -i": ["sh", "-c", grep],
            "DuckDB": [sys.executable, "-c", DUCKDB, text, *files],
        }
        for name, command in commands.items():
            runs = [measure(command, WORK / "main_job") for _ in range(RUNS)]
            output, typical = runs[0].output, median(runs)
            count = (
                len(json.loads(output)) if DATAPREP in command else sum(map(int, output.split()))
            )
            print(
                f"{text!r}, {name}: {count:,} documents in {typical.seconds:.2f} s, "
                f"{typical.cpu_seconds:.2f} s of CPU, {typical.peak_bytes / 1e6:.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve())

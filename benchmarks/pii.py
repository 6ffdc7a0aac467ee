"""The errors and the CPU time of PII replacement, beside datatrove's.

Usage: python benchmarks/pii.py CORPUS
"""

import json
import sys
import time
from pathlib import Path

import zstandard
from main_job import peer_python
from measure import WORK, measure

from dataprep_assets.clean.rewrite.pii import without_pii
from dataprep_assets.project.cleaning import PiiSettings
from dataprep_assets_tests.support.pii_cases import CASES, has_address, is_right, unmarked


def show(tool: str, results: list[str], seconds: float) -> None:
    parts = []
    for name, wanted in (("addresses replaced", True), ("look-alikes untouched", False)):
        pairs = zip(CASES, results, strict=True)
        right = [is_right(case, result) for case, result in pairs if has_address(case) == wanted]
        parts.append(f"{sum(right)} of {len(right)} {name}")
    print(f"{tool}: {', '.join(parts)}, {seconds:.2f} CPU s")


def main(corpus: Path) -> None:
    files = (zstandard.decompress(file.read_bytes()) for file in sorted(corpus.glob("*.zst")))
    texts = [json.loads(line)["text"] for data in files for line in data.splitlines()]
    cases, settings = list(map(unmarked, CASES)), PiiSettings()
    results = [without_pii(case, settings).text for case in cases]
    started = time.process_time()
    for text in texts:
        without_pii(text, settings)
    show("dataprep", results, ours := time.process_time() - started)
    python, script = peer_python(), Path(__file__).with_name("datatrove_pii.py")
    (given := WORK / "pii.json").write_text(json.dumps({"cases": cases, "texts": texts}))
    theirs = json.loads(measure([str(python), str(script), str(given)], WORK).output)
    show("datatrove", theirs["cases"], theirs["seconds"])
    print(f"{theirs['seconds'] / ours:.1f}× datatrove")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))

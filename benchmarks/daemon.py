"""Lets the sensor build 30,000 tiny files under Dagster's daemon, and times its ticks.

Usage: python benchmarks/daemon.py CORPUS [FILES]     (a folder from benchmarks/make-bench-corpus)
       python benchmarks/daemon.py PROJECT            (only the ticks, on a project that is built)
"""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import dagster as dg
import psutil
from many_files import lines_of, write_project
from measure import DATAPREP, peak_of

from dataprep_assets.orchestration.home import dagster_home
from dataprep_assets.orchestration.instance import open_instance

IDLE_TICKS = 3


def ticks_of(instance: dg.DagsterInstance, since: float) -> list:
    """The sensor's finished ticks, the latest first."""
    states = instance.all_instigator_state()
    ticks = (t for s in states for t in instance.get_ticks(s.instigator_origin_id, s.selector_id))
    return [tick for tick in ticks if tick.end_timestamp and tick.timestamp > since]


def is_idle(ticks: list) -> bool:
    reasons = [tick.skip_reason for tick in ticks[:IDLE_TICKS]]
    return reasons == ["Everything is up to date."] * IDLE_TICKS


def new_project(corpus: Path, files: int) -> Path:
    texts = (json.loads(line)["text"] for line in lines_of(corpus))
    pieces = [text[at : at + 500] for text in texts for at in range(0, len(text), 500)][:files]
    lines = [json.dumps({"text": piece}).encode() + b"\n" for piece in pieces]
    dataset = {"sources": ["bench"], "dedup": "exact", "keep": {"fraction": 0.5}}
    return write_project("daemon", lines, files, datasets={"pretrain": dataset})


def main(project: Path) -> None:
    os.environ.pop("DAGSTER_HOME", None)
    started, largest = time.time(), 0
    with open_instance(dagster_home(project)) as instance, (project / "ui.log").open("w") as log:
        ui = subprocess.Popen([DATAPREP, "ui"], cwd=project, stdout=log, stderr=log)
        try:
            while ui.poll() is None and not is_idle(ticks := ticks_of(instance, started)):
                with suppress(psutil.Error):
                    family = psutil.Process(ui.pid).children(recursive=True)
                    largest = max([largest, *map(peak_of, family)])
                time.sleep(2)
        finally:
            ui.terminate()
            ui.wait()
        runs = [run for run in instance.get_run_records() if (run.end_time or 0) > started]
        recorded = instance.get_materialized_partitions(dg.AssetKey(["bench", "tokens"]))
    seconds = [tick.end_timestamp - tick.timestamp for tick in ticks]
    if runs:
        print(f"Built in {len(runs)} runs and {runs[0].end_time - started:.0f} s.")
    print(
        f"{len(recorded):,} partitions are recorded. "
        f"The largest process had {largest / 1e6:.0f} MB.\n"
        f"{len(ticks)} ticks, {sum(bool(tick.error) for tick in ticks)} failed. The longest took "
        f"{max(seconds):.1f} s, and an idle one {sorted(seconds[:IDLE_TICKS])[1]:.1f} s."
    )


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    folder, files = Path(sys.argv[1]).resolve(), int([*sys.argv[2:], 30_000][0])
    main(folder if (folder / "dataprep.yaml").exists() else new_project(folder, files))

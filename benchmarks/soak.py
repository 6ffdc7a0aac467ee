"""Damages stored files and kills builds at seeded points. The bytes must always come back.

Usage: python benchmarks/soak.py [ROUNDS [SEED]]
"""

import itertools
import os
import random
import shutil
import signal
import subprocess
import sys
from collections import Counter, deque

from measure import WORK

from dataprep_assets.compute.pool import Pool
from dataprep_assets.compute.processes import ProcessPool
from dataprep_assets.engine.maintain.verification import verify_project
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.step import no_display
from dataprep_assets.engine.plan.survey import Request
from dataprep_assets.engine.run.events import BuildResult
from dataprep_assets.engine.run.update import update
from dataprep_assets.graph import project_graph
from dataprep_assets.project.load import load_project
from dataprep_assets_tests.support import damage

PROJECT = WORK / "soak"
OUT = PROJECT / "out"


def graph() -> Graph:
    return project_graph(load_project(PROJECT))


def build(pool: Pool) -> list[str]:
    result = BuildResult()
    deque(result.watch(update(graph(), Request(), pool)), 0)
    return [f"{task.label}: {task.reason}" for task in result.failed]


def build_until(writes: int) -> None:
    """Build, and get SIGKILL just before the driver would put its so-manyth file in place."""
    count, put_in_place = itertools.count(), os.replace

    def replace(source: str, target: str) -> None:
        if next(count) == writes:
            os.kill(os.getpid(), signal.SIGKILL)
        put_in_place(source, target)

    os.replace = replace
    with ProcessPool(2) as pool:
        build(pool)


def results() -> dict[str, bytes]:
    """Return the outputs and the cached results. A killed build leaves scratch files for gc."""
    found = damage.contents(OUT).items()
    return {
        path: data for path, data in found if "/.dataprep-" not in path and "/runs/" not in path
    }


def harm(chance: random.Random) -> str:
    kinds = [files for kind, files in damage.files_by_kind(OUT).items() if ".dataprep-" not in kind]
    file, how = chance.choice(chance.choice(kinds)), chance.choice(damage.DAMAGES)
    how(file, chance)
    return f"{how.__name__} {file.relative_to(OUT)}"


def main(rounds: int, seed: int) -> None:
    shutil.rmtree(PROJECT, ignore_errors=True)
    damage.fill_with_every_kind(PROJECT)
    chance, tally = random.Random(seed), Counter[str]()
    with ProcessPool(2) as pool:
        assert not build(pool)
        clean = results()
        for number in range(rounds):
            # A third of the rounds has several faults at once.
            faults = [harm(chance) for _ in range(chance.choice([1, 1, 3]))]
            tally["damaged files"] += len(faults)
            failed = []
            if chance.random() < 0.3:
                tally["builds before verify"] += 1
                failed += build(pool)
            verify_project(graph(), [], pool, no_display)
            if chance.random() < 0.4:
                command = [sys.executable, __file__, "--until", str(chance.randrange(1, 5))]
                tally["kills"] += subprocess.run(command).returncode == -signal.SIGKILL
            failed += build(pool)
            now = results()
            wrong = [path for path in clean.keys() | now.keys() if now.get(path) != clean.get(path)]
            if failed or wrong:
                tally["failed builds" if not wrong else "rounds with other bytes"] += 1
                print(f"Round {number}: {faults} gave {failed} and changed {wrong}", flush=True)
    print(f"{rounds} rounds:", ", ".join(f"{count} {name}" for name, count in tally.items()))
    sys.exit(1 if tally["failed builds"] or tally["rounds with other bytes"] else 0)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--until"]:
        build_until(int(sys.argv[2]))
    else:
        given = list(map(int, sys.argv[1:]))
        main(*given, *[300, 0][len(given) :])

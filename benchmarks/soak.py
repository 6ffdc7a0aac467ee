"""Changes inputs, damages stored files and kills builds at seeded points.

Each round must end with the bytes that an undisturbed build of the same inputs has.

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
from collections.abc import Callable
from pathlib import Path

from measure import WORK

from dataprep_assets.compute.pool import Pool
from dataprep_assets.compute.processes import ProcessPool
from dataprep_assets.engine.maintain.garbage import collect
from dataprep_assets.engine.maintain.verification import verify_project
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.step import no_display
from dataprep_assets.engine.plan.survey import Request
from dataprep_assets.engine.run.events import BuildResult
from dataprep_assets.engine.run.update import update
from dataprep_assets.graph import project_graph
from dataprep_assets.project.load import load_project
from dataprep_assets_tests.support import damage
from dataprep_assets_tests.support.cleaning import prose
from dataprep_assets_tests.support.project import jsonl
from dataprep_assets_tests.support.stored import STORED

INPUTS = STORED / "v2"
"""A project with every kind of asset."""
PROJECT, REFERENCE = WORK / "soak", WORK / "soak_reference"
OUT = PROJECT / "out"
CHANGE_EVERY = 5


def appended(**record: object) -> Callable[[bytes], bytes]:
    return lambda data: data + jsonl([record])


def replaced(old: str, new: str) -> Callable[[bytes], bytes]:
    return lambda data: data.replace(old.encode(), new.encode())


def removed(data: bytes) -> None:
    return None


CHANGES: dict[str, Callable[[bytes], bytes | None]] = {
    "raw/code/harbour/part0.js": replaced("export", "export default"),
    "raw/code/temple/part1.js": removed,
    "raw/code/river/part0.js": lambda _: b"export const river = 'wide';\n",
    "raw/books/2.jsonl": removed,
    "raw/books/6.jsonl": appended(text=prose("new book", 6)),
    "raw/web/a.jsonl": appended(text=prose("new page", 2), votes=100, licence="open"),
    "raw/chat.jsonl": appended(prompt="When is the ebb?", completion="At dusk.", number=9),
    "raw/preferences.jsonl": appended(prompt="Who rowed?", chosen="A sailor.", rejected="No."),
    "takedowns.jsonl": removed,
    "rules.py": replaced('["votes"]', '["votes"] * 20'),
    "dataprep.yaml": replaced("segment_tokens: 400", "segment_tokens: 700"),
}
"""Each file is either as in INPUTS, or has this change. None stands for no file."""


def graph(project: Path) -> Graph:
    return project_graph(load_project(project))


def build(project: Path, pool: Pool) -> list[str]:
    result = BuildResult()
    deque(result.watch(update(graph(project), Request(), pool)), 0)
    return [f"{task.label}: {task.reason}" for task in result.failed]


def build_until(changes: int) -> None:
    """Build, and get SIGKILL just before the driver would place or remove its so-manyth file."""
    count = itertools.count()

    def guarded(change: Callable[..., None]) -> Callable[..., None]:
        def call(*arguments: object, **options: object) -> None:
            if next(count) == changes:
                os.kill(os.getpid(), signal.SIGKILL)
            change(*arguments, **options)

        return call

    os.replace, os.unlink = guarded(os.replace), guarded(os.unlink)
    with ProcessPool(2) as pool:
        build(PROJECT, pool)


def results(project: Path) -> dict[str, bytes]:
    """Return the outputs and the cached results, once gc has removed what nothing needs."""
    collect(graph(project), keep=1, dry_run=False)
    return damage.contents(project / "out")


def undisturbed_results(pool: Pool) -> dict[str, bytes]:
    """Build a copy of the project's inputs from nothing."""
    shutil.rmtree(REFERENCE, ignore_errors=True)
    shutil.copytree(PROJECT, REFERENCE, ignore=shutil.ignore_patterns("out"))
    assert not (failed := build(REFERENCE, pool)), failed
    return results(REFERENCE)


def toggle(path: str) -> str:
    """Make a file's change, or undo it."""
    file = PROJECT / path
    original, now = (own.read_bytes() if own.exists() else None for own in (INPUTS / path, file))
    data = CHANGES[path](original or b"") if now == original else original
    if data is None:
        file.unlink()
    else:
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(data)
    return f"{'change' if now == original else 'restore'} {path}"


def harm(chance: random.Random) -> str:
    kinds = [files for kind, files in damage.files_by_kind(OUT).items() if ".dataprep-" not in kind]
    file, how = chance.choice(chance.choice(kinds)), chance.choice(damage.DAMAGES)
    how(file, chance)
    return f"{how.__name__} {file.relative_to(OUT)}"


def main(rounds: int, seed: int) -> None:
    shutil.rmtree(PROJECT, ignore_errors=True)
    shutil.copytree(INPUTS, PROJECT, ignore=shutil.ignore_patterns("out"))
    chance, tally = random.Random(seed), Counter[str]()
    with ProcessPool(2) as pool:
        assert not (failed := build(PROJECT, pool)), failed
        clean = results(PROJECT)
        for number in range(1, rounds + 1):
            # A third of the rounds has several faults at once.
            events = [harm(chance) for _ in range(chance.choice([1, 1, 3]))]
            tally["damaged files"] += len(events)
            if has_changes := number % CHANGE_EVERY == 0:
                events += map(toggle, paths := chance.sample(sorted(CHANGES), 3))
                tally["changed inputs"] += len(paths)
                clean = undisturbed_results(pool)
            failed = []
            if chance.random() < 0.3:
                tally["builds before verify"] += 1
                failed += build(PROJECT, pool)
            verify_project(graph(PROJECT), [], pool, no_display)
            if has_changes or chance.random() < 0.4:
                until = chance.randrange(1, 60 if has_changes else 8)
                events.append(f"kill at {until}")
                command = [sys.executable, __file__, "--until", str(until)]
                tally["kills"] += subprocess.run(command).returncode == -signal.SIGKILL
            failed += build(PROJECT, pool)
            now = results(PROJECT)
            wrong = [path for path in clean.keys() | now.keys() if now.get(path) != clean.get(path)]
            if failed or wrong:
                tally["failed builds" if not wrong else "rounds with other bytes"] += 1
                print(f"Round {number}: {events} gave {failed} and changed {wrong}", flush=True)
                # The later rounds start from a sound folder, so that a fault is counted once.
                shutil.rmtree(OUT)
                build(PROJECT, pool)
    print(f"{rounds} rounds:", ", ".join(f"{count} {name}" for name, count in tally.items()))
    sys.exit(1 if tally["failed builds"] or tally["rounds with other bytes"] else 0)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--until"]:
        build_until(int(sys.argv[2]))
    else:
        given = list(map(int, sys.argv[1:]))
        main(*given, *[300, 0][len(given) :])

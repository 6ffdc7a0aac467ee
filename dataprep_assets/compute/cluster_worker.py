"""What runs on a Dask worker. Each task checks its worker first, as more may join at any time."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import xxhash

from dataprep_assets.compute.attempt import attempt
from dataprep_assets.errors import DataprepError, explain

_passed: set[bytes] = set()


@cache
def own_version() -> str:
    """With a hash of the code: two checkouts may have one number, and give other ids."""
    package, digest = Path(__file__).parent.parent, xxhash.xxh3_64()
    for file in sorted(package.rglob("*.py")):
        digest.update(file.read_bytes())
    return f"{version('dataprep')} ({digest.hexdigest()[:8]})"


@dataclass(frozen=True)
class Visibility:
    exists: Callable[[], object]
    folder: str


def unfit(expected: str, visibility: bytes) -> str | None:
    """Why this worker must not take tasks. Nothing is unpickled before the versions agree."""
    if own_version() != expected:
        return f"has dataprep {own_version()}, and this is {expected}. Install the same on both."
    if visibility not in _passed and (needed := pickle.loads(visibility)):
        try:
            seen, cause = needed.exists(), ""
        except (DataprepError, OSError) as error:
            seen, cause = False, f" ({explain(error)})"
        if not seen:
            return (
                f"cannot see the output folder {needed.folder}{cause}. It must be shared storage, "
                "under the same path, or S3 with credentials on every worker."
            )
        _passed.add(visibility)
    return None


def run(expected: str, visibility: bytes, task: bytes) -> tuple[str, Any, int]:
    """The outcome, and the task's progress in all."""
    if why := unfit(expected, visibility):
        from distributed import get_worker

        return "unfit", f"the Dask worker {get_worker().address} {why}", 0
    amounts: list[int] = []
    return *attempt(lambda: pickle.loads(task)(), amounts.append), sum(amounts)

"""The code that Dask workers run. Each task checks its worker, as more may join at any time."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import xxhash

from dataprep_assets.compute.worker import attempt, scratch_folder
from dataprep_assets.errors import DataprepError, explain

_verified: set[bytes] = set()


@cache
def code_version() -> str:
    """Return the version plus a hash of the code: checkouts of one version may give other ids."""
    package, digest = Path(__file__).parent.parent, xxhash.xxh3_64()
    for file in sorted(package.rglob("*.py")):
        digest.update(file.read_bytes())
    return f"{version('dataprep')} ({digest.hexdigest()[:8]})"


@dataclass(frozen=True)
class Visibility:
    """A folder that every worker must see, with the call that tests for it."""

    exists: Callable[[], object]
    folder: str


def unfit_reason(expected: str, visibility: bytes) -> str | None:
    """Return why this worker must not take tasks, or None if it may."""
    # The version is checked first, because another version may unpickle our objects wrongly.
    if code_version() != expected:
        return f"has dataprep {code_version()}, and this is {expected}. Install the same on both."
    if visibility not in _verified and (needed := pickle.loads(visibility)):
        try:
            seen, cause = needed.exists(), ""
        except (DataprepError, OSError) as error:
            seen, cause = False, f" ({explain(error)})"
        if not seen:
            return (
                f"cannot see the output folder {needed.folder}{cause}. It must be shared storage, "
                "under the same path, or S3 with credentials on every worker."
            )
        _verified.add(visibility)
    return None


def run(expected: str, visibility: bytes, task: bytes) -> tuple[str, Any, int]:
    """Run a pickled task, and return its outcome, its value or error, and its total progress."""
    from distributed import get_worker

    if why := unfit_reason(expected, visibility):
        return "unfit", f"the Dask worker {get_worker().address} {why}", 0
    # Dask removes this folder, even after a worker was killed.
    scratch_folder.set(get_worker().local_directory)
    amounts: list[int] = []
    return *attempt(lambda: pickle.loads(task)(), amounts.append), sum(amounts)

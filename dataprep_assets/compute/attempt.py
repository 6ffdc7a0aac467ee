"""Runs a task in a worker, and returns an outcome that can always be sent to the driver."""

import traceback
from collections.abc import Callable
from typing import Any

from dataprep_assets.compute import progress
from dataprep_assets.errors import DataprepError, explain


def attempt(task: Callable[[], Any], advance: Callable[[int], None]) -> tuple[str, Any]:
    """Run a task, and return ("result", its value) or ("error", a DataprepError)."""
    progress.listener.set(advance)
    try:
        return "result", task()
    except DataprepError as error:
        return "error", error
    except BaseException as error:  # A panic in a Rust library is not an Exception.
        # Other libraries' exceptions may not survive pickling.
        failure = DataprepError(explain(error))
        failure.add_note(traceback.format_exc())
        return "error", failure

"""The code that runs in a worker process: the loop that takes tasks, and one attempt at a task."""

import faulthandler
import os
import signal
import tempfile
import traceback
from collections.abc import Callable
from contextvars import ContextVar
from multiprocessing.connection import Connection
from typing import Any

from dataprep_assets.compute import progress
from dataprep_assets.errors import DataprepError, explain

DUMP_STACK = signal.SIGUSR1
USERS_CODE = "dataprep-functions-"
"""The prefix of the temporary folder from which a worker runs the user's own code."""
scratch_folder: ContextVar[str | None] = ContextVar("scratch_folder", default=None)
"""Where a task may leave files until its worker ends, if that is not the temporary folder."""


def stack_file(folder: str, pid: int) -> str:
    return os.path.join(folder, f"stack-{pid}")


def serve(connection: Connection) -> None:
    # This handler is native code, so it runs even while a regular expression holds the GIL.
    with open(stack_file(tempfile.gettempdir(), os.getpid()), "a") as stack:
        faulthandler.register(DUMP_STACK, stack, all_threads=False)
        while True:
            task = connection.recv()
            connection.send(attempt(task, lambda amount: connection.send(("progress", amount))))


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

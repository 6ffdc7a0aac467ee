"""A worker process, which runs the tasks that arrive on its connection."""

import faulthandler
import os
import signal
import tempfile
from contextvars import ContextVar
from multiprocessing.connection import Connection

from dataprep_assets.compute.attempt import attempt

DUMP_STACK = signal.SIGUSR1
USERS_CODE = "dataprep-functions-"
"""The start of the name of a temporary folder from which a worker runs the user's own code."""
scratch_folder: ContextVar[str | None] = ContextVar("scratch_folder", default=None)
"""Where a task may leave files until its worker ends, if that is not the temporary folder."""


def stack_file(folder: str, pid: int) -> str:
    return os.path.join(folder, f"stack-{pid}")


def serve(connection: Connection) -> None:
    # This handler is native code, so it answers even while a regular expression holds Python.
    with open(stack_file(tempfile.gettempdir(), os.getpid()), "a") as stack:
        faulthandler.register(DUMP_STACK, stack, all_threads=False)
        while True:
            task = connection.recv()
            connection.send(attempt(task, lambda amount: connection.send(("progress", amount))))

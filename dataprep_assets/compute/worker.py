"""A worker process, which runs the tasks that arrive on the connection named by its argument."""

import gc
import os
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection

from dataprep_assets.compute.attempt import attempt


def _end_with_driver() -> None:
    # The driver never writes to this pipe, so the read returns when the driver dies, by any cause.
    os.read(0, 1)
    os._exit(1)


def serve(descriptor: int) -> None:
    # Outside the terminal's foreground group, a warning on stderr must not suspend the worker.
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    threading.Thread(target=_end_with_driver, daemon=True).start()
    # A block's records live until the block is done, so frequent collections would free nothing.
    gc.set_threshold(100_000)
    connection = Connection(descriptor)
    while True:
        task = connection.recv()
        connection.send(attempt(task, lambda amount: connection.send(("progress", amount))))


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        serve(int(sys.argv[1]))

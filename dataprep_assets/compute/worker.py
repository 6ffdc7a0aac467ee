"""A worker process, which runs the tasks that arrive on its connection."""

import os
import threading
from multiprocessing.connection import Connection

from dataprep_assets.compute.attempt import attempt


def _end_with_driver() -> None:
    # The driver never writes to this pipe, so the read returns when the driver dies, by any cause.
    os.read(0, 1)
    os._exit(1)


def serve(connection: Connection) -> None:
    threading.Thread(target=_end_with_driver, daemon=True).start()
    while True:
        task = connection.recv()
        connection.send(attempt(task, lambda amount: connection.send(("progress", amount))))

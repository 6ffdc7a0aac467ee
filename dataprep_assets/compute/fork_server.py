"""The process that workers are forked from, so that what they all need is loaded only once.

It answers the driver's requests one at a time, on the connection that its first argument names.
Its other arguments are modules to import. It never starts a thread, since a fork would copy that
thread's locks but not the thread.
"""

import gc
import os
import signal
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle

import psutil

from dataprep_assets.compute import worker
from dataprep_assets.compute.attempt import attempt


def _is_single_threaded() -> bool:
    return psutil.Process().num_threads() == 1


def _fork(driver: Connection) -> int:
    """Fork a worker for the connection that the driver sends, and return its process id."""
    with Connection(recv_handle(driver)) as connection:
        gc.freeze()
        if pid := os.fork():
            return pid
        try:
            driver.close()
            worker.serve(connection)
        except (EOFError, ConnectionError):
            pass
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)


def serve(driver: Connection, modules: list[str]) -> None:
    # Outside the terminal's foreground group, a warning on stderr must not suspend a worker.
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    # A block's records live until the block is done, so frequent collections would free nothing.
    gc.set_threshold(100_000)
    for name in modules:
        import_module(name)
    while True:
        match driver.recv():
            case ["fork"]:
                driver.send(_fork(driver))
            case ["wait", pid]:
                driver.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            case ["load", task]:
                # A fault is left to the workers, which meet it again and report it.
                attempt(task, lambda amount: None)
                driver.send(_is_single_threaded())


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])), sys.argv[2:])
    os._exit(0)

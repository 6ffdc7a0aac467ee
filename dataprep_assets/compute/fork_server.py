"""The process that workers are forked from, so that what they all need is loaded only once.

It answers the driver's requests one at a time, on the connection that its first argument names.
The second is the workers' temporary folder, and the others are modules to import. It never starts
a thread, since a fork would copy that thread's locks but not the thread.
"""

import fcntl
import gc
import os
import shutil
import signal
import sys
import traceback
from contextlib import suppress
from functools import partial
from importlib import import_module
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from typing import NoReturn

import psutil

from dataprep_assets.compute import worker
from dataprep_assets.compute.worker import attempt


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
            signal.signal(signal.SIGIO, signal.SIG_DFL)
            worker.serve(connection)
        except (EOFError, ConnectionError):
            pass
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)


def _end_all(folder: str, *_: object) -> NoReturn:
    """Remove the workers' temporary folder, and kill this process and all that it has started."""
    signal.signal(signal.SIGIO, signal.SIG_IGN)
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.kill()
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


def _end_with_driver(folder: str) -> None:
    """Have the kernel signal this process group when the driver dies, by any cause.

    The driver never writes to our standard input, so the only event on it is the end of the file.
    The signal kills a worker even while it runs native code, and even if this process has died.
    """
    signal.signal(signal.SIGIO, partial(_end_all, folder))
    fcntl.fcntl(0, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(0, fcntl.F_SETFL, fcntl.fcntl(0, fcntl.F_GETFL) | os.O_ASYNC)


def serve(driver: Connection, modules: list[str]) -> None:
    # Workers are not in the terminal's foreground group. Writing to stderr must not suspend them.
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
                # An error is ignored here. The workers run into it again, and report it.
                attempt(task, lambda amount: None)
                driver.send(_is_single_threaded())


if __name__ == "__main__":
    _end_with_driver(sys.argv[2])
    with suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])), sys.argv[3:])
    _end_all(sys.argv[2])

"""The entry point of `dataprep`, which runs a command and turns errors into an exit status."""

import argparse
import gc
import os
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from dataprep_assets.cli.arguments import parse
from dataprep_assets.cli.output import emit, say
from dataprep_assets.errors import DataprepError, SettingsError, explain, traceback_of
from dataprep_assets.storage.credentials import hidden

_interrupted = threading.Event()


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse(argv)
    try:
        _hide_credentials(arguments)
        # Each command imports only what it needs.
        module = "pin" if arguments.command == "unpin" else arguments.command
        status: int = import_module(f"dataprep_assets.cli.commands.{module}").run(arguments)
    except (KeyboardInterrupt, Exception) as error:
        ours = isinstance(error, DataprepError | OSError)
        # A library may turn Ctrl-C into an error of its own, as pydantic does while it builds a
        # model.
        if isinstance(error, KeyboardInterrupt) or (_interrupted.is_set() and not ours):
            say("\nInterrupted. Finished work is kept.")
            return 130
        # Each storage backend has errors of its own, for bad credentials and the like.
        if not ours and (os.getenv("DATAPREP_DEBUG") or type(error).__module__ == "builtins"):
            raise
        if os.getenv("DATAPREP_DEBUG"):
            say(traceback_of(error))
        say(f"error: {explain(error)}")
        emit(arguments, {"error": explain(error)})
        return 2 if isinstance(error, SettingsError) else 1
    return status


def _hide_credentials(arguments: argparse.Namespace) -> None:
    for name, value in vars(arguments).items():
        # A record's id or a text to find may be a URL, and is looked up as it is.
        if isinstance(value, str) and name not in ("document", "text"):
            setattr(arguments, name, hidden(value))
        elif isinstance(value, list):
            setattr(
                arguments, name, [hidden(item) if isinstance(item, str) else item for item in value]
            )


def _interrupt(*_: object) -> NoReturn:
    _interrupted.set()
    raise KeyboardInterrupt


def run() -> NoReturn:
    """Run the command in `sys.argv`, and exit with its status."""
    signal.signal(signal.SIGTERM, _interrupt)
    # A shell starts a background job with SIGINT ignored, and it must stay so.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    # Importing Dagster makes a million lasting objects. Looking through them for garbage as they
    # come, and freeing them one by one at the end, would cost most of a second.
    gc.set_threshold(1_000_000, 10, 20)
    # Otherwise NumPy's idle threads spin on every core for a while after it is imported.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    status = main()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(status)

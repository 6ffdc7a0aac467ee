"""The entry point of `dataprep`, which runs a command and turns errors into an exit status."""

import argparse
import gc
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from dataprep_assets.cli.arguments import parse
from dataprep_assets.cli.output import emit, say
from dataprep_assets.errors import DataprepError, SettingsError, explain, traceback_of
from dataprep_assets.storage.credentials import hidden


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse(argv)
    try:
        _hide_credentials(arguments)
        # Each command imports only what it needs.
        status: int = import_module(f"dataprep_assets.cli.commands.{arguments.command}").run(
            arguments
        )
    except (KeyboardInterrupt, Exception) as error:
        # While pydantic builds a model, it turns Ctrl-C into the text of an error of its own.
        if isinstance(error, KeyboardInterrupt) or str(error).strip().endswith(
            "KeyboardInterrupt:"
        ):
            say("\nInterrupted. Finished work is kept.")
            return 130
        ours = isinstance(error, DataprepError | OSError)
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
        # A record's id may be a URL, and is looked up as it is.
        if isinstance(value, str) and name != "document":
            setattr(arguments, name, hidden(value))
        elif isinstance(value, list):
            setattr(
                arguments, name, [hidden(one) if isinstance(one, str) else one for one in value]
            )


def run() -> NoReturn:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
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

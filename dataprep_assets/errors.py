"""The errors that are reported as a message, never as a traceback."""

import os
import re


class DataprepError(Exception):
    """The base of our errors. Unless a subclass says otherwise, another try might succeed."""


class SettingsError(DataprepError):
    """The project file or the command line is wrong."""


class RefusedError(DataprepError):
    """The same input and settings would fail again, so the work is not retried."""


class DamagedError(DataprepError):
    """A file that dataprep stored is not as it was written. A build makes such a file again."""

    def __init__(self, url: str, problem: str) -> None:
        super().__init__(url, problem)
        self.url, self.problem = url, problem

    def __str__(self) -> str:
        shown = self.url.removeprefix(os.getcwd() + "/")
        return f"{shown} is damaged: {self.problem}. Run `dataprep verify`, and build again."


class StorageError(DataprepError, OSError):
    """A remote store failed. The message is ours, not the storage library's."""


class FatalError(DataprepError):
    """The error would hit every other task too, so the whole run stops."""


class AccessError(StorageError, FatalError):
    """A store cannot be used at all: its bucket, the credentials or the rights are missing."""


class LoaderError(DataprepError, ValueError):
    """A loader's arguments, state or data are wrong. Callers can catch this as a ValueError."""


def explain(error: BaseException) -> str:
    """Describe an error in one line, with its type where the text alone may be unclear."""
    if isinstance(error, DataprepError):
        return str(error)
    line = f"{type(error).__name__}: {' '.join(str(error).split())}".removesuffix(": ")
    if isinstance(error, OSError) and error.strerror:
        line = f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    # Other libraries quote URLs whole, with any password.
    return re.sub(r"(?<=://)[^/\s]*@", "", line)

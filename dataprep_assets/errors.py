"""Faults that are reported as a message, never as a traceback."""

import re


class DataprepError(Exception):
    """Something went wrong that another try might get past."""


class SettingsError(DataprepError):
    """The project file or the command line is wrong."""


class RefusedError(DataprepError):
    """The same input and settings would fail again, so the work is not retried."""


class StorageError(DataprepError, OSError):
    """A remote store failed, in words of our own."""


class FatalError(DataprepError):
    """It would meet every other piece of work too, so the whole run stops."""


class AccessError(StorageError, FatalError):
    pass


class LoaderError(DataprepError, ValueError):
    """A loader's arguments, state or data are wrong. Its callers know it as a ValueError."""


def explain(error: BaseException) -> str:
    """One line for a person, with the exception's type where the text alone may not do."""
    if isinstance(error, DataprepError):
        return str(error)
    line = f"{type(error).__name__}: {' '.join(str(error).split())}".removesuffix(": ")
    if isinstance(error, OSError) and error.strerror:
        line = f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    # Other libraries quote URLs whole, with any password.
    return re.sub(r"(?<=://)[^/\s]*@", "", line)

"""The errors that are reported as a message, never as a traceback."""

import os
import re
import traceback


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
        advice = "Run `dataprep verify`, and build again."
        return f"{shown_path(self.url)} is damaged: {self.problem}. {advice}"


class FileChangedError(DataprepError):
    """An input file changed between its listing and the end of its reading."""

    def __str__(self) -> str:
        return super().__str__() or "the file changed while it was being read. Build again."


class StorageError(DataprepError, OSError):
    """A remote store failed. The message is ours, not the storage library's."""


class BusyError(StorageError):
    """A server cannot answer now, and may later. The status is 0 if the connection broke."""

    def __init__(self, message: str, status: int = 0, retry_after: str = "") -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after


class FatalError(DataprepError):
    """The error would hit every other task too, so the whole run stops."""


class AccessError(StorageError, FatalError):
    """A store cannot be used at all: its bucket, the credentials or the rights are missing."""


class LoaderError(DataprepError, ValueError):
    """A loader's arguments, state or data are wrong. Callers can catch this as a ValueError."""


class TableError(DataprepError, ValueError):
    """A table's arguments are wrong, or what it shows is not built yet."""


def one_line(text: str) -> str:
    """Escape the line ends in a user's text, so that none of it can pass for a line of ours."""
    return text.replace("\n", "\\n")


def shown_path(path: str) -> str:
    return one_line(path.removeprefix(os.getcwd() + "/"))


def placed(path: str, message: str) -> str:
    """Put a path before a message, unless it starts with that file or one in that folder."""
    is_placed = re.match(rf"{re.escape(path)}(: |(/.*?)?:\d+: )", message)
    return message if is_placed else f"{path}: {message}"


def explain(error: BaseException) -> str:
    """Describe an error in one line, with its type where the text alone may be unclear."""
    if isinstance(error, DataprepError):
        return str(error)
    line = f"{type(error).__name__}: {' '.join(str(error).split())}".removesuffix(": ")
    if isinstance(error, OSError) and error.strerror:
        line = (
            f"{error.strerror}: {one_line(str(error.filename))}"
            if error.filename
            else error.strerror
        )
    # Other libraries quote URLs whole.
    return without_secrets(line)


def without_secrets(text: str) -> str:
    """Remove the user's name, the password and the query from each URL in a text."""
    text = re.sub(r"(?<=://)(?!hidden-[0-9a-f]{12}@)[^/\s\"]*@", "", text)
    return re.sub(r"((?i:https?://|url: /)[^\s?\"']*)\?[^\s\"')]+", r"\1", text)


def traceback_of(error: BaseException) -> str:
    """Return where an error arose, unless it is one of ours, which says all in its message."""
    if isinstance(error, DataprepError):
        # A worker sends the traceback of another library's error as a note.
        return "".join(getattr(error, "__notes__", []))
    return "".join(traceback.format_exception(error))

"""Refuses the folders of Delta, Iceberg and Hudi tables, whose files hold deleted rows too."""

import posixpath
import re
from collections.abc import Collection, Iterator
from contextlib import suppress

from dataprep_assets.errors import AccessError, DataprepError
from dataprep_assets.storage.local import LocalLocation
from dataprep_assets.storage.location import Location

_LOGS = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata": "an Iceberg"}
_ICEBERG_VERSION = r"(v\d+|\d+-[0-9a-f-]{36})(\.gz)?\.metadata\.json(\.gz)?"
_IN_LOG = re.compile(
    rf"(?P<table>.*?/|)(?P<log>_delta_log|\.hoodie|metadata(?=/{_ICEBERG_VERSION}$))/"
)
_PARTITIONS = re.compile(r"(/[^/]+=[^/]*)+$")
_ICEBERG_DATA = re.compile(r"(?<!/)/data$")
# Checking a remote folder costs one request each time that the corpus is listed.
_MAX_REMOTE_FOLDERS = 8


def refuse_listed_tables(root: Location, listed: Collection[str], data: Collection[str]) -> None:
    """Raise if a data file lies in a table whose log is among the paths listed below `root`."""
    logs = {(match["table"], match["log"]) for match in map(_IN_LOG.match, listed) if match}
    for table, log in sorted(logs):
        if any(path.startswith(table) for path in data):
            raise _refusal(root / table.rstrip("/") if table else root, log)


def refuse_tables_around(root: Location, parquet: Collection[str], listed_all: bool) -> None:
    """Raise if a Parquet file below `root` lies in a table whose log the pattern did not reach."""
    paths = sorted(set(map(posixpath.dirname, parquet)))
    folders = [root / path if path else root for path in paths]
    if isinstance(root, LocalLocation):
        for folder in sorted(
            {above for start in folders for above in _folder_and_parents(start)}, key=str
        ):
            with suppress(OSError):
                _refuse_table(folder, [log for log in _LOGS if (folder / log).is_folder()])
        return
    # The hub limits the rate of requests, and a web server has no folders to look into.
    if root.url.startswith(("hf://", "http://", "https://")):
        return
    urls = {_PARTITIONS.sub("", start.url.rstrip("/")) for start in folders}
    urls |= {_ICEBERG_DATA.sub("", url) for url in urls}
    unlisted = (url for url in urls if not (listed_all and f"{url}/".startswith(root.url)))
    for url in sorted(unlisted)[:_MAX_REMOTE_FOLDERS]:
        # A user may have the right to list a table's data, but not the folder above it.
        with suppress(AccessError, PermissionError):
            _refuse_table(type(root)(url), type(root)(url).names())


def _folder_and_parents(folder: Location) -> Iterator[Location]:
    yield folder
    while folder.parent != folder:
        yield (folder := folder.parent)


def _refuse_table(folder: Location, names: Collection[str]) -> None:
    for log in (log for log in _LOGS if log in names):
        if log != "metadata" or any(
            re.fullmatch(_ICEBERG_VERSION, name) for name in (folder / log).names()
        ):
            raise _refusal(folder, log)


def _refusal(folder: Location, log: str) -> DataprepError:
    return DataprepError(
        f"{folder.shown()} is {_LOGS[log]} table (it has {log}/), whose files can hold deleted and "
        "replaced rows. Export the table to another folder as plain Parquet, and name that folder."
    )

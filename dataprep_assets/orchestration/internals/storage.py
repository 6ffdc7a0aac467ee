"""Makes Dagster's storage quick to open and to reach."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import dagster as dg
from alembic.config import Config
from alembic.script import ScriptDirectory
from dagster._core.storage.event_log import SqliteEventLogStorage
from dagster._core.storage.sql import ALEMBIC_SCRIPTS_LOCATION
from dagster._core.storage.sqlite import SQLITE_BUSY_TIMEOUT_SECONDS
from sqlalchemy import Connection, Engine, StaticPool, create_engine

SQLITE_FILES = ("history/runs.db", "history/runs/index.db", "schedules/schedules.db")
"""The databases of a new instance with the default storage."""

_read_migrations = ScriptDirectory.from_config
_migrations: dict[str | None, ScriptDirectory] = {}


def _migrations_of(config: Config) -> ScriptDirectory:
    """Return Dagster's migrations from a cache. It would import them twice for each database."""
    if (folder := config.get_main_option("script_location")) != ALEMBIC_SCRIPTS_LOCATION:
        return _read_migrations(config)
    if folder not in _migrations:
        _migrations[folder] = _read_migrations(config)
    return _migrations[folder]


def open_at(home: Path) -> dg.DagsterInstance:
    """Open the instance in a folder, and create all its tables if it is new."""
    ScriptDirectory.from_config = _migrations_of  # type: ignore[method-assign]
    instance = dg.DagsterInstance.from_config(str(home))
    instance.all_instigator_state()
    return instance


@contextmanager
def kept_connections(instance: dg.DagsterInstance) -> Iterator[None]:
    """Keep the SQLite event log's connections open, which makes an event several times cheaper.

    For every statement Dagster opens the database, compiles the SQL anew and syncs twice.
    """
    log = instance.event_log_storage
    if not isinstance(log, SqliteEventLogStorage) or "_connect" in vars(log):
        yield
        return
    engines: dict[str, Engine] = {}
    connect_anew = log._connect

    @contextmanager
    def connect(shard: str) -> Iterator[Connection]:
        if shard not in engines:
            with connect_anew(shard):  # This creates the tables.
                options = {"timeout": SQLITE_BUSY_TIMEOUT_SECONDS, "check_same_thread": False}
                url = log.conn_string_for_shard(shard)
                engines[shard] = create_engine(url, poolclass=StaticPool, connect_args=options)
            with engines[shard].connect() as connection:
                # A power cut may then lose the last events, which the next run records again.
                connection.exec_driver_sql("PRAGMA synchronous=NORMAL")
        with log._db_lock, engines[shard].begin() as connection:
            yield connection
        # The webserver follows a run's log by watching this file, and new events lie beside it.
        os.utime(log.path_for_shard(shard))

    has_columns = log.has_asset_key_index_cols()
    replaced = {
        "_connect": connect,
        "has_table": cache(log.has_table),
        "_has_asset_key_index_cols_on_connection": lambda connection: has_columns,
    }
    vars(log).update(replaced)
    try:
        yield
    finally:
        for name in replaced:
            del vars(log)[name]
        for engine in engines.values():
            engine.dispose()

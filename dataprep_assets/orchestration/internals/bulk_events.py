"""Stores the events of many partitions of one asset at once.

Dagster logs, checks and serializes each event by itself, which takes longer than building a small
file. Here only a batch's first materialization goes that way, and is the template for the others.
"""

import json
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any

import dagster as dg
from dagster._core.events import StepMaterializationData
from dagster._core.storage.event_log import SqlEventLogStorageTable, SqliteEventLogStorage
from dagster._core.storage.event_log.schema import AssetEventTagsTable
from dagster._serdes import pack_value
from sqlalchemy import func, select

AssetEvent = (
    dg.AssetMaterialization | dg.AssetObservation | dg.AssetCheckEvaluation | dg.DagsterEvent
)

_MATERIALIZED = dg.DagsterEventType.ASSET_MATERIALIZATION.value
_PLANNED = dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED.value
# The class and the field under which Dagster stores each of the usual kinds of metadata.
_STORED_AS: dict[type, tuple[str, str]] = {
    dg.IntMetadataValue: ("IntMetadataEntryData", "value"),
    dg.BoolMetadataValue: ("BoolMetadataEntryData", "value"),
    dg.TextMetadataValue: ("TextMetadataEntryData", "text"),
    dg.PathMetadataValue: ("PathMetadataEntryData", "path"),
    dg.MarkdownMetadataValue: ("MarkdownMetadataEntryData", "md_str"),
}


def stored_together(
    context: dg.OpExecutionContext, events: Iterable[AssetEvent]
) -> Iterator[AssetEvent]:
    """Store one asset's materializations together, and yield what the op must yield.

    No query sees them, or the partitions that are planned meanwhile, until another event comes.
    """
    template: dg.EventLogEntry | None = None
    with _holding(context.instance) as held:
        for event in events:
            if not isinstance(event, dg.AssetMaterialization):
                yield event
            elif template is None:
                context.log_event(event)
                template = next((own for own in held if _type_of(own) == _MATERIALIZED), None)
            else:
                data = StepMaterializationData(event)
                logged = template.get_dagster_event()._replace(event_specific_data=data)
                entry = template._replace(dagster_event=logged, timestamp=time.time())
                context.instance.event_log_storage.store_event(entry)
                context._events.append(logged)
    # Dagster moves a context's events to the run's result when the op next yields one.
    if context.has_events():
        yield context._events.pop()


@contextmanager
def _holding(instance: dg.DagsterInstance) -> Iterator[list[dg.EventLogEntry]]:
    """Hold planned and materialized events back, until the block ends or another event comes."""
    log, held, lock = instance.event_log_storage, list[dg.EventLogEntry](), threading.RLock()
    store_one = log.store_event

    def flush() -> None:
        with lock:
            events, held[:] = held.copy(), []
            if events and isinstance(log, SqliteEventLogStorage):
                _store_in_sqlite(log, events)
                return
            for kind, group in groupby(events, _type_of):
                # The base class's method only loops, and would call `store` below again.
                if kind == _MATERIALIZED and "store_event_batch" in vars(type(log)):
                    log.store_event_batch(list(group))
                else:
                    for event in group:
                        store_one(event)

    def store(event: dg.EventLogEntry) -> None:
        with lock:
            if _type_of(event) in (_MATERIALIZED, _PLANNED):
                held.append(event)
            else:
                flush()
                store_one(event)

    vars(log)["store_event"] = store
    try:
        yield held
    finally:
        del vars(log)["store_event"]
        flush()


def _type_of(event: dg.EventLogEntry) -> str | None:
    return event.dagster_event and event.dagster_event.event_type_value


def _materialization_of(event: Any) -> dg.AssetMaterialization:
    materialization: dg.AssetMaterialization = (
        event.dagster_event.event_specific_data.materialization
    )
    return materialization


def _store_in_sqlite(log: SqliteEventLogStorage, events: Sequence[dg.EventLogEntry]) -> None:
    """Write what `store_event` would for each event, in one transaction on each database."""
    rows, table = list(_rows(log, events)), SqlEventLogStorageTable
    with log.run_connection(events[0].run_id) as connection:
        connection.execute(table.insert(), rows)
    with log.index_transaction() as connection:
        connection.execute(table.insert(), rows)
        # SQLite has one writer at a time, so these rows have the last ids.
        end = connection.execute(select(func.max(table.c.id))).scalar_one() + 1
        ids = range(end - len(rows), end)
        if tags := list(_tag_rows(log, events, rows, ids)):
            connection.execute(AssetEventTagsTable.insert(), tags)
        # The asset's own row keeps only the last event of each type.
        last = {_type_of(event): place for place, event in enumerate(events)}
        for place in sorted(last.values()):
            log._store_asset_event(connection, events[place], ids[place])


def _rows(
    log: SqliteEventLogStorage, events: Sequence[dg.EventLogEntry]
) -> Iterator[dict[str, Any]]:
    """Yield each event's row. A materialization's is the first one's, with its own values."""
    first: dict[str, Any] = {}
    for event in events:
        if _type_of(event) != _MATERIALIZED:
            yield log._event_to_row(event)
        elif not first:
            yield (first := log._event_to_row(event))
            stored = json.loads(first["event"])
        else:
            own = _materialization_of(event)
            stored["timestamp"] = event.timestamp
            stored["dagster_event"]["event_specific_data"]["materialization"].update(
                metadata_entries=[_stored_entry(*entry) for entry in own.metadata.items()],
                partition=own.partition,
                tags=own.tags,
            )
            yield first | {
                "event": json.dumps(stored),
                "timestamp": log._event_insert_timestamp(event),  # type: ignore[no-untyped-call]
                "partition": own.partition,
            }


def _tag_rows(
    log: SqliteEventLogStorage,
    events: Sequence[dg.EventLogEntry],
    rows: Sequence[dict[str, Any]],
    ids: Sequence[int],
) -> Iterator[dict[str, Any]]:
    """Yield a row for each tag by which Dagster looks materializations up."""
    for event, row, number in zip(events, rows, ids, strict=True):
        tags = (_type_of(event) == _MATERIALIZED and _materialization_of(event).tags) or {}
        for key in log.get_asset_tags_to_index(set(tags)):
            yield {
                "event_id": number,
                "asset_key": row["asset_key"],
                "key": key,
                "value": tags[key],
                "event_timestamp": row["timestamp"],
            }


def _stored_entry(label: str, value: Any) -> dict[str, Any]:
    names = _STORED_AS.get(type(value))
    data = {"__class__": names[0], names[1]: value.value} if names else pack_value(value)
    return {
        "__class__": "EventMetadataEntry",
        "description": None,
        "entry_data": data,
        "label": label,
    }

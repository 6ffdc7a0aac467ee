"""Events that are stored together are those that Dagster would have stored one by one."""

import json
import sqlite3
from contextlib import closing

import dagster as dg

from dataprep_assets.orchestration import internals
from dataprep_assets.orchestration.home import dagster_home
from dataprep_assets.orchestration.instance import open_instance
from dataprep_assets.orchestration.internals.bulk_events import stored_together
from dataprep_assets_tests.support.dagster import QUIET

KEY = dg.AssetKey(["web", "tokens"])
RUN_ID = "00000000-0000-4000-8000-000000000000"
Value = dg.MetadataValue


def parts_of(number):
    metadata = {
        "count": Value.int(number << 70),
        "odd": Value.bool(bool(number % 2)),
        "share": Value.float(number / 3),
        'a "name"': Value.text(f"é\n{number}"),
        "path": Value.path(f"/raw/{number}"),
        "page": Value.url(f"http://127.0.0.1/{number}"),
        "preview": Value.md(f"```\n{number}\n```"),
        "rows": Value.table([dg.TableRecord({"line": number})]),
    }
    tags = {"dagster/data_version": f"v{number}", "other": str(number)}
    return {"partition": f"{number}.jsonl", "metadata": metadata, "tags": tags}


def recorded(folder, together):
    """Run a job, and return its result's events, and its databases' rows without their times."""
    make = internals.materialization if together else dg.AssetMaterialization

    def events(context):
        for number in range(6):
            if number == 2:
                internals.plan_asset(context, KEY, "2.jsonl")
            if number == 4:
                yield dg.AssetObservation(KEY, partition="bad.jsonl")
            yield make(KEY, **parts_of(number))

    @dg.op(out={})
    def record(context):
        yield from stored_together(context, events(context)) if together else events(context)

    @dg.job
    def job():
        record()

    with open_instance(home := dagster_home(folder)) as instance:
        result = job.execute_in_process(QUIET, instance, run_id=RUN_ID)
        latest = instance.get_asset_records([KEY])[0].asset_entry.last_materialization_record
    rows = []
    for name in (RUN_ID, "index"):
        with closing(sqlite3.connect(home / f"history/runs/{name}.db")) as database:
            columns = "event, id, run_id, dagster_event_type, step_key, asset_key, partition"
            of_assets = database.execute(f"SELECT {columns} FROM event_logs WHERE asset_key > ''")
            rows += [(json.loads(row[0]) | {"timestamp": 0}, *row[1:]) for row in of_assets]
            rows += database.execute("SELECT event_id, asset_key, key, value FROM asset_event_tags")
    return result.get_asset_materialization_events(), rows, latest.storage_id


def test_the_result_and_the_databases_are_as_dagster_makes_them(tmp_path, monkeypatch):
    monkeypatch.delenv("DAGSTER_HOME", raising=False)
    expected = recorded(tmp_path / "alone", together=False)
    assert len(expected[0]) == 6
    assert recorded(tmp_path / "together", together=True) == expected

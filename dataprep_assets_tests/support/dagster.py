"""A project under Dagster: its instance, its sensor's ticks, and the real UI and daemon."""

import signal
import socket
from contextlib import contextmanager

import dagster as dg
import psutil

from dataprep_assets.definitions import build_definitions
from dataprep_assets.orchestration.home import dagster_home
from dataprep_assets.orchestration.instance import open_instance

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def instance_of(project):
    return open_instance(dagster_home(project.folder))


def key(name):
    return dg.AssetKey.from_user_string(name)


def evaluation(instance, asset, name="up_to_date"):
    of = dg.AssetCheckKey(key(asset), name)
    return instance.get_latest_asset_check_evaluation_record(of).evaluation


def materialize(project, instance, selection, **options):
    assets = list(build_definitions(project.folder).assets)
    return dg.materialize(
        assets, QUIET, instance, selection=selection, raise_on_error=False, **options
    )


def materialized(result):
    events = [e.materialization for e in result.get_asset_materialization_events()]
    events = [event for event in events if event.asset_key.path[1] != "token_estimate"]
    return sorted(
        " ".join(filter(None, [e.asset_key.to_user_string(), e.partition])) for e in events
    )


def statuses(instance, name):
    partitions = dg.DynamicPartitionsDefinition(name=f"{name.partition('/')[0]}_files")
    keys = instance.get_dynamic_partitions(partitions.name)
    found = instance.get_status_by_partition(key(name), keys, partitions) or dict.fromkeys(keys)
    return {partition: status and status.value for partition, status in found.items()}


class Sensor:
    """Ticks by hand, with the definitions as they were loaded at the start."""

    def __init__(self, project, instance):
        self.defs, self.instance, self.cursor = build_definitions(project.folder), instance, None

    def tick(self):
        context = dg.build_sensor_context(self.instance, self.cursor, definitions=self.defs)
        self.last = self.defs.resolve_sensor_def("keep_current").evaluate_tick(context)
        self.cursor = self.last.cursor
        for event in self.last.asset_events:
            self.instance.report_runless_asset_event(event)
        return self.last

    def step(self):
        """A tick, and its run if it asks for one."""
        for request in self.tick().run_requests:
            job = self.defs.resolve_job_def("build_all")
            return job.execute_in_process(
                QUIET, self.instance, tags=request.tags, raise_on_error=False
            )
        return None


class Address(str):
    """The UI's address."""

    status_page: str


@contextmanager
def running_ui(project):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    process = project.start("ui", "--port", str(port))
    try:
        assert any("The UI is at" in line for line in process.stderr)
        url = Address(f"http://127.0.0.1:{port}")
        url.status_page = next(process.stderr).split()[-1]
        family = psutil.Process(process.pid).children(recursive=True)
        listening = [
            c.laddr
            for p in family
            if p.is_running()
            for c in p.net_connections()
            if c.status == "LISTEN"
        ]
        assert {address.ip.removeprefix("::ffff:") for address in listening} <= {"127.0.0.1", "::1"}
        yield url
    finally:
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGTERM)
        process.communicate(timeout=60)
    assert process.returncode == 0
    assert [p for p in family if p.is_running() and p.status() != psutil.STATUS_ZOMBIE] == []

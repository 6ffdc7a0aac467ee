"""`dataprep ui` runs `dagster dev` for the project, and reloads it when dataprep.yaml changes."""

import argparse
import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from importlib.resources import files

import psutil

from dataprep_assets.cli.card_server import CardServer, serving_cards
from dataprep_assets.cli.output import say
from dataprep_assets.cli.status_page import add_status_page, surveying
from dataprep_assets.errors import DataprepError, SettingsError, explain
from dataprep_assets.graph import project_graph
from dataprep_assets.orchestration.assets import group_name
from dataprep_assets.orchestration.card_links import HOST
from dataprep_assets.orchestration.definitions import project_definitions
from dataprep_assets.orchestration.home import dagster_home, point_env_file
from dataprep_assets.orchestration.instance import Instance, open_instance, refresh_pages
from dataprep_assets.orchestration.internals import home_of
from dataprep_assets.orchestration.internals.requests import backfilled_entries
from dataprep_assets.orchestration.runs import fail_dead_runs
from dataprep_assets.orchestration.sensor import sensor_is_on
from dataprep_assets.project.load import Project, load_project
from dataprep_assets.storage.leases import Process
from dataprep_assets.storage.locate import locate

STOP_SECONDS = 4
_RETRY_SECONDS = 30
_MAX_UNFOLDED_GROUPS = 8


def run(arguments: argparse.Namespace) -> int:
    project = load_project(arguments.project)
    project_definitions(project)
    _require_free(arguments.port)
    point_env_file(project.folder, add=False)
    home = dagster_home(project.folder)
    workspace = str(files("dataprep_assets.cli") / "templates" / "workspace.yaml")
    command = [sys.executable, "-m", "dagster", "dev", "--workspace", workspace]
    command += ["--host", HOST, "--port", str(arguments.port)]
    environment = os.environ | {
        "DAGSTER_HOME": str(home),
        "DATAPREP_PROJECT": str(project.file),
        "DAGSTER_DISABLE_TELEMETRY": "1",
    }
    signal.signal(signal.SIGHUP, signal.default_int_handler)
    log = home / "ui.log"
    with (
        open_instance(home) as instance,
        log.open("wb") as output,
        serving_cards(project_graph(project).layout.root, home_of(instance)) as cards,
    ):
        say(f"Starting Dagster, with its log in {locate(str(log)).shown()} ...")
        dagster = subprocess.Popen(
            command,
            cwd=project.folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            url = f"http://{HOST}:{arguments.port}"
            watcher = _Watcher(project, instance, cards, url)
            _announce(dagster, project, url, add_status_page(cards, project.file, url))
            while dagster.poll() is None:
                time.sleep(1)
                try:
                    with surveying:
                        watcher.poll()
                except Exception as error:  # A database that is away must not stop Dagster.
                    say(f"warning: the UI's pages could not be refreshed: {explain(error)}")
                    time.sleep(_RETRY_SECONDS)
        except KeyboardInterrupt:
            return 0
        finally:
            _stop(dagster)
            fail_dead_runs(instance)
    last = log.read_text(errors="replace").splitlines()[-15:]
    raise DataprepError("\n".join(["Dagster stopped by itself. Its log ends:", *last]))


def _require_free(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except (OSError, OverflowError):
        raise SettingsError(
            f"Port {port} is taken or not allowed. Choose one with --port."
        ) from None


def _announce(
    dagster: subprocess.Popen[bytes], project: Project, url: str, status_url: str
) -> None:
    """Wait until the UI answers, and print its addresses."""
    while not _post_graphql(url, "{version}"):
        if dagster.poll() is not None:
            return
        time.sleep(0.3)
    names = dict.fromkeys(map(group_name, project_graph(project).steps))
    groups = ",".join(f"global@global:{name}" for name in list(names)[:_MAX_UNFOLDED_GROUPS])
    say(f"The UI is at {url}, and Ctrl-C stops it.")
    say(f"  What is stale or wrong: {status_url}")
    say(f"  The assets, unfolded:   {url}/asset-groups?expanded={groups}")


class _Watcher:
    """Keeps the UI's pages at the project's current state, even if the sensor is off."""

    def __init__(self, project: Project, instance: Instance, cards: CardServer, url: str) -> None:
        self._instance, self._cards, self._url = instance, cards, url
        self._file = project.file
        self._project: Project | None = project
        """None while the project file has a mistake."""
        self._seen = locate(str(self._file)).stat()
        self._backfilled = backfilled_entries(instance)
        self._is_due = not refresh_pages(instance, project_graph(project))

    def poll(self) -> None:
        """Refresh the pages after an edit or a backfill, as soon as no build is under way."""
        if (stat := locate(str(self._file)).stat()) != self._seen:
            self._seen, self._is_due = stat, True
            self._reload()
        # The partitions of deleted files stay for as long as a backfill needs them.
        if (backfilled := backfilled_entries(self._instance)) != self._backfilled:
            self._is_due |= bool(self._backfilled - backfilled)
            self._backfilled = backfilled
        if self._is_due and self._project:
            graph = project_graph(self._project)
            self._cards.output = graph.layout.root
            is_unwatched = not sensor_is_on(self._instance, self._project)
            self._is_due = not refresh_pages(self._instance, graph, with_partitions=is_unwatched)

    def _reload(self) -> None:
        # A project file with a mistake is reloaded too, so that the UI shows the mistake.
        _post_graphql(self._url, "mutation {reloadWorkspace {__typename}}")
        try:
            self._project = load_project(self._file)
            project_definitions(self._project)
        except SettingsError as error:
            self._project = None
            say(f"error: {error}")
        else:
            say(f"Reloaded {self._file.name}.")


def _post_graphql(url: str, query: str) -> bool:
    body = json.dumps({"query": query}).encode()
    request = urllib.request.Request(f"{url}/graphql", body, {"Content-Type": "application/json"})
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        without_proxy.open(request, timeout=120).close()
    except OSError:
        return False
    return True


def _stop(dagster: subprocess.Popen[bytes]) -> None:
    """Stop `dagster dev` and every process that it started. It would leave its runs going."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    with suppress(OSError):
        say("\nStopping ...")
    dagster.terminate()
    with suppress(subprocess.TimeoutExpired):
        dagster.wait(STOP_SECONDS)
    for number in (signal.SIGTERM, signal.SIGKILL):
        left = []
        for process in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                if os.getsid(process.pid) == dagster.pid:
                    process.send_signal(number)
                    left.append(Process(Process.this().host, process.pid))
        deadline = time.monotonic() + STOP_SECONDS
        while time.monotonic() < deadline and not all(process.has_ended() for process in left):
            time.sleep(0.1)
    dagster.wait()

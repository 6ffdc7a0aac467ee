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
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.resources import files

import psutil

from dataprep_assets.cli.card_server import CardServer, serving_cards
from dataprep_assets.cli.output import say
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.errors import DataprepError, SettingsError
from dataprep_assets.graph import project_graph
from dataprep_assets.orchestration.card_links import HOST
from dataprep_assets.orchestration.definitions import project_definitions
from dataprep_assets.orchestration.home import dagster_home, point_env_file
from dataprep_assets.orchestration.instance import open_instance, refresh_pages
from dataprep_assets.orchestration.internals import home_of
from dataprep_assets.orchestration.runs import fail_dead_runs
from dataprep_assets.project.load import Project, load_project
from dataprep_assets.storage.leases import Process
from dataprep_assets.storage.locate import locate

STOP_SECONDS = 4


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
            show = partial(_show_state, partial(refresh_pages, instance), cards)
            _watch_project(dagster, project, f"http://{HOST}:{arguments.port}", show)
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


def _show_state(refresh: Callable[[Graph], None], cards: CardServer, project: Project) -> None:
    """Update the UI's pages to the project's current state, even if the sensor is off."""
    graph = project_graph(project)
    cards.output = graph.layout.root
    refresh(graph)


def _watch_project(
    dagster: subprocess.Popen[bytes], project: Project, url: str, show: Callable[[Project], None]
) -> None:
    """Print the UI's address, and reload the project on each change until Dagster exits."""
    file = locate(str(project.file))
    seen = file.stat()
    show(project)
    while dagster.poll() is None and not _post_graphql(url, "{version}"):
        time.sleep(0.3)
    if dagster.poll() is None:
        entries = dict.fromkeys(step.group for step in project_graph(project).steps)
        groups = ",".join(f"global@global:{entry}" for entry in list(entries)[:8])
        say(f"The UI is at {url}, and Ctrl-C stops it. The assets, unfolded:")
        say(f"  {url}/asset-groups?expanded={groups}")
    while dagster.poll() is None:
        time.sleep(1)
        if seen != (seen := file.stat()):
            # A project file with an error is reloaded too, so that the UI shows the error.
            _post_graphql(url, "mutation {reloadWorkspace {__typename}}")
            try:
                project_definitions(project := load_project(project.file))
            except SettingsError as error:
                say(f"error: {error}")
            else:
                show(project)
                say(f"Reloaded {project.file.name}.")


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

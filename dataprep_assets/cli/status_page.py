"""Serves one page, beside the data cards, that lists all that is stale or wrong in a project.

Dagster's lineage stays green for a stale asset, and is empty if the project file has a mistake.
"""

import threading
from datetime import datetime
from functools import partial
from importlib.resources import files
from pathlib import Path

import jinja2

from dataprep_assets.cli.card_server import CardServer
from dataprep_assets.errors import DataprepError, explain
from dataprep_assets.graph import project_graph
from dataprep_assets.operations.status import status_of
from dataprep_assets.orchestration.card_links import HOST
from dataprep_assets.orchestration.definitions import project_definitions
from dataprep_assets.orchestration.recording.checks import CONFIRM_SECONDS
from dataprep_assets.project.load import load_project
from dataprep_assets.report.escapes import legible_value

surveying = threading.Lock()
"""Held for each survey. Two threads that import the same tokenizer library can deadlock."""


def add_status_page(server: CardServer, project_file: Path, ui: str) -> str:
    """Serve the page at the top of the cards' server, and return its address."""
    server.front_page = partial(status_page, project_file, ui)
    return f"http://{HOST}:{server.server_port}/"


def status_page(project_file: Path, ui: str) -> bytes:
    """Look at the project as it is now, and render the page. `ui` is the address of Dagster."""
    status, error = None, ""
    try:
        with surveying:
            project_definitions(project := load_project(project_file))
            status = status_of(project_graph(project), (), CONFIRM_SECONDS)
    except (DataprepError, OSError) as cause:
        error = explain(cause)
    source = (files("dataprep_assets.cli") / "templates" / "status.html").read_text("utf-8")
    template = jinja2.Template(
        source,
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=legible_value,
    )
    page: str = template.render(
        name=project_file.parent.name,
        time=datetime.now().astimezone().strftime("%H:%M:%S"),
        ui=ui,
        status=status,
        error=error,
    )
    return page.encode(errors="backslashreplace")

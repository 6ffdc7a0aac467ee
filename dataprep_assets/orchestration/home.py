"""The Dagster instance that a project's commands, UI and daemon share.

Nothing here imports Dagster, so that `dataprep init` is quick.
"""

import os
from pathlib import Path

from dotenv import dotenv_values

from dataprep_assets.storage.locate import locate

_DAGSTER_YAML = """\
telemetry:
  enabled: false

# No sign-up form on first opening the UI.
nux:
  enabled: false

# A run uses every core, so more at once would be safe, but no faster.
concurrency:
  runs:
    max_concurrent_runs: 2

# Runs log to the event log. Capturing their output too would take two more processes each.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager

retention:
  sensor:
    purge_after_days: 7
"""

_ENV_COMMENT = "# Kept up by dataprep, so that Dagster's own commands use the project's instance."


def dagster_home(project_folder: Path) -> Path:
    """Return DAGSTER_HOME, or else the project's home. Add our dagster.yaml if it has none."""
    # .env overrides the environment, as it does for Dagster's own commands.
    given = dotenv_values(project_folder / ".env").get("DAGSTER_HOME") or os.getenv("DAGSTER_HOME")
    home = Path(given or own_home(project_folder)).expanduser().absolute()
    _ensure_dagster_yaml(home)
    return home


def own_home(project_folder: Path) -> Path:
    return project_folder / ".dagster"


def is_new(home: Path) -> bool:
    """Return whether an instance has our default settings and no databases yet."""
    settings = home / "dagster.yaml"
    is_ours = settings.exists() and settings.read_bytes() == _DAGSTER_YAML.encode()
    return is_ours and not any((home / name).exists() for name in ("history", "schedules"))


def _ensure_dagster_yaml(home: Path) -> None:
    if not (home / "dagster.yaml").exists():
        locate(str(home / "dagster.yaml")).write(_DAGSTER_YAML.encode())


def point_env_file(project_folder: Path, *, add: bool) -> None:
    """Update our DAGSTER_HOME line in .env. With `add`, write that line if .env sets no home."""
    file = project_folder / ".env"
    before = file.read_text("utf-8", "surrogateescape").splitlines() if file.exists() else []
    # Dagster takes no relative path, so the line must be updated when the project moves.
    home = own_home(project_folder)
    escaped = str(home).replace("\\", "\\\\").replace('"', '\\"')
    setting = f'DAGSTER_HOME="${{DAGSTER_HOME:-{escaped}}}"'
    lines = list(before)
    if _ENV_COMMENT in lines[:-1] and "DAGSTER_HOME" in lines[lines.index(_ENV_COMMENT) + 1]:
        lines[lines.index(_ENV_COMMENT) + 1] = setting
    elif add and not any("DAGSTER_HOME=" in line for line in lines):
        lines += [_ENV_COMMENT, setting]
    else:
        return
    _ensure_dagster_yaml(home)
    if lines != before:
        file.write_text("\n".join(lines) + "\n", "utf-8", "surrogateescape")

"""`dataprep init` writes a new project, which is either blank or the example."""

import argparse
import json
import re
import shlex
from importlib.resources import files
from pathlib import Path

from dataprep_assets.clean.extra import require_extra
from dataprep_assets.cli.output import emit, say
from dataprep_assets.errors import SettingsError, shown_path
from dataprep_assets.orchestration.home import point_env_file
from dataprep_assets.project.load import FILE_NAME
from dataprep_assets.project.schema import project_schema

_SCHEMA = "dataprep.schema.json"
_SCHEMA_LINE = f"# yaml-language-server: $schema=./{_SCHEMA}"
_CLEANED = re.compile(
    rb"^  (notes|articles|english|german|prose|bilingual):.*\n(    .*\n)*|^    clean: .*\n",
    re.MULTILINE,
)


def _commented(entry: re.Match[bytes]) -> bytes:
    return b"".join(b"# " + line for line in entry[0].splitlines(keepends=True))


def run(arguments: argparse.Namespace) -> int:
    """Write the JSON schema and any missing project files. Existing project files are kept."""
    folder = Path(arguments.folder).expanduser().absolute()
    existed = (folder / FILE_NAME).exists()
    if folder.is_file():
        raise SettingsError(f"{arguments.folder} is a file. Name a folder.")
    if arguments.example:
        if taken := [name for name in (FILE_NAME, "raw") if (folder / name).exists()]:
            raise SettingsError(f"{folder / taken[0]} exists. Put the example in a new folder.")
        from dataprep_assets.cli.example import write_example_data

        write_example_data(folder / "raw")
    elif not existed:
        (folder / "raw" / "web").mkdir(parents=True, exist_ok=True)
    templates = files("dataprep_assets.cli") / "templates"
    template = templates / ("example.yaml" if arguments.example else "blank.yaml")
    contents = {
        FILE_NAME: template.read_bytes(),
        "workspace.yaml": (templates / "workspace.yaml").read_bytes(),
        ".gitignore": b"/out/\n/.dagster/\n/.env\n",
    }
    if arguments.example:
        contents["finetune.yaml"] = (templates / "finetune.yaml").read_bytes()
        try:
            require_extra("the example's cleaned corpus")
        except SettingsError as error:
            say(f"note: {error}. Then uncomment the cleaning and its uses in {FILE_NAME}.")
            contents[FILE_NAME] = _CLEANED.sub(_commented, contents[FILE_NAME])
    contents[FILE_NAME] = f"{_SCHEMA_LINE}\n".encode() + contents[FILE_NAME]
    # The schema is always rewritten, so that it matches the installed version.
    (folder / _SCHEMA).write_text(json.dumps(project_schema(), indent=1) + "\n")
    for name, content in contents.items():
        if not (folder / name).exists():
            (folder / name).write_bytes(content)
    point_env_file(folder, add=True)
    if _SCHEMA.encode() not in (folder / FILE_NAME).read_bytes():
        say(f"note: for your editor to check {FILE_NAME}, start it with the line: {_SCHEMA_LINE}")
    enter = "" if folder.samefile(".") else f"cd {shlex.quote(arguments.folder)} && "
    first = "" if arguments.example or existed else "Put JSONL or Parquet files in raw/web. "
    say(f"{'Kept' if existed else 'Wrote'} {shown_path(str(folder / FILE_NAME))}. {first}Then:")
    say(f"  {enter}dataprep build")
    emit(arguments, {"project": str(folder / FILE_NAME)})
    return 0

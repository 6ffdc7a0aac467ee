"""`dataprep init` writes a new project, which is either blank or the example."""

import argparse
import re
import shlex
from importlib.resources import files
from pathlib import Path

from dataprep_assets.clean.extra import require_extra
from dataprep_assets.cli.output import emit, say
from dataprep_assets.errors import SettingsError
from dataprep_assets.orchestration.home import point_env_file
from dataprep_assets.project.load import FILE_NAME

_CLEANED = re.compile(rb"^  (notes|prose):.*\n(    .*\n)+", re.MULTILINE)


def _commented(entry: re.Match[bytes]) -> bytes:
    return b"".join(b"# " + line for line in entry[0].splitlines(keepends=True))


def run(arguments: argparse.Namespace) -> int:
    """Write only the files that the folder lacks, so an existing project is never overwritten."""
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
            say(f"note: {error}. Then uncomment `notes` and `prose` in {FILE_NAME}.")
            contents[FILE_NAME] = _CLEANED.sub(_commented, contents[FILE_NAME])
    for name, content in contents.items():
        if not (folder / name).exists():
            (folder / name).write_bytes(content)
    point_env_file(folder, add=True)
    enter = "" if folder.samefile(".") else f"cd {shlex.quote(arguments.folder)} && "
    first = "" if arguments.example or existed else "Put JSONL or Parquet files in raw/web. "
    say(f"{'Kept' if existed else 'Wrote'} {folder / FILE_NAME}. {first}Then:")
    say(f"  {enter}dataprep build")
    emit(arguments, {"project": str(folder / FILE_NAME)})
    return 0

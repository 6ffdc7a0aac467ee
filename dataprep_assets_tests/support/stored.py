"""Projects with the output of earlier versions. The folders in stored/ are never made again."""

import shutil
from pathlib import Path

STORED = Path(__file__).parent.parent / "stored"
COSTLY = ("tokens", "entropy_model", "entropies", "index")


def restore(project, name):
    shutil.copytree(STORED / name, project.folder, symlinks=True, dirs_exist_ok=True)
    return project


def redone(report):
    """The costly results that a build made, which an upgrade must keep if they were right."""
    assert [task.reason for task in report.failed] == []
    return sorted(task.label for task in report.built if task.step.kind.name in COSTLY)


def trainers_files(project):
    """The bytes of all that trainers read."""
    patterns = ["shard-*", "manifest.jsonl", "*.arrow", "*.complete", "*.pth"]
    files = (file for pattern in patterns for file in project.out.rglob(pattern))
    return {str(file.relative_to(project.out)): file.read_bytes() for file in files}

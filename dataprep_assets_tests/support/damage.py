"""A project with every kind of asset, and the ways in which a stored file gets damaged."""

import re
import shutil
from pathlib import Path

STORED = Path(__file__).parent.parent / "stored" / "v1"
_TRAIN = "data: {instruct_data: chat.jsonl}\nmodel_id_or_path: open-mistral-7b\nrun_dir: run\n"


def fill_with_every_kind(folder):
    """Gives a folder the inputs of the stored project, with a training plan and a bad record."""
    shutil.copytree(STORED, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("out"))
    (folder / "train.yaml").write_text(_TRAIN)
    with (folder / "dataprep.yaml").open("a") as file:
        file.write("finetunes: {tune: {train_yaml: train.yaml}}\n")


def cut(file, random):
    data = file.read_bytes()
    file.write_bytes(data[: random.randrange(len(data) or 1)])


def empty(file, random):
    file.write_bytes(b"")


def flip(file, random):
    data = bytearray(file.read_bytes() or b"\0")
    data[random.randrange(len(data))] ^= 1 << random.randrange(8)
    file.write_bytes(data)


def delete(file, random):
    file.unlink()


DAMAGES = [cut, empty, flip, delete]


def files_by_kind(out):
    """Groups the files by their paths without hashes and numbers, so new kinds need no edit."""
    kinds = {}
    for file in sorted(path for path in out.rglob("*") if path.is_file()):
        kinds.setdefault(re.sub(r"[0-9a-f]{8,}|\d+", "#", str(file.relative_to(out))), []).append(
            file
        )
    # These files are empty, and one that has any content counts as the user's own.
    return {kind: files for kind, files in kinds.items() if not kind.startswith("entropy_sources/")}


def contents(out):
    """The bytes of all that is published, and of the cache's results. Receipts hold times."""
    files = (path for path in out.rglob("*") if path.is_file())
    paths = {str(file.relative_to(out)): file for file in files}
    notes = re.compile(r"cache/(.*\.json|raw/.*|published/.*)")
    return {path: file.read_bytes() for path, file in paths.items() if not notes.fullmatch(path)}

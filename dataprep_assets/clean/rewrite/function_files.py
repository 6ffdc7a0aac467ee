"""Reads the files of a corpus's `clean.python`, so that they can be hashed and sent to workers."""

import ast
import os
import symtable
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from dataprep_assets.corpus.listing.patterns import expand
from dataprep_assets.errors import DataprepError, SettingsError, explain, shown_path
from dataprep_assets.project.cleaning import PythonSettings
from dataprep_assets.project.spelling import did_you_mean
from dataprep_assets.storage.fingerprint import fingerprint

_MAX_BYTES = 64 << 20
_OUR_PACKAGE = __name__.partition(".")[0]


@dataclass(frozen=True)
class FunctionFiles:
    names: tuple[str, ...]
    """Each function, as `file.py:name`."""
    folder: str
    """The project's folder on the machine that read the files."""
    digest: str = ""
    contents: dict[str, bytes] = field(default_factory=dict, compare=False)
    """The files, by their paths from the folder."""
    problem: str = ""
    """Why the functions cannot run. It is raised when they are needed, not as the project loads."""

    @classmethod
    def read(cls, setting: str, settings: PythonSettings, folder: str) -> "FunctionFiles":
        contents: dict[str, bytes] = {}
        try:
            for name in settings.functions:
                _add_function(name, folder, contents)
            for pattern in settings.depends_on:
                _add_matches(pattern, folder, contents)
        except SyntaxError as error:
            problem = f"{error.filename}:{error.lineno or 1}: {error.msg}"
        except (SettingsError, OSError) as error:
            problem = explain(error)
        else:
            digest = fingerprint(settings.functions, sorted(contents.items()))
            return cls(settings.functions, folder, digest, contents)
        return cls(settings.functions, folder, problem=f"{setting}: {problem}")

    def require_usable(self) -> None:
        if self.problem:
            raise SettingsError(self.problem)


def file_of(name: str, folder: str) -> Path:
    """Return the absolute path of the file that a function's name starts with."""
    return _absolute(name.rpartition(":")[0], folder)


def _absolute(path: str, folder: str) -> Path:
    return Path(os.path.abspath(Path(folder, os.path.expanduser(path))))


def _add(file: Path, folder: str, contents: dict[str, bytes]) -> bytes:
    if (path := os.path.relpath(file, folder)) not in contents:
        if file.stat().st_size + sum(map(len, contents.values())) > _MAX_BYTES:
            raise SettingsError(
                f"with {path}, the files are over {_MAX_BYTES >> 20} MB, which is too much to "
                "send with each task. Keep it where the workers can open it by its full path."
            )
        contents[path] = file.read_bytes()
    return contents[path]


def _add_function(name: str, folder: str, contents: dict[str, bytes]) -> None:
    """Add a function's file, and the modules beside it that it imports, directly or not."""
    file, function = file_of(name, folder), name.rpartition(":")[2]
    modules = [file]
    for module in modules:
        tree = ast.parse(_add(module, folder, contents), shown_path(str(module)))
        for imported in sorted(set(_imported(tree)) - sys.stdlib_module_names):
            paths = [*file.parent.glob(f"{imported}.py"), *file.parent.glob(f"{imported}/**/*.py")]
            modules += [path for path in paths if path not in modules and imported != _OUR_PACKAGE]
    source = ast.unparse(ast.parse(_add(file, folder, contents)))
    names = list(symtable.symtable(source, shown_path(str(file)), "exec").get_identifiers())
    if function not in names and " import *" not in source:
        raise SettingsError(f'{file.name} has no "{function}". {did_you_mean(function, names)}')


def _imported(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def _add_matches(pattern: str, folder: str, contents: dict[str, bytes]) -> None:
    # Unlike `glob`, this enters a folder once, however many links lead to it.
    try:
        expanded = expand(pattern, folder)
    except DataprepError as error:
        raise SettingsError(f"depends_on: {error}") from None
    visible = (path for path in expanded.matches if path not in expanded.hidden)
    files = [file for path in visible if (file := Path(expanded.prefix.url, path)).is_file()]
    if not files:
        raise SettingsError(f'depends_on: "{pattern}" matches no file.')
    for file in files:
        if "__pycache__" not in file.parts:
            _add(file, folder, contents)

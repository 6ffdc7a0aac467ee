"""Imports the user's functions from a private copy of the files that were hashed.

They run in that copy's folder. So they do the same on every machine, and cannot read a project file
that is not in the cache key.
"""

import importlib.util
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

from dataprep_assets import plugins
from dataprep_assets.clean.rewrite.function_files import FunctionFiles, file_of
from dataprep_assets.compute.worker import USERS_CODE, scratch_folder
from dataprep_assets.errors import explain, shown_path


class LoadError(Exception):
    """A function's file failed as it was imported."""


class PrivateCopy:
    """The files in a temporary folder, with the modules that were imported from there."""

    def __init__(self, files: FunctionFiles) -> None:
        self._files = files
        self._temporary = TemporaryDirectory(prefix=USERS_CODE, dir=scratch_folder.get())
        self._root = os.path.realpath(self._temporary.name)
        self._place(Path(files.folder)).mkdir(parents=True, exist_ok=True)
        for path, content in files.contents.items():
            file = self._place(Path(os.path.abspath(Path(files.folder, path))))
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
        self._sources = {name: self._place(file_of(name, files.folder)) for name in files.names}
        self._folders = list(dict.fromkeys(str(file.parent) for file in self._sources.values()))
        self._modules: dict[str, ModuleType] = {}
        self._others: set[str] = set()
        self._loaded: dict[Path, ModuleType] = {}
        self.confirmed: set[str] = set()
        """The kinds of result that have already been checked after a new import."""

    def _place(self, original: Path) -> Path:
        return Path(self._root, *original.parts[1:])

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Make the modules importable temporarily, since another copy may use the same names."""
        self._others = set(sys.modules)
        sys.path[:0] = self._folders
        sys.modules.update(self._modules)
        try:
            with chdir(self._place(Path(self._files.folder))):
                yield
        finally:
            self._modules = self._take_modules()
            sys.path[:] = [folder for folder in sys.path if folder not in self._folders]

    def _take_modules(self) -> dict[str, ModuleType]:
        """Remove the modules that come from the copy from `sys.modules`, and return them."""
        names = set(self._modules)
        for name in sys.modules.keys() - self._others:
            spec = getattr(sys.modules[name], "__dict__", {}).get("__spec__")
            places = spec and [spec.origin, *(spec.submodule_search_locations or ())]
            if any(str(place).startswith(self._root) for place in places or ()):
                names.add(name)
        return {name: sys.modules.pop(name) for name in names if name in sys.modules}

    def reimport(self) -> None:
        """Import the files again to reset their state. If that fails, keep the loaded modules."""
        modules, loaded = self._take_modules(), self._loaded
        self._modules, self._loaded = {}, {}
        try:
            self.functions()
        except LoadError:
            self._take_modules()
            self._modules, self._loaded = modules, loaded
            sys.modules.update(modules)

    def functions(self) -> dict[str, Callable[[plugins.Document], Any]]:
        functions = {}
        for name, file in self._sources.items():
            try:
                functions[name] = getattr(self._module(file), name.rpartition(":")[2])
            except (Exception, SystemExit) as error:
                raise LoadError(f"importing {name} raised") from error
        return functions

    def _module(self, file: Path) -> ModuleType:
        if file not in self._loaded:
            name = f"dataprep_functions_{len(self._loaded)}"
            spec = importlib.util.spec_from_file_location(name, file)
            assert spec and spec.loader
            sys.modules[name] = module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            self._loaded[file] = module
        return self._loaded[file]

    def describe(self, error: Exception) -> str:
        """Describe a failure, with the user's part of the traceback and the user's own paths."""
        if not (cause := error.__cause__):
            return str(error)
        frames = cause.__traceback__
        while frames and not frames.tb_frame.f_code.co_filename.startswith(self._root):
            frames = frames.tb_next
        path = str(cause.filename) if isinstance(cause, FileNotFoundError) else "/"
        missing = path.startswith(self._root) or not os.path.isabs(path)
        hint = " Functions see only the files that depends_on names." if missing else ""
        lines = traceback.format_exception(type(cause), cause, frames) if frames else []
        text = f"{error} {explain(cause).rstrip('.')}.{hint}\n{''.join(lines)}".rstrip()
        project = shown_path(f"{self._files.folder}/")
        return text.replace(f"{self._root}{self._files.folder}/", project).replace(self._root, "")

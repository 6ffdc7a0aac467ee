"""Runs the user's own functions on documents.

A worker runs them from a private copy of the files that were hashed, and in that copy's folder. So
they do the same on every machine, and cannot read a project file that is not in the cache key.
"""

import importlib.util
import io
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager, redirect_stdout
from copy import deepcopy
from functools import lru_cache
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any, NamedTuple

from dataprep_assets import plugins
from dataprep_assets.clean.rewrite.function_files import FunctionFiles, file_of
from dataprep_assets.compute.worker import USERS_CODE, scratch_folder
from dataprep_assets.corpus.documents.document import Document
from dataprep_assets.errors import DataprepError, explain, shown_path
from dataprep_assets.storage.inputs import InputFile

EMPTY = "empty"
_MAX_REPEATS, _MAX_IMPORTS = 4, 3
_lock = threading.Lock()


def run_functions(
    files: FunctionFiles, source: InputFile, documents: Sequence[Document], texts: Sequence[str]
) -> list[tuple[str, str]]:
    """Return each document's last text, and the reason for which it was dropped, or ""."""
    files.require_usable()
    outcomes: list[list[_Outcome]] = []
    at = 0
    with _lock:
        copy = _copy_of(files)
        try:
            with copy.entered():
                functions = copy.functions()
                for at in range(len(documents)):
                    outcomes.append(_chained(functions, documents[at], texts[at]))
                with redirect_stdout(io.StringIO()):
                    for at, anew in _to_repeat(texts, outcomes, copy.confirmed):
                        if anew:
                            copy.import_anew()
                        again = _chained(copy.functions(), documents[at], texts[at])
                        _require_same(outcomes[at], again)
        except _FunctionError as error:
            file, line = source.place_of(documents[at].line)
            raise DataprepError(f"{file.location.shown()}:{line}: {copy.worded(error)}") from None
        except _LoadError as error:
            raise DataprepError(copy.worded(error)) from None
    return [(steps[-1].text, steps[-1].reason) for steps in outcomes]


class _Outcome(NamedTuple):
    """What one function made of a document."""

    function: str
    text: str
    reason: str = ""


def _to_repeat(
    texts: Sequence[str], outcomes: Sequence[list[_Outcome]], confirmed: set[str]
) -> Iterator[tuple[int, bool]]:
    """Yield the documents to try again, each with whether to import the functions anew for it.

    Those are the first of a block that is kept, changed and dropped. A function that remembers
    what it has seen answers otherwise a second time, and one that counts does after a new import.
    """
    firsts: dict[str | bool, int] = {}
    for at, (text, steps) in enumerate(zip(texts, outcomes, strict=True)):
        firsts.setdefault(steps[-1].reason or steps[-1].text == text, at)
    for result, at in islice(firsts.items(), _MAX_REPEATS):
        anew = result is not True and str(result) not in confirmed and len(confirmed) < _MAX_IMPORTS
        if anew:
            confirmed.add(str(result))
        yield at, anew


def _require_same(first: list[_Outcome], second: list[_Outcome]) -> None:
    for one, other in zip(first, second, strict=False):
        if one != other:
            raise _FunctionError(
                f"{one.function} gave two results for this document. A function must give the "
                "same result each time, so it cannot remember other documents, or use chance or "
                "the clock. To drop copies, set dedup on the dataset."
            )


class _FunctionError(Exception):
    """A function failed. Its own exception, if it raised one, is the cause."""


class _LoadError(Exception):
    """A function's file failed as it was imported."""


def _chained(
    functions: dict[str, Callable[[plugins.Document], Any]], document: Document, text: str
) -> list[_Outcome]:
    # A function may change nested fields, and must not find its own changes a second time.
    fields = {
        k: deepcopy(v) if isinstance(v, dict | list) else v for k, v in document.record.items()
    }
    current, steps = plugins.Document(text, document.id or None, fields), list[_Outcome]()
    for name, function in functions.items():
        try:
            current = function(current)
        except (Exception, SystemExit) as error:
            raise _FunctionError(f"{name} raised") from error
        result: object = current
        if isinstance(result, plugins.Drop):
            return [*steps, _Outcome(name, text, _checked_reason(name, result.reason))]
        if not isinstance(result, plugins.Document):
            got = "None" if result is None else f"a {type(result).__name__}"
            raise _FunctionError(
                f"{name} returned {got}. Return the document, document.replace(text=…), or "
                'Drop("reason").'
            )
        if not _checked_text(name, "text", result.text):
            return [*steps, _Outcome(name, text, EMPTY)]
        steps.append(_Outcome(name, text := str(result.text)))
    return steps


def _checked_text(name: str, what: str, value: object) -> str:
    if not isinstance(value, str):
        raise _FunctionError(f"{name} gave a {what} that is a {type(value).__name__}, not a str.")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise _FunctionError(f"{name} gave a {what} with an unpaired surrogate.") from None
    return value


def _checked_reason(name: str, reason: object) -> str:
    if not (words := _checked_text(name, "reason", reason).split()):
        raise _FunctionError(f"{name} returned a Drop with an empty reason.")
    return " ".join(words)


class _Copy:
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
        """The kinds of result that a newly imported function has given too."""

    def _place(self, original: Path) -> Path:
        return Path(self._root, *original.parts[1:])

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Make the modules importable for a while. Another version may have the same names."""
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
        own = set(self._modules)
        for name in sys.modules.keys() - self._others:
            found = getattr(sys.modules[name], "__dict__", {}).get("__spec__")
            places = found and [found.origin, *(found.submodule_search_locations or ())]
            if any(str(place).startswith(self._root) for place in places or ()):
                own.add(name)
        return {name: sys.modules.pop(name) for name in own if name in sys.modules}

    def import_anew(self) -> None:
        """Forget what the functions remember, unless their files cannot be imported twice."""
        modules, loaded = self._take_modules(), self._loaded
        self._modules, self._loaded = {}, {}
        try:
            self.functions()
        except _LoadError:
            self._take_modules()
            self._modules, self._loaded = modules, loaded
            sys.modules.update(modules)

    def functions(self) -> dict[str, Callable[[plugins.Document], Any]]:
        found = {}
        for name, file in self._sources.items():
            try:
                found[name] = getattr(self._module(file), name.rpartition(":")[2])
            except (Exception, SystemExit) as error:
                raise _LoadError(f"importing {name} raised") from error
        return found

    def _module(self, file: Path) -> ModuleType:
        if file not in self._loaded:
            name = f"dataprep_functions_{len(self._loaded)}"
            spec = importlib.util.spec_from_file_location(name, file)
            assert spec and spec.loader
            sys.modules[name] = module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            self._loaded[file] = module
        return self._loaded[file]

    def worded(self, error: Exception) -> str:
        """Describe a failure, with the user's part of the traceback and the user's own paths."""
        if not (cause := error.__cause__):
            return str(error)
        frames = cause.__traceback__
        while frames and not frames.tb_frame.f_code.co_filename.startswith(self._root):
            frames = frames.tb_next
        path = str(cause.filename) if isinstance(cause, FileNotFoundError) else "/"
        missing = path.startswith(self._root) or not os.path.isabs(path)
        hint = " Functions see only the files that python.depends_on names." if missing else ""
        lines = traceback.format_exception(type(cause), cause, frames) if frames else []
        text = f"{error} {explain(cause).rstrip('.')}.{hint}\n{''.join(lines)}".rstrip()
        project = shown_path(f"{self._files.folder}/")
        return text.replace(f"{self._root}{self._files.folder}/", project).replace(self._root, "")


_copy_of = lru_cache(maxsize=8)(_Copy)

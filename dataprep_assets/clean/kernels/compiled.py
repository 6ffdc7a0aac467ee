"""Compiles the kernels once on each machine.

A kernel allocates nothing: its caller passes every array. That spares it numba's reference
counting, and halves the time to compile. Kernels check no bounds, except under NUMBA_BOUNDSCHECK=1,
as in the tests that fuzz them. They use no `:=`, whose type numba fails to infer in loops, and no
`ord`, which is slow to compile.
"""

import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite.binding
import numba

from dataprep_assets.compute.waiting import COMPILING_NOTE, Waiter
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.machine_cache import made_once

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_configuring = threading.Lock()
_INNER: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}


@cache
def kernels_version() -> str:
    """Return a hash of all the kernels' sources. numba would miss an edit to a callee's file."""
    sources = [file.read_bytes() for file in sorted(Path(__file__).parent.rglob("*.py"))]
    checked = bool(vars(numba.config)["BOUNDSCHECK"])
    return fingerprint(sources, numba.__version__, sys.version, checked)[:16]


def _tell_user() -> None:
    """Print the note, unless another worker on this machine has."""
    made_once(f"note-{_version_of(_tell_user, ())}", lambda _: Waiter().note(COMPILING_NOTE))


on_compile = ContextVar[Callable[[], None]]("on_compile", default=_tell_user)
"""What is called before a kernel is compiled."""


def helper(function: F) -> F:
    """Compile a function that only kernels call."""
    return cast(F, _for_wide_integers(numba.njit(**_INNER)(function)))


def inlined(function: F) -> F:
    """Compile a function into each of its callers, for the innermost loops."""
    return cast(F, _for_wide_integers(numba.njit(forceinline=True, **_INNER)(function)))


def _for_wide_integers(dispatcher: Any) -> Any:
    """Have a function take every signed integer as int64, which arithmetic makes of it anyway.

    numba would compile it anew for int32, and for each constant that it is called with.
    """
    for_types = dispatcher.get_call_template

    def widened(kind: Any) -> Any:
        return numba.int64 if getattr(kind, "signed", False) else kind

    dispatcher.get_call_template = lambda types, named: for_types([*map(widened, types)], named)
    return dispatcher


def kernel(function: F) -> F:
    """Compile a function at its first call, or load what another process has compiled."""

    @cache
    def compiled(types: tuple[Any, ...]) -> Any:
        # Each kernel has a folder of its own, with checksums: numba's cache notices no damage.
        name = f"kernel-{function.__name__}-{_version_of(function, types)}"
        made: list[Any] = []

        def make(folder: Path) -> None:
            on_compile.get()()
            made.append(_compiled(function, types, folder))

        folder = made_once(name, make)
        return made[0] if made else _compiled(function, types, folder)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        return compiled(tuple(map(numba.typeof, arguments)))(*arguments)

    return cast(F, call)


def _version_of(function: Callable[..., Any], types: tuple[Any, ...]) -> str:
    """Return a hash of all that would make numba compile again, and so change a folder."""
    file, llvm = function.__code__.co_filename, llvmlite.binding
    processor = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    edited = Path(file).stat().st_mtime_ns
    return fingerprint(kernels_version(), str(types), file, edited, processor)[:16]


def _compiled(function: Callable[..., Any], types: tuple[Any, ...], folder: Path) -> Any:
    config = vars(numba.config)
    with _configuring:
        usual, config["CACHE_DIR"] = config["CACHE_DIR"], str(folder)
        try:
            dispatcher = numba.njit(cache=True, nogil=True, **_OPTIONS)(function)
        finally:
            config["CACHE_DIR"] = usual
    dispatcher.compile(types)
    return dispatcher

"""Compiles the kernels once on each machine.

A kernel allocates nothing: its caller passes every array. That spares it numba's reference
counting, and halves the time to compile. Kernels check no bounds, except under NUMBA_BOUNDSCHECK=1,
as in the tests that fuzz them. They use no `:=`, whose type numba fails to infer in loops.
"""

import sys
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.machine_cache import cache_folder, locked

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_INNER: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}


@cache
def kernels_version() -> str:
    """Return a hash of all the kernels' sources. numba would miss an edit to a callee's file."""
    sources = [file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))]
    checked = bool(vars(numba.config)["BOUNDSCHECK"])
    return fingerprint(sources, numba.__version__, sys.version, checked)[:16]


def helper(function: F) -> F:
    """Compile a function that only kernels call."""
    return cast(F, numba.njit(**_INNER)(function))


def inlined(function: F) -> F:
    """Compile a function into each of its callers, for the innermost loops."""
    return cast(F, numba.njit(forceinline=True, **_INNER)(function))


def kernel(function: F) -> F:
    """Compile a function at its first call, or load what another process has compiled."""
    name, config = f"kernels-{kernels_version()}", vars(numba.config)
    usual, config["CACHE_DIR"] = config["CACHE_DIR"], str(cache_folder() / name)
    try:
        compiled = numba.njit(cache=True, nogil=True, **_OPTIONS)(function)
    finally:
        config["CACHE_DIR"] = usual

    @wraps(function)
    def call(*arguments: Any) -> Any:
        if not compiled.signatures:
            with locked(f"{name}-{function.__name__}"):
                compiled.compile(tuple(map(numba.typeof, arguments)))
        return compiled(*arguments)

    return cast(F, call)

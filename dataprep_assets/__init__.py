"""Prepares training data for language models. `Project` builds and inspects a project."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dataprep_assets.api import BuildError, DataprepError, Project, SettingsError

__all__ = ["BuildError", "DataprepError", "Project", "SettingsError"]


def __getattr__(name: str) -> object:
    # Every command and every worker imports this package, and most need none of these.
    if name in __all__:
        return getattr(import_module("dataprep_assets.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), *__all__]

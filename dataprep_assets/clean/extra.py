"""Checks for the packages of the `clean` extra, without importing them."""

from functools import cache
from importlib.metadata import PackageNotFoundError, version

from dataprep_assets.errors import SettingsError

_PACKAGES = ("numba", "spacy", "pyahocorasick", "pycountry", "regex", "rjieba", "icu4py", "floret")


def require_extra(needed_by: str) -> None:
    for package in _PACKAGES:
        version_of(package, needed_by)


@cache
def secrets_library_version(needed_by: str = "clean.secrets") -> str:
    """Return the version of the tokens' patterns, or raise if `secrets` lacks a package."""
    version_of("hyperscan", needed_by)
    return version_of("bc-detect-secrets", needed_by)


def version_of(package: str, needed_by: str, extra: str = "clean") -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        raise SettingsError(
            f"{needed_by} needs {package}. Install dataprep again with its extra [{extra}]. "
            f"In a checkout, that is: pip install '.[{extra}]'"
        ) from None

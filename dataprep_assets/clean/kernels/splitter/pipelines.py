"""Loads spaCy's blank pipelines, which the word rules are defined by."""

import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar

from dataprep_assets.compute.processes import ProcessPool

T = TypeVar("T")


def with_spacy(call: Callable[[], T]) -> T:
    """Run a call that imports spaCy in a process of its own, so that no worker keeps its memory."""
    with ProcessPool(1) as pool:
        return pool.submit(partial(_without_torch, call)).result()


def _without_torch(call: Callable[[], T]) -> T:
    # spaCy imports torch if it can, which takes seconds.
    modules: dict[str, Any] = sys.modules
    modules["torch"] = None
    return call()


@cache
def pipeline(code: str = "en") -> Any:
    import spacy

    language = spacy.blank(code)
    language.add_pipe("sentencizer")
    language.max_length = 1 << 30
    return language

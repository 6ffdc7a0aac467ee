"""Runs the user's own functions on documents, and checks what they return."""

import io
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from copy import deepcopy
from functools import lru_cache
from itertools import islice
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from dataprep_assets import plugins
from dataprep_assets.clean.rewrite.function_files import FunctionFiles
from dataprep_assets.clean.rewrite.private_copy import LoadError, PrivateCopy
from dataprep_assets.corpus.documents.document import Document, Messages, joined_messages
from dataprep_assets.errors import DataprepError
from dataprep_assets.storage.inputs import InputFile

EMPTY = "empty"
_MAX_REPEATS, _MAX_IMPORTS = 4, 3
_lock = threading.Lock()
_copy_of = lru_cache(maxsize=8)(PrivateCopy)


class FunctionResult(NamedTuple):
    """What one function returned for a document."""

    function: str
    text: str
    reason: str = ""
    """Why the document was dropped, or "" if it is kept."""
    messages: Messages = ()


def run_functions(
    files: FunctionFiles, source: InputFile, documents: Sequence[Document], texts: Sequence[str]
) -> list[FunctionResult]:
    """Return each document's result after the last function that it reached."""
    results: list[list[FunctionResult]] = []
    with _running(files, source) as (copy, current):
        functions = copy.functions()
        for document, text in zip(documents, texts, strict=True):
            current[:] = [document]
            results.append(_apply_functions(functions, document, text))
        with redirect_stdout(io.StringIO()):
            for at, reimport in _to_repeat(texts, results, copy.confirmed):
                current[:] = [documents[at]]
                if reimport:
                    copy.reimport()
                again = _apply_functions(copy.functions(), documents[at], texts[at])
                _require_same(results[at], again)
    return [steps[-1] for steps in results]


def run_scorer(
    files: FunctionFiles, source: InputFile, documents: Sequence[Document]
) -> list[float]:
    """Return the number that a scorer's function gives each document."""
    with _running(files, source) as (copy, current):
        ((name, function),) = copy.functions().items()

        def score(document: Document) -> float:
            current[:] = [document]
            value = _called(
                name, function, _for_plugins(document, document.text, document.messages)
            )
            if not isinstance(value, Real | np.bool_) or not math.isfinite(value):
                raise _FunctionError(f"{name} returned {repr(value)[:60]}. Return a finite number.")
            return float(value)

        scores = list(map(score, documents))
        with redirect_stdout(io.StringIO()):
            results = ([FunctionResult(name, repr(v))] for v in (scores[0], score(documents[0])))
            _require_same(*results)
    return scores


@contextmanager
def _running(
    files: FunctionFiles, source: InputFile
) -> Iterator[tuple[PrivateCopy, list[Document]]]:
    """Enter the files' copy. The caller keeps its current document in the list, for messages."""
    files.require_usable()
    current: list[Document] = []
    with _lock:
        copy = _copy_of(files)
        try:
            with copy.entered():
                yield copy, current
        except _FunctionError as error:
            file, line = source.place_of(current[0].line)
            raise DataprepError(f"{file.location.shown()}:{line}: {copy.describe(error)}") from None
        except LoadError as error:
            raise DataprepError(copy.describe(error)) from None


def _to_repeat(
    texts: Sequence[str], results: Sequence[list[FunctionResult]], confirmed: set[str]
) -> Iterator[tuple[int, bool]]:
    """Yield the index of each document to run again, and whether to reimport the functions first.

    This checks that the functions are deterministic, on the first document of a block that is kept,
    the first that is changed, and the first for each reason to drop. A function that remembers what
    it has seen answers differently the second time. One that counts does so after a new import.
    """
    firsts: dict[str | bool, int] = {}
    for at, (text, steps) in enumerate(zip(texts, results, strict=True)):
        firsts.setdefault(steps[-1].reason or steps[-1].text == text, at)
    for result, at in islice(firsts.items(), _MAX_REPEATS):
        reimport = (
            result is not True and str(result) not in confirmed and len(confirmed) < _MAX_IMPORTS
        )
        if reimport:
            confirmed.add(str(result))
        yield at, reimport


def _require_same(first: list[FunctionResult], second: list[FunctionResult]) -> None:
    for before, after in zip(first, second, strict=False):
        if before != after:
            raise _FunctionError(
                f"{before.function} gave two results for this document. A function must give the "
                "same result each time, so it cannot remember other documents, or use chance or "
                "the clock. To drop copies, set dedup on the dataset."
            )


class _FunctionError(Exception):
    """A function failed. Its own exception, if it raised one, is the cause."""


def _apply_functions(
    functions: dict[str, Callable[[plugins.Document], Any]], document: Document, text: str
) -> list[FunctionResult]:
    messages, steps = document.messages, list[FunctionResult]()
    current = _for_plugins(document, text, messages)
    for name, function in functions.items():
        result = _result_of(name, function, current)
        if isinstance(result, plugins.Drop):
            return [
                *steps,
                FunctionResult(name, text, _checked_reason(name, result.reason), messages),
            ]
        if not result.text:
            return [*steps, FunctionResult(name, text, EMPTY, messages)]
        if messages and result.text != text:
            messages = tuple(_rewritten(name, function, document, message) for message in messages)
            result = _for_plugins(document, joined_messages(messages), messages)
        current, text = result, str(result.text)
        steps.append(FunctionResult(name, text, "", messages))
    return steps


def _result_of(
    name: str, function: Callable[[plugins.Document], Any], given: plugins.Document
) -> plugins.Document | plugins.Drop:
    result: object = _called(name, function, given)
    if isinstance(result, plugins.Document):
        _checked_text(name, "text", result.text)
    elif not isinstance(result, plugins.Drop):
        got = "None" if result is None else f"a {type(result).__name__}"
        raise _FunctionError(
            f"{name} returned {got}. Return the document, document.replace(text=…), or "
            'Drop("reason").'
        )
    return result


def _rewritten(
    name: str,
    function: Callable[[plugins.Document], Any],
    document: Document,
    message: tuple[str, str],
) -> tuple[str, str]:
    """Apply a function that changes a conversation's text to one message alone.

    The changed whole would not show where each message ends.
    """
    role, text = message
    result = _result_of(name, function, _for_plugins(document, text, (message,)))
    if isinstance(result, plugins.Drop):
        raise _FunctionError(
            f"{name} changes this conversation's text, so it is applied to each message alone, "
            f"and it drops one whose role is {role}. Write one function that drops conversations, "
            "and another that changes text."
        )
    return role, str(result.text)


def _for_plugins(document: Document, text: str, messages: Messages) -> plugins.Document:
    # A function may change nested fields, and must not find its own changes a second time.
    fields = {
        k: deepcopy(v) if isinstance(v, dict | list) else v for k, v in document.record.items()
    }
    listed = [{"role": role, "content": content} for role, content in messages]
    return plugins.Document(text, document.id or None, fields, listed)


def _called(name: str, function: Callable[[plugins.Document], Any], given: plugins.Document) -> Any:
    try:
        return function(given)
    except (Exception, SystemExit) as error:
        raise _FunctionError(f"{name} raised") from error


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

"""Limits the time that a template takes, and the size of the values that it makes."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from typing import Any

from jinja2 import nodes

from dataprep_assets.errors import DataprepError, RefusedError

MAX_CHARACTERS = 64 << 20
MAX_SECONDS = 10
TICK, SIZED = "dataprep_tick", "dataprep_sized"
"""The names of the filters that `with_checks` inserts. TICK checks the time, and SIZED a size."""
GROWING = frozenset(
    "batch center expandtabs format format_map indent join ljust replace rjust round slice tojson "  # noqa: SIM905
    "wordwrap zfill".split()
)
"""The filters and methods whose result can be far larger than their arguments."""

_MAX_ITEMS, _MAX_COUNT, _MAX_BITS = 1 << 20, 10_000, 1 << 16
_WIDE_FIELD = re.compile(r"[%{][^%{}a-z]*\d{6}")


class LimitError(DataprepError):
    """A template exceeded a limit, which fails the whole file.

    Time and memory differ between machines, and outputs must not. So the record is not just
    rejected, and the next build tries the file again.
    """


class TooLargeError(LimitError, RefusedError):
    """A value is too large on every machine."""


def too_large() -> LimitError:
    return TooLargeError(f"the chat template makes a value of over {MAX_CHARACTERS >> 20} MB.")


class Deadline:
    """Limits this thread's CPU time, so that pauses and other processes do not count."""

    def __init__(self) -> None:
        self._cpu_end = time.thread_time() + MAX_SECONDS
        self._next_check = time.monotonic() + MAX_SECONDS

    def check(self) -> None:
        # Reading the CPU time is a system call. It passes no faster than the wall clock, so it is
        # read only when the wall clock says that the limit may have been reached.
        if (now := time.monotonic()) > self._next_check:
            if (remaining := self._cpu_end - time.thread_time()) < 0:
                raise LimitError(
                    f"the chat template takes over {MAX_SECONDS} s of CPU time for one "
                    "conversation."
                )
            self._next_check = now + remaining


def sized(value: Any) -> Any:
    kind = type(value)
    if kind is str:
        is_large = len(value) > MAX_CHARACTERS
    elif kind is int:
        is_large = value.bit_length() > _MAX_BITS
    else:
        is_large = isinstance(value, list | tuple | str) and len(value) > _MAX_ITEMS
    if is_large:
        raise too_large()
    return value


def check_operation(operator: str, left: Any, right: Any) -> None:
    if operator == "%" and isinstance(left, str):
        check_growth("format", left, right if isinstance(right, tuple) else [right])
    elif operator == "**" and isinstance(left, int) and isinstance(right, int):
        if left.bit_length() * right > _MAX_BITS:
            raise too_large()
    elif operator == "*":
        for sequence, count in ((left, right), (right, left)):
            limit = MAX_CHARACTERS if isinstance(sequence, str) else _MAX_ITEMS
            if (
                isinstance(sequence, Sequence)
                and isinstance(count, int)
                and len(sequence) * count > limit
            ):
                raise too_large()


def check_growth(name: str, subject: Any, arguments: Sequence[Any]) -> None:
    """Raise if a filter or method in GROWING could make a value that is too large."""
    texts = [argument for argument in arguments if isinstance(argument, str)]
    if name.startswith("format"):
        takes_width = isinstance(subject, str) and re.search(r"%[^a-z]*\*|:[^}]*\{", subject)
        size = MAX_CHARACTERS + 1 if takes_width or _WIDE_FIELD.search(str(subject)) else 0
    elif name == "replace" and len(texts) == 2:
        size = str(subject).count(texts[0]) * len(texts[1])
    else:
        counts = [argument for argument in arguments if isinstance(argument, int)]
        lengths = [
            len(argument) for argument in (subject, *arguments) if isinstance(argument, str | list)
        ]
        size = max(lengths, default=0) * min(lengths, default=0) if len(lengths) > 1 else 0
        size += MAX_CHARACTERS + 1 if max(counts, default=0) > _MAX_COUNT else 0
    if size > MAX_CHARACTERS:
        raise too_large()


def checked_filter(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    # Some filters get the environment before their value.
    skipped = int(hasattr(function, "jinja_pass_arg"))

    @wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        if len(arguments) > skipped + 1 or named:
            check_growth(name, arguments[skipped], [*arguments[skipped + 1 :], *named.values()])
        return function(*arguments, **named)

    return call


def filtered(value: nodes.Node, name: str) -> nodes.Filter:
    return nodes.Filter(value, name, [], [], None, None, lineno=value.lineno or 1)


def statement(values: Sequence[nodes.Expr], name: str) -> nodes.ExprStmt:
    """Return a statement that passes a list of values to one of our filters."""
    return nodes.ExprStmt(filtered(nodes.List(list(values)), name), lineno=1)


def with_checks(tree: nodes.Template) -> nodes.Template:
    """Add checks wherever a template can repeat itself, or let a value grow."""
    for loop in list(tree.find_all(nodes.For)):
        # A loop's own condition may skip its body any number of times.
        loop.iter = filtered(loop.iter, TICK)
        loop.body.insert(0, statement([], TICK))
    for macro in list(tree.find_all(nodes.Macro)):
        given = [filtered(nodes.Name(argument.name, "load"), SIZED) for argument in macro.args]
        macro.body.insert(0, statement(given, TICK))
    for assignment in list(tree.find_all(nodes.Assign)):
        if any(_growing(assignment)):
            assignment.node = filtered(assignment.node, SIZED)
    for block in list(tree.find_all(nodes.AssignBlock)):
        block.filter = nodes.Filter(block.filter, SIZED, [], [], None, None, lineno=block.lineno)
    return tree


def _growing(node: nodes.Node) -> Iterator[nodes.Node]:
    return node.find_all((nodes.Add, nodes.Mul, nodes.Concat, nodes.Call, nodes.Filter))

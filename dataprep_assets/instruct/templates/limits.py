"""Limits the time that a template takes, and the size of the values that it makes."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from typing import Any

from jinja2 import nodes

from dataprep_assets.errors import DataprepError, RefusedError

MOST_CHARACTERS = 64 << 20
MOST_SECONDS = 10
TICK, SIZED = "dataprep_tick", "dataprep_sized"
"""The filters that `with_checks` calls: one looks at the clock, the other at a value's size."""
GROWING = frozenset(
    "batch center expandtabs format format_map indent join ljust replace rjust round slice tojson "  # noqa: SIM905
    "wordwrap zfill".split()
)
"""The filters and methods whose result can be far larger than their arguments."""

_MOST_ITEMS, _LARGEST_COUNT, _MOST_BITS = 1 << 20, 10_000, 1 << 16
_WIDE_FIELD = re.compile(r"[%{][^%{}a-z]*\d{6}")


class LimitError(DataprepError):
    """A template went past a limit. This fails the file, since no output may depend on a machine.

    Time and memory differ between machines, so the next build tries the file again.
    """


class TooLargeError(LimitError, RefusedError):
    """A value is too large on every machine."""


def too_large() -> LimitError:
    return TooLargeError(f"the chat template makes a value of over {MOST_CHARACTERS >> 20} MB.")


class Deadline:
    """Limits this thread's CPU time, so that a pause or a busy machine costs a template nothing."""

    def __init__(self) -> None:
        self._cpu_end = time.thread_time() + MOST_SECONDS
        self._next_look = time.monotonic() + MOST_SECONDS

    def check(self) -> None:
        # Reading the CPU time is a system call, and it cannot pass faster than the wall clock.
        if (now := time.monotonic()) > self._next_look:
            if (left := self._cpu_end - time.thread_time()) < 0:
                raise LimitError(
                    f"the chat template takes over {MOST_SECONDS} s of CPU time for one "
                    "conversation."
                )
            self._next_look = now + left


def sized(value: Any) -> Any:
    kind = type(value)
    if kind is str:
        is_large = len(value) > MOST_CHARACTERS
    elif kind is int:
        is_large = value.bit_length() > _MOST_BITS
    else:
        is_large = isinstance(value, list | tuple | str) and len(value) > _MOST_ITEMS
    if is_large:
        raise too_large()
    return value


def check_operation(operator: str, left: Any, right: Any) -> None:
    if operator == "%" and isinstance(left, str):
        check_growth("format", left, right if isinstance(right, tuple) else [right])
    elif operator == "**" and isinstance(left, int) and isinstance(right, int):
        if left.bit_length() * right > _MOST_BITS:
            raise too_large()
    elif operator == "*":
        for some, count in ((left, right), (right, left)):
            most = MOST_CHARACTERS if isinstance(some, str) else _MOST_ITEMS
            if isinstance(some, Sequence) and isinstance(count, int) and len(some) * count > most:
                raise too_large()


def check_growth(name: str, subject: Any, arguments: Sequence[Any]) -> None:
    """Raise if a call of one of GROWING could make a value that is too large."""
    texts = [one for one in arguments if isinstance(one, str)]
    if name.startswith("format"):
        takes_width = isinstance(subject, str) and re.search(r"%[^a-z]*\*|:[^}]*\{", subject)
        size = MOST_CHARACTERS + 1 if takes_width or _WIDE_FIELD.search(str(subject)) else 0
    elif name == "replace" and len(texts) == 2:
        size = str(subject).count(texts[0]) * len(texts[1])
    else:
        counts = [one for one in arguments if isinstance(one, int)]
        lengths = [len(one) for one in (subject, *arguments) if isinstance(one, str | list)]
        size = max(lengths, default=0) * min(lengths, default=0) if len(lengths) > 1 else 0
        size += MOST_CHARACTERS + 1 if max(counts, default=0) > _LARGEST_COUNT else 0
    if size > MOST_CHARACTERS:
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
        given = [filtered(nodes.Name(one.name, "load"), SIZED) for one in macro.args]
        macro.body.insert(0, statement(given, TICK))
    for assignment in list(tree.find_all(nodes.Assign)):
        if any(_growing(assignment)):
            assignment.node = filtered(assignment.node, SIZED)
    for block in list(tree.find_all(nodes.AssignBlock)):
        block.filter = nodes.Filter(block.filter, SIZED, [], [], None, None, lineno=block.lineno)
    return tree


def _growing(node: nodes.Node) -> Iterator[nodes.Node]:
    return node.find_all((nodes.Add, nodes.Mul, nodes.Concat, nodes.Call, nodes.Filter))

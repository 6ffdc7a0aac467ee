"""Lets a running task report its progress to the driver."""

from collections.abc import Callable
from contextvars import ContextVar

listener: ContextVar[Callable[[int], None] | None] = ContextVar("listener", default=None)


def advance(amount: int) -> None:
    if callback := listener.get():
        callback(amount)

"""How a running task tells the driver how far it is."""

from collections.abc import Callable

listeners: list[Callable[[int], None]] = []


def advance(amount: int) -> None:
    for listener in listeners:
        listener(amount)

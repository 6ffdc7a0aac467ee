"""Chooses what stands in for each address and each secret that cleaning replaces."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import cycle

import xxhash

Choose = Callable[[str], str]
"""Returns the stand-in for an address."""


@dataclass(frozen=True)
class Placeholders:
    name: str
    first: Sequence[str]
    further: Callable[[int], str]
    """Returns the placeholder with a number, counted from 1, once `first` is used up."""

    def in_turn(self) -> Choose:
        """Give each occurrence the next placeholder, as datatrove does."""
        placeholders = cycle(self.first)
        return lambda address: next(placeholders)


@dataclass(frozen=True)
class StandIns:
    """Gives each distinct address and secret of a record one stand-in, in all of its texts."""

    numbers: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each kind of value, the number of each one so far, by its hash."""
    passwords: set[str] = field(default_factory=set, repr=False)
    """The passwords so far, to replace where later texts repeat them. They are never stored."""

    def number(self, kind: str, value: str) -> int:
        """Return how many other values of its kind came before a value's first occurrence."""
        key = xxhash.xxh3_64_hexdigest(value.encode(errors="backslashreplace"))
        numbers = self.numbers.setdefault(kind, {})
        return numbers.setdefault(key, len(numbers))

    def chooser(self, kind: Placeholders) -> Choose:
        def choose(address: str) -> str:
            number = self.number(kind.name, address.casefold())
            return kind.first[number] if number < len(kind.first) else kind.further(number + 1)

        return choose


def with_replacements(text: str, replacements: Iterable[tuple[int, int, str]]) -> str:
    """Return a text with a stand-in from each start to each end. They must be in order."""
    parts, done = [], 0
    for start, end, stand_in in replacements:
        parts += [text[done:start], stand_in]
        done = end
    return "".join([*parts, text[done:]])

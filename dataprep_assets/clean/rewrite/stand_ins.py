"""Chooses what stands in for each address that `pii` replaces."""

from collections.abc import Callable, Sequence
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
    """Gives each address of one conversation its own stand-in, so answers name the right person."""

    numbers: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each kind of address, the number of each one so far, by its hash."""

    def chooser(self, kind: Placeholders) -> Choose:
        def choose(address: str) -> str:
            key = xxhash.xxh3_64_hexdigest(address.casefold().encode(errors="backslashreplace"))
            numbers = self.numbers.setdefault(kind.name, {})
            number = numbers.setdefault(key, len(numbers))
            return kind.first[number] if number < len(kind.first) else kind.further(number + 1)

        return choose

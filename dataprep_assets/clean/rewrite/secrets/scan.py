"""Runs the finders of secrets, each only where one quick pass over the text says that it may apply.

Hyperscan looks for all triggers at once. Python's patterns would each take longer than that pass.
"""

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

# Telegram's URLs put a token straight after /bot.
_ENDS_IN_ESCAPE = re.compile(r"(?:\\[nrt]|%[0-9A-F]{2}|\\u00[0-9a-f]{2}|/bot)\Z")


class Secret(NamedTuple):
    kind: str
    value: str
    """What makes two secrets the same. For a private key, it is the body without its layout."""
    start: int
    """Where the secret starts, with any prefix that stays."""
    spans: Sequence[tuple[int, int]]
    """The parts to replace, in order."""
    is_bare: bool = False
    """Whether it stands outside any string, so that its quotes are only characters."""

    @property
    def end(self) -> int:
        return self.spans[-1][1]


@dataclass(frozen=True)
class Finder:
    trigger: str
    """A pattern in Hyperscan's syntax. It sees `?` for each character outside ASCII."""
    find: Callable[[str, Sequence[int]], Iterator[Secret]]
    """Yields a text's secrets, given where the trigger's matches start, in order."""


class Scanner:
    def __init__(self, finders: Sequence[Finder]) -> None:
        import hyperscan

        self._finders, self._thread = finders, threading.local()
        self._database = hyperscan.Database()
        self._database.compile(
            [finder.trigger.encode() for finder in finders],
            ids=list(range(len(finders))),
            flags=hyperscan.HS_FLAG_SOM_LEFTMOST,
        )

    def secrets_in(self, text: str) -> list[Secret]:
        """Return what the finders find, in the finders' order. The secrets may overlap."""
        starts: dict[int, set[int]] = {}
        # With one byte for each character, the offsets are those of the text.
        data = text.encode("ascii", "replace")
        self._database.scan(data, _note_match, context=starts, scratch=self._scratch())
        return [
            secret
            for number in sorted(starts)
            for secret in self._finders[number].find(text, sorted(starts[number]))
        ]

    def _scratch(self) -> Any:
        """Return Hyperscan's working memory, which two threads cannot share."""
        if not hasattr(self._thread, "scratch"):
            import hyperscan

            self._thread.scratch = hyperscan.Scratch(self._database)
        return self._thread.scratch


def starts_word(text: str, start: int) -> bool:
    """Return whether no letter or digit comes before a place, other than that of an escape."""
    before = text[max(0, start - 6) : start]
    is_joined = before[-1:].isalnum() and before[-1].isascii()
    return not is_joined or bool(_ENDS_IN_ESCAPE.search(before))


def _note_match(number: int, start: int, end: int, flags: int, starts: Any) -> None:
    starts.setdefault(number, set()).add(start)

"""A conversation that has passed the rules."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Call:
    id: str
    name: str
    arguments: str


@dataclass(frozen=True, slots=True)
class Message:
    role: str
    content: str = ""
    chunks: tuple[str, ...] | None = None
    """A user's text chunks, which then stand in for `content`."""
    calls: tuple[Call, ...] = ()
    weight: float | None = None
    call_id: str | None = None
    name: str | None = None


@dataclass(frozen=True, slots=True)
class Conversation:
    messages: list[Message]
    """Without the system message."""
    system: str | None
    system_is_late: bool
    tools: list[dict[str, Any]]
    """Each function's name, description and parameters, in that order."""
    only_last: bool

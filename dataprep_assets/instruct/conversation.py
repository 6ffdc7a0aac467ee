"""A conversation that has passed the rules."""

import re
from typing import Any

from msgspec import Struct  # Several times quicker to make than a frozen dataclass.

CALL_ID = re.compile(r"[A-Za-z0-9]{9}")


class Call(Struct, frozen=True):
    id: str
    name: str
    arguments: str


class Message(Struct, frozen=True):
    role: str
    content: str = ""
    chunks: tuple[str, ...] | None = None
    """A user's text chunks, which then stand in for `content`."""
    calls: tuple[Call, ...] = ()
    weight: float | None = None
    call_id: str | None = None
    name: str | None = None


class Conversation(Struct, frozen=True):
    messages: list[Message]
    """Without the system message."""
    system: str | None
    system_is_late: bool
    tools: list[dict[str, Any]]
    """Each function's name, description and parameters, in that order."""
    only_last: bool

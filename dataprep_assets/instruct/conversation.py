"""The typed form of a conversation that has passed mistral-finetune's rules."""

import re
from typing import Any

from msgspec import Struct  # A Struct is several times quicker to make than a frozen dataclass.

CALL_ID = re.compile(r"[A-Za-z0-9]{9}")


class Call(Struct, frozen=True):
    id: str
    name: str
    arguments: str


class Message(Struct, frozen=True):
    role: str
    content: str = ""
    chunks: tuple[str, ...] | None = None
    """The text chunks of a user's message that was given as a list. They replace `content`."""
    calls: tuple[Call, ...] = ()
    weight: float | None = None
    call_id: str | None = None
    name: str | None = None


class Conversation(Struct, frozen=True):
    messages: list[Message]
    """Every message except the system message."""
    system: str | None
    system_is_late: bool
    tools: list[dict[str, Any]]
    """The name, description and parameters of each declared function, in that order."""
    only_last: bool
    """Whether only the last message is trained."""


def text_chunks(content: list[Any]) -> list[str] | None:
    """Return the texts of a list of content chunks, or None if any chunk is not text."""
    texts = [
        chunk.get("text")
        for chunk in content
        if isinstance(chunk, dict) and chunk.get("type") == "text"
    ]
    strings = [text for text in texts if isinstance(text, str)]
    return strings if len(strings) == len(content) else None

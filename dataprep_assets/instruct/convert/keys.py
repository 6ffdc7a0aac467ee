"""Finds the keys of a record that nothing reads, and decides whether it is safe to ignore them."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from dataprep_assets.instruct.convert.json_values import is_within, strings_in
from dataprep_assets.instruct.convert.marks import (
    LOSS_FLAGS,
    Marks,
    Record,
    as_switch,
    is_media,
    may_be_mark,
    unread_mark,
)
from dataprep_assets.instruct.findings import FaultError

REASONING = ("reasoning_content", "thinking", "reasoning")

_TOP_KEYS = {"messages", "interactions", "tools", "available_tools", "system_prompt", "only_last"}
_TEMPLATE_KEYS = {"system", "chat_template_kwargs"}
_MESSAGE_KEYS = {"role", "content", "text", "tool_calls", "tool_call_id", "weight"}
_PROMPT_PARTS = {"system", "functions", "documents", "history", "input", "context"}
_PROMPT_PARTS |= {"messages.tools", "messages.functions"}
_CONTEXTS = (
    "passage",
    "passages",
    "paragraph",
    "article",
    "story",
    "document",
    "contexts",
    "choices",
    "options",
    "table",
    "schema",
    "sql_context",
    "starter_code",
    "text",
    *("A", "option_a", "option_A", "option1", "option_1", "choice_a", "opa"),
)
"""Columns that a question may be about. Beside `messages`, they are only notes."""
_TASKS = ("definition", "description", "task_description", "code")
"""Columns that may say what to do with a bare `input`."""
_UNREAD_CONTEXT = "unread_context"
"""The key under which a converted record lists such columns, if its prompt lacks their text."""
_OTHER_ANSWERS = {"chosen", "rejected", "rejected_response", "rejected_messages"}
_PLACEHOLDER = re.compile("^<(image|video|audio)>$", re.MULTILINE)
_EMPTY: tuple[Any, ...] = (None, "", [], {})


def ignored_keys(
    record: Record, is_mistral: bool, honours_flags: bool, reads: Callable[[str], bool]
) -> Iterator[tuple[str, Any]]:
    """Yield each key that has no effect, with its value. Messages' keys start with `messages.`."""
    for key, value in record.items():
        if key not in _TOP_KEYS and value not in _EMPTY:
            is_read = not is_mistral and (
                key in _TEMPLATE_KEYS or (key == "documents" and reads(key))
            )
            # Nemotron's `reasoning` is "on" or "off", so no reasoning is lost with it.
            if not is_read and not (key == "reasoning" and as_switch(value) is not None):
                yield key, value
    for message in _messages(record):
        for key in sorted(message.keys() - _MESSAGE_KEYS):
            if may_be_mark(key):
                is_read = (honours_flags and key in LOSS_FLAGS) or message["role"] != "assistant"
            elif is_mistral:
                is_read = key == "name" and message["role"] == "tool"
            else:
                is_read = key in REASONING or (key == "name" and message["role"] == "tool")
                is_read |= not is_media(key) and reads(f"messages.{key}")
            if not is_read and message[key] not in _EMPTY:
                yield f"messages.{key}", message[key]


def ignored_key_fault(key: str, value: Any, record: Record) -> FaultError | None:
    """Return the fault of an ignored key, if training without it would teach something else."""
    if key == _UNREAD_CONTEXT and isinstance(value, list):
        # The setting `marks` may have removed the columns since the conversion.
        if not (key := next((name for name in map(str, value) if name in record), "")):
            return None
        lacking = "no message holds"
    elif is_media(key):
        lacking = "a text model cannot see"
    elif key in _PROMPT_PARTS and not _is_in_prompt(value, record):
        lacking = "no message holds"
    else:
        return unread_mark(key, value)
    problem = (
        f'the answer may depend on "{key}", which {lacking}. To train without it, set '
        f"marks: {{{key}: ignore}}"
    )
    return FaultError("conversation", "missing_context", problem)


def with_unread_context(
    record: Record, questions: tuple[str, ...] = (), is_bare_input: bool = False
) -> Record:
    """Return a converted record with a list of the columns that its prompt should have held.

    `ignored_key_fault` refuses it for them. They include any of `questions` with further text.
    """

    def paragraphs(*roles: str) -> list[str]:
        messages = (message for message in record["messages"] if isinstance(message, dict))
        said = strings_in([own.get("content") for own in messages if own.get("role") in roles])
        return [paragraph for text in said for paragraph in text.split("\n\n")]

    def is_unread(key: str) -> bool:
        # These two may be the same conversation or question, written out with some template.
        roles = {"text": ("user", "assistant"), "prompt": ("user",)}.get(key)
        if roles and is_within(paragraphs(*roles), record[key]):
            return False
        return not any(strings_in(record[key])) or not _is_in_prompt(record[key], record)

    keys = (*_CONTEXTS, *questions, *(_TASKS if is_bare_input else ()))
    unread = [key for key in keys if key in record and record[key] not in _EMPTY and is_unread(key)]
    return record | {_UNREAD_CONTEXT: unread} if unread else record


def missing_media(record: Record, marks: Marks) -> FaultError | None:
    """Return a fault if a question has a placeholder such as `<image>`, as LLaVA's data has."""
    asked = (
        message.get("content") for message in _messages(record) if message.get("role") == "user"
    )
    for text in (text for text in strings_in(list(asked)) if "<" in text):
        if (match := _PLACEHOLDER.search(text)) and not any(map(is_media, marks)):
            return ignored_key_fault(match[1], None, record)
    return None


def ignored_key_warning(key: str) -> str | None:
    """Return a warning if an ignored key holds something that the user may want trained."""
    if (name := key.removeprefix("messages.")) in REASONING:
        return f'its "{name}" is left out, so the answer is trained without its reasoning'
    return f'the trainer does not read "{key}"' if key in _OTHER_ANSWERS else None


def _messages(record: Record) -> list[Record]:
    return list(record.get("messages") or record.get("interactions") or ())


def _is_in_prompt(value: Any, record: Record) -> bool:
    """Return whether all of a value's text occurs before the last answer, ignoring whitespace."""
    messages = [message for message in _messages(record) if isinstance(message, dict)]
    if messages and messages[-1].get("role") == "assistant":
        messages.pop()
    earlier = [[message.get("content"), message.get("text")] for message in messages]
    earlier.append([record.get(key) for key in ("system_prompt", "tools", "available_tools")])
    return is_within(value, earlier)

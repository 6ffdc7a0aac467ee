"""Repairs those faults of a conversation that have only one right answer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dataprep_assets.instruct.conversation import text_chunks
from dataprep_assets.instruct.convert.calls import (
    normalize_call,
    normalize_tools,
    schema_problem,
    with_call_ids,
)
from dataprep_assets.instruct.convert.json_values import as_text, parse_if_json
from dataprep_assets.instruct.convert.marks import Record
from dataprep_assets.instruct.convert.padding import without_padding
from dataprep_assets.instruct.convert.turns import ROLES
from dataprep_assets.instruct.findings import FaultError

Fix = Callable[[Record], Record]


@dataclass(frozen=True)
class Repaired:
    record: Record
    changes: dict[str, str]
    """A description of each repair that changed the record, by the repair's name."""


def repair(record: Record, check: Callable[[Record], object]) -> Repaired:
    """Repair a record. `check` raises FaultError for a conversation that is not valid.

    In a valid conversation, only OpenAI's old keys are converted, as the trainer would ignore them.
    """
    changes = {}

    def apply(name: str, description: str, fix: Fix) -> None:
        nonlocal record
        if (fixed := fix(record)) != record:
            record, changes[name] = fixed, description

    apply("legacy_functions", "turned functions and function_call into tools", _functions_to_tools)
    try:
        check(record)
    except FaultError:
        for step in _FIXES:
            apply(*step)
    return Repaired(record, changes)


def _on_messages(fix: Callable[[list[Any]], list[Any]]) -> Fix:
    def on_record(record: Record) -> Record:
        key = "messages" if "messages" in record else "interactions"
        return record | {key: fix(record[key])} if isinstance(record.get(key), list) else record

    return on_record


def _each(fix: Fix) -> Fix:
    """Turn a fix for one message into a fix for every message of a record."""
    return _on_messages(
        lambda items: [fix(item) if isinstance(item, dict) else item for item in items]
    )


def _on_tools(fix: Callable[[Any], Any]) -> Fix:
    keys = ("tools", "available_tools")
    return lambda record: record | {key: fix(record[key]) for key in keys if key in record}


def _functions_to_tools(record: Record) -> Record:
    def call(message: Record) -> Record:
        if message.get("function_call") is None or message.get("tool_calls"):
            return message
        rest = {key: value for key, value in message.items() if key != "function_call"}
        function = parse_if_json(message["function_call"])
        return rest | {"tool_calls": [{"type": "function", "function": function}]}

    if record.get("functions") and not record.get("tools") and not record.get("available_tools"):
        rest = {k: v for k, v in record.items() if k not in ("functions", "available_tools")}
        record = rest | {"tools": normalize_tools(record["functions"])}
    return _each(call)(record)


def _no_null_keys(fields: Record) -> Record:
    return {key: value for key, value in fields.items() if value is not None}


def _unpadded_schemas(tools: Any) -> Any:
    """Remove nulls only from tools with an invalid schema, as `"default": null` has a meaning."""

    def unpadded(tool: Any) -> Any:
        function = tool.get("function") if isinstance(tool, dict) else None
        schema = function.get("parameters") if isinstance(function, dict) else None
        is_invalid = isinstance(schema, dict) and schema_problem(schema)
        return without_padding(tool) if is_invalid else tool

    return [unpadded(tool) for tool in tools] if isinstance(tools, list) else tools


def _unpacked_messages(record: Record) -> Record:
    return record | {
        k: parse_if_json(record[k]) for k in ("messages", "interactions") if k in record
    }


def _standard_role(message: Record) -> Record:
    role = ROLES.get(str(message.get("role")).lower())
    return message | {"role": role} if role else message


def _content_as_text(message: Record) -> Record:
    content = message.get("content")
    if message.get("role") == "user" or content is None:
        return message
    if isinstance(content, list) and content and (chunks := text_chunks(content)):
        return message | {"content": "".join(chunks)}
    return message | {"content": as_text(content)} if message.get("role") == "tool" else message


def _normalize_calls(message: Record) -> Record:
    calls = parse_if_json(message.get("tool_calls"))
    if not isinstance(calls, list):
        return message
    return message | {"tool_calls": [normalize_call(call) for call in calls]}


def _blank_beside_calls(message: Record) -> Record:
    """Remove blank content from a message that has tool calls."""
    content = message.get("content")
    if not message.get("tool_calls") or not isinstance(content, str) or content.strip():
        return message
    return {key: value for key, value in message.items() if key != "content"}


def _up_to_last_answer(messages: list[Any]) -> list[Any]:
    roles = [message.get("role") if isinstance(message, dict) else None for message in messages]
    if "assistant" not in roles:
        return messages
    end = len(roles) - roles[::-1].index("assistant")
    later = zip(messages[end:], roles[end:], strict=True)
    return messages[:end] + [message for message, role in later if role not in ("user", "tool")]


_FIXES: list[tuple[str, str, Fix]] = [
    ("messages_unpacked", "unpacked messages that were given as a string", _unpacked_messages),
    ("null_padding", "removed null padding", lambda r: _each(_no_null_keys)(_no_null_keys(r))),
    ("roles_renamed", "gave roles their usual names", _each(_standard_role)),
    ("content_as_text", "turned content into a string", _each(_content_as_text)),
    ("tools_reshaped", "gave tools their full shape", _on_tools(normalize_tools)),
    ("null_padding", "removed null padding", _on_tools(_unpadded_schemas)),
    ("arguments_as_text", "wrote a call's arguments as a string", _each(_normalize_calls)),
    ("empty_content_removed", "removed empty content beside calls", _each(_blank_beside_calls)),
    ("call_ids", "gave calls and results nine-character ids", _on_messages(with_call_ids)),
    ("trailing_cut", "cut off what followed the last answer", _on_messages(_up_to_last_answer)),
]


def has_empty_turn(record: Record) -> bool:
    messages = record.get("messages", record.get("interactions"))
    for message in messages if isinstance(messages, list) else []:
        if isinstance(message, dict) and message.get("role") in ("user", "assistant"):
            content = message.get("content", message.get("text"))
            if isinstance(content, str) and not content.strip() and not message.get("tool_calls"):
                return True
    return False

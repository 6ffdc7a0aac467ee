"""Brings tools and calls, as other programs write them, into the trainer's shape."""

import json
import re
import string
from typing import Any

import xxhash

_ALPHABET = string.digits + string.ascii_letters


def unpacked(value: Any) -> Any:
    """A list or an object, also where it was given as JSON in a string."""
    if not isinstance(value, str):
        return value
    try:
        parsed = json.loads(value)
    except ValueError:
        return value
    return parsed if isinstance(parsed, list | dict) else value


def packed(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def tidy_tools(tools: Any) -> Any:
    """What cannot be mended is returned as it is, for the rules to name."""
    tools = [] if tools == "" else unpacked(tools)
    if isinstance(tools, dict):
        tools = [tools]
    return [_tidy_tool(unpacked(tool)) for tool in tools] if isinstance(tools, list) else tools


def _tidy_tool(tool: Any) -> Any:
    if isinstance(tool, dict) and "function" not in tool and "name" in tool:
        tool = {"type": "function", "function": {k: v for k, v in tool.items() if k != "type"}}
    if not isinstance(tool, dict) or not isinstance(function := tool.get("function"), dict):
        return tool
    filled = {
        "description": function.get("description") or "",
        "parameters": unpacked(function.get("parameters") or {}),
    }
    return tool | {"function": function | filled}


def tidy_call(call: Any) -> Any:
    if isinstance(call, dict) and "function" not in call and "name" in call:
        call = {"id": call.get("id"), "type": "function", "function": call}
    if not isinstance(call, dict) or not isinstance(function := call.get("function"), dict):
        return call
    arguments = function.get("arguments")
    return call | {
        "function": function | {"arguments": packed({} if arguments is None else arguments)}
    }


def with_call_ids(messages: list[Any]) -> list[Any]:
    """Every call gets a nine-character id, and every result that of its call.

    A result is matched by the id that it had, or, if it had none, with the first unanswered call.
    New ids follow from the conversation alone, so the same input always gives the same output.
    """
    mended = []
    waiting: list[tuple[Any, str]] = []
    seed = xxhash.xxh3_64_intdigest(ascii(messages).encode())
    for index, message in enumerate(messages):
        fields = message if isinstance(message, dict) else {}
        calls = fields.get("tool_calls")
        if isinstance(calls, list) and calls and all(isinstance(call, dict) for call in calls):
            old = [call.get("id") for call in calls]
            new = [_call_id(one, seed, f"{index}.{n}") for n, one in enumerate(old)]
            waiting = list(zip(old, new, strict=True))
            calls = [call | {"id": one} for call, one in zip(calls, new, strict=True)]
            message = fields | {"tool_calls": calls}
        elif fields.get("role") == "tool":
            given = fields.get("tool_call_id")
            if pair := next((pair for pair in waiting if not given or pair[0] == given), None):
                waiting.remove(pair)
                message = fields | {"tool_call_id": pair[1]}
        mended.append(message)
    return mended


def _call_id(given: Any, seed: int, place: str) -> str:
    if isinstance(given, str) and re.fullmatch(r"[A-Za-z0-9]{9}", given):
        return given
    number = xxhash.xxh3_64_intdigest(place.encode(), seed)
    return "".join(_ALPHABET[number // 62**digit % 62] for digit in range(9))

"""Rewrites the tools and calls of other programs in the shape that the trainer needs."""

import json
import string
from functools import lru_cache
from typing import Any

import xxhash

from dataprep_assets.instruct.conversation import CALL_ID
from dataprep_assets.instruct.convert.json_values import as_text, parse_if_json
from dataprep_assets.instruct.findings import quoted

_ALPHABET = string.digits + string.ascii_letters


def normalize_tools(tools: Any) -> Any:
    """Return tools in the trainer's shape. Leave what cannot be fixed for the rules to report."""
    tools = [] if tools == "" else parse_if_json(tools)
    if isinstance(tools, dict):
        tools = [tools]
    return (
        [_normalize_tool(parse_if_json(tool)) for tool in tools]
        if isinstance(tools, list)
        else tools
    )


def _normalize_tool(tool: Any) -> Any:
    if isinstance(tool, dict) and "function" not in tool and "name" in tool:
        tool = {"type": "function", "function": {k: v for k, v in tool.items() if k != "type"}}
    if not isinstance(tool, dict) or not isinstance(function := tool.get("function"), dict):
        return tool
    function = _with_key(function, "parameters", ("input_schema",))
    filled = {"description": function.get("description") or ""}
    if "parameters" in function:
        filled["parameters"] = parse_if_json(function["parameters"] or {})
    return tool | {"function": function | filled}


def normalize_call(call: Any) -> Any:
    if isinstance(call, dict) and "function" not in call and "name" in call:
        call = {"id": call.get("id"), "type": "function", "function": call}
    if not isinstance(call, dict) or not isinstance(function := call.get("function"), dict):
        return call
    function = _with_key(function, "arguments", ("parameters", "args", "input"))
    if function.get("arguments") is not None:
        function = function | {"arguments": as_text(function["arguments"])}
    return call | {"function": function}


def _with_key(function: dict[str, Any], key: str, aliases: tuple[str, ...]) -> dict[str, Any]:
    """Return the function with a missing `key` taken from its one alias, if it has exactly one.

    The value becomes `{}` only if the function has no other field that could have been meant.
    """
    if function.get(key) is not None:
        return function
    known = ("name", "description", "id", "type", "strict")
    others = [name for name, value in function.items() if name not in known and value is not None]
    if not others:
        return function | {key: {}}
    if len(present := [name for name in others if name in aliases]) == 1:
        return {k: v for k, v in function.items() if k != present[0]} | {key: function[present[0]]}
    return {k: v for k, v in function.items() if k != key}


def with_call_ids(messages: list[Any]) -> list[Any]:
    """Give every call a nine-character id, and every result the id of its call.

    A result is matched to its call by its old id, then by its name, then by its position.
    New ids depend only on the conversation, so the same input always gives the same output.
    """
    repaired = []
    unanswered: list[tuple[Any, str, Any]] = []
    seed = xxhash.xxh3_64_intdigest(ascii(messages).encode())
    for index, message in enumerate(messages):
        fields = message if isinstance(message, dict) else {}
        calls = fields.get("tool_calls")
        if isinstance(calls, list) and calls and all(isinstance(call, dict) for call in calls):
            old = [call.get("id") for call in calls]
            new = [_call_id(old_id, seed, f"{index}.{n}") for n, old_id in enumerate(old)]
            functions = [call.get("function") for call in calls]
            names = [
                function.get("name") if isinstance(function, dict) else None
                for function in functions
            ]
            unanswered = list(zip(old, new, names, strict=True))
            calls = [call | {"id": new_id} for call, new_id in zip(calls, new, strict=True)]
            message = fields | {"tool_calls": calls}
        elif fields.get("role") == "tool":
            given = fields.get("tool_call_id")
            matches = [entry for entry in unanswered if not given or entry[0] == given]
            named = [entry for entry in matches if entry[2] == fields.get("name")]
            if entry := next(iter(named or matches), None):
                unanswered.remove(entry)
                message = fields | {"tool_call_id": entry[1]}
        repaired.append(message)
    return repaired


def _call_id(given: Any, seed: int, place: str) -> str:
    if isinstance(given, str) and CALL_ID.fullmatch(given):
        return given
    number = xxhash.xxh3_64_intdigest(place.encode(), seed)
    return "".join(_ALPHABET[number // 62**digit % 62] for digit in range(9))


def schema_problem(parameters: dict[str, Any]) -> str | None:
    """Return why a tool's parameters are not a valid Draft 7 JSON schema, if they are not."""
    try:
        return _schema_problem(json.dumps(parameters))
    except (TypeError, ValueError, OverflowError, RecursionError):
        return "they are not plain JSON, or are nested too deeply"


@lru_cache(maxsize=1024)
def _schema_problem(text: str) -> str | None:
    # This is cached because it takes longer than all other rules, and a set repeats its tools.
    from jsonschema import Draft7Validator, SchemaError

    try:
        Draft7Validator.check_schema(json.loads(text))
    except SchemaError as error:
        return f"{quoted(error.instance)} is not valid at {quoted('.'.join(map(str, error.path)))}"
    return None

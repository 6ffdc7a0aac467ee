"""Checks a record's shape: its keys, its tools, and each message on its own."""

from typing import Any

from dataprep_assets.instruct.conversation import Call, Message, text_chunks
from dataprep_assets.instruct.convert.columns import suggested_columns
from dataprep_assets.instruct.convert.layouts import layout_of
from dataprep_assets.instruct.convert.named_sets import is_oasst_message
from dataprep_assets.instruct.findings import FaultError, quoted

_ROLES = ("system", "user", "assistant", "tool")
_FUNCTION = {
    "name": (str, "a string"),
    "description": (str, "a string"),
    "parameters": (dict, "an object"),
}


def message_list(record: dict[str, Any]) -> list[Any]:
    keys = [key for key in ("messages", "interactions") if key in record]
    if len(keys) != 1:
        problem = 'it has both "messages" and "interactions"' if keys else _unknown_layout(record)
        if layout := layout_of(record):
            problem = f"it is in the {layout} layout, which the trainer needs converted"
        raise FaultError("conversation", "messages_key", problem)
    if not isinstance(messages := record[keys[0]], list):
        raise FaultError("conversation", "messages_type", f'"{keys[0]}" is not a list')
    return messages


def _unknown_layout(record: dict[str, Any]) -> str:
    """Return what to tell the user about a record in which no conversation was found."""
    if is_oasst_message(record):
        return (
            "it is one message of an OASST tree, and the rest of its conversation is in other "
            "records. Use that set's .trees.jsonl.gz file, which has a whole tree in each record"
        )
    return (
        f'it has no "messages", only {quoted(list(record))}. Name its fields in the set\'s '
        f"settings. A guess is {suggested_columns(record)}"
    )


def functions(record: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the name, description and parameters of each tool that a record declares."""
    if "tools" in record and "available_tools" in record:
        raise FaultError("conversation", "tools_both", 'it has both "tools" and "available_tools"')
    tools = record.get("tools", record.get("available_tools"))
    if tools is not None and not isinstance(tools, list):
        raise FaultError("conversation", "tool_shape", "the tools are not a list")
    declared = []
    for number, tool in enumerate(tools or [], 1):
        function = tool.get("function") if isinstance(tool, dict) else None
        if not isinstance(function, dict):
            problem = f'tool {number} has no "function" object'
            raise FaultError("conversation", "tool_shape", problem)
        for key, (kind, type_name) in _FUNCTION.items():
            if not isinstance(function.get(key), kind):
                problem = f'tool {number}: "{key}" is missing, or is not {type_name}'
                raise FaultError("conversation", "tool_shape", problem)
        declared.append({key: function[key] for key in _FUNCTION})
    return declared


def message(given: Any, number: int, has_system: bool) -> Message:
    """Parse a message, or raise a FaultError that gives the message's number."""
    try:
        return _message(given, has_system)
    except FaultError as fault:
        raise FaultError("message", fault.rule, f"message {number} {fault}") from None


def _fault(rule: str, problem: str) -> FaultError:
    return FaultError("message", rule, problem)


def _message(given: Any, has_system: bool) -> Message:
    if not isinstance(given, dict):
        raise _fault("message_type", "is not an object")
    if "role" not in given:
        raise _fault("role_missing", 'has no "role"')
    if "content" in given and "text" in given:
        raise _fault("content_both", 'has both "content" and "text"')
    role, content = given["role"], given.get("content", given.get("text"))
    if content is None and given.get("tool_calls") is None:
        legacy = given.get("function_call") is not None
        hint = ", but OpenAI's old function_call, which the trainer needs converted"
        raise _fault("content_missing", f"has no content{hint if legacy else ''}")
    if role not in _ROLES:
        hint = " of OpenAI's layout, which the trainer needs converted"
        known = role in ("developer", "function")
        raise _fault("role_unknown", f"has the role {quoted(role)}{hint if known else ''}")
    if role == "system" and has_system:
        raise _fault("second_system", "is a second system prompt")
    if role == "assistant":
        calls = _calls(given.get("tool_calls"))
        text = "" if content is None else _string(content, "content")
        return Message(role, text, calls=calls, weight=weight_of(given.get("weight")))
    if role == "tool":
        if "tool_call_id" not in given:
            raise _fault("result_id_missing", 'is a result without "tool_call_id"')
        text = _string(content, "content")
        call_id, name = (
            None if given.get(key) is None else _string(given[key], key)
            for key in ("tool_call_id", "name")
        )
        return Message(role, text, call_id=call_id, name=name)
    if role == "user" and isinstance(content, list):
        if (chunks := text_chunks(content)) is None:
            raise _fault("field_type", "has content chunks that are not text")
        return Message(role, chunks=tuple(chunks))
    return Message(role, _string(content, "content"))


def _string(value: Any, name: str) -> str:
    if not isinstance(value, str):
        raise _fault("field_type", f'has {quoted(value)} as "{name}", not a string')
    return value


def weight_of(value: Any) -> float | None:
    try:
        return None if value is None else float(value)
    except (TypeError, ValueError, OverflowError):
        raise _fault("field_type", f'has {quoted(value)} as "weight", not a number') from None


def _calls(given: Any) -> tuple[Call, ...]:
    if given is not None and not isinstance(given, list):
        raise _fault("call_shape", 'has "tool_calls" that are not a list')
    calls = []
    for call in given or []:
        function = call.get("function") if isinstance(call, dict) else None
        if not isinstance(function, dict) or "name" not in function:
            raise _fault("call_shape", 'has a call without a "function" and its "name"')
        if "id" not in call:
            raise _fault("call_shape", 'has a call without an "id"')
        if not isinstance(arguments := function.get("arguments"), str):
            raise _fault("call_shape", 'has a call whose "arguments" are not a string')
        calls.append(Call(_string(call["id"], "id"), _string(function["name"], "name"), arguments))
    return tuple(calls)

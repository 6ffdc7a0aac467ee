"""Applies mistral-finetune's rules to a record, in its order, and stops at the first fault."""

import re
from itertools import pairwise
from typing import Any

from dataprep_assets.instruct.conversation import CALL_ID, Conversation, Message
from dataprep_assets.instruct.convert.calls import schema_problem
from dataprep_assets.instruct.findings import FaultError, quoted
from dataprep_assets.instruct.rules import shapes

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_TRUE, _FALSE = ("1", "on", "t", "true", "y", "yes"), ("0", "off", "f", "false", "n", "no")


def _fault(rule: str, problem: str) -> FaultError:
    return FaultError("conversation", rule, problem)


def check_conversation(record: dict[str, Any]) -> Conversation:
    """Return a record as a conversation, or raise FaultError for the first rule it breaks."""
    given, tools = shapes.message_list(record), shapes.functions(record)
    system, system_is_late = record.get("system_prompt"), False
    if system is not None and not isinstance(system, str):
        raise FaultError("message", "field_type", '"system_prompt" is not a string')
    messages: list[Message] = []
    for number, fields in enumerate(given, 1):
        message = shapes.message(fields, number, system is not None)
        if message.role == "system":
            system, system_is_late = message.content, number > 1
        else:
            messages.append(message)
    _check_order(messages)
    _check_values(messages, tools)
    only_last = only_last_of(record) or bool(tools)
    return Conversation(messages, system, system_is_late, tools, only_last)


def check_pretraining(record: dict[str, Any]) -> str:
    """Return the text of a pretraining record, or raise FaultError."""
    keys = [key for key in ("text", "content") if key in record]
    if len(keys) != 1 or record[keys[0]] is None:
        raise _fault("text_key", 'it needs exactly one of "text" and "content", not null')
    if not isinstance(text := record[keys[0]], str):
        raise _fault("field_type", f'"{keys[0]}" is {quoted(text)}, not a string')
    return text


def _check_order(messages: list[Message]) -> None:
    if not messages:
        raise _fault("empty", "it has no user's or assistant's message")
    if messages[-1].role != "assistant":
        raise _fault("last_role", f"it ends with a {messages[-1].role}'s message")
    if len(messages) == 1:
        raise _fault("lone_message", "it has only an assistant's message")
    for before, after in pairwise(messages):
        if {before.role, after.role} == {"user", "tool"}:
            problem = f"a {after.role}'s message directly follows a {before.role}'s"
            raise _fault("role_order", problem)
    calls = results = 0
    for message in messages:
        if message.role == "assistant":
            if calls != results:
                raise _fault("call_result_count", f"calls: {calls}, results after them: {results}")
            calls, results = len(message.calls), 0
        results += message.role == "tool"


def _check_values(messages: list[Message], tools: list[dict[str, Any]]) -> None:
    for message in messages:
        if message.role == "assistant" and bool(message.content) == bool(message.calls):
            has = "both text and calls" if message.calls else "neither text nor calls"
            raise _fault("content_xor_calls", f"an assistant's message has {has}")
    for message in messages:
        for call in message.calls:
            if message is not messages[-1] or call.id != "null":
                _require(CALL_ID, call.id, "call_id", "the call id")
        if message.role == "tool":
            _require(CALL_ID, message.call_id, "result_id", "the result's id")
    for message in messages:
        for call in message.calls:
            _require(_NAME, call.name, "call_name", "the called name")
        if message.name is not None:
            _require(_NAME, message.name, "result_name", "the result's name")
    for tool in tools:
        _require(_NAME, tool["name"], "tool_name", "the tool name")
    for message in messages:
        if message.weight not in (None, 0, 1):
            raise _fault("weight_value", f"an assistant's message has weight {message.weight}")
    for tool in tools:
        if problem := schema_problem(tool["parameters"]):
            raise _fault("tool_schema", f"the parameters of {tool['name']}: {problem}")


def _require(pattern: re.Pattern[str], value: str | None, rule: str, what: str) -> None:
    if value is None or not pattern.fullmatch(value):
        wanted = (
            "nine letters or digits" if pattern is CALL_ID else "1 to 64 letters, digits, _ or -"
        )
        raise _fault(rule, f"{what} {quoted(value)} is not {wanted}")


def only_last_of(record: dict[str, Any]) -> bool:
    value = record.get("only_last")
    if not value or value == 1:
        return bool(value)
    if isinstance(value, str) and value.lower() in _TRUE + _FALSE:
        return value.lower() in _TRUE
    raise _fault("field_type", f'"only_last" is {quoted(value)}, not true or false')

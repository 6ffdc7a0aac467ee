"""Converts a list of turns, as ShareGPT and other sets write them, to messages."""

from itertools import cycle
from typing import Any

from dataprep_assets.instruct.convert.calls import normalize_call
from dataprep_assets.instruct.convert.json_values import as_text, parse_if_json
from dataprep_assets.instruct.convert.marks import Record

ROLES = {
    **dict.fromkeys(["human", "user"], "user"),
    **dict.fromkeys(["gpt", "chatgpt", "model", "assistant"], "assistant"),
    **dict.fromkeys(["system", "developer"], "system"),
    **dict.fromkeys(["observation", "function", "function_response", "tool"], "tool"),
    **dict.fromkeys(["tool_response", "ipython"], "tool"),
}
_CALL_ROLES = ("function_call", "tool_call")
_TURN_ROLES = (*_CALL_ROLES, "tool_response", "observation")


def role_of(message: Any) -> Any:
    return message.get("role") if isinstance(message, dict) else None


def given_messages(value: Any) -> list[Any] | None:
    """Return a column's value as messages, or None if it is neither a turn nor a list of turns."""
    parsed = parse_if_json(value)
    # A JSON object in a string is more likely an answer's text than a message.
    turns = [value] if isinstance(value, dict) else parsed
    if not isinstance(turns, list) or not turns:
        return None
    return messages_of(turns) if all(map(_has_speaker, turns)) else None


def _has_speaker(turn: Any) -> bool:
    speaker = _speaker(turn)
    has_speaker = speaker in ROLES or speaker in _CALL_ROLES
    return has_speaker and not turn.keys().isdisjoint(("content", "value", "text", "tool_calls"))


def is_texts(turns: Any) -> bool:
    return isinstance(turns, list) and bool(turns) and all(isinstance(turn, str) for turn in turns)


def dialogue_of(turns: list[Any]) -> list[Any]:
    """Convert a whole conversation. It may also be alternating texts, or Capybara's exchanges."""
    if is_texts(turns):
        roles = cycle(("user", "assistant"))
        return [{"role": next(roles), "content": text} for text in turns]
    if all(isinstance(turn, dict) and turn.keys() == {"input", "output"} for turn in turns):
        return [message for turn in turns for message in exchange([turn["input"], turn["output"]])]
    return messages_of(turns)


def exchange(pair: Any) -> list[Any]:
    if not isinstance(pair, list) or len(pair) != 2:
        return [pair]
    return [{"role": "user", "content": pair[0]}, {"role": "assistant", "content": pair[1]}]


def messages_of(turns: list[Any]) -> list[Any]:
    """Convert turns to messages. Consecutive calls become one message, before their results."""
    messages: list[Any] = []
    for before, turn in zip([None, *turns], turns, strict=False):
        message = message_of(turn)
        if _speaker(turn) in _CALL_ROLES and _speaker(before) in _CALL_ROLES:
            calls = messages[-1]["tool_calls"] + message["tool_calls"]
            message = messages.pop() | message | {"tool_calls": calls}
        messages.append(message)
    return messages


def _speaker(turn: Any) -> str:
    return str(turn.get("from") or turn.get("role")).lower() if isinstance(turn, dict) else ""


def message_of(turn: Any) -> Any:
    """Convert a turn to a message, and return any other value unchanged."""
    if not isinstance(turn, dict) or not (turn.get("from") is not None or is_turn(turn)):
        return from_developer(turn)
    speaker = _speaker(turn)
    value = turn.get("content") if turn.get("value") is None else turn["value"]
    own = ("from", "value", "text", "role", "content")
    message = {k: v for k, v in turn.items() if k not in own and v is not None}
    if speaker in _CALL_ROLES:
        return {"role": "assistant", **message, "tool_calls": _calls(value)}
    role = ROLES.get(speaker, turn.get("from") or turn.get("role"))
    if isinstance(value, list) and value and all(map(_is_value_chunk, value)):
        return {"role": role, **message, **_from_chunks(value)}
    content = as_text(value) if role == "tool" and value is not None else value
    return {"role": role, **message, "content": content}


def _calls(value: Any) -> list[Any]:
    calls = parse_if_json(value)
    return [normalize_call(call) for call in (calls if isinstance(calls, list) else [calls])]


def _from_chunks(chunks: list[Record]) -> Record:
    """Convert chunks with a `type` and a `value`. Unknown types are left to the rules."""

    def values(kind: str) -> list[str]:
        return [chunk["value"] for chunk in chunks if chunk["type"] == kind]

    if any(chunk["type"] not in ("text", "reasoning", "tool_call") for chunk in chunks):
        return {"content": chunks}
    calls = [call for value in values("tool_call") for call in _calls(value)]
    fields = {"content": "".join(values("text")), "tool_calls": calls}
    fields["reasoning_content"] = "".join(values("reasoning"))
    return {
        key: value for key, value in fields.items() if value or (key == "content" and not calls)
    }


def is_turn(message: Record) -> bool:
    """Return whether a message is written as ShareGPT, ms-swift or LlamaFactory write theirs."""
    role, content = message.get("role"), message.get("content")
    if isinstance(content, list) and any(map(_is_value_chunk, content)):
        return True
    return role in _TURN_ROLES or (role is None and message.get("from") is not None)


def _is_value_chunk(chunk: Any) -> bool:
    return isinstance(chunk, dict) and isinstance(chunk.get("value"), str) and "type" in chunk


def from_developer(message: Any) -> Any:
    is_developer = isinstance(message, dict) and message.get("role") == "developer"
    return message | {"role": "system"} if is_developer else message

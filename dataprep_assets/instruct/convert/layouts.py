"""Converts records in other layouts to `messages`. What does not fit is left to the rules."""

from typing import Any

from dataprep_assets.instruct.convert.calls import (
    as_text,
    normalize_call,
    normalize_tools,
    parse_if_json,
    with_call_ids,
)
from dataprep_assets.instruct.convert.marks import LOSS_FLAGS, Record, is_switched_off

ROLES = {
    **dict.fromkeys(["human", "user"], "user"),
    **dict.fromkeys(["gpt", "chatgpt", "model", "assistant"], "assistant"),
    **dict.fromkeys(["system", "developer"], "system"),
    **dict.fromkeys(["observation", "function", "function_response", "tool"], "tool"),
    **dict.fromkeys(["tool_response", "ipython"], "tool"),
}
_CALL_ROLES = ("function_call", "tool_call")
_TURN_ROLES = (*_CALL_ROLES, "tool_response", "observation")
_ANSWERS = ("output", "response")
_OTHER_FLAGS = LOSS_FLAGS.keys() - {"weight"}


def layout_of(record: Record) -> str | None:
    """Return the name of a record's layout, or None if it is the trainer's own or unknown."""
    if isinstance(messages := record.get("messages"), list):
        turns = [message for message in messages if isinstance(message, dict)]
        if any(map(_is_turn, turns)):
            return "ShareGPT"
        return "OpenAI" if any(message.get("role") == "developer" for message in turns) else None
    if messages is not None or record.get("interactions") is not None:
        return None
    if record.get("conversations") is not None:
        return "ShareGPT"
    if "instruction" in record and any(key in record for key in _ANSWERS):
        return "Alpaca"
    return "prompt and completion" if "prompt" in record and "completion" in record else None


def _is_turn(message: Record) -> bool:
    """Return whether a message is written as ShareGPT, ms-swift or LlamaFactory write theirs."""
    role, content = message.get("role"), message.get("content")
    if isinstance(content, list) and any(map(_is_value_chunk, content)):
        return True
    return role in _TURN_ROLES or (role is None and message.get("from") is not None)


def _is_value_chunk(chunk: Any) -> bool:
    return isinstance(chunk, dict) and isinstance(chunk.get("value"), str) and "type" in chunk


def converted(record: Record) -> Record:
    """Return a record in the `messages` layout. If it has that layout, return it unchanged."""
    if not (layout := layout_of(record)):
        return record
    if layout == "OpenAI":
        return record | {"messages": [_from_developer(message) for message in record["messages"]]}
    rest = dict(record)
    if layout == "ShareGPT":
        turns = rest.pop("messages", None) or parse_if_json(rest.pop("conversations"))
        if not isinstance(turns, list):
            return rest | {"messages": turns}
        messages = with_call_ids(messages_of(turns))
    elif layout == "Alpaca":
        messages = _from_alpaca(rest)
    else:
        messages = _from_completion(rest.pop("prompt"), rest.pop("completion"))
    if system := rest.pop("system", None):
        opening = {"role": "system", "content": system}
        messages = messages if messages[:1] == [opening] else [opening, *messages]
    if tools := normalize_tools(rest.pop("tools", None)):
        rest["tools"] = tools
    rest.pop("interactions", None)
    return rest | {"messages": messages}


def with_weights(record: Record) -> Record:
    """Turn other trainers' loss flags into `weight: 0`. Return the same object if it has none."""

    def weighted(message: Any) -> Any:
        has_flag = isinstance(message, dict) and not _OTHER_FLAGS.isdisjoint(message)
        is_answer = has_flag and ROLES.get(str(message.get("role")).lower()) == "assistant"
        return message | {"weight": 0} if is_answer and is_switched_off(message) else message

    key = "messages" if record.get("messages") is not None else "interactions"
    if not isinstance(messages := record.get(key), list):
        return record
    return record if (new := list(map(weighted, messages))) == messages else record | {key: new}


def with_system_prompt(record: Record) -> Record:
    """Rename `system` to `system_prompt` for Mistral, unless there is another system prompt."""
    messages = record.get("messages") or record.get("interactions")
    if not record.get("system") or record.get("system_prompt") or not isinstance(messages, list):
        return record
    if any(isinstance(message, dict) and message.get("role") == "system" for message in messages):
        return record
    rest = {key: value for key, value in record.items() if key != "system"}
    return rest | {"system_prompt": record["system"]}


def untrained(messages: list[Any]) -> list[Any]:
    """Return the messages with `weight: 0` on every answer, so that they are only context."""
    return [
        message | {"weight": 0}
        if isinstance(message, dict) and message.get("role") == "assistant"
        else message
        for message in messages
    ]


def _from_developer(message: Any) -> Any:
    is_developer = isinstance(message, dict) and message.get("role") == "developer"
    return message | {"role": "system"} if is_developer else message


def _from_alpaca(rest: Record) -> list[Any]:
    """Remove Alpaca's keys from a record, and return their content as messages."""
    history = rest.pop("history", None) or []
    pairs = [*history] if isinstance(history, list) else [history]
    instruction = rest.pop("instruction")
    context = rest.pop("input", None) or rest.pop("context", None)
    key = next((key for key in _ANSWERS if rest.get(key) is not None), "output")
    # An answer may be a JSON value instead of a string.
    answer = rest.pop(key, None)
    pairs.append([question_of(instruction, context), None if answer is None else as_text(answer)])
    return [message for pair in pairs for message in _exchange(pair)]


def _from_completion(prompt: Any, completion: Any) -> list[Any]:
    asked, answered = _exchange([prompt, completion])
    before = messages_of(prompt) if isinstance(prompt, list) else [asked]
    after = messages_of(completion) if isinstance(completion, list) else [answered]
    return [*untrained(before), *after]


def question_of(instruction: Any, context: Any) -> Any:
    parts = [part for part in (instruction, context) if part not in (None, "")]
    return "\n\n".join(parts) if all(isinstance(part, str) for part in parts) else parts


def _exchange(pair: Any) -> list[Any]:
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
    if not isinstance(turn, dict) or not (turn.get("from") is not None or _is_turn(turn)):
        return _from_developer(turn)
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

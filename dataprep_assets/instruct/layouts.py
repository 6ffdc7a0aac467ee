"""Converts records in other layouts to `messages`. The rules report what does not fit."""

from typing import Any

from dataprep_assets.instruct.calls import as_text, tidy_call, tidy_tools, unpacked, with_call_ids

Record = dict[str, Any]

ROLES = {
    **dict.fromkeys(["human", "user"], "user"),
    **dict.fromkeys(["gpt", "chatgpt", "model", "assistant"], "assistant"),
    **dict.fromkeys(["system", "developer"], "system"),
    **dict.fromkeys(["observation", "function", "function_response", "tool"], "tool"),
}
_CALL_ROLES = ("function_call", "tool_call")


def layout_of(record: Record) -> str | None:
    """Return the name of a record's layout, or None if it is the trainer's own or unknown."""
    messages = record.get("messages")
    if isinstance(messages, list):
        roles = [one.get("role") for one in messages if isinstance(one, dict)]
        return "OpenAI" if "developer" in roles else None
    if messages is not None or record.get("interactions") is not None:
        return None
    if record.get("conversations") is not None:
        return "ShareGPT"
    if "instruction" in record and "output" in record:
        return "Alpaca"
    return "prompt and completion" if "prompt" in record and "completion" in record else None


def convert(record: Record, layout: str) -> Record:
    if layout == "OpenAI":
        return record | {"messages": [_from_developer(one) for one in record["messages"]]}
    rest = dict(record)
    if layout == "ShareGPT":
        turns = unpacked(rest.pop("conversations"))
        if not isinstance(turns, list):
            return rest | {"messages": turns}
        messages = with_call_ids([_from_turn(turn) for turn in turns])
    elif layout == "Alpaca":
        history = rest.pop("history", None) or []
        pairs = [*history] if isinstance(history, list) else [history]
        instruction = rest.pop("instruction")
        context = rest.pop("input", None) or rest.pop("context", None)
        pairs.append([_question(instruction, context), rest.pop("output")])
        messages = [message for pair in pairs for message in _exchange(pair)]
    else:
        prompt, completion = rest.pop("prompt"), rest.pop("completion")
        lists = isinstance(prompt, list) and isinstance(completion, list)
        messages = prompt + completion if lists else _exchange([prompt, completion])
    if system := rest.pop("system", None):
        opening = {"role": "system", "content": system}
        messages = messages if messages[:1] == [opening] else [opening, *messages]
    if tools := tidy_tools(rest.pop("tools", None)):
        rest["tools"] = tools
    rest.pop("interactions", None)
    return rest | {"messages": messages}


def _from_developer(message: Any) -> Any:
    is_developer = isinstance(message, dict) and message.get("role") == "developer"
    return message | {"role": "system"} if is_developer else message


def _question(instruction: Any, context: Any) -> Any:
    parts = [part for part in (instruction, context) if part not in (None, "")]
    return "\n\n".join(parts) if all(isinstance(part, str) for part in parts) else parts


def _exchange(pair: Any) -> list[Any]:
    if not isinstance(pair, list) or len(pair) != 2:
        return [pair]
    return [{"role": "user", "content": pair[0]}, {"role": "assistant", "content": pair[1]}]


def _from_turn(turn: Any) -> Any:
    """Convert a ShareGPT turn to a message, and return any other value unchanged."""
    if not isinstance(turn, dict) or "from" not in turn:
        return turn
    speaker, value = str(turn["from"]).lower(), turn.get("value")
    message = {
        k: v for k, v in turn.items() if k not in ("from", "value", "text") and v is not None
    }
    if message.get("loss") is False or message.get("train") is False:
        message["weight"] = 0
    if speaker in _CALL_ROLES:
        calls = unpacked(value)
        calls = [tidy_call(call) for call in (calls if isinstance(calls, list) else [calls])]
        return {"role": "assistant", **message, "tool_calls": calls}
    role = ROLES.get(speaker, turn["from"])
    content = as_text(value) if role == "tool" and value is not None else value
    return {"role": role, **message, "content": content}

"""Checks a conversation before a model's Jinja template renders it. That may still refuse it."""

from dataclasses import dataclass
from typing import Any

from dataprep_assets.instruct.conversation import Call, Conversation, Message, text_chunks
from dataprep_assets.instruct.convert.calls import normalize_tools
from dataprep_assets.instruct.convert.json_values import as_text, parse_if_json
from dataprep_assets.instruct.convert.keys import REASONING
from dataprep_assets.instruct.convert.marks import LOSS_FLAGS
from dataprep_assets.instruct.findings import FaultError, quoted
from dataprep_assets.instruct.rules import shapes
from dataprep_assets.instruct.rules.mistral import only_last_of
from dataprep_assets.project.instruct import OUR_VARIABLES

_ROLES = ("system", "user", "assistant", "tool")
_MAX_MESSAGES = 2000


@dataclass(frozen=True)
class Chat:
    messages: list[dict[str, Any]]
    """Content is a string, or absent. A call has parsed `arguments`, and the original in `text`."""
    tools: list[Any] | None
    trained: list[int]
    variables: dict[str, Any]

    def conversation(self) -> Conversation:
        """Return the chat as a Conversation, which `find_warnings` takes."""
        messages = [
            Message(
                message["role"],
                message.get("content", ""),
                calls=tuple(map(_typed_call, message["tool_calls"]))
                if "tool_calls" in message
                else (),
                call_id=message.get("tool_call_id"),
            )
            for message in self.messages
            if message["role"] != "system"
        ]
        is_late = any(message["role"] == "system" for message in self.messages[1:])
        tools = [tool["function"] for tool in self.tools or ()]
        return Conversation(messages, None, is_late, tools, False)


def _typed_call(call: dict[str, Any]) -> Call:
    function = call["function"]
    return Call(str(call.get("id", "null")), function["name"], as_text(function["arguments"]))


def check_chat(record: dict[str, Any]) -> Chat:
    """Return a record as a template takes it, or raise FaultError for the first rule it breaks."""
    given = shapes.message_list({key: value for key, value in record.items() if value is not None})
    if len(given) > _MAX_MESSAGES:
        raise FaultError("conversation", "too_large", f"it has over {_MAX_MESSAGES:,} messages")
    messages, trained = _system_of(record, given), []
    for number, message in enumerate(given, 1):
        try:
            messages.append(_message(message))
            if message["role"] == "assistant" and _is_trained(message):
                trained.append(len(messages) - 1)
        except FaultError as fault:
            raise FaultError("message", fault.rule, f"message {number} {fault}") from None
    roles = [message["role"] for message in messages if message["role"] != "system"]
    if not roles:
        raise FaultError("conversation", "empty", "it has no user's or assistant's message")
    if messages[-1]["role"] != "assistant":
        problem = f"it ends with a {messages[-1]['role']}'s message"
        raise FaultError("conversation", "last_role", problem)
    if len(messages) == 1:
        raise FaultError("conversation", "lone_message", "it has only an assistant's message")
    if only_last_of(record):
        trained = [index for index in trained if index == len(messages) - 1]
    return Chat(messages, _tools(record), trained, _variables(record))


def _fault(rule: str, problem: str) -> FaultError:
    return FaultError("message", rule, problem)


def _system_of(record: dict[str, Any], messages: list[Any]) -> list[dict[str, Any]]:
    """Return the record's top-level system prompt as a message, unless its messages have it."""
    texts = [record[key] for key in ("system_prompt", "system") if record.get(key)]
    if not all(isinstance(text, str) for text in texts):
        raise _fault("field_type", "its system prompt is not a string")
    in_messages = [
        message.get("content")
        for message in messages[:1]
        if isinstance(message, dict) and message.get("role") == "system"
    ]
    if any(text != texts[0] for text in (*texts, *in_messages) if texts):
        raise _fault("second_system", "it has a second system prompt beside its messages")
    return [{"role": "system", "content": texts[0]}] if texts and not in_messages else []


def _message(given: Any) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise _fault("message_type", "is not an object")
    if len(given) == 2 and given.get("role") in _ROLES and type(given.get("content")) is str:
        return dict(given)
    message = {k: v for k, v in given.items() if v is not None and k not in LOSS_FLAGS}
    if "role" not in message:
        raise _fault("role_missing", 'has no "role"')
    if message["role"] not in _ROLES:
        raise _fault("role_unknown", f"has the role {quoted(message['role'])}")
    if "text" in message:
        if "content" in message:
            raise _fault("content_both", 'has both "content" and "text"')
        message["content"] = message.pop("text")
    if calls := parse_if_json(message.pop("tool_calls", None)):
        if not isinstance(calls, list) or message["role"] != "assistant":
            raise _fault("call_shape", 'has "tool_calls" that are not an assistant\'s list')
        message["tool_calls"] = list(map(_call, calls))
    elif "function_call" in message:
        raise _fault("content_missing", "has OpenAI's old function_call, which needs converting")
    if "content" in message:
        message["content"] = _text(message["content"], message["role"])
    elif not calls:
        raise _fault("content_missing", "has no content")
    for key in (key for key in ("tool_call_id", "name", *REASONING) if key in message):
        if not isinstance(message[key], str):
            raise _fault("field_type", f'has {quoted(message[key])} as "{key}", not a string')
    if thoughts := [message[key] for key in REASONING if key in message]:
        thought = next(filter(None, thoughts), "")
        message |= {"thinking": message.get("thinking") or thought, "reasoning_content": thought}
    return message


def _text(content: Any, role: str) -> str:
    if isinstance(content, str):
        return content
    if isinstance(content, list) and content and (chunks := text_chunks(content)):
        if any(
            chunk.get(key) not in (None, on) for chunk in content for key, on in LOSS_FLAGS.items()
        ):
            raise _fault("field_type", "has a loss flag on a chunk, where only a message takes one")
        return "".join(chunks)
    if role == "tool":
        return as_text(content)
    if isinstance(content, list):
        raise _fault("field_type", "has content chunks that are not text")
    raise _fault("field_type", f'has {quoted(content)} as "content", not a string')


def _call(given: Any) -> dict[str, Any]:
    function = given.get("function") if isinstance(given, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise _fault("call_shape", 'has a call without a "function" and its "name"')
    if not isinstance(arguments := function.get("arguments"), str | dict):
        raise _fault("call_shape", 'has a call whose "arguments" are no object or string')
    text = arguments if isinstance(arguments, str) else None
    parsed = {} if text == "" else parse_if_json(arguments)
    call = {key: value for key, value in given.items() if value is not None}
    return call | {"function": {"name": function["name"], "arguments": parsed, "text": text}}


def _is_trained(message: dict[str, Any]) -> bool:
    if (weight := shapes.weight_of(message.get("weight"))) not in (None, 0, 1):
        raise _fault("weight_value", f"has weight {weight}")
    return weight != 0


def _tools(record: dict[str, Any]) -> list[Any] | None:
    given = [record[key] for key in ("tools", "available_tools") if record.get(key)]
    if len(given) > 1:
        raise FaultError("conversation", "tools_both", 'it has both "tools" and "available_tools"')
    tools = parse_if_json(given[0]) if given and given[0] != "null" else []
    if not isinstance(tools, list):
        raise FaultError("conversation", "tool_shape", "the tools are not a list")
    # A valid tool stays unchanged, since the template writes all of its keys.
    tools = [tool if _is_tool(tool) else normalize_tools([tool])[0] for tool in tools]
    for number in (number for number, tool in enumerate(tools, 1) if not _is_tool(tool)):
        problem = f'tool {number} has no "function" object with a "name"'
        raise FaultError("conversation", "tool_shape", problem)
    return tools or None


def _is_tool(tool: Any) -> bool:
    function = tool.get("function") if isinstance(tool, dict) else None
    return isinstance(function, dict) and isinstance(function.get("name"), str)


def _variables(record: dict[str, Any]) -> dict[str, Any]:
    """Return the record's own template variables, from the keys that TRL reads them from."""
    given = parse_if_json(record.get("chat_template_kwargs")) or {}
    if not isinstance(given, dict) or given.keys() & OUR_VARIABLES:
        problem = '"chat_template_kwargs" is no object of the template\'s own variables'
        raise FaultError("conversation", "field_type", problem)
    named = {"documents": record.get("documents"), **given}
    return {key: value for key, value in named.items() if value is not None}

"""Reads the well-known sets that have a syntax of their own, which no column name can describe.

Each `from_` function removes the keys that it reads from the record, and returns the messages.
"""

import json
import math
import re
from typing import Any

from dataprep_assets.instruct.convert.calls import normalize_call
from dataprep_assets.instruct.convert.json_values import parse_if_json
from dataprep_assets.instruct.convert.marks import Record
from dataprep_assets.instruct.convert.turns import ROLES

_JSON_TYPES = {"str": "string", "int": "integer", "float": "number", "bool": "boolean"}
_JSON_TYPES |= {"list": "array", "tuple": "array", "set": "array", "dict": "object"}
_JSON_TYPES |= {name: name for name in _JSON_TYPES.values()}
_PYTHON_TYPE = re.compile(r"(\w+)(?:\[(.*)\])?")
_OPTIONAL = re.compile(r", ?(?:optional|default)")

_GLAIVE_SPEAKER = re.compile(r"^(USER|ASSISTANT|FUNCTION RESPONSE):", re.MULTILINE)
_GLAIVE_ROLES = {"USER": "user", "ASSISTANT": "assistant", "FUNCTION RESPONSE": "tool"}
_GLAIVE_CALL = re.compile(r"""\{\s*"name":\s*"([^"]+)",\s*"arguments":\s*'(.*)'\s*\}""", re.DOTALL)
_TRANSCRIPT_SPEAKER = re.compile(r"\n\n(Human|Assistant):")
_ALPACA_HEADING = re.compile(r"\n\n### (Instruction|Input|Response):\n?")


def _calling(calls: list[Any]) -> Record:
    return {"role": "assistant", "tool_calls": [normalize_call(call) for call in calls]}


def is_xlam(record: Record) -> bool:
    calls = parse_if_json(record.get("answers"))
    if not isinstance(record.get("query"), str) or not isinstance(calls, list) or not calls:
        return False
    return all(isinstance(call, dict) and {"name", "arguments"} <= call.keys() for call in calls)


def from_xlam(rest: Record) -> list[Any]:
    if isinstance(tools := parse_if_json(rest.get("tools")), list):
        rest["tools"] = list(map(_xlam_tool, tools))
    calls = parse_if_json(rest.pop("answers"))
    return [{"role": "user", "content": rest.pop("query")}, _calling(calls)]


def _xlam_tool(tool: Any) -> Any:
    """Return a tool with a JSON schema in place of xLAM's parameters, which have Python's types."""
    parameters = tool.get("parameters") if isinstance(tool, dict) else None
    if not isinstance(parameters, dict):
        return tool
    properties, required = {}, []
    for name, given in parameters.items():
        if not isinstance(given, dict) or not isinstance(given.get("type"), str):
            return tool
        python_type, *remarks = _OPTIONAL.split(given["type"])
        schema, is_exact = _schema_of(python_type)
        schema |= {key: value for key, value in given.items() if key not in ("type", "required")}
        if not is_exact or "default" in given["type"]:
            schema["description"] = f"{given.get('description') or ''} ({given['type']})".lstrip()
        properties[name] = schema
        if given.get("required", not remarks and "default" not in given):
            required.append(name)
    return tool | {"parameters": {"type": "object", "properties": properties, "required": required}}


def _schema_of(python_type: str) -> tuple[Record, bool]:
    """Return the schema of a type such as `List[int]`, and whether it is exactly that type."""
    match = _PYTHON_TYPE.fullmatch(python_type.strip())
    if not match or (name := match[1].lower()) not in _JSON_TYPES:
        return {}, False
    if name == "list" and match[2]:
        items, is_exact = _schema_of(match[2])
        return {"type": "array", "items": items}, is_exact
    return {"type": _JSON_TYPES[name]}, not match[2]


def is_glaive(record: Record) -> bool:
    chat = record.get("chat")
    return isinstance(chat, str) and bool(_GLAIVE_SPEAKER.match(chat.lstrip()))


def from_glaive(rest: Record) -> list[Any]:
    if isinstance(system := rest.get("system"), str):
        rest["system"], tools = _split_tools(system.removeprefix("SYSTEM:").strip())
        rest["tools"] = tools or rest.get("tools")
    messages = []
    for speaker, said in _turns(_GLAIVE_SPEAKER, rest.pop("chat").lstrip()):
        role, whole = _GLAIVE_ROLES[speaker], said.removesuffix("<|endoftext|>").rstrip()
        text, *calls = whole.split("<functioncall>") if role == "assistant" else [whole]
        if text or not calls:
            messages.append({"role": role, "content": text.rstrip()})
        if calls:
            messages.append(_calling([_glaive_call(call.strip()) for call in calls]))
    return messages


def _split_tools(system: str) -> tuple[str, list[Any]]:
    """Return the text of Glaive's system prompt, and the JSON objects that end it."""
    text, brace, remainder = system.partition("{")
    remainder, tools = brace + remainder, []
    while remainder:
        try:
            tool, end = json.JSONDecoder().raw_decode(remainder)
        except ValueError:
            return system, []
        tools.append(tool)
        remainder = remainder[end:].lstrip()
    return (text.rstrip("- \n") if tools else system), tools


def _glaive_call(text: str) -> Any:
    """Parse a call whose arguments are JSON in single quotes. A broken call stays text."""
    if not (match := _GLAIVE_CALL.fullmatch(text)):
        return parse_if_json(text)
    for written in (match[2], match[2].replace("\\'", "'")):
        if isinstance(arguments := parse_if_json(written), dict):
            return {"name": match[1], "arguments": arguments}
    return text


def _turns(speaker: re.Pattern[str], transcript: str) -> list[tuple[str, str]]:
    """Return each speaker of a transcript with what they say."""
    parts = speaker.split(transcript)
    return list(zip(parts[1::2], map(str.strip, parts[2::2]), strict=True))


def transcript_messages(transcript: Any) -> list[Any] | None:
    """Return the messages of one of hh-rlhf's transcripts, or None for any other value."""
    if not isinstance(transcript, str) or not transcript.lstrip().startswith("Human:"):
        return None
    turns = _turns(_TRANSCRIPT_SPEAKER, f"\n\n{transcript.lstrip()}")
    return [{"role": ROLES[speaker.lower()], "content": text} for speaker, text in turns]


def is_alpaca_text(record: Record) -> bool:
    text = record.get("text")
    if not isinstance(text, str) or not text.startswith("Below is an instruction"):
        return False
    headings = _ALPACA_HEADING.findall(text)
    return headings in (["Instruction", "Response"], ["Instruction", "Input", "Response"])


def from_alpaca_text(rest: Record) -> list[Any]:
    *asked, answer = (text for _, text in _turns(_ALPACA_HEADING, rest.pop("text")))
    question = "\n\n".join(filter(None, asked))
    return [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]


def is_oasst_message(record: Record) -> bool:
    has_role = record.get("role") in ("prompter", "assistant")
    return has_role and {"message_id", "text"} <= record.keys()


def is_oasst_tree(record: Record) -> bool:
    root = record.get("prompt")
    return "message_tree_id" in record and isinstance(root, dict) and "text" in root


def from_oasst_tree(rest: Record) -> list[Any]:
    """Follow the best-ranked reply at each step, up to the last answer."""
    messages: list[Any] = []
    replies = [rest.pop("prompt")]
    while usable := list(filter(_is_usable, replies)):
        # Users' replies are often unranked, and only one that was answered continues the thread.
        best = min(usable, key=lambda reply: (_is_unanswered(reply), _rank(reply)))
        role = "user" if best.get("role") == "prompter" else best.get("role")
        messages.append({"role": role, "content": best.get("text")})
        replies = _replies(best)
    return messages[:-1] if messages[1:] and messages[-1]["role"] == "user" else messages


def _replies(message: Record) -> list[Any]:
    return replies if isinstance(replies := message.get("replies"), list) else []


def _is_usable(reply: Any) -> bool:
    is_kept = isinstance(reply, dict) and not reply.get("deleted")
    return is_kept and reply.get("review_result") is not False


def _is_unanswered(reply: Record) -> bool:
    return reply.get("role") == "prompter" and not any(map(_is_usable, _replies(reply)))


def _rank(reply: Record) -> float:
    return rank if isinstance(rank := reply.get("rank"), int | float) else math.inf

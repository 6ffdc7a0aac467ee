"""Finds out, by rendering a few probes, how a template wants messages and how it ends a turn."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from dataprep_assets.instruct.templates.limits import Deadline
from dataprep_assets.instruct.templates.sandbox import JinjaTemplate, Message, RenderError

_LIKE_A_TOKEN = r"<[^<>\s]{1,40}>|\[/?[A-Z_]{2,30}\]"

QUESTION: Message = {"role": "user", "content": "First question?"}
ANSWER: Message = {"role": "assistant", "content": "First answer"}
_FUNCTION = {"name": "look_up", "arguments": {"topic": "tides"}}
_CALL: Message = {
    "role": "assistant",
    "tool_calls": [{"id": "abc123xyz", "type": "function", "function": _FUNCTION}],
}
_RESULT = {"role": "tool", "tool_call_id": "abc123xyz", "name": "look_up", "content": "Low water"}
_SCHEMA = {"type": "object", "properties": {"topic": {"type": "string", "description": "What"}}}
_TOOL = {"name": "look_up", "description": "Looks up", "parameters": _SCHEMA}


@dataclass(frozen=True)
class Markers:
    """Recognizes control tokens in a text: the tokenizer's added ones, and what looks like one."""

    at_start: re.Pattern[str]
    at_end: re.Pattern[str]
    anywhere: re.Pattern[str]

    @classmethod
    def of(cls, added: Collection[str]) -> "Markers":
        odd = [one for one in added if one.strip() and not re.fullmatch(_LIKE_A_TOKEN, one)]
        marker = "|".join([*map(re.escape, sorted(odd, key=len, reverse=True)), _LIKE_A_TOKEN])
        return cls(*map(re.compile, (rf"\s*({marker})", rf"({marker})\s*\Z", marker)))

    def last_of(self, text: str, start: int, end: int) -> str:
        """Return the marker that a stretch of a text ends with, whitespace aside, if any."""
        found = self.at_end.search(text, max(start, end - 80), end)
        return found[1] if found else ""


@dataclass(frozen=True)
class Dialect:
    wants_chunks: bool = False
    """Whether content must be a list of chunks, as for many models that also take images."""
    text_arguments: bool = False
    empty_content: bool = False
    """Whether a message that has only calls needs an empty content, and not none."""
    header: str = ""
    """What starts an answer to a question, up to any thinking that the prompt fills in."""
    closing: str = ""
    """What the template writes after the last message, whichever that is."""
    trains_closing: bool = False
    after_answer: str = ""
    """The next role's marker, for a template whose answers have no end of their own."""
    after_calls: str = ""

    def adapted(self, message: Message) -> Message:
        """Return a message in the form that the template needs."""
        if calls := message.get("tool_calls"):
            message = message | {"tool_calls": [self._call(call) for call in calls]}
            if not message.get("content"):
                message = {key: value for key, value in message.items() if key != "content"}
                message |= {"content": ""} if self.empty_content else {}
        if self.wants_chunks and isinstance(text := message.get("content"), str):
            return message | {"content": [{"type": "text", "text": text}]}
        return message

    def _call(self, call: dict[str, Any]) -> dict[str, Any]:
        function = call["function"]
        arguments, text = function["arguments"], function.get("text")
        if self.text_arguments and not isinstance(arguments, str):
            arguments = text or json.dumps(arguments, ensure_ascii=False)
        return call | {"function": {"name": function["name"], "arguments": arguments}}


_Render = Callable[[Dialect, list[Message], bool], str]


def dialect_of(template: JinjaTemplate, variables: Mapping[str, Any], markers: Markers) -> Dialect:
    """Raise RenderError if the template cannot render a question and its answer."""

    def render(dialect: Dialect, messages: list[Message], prompt: bool) -> str:
        has_calls = any("tool_calls" in message for message in messages)
        tools = {"tools": [{"type": "function", "function": _TOOL}]} if has_calls else {}
        adapted, deadline = list(map(dialect.adapted, messages)), Deadline()
        return template.render(adapted, prompt, {**variables, **tools}, deadline).text

    dialect = _with_calls(_for_content(render), render)
    with suppress(RenderError):
        closing = _closing(dialect, render, eos := variables.get("eos_token"))
        dialect = replace(dialect, closing=closing, trains_closing=closing == eos)
        asked, prompt = (render(dialect, [QUESTION], one) for one in (False, True))
        header = prompt.removeprefix(asked.removesuffix(closing)).partition("\n")
        dialect = replace(dialect, header="".join(header[:2]))

    def next_marker(answer: Message, said: str, following: Message) -> str:
        with suppress(RenderError, ValueError):
            own = render(dialect, [QUESTION, answer], False).removesuffix(dialect.closing)
            longer = render(dialect, [QUESTION, answer, following], True)
            ending = own[own.rindex(said) :]
            found = markers.at_start.match(longer, longer.rindex(ending) + len(ending))
            # Calls end with a tag of their own, which is no end of the turn.
            if found and (answer is _CALL or not markers.last_of(ending, 0, len(ending))):
                return found[0]
        return ""

    if not (after_answer := next_marker(ANSWER, ANSWER["content"], QUESTION)):
        return dialect
    after_calls = next_marker(_CALL, "tides", _RESULT)
    return replace(dialect, after_answer=after_answer, after_calls=after_calls)


def _for_content(render: _Render) -> Dialect:
    problem = RenderError("it does not write the answer")
    for dialect in (Dialect(), Dialect(wants_chunks=True)):
        try:
            text = render(dialect, [QUESTION, ANSWER], False)
        except RenderError as error:
            problem = problem if dialect.wants_chunks else error
            continue
        if QUESTION["content"] in text and ANSWER["content"] in text and "'text'" not in text:
            return dialect
    raise problem


def _with_calls(plain: Dialect, render: _Render) -> Dialect:
    """Return the first way to give calls that writes one. Without any, each call is a fault."""
    for as_text, empty in product((False, True), repeat=2):
        dialect = replace(plain, text_arguments=as_text, empty_content=empty)
        with suppress(RenderError):
            text = render(dialect, [QUESTION, _CALL, _RESULT, ANSWER], False)
            text += render(dialect, [QUESTION, _CALL], False)
            # Python's own spelling of an object, or JSON in a JSON string, is no call.
            if "tides" in text and not re.search(r"\{'topic'|\\\"tides", text):
                return dialect
    return replace(plain, empty_content=True)


def _closing(dialect: Dialect, render: _Render, eos: str | None) -> str:
    """Find an end-of-text or a generation prompt that follows even a user's last message."""
    asked, answered = (render(dialect, some, False) for some in ([QUESTION], [QUESTION, ANSWER]))
    if eos and asked.endswith(eos) and answered.endswith(eos) and not answered.startswith(asked):
        return eos
    if answered.startswith(asked):
        # The answer's header is then at the end of both, and is the longest such ending.
        after = answered[answered.rindex(ANSWER["content"]) + len(ANSWER["content"]) :]
        before = asked[asked.rindex(QUESTION["content"]) + len(QUESTION["content"]) :]
        if after == before and (own := re.match(rf"\s*({_LIKE_A_TOKEN})\s*", after)):
            return after[own.end() :]
    return ""

"""Renders a few probe conversations, to learn what a template takes and how it ends a turn."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from dataprep_assets.instruct.templates.jinja.limits import Deadline
from dataprep_assets.instruct.templates.jinja.sandbox import (
    ChatMessage,
    JinjaTemplate,
    RenderError,
    Rendering,
)

_LIKE_A_TOKEN = r"<[^<>\s]{1,40}>|\[/?[A-Z_]{2,30}\]"

QUESTION: ChatMessage = {"role": "user", "content": "First question?"}
ANSWER: ChatMessage = {"role": "assistant", "content": "First answer"}
_FUNCTION = {"name": "look_up", "arguments": {"topic": "tides"}}
CALL: ChatMessage = {
    "role": "assistant",
    "tool_calls": [{"id": "abc123xyz", "type": "function", "function": _FUNCTION}],
}
RESULT = {"role": "tool", "tool_call_id": "abc123xyz", "name": "look_up", "content": "Low water"}
_SCHEMA = {"type": "object", "properties": {"topic": {"type": "string", "description": "What"}}}
_TOOL = {"name": "look_up", "description": "Looks up", "parameters": _SCHEMA}
TOOLS = [{"type": "function", "function": _TOOL}]


@dataclass(frozen=True)
class Markers:
    """Finds control tokens in a text: the tokenizer's added ones, and text that looks like one."""

    at_start: re.Pattern[str]
    at_end: re.Pattern[str]
    anywhere: re.Pattern[str]

    @classmethod
    def of(cls, added: Collection[str]) -> "Markers":
        unusual = [
            token for token in added if token.strip() and not re.fullmatch(_LIKE_A_TOKEN, token)
        ]
        marker = "|".join([*map(re.escape, sorted(unusual, key=len, reverse=True)), _LIKE_A_TOKEN])
        return cls(*map(re.compile, (rf"\s*({marker})", rf"({marker})\s*\Z", marker)))

    def last_of(self, text: str, start: int, end: int) -> str:
        """Return the marker at the end of `text[start:end]`, ignoring whitespace, or "".

        Only the last 80 characters are searched.
        """
        match = self.at_end.search(text, max(start, end - 80), end)
        return match[1] if match else ""


@dataclass(frozen=True)
class TemplateDialect:
    needs_tools: bool = False
    """Whether the template fails without tools, as Hermes 3's tool_use does."""
    wants_chunks: bool = False
    """Whether content must be a list of chunks, as for many models that also take images."""
    text_arguments: bool = False
    empty_content: bool = False
    """Whether a message that has only calls needs `content` to be present and empty."""
    header: str = ""
    """What starts an answer to a question, up to any thinking that the prompt fills in."""
    closing: str = ""
    """What the template writes after the last message, whatever its role."""
    trains_closing: bool = False
    after_answer: str = ""
    """The next role's marker, which ends an answer if the template has no end-of-turn token."""
    after_calls: str = ""

    def adapted(self, message: ChatMessage) -> ChatMessage:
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


_Render = Callable[[TemplateDialect, list[ChatMessage], bool], str]


def dialect_of(
    template: JinjaTemplate, variables: Mapping[str, Any], markers: Markers
) -> TemplateDialect:
    """Probe a template. Raise RenderError if it cannot render a question and its answer."""

    def rendering(dialect: TemplateDialect, messages: list[ChatMessage], prompt: bool) -> Rendering:
        has_calls = any("tool_calls" in message for message in messages)
        tools = {"tools": TOOLS} if has_calls or dialect.needs_tools else {}
        adapted, deadline = list(map(dialect.adapted, messages)), Deadline()
        return template.render(adapted, prompt, {**variables, **tools}, deadline)

    def render(dialect: TemplateDialect, messages: list[ChatMessage], prompt: bool) -> str:
        return rendering(dialect, messages, prompt).text

    dialect = _with_calls(_for_content(render), render)
    with suppress(RenderError):
        probes = ([QUESTION], [QUESTION, ANSWER], [QUESTION, ANSWER, QUESTION, ANSWER])
        renderings = [rendering(dialect, messages, False) for messages in probes]
        closing = _closing(renderings, markers, eos := variables.get("eos_token"))
        dialect = replace(dialect, closing=closing, trains_closing=closing == eos)
        asked, prompt = (render(dialect, [QUESTION], with_prompt) for with_prompt in (False, True))
        header = prompt.removeprefix(asked.removesuffix(closing)).partition("\n")
        dialect = replace(dialect, header="".join(header[:2]))

    def next_marker(answer: ChatMessage, text: str, following: ChatMessage) -> str:
        with suppress(RenderError, ValueError):
            shorter = render(dialect, [QUESTION, answer], False).removesuffix(dialect.closing)
            longer = render(dialect, [QUESTION, answer, following], True)
            ending = shorter[shorter.rindex(text) :]
            match = markers.at_start.match(longer, longer.rindex(ending) + len(ending))
            # Calls end with their own closing tag, which does not end the turn.
            if match and (answer is CALL or not markers.last_of(ending, 0, len(ending))):
                return match[0]
        return ""

    if not (after_answer := next_marker(ANSWER, ANSWER["content"], QUESTION)):
        return dialect
    after_calls = next_marker(CALL, "tides", RESULT)
    return replace(dialect, after_answer=after_answer, after_calls=after_calls)


def _for_content(render: _Render) -> TemplateDialect:
    problem = RenderError("it does not write the answer")
    for needs_tools, wants_chunks in product((False, True), repeat=2):
        dialect = TemplateDialect(needs_tools, wants_chunks)
        try:
            text = render(dialect, [QUESTION, ANSWER], False)
        except RenderError as error:
            problem = problem if needs_tools or wants_chunks else error
            continue
        if QUESTION["content"] in text and ANSWER["content"] in text and "'text'" not in text:
            return dialect
    raise problem


def _with_calls(plain: TemplateDialect, render: _Render) -> TemplateDialect:
    """Return the first dialect in which the template writes calls properly.

    If there is none, every conversation with a call will get a fault.
    """
    for as_text, empty in product((False, True), repeat=2):
        dialect = replace(plain, text_arguments=as_text, empty_content=empty)
        with suppress(RenderError):
            text = render(dialect, [QUESTION, CALL, RESULT, ANSWER], False)
            text += render(dialect, [QUESTION, CALL], False)
            # A Python repr, or JSON that is escaped inside a string, is not a proper call.
            if "tides" in text and not re.search(r"\{'topic'|\\\"tides", text):
                return dialect
    return replace(plain, empty_content=True)


def _closing(renderings: list[Rendering], markers: Markers, eos: str | None) -> str:
    """Return the end-of-text or the next turn's opening that follows any last message, or "".

    The renderings are of a question, of one exchange and of two. Such text is recognised because
    it follows a user's message too, and does not follow an answer that is not the last.
    """
    asked, answered, continued = (rendering.text for rendering in renderings)
    if eos and asked.endswith(eos) and answered.endswith(eos) and not answered.startswith(asked):
        return eos
    if continued.startswith(answered):
        return ""
    # It is what follows the template's loop, or else what follows the end of the user's turn.
    after_question = asked.rpartition(QUESTION["content"])[2]
    written, end = renderings[1].range_of(1), markers.at_start.match(after_question)
    for closing in (
        answered[written[1] :] if written else "",
        after_question[end.end() :].lstrip() if end else "",
    ):
        before = answered.removesuffix(closing)
        is_after_both = closing.strip() and asked.endswith(closing) and before != answered
        if is_after_both and markers.last_of(before, 0, len(before)):
            return closing
    return ""

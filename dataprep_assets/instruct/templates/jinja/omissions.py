"""Finds what a template silently leaves out of a conversation."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from dataprep_assets.instruct.findings import FaultError
from dataprep_assets.instruct.templates.jinja import reasoning
from dataprep_assets.instruct.templates.jinja.masks import TextRow
from dataprep_assets.instruct.templates.jinja.sandbox import ChatMessage

AffectsRendering = Callable[[int, ChatMessage], bool]
"""Returns whether the rendering changes if the message at this index is replaced."""


def omissions(
    messages: Sequence[ChatMessage],
    rows: Sequence[TextRow],
    affects_rendering: AffectsRendering,
) -> Iterator[tuple[str, str]]:
    """Yield each warning's rule and text. Raise if an answer, a call or a result is missing."""
    answers = {
        index: "".join(row.text[start:end] for start, end in spans)
        for row in rows
        for index, spans in row.answers.items()
    }
    last = max(answers, default=len(messages))
    for index, message in enumerate(messages[: last + 1]):
        content, role = message.get("content", ""), message["role"]
        if index in answers:
            # Most answers are only a role and a text, which the template writes as it is.
            if len(message) > 2 or not content or content not in answers[index]:
                yield from _answer_omissions(message, index + 1, answers[index])
        elif role != "assistant" and not any(_is_in(content, row.text) for row in rows):
            if affects_rendering(index, message | {"content": f"{content} more"}):
                continue
            if role != "system":
                raise _omitted(f"message {index + 1}, the {role}'s")
            yield "system_dropped", f"the template leaves out the system's message {index + 1}"
        elif role == "assistant" and not any(_has_calls(message, row.text) for row in rows):
            raise _omitted(f"a call in message {index + 1}")


def omitted_tool(
    messages: Sequence[ChatMessage],
    tools: Sequence[Any],
    text: str,
    changes_with: Callable[[list[Any]], bool],
) -> str | None:
    """Return the name of the first tool that a rendering does not declare, if any.

    `changes_with` returns whether the rendering changes if it is given other tools.
    """
    for index, tool in enumerate(tools):
        name, description = tool["function"]["name"], tool["function"].get("description")
        # A name alone proves nothing, since a call has it too, and it may be a word like "search".
        if isinstance(description, str) and description.strip() and _is_in(name, text):
            quoting = {m["role"] for m in messages if description in m.get("content", "")}
            if quoting <= {"system"} and _is_in(description, text):
                continue
        renamed = tool | {"function": tool["function"] | {"name": f"{name}_2"}}
        if not changes_with([*tools[:index], renamed, *tools[index + 1 :]]):
            return str(name)
    return None


def _omitted(what: str) -> FaultError:
    return FaultError("template", "omitted", f"the template leaves out {what}")


def _is_in(content: str, text: str) -> bool:
    if (content := content.strip()) in text:
        return True
    return any(json.dumps(content, ensure_ascii=ascii)[1:-1] in text for ascii in (False, True))


def _has_calls(message: ChatMessage, text: str) -> bool:
    names = [call["function"]["name"] for call in message.get("tool_calls", ())]
    return all(text.count(name) >= names.count(name) for name in names)


def _answer_omissions(message: ChatMessage, number: int, text: str) -> Iterator[tuple[str, str]]:
    thinking, _, content = message.get("content", "").rpartition(reasoning.END)
    thoughts = [thinking.replace(reasoning.START, "", 1), message.get("reasoning_content", "")]
    if not all(_is_in(thought, text) for thought in thoughts):
        yield "reasoning_omitted", f"the template leaves out the reasoning of message {number}"
    if not _is_in(content, text):
        if "tool_calls" not in message:
            raise _omitted(f"the text of message {number}, or changes it")
        yield (
            "text_omitted",
            f"the template leaves out the text beside the calls of message {number}",
        )
    if "tool_calls" in message:
        # The text may name a function too.
        for prose in filter(str.strip, (*thoughts, content)):
            text = text.replace(prose.strip(), "", 1) if len(prose) > 20 else text
        if not _has_calls(message, text):
            raise _omitted(f"a call in message {number}")

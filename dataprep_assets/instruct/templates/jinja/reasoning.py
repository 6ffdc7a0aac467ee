"""Puts back the reasoning that a template removes even from the answer that is being trained.

DeepSeek-R1's templates are written for inference. They remove the reasoning from every answer, so
no rendering shows what the model writes after its generation prompt.
"""

import re

from dataprep_assets.instruct.templates.jinja.sandbox import ChatMessage

START, END = "<think>", "</think>"
REASONING_MARKER = re.compile(
    r"[<\[]/?(\w+:)?(think|thinking|thought|reasoning)[>\]]|<\|(start|end)_thinking\|>",
    re.IGNORECASE,
)
"""Matches the tokens that an answer's own text may hold around its reasoning."""


def is_removed(message: ChatMessage, written: str) -> bool:
    """Return whether a message has reasoning that is not in the text that was written for it."""
    inline, end, answer = message.get("content", "").rpartition(END)
    thought = (inline.replace(START, "", 1) if end else message["reasoning_content"]).strip()
    if not thought or written.rpartition(END)[0].replace(START, "", 1).strip():
        return False
    return written.count(thought) <= str(answer).count(thought)


def with_reasoning(message: ChatMessage, prompt: str, written: str) -> str | None:
    """Return an answer as the model would write it after a prompt, or None if that is unknown.

    `written` is the text that the template wrote for the answer.
    """
    inline, end, answer = message.get("content", "").rpartition(END)
    _, written_end, rest = written.rpartition(END)
    is_open, is_closed = (prompt.rstrip().endswith(marker) for marker in (START, END))
    if is_closed or not (end or is_open) or not rest.lstrip().startswith(answer.strip()):
        return None
    if not end:
        thought = message["reasoning_content"].strip()
        return f"{thought}{END}{rest}" if written_end else f"{thought}\n{END}\n\n{rest}"
    if is_open:
        inline = inline.lstrip().removeprefix(START)
        inline = inline.lstrip() if prompt[-1].isspace() else inline
    return f"{inline}{END}{rest}"

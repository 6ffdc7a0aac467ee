"""Warns of things in a conversation that the trainer accepts, but that are probably mistakes."""

from collections.abc import Iterator
from itertools import pairwise

from dataprep_assets.instruct.conversation import Conversation
from dataprep_assets.instruct.convert.json_values import json_or_text
from dataprep_assets.instruct.findings import quoted


def find_warnings(conversation: Conversation) -> dict[str, str]:
    """Return the first message of each warning that applies, by the name of its rule."""
    warnings: dict[str, str] = {}
    for rule, message in (*_turn_warnings(conversation), *_call_warnings(conversation)):
        warnings.setdefault(rule, message)
    return warnings


def _turn_warnings(conversation: Conversation) -> Iterator[tuple[str, str]]:
    messages = conversation.messages
    if conversation.system_is_late:
        yield "system_not_first", "the system message is not the first"
    if messages[0].role == "assistant":
        yield "starts_with_assistant", "it opens with an assistant's message"
    for before, after in pairwise(messages):
        if before.role == after.role != "tool":
            yield "repeated_role", f"two messages in a row are the {after.role}'s"
    for message in messages:
        text = message.content or "".join(message.chunks or ())
        if not text.strip() and not message.calls:
            yield "empty_content", f"a message of the {message.role}'s is empty"


def _call_warnings(conversation: Conversation) -> Iterator[tuple[str, str]]:
    declared = {tool["name"] for tool in conversation.tools}
    used: set[str] = set()
    unanswered: list[str] = []
    for message in conversation.messages:
        if message.calls:
            unanswered = [call.id for call in message.calls]
        for call in message.calls:
            if call.name not in declared:
                yield "undeclared_tool", f"{call.name} is called, but not declared"
            if not isinstance(json_or_text(call.arguments), dict):
                yield "arguments_not_json_object", f"the arguments are {quoted(call.arguments)}"
            if call.id in used and call.id != "null":
                yield "duplicate_call_id", f"two calls have the id {call.id}"
            used.add(call.id)
        if message.call_id in unanswered:
            unanswered.remove(message.call_id)
        elif message.role == "tool" and message.call_id is not None:
            yield "result_id_mismatch", f"the result {message.call_id} answers no call"

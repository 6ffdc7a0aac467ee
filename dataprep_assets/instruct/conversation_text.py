"""Finds the texts of a conversation, for cleaning, scorers, decontamination and near-dedup."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar

from dataprep_assets.corpus.documents.document import Document, joined_messages
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.records import BadRecordError
from dataprep_assets.dedup.shingles import ANSWER, CALLS, MESSAGE_END, PROMPT
from dataprep_assets.instruct.convert.columns import with_columns
from dataprep_assets.instruct.convert.json_values import as_text, parse_if_json, strings_in
from dataprep_assets.instruct.convert.keys import REASONING
from dataprep_assets.instruct.convert.layouts import converted
from dataprep_assets.instruct.convert.marks import Marks, Record, with_marks
from dataprep_assets.instruct.convert.preferences import LABELLED, PAIRS, Preference, preference_of
from dataprep_assets.instruct.convert.turns import ROLES
from dataprep_assets.instruct.findings import FaultError

PROMPTS = "prompts"
REJECTED = "rejected"
"""The role of the texts in a pair's worse answer."""
_DECLARATIONS = ("tools", "available_tools", "functions", "documents")
Change = Callable[[str, str], str]
"""Returns the new version of a text, given its role and the text."""


def messages_in(record: Record) -> list[Any]:
    """Return the messages of a converted record, even of one that needs repair to be valid."""
    messages = parse_if_json(record.get("messages") or record.get("interactions"))
    return messages if isinstance(messages, list) else []


def usual_role(message: Any) -> str:
    role = str(message.get("role")) if isinstance(message, dict) else ""
    return ROLES.get(role.lower(), role)


def prompt_in(messages: list[Any]) -> list[Any]:
    """Return the messages without the final answer, and without the calls that lead to it."""
    roles = list(map(usual_role, messages))
    if roles[-1:] != ["assistant"] or "user" not in roles:
        return messages
    return messages[: len(roles) - roles[::-1].index("user")]


def with_texts(record: Record, change: Change, rejected: int = 0) -> Record:
    """Return a converted record with its texts changed. The last `rejected` messages are worse."""

    def each(messages: Any) -> Any:
        if not isinstance(messages, list):
            return messages
        roles = [*map(usual_role, messages[: len(messages) - rejected]), *[REJECTED] * rejected]
        return [_message(*pair, change) for pair in zip(messages, roles, strict=False)]

    systems = (key for key in ("system", "system_prompt") if record.get(key))
    changed = {key: _strings(record[key], partial(change, "system")) for key in systems}
    lists = (key for key in ("messages", "interactions") if record.get(key))
    return record | changed | {key: within_json(record[key], each) for key in lists}


def within_json(value: Any, change: Callable[[Any], Any]) -> Any:
    """Change a value, or what a string of JSON holds. An unchanged string keeps its spelling."""
    if (parsed := parse_if_json(value)) is value:
        return change(value)
    return value if (changed := change(parsed)) == parsed else as_text(changed)


def _message(message: Any, role: str, change: Change) -> Any:
    if not isinstance(message, dict):
        return message

    def as_role(own: str) -> Callable[[str], str]:
        return partial(change, role if role == REJECTED else own)

    def calls(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(calls, value))
        if not isinstance(value, dict):
            return value
        own = (key for key in ("function", "arguments") if key in value)
        arguments = partial(_strings, change=as_role("arguments"))
        return value | {
            k: within_json(value[k], calls if k == "function" else arguments) for k in own
        }

    changed = {k: _strings(message[k], as_role("reasoning")) for k in REASONING if k in message}
    changed |= {k: _strings(message[k], as_role(role)) for k in ("content", "text") if k in message}
    with_calls = (key for key in ("tool_calls", "function_call") if key in message)
    return message | changed | {key: within_json(message[key], calls) for key in with_calls}


def _strings(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value) if value else value
    if isinstance(value, dict):
        return {k: item if k == "type" else _strings(item, change) for k, item in value.items()}
    return [_strings(item, change) for item in value] if isinstance(value, list) else value


@dataclass(frozen=True)
class ConversationText(TextRule):
    """All messages, one after another, and then a pair's rejected answer."""

    columns: Mapping[str, str] = field(default_factory=dict)
    marks: Marks = field(default_factory=dict)
    with_json: bool = False
    """Whether the texts in tools' declarations and in results that are JSON follow, unescaped."""
    takes_whole_records: ClassVar[bool] = True

    @property
    def for_search(self) -> "ConversationText":
        return replace(self, with_json=True)

    def named_values(self) -> dict[str, object]:
        own: dict[str, object] = {"columns": self.columns or None, "marks": self.marks or None}
        if self.with_json:
            own["_json"] = True
        return super().named_values() | {"text": "all messages and both answers"} | own

    def document(self, line: int, record: Record) -> Document:
        """Return a record's texts as a document, even if the record needs repair to be valid."""
        try:
            marked = with_columns(record, self.columns)
            marked = with_marks(marked, self.marks) if self.marks else marked
            preference = preference_of(marked)
            first = preference.sides[0] if preference else converted(marked)
            return self._document(line, record, first, preference)
        except (FaultError, RecursionError) as error:
            raise BadRecordError(str(error)) from None

    def _document(
        self, line: int, record: Record, first: Record, preference: Preference | None
    ) -> Document:
        texts: list[tuple[str, str]] = []

        def note(role: str, text: str) -> str:
            texts.append((role, text))
            return text

        with_texts(first, note)
        if preference and preference.kind == PAIRS:
            size = preference.answer_sizes[1]
            with_texts({"messages": messages_in(preference.sides[1])[-size:]}, note, size)
        if self.with_json:
            values: list[Any] = [text for role, text in texts if role == "tool" and "\\" in text]
            values += [first.get(key) for key in _DECLARATIONS]
            texts += [("tool", text) for text in strings_in(list(map(parse_if_json, values)))]
        text = joined_messages(messages := tuple(texts))
        return Document(text, text.encode(), line, record, (), messages)


@dataclass(frozen=True)
class ConversationSides(ConversationText):
    """The messages as near-dedup reads them. System prompts are ignored, except in `prompts`."""

    format: str = "parquet"

    def named_values(self) -> dict[str, object]:
        return super().named_values() | {"text": f"each prompt and answer, for {self.format}"}

    def _document(
        self, line: int, record: Record, first: Record, preference: Preference | None
    ) -> Document:
        messages = messages_in(first)
        if self.format == PROMPTS:
            messages = prompt_in(messages)
        elif self.format == PAIRS and preference and preference.kind == PAIRS:
            messages = messages + messages_in(preference.sides[1])[-preference.answer_sizes[1] :]
        sides = [side for message in messages for side in _sides(message)]
        # Text that is marked as CALLS must match exactly. A prompt's numbers are marked so, since a
        # problem with another number has another answer. So is a label.
        if self.format == PROMPTS:
            numbers = re.findall(r"-?\d+", "".join(text for _, text in sides))
            # Without an answer to compare, a system prompt may be all that tells two tasks apart.
            systems = [message for message in messages if usual_role(message) == "system"]
            said = strings_in([systems, first.get("system"), first.get("system_prompt")], ("role",))
            sides.insert(0, (CALLS, " ".join([*numbers, *said])))
        elif self.format == LABELLED and preference:
            sides.insert(0, (CALLS, str(preference.is_good)))
        text = "".join(side + text.replace(MESSAGE_END, " ") + MESSAGE_END for side, text in sides)
        return Document(text, text.encode(), line, record, ())


def _sides(message: Any) -> Iterator[tuple[str, str]]:
    if not isinstance(message, dict) or (role := usual_role(message)) == "system":
        return
    texts = strings_in([message.get(key) for key in ("content", "text", *REASONING)])
    yield ANSWER if role == "assistant" else PROMPT, "\n\n".join(texts)
    if calls := list(_calls(message)):
        yield CALLS, json.dumps(calls, default=str)


def _calls(message: dict[str, Any]) -> Iterator[tuple[Any, Any]]:
    """Yield the name and the arguments of each call."""
    calls = parse_if_json(message.get("tool_calls"))
    for call in [
        *(calls if isinstance(calls, list) else ()),
        parse_if_json(message.get("function_call")),
    ]:
        function = call.get("function", call) if isinstance(call, dict) else None
        if isinstance(function, dict):
            yield function.get("name"), parse_if_json(function.get("arguments"))

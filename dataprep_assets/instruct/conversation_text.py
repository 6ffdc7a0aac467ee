"""Gives decontamination, near-dedup and the validation split their texts of a conversation."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.records import BadRecordError
from dataprep_assets.dedup.shingles import ANSWER, CALLS, MESSAGE_END, PROMPT
from dataprep_assets.instruct.convert.calls import parse_if_json
from dataprep_assets.instruct.convert.keys import REASONING, strings_in
from dataprep_assets.instruct.convert.layouts import converted
from dataprep_assets.instruct.convert.preferences import preference_of
from dataprep_assets.instruct.findings import FaultError

_CALLS_ROLE = "assistant's calls"
_SIDES = {"assistant": ANSWER, _CALLS_ROLE: CALLS}
_TEXT_KEYS = ("content", "text", *REASONING)


@dataclass(frozen=True)
class ConversationText(TextRule):
    """All messages, one after another."""

    takes_whole_records: ClassVar[bool] = True
    _name: ClassVar[str] = "all messages"

    def named_values(self) -> dict[str, object]:
        return {"text": self._name, "separator": self.separator}

    def extract(self, record: dict[str, Any]) -> tuple[str, tuple[str, ...]]:
        """Take what can be taken, even from a record that needs repair to be valid."""
        try:
            return self._joined(list(self._messages(record))), ()
        except (FaultError, RecursionError) as error:
            raise BadRecordError(str(error)) from None

    def _messages(self, record: dict[str, Any]) -> Iterator[tuple[Any, str]]:
        """Yield the role and the text of each message."""
        preference = preference_of(record)
        record = preference.sides[0] if preference else converted(record)
        messages = parse_if_json(record.get("messages") or record.get("interactions"))
        yield "system", self._text([record.get("system"), record.get("system_prompt")])
        for message in messages if isinstance(messages, list) else ():
            if isinstance(message, dict):
                yield from self._parts(message)

    def _parts(self, message: dict[str, Any]) -> Iterator[tuple[Any, str]]:
        arguments = [arguments for _, arguments in _calls(message)]
        yield message.get("role"), self._text([*map(message.get, _TEXT_KEYS), *arguments])

    def _text(self, values: list[Any]) -> str:
        return self.separator.join(strings_in(values))

    def _joined(self, messages: list[tuple[Any, str]]) -> str:
        return self.separator.join(text for _, text in messages if text)


@dataclass(frozen=True)
class ConversationSides(ConversationText):
    """The messages as near-dedup reads them. One exchange under two system prompts is a copy."""

    _name: ClassVar[str] = "each prompt and answer"

    def _parts(self, message: dict[str, Any]) -> Iterator[tuple[Any, str]]:
        yield message.get("role"), self._text([*map(message.get, _TEXT_KEYS)])
        if calls := list(_calls(message)):
            yield _CALLS_ROLE, json.dumps(calls, default=str)

    def _joined(self, messages: list[tuple[Any, str]]) -> str:
        return "".join(
            _SIDES.get(str(role), PROMPT) + text.replace(MESSAGE_END, " ") + MESSAGE_END
            for role, text in messages
            if role != "system"
        )


@dataclass(frozen=True)
class FirstPrompt(ConversationText):
    """The first user message, which decides a conversation's side of the validation split."""

    _name: ClassVar[str] = "the first user message"

    def _joined(self, messages: list[tuple[Any, str]]) -> str:
        prompts = (text for role, text in messages if role == "user" and text.strip())
        return next(prompts, None) or super()._joined(messages)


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

"""Gives decontamination and near-dedup the text of a conversation."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.records import BadRecordError
from dataprep_assets.instruct.convert.calls import parse_if_json
from dataprep_assets.instruct.convert.keys import REASONING, strings_in
from dataprep_assets.instruct.convert.layouts import converted
from dataprep_assets.instruct.convert.preferences import preference_of
from dataprep_assets.instruct.findings import FaultError

_TEXT_KEYS = ("content", "text", *REASONING)


@dataclass(frozen=True)
class ConversationText(TextRule):
    with_system: bool = True
    """Near-dedup leaves the system prompt out, since a long one makes all conversations alike."""
    takes_whole_records: ClassVar[bool] = True

    def named_values(self) -> dict[str, object]:
        text = "all messages" if self.with_system else "all but the system's messages"
        return {"text": text, "separator": self.separator}

    def extract(self, record: dict[str, Any]) -> tuple[str, tuple[str, ...]]:
        """Take what can be taken, even from a record that needs repair to be valid."""
        try:
            preference = preference_of(record)
            record = preference.sides[0] if preference else converted(record)
            messages = parse_if_json(record.get("messages") or record.get("interactions"))
            own = [record.get(key) for key in ("system", "system_prompt") if self.with_system]
            for message in messages if isinstance(messages, list) else ():
                if isinstance(message, dict) and (
                    self.with_system or message.get("role") != "system"
                ):
                    own += [message.get(key) for key in _TEXT_KEYS]
                    own += _arguments(message)
            return self.separator.join(strings_in(own)), ()
        except (FaultError, RecursionError) as error:
            raise BadRecordError(str(error)) from None


def _arguments(message: dict[str, Any]) -> Iterator[Any]:
    calls = parse_if_json(message.get("tool_calls"))
    for call in [
        *(calls if isinstance(calls, list) else ()),
        parse_if_json(message.get("function_call")),
    ]:
        function = call.get("function", call) if isinstance(call, dict) else None
        yield parse_if_json(function.get("arguments")) if isinstance(function, dict) else None

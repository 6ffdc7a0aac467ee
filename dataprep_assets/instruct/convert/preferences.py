"""Recognises preference data: pairs of a better and a worse answer, and labelled answers."""

from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from dataprep_assets.instruct.conversation import text_chunks
from dataprep_assets.instruct.convert.json_values import parse_if_json
from dataprep_assets.instruct.convert.keys import with_unread_context
from dataprep_assets.instruct.convert.layouts import (
    QUESTIONS,
    answer_messages,
    converted,
    question_key,
    question_of,
    split_completion,
)
from dataprep_assets.instruct.convert.marks import LABELS, Record, verdict_of
from dataprep_assets.instruct.convert.named_sets import transcript_messages
from dataprep_assets.instruct.convert.turns import given_messages, messages_of, role_of
from dataprep_assets.instruct.findings import FaultError

PAIRS, LABELLED = "pairs", "labelled"
NOUNS = {PAIRS: "preference pair", LABELLED: "labelled answer"}
PROMPT_KEYS = ("prompt", "conversations", "instruction", "question", "messages", "interactions")
_REJECTED = ("rejected_response", "rejected_messages")
"""ms-swift's keys for the rejected answer. With them, `messages` is the chosen conversation."""


@dataclass(frozen=True)
class Preference:
    kind: str
    sides: list[Record]
    """The whole chosen and rejected conversations of a pair, or the one labelled conversation."""
    answer_sizes: list[int]
    """For each side, the number of messages that follow the prompt."""
    is_good: bool = True


def is_pair(record: Record) -> bool:
    has_both = record.get("chosen") is not None and record.get("rejected") is not None
    return has_both or any(map(record.get, _REJECTED))


def preference_of(record: Record) -> Preference | None:
    """Return a record as preference data, or None if it is not preference data."""
    if is_pair(record):
        return _pair(_with_prompt(_with_usual_keys(record)))
    if (is_good := verdict_of(record)) is None:
        return None
    completion = record.get("completion")
    side = converted({key: value for key, value in record.items() if key not in LABELS})
    size = len(split_completion(record.get("prompt"), completion)[1])
    return Preference(LABELLED, [side], [size], is_good)


def _with_usual_keys(record: Record) -> Record:
    """Return a pair with `chosen` and `rejected` in place of Argilla's or ms-swift's keys."""
    renamed = {}
    if record.get("rejected_messages"):
        whole = next(filter(record.get, ("chosen_messages", "messages")), "conversations")
        renamed = {"chosen": whole, "rejected": "rejected_messages"}
    elif record.get("chosen_response") is not None and record.get("chosen") is None:
        renamed = {"chosen": "chosen_response", "rejected": "rejected_response"}
    elif record.get("chosen") is not None and record.get("rejected") is None:
        renamed = {"rejected": "rejected_response"}
    rest = {key: value for key, value in record.items() if key not in renamed.values()}
    return rest | {new: record.get(old) for new, old in renamed.items()}


def _with_prompt(record: Record) -> Record:
    """Return a pair with its prompt under a usual key, and with transcripts as messages."""
    is_text = isinstance(record.get("chosen"), str)
    if not any(map(record.get, PROMPT_KEYS)):
        renamed = {"conversations": "conversation"} if record.get("conversation") else {}
        if is_text and (key := question_key(record)) and key != "input":
            renamed = {"instruction" if isinstance(record[key], str) else "prompt": key}
        rest = {name: value for name, value in record.items() if name not in renamed.values()}
        record = rest | {new: record[old] for new, old in renamed.items()}
    if not is_text:
        return record
    sides = {key: record.get(key) for key in ("chosen", "rejected")}
    asked = transcript_messages(record.get("prompt"))
    if asked and asked[-1] == {"role": "assistant", "content": ""}:
        sides = {
            key: text.lstrip() if isinstance(text, str) else text for key, text in sides.items()
        }
        record = record | sides | {"prompt": asked[:-1]}
    elif any(map(record.get, (*PROMPT_KEYS, "input"))):
        return record
    transcripts = {key: transcript_messages(text) for key, text in sides.items()}
    return record | transcripts if all(transcripts.values()) else record


def _pair(record: Record) -> Preference:
    used = (*PROMPT_KEYS, *_REJECTED, *LABELS, "chosen", "rejected")
    is_asked_as_text = False
    if record.get("rejected_response"):
        shared, whole_record = 0, converted(record)
        rest = {key: value for key, value in whole_record.items() if key not in used}
        chosen = given if isinstance(given := whole_record.get("messages"), list) else []
        sides = [chosen, [*chosen[:-1], *_messages(record["rejected_response"], "assistant")]]
    else:
        rest = {key: value for key, value in record.items() if key not in used}
        prompt = _take_prompt(record, rest)
        sides = [_answer(record[key], prompt) for key in ("chosen", "rejected")]
        # Some sets repeat the prompt in each answer, and some have it nowhere else.
        has_prompt = [role_of(side[0]) in ("user", "system") if side else False for side in sides]
        sides = [
            side if is_whole else prompt + side
            for side, is_whole in zip(sides, has_prompt, strict=True)
        ]
        shared = 0 if any(has_prompt) else len(prompt)
        is_asked_as_text = bool(shared) and isinstance(record.get(str(question_key(record))), str)
        _require_within(sides[0][:-1], prompt + _other_prompts(record))
    if not shared:
        same = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(*sides, strict=False))))
        starts = range(min(same, *(len(side) - 1 for side in sides)) + 1)
        shared = max((n for n in starts if _are_answers(sides, n)), default=0)
    if not shared or not _are_answers(sides, shared):
        problem = "its two answers follow no common prompt, given as messages or as its own text"
        raise FaultError("conversation", "pair_prompt", problem)
    whole = [converted(rest | {"conversations": side}) for side in sides]
    if is_asked_as_text:
        whole = [with_unread_context(side, QUESTIONS) for side in whole]
    # The conversion may add a system message.
    before = len(converted(rest | {"conversations": sides[0][:shared]})["messages"])
    return Preference(PAIRS, whole, [len(side["messages"]) - before for side in whole])


def _are_answers(sides: list[list[Any]], at: int) -> bool:
    return all(at < len(side) and role_of(side[at]) == "assistant" for side in sides)


def _answer(given: Any, prompt: list[Any]) -> list[Any]:
    parsed = answer_messages(given, prompt) if isinstance(given, str) else None
    return parsed or _messages(given, "assistant")


def _messages(given: Any, role: str) -> list[Any]:
    if isinstance(given, str):
        return [{"role": role, "content": given}] if given or role == "assistant" else []
    return messages_of(given if isinstance(given, list) else [given])


def _other_prompts(record: Record) -> list[Any]:
    """Return the messages under every key that can hold a prompt, without a final answer."""
    prompts = []
    for key in filter(record.get, PROMPT_KEYS):
        messages = _messages(_given_as(record, key), "user")
        prompts += messages[:-1] if messages and role_of(messages[-1]) == "assistant" else messages
    return prompts


def _given_as(record: Record, key: str) -> Any:
    if key in ("conversations", "messages"):
        return parse_if_json(record[key])
    value = record.get(key)
    return (given_messages(value) or value) if isinstance(value, str) else value


def _require_within(used: list[Any], given: list[Any]) -> None:
    """Raise if a pair has several prompts, and the one in use lacks text from another."""

    def text_of(message: Any) -> str:
        content = message.get("content") if isinstance(message, dict) else message
        chunks = text_chunks(content) if isinstance(content, list) else None
        return ("".join(chunks) if chunks else str(content)).strip()

    whole = "\n".join(map(text_of, used))
    if any(text_of(message) not in whole for message in given):
        problem = "it gives its prompt in several places, and they differ"
        raise FaultError("conversation", "pair_prompt", problem)


def _take_prompt(record: Record, rest: Record) -> list[Any]:
    """Return a pair's own prompt, and remove from `rest` the keys that went into it."""
    given = _given_as(record, key := next(filter(record.get, PROMPT_KEYS), ""))
    if key == "instruction":
        given = question_of(given, rest.pop("input", None) or rest.pop("context", None))
    if not isinstance(given := given or rest.pop("input", None) or "", str) or not given:
        return _messages(given, "user")
    alpaca = {"instruction": given, "output": "", "history": rest.pop("history", None)}
    return list(converted(alpaca)["messages"][:-1])

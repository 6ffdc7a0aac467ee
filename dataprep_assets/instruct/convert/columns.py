"""Reads a record by the setting `columns`, and suggests that setting for an unknown layout."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from dataprep_assets.instruct.convert.calls import with_call_ids
from dataprep_assets.instruct.convert.json_values import parse_if_json
from dataprep_assets.instruct.convert.keys import with_unread_context
from dataprep_assets.instruct.convert.layouts import (
    answer_message,
    answer_messages,
    converted,
    question_key,
    split_completion,
    take_prompt,
    untrained,
    with_messages,
)
from dataprep_assets.instruct.convert.marks import LABELS, Record, as_verdict, verdict_of
from dataprep_assets.instruct.convert.preferences import PROMPT_KEYS
from dataprep_assets.instruct.convert.turns import dialogue_of, given_messages, is_texts, role_of
from dataprep_assets.instruct.findings import FaultError
from dataprep_assets.project.spelling import did_you_mean

_SIDES = ("chosen", "rejected")
_OTHER_SIDES = ("chosen_messages", "chosen_response", "rejected_messages", "rejected_response")
_MISSING = object()
_MAX_SHOWN = 20
_MAX_DEPTH = 3
_USER_WORDS = {"q", "question", "prompt", "query", "user", "human", "input", "instruction", "task"}
_USER_WORDS |= {"problem", "request", "src"}
_ANSWER_WORDS = {"a", "answer", "response", "reply", "assistant", "bot", "output", "completion"}
_ANSWER_WORDS |= {"solution", "target", "tgt"}
_USUAL_NAMES = {"user": "question", "assistant": "answer"}
_NOTE_WORDS = {"id", "uuid", "url", "type", "lang", "language", "model", "date", "system"}


def with_columns(record: Record, columns: Mapping[str, str]) -> Record:
    """Return a record in a known layout, with the fields that `columns` names in their roles.

    Well-known columns that would be read in their place are removed, and other keys are kept.
    """
    if not columns:
        return record
    named = {role: _named_value(record, role, path) for role, path in columns.items()}
    rest = record
    for path in columns.values():
        rest = _without_path(rest, path)
    if "system" in named:
        rest = _without(rest, "system_prompt") | {"system": named["system"]}
    if "label" in named:
        rest = _without(rest, *LABELS) | {"kto_tag": as_verdict(columns["label"], named["label"])}
    names_prompt = "assistant" not in named and not named.keys().isdisjoint(("messages", "user"))
    is_pair = names_prompt and all(rest.get(side) is not None for side in _SIDES)
    if is_pair or not named.keys().isdisjoint(_SIDES):
        return _pair(rest, named)
    if named.keys().isdisjoint(("messages", "user", "assistant")):
        return rest
    return _conversation(_without(rest, *_SIDES, *_OTHER_SIDES), named)


def _conversation(rest: Record, named: Record) -> Record:
    messages = _named_prompt(named)
    if "messages" not in named and "user" not in named:
        messages = _own_prompt(rest)
    rest = _without(rest, "messages")
    after: list[Any] = []
    if "assistant" in named:
        before, after = split_completion(messages, _answer(named["assistant"], messages))
        messages = [*untrained(before), *after]
    if verdict_of(rest) is not None and (after[1:] or isinstance(rest.get("completion"), list)):
        # A label is about as many final messages as `completion` has, or else about the last.
        rest["completion"] = after or messages[-1:]
    return with_unread_context(with_messages(rest, with_call_ids(messages)))


def _pair(rest: Record, named: Record) -> Record:
    sides = {side: named[side] for side in _SIDES if side in named}
    if len(sides) == len(_SIDES):
        rest = _without(rest, *_OTHER_SIDES)
    # Text stays text, since it may be a whole transcript.
    rest |= {
        side: text if isinstance(text, str) else _answer(text, []) for side, text in sides.items()
    }
    if missing := [side for side in _SIDES if rest.get(side) is None]:
        problem = f'it has no "{missing[0]}". Name both chosen and rejected in columns'
        raise FaultError("conversation", "columns", problem)
    if not (prompt := _named_prompt(named)):
        return rest
    asked = with_unread_context(_without(rest, *PROMPT_KEYS) | {"messages": prompt})
    return _without(asked, "messages") | {"prompt": prompt}


def _named_prompt(named: Record) -> list[Any]:
    """Return the messages of the fields that are named as `messages` and as `user`."""
    messages = []
    if "messages" in named:
        if not isinstance(turns := parse_if_json(named["messages"]), list):
            problem = "the field that columns names as its messages is not a list"
            raise FaultError("conversation", "messages_type", problem)
        messages = dialogue_of(turns)
    if "user" in named:
        messages += given_messages(named["user"]) or [
            answer_message(named["user"]) | {"role": "user"}
        ]
    return messages


def _own_prompt(rest: Record) -> list[Any]:
    """Remove the prompt from a record's well-known columns, and return it as messages."""
    if question_key(rest) and not (rest.get("messages") or rest.get("conversations")):
        return take_prompt(rest)
    if not isinstance(messages := converted(rest).get("messages"), list) or not messages:
        problem = 'it has no well-known column with a question. Name one as "user" in columns'
        raise FaultError("conversation", "columns", problem)
    return messages[:-1] if role_of(messages[-1]) == "assistant" else messages


def _answer(value: Any, prompt: list[Any]) -> list[Any]:
    return answer_messages(value, prompt) or [answer_message(value)]


def _named_value(record: Record, role: str, path: str) -> Any:
    if (value := _value_at(record, path)) is not _MISSING:
        return value
    paths = list(dict.fromkeys([*record, *(name for name, _ in _fields(record))]))
    shown = ", ".join(map(_spelled, paths[:_MAX_SHOWN])) + (", ..." if paths[_MAX_SHOWN:] else "")
    problem = f'it has no "{path}", which columns names as "{role}" (found: {shown or "nothing"})'
    if (advice := did_you_mean(path, paths)).endswith("?"):
        problem += f". {advice}"
    raise FaultError("conversation", "columns", problem)


def _value_at(value: Any, path: str) -> Any:
    """Return the value at a dotted path. A number picks from a list, and a name may have dots."""
    if isinstance(value, list):
        value = {str(index): item for index, item in enumerate(value)}
    if not isinstance(value, dict):
        return _MISSING
    if path in value:
        return value[path]
    first, dot, below = path.partition(".")
    return _value_at(value.get(first), below) if dot else _MISSING


def _without_path(record: Record, path: str) -> Record:
    first, _, below = path.partition(".")
    if path not in record and isinstance(record.get(first), dict):
        if inner := _without_path(record[first], below):
            return record | {first: inner}
        return _without(record, first)
    return _without(record, path)


def _without(record: Record, *keys: str) -> Record:
    return {key: value for key, value in record.items() if key not in keys}


def _fields(record: Record, depth: int = 1) -> Iterator[tuple[str, Any]]:
    """Yield the dotted path and the value of each field that is not an object."""
    for key, value in record.items():
        if isinstance(value, dict) and depth < _MAX_DEPTH:
            for below, inner in _fields(value, depth + 1):
                yield f"{key}.{below}", inner
        else:
            yield key, value


def suggested_columns(record: Record) -> str:
    """Return a `columns` line for a record, guessed from its fields' names, lengths and order."""
    fields = dict(_fields(record))
    if lists := [
        p for p, value in fields.items() if isinstance(value, list) and given_messages(value)
    ]:
        roles = ("messages", *_SIDES) if len(lists) == 3 else ("messages",)
        named = (f"{role}: {_spelled(path)}" for role, path in zip(roles, lists, strict=False))
        return f"columns: {{{', '.join(named)}}}"
    texts = [path for path, value in fields.items() if isinstance(value, str) and value.strip()]
    texts = [path for path in texts if _NOTE_WORDS.isdisjoint(_words(path))]
    if not texts and (lists := [path for path, value in fields.items() if is_texts(value)]):
        return f"columns: {{messages: {_spelled(lists[0])}}}"
    by_length = sorted(texts, key=lambda path: -len(fields[path]))
    guess: dict[str, str] = {}
    for role, words in (("assistant", _ANSWER_WORDS), ("user", _USER_WORDS)):
        # A column that has just the role's usual name wins, even if it holds a number.
        plain = [path for path in fields if path.lower() == _USUAL_NAMES[role]]
        for path in [*plain, *by_length]:
            if path not in guess.values() and not words.isdisjoint(_words(path)):
                guess.setdefault(role, path)
    # The longest other texts fill the open roles, in the record's order.
    open_roles = [role for role in ("user", "assistant") if role not in guess]
    others = [path for path in by_length if path not in guess.values()][: len(open_roles)]
    guess |= dict(zip(open_roles, sorted(others, key=texts.index), strict=False))
    user, assistant = (_spelled(guess.get(role, "FIELD")) for role in ("user", "assistant"))
    return f"columns: {{user: {user}, assistant: {assistant}}}"


def _words(path: str) -> list[str]:
    return [word.lower() for word in re.split(r"[\W_]+|(?<=[a-z])(?=[A-Z])", path)]


def _spelled(path: str) -> str:
    """Return a field's name as YAML reads it, with quotes where it needs them."""
    return path if re.fullmatch(r"[^\W\d][\w.-]{0,79}", path) else json.dumps(path[:80])

"""Converts records in other layouts to `messages`. What does not fit is left to the rules."""

from collections.abc import Callable
from typing import Any

from dataprep_assets.instruct.convert import named_sets
from dataprep_assets.instruct.convert.calls import normalize_tools, with_call_ids
from dataprep_assets.instruct.convert.json_values import as_text, is_within, parse_if_json
from dataprep_assets.instruct.convert.keys import with_unread_context
from dataprep_assets.instruct.convert.marks import LOSS_FLAGS, Record, is_switched_off
from dataprep_assets.instruct.convert.turns import (
    ROLES,
    dialogue_of,
    exchange,
    from_developer,
    given_messages,
    is_texts,
    is_turn,
    messages_of,
    role_of,
)

QUESTIONS = ("prompt", "instruction", "question", "problem", "query", "inputs", "input")
"""The columns that hold a question. The first that a record has is used."""
_WRITTEN_ANSWERS = ("generated_solution", "deepseek_solution", "response", "output", "completion")
_ANSWERS = (*_WRITTEN_ANSWERS, "solution", "targets", "target", "answer")
"""The columns that hold an answer. Worked solutions come before short answers."""
_PASSAGES = ("input", "context", "passage")
"""The columns whose text follows the question."""
_ALPACA_ANSWERS = ("output", "response")
_OTHER_FLAGS = LOSS_FLAGS.keys() - {"weight"}


def layout_of(record: Record) -> str | None:
    """Return the name of a record's layout, or None if it is the trainer's own or unknown."""
    if isinstance(messages := record.get("messages"), list):
        turns = [message for message in messages if isinstance(message, dict)]
        if any(map(is_turn, turns)):
            return "ShareGPT"
        return "OpenAI" if any(message.get("role") == "developer" for message in turns) else None
    if messages is not None or record.get("interactions") is not None:
        return None
    if record.get("conversations") is not None:
        return "ShareGPT"
    if "instruction" in record and any(key in record for key in _ALPACA_ANSWERS):
        return "Alpaca"
    if "prompt" in record and "completion" in record:
        return "prompt and completion"
    return next((name for name, (fits, _) in _FURTHER_LAYOUTS.items() if fits(record)), None)


def converted(record: Record) -> Record:
    """Return a record in the `messages` layout. If it has that layout, return it unchanged."""
    if not (layout := layout_of(record)):
        return record
    if layout == "OpenAI":
        return record | {"messages": [from_developer(message) for message in record["messages"]]}
    rest = dict(record)
    if layout == "ShareGPT":
        turns = rest.pop("messages", None) or parse_if_json(rest.pop("conversations"))
        if not isinstance(turns, list):
            return rest | {"messages": turns}
        return with_messages(rest, with_call_ids(dialogue_of(turns)))
    is_bare_input = layout == "question and answer" and question_key(rest) in ("input", "inputs")
    if layout == "Alpaca":
        messages = _from_alpaca(rest)
    elif layout == "prompt and completion":
        before, after = split_completion(rest.pop("prompt"), rest.pop("completion"))
        messages = [*untrained(before), *after]
    else:
        messages = with_call_ids(_FURTHER_LAYOUTS[layout][1](rest))
        rest["system"] = rest.get("system") or rest.pop("system_prompt", None)
    rest["system"] = rest.get("system") or rest.pop("system_message", None)
    return with_unread_context(with_messages(rest, messages), QUESTIONS, is_bare_input)


def with_messages(rest: Record, messages: list[Any]) -> Record:
    """Return a record of the messages and the other keys, whose `system` becomes a message."""
    record = {key: value for key, value in rest.items() if key != "interactions"}
    if system := record.pop("system", None):
        opening = {"role": "system", "content": system}
        messages = messages if messages[:1] == [opening] else [opening, *messages]
    if messages[:1] == [{"role": "system", "content": record.get("system_prompt")}]:
        record.pop("system_prompt", None)
    if tools := normalize_tools(record.pop("tools", None)):
        record["tools"] = tools
    return record | {"messages": messages}


def with_weights(record: Record) -> Record:
    """Turn other trainers' loss flags into `weight: 0`. Return the same object if it has none."""

    def weighted(message: Any) -> Any:
        has_flag = isinstance(message, dict) and not _OTHER_FLAGS.isdisjoint(message)
        is_answer = has_flag and ROLES.get(str(message.get("role")).lower()) == "assistant"
        return message | {"weight": 0} if is_answer and is_switched_off(message) else message

    key = "messages" if record.get("messages") is not None else "interactions"
    if not isinstance(messages := record.get(key), list):
        return record
    return record if (new := list(map(weighted, messages))) == messages else record | {key: new}


def with_system_prompt(record: Record) -> Record:
    """Rename `system` to `system_prompt` for Mistral, unless there is another system prompt."""
    messages = record.get("messages") or record.get("interactions")
    if not record.get("system") or record.get("system_prompt") or not isinstance(messages, list):
        return record
    if any(isinstance(message, dict) and message.get("role") == "system" for message in messages):
        return record
    rest = {key: value for key, value in record.items() if key != "system"}
    return rest | {"system_prompt": record["system"]}


def untrained(messages: list[Any]) -> list[Any]:
    """Return the messages with `weight: 0` on every answer, so that they are only context."""
    return [
        message | {"weight": 0}
        if isinstance(message, dict) and message.get("role") == "assistant"
        else message
        for message in messages
    ]


def _from_alpaca(rest: Record) -> list[Any]:
    """Remove Alpaca's keys from a record, and return their content as messages."""
    instruction = rest.pop("instruction")
    context = rest.pop("input", None) or rest.pop("context", None)
    key = next((key for key in _ALPACA_ANSWERS if rest.get(key) is not None), "output")
    answer, question = rest.pop(key, None), question_of(instruction, context)
    after = answer_messages(answer, question) or [answer_message(answer)]
    after = split_completion(question, after)[1]
    return [*_take_history(rest), {"role": "user", "content": question}, *after]


def answer_message(value: Any) -> Record:
    """Return a value as an answer. It may be any JSON value, and pandas writes NaN for none."""
    is_missing = value is None or value != value
    return {"role": "assistant", "content": None if is_missing else as_text(value)}


def answer_messages(value: Any, prompt: Any) -> list[Any] | None:
    """Return an answer's column as messages, or None if it is one answer's content.

    A string of JSON that holds some other dialogue is an answer that writes that dialogue.
    """
    if not (messages := given_messages(value)) or not isinstance(value, str):
        return messages
    is_own = role_of(messages[0]) == "assistant" or is_within(prompt, messages[:-1])
    return messages if is_own else None


def _take_history(rest: Record) -> list[Any]:
    history = rest.pop("history", None) or []
    pairs = history if isinstance(history, list) else [history]
    return [message for pair in pairs for message in exchange(pair)]


def split_completion(prompt: Any, completion: Any) -> tuple[list[Any], list[Any]]:
    """Return the messages of a prompt, and those that follow it."""
    if isinstance(prompt, list):
        before = messages_of(prompt)
    else:
        before = given_messages(prompt) or [{"role": "user", "content": prompt}]
    if isinstance(completion, list):
        after = messages_of(completion)
    elif isinstance(completion, int | float):
        after = [answer_message(completion)]
    else:
        after = answer_messages(completion, before) or [
            {"role": "assistant", "content": completion}
        ]
    # Some sets give the whole conversation as the completion.
    if after[1:] and role_of(after[0]) in ("user", "system") and is_within(before, after[:-1]):
        return after[:-1], after[-1:]
    return before, after


def question_of(instruction: Any, context: Any) -> Any:
    parts = [part for part in (instruction, context) if part not in (None, "")]
    return "\n\n".join(parts) if all(isinstance(part, str) for part in parts) else parts


def question_key(record: Record) -> str | None:
    """Return the column that holds a record's question, as text or as messages."""
    for key in QUESTIONS:
        if (value := record.get(key)) and (isinstance(value, str) or given_messages(value)):
            return key
    return None


def _answer_key(record: Record) -> str | None:
    # In verl's layout, a `solution` or an `answer` is only what the reward compares with.
    keys = _WRITTEN_ANSWERS if isinstance(record.get("reward_model"), dict) else _ANSWERS
    given = [
        key
        for key in keys
        if isinstance(record.get(key), str | int | float) or given_messages(record.get(key))
    ]
    if {"input", "output", "solution"} <= record.keys() and "solution" in given:
        return "solution"  # The others are a programming problem's example.
    filled = (key for key in given if answer_message(record[key])["content"])
    return next(filled, given[0] if given else None)


def take_prompt(rest: Record) -> list[Any]:
    """Remove a record's question with its passages and history, and return them as messages."""
    question = rest.pop(str(question_key(rest)))
    if messages := given_messages(question):
        return messages
    for key in _PASSAGES:
        if isinstance(rest.get(key), str):
            passage = rest.pop(key)
            question = question if _repeats(question, passage) else question_of(question, passage)
    return [*_take_history(rest), {"role": "user", "content": question}]


def _repeats(question: str, passage: str) -> bool:
    """Return whether a question already holds the passage on lines of its own, or at its end."""
    text = passage.strip()
    # A question may end with a word or two of a short passage by chance.
    is_end = len(text.split()) > 2 and question.rstrip().endswith(f" {text}")
    return is_end or f"\n{text}\n" in f"\n{question}\n"


def _from_question(rest: Record) -> list[Any]:
    prompt, answer = take_prompt(rest), rest.pop(str(_answer_key(rest)))
    after = answer_messages(answer, prompt) or [answer_message(answer)]
    before, after = split_completion(prompt, after)
    if reasoning := rest.pop("deepseek_reasoning", None):
        after[-1] = after[-1] | {"reasoning_content": reasoning}
    return [*untrained(before), *after]


_FURTHER_LAYOUTS: dict[str, tuple[Callable[[Record], object], Callable[[Record], list[Any]]]] = {
    "conversation": (
        lambda record: isinstance(parse_if_json(record.get("conversation")), list),
        lambda rest: dialogue_of(parse_if_json(rest.pop("conversation"))),
    ),
    "xLAM": (named_sets.is_xlam, named_sets.from_xlam),
    "Glaive": (named_sets.is_glaive, named_sets.from_glaive),
    "OASST tree": (named_sets.is_oasst_tree, named_sets.from_oasst_tree),
    "question and answer": (
        lambda record: question_key(record) and _answer_key(record),
        _from_question,
    ),
    "prompt": (question_key, take_prompt),
    "UltraChat": (
        lambda record: is_texts(record.get("data")),
        lambda rest: dialogue_of(rest.pop("data")),
    ),
    "Alpaca text": (named_sets.is_alpaca_text, named_sets.from_alpaca_text),
}
"""For each layout, in the order of trial: its test, and what takes its messages out of a record."""

"""Reads the keys that say whether a record or an answer is meant to be trained."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from dataprep_assets.instruct.findings import FaultError, quoted

Record = dict[str, Any]
Marks = Mapping[str, str]
"""The setting `marks`: what some keys mean. A message's key starts with `messages.`."""

LOSS_FLAGS = {
    **dict.fromkeys(["weight", "loss", "train", "training", "trainable", "learn"], True),
    **dict.fromkeys(["loss_mask", "step_loss_mask", "loss_scale", "loss_weight"], True),
    "masked": False,
}
"""The keys with which trainers mark an answer, each with the value that means "train on it"."""
LABELS = ("label", "kto_tag")
_MEDIA = re.compile(
    r"(image|img|picture|photo|screenshot|video|audio|attachment)s?"
    r"(_?\d+|_(url|path|file|filename|name|id|base64|b64|bytes|data)s?)?"
)

_SWITCHES = dict.fromkeys(["true", "yes", "on", "1", "1.0"], True)
_SWITCHES |= dict.fromkeys(["false", "no", "off", "0", "0.0"], False)
_VERDICTS = _SWITCHES | dict.fromkeys(["good", "positive", "chosen", "desirable", "correct"], True)
_VERDICTS |= dict.fromkeys(["bad", "negative", "rejected", "undesirable", "incorrect"], False)
_VERDICTS |= dict.fromkeys(["wrong", "-1", "-1.0"], False)
_VERDICTS |= {"thumbs_up": True, "thumbs_down": False}
_POSITIVE_WORDS = """
    chosen correct good desirable enabled accepted approved preferred passed valid success resolved
    thumbs_up keep include reward train training trainable loss learn weight safe
"""
_NEGATIVE_WORDS = """
    rejected skip ignore exclude excluded disabled deleted bad wrong incorrect invalid failed
    thumbs_down no_loss ignore_loss skip_loss mask_loss no_train masked unsafe
"""
_BAD_VALUES = dict.fromkeys(_POSITIVE_WORDS.split(), False)
_BAD_VALUES |= dict.fromkeys(_NEGATIVE_WORDS.split(), True)
"""For keys that no trainer defines, the value that suggests a bad answer, as in `correct: no`."""
_GRADES = ("verdict", "feedback", "rating", "grade", "judgement", "judgment")
_FILLERS = {"is", "was", "do", "should", "use", "for", "in", "on", "calculate", "compute"}
_FILLERS |= {"sample", "example", "answer", "response", "tests"}
_WEIGHTS = ("weight", "loss_weight", "loss_scale", "loss_mask", "step_loss_mask")
_PARTIAL_LOSS = ("train_detail", "training_detail")
_TURN_LISTS = (
    "messages",
    "interactions",
    "conversations",
    "conversation",
    "prompt",
    "completion",
    "chosen",
    "rejected",
    "chosen_messages",
    "rejected_messages",
)


def _look_up(value: Any, words: Mapping[str, bool]) -> bool | None:
    return words.get(str(value).strip().lower()) if isinstance(value, str | int | float) else None


@lru_cache(maxsize=1000)
def _key_words(key: str) -> str:
    """Return a key's words in snake case, without fillers. `isCorrect` gives `correct`."""
    words = re.split(r"[ _-]|(?<=[a-z])(?=[A-Z])", key.removeprefix("messages."))
    return "_".join(word for word in map(str.lower, words) if word not in _FILLERS)


def is_media(key: str) -> bool:
    return bool(_MEDIA.fullmatch(_key_words(key)))


def may_be_mark(key: str) -> bool:
    return key in LOSS_FLAGS or _key_words(key) in (*_BAD_VALUES, *LABELS, "labels", "mask")


def as_switch(value: Any) -> bool | None:
    """Return whether a value says on or off, or None if it says neither."""
    return _look_up(value, _SWITCHES)


def as_verdict(key: str, value: Any) -> bool:
    """Return whether a key that is known to be a verdict calls the answer good."""
    if (verdict := _look_up(value, _VERDICTS)) is None:
        problem = f'its "{key}" is {quoted(value)}, which is neither good nor bad'
        raise FaultError("conversation", "unclear_mark", problem)
    return verdict


def with_marks(record: Record, marks: Marks) -> Record:
    """Return a record without the keys to ignore, and with its verdict as `kto_tag`."""
    ignored = {key for key, meaning in marks.items() if meaning == "ignore"}

    def unmarked(turn: Any) -> Any:
        if not isinstance(turn, dict):
            return turn
        return {key: value for key, value in turn.items() if f"messages.{key}" not in ignored}

    marked = {key: value for key, value in record.items() if key not in marks}
    for key in _TURN_LISTS:
        if isinstance(turns := marked.get(key), list):
            marked[key] = list(map(unmarked, turns))
    for key in marks.keys() - ignored:
        if record.get(key) is not None:
            verdict = as_verdict(key, record[key])
            marked["kto_tag"] = verdict and marked.get("kto_tag") is not False
    return marked


def verdict_of(record: Record) -> bool | None:
    """Return whether a record's label calls its answer good, or None if it has no such label.

    A `label` of 0 or 1 is a verdict only in TRL's layout. Elsewhere it may be a class's number.
    """
    is_trl_layout = record.get("prompt") is not None and record.get("completion") is not None
    verdicts = [as_switch(record.get("kto_tag"))]
    if is_trl_layout or str(record.get("label")).lower() in ("true", "false"):
        label = record.get("label")
        verdicts.append(None if label in ("yes", "no", "on", "off") else as_switch(label))
    given = [verdict for verdict in verdicts if verdict is not None]
    return all(given) if given else None


def off_switch(record: Record) -> str | None:
    """Return the key that switches a whole record off, if it has one."""
    flags = (key for key in record if key in LOSS_FLAGS)
    return next(
        (key for key in flags if as_switch(record[key]) not in (None, LOSS_FLAGS[key])), None
    )


def is_switched_off(message: Record) -> bool:
    """Return whether a flag besides `weight` says that an answer is not trained."""
    is_off = False
    for key in (key for key in message if key in LOSS_FLAGS and key != "weight"):
        flag = as_switch(value := message[key])
        if flag is None and value is not None:
            problem = f'an answer has {quoted(value)} as "{key}", not true or false'
            raise FaultError("message", "weight_value", problem)
        is_off |= flag is not None and flag != LOSS_FLAGS[key]
    return is_off


def unread_mark(key: str, value: Any) -> FaultError | None:
    """Return a fault if an unread key may mean that an answer should not be trained.

    The key of a message starts with `messages.`.
    """
    name, has = key.removeprefix("messages."), f'it has {quoted(value)} as "{key}"'
    ignoring = f"marks: {{{key}: ignore}}"
    if name in LOSS_FLAGS and as_switch(value) not in (None, LOSS_FLAGS[name]):
        problem = f"{has}, which mistral-finetune does not read, so it would train the answer"
        return FaultError("conversation", "unread_mark", problem)
    if name in _WEIGHTS and as_switch(value) is None:
        problem = f"{has}, but an answer is either trained or not. To train it, set {ignoring}"
    elif name in _PARTIAL_LOSS or (key == "messages.mask"):
        problem = f"{has}, which may mask some of the answer. To train all of it, set {ignoring}"
    elif _may_be_verdict(_key_words(name), value):
        problem = f"{has}, which may mark a bad answer. If it does not, set {ignoring}"
        if key == name and not _BAD_VALUES.get(_key_words(name)):
            problem += f", and otherwise marks: {{{key}: verdict}}"
    else:
        return None
    return FaultError("conversation", "unclear_mark", problem)


def _may_be_verdict(name: str, value: Any) -> bool:
    if name in _BAD_VALUES:
        return _look_up(value, _VERDICTS) is _BAD_VALUES[name]
    if name == "labels":
        return isinstance(value, list) and any(label is False for label in value)
    if name not in LABELS:
        is_word = isinstance(value, str) and not value.isdigit()
        return name in _GRADES and is_word and _look_up(value, _VERDICTS) is False
    # A word such as "maths" names a topic, and a number may be a class or a rating.
    if isinstance(value, str) and not re.fullmatch(r"\s*-?[\d.]+\s*", value):
        return _look_up(value, _VERDICTS) is False
    return value is not True

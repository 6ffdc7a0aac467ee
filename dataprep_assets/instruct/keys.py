"""The keys that change what a record means, and the search for those that nothing reads."""

from collections.abc import Callable, Iterator
from typing import Any

from dataprep_assets.instruct.findings import FaultError, quoted

REASONING = ("reasoning_content", "thinking", "reasoning")
LOSS_FLAGS = {
    **dict.fromkeys(["weight", "loss", "train", "training", "trainable", "learn"], True),
    **dict.fromkeys(["loss_mask", "step_loss_mask", "loss_scale", "loss_weight"], True),
    "masked": False,
}
"""Each trainer's key for whether an answer is trained, with the value that means that it is."""

_MEDIA = ("image", "images", "video", "videos", "audio", "audios")
_PARTIAL_LOSS = ("train_detail", "training_detail")
_OF_RECORD = {"messages", "interactions", "tools", "available_tools", "system_prompt", "only_last"}
_FOR_TEMPLATES = {"system", "chat_template_kwargs"}
_OF_MESSAGE = {"role", "content", "text", "tool_calls", "tool_call_id", "weight"}
_BOOLEANS = {"true": True, "false": False}
_VERDICTS = {*_BOOLEANS, "0", "no", "bad", "negative", "rejected", "undesirable"}
_CHANGE_MEANING = {"system", "functions", "documents", "history", "input", "context"}
_CHANGE_MEANING |= {
    "chosen",
    "rejected",
    "rejected_response",
    "rejected_messages",
    "messages.tools",
}


def as_boolean(value: Any) -> bool | None:
    """Return true or false, also for those words as text, and None for any other value."""
    if isinstance(value, str):
        return _BOOLEANS.get(value.lower())
    return value if isinstance(value, bool) else None


def is_switched_off(message: dict[str, Any]) -> bool:
    """Return whether a flag besides `weight` says that an answer is not trained."""
    is_off = False
    for key in (key for key in message if key in LOSS_FLAGS and key != "weight"):
        value = message[key]
        flag = value if value in (0, 1, None) else as_boolean(value)
        if flag is None and value is not None:
            problem = f'an answer has {quoted(value)} as "{key}", not true or false'
            raise FaultError("message", "weight_value", problem)
        is_off |= flag is not None and flag != LOSS_FLAGS[key]
    return is_off


def ignored_keys(
    record: dict[str, Any], is_mistrals: bool, honours_flags: bool, reads: Callable[[str], bool]
) -> Iterator[str]:
    """Yield the keys with a value that has no effect. A message's starts with `messages.`."""
    for key, value in record.items():
        if key not in _OF_RECORD and value not in (None, "", []):
            is_read = not is_mistrals and (
                key in _FOR_TEMPLATES or (key == "documents" and reads(key))
            )
            yield from () if is_read else [key]
    for message in record.get("messages") or record.get("interactions") or ():
        for key in message.keys() - _OF_MESSAGE:
            if key in LOSS_FLAGS:
                is_read = honours_flags or message["role"] != "assistant"
            elif is_mistrals:
                is_read = key == "name" and message["role"] == "tool"
            else:
                is_read = key in REASONING or (key == "name" and message["role"] == "tool")
                is_read |= key not in _MEDIA and reads(f"messages.{key}")
            yield from () if is_read or message[key] in (None, "", []) else [f"messages.{key}"]


def meaning_of(key: str, value: Any) -> str | None:
    """Return a warning if an ignored key changes what its record means."""
    name = key.removeprefix("messages.")
    if name in _MEDIA:
        return f'its "{name}" is left out, so the text is trained without it'
    if name in REASONING:
        return f'its "{name}" is left out, so the answer is trained without its reasoning'
    if key != name and name in (*LOSS_FLAGS, *_PARTIAL_LOSS, "mask", "label"):
        return f'the trainer does not read "{name}", and trains the whole answer'
    if key in LOSS_FLAGS and value in (0, 1) and value != LOSS_FLAGS[key]:
        return f'"{key}" counts only on a message, so the record is trained all the same'
    if key in ("label", "kto_tag") and _may_be_verdict(value):
        return f'"{key}" is {quoted(value)}, and the answer is trained as a good one all the same'
    return f'the trainer does not read "{key}"' if key in _CHANGE_MEANING else None


def _may_be_verdict(label: Any) -> bool:
    """Return whether a label may judge the answer, unlike one that names a topic."""
    return not isinstance(label, str) or label.lower() in _VERDICTS

"""Faults, warnings and repairs found in instruct data, and the advice shown for each rule."""

from dataclasses import dataclass
from typing import Literal

Severity = Literal["fault", "warning", "repair"]

_REPAIR = "Repair mends this."

ADVICE = {
    "unreadable": "Replace the file with a whole, UTF-8 copy.",
    "empty_source": "Fill the source, or take it out of the training configuration.",
    "not_json": "Write one JSON object a line, in UTF-8, with double quotes.",
    "not_object": 'Write {"messages": [...]} on each line. Name a file that is one array .json.',
    "messages_key": 'Give "messages". Repair converts known layouts, and `columns` any other.',
    "columns": "Name fields that every record has. A dotted path reaches a nested one.",
    "messages_type": "Give the messages as a list. Repair unpacks a list given as a string.",
    "tools_both": 'Keep one of "tools" and "available_tools".',
    "tool_shape": 'Write {"function": {"name", "description", "parameters"}}. Repair mends most.',
    "message_type": 'Write each message as {"role": ..., "content": ...}.',
    "role_missing": 'Give each message a "role".',
    "role_unknown": "Use system, user, assistant or tool. Repair maps the usual other names.",
    "content_both": 'Keep one of "content" and "text".',
    "content_missing": 'Give "content" or "tool_calls". Repair converts "function_call".',
    "second_system": 'Keep one system prompt, counting "system_prompt".',
    "call_shape": 'Write {"id", "function": {"name", "arguments"}} as strings. Repair mends most.',
    "result_id_missing": f'Give each result its call\'s id as "tool_call_id". {_REPAIR}',
    "field_type": "Give the field the type that the message names.",
    "empty": "Add a user's message and an assistant's, or remove the record.",
    "lone_message": "Add the user's message that the assistant answers.",
    "last_role": "End with an assistant's message. Repair cuts off what follows the last one. "
    "Records without answers suit format: prompts.",
    "role_order": "Put an assistant's message between a user's message and a tool's result.",
    "call_result_count": "Follow each call with one result, unless the conversation ends with it.",
    "content_xor_calls": "Give an assistant's message either text or calls.",
    "call_id": f"Use ids of exactly nine letters or digits. {_REPAIR}",
    "result_id": f"Use ids of exactly nine letters or digits. {_REPAIR}",
    "call_name": "Use names of 1 to 64 letters, digits, _ or -.",
    "tool_name": "Use names of 1 to 64 letters, digits, _ or -.",
    "result_name": "Use names of 1 to 64 letters, digits, _ or -.",
    "weight_value": "Use 0 to leave a message untrained, and otherwise 1 or nothing.",
    "tool_schema": "Make the parameters a Draft 7 JSON schema. Repair removes null padding.",
    "not_encodable": "Remove the broken character, which is often half of an emoji.",
    "template_error": "Mend what the model's template asks for. Repair mends roles and ids.",
    "omitted": "This template cannot write that. Use another, or remove the record.",
    "mask_unknown": "Give a chat_template with {% generation %} tags around each answer.",
    "no_stop_token": "Give a chat_template that ends each answer with the model's stop token.",
    "number_too_large": "Write the number as a string.",
    "too_large": "Shorten the conversation.",
    "pair_prompt": 'Write {"prompt", "chosen", "rejected"}, each as text or as messages.',
    "unclear_mark": "Say what the key means in the set's `marks`, or with --marks.",
    "unread_mark": "Repair turns it into weight: 0, or leaves the record out.",
    "missing_context": 'Put it in a message. Repair converts "system" and "functions".',
    "text_key": 'Give one of "text" or "content".',
    "blank_line": "mistral-finetune refuses blank lines. Our copies leave them out.",
    "byte_order_mark": "mistral-finetune refuses a byte-order mark. Our copies leave it out.",
    "not_jsonl": "mistral-finetune reads only plain JSONL. Repair writes such a copy.",
    "empty_file": "Fill the file, or remove it.",
    "too_long": "Shorten the conversation, or raise seq_len.",
    "truncated_untrained": "Shorten the conversation, or raise seq_len: it teaches nothing now.",
    "no_trained_tokens": "Give a trained message weight 1, or remove the conversation.",
    "system_not_first": "It still applies to the whole conversation. Move it, if that is meant.",
    "system_dropped": "Put its text in a user's message.",
    "starts_with_assistant": "Open with a user's message, as the model will see when it is used.",
    "repeated_role": "Merge the messages. They are trained on apart, but merged at inference.",
    "empty_content": "Fill the message. Repair drops conversations with empty turns.",
    "control_token_text": "It stays plain text. Remove it if a chat template was applied before.",
    "ignored_key": "Repair converts what it can. Put anything else that matters in a message.",
    "reasoning_omitted": "Use a model whose template writes reasoning, or put it in the text.",
    "reasoning_restored": "It is trained as the model writes it. The template would remove it.",
    "text_omitted": "Use another template, or give the text a message of its own.",
    "tools_omitted": "Describe the tools in the system prompt, or use another template.",
    "prompt_mismatch": "Look at the preview. A variable such as enable_thinking may mend it.",
    "tags_disagree": "The tags decide what is trained. Look at the preview.",
    "history_rewritten": "With history: split, each answer is trained as the model writes it.",
    "equal_answers": "It teaches nothing, so a project leaves it out.",
    "equal_within_seq_len": "Shorten the pair, or raise seq_len: it teaches nothing now.",
    "undeclared_tool": 'List the tool under "tools".',
    "arguments_not_json_object": "Write the arguments as a JSON object, in a string.",
    "result_id_mismatch": "Give each result the id of the call that it answers.",
    "duplicate_call_id": "Give each call an id of its own.",
    "duplicate": "Keep one copy, unless the repeat is meant as a weight.",
    "eval_overlap": "Remove it from one side, or the evaluation loss will flatter the model.",
}


@dataclass(frozen=True)
class Finding:
    line: int | None
    """The record's line, or None if the finding is about the whole file."""
    severity: Severity
    category: str | None
    """A fault's category: json, conversation, message, template or tokenization. Else None."""
    rule: str
    message: str


class FaultError(Exception):
    """A record breaks a rule. Only a record's first fault is reported."""

    def __init__(self, category: str, rule: str, message: str) -> None:
        super().__init__(message)
        self.category = category
        self.rule = rule


def quoted(value: object) -> str:
    """Return a user's value as printable text of at most 60 characters, for a message."""
    text = repr(value[:200] if isinstance(value, str) else value)
    return text if len(text) <= 60 else f"{text[:57]}..."

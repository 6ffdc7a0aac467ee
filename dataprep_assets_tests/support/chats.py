"""Conversations, and small models with chat templates, for the tests of instruct data."""

import json
import re

import pyarrow.parquet as pq
from tokenizers import Tokenizer

from dataprep_assets_tests.support.project import jsonl

CHATML = """\
{% for message in messages %}
{% if loop.first and tools %}<|im_start|>system
{{ tools | tojson }}<|im_end|>
{% endif %}
<|im_start|>{{ message.role }}
{{ message.content }}{% for call in message.tool_calls %}<call>{{ call.function | tojson }}\
{% endfor %}<|im_end|>
{% endfor %}
{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""
THINKING = CHATML.replace(
    "{{ message.content }}",
    "{% if loop.last and message.reasoning_content %}<think>{{ message.reasoning_content }}</think>"
    "{% endif %}{{ message.content }}",
)
"""Like Qwen3, this writes only the last answer's reasoning."""

_SCHEMA = {"type": "object", "properties": {"port": {"type": "string", "description": "A port"}}}
TOOLS = [
    {
        "type": "function",
        "function": {"name": "tide", "description": "Tides", "parameters": _SCHEMA},
    }
]


def user(text):
    return {"role": "user", "content": text}


def assistant(text, **more):
    return {"role": "assistant", "content": text, **more}


def calling(*ports, text=""):
    calls = [
        {
            "id": f"call0000{n}",
            "type": "function",
            "function": {"name": "tide", "arguments": {"port": port}},
        }
        for n, port in enumerate(ports)
    ]
    return assistant(text, tool_calls=calls)


def result(text, number=0):
    return {"role": "tool", "tool_call_id": f"call0000{number}", "name": "tide", "content": text}


def dialogue(*texts):
    return {"messages": [(user, assistant)[n % 2](text) for n, text in enumerate(texts)]}


def save_model(folder, tokenizer, template=CHATML, special=(), added=(), **config):
    """Write a model's folder: a copy of a tokenizer, with more tokens, and a template."""
    folder.mkdir(parents=True, exist_ok=True)
    copy = Tokenizer.from_str(tokenizer.to_str())
    copy.add_special_tokens(["<|im_start|>", "<|im_end|>", *special])
    copy.add_tokens(["<think>", "</think>", *added])
    copy.save(str(folder / "tokenizer.json"))
    named = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|im_end|>"}
    named |= {"pad_token": "<|endoftext|>", "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(named | config))
    return copy


def chat_set(project, records, template=CHATML, name="chat", **settings):
    """Give a project an instruct set with a model of its own, and return that one's tokenizer."""
    tokenizer = save_model(project.folder / "model", project.tokenizer, template)
    project.put(f"../{name}/a.jsonl", jsonl(records))
    own = {"files": name, "tokenizer": "model", "max_rejected": 1} | settings
    project.configure(instruct=project.settings.get("instruct", {}) | {name: own})
    return tokenizer


def table_of(project, kind="tokens", name="chat"):
    return pq.read_table(project.out / "instruct" / name / kind).to_pylist()


def findings_of(project, severity):
    rows = table_of(project, "faults")
    return [(row["line"], row["rule"]) for row in rows if row["severity"] == severity]


def trained_texts(decode, ids, labels):
    """Return each run of trained tokens as text."""
    flags = "".join("0" if label == -100 else "1" for label in labels)
    return [decode(ids[run.start() : run.end()]) for run in re.finditer("1+", flags)]

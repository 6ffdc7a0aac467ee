"""transformers' and TRL's own preparation of conversations. It runs in the trainers' environment.

Usage: python chat_peers.py transformers|trl MODEL TAGGED_TEMPLATE CHAT_JSONL
"""

import json
import sys
import tempfile
from pathlib import Path

from transformers import AutoTokenizer

SEQ_LEN = 4096


def records(path):
    for record in map(json.loads, Path(path).read_bytes().splitlines()):
        for call in (call for one in record["messages"] for call in one.get("tool_calls", ())):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
        yield {
            "messages": [{"content": ""} | one for one in record["messages"]],
            "tools": record.get("tools"),
        }


def loop(tokenizer, path):
    tokens = 0
    for record in records(path):
        options = {"tools": record["tools"], "return_assistant_tokens_mask": True}
        tokens += len(tokenizer.apply_chat_template(record["messages"], **options)["input_ids"])
    return tokens


def prepared_by_trl(tokenizer, path):
    """SFTTrainer tokenizes and packs when it is made, here with a process for each core."""
    from datasets import Dataset, Features, Json, List, Value
    from transformers import LlamaConfig, LlamaForCausalLM
    from trl import SFTConfig, SFTTrainer

    rows = [record | {"tools": json.dumps(record["tools"])} for record in records(path)]
    data = Dataset.from_list(rows, Features({"messages": List(Json()), "tools": Value("string")}))
    shape = {
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
    }
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), **shape))
    with tempfile.TemporaryDirectory() as folder:
        options = {"packing": True, "max_length": SEQ_LEN, "assistant_only_loss": True}
        options |= {"dataset_num_proc": 2, "use_cpu": True, "bf16": False, "report_to": []}
        trainer = SFTTrainer(model, SFTConfig(folder, **options), None, data, None, tokenizer)
    return sum(map(sum, trainer.train_dataset["seq_lengths"]))


if __name__ == "__main__":
    peer, model, template, path = sys.argv[1:]
    tokenizer = AutoTokenizer.from_pretrained(model)
    tokenizer.chat_template = Path(template).read_text()
    print({"transformers": loop, "trl": prepared_by_trl}[peer](tokenizer, path))

"""TRL's trainers on our output, as it is."""

import json
from itertools import accumulate, pairwise

import torch
from datasets import Features, Json, List, Value, load_dataset
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM
from trl import SFTConfig, SFTTrainer

from dataprep_assets_tests.support.chats import TOOLS, assistant, calling, chat_set, dialogue, user
from dataprep_assets_tests.support.cleaning import built, prose
from dataprep_assets_tests.support.project import jsonl


def tiny_model(project):
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(project.folder / "model")
    shape = {
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
    }
    LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), **shape)).save_pretrained(
        project.folder / "weights"
    )
    return LlamaForCausalLM.from_pretrained(project.folder / "weights"), tokenizer


def options(project):
    quiet = {
        "report_to": [],
        "save_strategy": "no",
        "disable_tqdm": True,
        "use_cpu": True,
        "bf16": False,
    }
    steps = {
        "max_steps": 12,
        "learning_rate": 5e-3,
        "per_device_train_batch_size": 2,
        "logging_steps": 1,
    }
    return {"output_dir": str(project.folder / "run"), **quiet, **steps}


def losses_of(trainer):
    trainer.train()
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


def loaded(project, kind, pattern, **more):
    cache = str(project.folder / "hf")
    return load_dataset(
        kind, data_files=str(project.out / pattern), split="train", cache_dir=cache, **more
    )


def test_sft_trainer_keeps_packed_samples_apart_and_learns(project):
    chat_set(project, [dialogue(f"Q{n}", prose(n, 1 + n % 2)) for n in range(40)])
    project.configure(dataset={"sources": ["chat"], "seq_len": 300, "packing": "best_fit"})
    built(project, "pretrain")
    rows, (model, tokenizer) = (
        loaded(project, "parquet", "datasets/pretrain/*/shard-*.parquet"),
        tiny_model(project),
    )
    config = SFTConfig(packing=False, max_length=None, padding_free=True, **options(project))
    trainer = SFTTrainer(model, config, train_dataset=rows, processing_class=tokenizer)
    batch = trainer.data_collator([trainer.train_dataset[0], trainer.train_dataset[1]])
    assert batch["labels"][0].tolist() == rows[0]["labels"] + rows[1]["labels"]
    with torch.no_grad():
        together = model(**batch, use_cache=False).logits[0]
        for start, end in pairwise(
            accumulate(rows[0]["seq_lengths"] + rows[1]["seq_lengths"], initial=0)
        ):
            alone = model(batch["input_ids"][:, start:end]).logits[0]
            torch.testing.assert_close(together[start:end], alone, atol=1e-5, rtol=0)
    losses = losses_of(trainer)
    assert losses[-1] < losses[0] - 0.5


def test_the_documented_call_loads_conversations_of_mixed_layouts(
    project, pytestconfig, monkeypatch
):
    chat_set(project, [dialogue("a", "b") | {"topic": "x"}])
    project.put(
        "../chat/b.jsonl", jsonl([{"tools": TOOLS, "messages": [user("Tide?"), calling("Brest")]}])
    )
    project.put("../chat/c.jsonl", jsonl([{"instruction": "c", "output": "d", "id": 7}]))
    built(project, "chat")
    page = (pytestconfig.rootpath / "docs/reference/instruct.md").read_text()
    monkeypatch.chdir(project.folder)
    exec(page.partition("```python\n")[2].partition("```")[0], found := {})
    assert [row["messages"][-1] for row in found["chats"]] == [
        assistant("b"),
        calling("Brest"),
        assistant("d"),
    ]
    assert json.loads(found["chats"][1]["tools"]) == TOOLS


def test_a_sets_own_pairs_load_with_the_arguments_of_each_file(project):
    def pair(arguments):
        call = {"type": "function", "function": {"name": "tide", "arguments": arguments}}
        chosen = {"role": "assistant", "tool_calls": [call]}
        return {"prompt": "Tide?", "chosen": [chosen], "rejected": "No."}

    given = [
        {"x": 1.5, "z": 1},
        {"y": "s"},
        {"x": 2},
        {"y": 7},
        {"x": 0.125, "y": "7"},
    ]
    chat_set(project, [{"prompt": "Q", "chosen": "A", "rejected": "B"}])
    project.put("../chat/b.jsonl", jsonl(map(pair, given[:2])))
    project.put("../chat/c.jsonl", jsonl(map(pair, given[2:])))
    built(project, "chat")
    columns = dict.fromkeys(["prompt", "chosen", "rejected"], List(Json()))
    features = Features(columns | {"tools": Value("string"), "chat_template_kwargs": Json()})
    rows = loaded(project, "json", "instruct/chat/pairs/*.jsonl", features=features)
    calls = [row["chosen"][0]["tool_calls"][0] for row in list(rows)[1:]]
    assert json.dumps([call["function"]["arguments"] for call in calls]) == json.dumps(given)

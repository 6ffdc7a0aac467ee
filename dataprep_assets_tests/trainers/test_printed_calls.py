"""The calls that a fine-tuning build prints. Each loss must be that of the samples alone."""

import json
import random
import textwrap
from functools import partial

import datasets
import pytest
import torch
import transformers
import trl
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig, MambaConfig

from dataprep_assets_tests.support.chats import CHATML, TOOLS, assistant, calling, dialogue, user
from dataprep_assets_tests.support.cleaning import built, prose
from dataprep_assets_tests.support.fine_tuning import rows_of, sft
from dataprep_assets_tests.support.project import jsonl

LONG = prose(0, 70)
"""Over the 1,024 tokens at which TRL's trainers cut by default."""


@pytest.fixture
def train(project, monkeypatch):
    """Builds, runs a printed call on a small model, and gives the first step's log."""
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", project.folder / "hf")
    # These fit the run to a CPU, and leave the weights as they are. None concerns the data.
    machine = {"output_dir": str(project.folder / "run"), "use_cpu": True, "bf16": False}
    machine |= {"max_steps": 1, "learning_rate": 0, "logging_steps": 1, "save_strategy": "no"}

    def run(model, trainer, config, **given):
        report = built(project)
        (plan,) = (plan for plan in report.finished if plan.step.name == "pretrain/shards")
        blocks = plan.step.outcome(plan).for_trainers.split("\nFor ")
        lines = [textwrap.dedent(block.partition("\n")[2]).splitlines() for block in blocks]
        code = [line for line in lines[0] if "Trainer(" not in line]
        (call,) = (line for own in lines for line in own if line.startswith(f"{trainer.__name__}("))
        made = []

        def noted(*arguments, **named):
            made.append(trainer(*arguments, **named))
            return made[0]

        names = {
            **vars(datasets),
            trainer.__name__: noted,
            config.__name__: partial(config, **machine),
        }
        names |= {
            "AutoTokenizer": AutoTokenizer,
            "DataCollatorForSeq2Seq": transformers.DataCollatorForSeq2Seq,
        }
        exec("\n".join([*code, call]), names | {"model": model} | given)
        return made[0].state.log_history[0], made[0]

    return run


def small_model(project, config=LlamaConfig, size=None):
    torch.manual_seed(0)
    shape = {"hidden_size": 32, "num_hidden_layers": 2, "initializer_range": 0.5}
    if config is LlamaConfig:
        shape |= {"intermediate_size": 64, "num_attention_heads": 2}
    size = size or len(AutoTokenizer.from_pretrained(project.folder / "model"))
    model = AutoModelForCausalLM.from_config(config(vocab_size=size, **shape))
    model.save_pretrained(project.folder / "weights")
    return AutoModelForCausalLM.from_pretrained(project.folder / "weights")


def alone(model, tokenizer, prompt, answer, tools=None):
    """The log-probability of each token of an answer, from transformers alone."""
    ids_of = partial(tokenizer.apply_chat_template, tools=tools, return_dict=False)
    start, ids = (
        len(ids_of(prompt, add_generation_prompt=True)),
        torch.tensor(ids_of(prompt + answer)),
    )
    with torch.no_grad():
        scores = model(ids[None]).logits[0, :-1].log_softmax(-1)
    return scores.gather(1, ids[1:, None])[start - 1 :, 0]


def mean_loss(project, model, exchanges):
    tokenizer = AutoTokenizer.from_pretrained(project.folder / "model")
    each = [alone(model, tokenizer, [user(q)], [assistant(a)]) for q, a in exchanges]
    return -torch.cat(each).mean().item()


SFT, PLAIN = (trl.SFTTrainer, trl.SFTConfig), (transformers.Trainer, transformers.TrainingArguments)


@pytest.mark.parametrize(
    ("trainer", "packing", "architecture"),
    [
        (SFT, "none", LlamaConfig),
        (PLAIN, "none", LlamaConfig),
        (PLAIN, "none", MambaConfig),
        (SFT, "best_fit", LlamaConfig),
    ],
)
def test_conversations(project, train, trainer, packing, architecture):
    exchanges = [(f"Q{n}", prose(n, 1 + n % 2)) for n in range(7)]
    exchanges.append(("Q", LONG if architecture is LlamaConfig else "A"))
    packed = {"packing": packing} if packing == "best_fit" else {}
    sft(project, [dialogue(*texts) for texts in exchanges], CHATML, seq_len=4096, **packed)
    model = small_model(project, architecture)
    expected = mean_loss(project, model, exchanges)
    assert train(model, *trainer)[0]["loss"] == pytest.approx(expected, abs=2e-4)
    longest = max(len(row["input_ids"]) for row in rows_of(project.dataset))
    assert longest > 1024 or architecture is MambaConfig


def test_sft_trainer_trains_under_its_own_default_length(project):
    built(sft(project, [dialogue("Q", LONG), dialogue("a", "b")], CHATML, seq_len=4096))
    rows = datasets.Dataset.from_list(rows_of(project.dataset))
    config = trl.SFTConfig(str(project.folder / "run"), use_cpu=True, bf16=False, max_steps=1)
    tokenizer = AutoTokenizer.from_pretrained(project.folder / "model")
    trainer = trl.SFTTrainer(small_model(project), config, None, rows, None, tokenizer)
    assert trainer.train().training_loss > 0


def test_a_base_model_grows_and_then_stops(project, train):
    sft(
        project,
        [dialogue("a", "b")],
        own={"tokenizer": "tokenizer.json", "chat_template": "chatml"},
    )
    model = small_model(project, size=project.tokenizer.get_vocab_size())
    log, trainer = train(model, *SFT)
    tokenizer = trainer.processing_class
    stop = tokenizer.convert_tokens_to_ids("<|im_end|>")
    assert log["loss"] > 0
    assert stop in rows_of(project.dataset)[0]["labels"]
    assert stop in torch.tensor(model.generation_config.eos_token_id).flatten()


def test_pairs(project, train):
    sides = [
        ([user(f"Q{n}")], [assistant(prose(n, 1))], [assistant("No.")], None) for n in range(6)
    ]
    sides.append(([user("Q")], [assistant(LONG)], [assistant("No.")], None))
    sides.append(([user("Tide?")], [calling(0.3)], [calling("Brest")], TOOLS))
    records = [
        dict(zip(("prompt", "chosen", "rejected", "tools"), own, strict=True)) for own in sides
    ]
    sft(project, records, CHATML, format="pairs", seq_len=4096, sequences_per_shard=3)
    model, tokenizer = small_model(project), AutoTokenizer.from_pretrained(project.folder / "model")
    expected = [
        sum(alone(model, tokenizer, own[0], own[side], own[3]).sum().item() for own in sides) / 8
        for side in (1, 2)
    ]
    log, _ = train(model, trl.DPOTrainer, trl.DPOConfig)
    assert [log["logps/chosen"], log["logps/rejected"]] == pytest.approx(expected, rel=1e-5)


def test_labelled_answers(project, train):
    answers = [LONG, *(prose(n, 1) for n in range(1, 8))]
    records = [dialogue("Q", text) | {"label": n % 2 == 0} for n, text in enumerate(answers)]
    sft(project, records, CHATML, format="labelled", seq_len=4096)
    model, tokenizer = small_model(project), AutoTokenizer.from_pretrained(project.folder / "model")
    each = [
        alone(model, tokenizer, [user("Q")], [assistant(text)]).sum().item() for text in answers
    ]
    log, _ = train(model, trl.KTOTrainer, trl.KTOConfig)
    expected = [sum(each[::2]) / 4, sum(each[1::2]) / 4]
    assert [log["logps/chosen"], log["logps/rejected"]] == pytest.approx(expected, rel=1e-5)


def test_prompts(project, train):
    template = "{% if brief %}Briefly.{% endif %}" + CHATML
    own = {"template_args": {"brief": True}}
    sft(
        project,
        [{"question": "2+2?", "answer": "4"}],
        template,
        own,
        format="prompts",
        fields="answer",
    )
    seen = []

    def reward(prompts, completions, answer, **columns):
        seen.extend(zip(prompts, answer, strict=True))
        return [float(len(own[0]["content"])) for own in completions]

    log, trainer = train(small_model(project), trl.GRPOTrainer, trl.GRPOConfig, reward=reward)
    assert seen == [([user("2+2?")], "4")] * 8
    prompt = trainer.processing_class.encode(
        "Briefly.<|im_start|>user\n2+2?<|im_end|>\n<|im_start|>assistant\n"
    )
    assert project.info()["sources"]["chat"]["tokens"] == len(prompt)
    assert log["num_tokens"] == 8 * (len(prompt) + log["completions/mean_length"])


def test_a_plain_load_gives_each_calls_own_arguments(project):
    chance = random.Random(0)
    given = [{"x": 1.5, "z": 1}, {"y": "s"}, {"x": 2, "y": None}, {"y": "2024-01-01"}, {"y": "7"}]
    given += [{"x": [n / 100 for n in range(-999, 999)]}]
    given += [{"x": [round(chance.uniform(-180, 180), 1 + n % 10) for n in range(2000)]}]

    def pair(arguments):
        call = {"type": "function", "function": {"name": "tide", "arguments": arguments}}
        return {"prompt": "Tide?", "chosen": [assistant("", tool_calls=[call])], "rejected": "No."}

    plain = {"prompt": "Q", "chosen": "A", "rejected": "B"}
    sft(project, [plain], CHATML, format="pairs", seq_len=99_999, sequences_per_shard=2)
    project.put("../chat/b.jsonl", jsonl(map(pair, given)))
    built(project)
    files, cache = str(project.dataset / "*/shard-*.parquet"), str(project.folder / "hf")
    rows = datasets.load_dataset("parquet", data_files=files, split="train", cache_dir=cache)
    first, *others = sorted(rows, key=lambda row: (row["file"], row["line"]))
    assert (first["prompt"], first["chosen"]) == ([user("Q")], [assistant("A")])
    loaded = [row["chosen"][0]["tool_calls"][0]["function"]["arguments"] for row in others]
    assert json.dumps(loaded) == json.dumps(given)

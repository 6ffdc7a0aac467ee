"""Hugging Face's Trainer on `TokenDataset`."""

import pytest
import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

from dataprep_assets.loader import TokenDataset
from dataprep_assets_tests.support.texts import documents


class Watched(TokenDataset):
    def __init__(self, shards):
        super().__init__(shards, sources=True)
        self.read = []

    def __getitems__(self, indices):
        self.read += indices
        return super().__getitems__(indices)


def trainer_for(dataset, folder):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=602, num_hidden_layers=2, **sizes))
    arguments = TrainingArguments(
        folder,
        per_device_train_batch_size=4,
        max_steps=20,
        save_steps=10,
        logging_steps=1,
        learning_rate=0.01,
        use_cpu=True,
        report_to="none",
        disable_tqdm=True,
    )
    return Trainer(model, arguments, train_dataset=dataset, eval_dataset=dataset)


@pytest.fixture
def packed(project):
    project.write("a.jsonl", [text[:40] for text in documents(300)])
    tokenizer = {"name": "tokenizer.json", "pad_token": "<|endoftext|>"}
    project.configure(dataset={"packing": "best_fit", "seq_len": 63}, tokenizer=tokenizer)
    project.build()
    return project


def test_the_trainer_learns_and_resumes_without_reading_what_it_skips(packed, tmp_path):
    whole, resumed = Watched(packed.dataset), Watched(packed.dataset)
    first = trainer_for(whole, tmp_path / "first")
    first.train()
    losses = [step["loss"] for step in first.state.log_history if "loss" in step]
    assert losses[-1] < losses[0] - 1
    second = trainer_for(resumed, tmp_path / "second")
    second.train(resume_from_checkpoint=tmp_path / "first/checkpoint-10")
    assert len(whole) > 84
    assert resumed.read == whole.read[40:]
    torch.testing.assert_close(second.model.state_dict(), first.model.state_dict())


def test_the_trainers_loss_is_that_of_each_document_alone(packed, tmp_path):
    trainer = trainer_for(TokenDataset(packed.dataset), tmp_path)
    trainer.train()
    rows, total, count = len(trainer.eval_dataset), 0, 0
    trainer.args.per_device_eval_batch_size = rows
    found = trainer.evaluate()["eval_loss"]
    with torch.no_grad():
        for text in packed.all_texts():
            ids = torch.tensor([packed.ids(text)])
            total += trainer.model(ids, labels=ids).loss.item() * (ids.numel() - 1)
            count += ids.numel() - 1
    assert found == pytest.approx(total / count, rel=1e-5)

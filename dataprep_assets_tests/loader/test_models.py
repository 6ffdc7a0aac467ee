"""What models make of the loader's batches."""

import json
import sys
from pathlib import Path

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from dataprep_assets.loader import TokenLoader
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.texts import documents

EXAMPLE = Path(__file__).parents[2] / "examples" / "train.py"


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
@pytest.mark.parametrize("family", ["llama", "gpt2"])
@pytest.mark.slow
def test_each_document_gets_the_logits_that_it_has_alone(project, family, attention):
    project.write("a.jsonl", [text[:25] for text in documents(20)])
    tokenizer = {"name": "tokenizer.json", "pad_token": "<|endoftext|>"}
    project.configure(dataset={"packing": "best_fit", "seq_len": 63}, tokenizer=tokenizer)
    project.build()
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 2}
    config = AutoConfig.for_model(family, vocab_size=602, use_cache=False, **sizes)
    model = AutoModelForCausalLM.from_config(config, attn_implementation=attention).eval()
    batch = next(iter(TokenLoader(project.dataset, project.info()["sequences"], masks=True)))
    logits, rows = model(**batch).logits, batch["input_ids"].tolist()
    for ids in map(project.ids, project.all_texts()):
        places = ((n, at) for n in range(len(rows)) for at in range(64))
        row, start = next((n, at) for n, at in places if rows[n][at : at + len(ids)] == ids)
        alone = model(torch.tensor([ids])).logits[0]
        torch.testing.assert_close(logits[row, start : start + len(ids)], alone)


@pytest.mark.slow
def test_the_example_gives_the_validation_loss_of_each_source(project):
    project.write("a.jsonl", [text[:30] for text in documents(40)])
    project.add_corpus("digits", digits := [f"{n} " * 6 for n in range(40)])
    chosen = {"sources": ["web", "digits"], "validation": 0.3, "packing": "best_fit"}
    project.configure(dataset=chosen)
    texts = project.add_dataset(
        "texts", format="documents", sources=chosen["sources"], validation=0.3
    )
    project.build()
    flags = ["run", "--vocabulary", "602", "--validation", str(project.dataset / "validation")]
    lines = project.run(str(EXAMPLE), str(project.dataset), *flags, program=sys.executable).stdout
    model = torch.nn.Sequential(torch.nn.Embedding(602, 8), torch.nn.Linear(8, 602))
    model.load_state_dict(torch.load(project.folder / "run/checkpoint.pt")["model"])
    losses = {"web": [], "digits": []}
    for text in (record["text"] for record in shards.records(texts / "validation")):
        ids = torch.tensor(project.ids(text))
        token_losses = torch.nn.functional.cross_entropy(model(ids[:-1]), ids[1:], reduction="none")
        losses["digits" if text in digits else "web"] += token_losses.tolist()
    expected = {name: sum(values) / len(values) for name, values in losses.items()}
    assert json.loads(lines.splitlines()[-1])["validation"] == pytest.approx(expected, rel=1e-5)

"""Entropy work on workers that do other work too, or that differ."""

from dataclasses import replace

import pytest
import torch

from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.entropy import scoring, training
from dataprep_assets.entropy.attention import _band_mask
from dataprep_assets.entropy.results import PreparedModel
from dataprep_assets_tests.entropy.test_scoring import GOLDEN


def test_a_process_that_has_scored_can_train():
    settings, texts, cpu = (
        training.TrainingSettings(32, 1, 2, 0),
        [b"some text " * 99],
        torch.device("cpu"),
    )
    first = training.train(settings, texts, cpu)
    _band_mask.cache_clear()
    scoring.Scorer.on(cpu, first.shape, first.weights).score(texts)
    assert training.train(settings, texts, cpu).digest() == first.digest()


@pytest.fixture
def steps(project, monkeypatch):
    """The model's and the entropies' steps, where the model was prepared as if on a GPU."""
    project.write("a.jsonl", ["some text"])
    monkeypatch.setattr(scoring, "default_precision", lambda device, shape: "bfloat16")
    monkeypatch.setattr(scoring.Scorer, "on", classmethod(in_float32(scoring.Scorer.on.__func__)))

    def prepared(**compute):
        entropies = {"web": {"model": str(GOLDEN / "hub"), "threshold": 1.5}}
        project.configure(entropies=entropies, compute=compute)
        named = {step.kind.name: step for step in project.graph().steps}
        files = [(file, TextRule()) for file in named["raw"].plan({}).listing.files]
        return replace(named["entropy_model"].preparation, files=files)._prepare(), named[
            "entropies"
        ]

    return prepared


def in_float32(on):
    return lambda cls, device, shape, weights, precision: on(cls, device, shape, weights, "float32")


class Finished:
    def __init__(self, model: PreparedModel):
        self.result = lambda kind: model


def test_a_cluster_that_may_have_cpus_scores_all_in_float32(steps):
    cluster = {"dask": "tcp://127.0.0.1:1"}
    mixed, step = steps(**cluster)
    only_gpus, _ = steps(**cluster, entropy_resources={"GPU": 1})
    assert (mixed.precision, only_gpus.precision) == ("float32", "bfloat16")
    # Version 0.2 recorded no precision, and may have mixed them under the key of float32.
    models = (mixed, only_gpus, replace(mixed, precision="auto"))
    keyed = [step.settings([Finished(model)])["precision"] for model in models]
    assert keyed == [None, "bfloat16", "float32"]

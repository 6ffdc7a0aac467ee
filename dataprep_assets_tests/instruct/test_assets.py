import json

import pyarrow.parquet as pq
import pytest

from dataprep_assets.engine.maintain.garbage import collect
from dataprep_assets_tests.support.dagster import Sensor, instance_of, materialized
from dataprep_assets_tests.support.project import jsonl, names


def chat(*answers):
    turns = (
        [{"role": "user", "content": "Q"}, {"role": "assistant", "content": a}] for a in answers
    )
    return jsonl({"messages": messages} for messages in turns)


@pytest.fixture
def published(project):
    (project.folder / "train.yaml").write_text(
        "data: {instruct_data: out/instruct/chat/conversations}\n"
        "model_id_or_path: open-mistral-7b\nrun_dir: run\n"
    )
    project.configure(
        instruct={"chat": {"files": "raw"}},
        finetunes={"tune": {"train_yaml": "train.yaml"}},
        sensors={"settle_seconds": 0},
    )
    project.settings |= {"corpora": {}, "datasets": {}}
    project.put("../dataprep.yaml", json.dumps(project.settings).encode())
    folder = project.out / "instruct/chat/conversations"
    return lambda: {path.name: path.read_bytes() for path in folder.iterdir()}


def planned_tokens(project):
    stats = json.loads((project.out / "finetunes/tune/train_stats.json").read_text())
    return stats["expected"]["data_tokens"]


@pytest.mark.slow
def test_the_sensor_keeps_the_set_and_its_plan_current(project, published):
    """Each of these conversations is <s> [INST] Q [/INST] A </s>."""
    project.put("a.jsonl", chat("A"))
    project.put("b.jsonl", chat("B", "C"))
    one_file = ["chat/raw a.jsonl", "chat/validated a.jsonl", "tune/train_plan"]
    with instance_of(project) as instance:
        sensor = Sensor(project, instance)
        assert len(materialized(sensor.step())) == 5
        assert planned_tokens(project) == 18
        for data, tokens in ((chat("A", "D"), 24), (chat("A"), 18)):
            project.put("a.jsonl", data)
            assert materialized(sensor.step()) == one_file
            assert (published()["a.jsonl"], planned_tokens(project)) == (data, tokens)
        (project.raw / "a.jsonl").touch()
        assert sensor.step() is None
        project.delete("b.jsonl")
        # The file that is left is recorded again, to carry the set's new totals.
        assert materialized(sensor.step()) == one_file
        assert (list(published()), planned_tokens(project)) == (["a.jsonl"], 6)
        assert len(list(project.out.glob("instruct/chat/*/*"))) == 3
        with (project.folder / "train.yaml").open("a") as config:
            config.write("max_steps: 5\n")
        assert materialized(sensor.step()) == ["tune/train_plan"]
        assert sensor.step() is None


def test_too_many_faults_fail_the_file_and_its_last_good_copy_stays(project, published):
    project.put("a.jsonl", chat("A"))
    project.build()
    project.put("a.jsonl", chat("B", ""))
    for _ in range(2):
        report = project.build()
        assert (names(report.failed), names(report.blocked)) == (
            ["chat/validated a.jsonl"],
            ["tune/train_plan"],
        )
    assert published() == {"a.jsonl": chat("A")}
    (fault,) = pq.read_table(project.out / "instruct/chat/faults/a.parquet").to_pylist()
    assert (fault["line"], fault["category"], fault["rule"]) == (
        2,
        "conversation",
        "content_xor_calls",
    )
    project.settings["instruct"]["chat"]["max_rejected"] = 0.5
    project.put("../dataprep.yaml", json.dumps(project.settings).encode())
    assert project.build().failed == []
    assert published() == {"a.jsonl": chat("B")}


def test_inputs_with_like_names_keep_their_own_output_also_after_gc(project, published):
    for name, answer in (("a.jsonl", "A"), ("a.json", "B"), ("a.json.jsonl", "C")):
        project.put(name, chat(answer))
    project.build()
    collect(project.graph(), None, dry_run=False)
    assert project.build().built == []
    (project.out / "instruct/chat/conversations/a.jsonl").unlink()
    assert names(project.build().built) == ["chat/validated a.jsonl"]
    assert sorted(published().values()) == [chat("A"), chat("B"), chat("C")]


def test_a_broken_training_configuration_fails_only_its_plan(project, published):
    project.put("a.jsonl", chat("A"))
    (project.folder / "train.yaml").write_text("data: {}\n")
    (failure,) = project.build().failed
    assert "model_id_or_path: is required" in failure.reason
    assert published() == {"a.jsonl": chat("A")}


def test_a_hugging_face_model_trains_on_the_parquet(project, published):
    import torch
    from transformers import MistralConfig, MistralForCausalLM

    project.put("a.jsonl", chat("The wren."))
    project.build()
    (row,) = pq.read_table(project.out / "instruct/chat/tokens").to_pylist()
    size = {
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_attention_heads": 1,
        "num_key_value_heads": 1,
    }
    model = MistralForCausalLM(MistralConfig(vocab_size=32768, num_hidden_layers=1, **size))
    ids = torch.tensor([row["input_ids"]])
    output = model(input_ids=ids, labels=torch.tensor([row["labels"]]))
    by_hand = torch.nn.functional.cross_entropy(output.logits[0, 3:-1], ids[0, 4:])
    assert output.loss.item() == pytest.approx(by_hand.item())


def test_an_edited_output_is_restored_and_a_renamed_sets_output_is_not_planned_on(
    project, published
):
    project.put("a.jsonl", chat("A"))
    project.build()
    (project.out / "instruct/chat/conversations/a.jsonl").write_text("junk")
    project.build()
    assert published() == {"a.jsonl": chat("A")}
    project.settings["instruct"] = {"talk": {"files": "raw"}}
    project.put("../dataprep.yaml", json.dumps(project.settings).encode())
    assert "no instruct set writes" in project.build().failed[0].reason

"""Instruct sets as a dataset's sources."""

import json
from collections import Counter
from itertools import islice

import pytest

from dataprep_assets.errors import SettingsError
from dataprep_assets.loader import TokenDataset, TokenLoader
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.chats import (
    CHATML,
    THINKING,
    assistant,
    chat_set,
    dialogue,
    table_of,
    user,
)
from dataprep_assets_tests.support.cleaning import built, prose
from dataprep_assets_tests.support.fine_tuning import (
    SEQ_LEN,
    card_of,
    left_out,
    lines_of,
    rows_of,
    samples_of,
    sft,
    sizes_in,
    talk,
)
from dataprep_assets_tests.support.project import jsonl, names


@pytest.fixture(params=["none", "best_fit"])
def packed(project, request):
    built(sft(project, map(talk, range(40)), packing=request.param))
    return project


def positions_of(row):
    return [at for size in sizes_in(row) for at in range(size)]


def test_each_row_of_the_table_is_packed_whole_and_once(packed):
    expected = [("chat", row["line"], row["input_ids"], row["labels"]) for row in table_of(packed)]
    assert len(expected) == 80
    assert sorted(samples_of(packed.dataset)) == sorted(expected)
    for row in rows_of(packed.dataset):
        if packed.info()["packing"] == "best_fit":
            assert row["position_ids"] == positions_of(row)
        assert len(row["input_ids"]) <= SEQ_LEN


def test_a_row_has_one_sample_unless_packing_is_asked_for(project):
    built(sft(project, map(talk, range(10))))
    rows = rows_of(project.dataset)
    assert [len(row["line"]) for row in rows] == [1] * 20
    assert list(rows[0]) == ["input_ids", "labels", "source", "file", "line"]


def test_trained_tokens_are_the_labels_of_each_source_on_each_side(project, call):
    sft(project, map(talk, range(40)), validation=0.3)
    chat_set(project, map(talk, range(100, 120)), THINKING, name="tools")
    project.configure(dataset={"sources": {"chat": 1, "tools": {"weight": 1, "max_epochs": 2}}})
    summary = call("build")[1]
    for folder in (project.dataset / "validation", project.dataset):
        trained = Counter()
        for source, _, _, labels in samples_of(folder):
            trained[source] += sum(label != -100 for label in labels)
        info = json.loads(shards.shard_paths(folder)[0].with_name("dataset.json").read_text())
        assert {name: own["trained_tokens"] for name, own in info["sources"].items()} == trained
        assert info["trained_tokens"] == trained.total()
    for count in trained.values():
        assert f" {count:,} " in summary
        assert f'"Trained tokens">{count:,}' in card_of(project.dataset)


def test_trace_and_the_card_show_the_mask(project, call, capsys):
    built(sft(project, [dialogue("Tide?", "Low <b>"), dialogue("Long?", prose(1, 99))], CHATML))
    (span,) = call("trace", "pretrain", "0")[2]
    assert span["masked"] == [
        {"text": "<|im_start|>user\nTide?<|im_end|>\n<|im_start|>assistant\n", "trained": False},
        {"text": "Low <b><|im_end|>\n", "trained": True},
    ]
    assert (
        "  | <|im_start|>assistant\n+ | Low <b><|im_end|>\n"
        in project.run("trace", "pretrain", "0").stdout
    )
    kept, _, left = card_of(project.dataset).partition("<h2>Samples that are left out</h2>")
    assert "<mark>Low &lt;b&gt;&lt;|im_end|&gt;\n</mark>" in kept
    assert all(text in left for text in ("Longer than seq_len, 400: 1", "chat/a.jsonl:2", "Long?"))


def test_an_empty_answer_is_counted_and_is_in_no_file_for_a_trainer(project):
    unweighted = {"messages": [user("a"), assistant("", weight=0), user("b"), assistant("c")]}
    records = [dialogue("a", " \n"), dialogue("a", "", "b", "c"), unweighted, dialogue("a", "b")]
    built(sft(project, records, CHATML))
    assert lines_of(project.dataset) == {3: 1, 4: 1}
    assert left_out(project, "empty_answer") == 2
    assert [row["line"] for row in table_of(project)] == [3, 4]
    assert len((project.out / "instruct/chat/conversations/a.jsonl").read_bytes().splitlines()) == 2


def test_the_tokenizer_folder_is_mended_and_goes_with_its_build(project, call):
    built(sft(project, map(talk, range(4))))
    file = shards.shard_paths(project.dataset)[0].parent / "tokenizer/tokenizer.json"
    sound = file.read_bytes()
    file.unlink()
    built(project)
    assert file.read_bytes() == sound
    file.write_bytes(sound.replace(b"im_end", b"im_and"))
    assert call("verify")[0] == 1
    built(project)
    assert file.read_bytes() == sound
    project.configure(dataset={"seed": 1})
    built(project)
    call("gc", "--keep", "1")
    assert not file.parent.parent.exists()


@pytest.mark.parametrize("format", ["parquet", "prompts"])
def test_a_dry_run_sizes_the_dataset(project, call, monkeypatch, format):
    records = [dialogue(f"Q{n}", prose(n, 1 + n % 3)) for n in range(2500)]
    sft(project, records, CHATML, format=format, sequences_per_shard=5000)
    estimate = call("build", "--dry-run")[2]["mixtures"]["pretrain"]["chat"]["selected"]
    assert not (project.out / "instruct").exists()
    built(project)
    real = project.info()["sources"]["chat"]
    assert estimate == {"documents": 2500, "tokens": pytest.approx(real["tokens"], rel=0.02)}
    assert (
        call("build", "--dry-run")[2]["mixtures"]["pretrain"]["chat"]["selected"]["tokens"]
        == real["tokens"]
    )


def test_a_sample_of_exactly_seq_len_fits_and_a_longer_one_is_counted(project):
    sft(project, [dialogue("a", "b"), dialogue("a", "b b b")], CHATML)
    built(project, "chat")
    project.configure(dataset={"seq_len": len(table_of(project)[0]["input_ids"])})
    built(project)
    assert lines_of(project.dataset) == {1: 1}
    assert left_out(project, "too_long") == 1


def test_what_trains_nothing_or_is_preference_data_is_counted(project):
    idle = {"messages": [user("a"), assistant("b", weight=0)]}
    built(sft(project, [idle, talk(1), {"prompt": "a", "chosen": "b", "rejected": "c"}, {"x": 1}]))
    assert lines_of(project.dataset) == {2: 2}
    assert left_out(project, "untrained") == 1
    assert project.info()["skipped"] == {"preference pair": 1}
    assert project.info()["accounts"]["rejected"] == 1


def test_the_rows_of_a_conversation_stay_on_one_side(project):
    built(sft(project, map(talk, range(40)), validation=0.4))
    training, held_out = lines_of(project.dataset), lines_of(project.dataset / "validation")
    assert not training.keys() & held_out.keys()
    assert training + held_out == dict.fromkeys(range(1, 41), 2)


@pytest.mark.parametrize(("dedup", "lines"), [("exact", [1, 3, 4]), ("near", [1, 4])])
def test_dedup_takes_whole_conversations(project, dedup, lines):
    def about(text, question="Q"):
        return {
            "messages": [user(question), assistant("A", thinking="x"), user(text), assistant("B")]
        }

    records = [
        about(prose(1, 20)),
        about(prose(1, 20)),
        about(prose(1, 20).upper()),
        about(prose(2, 20)),
    ]
    built(sft(project, records, dedup=dedup, seq_len=2000))
    assert lines_of(project.dataset) == dict.fromkeys(lines, 2)


def test_decontamination_drops_every_row_of_a_conversation(project, call):
    project.put("../eval.jsonl", jsonl([{"text": prose(5, 3)}]))
    built(sft(project, map(talk, range(1, 9)), decontaminate="eval.jsonl"))
    assert sorted(lines_of(project.dataset)) == [1, 2, 3, 4, 6, 7, 8]
    assert call("verify")[0] == 0


def test_weights_and_epochs(project):
    sft(project, map(talk, range(40)))
    chat_set(project, map(talk, range(100, 110)), THINKING, name="tools")
    sources = {"chat": 1, "tools": {"weight": 1, "max_epochs": 2}}
    project.configure(dataset={"sources": sources})
    built(project)
    tokens = Counter()
    for source, _, ids, _ in samples_of(project.dataset):
        tokens[source] += len(ids)
    assert tokens["tools"] == 2 * sum(len(r["input_ids"]) for r in table_of(project, name="tools"))
    assert 0 <= tokens["chat"] - tokens["tools"] < SEQ_LEN


def test_a_new_seq_len_renders_nothing_again(packed):
    packed.configure(dataset={"seq_len": 500})
    assert names(built(packed).built) == ["pretrain/mixture", "pretrain/shards"]


def test_the_date_is_in_the_builds_id(packed):
    before = packed.info()["build"]
    packed.settings["instruct"]["chat"]["date"] = "2030-01-01"
    packed.configure()
    built(packed)
    assert packed.info()["build"] != before
    assert packed.info()["templates"]["chat"]["date"] == "2030-01-01"


def test_the_loaders_give_the_rows_padded(packed):
    dataset, pad = (
        TokenDataset(packed.dataset, sources=True),
        packed.tokenizer.token_to_id("<|endoftext|>"),
    )
    for number, row in enumerate(rows_of(packed.dataset)):
        got, size = (
            {name: tensor.tolist() for name, tensor in dataset[number].items()},
            len(row["labels"]),
        )
        assert got["input_ids"] == row["input_ids"] + [pad] * (SEQ_LEN + 1 - size)
        assert got["labels"] == row["labels"] + [-100] * (SEQ_LEN + 1 - size)
        assert got["position_ids"][: size + 1] == [*positions_of(row), 0]
        assert got["source_ids"][size - 1 : size + 1] == [0, -1]


def test_the_loader_resumes_exactly(packed):
    whole = [batch["labels"].tolist() for batch in TokenLoader(packed.dataset, 2, masks=True)]
    first, second = (TokenLoader(packed.dataset, 2, masks=True) for _ in range(2))
    list(islice(first, 3))
    second.load_state_dict(first.state_dict())
    assert [batch["labels"].tolist() for batch in second] == whole[3:]


def test_the_loader_refuses_to_go_without_masks(packed):
    with pytest.raises(ValueError, match="masks=True"):
        TokenLoader(packed.dataset)


def test_trace_both_ways_after_gc(packed, call):
    packed.put("../chat/a.jsonl", jsonl([talk(99)]))
    call("gc")
    spans = call("trace", "pretrain", "0")[2]
    assert [span["line"] for span in spans] == rows_of(packed.dataset)[0]["line"]
    traced = call("trace", "pretrain", "--document", "n7")[2]
    assert [(span["line"], span["text"][:19]) for span in traced] == [
        (8, "<|im_start|>user\nQ7")
    ] * 2


@pytest.mark.parametrize("suffix", ["parquet", "bin"])
def test_verify_finds_damage_and_a_build_mends_it(packed, call, suffix):
    file = shards.shard_paths(packed.dataset)[0].with_suffix(f".{suffix}")
    sound = file.read_bytes()
    assert call("verify")[0] == 0
    file.write_bytes(sound[:50] + bytes([sound[50] ^ 1]) + sound[51:])
    assert call("verify")[0] == 1
    built(packed)
    assert file.read_bytes() == sound


def test_the_commands_take_such_a_project(packed, call):
    for command in (["build"], ["status"], ["build", "--dry-run"]):
        assert call(*command)[0] == 0
    card = shards.shard_paths(packed.dataset)[0].with_name("report.html").read_text()
    assert "Further rows of conversations" in card


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"sources": ["chat", "other"]}, "chat and other have different tokenizers"),
        ({"sources": ["chat", "web"]}, '"chat" is an instruct set and "web" is a corpus'),
        (
            {"sources": ["chat"], "format": "npy"},
            "format: this dataset of instruct sets takes parquet",
        ),
        ({"sources": ["chat", "third"]}, "chat and third have different chat templates"),
        ({"sources": ["chat"], "format": "pairs", "packing": "best_fit"}, "takes none"),
        ({"dedup": "prompt"}, "prompt is for instruct sets"),
        ({"packing": "none"}, "none is for instruct sets"),
        ({"format": "parquet"}, "parquet is for instruct sets"),
    ],
)
def test_settings_that_do_not_fit(project, change, problem):
    project.fill()
    chat_set(project, [talk(1)])
    chat_set(project, [talk(2)], name="other", tokenizer="mistral-v3")
    project.put("../other.jinja", THINKING.encode())
    chat_set(project, [talk(2)], name="third", chat_template="other.jinja")
    project.configure(dataset=change)
    with pytest.raises(SettingsError, match=problem):
        project.build()


@pytest.mark.slow
def test_a_mistral_set_is_packed_on_s3(project, s3):
    sft(project, [dialogue("a", "b"), dialogue("c", "d")], packing="best_fit")
    project.settings["instruct"]["chat"]["tokenizer"] = "mistral-v3"
    project.configure(output="s3://bucket/out")
    project.run("build")
    (batch,) = TokenLoader("s3://bucket/out/datasets/pretrain", masks=True)
    assert (batch["labels"] != -100).sum() == 4

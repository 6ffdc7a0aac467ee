"""The texts and the names of documents, as the card, the UI, `trace` and `find` show them."""

import pytest

from dataprep_assets import tables
from dataprep_assets.orchestration.recording.metadata import metadata
from dataprep_assets_tests.support.cards import card_file, texts_in
from dataprep_assets_tests.support.chats import CHATML, dialogue
from dataprep_assets_tests.support.cleaning import built, prose
from dataprep_assets_tests.support.fine_tuning import sft
from dataprep_assets_tests.support.project import jsonl

NAME = "news [2024], part 1.jsonl"


def in_the_ui(project, name):
    (task,) = (task for task in project.survey() if task.step.name == name)
    return {label: own.value for label, own in metadata(task.step.metadata(task)).items()}


def test_control_characters_are_spelled_out(project):
    project.write("a\u202e.jsonl", ["one\x1b[31m\ttwo\u202ethree\r\nfour"])
    project.configure(dataset={"seq_len": 99, "last_sequence": "pad"})
    built(project)
    card = card_file(project.dataset).read_bytes().decode()
    assert "one\\x1b[31m\ttwo\\u202ethree\nfour" in card
    previews = (
        in_the_ui(project, "pretrain/shards")["first sequence"],
        in_the_ui(project, "web/tokens")["first document"],
    )
    for shown in (card, *previews):
        assert "two\\u202ethree" in shown
        assert not {"\x1b", "\u202e", "\r"} & set(shown)


@pytest.mark.parametrize("format", ["json", "megatron"])
def test_the_uis_sample_is_wrapped_with_each_document_under_its_name(project, format):
    project.write("a.jsonl", texts := [prose(1, 3), prose(2, 3)])
    project.configure(dataset={"seq_len": 999, "last_sequence": "pad", "format": format})
    built(project)
    shown = in_the_ui(project, "pretrain/shards")
    assert max(map(len, shown["first sequence"].splitlines())) <= 40
    _, *documents = shown["first sequence"].removesuffix("```").split("── web/a.jsonl:")
    bodies = {int(own[0]): " ".join(own.partition("\n")[2].split()) for own in documents}
    assert bodies == {n: f"{text}<|endoftext|>" for n, text in enumerate(texts, 1)}
    assert f'TokenLoader("{project.dataset}/' in shown["for the trainer"]


def test_the_uis_sample_of_a_fine_tuning_set_has_its_mask(project):
    built(sft(project, [dialogue("Tide?", "Low.")], CHATML))
    lines = in_the_ui(project, "pretrain/shards")["first sequence (+ is trained)"].splitlines()
    assert lines[-4:-1] == ["  Tide?<|im_end|>", "  <|im_start|>assistant", "+ Low.<|im_end|>"]


def test_a_file_has_its_real_name_everywhere(project, call):
    texts = [prose(1), prose(2), prose(2), "Short.", prose(3)]
    project.put(NAME, jsonl({"text": text} for text in texts) + b"broken\n")
    project.put("../evals.jsonl", jsonl([{"text": prose(3)}]))
    corpus = {"clean": {"gopher_quality": {"min_stop_words": False}}, "max_rejected": 0.5}
    project.configure(corpus, {"dedup": "near", "decontaminate": "evals.jsonl"})
    built(project)
    spans = call("trace", "pretrain", "--document", f"web/{NAME}:2")[2]
    assert {(span["file"], span["line"]) for span in spans} == {(NAME, 2)}
    for spelling in (NAME, "web/news %5B2024%5D%2C part 1.jsonl"):
        assert call("trace", "pretrain", "--document", f"{spelling}:2")[2] == spans
    assert f"kept is web/{NAME}:2." in call("trace", "pretrain", "--document", f"{NAME}:3")[1]
    assert [hit["file"] for hit in call("find", prose(1)[:80])[2]] == [NAME]
    assert set(texts_in(project.dataset, r"web/(news.*?jsonl)")) == {NAME}
    table = tables.documents(project.folder, "web", "pretrain", files=NAME)
    assert (set(table["file"]), table["kept_file"].dropna().tolist()) == ({NAME}, [NAME])


def test_a_real_name_comes_before_another_files_partition_key(project, call):
    long = "n" * 220 + ".jsonl"
    names = {"a,b.jsonl": prose(1), "a%2Cb.jsonl": prose(2), long: prose(3)}
    for name, text in names.items():
        project.write(name, [text])
    project.configure(dataset={"seq_len": 1999, "last_sequence": "pad"})
    built(project)
    for name, text in names.items():
        (span,) = call("trace", "pretrain", "--document", f"{name}:1")[2]
        assert span["text"].startswith(text)
        assert call("trace", "pretrain", "--document", f"{span['file']}:1")[2] == [span]


@pytest.mark.parametrize("format", ["json", "documents"])
def test_a_bundled_files_name_is_not_unescaped(project, format):
    project.put("a%20b.txt", prose(1).encode())
    project.configure({"read_as": "text"}, {"format": format})
    built(project)
    assert set(texts_in(project.dataset, r"web/(a.*?txt)")) == {"a%20b.txt"}

"""No answer is trained that its record marks as bad or switched off, or that lacks its context."""

import json
from pathlib import Path

import pytest

from dataprep_assets_tests.support.chats import assistant, dialogue, findings_of, table_of, user
from dataprep_assets_tests.support.project import jsonl

GOOD = dialogue("2+2?", "Four.")


def bad(**keys):
    return dialogue("2+2?", "WRONG") | keys


def bad_answer(**keys):
    return {"messages": [user("2+2?"), assistant("WRONG", **keys)]}


def labels(project):
    lines = (project.out / "instruct/chat/labelled/a.jsonl").read_text().splitlines()
    return [(row["completion"][0]["content"], row["label"]) for row in map(json.loads, lines)]


def test_zero_and_one_are_verdicts_where_trainers_write_them(trained, project):
    records = [
        {"prompt": "2+2?", "completion": answer, key: value}
        for key in ("label", "kto_tag")
        for answer, value in (("WRONG", 0), ("Four.", 1), ("WRONG", "0"), ("Four.", 1.0))
    ]
    assert trained(*records, bad(kto_tag=0)) == {}
    assert labels(project) == [("WRONG", False), ("Four.", True)] * 4 + [("WRONG", False)]


def test_a_switched_off_record_is_in_no_output_and_is_counted(trained, project):
    off = [{"train": False}, {"weight": 0}, {"masked": True}, {"loss": "no"}, {"trainable": "0"}]
    pair = {"prompt": "2+2?", "chosen": "WRONG", "rejected": "Five.", "train": False}
    on = GOOD | {"train": True, "weight": 1.0, "loss": 1.83, "label": "maths", "skip": False}
    assert trained(*(bad(**keys) for keys in off), pair, on) == {7: "Four."}
    published = b"".join(file.read_bytes() for file in project.out.glob("instruct/**/*.jsonl"))
    assert b"WRONG" not in published
    assert findings_of(project, "repair") == [(line, "switched_off") for line in range(1, 7)]
    project.configure(dataset={"sources": ["chat"], "seq_len": 63})
    assert project.build("pretrain").failed == []
    assert project.info()["skipped"] == {"switched-off record": 6}


UNCLEAR = {
    "label": [bad(label="bad"), bad(label=-1), bad(label=0), bad(label=[True, False])],
    "weight": [bad(weight=0.5)],
    "is_correct": [bad(is_correct=False)],
    "skip": [bad(skip=True)],
    **{key: [bad(**{key: False})] for key in ("isChosen", "tests_passed", "use_for_training")},
    **{key: [bad(**{key: 0})] for key in ("Label", "sample_weight", "reward")},
    "labels": [bad(labels=[True, False])],
    "verdict": [bad(verdict="thumbs_down")],
    "messages.calculate_loss": [bad_answer(calculate_loss=False)],
    "messages.no_loss": [bad_answer(no_loss=True)],
    "Image_1": [bad(Image_1="car.jpg")],
    "image": [dialogue("<image>\nWhat is it?", "WRONG")],
    "input": [bad(input="WRONG")],
    "messages.train_detail": [bad_answer(train_detail=[{"end_offset": 3, "train": False}])],
    "messages.label": [bad_answer(label=False)],
    "messages.mask": [bad_answer(mask=True)],
    "images": [bad(images=["car.jpg"])],
    "audio_path": [bad(audio_path="a.wav")],
    "messages.image": [{"messages": [user("2+2?") | {"image": "a.png"}, assistant("WRONG")]}],
    "context": [{"prompt": "Who?", "completion": "WRONG", "context": "A long passage."}],
    "history": [bad(history=[["Add one to each answer.", "Yes."]])],
}


def test_an_unclear_mark_is_a_fault_whose_setting_decides_it(trained, project):
    records = [record for group in UNCLEAR.values() for record in group]
    assert trained(*records) == {}
    keys = [key for key, group in UNCLEAR.items() for _ in group]
    messages = [row["message"] for row in table_of(project, "faults") if row["severity"] == "fault"]
    for key, message in zip(keys, messages, strict=True):
        assert f"marks: {{{key}: ignore}}" in message
    texts = trained(*records, marks=dict.fromkeys(UNCLEAR, "ignore"))
    assert list(texts.values()) == ["WRONG"] * len(records)


def test_any_key_can_be_named_as_the_verdict(trained, project):
    records = [bad(grade=-1), GOOD | {"grade": "good"}, bad(grade="Bad"), bad(grade=3), GOOD]
    assert trained(*records, marks={"grade": "verdict"}) == {5: "Four."}
    assert labels(project) == [("WRONG", False), ("Four.", True), ("WRONG", False)]
    assert findings_of(project, "fault") == [(4, "unclear_mark")]


def test_keys_that_say_nothing_against_an_answer_are_no_fault(trained):
    keys = {"reward": -2.5, "rating": 0, "labels": [-100, 5], "is_valid": True, "verified": False}
    asked = user("What does <image> do in SVG?") | {"calculate_loss": False}
    turns = {"messages": [asked, assistant("It embeds.", calculate_loss=True)]}
    assert trained(turns | keys) == {1: "It embeds."}


def test_a_label_can_be_a_class(trained):
    record = {"prompt": "Is it dull?", "completion": "No.", "label": False}
    assert trained(record, marks={"label": "ignore"}) == {1: "No."}


def test_a_column_that_the_messages_repeat_is_not_missed(trained):
    record = dialogue("Sum up.\n\nA long  passage.", "Short.") | {"input": "A long passage."}
    assert trained(record) == {1: "Short."}


def test_a_system_prompt_beside_the_messages_is_used(trained, project):
    trained(GOOD | {"system": "Be brief."})
    beside = table_of(project)[0]["input_ids"]
    trained({"messages": [{"role": "system", "content": "Be brief."}, *GOOD["messages"]]})
    assert beside == table_of(project)[0]["input_ids"]


def test_a_loss_flag_on_a_chunk_is_a_fault(trained, project):
    trained(
        {"messages": [user("Q"), assistant([{"type": "text", "text": "A", "weight": 0}])]}, GOOD
    )
    assert findings_of(project, "fault") == [(1, "field_type")]


@pytest.mark.parametrize(("flags", "status"), [([], 1), (["--marks", '{"label": "ignore"}'], 0)])
def test_validate_takes_the_marks(call, flags, status):
    Path("a.jsonl").write_bytes(jsonl([GOOD | {"label": 2}]))
    assert call("validate", "a.jsonl", *flags)[0] == status

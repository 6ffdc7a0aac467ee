"""No held-out text or prompt is in training."""

import pyarrow.parquet as pq
import pytest
import xxhash

from dataprep_assets_tests.support.cleaning import built, prose, texts_written
from dataprep_assets_tests.support.project import jsonl


def sides(project):
    return texts_written(project), texts_written(project, project.dataset / "validation")


@pytest.mark.parametrize("dedup", ["none", "exact"])
def test_texts_that_differ_in_white_space_lie_on_one_side(project, dedup):
    texts = [prose(n, 2) for n in range(80)]
    changes = [lambda t: f"{t}\n", lambda t: t.replace(" ", "\r\n", 1), lambda t: f"\u3000{t}"]
    project.write("a.jsonl", texts)
    project.write("b.jsonl", [changes[n % 3](text) for n, text in enumerate(texts)])
    project.configure(dataset={"format": "documents", "validation": 0.3, "dedup": dedup})
    built(project)
    training, held_out = ({" ".join(text.split()) for text in side} for side in sides(project))
    assert training
    assert training == set(texts) - held_out
    assert sum(map(len, sides(project))) == 160


def test_a_text_without_such_a_variant_is_split_by_its_exact_hash(project):
    project.write("a.jsonl", texts := [f"{prose(n, 1)}\n\n{prose(n, 2)}" for n in range(80)])
    project.configure(dataset={"format": "documents", "validation": 0.5})
    built(project)
    assert sides(project)[1] == [t for t in texts if xxhash.xxh3_128_digest(t.encode())[-1] < 128]


def test_datasets_of_different_corpora_agree_on_a_text_with_a_final_newline(project):
    project.write("a.jsonl", texts := [prose(n, 2) for n in range(60)])
    project.add_corpus("books", [f"{text}\r\n" for text in texts])
    project.configure(dataset={"format": "documents", "validation": 0.3})
    other = project.add_dataset("other", sources=["books"], format="documents", validation=0.3)
    built(project)
    assert [text.strip() for text in texts_written(project, other)] == sides(project)[0]


def test_conversations_with_one_first_prompt_lie_on_one_side(project):
    def talk(prompt, variant):
        turns = [("system", f"Be {variant}."), ("user", f"Why {prompt}?" + " " * variant)]
        turns += [("assistant", f"Because {variant}."), ("user", "And?"), ("assistant", "No more.")]
        return {"messages": [{"role": role, "content": content} for role, content in turns]}

    project.put("../chat.jsonl", jsonl(talk(n, variant) for n in range(40) for variant in range(3)))
    dataset = {"sources": ["chat"], "validation": 0.4, "seq_len": 100}
    project.configure(
        corpora={}, instruct={"chat": {"files": "chat.jsonl"}}, datasets={"sft": dataset}
    )
    built(project)
    (file,) = (project.out / "datasets/sft").glob("*/verdicts.parquet")
    reasons = pq.read_table(file)["left_out"].to_pylist()
    assert reasons[::3] == reasons[1::3] == reasons[2::3]
    assert set(reasons) == {None, "validation"}

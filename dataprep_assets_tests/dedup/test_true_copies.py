"""Near-dedup drops a document only for a kept, earlier one that holds most of it."""

import random
import re
from functools import partial

import pyarrow.parquet as pq
import pytest

from dataprep_assets import tables
from dataprep_assets.compute.exchange import Limits
from dataprep_assets.compute.rows import Workspace
from dataprep_assets.mixture import step
from dataprep_assets_tests.support.cleaning import built, texts_written
from dataprep_assets_tests.support.project import jsonl, names


@pytest.fixture(autouse=True)
def near(project):
    project.configure(dataset={"dedup": "near", "format": "documents"})


def words(rng, count):
    return [f"w{rng.randrange(10**6)}" for _ in range(count)]


def grams(text):
    terms = re.findall(r"\w+", text.lower())
    return {tuple(terms[at : at + 5]) for at in range(len(terms) - 4)}


def family(seed):
    """Return sliding windows, edited copies, excerpts and pages on one template."""
    rng = random.Random(seed)
    long, template = words(rng, 700), words(rng, 60)
    texts = [long[at : at + 200] for at in range(0, 500, 6)]
    texts += [template + words(rng, 40) for _ in range(60)]
    for _ in range(120):
        copy = list(rng.choice(texts))
        for _ in range(rng.randrange(6)):
            copy[rng.randrange(len(copy))] = "edit"
        texts.append(copy[rng.choice([0, 0, 9]) :])
    texts = texts if seed % 2 else rng.sample(texts, len(texts))
    return [" ".join(text) for text in texts]


def verdicts(project):
    return tables.documents(project.folder, "web", "pretrain")


@pytest.mark.parametrize("seed", [0, 1])
def test_the_verdicts_hold_against_a_comparison_of_all_pairs(project, seed):
    project.write("a.jsonl", texts := family(seed))
    built(project)
    table, sets = verdicts(project), list(map(grams, texts))
    kept = [n for n in range(len(texts)) if table["left_out"].isna()[n]]
    for n in sorted(set(range(len(texts))) - set(kept)):
        copy = int(table["kept_line"][n]) - 1
        assert copy in kept
        assert copy < n
        assert table["overlap"][n] == pytest.approx(len(sets[n] & sets[copy]) / len(sets[n]))
        assert table["overlap"][n] >= 0.8
    jaccards = [
        len(sets[a] & sets[b]) / len(sets[a] | sets[b]) for a in kept for b in kept if a < b
    ]
    assert sum(jaccard >= 0.85 for jaccard in jaccards) <= 2
    sizes = [1 + (table["kept_line"] == n + 1).sum() for n in kept]
    assert list(table["cluster_size"][kept]) == sizes


def test_neither_small_parts_nor_a_later_file_change_a_verdict(project, monkeypatch):
    texts = family(3)
    project.write("a.jsonl", texts[:120])
    built(project)
    columns = ["left_out", "kept_line", "overlap"]
    before = verdicts(project)[columns]
    project.write("b.jsonl", texts[120:])
    monkeypatch.setattr(step, "Workspace", partial(Workspace, task_rows=50, limits=Limits(4000, 8)))
    built(project)
    assert verdicts(project)[columns][:120].equals(before)


def test_problems_that_differ_in_their_numbers_all_stay(project):
    problem = "A boat has {} crates and takes on {} more. How many has it now? It has {} crates."
    project.write("a.jsonl", texts := [problem.format(n, 2 * n, 3 * n) for n in range(1, 200)])
    built(project)
    assert texts_written(project) == texts


@pytest.mark.parametrize(("first", "count"), [(0x4E00, 2000), (0x0E01, 40)], ids=["Han", "Thai"])
def test_a_script_without_spaces_has_its_copies_found(project, first, count):
    rng = random.Random(0)
    texts = ["".join(chr(first + rng.randrange(count)) for _ in range(600)) for _ in range(30)]
    project.write("a.jsonl", texts + [text[:300] + text[301:] for text in texts])
    built(project)
    assert texts_written(project) == texts


def test_another_overlap_hashes_nothing(project):
    text = words(random.Random(0), 200)
    project.write("a.jsonl", [" ".join(text), " ".join([*text, "a", "b", "c"])])
    built(project)
    assert verdicts(project)["overlap"][1] == 196 / 199
    project.configure(dataset={"dedup": {"min_overlap": 0.99}})
    assert names(built(project).built) == ["pretrain/mixture", "pretrain/shards"]
    assert len(texts_written(project)) == 2


def test_damaged_shingles_are_made_again(project):
    text = " ".join(words(random.Random(0), 200))
    project.write("a.jsonl", [text, f"{text} more"])
    built(project)
    (file,) = (project.out / "cache/minhash").glob("*.shingles")
    file.write_bytes(bytes(file.stat().st_size))
    project.configure(dataset={"dedup": {"min_overlap": 0.9}})
    built(project)
    assert texts_written(project) == [text]


def test_the_card_shows_the_weakest_match_first_and_where_it_differs(project):
    rng = random.Random(0)
    strong, weak = (" ".join(words(rng, 300)) for _ in range(2))
    project.write("a.jsonl", [strong, f"{strong} x", f"{strong} y", weak, f"{weak} <b> e n d"])
    project.configure(dataset={"keep": {"documents": 1}})
    built(project)
    (card,) = (file.read_text() for file in project.dataset.glob("*/report.html"))
    assert re.findall(r"(\d) documents like web/a.jsonl:(\d)", card) == [("2", "4"), ("3", "1")]
    assert f"web/a.jsonl:5 · overlap {296 / 300:.3f}" in card
    assert "<ins>&lt;b&gt; e n d</ins>" in card
    assert card.count("Kept by dedup, then left out") == 1


def chat(*contents, system=None):
    turns = [{"role": ("user", "assistant")[n % 2], "content": c} for n, c in enumerate(contents)]
    return {"messages": [{"role": "system", "content": system}] * bool(system) + turns}


def calling(name, number):
    call = {"id": "abcdefghi", "function": {"name": name, "arguments": f'{{"n": {number}}}'}}
    return {
        "messages": [
            {"role": "user", "content": "Go."},
            {"role": "assistant", "tool_calls": [call]},
        ]
    }


def test_conversations_are_copies_only_if_their_prompts_and_their_answers_are(project):
    rng = random.Random(0)
    passage, example, answer, other = (" ".join(words(rng, 150)) for _ in range(4))
    records = [
        *(chat(f"{passage} When did it {verb}?", "In May.") for verb in ("open", "close")),
        *(chat(passage, example, f"What is {n} + 2?", str(n + 2)) for n in (1, 2)),
        *(chat(f"Why {verb}?", answer, system=passage) for verb in ("wait", "go")),
        *(chat(example, reply) for reply in (answer, other)),
        *(chat(f"{passage} {ask}", other) for ask in ("When did it sink?", "Who built it?")),
        *(chat(f"Solve for x in x {sign} 3 = 0 now", f"So it is x = {sign}3") for sign in "+-"),
        *(calling(name, n) for name, n in (("moor", 1), ("sink", 1), ("moor", 2))),
        chat(f"{example} Thanks.", f"{answer} Done.", system="Be brief."),
        chat(f"{passage.upper()} When did it open?", "in may."),
    ]
    project.put("../chat.jsonl", jsonl(records))
    dataset = {"sources": ["chat"], "dedup": "near", "seq_len": 8000}
    project.configure(
        corpora={}, instruct={"chat": {"files": "chat.jsonl"}}, datasets={"sft": dataset}
    )
    built(project)
    (file,) = (project.out / "datasets/sft").glob("*/verdicts.parquet")
    assert pq.read_table(file)["kept_document"].to_pylist() == [None] * 15 + [6, 0]

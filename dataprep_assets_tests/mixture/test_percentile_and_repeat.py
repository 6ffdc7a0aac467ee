"""`percentile` and `repeat`, against pandas on the same table."""

import random
from collections import Counter
from functools import partial

import pytest

from dataprep_assets import tables
from dataprep_assets.compute.exchange import Limits
from dataprep_assets.compute.rows import Workspace
from dataprep_assets.errors import SettingsError
from dataprep_assets.mixture import step
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.cleaning import built, prose, texts_written, written
from dataprep_assets_tests.support.mixtures import published
from dataprep_assets_tests.support.project import jsonl, names


def fill(project, scores, files=2):
    """Write a document for each score. Document n has the id n."""
    rows = [{"id": str(n), "text": f"Text number {n}.", "q": q} for n, q in enumerate(scores)]
    for file in range(files):
        project.put(f"{file}.jsonl", jsonl(rows[file::files]))


def copies(project, dataset=None, **settings):
    project.configure(dataset={"format": "documents", **settings})
    built(project)
    return Counter(int(row["id"]) for row in written(project, dataset))


def in_small_tasks(monkeypatch):
    monkeypatch.setattr(step, "Workspace", partial(Workspace, task_rows=37, limits=Limits(900, 4)))


@pytest.mark.parametrize("seed", range(4))
def test_selections_equal_pandas(project, monkeypatch, seed):
    in_small_tasks(monkeypatch)
    rng, cut, corpora = random.Random(seed), [0.5, 0.8, 0.25, 0.9][seed], {}
    for name in ("a", "b"):
        for file in range(3):
            rows = [
                {"text": prose(rng.random(), rng.choice([1, 3, 3])), "q": rng.gauss(0, 9) ** 3}
                for _ in range(rng.randrange(20, 60))
            ]
            project.put(f"../{name}/{file}.jsonl", jsonl([*rows, {"text": prose(rng.random(), 3)}]))
        rules = {"min_words": 20, "min_stop_words": False}
        corpora[name] = {"files": name, "clean": {"gopher_quality": rules}}
    repeat = "CASE WHEN percentile(-q * 2) < 0.05 THEN 3 ELSE 1 END"
    dataset = {"sources": [*corpora], "where": f"percentile(q) >= {cut}", "repeat": repeat}
    project.configure((), dataset | {"format": "documents"}, corpora=corpora)
    built(project)
    expected = Counter()
    for name in corpora:
        table = tables.documents(project.folder, name, fields="q")
        table = table[table["dropped_by"].isna() & table["q"].notna()]
        upward, downward = ((q.rank() - 1) / len(table) for q in (table["q"], -table["q"]))
        for row in table[upward >= cut].itertuples():
            expected[name, row.file, row.line] = 3 if downward[row.Index] < 0.05 else 1
    assert Counter((r["corpus"], r["file"], r["line"]) for r in written(project)) == expected


def test_ties_are_settled_so_that_a_fifth_is_a_fifth(project, call):
    fill(project, scores := [0] * 50 + [1] * 140 + [2] * 10)
    project.configure(dataset={"where": "percentile(q) >= 0.8"})
    assert "In web, the cut at 0.8 falls at q = 1\n" in call("build")[1]
    taken = copies(project)
    assert Counter(scores[n] for n in taken) == {1: 30, 2: 10}
    assert copies(project, seed=1).keys() != taken.keys()
    assert not copies(project, seed=0, where="percentile(q) < 0.8").keys() & taken.keys()


def test_a_cut_may_fall_at_infinity(project, call):
    fill(project, range(4))
    project.configure(dataset={"where": "percentile(5 / q) >= 0.75", "format": "documents"})
    assert "falls at 5 / q = inf" in call("build")[1]
    assert copies(project) == {0: 1}


def test_cluster_size_has_no_percentile(project):
    project.configure(dataset={"repeat": "1 + percentile(cluster_size)", "dedup": "exact"})
    with pytest.raises(SettingsError, match="taken before dedup"):
        project.graph()


def test_the_result_depends_on_no_size_of_tasks(project, monkeypatch):
    fill(project, [n % 7 for n in range(300)], 3)
    repeat, where = "percentile(q) * 4", "percentile(q) BETWEEN 0.1 AND 0.95"
    copies(project, repeat=repeat, where=where, keep={"tokens": 2500}, validation=0.1)
    whole = published(project)
    for file in (project.out / "cache" / "mixture").iterdir():
        file.unlink()
    in_small_tasks(monkeypatch)
    built(project)
    assert published(project) == whole


def test_a_new_cutoff_redoes_only_the_dataset(project):
    fill(project, range(50))
    copies(project, where="percentile(q) >= 0.5")
    project.configure(dataset={"where": "percentile(q) >= 0.9", "repeat": "q / 10"})
    assert names(built(project).built) == ["pretrain/mixture", "pretrain/shards"]


def test_a_fraction_is_a_chance(project):
    fill(project, [0, 0.25, 2.5, 3] * 400)
    taken = copies(project, repeat="q")
    by_score = [Counter(taken[n] for n in range(first, 1600, 4)) for first in range(4)]
    assert by_score[0] == {0: 400} and by_score[3] == {3: 400}
    assert by_score[1].keys() == {0, 1} and abs(by_score[1][1] - 100) < 30
    assert by_score[2].keys() == {2, 3} and abs(by_score[2][3] - 200) < 35
    account = project.info()["mixture"]["web"]
    assert account["left_out"]["repeat"]["documents"] == 400 + by_score[1][0]
    seen = {int(times): size["documents"] for times, size in account["seen"].items()}
    assert seen == Counter(taken.values())


def test_cluster_size_repeats_what_dedup_has_merged(project):
    texts = [prose(1)] * 5 + [prose(2)] * 2 + [prose(3)]
    project.write("a.jsonl", texts)
    dataset = {"dedup": "exact", "repeat": "least(cluster_size, 3)", "format": "documents"}
    project.configure(dataset=dataset)
    built(project)
    assert Counter(texts_written(project)) == {prose(1): 3, prose(2): 2, prose(3): 1}


def test_a_budget_and_weights_count_the_copies(project):
    fill(project, [1, 4] * 50)
    project.put(
        "../other/a.jsonl", jsonl({"id": str(n), "text": prose(n)} for n in range(100, 300))
    )
    project.settings["corpora"]["other"] = {"files": "other"}
    sources = {"web": {"weight": 2, "repeat": "q"}, "other": 1}
    small = copies(project, sources=sources, keep={"documents": 150})
    large = copies(project, keep={"documents": 360})
    assert [sum(n for id, n in taken.items() if id < 100) for taken in (small, large)] == [100, 240]
    assert small <= large and all(large[n] <= (4 if n % 2 else 1) for n in range(100))
    twice = copies(project, keep={"documents": 750}, max_epochs=2)
    assert [twice[n] for n in range(100)] == [2, 8] * 50


def test_validation_holds_each_document_once_and_training_none_of_them(project):
    fill(project, range(200))
    training = copies(project, repeat=3, validation=0.2)
    held_out = copies(project, project.dataset / "validation")
    assert set(training.values()) == {3} and set(held_out.values()) == {1}
    assert sorted([*training, *held_out]) == list(range(200))


@pytest.mark.parametrize("packing", ["concatenate", "best_fit"])
def test_no_sequence_has_two_copies_of_a_document(project, packing):
    fill(project, [7] + [1] * 299)
    project.configure(
        dataset={"repeat": "q", "seq_len": 127, "packing": packing, "last_sequence": "pad"}
    )
    built(project)
    ids = project.ids("Text number 0.")
    sequences = [",".join(map(str, [ids[-1], *own])) for own in shards.sequences(project.dataset)]
    counts = [sequence.count(",".join(map(str, ids))) for sequence in sequences]
    assert max(counts) == 1 and sum(counts) >= 5


def test_the_summary_and_the_card_say_how_often_tokens_are_seen(project, call):
    fill(project, [1, 1, 2])
    project.configure(dataset={"repeat": "q", "seq_len": 7})
    sizes = [len(project.ids(f"Text number {n}.")) for n in range(3)]
    assert f"web: {sizes[0] + sizes[1]} seen once, {sizes[2]} seen twice" in call("build")[1]
    card = shards.shard_paths(project.dataset)[0].with_name("report.html").read_text()
    assert "How often the text is seen" in card
    assert call("verify")[0] == 0


@pytest.mark.parametrize(
    ("value", "problem"),
    [(None, "is null"), (-1, "is -1, and must be from 0 to 1,000"), (1e9, "is 1e+09")],
)
def test_a_bad_number_of_copies_names_the_document(project, value, problem):
    fill(project, [1, 1, 1, value])
    project.configure(dataset={"repeat": "q"})
    assert f"web/1.jsonl:2: datasets.pretrain.repeat {problem}" in project.build().failed[0].reason
    assert copies(project, where="id != '3'") == {0: 1, 1: 1, 2: 1}


@pytest.mark.parametrize(
    ("dataset", "problem"),
    [
        ({"repeat": "q > 1"}, "gives BOOLEAN, not a number"),
        ({"repeat": "cluster_size"}, "in a dataset with dedup"),
        ({"where": "percentile(text) > 0.5"}, "needs a number"),
        ({"repeat": "0"}, "repeat gives none a copy"),
    ],
)
def test_an_expression_that_cannot_work_fails_the_dataset(project, dataset, problem):
    fill(project, [1, 2])
    project.configure(dataset=dataset)
    assert problem in project.build().failed[0].reason


@pytest.mark.parametrize(
    ("where", "problem"),
    [
        ("percentile(q) >= 80", "from 0 to 1, so it cannot be compared with 80"),
        ("percentile(q, 0.8) > 0", "takes one number"),
        ("percentile() > 0", "takes one number"),
        ("percentile(percentile(q)) > 0", "cannot hold another"),
    ],
)
def test_a_wrong_percentile_is_refused(project, where, problem):
    project.configure(dataset={"where": where})
    with pytest.raises(SettingsError, match=problem):
        project.graph()


def test_a_quoted_text_is_no_call(project):
    fill(project, range(10))
    where = "id != 'percentile(' AND PERCENTILE (/* ) */ length(')') * q) >= 0.8 -- percentile(x"
    assert copies(project, where=where).keys() == {8, 9}

"""`repository`, which joins the files of a repository into one document."""

import random
from collections import Counter
from functools import partial
from itertools import pairwise

import pytest

from dataprep_assets.compute.exchange import Limits
from dataprep_assets.compute.rows import Workspace
from dataprep_assets.errors import SettingsError
from dataprep_assets.loader import TokenLoader
from dataprep_assets.mixture import step
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.cleaning import built, prose, texts_written
from dataprep_assets_tests.support.code import (
    decoded,
    documents_of,
    parsed,
    paths_of,
    repositories,
    source,
    tree,
    with_markers,
)
from dataprep_assets_tests.support.project import jsonl, names

FILES = repositories(40)


def repository_of(path):
    return path.partition("/")[0]


def by_repository(paths):
    groups = {}
    for path in sorted(paths):
        groups.setdefault(repository_of(path), []).append(path)
    return sorted(groups.values())


def as_records(project, files, corpus=(), **dataset):
    """Spreads each repository over three input files, as The Stack does."""
    records = [
        {
            "repo": repository_of(path),
            "max_stars_repo_path": path.partition("/")[2],
            "content": text,
        }
        for path, text in files.items()
    ]
    random.Random(0).shuffle(records)
    for n in range(3):
        project.put(f"{n}.jsonl", jsonl(records[n::3]))
    return tree(
        project, {}, {"read_as": None, "repository": {"field": "repo"}} | dict(corpus), **dataset
    )


@pytest.mark.parametrize("write", [tree, as_records])
def test_each_repository_is_one_document_in_starcoder2s_layout(project, call, write):
    built(write(project, FILES, {"fim": 0.5}))
    assert sorted(map(sorted, paths := paths_of(project, FILES))) == by_repository(FILES)
    assert any(own != sorted(own) for own in paths)
    named = [(name, own) for name, own in documents_of(project) if name]
    assert 10 < len(named) < 30
    assert all(FILES[f"{name}/{path}"] == text for name, own in named for path, text in own)
    documents, info = shards.megatron_documents(project.dataset), project.info()
    assert all(ids == project.tokenizer.encode(decoded(project, ids)).ids for ids in documents)
    assert info["sources"]["web"] == {"documents": len(FILES), "tokens": sum(map(len, documents))}
    assert call("verify")[0] == 0


def test_the_seed_orders_the_files_and_tokenizes_nothing(project):
    built(tree(project, FILES))
    first = sorted(paths_of(project, FILES))
    project.configure(dataset={"seed": 1})
    assert names(built(project).built) == ["pretrain/mixture", "pretrain/shards"]
    assert sorted(paths_of(project, FILES)) != first


def test_files_are_dropped_one_by_one_before_they_are_joined(project):
    item, long = prose(7, 4), source(5, 30)
    files = {"a/1.py": long, "a/2.py": source(1), "a/3.py": "# auto-generated\n" + source(2)}
    files |= {
        "b/1.py": long,
        "b/2.py": long + "end = 1\n",
        "b/3.py": f"# {item}\n" + "\n" * 9,
        "b/4.py": source(3),
    }
    files |= {"c/1.md": source(4), "loose.py": source(40), "other.py": source(50)}
    project.put("../eval.jsonl", jsonl([{"text": item}]))
    settings = {
        "dedup": "near",
        "decontaminate": "eval.jsonl",
        "where": "programming_language = 'Python'",
    }
    built(tree(project, files, {"clean": {"code_quality": True}}, **settings))
    found = sorted(sorted(text for _, text in own) for _, own in documents_of(project))
    assert found == sorted([sorted([long, source(1)]), [source(3)], [source(40)], [source(50)]])


def test_a_large_repository_is_cut_between_files(project):
    files = {f"big/{n}.py": source(10 * n, 1 + n % 3) for n in range(60)} | {
        "big/x.py": source(1, 40)
    }
    built(tree(project, files, {"repository": {"max_tokens": 500}}))
    paths, sizes = (
        paths_of(project, files),
        list(map(len, shards.megatron_documents(project.dataset))),
    )
    assert sorted(path for own in paths for path in own) == sorted(files)
    assert [own for own, size in zip(paths, sizes, strict=True) if size > 500] == [["big/x.py"]]
    assert sum(size > 300 for size in sizes) >= len(sizes) - 2


@pytest.mark.parametrize("write", [tree, as_records])
def test_a_repository_lies_on_one_side_and_no_text_on_both(project, write):
    files = FILES | {f"r{n}/LICENSE": "Take it." + "\n" * n for n in range(40)}
    built(write(project, files, validation=0.3))
    training, held_out = (
        {path for own in paths_of(project, files, side) for path in own}
        for side in (project.dataset, project.dataset / "validation")
    )
    assert set(map(repository_of, training)).isdisjoint(map(repository_of, held_out))
    lost = {f"{repository_of(path)}/LICENSE" for path in held_out}
    assert training | held_out == files.keys() - lost
    assert (
        project.info()["mixture"]["web"]["left_out"]["also_in_training"]["documents"]
        == len(lost)
        > 4
    )


def test_a_budget_takes_whole_repositories(project):
    built(tree(project, FILES, keep={"tokens": 4000}))
    sizes = list(map(len, shards.megatron_documents(project.dataset)))
    assert 4000 <= sum(sizes) < 4000 + max(sizes)
    assert all(sorted(own) in by_repository(FILES) for own in paths_of(project, FILES))


def test_repeat_gives_each_file_its_own_number_of_copies(project):
    built(tree(project, FILES, repeat="CASE WHEN path LIKE '%m0.py' THEN 3 ELSE 1 END"))
    found = Counter(path for own in paths_of(project, FILES) for path in own)
    assert found == {path: 3 if path.endswith("m0.py") else 1 for path in FILES}


def test_the_bytes_do_not_depend_on_how_the_work_is_divided(project, monkeypatch):
    project.add_corpus("prose", [prose(n, 2) for n in range(60)])
    settings = {"sources": {"prose": 1, "web": {"weight": 9, "max_epochs": 3}}, "validation": 0.2}
    built(
        as_records(project, FILES, {"repository": {"field": "repo", "max_tokens": 400}}, **settings)
    )
    expected = shards.published_bytes(project.dataset)
    monkeypatch.setattr(step, "Workspace", partial(Workspace, task_rows=17, limits=Limits(900, 4)))
    project.configure(output="other")
    built(project)
    assert shards.published_bytes(project.folder / "other/datasets/pretrain") == expected


def pieces_in(project, size):
    """Return the runs of ids that a loader gives positions of their own, without padding."""
    pad, pieces = project.tokenizer.token_to_id("<|padding|>"), []
    for batch in TokenLoader(project.dataset, batch_size=1, masks=True):
        ids, positions = batch["input_ids"][0].tolist(), batch["position_ids"][0].tolist()
        edges = [at for at, position in enumerate(positions) if not position]
        pieces += [ids[a:b] for a, b in pairwise([*edges, size]) if ids[a] != pad]
    return pieces


@pytest.mark.parametrize("packing", ["concatenate", "best_fit"])
def test_a_repositorys_files_attend_to_each_other(project, call, monkeypatch, packing):
    monkeypatch.setattr("dataprep_assets.shards.pack.best_fit._WINDOW_IDS", 3000)
    monkeypatch.setattr("dataprep_assets.shards.pack.best_fit._WINDOW_SEQUENCES", 1)
    built(as_records(project, FILES))
    documents = [decoded(project, ids) for ids in shards.megatron_documents(project.dataset)]
    last = {"last_sequence": "pad"} if packing == "concatenate" else {}
    project.configure(dataset={"format": "json", "seq_len": 399, "packing": packing} | last)
    built(project)
    texts = [decoded(project, ids) for ids in pieces_in(project, 399)]
    assert all(any(text in document for document in documents) for text in texts)
    assert len(texts) <= len(documents) + project.info()["sequences"]
    if packing == "best_fit":
        short = {text for text in documents if len(project.tokenizer.encode(text).ids) < 399}
        assert any(len(parsed(text)[1]) > 1 for text in short)
        rows = [decoded(project, ids) for ids in shards.sequences(project.dataset)]
        assert all(any(text in row for row in rows) for text in short)
    assert call("verify")[0] == 0


@pytest.mark.parametrize("format", ["megatron", "json"])
def test_trace_names_each_file(project, call, format):
    files = {f"r/{n}.py": source(10 * n) for n in range(5)}
    last = {"last_sequence": "pad"} if format == "json" else {}
    built(tree(project, files, format=format, **last))
    for path, text in files.items():
        spans = call("trace", "pretrain", "--document", path)[2]
        assert {span["file"] for span in spans} == {path}
        assert text in "".join(span["text"] for span in sorted(spans, key=lambda s: s["offset"]))


def test_an_edit_tokenizes_one_bundle_and_moves_no_file(project, monkeypatch):
    monkeypatch.setattr("dataprep_assets.corpus.listing.bundles.MIN_FILES", 8)
    built(tree(project, FILES))
    before, edited = sorted(paths_of(project, FILES)), FILES | {"r7/src/m0.py": source(99)}
    project.put("r7/src/m0.py", source(99).encode())
    assert sum(name.startswith("web/tokens") for name in names(built(project).built)) == 1
    assert sorted(paths_of(project, edited)) == before


def test_after_knows_every_file_of_a_repository(project):
    tree(project, FILES, keep={"tokens": 4000})
    rest = project.add_dataset("rest", format="megatron", after="pretrain")
    built(project)
    both = paths_of(project, FILES) + paths_of(project, FILES, rest)
    assert sorted(map(sorted, both)) == by_repository(FILES)


def test_repositories_are_known_after_repeated_passages_are_removed(project):
    built(as_records(project, FILES, {"clean": {"repeated": True}}))
    assert sorted(map(sorted, paths_of(project, FILES))) == by_repository(FILES)


def test_a_format_of_text_has_the_files_one_by_one(project):
    built(tree(project, FILES, {"fim": 1}, format="documents"))
    assert sorted(texts_written(project)) == sorted(FILES.values())


def test_an_address_in_a_path_is_replaced(project):
    files = {f"r{n}/ann@gmail.com/a.py": source(n) for n in range(9)}
    built(tree(project, files, {"clean": {"pii": True}}))
    assert {own[0][0] for name, own in documents_of(project) if name} == {"email@example.com/a.py"}


@pytest.mark.parametrize(
    ("setting", "problem"),
    [
        ({"field": "repo_name"}, 'no record has "repo_name". They have "repo"'),
        ({"field": "repo", "path_field": "pth"}, 'path_field: no record has "pth"'),
        ("folder", "Write repository: {field: repo}"),
    ],
)
def test_a_setting_that_does_not_fit_the_records_fails_their_file(project, setting, problem):
    as_records(project, FILES, {"repository": setting})
    assert problem in project.build().failed[0].reason


@pytest.mark.parametrize("spelling", ["./{}/{}", "/{}//{}", "{}\\{}"])
def test_a_records_path_may_have_any_spelling(project, spelling):
    files = {f"r{n // 2}/{n}.py": source(n) for n in range(6)}
    rows = ({"path": spelling.format(*path.split("/")), "text": t} for path, t in files.items())
    project.put("a.jsonl", jsonl(rows))
    built(tree(project, {}, {"read_as": None}))
    assert sorted(map(sorted, paths_of(project, files))) == by_repository(files)


def test_a_spreadsheets_columns_and_records_without_a_repository(project):
    rows = "".join(f"r{n // 2},{n}.py,x = {n}\n" for n in range(12))
    project.put("a.csv", f"Repo,Path,Content\n{rows}".encode())
    project.put("b.jsonl", jsonl([{"repo": None, "text": "y"}] * 2))
    built(
        tree(
            project,
            {},
            {
                "read_as": None,
                "files": ["raw/*.csv", "raw/*.jsonl"],
                "repository": {"field": "repo"},
            },
        )
    )
    assert sorted(len(own) for _, own in documents_of(project)) == [1, 1, *[2] * 6]
    named = [file for name, own in documents_of(project) if name for file in own]
    assert named
    assert all(text == f"x = {path[:-3]}" for path, text in named)


def test_a_loose_file_keeps_its_side_when_another_is_added(project):
    files = {f"m{n}.py": source(n) for n in range(40)}
    built(tree(project, files, validation=0.3))
    before = {own[0] for own in paths_of(project, files, project.dataset / "validation")}
    project.put("a.py", (added := source(99)).encode())
    built(project)
    after = paths_of(project, files | {"a.py": added}, project.dataset / "validation")
    assert {own[0] for own in after} - {"a.py"} == before


def test_a_fraction_of_a_copy_is_drawn_for_the_whole_repository(project):
    built(tree(project, FILES, repeat=1.5))
    paths = paths_of(project, FILES)
    assert 50 < len(paths) < 70
    assert all(sorted(own) in by_repository(FILES) for own in paths)


def test_a_copy_in_another_datasets_repository_is_warned_of(project, call):
    for path, text in FILES.items():
        project.put(f"../forks/fork-{path}", text.encode())
    tree(project, FILES)
    project.settings["corpora"]["forks"] = project.settings["corpora"]["web"] | {"files": "forks"}
    project.configure(validation=0.3)
    project.add_dataset("own", sources=["forks"], format="megatron")
    built(project)
    assert "with the same text as those that" in call("status")[1]


def test_the_setting_says_what_it_takes(project):
    with_markers(project).configure({"repository": True})
    with pytest.raises(SettingsError, match="write folder, or name the field"):
        project.graph()

"""`dataprep takedown`, and what later builds hold."""

import shlex

import dagster as dg
import pytest

from dataprep_assets.engine.model.step import State
from dataprep_assets.orchestration.recording.ledger import Ledger
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.chats import CHATML, assistant, user
from dataprep_assets_tests.support.cleaning import built, written
from dataprep_assets_tests.support.crawls import Crawl, page
from dataprep_assets_tests.support.dagster import Sensor, instance_of
from dataprep_assets_tests.support.fine_tuning import sft
from dataprep_assets_tests.support.mixtures import published
from dataprep_assets_tests.support.project import jsonl
from dataprep_assets_tests.support.segments import segmented, shard_sizes
from dataprep_assets_tests.support.takedowns import (
    MARK,
    SECRET,
    edited,
    files_with_mark,
    others,
    put_pages,
    words,
)


@pytest.fixture
def take(call):
    def take(*arguments, status=0):
        code, messages, report = call("takedown", *arguments)
        assert code == status, messages
        return report

    return take


@pytest.fixture
def web(project):
    put_pages(project, "a.jsonl", secret=SECRET, **others())
    put_pages(project, "b.jsonl", exact=SECRET, near=edited(SECRET), last=words("last"))
    project.configure(dataset={"format": "documents"})
    return project


def ids(project):
    return {row["id"] for row in written(project)}


def follow(call, report):
    for command in report["commands"]:
        assert call(*shlex.split(command)[1:])[0] == 0


@pytest.mark.slow
@pytest.mark.parametrize("dedup", ["none", "near"])
def test_no_copy_stays_and_nothing_is_tokenized_again(web, take, dedup):
    web.configure(dataset={"dedup": dedup})
    built(web)
    report = take("secret")
    assert [(copy["file"], copy["line"]) for copy in report["copies"]] == [
        ("b.jsonl", 1),
        ("b.jsonl", 2),
    ]
    assert {task.step.kind.name for task in built(web).built} == {"mixture", "shards"}
    assert ids(web) == {*others(), "last"}
    assert web.info()["mixture"]["web"]["left_out"]["taken_down"]["documents"] == 3
    assert MARK not in (web.folder / "takedowns.jsonl").read_text()


@pytest.mark.parametrize(
    "name",
    [
        "http://A.Example/secret/",
        "a.example/secret#top",
        "a.jsonl:1",
        "web/a.jsonl:1",
        "raw/a.jsonl:1",
    ],
)
def test_a_document_has_many_names(web, take, name):
    matches = take(name, "--dry-run")["matches"]
    assert [(match["file"], match["line"]) for match in matches] == [("a.jsonl", 1)]
    assert not (web.folder / "takedowns.jsonl").exists()


@pytest.mark.parametrize("path", ["view?id=", "#/post/"])
def test_a_query_or_a_route_tells_pages_apart(web, call, take, path):
    put_pages(web, "c.jsonl", **{f"{path}1": words("c"), f"{path}2": words("d")})
    url = f"http://a.example/{path}2"
    assert [hit["line"] for hit in call("find", url)[2]] == [2]
    assert [match["line"] for match in take(url)["matches"]] == [2]


@pytest.mark.slow
@pytest.mark.parametrize("format", ["json", "megatron"])
def test_only_the_segments_with_a_copy_are_written_again(web, call, take, format):
    built(segmented(web, format=format, dedup="near"))
    before = shard_sizes(web.dataset)
    assert [hit["datasets"]["pretrain"]["left_out"] for hit in call("find", MARK)[2]].count(
        None
    ) == 1
    report = take("secret")
    assert [build["holding"] for build in report["builds"]] == ["shards"]
    follow(call, report)
    fates = [hit["datasets"]["pretrain"]["left_out"] for hit in call("find", MARK)[2]]
    assert fates == ["taken_down"] * 3
    after = shard_sizes(web.dataset)
    assert len(after.keys() & before.keys()) > len(after) / 2
    stored = web.dataset.glob("segments/*/shard-*.spans")
    assert {str(file.relative_to(web.dataset).with_suffix("")) for file in stored} == after.keys()
    ids = (
        shards.sequences(web.dataset)
        if format == "json"
        else shards.megatron_documents(web.dataset)
    )
    assert not any(MARK in web.tokenizer.decode(list(own)) for own in ids)
    assert take("secret")["builds"] == []


def test_a_source_file_goes_by_its_path(project, take):
    for name, text in {
        "x/a.py": SECRET,
        "y/copy.py": f"# Copied\n{SECRET}",
        "y/b.py": words(1),
    }.items():
        project.put(name, text.encode())
    project.configure({"read_as": "text"}, {"format": "documents"})
    assert len(take("x/a.py", "raw/x/a.py", "web/x/a.py:1")["matches"]) == 3
    built(project)
    assert ids(project) == {"y/b.py"}


def test_an_unknown_name_fails_and_the_others_are_recorded_once(web, take):
    assert take("secret", "exact", "nothing", status=1)["unmatched"] == ["nothing"]
    recorded = (web.folder / "takedowns.jsonl").read_bytes()
    assert take("secret")["added"] == 0
    assert (web.folder / "takedowns.jsonl").read_bytes() == recorded
    assert len(recorded.splitlines()) == 1


def test_a_later_mirror_goes_under_another_cleaning(web, take):
    take("secret")
    web.delete("b.jsonl")
    put_pages(web, "a.jsonl", **others())
    put_pages(web, "c.jsonl", later=f"Ask bob@corp.com.\n{edited(SECRET).upper()}\n{words(99, 40)}")
    web.configure({"clean": {"pii": True}})
    built(web)
    assert ids(web) == {*others()}
    assert take("https://a.example/secret")["copies"] == [
        {"corpus": "web", "file": "c.jsonl", "line": 1}
    ]


def test_a_deleted_record_is_found_in_a_stored_build(web, take):
    built(web)
    put_pages(web, "a.jsonl", **others())
    assert [match["in_input"] for match in take("secret")["matches"]] == [False]
    built(web)
    assert ids(web) == {*others(), "last"}


def test_pages_that_share_only_the_template_stay(project, take):
    template = words("template", 300)
    pages = {f"page{n}": f"{template}\n{words(n, 20 + 15 * n)}" for n in range(30)}
    secret = f"{template}\n{words('secret', 120)}"
    put_pages(project, "a.jsonl", secret=secret, near=edited(secret), empty=template, **pages)
    project.configure(dataset={"format": "documents"})
    take("secret")
    built(project)
    assert ids(project) == {*pages, "empty"}


@pytest.mark.parametrize(("size", "is_deleted"), [(60, False), (60, True), (90, False)])
def test_a_mirror_goes_that_differs_only_in_repeated_passages(project, take, size, is_deleted):
    def on_site(site, body):
        return f"{words(f'{site} header', size)}\n{body}\n{words(f'{site} footer', size)}"

    secret = words("secret", 60, MARK)
    pages = {f"{site}{n}": on_site(site, words(site + str(n))) for site in "ab" for n in range(12)}
    put_pages(project, "a.jsonl", secret=on_site("a", secret), **pages)
    put_pages(project, "b.jsonl", mirror=on_site("b", secret))
    project.configure({"clean": {"repeated": True}}, {"format": "documents", "dedup": "exact"})
    built(project)
    if is_deleted:
        put_pages(project, "a.jsonl", **pages)
    assert [copy["file"] for copy in take("secret")["copies"]] == ["b.jsonl"]
    put_pages(project, "c.jsonl", bare=secret)
    built(project)
    assert ids(project) == {*pages}


@pytest.mark.parametrize("comment", ["# {}", "/*\n * {}\n */", "<?php\n// {}", '"""{}"""'])
def test_other_code_under_the_same_licence_stays(project, take, comment):
    licence, code = comment.format(f"Copyright {words('licence', 250)}"), words("code", 30, MARK)
    files = {f"{n}.py": f"{licence}\n\n{words(n, 30)}" for n in range(12)}
    copies = {"secret.py": f"{licence}\n{code}", "bare.py": code, "more.py": f"{licence}\n{code} x"}
    for name, text in (files | copies).items():
        project.put(name, text.encode())
    project.configure({"read_as": "text"}, {"format": "documents"})
    take("secret.py")
    built(project)
    assert ids(project) == {*files}


def test_the_matches_and_their_copies_can_be_recognised(web, call):
    said = call("takedown", "a.jsonl:1", "--dry-run")[1]
    for place, name in {"a.jsonl:1": "secret", "b.jsonl:2": "near"}.items():
        assert f"web/{place}  https://a.example/{name} | {SECRET[:40]}" in said


def test_the_names_of_all_named_copies_are_remembered(web, take):
    take("a.example/secret", "a.example/exact")
    web.delete("b.jsonl")
    put_pages(web, "a.jsonl", **others())
    assert take("a.example/secret", "a.example/exact")["unmatched"] == []


def test_removing_the_file_brings_the_same_bytes_back(web, take):
    built(web)
    before, assets = published(web), [step.name for step in web.graph().steps]
    take("secret")
    assert {t.step.kind.name for t in web.survey() if t.state is State.STALE} == {"mixture"}
    built(web)
    (web.folder / "takedowns.jsonl").unlink()
    built(web)
    assert before.items() <= published(web).items()
    assert [step.name for step in web.graph().steps] == assets


@pytest.mark.slow
def test_the_advice_leaves_the_text_in_no_dataset_file(web, take, call):
    web.configure(dataset={"validation": 0.3, "dedup": "near"})
    web.add_dataset("old", format="documents")
    built(web)
    call("pin", "pretrain")
    # Only the stored builds have these files as they were.
    put_pages(web, "a.jsonl", moved=words("moved"), secret=SECRET, **others())
    web.delete("b.jsonl")
    del web.settings["datasets"]["old"]
    web.configure()
    built(web)
    holding = {path.rpartition("/")[0] for path in files_with_mark(web.out / "datasets")}
    report = take("secret")
    assert holding <= {build["path"].partition("/datasets/")[2] for build in report["builds"]}
    follow(call, report)
    assert files_with_mark(web.out / "datasets") == []
    assert take("secret")["builds"] == []
    put_pages(web, "a.jsonl", **others())
    follow(call, {"commands": ["dataprep build", "dataprep gc --keep 1"]})
    assert files_with_mark(web.out) == []


@pytest.mark.slow
def test_no_card_and_no_preview_quotes_it(web, take):
    short = words("short", 45, MARK)
    put_pages(web, "c.jsonl", short=short, long=words(77))
    web.put("../evals.jsonl", jsonl([{"text": " ".join(SECRET.split()[:30])}]))
    clean = {"gopher_quality": {"min_words": 50, "min_stop_words": 0}, "repeated": True}
    web.configure({"clean": clean}, {"dedup": "near", "decontaminate": {"files": "evals.jsonl"}})
    built(web)
    assert any(path.endswith("report.html") for path in files_with_mark(web.dataset))
    take("secret", "short")
    built(web)
    assert files_with_mark(shards.shard_paths(web.dataset)[0].parent) == []
    ledger = Ledger(dg.DagsterInstance.ephemeral())
    events = [ledger.materialization(task, None) for task in web.survey()]
    assert [event.asset_key for event in events if MARK in str(event.metadata)] == []


@pytest.mark.slow
def test_a_copy_that_an_earlier_build_took_is_not_shown_as_kept(web, take):
    # The mirror adds to the text. `far` is a near-duplicate of the mirror, but no copy of the text.
    added = words("added", 180)
    put_pages(web, "b.jsonl", mirror=f"{SECRET} {added}")
    built(web)
    put_pages(web, "c.jsonl", far=f"{' '.join(SECRET.split()[60:])} {added}", new=words("new"))
    after = f"pretrain/{web.info()['build']}"
    later = web.add_dataset(
        "later", format="documents", dedup={"bands": 50, "rows": 2}, after=after
    )

    def card():
        built(web)
        return (shards.shard_paths(later)[0].parent / "report.html").read_text()

    assert SECRET[:40] in card()
    take("secret")
    assert SECRET[:40] not in card()


def talk(name, prompt, answer, system=None):
    first = [{"role": "system", "content": system}] if system else []
    return {"id": name, "messages": [*first, user(prompt), assistant(answer)], "kind": name}


@pytest.mark.parametrize("shared", [False, True])
def test_a_conversation_goes_with_its_copies_and_its_published_files_are_named(
    project, take, shared
):
    passage, answer = words("passage", 150), words("answer", 30, MARK)
    records = [
        talk("secret", passage, answer),
        talk("copy", edited(passage), answer, system=words("system", 300)),
        talk("question", passage, words("other", 30)),
        talk("unrelated", "Hello", "Hi"),
        talk("answer", "Who is that?", answer),
    ]
    sft(project, records, CHATML, seq_len=4000)
    if shared:
        project.settings["groups"] = {"one": ["chat"], "two": ["chat"]}
        sources = {"one": {"where": "kind = 'unrelated'"}, "two": {"where": "kind != 'unrelated'"}}
        project.configure(dataset={"sources": sources})
    built(project)
    report = take("secret")
    assert [copy["line"] for copy in report["copies"]] == [2, 5]
    assert [path.partition("/instruct/")[2] for path in report["published"]] == [
        "chat/conversations/a.jsonl",
        "chat/tokens/a.parquet",
    ]
    built(project)
    assert sum(source["documents"] for source in project.info()["sources"].values()) == 2
    assert files_with_mark(shards.shard_paths(project.dataset)[0].parent) == []


def test_a_page_also_goes_from_the_conversations_that_have_it(web, take):
    corpora = web.settings["corpora"]
    sft(
        web,
        [talk("pasted", SECRET, words(1, 400)), talk("other", "Hello", "Hi")],
        CHATML,
        format="parquet",
    )
    web.configure(corpora=corpora)
    assert {"corpus": "chat", "file": "a.jsonl", "line": 1} in take("secret")["copies"]


@pytest.mark.slow
def test_a_crawled_page_goes_by_its_url(project, take):
    crawl = Crawl().response("https://a.example/x/", page(SECRET))
    crawl.response("https://b.example/y", page(edited(SECRET)))
    project.put("a.warc.gz", crawl.response("https://a.example/z", page(words(1))).data)
    project.configure({"read_as": "warc"}, {"format": "documents"})
    take("http://a.example/x")
    built(project)
    assert [row["text"] for row in written(project)] == [words(1)]


@pytest.mark.slow
def test_a_running_sensor_follows_the_file(web, take):
    web.configure(sensors={"settle_seconds": 0})
    with instance_of(web) as instance:
        (sensor := Sensor(web, instance)).step()
        take("secret")
        sensor.step()
        assert ids(web) == {*others(), "last"}
        assert sensor.step() is None
        (web.folder / "takedowns.jsonl").write_text("")
        sensor.step()
        assert "secret" in ids(web)

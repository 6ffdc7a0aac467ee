"""Every kind of output, as version 0.3 stored it. The ids in raw/web say what each record is for.

The trained scorer has 64 buckets for pairs of words, since one of the usual size has 64 MB.
"""

import json
import re
import shutil
from collections import Counter

import duckdb
import pyarrow.parquet as pq
import pytest
from tokenizers import Tokenizer

from dataprep_assets.engine.maintain.garbage import collect
from dataprep_assets.loader import ImageTextLoader, TokenLoader
from dataprep_assets.tables import documents
from dataprep_assets_tests.support import code, shards
from dataprep_assets_tests.support.project import jsonl
from dataprep_assets_tests.support.segments import build_folder
from dataprep_assets_tests.support.stored import restore, trainers_files

LEFT_OUT = {
    "near_copy": "near_duplicate",
    "short": "filtered",
    "unpopular": "where",
    "closed": "where",
    "leaked": "contaminated",
    "withdrawn": "taken_down",
}


@pytest.fixture
def stored(project, tmp_path, monkeypatch):
    """Cache keys name some libraries' versions, so those of the release appear to be installed."""
    restore(project, "v2")
    for name, version in json.loads((project.folder / "libraries.json").read_text()).items():
        (info := tmp_path / "libraries" / f"{name.replace('-', '_')}.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    monkeypatch.syspath_prepend(tmp_path / "libraries")
    project.tokenizer = Tokenizer.from_file(str(project.folder / "tokenizer.json"))
    return project


def records(project, pattern):
    files = sorted(project.raw.glob(pattern))
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def web_texts(project):
    return {row["id"]: row["text"] for row in records(project, "web/*") if "text" in row}


def current(project, name):
    return build_folder(project.out / "datasets" / name)


def rows_of(project, name):
    rows = pq.read_table(current(project, name) / "shard-0000000.parquet").to_pylist()
    return sorted(rows, key=lambda row: row["line"])


def saved_stages(project):
    saved = json.loads((project.folder / "states.json").read_text())["stages"]
    return saved, [project.folder / path for path in saved["state"]["path"]]


def test_all_is_sound_and_nothing_is_made_again(stored, call):
    before = trainers_files(stored)
    status, _, report = call("verify")
    assert (status, report["faults"]) == (0, [])
    assert [task.label for task in stored.survey() if not task.current] == []
    assert stored.build().built == []
    assert trainers_files(stored) == before


def test_the_stored_cache_gives_the_stored_datasets_again(stored):
    stored.out.joinpath("datasets").rename(stored.folder / "datasets")
    for kind in ("mixture", "shards"):
        shutil.rmtree(stored.out / "cache" / kind)
    report = stored.build()
    assert report.failed == []
    assert {task.step.kind.name for task in report.built} == {"mixture", "shards"}
    for manifest in (stored.folder / "datasets").glob("*/manifest.jsonl"):
        assert shards.manifest(stored.out / "datasets" / manifest.parent.name) == shards.manifest(
            manifest.parent
        )


def test_the_tables_say_what_became_of_each_document(stored):
    query = """SELECT id, left_out, liked, replaced_emails FROM read_parquet(?)
        JOIN read_parquet(?, union_by_name = true) USING (corpus, file, line)"""
    tables = [current(stored, "pretrain") / "verdicts.parquet", stored.out / "documents/web/*"]
    rows = duckdb.execute(query, list(map(str, tables))).fetchall()
    assert {row[0] for row in rows} == web_texts(stored).keys()
    assert {id: why for id, why, _, _ in rows if why not in (None, "validation")} == LEFT_OUT
    assert [id for id, _, liked, _ in rows if liked == 100] == ["popular"]
    assert [id for id, _, _, emails in rows if emails] == ["address"]


def test_pandas_gets_the_kept_copy_and_the_text_without_its_repeated_passage(stored):
    table, texts = documents(stored.folder, "web", "pretrain", text=True), web_texts(stored)
    table = table.set_index("id")
    assert table.loc["near_copy", "kept_line"] == table.loc["original", "line"]
    assert table.loc["original", "cluster_size"] == 2
    assert table.loc["passage", "text"] == texts["passage"]
    assert table.loc["passage_again", "text"].strip() == texts["passage_again"].split("\n")[0]


def test_the_shards_hold_each_kept_document_as_often_as_repeat_says(stored):
    texts = web_texts(stored)
    texts["passage_again"] = texts["passage_again"].split("\n")[0]
    texts["address"] = texts["address"].replace("ann@mail.test", "email@example.com")
    kept = [*(id for id in texts if id not in LEFT_OUT), "popular"]
    sides = (stored.dataset, stored.dataset / "validation")
    found = Counter(token for side in sides for ids in shards.sequences(side) for token in ids)
    del found[stored.tokenizer.token_to_id("<|padding|>")]
    assert found == Counter(token for id in kept for token in stored.ids(texts[id]))


def test_a_stored_takedown_bars_a_mirror_that_arrives_later(stored):
    texts = {"mirror": web_texts(stored)["withdrawn"].upper(), "other": "The tide came in at noon."}
    stored.put("books/new.jsonl", jsonl({"id": id, "text": text} for id, text in texts.items()))
    assert stored.build("large").failed == []
    left_out = documents(stored.folder, "books", "large").set_index("id")["left_out"]
    assert left_out.dropna().to_dict() == {"mirror": "taken_down"}


def test_the_stored_scorer_scores_a_new_file_without_training_again(stored):
    text = "Heute bringt der Maler die Kerze in das Dorf und besucht the Lehrer with Haus."
    stored.put("web/c.jsonl", jsonl([{"id": "new", "text": text, "votes": 5, "licence": "open"}]))
    report = stored.build("web")
    assert report.failed == []
    assert "scorer" not in {task.step.kind.name for task in report.built}
    scores = documents(stored.folder, "web").set_index("id")["german"]
    assert scores["new"] > 0.5 > scores["plain0"]


def test_the_repositories_hold_their_files_without_the_secret(stored):
    files = {
        str(file.relative_to(stored.raw / "code")): file.read_text()
        for file in stored.raw.glob("code/*/*")
        if file.stem != "generated"
    }
    files["harbour/settings.js"] = files["harbour/settings.js"].replace(
        "lantern7wagon", "REDACTED1"
    )
    dataset = stored.out / "datasets/repositories"
    repositories = sorted(map(sorted, code.paths_of(stored, files, dataset)))
    names = ("harbour", "meadow", "temple")
    assert repositories == [sorted(path for path in files if name in path) for name in names]
    middle = stored.tokenizer.token_to_id("<fim_middle>")
    assert any(middle in ids for ids in shards.megatron_documents(dataset))


def test_the_pages_are_their_articles(stored):
    articles = re.findall("<p>(.*?)</p>", (stored.raw / "crawl.warc").read_text())
    written = shards.records(stored.out / "datasets/texts")
    assert len(articles) == 10
    assert sorted(row["text"] for row in written if row["corpus"] == "crawl") == sorted(articles)


def test_two_builds_share_segments_and_both_trace_to_their_records(stored, call):
    builds = [saved_stages(stored)[1][1], current(stored, "large")]
    pinned, latest = ({path.resolve() for path in shards.shard_paths(own)} for own in builds)
    assert pinned & latest
    assert latest - pinned
    ids = {row["id"]: stored.ids(row["text"]) for row in records(stored, "books/*")}
    for build in builds:
        assert call("verify", str(build))[0] == 0
        assert {path.resolve() for path in build.glob("shard-*.tar")} in (pinned, latest)
        sequences = shards.sequences(build)
        found = {}
        for span in call("trace", str(build), *map(str, range(len(sequences))))[2]:
            own = ids[span["id"]][span["offset"] :][: span["end"] - span["start"]]
            found.setdefault(span["key"], []).extend(own)
        assert list(found.values()) == sequences


def test_a_loader_resumes_across_its_stages_on_the_pinned_build_after_gc(stored):
    collect(stored.graph(), keep=1, dry_run=False)
    saved, builds = saved_stages(stored)
    loader = TokenLoader(builds, seed=3)
    loader.load_state_dict(saved["state"])
    rest = [batch[0].tolist() for batch in loader]
    assert rest == saved["rest"]
    assert sorted(saved["seen"] + rest) == sorted(
        ids for build in builds for ids in shards.sequences(build)
    )


def test_the_exported_tokenizer_gives_the_samples_ids(stored):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(current(stored, "sft") / "tokenizer")
    chats = [row["messages"] for row in records(stored, "chat.jsonl")]
    rows = rows_of(stored, "sft")
    # The fourth repeats the first one's prompt, and the fifth has an address.
    assert [row["line"] for row in rows] == [[1], [2], [3], [5]]
    for row, chat in zip(rows[:3], chats, strict=False):
        assert row["input_ids"] == tokenizer.apply_chat_template(chat, return_dict=False)
        trained = tokenizer.decode([label for label in row["labels"] if label != -100])
        assert trained == f"{chat[1]['content']}<|im_end|>\n"
    assert "ann@" not in tokenizer.decode(rows[3]["input_ids"])
    loaded = TokenLoader(stored.out / "datasets/sft", masks=True)
    assert sorted(batch["labels"][0].tolist() for batch in loaded) == sorted(
        row["labels"] + [-100] * (128 - len(row["labels"])) for row in rows
    )


@pytest.mark.parametrize(
    ("name", "columns"),
    [("dpo", ["prompt", "chosen", "rejected"]), ("kto", ["prompt", "completion", "label"])],
)
def test_preference_data_is_as_its_records_have_it(stored, call, name, columns):
    def plain(value):
        return value[0]["content"] if isinstance(value, list) else value

    expected = [row for row in records(stored, "preferences.jsonl") if columns[1] in row]
    assert [{c: plain(row[c]) for c in columns} for row in rows_of(stored, name)] == expected
    assert "Who" in call("trace", name, "0")[2][0]["text"]


def test_the_prompts_carry_their_field(stored):
    assert [(row["prompt"], row["number"]) for row in rows_of(stored, "rl")] == [
        (row["messages"][:1], row["number"]) for row in records(stored, "chat.jsonl")
    ]


def test_the_images_load(stored):
    captions = [texts[0] for _, texts in ImageTextLoader(stored.out / "image_text/pictures")]
    assert sorted(captions) == ["number 0", "number 1"]


def test_a_folder_that_was_upgraded_from_0_1_stays_current_and_resumes(project, call):
    restore(project, "v2_upgraded")
    assert call("verify")[0] == 0
    assert project.build().built == []
    saved = json.loads((project.folder / "states.json").read_text())["tokens"]
    loader = TokenLoader(project.dataset, seed=3)
    loader.load_state_dict(saved["state"])
    assert [batch[0].tolist() for batch in loader] == saved["rest"]

from itertools import pairwise

import pytest

from dataprep_assets.errors import SettingsError
from dataprep_assets.project.load import load_project

CORPUS = "corpora:\n  web:\n    files: raw\n"
DATASET = CORPUS + "datasets:\n  d: "


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "dataprep.yaml").write_bytes(text.encode(encoding))
    return load_project(tmp_path).settings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ouput: x", 'dataprep.yaml:1: ouput: unknown key. Did you mean "output"?'),
        (CORPUS + "    txt: body", ':4: corpora.web.txt: unknown key. Did you mean "text"?'),
        (CORPUS + "  web:\n    files: other", ':4: "web" is given twice'),
        (CORPUS + "    max_rejected: 5", ":4: corpora.web.max_rejected: Input should be less"),
        (CORPUS + "    max_rejected: 0,01", "expected a number, such as 0.01, not '0,01'"),
        (CORPUS + "    separator: '\\n'", "only in double quotes"),
        (CORPUS + "datasets:\n  d: {sources: [wbe]}", 'no corpus "wbe". Did you mean "web"?'),
        (CORPUS + "datasets:\n  d: {sources: [web, web]}", '"web" is listed twice'),
        (CORPUS + "datasets:\n  d: {sources: []}", "datasets.d.sources: the list is empty"),
        (CORPUS + "datasets:\n  web: {sources: web}", "both corpora and datasets"),
        (CORPUS + "datasets:\n  d: {sources: web, seq_len: yes}", "expected a whole number"),
        (DATASET + "{sources: web, keep: {tokens: 1.5}}", "a whole number, such as 50000, 500M"),
        (DATASET + "{sources: web, keep: {tokens: 2.000}}", "a whole number"),
        (DATASET + "{sources: web, keep: {tokens: 1, documents: 1}}", "give one of tokens,"),
        (DATASET + "{sources: {web: 1, falcon: }}", '"falcon" has no weight'),
        (DATASET + "{sources: {web: {wieght: 1}}}", 'Did you mean "weight"'),
        (DATASET + "{sources: [web, g]}\ngroups: {g: web}", '"web" is in more than one'),
        ("groups: {a: b, b: a}", "groups.a holds itself: a > b > a"),
        (CORPUS + "    subsets: python", "subsets is only for the presets"),
        ("corpora:\n  my-web: {files: raw}", ":2: corpora.my-web: a name is"),
        ("corpora:\n  web: {}", "corpora.web: files is required"),
        ("corpora:\n   a: {files: x}\n  b: {files: y}", "Check the indentation"),
        ("corpora:\n\tweb: {}", ":2: YAML takes no tab here"),
        ("corpora:\n  web:\n    files: *.jsonl", "starts with * in quotes"),
        ("schedule: nightly", "five fields of a cron line"),
        ("schedule: 0 99 * * *", '"99" is out of range'),
        ("- a list", "expected lines of `key: value`"),
        ("output: !!python/object/apply:os.getcwd []", "could not determine a constructor"),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, text, message):
    with pytest.raises(SettingsError) as raised:
        load(tmp_path, text)
    assert message in str(raised.value)


def test_values_mean_what_they_look_like(tmp_path):
    settings = load(
        tmp_path,
        "corpora:\n  2024: {files: no, text: [on, 1], max_rejected: 1e-3}\n"
        "datasets:\n  d: {sources: 2024, seed: 010}\nsensors: false\ncompute:\n",
    )
    corpus = settings.corpora["2024"]
    assert (corpus.files, corpus.text, corpus.max_rejected) == (("no",), ("on", "1"), 0.001)
    assert settings.datasets["d"].seed == 10
    assert not settings.sensors.enabled


@pytest.mark.parametrize("budget", ["2B", "2b", "2e9", "2000M", "2_000_000_000", "'2,000,000,000'"])
def test_a_budget_can_be_written_in_the_usual_ways(tmp_path, budget):
    settings = load(tmp_path, DATASET + f"{{sources: web, keep: {{tokens: {budget}}}}}")
    assert settings.datasets["d"].keep.tokens == 2 * 10**9


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    assert load(tmp_path, CORPUS.replace("\n", "\r\n"), "utf-8-sig") == load(tmp_path, CORPUS)
    with pytest.raises(SettingsError, match="Save it as UTF-8"):
        load(tmp_path, CORPUS, "utf-16")


def test_anchors_share_settings(tmp_path):
    settings = load(tmp_path, "corpora:\n  a: &a {files: x, text: body}\n  b: {<<: *a, files: y}")
    assert (settings.corpora["b"].files, settings.corpora["b"].text) == (("y",), ("body",))


def test_a_project_in_a_folder_above_is_named(tmp_path):
    (tmp_path / "dataprep.yaml").touch()
    (tmp_path / "raw").mkdir()
    with pytest.raises(SettingsError, match=f"Did you mean the project in {tmp_path}"):
        load_project(tmp_path / "raw")


def test_every_section_is_optional(tmp_path):
    assert load(tmp_path, "# nothing yet\n").tokenizer.name == "EleutherAI/gpt-neox-20b"


@pytest.mark.parametrize(
    ("given", "near"),
    [
        ("epochs", "max_epochs"),
        ("seqlen", "seq_len"),
        ("tokens", "keep: {tokens: …}"),
        ("shuffle", None),
        ("decode", None),
    ],
)
def test_a_key_is_suggested_only_when_it_is_near(project, given, near):
    project.configure(dataset={given: 1})
    with pytest.raises(SettingsError) as raised:
        project.graph()
    assert (f'Did you mean "{near}"?' if near else "Choose from") in str(raised.value)


def test_groups_that_share_members_are_entered_once(project):
    levels = [[f"g{n}a", f"g{n}b"] for n in range(300)] + [["web"]]
    groups = {name: below for level, below in pairwise(levels) for name in level}
    project.configure(groups=groups, dataset={"sources": ["g0a"]})
    assert project.graph().groups["g0a"] == ["web"]

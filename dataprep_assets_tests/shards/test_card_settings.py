"""The settings on a data card, pasted into a project file."""

import html
import re

import pytest
import yaml

from dataprep_assets.project.load import load_project
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.cards import card_file, texts_in
from dataprep_assets_tests.support.cleaning import built, prose, texts_written
from dataprep_assets_tests.support.fine_tuning import sft, talk
from dataprep_assets_tests.support.languages import FRENCH, GERMAN, keep, thresholds
from dataprep_assets_tests.support.project import jsonl


def paste_settings(project, *files):
    """Replace the project file by the card's settings, with paths in place of each FILES."""
    (block,) = re.findall(r'yaml">(.*?)</pre>', card_file(project.dataset).read_text(), re.S)
    text = html.unescape(block).split("files: FILES")
    filled = "".join(f"{part}files: {path}" for part, path in zip(text, files, strict=False))
    assert len(text) == len(files) + 1
    pasted = f"{filled}{text[-1]}\n"
    project.put("../dataprep.yaml", pasted.encode())


def rule_lines(project):
    return texts_in(project.dataset, r"<h4>(.*?)</h4>")


def paste_under_clean(project, *lines):
    text = "corpora:\n  web:\n    files: raw\n    clean:\n"
    (file := project.folder / "pasted.yaml").write_text(
        text + "".join(f"      {line}\n" for line in lines)
    )
    return load_project(file).settings.corpora["web"].clean


def test_the_pasted_settings_describe_the_same_build(project):
    records = [{"title": f"No {n}.", "body": prose(n), "n": n} for n in range(40)]
    project.put("a.jsonl", jsonl(records))
    project.add_corpus("books", [prose(n) for n in range(50, 70)])
    project.put("../evals.jsonl", jsonl([{"question": prose(3)}]))
    project.put("../rules.py", b"def same(document): return document\ndef one(document): return 1")
    clean = {
        "recipe": "fineweb",
        "language": False,
        "gopher_quality": {"min_words": 20, "min_stop_words": False},
        "python": "rules.py:same",
    }
    dataset = {
        "sources": {"all": {"weight": 3, "where": "n > 1 AND mine > 0"}, "books": 1},
        "keep": {"tokens": "2k"},
        "dedup": {"min_overlap": 0.7},
        "decontaminate": {"files": "evals.jsonl", "text": "question"},
        "validation": 0.2,
        "segment_tokens": False,
    }
    corpus = {"text": ["title", "body"], "separator": "\n", "clean": clean}
    scorers = {"mine": {"python": "rules.py:one"}}
    project.configure(corpus, dataset, groups={"all": ["web"]}, scorers=scorers)
    built(project)
    before = shards.published_bytes(project.dataset)
    paste_settings(project, "raw", "books", "evals.jsonl")
    assert built(project).built == []
    assert shards.published_bytes(project.dataset) == before


def test_the_pasted_settings_of_a_fine_tuning_set_keep_their_types(project):
    variables = {"think": False, "budget": 512, "name": "no", "version": "1e5"}
    sft(project, map(talk, range(5)), own={"template_args": variables, "clean": {"pii": True}})
    text = (project.folder / "dataprep.yaml").read_text().replace("1e5", '"1e5"')
    project.put("../dataprep.yaml", text.encode())
    built(project)
    paste_settings(project, "chat")
    assert load_project(project.folder).settings.instruct["chat"].template_args == variables
    assert built(project).built == []


def test_each_rules_line_loads_under_clean(project):
    project.put("../blocked.txt", b"spam.test\n")
    project.put("a.jsonl", jsonl({"text": prose(n), "url": "http://a.test"} for n in range(5)))
    clean = {"recipe": "fineweb", "language": False, "urls": {"domains": "blocked.txt"}}
    project.configure({"clean": clean | {"code_quality": {"max_mean_line_length": 5000}}})
    built(project)
    lines = rule_lines(project)
    assert {
        "gopher_quality: {min_words: 50}",
        "gopher_quality: {max_words: 100000}",
        "c4: {lorem_ipsum: true}",
        "urls: {domains: [blocked.txt]}",
    } <= set(lines)
    for line in lines:
        assert paste_under_clean(project, line).steps == list(yaml.safe_load(line))


@pytest.mark.slow
def test_a_languages_line_changes_that_language_alone(project):
    project.put("../configs/deu_Latn.yml", thresholds())
    project.write("a.jsonl", [GERMAN, prose(1), FRENCH])
    keep(project, ["en", "de"])
    built(project)
    assert texts_written(project) == [GERMAN, prose(1)]
    lines = rule_lines(project)
    assert "language: {keep: [en, de]}" in lines
    for line in (line for line in lines if line.startswith("by_language")):
        paste_under_clean(project, "recipe: fineweb", line)
    (line,) = (line for line in lines if "deu_Latn: {gopher_quality: {min_words: 50" in line)
    project.settings["corpora"]["web"]["clean"] |= yaml.safe_load(line.replace("50", "5000"))
    project.configure()
    built(project)
    assert texts_written(project) == [prose(1)]


def test_a_rule_without_a_threshold_shows_what_it_drops(project, call):
    long = f"{prose(1, 30)} Write to ann@example.net about the {{ sign. {prose(2)}"
    project.write("a.jsonl", [prose(3), long])
    project.configure({"clean": {"c4": True, "pii": True}})
    built(project)
    (shown,) = texts_in(project.dataset, r"<h4><code>c4: {curly_bracket: true}(.*?)</details>")
    assert shown.startswith("Drops 1 as curly_bracket Dropped · web/a.jsonl:2 … ")
    assert "Write to email@example.com about the { sign." in shown
    said = call("trace", "pretrain", "--document", "a.jsonl:2")[1]
    assert "c4: curly_bracket, by the setting c4.curly_bracket." in said


def test_what_a_function_drops_is_named_and_not_quoted(project):
    project.write("a.jsonl", [prose(3), "A password."])
    rule = "from dataprep_assets.plugins import Drop\n"
    rule += "def f(d): return Drop('unsafe') if 'password' in d.text else d"
    project.put("../rules.py", rule.encode())
    project.configure({"clean": {"python": "rules.py:f"}})
    built(project)
    (shown,) = texts_in(project.dataset, r"<h4>(.*?)</details>")
    assert shown.startswith("python: {functions: ['rules.py:f']} Drops 1 as unsafe Dropped · web/a")
    assert "password" not in card_file(project.dataset).read_text()

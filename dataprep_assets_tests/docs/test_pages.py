"""The docs name every setting and flag, their links resolve, and their YAML loads."""

import argparse
import re
import shlex
from urllib.parse import urlsplit

import pytest
import yaml
from jsonschema import Draft202012Validator
from markdown_it import MarkdownIt

from dataprep_assets.cli.arguments import make_parser
from dataprep_assets.project.schema import project_schema
from dataprep_assets_tests.support.guides import ROOT, code_blocks

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def inline(page, *types):
    return [one for token in tokens(page) for one in token.children or () if one.type in types]


def documented_words():
    """Return the words in the reference pages' code spans. A code block alone explains nothing."""
    pages = (ROOT / "docs" / "reference").glob("*.md")
    spans = (one.content for page in pages for one in inline(page, "code_inline"))
    return {word for span in spans for word in re.findall(r"[\w-]+", span)}


def anchors(page):
    """Return the ids that GitHub gives a page's headings."""
    found = tokens(page)
    titles = (found[n + 1].content for n, one in enumerate(found) if one.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    found = (
        one.attrs.get("href") or one.attrs["src"] for one in inline(page, "link_open", "image")
    )
    return [link for link in map(urlsplit, found) if not link.scheme]


def test_every_setting_is_documented():
    schema = project_schema()
    sections = [schema, *schema["$defs"].values()]
    settings = {name for section in sections for name in section.get("properties", ())}
    assert {"seq_len", "min_words", "train_yaml"} < settings
    assert settings - documented_words() == set()


def test_every_command_and_flag_is_documented():
    (commands,) = (a for a in make_parser()._actions if isinstance(a, argparse._SubParsersAction))
    words = documented_words()
    assert set(commands.choices) - words == set()
    flags = [action.option_strings for one in commands.choices.values() for action in one._actions]
    assert ["--dry-run"] in flags
    assert [spellings for spellings in flags if spellings and words.isdisjoint(spellings)] == []


@each_page
def test_links_resolve(page):
    for link in links(page):
        target = page.parent / link.path if link.path else page
        assert target.exists(), link.geturl()
        assert not link.fragment or link.fragment in anchors(target), link.geturl()


def test_the_readme_links_to_every_page():
    linked = {(ROOT / link.path).resolve() for link in links(PAGES[0])}
    assert set(PAGES[1:]) - linked == set()


@each_page
def test_project_files_fit_the_schema(page):
    validator = Draft202012Validator(project_schema())
    for language, _, text in code_blocks(page):
        # One block is for Dagster's own dagster.yaml.
        if language == "yaml" and not text.startswith("storage:"):
            validator.validate(yaml.safe_load(text) or {})


@each_page
def test_commands_parse(page):
    blocks = (text for language, _, text in code_blocks(page) if language == "sh")
    for line in (line for text in blocks for line in text.splitlines()):
        if command := re.match(r"(?:\.venv/bin/)?dataprep ([^>&]*)", line):
            assert make_parser().parse_args(shlex.split(command[1], comments=True)).command

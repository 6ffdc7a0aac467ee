"""The JSON schema that `init` writes, as an editor applies it to YAML."""

import json
import re

import pytest
import yaml
from jsonschema import Draft202012Validator

from dataprep_assets.project.load import load_project
from dataprep_assets.project.schema import descriptions, project_schema

VALIDATOR = Draft202012Validator(project_schema())
CORPUS = "corpora: {web: {files: raw}}\n"


def dataset(settings):
    return f"{CORPUS}datasets: {{d: {{{settings}}}}}"


def test_the_schema_is_itself_valid():
    Draft202012Validator.check_schema(project_schema())


def described_settings():
    schema = project_schema()
    sections = {"Settings": schema, **schema["$defs"]}
    return {
        f"{section}.{name}": setting.get("description", "")
        for section, own in sections.items()
        for name, setting in own.get("properties", {}).items()
    }


def test_every_setting_is_described_in_a_sentence():
    described = described_settings()
    assert len(described) > 200
    assert [name for name, text in described.items() if not re.fullmatch(r"\S+ .+\.", text)] == []
    for section in ("GopherQuality", "GopherQualityForLanguage"):
        assert "if the number of its words is below this" in described[f"{section}.min_words"]


def test_no_description_outlives_its_setting():
    shown = "\n".join(described_settings().values())
    texts = [text for section in descriptions().values() for text in section.values()]
    assert [text for text in texts if text not in shown] == []


@pytest.mark.parametrize("flags", [[], ["--example"]])
def test_a_new_project_points_at_a_schema_that_takes_it(tmp_path, call, flags):
    assert call("init", str(tmp_path / "new"), *flags)[0] == 0
    text = (tmp_path / "new/dataprep.yaml").read_text()
    name = text.splitlines()[0].removeprefix("# yaml-language-server: $schema=")
    schema = json.loads((tmp_path / "new" / name).read_text())
    assert list(Draft202012Validator(schema).iter_errors(yaml.safe_load(text))) == []


@pytest.mark.parametrize(
    "text",
    [
        "corpora: {web: {files: [a, b], text: body, max_rejected: 5%, clean: fineweb}}",
        "corpora: {web: {files: 2024, clean: {pii: yes, gopher_quality: {min_words: off}}}}",
        f"{CORPUS}entropies:\n  web:\nsensors: false\ntokenizer: gpt2\nvalidation: 1e-3",
        dataset("sources: web, keep: {tokens: 1.5B}, dedup: near, decontaminate: evals.jsonl"),
        dataset("sources: {web: 2}, fields: [url], format: documents, seed: "),
        dataset("sources: [{web: {weight: 1, max_epochs: 2}}], decontaminate: [{files: e}]"),
    ],
)
def test_what_the_loader_takes_is_valid(tmp_path, text):
    (tmp_path / "dataprep.yaml").write_text(text)
    load_project(tmp_path)
    assert list(VALIDATOR.iter_errors(yaml.safe_load(text))) == []


@pytest.mark.parametrize(
    "text",
    [
        "corpus: {web: {files: raw}}",
        "corpora: {web: {files: raw, clean: finweb}}",
        "corpora: {web: {files: raw, clean: {gopher_quality: {min_wrods: 3}}}}",
        dataset("sources: web, seq_length: 9"),
        dataset("sources: web, seq_len: long"),
        dataset("sources: web, format: tfrecord"),
        dataset("sources: web, keep: {tokens: many}"),
        dataset("seq_len: 9"),
    ],
)
def test_a_typing_mistake_is_invalid(text):
    assert not VALIDATOR.is_valid(yaml.safe_load(text))

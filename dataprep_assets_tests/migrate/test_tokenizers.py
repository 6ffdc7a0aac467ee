"""Tokenizers that version 0.1 resolved, rightly or wrongly, under a name on the hub."""

import json
import shutil
import subprocess
import sys

import huggingface_hub
import pytest
from tokenizers import Tokenizer

from dataprep_assets.project.settings import TokenizerSettings
from dataprep_assets.storage.locate import locate
from dataprep_assets.tokens.tokenizer.resolve import memo_file_of
from dataprep_assets.tokens.tokenizer.sources import own_files
from dataprep_assets_tests.support.stored import restore

NAME = "someone/model"
BOS, PAD = "<\uff5cbegin▁of▁sentence\uff5c>", "<|padding|>"


class Hub:
    """Stands in for the hub, whose main branch is whatever `folder` holds at each `push`."""

    def __init__(self, folder, cache):
        self.folder, self.cache, self.commits, self.online = folder, cache, {}, True

    def push(self, **config):
        files = {file.name: file.read_bytes() for file in self.folder.iterdir()}
        changed = json.loads(files["tokenizer_config.json"]) | config
        files["tokenizer_config.json"] = json.dumps(changed).encode()
        self.commits[str(len(self.commits)) * 40] = files

    def download(self, name, revision=None, **options):
        if not self.online:
            raise ConnectionError("no route")
        commit = revision or max(self.commits)
        snapshot = self.cache / "models--someone--model/snapshots" / commit
        snapshot.mkdir(parents=True, exist_ok=True)
        for file, data in self.commits[commit].items():
            (snapshot / file).write_bytes(data)
        return str(snapshot)


@pytest.fixture
def stand_in(project, tmp_path, monkeypatch):
    hub = Hub(project.folder / "model", tmp_path / "hub")
    monkeypatch.setattr(huggingface_hub, "snapshot_download", hub.download)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(hub.cache))
    return hub


def stored(project, case, name=NAME):
    """Returns the memo's file. That of a folder is named after the folder's path and times."""
    restore(project, f"v1_tokenizers/{case}").fill("a")
    project.configure(tokenizer=name)
    (memo,) = project.out.glob("cache/tokenizers/*.json")
    files, folder = own_files(name, str(project.folder)), locate(str(memo.parent))
    return memo.rename(memo_file_of(TokenizerSettings(name=name), files, folder, False).url)


def resolved(project):
    graph = project.graph()
    graph.upgrade(graph)
    return graph.named(["web/tokens"])[0].tokenizer()


def id_of(project, token):
    return Tokenizer.from_file(str(project.folder / "model/tokenizer.json")).token_to_id(token)


def test_a_folder_gains_its_lost_bos(project):
    stored(project, "lost_bos", "model")
    assert resolved(project).vocabulary.bos == id_of(project, BOS)


def test_a_folder_gains_the_end_of_text_of_its_map(project):
    stored(project, "end_in_map", "model")
    assert resolved(project).vocabulary.eos == id_of(project, PAD)


def test_a_right_conversion_is_kept_without_transformers(project):
    fingerprint = json.loads(stored(project, "converted", "model").read_text())["fingerprint"]
    script = (
        "import sys; from dataprep_assets.cli.main import main; main(['status']); "
        "assert 'transformers' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=project.folder, check=True)
    assert resolved(project).vocabulary.fingerprint == fingerprint
    (project.folder / "model/tokenizer.json").touch()
    assert resolved(project).vocabulary.fingerprint == fingerprint


@pytest.mark.parametrize("is_downloaded", [False, True])
def test_a_hub_name_gains_its_bos(project, stand_in, is_downloaded):
    stored(project, "lost_bos")
    stand_in.push()
    if is_downloaded:
        stand_in.download(NAME)
        stand_in.online = False
    assert resolved(project).vocabulary.bos == id_of(project, BOS)


@pytest.mark.parametrize("case", ["lost_bos", "plain_end"])
def test_a_hub_name_is_not_moved_to_a_newer_revision(project, stand_in, case):
    eos = json.loads(stored(project, case).read_text())["eos"]
    stand_in.push(eos_token="<|endoftext|>")
    assert resolved(project).vocabulary.eos == eos
    assert "another revision" in resolved(project).notes[0]


def test_a_hub_name_that_cannot_be_checked_is_kept_until_it_can(project, stand_in):
    fingerprint = json.loads(stored(project, "lost_bos").read_text())["fingerprint"]
    stand_in.push()
    stand_in.online = False
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_OFFLINE", "1")
        assert resolved(project).vocabulary.fingerprint == fingerprint
        assert "out of reach" in resolved(project).notes[0]
    stand_in.online = True
    assert resolved(project).vocabulary.bos == id_of(project, BOS)


def test_a_lost_definition_comes_back_from_the_same_revision(project, stand_in):
    stored(project, "end_in_map")
    shutil.rmtree(project.out)
    (project.folder / "model/special_tokens_map.json").unlink()
    stand_in.push()
    resolved(project).file.remove()
    stand_in.push(eos_token=PAD)
    assert resolved(project).vocabulary.eos == id_of(project, "<|endoftext|>")


def test_a_damaged_end_of_text_is_taken_from_the_files_again(project):
    memo = stored(project, "converted", "model")
    memo.write_text(json.dumps(json.loads(memo.read_text()) | {"eos": 99}))
    assert resolved(project).vocabulary.eos == id_of(project, "<|endoftext|>")

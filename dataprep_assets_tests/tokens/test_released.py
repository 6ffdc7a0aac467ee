"""Projects whose tokenizer the first release resolved, rightly or wrongly."""

import json
import shutil
import subprocess
import sys

import huggingface_hub
import pytest
import xxhash

from dataprep_assets.migrate import tokenizers as released
from dataprep_assets.project.settings import TokenizerSettings
from dataprep_assets.storage.locate import locate
from dataprep_assets.tokens.tokenizer.conversion import Conversion
from dataprep_assets.tokens.tokenizer.resolve import resolve

END, PAD = "<|endoftext|>", "<|padding|>"
NAME = "someone/model"


def resolved(project, name="model"):
    folder = locate(str(project.out / "cache/tokenizers"))
    return resolve(TokenizerSettings(name=name), str(project.folder), folder)


def as_released(project, text, eos, pad, name="model"):
    """Leave in the cache what the first release stored, and return its fingerprint."""
    resolved(project, name)
    (memo,) = project.out.glob("cache/tokenizers/*.json")
    for file in memo.parent.iterdir():
        file.unlink()
    definition = json.loads(text)
    data = json.dumps(definition, ensure_ascii=False, separators=(",", ":")).encode()
    digest = xxhash.xxh3_128_hexdigest(data)
    (memo.parent / f"{digest}.tokenizers").write_bytes(data)
    size = definition["added_tokens"][-1]["id"] + 1
    fields = {"kind": "tokenizers", "fingerprint": digest, "size": size, "bos": None}
    memo.write_text(json.dumps({"format_version": 1, **fields, "eos": eos, "pad": pad}))
    return digest


class Hub:
    """Stands in for the hub, whose main branch is whatever `folder` holds at each `push`."""

    def __init__(self, folder, cache):
        self.folder, self.cache, self.commits, self.online = folder, cache, {}, True

    def push(self):
        files = {file.name: file.read_bytes() for file in self.folder.iterdir()}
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
def stand_in(small, tmp_path, monkeypatch):
    hub = Hub(small.path, tmp_path / "hub")
    monkeypatch.setattr(huggingface_hub, "snapshot_download", hub.download)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(hub.cache))
    return hub


@pytest.fixture
def without_bos(project, small, stand_in):
    """The project has DeepSeek's shape from the hub, and lost its BOS."""
    small.as_deepseek()
    stand_in.push()
    return as_released(project, small.tokenizer.to_str(), small.eos, small.eos, NAME)


def test_a_folder_gains_its_lost_bos(project, small):
    small.as_deepseek()
    as_released(project, small.tokenizer.to_str(), small.eos, small.eos)
    assert resolved(project).vocabulary.bos == small.bos


def test_a_folder_gains_the_end_of_text_of_its_map(project, small):
    small.save({"eos_token": PAD}, eos_token=END)
    as_released(project, small.tokenizer.to_str(), small.id(END), small.id(PAD))
    assert resolved(project).vocabulary.eos == small.id(PAD)


@pytest.fixture
def converted(project, small):
    """The release took transformers' conversion, which was right."""
    listed = small.listed("<tool>")
    small.save(eos_token=END, tokenizer_class="GPT2Tokenizer", added_tokens_decoder=listed)
    text = small.transformers().backend_tokenizer.to_str()
    return as_released(project, text, small.id(END), small.id(PAD))


def test_a_right_conversion_keeps_its_fingerprint_when_its_files_are_touched(project, converted):
    (project.folder / "model/tokenizer.json").touch()
    assert resolved(project).vocabulary.fingerprint == converted


def test_a_right_conversion_is_kept_without_transformers(project, converted):
    script = (
        "import sys; from dataprep_assets.cli.main import main; main(['status']); "
        "assert 'transformers' not in sys.modules"
    )
    project.fill("a")
    subprocess.run([sys.executable, "-c", script], cwd=project.folder, check=True)
    assert resolved(project).vocabulary.fingerprint == converted


def test_a_hub_name_gains_its_bos_offline(project, small, stand_in, without_bos):
    stand_in.online = False
    assert resolved(project, NAME).vocabulary.bos == small.bos


def test_a_hub_name_gains_its_bos_on_another_machine(project, small, stand_in, without_bos):
    shutil.rmtree(stand_in.cache)
    assert resolved(project, NAME).vocabulary.bos == small.bos


def test_a_hub_name_is_not_moved_to_a_newer_revision(project, small, stand_in, without_bos):
    shutil.rmtree(stand_in.cache)
    small.as_deepseek(eos_token=END)
    stand_in.push()
    tokenizer = resolved(project, NAME)
    assert tokenizer.vocabulary.eos == small.eos
    assert "another revision" in tokenizer.notes[0]


def test_a_hub_name_that_cannot_be_checked_is_kept_with_a_note(project, stand_in, without_bos):
    shutil.rmtree(stand_in.cache)
    stand_in.online = False
    tokenizer = resolved(project, NAME)
    assert tokenizer.vocabulary.fingerprint == without_bos
    assert "out of reach" in tokenizer.notes[0]


def test_the_check_is_made_when_offline_mode_ends(project, small, stand_in, without_bos):
    shutil.rmtree(stand_in.cache)
    stand_in.online = False
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_OFFLINE", "1")
        resolved(project, NAME)
    stand_in.online = True
    assert resolved(project, NAME).vocabulary.bos == small.bos


def test_a_lost_definition_comes_back_from_the_same_revision(project, small, stand_in):
    small.save(eos_token=END)
    stand_in.push()
    resolved(project, NAME).file.remove()
    small.save(eos_token=PAD)
    stand_in.push()
    assert resolved(project, NAME).vocabulary.eos == small.id(END)


def test_an_end_of_text_from_the_plain_vocabulary_is_not_moved_to_a_newer_revision(
    project, small, stand_in
):
    small.save(eos_token="a")
    stand_in.push()
    as_released(project, small.tokenizer.to_str(), small.id("a"), small.id(PAD), NAME)
    shutil.rmtree(stand_in.cache)
    small.save(eos_token=END)
    stand_in.push()
    assert resolved(project, NAME).vocabulary.eos == small.id("a")


def test_a_pad_from_the_plain_vocabulary_that_only_transformers_names_is_kept(
    project, small, monkeypatch
):
    small.save(eos_token=END)
    definition = json.loads(small.tokenizer.to_str())
    as_released(project, json.dumps(definition), small.id(END), small.id("a"))
    by_class = Conversion(definition, {"eos_token": END, "pad_token": "a"})
    monkeypatch.setattr(released, "convert", lambda files: by_class)
    assert resolved(project).vocabulary.pad == small.id("a")


def test_a_damaged_end_of_text_is_taken_from_the_files_again(project, small):
    small.save(eos_token=END)
    as_released(project, small.tokenizer.to_str(), small.id("a"), small.id(PAD))
    assert resolved(project).vocabulary.eos == small.id(END)

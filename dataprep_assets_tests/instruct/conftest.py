from functools import cache

import pytest
from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

from dataprep_assets.cli.commands import validate
from dataprep_assets.instruct.templates.source import chat_model
from dataprep_assets.storage.locate import locate
from dataprep_assets_tests.support.chats import chat_set, table_of, trained_texts
from dataprep_assets_tests.support.cleaning import built


@pytest.fixture(scope="session")
def tokenizer_folder(tmp_path_factory):
    return locate(str(tmp_path_factory.mktemp("tokenizers")))


@pytest.fixture
def call(call, tokenizer_folder, monkeypatch):
    """Gives `validate` the session's tokenizers, which saves a second a call."""

    def shared_model(name, settings, base, scratch):
        return chat_model(name, settings, base, tokenizer_folder)

    monkeypatch.setattr(validate, "chat_model", shared_model)
    return call


@cache
def mistral_v3():
    return MistralTokenizer.v3().instruct_tokenizer.tokenizer


@pytest.fixture(params=["mistral-v3", "model"])
def trained(request, project):
    """Builds some records, and gives the trained text of each line."""

    def build(*records, **settings):
        tokenizer = chat_set(project, records, tokenizer=request.param, **settings)
        if request.param != "model":
            # The fast engine takes a second to load, and test_golden.py checks its ids.
            del project.settings["instruct"]["chat"]["tokenizer"]
            project.configure(tokenizer={"name": request.param, "engine": "reference"})
            tokenizer = mistral_v3()
        built(project, "chat")
        texts = {}
        for row in table_of(project):
            own = map(str.strip, trained_texts(tokenizer.decode, row["input_ids"], row["labels"]))
            texts[row["line"]] = " ".join([*filter(None, [texts.get(row["line"])]), *own])
        return texts

    return build

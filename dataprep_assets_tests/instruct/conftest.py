import pytest
from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

from dataprep_assets_tests.support.chats import chat_set, table_of, trained_texts
from dataprep_assets_tests.support.cleaning import built


@pytest.fixture(params=["mistral-v3", "model"])
def trained(request, project):
    """Builds some records, and gives the trained text of each line."""

    def build(*records, **settings):
        tokenizer = chat_set(project, records, tokenizer=request.param, **settings)
        if request.param != "model":
            tokenizer = MistralTokenizer.v3().instruct_tokenizer.tokenizer
        built(project, "chat")
        texts = {}
        for row in table_of(project):
            own = map(str.strip, trained_texts(tokenizer.decode, row["input_ids"], row["labels"]))
            texts[row["line"]] = " ".join([*filter(None, [texts.get(row["line"])]), *own])
        return texts

    return build

"""Model folders in the shapes of well-known families, made from vocabularies that download."""

import json
from importlib.resources import files

import pytest
from tokenizers import AddedToken, Tokenizer, normalizers, processors


class Folder:
    """A model's folder, whose tokenizer.json starts as `tokenizer`."""

    def __init__(self, path, tokenizer):
        self.path, self.tokenizer = path, tokenizer
        path.mkdir(parents=True, exist_ok=True)

    def add(self, *special, plain=()):
        self.tokenizer.add_special_tokens(list(special))
        self.tokenizer.add_tokens([AddedToken(token, normalized=False) for token in plain])
        return self

    def with_template(self, bos):
        pair = (bos, self.id(bos))
        self.tokenizer.post_processor = processors.TemplateProcessing([bos, "$A"], None, [pair])
        return self

    def save(self, special_tokens_map=None, added_tokens=None, **config):
        self.tokenizer.save(str(self.path / "tokenizer.json"))
        parts = {"special_tokens_map": special_tokens_map, "added_tokens": added_tokens}
        for name, content in (parts | {"tokenizer_config": config}).items():
            if content is not None:
                (self.path / f"{name}.json").write_text(json.dumps(content))
        return self

    def listed(self, *more):
        """The config's list of the added tokens, followed by more that tokenizer.json lacks."""
        own = self.tokenizer.get_added_tokens_decoder()
        tokens = {index: token.__getstate__() for index, token in own.items()}
        for index, content in enumerate(more, self.tokenizer.get_vocab_size()):
            tokens[index] = {"content": content, "special": False, "normalized": False}
        return tokens

    def id(self, token):
        return self.tokenizer.token_to_id(token)

    def ids(self, text):
        self.tokenizer.encode_special_tokens = True
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def transformers(self):
        from transformers import AutoTokenizer

        return AutoTokenizer.from_pretrained(self.path, split_special_tokens=True)

    def as_deepseek(self, **config):
        bos, eos = "<\uff5cbegin▁of▁sentence\uff5c>", "<\uff5cend▁of▁sentence\uff5c>"
        self.add(bos, eos)
        self.bos, self.eos = self.id(bos), self.id(eos)
        self.tokenizer.post_processor = processors.ByteLevel()
        named = {"bos_token": bos, "eos_token": eos, "pad_token": eos}
        named = {role: {"__type": "AddedToken", "content": token} for role, token in named.items()}
        settings = {"tokenizer_class": "LlamaTokenizerFast", "add_bos_token": True, "legacy": True}
        return self.save(**settings | named | config)


@pytest.fixture
def small(project):
    """A folder with the small byte-level vocabulary, which the project uses."""
    project.configure(tokenizer="model")
    return Folder(project.folder / "model", Tokenizer.from_str(project.tokenizer.to_str()))


@pytest.fixture
def byte_level(small, hub):
    """A folder with SmolLM2's vocabulary, which splits digits as no class of transformers does."""
    source = hub("HuggingFaceTB/SmolLM2-135M-Instruct") / "tokenizer.json"
    return Folder(small.path, Tokenizer.from_file(str(source)))


@pytest.fixture(scope="session")
def converted_mistral(tmp_path_factory):
    from transformers import LlamaTokenizer

    folder = tmp_path_factory.mktemp("mistral")
    model = files("mistral_common") / "data" / "tokenizer.model.v1"
    (folder / "tokenizer.model").write_bytes(model.read_bytes())
    return LlamaTokenizer.from_pretrained(folder).backend_tokenizer.to_str()


@pytest.fixture
def pieces(small, converted_mistral):
    """A folder with Mistral's SentencePiece vocabulary, laid out as Llama 2's tokenizer.json is."""
    tokenizer = Tokenizer.from_str(converted_mistral)
    tokenizer.pre_tokenizer = None
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    return Folder(small.path, tokenizer)

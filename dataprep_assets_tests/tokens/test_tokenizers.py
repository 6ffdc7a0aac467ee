"""Ids in the shards against each reference library, called here directly."""

import json
import random
import shutil
from importlib.resources import files

import numpy as np
import pytest
from mistral_common.tokens.tokenizers.mistral import MistralTokenizer
from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.records import Block
from dataprep_assets.errors import RefusedError, SettingsError
from dataprep_assets.tokens.engines import exactness
from dataprep_assets.tokens.engines import libraries as engines
from dataprep_assets.tokens.engines.character_bpe import sentencepiece_engine
from dataprep_assets.tokens.job import TokenizeJob
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.texts import AWKWARD, documents

MISTRAL = files("mistral_common") / "data"


@pytest.fixture
def corpus(project):
    project.write("a.jsonl", AWKWARD + documents(60))
    project.write("b.jsonl", ["hi", "", *documents(60, seed=1)])
    return project


def check(project, tokenizer, encode, engine):
    project.configure(tokenizer=tokenizer)
    report = project.build()
    assert [item.reason for item in report.failed] == []
    assert project.published() == project.expected(encode)
    tokens = [item for item in report.built if item.step.kind.name == "tokens"]
    assert {item.step.metadata(item)["engine"] for item in tokens} == {engine}


def hugging_face(path, before=(), after=(0,)):
    reference = Tokenizer.from_file(str(path))
    reference.encode_special_tokens = True
    return lambda text: [*before, *reference.encode(text, add_special_tokens=False).ids, *after]


def test_neox_by_its_name_on_the_hub(corpus, hub):
    name = "EleutherAI/pythia-70m"
    check(corpus, name, hugging_face(hub(name) / "tokenizer.json"), "fastokens")
    assert sum(ids.count(0) for ids in corpus.published()) <= corpus.info()["accounts"]["documents"]
    assert corpus.info()["tokenizer"]["pad"] == 1


@pytest.mark.slow
def test_a_folder_without_tokenizer_json_goes_through_transformers(corpus, hub):
    source = hub("openai-community/gpt2")
    shutil.copytree(source, corpus.folder / "gpt2", ignore=shutil.ignore_patterns("tokenizer.json"))
    check(corpus, "gpt2", hugging_face(source / "tokenizer.json", after=[50256]), "fastokens")


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("mistral-v3", "mistral_instruct_tokenizer_240323.model.v3"),
        ("mistral-v7", "mistral_instruct_tokenizer_241114.model.v7"),
        ("my.model", "tokenizer.model.v1"),
    ],
)
@pytest.mark.slow
def test_sentencepiece_keeps_bos_and_adds_eos(corpus, name, file):
    shutil.copy(MISTRAL / file, corpus.folder / "my.model")
    reference = SentencePieceProcessor(model_file=str(MISTRAL / file))
    check(
        corpus, name, lambda text: reference.encode(text, add_bos=True, add_eos=True), "fastokens"
    )


@pytest.mark.slow
def test_tekken_with_ids_above_65535(corpus):
    reference = MistralTokenizer.v3(is_tekken=True).instruct_tokenizer.tokenizer
    check(corpus, "mistral-tekken", lambda text: reference.encode(text, True, True), "fastokens")
    assert max(map(max, corpus.published())) > 65_535


def test_both_engines_give_the_same_build(corpus):
    check(corpus, "tokenizer.json", corpus.ids, "fastokens")
    fast = shards.published_bytes(corpus.dataset)
    shutil.rmtree(corpus.out / "datasets")
    check(corpus, {"name": "tokenizer.json", "engine": "reference"}, corpus.ids, "reference")
    assert shards.published_bytes(corpus.dataset) == fast


def test_a_template_gives_bos_and_truncation_and_padding_are_ignored(corpus):
    changed = Tokenizer.from_str(corpus.tokenizer.to_str())
    changed.add_special_tokens(["<s>"])
    bos = changed.token_to_id("<s>")
    changed.post_processor = processors.TemplateProcessing("<s> $A", None, [("<s>", bos)])
    changed.enable_truncation(5)
    changed.enable_padding(length=64)
    changed.save(str(corpus.folder / "tokenizer.json"))
    check(corpus, "tokenizer.json", lambda text: [bos, *corpus.ids(text)], "fastokens")


def test_what_fastokens_cannot_load_falls_to_the_reference(corpus):
    changed = Tokenizer.from_str(corpus.tokenizer.to_str())
    changed.normalizer = normalizers.BertNormalizer()
    changed.save(str(corpus.folder / "tokenizer.json"))
    encode = hugging_face(corpus.folder / "tokenizer.json", after=corpus.ids(""))
    check(corpus, "tokenizer.json", encode, "reference")


def word_tokenizer(project, *control):
    words = Tokenizer(models.WordLevel({"a": 0, "b": 1, "?": 2, "END": 3}, unk_token="?"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    words.add_special_tokens(["?", *control])
    words.save(str(project.folder / "tokenizer.json"))
    project.write("a.jsonl", ["a b", "a END b", "b c"])
    project.configure(dataset={"seq_len": 2}, corpus={"max_rejected": 0.5})


def test_a_tokenizer_without_end_of_text_fails_naming_the_setting(project):
    word_tokenizer(project)
    with pytest.raises(SettingsError, match=r"Set tokenizer\.eos_token"):
        project.build()
    project.configure(tokenizer={"name": "tokenizer.json", "eos_token": "</s>"})
    with pytest.raises(SettingsError, match='has no token "</s>"'):
        project.build()


def test_text_that_would_become_a_control_token_is_rejected(project):
    word_tokenizer(project, "END")
    project.configure(tokenizer={"name": "tokenizer.json", "eos_token": "END"})
    project.build()
    assert project.published() == [[0, 1, 3], [1, 2, 3]]
    assert project.info()["accounts"]["rejected"] == 1


def test_a_tokenizers_own_code_is_never_run(project):
    folder = project.folder / "custom"
    folder.mkdir()
    (folder / "vocab.txt").write_text("a\n")
    (folder / "custom.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    config = {"tokenizer_class": "Custom", "auto_map": {"AutoTokenizer": ["custom.Custom", None]}}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    project.configure(tokenizer="custom")
    with pytest.raises(SettingsError, match="needs its own code"):
        project.build()
    assert not (folder / "ran").exists()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("./missing/tokenizer.json", "does not exist"),
        ("raw", "holds no tokenizer.json"),
        ("dataprep.yaml", "no SentencePiece model"),
    ],
)
def test_a_wrong_tokenizer_path_says_so(project, name, message):
    project.configure(tokenizer=name)
    with pytest.raises(SettingsError, match=message):
        project.build()


@pytest.mark.parametrize("repeats", [1, 20_000])
def test_a_difference_from_the_reference_fails_naming_the_setting(project, monkeypatch, repeats):
    """The faulty engine passes the probe, and errs only on a word that the file has."""
    tokenizer = project.graph().named(["web/tokens"])[0].tokenizer()
    real = engines.fastokens_engine(tokenizer)

    def faulty(texts):
        return real([text.replace("rare", "rarer") for text in texts])

    monkeypatch.setattr(engines, "fastokens_engine", lambda tokenizer: faulty)
    block = Block([7], [{"text": "a rare word " * repeats}])
    with pytest.raises(RefusedError, match=r"line 7.*Set tokenizer\.engine to reference"):
        TokenizeJob(tokenizer, TextRule()).convert(block, first=True)


def test_an_engine_that_errs_on_awkward_text_is_not_used(project, monkeypatch):
    tokenizer = project.graph().named(["web/tokens"])[0].tokenizer()
    real = engines.fastokens_engine(tokenizer)

    def faulty(texts):
        return real([text.replace("\u2028", "\n") for text in texts])

    monkeypatch.setattr(engines, "fastokens_engine", lambda tokenizer: faulty)
    assert exactness.fast_engine(tokenizer) is None
    converted = TokenizeJob(tokenizer, TextRule()).convert(Block([1], [{"text": "\u2028"}]), True)
    assert np.array_equal(converted.documents.ids, project.ids("\u2028"))


@pytest.mark.parametrize(
    "file", ["tokenizer.model.v1", "mistral_instruct_tokenizer_241114.model.v7"]
)
@pytest.mark.slow
def test_the_converted_model_gives_sentencepieces_ids(file):
    reference = SentencePieceProcessor(model_file=str(MISTRAL / file))
    encode = sentencepiece_engine(
        (MISTRAL / file).read_bytes(), engines._one_by_one(reference.encode)
    )
    parts = [
        *" \n\t\r\u2581a=.é日\x00",
        " " * 17,
        "the",
        "[REFERENCE_DOC_1]",
        "[REF]",
        "<s>",
        "\U0001f468",
    ]
    rng = random.Random(0)
    texts = ["".join(rng.choices(parts, k=rng.randrange(12))) for _ in range(5000)] + documents(300)
    encoded = encode(texts)
    assert [encoded.of(n).tolist() for n in range(len(texts))] == reference.encode(texts)


@pytest.mark.slow
def test_a_folder_with_only_a_sentencepiece_model_and_its_config(corpus):
    (corpus.folder / "llama").mkdir()
    shutil.copy(MISTRAL / "tokenizer.model.v1", corpus.folder / "llama" / "tokenizer.model")
    config = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True, "eos_token": "</s>"}
    (corpus.folder / "llama" / "tokenizer_config.json").write_text(json.dumps(config))
    corpus.write("a.jsonl", documents(30))
    corpus.configure(tokenizer="llama")
    assert corpus.build().failed == []
    from transformers import AutoTokenizer

    reference = AutoTokenizer.from_pretrained(corpus.folder / "llama", split_special_tokens=True)
    assert corpus.info()["tokenizer"]["bos"] == 1
    assert corpus.published() == corpus.expected(lambda text: [*reference.encode(text), 2])

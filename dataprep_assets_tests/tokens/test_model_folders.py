"""What a model's folder means, by tokenizers and transformers, against what is published."""

import pytest
from tokenizers import Tokenizer, decoders, normalizers

from dataprep_assets.cli.main import main

TEXTS = ["Hello world, it is 2024.", " café  日本語\n\n", "a <tool> b <s> <|endoftext|> c"] * 8
END, PAD = "<|endoftext|>", "<|padding|>"


def check(project, encode):
    """Build, compare the shards with `encode`, and return the notes."""
    project.write("a.jsonl", TEXTS)
    result = project.build()
    assert project.published() == project.expected(encode)
    return "\n".join(note for plan in result.finished for note in plan.step.warnings(plan))


def as_transformers(folder):
    reference = folder.transformers()
    return lambda text: [*reference.encode(text), reference.eos_token_id]


def test_deepseeks_shape_gets_its_bos(project, byte_level):
    folder = byte_level.as_deepseek()
    assert check(project, lambda text: [folder.bos, *folder.ids(text), folder.eos]) == ""


def test_deepseeks_shape_keeps_its_ids_when_transformers_rebuilds_it(project, small, monkeypatch):
    """transformers 5.3 loads this shape with LlamaTokenizer, which drops spaces."""
    from transformers import AutoTokenizer, LlamaTokenizer

    monkeypatch.setattr(AutoTokenizer, "from_pretrained", LlamaTokenizer.from_pretrained)
    small.as_deepseek().as_deepseek(added_tokens_decoder=small.listed("<tool>"))
    small.add(plain=["<tool>"])
    check(project, lambda text: [small.bos, *small.ids(text), small.eos])


def test_llama_3s_shape_gets_one_bos(project, byte_level):
    bos, eos = "<|begin_of_text|>", "<|end_of_text|>"
    folder = byte_level.add(bos, eos, "<|eot_id|>").with_template(bos)
    folder.tokenizer.model.ignore_merges = True
    named = {"bos_token": bos, "eos_token": eos}
    listed = folder.listed()
    folder.save(
        named, tokenizer_class="PreTrainedTokenizerFast", added_tokens_decoder=listed, **named
    )
    assert check(project, as_transformers(folder)) == ""


def test_qwens_shape_gets_the_tokens_of_its_config_without_a_bos(project, byte_level):
    byte_level.tokenizer.normalizer = normalizers.NFC()
    config = {
        "bos_token": None,
        "add_bos_token": False,
        "eos_token": "<|im_end|>",
        "pad_token": END,
    }
    listed = byte_level.listed("<tool>")
    byte_level.save(tokenizer_class="Qwen2Tokenizer", added_tokens_decoder=listed, **config)
    byte_level.add(plain=["<tool>"])
    check(project, lambda text: [*byte_level.ids(text), byte_level.id("<|im_end|>")])


@pytest.mark.slow
def test_gemmas_shape_gets_one_bos(project, pieces):
    pieces.tokenizer.normalizer = normalizers.Replace(" ", "▁")
    pieces.tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    )
    pieces.add("<bos>", "<eos>", "<pad>", "<mask>", plain=["\n\n"]).with_template("<bos>")
    named = {"bos_token": "<bos>", "eos_token": "<eos>", "pad_token": "<pad>"}
    pieces.save(named, tokenizer_class="GemmaTokenizer", add_bos_token=True, **named)
    assert check(project, as_transformers(pieces)) == ""


@pytest.mark.slow
def test_phi_3s_shape_gets_no_bos(project, pieces):
    pieces.add(END, "<|end|>")
    named = {"bos_token": "<s>", "eos_token": END, "pad_token": END}
    config = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": False, "legacy": False}
    added = {token: pieces.id(token) for token in (END, "<|end|>")}
    pieces.save(named, added, added_tokens_decoder=pieces.listed(), **config, **named)
    assert check(project, lambda text: [*pieces.ids(text), pieces.id(END)]) == ""


@pytest.mark.parametrize("lists_tokens", [False, True])
def test_two_ends_of_text_are_settled_as_transformers_does(project, small, lists_tokens):
    config = {"added_tokens_decoder": small.listed()} if lists_tokens else {}
    small.save({"eos_token": PAD}, eos_token=END, tokenizer_class="GPT2Tokenizer", **config)
    assert "disagree on eos_token" in check(project, as_transformers(small))


def test_added_tokens_json_adds_its_token(project, small):
    added = {"<tool>": small.tokenizer.get_vocab_size()}
    small.save(None, added, eos_token=END, tokenizer_class="GPT2Tokenizer")
    assert check(project, as_transformers(small)) == ""


@pytest.mark.parametrize("lists_tokens", [False, True])
def test_an_added_token_that_does_not_get_its_id_is_reported(project, small, lists_tokens):
    config = {"added_tokens_decoder": small.listed()} if lists_tokens else {}
    small.save(None, {"<tool>": 900}, eos_token=END, tokenizer_class="GPT2Tokenizer", **config)
    assert 'gives "<tool>" the id 900' in check(project, as_transformers(small))


def test_a_token_that_only_the_config_makes_special_stays_text(project, small):
    listed = small.add(plain=["<tool>"]).listed()
    listed[small.id("<tool>")]["special"] = True
    small.save(eos_token=END, tokenizer_class="GPT2Tokenizer", added_tokens_decoder=listed)
    check(project, as_transformers(small))


@pytest.mark.parametrize("kind", ["GPT2Tokenizer", "PreTrainedTokenizerFast"])
def test_add_prefix_space_gives_transformers_ids(project, small, kind):
    small.save(eos_token=END, tokenizer_class=kind, add_prefix_space=True)
    assert "disagree on add_prefix_space" in check(project, as_transformers(small))


@pytest.mark.slow
def test_add_prefix_space_can_switch_off_a_sentencepiece_prefix(project, pieces):
    config = {"add_prefix_space": False, "add_bos_token": False}
    pieces.save(eos_token="</s>", tokenizer_class="LlamaTokenizer", **config)
    assert "disagree on add_prefix_space" in check(project, as_transformers(pieces))


def test_a_template_against_add_bos_token_is_reported(project, small):
    small.with_template(PAD).save(
        eos_token=END, add_bos_token=False, tokenizer_class="PreTrainedTokenizerFast"
    )
    assert "disagree on add_bos_token" in check(project, as_transformers(small))


def test_a_bos_that_the_class_once_added_is_reported(project, small):
    small.as_deepseek(add_bos_token=None)
    assert "no BOS is added" in check(project, lambda text: [*small.ids(text), small.eos])


def test_text_that_does_not_decode_back_is_reported(project, small):
    small.tokenizer.normalizer = normalizers.Replace(" ", "")
    small.save(eos_token=END)
    notes = check(project, lambda text: [*small.ids(text), small.id(END)])
    assert "'Hello, world!' does not decode back, but gives 'Hello,world!'" in notes


def test_the_summary_names_the_control_tokens(project, small, call):
    small.add("<s>").with_template("<s>").save()
    project.fill("a")
    bos, eos, pad = map(small.id, ("<s>", END, PAD))
    line = f'BOS "<s>" ({bos}), end-of-text "{END}" ({eos}), pad "{PAD}" ({pad})'
    assert call("build")[1].count(line) == 1


@pytest.fixture
def tokenize_bert(project, hub, capsys):
    folder = hub("google-bert/bert-base-uncased")
    file = project.write("a.jsonl", TEXTS)

    def tokenize(*flags):
        paths = ["--input-files", str(file), "--output-dir", str(project.dataset)]
        sizes = ["--seq-len", "31", "--num-workers", "1"]
        main(["tokenize", "--tokenizer", str(folder), *paths, *sizes, *flags])
        return "".join(capsys.readouterr())

    tokenize.reference = Tokenizer.from_file(str(folder / "tokenizer.json"))
    return tokenize


def test_tokenize_advises_a_token_that_bert_has(tokenize_bert):
    assert tokenize_bert().strip().endswith("as in: --eos-token '[SEP]'")


def test_bert_works_with_the_advised_token(project, tokenize_bert):
    said = tokenize_bert("--eos-token", "[SEP]")
    assert 'BOS "[CLS]" (101), end-of-text "[SEP]" (102), pad "[PAD]" (0)' in said
    assert project.published() == project.expected(lambda t: tokenize_bert.reference.encode(t).ids)

"""The tokenizers that are rewritten for fastokens, against the tokenizers library."""

import os
import random

import pytest
from tokenizers import AddedToken, Regex, Tokenizer, normalizers, pre_tokenizers

from dataprep_assets.tokens.engines import exactness
from dataprep_assets.tokens.engines.word_scanner import unsafe_characters
from dataprep_assets_tests.support.metaspace import LAYOUTS, metaspace_tokenizer
from dataprep_assets_tests.support.texts import AWKWARD, documents

ROUNDS = int(os.getenv("DATAPREP_FUZZ_ROUNDS", "1"))
PARTS = [
    *" \n\t\r\u2581a=.>é日\x00\xa0'1²\u0663\u2167\U0001f468\U0001fae8\u9f98",
    *["  ", " " * 17, "\n\n", "the", " the", "'s", "42", "</", "> </", "<s>", "</s>", "<b>"],
    *["<0x0A>", "<new>", "<mask>", "two words", "<|im_end|>", "\x04", "\u180e", "\v", "\x03"],
]


def texts():
    rng = random.Random(0)
    mixed = ["".join(rng.choices(PARTS, k=rng.randrange(12))) for _ in range(3000 * ROUNDS)]
    return [*mixed, *AWKWARD, *documents(100)]


def fast_engine(project, reference):
    reference.save(str(project.folder / "tokenizer.json"))
    project.configure(tokenizer={"name": "tokenizer.json", "eos_token": end_of(reference)})
    return exactness.fast_engine(project.graph().named(["web/tokens"])[0].tokenizer())


def end_of(reference):
    return "</s>" if reference.token_to_id("</s>") else "<|endoftext|>"


def differing(project, reference, texts):
    encoded = fast_engine(project, reference)(texts)
    reference.encode_special_tokens = True
    expected = reference.encode_batch_fast(texts, add_special_tokens=False)
    return [t for n, t in enumerate(texts) if encoded.of(n).tolist() != expected[n].ids][:5]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.slow
def test_metaspace_bpe_gives_the_references_ids(project, layout):
    added = [AddedToken("<new>", normalized=False, lstrip=layout == "gemma")]
    assert differing(project, metaspace_tokenizer(layout, *added), texts()) == []


@pytest.mark.parametrize("layout", ["llama 2", "metaspace split", "metaspace never"])
@pytest.mark.slow
def test_metaspace_bpe_that_merges_spaces_early_gives_the_references_ids(
    project, converted_mistral, layout
):
    reference = Tokenizer.from_str(converted_mistral)
    reference.normalizer, reference.pre_tokenizer = LAYOUTS[layout]
    runs = [" " * run + word for run in range(40) for word in ("the", "of\n", "(", "1", "\r\n")]
    assert differing(project, reference, [*texts(), *runs, "".join(runs)]) == []


@pytest.mark.slow
def test_metaspace_bpe_matches_normalized_tokens_as_the_reference_does(project):
    added = [AddedToken(spelling, normalized=True) for spelling in ("<new>", "two words")]
    assert differing(project, metaspace_tokenizer("llama 2", *added), texts()) == []


@pytest.mark.parametrize(("layout", "words"), [("llama 2", 17), ("gemma", 1)])
@pytest.mark.slow
def test_metaspace_bpe_with_many_added_words_gives_the_references_ids(project, layout, words):
    added = [AddedToken(f"word{number}", normalized=True) for number in range(words)]
    assert differing(project, metaspace_tokenizer(layout, *added), [*texts(), "a word0 "]) == []


def test_a_byte_level_model_with_an_idle_byte_fallback_keeps_the_fast_path(project):
    reference = Tokenizer.from_str(project.tokenizer.to_str())
    reference.model.byte_fallback = True
    assert differing(project, reference, documents(20)) == []


def test_metaspace_bpe_with_another_normalizer_is_left_to_the_reference(project):
    reference = metaspace_tokenizer("metaspace first")
    reference.normalizer = normalizers.Lowercase()
    assert fast_engine(project, reference) is None


@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "FacebookAI/roberta-base"])
@pytest.mark.slow
def test_a_hub_tokenizer_gives_the_references_ids(project, hub, name):
    reference = Tokenizer.from_file(str(hub(name) / "tokenizer.json"))
    assert differing(project, reference, texts()) == []


@pytest.mark.slow
def test_cuts_at_numerals_agree_on_every_character(project, hub):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    reference = Tokenizer.from_file(str(hub(name) / "tokenizer.json"))
    points = [n for n in range(0x20000) if not 0xD800 <= n < 0xE000]
    assert differing(project, reference, [f"a  {chr(n)}." for n in points]) == []


@pytest.mark.parametrize(
    "token", [AddedToken("<new>"), AddedToken("<new>", rstrip=True), AddedToken("=42"), "  "]
)
def test_added_tokens_keep_their_ids_beside_digits_that_are_split_off(project, token):
    reference = Tokenizer.from_str(project.tokenizer.to_str())
    digits = pre_tokenizers.Digits(individual_digits=True)
    reference.pre_tokenizer = pre_tokenizers.Sequence([digits, reference.pre_tokenizer])
    reference.add_tokens([token])
    assert differing(project, reference, texts()) == []


def test_a_pattern_that_fastokens_does_not_know_keeps_the_mongolian_vowel_separator(project, hub):
    reference = Tokenizer.from_file(str(hub("openai-community/gpt2") / "tokenizer.json"))
    words = Regex(r" ?\p{L}+|\p{N}{1,2}| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+")
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    split = pre_tokenizers.Split(words, "isolated")
    reference.pre_tokenizer = pre_tokenizers.Sequence([split, as_bytes])
    assert differing(project, reference, [*texts(), "a  \u180e. \u180e1\n\n\u180e"]) == []


def test_a_letter_that_python_does_not_know_is_kept_from_the_scanner():
    # U+40000 is unassigned. A later Unicode may make it a letter, which the scanner cuts from ".".
    assert "\U00040000" in unsafe_characters(["ab", "\U00040000."])

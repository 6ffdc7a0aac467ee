"""The engine for Unigram and WordPiece, against the tokenizers library."""

import json
import os
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from dataprep_assets.errors import RefusedError
from dataprep_assets.tokens.engines import exactness
from dataprep_assets.tokens.engines.words import cache
from dataprep_assets_tests.support.texts import AWKWARD, documents

ROUNDS = int(os.getenv("DATAPREP_FUZZ_ROUNDS", "1"))
T5, FLAN, BERT = "google-t5/t5-small", "google/flan-t5-small", "google-bert/bert-base-uncased"
PARTS = [
    *"   \n\t\r\v\f\x00\x01\x85\xa0\u3000\u2581aeI.-0'#é日語한\u0130\u03a3\u00aa\u2026\ufb01\ufffd",
    *"\u0301\u0323\u0340\u200d\ufe0f\uff9e\u0e33\u0600\u094d\u302e\U0001d165\U0001f468\u9f98",
    *["\r\n", "the", "ing", "##", "---", "000", "x" * 31, "y" * 99, "<unk>", "</s>", "[SEP]"],
]


def texts():
    rng = random.Random(0)
    mixed = ["".join(rng.choices(PARTS, k=rng.randrange(12))) for _ in range(2000 * ROUNDS)]
    return [*mixed, *AWKWARD, *documents(50)]


@pytest.fixture
def from_hub(hub):
    return lambda name: Tokenizer.from_file(str(hub(name) / "tokenizer.json"))


def resolved(project, reference):
    reference.save(str(project.folder / "tokenizer.json"))
    reference.encode_special_tokens = True
    end = "</s>" if reference.token_to_id("</s>") is not None else "[SEP]"
    project.configure(tokenizer={"name": "tokenizer.json", "eos_token": end})
    return project.graph().named(["web/tokens"])[0].tokenizer()


def differing(tokenizer, reference, texts):
    assert exactness.engine_name(tokenizer) == "word cache"
    encoded = exactness.fast_engine(tokenizer)(texts)
    expected = reference.encode_batch_fast(texts, add_special_tokens=False)
    return [t for n, t in enumerate(texts) if encoded.of(n).tolist() != expected[n].ids][:5]


@pytest.mark.parametrize(
    "name",
    [
        T5,
        FLAN,
        BERT,
        "google-bert/bert-base-cased",
        pytest.param("FacebookAI/xlm-roberta-base", marks=pytest.mark.slow),
    ],
)
def test_new_and_known_words_get_the_references_ids(project, from_hub, name):
    reference = from_hub(name)
    tokenizer = resolved(project, reference)
    for batch in (texts(), texts()[::-1], [], [""], [" "], ["\x01"], ["\u9f98" * 50]):
        assert differing(tokenizer, reference, batch) == []


@pytest.mark.parametrize("name", [T5, BERT])
def test_text_without_spaces_gets_the_references_ids(project, from_hub, name):
    reference, rng = from_hub(name), random.Random(0)
    lengths = [*range(95, 130), 4095, 4096, 70_000]
    long = ["".join(rng.choices(letters, k=n)) for n in lengths for letters in ("ab0", "日本-。")]
    assert differing(resolved(project, reference), reference, long) == []


def test_ties_between_pieces_are_rounded_as_the_reference_rounds_them(project, from_hub):
    reference, rng = from_hub(T5), random.Random(0)
    pieces = ["\u2581", "a", "b", "aa", "ab", "ba", "bb", "aaa", "aba", "a\u2581b", "cc", "a"]
    scored = [(piece, -0.1 * len(piece) - rng.choice([0, 0.1])) for piece in pieces]
    definition = json.loads(reference.to_str()) | {"added_tokens": [], "post_processor": None}
    reference = Tokenizer.from_str(json.dumps(definition))
    reference.model = models.Unigram([("<unk>", 0.0), ("</s>", 0.0), *scored], 0)
    words = ["".join(rng.choices("aaaabbbc ", k=30)) for _ in range(1000 * ROUNDS)]
    assert differing(resolved(project, reference), reference, words) == []


def test_two_pieces_with_one_id_are_both_found(project, from_hub):
    reference = from_hub(BERT)
    definition = json.loads(reference.to_str())
    definition["model"]["vocab"]["zzalias"] = zebra = reference.token_to_id("zebra")
    (project.folder / "tokenizer.json").write_text(json.dumps(definition))
    project.configure(tokenizer={"name": "tokenizer.json", "eos_token": "[SEP]"})
    engine = exactness.fast_engine(project.graph().named(["web/tokens"])[0].tokenizer())
    assert engine(["zzalias zebra"]).ids.tolist() == [zebra, zebra]


def test_a_cache_that_overflows_under_several_threads_keeps_the_ids(project, from_hub, monkeypatch):
    for name, size in {"SLOT_BITS": 4, "MAX_IDS": 3000, "BATCH_BYTES": 500}.items():
        monkeypatch.setattr(cache, name, size)
    reference, mixed = from_hub(BERT), texts()
    tokenizer = resolved(project, reference)
    batches = [*(mixed[start : start + 10] for start in range(0, 500, 5)), documents(100)]
    assert exactness.fast_engine(tokenizer)
    with ThreadPoolExecutor(3) as threads:
        assert not any(threads.map(lambda batch: differing(tokenizer, reference, batch), batches))


@pytest.mark.parametrize(
    ("name", "stage", "value"),
    [
        (BERT, "normalizer", normalizers.BertNormalizer(clean_text=False)),
        (BERT, "normalizer", None),
        (BERT, "pre_tokenizer", pre_tokenizers.Whitespace()),
        (T5, "normalizer", normalizers.NFKC()),
        (T5, "pre_tokenizer", pre_tokenizers.Metaspace()),
        (FLAN, "pre_tokenizer", pre_tokenizers.Metaspace(split=False)),
    ],
)
def test_other_stages_are_left_to_the_reference(project, from_hub, name, stage, value):
    reference = from_hub(name)
    setattr(reference, stage, value)
    assert exactness.engine_name(resolved(project, reference)) == "reference"


def test_added_tokens_that_text_can_spell_are_left_to_the_reference(project, from_hub):
    reference = from_hub(BERT)
    for_chat = replace(resolved(project, reference), reads_control_tokens=True)
    assert exactness.engine_name(for_chat) == "reference"
    reference.add_tokens(["two words"])
    assert exactness.engine_name(resolved(project, reference)) == "reference"


def test_a_difference_in_a_files_sample_fails_naming_the_engine(project, from_hub, monkeypatch):
    tokenizer, encode = resolved(project, from_hub(BERT)), cache.WordCache.encode

    def faulty(self, texts):
        return encode(self, [text.replace(b"rare", b"rarer") for text in texts])

    monkeypatch.setattr(cache.WordCache, "encode", faulty)
    with pytest.raises(RefusedError, match="line 7, word cache and the reference give different"):
        exactness.encode_checked(tokenizer, ["a rare word"], [7], True)


@pytest.mark.slow
def test_a_build_with_t5_has_the_references_ids(project, from_hub):
    reference = from_hub(T5)
    project.write("a.jsonl", documents(60))
    project.configure(tokenizer=T5)
    assert project.build().failed == []
    assert project.published() == project.expected(lambda text: reference.encode(text).ids)

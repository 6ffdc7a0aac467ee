"""`fim`, and the markers that it shares with `repository`."""

import random
import re

import pytest
from mistral_common.tokens.tokenizers.mistral import MistralTokenizer
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from dataprep_assets.errors import SettingsError
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.cleaning import built, prose
from dataprep_assets_tests.support.code import (
    QWEN,
    STARCODER,
    decoded,
    documents_of,
    source,
    tree,
    with_markers,
)

LAID_OUT = re.compile(r"(?s)<fim_prefix>(.*)<fim_suffix>(.*)<fim_middle>(.*)<\|endoftext\|>")


def build(project, texts, fim=1, **top):
    project.write("a.jsonl", texts)
    project.configure({"fim": fim}, {"format": "megatron", "sequences_per_shard": None}, **top)
    built(project)
    return shards.megatron_documents(project.dataset)


def awkward_files(count):
    pick = random.Random(0)
    bits = ["def", " ", "  ", "\n", "\r\n", "\t", "港", "👩‍💻", "é", "x = 1", "'", "0"]
    return [f"{n}" + "".join(pick.choices(bits, k=pick.randrange(40))) for n in range(count)]


def test_the_three_parts_give_the_file_and_are_tokenized_apart(project):
    documents, found = build(with_markers(project), texts := awkward_files(300)), []
    for ids in documents:
        prefix, suffix, middle = LAID_OUT.fullmatch(text := decoded(project, ids)).groups()
        found.append(prefix + middle + suffix)
        assert ids == project.tokenizer.encode(text).ids
    assert sorted(found) == sorted(texts)


def test_the_share_is_met_and_cuts_fall_anywhere(project):
    texts = [
        decoded(project, ids)
        for ids in build(with_markers(project), [f"{n:09}" for n in range(2000)], 0.3)
    ]
    parts = [match.groups() for match in map(LAID_OUT.fullmatch, texts) if match]
    assert len(parts) == pytest.approx(600, abs=60)
    assert {len(prefix) for prefix, _, _ in parts} == set(range(10))
    # Two uniform cuts give three parts of one mean length.
    assert sum(len(middle) for _, _, middle in parts) / len(parts) == pytest.approx(3.3, abs=0.4)


def test_a_tokenizer_that_puts_a_space_before_a_text_puts_none_after_a_marker(project):
    tokenizer = Tokenizer(models.BPE(byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="always")
    tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback()])
    fallback = [f"<0x{byte:02X}>" for byte in range(256)]
    texts = [prose(n, 1) for n in range(50)]
    tokenizer.train_from_iterator(texts, trainers.BpeTrainer(special_tokens=fallback))
    definition = re.sub(r'"added_tokens":\[.*?\]', '"added_tokens":[]', tokenizer.to_str())
    project.tokenizer = Tokenizer.from_str(definition)
    documents = build(with_markers(project, ["<|endoftext|>", *STARCODER]), texts)
    parts = (LAID_OUT.fullmatch(decoded(project, ids)).groups() for ids in documents)
    assert sorted(prefix + middle + suffix for prefix, suffix, middle in parts) == sorted(texts)


@pytest.mark.parametrize(("spellings", "special"), [(STARCODER, True), (QWEN, False)])
def test_text_that_spells_a_marker_stays_text(project, spellings, special):
    text, plain = " ".join([*spellings, "<|endoftext|>"]) * 9, project.tokenizer
    project.add_corpus("other", [text])
    project.configure(dataset={"sources": ["web", "other"]})
    documents = build(with_markers(project, spellings, special), [text])
    markers = [project.tokenizer.token_to_id(spelling) for spelling in spellings]
    found = sorted([id for id in ids if id >= plain.get_vocab_size()] for ids in documents)
    assert found == [[], markers[2:]]
    assert project.info()["markers"] == dict(
        zip(("fim_prefix", "fim_suffix", "fim_middle"), markers[2:], strict=True)
    )


def test_a_tokenizer_without_markers_is_refused_with_the_setting(project):
    with_markers(project, ["<repo_name>", "<file_sep>", "<a>", "<b>", "<c>"])
    with pytest.raises(
        SettingsError, match=r'corpora.web.fim needs.*markers: {fim_prefix: "TOKEN"'
    ):
        build(project, ["x"])
    named = {"fim_prefix": "<c>", "fim_suffix": "<b>", "fim_middle": "<a>"}
    (ids,) = build(project, ["x"], tokenizer={"name": "tokenizer.json", "markers": named})
    assert decoded(project, ids).replace("x", "", 1) == "<c><b><a><|endoftext|>"


@pytest.mark.parametrize(
    ("spelling", "problem"),
    [
        ("a", "has no control token"),
        ("<file_sep>", "another job"),
        ("<|endoftext|>", "another job"),
    ],
)
def test_a_marker_must_be_a_spare_control_token(project, spelling, problem):
    tokenizer = {"name": "tokenizer.json", "markers": {"fim_middle": spelling}}
    with pytest.raises(SettingsError, match=problem):
        build(with_markers(project), ["x"], tokenizer=tokenizer)


def test_a_marker_cannot_be_the_pad(project):
    with pytest.raises(SettingsError, match="another job"):
        build(
            with_markers(project),
            ["x"],
            tokenizer={"name": "tokenizer.json", "pad_token": "<file_sep>"},
        )


@pytest.mark.parametrize("name", ["mistral-v3", "mistral-tekken"])
def test_mistrals_tokenizers_lose_and_add_no_character(project, name):
    spellings = [
        "[TOOL_CALLS]",
        "[TOOL_RESULTS]",
        "[control_99]" if "v3" in name else "<SPECIAL_99>",
    ]
    markers = dict(zip(("fim_prefix", "fim_suffix", "fim_middle"), spellings, strict=True))
    texts = [f"x{text}" for text in awkward_files(20)]
    documents = build(project, texts, tokenizer={"name": name, "markers": markers})
    theirs, found = MistralTokenizer.v3(is_tekken="tekken" in name).instruct_tokenizer.tokenizer, []
    for own in documents:
        prefix, suffix, middle = map([theirs.id_to_piece(id) for id in own].index, spellings)
        assert (own[:prefix], own[-1]) == ([1], 2)
        found.append(theirs.decode(own[2:suffix] + own[middle + 1 : -1] + own[suffix + 1 : middle]))
    assert sorted(found) == sorted(texts)


def test_the_path_is_inside_the_prefix(project):
    files = {f"r{n}/a.py": source(n) for n in range(12)}
    built(tree(project, files, {"fim": 1}))
    texts = [decoded(project, ids) for ids in shards.megatron_documents(project.dataset)]
    named = [text for text in texts if text.startswith("<repo_name>")]
    assert named
    assert all(re.match(r"<repo_name>r\d+<file_sep><fim_prefix>a\.py\n", text) for text in named)
    assert sorted(own[0][1] for _, own in documents_of(project)) == sorted(files.values())

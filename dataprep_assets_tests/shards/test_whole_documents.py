import json
import shutil
from collections import Counter
from functools import partial
from itertools import chain
from types import SimpleNamespace

import numpy as np
import pytest

from dataprep_assets.compute.exchange import Limits
from dataprep_assets.loader import TokenLoader
from dataprep_assets.shards import inputs
from dataprep_assets.shards.formats import FORMATS
from dataprep_assets.shards.pack.recipe import Recipe
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.texts import AWKWARD, documents


@pytest.fixture
def whole(project, small_shards):
    project.fill("abc", count=30)
    project.write("d.jsonl", [*AWKWARD, "", "long " * 3000])
    project.settings["datasets"]["pretrain"] = {"sources": ["web"], "seq_len": 31}
    project.configure(dataset={"format": "megatron"})
    return project


def stream_of(project):
    return list(chain.from_iterable(shards.megatron_documents(project.dataset)))


@pytest.mark.parametrize(("extra", "code"), [(0, 8), (64_900, 4)])
def test_each_sequence_of_megatron_is_one_whole_document(whole, call, extra, code):
    whole.enlarge_vocabulary(extra)
    assert whole.build().failed == []
    assert sorted(shards.megatron_documents(whole.dataset)) == sorted(
        map(whole.ids, whole.all_texts())
    )
    assert next(whole.dataset.glob("*/*.idx")).read_bytes()[17] == code
    assert whole.info()["checksum"] == sum(stream_of(whole))
    assert call("verify", "pretrain")[0] == 0


def test_documents_are_shuffled_across_files_and_shards(whole):
    whole.build()
    file_of = {tuple(whole.ids(t)): name for name, texts in whole.texts.items() for t in texts}
    order = [file_of[tuple(ids)] for ids in shards.megatron_documents(whole.dataset)]
    assert len(shards.manifest(whole.dataset)) > 3
    assert min(len(set(order[at : at + 20])) for at in range(0, 80, 20)) >= 3


@pytest.mark.parametrize(("extra", "width"), [(0, 2), (64_920, 2), (65_000, 4)])
def test_llmc_has_megatrons_stream_after_its_own_header(whole, call, monkeypatch, extra, width):
    whole.enlarge_vocabulary(extra)
    whole.build()
    expected = stream_of(whole)
    monkeypatch.setattr(type(FORMATS["llmc"]), "shard_ids", 3100)
    whole.configure(dataset={"format": "llmc"})
    assert whole.build().failed == []
    shard_ids = shards.llmc_shards(whole.dataset)
    assert list(chain.from_iterable(shard_ids)) == expected
    assert shards.manifest(whole.dataset)[0]["files"]["bin"]["bytes"] == 1024 + width * len(
        shard_ids[0]
    )
    assert call("verify", "pretrain")[0] == 0


def test_no_shard_is_a_short_last_one(whole):
    whole.build()
    counts = [entry["num_sequences"] for entry in shards.manifest(whole.dataset)]
    assert max(counts) - min(counts) <= 1


def test_ten_trillion_tokens_need_few_of_megatrons_prefixes():
    recipe = SimpleNamespace(mixture=SimpleNamespace(documents_in_stream=10**13 // 500))
    assert FORMATS["megatron"].capacity(recipe, 10**13).shards < 32_767 / 5


def test_repeats_and_a_budget_give_the_documents_that_format_documents_gives(whole):
    chosen = {"keep": {"documents": 230}, "max_epochs": 3, "validation": 0.1}
    whole.configure(dataset=chosen)
    texts = whole.add_dataset("texts", format="documents", **chosen)
    assert whole.build().failed == []
    for side in (".", "validation"):
        expected = [whole.ids(record["text"]) for record in shards.records(texts / side)]
        assert sorted(shards.megatron_documents(whole.dataset / side)) == sorted(expected)


@pytest.mark.parametrize("format", ["megatron", "llmc", "json"])
def test_the_bytes_do_not_depend_on_how_the_work_is_split(whole, monkeypatch, format):
    whole.configure(dataset={"format": format})
    whole.build()
    before = shards.published_bytes(whole.dataset)
    shutil.rmtree(whole.out / "datasets")
    monkeypatch.setattr(inputs, "Recipe", partial(Recipe, limits=Limits(3000, 4)))
    assert whole.build().failed == []
    assert shards.published_bytes(whole.dataset) == before


def test_settings_for_rows_get_a_note_and_change_nothing(whole, call):
    whole.build()
    whole.configure(
        dataset={"packing": "best_fit", "last_sequence": "pad", "sequences_per_shard": 2}
    )
    status, said, result = call("status")
    assert (status, result["stale"]) == (0, [])
    for name in ("packing", "last_sequence", "sequences_per_shard"):
        assert f"note: pretrain: {name} has no effect on format: megatron" in said


def test_best_fit_needs_no_pad_where_it_has_no_effect(whole):
    whole.configure(dataset={"packing": "best_fit"}, tokenizer="mistral-v3")
    assert whole.build().failed == []
    assert len(shards.megatron_documents(whole.dataset)) == len(whole.all_texts())


@pytest.mark.parametrize("format", ["megatron", "llmc"])
def test_the_loader_cuts_the_stream_through_the_ends_of_shards(whole, format):
    whole.build()
    expected = shards.cut([stream_of(whole)], 32)
    whole.configure(dataset={"format": format})
    whole.build()
    assert sorted(batch[0].tolist() for batch in TokenLoader(whole.dataset)) == expected


def test_a_state_is_not_resumed_with_another_seq_len(whole):
    whole.build()
    state = TokenLoader(whole.dataset, samples_per_epoch=10).state_dict()
    whole.configure(dataset={"seq_len": 15})
    whole.build()
    with pytest.raises(ValueError, match="another build"):
        TokenLoader(whole.dataset, samples_per_epoch=10).load_state_dict(state)
    assert next(iter(TokenLoader(state["path"]))).shape == (1, 32)


def test_every_id_of_the_stream_is_traced_to_its_line(whole, call):
    whole.configure(dataset={"seq_len": 499})
    whole.build()
    stream, rebuilt = stream_of(whole), []
    for span in call("trace", "pretrain", *map(str, range(-(-len(stream) // 500))))[2]:
        assert int(span["key"]) * 500 + span["start"] == len(rebuilt)
        ids = whole.ids(whole.texts[span["file"]][span["line"] - 1])
        rebuilt += ids[span["offset"] :][: span["end"] - span["start"]]
    assert rebuilt == stream


def test_each_copy_of_a_document_is_found_whole(whole, call):
    whole.configure(dataset={"keep": {"documents": 2 * len(whole.all_texts())}, "max_epochs": 2})
    whole.build()
    stream, last = stream_of(whole), shards.megatron_documents(whole.dataset)[-1]
    places = [(name, n) for name, texts in whole.texts.items() for n in range(len(texts))]
    at_the_end = [(name, n) for name, n in places if whole.ids(whole.texts[name][n]) == last]
    for name, n in [*at_the_end, ("b.jsonl", 4), ("d.jsonl", 0)]:
        spans = call("trace", "pretrain", "--document", f"{name}:{n + 1}")[2]
        pieces = [stream[int(s["key"]) * 32 :][s["start"] : s["end"]] for s in spans]
        assert Counter(chain.from_iterable(pieces)) == Counter(2 * whole.ids(whole.texts[name][n]))


def test_a_step_is_traced_to_the_loaders_batch(whole, call):
    whole.build()
    batch, stream = list(TokenLoader(whole.dataset, 4, seed=2))[9], stream_of(whole)
    spans = call("trace", "pretrain", "--step", "9", "--seed", "2", "--global-batch-size", "4")[2]
    keys = dict.fromkeys(int(span["key"]) for span in spans)
    assert [stream[32 * key :][:32] for key in keys] == batch.tolist()


@pytest.mark.parametrize("suffix", ["bin", "idx", "sums", "spans"])
def test_a_damaged_file_is_named_by_verify_and_mended(whole, call, suffix):
    whole.build()
    file = next(whole.dataset.glob(f"*/shard-0000001.{suffix}"))
    sound = file.read_bytes()
    file.write_bytes(sound[:-1] + bytes([sound[-1] ^ 1]))
    assert [fault["file"] for fault in call("verify", "pretrain")[2]["faults"]] == [file.name]
    assert whole.build().failed == []
    assert file.read_bytes() == sound


@pytest.mark.parametrize("settings", [{"format": "megatron"}, {"packing": "best_fit"}, {}])
def test_a_damaged_table_of_documents_moves_no_boundary(project, settings):
    project.write("a.jsonl", documents(30))
    project.write("b.jsonl", documents(30, 1))
    project.configure(dataset=settings)
    project.build()
    before = shards.published_bytes(project.dataset)
    shutil.rmtree(project.out / "datasets")
    for file in (project.out / "cache/tokens").glob("*.tokens"):
        data = bytearray(file.read_bytes())
        tokens = np.frombuffer(data[-56:], "<u8")[3]
        data[2 * tokens + 8 + 40 * 7] ^= 1
        file.write_bytes(data)
    assert project.build().failed == []
    assert shards.published_bytes(project.dataset) == before


def test_tokenize_writes_llmc(project, call):
    project.fill()
    flags = ["--input-files", "raw", "--output-dir", "ids", "--tokenizer", "tokenizer.json"]
    status, said, _ = call("tokenize", *flags, "--format", "llmc")
    assert (status, "no effect" in said) == (0, False)
    (ids,) = shards.llmc_shards(project.folder / "ids")
    assert Counter(ids) == Counter(chain.from_iterable(map(project.ids, project.all_texts())))
    assert json.loads(next(project.folder.glob("ids/*/dataset.json")).read_text())["shards"] == 1

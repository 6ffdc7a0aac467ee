"""A `.json` file gives its documents however they are laid out, or a message with the setting."""

import gzip
import json
import tracemalloc
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dataprep_assets.corpus.documents.extraction import documents_of
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.formats import json_spans
from dataprep_assets.corpus.formats.json_files import json_blocks
from dataprep_assets.corpus.formats.reader import Reading, read_blocks
from dataprep_assets.corpus.listing.names import format_of
from dataprep_assets.errors import RefusedError
from dataprep_assets.storage.inputs import Format, InputFile
from dataprep_assets.storage.locate import locate
from dataprep_assets_tests.support.project import jsonl

TEXTS = [f'Document {n} tells of "the mill", [é] and \\ no more.' for n in range(4)]
MANY = [f"{text} {n}" for n in range(600) for text in TEXTS]


def layouts(texts):
    """Each layout with the settings that it needs. The orients follow pandas' `to_json` manual."""
    index = list(range(len(texts)))
    records = [{"id": n, "text": text} for n, text in enumerate(texts)]
    rows, named = list(map(list, enumerate(texts))), {f"r{n}": t for n, t in enumerate(texts)}
    schema = {"fields": [{"name": "id"}, {"name": "text"}], "primaryKey": ["id"]}
    return {
        "strings": (texts, {}),
        "wrapped": ({"version": 1, "data": records}, {}),
        "wrapped twice": ({"response": {"count": 4, "docs": records}}, {}),
        "pandas columns": ({"id": dict(enumerate(index)), "text": dict(enumerate(texts))}, {}),
        "pandas index": (dict(enumerate(records)), {}),
        "pandas split": ({"columns": ["id", "text"], "index": index, "data": rows}, {}),
        "pandas table": ({"schema": schema, "data": records}, {}),
        "pandas values": (rows, {"text": "1"}),
        "series index": (dict(enumerate(texts)), {}),
        "series split": ({"name": "text", "index": index, "data": texts}, {}),
        "columns": ({"id": index, "text": texts}, {"json_layout": "columns"}),
        "labelled columns": ({"text": named}, {"json_layout": "columns"}),
        "labelled index": ({k: {"text": t} for k, t in named.items()}, {"json_layout": "index"}),
        "splits": ({"train": records, "test": [{"text": "no"}]}, {"json_field": "train"}),
        "described": ({"text": "About this file.", "data": records}, {"json_field": "data"}),
    }


@pytest.fixture
def blocks(tmp_path):
    def blocks(data, fields=("text", "content"), name="a.json", **settings):
        location = locate(str(tmp_path / name))
        location.write(data if type(data) is bytes else json.dumps(data).encode(), durable=False)
        kind = replace(format_of(name), **settings)
        return read_blocks(
            InputFile(name, location, location.stat(), kind), Reading(fields, ["id"])
        )

    return blocks


@pytest.fixture
def read(blocks):
    def read(data, text=None, **settings):
        rule = TextRule(((text,),)) if text else TextRule()
        parsed = blocks(data, rule.fields, **settings)
        return [document.text for block in parsed for document in documents_of(block, rule)]

    return read


@pytest.mark.parametrize("texts", [TEXTS, MANY], ids=["few", "many"])
@pytest.mark.parametrize("name", layouts(TEXTS))
def test_every_layout_gives_its_documents(read, name, texts):
    value, settings = layouts(texts)[name]
    assert read(value, **settings) == texts
    typed = json.dumps(value, indent=2, ensure_ascii=False).replace("\n", "\r\n") + "\r\n"
    assert read(gzip.compress(typed.encode("utf-8-sig")), name="a.json.gz", **settings) == texts


@pytest.mark.parametrize("texts", [TEXTS, MANY], ids=["few", "many"])
@pytest.mark.parametrize("name", list(layouts(TEXTS))[-5:])
def test_an_ambiguous_file_names_its_setting(read, name, texts):
    value, settings = layouts(texts)[name]
    with pytest.raises(RefusedError, match=": ".join(*settings.items())):
        read(value)


def test_a_path_through_a_files_only_list_is_not_joined(read):
    with pytest.raises(RefusedError, match="json_layout: columns"):
        read(layouts(TEXTS)["wrapped"][0], text="data.text")


def test_a_file_can_be_declared_one_document(read):
    assert read({"text": TEXTS}, json_layout="document") == ["\n\n".join(TEXTS)]


def test_a_plain_object_is_one_document(read):
    assert read({"text": "a", "tags": ["b", "c"], "meta": {"links": [{"url": "d"}]}}) == ["a"]


def test_lines_with_lists_stay_one_document_each(read):
    assert read(jsonl([{"text": ["a", "b"]}] * 2)) == ["a\n\nb"] * 2


def test_columns_keep_their_ids(blocks):
    (block,) = blocks({"text": ["a", "b"], "id": [7, 10**30]}, json_layout="columns")
    assert [document.id for document in documents_of(block, TextRule())] == ["7", str(10**30)]


def test_a_bad_item_is_rejected_by_its_row(blocks):
    (block,) = blocks(b'["a", oops, null, 3, "caf\xe9", "b"]')
    assert [document.line for document in documents_of(block, TextRule())] == [1, 6]
    assert sorted(reject.line for reject in block.rejects) == [2, 3, 4, 5]


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        ({"id": [1], "text": ["a", "b"]}, {"json_layout": "columns"}, "from row 2 on"),
        ({"id": {"1": 1, "0": 0}, "text": {"0": "a", "1": "b"}}, {}, "from row 1 on"),
        (b'["a"b", "c", "d"e", "f"]', {}, "unclear where the next begins"),
        ({"data": []}, {"json_field": "dta"}, "the file has: data"),
        ({"data": "a"}, {"json_field": "data"}, "no array or object"),
        (jsonl([{"text": ["a", "b"]}] * 2), {"json_layout": "columns"}, "has several"),
        (b'{"data": [{"text": "a"}], "data": [{"text": "b"}]}', {}, "2 members named"),
    ],
)
def test_a_file_that_does_not_fit_its_layout_fails(read, data, settings, message):
    with pytest.raises(RefusedError, match=message):
        read(data, **settings)


@given(st.lists(st.text('ab\\"[]{},: \n', max_size=8), min_size=2, max_size=6), st.integers(24, 40))
def test_columns_split_rightly_wherever_chunks_end(texts, size):
    data = json.dumps({"pad": "x" * 4096, "text": dict(enumerate(texts))}).encode()
    chunks = (data[start : start + size] for start in range(0, len(data), size))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_spans, "_STEP", size)
        parsed = [lazy() for lazy in json_blocks(chunks, Format("json"), ["text"], (), False)]
    assert [record["text"] for block in parsed for record in block.records] == texts


def test_a_large_object_is_not_held_in_memory(blocks):
    parsed = blocks({"data": [{"text": "x" * 10_000}] * 4000})
    tracemalloc.start()
    count = sum(len(block.records) for block in parsed)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 4000
    assert peak < 20e6


def test_the_setting_reaches_the_shards(project):
    project.texts["a.json"] = TEXTS
    project.put("a.json", json.dumps({"text": TEXTS}).encode())
    assert "json_layout: columns" in project.build().failed[0].reason
    project.configure(corpus={"json_layout": "columns"})
    assert project.build().failed == []
    assert project.published() == sorted(project.expected())


def test_an_evaluation_file_of_columns_needs_no_setting(project):
    leaked = [" ".join(f"{word}{n}" for n in range(20)) for word in ("tide", "mill")]
    project.fill("a")
    project.put("b.jsonl", jsonl({"text": text} for text in leaked))
    project.put("../test.json", json.dumps({"text": leaked}).encode())
    project.configure(dataset={"decontaminate": [{"files": "test.json"}]})
    assert project.build().failed == []
    assert project.published() == sorted(project.expected())

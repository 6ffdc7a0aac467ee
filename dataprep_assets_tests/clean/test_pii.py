"""What `pii` replaces and what it leaves, in the text and in all that is published beside it."""

import random
import re
from pathlib import Path

import pyarrow as pa
import pytest

from dataprep_assets.clean.rewrite.pii import without_pii
from dataprep_assets.project.cleaning import PiiSettings
from dataprep_assets_tests.support.cleaning import built, written
from dataprep_assets_tests.support.pii_cases import CASES, STAND_IN, is_right, unmarked
from dataprep_assets_tests.support.project import jsonl


def replaced(text):
    return without_pii(text, PiiSettings()).text


def test_the_labelled_cases():
    assert len(CASES) >= 300
    # Oracle's link to another database is spelled exactly as an address is.
    wrong = [case for case in CASES if not is_right(case, replaced(unmarked(case)))]
    assert wrong == ["SELECT * FROM orders@remote.world"]


def test_random_public_addresses_are_replaced_without_any_word_beside_them():
    choose = random.Random(0).randrange
    firsts = [n for n in range(1, 224) if n not in (10, 100, 127, 169, 172, 192, 198, 203)]
    addresses = [
        f"{firsts[choose(len(firsts))]}.{choose(256)}.{choose(256)}.{choose(256)}"
        for _ in range(10_000)
    ]
    assert sum(replaced(f"Seen: {one}.") == "Seen: 22.214.171.124." for one in addresses) >= 9900


def test_nothing_but_addresses_ever_changes():
    choose = random.Random(0)
    pieces = [*"..@@ -_+é[]:\n\\%{}<请", "a", "b.c", "x@y.org", "25", "8.8.", "81.2.69.142", "%40"]
    pieces += ["2a01:", "::", "4f8", "ssh ", "\uff20", "&#64;", "mail", ","]
    for _ in range(20_000):
        text = "".join(choose.choices(pieces, k=choose.randrange(14)))
        kept = re.split(STAND_IN, replaced(text))
        assert re.fullmatch(".+".join(map(re.escape, kept)), text, re.DOTALL), text


@pytest.mark.parametrize(
    "piece", ["a", "a.", "@a-", "a@", "1.", "2a01:", "a@a.a.", "ssh -a ", "{a,", "请", "\\", "%40"]
)
def test_a_text_that_would_take_a_plain_search_hours(piece):
    text = f"{piece * (300_000 // len(piece))} @"
    assert replaced(text) == text


def test_each_kind_can_be_switched_off():
    text = "ann@example.net at 8.8.8.8"
    assert without_pii(text, PiiSettings(emails=False)).text == "ann@example.net at 22.214.171.124"
    assert without_pii(text, PiiSettings(ip_addresses=False)).text == "email@example.com at 8.8.8.8"


def test_a_carried_field_is_judged_by_its_name_and_may_have_no_address_as_a_key(project):
    record = {"text": "x", "ip": "5.9.144.226", "version": "4.18.63.110"}
    project.put("a.jsonl", jsonl([record | {"likes": {"by": [{"ann@mail.test": 1}]}}]))
    dataset = {"format": "documents", "fields": ["ip", "version"]}
    project.configure(corpus={"clean": {"pii": True}}, dataset=dataset)
    built(project)
    (line,) = written(project)
    assert (line["ip"], line["version"]) == ("22.214.171.124", "4.18.63.110")
    project.configure(dataset={"fields": ["likes"]})
    reason = project.build().failed[0].reason
    assert "likes has an address as a key" in reason
    assert "ann@" not in reason


def test_no_replaced_address_is_in_anything_published(project):
    secret = "ann@mail.test"
    record = {"title": f"Ask {secret}", "body": "A body. " * 20, "url": "https://site.test/a"}
    record |= {"id": f"<{secret}>", "meta": {"by": [secret, "Ann"], "n": 1}}
    project.put("a.jsonl", jsonl([record, {"title": "Plain", "body": "Text.", "id": "d2"}]))
    model = Path(__file__).parents[1] / "golden" / "entropy" / "hub"
    project.configure(
        corpus={"text": ["title", "body"], "clean": {"pii": True}},
        dataset={"format": "documents", "fields": ["meta"]},
        entropies={"web": {"model": str(model), "threshold": 1.5}},
    )
    project.add_dataset("tokens")
    built(project)
    published = [f for f in project.out.rglob("*") if f.is_file() and "/cache/" not in str(f)]
    assert [file for file in published if secret.encode() in file.read_bytes()] == []
    first, second = written(project)
    assert (first["meta"], second["id"]) == ({"by": ["email@example.com", "Ann"], "n": 1}, "d2")
    (arrow,) = (file for file in published if file.suffix == ".arrow")
    ids = pa.ipc.open_file(arrow).read_all()["sample_id"].to_pylist()
    assert ids == ["https://site.test/a", "Plain"]

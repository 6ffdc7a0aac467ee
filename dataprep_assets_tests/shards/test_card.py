import shutil

import pytest
from playwright.sync_api import sync_playwright

from dataprep_assets.engine.model.step import Plan
from dataprep_assets_tests.support.cards import unfold
from dataprep_assets_tests.support.project import jsonl
from dataprep_assets_tests.support.texts import documents

MARKUP = "<script>document.title = 'run'</script><img src=x> {{ 7 * 7 }} </pre>"


def test_the_card_accounts_for_every_record_and_keeps_text_as_text(project):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    texts = [f"{MARKUP} {text[:40]}" for text in documents(20)]
    records = [{"id": "<b>", "text": text} for text in [*texts, *texts[:3], ""]]
    project.put("<i>.jsonl", jsonl(records) + b"broken\n")
    chosen = {"dedup": "exact", "keep": {"documents": 15}, "seq_len": 127, "packing": "best_fit"}
    project.configure(corpus={"max_rejected": 0.1}, dataset=chosen)
    *_, shards = project.build().built
    card = project.dataset / project.info()["build"] / "report.html"
    assert str(card) in shards.step.outcome(Plan(shards.step, [shards])).details[-1]
    assert str(project.folder) not in card.read_text()
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page(offline=True)
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(card.as_uri())
        assert (page.title(), requests) == ("pretrain: data card", [card.as_uri()])
        unfold(page)
        assert page.locator("script, img, i, small b").count() == 0
        assert page.locator(".part pre").first.inner_text().startswith(MARKUP)
        rows = [row.split("\t") for row in page.locator(".account tr").all_inner_texts()]
    account = {cells[0].strip(): cells[1].strip().replace("\u2212", "-") for cells in rows}
    assert {
        "Records read": "25",
        "Rejected as bad records": "-1",
        "Empty text": "-1",
        "Documents tokenized": "23",
        "Duplicates": "-3",
        "Beyond the budget": "-5",
        "Selected": "15",
    }.items() <= account.items()


def test_the_card_reads_on_a_phone_with_the_files_real_names(project):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    texts = documents(40)
    project.put("notes, v2.jsonl", jsonl({"text": text} for text in texts) + b"broken\n")
    project.put("../few/100%.jsonl", jsonl({"text": text} for text in documents(30, seed=1)))
    project.put("../evals/a, b.jsonl", jsonl([{"text": max(texts, key=len)}]))
    project.settings["corpora"]["a_source_with_a_rather_long_name_indeed_yes"] = {"files": "few"}
    sources = dict(zip(project.settings["corpora"], (3, 1), strict=True))
    chosen = {"sources": sources, "keep": {"documents": 20}, "decontaminate": "evals"}
    project.configure(corpus={"max_rejected": 0.1}, dataset=chosen)
    assert project.build().failed == []
    card = project.dataset / project.info()["build"] / "report.html"
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)
        page = browser.new_page(offline=True, viewport={"width": 390, "height": 800})
        page.goto(card.as_uri())
        unfold(page)
        edges = page.evaluate(
            "[...document.querySelectorAll('body *')].map(e => e.getBoundingClientRect().right)"
        )
        bars = [bar.bounding_box()["width"] for bar in page.locator(".mix .gauge div").all()]
        text = page.locator("body").inner_text()
    assert max(edges) <= 390
    assert bars[0] / bars[1] == pytest.approx(3, rel=0.02)
    assert "web/notes, v2.jsonl" in text
    assert "%2" not in text

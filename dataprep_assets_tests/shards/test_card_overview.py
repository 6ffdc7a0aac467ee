"""What a data card says first, and how the rest of it folds away."""

import pytest

from dataprep_assets_tests.support.cards import opened_card, texts_in, unfold
from dataprep_assets_tests.support.chats import CHATML, dialogue
from dataprep_assets_tests.support.cleaning import built, prose
from dataprep_assets_tests.support.code import repositories, tree
from dataprep_assets_tests.support.fine_tuning import sft, talk
from dataprep_assets_tests.support.project import jsonl
from dataprep_assets_tests.support.segments import segmented

GOOD = [prose(n) for n in range(10)]
SHORT = [prose(n, 1) for n in range(5)]
BRACED = [f"{prose(20 + n)} {{ }}" for n in range(2)]
BROKEN_WORDS = """() => {
    const broken = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
        const node = texts.currentNode;
        if (!node.parentElement.closest("table, h4, summary")) continue;
        for (const word of node.data.matchAll(/\\b\\w{2,40}\\b/g)) {
            const range = new Range();
            range.setStart(node, word.index);
            range.setEnd(node, word.index + word[0].length);
            if (range.getClientRects().length > 1) broken.push(word[0]);
        }
    }
    return broken;
}"""


def crawl(project):
    records = [{"text": text} for text in [*GOOD, *SHORT, *BRACED, *GOOD[:3], ""]]
    project.put("a.jsonl", jsonl(records))
    clean = {"recipe": "fineweb", "language": False, "gopher_repetition": False}
    project.configure({"clean": clean}, {"dedup": "exact", "keep": {"documents": 6}})
    return project


def code(project):
    files = repositories(5) | {"r0/min.js": "var a=1;" * 400}
    return tree(project, files, {"clean": "code"})


def chats(project):
    return sft(project, [*map(talk, range(9)), dialogue("Long?", prose(1, 99))])


def pairs(project):
    records = [{"prompt": f"Q{n}", "chosen": prose(n, 1), "rejected": "No."} for n in range(5)]
    return sft(project, records, CHATML, format="pairs")


def overview(project):
    (sentence,) = texts_in(project.dataset, r'<h2 id="losses">.*?<p>(.*?)</p>')
    return sentence, *texts_in(project.dataset, r'<table class="rows losses.*?</tr>(.*?)</table>')


def test_the_three_costliest_rules_come_from_all_kinds_of_rule(project):
    built(crawl(project))
    short, copies, braced = (
        sum(len(project.ids(text)) for text in texts) for texts in (SHORT, GOOD[:3], BRACED)
    )
    assert overview(project) == (
        "Of 21 documents read, 6 (28.6%) are here. Rules dropped 11. Beyond the budget: 4.",
        f"web: words < 50 gopher_quality: {{min_words: 50}} 5 23.8% {short:,} "
        f"Duplicates dedup: exact 3 14.3% {copies:,} "
        f"web: curly_bracket c4: {{curly_bracket: true}} 2 9.5% {braced:,}",
    )


def test_a_document_that_another_source_takes_is_not_lost(project):
    project.put("a.jsonl", jsonl({"text": prose(n), "n": n} for n in range(10)))
    sources = {"low": {"where": "n < 3"}, "high": {"where": "n > 4"}}
    project.configure((), {"sources": sources}, groups={"low": ["web"], "high": ["web"]})
    built(project)
    tokens = sum(len(project.ids(prose(n))) for n in (3, 4))
    assert overview(project) == (
        "Of 10 documents read, 8 (80.0%) are here. Rules dropped 2.",
        f"Taken by no source's where 2 20.0% {tokens:,}",
    )


@pytest.mark.slow
def test_the_rest_is_folded_until_a_link_leads_there(project):
    built(crawl(project))
    with opened_card(project.dataset) as page:
        headings = page.locator("h2").all_text_contents()
        assert headings[:3] == ["What is in it", "What was lost", "For the trainer"]
        assert page.locator("nav a").all_text_contents() == headings
        assert page.locator("#trainer").bounding_box()["y"] < 800
        assert page.locator(".section").count() == len(headings) - 3
        assert page.locator(".section[open]").count() == 0
        page.get_by_role("link", name="web: curly_bracket").click()
        assert page.locator(":target h4").inner_text() == "c4: {curly_bracket: true}"
        for link in page.locator("nav a").all():
            link.click()
            assert page.locator(link.get_attribute("href")).is_visible()


@pytest.mark.slow
@pytest.mark.parametrize("kind", [crawl, code, chats, pairs, segmented])
def test_on_a_phone_nothing_is_out_of_view_and_no_name_is_broken(project, kind):
    built(kind(project))
    with opened_card(project.dataset, 390) as page:
        unfold(page)
        edges = page.evaluate(
            "[...document.querySelectorAll('body *')].map(e => e.getBoundingClientRect().right)"
        )
        assert max(edges) <= page.evaluate("document.documentElement.scrollWidth") == 390
        assert page.evaluate(BROKEN_WORDS) == []

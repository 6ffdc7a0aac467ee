"""What the summary, the UI and the data card say of the sources' shares."""

import pytest

from dataprep_assets_tests.support.cards import card_file, texts_in
from dataprep_assets_tests.support.chats import CHATML, chat_set, dialogue
from dataprep_assets_tests.support.cleaning import built, prose
from dataprep_assets_tests.support.fine_tuning import samples_of, sft

MIX_ROWS = r"<tr>\s*<td><b>(.*?)</tr>"


def pages(project):
    tasks = (task for task in project.survey() if task.step.kind.name in ("mixture", "shards"))
    return [task.step.metadata(task) for task in tasks]


def tokens_of(project, texts):
    return sum(len(project.ids(text)) for text in texts)


def test_a_budget_in_documents_names_the_unit_of_each_share(project, call):
    long, short = [prose(n, 8) for n in range(10)], [prose(n, 2) for n in range(20, 30)]
    project.write("a.jsonl", long)
    project.add_corpus("notes", short)
    project.configure(dataset={"sources": {"web": 1, "notes": 1}, "keep": {"documents": 20}})
    tokens = tokens_of(project, long)
    share = tokens / tokens_of(project, long + short)
    said = call("build")[1]
    assert f"Shares are of documents. Of tokens: web {share:.1%}, notes {1 - share:.1%}." in said
    for page in pages(project):
        assert page["share of documents"].shares["web"] == 0.5
        assert page["share of tokens"].shares["web"] == pytest.approx(share)
    assert texts_in(project.dataset, MIX_ROWS)[0] == f"web 10 50.0% {tokens:,} {share:.1%} 10 1.00"
    assert "the bars count documents" in card_file(project.dataset).read_text()


def test_a_fine_tuning_mix_gives_each_sources_share_of_the_loss(project, call):
    sft(project, [dialogue(prose(n, 5), "Yes.") for n in range(5)], CHATML)
    chat_set(project, [dialogue("Why?", prose(n, 5)) for n in range(5)], name="essays")
    project.configure(dataset={"sources": ["chat", "essays"]})
    said = call("build")[1]
    trained = [
        source for source, _, _, labels in samples_of(project.dataset) for n in labels if n != -100
    ]
    share = trained.count("chat") / len(trained)
    assert share < 0.1
    assert f"Shares are of tokens. Of trained tokens: chat {share:.1%}, essays" in said
    for page in pages(project):
        assert page["share of trained tokens"].shares["chat"] == pytest.approx(share)
    assert f" {trained.count('chat')} {share:.1%} " in texts_in(project.dataset, MIX_ROWS)[0]


@pytest.mark.parametrize(
    ("sources", "limiting"),
    [
        ({"web": 1, "tiny": 1}, "tiny"),
        ({"web": 1, "tiny": {"weight": 1, "repeat": 2}}, "tiny"),
        # All of tiny is taken too, but it has repeats to spare.
        ({"web": 1, "tiny": {"weight": 1, "max_epochs": 50}, "small": 1}, "small"),
    ],
)
def test_the_source_that_limits_a_weighted_mix_is_named(project, call, sources, limiting):
    project.write("a.jsonl", texts := [prose(n) for n in range(60)])
    project.add_corpus("tiny", [prose(100)])
    project.add_corpus("small", [prose(n) for n in range(200, 205)])
    project.configure(dataset={"sources": sources})
    said = call("build")[1]
    unused = tokens_of(project, texts) - project.info()["sources"]["web"]["tokens"]
    (sentence,) = texts_in(project.dataset, r'limit">(.*?)</p>')
    assert sentence.startswith(f"The mix is limited by {limiting}:")
    assert f"leave out {unused:,} tokens" in sentence
    assert sentence in said
    assert [page["limit"].text for page in pages(project)] == [sentence] * 2


def test_a_mix_that_its_budget_limits_blames_no_source(project):
    project.write("a.jsonl", [prose(n) for n in range(60)])
    project.add_corpus("tiny", [prose(100)])
    project.configure(dataset={"sources": {"web": 1, "tiny": 1}, "keep": {"documents": 2}})
    built(project)
    assert "limited by" not in card_file(project.dataset).read_text()
    assert all("limit" not in page for page in pages(project))

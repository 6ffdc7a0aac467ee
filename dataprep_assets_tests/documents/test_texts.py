"""`documents(text=True)` gives each document's text as it is after cleaning."""

import pytest

from dataprep_assets import tables
from dataprep_assets_tests.support.cleaning import built, prose

LICENCE = "\n".join(prose(900 + n, 3) for n in range(5))


def texts(project, **options):
    return list(tables.documents(project.folder, "web", text=True, **options)["text"])


@pytest.mark.parametrize("kind", ["json", "documents"])
def test_the_text_is_the_cleaned_one_whether_it_is_stored_or_not(project, kind):
    project.write("a.jsonl", ["Write to ann@example.net today.", "", "東京"])
    project.write("b.jsonl", [prose(1)])
    project.configure({"clean": {"pii": True}}, {"format": kind})
    built(project)
    assert texts(project) == ["Write to email@example.com today.", "東京", prose(1)]
    assert texts(project, files="b.jsonl") == [prose(1)]
    with pytest.raises(ValueError, match='has a column "text" of its own'):
        texts(project, fields="text")


def test_repeated_passages_are_gone_from_the_text(project):
    project.write("a.jsonl", [f"{LICENCE}\n{prose(n)}" for n in (1, 2)])
    project.configure({"clean": {"repeated": True}})
    built(project)
    assert texts(project) == [f"{LICENCE}\n{prose(1)}", prose(2)]


def test_another_corpus_with_the_same_file_name_does_not_lend_its_text(project):
    project.write("a.jsonl", [prose(1)])
    project.add_corpus("other", [prose(2)])
    project.settings["corpora"]["other"]["clean"] = {"repeated": True}
    project.configure(dataset={"sources": ["web", "other"]})
    built(project)
    assert texts(project, dataset="pretrain") == [prose(1)]


def change_a_text_after_tokenizing(project):
    """Build a corpus whose function takes its text from a file, and then edit that file."""
    (outside := project.folder / "outside.txt").write_text(prose(2))
    (project.folder / "rules.py").write_text(
        f"def stamp(document):\n    return document.replace(text=open('{outside}').read())\n"
    )
    project.write("a.jsonl", [prose(1)])
    project.configure({"clean": {"python": ["rules.py:stamp"]}})
    built(project)
    outside.write_text("Another text.")


def test_a_text_that_is_no_longer_the_tokenized_one_is_refused(project):
    change_a_text_after_tokenizing(project)
    with pytest.raises(ValueError, match="line 1: the text is not the one that was tokenized"):
        texts(project)


def test_a_build_of_documents_names_the_line_and_the_function_that_may_have_changed_it(project):
    change_a_text_after_tokenizing(project)
    project.configure(dataset={"format": "documents"})
    (failure,) = project.build().failed
    assert "a.jsonl, line 1: the text is not the one that was tokenized" in failure.reason
    assert "clean.python" in failure.reason

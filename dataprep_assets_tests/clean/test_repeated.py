"""`clean.repeated` removes what a corpus repeats, and nothing from the middle of a text."""

import random
from collections import defaultdict
from functools import partial

import pytest

from dataprep_assets import tables
from dataprep_assets.clean.repeated import steps
from dataprep_assets.compute.exchange import Limits
from dataprep_assets.compute.rows import Workspace
from dataprep_assets_tests.support.cleaning import built, prose, texts_written
from dataprep_assets_tests.support.project import jsonl, names

LICENCE = "\n".join(prose(900 + n, 3) for n in range(5))


def body(number):
    return f"{prose(number, 3)}\n\nMethod\n{prose(number + 500, 3)}"


@pytest.fixture(autouse=True)
def repeated(project):
    project.configure({"clean": {"repeated": True}}, {"format": "documents"})


def by_reference(texts, min_chars, min_documents):
    """Try every run of lines, and return the lines that stay of each text, or None."""
    documents = [tuple(line for line in text.split("\n") if line) for text in texts]

    def is_long(lines):
        return len("\n".join(lines)) >= min_chars

    def edges(lines):
        """Yield each short run at an end, the lines that it covers, and that end's passage."""
        for step in (1, -1):
            ordered, places = lines[::step], range(len(lines))[::step]
            runs = [ordered[:count] for count in range(1, len(lines) + 1)]
            passage = next(filter(is_long, runs), ordered)
            for run in runs:
                if not is_long(run) and "}" not in run:
                    yield (step, run), places[: len(run)], passage

    endings, seen = defaultdict(set), set()
    for key, _, passage in (edge for lines in documents for edge in edges(lines)):
        endings[key].add(passage)
    for text, lines in zip(texts, documents, strict=True):
        spans = [range(a, b + 1) for a in range(len(lines)) for b in range(a, len(lines))]
        runs = {span: lines[span.start : span.stop] for span in spans}
        gone = {at for span, run in runs.items() if is_long(run) and run in seen for at in span}
        for key, places, _ in edges(lines):
            gone.update(places if len(endings[key]) >= min_documents else ())
        seen.update(runs.values())
        rest = "\n".join(line for at, line in enumerate(lines) if at not in gone)
        is_scraps = sum(at - 1 not in gone for at in gone) >= 4 and len(rest) < len(text) / 2
        yield None if is_scraps or (gone and len(rest) < min(100, len(text) / 5)) else rest


@pytest.mark.parametrize("seed", range(3))
def test_the_texts_are_those_of_a_plain_reference(project, monkeypatch, seed):
    rng = random.Random(seed)
    pool = [f"{n} " + "é" * rng.choice([1, 9, 30, 70]) for n in range(60)]

    def text():
        lines = rng.choices(["Home", "Shop", "}"], k=rng.randrange(3))
        for _ in range(rng.randint(1, 4)):
            start = rng.randrange(60)
            lines += [*pool[start : start + rng.randrange(6)], f"own {rng.random()}"][
                : rng.randint(1, 9)
            ]
        return "\n".join(lines + rng.choices(["Top", "}"], k=rng.randrange(3)))

    texts = [text() for _ in range(150)]
    for number in range(3):
        project.write(f"{number}.jsonl", texts[50 * number : 50 * number + 50])
    project.configure({"clean": {"repeated": {"min_chars": 60, "min_documents": 6}}})
    if seed:
        small = partial(Workspace, task_rows=200, limits=Limits(3000, 4))
        monkeypatch.setattr(steps, "Workspace", small)
    built(project)
    assert texts_written(project) == list(filter(None, by_reference(texts, 60, 6)))


def test_headers_and_passages_go_and_a_heading_in_the_middle_stays(project):
    project.write("a.jsonl", [f"Home\nShop\n\n{body(n)}\n\nTop\n" for n in range(10)])
    project.write(
        "b.jsonl", [f"{body(n)}\n\n{LICENCE}\n\n{n} }}" for n in (20, 21)] + [LICENCE + "\nOK"]
    )
    built(project)
    assert texts_written(project) == [
        *map(body, range(10)),
        f"{body(20)}\n\n{LICENCE}\n\n20 }}",
        f"{body(21)}\n\n21 }}",
    ]
    assert tables.documents(project.folder, "web", "pretrain")["left_out"].iloc[-1] == "repeated"
    (card,) = (file.read_text() for file in project.dataset.glob("*/report.html"))
    assert "Removed 10 times</small><pre>Home\nShop</pre>" in card
    assert f"Removed 2 times</small><pre>{LICENCE[:100]}" in card


def test_the_first_of_many_copies_stays_whole(project):
    project.write("a.jsonl", [f"Title\n{LICENCE}\nEnd"] * 12)
    built(project)
    assert texts_written(project) == [f"Title\n{LICENCE}\nEnd"]


def test_a_document_that_cleaning_drops_keeps_no_passage_from_others(project):
    longer = f"{body(1)}\n{LICENCE}"
    project.write("a.jsonl", [LICENCE, longer])
    least = len(LICENCE.split()) + 30
    project.configure({"clean": {"repeated": True, "gopher_quality": {"min_words": least}}})
    built(project)
    assert texts_written(project) == [longer]


def test_a_new_file_tokenizes_only_the_files_whose_text_changes(project):
    project.write("b.jsonl", [body(1)])
    project.write("c.jsonl", [f"{body(2)}\n{LICENCE}"])
    project.write("d.jsonl", [f"{body(3)}\n{LICENCE}"])
    built(project)
    project.write("a.jsonl", [f"{body(4)}\n{LICENCE}"])
    tokenized = [name for name in names(built(project).built) if "/tokens" in name]
    assert sorted(tokenized) == ["web/tokens a.jsonl", "web/tokens c.jsonl"]


def test_the_other_rules_see_the_trimmed_text(project):
    long = "\n".join(prose(n, 9) for n in range(100, 140))
    records = [{"text": f"{long}\n{body(n)} ann@mail.test"} for n in range(12)]
    project.put("a.jsonl", jsonl(records))
    project.put("../evals.jsonl", jsonl([{"text": prose(5, 3)}]))
    rules = {"dedup": "near", "decontaminate": "evals.jsonl", "validation": 0.4}
    project.configure({"clean": {"repeated": True, "pii": True}}, rules)
    built(project)
    table = tables.documents(project.folder, "web", "pretrain")
    assert list(table["left_out"].replace("validation", None).dropna().items()) == [
        (5, "contaminated")
    ]


def test_a_named_build_knows_a_document_that_has_lost_a_passage_since(project):
    project.write("b.jsonl", [f"{body(1)}\n{LICENCE}"])
    built(project)
    after = f"pretrain/{project.info()['build']}"
    project.write("a.jsonl", [new := f"{body(2)}\n{LICENCE}"])
    later = project.add_dataset("anneal", after=after, format="documents")
    built(project)
    assert texts_written(project, later) == [new]


def test_programs_keep_their_first_and_last_lines(project):
    texts = [f'#include <a.h>\nint main() {{\nputs("{n}");\nreturn 0;\n}}\n' for n in range(12)]
    texts += [f'import os\nprint("{n}")\nmain()\n' for n in range(12)]
    project.write("a.jsonl", texts)
    built(project)
    assert texts_written(project) == texts


def test_the_scraps_of_a_near_copy_are_dropped(project):
    lines = [prose(n, 3) for n in range(40)]
    edited = [f"{line} More." if n % 6 == 5 else line for n, line in enumerate(lines)]
    project.write("a.jsonl", ["\n".join(lines), "\n".join(edited)])
    built(project)
    assert tables.documents(project.folder, "web")["dropped_by"].fillna("").tolist() == [
        "",
        "repeated",
    ]


def test_a_removal_moves_no_document_to_the_other_side(project):
    def held_out():
        built(project)
        return [text[:200] for text in texts_written(project, project.dataset / "validation")]

    project.write("a.jsonl", [f"{body(n)}\nTop" for n in range(9)])
    project.configure(dataset={"validation": 0.5})
    before = held_out()
    project.write("z.jsonl", [f"{body(9)}\nTop"])
    assert [text for text in held_out() if text != body(9)[:200]] == before

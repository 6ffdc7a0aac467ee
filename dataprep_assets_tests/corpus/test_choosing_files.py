"""A pattern gives the training split, and each real file once."""

import pytest

from dataprep_assets.corpus.listing.choice import FormatChoice
from dataprep_assets.corpus.listing.files import list_inputs
from dataprep_assets.project.reading import ReadSettings
from dataprep_assets.storage.locate import locate
from dataprep_assets_tests.support.cleaning import built, texts_written


def listing(project, *patterns, exclude=None, **settings):
    choice = FormatChoice(ReadSettings(**settings), "corpora.web")
    return list_inputs(patterns, str(project.folder), locate(str(project.out)), exclude, choice)


def keys(project, *patterns, **settings):
    return [file.key for file in listing(project, *patterns, **settings).files]


@pytest.mark.parametrize(
    ("read", "others"),
    [
        (
            ["data/train-00000-of-00001"],
            ["data/validation-00000-of-00001", "data/test-00000-of-00001"],
        ),
        (["en/c4-train.00000-of-01024"], ["en/c4-validation.00000-of-00008"]),
        (["train/00", "train/01"], ["val", "test"]),
        (["train/chunk1/example_train_0"], ["validation/chunk1/example_holdout_0"]),
        (["extra", "train_sft"], ["test_sft", "Dev"]),
        (["auxiliary_train/train-00000-of-00001"], ["algebra/test-00000-of-00001"]),
        (["blood-test-results", "contest", "latest", "train", "valley"], []),
        (["test", "validation"], []),
        (["dev-docs", "evaluation-reports", "testing-guides", "training-manuals"], []),
        (["dev.to", "training.gov.au"], []),
        (["blogs/dev-notes", "train"], ["test_hard", "de/devset", "fr/validation"]),
        (["auxiliary_train/arc"], ["test/anatomy_test", "dev/anatomy_dev"]),
        (["wikiTrain"], ["wikiTest", "wikiValid"]),
        (["0_train"], ["1_test", "2_val"]),
    ],
)
def test_only_the_training_split_is_read(project, read, others):
    for name in read + others:
        project.write(f"{name}.jsonl", [name])
    listed = listing(project, "raw")
    assert [file.key for file in listed.files] == [f"{name}.jsonl" for name in read]
    assert [f"{len(others)} file" in note for note in listed.notes] == [True] * bool(others)


def test_a_pattern_may_name_another_split(project):
    for name in ("train-0", "validation-0", "test-0"):
        project.write(f"{name}.jsonl", [name])
    assert keys(project, "raw/*.jsonl") == ["train-0.jsonl"]
    assert keys(project, "raw/test-*") == ["test-0.jsonl"]
    assert keys(project, "raw", "raw/validation-*") == ["train-0.jsonl", "validation-0.jsonl"]


@pytest.mark.parametrize(
    ("read", "others"),
    [
        (["eval.py", "test.py", "train.py"], []),
        ([*(f"src/{n}.c" for n in range(6)), "test/a.c", "train/a.c"], []),
        (["README.md", "wiki.train.txt"], ["wiki.test.txt", "wiki.valid.txt"]),
        (["README", "train/pos/1.txt"], ["test/pos/1.txt"]),
    ],
)
def test_whole_files_may_have_splits_and_a_source_tree_has_none(project, read, others):
    for name in read + others:
        project.put(name, b"pass")
    assert keys(project, "raw", read_as="text") == read


def test_every_split_of_an_evaluation_set_is_searched_for(project):
    question = "which of these thirteen words in a row would any model have seen before today"
    project.write("a.jsonl", ["kept", question])
    project.write("../evals/train.jsonl", [question.replace("w", "v")])
    project.write("../evals/test.jsonl", [question])
    project.configure(dataset={"format": "documents", "decontaminate": {"files": "evals"}})
    built(project)
    assert texts_written(project) == ["kept"]


def packages(project, count, below="store"):
    """Each package links to all earlier ones, as pnpm has it."""
    for number in range(count):
        file = project.put(f"{below}/p{number:02}/index.js", b"code %d" % number)
        (file.parent / "node_modules").mkdir()
        for earlier in range(number):
            (file.parent / f"node_modules/p{earlier:02}").symlink_to(f"../../p{earlier:02}")


def test_each_real_file_is_read_once_under_its_own_path(project):
    packages(project, 40)
    (project.raw / "alias.js").symlink_to("store/p00/index.js")
    (project.raw / "loop").symlink_to(".")
    assert keys(project, "raw", read_as="text") == [f"store/p{n:02}/index.js" for n in range(40)]


def test_a_file_in_a_hidden_folder_is_read_through_its_link(project):
    packages(project, 3, ".pnpm")
    (project.raw / "top").symlink_to(".pnpm/p02")
    assert keys(project, "raw", read_as="text") == [
        "top/index.js",
        "top/node_modules/p00/index.js",
        "top/node_modules/p01/index.js",
    ]


def test_a_pattern_may_name_a_link_whose_folder_it_does_not_match(project):
    project.write("2024/a.jsonl", ["one"])
    (project.raw / "latest").symlink_to("2024")
    assert keys(project, "raw/**/lat*/*.jsonl") == ["latest/a.jsonl"]
    assert len(keys(project, "raw/2024", "raw/latest", "raw/latest/a.jsonl")) == 1


@pytest.mark.parametrize("pattern", ["vendor", "vendor/", "**/vendor/**", "raw/src/vendor/*"])
def test_an_excluded_folder_is_not_entered(project, pattern):
    project.put("src/main.py", b"pass")
    folder = project.put("src/vendor/lib.py", b"pass").parent
    # A walk that enters the folder fails on this link, whose target is too long to follow.
    (folder / "link").symlink_to("x" * 300)
    listed = listing(project, "raw", exclude=[pattern], read_as="text")
    assert [file.key for file in listed.files] == ["src/main.py"]
    assert listed.notes == ["exclude leaves out 1 folder"]


@pytest.mark.parametrize("kind", ["text", "lines", "csv", "html"])
@pytest.mark.parametrize(
    ("written", "setting"),
    [("utf-32", "utf-32"), ("utf-32", None), ("utf-32-le", "utf-32"), ("utf-32-be", "utf-32-be")],
)
def test_utf_32_is_read(project, kind, written, setting):
    text = "Größe 東京 😀"
    content = {"csv": f"text\r\n{text}\r\n", "html": f"<p>{text}</p>"}.get(kind, text)
    project.put("a.data", content.encode(written))
    corpus = {"files": "raw/a.data", "read_as": kind, "encoding": setting}
    project.configure(corpus, {"format": "documents"})
    built(project)
    assert texts_written(project) == [text]


def test_a_text_field_that_no_record_has_is_refused(project):
    project.put("a.jsonl", b'{"title": "A"}\n')
    project.put("b.jsonl", b'{"title": "B", "body": "Text"}\n')
    project.configure({"text": ["title", "body"]}, {"format": "documents"})
    built(project)
    project.configure({"text": ["title", "bodyy"]})
    reason = project.build().failed[0].reason
    assert 'no record has a value in "bodyy"' in reason
    assert "The other fields are: body." in reason
    project.put("b.jsonl", b'{"title": "B", "bodyy": null, "url": "https://site.test"}\n')
    built(project)

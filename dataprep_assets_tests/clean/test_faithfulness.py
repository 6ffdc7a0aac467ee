"""Cleaning changes no meaning, and judges no text by characters that nobody sees."""

import os
import subprocess
import sys

import pytest

from dataprep_assets import tables
from dataprep_assets.clean.filters.base import MAX_CHARACTERS
from dataprep_assets.clean.sample_check import by_kernels
from dataprep_assets.project.cleaning import C4Settings
from dataprep_assets_tests.support.cleaning import built, prose, texts_written

EVERY_LINE = C4Settings(line_endings=False, min_words_per_line=0, curly_bracket=False)


def after_c4(text):
    return by_kernels([text], EVERY_LINE, ["the"])[0]["text"]


@pytest.mark.parametrize(
    "text",
    [
        *["Read sys.argv[0] first.", "x = []", "Use values[1], then grid[2][3].", "int[] sizes"],
        *["name.split()[1]", "[[1],[2]]", "call(x,[1])", "jq '.[1]' a.json", "rows?.[1] or none"],
        *["let x = items.[1]", "It returns: [3]", "As shown in [3], it holds.", "[1] 3 4 5"],
        *[
            "It ends. [3] showed more.",
            "See.[1](https://site.test)",
            "- [] a task",
            "取数组[1]的值",
        ],
        *["Call zip(a,[1] + b) on them.", 'It has "ids":[1] in it.', "jq '.items.[1] | .name'"],
        *["Then xs.[1] is the second.", "It follows from Refs. [12]", "Use f(a,[1] or b) here."],
        *["It is a list.[0] is its head.", "mode = options[edit]", "Held in summer.[2020] Next"],
    ],
)
def test_a_bracket_that_may_mean_something_stays(text):
    assert after_c4(text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It opened in 1901.[3]", "It opened in 1901."),
        ("He left,[4][15] and said so.\u201d[6] Then", "He left, and said so.\u201d Then"),
        ("Use argv[1] as in C (1978).[2]", "Use argv[1] as in C (1978)."),
        ("It sank[citation needed] there.[citation needed]", "It sank there."),
        ("Built in 1901.[3] Use argv[0] and x = [].", "Built in 1901. Use argv[0] and x = []."),
        ("So E = mc2. It was 1905.[3]The next", "So E = mc2. It was 1905.The next"),
        ("Он ушёл.[2] «Да», сказал он.[3] 1901 год", "Он ушёл. «Да», сказал он. 1901 год"),
        ("Early history[edit]", "Early history"),
        ("它建于1901年。[3]后来被毁。", "它建于1901年。后来被毁。"),
    ],
)
def test_a_citation_mark_goes(text, expected):
    assert after_c4(text) == expected


@pytest.mark.parametrize(
    "clean",
    [{"recipe": "gopher", "fineweb_quality": True}, {"recipe": "fineweb", "language": False}],
)
def test_line_ends_and_blank_lines_change_no_signal(project, clean):
    plain = "\n\n".join(prose(seed, 1) for seed in range(9))
    blanks = ["\n \n", "\n\t\xa0\n", "\r\n\r\n", "\r\n \r\n", "\r\r", "\n\u200b\ufeff\n"]
    project.write("a.jsonl", [plain, *(plain.replace("\n\n", blank) for blank in blanks)])
    project.configure(corpus={"clean": clean}, dataset={"format": "documents"})
    built(project)
    table = tables.documents(project.folder, "web")
    assert table["reason"].isna().all()
    judged = table.drop(columns=["line", "tokens", "characters", "cleaned_characters"])
    assert len(judged.drop_duplicates()) == 1


def test_a_document_past_the_limit_is_a_rejected_record(project):
    project.write("a.jsonl", [prose(1), "word " * (MAX_CHARACTERS // 5 + 1)])
    corpus = {"clean": "c4", "max_rejected": 0.5}
    project.configure(corpus=corpus, dataset={"format": "documents", "dedup": "near"})
    built(project)
    assert texts_written(project) == [prose(1)]
    (rejects,) = (project.out / "cache/rejects/web/tokens").iterdir()
    assert "takes at most 10,000,000" in rejects.read_text()


@pytest.mark.slow
def test_damaged_compiled_code_is_made_again(tmp_path):
    script = (
        "from dataprep_assets.clean.kernels.compiled import kernel\n"
        "@kernel\ndef twice(n):\n    return 2 * n\nprint(twice(21))"
    )
    (file := tmp_path / "script.py").write_text(script)
    options = {"env": os.environ | {"XDG_CACHE_HOME": str(tmp_path)}, "text": True}
    assert subprocess.check_output([sys.executable, file], **options) == "42\n"
    for suffix, damage in [("nbi", lambda _: b""), ("nbc", lambda data: data[: len(data) // 2])]:
        (cached,) = tmp_path.rglob(f"*.{suffix}")
        cached.write_bytes(damage(cached.read_bytes()))
        assert subprocess.check_output([sys.executable, file], **options) == "42\n"

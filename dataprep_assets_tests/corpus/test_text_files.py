import gzip

import pytest
import zstandard

from dataprep_assets.corpus.formats.decompress import CHUNK
from dataprep_assets.errors import DataprepError
from dataprep_assets_tests.support.crawls import page
from dataprep_assets_tests.support.reading import listing, put, read

TEXT = "def café():\n\n    return '€'\n"
SAVED = {
    "clean": TEXT.encode(),
    "notepad": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "big-endian": f"\ufeff{TEXT}".encode("utf-16-be"),
    "mac": TEXT.replace("\n", "\r").encode(),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_file_is_one_record_with_its_path_as_id(tmp_path, how):
    result = read(tmp_path, "a.py", SAVED[how])
    assert result.records == {1: {"text": TEXT, "id": "a.py", "path": "a.py"}}


@pytest.mark.parametrize("how", SAVED)
def test_each_line_that_is_not_blank_is_a_record(tmp_path, how):
    result = read(tmp_path, "a.txt", SAVED[how], read_as="lines")
    assert result.records == {1: {"text": "def café():"}, 3: {"text": "    return '€'"}}


def test_only_a_line_end_ends_a_line(tmp_path):
    line = "a\rb\u2028c\x0cd\x85e"
    assert read(tmp_path, "a.txt", f"{line}\nf", read_as="lines").texts == [line, "f"]


@pytest.mark.parametrize("shift", range(4))
def test_a_character_or_a_line_end_may_span_two_chunks(tmp_path, shift):
    start = "\n" + "x" * (CHUNK - 2 - shift)
    assert read(tmp_path, "a.txt", f"{start}é\r\nend").texts == [f"{start}é\nend"]


def test_another_encoding_is_rejected_unless_it_is_set(tmp_path):
    data = TEXT.encode("cp1252")
    assert "byte 0xe9 is invalid" in read(tmp_path, "a.py", data).rejects[1]
    assert read(tmp_path, "a.py", data, encoding="cp1252").texts == [TEXT]


@pytest.mark.parametrize(("setting", "saved_as"), [("ascii", "utf-8"), ("utf-32", "utf-32-le")])
def test_a_loosely_named_encoding_is_read(tmp_path, setting, saved_as):
    assert read(tmp_path, "a.py", TEXT.encode(saved_as), encoding=setting).texts == [TEXT]


def test_an_invalid_byte_rejects_only_its_line(tmp_path):
    result = read(tmp_path, "a.txt", b"a\ncaf\xe9\nb", read_as="lines")
    assert result.texts == ["a", "b"]
    assert "byte 0xe9 is invalid" in result.rejects[2]


def test_the_limit_on_a_line_counts_bytes_and_not_characters(tmp_path):
    data = zstandard.compress("€".encode() * (1 << 20)) * 86 + zstandard.compress(b"\nnext")
    result = read(tmp_path, "a.txt.zst", data, read_as="lines")
    assert (result.rejects, result.texts) == ({1: "the record is over 256 MB"}, ["next"])


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "binary file"),
        (b"\xff\xd8\xff\xe0\x01\x10JFIF", "binary file"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"),
    ],
)
def test_a_file_that_is_no_text_is_skipped(tmp_path, data, kind):
    result = read(tmp_path, "a", data, read_as="text")
    assert result.skipped == {1: kind}
    assert not result.records


def test_a_compressed_file_is_unpacked_and_a_cut_one_rejected(tmp_path):
    data = gzip.compress(TEXT.encode())
    assert read(tmp_path, "a.md.gz", data).texts == [TEXT]
    assert "truncated" in read(tmp_path, "a.md.gz", data[:-9]).rejects[1]


def test_a_file_that_unpacks_past_the_limit_is_rejected(tmp_path):
    data = zstandard.compress(b"a" * (64 << 20)) * 1000
    assert read(tmp_path, "a.txt.zst", data).rejects == {1: "the record is over 256 MB"}


def test_a_saved_page_gives_its_main_text_in_its_own_charset(tmp_path):
    data = page("Привет, мир", '<meta charset="windows-1251">').encode("cp1251")
    assert read(tmp_path, "a.html", data).texts == ["Привет, мир"]


TREE = [
    "README.md",
    "a.jsonl",
    "a.csv",
    "a.txt",
    "a.html",
    "style.css",
    "pkg/__init__.py",
    "Makefile",
]


def names_in(listed):
    return sorted(member.key for file in listed.files for member in file.members or [file])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"files": "raw"}, ["a.jsonl"]),
        ({"files": "raw/*"}, ["a.jsonl"]),
        ({"files": "raw/a.*"}, ["a.jsonl"]),
        ({"files": "raw/**/*.py"}, ["pkg/__init__.py"]),
        ({"files": ["raw", "raw/*.csv"]}, ["a.csv", "a.jsonl"]),
        ({"files": "raw", "read_as": "text"}, sorted(TREE)),
        ({"files": "raw", "read_as": "html"}, ["Makefile", "a.html"]),
        ({"files": "raw/[Ra]*", "read_as": "lines"}, ["a.txt"]),
        ({"files": "raw/*.md", "read_as": "lines"}, ["README.md"]),
    ],
)
def test_other_files_than_json_and_tables_are_read_only_on_request(tmp_path, settings, expected):
    put(tmp_path / "raw", dict.fromkeys([*TREE, ".git/config"], "x"))
    assert names_in(listing(tmp_path, **settings)) == expected


@pytest.mark.parametrize(
    ("name", "kind"), [("a.md", "text"), ("a.csv", "csv"), ("a.warc.wet.gz", "warc")]
)
def test_a_folder_of_only_such_files_names_the_setting(tmp_path, name, kind):
    put(tmp_path / "raw", {name: "x"})
    with pytest.raises(DataprepError, match=f"Set corpora.web.read_as to {kind}"):
        listing(tmp_path, files="raw")


@pytest.mark.parametrize("name", ["a.jsonl.bak", "a.jsonlines", "a.pdf", "a.xlsx", "a.tar.gz"])
def test_a_suffix_that_is_no_text_is_not_taken_for_text(tmp_path, name):
    put(tmp_path, {name: "x"})
    with pytest.raises(DataprepError, match="matches only files that are skipped"):
        listing(tmp_path, files=name)


def test_a_broken_link_in_a_tree_is_skipped_by_name(tmp_path):
    put(tmp_path / "raw", {"a.py": "x"})
    (tmp_path / "raw" / "b.py").symlink_to("nowhere")
    assert [file.name for file in listing(tmp_path, files="raw/*.py").skipped] == ["b.py"]


@pytest.mark.parametrize("suffix", ["py", "jsonl"])
@pytest.mark.parametrize(
    ("exclude", "left"),
    [
        ("**/vendor/**", ["a", "lib/c"]),
        ("vendor", ["a", "lib/c"]),
        ("vendor/**", ["a", "lib/c", "lib/vendor/d"]),
        ("vendor/raw/lib/", ["a", "vendor/b"]),
        ("[ad].*", ["lib/c", "vendor/b"]),
    ],
)
def test_exclude_leaves_files_of_every_kind_out(tmp_path, suffix, exclude, left):
    names = ["a", "vendor/b", "lib/c", "lib/vendor/d"]
    put(tmp_path / "vendor" / "raw", {f"{name}.{suffix}": "x" for name in names})
    listed = listing(tmp_path, files=f"vendor/raw/**/*.{suffix}", exclude=exclude)
    assert names_in(listed) == [f"{name}.{suffix}" for name in left]


def test_a_setting_that_does_nothing_gets_a_note(tmp_path):
    put(tmp_path, {"a.py": "x"})
    assert listing(tmp_path, files="a.py", exclude="test", csv_separator=";").notes == [
        'exclude: "test" matches no file',
        "csv_separator is not used: it is only for files that are read as csv",
    ]


@pytest.mark.parametrize(("section", "suffix"), [("instruct", "jsonl"), ("image_text", "tar")])
def test_exclude_leaves_out_conversations_and_images_too(project, section, suffix):
    for name in ("kept", "old"):
        project.put(f"../other/{name}.{suffix}", b"")
    project.configure(**{section: {"other": {"files": "other", "exclude": "old.*"}}})
    listed = [task.partition for task in project.survey() if task.step.name == "other/raw"]
    assert listed == [f"kept.{suffix}"]

import csv
import gzip
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dataprep_assets.errors import RefusedError
from dataprep_assets_tests.support.reading import read

TEXTS = ["plain", "a, b; c\td", 'she said "no"', "two\nlines", "café – 5 €", " spaced "]  # noqa: RUF001
ROWS = [["id", "text"], *([str(number), text] for number, text in enumerate(TEXTS))]


def saved(rows=ROWS, **dialect):
    csv.writer(stream := io.StringIO(), **dialect).writerows(rows)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("clean.csv", saved(lineterminator="\n")),
        ("excel.csv", saved().encode("utf-8-sig")),
        ("german.csv", saved(delimiter=";")),
        ("hinted.csv", "sep=^\r\n" + saved(delimiter="^")),
        ("unicode_text.tsv", saved(delimiter="\t").encode("utf-16")),
        ("tabs.csv", saved(delimiter="\t")),
        ("quoted.csv", saved(quoting=csv.QUOTE_ALL)),
        ("notepad.csv", saved(lineterminator="\n").replace("\n", "\r\n")),
        ("mac.csv", saved(lineterminator="\n").replace("\n", "\r")),
        ("padded.csv", saved([[*row, "", ""] for row in ROWS]) + ",,,\r\n\r\n"),
        ("titled.csv", "Export of March,\r\n,\r\n" + saved()),
        ("capitals.CSV", saved([["ID", " Text "], *ROWS[1:]])),
        ("joined.csv", saved(ROWS[:3]) + "\ufeff" + saved([ROWS[0], *ROWS[3:]])),
        ("unended.csv", saved().rstrip("\r\n")),
        ("packed.csv.gz", gzip.compress(saved().encode())),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_a_file_as_people_save_it_gives_the_same_records(tmp_path, name, data):
    result = read(tmp_path, name, data)
    assert list(result.records.values()) == [{"id": i, "text": text} for i, text in ROWS[1:]]
    assert not result.rejects


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.text(',;"\t\n| aé\u2028', max_size=8).map(lambda text: f"{text}x"), max_size=6),
    st.sampled_from(",;\t|"),
    st.booleans(),
)
def test_any_text_comes_back_as_the_csv_module_wrote_it(tmp_path_factory, texts, separator, alone):
    rows = [[text] if alone else [text, "1"] for text in ["text", *texts]]
    result = read(tmp_path_factory.mktemp("csv"), "a.csv", saved(rows, delimiter=separator))
    assert result.texts == texts


def test_a_records_line_is_where_its_row_starts(tmp_path):
    assert list(read(tmp_path, "a.csv", saved()).records) == [2, 3, 4, 5, 7, 8]


def test_a_space_after_each_comma_is_no_part_of_a_cell(tmp_path):
    assert read(tmp_path, "a.csv", 'id, text\n1, "a, b"\n2, c\n').texts == ["a, b", "c"]


def test_a_row_with_other_cells_than_the_header_is_rejected(tmp_path):
    result = read(tmp_path, "a.csv", "text,score\nwell, then,3\nbroken\nfine,4\n")
    assert result.texts == ["fine"]
    assert result.rejects[2].startswith("the row has 3 cells, and the header 2")
    assert result.rejects[3].startswith("the row has 1 cell, and the header 2")


def test_a_cell_that_spells_the_text_field_makes_no_header(tmp_path):
    result = read(tmp_path, "a.csv", "body,type\nhello,text\nworld,code\n")
    assert result.records[2] == {"body": "hello", "type": "text"}


def test_windows_1252_is_named_and_read_with_the_setting(tmp_path):
    data = saved().encode("cp1252")
    assert "encoding: windows-1252" in read(tmp_path, "a.csv", data).rejects[7]
    assert read(tmp_path, "a.csv", data, encoding="windows-1252").texts == TEXTS


def test_cells_that_are_never_quoted_need_the_setting(tmp_path):
    data = 'id\ttext\n1\t"Yes," he said\n2\t"and\n3\tso on\n'
    with pytest.raises(RefusedError, match=r"line 2: .*csv_quotes: false"):
        read(tmp_path, "a.tsv", data)
    texts = read(tmp_path, "a.tsv", data, csv_quotes=False).texts
    assert texts == ['"Yes," he said', '"and', "so on"]


def test_the_separator_can_be_set(tmp_path):
    assert read(tmp_path, "a.csv", saved(delimiter="~"), csv_separator="~").texts == TEXTS


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ('id,text\n1,a\n2,"cut sho', "line 3: a quote never closes"),
        ('"text', "line 1: a quote never closes"),
        ("text,text\na,b\n", 'two columns named "text"'),
        (saved().encode("utf-16-le"), "UTF-16 without a byte-order mark"),
        (b"PK\x03\x04workbook", "a zip archive or a workbook"),
        (gzip.compress(b"text\na\n"), "compressed with gzip"),
    ],
)
def test_a_file_that_cannot_be_read_fails_with_its_cause(tmp_path, data, cause):
    with pytest.raises(RefusedError, match=cause):
        read(tmp_path, "a.csv", data)


def test_a_cell_may_be_longer_than_the_csv_modules_default_limit(tmp_path):
    texts = ["word\n" * 400_000, "next"]
    assert read(tmp_path, "a.csv", saved([["text"], *zip(texts)])).texts == texts


def test_rows_that_end_in_cr_may_have_lf_in_their_cells(tmp_path):
    result = read(tmp_path, "a.csv", 'id,text\r1,"two\nlines"\r2,one\r')
    assert result.texts == ["two\nlines", "one"]


def test_a_header_of_many_columns_is_read(project):
    names = [f"c{number}" for number in range(200_000)]
    project.put("a.csv", f"text,{','.join(names)}\nhello{',1' * len(names)}\n".encode())
    project.configure({"files": "raw/a.csv"}, {"format": "documents"})
    assert project.build().failed == []
    assert project.info()["accounts"]["documents"] == 1


@pytest.mark.parametrize(
    "content",
    ["text,id\n" + "," * 3_000_000, "," * 3_000_000, "text,id\n" + ("," * 1000 + '"\n"') * 3000],
    ids=["row", "header", "lines"],
)
def test_a_row_of_millions_of_cells_is_refused(project, content):
    project.put("a.csv", content.encode())
    project.configure({"files": "raw/a.csv"})
    assert "over 1,000,000 cells" in project.build().failed[0].reason


def test_commas_inside_a_cell_and_blank_rows_above_the_header_do_not_count(project):
    project.put("a.csv", (",\n" * 40 + 'text,id\n"' + ("," * 999 + "\n") * 1100 + '",1\n').encode())
    project.configure({"files": "raw/a.csv"})
    assert project.build("web/tokens").built[-1].cache.records == 1

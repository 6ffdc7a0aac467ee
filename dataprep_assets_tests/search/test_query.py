"""What a query matches. The expected values are written out by hand."""

import unicodedata

import pytest

from dataprep_assets.errors import SettingsError
from dataprep_assets.search.query import Query


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("the QUICK  brown", "So The quick\r\n\tBrown fox"),
        ("größe der datei", "Die GRÖSSE\u00a0DER DATEI"),
        ("файл конфигурации", "ФАЙЛ\nКОНФИГУРАЦИИ"),  # noqa: RUF001
        ("οδος", "ΟΔΟΣΤΡΩΜΑ"),
        ("""he said "don't" twice""", "he said \u201cdon\u2019t\u201d twice"),
        ("İSTANBUL IŞIK", "istanbul ışık"),  # noqa: RUF001
        ("tiếng việt", unicodedata.normalize("NFD", "TIẾNG VIỆT")),
        ("压缩文件", "比较压缩\n文件。"),
        ("圧縮 ファイル", "圧縮ファイルを"),
        ("ภาษาไทย", "ภาษา\u200bไทย"),
        ("한국 어", "한국어"),
        ("if(x<0) return;", "if (x < 0)\n\treturn;"),
        ("Silbentrennung", "Silben\u00adtrennung"),
        ("a sentence of some length", "asentence of so me length"),
        (".*[a]\\", "so .*[A]\\ is"),
        ("https://Example.org/a/", "see http://example.org/a, too"),
    ],
)
def test_case_and_spacing_are_ignored(query, text):
    assert Query.of(query).excerpt(text) == " ".join(text.split())


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("tent", "at entry"),
        ("the rapist", "therapist"),
        ("a.c", "abc"),
        ("schon", "schön"),
        ("https://a.org/", "https://data.org/"),
        ("https://a.org/1/", "https://a.org/12/"),
    ],
)
def test_other_words_do_not_match(query, text):
    assert Query.of(query).excerpt(text) is None


def test_an_excerpt_surrounds_the_match_though_folding_changes_lengths():
    text = "ß" * 500 + " the NEEDLE " + "x" * 500
    assert Query.of("needle").excerpt(text) == f"…{'ß' * 55} the NEEDLE {'x' * 59}…"


@pytest.mark.parametrize(
    "spelling",
    [
        "http://BÜCHER.example/Ä?q=1",
        "bücher.example:443/%C3%84/?q=1#top",
        "//xn--bcher-kva.example/Ä?q=1",
    ],
)
def test_a_url_matches_in_any_spelling(spelling):
    query = Query.of(spelling)
    assert query.is_url("https://bücher.example/Ä/?q=1")
    others = ["https://bücher.example/ä?q=1", "https://bücher.example/Ä", "", "7"]
    assert not any(map(query.is_url, others))


def test_a_match_is_found_across_pieces_that_share_a_character():
    data = "前面。压缩文件。后面".encode()
    pieces = [data[a:b].decode(errors="replace") for a, b in [(0, 6), (6, 13), (13, 21), (21, 30)]]
    assert Query.of("压缩文件").pieces_with_match(pieces) == {1, 2}


@pytest.mark.parametrize("text", ["", " \n\u200b", "caf\udce9"])
def test_an_empty_or_broken_text_is_refused(text):
    with pytest.raises(SettingsError, match="The text to find"):
        Query.of(text)

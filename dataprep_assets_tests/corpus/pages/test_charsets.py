"""A page gives its text whether its charset is declared rightly, wrongly or not at all."""

import pytest

from dataprep_assets.corpus.pages.charsets import page_html
from dataprep_assets_tests.support.reading import read

TEXTS = {
    "windows-1252": "Die Größe der Brücke über den Fluß.",
    "windows-1251": "Смотритель маяка записывал высоту прилива.",
    "koi8-r": "Смотритель маяка записывал высоту прилива.",
    "shift_jis": "灯台守は毎朝、潮の高さを書き留めていました。",
    "iso-2022-jp": "灯台守は毎朝、潮の高さを書き留めていました。",
    "gbk": "灯塔的看守人每天早上都记下潮水的高度。",
    "euc-kr": "등대지기는 매일 아침 조수의 높이를 적었습니다.",
    "utf-8": "Größe, прилив, 潮",
    "utf-16": "Größe, прилив, 潮",
    "utf-16le": "Größe, прилив, 潮",
    "utf-32": "Größe, прилив, 潮",
}


@pytest.mark.parametrize("charset", TEXTS)
@pytest.mark.parametrize("header", ["right", None, "utf-8", "iso-8859-1", "nonsense"])
@pytest.mark.parametrize("meta", ["right", None, "utf-8", "utf-16"])
def test_no_declaration_garbles_a_page(charset, header, meta):
    tag = f'<meta charset="{charset if meta == "right" else meta}">' if meta else ""
    page = f"{tag}<p>{TEXTS[charset]}</p>"
    assert page_html(page.encode(charset), charset if header == "right" else header) == page


@pytest.mark.parametrize(
    ("text", "codec", "declared"),
    [
        ("It costs £5.", "cp1252", "iso-8859-1"),
        ("The mayor’s “plan” – £5m, ½ of 9 m³ ± 1 – ©. " * 9, "cp1252", "windows-1252"),
        ("Le cœur coûte 5 €.", "iso8859_15", "iso-8859-15"),
        ("日本語①", "cp932", "shift_jis"),
        ("“ภาษาไทย”…", "cp874", "windows-874"),
        ("Grüße aus Köln", "mac-roman", "macintosh"),
    ],
)
def test_a_right_declaration_decides_where_the_bytes_do_not(text, codec, declared):
    assert page_html(text.encode(codec), declared) == text


def test_a_stray_byte_costs_only_itself():
    assert page_html("<p>Grüße aus Kö".encode()[:-1], "utf-8") == "<p>Grüße aus K\ufffd"


def test_the_setting_overrules_what_the_bytes_suggest(tmp_path):
    assert read(tmp_path, "a.html", "<p>Köln".encode("cp437"), encoding="cp437").texts == ["Köln"]
    assert read(tmp_path, "b.html", "<p>語①".encode("cp932"), encoding="shift_jis").texts == ["語①"]


@pytest.mark.parametrize("charset", ["windows-1252", "koi8-r", "shift_jis", "euc-kr"])
def test_a_wrong_legacy_declaration_is_overruled(charset):
    assert page_html((text := TEXTS[charset] * 5).encode(charset), "windows-1251") == text

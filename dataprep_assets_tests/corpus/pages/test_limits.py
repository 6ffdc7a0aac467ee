"""A page on which a parser needs quadratic work is read in linear time, or rejected."""

import pytest

from dataprep_assets.corpus.pages.extract import page_text
from dataprep_assets.corpus.records import BadRecordError


@pytest.mark.parametrize("extractor", ["faithful", "resiliparse", "trafilatura"])
@pytest.mark.parametrize(
    "page",
    [
        "</div>" * 3000 + "<div>" * 3000,
        "<div><!--</div>-->" * 3000,
        "<div><style></div></style>" * 3000,
        "<div></dir>" * 20_000,
    ],
    ids=["before", "in comments", "in styles", "of another name"],
)
def test_closing_tags_that_close_nothing_hide_no_nesting(page, extractor):
    with pytest.raises(BadRecordError, match="nested"):
        page_text(page, extractor)


@pytest.mark.parametrize("nest", ["<div>", "<span>", "<ul><li>", "<table><tr><th>a<th>", "<sub>"])
def test_the_deepest_page_that_is_read_still_has_its_meaning(nest):
    read = 0
    for count in (120, 126, 127, 250, 254, 255, 500, 507, 508, 509, 510):
        try:
            assert "2^32" in page_text(f"{nest * count}2<sup>32</sup>", "faithful")
            read += 1
        except BadRecordError:
            pass
    assert read


@pytest.mark.parametrize(
    ("page", "reason"),
    [
        ("<p " + " ".join(f"a{n}=1" for n in range(20_000)) + ">x", "over 10,000 attributes"),
        ("".join(f"<p><b id={n}>" for n in range(900)) + "<p>x" * 5000, "unclosed tags such as"),
        ("<p>x<select>" + "<option>y" * 100_000, "over 10,000 options"),
    ],
    ids=["attributes", "formatting", "options"],
)
def test_only_the_other_extractors_need_further_limits(page, reason):
    assert page_text(page, "faithful").split() == ["x"] * page.count(">x")
    with pytest.raises(BadRecordError, match=reason):
        page_text(page, "resiliparse")


def test_a_long_drawing_and_many_equal_unclosed_tags_are_within_the_limits():
    page = f'<svg><path d="{"1 2 " * 20_000}"/></svg>' + "<p><font size=2>x" * 900 + "<p>y" * 5000
    assert page_text(page, "resiliparse").count("y") == 5000


def test_spans_and_nested_lists_cannot_blow_a_page_up():
    page = "<table><tr>" + "<td colspan=1000 rowspan=9999>a" * 200 + "<tr><td>b" * 2000 + "</table>"
    page += "<ul><li>" * 200 + "c<br>" * 2000
    assert len(page_text(page, "faithful")) < 20 * len(page)


def test_a_style_that_repeats_itself_counts_once():
    assert (
        page_text(f'<p style="{"text-decoration:line-through;" * 3000}">x', "faithful") == "~~x~~"
    )

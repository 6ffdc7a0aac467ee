"""Common codes against GlotLID's labels and lid.176's."""

import pytest

from dataprep_assets.clean.languages.codes import parse_label
from dataprep_assets.clean.languages.identify import matching_labels
from dataprep_assets.clean.languages.splitters import tuned_with

# Every language of FineWeb-2 is a label in GlotLID's published list, and so are the others here.
GLOTLID = [*tuned_with(), "eng_Latn", "nan_Hani", "ajp_Arab", "zxx_Latn", "und_Xsux"]
LID_176 = ["en", "de", "zh", "yue", "no", "nn", "sq", "als", "tl", "sr"]
MEMBERS = """zh:cmn ar:arb no:nob sw:swh ms:zsm et:ekk lv:lvs sq:als ne:npi uz:uzn az:azj mn:khk
tl:fil yi:ydd ku:kmr ps:pbt mg:plt or:ory fa:fas de:deu en:eng nn:nno id:ind he:heb"""


def found(code, labels):
    return [labels[at] for at in matching_labels(code, [f"__label__{name}" for name in labels])]


@pytest.mark.parametrize(("code", "member"), [pair.split(":") for pair in MEMBERS.split()])
def test_a_common_code_finds_glotlids_label_and_is_shown_for_it(code, member):
    labels = found(code, GLOTLID)
    assert {label[:3] for label in labels} == {member}
    assert {parse_label(label).common for label in labels} == {code}


@pytest.mark.parametrize(
    ("code", "in_glotlid", "in_lid_176"),
    [
        ("zho", ["cmn_Hani"], ["zh"]),
        ("cmn_Hani", ["cmn_Hani"], ["zh"]),
        ("DE", ["deu_Latn"], ["de"]),
        ("nb", ["nob_Latn"], ["no"]),
        ("sq", ["als_Latn"], ["sq"]),
        ("gsw", ["gsw_Latn"], ["als"]),
        ("sr", ["srp_Cyrl", "srp_Latn"], ["sr"]),
        ("sr-Latn", ["srp_Latn"], ["sr"]),
        ("pt-BR", [], []),
        ("zh-Hant", [], []),
    ],
)
def test_other_spellings(code, in_glotlid, in_lid_176):
    assert (sorted(found(code, GLOTLID)), found(code, LID_176)) == (in_glotlid, in_lid_176)


def test_any_language_is_not_noise():
    assert set(GLOTLID) - set(found("any", GLOTLID)) == {"zxx_Latn", "und_Xsux"}

import ipaddress
import random
import re
from itertools import cycle

import pytest

from dataprep_assets.clean.pii import without_pii
from dataprep_assets.project.cleaning import PiiSettings

ATOM = r"[\w!#$%&'*+/=?^`{|}~-]".replace(r"\w", "A-Za-z0-9_")
LABEL = "[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?"
OCTET = "(25[0-5]|2[0-4][0-9]|[01]?[0-9]{1,2})"
LITERAL = rf"\[({OCTET}\.){{3}}({OCTET}|[A-Za-z0-9-]*[A-Za-z0-9]:)\]"
EMAIL = rf"\b{ATOM}+(\.{ATOM}+)*@(({LABEL}\.)+{LABEL}|{LITERAL})"
ADDRESSES = ["22.214.171.124", "126.96.36.199", "188.8.131.52", "184.108.40.206"]
ADDRESSES += ["220.127.116.11", "18.104.22.168"]


def by_one_search(text):
    emails = cycle(["email@example.com", "firstname.lastname@example.org"])
    addresses = cycle(ADDRESSES)

    def address(found):
        try:
            return next(addresses) if ipaddress.ip_address(found[0]).is_global else found[0]
        except ValueError:
            return found[0]

    text = re.sub(EMAIL, lambda found: next(emails), text)
    return re.sub(rf"({OCTET}\.){{3}}{OCTET}", address, text)


def test_replacements_are_those_of_one_plain_search():
    choose = random.Random(0)
    pieces = [
        *"..@@ -_+é[]:\n",
        "a",
        "b.c",
        "x@y.z",
        "1",
        "25",
        "256",
        "09",
        "10.",
        "8.8.",
        "1.2.3.4",
    ]
    for _ in range(20_000):
        text = "".join(choose.choices(pieces, k=choose.randrange(14)))
        assert without_pii(text, PiiSettings()).text == by_one_search(text), text


@pytest.mark.parametrize(
    "text", ["a" * 10**6 + "@", "a." * 10**6 + " b@", "@" + "a-" * 10**6], ids=range(3)
)
def test_a_text_that_would_take_a_plain_search_hours(text):
    assert without_pii(text, PiiSettings()).text == text


def test_each_kind_can_be_switched_off():
    text = "ann@example.net at 8.8.8.8"
    assert without_pii(text, PiiSettings(emails=False)).text == "ann@example.net at 22.214.171.124"
    assert without_pii(text, PiiSettings(ip_addresses=False)).text == "email@example.com at 8.8.8.8"

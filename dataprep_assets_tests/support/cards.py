"""Opens data cards in a browser, and reads them without one."""

import html
import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

from dataprep_assets_tests.support.segments import build_folder


def card_file(dataset):
    return build_folder(dataset) / "report.html"


def texts_in(dataset, pattern):
    """The text of each part of the card that the pattern's group matches, without its tags."""
    parts = re.findall(pattern, card_file(dataset).read_text(), re.S)
    return [" ".join(html.unescape(re.sub("<[^>]*>", " ", part)).split()) for part in parts]


@contextmanager
def opened_card(dataset, width=1280, **options):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)
        page = browser.new_page(offline=True, viewport={"width": width, "height": 800}, **options)
        page.goto(card_file(dataset).as_uri())
        yield page


def unfold(page):
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")

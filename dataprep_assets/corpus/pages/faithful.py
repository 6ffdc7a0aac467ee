"""`extractor: faithful`: parses a page, chooses its main content, and renders that as text."""

import sys

from dataprep_assets.corpus.pages.content.choice import main_content, main_part
from dataprep_assets.corpus.pages.content.metadata import read_metadata
from dataprep_assets.corpus.pages.render.formulas import write_formulas
from dataprep_assets.corpus.pages.render.writer import render
from dataprep_assets.corpus.pages.tree import MAX_DEPTH, parse
from dataprep_assets.corpus.pages.visibility import keep_visible


def faithful_text(html: str) -> str:
    # Each level of the page takes a few calls.
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 20 * MAX_DEPTH))
    document = parse(html)
    metadata = read_metadata(document)
    if not (body := main_part(document, metadata)):
        return ""
    write_formulas(body)
    keep_visible(body)
    return render(main_content(body, metadata))

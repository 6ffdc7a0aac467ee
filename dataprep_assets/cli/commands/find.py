"""`dataprep find` searches the corpora for a text or a URL, and shows each document's fate."""

import argparse
import sys
from contextlib import suppress
from dataclasses import asdict

from dataprep_assets.cli import progress
from dataprep_assets.cli.output import emit, say
from dataprep_assets.operations.find.search_pool import search_pool
from dataprep_assets.project.load import load_project
from dataprep_assets.report.wording import counted


def run(arguments: argparse.Namespace) -> int:
    project = load_project(arguments.project)
    with search_pool(project, arguments.workers) as pool:
        # These take about as long to import as the workers take to start.
        from dataprep_assets.cli.hits import hit_text
        from dataprep_assets.cli.loader_flags import loader_settings
        from dataprep_assets.operations.find.hits import find

        loader = loader_settings(arguments)
        hits = find(project, arguments.text, loader, arguments.limit, pool, progress.display)
    # The pipe breaks when the output goes to a reader such as `head`.
    with suppress(BrokenPipeError):
        for hit in () if arguments.json else hits:
            print(hit_text(hit), end="\n\n")
        emit(arguments, [asdict(hit) for hit in hits])
        sys.stdout.flush()
    searched = counted(hits.files_searched, "input file")
    count = counted(len(hits), "document") if hits else "no document"
    say("\n".join([f"Searched {searched}, and found {count}.", *hits.notes]))
    return 1 if hits.unreadable else 0

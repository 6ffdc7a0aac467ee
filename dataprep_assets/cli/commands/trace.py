"""`dataprep trace` shows where sequences came from, or which sequences hold a document."""

import argparse
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from itertools import groupby

from dataprep_assets.cli.loader_flags import loader_settings, step_text
from dataprep_assets.cli.output import emit, harmless, say
from dataprep_assets.operations.trace import TracedSpan, trace
from dataprep_assets.report.wording import counted
from dataprep_assets.shards.inspect.trace import MaskedText

_KEY = re.compile(r"([0-9a-f]{16}-)?\d+(\..*)?")


def run(arguments: argparse.Namespace) -> int:
    datasets, keys = _datasets_and_keys(arguments)
    asked = keys, arguments.document, arguments.step
    traced = trace(arguments.project, datasets, *asked, loader_settings(arguments))
    for note in traced.notes:
        say(note)
    if not arguments.json:
        # The pipe breaks when the output goes to a reader such as `head`.
        with suppress(BrokenPipeError):
            _show(traced)
    # Each build numbers its sequences from 0, so among several a key alone names none.
    emit(arguments, [_as_json(span, len(traced.builds) > 1) for span in traced])
    return 0


def _as_json(span: TracedSpan, with_build: bool) -> dict[str, object]:
    present = {"masked": bool(span.masked), "build": with_build, "steps": span.steps is not None}
    return {name: value for name, value in asdict(span).items() if present.get(name, True)}


def _datasets_and_keys(arguments: argparse.Namespace) -> tuple[list[str], list[str]]:
    """Divide the positional arguments. With a loader, those that are no key are stages."""
    if arguments.step is None and arguments.seed is None and not arguments.state:
        return [arguments.dataset], arguments.keys
    keys = [word for word in arguments.keys if _KEY.fullmatch(word)]
    return [arguments.dataset, *(word for word in arguments.keys if word not in keys)], keys


def _show(spans: Sequence[TracedSpan]) -> None:
    for (build, key), group in groupby(spans, lambda span: (span.build, span.key)):
        own = list(group)
        steps = "" if own[0].steps is None else f", {step_text(own[0].steps)}"
        legend = ". Lines with + are trained" if own[0].masked else ""
        print(f"Sequence {key} of build {build}{steps}{legend}")
        for span in own:
            part = counted(span.document_tokens, "token")
            if (size := span.end - span.start) < span.document_tokens:
                part = f"{span.offset:,} to {span.offset + size:,} of its {part}"
            named = f", id {span.id}" if span.id and span.id != span.file else ""
            where = f"{span.corpus}/{span.file}:{span.line}{named}".replace("\n", "\\n")
            print(harmless(f"\n[{span.start}, {span.end}) {where} ({part})"))
            # The text is indented, so that none of it can pass for a heading.
            for run in span.masked or [MaskedText(span.text, False)]:
                text = run.text.removesuffix("\n") if span.masked else run.text
                for line in text.replace("\r\n", "\n").split("\n"):
                    print(harmless(f"{'+' if run.trained else ' '} | {line.expandtabs(4)}"))
        print()
    sys.stdout.flush()

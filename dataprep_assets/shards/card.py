"""report.html: a build's data card. Like the rest of a build, it holds no time or place."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from importlib.resources import files
from itertools import islice
from typing import Any

import msgspec

from dataprep_assets.mixture.accounts import REASONS, Size, SourceFile
from dataprep_assets.mixture.leak import Leak
from dataprep_assets.shards.builds import CARD, LEAKS, DatasetInfo
from dataprep_assets.shards.read import first_documents
from dataprep_assets.shards.tar import sequence_key
from dataprep_assets.shards.trace import Tracer
from dataprep_assets.storage.stored import FORMAT_VERSION

_SAMPLES, _PARTS, _CHARACTERS, _ROWS = 3, 3, 400, 10


@dataclass(frozen=True)
class About:
    """What a card tells that the build itself does not know."""

    title: str = ""
    tokenizer: str = ""
    settings: Mapping[str, str] = field(default_factory=dict)
    lengths: Mapping[str, Mapping[int, int]] = field(default_factory=dict)
    """For each source, its documents by length, rounded down to a power of two."""
    notes: Sequence[str] = ()


def write_card(tracer: Tracer, about: About) -> None:
    import jinja2

    info = tracer.info
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"n": "{:,}".format, "percent": "{:.1%}".format, "short": _short}
    template = (files("dataprep_assets.shards") / "templates" / CARD).read_text("utf-8")
    page = environment.from_string(template).render(
        info=info,
        about=about,
        versions=f"dataprep {version('dataprep')}, stored format {FORMAT_VERSION}",
        account=_account(info),
        histograms=_histograms(about.lengths),
        files=len(tracer.files),
        rejecting=_rejecting(tracer.files),
        leaks=_leaks(tracer),
        samples=_samples(tracer),
    )
    (tracer.folder / CARD).write(page.encode(errors="replace"))


def _short(count: int) -> str:
    for limit, suffix in ((10**12, "T"), (10**9, "B"), (10**6, "M"), (10**4, "k")):
        if count >= limit:
            return f"{count / (1000 if suffix == 'k' else limit):.1f}{suffix}"
    return f"{count:,}"


def _account(info: DatasetInfo) -> list[tuple[str, str, int | None, int | None]]:
    """Each row's sign, label, documents and tokens. A row without a sign is a total."""
    read, sources, selected = info.accounts, info.mixture.values(), info.selected
    rows: list[tuple[str, str, int | None, int | None]] = [
        ("", "Records read", read.records, None),
        ("-", "Rejected as bad records", read.rejected, None),
        ("-", "Empty text", read.empty, None),
        ("", "Documents tokenized", read.documents, read.tokens),
    ]
    for reason, label in REASONS.items():
        if lost := [source.left_out[reason] for source in sources if reason in source.left_out]:
            total = sum(lost, Size())
            rows.append(("-", label, total.documents, total.tokens))
    repeated = sum((source.repeated for source in sources), Size())
    rows.append(("+", "Repeated to fill a share", repeated.documents, repeated.tokens))
    rows.append(("", "Selected", selected.documents, selected.tokens))
    if info.format != "documents":
        rows.append(("-", "Left over after the last whole sequence", None, info.dropped_tokens))
        rows.append(("+", "Padding", None, info.padding_tokens))
        rows.append(("", "Written", None, info.sequences * (info.seq_len + 1)))
    return rows


def _histograms(lengths: Mapping[str, Mapping[int, int]]) -> dict[str, list[tuple[int, int]]]:
    """All over the same range, so that they can be compared."""
    seen = [length for counts in lengths.values() for length in counts]
    powers = range(min(seen, default=1).bit_length() - 1, max(seen, default=0).bit_length())
    return {name: [(1 << p, of.get(1 << p, 0)) for p in powers] for name, of in lengths.items()}


def _rejecting(sources: Sequence[SourceFile]) -> list[SourceFile]:
    some = [file for file in sources if file.counts.rejected]
    return sorted(some, key=lambda file: -file.counts.rejected)[:_ROWS]


def _leaks(tracer: Tracer) -> list[Leak]:
    if not (tracer.folder / LEAKS).stat():
        return []
    with (tracer.folder / LEAKS).open() as lines:
        return [msgspec.json.decode(line, type=Leak) for line in islice(lines, _ROWS)]


def _samples(tracer: Tracer) -> list[dict[str, Any]]:
    each: list[tuple[str, list[dict[str, Any]]]]
    if tracer.info.format == "documents":
        documents = first_documents(tracer.folder, _SAMPLES)
        each = [(f"Document {n + 1}", [{"id": None} | one]) for n, one in enumerate(documents)]
    else:
        places = range(min(_SAMPLES, tracer.info.sequences))
        each = [
            (f"Sequence {sequence_key(n)}", list(map(vars, islice(tracer.spans(n), _PARTS + 1))))
            for n in places
        ]
    return [
        {
            "title": title,
            "parts": [part | {"text": _clipped(part["text"])} for part in parts[:_PARTS]],
            "more": len(parts) > _PARTS,
        }
        for title, parts in each
    ]


def _clipped(text: str) -> str:
    return text if len(text) <= _CHARACTERS else f"{text[:_CHARACTERS]} …"

"""Words the documents that `dataprep find` lists."""

from collections.abc import Iterator

from dataprep_assets.cli.loader_flags import step_text
from dataprep_assets.cli.output import harmless
from dataprep_assets.errors import one_line
from dataprep_assets.operations.find.fates import Fate
from dataprep_assets.operations.find.hits import Hit
from dataprep_assets.report.wording import counted, some_of

_MAX_KEYS = 4
_NO_EXCERPT = "Its text is not shown, since it may not have passed all of your functions."


def hit_text(hit: Hit) -> str:
    return harmless("\n".join(map(one_line, _lines(hit))))


def _lines(hit: Hit) -> Iterator[str]:
    named = f", id {hit.id}" if hit.id and hit.id != hit.file else ""
    yield f"{hit.corpus}/{hit.file}:{hit.line}{named}" + (", has this URL" if hit.by_url else "")
    yield f"  | {hit.excerpt}" if hit.excerpt else f"  {_NO_EXCERPT}"
    for name, fate in hit.datasets.items():
        yield f"  {name}{' (stale)' if fate.stale else ''}: {_fate_text(fate)}"
        keys = (fate.matching_keys or fate.keys) if fate.steps is not None else ()
        for key in keys[:_MAX_KEYS]:
            yield f"    {key} is {step_text([s for s in fate.steps or () if s.key == key])}"
    if not hit.datasets:
        yield f"  No dataset takes {hit.corpus}."


def _fate_text(fate: Fate) -> str:
    if fate.validation_keys:
        return f"{fate.why} There it is in {_sequences(fate.validation_keys)}."
    if not fate.keys:
        return fate.why or "It is in this build."
    is_part = fate.matching_keys and fate.matching_keys != fate.keys
    matching = f" The match is in {some_of([*fate.matching_keys], _MAX_KEYS)}." if is_part else ""
    return f"It is in {_sequences(fate.keys)}.{matching}"


def _sequences(keys: tuple[str, ...]) -> str:
    return f"{counted(len(keys), 'sequence')}: {some_of([*keys], _MAX_KEYS)}"

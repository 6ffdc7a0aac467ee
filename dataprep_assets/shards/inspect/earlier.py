"""Opens the builds that `after` names, and warns if the user may have meant other builds."""

from collections.abc import Iterator, Sequence

from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.errors import DataprepError
from dataprep_assets.mixture.rules.after import Earlier
from dataprep_assets.project.datasets import DatasetSettings
from dataprep_assets.shards.builds.build import Build, current_build
from dataprep_assets.shards.builds.manifest import MANIFEST
from dataprep_assets.shards.builds.pins import held_out_sizes, pinned_builds, validation_builds_of
from dataprep_assets.shards.inspect.provenance import taken_by


def earlier_build(layout: Layout, name: str, named: Sequence[str]) -> Earlier:
    """Return what the build `DATASET/BUILD` took and held out. `named` is all of `after`."""
    build = Build(layout.datasets / name)
    if not (build.folder / MANIFEST).stat():
        raise DataprepError(
            f"after: there is no build {name}. `dataprep status` lists the builds, and "
            "`dataprep pin` keeps one from gc."
        )
    _require_ancestors(build, name, named)
    held_out = validation_builds_of(build)
    if held_out_sizes(build) and not held_out:
        raise DataprepError(f"after: the validation set of build {name} was removed.")
    return Earlier(taken_by(layout, build), taken_by(layout, held_out[0]) if held_out else None)


def _require_ancestors(build: Build, name: str, named: Sequence[str]) -> None:
    """Raise unless `after` also names the datasets that the build itself came after.

    Only the user knows which builds of those datasets the model was trained on.
    """
    known = {*named, *(earlier.partition("/")[0] for earlier in named)}
    if lacking := [ancestor for ancestor in build.info().after or () if ancestor not in known]:
        to_add = [ancestor if "/" in ancestor else f"{ancestor}/BUILD" for ancestor in lacking]
        listed = ", ".join([*named, *to_add])
        raise DataprepError(
            f"after: build {name} came after {' and '.join(lacking)}, whose documents would be "
            f"taken again. Name what the model was trained on, as in after: [{listed}]. "
            "`dataprep status` lists the builds."
        )


def after_notes(layout: Layout, settings: DatasetSettings) -> Iterator[str]:
    for name in settings.after:
        folder = layout.datasets / name
        if "/" in name:
            if not (folder / MANIFEST).stat():
                yield f"after names the build {name}, which is not there. No new build can be made"
        elif (pinned := pinned_builds(folder)) and current_build(folder) not in pinned:
            yield (
                f"after goes by today's {name}, not by its pinned build. If the model was trained "
                f"on that, set after: {name}/{pinned[0].id}"
            )

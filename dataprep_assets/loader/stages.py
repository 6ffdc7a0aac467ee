"""Tells a list of datasets from a list of tars, and checks that the datasets fit together."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dataprep_assets.errors import DataprepError, LoaderError
from dataprep_assets.loader.token_shards import is_pattern, manifest_at
from dataprep_assets.loader.token_source import TokenSource, shards_of_builds
from dataprep_assets.mixture.extents import PADDING
from dataprep_assets.shards.builds.build import names_build
from dataprep_assets.shards.builds.listed import builds_in
from dataprep_assets.storage.locate import locate


def are_stages(paths: Sequence[str]) -> bool:
    """Return whether the paths are several datasets to read in turn, and not one set of tars."""
    try:
        if len(paths) == 1 or not (dataset := next(filter(_names_dataset, paths), None)):
            return False
        for path in paths:
            # A build that was removed gets its own message when it is opened.
            if _names_tars(path) or not (names_build(locate(path).url) or manifest_at(path).stat()):
                raise LoaderError(
                    f"{manifest_at(dataset).parent} is a dataset, so the list is read as stages. "
                    f"Each must be a manifest or a folder with one, and {locate(path)} is neither."
                )
    except DataprepError as error:
        raise LoaderError(str(error)) from None
    return True


def _names_tars(path: str) -> bool:
    return is_pattern(path) or path.endswith(".tar")


def _names_dataset(path: str) -> bool:
    """Return whether a path names a manifest, or a folder of dataprep's. Others may hold tars."""
    if _names_tars(path):
        return False
    manifest = manifest_at(path)
    is_removed_build = names_build(manifest.parent.url) and not manifest.parent.names()
    return path.endswith(".jsonl") or is_removed_build or bool(shards_of_builds(manifest))


def require_compatible(stages: Sequence[TokenSource]) -> None:
    """Raise unless all stages have one sequence length and, where that is known, one tokenizer."""
    first = stages[0]
    for stage in stages:
        if stage.ids.length != first.ids.length:
            raise LoaderError(
                f"Stages must have the same seq_len, but {first.path} has "
                f"{first.ids.length - 1:,} and {stage.path} has {stage.ids.length - 1:,}. Build "
                "them with the same, or give each a loader of its own."
            )
    paths = {
        build.info().tokenizer.fingerprint: stage.path
        for stage in stages
        for build in builds_in(shards_of_builds(manifest_at(stage.path)))
    }
    if len(paths) > 1:
        one, other, *_ = paths.values()
        raise LoaderError(
            f"Stages must have the same tokenizer, but those of {one} and {other} differ. Build "
            "them with the same."
        )


def source_names(stages: Sequence[TokenSource]) -> list[str]:
    """Return the sources of all stages, each name once."""
    return list(dict.fromkeys(name for stage in stages for name in stage.sources))


def with_shared_source_ids(stages: Sequence[TokenSource]) -> list[TokenSource]:
    """Return the stages, made to give each source its place in `source_names` as its id."""
    names = source_names(stages)
    return [
        replace(stage, source_ids=np.array([*map(names.index, stage.sources), PADDING], np.int32))
        for stage in stages
    ]

"""Tells `gc` and `keep_builds` which builds a live loader reads."""

import os
import weakref
from collections.abc import Iterable
from contextlib import ExitStack, suppress

from dataprep_assets.errors import DataprepError
from dataprep_assets.loader.token_shards import is_pattern, manifest_at
from dataprep_assets.loader.token_source import TokenSource, shards_of_builds
from dataprep_assets.shards.builds.listed import builds_in
from dataprep_assets.shards.inspect.provenance import layout_around
from dataprep_assets.storage.leases import lease


def keep_while_alive(reader: object, sources: Iterable[TokenSource]) -> None:
    """Hold a lease on the sources' builds until the reader is gone, or its process ends."""
    leases, process = ExitStack(), os.getpid()
    for source in sources:
        is_joined = not source.ids.build and not is_pattern(source.path)
        joined = builds_in(shards_of_builds(manifest_at(source.path))) if is_joined else []
        for build in filter(None, [source.ids.build, *joined]):
            # A trainer may have no right to write there, and then only a pin keeps its build.
            with suppress(OSError, DataprepError):
                if layout := layout_around(build):
                    leases.enter_context(lease(layout.runs, "read", layout.path_of(build.folder)))

    def release() -> None:
        # A worker that was forked has a copy of the reader, and must leave the lease alone.
        if os.getpid() == process:
            with suppress(OSError, DataprepError):
                leases.close()

    weakref.finalize(reader, release)

"""Tells `gc` and `keep_builds` which builds a live loader reads."""

import os
import threading
import weakref
from collections.abc import Iterable
from contextlib import ExitStack, suppress

from dataprep_assets.errors import DataprepError
from dataprep_assets.loader.token_shards import is_pattern, manifest_at
from dataprep_assets.loader.token_source import TokenSource, shards_of_builds
from dataprep_assets.shards.builds.build import Build
from dataprep_assets.shards.builds.listed import builds_in
from dataprep_assets.shards.inspect.provenance import layout_around
from dataprep_assets.storage.leases import lease

_RELEASE_SECONDS = 5


def keep_while_alive(reader: object, sources: Iterable[TokenSource]) -> None:
    """Hold a lease on the sources' builds until the reader is gone, or its process ends."""
    leases, process = ExitStack(), os.getpid()
    for source in sources:
        is_joined = not source.ids.build and not is_pattern(source.path)
        joined = builds_in(shards_of_builds(manifest_at(source.path))) if is_joined else []
        for build in filter(None, [source.ids.build, *joined]):
            # A trainer may have no right to write there, and then only a pin keeps its build.
            with suppress(OSError, DataprepError):
                own = build if layout_around(build) else Build(build.folder.real())
                if layout := layout_around(own):
                    leases.enter_context(lease(layout.runs, "read", layout.path_of(own.folder)))

    def close() -> None:
        with suppress(OSError, DataprepError):
            leases.close()

    def release() -> None:
        # A worker that was forked has a copy of the reader, and must leave the lease alone.
        if os.getpid() == process:
            # This may interrupt any thread, even the one that makes the requests to S3. A lease
            # that is left behind expires.
            with suppress(RuntimeError):
                (thread := threading.Thread(target=close, daemon=True)).start()
                thread.join(_RELEASE_SECONDS)

    weakref.finalize(reader, release)

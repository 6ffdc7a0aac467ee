"""The job of whole_way.py on Dask and S3, with workers killed. It must give the local bytes.

Usage: python benchmarks/whole_way_cluster.py CLONES     (see whole_way.py)

The scheduler, the workers and moto's S3 server all run on this machine, on loopback.
"""

import json
import os
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import s3fs
from cleaning import build, show
from main_job import new_project
from whole_way import DATASET, SETTINGS, crawl

from dataprep_assets_tests.support.cluster import Cluster
from dataprep_assets_tests.support.s3 import serving

KILLED_AT = (".tokens", "/cache/bands/", "/datasets/")
"""A worker is killed, and another one started, at the first write to each such path."""


def main(clones: Path) -> None:
    project = new_project(folder := crawl(clones), SETTINGS, **DATASET)
    show("On the disk", build(project))
    published = [
        path for name in ("datasets", "documents") for path in (project / "out" / name).rglob("*")
    ]
    local = {str(f.relative_to(project)): f.read_bytes() for f in published if f.is_file()}
    with serving() as server, tempfile.TemporaryDirectory() as logs:
        os.environ |= {"AWS_ENDPOINT_URL": server.url, "AWS_EC2_METADATA_DISABLED": "true"}
        os.environ |= {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}
        s3 = s3fs.S3FileSystem(endpoint_url=server.url, use_listings_cache=False)
        s3.mkdir("bucket")
        s3.put(str(folder), "bucket/crawl", recursive=True)
        server.log.clear()
        cluster = Cluster(Path(logs))
        try:
            workers = cluster.add_workers(([], {}), ([], {}))
            project = new_project("s3://bucket/crawl", SETTINGS, **DATASET)
            settings = json.loads((file := project / "dataprep.yaml").read_text())
            settings |= {"output": "s3://bucket/out", "compute": {"dask": cluster.address}}
            file.write_text(json.dumps(settings))
            with ThreadPoolExecutor(1) as thread:
                building = thread.submit(build, project)
                for part in KILLED_AT:
                    while not any(r.method != "GET" and part in r.path for r in server.log[:]):
                        assert not building.done(), f"nothing was written to {part}"
                        time.sleep(0.05)
                    workers.pop(0).kill()
                    workers += cluster.add_workers(([], {}))
                show(f"On Dask and S3, with {len(KILLED_AT)} workers killed", building.result())
        finally:
            cluster.close()
        print("Requests:", dict(Counter(request.method for request in server.log)))
        paths = [
            path for name in ("datasets", "documents") for path in s3.find(f"bucket/out/{name}")
        ]
        remote = {path.removeprefix("bucket/"): data for path, data in s3.cat(paths).items()}
    differing = sorted(path for path in local | remote if local.get(path) != remote.get(path))
    print(f"{len(local)} files. These differ: {differing or 'none'}")
    sys.exit(bool(differing))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve())

"""A real Dask scheduler and its workers, as processes on loopback."""

import json
import os
import subprocess
import sys

from dataprep_assets_tests.support.project import wait_for

_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes = folder, []
        file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", str(file))
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def _start(self, *arguments, env=()):
        log = (self.folder / f"{len(self.processes)}.log").open("wb")
        with log:
            command = [sys.executable, "-m", "dask", *arguments, *_LOOPBACK]
            environment = os.environ | {"OMP_NUM_THREADS": "1"} | dict(env)
            options = {"stdout": log, "stderr": log, "cwd": self.folder, "env": environment}
            self.processes.append(subprocess.Popen(command, **options))
        return self.processes[-1]

    def add_workers(self, *each):
        """For each, further flags and variables. Returns when all have joined."""
        first = len(self.processes)
        common = ["worker", self.address, "--nthreads", "1", "--no-nanny"]
        workers = [self._start(*common, *flags, env=env) for flags, env in each]
        for log in (self.folder / f"{n}.log" for n in range(first, len(self.processes))):
            wait_for(lambda log=log: "Registered to" in log.read_text())
        return workers

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()

"""Times a command as a whole process, and watches the memory of all its processes."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

DATAPREP = str(Path(sys.executable).with_name("dataprep"))
WORK = Path(__file__).parent / "work"


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak_bytes: int
    """The largest sum of resident sets, sampled five times a second. Shared pages count twice."""
    output: str = ""
    cpu_seconds: float = 0
    largest_bytes: int = 0
    """The peak resident set of the largest single process."""


def peak_of(process: psutil.Process) -> int:
    """The kernel's own record of a process's largest resident set, so no peak is missed."""
    with suppress(OSError, IndexError):
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) << 10
    return 0


def measure(command: list[str], folder: Path) -> Measured:
    environment = {
        k: v for k, v in os.environ.items() if k not in ("DAGSTER_HOME", "DATAPREP_PROJECT")
    }
    os.sync()
    with tempfile.TemporaryFile("w+") as log, tempfile.TemporaryFile("w+") as output:
        started, peak, cpu_before = time.perf_counter(), 0, sum(os.times()[2:4])
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=log)
        largest = 0
        top = psutil.Process(process.pid)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [top, *top.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
                largest = max(largest, *map(peak_of, family))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.2)
        seconds = time.perf_counter() - started
        if process.returncode:
            log.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{log.read()[-3000:]}")
        output.seek(0)
        return Measured(seconds, peak, output.read(), sum(os.times()[2:4]) - cpu_before, largest)


def median(runs: list[Measured]) -> Measured:
    middle = sorted(run.seconds for run in runs)[len(runs) // 2]
    cpu = sorted(run.cpu_seconds for run in runs)[len(runs) // 2]
    return Measured(middle, max(run.peak_bytes for run in runs), "", cpu)

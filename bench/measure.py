"""What a process costs, as the kernel counts it."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

BINARIES = Path(__file__).resolve().parent.parent / "build/release/bin"
TIMEOUT_S = 900


@dataclass(frozen=True)
class Cost:
    cpu_seconds: float
    seconds: float
    peak_mib: float


def measure(*command: str | Path) -> tuple[Cost, str]:
    """Returns the cost and the output.

    A child's peak memory starts from its parent's, so the caller must stay small and do heavy work in children.
    """
    with tempfile.TemporaryFile("w+") as output:
        start = time.monotonic()
        process = subprocess.Popen(command, stdout=output)
        watchdog = threading.Timer(TIMEOUT_S, process.kill)
        watchdog.start()
        _, status, usage = os.wait4(process.pid, 0)
        watchdog.cancel()
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            raise subprocess.CalledProcessError(process.returncode, command)
        output.seek(0)
        return Cost(usage.ru_utime + usage.ru_stime, time.monotonic() - start, usage.ru_maxrss / 1024), output.read()


def median(costs: list[Cost]) -> Cost:
    """The run with the middle CPU time, but the highest memory of any."""
    middle = sorted(costs, key=lambda cost: cost.cpu_seconds)[len(costs) // 2]
    return Cost(middle.cpu_seconds, middle.seconds, max(cost.peak_mib for cost in costs))


def say(message: str) -> None:
    print(f"bench: {message}", file=sys.stderr, flush=True)

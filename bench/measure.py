"""What a process costs, as the kernel counts it."""

import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

BINARIES = Path(__file__).resolve().parent.parent / "build/release/bin"
TIMEOUT_S = 900
LASTING_COMPILERS = "-XX:-UseDynamicNumberOfCompilerThreads"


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


def percentiles(values: list[float]) -> dict[str, float]:
    ordered, shares = sorted(values), {"p50": 0.5, "p99": 0.99, "most": 1}
    return {name: ordered[int(share * (len(ordered) - 1))] for name, share in shares.items()}


def cpu_seconds_of(process_id: int) -> float:
    """By the clock that clock_getcpuclockid would name. /proc counts only hundredths of a second."""
    return time.clock_gettime(~process_id << 3 | 2)


def family(roots: list[int]) -> Iterator[Path]:
    """The folders in /proc of these processes and their descendants."""
    for root in roots:
        process = Path(f"/proc/{root}")
        yield process
        for children in process.glob("task/*/children"):
            with suppress(FileNotFoundError, ProcessLookupError):
                yield from family([*map(int, children.read_text().split())])


def times_of(task: Path) -> tuple[str, float, float]:
    """The name of a process or thread, its own CPU seconds, and those of its children that have ended."""
    name, _, fields = (task / "stat").read_text().partition("(")[2].rpartition(")")
    user, system, *ended = (int(ticks) / os.sysconf("SC_CLK_TCK") for ticks in fields.split()[11:15])
    return name, user + system, sum(ended)


def cpu_seconds_below(roots: list[int]) -> dict[str, float]:
    """Of these processes and their descendants, also those that have ended."""
    seconds = {"all": 0.0, "java": 0.0}
    for process in family(roots):
        with suppress(FileNotFoundError, ProcessLookupError):
            name, own, ended = times_of(process)
            seconds["all"] += own + ended
            seconds["java"] += own if name == "java" else 0
    return seconds


def jit_seconds_below(roots: list[int]) -> float:
    """The CPU time of the JVMs' compilers. Their threads must not end, which LASTING_COMPILERS sees to."""
    seconds = 0.0
    for thread in (thread for process in family(roots) for thread in process.glob("task/*")):
        with suppress(FileNotFoundError, ProcessLookupError):
            name, own, _ = times_of(thread)
            seconds += own if name.startswith(("C1 Compiler", "C2 Compiler")) else 0
    return seconds


def take_peak_mib_below(roots: list[int]) -> float:
    """The sum of the peaks, which then start again from what is resident."""
    kib = 0
    for process in family(roots):
        with suppress(FileNotFoundError, ProcessLookupError):
            kib += sum(map(int, re.findall(r"VmHWM:\s+(\d+)", (process / "status").read_text())))
            (process / "clear_refs").write_text("5")
    return kib / 1024


def say(message: str) -> None:
    print(f"bench: {message}", file=sys.stderr, flush=True)

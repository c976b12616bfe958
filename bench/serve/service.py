"""`meltrun run` with a mirror of the CH-benCHmark's database, and its SQL port."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psycopg
from psycopg.rows import TupleRow

from bench.live.deployment import NAMESPACE, Deployment
from bench.measure import TIMEOUT_S, cpu_seconds_of, family
from clients import url_of  # type: ignore[import-not-found]

Client = psycopg.Connection[TupleRow]
TEMPLATE = f"{NAMESPACE}.{{table}}"
THREADS = os.cpu_count() or 1
WORKER_MIB = max(2048, 128 * THREADS)  # With less than 128 MiB for each thread, a worker would use fewer threads.


def connect(url: str, autocommit: bool = True) -> Client:
    return psycopg.connect(url, autocommit=autocommit, connect_timeout=TIMEOUT_S)


@dataclass(frozen=True)
class Service:
    process_id: int
    url: str

    def processes(self) -> list[int]:
        """The service and its workers."""
        return [int(process.name) for process in family([self.process_id])]

    def cpu_seconds(self) -> dict[int, float]:
        """Of each process."""
        seconds = {}
        for process in self.processes():
            with suppress(OSError):  # An idle worker has ended.
                seconds[process] = cpu_seconds_of(process)
        return seconds

    def resident_mib(self) -> float:
        statuses = "".join((process / "status").read_text() for process in family([self.process_id]))
        return sum(map(int, re.findall(r"VmRSS:\s+(\d+)", statuses))) / 1024


@contextmanager
def open_service(deployment: Deployment, source_url: str, *options: str) -> Iterator[Service]:
    """The mirror's changes stay uncommitted until the service stops."""
    deployment.meltrun.configure(f'[[pipeline]]\nsource = "{source_url}"\ntable = "{TEMPLATE}"\nfreshness = "1h"')
    with deployment.meltrun.serving(f"--threads={THREADS}", f"--sql-memory={WORKER_MIB}MiB", *options) as site:
        yield Service(site.process.pid, url_of(site, options=f"-csearch_path%3D{NAMESPACE}"))
    if " error: " in deployment.meltrun.log():
        raise AssertionError(f"the service failed:\n{deployment.meltrun.log()[-8000:]}")

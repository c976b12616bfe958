"""One meltrun installation: a bucket in MinIO, a catalog in PostgreSQL, and a cache folder."""

import json
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import servers
from bench.ch.database import Database
from bench.measure import BINARIES, TIMEOUT_S, Cost, cpu_seconds_below, measure, take_peak_mib_below
from bench.report import Figures
from harness import Meltrun

NAMESPACE = "shop"
POLL_S = 0.05


@dataclass(frozen=True)
class Servers:
    folder: Path
    store: Any
    postgres: Any


@contextmanager
def start_servers(folder: Path) -> Iterator[Servers]:
    for name in ("minio", "postgres"):
        (folder / name).mkdir()
    with servers.minio(folder / "minio") as store, servers.postgres(folder / "postgres") as postgres:
        yield Servers(folder, store, postgres)


class Deployment:
    def __init__(self, shared: Servers) -> None:
        self.store = shared.store
        self.bucket: str = self.store.new_bucket()
        (shared.folder / self.bucket).mkdir()
        self.meltrun = Meltrun(shared.folder / self.bucket)
        self.catalog = Database(shared.postgres.new_database())
        self.meltrun.use(self.catalog.url, self.store, MELTRUN_WAREHOUSE=f"s3://{self.bucket}")
        self.meltrun.environment["MELTRUN_CACHE_DIR"] = str(self.meltrun.folder / "cache")
        self.own_requests: Counter[str] = Counter()

    def close(self) -> None:
        self.meltrun.kill_services()
        self.catalog.close()

    def measure(self, *arguments: str | Path) -> tuple[Cost, str]:
        variables = [f"{name}={value}" for name, value in self.meltrun.environment.items()]
        return measure("env", "-i", *variables, BINARIES / "meltrun", *arguments)

    def follow(self, source: str | Path, table: str, *options: str) -> subprocess.Popen[bytes]:
        """Starts a pipeline with optimizing and the ledger on."""
        arguments = ["ingest", source, f"--table={NAMESPACE}.{table}", "--follow", "--ledger=on", *options]
        process: subprocess.Popen[bytes] = self.meltrun.serve(*arguments)
        return process

    def mirror(self, url: str, table_count: int, *options: str) -> subprocess.Popen[bytes]:
        """Starts a pipeline from PostgreSQL, and waits for its first copy."""
        process = self.follow(url, "{table}", *options)
        self.wait_until(lambda: len(self.locations()) == table_count)
        return process

    def require_running(self) -> None:
        if any(process.returncode is None and process.poll() is not None for process in self.meltrun.services):
            raise AssertionError(f"meltrun has stopped:\n{self.meltrun.log()[-8000:]}")

    def wait_until(self, condition: Callable[[], object], timeout_s: float = TIMEOUT_S) -> None:
        deadline = time.monotonic() + timeout_s
        while not condition():
            self.require_running()
            if time.monotonic() > deadline:
                raise TimeoutError(f"meltrun made no progress:\n{self.meltrun.log()[-8000:]}")
            time.sleep(POLL_S)

    def stop(self, process: subprocess.Popen[bytes]) -> Figures:
        """Sends SIGTERM, and returns the pipeline's report."""
        report: Figures = self.meltrun.stop(process)
        if " error: " in self.meltrun.log():
            raise AssertionError(f"the pipeline or its optimizer failed:\n{self.meltrun.log()[-8000:]}")
        return report

    def locations(self, pattern: str = "%") -> dict[str, str]:
        """The metadata file of each table whose name is LIKE the pattern."""
        if self.catalog.value("to_regclass('iceberg_tables')") is None:
            return {}
        query = "SELECT table_name, metadata_location FROM iceberg_tables WHERE table_namespace = %s"
        return {row[0]: row[1] for row in self.catalog.run(f"{query} AND table_name LIKE %s", NAMESPACE, pattern)}

    def read_metadata(self, location: str) -> Any:
        self.own_requests["get_requests"] += 1
        return json.load(self.store.client.get_object(Bucket=self.bucket, Key=urlsplit(location).path[1:])["Body"])

    def stored_bytes(self) -> int:
        pages = [*self.store.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket)]
        self.own_requests["list_requests"] += len(pages)
        return sum(entry["Size"] for page in pages for entry in page.get("Contents", []))

    def store_requests(self) -> Counter[str]:
        """So far, by kind, as MinIO counts them, without those of this class."""
        return Counter(servers.requests_seen_by(self.store, self.bucket)) - self.own_requests

    @contextmanager
    def metered(self, process: subprocess.Popen[bytes]) -> Iterator[Figures]:
        """The usage of the process and of the bucket, which is filled in at the end."""
        usage: Figures = {}
        take_peak_mib_below([process.pid])
        start, requests, cpu_seconds = time.monotonic(), self.store_requests(), cpu_seconds_below([process.pid])["all"]
        yield usage
        usage |= {
            "seconds": time.monotonic() - start,
            "store_requests": dict(self.store_requests() - requests),
            "cpu_seconds": cpu_seconds_below([process.pid])["all"] - cpu_seconds,
            "peak_mib": take_peak_mib_below([process.pid]),
            "stored_bytes": self.stored_bytes(),
        }


def deploy(shared: Servers) -> closing[Deployment]:
    return closing(Deployment(shared))


def writes_in(usage: Figures) -> int:
    """The requests that cost as much as a PUT."""
    return sum(usage["store_requests"].get(kind, 0) for kind in ("put_requests", "list_requests"))

"""A meltrun process that follows the database, and how far behind it is."""

import bisect
import json
import subprocess
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import lru_cache

from bench.ch.database import Database
from bench.ch.warehouse import TEMPLATE, Warehouse, read_metadata
from bench.measure import TIMEOUT_S, percentiles
from bench.report import Figures

POLL_S = 0.1


@lru_cache
def position_in(location: str) -> int:
    (source,) = json.loads(read_metadata(location)["properties"]["meltrun.positions"])["sources"].values()
    return int(source["offset"])


class Mirror:
    def __init__(self, warehouse: Warehouse, url: str, *options: str) -> None:
        self.warehouse, self.log = warehouse, warehouse.folder.with_suffix(".log")
        command = [
            *warehouse.command,
            "ingest",
            url,
            "--table",
            TEMPLATE,
            "--follow",
            "--json",
            "--slot",
            warehouse.name,
        ]
        with self.log.open("w") as log:
            self.process = subprocess.Popen([*command, *options], stdout=subprocess.PIPE, stderr=log)

    def position(self) -> int:
        """It has every transaction that committed before this. A quiet table's position lags, so the busiest tells."""
        if self.process.poll() is not None:
            raise AssertionError(f"{self.warehouse.name} ended: {self.log.read_text()}")
        location = self.warehouse.locations().get("district")
        return position_in(location) if location else 0

    def stop(self) -> Figures:
        self.process.terminate()
        report: Figures = json.loads(self.process.communicate(timeout=TIMEOUT_S)[0] or "{}")
        if self.process.returncode != 0 or " error: " in self.log.read_text():
            raise AssertionError(f"{self.warehouse.name} or its optimizer failed: {self.log.read_text()}")
        return report

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()


def catch_up(database: Database, mirrors: list[Mirror]) -> None:
    """Waits until they have all that has been committed. An update that changes no value marks the place."""
    end, deadline = database.position(), time.monotonic() + TIMEOUT_S
    database.run("UPDATE district SET d_tax = d_tax WHERE d_w_id = 1 AND d_id = 1")
    while any(mirror.position() <= end for mirror in mirrors):
        if time.monotonic() > deadline:
            raise TimeoutError("the mirrors did not catch up")
        time.sleep(POLL_S)


def delays(moments: list[float], ends: list[int], positions: list[int]) -> Figures:
    """Of the time from each moment until the mirror had what the log held then."""
    reached = [bisect.bisect_left(positions, end, now) for now, end in enumerate(ends)]
    return percentiles([moments[then] - moments[now] for now, then in enumerate(reached)])


@contextmanager
def freshness(database: Database, mirrors: list[Mirror]) -> Iterator[Figures]:
    """On leaving, the mirrors catch up, and the figures get each one's delays in seconds."""
    moments: list[float] = []
    ends: list[int] = []
    positions: dict[Mirror, list[int]] = {mirror: [] for mirror in mirrors}
    stop = threading.Event()

    def watch() -> None:
        with closing(Database(database.url)) as own:
            stopped = False
            while not stopped:
                stopped = stop.wait(POLL_S)
                for mirror, seen in positions.items():
                    seen.append(mirror.position())
                moments.append(time.monotonic())
                ends.append(own.position())

    figures: Figures = {}
    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(watch)
        try:
            yield figures
            count = len(ends)
            catch_up(database, mirrors)
        finally:
            stop.set()
    watching.result()
    for mirror, seen in positions.items():
        figures[mirror.warehouse.name] = delays(moments, ends[:count], seen)

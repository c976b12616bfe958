"""Finds when each event became visible, from the catalog and the files alone, and so alike for all contenders."""

import json
import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from io import BytesIO
from typing import Any

import fastavro
import numpy as np
import psycopg2
import pyarrow.parquet

from bench.measure import TIMEOUT_S
from bench.race.stream import CLOCK, Stream, event_numbers
from bench.race.track import Track
from bench.race.workloads import NAMESPACE

POLL_S = 0.05
DATA, ADDED = 0, 1


class Watcher:
    """A commit need not hold an event that a later one replaced, but it holds the last that it took of each lane."""

    def __init__(self, track: Track, stream: Stream) -> None:
        self.track, self.lanes, self.events_of = track, stream.lanes, stream.events_of
        self.taken_of = [0] * len(self.events_of)  # How many of each lane's events are visible.
        self.table_count = 0
        self.visible = np.full(len(self.lanes), np.inf)
        self.commits = 0
        self.snapshots: set[str] = set()
        self.versions: queue.Queue[tuple[float, str]] = queue.Queue()
        self.stopped = threading.Event()
        self.poller = threading.Thread(target=self.poll)
        self.poller.start()

    def close(self) -> None:
        self.stopped.set()
        self.poller.join()

    def poll(self) -> None:
        query = "SELECT metadata_location FROM iceberg_tables WHERE catalog_name = %s AND table_namespace = %s"
        known: set[str] = set()
        with closing(psycopg2.connect(self.track.database_url)) as connection, connection.cursor() as cursor:
            connection.autocommit = True
            while not self.stopped.wait(POLL_S):
                cursor.execute(query, (self.track.name, NAMESPACE))
                self.table_count = cursor.rowcount
                for location in {location for (location,) in cursor} - known:
                    known.add(location)
                    self.versions.put((time.monotonic(), location))

    def records(self, location: str) -> Any:
        return fastavro.reader(BytesIO(self.track.read(location)))

    def added_files(self, snapshot: Any) -> Iterator[str]:
        for manifest in self.records(snapshot["manifest-list"]):
            if manifest["content"] == DATA and manifest["added_snapshot_id"] == snapshot["snapshot-id"]:
                entries = self.records(manifest["manifest_path"])
                yield from (entry["data_file"]["file_path"] for entry in entries if entry["status"] == ADDED)

    def take(self, moment: float, location: str) -> None:
        for snapshot in json.loads(self.track.read(location)).get("snapshots", []):
            if snapshot["manifest-list"] in self.snapshots:
                continue
            self.snapshots.add(snapshot["manifest-list"])
            self.commits += 1
            for path in self.added_files(snapshot):
                file = pyarrow.parquet.ParquetFile(BytesIO(self.track.read(path)))
                numbers = event_numbers(file.read([CLOCK])[CLOCK].to_numpy())
                lanes = self.lanes[numbers]
                for lane in np.unique(lanes):
                    end = int(np.searchsorted(self.events_of[lane], numbers[lanes == lane].max(), side="right"))
                    self.visible[self.events_of[lane][self.taken_of[lane] : end]] = moment
                    self.taken_of[lane] = max(self.taken_of[lane], end)

    def catch_up(self) -> None:
        """Takes the commits that have been found so far."""
        while not self.versions.empty():
            self.take(*self.versions.get())

    def wait_for(self, events: range, check: Callable[[], None]) -> Any:
        """Gives the time at which each became visible. `check` raises if there is no point in waiting."""
        own = self.visible[events.start : events.stop]
        deadline = time.monotonic() + self.track.workload.measured_s + TIMEOUT_S
        while np.isinf(own).any():
            if time.monotonic() > deadline:
                raise AssertionError(f"{np.isinf(own).sum():,} of {len(events):,} events did not become visible")
            try:
                self.take(*self.versions.get(timeout=1))
            except queue.Empty:
                check()
        return own

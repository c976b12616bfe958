"""Finds how far behind the topic meltrun's own readers are, which see rows before they are committed."""

import math
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from bench.ch.shell import Shell
from bench.events import START_US
from bench.measure import TIMEOUT_S
from bench.race.stream import CLOCK, Stream, event_numbers
from bench.race.workloads import NAMESPACE, PARTITIONS, Workload
from bench.reader import query_turns, staleness


class LiveReader:
    """The newest row of a lane tells how many of that lane's events an answer has."""

    def __init__(self, shell: Shell, workload: Workload, stream: Stream) -> None:
        self.shell, self.tables, self.stream = shell, workload.tables, stream
        self.newest = np.full((len(self.tables), PARTITIONS), -1)
        self.answers: list[tuple[float, float, int]] = []

    def first_missing(self, table: int) -> int:
        """Queries the table. Returns the number of its first event that the answer lacks, or the number of events."""
        known = f"{CLOCK} >= {START_US + 1000 * self.newest[table].min()}"
        query = f"SELECT id % {PARTITIONS}, max({CLOCK}) FROM {NAMESPACE}.{self.tables[table]} WHERE {known} GROUP BY 1"
        self.newest[table] = -1
        for partition, clock in self.shell.ask(query)[1]:
            self.newest[table, partition] = event_numbers(clock)
        missing = len(self.stream.lanes)
        for partition, newest in enumerate(self.newest[table]):
            events = self.stream.events_of[table * PARTITIONS + partition]
            if (taken := np.searchsorted(events, newest, side="right")) < len(events):
                missing = min(missing, int(events[taken]))
        return missing

    def wait_for(self, events: range, check: Callable[[], None]) -> None:
        """`check` raises if there is no point in waiting."""
        deadline = time.monotonic() + TIMEOUT_S
        for table, name in enumerate(self.tables):
            while self.first_missing(table) < events.stop:
                check()
                if time.monotonic() > deadline:
                    raise AssertionError(f"{name} did not get all events: {self.shell.notices[-1:]}")
                time.sleep(0.5)

    def query_until(self, stop: threading.Event) -> None:
        """One query a second. The tables take turns."""
        for turn in query_turns(1, stop):
            asked_at = time.monotonic()
            missing = self.first_missing(turn % len(self.tables))
            self.answers.append((asked_at, time.monotonic(), missing))

    def staleness(self, sent: Any) -> list[float]:
        """Of each answer of query_until, in seconds. `sent` has the time at which each event was sent."""
        return [
            staleness(asked_at, answered_at, float(sent[missing]) if missing < len(sent) else math.inf)
            for asked_at, answered_at, missing in self.answers
        ]

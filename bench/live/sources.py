"""What the pipelines read: tables in PostgreSQL with their load, and a probe that shows how stale an answer is."""

import itertools
import math
import random
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any

from bench.ch.database import Database
from bench.ch.shell import Shell
from bench.live.deployment import NAMESPACE, Servers
from bench.measure import percentiles
from bench.reader import query_turns, staleness
from bench.report import Figures

COLUMNS = "id bigint PRIMARY KEY, customer_id bigint, quantity int, price float8, note text, updated_at timestamptz"
ROWS = "SELECT n, n * 7919 %% 100003, 1 + n %% 20, n %% 49900 / 100.0, md5(n::text), now()"
ROWS += " FROM generate_series(%s::bigint, %s) n"
MIX = {"insert": 3, "update": 6, "delete": 1}
PROBE = "probe"
PROBE_PERIOD_S = 0.01


@contextmanager
def in_background(work: Callable[[threading.Event], None]) -> Iterator[None]:
    """`work` must return once its event is set. Its failure is raised at the end."""
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work, stop)
        try:
            yield
        finally:
            stop.set()
    running.result()


def ticks(period_s: float, stop: threading.Event) -> Iterator[int]:
    """Yields once in each period, and catches up after a delay."""
    start = time.monotonic()
    for tick in itertools.count():
        if stop.wait(max(0, start + tick * period_s - time.monotonic())):
            return
        yield tick


class Shop:
    """A new database of tables that are all alike. The busy ones get a load; the quiet ones have 100 rows."""

    def __init__(self, shared: Servers, busy_count: int, rows: int, quiet_count: int = 0) -> None:
        self.url: str = shared.postgres.new_database()
        self.busy = [f"busy{number}" for number in range(busy_count)]
        self.ids = {table: [*range(rows)] for table in self.busy}
        self.next_ids = dict.fromkeys(self.busy, rows)
        self.rng = random.Random(1)
        sizes = dict.fromkeys(self.busy, rows) | {f"quiet{number}": 100 for number in range(quiet_count)}
        with closing(Database(self.url)) as database:
            for table, size in sizes.items():
                database.run(f"CREATE TABLE {table} ({COLUMNS}); INSERT INTO {table} {ROWS}", 0, size - 1)

    def change(self, database: Database, table: str, count: int) -> None:
        """One transaction of so many changes."""
        kinds = self.rng.choices([*MIX], [*MIX.values()], k=count)
        ids, first_new = self.ids[table], self.next_ids[table]
        deleted = [ids.pop(self.rng.randrange(len(ids))) for _ in range(kinds.count("delete"))]
        updated = self.rng.sample(ids, kinds.count("update"))
        self.next_ids[table] += kinds.count("insert")
        ids += range(first_new, self.next_ids[table])
        statements = f"""DELETE FROM {table} WHERE id = ANY(%s::bigint[]);
            UPDATE {table} SET quantity = quantity + 1, updated_at = now() WHERE id = ANY(%s::bigint[]);
            INSERT INTO {table} {ROWS}"""
        database.run(statements, deleted, updated, first_new, self.next_ids[table] - 1)

    @contextmanager
    def load(self, transactions_per_s: int = 1, changes_each: int = 1) -> Iterator[None]:
        """Both figures are for each busy table. The tables take turns."""

        def work(stop: threading.Event) -> None:
            with closing(Database(self.url)) as database:
                for tick in ticks(1 / transactions_per_s / len(self.busy), stop):
                    self.change(database, self.busy[tick % len(self.busy)], changes_each)

        with in_background(work):
            yield


class Probe:
    """A table of one row, whose column n counts up every 10 ms. So n tells which changes an answer lacks."""

    def __init__(self, write: Callable[[int], object]) -> None:
        """`write` sets n at the source. Its own duration counts as staleness too."""
        self.write = write
        self.written_at = [time.monotonic()]
        write(0)

    def count_up(self, stop: threading.Event) -> None:
        for _ in ticks(PROBE_PERIOD_S, stop):
            self.written_at.append(time.monotonic())
            self.write(len(self.written_at) - 1)

    @contextmanager
    def queried(self, shell: Shell, period_s: float, tables: list[str]) -> Iterator[Figures]:
        """Each query reads the probe, and sums up one of `tables` if there are any.

        The percentiles of the answers' staleness in seconds are filled in at the end.
        """
        seconds: list[float] = []

        def work(stop: threading.Event) -> None:
            for turn in query_turns(period_s, stop):
                query = f"SELECT (SELECT max(n) FROM {NAMESPACE}.{PROBE}) AS n"
                if tables:
                    query += f", count(*), sum(price) FROM {NAMESPACE}.{tables[turn % len(tables)]}"
                asked_at = time.monotonic()
                missing = shell.ask(query)[1][0][0] + 1
                answered_at = time.monotonic()
                missing_at = self.written_at[missing] if missing < len(self.written_at) else math.inf
                seconds.append(staleness(asked_at, answered_at, missing_at))

        figures: Figures = {}
        with in_background(work):
            yield figures
        figures |= percentiles(seconds) | {"queries": len(seconds)}


@contextmanager
def postgres_probe(url: str) -> Iterator[Probe]:
    with closing(Database(url)) as database:
        database.run(f"CREATE TABLE {PROBE} (id int PRIMARY KEY, n bigint); INSERT INTO {PROBE} VALUES (1, 0)")
        probe = Probe(lambda n: database.run(f"UPDATE {PROBE} SET n = %s", n))
        with in_background(probe.count_up):
            yield probe


@contextmanager
def kafka_probe(kafka: Any) -> Iterator[Probe]:
    kafka.new_topic(name=PROBE)
    probe = Probe(lambda n: kafka.produce(PROBE, [{"id": 1, "n": n}]))
    with in_background(probe.count_up):
        yield probe

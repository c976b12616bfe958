"""A mirror of PostgreSQL against the server alone: the first copy, a backlog, and a copy beside the stream."""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import servers
from bench.ch.database import Database
from bench.ch.warehouse import Warehouse
from bench.measure import BINARIES, TIMEOUT_S, Cost, measure, percentiles, say
from bench.report import Figures, grid, judge, verdict

CONNECTIONS = 2
MEMORY_MIB = 512
PEER_SLOT = "peer"
ORDERS = """CREATE TABLE orders (id bigint PRIMARY KEY, customer int, status text, total numeric(12, 2),
    placed_at timestamptz, note text);
    CREATE TABLE ticks (id int PRIMARY KEY, n int); INSERT INTO ticks VALUES (1, 0)"""
INSERT = """INSERT INTO orders SELECT i, i * 7919 % 100000, (ARRAY['placed', 'paid', 'shipped'])[i % 3 + 1],
    i % 100000 / 100.0, '2026-01-01'::timestamptz + i * interval '1 s', md5(i::text)
    FROM generate_series({}::bigint, {}) i"""
TRANSACTION_ROWS = 1000


class Run:
    """One database and its mirror."""

    def __init__(self, database: Database, folder: Path, rows: int) -> None:
        self.database, self.rows = database, rows
        self.warehouse = Warehouse(BINARIES / "meltrun", folder / "warehouse")
        self.command = ["ingest", database.url, "--table=shop.{table}", f"--copy-connections={CONNECTIONS}"]

    def sql(self, statement: str) -> None:
        subprocess.run(
            ["psql", "-Xqv", "ON_ERROR_STOP=1", self.database.url],
            input=statement,
            text=True,
            check=True,
            stdout=subprocess.DEVNULL,
            timeout=TIMEOUT_S,
        )

    def ingest(self) -> Cost:
        return self.warehouse.meltrun(*self.command)[0]

    def verify(self) -> None:
        self.warehouse.meltrun("verify", "shop.orders", "--against", self.database.url)

    def copy_into_nothing(self) -> float:
        """By ranges of pages, which is the quickest way to divide a table."""
        pages = self.database.value("pg_relation_size('orders') / 8192") // CONNECTIONS + 1

        def copy(part: int) -> None:
            rows = f"FROM orders WHERE ctid >= '({part * pages},0)' AND ctid < '({(part + 1) * pages},0)'"
            self.sql(f"COPY (SELECT * {rows}) TO STDOUT (FORMAT binary)")

        start = time.monotonic()
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            [*pool.map(copy, range(CONNECTIONS))]
        return time.monotonic() - start

    def drop(self) -> None:
        self.warehouse.meltrun("pipeline", "drop", "--source", self.database.url)
        shutil.rmtree(self.warehouse.folder)

    def copy_once(self) -> Figures:
        if self.warehouse.folder.exists():
            self.drop()
        server_seconds = self.copy_into_nothing()
        cost = self.ingest()
        data = self.warehouse.folder / "shop/orders/data"
        encoding_seconds = json.loads(measure(sys.executable, "-m", __name__, data)[1]) / CONNECTIONS
        return figures_of(cost, self.rows, server_seconds + encoding_seconds)

    def first_copy(self, rounds: int) -> Figures:
        """The round with the median ratio to its peer."""
        self.sql(f"{ORDERS}; {INSERT.format(1, self.rows)}; VACUUM ANALYZE; CHECKPOINT")
        self.copy_into_nothing()
        results = sorted((self.copy_once() for _ in range(rounds)), key=ratio_of)
        self.verify()
        return results[rounds // 2]

    def catch_up(self, statements: list[str]) -> Figures:
        """Each statement is a transaction that changes TRANSACTION_ROWS rows."""
        self.sql(f"SELECT pg_create_logical_replication_slot('{PEER_SLOT}', 'pgoutput')")
        self.sql(";\n".join([*statements, "CHECKPOINT"]))
        publication = self.database.value("min(pubname::text) FROM pg_publication")
        receive = ["pg_recvlogical", "-d", self.database.url, "-S", PEER_SLOT, "--start", "-f", "/dev/null", "-F", "0"]
        receive += ["-E", self.database.value("pg_current_wal_lsn()::text")]
        theirs, _ = measure(*receive, "-o", "proto_version=1", "-o", f"publication_names={publication}")
        cost = self.ingest()
        self.sql(f"SELECT pg_sleep(0.5); SELECT pg_drop_replication_slot('{PEER_SLOT}')")
        self.verify()
        return figures_of(cost, len(statements) * TRANSACTION_ROWS, theirs.seconds)

    def inserts(self) -> Figures:
        firsts = range(self.rows + 1, self.rows + self.rows // 2, TRANSACTION_ROWS)
        return self.catch_up([INSERT.format(first, first + TRANSACTION_ROWS - 1) for first in firsts])

    def mixed_updates(self) -> Figures:
        """Eight in ten change a row at random, one deletes one, and one inserts."""
        statements = []
        for number in range(self.rows // 4 // TRANSACTION_ROWS):
            first = number * TRANSACTION_ROWS + 1
            numbers = f"generate_series({first}::bigint, {first + TRANSACTION_ROWS - 1})"
            keys = f"SELECT i * 2654435761 % {self.rows} + 1 FROM {numbers} i"
            update = f"UPDATE orders SET status = 'paid', total = total + 1 WHERE id = ANY (ARRAY({keys}))"
            insert = INSERT.format(2 * self.rows + first, 2 * self.rows + first + TRANSACTION_ROWS - 1)
            statements.append(
                {0: f"DELETE FROM orders WHERE id = ANY (ARRAY({keys}))", 1: insert}.get(number % 10, update)
            )
        return self.catch_up(statements)

    def staleness(self, seconds: float) -> dict[str, Figures]:
        """From a table's change to its commit: as usual, while orders is copied, and beside an open transaction."""
        command = [*self.warehouse.command, *self.command, "--follow", "--freshness=1s"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process, self.warehouse.shell("shop") as shell:

            def sample(goes_on: Callable[[float], bool]) -> Figures:
                delays, began = [], time.monotonic()
                while goes_on(time.monotonic() - began):
                    tick = self.database.value("tick()")
                    start = time.monotonic()
                    while shell.ask("SELECT n FROM ticks")[1][0][0] != tick:
                        time.sleep(0.02)
                    delays.append(time.monotonic() - start)
                return percentiles(delays)

            def is_copying(elapsed: float) -> bool:
                status = self.warehouse.meltrun("pipeline", "status", "--json", "--source", self.database.url)[1]
                return elapsed < 1 or json.loads(status)[0]["state"] == "copying"

            try:
                self.sql("CREATE FUNCTION tick() RETURNS int LANGUAGE sql AS 'UPDATE ticks SET n = n + 1 RETURNING n'")
                usual = sample(lambda elapsed: elapsed < seconds / 4)
                self.warehouse.meltrun("pipeline", "resnapshot", "--table=shop.orders")
                copying = sample(is_copying)
                with ThreadPoolExecutor(1) as pool:
                    held = pool.submit(
                        self.sql, f"BEGIN; UPDATE orders SET customer = 0 WHERE id = 1; SELECT pg_sleep({seconds})"
                    )
                    self.sql("CREATE TABLE new (id int PRIMARY KEY)")
                    beside = sample(lambda _: not held.done())
            finally:
                process.terminate()
        return {"usual": usual, "while orders is copied": copying, "beside an open transaction": beside}


def figures_of(cost: Cost, rows: int, peer_seconds: float) -> Figures:
    return {
        "rows/s": rows / cost.seconds,
        "rows/CPU s": rows / cost.cpu_seconds,
        "seconds": cost.seconds,
        "peer's seconds": peer_seconds,
        "peak MiB": cost.peak_mib,
    }


def ratio_of(figures: Figures) -> float:
    return float(figures["seconds"] / figures["peer's seconds"])


def run(folder: Path, quick: bool) -> Figures:
    usual = 40_000 if quick else 2_000_000
    work: Figures = {}
    with servers.postgres(folder, "--autovacuum=off", "--max_wal_size=8GB") as server:
        for rows in (usual, 10 * usual):
            say(f"mirroring {rows:,} rows")
            with closing(Database(server.new_database())) as database:
                own = Run(database, folder, rows)
                work[f"first copy of {rows:,}"] = own.first_copy(1 if quick else 5)
                work[f"inserts after {rows:,}"] = own.inserts()
                work[f"mixed updates of {rows:,}"] = own.mixed_updates()
                staleness = own.staleness(4 if quick else 60) if rows > usual else {}
                own.drop()
    ratios = {f"{name}: time / peer's": (ratio_of(one), 1.25) for name, one in work.items()}
    ratios[f"most memory / {MEMORY_MIB} MiB"] = max(one["peak MiB"] for one in work.values()) / MEMORY_MIB, 1
    ratios |= {
        f"worst staleness {name} / usual": (one["most"] / staleness["usual"]["p50"], 2)
        for name, one in staleness.items()
        if name != "usual"
    }
    return {"work": work, "staleness": staleness, **judge(ratios, quick)}


def describe(result: Figures) -> str:
    grids = [
        *grid("work", result["work"]),
        *grid("seconds from another table's change to its commit", result["staleness"]),
    ]
    return "\n".join(["mirror: every table equals its source", *grids, *verdict(result)])


def main(data: str) -> None:
    """Prints the CPU seconds that PyArrow takes to write the rows of a folder's files again."""
    import pyarrow
    from pyarrow import parquet

    seconds = 0.0
    for path in Path(data).glob("*.parquet"):
        table = parquet.read_table(path).combine_chunks()
        start = time.process_time()
        parquet.write_table(
            table, pyarrow.MockOutputStream(), compression="zstd", compression_level=1, store_decimal_as_integer=True
        )
        seconds += time.process_time() - start
    print(seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])

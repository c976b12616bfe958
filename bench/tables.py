"""The tables that the benchmarks work on, all written by meltrun."""

import json
import math
import shutil
import statistics
import sys
from pathlib import Path
from typing import Any

from bench.events import COLUMNS, COUNTRIES, START_US, STATUSES, WORDS
from bench.measure import BINARIES, Cost, measure
from bench.peers import Rows, ask

AGGREGATE = "SELECT status, count(*), sum(quantity), sum(price) FROM t GROUP BY status ORDER BY status"
DIGEST = "SELECT count(*), bit_xor(hash(concat_ws('|', _row_id, *COLUMNS(*)))) FROM t"
# Left to itself, each engine would choose another level.
CODEC = ["--property=write.parquet.compression-codec=zstd", "--property=write.parquet.compression-level=1"]


def require_same(ours: Rows, theirs: Rows) -> None:
    """Sums of doubles may differ in their last digits."""
    for own, other in zip(ours, theirs, strict=True):
        for a, b in zip(own, other, strict=True):
            if not (math.isclose(a, b) if isinstance(a, float) else a == b):
                raise AssertionError(f"the answers differ: {own} and {other}")


class Table:
    """Alone in its warehouse. Queries call it t."""

    def __init__(self, warehouse: Path) -> None:
        self.warehouse = warehouse
        self.version = ""

    def meltrun(self, *arguments: str | Path) -> tuple[Cost, str]:
        return measure(BINARIES / "meltrun", "--warehouse", self.warehouse, *arguments)

    def ingest(self, source: Path, *options: str) -> Cost:
        return self.meltrun("ingest", source, "--table", "bench.orders", "--freshness", "1h", *options)[0]

    def show(self) -> Any:
        return json.loads(self.meltrun("table", "show", "bench.orders", "--json")[1])

    def pinned(self, snapshot_id: int | None = None) -> "Table":
        """The table as it is now or in that snapshot, whatever is committed later."""
        pinned = Table(self.warehouse)
        pinned.version = f" AT (VERSION => {snapshot_id or self.show()['snapshot_id']})"
        return pinned

    def query(self, query: str, times: int = 1) -> tuple[Cost, Rows]:
        statement = query.replace("FROM t", f"FROM bench.orders{self.version}") + ";"
        cost, output = self.meltrun("sql", statement * times, "--format", "jsonl")
        return cost, [list(json.loads(line).values()) for line in output.splitlines()]

    def rewrite_by_spark(self, arguments: str, file_bytes: int, warm_ups: int, rounds: int) -> float:
        """The CPU time of rewrite_data_files, whose `arguments` each end in a comma. The table is left rewritten.

        Spark takes the table's folder over as a Hadoop table, and goes back to the same snapshot for each round.
        """
        shown = self.show()
        metadata = Path(shown["metadata_location"].removeprefix("file://"))
        first = shutil.copy(metadata, metadata.with_name("v1.metadata.json"))
        hint = metadata.with_name("version-hint.text")
        hint.write_text("1")
        call = "CALL default_iceberg.system."
        options = f"map('rewrite-all', 'true', 'target-file-size-bytes', '{file_bytes}')"
        query = f"{call}set_current_snapshot('bench.orders', {shown['snapshot_id']});"
        query += f"{call}rewrite_data_files('bench.orders', {arguments} options => {options})"
        _, (answer,) = ask("spark", [query], str(first), warm_ups, rounds)
        if not answer.rows or answer.rows[0][0] != shown["data_files"]:
            raise AssertionError(f"Spark should have rewritten {shown['data_files']} files: {answer.rows}")
        self.meltrun("table", "drop", "bench.orders")
        self.meltrun("table", "register", "bench.orders", metadata.with_name(f"v{hint.read_text()}.metadata.json"))
        return answer.cpu_seconds

    def drop(self) -> None:
        shutil.rmtree(self.warehouse)


def whole_seconds(tables: list[Table], query: str, rounds: int) -> list[float]:
    """The CPU time of a process that answers once. The tables take turns, so that the machine's moods hit all alike."""
    turns = [[table.query(query)[0].cpu_seconds for table in tables] for _ in range(rounds)]
    return [statistics.median(own) for own in zip(*turns, strict=True)]


def warm_seconds(tables: list[Table], query: str, rounds: int) -> list[float]:
    """What each further query adds to a process. Of a local table, meltrun keeps only the parsed metadata file."""
    more = 5

    def added(table: Table) -> float:
        return (table.query(query, 1 + more)[0].cpu_seconds - table.query(query)[0].cpu_seconds) / more

    turns = [[added(table) for table in tables] for _ in range(rounds)]
    return [statistics.median(own) for own in zip(*turns, strict=True)]


def write_stream(path: Path, count: int) -> Path:
    measure(sys.executable, "-m", "bench.events", str(count), path)
    return path


def write_json(queries: dict[Path, str]) -> None:
    ask("duckdb", [f"COPY ({query}) TO '{path}' (FORMAT json)" for path, query in queries.items()])


def orders(count: int, ids: int | None = None) -> str:
    """A query for rows like those of the stream. With `ids`, they are new versions of random ones among so many."""

    def below(limit: int, salt: int) -> str:
        return f"(hash(ids.id + {salt * count}) % {limit})::BIGINT"

    def choice(values: list[str], salt: int) -> str:
        return f"{values}[1 + {below(len(values), salt)}]"

    words = ", ".join(choice(WORDS, salt) for salt in range(10, 14))
    values = [
        below(ids, 9) if ids else "id",
        below(1_000_000, 1),
        choice(STATUSES, 2),
        choice(COUNTRIES, 3),
        f"1 + {below(20, 4)}",
        f"(100 + {below(49_900, 5)}) / 100",
        f"{below(10, 6)} = 0",
        f"concat_ws(' ', {words}, md5(id::VARCHAR)[:12])",
        f"{START_US} + id * 2000",
        f"{START_US} + id * 2000 + {below(1_000_000, 7)}",
    ]
    columns = ", ".join(f"{value} AS {name}" for name, value in zip(COLUMNS, values, strict=True))
    return f"SELECT {columns} FROM range({count}) ids(id)"


def write_orders(rows: Path, deletes: Path, count: int, tenths: int = 1) -> None:
    """Rows, and events that delete so many tenths of them at random."""
    keys = "{id: id, note: note, created_at: created_at}"
    chosen = f"hash(id + {8 * count}) % 10 < {tenths}"
    write_json(
        {
            rows: orders(count),
            deletes: f"SELECT {keys} AS before, NULL AS after, 'd' AS op FROM ({orders(count)}) WHERE {chosen}",
        }
    )

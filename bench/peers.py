"""Other engines, each in a process of its own. Only their queries are charged, not their start.

python -m bench.peers ENGINE WARM_UPS ROUNDS TABLES QUERY... prints a JSON line for each query. TABLES is a JSON object
of names and metadata files. Of a query of several statements, only the last is charged.
"""

import json
import os
import statistics
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from importlib.resources import files
from pathlib import Path
from typing import Any

from bench.measure import TIMEOUT_S, Cost, measure

Rows = list[list[Any]]
PATIENCE_S = 45  # For DuckDB on an Iceberg table.


@dataclass(frozen=True)
class Engine:
    version: str
    run: Callable[[str], Rows | None]
    cpu_seconds: Callable[[], float]


@dataclass(frozen=True)
class Answer:
    version: str
    cpu_seconds: float
    rows: Rows | None  # None if the query was stopped, and then it would have taken longer.


def plain(value: Any) -> Any:
    """As meltrun gives it in JSON."""
    if isinstance(value, datetime):
        return value.isoformat(timespec="microseconds")
    return format(value, "f") if isinstance(value, Decimal) else value


def open_duckdb(tables: dict[str, str]) -> Engine:
    import duckdb

    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET enable_progress_bar = false")
    if tables:
        for name in ("avro", "iceberg"):
            (extension,) = Path(str(files(f"duckdb_extension_{name}"))).rglob("*.duckdb_extension")
            connection.load_extension(str(extension))
    for name, location in tables.items():
        connection.execute(f"CREATE VIEW {name} AS FROM iceberg_scan('{location}')")

    def run(query: str) -> Rows | None:
        watchdog = threading.Timer(PATIENCE_S if tables else TIMEOUT_S, connection.interrupt)
        watchdog.start()
        try:
            return [*map(list, connection.execute(query).fetchall())]
        except duckdb.InterruptException:
            return None
        finally:
            watchdog.cancel()

    return Engine(duckdb.__version__, run, time.process_time)


def open_spark(tables: dict[str, str]) -> Engine:
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    catalog = "spark.sql.catalog.default_iceberg"
    (warehouse,) = {Path(location.removeprefix("file://")).parents[3] for location in tables.values()}
    session = (
        SparkSession.builder.master("local[*]")
        .config("spark.jars", str(next(Path(os.environ["MELTRUN_JARS"]).glob("iceberg-spark-runtime*.jar"))))
        .config("spark.driver.memory", "8g")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .config("spark.sql.extensions", "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions")
        .config("spark.log.level", "ERROR")
        .config("spark.sql.shuffle.partitions", str(len(os.sched_getaffinity(0))))
        .config(map={catalog: "org.apache.iceberg.spark.SparkCatalog", f"{catalog}.type": "hadoop"})
        .config(f"{catalog}.warehouse", str(warehouse))
        .getOrCreate()
    )
    for name, location in tables.items():
        session.read.format("iceberg").load(location).createTempView(name)
    jvm: Any = session._jvm
    status = Path(f"/proc/{jvm.java.lang.ProcessHandle.current().pid()}/stat")

    def cpu_seconds() -> float:
        return sum(map(int, status.read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")

    return Engine(session.version, lambda query: [*map(list, session.sql(query).collect())], cpu_seconds)


def ask(
    engine: str, queries: list[str], tables: dict[str, str] | str | None = None, warm_ups: int = 0, rounds: int = 1
) -> tuple[Cost, list[Answer]]:
    """The cost of the whole process, and for each query the median of its rounds.

    `tables` are metadata files by name. A lone one is called t.
    """
    named = json.dumps({"t": tables} if isinstance(tables, str) else tables or {})
    cost, output = measure(sys.executable, "-m", "bench.peers", engine, str(warm_ups), str(rounds), named, *queries)
    return cost, [Answer(**json.loads(line)) for line in output.splitlines()]


def main(name: str, warm_ups: str, rounds: str, tables: str, *queries: str) -> None:
    engine = {"duckdb": open_duckdb, "spark": open_spark}[name](json.loads(tables))
    for query in queries:
        seconds = []
        for _ in range(int(warm_ups) + int(rounds)):
            *preparations, charged = query.split(";")
            for statement in preparations:
                engine.run(statement)
            start = engine.cpu_seconds()
            rows = engine.run(charged)
            seconds.append(engine.cpu_seconds() - start)
        cpu_seconds = statistics.median(seconds[int(warm_ups) :])
        print(json.dumps({"version": engine.version, "cpu_seconds": cpu_seconds, "rows": rows}, default=plain))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Upserting Debezium events, against DuckDB making one deduplicated Parquet file of them."""

import json
import os
import shutil
import statistics
import sys
from dataclasses import asdict, replace
from pathlib import Path

from bench.events import COLUMNS
from bench.measure import BINARIES, Cost, measure, median, say
from bench.peers import Answer, ask
from bench.report import Figures, grid, judge, verdict

COMMITS = 10


def duckdb_queries(events: Path, output: Path) -> dict[str, str]:
    """Ways to keep each key's last row. DuckDB is told the schema and reads only what it needs; its best way counts."""
    row = ", ".join(f"{name} {kind}" for name, kind in COLUMNS.items())
    columns = f"{{before: 'STRUCT(id BIGINT)', after: 'STRUCT({row})', source: 'STRUCT(lsn BIGINT)'}}"
    source = f"read_json('{events}', format = 'newline_delimited', columns = {columns})"
    key = "coalesce(after.id, before.id)"
    ways = {
        "aggregate": f"SELECT arg_max_null(after, source.lsn) AS newest FROM {source} GROUP BY {key}",
        "window": f"SELECT after AS newest FROM {source} "
        f"QUALIFY row_number() OVER (PARTITION BY {key} ORDER BY source.lsn DESC) = 1",
        "join": f"WITH events AS MATERIALIZED (SELECT after, {key} AS key, source.lsn AS lsn FROM {source}) "
        "SELECT after AS newest FROM events SEMI JOIN (SELECT max(lsn) AS lsn FROM events GROUP BY key) USING (lsn)",
    }
    return {
        name: f"COPY (SELECT newest.* FROM ({query}) WHERE newest IS NOT NULL) TO '{output}' (COMPRESSION zstd)"
        for name, query in ways.items()
    }


def duckdb(query: str) -> tuple[Cost, Answer]:
    cost, (answer,) = ask("duckdb", [query])
    return replace(cost, cpu_seconds=answer.cpu_seconds), answer


def require_same_rows(meltrun: list[str | Path], parquet: Path) -> int:
    digest = f"SELECT count(*) AS n, bit_xor(hash(concat_ws('|', {', '.join(COLUMNS)}))) AS digest FROM "
    ours = json.loads(measure(*meltrun, "sql", digest + "bench.orders", "--json")[1])[0]
    (theirs,) = duckdb(digest + f"'{parquet}'")[1].rows or []
    if list(ours.values()) != theirs:
        raise AssertionError(f"the rows differ: meltrun has {ours}, and DuckDB {theirs}")
    return int(theirs[0])


def run(folder: Path, quick: bool) -> Figures:
    count, rounds = (200_000, 1) if quick else (1_000_000, 7)
    events, warehouse, parquet = folder / "events.jsonl", folder / "warehouse", folder / "duckdb.parquet"
    say(f"generating {count:,} events")
    measure(sys.executable, "-m", "bench.events", str(count), events)
    meltrun: list[str | Path] = [BINARIES / "meltrun", "--warehouse", warehouse]
    options = ["--table", "bench.orders", "--key", "id", "--commit-rows", str(count // COMMITS), "--freshness", "1h"]

    def ingest(threads: int) -> Cost:
        """On as many cores, since the thread that reads and commits comes on top of `--threads`."""
        shutil.rmtree(warehouse, ignore_errors=True)
        os.sync()
        cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:threads]))
        cost, report = measure("taskset", "-c", cores, *meltrun, "ingest", events, *options, "--json")
        if json.loads(report)["commits"] != COMMITS:
            raise AssertionError(f"expected {COMMITS} commits: {report}")
        return cost

    alone: list[Cost] = []
    ours: list[Cost] = []
    theirs: dict[str, list[Cost]] = {}
    ceilings: list[dict[str, float]] = []
    for number in range(rounds):
        say(f"round {number + 1} of {rounds}")
        alone.append(ingest(threads=1))
        ours.append(ingest(threads=2))
        for name, query in duckdb_queries(events, parquet).items():
            cost, answer = duckdb(query)
            theirs.setdefault(name, []).append(cost)
        ceilings.append(json.loads(measure(BINARIES / "ingest_ceiling", events)[1]))

    own = median(ours)
    way, best = min(((name, median(costs)) for name, costs in theirs.items()), key=lambda pair: pair[1].cpu_seconds)
    ceiling = sorted(ceilings, key=lambda steps: sum(steps.values()))[rounds // 2]
    speed_up = statistics.median(one.seconds / two.seconds for one, two in zip(alone, ours, strict=True))
    ratios = {
        "CPU / DuckDB's": (own.cpu_seconds / best.cpu_seconds, 1 / 1.5),
        "CPU / the ceiling's": (own.cpu_seconds / sum(ceiling.values()), 1 / 0.7),
        "time on two threads / on one": (1 / speed_up, 1 / 1.7),
        "peak MiB": (own.peak_mib, 400),
    }
    return {
        "events": count,
        "input_bytes": events.stat().st_size,
        "rows": require_same_rows(meltrun, parquet),
        "meltrun": asdict(own),
        "one_thread": asdict(median(alone)),
        "duckdb": {**asdict(best), "version": answer.version, "query": way},
        "ceiling_cpu_seconds": ceiling,
    } | judge(ratios, quick)


def describe(result: Figures) -> str:
    peer = result["duckdb"]
    costs = {"meltrun": result["meltrun"], "meltrun on one thread": result["one_thread"]}
    return "\n".join(
        [
            f"ingest: {result['events']:,} events, {result['input_bytes'] / 2**20:.0f} MiB, in {COMMITS} commits; "
            f"both end with the same {result['rows']:,} rows",
            *grid("", costs | {f"DuckDB {peer['version']} ({peer['query']})": peer}),
            *grid("CPU seconds", {"the ceiling": result["ceiling_cpu_seconds"]}),
            *verdict(result),
        ]
    )

"""Upserting Debezium events, against DuckDB making one deduplicated Parquet file of them."""

import json
import shutil
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from bench.events import COLUMNS
from bench.measure import BINARIES, Cost, measure, median, say
from bench.peers import Answer, ask

COMMITS = 10
CPU_RATIO_MAX = 1.0
PEAK_MIB_MAX = 400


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


def run(folder: Path, quick: bool) -> dict[str, Any]:
    count, rounds = (200_000, 1) if quick else (1_000_000, 5)
    events, warehouse, parquet = folder / "events.jsonl", folder / "warehouse", folder / "duckdb.parquet"
    say(f"generating {count:,} events")
    measure(sys.executable, "-m", "bench.events", str(count), events)
    meltrun: list[str | Path] = [BINARIES / "meltrun", "--warehouse", warehouse]
    options = ["--table", "bench.orders", "--key", "id", "--commit-rows", str(count // COMMITS), "--freshness", "1h"]

    ours: list[Cost] = []
    theirs: dict[str, list[Cost]] = {}
    ceilings: list[dict[str, float]] = []
    for number in range(rounds):
        say(f"round {number + 1} of {rounds}")
        shutil.rmtree(warehouse, ignore_errors=True)
        cost, report = measure(*meltrun, "ingest", events, *options, "--json")
        if json.loads(report)["commits"] != COMMITS:
            raise AssertionError(f"expected {COMMITS} commits: {report}")
        ours.append(cost)
        for name, query in duckdb_queries(events, parquet).items():
            cost, answer = duckdb(query)
            theirs.setdefault(name, []).append(cost)
        ceilings.append(json.loads(measure(BINARIES / "ingest_ceiling", events)[1]))

    own = median(ours)
    way, best = min(((name, median(costs)) for name, costs in theirs.items()), key=lambda pair: pair[1].cpu_seconds)
    ceiling = sorted(ceilings, key=lambda steps: sum(steps.values()))[rounds // 2]
    met = own.cpu_seconds <= CPU_RATIO_MAX * best.cpu_seconds and own.peak_mib <= PEAK_MIB_MAX
    return {
        "events": count,
        "input_bytes": events.stat().st_size,
        "rows": require_same_rows(meltrun, parquet),
        "meltrun": asdict(own),
        "duckdb": {**asdict(best), "version": answer.version, "query": way},
        "ceiling_cpu_seconds": ceiling,
        "cpu_ratio_to_duckdb": own.cpu_seconds / best.cpu_seconds,
        "cpu_ratio_to_ceiling": own.cpu_seconds / sum(ceiling.values()),
        "targets_met": None if quick else met,
    }


def describe(result: dict[str, Any]) -> str:
    def line(name: str, cost: dict[str, float]) -> str:
        return f"  {name:<26}{cost['cpu_seconds']:>7.2f}{cost['seconds']:>9.2f}{cost['peak_mib']:>10.0f}"

    ceiling = result["ceiling_cpu_seconds"]
    steps = " + ".join(f"{name} {seconds:.2f}" for name, seconds in ceiling.items())
    return "\n".join(
        [
            f"ingest: {result['events']:,} events, {result['input_bytes'] / 2**20:.0f} MiB, in {COMMITS} commits; "
            f"both end with the same {result['rows']:,} rows",
            f"  {'':<26}{'CPU s':>7}{'wall s':>9}{'peak MiB':>10}",
            line("meltrun", result["meltrun"]),
            line(f"DuckDB {result['duckdb']['version']} ({result['duckdb']['query']})", result["duckdb"]),
            f"  {'ceiling':<26}{sum(ceiling.values()):>7.2f}  ({steps})",
            f"  meltrun takes {result['cpu_ratio_to_duckdb']:.2f}x DuckDB's CPU time, "
            f"and {result['cpu_ratio_to_ceiling']:.2f}x the ceiling",
            f"  targets (at most {CPU_RATIO_MAX:.0f}x DuckDB, at most {PEAK_MIB_MAX} MiB): "
            + {True: "met", False: "MISSED", None: "not judged in a quick run"}[result["targets_met"]],
        ]
    )

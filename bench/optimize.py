"""Rewriting a table, against Spark's rewrite_data_files; and equality deletes that are larger than memory."""

import json
from dataclasses import asdict
from pathlib import Path

from bench.measure import median, say
from bench.peers import ask
from bench.report import Figures, grid, judge, verdict
from bench.tables import CODEC, DIGEST, Table, require_same, write_json, write_orders

MEMORY_MIB = 128


def race(table: Table, rounds: int) -> Figures:
    before, expected = table.show(), table.query(DIGEST)[1]
    costs = []
    for _ in range(rounds):
        costs.append(table.meltrun("optimize", "bench.orders", "--mode", "full")[0])
        after = table.show()
        require_same(table.query(DIGEST)[1], expected)
        if after["delete_files"] > 0 or after["snapshot_id"] == before["snapshot_id"]:
            raise AssertionError(f"the table is not optimized: {after}")
        table.meltrun("table", "rollback", "bench.orders", "--to", str(before["snapshot_id"]))
    own = median(costs)
    figures = {
        "input": {name: before[name] for name in ("data_files", "data_bytes", "stored_rows", "delete_files")},
        "meltrun": {
            "cpu_seconds": own.cpu_seconds,
            "peak_mib": own.peak_mib,
            "output_mib": after["data_bytes"] / 2**20,
        },
        "spark": {
            "cpu_seconds": table.rewrite_by_spark("", 128 * 2**20, 2 if rounds > 1 else 0, rounds),
            "output_mib": table.show()["data_bytes"] / 2**20,
        },
    }
    require_same(table.query(DIGEST)[1], expected)
    table.drop()
    return figures


def races(folder: Path, count: int, rounds: int) -> Figures:
    rows, deletes, table = folder / "rows.jsonl", folder / "deletes.jsonl", Table(folder / "orders")
    write_orders(rows, deletes, count, tenths=3)
    say(f"{count:,} rows in small files")
    table.ingest(rows, *CODEC, "--commit-rows", "16000", "--partition-by", "bucket(4, id)")
    figures = {"small files": race(table, rounds)}
    for name, kind in {"vectors": "position", "equality deletes": "equality"}.items():
        say(f"{count:,} rows, three tenths deleted by {name}")
        table.ingest(rows, *CODEC, "--commit-rows", str(count // 8))
        table.ingest(
            deletes, "--input-format", "debezium", "--key", "id", "--deletes", kind, "--commit-rows", str(count // 40)
        )
        figures[name] = race(table, rounds)
    return figures


def beyond_memory(folder: Path, memory_mib: int) -> Figures:
    """Keys of 32 bytes that weigh four times the memory, deleting five rows in six."""
    deleted = 4 * memory_mib * 2**20 // 32
    say(f"{deleted:,} equality deletes in {memory_mib} MiB")
    rows, deletes, table = folder / "rows.jsonl", folder / "deletes.jsonl", Table(folder / "keys")
    every = f"SELECT md5(n::VARCHAR) AS id, n FROM range({deleted * 6 // 5}) numbers(n)"
    write_json({rows: every, deletes: f"SELECT {{id: id}} AS before, 'd' AS op FROM ({every}) WHERE n % 6 > 0"})
    table.ingest(rows, "--commit-rows", str(deleted // 10))
    table.ingest(deletes, "--key", "id", "--deletes", "equality", "--commit-rows", str(deleted // 16))
    start = str(table.show()["snapshot_id"])
    expected = ask("duckdb", [f"SELECT count(*), sum(n) FROM ({every}) WHERE n % 6 = 0"])[1][0].rows or []
    figures = {}
    for name, mode, memory in (
        ("full", "full", memory_mib),
        ("minor", "minor", memory_mib),
        ("full, in 8 GiB", "full", 8192),
    ):
        cost, report = table.meltrun("optimize", "bench.orders", "--mode", mode, "--memory", f"{memory}MiB", "--json")
        require_same(table.query("SELECT count(*), sum(n)::BIGINT FROM t")[1], expected)
        if table.show()["equality_deletes"] > 0:
            raise AssertionError(f"equality deletes are left: {json.loads(report)}")
        table.meltrun("table", "rollback", "bench.orders", "--to", start)
        figures[name] = asdict(cost)
    return figures


def run(folder: Path, quick: bool) -> Figures:
    count, rounds, memory_mib = (320_000, 1, 16) if quick else (4_000_000, 3, MEMORY_MIB)
    raced, spilled = races(folder, count, rounds), beyond_memory(folder, memory_mib)
    ratios = {
        **{
            f"{name}: CPU / Spark's": (own["meltrun"]["cpu_seconds"] / own["spark"]["cpu_seconds"], 1 / 5)
            for name, own in raced.items()
        },
        "memory / 1 GiB": (max(own["meltrun"]["peak_mib"] for own in raced.values()) / 1024, 1),
        "deletes beyond memory: peak / --memory": (
            max(spilled[mode]["peak_mib"] for mode in ("full", "minor")) / memory_mib,
            1,
        ),
    }
    return {"races": raced, "memory_mib": memory_mib, "beyond_memory": spilled} | judge(ratios, quick)


def describe(result: Figures) -> str:
    lines = ["optimize: both engines leave the same rows and row ids"]
    for name, own in result["races"].items():
        title = f"{name}: {own['input']['stored_rows']:,} rows, {own['input']['data_files']} files"
        lines += grid(title, {engine: own[engine] for engine in ("spark", "meltrun")})
        lines.append(f"    meltrun's peak memory is {own['meltrun']['peak_mib']:.0f} MiB")
    lines += grid(f"equality deletes of four times {result['memory_mib']} MiB", result["beyond_memory"])
    return "\n".join([*lines, *verdict(result)])

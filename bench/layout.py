"""Z-order against Spark's, a sort that is larger than memory, and lookups with and without an index."""

import json
import re
import statistics
from dataclasses import asdict
from pathlib import Path

from bench.measure import Cost, median, say
from bench.peers import Rows
from bench.report import Figures, grid, judge, verdict
from bench.tables import CODEC, DIGEST, Table, orders, require_same, write_json

FILES = 100
# Both are uniform, and have nothing to do with the order of arrival.
RANGES = {"price": (1, 500), "account": (0, 10**15)}
ZORDER = ", ".join(RANGES)


def share_of_files(table: Table, where: str) -> float:
    plan = table.meltrun("sql", f"EXPLAIN ANALYZE SELECT count(*) FROM bench.orders WHERE {where}")[1]
    ((read, total),) = re.findall(r"Data files:\D+(\d+) of (\d+)", plan)
    return int(read) / int(total)


def pruning(table: Table) -> Figures:
    """The share of the files that ranges of 1% read. Some of them straddle each tenth, and each sixteenth."""
    figures = {"files": table.show()["data_files"]}
    for column, (low, high) in RANGES.items():
        starts = [low + (high - low) * (step / 80 - 0.005) for step in range(1, 80)]
        shares = [
            share_of_files(table, f"{column} >= {int(at)} AND {column} < {int(at + (high - low) / 100)}")
            for at in starts
        ]
        figures |= {f"{column} mean": statistics.mean(shares), f"{column} most": max(shares)}
    return figures


def lookups(table: Table, tokens: list[str]) -> tuple[Figures, Rows]:
    """A whole process for each token, and what each further query adds to one."""
    queries = [f"SELECT id, note FROM t WHERE token = '{token}'" for token in tokens]
    answers = [table.query(query) for query in queries]
    whole = median([cost for cost, _ in answers])
    many, more = table.query(";".join(queries * 3))[0], 3 * len(queries) - 1
    figures = {
        "files read": max(share_of_files(table, f"token = '{token}'") for token in tokens),
        "query ms": 1000 * (many.seconds - whole.seconds) / more,
        "query CPU ms": 1000 * (many.cpu_seconds - whole.cpu_seconds) / more,
        "process ms": 1000 * whole.seconds,
        "process CPU ms": 1000 * whole.cpu_seconds,
    }
    return figures, [row for _, rows in answers for row in rows]


def index(table: Table, count: int) -> Figures:
    say("lookups")
    tokens = [row[0] for row in table.query(f"SELECT token FROM t WHERE id % {count // 11} = 77")[1]]
    without, expected = lookups(table, tokens)
    table.meltrun("index", "create", "bench.orders", "token")
    built = table.meltrun("optimize", "bench.orders")[0]
    indexed, found = lookups(table, tokens)
    require_same(found, expected)
    (listed,) = json.loads(table.meltrun("index", "list", "bench.orders", "--json")[1])
    table.meltrun("index", "drop", "bench.orders", "token")
    return {
        "lookups": {"without": without, "with the index": indexed},
        "build": asdict(built),
        "bytes": listed["bytes"],
    }


def run(folder: Path, quick: bool) -> Figures:
    count, rounds = (400_000, 1) if quick else (10_000_000, 3)
    say(f"{count:,} rows in {FILES} files")
    rows, table = folder / "rows.jsonl", Table(folder / "orders")
    write_json({rows: f"SELECT *, hash(-id - 1) % {10**15} AS account, md5('t' || id) AS token FROM ({orders(count)})"})
    table.ingest(rows, *CODEC, "--commit-rows", str(count // FILES))
    rows.unlink()
    before, expected = table.show(), table.query(DIGEST)[1]
    file_bytes = before["data_bytes"] // FILES + 1
    table.meltrun("table", "set", "bench.orders", f"self-optimizing.target-size={file_bytes}")
    indexed = index(table, count)

    def sort(*options: str) -> Cost:
        table.meltrun("table", "rollback", "bench.orders", "--to", str(before["snapshot_id"]))
        cost = table.meltrun("optimize", "bench.orders", *options)[0]
        require_same(table.query(DIGEST)[1], expected)
        if table.show()["clustering"]["unsorted_files"] > 0:
            raise AssertionError(f"the table is not sorted: {table.show()}")
        return cost

    say("sorting")
    memory_mib = max(16, before["data_bytes"] // 4 // 2**20)
    spilled = {
        f"--{kind} {by}": asdict(sort(f"--{kind}", by, f"--memory={memory_mib}MiB"))
        for kind, by in (("sort", "token"), ("zorder", ZORDER))
    }
    own = median([sort("--zorder", ZORDER) for _ in range(rounds)])
    ours = {"cpu_seconds": own.cpu_seconds} | pruning(table)
    table.meltrun("table", "rollback", "bench.orders", "--to", str(before["snapshot_id"]))
    strategy = f"strategy => 'sort', sort_order => 'zorder({ZORDER})',"
    theirs = {"cpu_seconds": table.rewrite_by_spark(strategy, file_bytes, rounds // 3, 1 + rounds // 3)} | pruning(
        table
    )
    require_same(table.query(DIGEST)[1], expected)

    without, with_index = indexed["lookups"].values()
    means = [[figures[f"{column} mean"] for column in RANGES] for figures in (ours, theirs)]
    ratios = {
        "files that a 1% range reads, at most": (max(ours[f"{column} most"] for column in RANGES), 0.25),
        "Z-order: CPU / Spark's": (ours["cpu_seconds"] / theirs["cpu_seconds"], 1 / 3),
        "Z-order: files read / Spark's, both columns": (sum(means[0]) / sum(means[1]), 1),
        "Z-order: files read / Spark's, worse column": (max(means[0]) / max(means[1]), 1),
        "beyond memory: peak / --memory": (max(cost["peak_mib"] for cost in spilled.values()) / memory_mib, 1),
        "files that a lookup reads": (with_index["files read"], 0.03),
        **{
            f"lookup: {name}, with / without": (with_index[name] / without[name], 0.1)
            for name in ("query ms", "query CPU ms")
        },
        "index / table": (indexed["bytes"] / before["data_bytes"], 0.2),
    }
    return {
        "input": {name: before[name] for name in ("data_files", "data_bytes", "stored_rows")},
        "zorder": {"spark": theirs, "meltrun": ours},
        "zorder_peak_mib": own.peak_mib,
        "memory_mib": memory_mib,
        "beyond_memory": spilled,
        "index": indexed,
    } | judge(ratios, quick)


def describe(result: Figures) -> str:
    given, indexed = result["input"], result["index"]
    mib = given["data_bytes"] / 2**20
    return "\n".join(
        [
            f"layout: {given['stored_rows']:,} rows, {given['data_files']} files, {mib:.0f} MiB",
            *grid("Z-order, and the files that 1% ranges read", result["zorder"]),
            f"    meltrun's peak memory is {result['zorder_peak_mib']:.0f} MiB",
            *grid(f"sorting in {result['memory_mib']} MiB", result["beyond_memory"]),
            *grid("one value of a random string", indexed["lookups"]),
            *grid(f"an index of {indexed['bytes'] / 2**20:.1f} MiB", {"building it": indexed["build"]}),
            *verdict(result),
        ]
    )

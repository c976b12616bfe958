"""How upserting scales with the number of keys: CPU time, the index, memory, a restart and a small commit."""

import json
import os
import shutil
import statistics
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from bench.measure import Cost, say
from bench.peers import ask
from bench.report import Figures, grid, judge, verdict
from bench.tables import Table, orders, require_same, write_json

COMMIT = "--commit-rows=100000"
KEYS = {"integer": "id", "string": "md5(id::VARCHAR)"}
DIGEST = "SELECT count(*), bit_xor(hash(concat_ws('|', id, customer_id, price))) FROM t"


@dataclass(frozen=True)
class Workload:
    """Rows with so many keys, and then new versions of random ones."""

    folder: Path
    kind: str
    keys: int
    updates: int

    def rows(self, updates: int | None = None) -> str:
        source = orders(updates, self.keys) if updates else orders(self.keys)
        return f"SELECT * REPLACE ({KEYS[self.kind]} AS id) FROM ({source})"

    def file(self, updates: int | None = None) -> Path:
        path = self.folder / f"{self.kind}-{self.keys}-{updates or 'rows'}.jsonl"
        if not path.exists():
            write_json({path: self.rows(updates)})
        return path

    def new_table(self) -> Table:
        shutil.rmtree(self.folder / "warehouse", ignore_errors=True)
        return Table(self.folder / "warehouse")

    def require_rows(self, table: Table) -> None:
        numbered = f"SELECT *, row_number() OVER () AS number FROM ({self.rows(self.updates)})"
        latest = f"FROM ({numbered}) QUALIFY number = max(number) OVER (PARTITION BY id)"
        kept = f"FROM ({self.rows()}) ANTI JOIN latest USING (id)"
        model = f"WITH latest AS MATERIALIZED ({latest}), t AS (FROM latest UNION ALL BY NAME {kept}) {DIGEST}"
        require_same(table.query(DIGEST)[1], ask("duckdb", [model])[1][0].rows or [])


def cache_of(table: Table) -> Path:
    return table.warehouse / "_meltrun/cache"


def updated(table: Table, load: Cost, workload: Workload) -> Figures:
    update = table.ingest(workload.file(workload.updates), COMMIT)
    return {
        "insert, CPU us": load.cpu_seconds / workload.keys * 1e6,
        "update, CPU us": update.cpu_seconds / workload.updates * 1e6,
        "index B a key": sum(run.stat().st_size for run in cache_of(table).glob("keys/*/*")) / workload.keys,
        "peak MiB": max(load.peak_mib, update.peak_mib),
    }


def growth(workloads: list[Workload], rounds: int) -> Figures:
    """The sizes take turns, so that the machine's moods hit all alike."""
    turns: dict[str, list[Figures]] = {}
    for number in range(rounds):
        for workload in workloads:
            table = workload.new_table()
            figures = updated(table, table.ingest(workload.file(), "--key=id", COMMIT), workload)
            turns.setdefault(f"{workload.keys:,} {workload.kind} keys", []).append(figures)
            if number == 0:
                workload.require_rows(table)
    return {size: {name: statistics.median(one[name] for one in own) for name in own[0]} for size, own in turns.items()}


def piped(workload: Workload) -> Figures:
    """For more rows than the disk should have to hold as JSON."""
    table, pipe = workload.new_table(), workload.folder / "pipe"
    os.mkfifo(pipe)
    with ThreadPoolExecutor() as beside:
        copy = f"COPY ({workload.rows()}) TO '{pipe}' (FORMAT json, USE_TMP_FILE false)"
        writing = beside.submit(ask, "duckdb", [copy])
        load = table.ingest(pipe, "--key=id", COMMIT)
        writing.result()
    figures = updated(table, load, workload)
    workload.require_rows(table)
    return {f"{workload.keys:,} {workload.kind} keys": figures}


def within(workload: Workload, *memory: str) -> Figures:
    """Commits are as large as memory allows, and the updates have to build the index first."""
    table = workload.new_table()
    costs = [table.ingest(workload.file(), "--key=id", *memory)]
    shutil.rmtree(cache_of(table))
    costs.append(table.ingest(workload.file(workload.updates), *memory))
    workload.require_rows(table)
    return {"CPU s": sum(cost.cpu_seconds for cost in costs), "peak MiB": max(cost.peak_mib for cost in costs)}


def small_commits(workload: Workload, rounds: int) -> Figures:
    """Each changes 1,000 keys of the table as it was loaded."""
    table, more = workload.new_table(), 20
    table.ingest(workload.file(), "--key=id", COMMIT)
    loaded = shutil.copytree(table.warehouse, workload.folder / "loaded", dirs_exist_ok=True)

    def commit(count: int, has_cache: bool = True) -> Cost:
        shutil.copytree(loaded, workload.new_table().warehouse)
        if not has_cache:
            shutil.rmtree(cache_of(table))
        source = workload.file(1000 * count)
        os.sync()
        cost, report = table.meltrun("ingest", source, "--table=bench.orders", "--commit-rows=1000", "--json")
        if json.loads(report)["commits"] != count:
            raise AssertionError(f"expected {count} commits: {report}")
        return cost

    turns = [(commit(1), commit(1 + more), commit(1, has_cache=False)) for _ in range(rounds)]
    shutil.rmtree(loaded)
    return {
        "restart, s": statistics.median(one.seconds for one, _, _ in turns),
        "without cache": statistics.median(cold.seconds for _, _, cold in turns),
        "commit, CPU ms": statistics.median(many.cpu_seconds - one.cpu_seconds for one, many, _ in turns) / more * 1e3,
        "commit, ms": statistics.median(many.seconds - one.seconds for one, many, _ in turns) / more * 1e3,
    }


def run(folder: Path, quick: bool) -> Figures:
    most, updates, rounds = (1_000_000, 200_000, 1) if quick else (10_000_000, 2_000_000, 3)
    sizes: Figures = {}
    memory: Figures = {}
    commits: Figures = {}
    ratios: dict[str, tuple[float, float]] = {}
    for kind in KEYS:
        say(f"upserting by {kind} keys")
        tiny, small, large = (Workload(folder, kind, most // part, updates) for part in (100, 10, 1))
        sizes |= (own := growth([small, large], rounds))
        few, many = own.values()
        free = memory[f"{kind} keys"] = within(large)
        bound = memory[f"{kind} keys, --memory 256MiB"] = within(large, "--memory=256MiB")
        short = commits[f"{tiny.keys:,} {kind} keys"] = small_commits(tiny, 2 * rounds - 1)
        long = commits[f"{large.keys:,} {kind} keys"] = small_commits(large, 2 * rounds - 1)
        ratios |= {
            f"{kind}: an insert, 10x the keys / 1x": (many["insert, CPU us"] / few["insert, CPU us"], 1.5),
            f"{kind}: an update, 10x the keys / 1x": (many["update, CPU us"] / few["update, CPU us"], 1.5),
            f"{kind}: index bytes for each key": (many["index B a key"], 32),
            f"{kind}: the same at a tenth of the keys": (few["index B a key"], 32),
            f"{kind}: peak MiB under 256": (bound["peak MiB"], 320),
            f"{kind}: CPU under 256 MiB / without a limit": (bound["CPU s"] / free["CPU s"], 3),
            f"{kind}: restart with its cache / without": (long["restart, s"] / long["without cache"], 1 / 5),
            f"{kind}: a commit's CPU, 100x the keys / 1x": (long["commit, CPU ms"] / short["commit, CPU ms"], 3),
            f"{kind}: a commit's time, 100x the keys / 1x": (long["commit, ms"] / short["commit, ms"], 3),
        }
        for path in folder.glob("*.jsonl"):
            path.unlink()
    say(f"upserting {10 * most:,} keys")
    sizes |= piped(Workload(folder, "integer", 10 * most, updates))
    return {"updates": updates, "sizes": sizes, "memory": memory, "commits": commits} | judge(ratios, quick)


def describe(result: Figures) -> str:
    return "\n".join(
        [
            f"keys: each table is loaded, and then gets {result['updates']:,} updates; DuckDB finds the same rows",
            *grid("in commits of 100,000 records", result["sizes"]),
            *grid("in commits as large as memory allows", result["memory"]),
            *grid("1,000 changed keys", result["commits"]),
            *verdict(result),
        ]
    )

"""The CPU time of a task in a running service: on its threads, and on a warm cluster with all of its processes."""

import json
import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import clusters
from bench.measure import cpu_seconds_below, say
from bench.peers import ask
from bench.report import Figures
from bench.tables import CODEC, DIGEST, orders
from harness import Meltrun, eventually

NAMES = ("spark", "flink")
LARGE, TINY = "bench.large", "bench.tiny"
TASKS = {LARGE: 4, TINY: 20}


def fill(meltrun: Any, table: str, rows_of_task: int) -> None:
    """A partition of small files for each task."""
    rows = f"SELECT *, id // {rows_of_task} AS part FROM ({orders(TASKS[table] * rows_of_task)})"
    ask("duckdb", [f"COPY ({rows}) TO '{meltrun.folder}/rows.parquet'"])
    options = ["--partition-by=part", f"--commit-rows={rows_of_task // 10}", "--property=self-optimizing.enabled=false"]
    meltrun.run("ingest", "rows.parquet", "--table", table, "--freshness", "10s", *options, *CODEC)


def digest_of(meltrun: Any, table: str) -> Any:
    return meltrun.sql(DIGEST.replace("FROM t", f"FROM {table}"))


def full_pass(meltrun: Any, site: Any, cluster: Any, table: str, check: bool = False) -> Figures:
    """Gives the CPU seconds for each task, and rolls the table back."""
    start, earlier = meltrun.show(table), meltrun.log().count("on request")
    expected = check and digest_of(meltrun, table)
    processes = [site.process.pid, *(cluster.processes() if cluster else [])]
    before = cpu_seconds_below(processes)
    site.post(f"/api/tables/{table}/optimize", {"mode": "full"})
    eventually(lambda: meltrun.log().count("on request") > earlier)
    after = cpu_seconds_below(processes)
    if meltrun.show(table)["data_files"] >= start["data_files"] / 4:
        raise AssertionError(f"the table is not optimized: {meltrun.log()}")
    if check and (found := digest_of(meltrun, table)) != expected:
        raise AssertionError(f"the rows have changed: {json.dumps([expected, found])}")
    meltrun.run("table", "rollback", table, "--to", start["snapshot_id"])
    return {part: (after[part] - before[part]) / TASKS[table] for part in after}


@contextmanager
def service(folder: Path, environment: dict[str, str], cluster: Any) -> Iterator[tuple[Any, Any, Any]]:
    folder.mkdir()
    meltrun = Meltrun(folder)
    group = 'threads = 2\nmemory = "2GiB"'
    if cluster:
        properties = ", ".join(f'"{name}" = "{value}"' for name, value in cluster.properties.items())
        group += f'\nexecutor = "{cluster.name}"\nexecutor_property = {{ {properties} }}'
    meltrun.configure(f'[optimizer]\ntables = ["bench.*"]\n[[optimizer.group]]\n{group}')
    try:
        with meltrun.serving(env=environment | (cluster.variables if cluster else {})) as site:
            yield meltrun, site, cluster
    finally:
        meltrun.kill_services()


def compare(folder: Path, environment: dict[str, str], cluster: Any, warm_ups: int, rounds: int) -> Figures:
    """Many tiny tasks come first, since the JVMs compile the engine's code over its first hundreds of jobs."""
    with (
        service(folder / "here", environment, None) as threads,
        service(folder / "there", environment, cluster) as engine,
    ):
        first = full_pass(*engine, LARGE, check=True)
        full_pass(*threads, LARGE, check=True)
        for _ in range(warm_ups):
            full_pass(*engine, TINY)
        pairs = [(full_pass(*threads, LARGE), full_pass(*engine, LARGE)) for _ in range(rounds)]
    return {
        "threads, CPU s": statistics.median(here["all"] for here, _ in pairs),
        "CPU s": statistics.median(there["all"] for _, there in pairs),
        "in JVMs": statistics.median(there["java"] for _, there in pairs),
        "ratio": statistics.median(there["all"] / here["all"] for here, there in pairs),
        "start-up CPU s": (first["all"] - pairs[-1][1]["all"]) * TASKS[LARGE],
    }


def run(folder: Path, store: Any, quick: bool) -> Figures:
    rows_of_task, warm_ups, rounds = (100_000, 1, 1) if quick else (5_650_000, 15, 7)
    meltrun = Meltrun(folder)
    meltrun.use(f"sqlite:///{folder}/catalog.db", store, MELTRUN_WAREHOUSE=f"s3://{store.new_bucket()}")
    say(f"writing {TASKS[LARGE] * rows_of_task:,} rows")
    fill(meltrun, LARGE, rows_of_task)
    fill(meltrun, TINY, 100)
    plans = meltrun.json("optimize", LARGE, "--mode=full", "--dry-run")["plans"]
    if sum(plan["tasks"] for plan in plans) != TASKS[LARGE]:
        raise AssertionError(f"a partition is not one task: {plans}")
    mib = meltrun.show(LARGE)["data_bytes"] / TASKS[LARGE] / 2**20
    keys = {"AWS_ACCESS_KEY_ID": store.access_key, "AWS_SECRET_ACCESS_KEY": store.secret_key}
    figures = {}
    for name in NAMES:
        say(f"optimizing on {name} and on threads in turn")
        (folder / name).mkdir()
        with clusters.cluster(name, folder / name, keys, "") as cluster:
            figures[name] = {"MiB": mib, **compare(folder / name, meltrun.environment, cluster, warm_ups, rounds)}
    return figures

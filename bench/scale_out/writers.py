"""Processes that commit to one table as fast as they can, each with a cache folder of its own as on many machines."""

import subprocess
import time
from pathlib import Path
from typing import Any

from bench.measure import TIMEOUT_S, say
from bench.report import Figures
from harness import TABLE, Meltrun

COMMIT_ROWS = 100


def race(folder: Path, store: Any, postgres: Any, writers: int, commits: int, upserts: bool) -> Figures:
    """With `upserts`, each writer has keys of its own, as Kafka's partitions would give it, and writes each twice."""
    folder.mkdir()
    meltrun = Meltrun(folder)
    meltrun.use(postgres.new_database(), store, MELTRUN_WAREHOUSE=f"s3://{store.new_bucket()}")
    options = ["--table", TABLE, "--commit-rows", COMMIT_ROWS, "--freshness", "10s"]
    options += ["--key", "id"] if upserts else []
    meltrun.ingest([{"id": -1, "n": 0}], *options[2:])
    rows = commits // writers * COMMIT_ROWS
    keys = rows // 2 if upserts else rows
    sources = [
        meltrun.write([{"id": n * 7919 % keys * writers + own, "n": n} for n in range(rows)], f"{own}.jsonl")
        for own in range(writers)
    ]
    start = time.monotonic()
    try:
        for source in sources:
            meltrun.serve("ingest", source, *options, "--cache-dir", f"cache-{source}")
        for process in meltrun.services:
            if process.wait(TIMEOUT_S) != 0:
                raise subprocess.CalledProcessError(process.returncode, meltrun.log())
    finally:
        meltrun.kill_services()
    seconds = time.monotonic() - start
    (found,) = meltrun.sql(f"SELECT count(*) AS rows, sum(n)::BIGINT AS total FROM {TABLE}")
    if found != {"rows": 1 + writers * keys, "total": writers * sum(range(rows - keys, rows))}:
        raise AssertionError(f"the table has the wrong rows: {found}")
    (used,) = meltrun.sql("SELECT sum(conflicts)::BIGINT AS conflicts, sum(cpu_ns) / 1e6 AS ms FROM meltrun.ledger")
    return {
        "commits/s": commits / seconds,
        "conflicts each": used["conflicts"] / commits,
        "CPU ms each": used["ms"] / commits,
    }


def run(folder: Path, store: Any, postgres: Any, quick: bool) -> Figures:
    figures = {}
    for mode in ("append", "upsert"):
        for writers in (1, 2, 4, 8):
            say(name := f"{mode}, {writers}")
            figures[name] = race(folder / name, store, postgres, writers, 32 if quick else 240, mode == "upsert")
    return figures

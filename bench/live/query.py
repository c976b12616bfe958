"""A query over a snapshot and a tail of a tenth of its rows, against the same rows committed."""

import json
import statistics
import time
from pathlib import Path

from bench.ch.shell import Shell, open_shell
from bench.events import STATUSES
from bench.live.deployment import NAMESPACE, Deployment, Servers, deploy
from bench.measure import BINARIES, cpu_seconds_of, measure, say
from bench.report import Figures
from bench.tables import AGGREGATE, require_same

TABLE = f"{NAMESPACE}.orders"
COUNT = f"SELECT count(*) FROM {TABLE}"
QUERIES = {"group by": AGGREGATE.replace("FROM t", f"FROM {TABLE}"), "count": COUNT}
WARM_UP_S = 2  # A table's first reads filter by keys, until the writer has found the dead positions.


def write_rows(path: Path, numbers: range, key: str) -> Path:
    """`key` is an expression of the row's number n. The file's suffix is its format."""
    query = f"""SELECT ({key})::BIGINT AS id, (hash(n, 1) % 1000000)::BIGINT AS customer_id,
        {STATUSES}[1 + (hash(n, 2) % {len(STATUSES)})::BIGINT] AS status, (1 + hash(n, 3) % 20)::BIGINT AS quantity,
        (100 + hash(n, 4) % 49900) / 100 AS price, md5(n::VARCHAR) AS note
        FROM range({numbers.start}, {numbers.stop}) numbers(n)"""
    command: list[str | Path] = [BINARIES / "meltrun", "--warehouse", path.with_suffix(".unused"), "sql", query]
    measure("sh", "-c", 'exec "$@" >"$0"', path, *command, "--format", path.suffix[1:])
    return path


def warm(shell: Shell, query: str, writers: list[int], rounds: int) -> Figures:
    """The CPU time is the reader's and the writer's together, without what the shell takes for an empty line."""

    def once(statement: str) -> tuple[float, float]:
        start, writers_before = time.monotonic(), sum(map(cpu_seconds_of, writers))
        cpu_seconds = shell.ask(statement)[0] + sum(map(cpu_seconds_of, writers)) - writers_before
        return cpu_seconds, time.monotonic() - start

    def medians(statement: str) -> list[float]:
        return [statistics.median(own) for own in zip(*(once(statement) for _ in range(rounds)), strict=True)]

    warm_at = time.monotonic() + WARM_UP_S
    while time.monotonic() < warm_at:
        shell.ask(query)
    cpu_seconds, seconds = (whole - empty for whole, empty in zip(medians(query), medians(""), strict=True))
    return {"CPU ms": 1000 * cpu_seconds, "ms": 1000 * seconds}


def cold(deployment: Deployment, query: str, writers: list[int], rounds: int) -> Figures:
    """One process for each query."""
    writers_before = sum(map(cpu_seconds_of, writers))
    costs = [deployment.measure("sql", query, *([] if writers else ["--committed"]))[0] for _ in range(rounds)]
    serving = (sum(map(cpu_seconds_of, writers)) - writers_before) / rounds
    return {
        "cold CPU ms": 1000 * (statistics.median(cost.cpu_seconds for cost in costs) + serving),
        "cold ms": 1000 * statistics.median(cost.seconds for cost in costs),
    }


def ask_all(deployment: Deployment, writers: list[int], rounds: int) -> tuple[Figures, Figures]:
    """Returns the costs and the answers of the queries. Without `writers`, they read only committed rows."""
    costs, answers = {}, {}
    with open_shell(BINARIES / "meltrun", environment=deployment.meltrun.environment) as shell:
        shell.ask(f"SET live = {bool(writers)}")
        for name, query in QUERIES.items():
            costs[name] = warm(shell, query, writers, 3 * rounds) | cold(deployment, query, writers, rounds)
            answers[name] = shell.ask(query)[1]
    if shell.notices:
        raise AssertionError(f"the reader said: {shell.notices}")
    return costs, answers


def compare(shared: Servers, snapshot: Path, tail: Path, deletes: str, total_rows: int, rounds: int) -> Figures:
    """Returns the costs of each query, live and committed."""
    say(f"querying with --deletes {deletes}")
    options = ["--key=id", f"--deletes={deletes}", "--freshness=1h", "--memory=4GiB"]
    with deploy(shared) as deployment:

        def count(*flags: str) -> int:
            (rows,) = json.loads(deployment.measure("sql", COUNT, "--format=jsonl", *flags)[1]).values()
            return int(rows)

        deployment.measure("ingest", snapshot, f"--table={TABLE}", *options)
        committed_rows, before = count("--committed"), deployment.locations()
        writer = deployment.follow(tail, "orders", *options)
        deployment.wait_until(lambda: count() == total_rows, timeout_s=120)
        live, live_answers = ask_all(deployment, [writer.pid], rounds)
        if count("--committed") != committed_rows:
            raise AssertionError(f"the tail was committed too early: {before} became {deployment.locations()}")
        deployment.stop(writer)
        committed, answers = ask_all(deployment, [], rounds)
    for name in QUERIES:
        require_same(live_answers[name], answers[name])
    return {name: {"live": live[name], "committed": committed[name]} for name in QUERIES}


def run(shared: Servers, quick: bool) -> Figures:
    rows, rounds = (100_000, 1) if quick else (5_000_000, 7)
    end = rows + rows // 10
    # The tail's last tenth are inserts, so the count tells when all of it has been read.
    first_insert = end - rows // 100
    snapshot = write_rows(shared.folder / "snapshot.parquet", range(rows), "n")
    tail = write_rows(shared.folder / "tail.jsonl", range(rows, end), f"if(n < {first_insert}, hash(n) % {rows}, n)")
    costs: Figures = {}
    ratios = {}
    for deletes in ("position", "equality"):
        for name, sides in compare(shared, snapshot, tail, deletes, rows + end - first_insert, rounds).items():
            costs |= {f"{name}, {deletes} deletes, {side}": cost for side, cost in sides.items()}
            ratios[f"{name}, {deletes}"] = {
                figure: sides["live"][figure] / committed for figure, committed in sides["committed"].items()
            }
    return {
        "grids": {f"{rows:,} rows and a tail of a tenth": costs, "live / committed": ratios},
        "ratios": {f"warm CPU, live / committed: {name}": (own["CPU ms"], 1.3) for name, own in ratios.items()},
    }

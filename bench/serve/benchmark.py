"""The SQL port, on a live mirror of the CH-benCHmark's database in MinIO."""

import time
from contextlib import closing
from pathlib import Path

from bench.ch.database import Database
from bench.ch.population import populate
from bench.ch.shell import Shell, open_shell
from bench.ch.transactions import load
from bench.live.deployment import NAMESPACE, Deployment, deploy, start_servers
from bench.live.sources import PROBE, postgres_probe
from bench.measure import BINARIES, say
from bench.report import Figures, grid, judge, verdict
from bench.serve import at_rest, crowd, queries
from bench.serve.queries import IN_PROCESS, POSTGRES, WIRE
from bench.serve.service import TEMPLATE, THREADS, open_service

RATE = 1350  # Row changes a second, as in the benchmark ch.
TITLES = {
    "queries": "the 22 queries, warm, ms",
    "lookup": "a prepared lookup by key",
    "copy": "COPY order_line TO STDOUT",
    "requests": "requests to the store for the 22 queries",
    "staleness": "staleness under load, s",
    "memory": "the idle service's resident memory",
}


def is_readable(deployment: Deployment, table: str) -> bool:
    """A new table is in the catalog before its first copy is complete."""
    return bool(deployment.meltrun.run("sql", f"FROM {NAMESPACE}.{table}", status=None).returncode == 0)


def uncommitted_orders(shell: Shell) -> int:
    """Waits until the mirror has read all that the source holds."""
    count = "SELECT count(*) FROM orders"
    (live,), (committed,) = shell.ask(f"SET sync = true; {count}; SET sync = false; SET live = false; {count}")[1]
    shell.ask("SET live = true")
    return int(live - committed)


def targets(result: Figures) -> dict[str, tuple[float, float]]:
    total, lookup, staleness = result["queries"]["total"], result["lookup"], result["staleness"]
    return {
        "22 queries' CPU / in process": (total["wire CPU"] / total["in process CPU"], 1.1),
        "22 queries / PostgreSQL": (total[WIRE] / total[POSTGRES], 1 / 10),
        "lookup / in process": (lookup[WIRE]["ms"] / lookup[IN_PROCESS]["ms"], 1.25),
        "requests for data, repeated / first": (
            result["requests"]["repeated"]["for data"] / result["requests"]["the first time"]["for data"],
            0,
        ),
        **{
            f"{share} staleness {crowd.CROWDED} / usual": (own / staleness[crowd.ALONE][share], 2)
            for share, own in staleness[crowd.CROWDED].items()
            if share in ("p50", "p99")
        },
        **{f"memory {when} / 128 MiB": (own["MiB"] / 128, 1) for when, own in result["memory"].items()},
    }


def run(folder: Path, quick: bool) -> Figures:
    warehouses, rounds, load_s, window_s = (1, 1, 3, 3) if quick else (2, 3, 20, 10)
    result: Figures = {"warehouses": warehouses}
    with (
        start_servers(folder) as shared,
        closing(Database(shared.postgres.new_database())) as database,
        deploy(shared) as deployment,
    ):
        say("populating and copying the database")
        populate(database, warehouses)
        deployment.measure("ingest", database.url, "--table", TEMPLATE)
        say("a service at rest")
        result["requests"], result["memory"] = at_rest.run(deployment, database.url, folder / "empty_cache")
        with (
            open_service(deployment, database.url) as service,
            open_shell(
                BINARIES / "meltrun", f"--threads={THREADS}", environment=deployment.meltrun.environment
            ) as shell,
        ):
            shell.ask(f"USE {NAMESPACE}")
            with postgres_probe(database.url) as probe:
                deployment.wait_until(lambda: is_readable(deployment, PROBE))
                say("staleness under load")
                with load(database, warehouses, RATE):
                    time.sleep(load_s)
                    result["staleness"] = crowd.run(service, shell, probe, rounds, window_s)
            database.run("VACUUM ANALYZE")
            result["uncommitted_orders"], snapshots = uncommitted_orders(shell), deployment.locations()
            say("the queries, the lookups and COPY")
            result["queries"] = queries.analyze(service, shell, database, 2 * rounds + 1, rounds)
            result["lookup"] = queries.look_up(service, shell, database, 100 if quick else 1000)
            result["copy"] = queries.stream(service, database, rounds)
            if result["uncommitted_orders"] == 0 or deployment.locations() != snapshots:
                raise AssertionError("the mirror committed, so the queries did not all read the same live rows")
            if shell.notices:
                raise AssertionError(f"the shell said: {shell.notices}")
    return result | judge(targets(result), quick)


def describe(result: Figures) -> str:
    heading = f"serve: warehouses: {result['warehouses']}; {result['uncommitted_orders']:,} orders are uncommitted"
    grids = (line for name, title in TITLES.items() for line in grid(title, result[name]))
    return "\n".join([heading, *grids, *verdict(result)])

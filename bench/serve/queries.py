"""The same questions over the wire, in process and on PostgreSQL. The sides take turns, and must agree."""

import random
import statistics
import time
from collections.abc import Callable, Iterable
from functools import partial

from bench.ch.database import Database
from bench.ch.queries import QUERIES, require_answer
from bench.ch.schema import ITEMS
from bench.ch.shell import Shell
from bench.live.deployment import NAMESPACE
from bench.measure import measure
from bench.peers import Rows
from bench.report import Figures
from bench.serve.service import Client, Service, connect

WIRE, IN_PROCESS, POSTGRES = "wire", "in process", "PostgreSQL"
IN_TRANSACTION = "wire, in a transaction"
LOOKUP = "SELECT s_i_id, s_quantity, s_ytd, s_data FROM stock WHERE s_w_id = 1 AND s_i_id = {}"
WARM_UP_S = 2  # A table's first reads filter by keys, until the writer has found the dead positions.


def in_turn(sides: Iterable[str], number: int) -> list[str]:
    """Reverses the order in every other round."""
    return sorted(sides, reverse=number % 2 == 1)


def fetch(client: Client, query: str, *parameters: object) -> Rows:
    """A query with parameters is prepared. Any other is planned each time, as it is in the shell."""
    return [*map(list, client.execute(query, parameters or None, prepare=bool(parameters)))]


def analyze(service: Service, shell: Shell, database: Database, rounds: int, postgres_rounds: int) -> Figures:
    """Medians, but PostgreSQL's best. The service's CPU time counts for the shell too, as it serves the tails."""

    def timed(ask: Callable[[str], Rows], query: str) -> tuple[float, float, Rows]:
        before, shell_before, start = service.cpu_seconds(), shell.cpu_seconds(), time.monotonic()
        rows = ask(query)
        seconds = time.monotonic() - start
        serving = sum(now - before.get(process, 0) for process, now in service.cpu_seconds().items())
        return 1000 * (serving + shell.cpu_seconds() - shell_before), 1000 * seconds, rows

    def medians(runs: list[tuple[float, float, Rows]]) -> tuple[float, float]:
        return statistics.median(run[0] for run in runs), statistics.median(run[1] for run in runs)

    figures = {}
    with connect(service.url) as client:
        sides: dict[str, Callable[[str], Rows]] = {
            WIRE: partial(fetch, client),
            IN_PROCESS: lambda query: shell.ask(query)[1],
            POSTGRES: database.run,
        }
        for pause_s in (WARM_UP_S, 0):
            for query in QUERIES.values():
                sides[WIRE](query)
                sides[IN_PROCESS](query)
            time.sleep(pause_s)
        empty_cpu_ms, empty_ms = medians([timed(sides[IN_PROCESS], "") for _ in range(21)])
        for name, query in QUERIES.items():
            runs: dict[str, list[tuple[float, float, Rows]]] = {side: [] for side in sides}
            for number in range(rounds):
                for side in in_turn(sides if number < postgres_rounds else (WIRE, IN_PROCESS), number):
                    runs[side].append(timed(sides[side], query))
            for side, own in runs.items():
                for *_, rows in own:
                    require_answer(f"{name} in process and {side}", runs[IN_PROCESS][0][2], rows)
            (wire_cpu_ms, wire_ms), (shell_cpu_ms, shell_ms) = medians(runs[WIRE]), medians(runs[IN_PROCESS])
            figures[name] = {
                "wire CPU": wire_cpu_ms,
                "in process CPU": shell_cpu_ms - empty_cpu_ms,
                WIRE: wire_ms,
                IN_PROCESS: shell_ms - empty_ms,
                POSTGRES: min(run[1] for run in runs[POSTGRES]),
            }
    return figures | {"total": {column: sum(own[column] for own in figures.values()) for column in figures["Q1"]}}


def look_up(service: Service, shell: Shell, database: Database, count: int) -> Figures:
    """The median milliseconds of a prepared lookup. Those of the shell are without what it takes for an empty line."""
    query = LOOKUP.format("%s::int")
    shell.ask(f"PREPARE lookup AS {LOOKUP.format('$1::int')}")
    with connect(service.url) as wire, connect(service.url, autocommit=False) as held, connect(database.url) as source:
        sides: dict[str, Callable[[int], Rows]] = {
            WIRE: partial(fetch, wire, query),
            IN_TRANSACTION: partial(fetch, held, query),
            IN_PROCESS: lambda key: shell.ask(f"EXECUTE lookup({key})")[1],
            POSTGRES: partial(fetch, source, query),
            "empty": lambda _: shell.ask("")[1],
        }
        seconds: dict[str, list[float]] = {side: [] for side in sides}
        for number, key in enumerate(random.Random(1).sample(range(1, ITEMS + 1), count)):
            answers = {}
            for side in in_turn(sides, number):
                start = time.monotonic()
                answers[side] = sides[side](key)
                seconds[side].append(time.monotonic() - start)
            for side in (WIRE, IN_TRANSACTION, POSTGRES):
                require_answer(f"item {key} in process and {side}", answers[IN_PROCESS], answers[side])
    medians = {side: 1000 * statistics.median(own) for side, own in seconds.items()}
    medians[IN_PROCESS] -= medians.pop("empty")
    return {side: {"ms": ms} for side, ms in medians.items()}


def stream(service: Service, database: Database, rounds: int) -> Figures:
    """psql copies the largest table to a file."""
    tables = {WIRE: (service.url, f"{NAMESPACE}.order_line"), POSTGRES: (database.url, "order_line")}
    rates: dict[str, list[float]] = {side: [] for side in tables}
    checksums = set()
    for number in range(rounds):
        for side in in_turn(tables, number):
            url, table = tables[side]
            cost, text = measure("psql", "-X", url, "-c", f"COPY {table} TO STDOUT")
            rates[side].append(text.count("\n") / cost.seconds)
            checksums.add(sum(map(hash, text.splitlines())))
    if len(checksums) != 1:
        raise AssertionError("COPY gives other rows over the wire than on PostgreSQL")
    return {side: {"rows a second": statistics.median(own)} for side, own in rates.items()}

"""The mirrors at rest: their answers against PostgreSQL's, and their cost against other engines'."""

import re

from bench.ch.conditions import require_consistent
from bench.ch.database import Database
from bench.ch.queries import QUERIES, require_answer
from bench.ch.sample import warm_seconds
from bench.ch.schema import TABLES
from bench.ch.warehouse import Warehouse
from bench.measure import say
from bench.peers import ask
from bench.report import Figures


def for_duckdb(name: str) -> str:
    """In three queries it would join two large tables on the warehouse alone, for minutes. abs keeps it from that."""
    hidden = {"Q5": "ol_w_id", "Q7": "o_w_id|o_d_id", "Q21": "ol_w_id"}.get(name)
    return re.sub(rf"\b([sc]_[wd]_id) = ({hidden})", r"\1 = abs(\2)", QUERIES[name]) if hidden else QUERIES[name]


def require_mirrored(database: Database, mirrors: list[Warehouse]) -> None:
    database.run("ANALYZE")
    expected = {name: database.run(query) for name, query in QUERIES.items()}
    for mirror in mirrors:
        with mirror.shell() as shell:
            for name, query in QUERIES.items():
                require_answer(f"{name} on {mirror.name} and PostgreSQL", shell.ask(query)[1], expected[name])
        require_consistent(mirror)
        for table in TABLES:
            mirror.meltrun("verify", f"ch.{table}", "--against", database.url)


def against_peers(warehouse: Warehouse, quick: bool) -> Figures:
    (ours,), answers = warm_seconds([warehouse], 1 if quick else 3)
    figures = {name: {"meltrun": seconds} for name, seconds in ours.items()}
    runs = {"duckdb": (1, 1), "spark": (0, 1)} if quick else {"duckdb": (1, 3), "spark": (2, 1)}
    for engine, (warm_ups, rounds) in runs.items():
        say(f"the queries in {engine}")
        queries = [*map(for_duckdb, QUERIES)] if engine == "duckdb" else [*QUERIES.values()]
        _, theirs = ask(engine, queries, warehouse.locations(), warm_ups, rounds)
        for name, answer in zip(QUERIES, theirs, strict=True):
            if answer.rows is None:
                say(f"{engine} was stopped before it had an answer to {name}, so its true cost is higher")
            else:
                require_answer(f"{name} in meltrun and {engine}", answers[name], answer.rows)
            figures[name][engine] = answer.cpu_seconds
    return figures | {"total": {engine: sum(own[engine] for own in figures.values()) for engine in figures["Q1"]}}

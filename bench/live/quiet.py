"""What quiet tables add to a mirror's writes, and how soon that mirror exits on a slow store."""

import time
from typing import Any

from bench.live.deployment import Servers, deploy, writes_in
from bench.live.rounds import Rounds
from bench.live.sources import Shop
from bench.measure import say
from bench.report import Figures
from proxy import Proxy  # type: ignore[import-not-found]

BUSY_TABLES = 5
FRESHNESS_S = 2
STORE_DELAY_S = 0.05
# The table in which one record for the pipeline says how far its quiet tables have had no change.
RECORD_FOLDER = "/meltrun/pipelines/"


def follow(shared: Servers, shop: Shop, table_count: int, round_count: int, *options: str) -> Figures:
    """MinIO counts the writes. A proxy tells which were for the pipeline's record, and at the end adds the delay."""
    say(f"mirroring {table_count:,} tables")
    with Proxy(shared.store.endpoint) as proxy, deploy(shared) as deployment:

        def answer_slowly(request: Any) -> Any:
            time.sleep(STORE_DELAY_S)
            return proxy.forward(request)

        deployment.meltrun.environment["AWS_ENDPOINT_URL"] = proxy.url
        writer = deployment.mirror(shop.url, table_count, f"--freshness={FRESHNESS_S}s", *options)
        rounds = Rounds(deployment, shop.busy[0])
        rounds.wait(2)
        proxy.requests.clear()
        with deployment.metered(writer) as usage:
            count = rounds.wait(round_count)
        of_record = [one.path for one in proxy.requests[:] if one.method == "PUT" and RECORD_FOLDER in one.path]
        proxy.answer = answer_slowly
        rounds.wait(2)
        time.sleep(FRESHNESS_S / 2)  # So that changes are waiting, which the exit has to commit.
        start = time.monotonic()
        deployment.stop(writer)
        exit_seconds = time.monotonic() - start
    records = sum("metadata.json" in path for path in of_record)
    return {
        "rounds": count,
        "records": records,
        "writes/round": writes_in(usage) / count,
        # With the default freshness, the record is written in every round.
        "at worst": (writes_in(usage) - len(of_record)) / count + len(of_record) / max(records, 1),
        "% of a core": 100 * usage["cpu_seconds"] / usage["seconds"],
        "exit s": exit_seconds,
    }


def run(shared: Servers, quick: bool) -> Figures:
    table_count, round_count = (30, 3) if quick else (1000, 24)
    shop = Shop(shared, BUSY_TABLES, 10_000, table_count - BUSY_TABLES)
    with shop.load(transactions_per_s=5):
        alone = follow(shared, shop, BUSY_TABLES, round_count, f"--include={','.join(shop.busy)}")
        among = follow(shared, shop, table_count, round_count)
    return {
        "grids": {f"{BUSY_TABLES} busy tables": {"alone": alone, f"among {table_count:,}": among}},
        "ratios": {
            "writes with quiet tables / without": (among["writes/round"] / alone["writes/round"], 1.2),
            "the same with a record in every round": (among["at worst"] / alone["writes/round"], 1.2),
            "SIGTERM to exit with 50 ms requests, s": (among["exit s"], 10),
        },
    }

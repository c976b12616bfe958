"""The bill of 50 PostgreSQL tables at one change a second each, with the defaults and one query a second."""

import time
from collections import Counter

from bench.dollars import monthly_bill, prices
from bench.live.deployment import Servers, deploy, writes_in
from bench.live.rounds import Rounds
from bench.live.sources import Shop, postgres_probe
from bench.measure import BINARIES, TIMEOUT_S, say
from bench.reader import open_reader
from bench.report import Figures

FRESHNESS_S = 300  # The default on an object store.
HISTORY_S = 12 * 3600  # The default.
HISTORY_ROUNDS = HISTORY_S // FRESHNESS_S
ROWS = 10_000
# The compressed run has one table in this many. Commits cannot be sped up, so one of all the tables would take much of
# each round, and be repeated whenever some table's upkeep commits meanwhile.
THINNING = 10


def in_real_time(shared: Servers, table_count: int, quick: bool) -> Figures:
    """Two rounds of commits. The probe is one more table on the bill, and the writer pays for serving the reader."""
    say(f"{table_count} tables, for two rounds of commits")
    shop = Shop(shared, table_count, ROWS)
    with deploy(shared) as deployment, postgres_probe(shop.url) as probe, shop.load():
        writer = deployment.mirror(shop.url, table_count + 1, *(["--freshness=5s"] if quick else []))
        with open_reader([BINARIES / "meltrun"], deployment.meltrun.environment, 2 * TIMEOUT_S) as reader:
            # The stream starts, and the optimizer looks at the new tables. That shortens the time for the two rounds.
            time.sleep(3)
            rounds = Rounds(deployment, shop.busy[0])
            with (
                deployment.metered(writer) as usage,
                reader.metered() as reading,
                probe.queried(reader.shell, 1, shop.busy) as staleness,
            ):
                count = rounds.wait(2)
        deployment.stop(writer)
    usage["store_requests"] = dict(Counter(usage["store_requests"]) - Counter(reading["store_requests"]))
    return {"writer": usage | {"rounds": count}, "reader": reading, "staleness": staleness}


def in_compressed_time(shared: Servers, table_count: int, quick: bool) -> Figures:
    """The same changes and commits with all of the tables' timers sped up, so that optimizing and expiry take part.

    It is measured once the history is full, for as long as two batches of snapshots take to expire.
    """
    speed = 150
    warm_up_rounds, measured_rounds = (1, 3) if quick else (HISTORY_ROUNDS * 11 // 10, HISTORY_ROUNDS // 5)
    say(f"{table_count} tables {speed} times as fast, for {warm_up_rounds + measured_rounds} rounds")
    timers_s = {
        "self-optimizing.min-plan-interval": 60,
        "self-optimizing.minor.trigger.interval": 3600,
        "history.expire.max-snapshot-age-ms": HISTORY_S,
        "snapshot.keep.min-duration": 600,
    }
    options = [f"--property={name}={seconds * 1000 // speed}" for name, seconds in timers_s.items()]
    # Setting an age ends the default limit on the number of snapshots, which decides how often a table is cleaned.
    options += ["--property=snapshot.keep.max-count=1000", f"--freshness={FRESHNESS_S // speed}s"]
    shop = Shop(shared, table_count, ROWS)
    with deploy(shared) as deployment, shop.load(changes_each=speed):
        writer = deployment.mirror(shop.url, table_count, *options)
        rounds = Rounds(deployment, shop.busy[0])
        for _ in range(warm_up_rounds):
            rounds.wait()
        with deployment.metered(writer) as usage:
            count = rounds.wait(measured_rounds)
        deployment.stop(writer)
    return usage | {"rounds": count}


def steady_state(real: Figures, compressed: Figures) -> Figures:
    """The compressed run's usage for all the tables, at the real pace of rounds.

    The real run's CPU time is added for following and serving, so the CPU time of commits counts twice. The
    two runs' memory is added too, since only the compressed one has a full history.
    """
    seconds = compressed["rounds"] * FRESHNESS_S
    return compressed | {
        "seconds": seconds,
        "store_requests": {kind: count * THINNING for kind, count in compressed["store_requests"].items()},
        "stored_bytes": compressed["stored_bytes"] * THINNING,
        "cpu_seconds": compressed["cpu_seconds"] * THINNING + real["cpu_seconds"] * seconds / real["seconds"],
        "peak_mib": compressed["peak_mib"] + real["peak_mib"],
    }


def run(shared: Servers, quick: bool) -> Figures:
    table_count, price = 10 if quick else 50, prices()
    real = in_real_time(shared, table_count, quick)
    compressed = in_compressed_time(shared, table_count // THINNING, quick)
    writers = {"as measured": real["writer"], "in the steady state": steady_state(real["writer"], compressed)}
    bills = {f"the pipeline, {name}": monthly_bill(usage, price) for name, usage in writers.items()}
    rounds = {
        name: {
            "rounds": usage["rounds"],
            "seconds": usage["seconds"],
            "writes each": writes_in(usage) / usage["rounds"],
        }
        for name, usage in {"in real time": real["writer"], "in compressed time": compressed}.items()
    }
    return {
        "usage": real | {"compressed": compressed},
        "grids": {
            f"{table_count} tables: $ a month": bills | {"the queries": monthly_bill(real["reader"], price)},
            "their rounds of commits": rounds,
            "staleness of the answers, s": {"with the defaults": real["staleness"]},
        },
        "ratios": {
            **{f"{name}: $ a month": (bill["total"], 25) for name, bill in bills.items()},
            "p99 staleness with the defaults, s": (real["staleness"]["p99"], 1),
        },
    }

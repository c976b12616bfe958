"""One contender on one workload: writing, and then querying and optimizing what it wrote."""

import json
import os
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench.dollars import dollars
from bench.measure import (
    BINARIES,
    TIMEOUT_S,
    cpu_seconds_below,
    jit_seconds_below,
    measure,
    percentiles,
    say,
    take_peak_mib_below,
)
from bench.race.contenders import STARTERS, Writer, meltrun_command
from bench.race.live_reader import LiveReader
from bench.race.referee import Referee
from bench.race.stream import Stream, digest_query
from bench.race.track import Track
from bench.race.watcher import Watcher
from bench.race.workloads import DEFAULT_FRESHNESS_S, DEFAULTS, NAMESPACE, OURS
from bench.reader import open_reader
from bench.report import Figures
from bench.tables import AGGREGATE, require_same
from harness import eventually

SAMPLE = 10  # Of many tables, which are all alike, only so many are queried and optimized.


def counters(writer: Writer, watcher: Watcher) -> Figures:
    """What the JIT compilers still do after the warm-up is not charged, as it would end in a longer run."""
    jit_seconds = jit_seconds_below(writer.processes)
    cpu_seconds = cpu_seconds_below(writer.processes)["all"] - jit_seconds
    return {
        "cpu_seconds": cpu_seconds,
        "jit_seconds": jit_seconds,
        "commits": watcher.commits,
    }


def require_running(contender: str, track: Track, writer: Writer) -> None:
    if not writer.is_running():
        logs = "\n".join(log.read_text()[-8000:] for log in track.folder.rglob("log"))
        raise AssertionError(f"{contender} has stopped:\n{logs}")


def delay_percentiles(delays: Any) -> Figures:
    return {f"p{rank}": float(np.percentile(delays, rank)) for rank in (50, 99)}


def write(contender: str, track: Track, stream: Stream) -> Figures:
    load, warm_up, measured = track.workload.phases
    producer, rate = track.kafka.producer, track.workload.rate
    stream.produce(producer, track.name, load, 1e9)
    with (
        STARTERS[contender](track) as writer,
        closing(Watcher(track, stream)) as watcher,
        ThreadPoolExecutor(1) as pool,
    ):
        check = partial(require_running, contender, track, writer)

        def delays_of(events: range) -> Any:
            sent = pool.submit(stream.produce, producer, track.name, events, rate)
            return watcher.wait_for(events, check) - sent.result()

        watcher.wait_for(load, check)
        say("  loaded; warming up")
        delays_of(warm_up)
        say("  measuring")
        requests, log_bytes, start = track.store_requests(), track.broker_log_bytes(), counters(writer, watcher)
        loading_mib, started = take_peak_mib_below(writer.processes), time.monotonic()
        delays = delays_of(measured)
        return {
            **{name: value - start[name] for name, value in counters(writer, watcher).items()},
            "seconds": float(watcher.visible.max() - started),
            "peak_mib": take_peak_mib_below(writer.processes),
            "loading_mib": loading_mib,
            "store_requests": dict(track.store_requests() - requests),
            "broker_requests": dict(track.broker_requests(log_bytes)),
            "delay_seconds": delay_percentiles(delays),
            "records": len(measured),
            "bytes": stream.bytes_in(measured),
            "settings": writer.settings,
        }


def write_with_defaults(track: Track, stream: Stream) -> Figures:
    """As `write`, but commits are minutes apart, so a live reader tells what has arrived. Its usage is kept apart.

    The measured time is a whole number of freshness periods. The rows that wait for a commit at its start are charged,
    and those that wait at its end are not.
    """
    workload = track.workload
    load, warm_up, measured = workload.phases
    produce, stop = partial(stream.produce, track.kafka.producer, track.name), threading.Event()
    produce(load, 1e9)
    command: list[str | Path] = [BINARIES / "meltrun", "--catalog-name", track.name]
    with (
        STARTERS[DEFAULTS](track) as writer,
        closing(Watcher(track, stream)) as watcher,
        ThreadPoolExecutor(1) as pool,
    ):
        check = partial(require_running, DEFAULTS, track, writer)
        eventually(lambda: watcher.table_count == workload.table_count or not writer.is_running())
        check()
        # The timer of commits has just started. Begin well after it, so that none falls near the end.
        measure_at = time.monotonic() + min(workload.measured_s, DEFAULT_FRESHNESS_S) / 10
        with open_reader(command, track.environment, workload.measured_s + TIMEOUT_S) as reader:
            live = LiveReader(reader.shell, workload, stream)
            live.wait_for(load, check)
            say("  loaded; warming up")
            produce(warm_up, workload.rate)
            live.wait_for(warm_up, check)
            time.sleep(max(0, measure_at - time.monotonic()))
            watcher.catch_up()
            say("  measuring")
            requests, log_bytes, start = track.store_requests(), track.broker_log_bytes(), counters(writer, watcher)
            loading_mib = take_peak_mib_below(writer.processes)
            with reader.metered() as reading:
                querying = pool.submit(live.query_until, stop)
                try:
                    sent = produce(measured, workload.rate)
                finally:
                    stop.set()
                querying.result()
                live.wait_for(measured, check)
        watcher.catch_up()
        figures = {
            **{name: value - start[name] for name, value in counters(writer, watcher).items()},
            "seconds": reading["seconds"],
            "peak_mib": take_peak_mib_below(writer.processes),
            "loading_mib": loading_mib,
            "store_requests": dict(track.store_requests() - requests - Counter(reading["store_requests"])),
            "broker_requests": dict(track.broker_requests(log_bytes)),
            "delay_seconds": percentiles(live.staleness(np.concatenate([np.full(measured.start, sent[0]), sent]))),
            "records": len(measured),
            "bytes": stream.bytes_in(measured),
            "settings": writer.settings,
            "reader": reading,
        }
        os.kill(writer.processes[0], signal.SIGTERM)  # It commits the rest, which the referee needs.
        eventually(lambda: not writer.is_running())
        time.sleep(1)  # For the watcher to find that commit.
        return figures | {"commit_delay_seconds": delay_percentiles(watcher.wait_for(measured, check) - sent)}


def digest_by_meltrun(track: Track) -> list[int]:
    tables = (f"SELECT '{table}' AS table_name, * FROM {NAMESPACE}.{table}" for table in track.workload.tables)
    statement = digest_query(track.workload, f"({' UNION ALL '.join(tables)})")
    return [*json.loads(measure(*meltrun_command(track, "sql", statement, "--format=jsonl"))[1]).values()]


def query(track: Track, referee: Referee) -> Figures:
    """meltrun is charged for a whole process, and Spark only for the query."""

    def aggregate(catalog: str) -> str:
        rows = " UNION ALL ".join(f"SELECT * FROM {catalog}{NAMESPACE}.{t}" for t in track.workload.tables[:SAMPLE])
        return AGGREGATE.replace("FROM t", f"FROM ({rows})")

    referee.sql(aggregate(f"{track.name}."))  # To warm up.
    with referee.charged() as theirs:
        expected = referee.sql(aggregate(f"{track.name}."))
    options = ["--committed", "--format=jsonl", "--data-cache=off"]  # Spark reads from the store too.
    ours, output = measure(*meltrun_command(track, "sql", aggregate(""), *options))
    require_same([[*json.loads(line).values()] for line in output.splitlines()], expected)
    return {"spark": theirs, "meltrun": {"cpu_seconds": ours.cpu_seconds, "seconds": ours.seconds}}


def optimize(contender: str, track: Track, referee: Referee) -> Figures:
    """One full pass over all tables."""
    tables = track.workload.tables[:SAMPLE]
    if contender not in OURS:
        referee.warm_up_rewriting(track, tables[0])
    before = track.store_requests()
    if contender in OURS:
        # A service would not write the ledger once for each table.
        options = ["--mode=full", "--ledger=off", "--data-cache=off"]
        commands = [meltrun_command(track, "optimize", f"{NAMESPACE}.{t}", *options) for t in tables]
        costs = [measure(*command)[0] for command in commands]
        cost = {"cpu_seconds": sum(one.cpu_seconds for one in costs), "seconds": sum(one.seconds for one in costs)}
    else:
        with referee.charged() as cost:
            for table in tables:
                referee.rewrite(track, table)
    scale = track.workload.table_count / len(tables)
    requests = {kind: count * scale for kind, count in (track.store_requests() - before).items()}
    return {name: value * scale for name, value in cost.items()} | {"store_requests": requests}


def run(contender: str, track: Track, stream: Stream, referee: Referee, price: Figures) -> Figures:
    referee.attach(track)
    if contender not in OURS:
        referee.create_tables(track)
    writing = write_with_defaults(track, stream) if contender == DEFAULTS else write(contender, track, stream)
    track.kafka.delete_topic(track.name)
    say("  checking")
    is_long = track.workload.saving_target is not None
    # Spark takes many minutes to read ten minutes of Flink's equality deletes, and has no room in 6 GiB to rewrite
    # them. So in a long run the peers' tables are read by meltrun, and no contender is charged for a pass afterwards.
    digest = digest_by_meltrun(track) if is_long and contender not in OURS else referee.digest(track)
    if digest != stream.digest:
        raise AssertionError(f"the count and checksum of the rows are {digest}, and should be {stream.digest}")
    per_billion = {"writing": dollars(writing, writing["peak_mib"], price) / writing["records"] * 1e9}
    if is_long:
        return {"writing": writing, "usd_per_billion": per_billion}
    say("  querying and optimizing")
    querying, optimizing = query(track, referee), optimize(contender, track, referee)
    # The pass is over the warm-up's changes too. It is taken to run in as much memory as the load did.
    per_billion["optimizing"] = dollars(optimizing, writing["loading_mib"], price) / len(stream.lanes) * 1e9
    return {"writing": writing, "querying": querying, "optimizing": optimizing, "usd_per_billion": per_billion}

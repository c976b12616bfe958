"""Kafka pipelines on a real broker: against the file source, a bare fetch, and librdkafka's own settings."""

import json
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import brokers
from bench.events import COLUMNS, events
from bench.measure import BINARIES, TIMEOUT_S, Cost, measure, median, percentiles, say
from bench.report import Figures, grid, judge, verdict
from bench.topics import ENVELOPE, PARTITIONS

COMMITS = 10
LIVE_RATE = 2000  # Records a second.
Command = list[str | Path]


def per_gib(report: Figures) -> float:
    return float(report["broker_requests"] / report["broker_bytes"] * 2**30)


def fetch(kafka: Any, topic: str, count: int, settings: str) -> Command:
    return [BINARIES / "kafka_fetch", kafka.address, topic, str(PARTITIONS), str(count), settings]


def ten_routes(folder: Path, source: str) -> Path:
    text = f'[optimizer]\ntables = []\n[[pipeline]]\nsource = "{source}"\n'
    text += 'write_mode = "append"\nselect = ["id", "price"]\n'
    text += "".join(f'[[pipeline.route]]\ntable = "bench.q{n}"\nwhere = "quantity = {n + 1}"\n' for n in range(10))
    (folder / "routes.toml").write_text(text)
    return folder / "routes.toml"


def catch_up(folder: Path, kafka: Any, count: int, rounds: int) -> Figures:
    file, schema, warehouse = folder / "events.jsonl", folder / "envelope.avsc", folder / "warehouse"
    say(f"producing {count:,} events")
    measure(sys.executable, "-m", "bench.events", str(count), file)
    measure(sys.executable, "-m", "bench.topics", kafka.address, file)
    schema.write_text(json.dumps(ENVELOPE))
    meltrun: Command = [BINARIES / "meltrun", "--warehouse", warehouse, "--json"]
    ingest: Command = [*meltrun, "ingest", "--table", "bench.orders", "--key", "id", "--freshness", "1h"]
    ingest += ["--commit-rows", str(count // COMMITS)]
    commands: dict[str, Command] = {
        "file": [*ingest, file],
        "JSON": [*ingest, kafka.url("json")],
        "Avro": [*ingest, kafka.url("avro"), "--schema-file", schema],
        "dropped by header": [*ingest, kafka.url("json"), "--headers", "type=click"],
        "an empty topic": [*ingest, kafka.url("live")],
        "bare fetch": fetch(kafka, "json", count, "ours"),
        "bare fetch of nothing": fetch(kafka, "live", 0, "ours"),
        "bare fetch with defaults": fetch(kafka, "json", count, "defaults"),
        "ten routes": [*meltrun, "run", ten_routes(folder, kafka.url("json")), "--once"],
    }
    digest = f"SELECT count(*) AS n, bit_xor(hash(concat_ws('|', {', '.join(COLUMNS)}))) AS digest FROM bench.orders"
    costs: dict[str, list[Cost]] = {name: [] for name in commands}
    reports, digests = {}, set()
    for number in range(rounds):
        say(f"round {number + 1} of {rounds}")
        for name, command in commands.items():
            shutil.rmtree(warehouse, ignore_errors=True)
            cost, output = measure(*command)
            costs[name].append(cost)
            reports[name] = json.loads(output)
            if name in ("file", "JSON", "Avro"):
                digests.add(measure(*meltrun, "sql", digest)[1])
    if len(digests) != 1 or reports["dropped by header"]["unmatched"] != count:
        raise AssertionError(f"the sources gave different rows: {digests}, {reports}")
    return {"costs": {name: asdict(median(own)) for name, own in costs.items()}, "reports": reports}


def stored_offsets(warehouse: Path) -> dict[int, int]:
    """As a reader would find them now."""
    try:
        with closing(sqlite3.connect(f"file:{warehouse}/catalog.db?mode=ro", uri=True)) as catalog:
            rows = catalog.execute(
                "SELECT metadata_location FROM iceberg_tables WHERE table_namespace = 'bench'"
            ).fetchall()
    except sqlite3.OperationalError:
        return {}
    tables = [json.loads(Path(location.removeprefix("file://")).read_text()) for (location,) in rows]
    sources = [json.loads(table["properties"]["meltrun.positions"])["sources"] for table in tables]
    return {position["partition"]: position["offset"] for own in sources for position in own.values()}


def live(folder: Path, kafka: Any, seconds: int) -> Figures:
    """The broker, the producer, both consumers and the optimizer share the machine."""
    say(f"following {LIVE_RATE:,} events a second for {seconds} s")
    warehouse, count = folder / "live", LIVE_RATE * seconds
    command: Command = [BINARIES / "meltrun", "--warehouse", warehouse, "ingest", kafka.url("live"), "--json"]
    command += ["--table", "bench.orders", "--key", "id", "--follow", "--freshness", "1s", "--name", "live"]
    sent: list[list[float]] = [[] for _ in range(PARTITIONS)]
    delays: list[float] = []

    def produce() -> None:
        start = time.monotonic()
        for number, line in enumerate(events(count)):
            time.sleep(max(0, start + number / LIVE_RATE - time.monotonic()))
            event = json.loads(line)
            partition = (event["after"] or event["before"])["id"] % PARTITIONS
            sent[partition].append(time.monotonic())
            kafka.producer.produce("live", line.rstrip(), partition=partition)
            kafka.producer.poll(0)

    ours = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    theirs = subprocess.Popen(fetch(kafka, "live", count, "defaults"), stdout=subprocess.PIPE)
    try:
        brokers.eventually(lambda: kafka.members("meltrun-live"))
        threading.Thread(target=produce, daemon=True).start()
        seen, deadline = [0] * PARTITIONS, time.monotonic() + TIMEOUT_S
        while len(delays) < count and time.monotonic() < deadline:
            time.sleep(0.02)
            for partition, offset in stored_offsets(warehouse).items():
                now = time.monotonic()
                delays += [now - moment for moment in sent[partition][seen[partition] : offset]]
                seen[partition] = offset
        ours.terminate()
        reports = [json.loads(process.communicate(timeout=TIMEOUT_S)[0]) for process in (ours, theirs)]
    finally:
        for process in (ours, theirs):
            process.kill()
    if len(delays) != count:
        raise AssertionError(f"only {len(delays)} of {count} events became visible")
    return {
        "delay_seconds": percentiles(delays),
        "requests_per_gib": {"meltrun": per_gib(reports[0]), "defaults": per_gib(reports[1])},
    }


def run(folder: Path, quick: bool) -> Figures:
    count, rounds, seconds = (200_000, 1, 10) if quick else (1_000_000, 5, 60)
    with brokers.kafka(folder) as kafka:
        for topic in ("json", "avro", "live"):
            kafka.new_topic(PARTITIONS, topic)
        behind = catch_up(folder, kafka, count, rounds)
        following = live(folder, kafka, seconds)
    cpu = {name: cost["cpu_seconds"] for name, cost in behind["costs"].items()}
    reports = behind["reports"]
    fetching = cpu["bare fetch"] - cpu["bare fetch of nothing"] + cpu["an empty topic"]
    ratios = {
        "CPU of JSON from Kafka / from a file": (cpu["JSON"] / cpu["file"], 2),
        "CPU of Avro / JSON": (cpu["Avro"] / cpu["JSON"], 1 / 1.5),
        "dropped / decoded, beyond the fetch": ((cpu["dropped by header"] - fetching) / (cpu["JSON"] - fetching), 0.1),
        "bytes for ten routes / for one": (
            reports["ten routes"]["broker_bytes"] / reports["JSON"]["broker_bytes"],
            1.01,
        ),
        "p99 from produce to visible, s": (following["delay_seconds"]["p99"], 2),
    }
    requests = {
        "catching up": {"meltrun": per_gib(reports["JSON"]), "defaults": per_gib(reports["bare fetch with defaults"])},
        "following": following["requests_per_gib"],
    }
    figures = {"events": count, "costs": behind["costs"], "requests_per_gib": requests}
    return figures | {"delay_seconds": following["delay_seconds"]} | judge(ratios, quick)


def describe(result: Figures) -> str:
    return "\n".join(
        [
            f"kafka: {result['events']:,} events in {PARTITIONS} partitions; all sources give the same rows",
            *grid("catching up", result["costs"]),
            *grid("broker requests per GiB", result["requests_per_gib"]),
            *grid("with a freshness of 1 s", {"seconds from produce to visible": result["delay_seconds"]}),
            *verdict(result),
        ]
    )

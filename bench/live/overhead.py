"""What the default --live costs a busy pipeline that nobody reads, against --live off."""

import itertools
import resource
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import brokers
from bench.live.deployment import Servers, deploy
from bench.measure import TIMEOUT_S, cpu_seconds_of, measure, say
from bench.report import Figures

RATE = 25_000  # Events a second.
TICK_S = 0.01
DRAIN_S = 6  # For the last records to arrive, which a pipeline with --live off is in no hurry to fetch.
SETTINGS = {"default": [], "off": ["--live=off"]}
Send = Callable[[list[bytes]], None]


def ended_children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def append_to_file(path: Path, lines: list[bytes]) -> None:
    with path.open("ab") as file:
        file.writelines(lines)


def send_to_topic(kafka: Any, topic: str, lines: list[bytes]) -> None:
    for line in lines:
        kafka.producer.produce(topic, line.rstrip())
    kafka.producer.flush(TIMEOUT_S)


def race(shared: Servers, source: str | Path, send: Send, events: Path, order: list[str]) -> dict[str, float]:
    """Returns each setting's CPU microseconds for a record, from the table's creation to the last commit.

    Both pipelines follow the one source at the same time, so that whatever else the machine does slows both.
    """
    with ExitStack() as stack, events.open("rb") as lines:
        deployments = {name: stack.enter_context(deploy(shared)) for name in order}
        send([next(lines)])
        writers = {
            name: deployment.follow(source, "orders", "--key=id", f"--name={deployment.bucket}", *SETTINGS[name])
            for name, deployment in deployments.items()
        }
        time.sleep(DRAIN_S / 2)
        before = {name: cpu_seconds_of(writer.pid) for name, writer in writers.items()}
        start, sent = time.monotonic(), 0
        for batch in itertools.batched(lines, int(RATE * TICK_S)):
            time.sleep(max(0, start + sent / RATE - time.monotonic()))
            send([*batch])
            sent += len(batch)
        time.sleep(DRAIN_S)
        microseconds = {}
        for name, writer in writers.items():
            others = ended_children_cpu_seconds()
            records = deployments[name].stop(writer)["records"]
            if records < 0.99 * sent:
                raise AssertionError(f"with --live {name}, only {records:,} of {sent:,} records were read")
            microseconds[name] = 1e6 * (ended_children_cpu_seconds() - others - before[name]) / records
    return microseconds


def summary(races: list[dict[str, float]]) -> Figures:
    ratios = [one["default"] / one["off"] for one in races]
    medians = {f"{name}, µs": statistics.median(one[name] for one in races) for name in SETTINGS}
    return medians | {"median ratio": statistics.median(ratios), "least": min(ratios), "most": max(ratios)}


def run(shared: Servers, quick: bool) -> Figures:
    seconds, rounds = (1, 1) if quick else (15, 6)
    events = shared.folder / "events.jsonl"
    measure(sys.executable, "-m", "bench.events", str(seconds * RATE), events)
    races: dict[str, list[dict[str, float]]] = {"a file": [], "Kafka": []}
    (shared.folder / "kafka").mkdir()
    with brokers.kafka(shared.folder / "kafka") as kafka:
        for number in range(rounds):
            say(f"round {number + 1} of {rounds}")
            order = sorted(SETTINGS, reverse=number % 2 == 1)
            file, topic = shared.folder / f"followed{number}.jsonl", kafka.new_topic()
            races["a file"].append(race(shared, file, partial(append_to_file, file), events, order))
            races["Kafka"].append(race(shared, kafka.url(topic), partial(send_to_topic, kafka, topic), events, order))
    sources = {name: summary(own) for name, own in races.items()}
    return {
        "grids": {"CPU time for a record by --live, with no reader": sources},
        "ratios": {f"CPU / with --live off, from {name}": (own["median ratio"], 1.02) for name, own in sources.items()},
    }

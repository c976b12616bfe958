"""What metering costs and whether it adds up, and what a process takes that has nothing to do."""

import json
import re
import shutil
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import brokers
from bench.measure import BINARIES, TIMEOUT_S, cpu_seconds_of, measure, say
from bench.report import Figures, grid, judge, verdict

Command = list[str | Path]
METERING = {
    "counting": r"meltrun::(Count|CountStoreRequest|ChargeThreadTo|\w*Meter\w*|\w*Usage\w*|ThreadCpuNs)\b",
    "sizing and sampling batches": r"CountTraffic",
    "the ledger": r"Bookkeeper",
}


def profile(folder: Path, command: Command) -> Counter[str]:
    """Samples of CPU time, the kernel's included, by the part of metering that is on their stack."""
    data = folder / "perf.data"
    measure("perf", "record", "-q", "-e", "cpu-clock", "-F", "999", "--call-graph", "dwarf", "-o", data, *command)
    script = measure("perf", "script", "-i", data, "-F", "time,ip,sym", "--no-inline")[1]
    stacks = script.strip().split("\n\n")
    # The ledger is written last, partly by threads of the pool.
    writing = [at for at, stack in enumerate(stacks) if re.search(r"Bookkeeper::Write|AppendToLedger", stack)]
    samples: Counter[str] = Counter()
    for at, stack in enumerate(stacks):
        parts = [part for part, pattern in METERING.items() if re.search(pattern, stack)]
        samples["the ledger" if writing[0] <= at <= writing[-1] else parts[-1] if parts else "work"] += 1
    return samples


def busy(folder: Path, kafka: Any, count: int, rounds: int) -> Figures:
    file, warehouse = folder / "events.jsonl", folder / "warehouse"
    say(f"producing {count:,} events")
    measure(sys.executable, "-m", "bench.events", str(count), file)
    measure(sys.executable, "-m", "bench.topics", kafka.address, file)
    meltrun: Command = [BINARIES / "meltrun", "--warehouse", warehouse, "--json"]
    ingest: Command = [*meltrun, "ingest", kafka.url("json"), "--table", "bench.orders", "--key", "id"]
    ingest += ["--freshness", "1h", "--commit-rows", str(count // 10)]
    samples: Counter[str] = Counter()
    recorded = []
    for number in range(rounds):
        say(f"round {number + 1} of {rounds}")
        shutil.rmtree(warehouse, ignore_errors=True)
        samples += profile(folder, ingest)
        shutil.rmtree(warehouse)
        cost, _ = measure(*ingest)
        recorded.append(json.loads(measure(*meltrun, "cost")[1])["total"]["cpu_hours"] * 3600 / cost.cpu_seconds)
    if unseen := [part for part in METERING if samples[part] == 0 and samples.total() > 5000]:
        raise AssertionError(f"no sample is of {unseen}, so METERING must be out of date")
    return {
        "samples": samples.total(),
        "percent_of_cpu": {part: 100 * samples[part] / samples.total() for part in METERING},
        "recorded_share_of_cpu": min(recorded),
    }


def idle(folder: Path, source: str, seconds: int) -> Figures:
    """It starts on a table that it has filled before. It is ready once its API says that the pipeline runs."""
    folder.mkdir()
    config = folder / "meltrun.toml"
    config.write_text(f'warehouse = "."\n[[pipeline]]\nsource = "{source}"\ntable = "bench.orders"\nkey = ["id"]\n')
    measure(BINARIES / "meltrun", "run", config, "--once")
    start = time.monotonic()
    command: Command = ["timeout", str(TIMEOUT_S), BINARIES / "meltrun", "run", config, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as watchdog:
        try:
            assert watchdog.stderr
            with urlopen(watchdog.stderr.readline().split()[-1] + "/api/pipelines", timeout=TIMEOUT_S) as answer:
                (pipeline,) = json.load(answer)
            ready_seconds = time.monotonic() - start
            if not pipeline["is_running"] or pipeline["lag"]:
                raise AssertionError(f"the pipeline is not idle: {pipeline}")
            pid = int(Path(f"/proc/{watchdog.pid}/task/{watchdog.pid}/children").read_text())
            before = cpu_seconds_of(pid)
            time.sleep(seconds)
            used = cpu_seconds_of(pid) - before
            (peak_kib,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
        finally:
            watchdog.terminate()
    return {"ready s": ready_seconds, "peak MiB": int(peak_kib) / 1024, "% of a core": 100 * used / seconds}


def run(folder: Path, quick: bool) -> Figures:
    if not shutil.which("perf"):
        sys.exit("bench: this one needs Linux's perf on the PATH")
    count, rounds, seconds = (100_000, 1, 5) if quick else (1_000_000, 5, 120)
    (folder / "kafka").mkdir()
    with brokers.kafka(folder / "kafka") as kafka:
        for name in ("json", "avro"):
            kafka.new_topic(4, name=name)
        metering = busy(folder, kafka, count, rounds)
        say(f"idling for {seconds} s on each source")
        sources = {"Kafka": kafka.url("json"), "a file": str(folder / "events.jsonl")}
        idling = {name: idle(folder / f"idle on {name}", source, seconds) for name, source in sources.items()}

    def most(figure: str) -> float:
        return float(max(own[figure] for own in idling.values()))

    targets = {
        "metering, % of CPU time": (sum(metering["percent_of_cpu"].values()), 1.0),
        "CPU time that the ledger misses, %": (100 * abs(1 - metering["recorded_share_of_cpu"]), 5.0),
        "idle: seconds until ready": (most("ready s"), 1.0),
        "idle: peak MiB": (most("peak MiB"), 128.0),
        "idle: % of a core": (most("% of a core"), 1.0),
    }
    return {"events": count, **metering, "idle": idling, **judge(targets, quick)}


def describe(result: Figures) -> str:
    parts = {part: {"% of CPU": share} for part, share in result["percent_of_cpu"].items()}
    return "\n".join(
        [
            f"cost: {result['events']:,} events from Kafka, and {result['samples']:,} samples of the stack",
            *grid("metering", parts),
            *grid("one idle pipeline", result["idle"]),
            *verdict(result),
        ]
    )

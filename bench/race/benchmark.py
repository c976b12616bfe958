"""meltrun against Flink, Spark and Kafka Connect: the same messages, broker, store, catalog and commit interval."""

import json
import sys
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from bench.measure import measure, say
from bench.race.workloads import CONTENDERS, WORKLOADS
from bench.report import Figures, grid, judge, verdict

RESULTS, PLOT = Path("build/peers.json"), Path("build/peers.svg")


def summary(heat: Figures) -> Figures:
    writing, querying = heat["writing"], heat["querying"]
    gib = writing["bytes"] / 2**30
    return {
        "records/CPU s": writing["records"] / writing["cpu_seconds"],
        "peak MiB": writing["peak_mib"],
        "loading MiB": writing["loading_mib"],
        "commits": writing["commits"],
        "broker/GiB": sum(writing["broker_requests"].values()) / gib,
        "store/GiB": sum(writing["store_requests"].values()) / gib,
        "p50 s": writing["delay_seconds"]["p50"],
        "p99 s": writing["delay_seconds"]["p99"],
        "Spark query s": querying["spark"]["seconds"],
        "our query s": querying["meltrun"]["seconds"],
        "optimize CPU s": heat["optimizing"]["cpu_seconds"],
        "$/billion": sum(heat["usd_per_billion"].values()),
    }


def ratios(workloads: Figures) -> dict[str, tuple[float, float]]:
    """Against the peer that upserts most in a CPU second."""
    found: dict[str, tuple[float, float]] = {}
    for name, workload in workloads.items():
        peers = {contender: heat["summary"] for contender, heat in workload["heats"].items()}
        ours = peers.pop("meltrun", None)
        if workload["upsert"] and ours and peers:
            fastest, theirs = max(peers.items(), key=lambda peer: peer[1]["records/CPU s"])
            found[f"{name}: CPU / {fastest}'s"] = theirs["records/CPU s"] / ours["records/CPU s"], 0.1
            found[f"{name}: memory / {fastest}'s"] = ours["peak MiB"] / theirs["peak MiB"], 0.1
            found[f"{name}: store requests / {fastest}'s"] = ours["store/GiB"] / theirs["store/GiB"], 1
    return found


def run(
    folder: Path,
    quick: bool,
    rate: int | None = None,
    duration: int | None = None,
    workload: list[str] | None = None,
    contender: list[str] | None = None,
) -> Figures:
    # These load large libraries, which the other benchmarks must not have in their process.
    from bench.race import contenders, heat, referee, stream, track

    result: Figures = {"versions": contenders.versions(), "prices": heat.prices(), "workloads": {}}
    with track.start_servers(folder) as servers, closing(referee.Referee(folder)) as spark:
        for name in workload or WORKLOADS:
            own = WORKLOADS[name].sized(quick, rate, duration)
            if not (starters := [one for one in own.contenders if one in (contender or CONTENDERS)]):
                continue
            say(f"{name}: generating {own.phases[-1].stop:,} events")
            events = stream.Stream(own)
            heats: Figures = {}
            result["workloads"][name] = asdict(own) | {"heats": heats}
            for starter in starters:
                say(f"{name}: {starter}")
                figures = heat.run(starter, track.Track(servers, folder, own), events, spark, result["prices"])
                heats[starter] = figures | {"summary": summary(figures)}
                RESULTS.write_text(json.dumps(result, indent=2))
    if found := ratios(result["workloads"]):
        result |= judge(found, quick)
    RESULTS.write_text(json.dumps(result, indent=2))
    if result["workloads"]:
        measure(sys.executable, "-m", "bench.race.plot", RESULTS, PLOT)
    return result


def describe(result: Figures) -> str:
    lines = [f"peers: all tables have the right rows; more is in {RESULTS} and {PLOT}"]
    for name, workload in result["workloads"].items():
        rows = {contender: heat["summary"] for contender, heat in workload["heats"].items()}
        names = [*next(iter(rows.values()))]
        titles = [f"{name}: {workload['rate']:,} a second for {workload['measured_s']} s", ""]
        for title, part in zip(titles, (names[:6], names[6:]), strict=True):
            lines += grid(title, {contender: {n: row[n] for n in part} for contender, row in rows.items()})
    return "\n".join(lines + (verdict(result) if "targets" in result else []))

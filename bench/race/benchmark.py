"""meltrun against Flink, Spark and Kafka Connect: the same messages, broker, store, catalog and commit interval.

On some workloads meltrun also runs with its defaults, under which it commits rarely and is read live.
"""

import json
import sys
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from bench.dollars import monthly_bill, prices
from bench.measure import measure, say
from bench.race.workloads import CONTENDERS, DEFAULT_FRESHNESS_S, DEFAULTS, OURS, WORKLOADS
from bench.report import Figures, grid, judge, verdict

RESULTS, PLOT = Path("build/peers.json"), Path("build/peers.svg")


def summary(heat: Figures) -> Figures:
    writing = heat["writing"]
    gib = writing["bytes"] / 2**30
    figures = {
        "records/CPU s": writing["records"] / writing["cpu_seconds"],
        "peak MiB": writing["peak_mib"],
        "loading MiB": writing["loading_mib"],
        "commits": writing["commits"],
        "broker/GiB": sum(writing["broker_requests"].values()) / gib,
        "store/GiB": sum(writing["store_requests"].values()) / gib,
        "p50 s": writing["delay_seconds"]["p50"],
        "p99 s": writing["delay_seconds"]["p99"],
        "$/billion": sum(heat["usd_per_billion"].values()),
    }
    if "querying" in heat:
        figures["Spark query s"] = heat["querying"]["spark"]["seconds"]
        figures["our query s"] = heat["querying"]["meltrun"]["seconds"]
        figures["optimize CPU s"] = heat["optimizing"]["cpu_seconds"]
    return figures


def ratios_of_defaults(name: str, workload: Figures, ours: Figures, peers: Figures) -> dict[str, tuple[float, float]]:
    """Against the cheapest peer and the freshest. A bill counts only if it has all the commits that were due."""
    due = workload["table_count"] * (workload["measured_s"] // DEFAULT_FRESHNESS_S)
    found: dict[str, tuple[float, float]] = {
        f"{name}, defaults: commits due / made": (due / max(ours["commits"], 1), 1)
    }
    limits = {"$/billion": 1 / workload["saving_target"], "p50 s": 0.2, "p99 s": 0.2} if peers else {}
    for figure, limit in limits.items():
        least, best = min((own[figure], peer) for peer, own in peers.items())
        found[f"{name}, defaults: {figure} / {best}'s"] = ours[figure] / least, limit
    return found


def ratios(workloads: Figures) -> dict[str, tuple[float, float]]:
    """Against the peer that upserts most in a CPU second."""
    found: dict[str, tuple[float, float]] = {}
    for name, workload in workloads.items():
        summaries = {contender: heat["summary"] for contender, heat in workload["heats"].items()}
        peers = {contender: own for contender, own in summaries.items() if contender not in OURS}
        ours = summaries.get("meltrun")
        if workload["upsert"] and ours and peers:
            fastest, theirs = max(peers.items(), key=lambda peer: peer[1]["records/CPU s"])
            found[f"{name}: CPU / {fastest}'s"] = theirs["records/CPU s"] / ours["records/CPU s"], 0.1
            found[f"{name}: memory / {fastest}'s"] = ours["peak MiB"] / theirs["peak MiB"], 0.1
            found[f"{name}: store requests / {fastest}'s"] = ours["store/GiB"] / theirs["store/GiB"], 1
        if DEFAULTS in summaries:
            found |= ratios_of_defaults(name, workload, summaries[DEFAULTS], peers)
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

    result: Figures = {"versions": contenders.versions(), "prices": prices(), "workloads": {}}
    with track.start_servers(folder) as servers, closing(referee.Referee(folder)) as spark:
        for name in workload or WORKLOADS:
            own = WORKLOADS[name].sized(quick, rate, duration)
            if not (starters := [one for one in own.contenders if one in (contender or CONTENDERS)]):
                continue
            say(f"{name}: generating {own.phases[-1].stop:,} events")
            events = stream.Stream(own, folder / f"{name}.arrow")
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


def describe_readers(writing: Figures, price: Figures) -> list[str]:
    """Says which readers of the row DEFAULTS get which freshness."""
    live, committed = writing["delay_seconds"]["p99"], writing["commit_delay_seconds"]["p99"]
    writer, reader = (monthly_bill(usage, price)["total"] for usage in (writing, writing["reader"]))
    return [
        f"\n  The p50 and p99 of {DEFAULTS} are for live readers only. The other rows' are for any Iceberg reader.",
        f"    meltrun's own sql and scan, which read live: p99 {live:.2f} s",
        "    engines that load the table from meltrun's REST catalog: 10 s, for more commits than are charged here",
        f"    any other reader: up to {DEFAULT_FRESHNESS_S} s; here p99 {committed:.0f} s",
        f"    Writing costs ${writer:.2f} a month. One query a second costs ${reader:.2f}, which is in no row.",
    ]


def describe(result: Figures) -> str:
    lines = [f"peers: all tables have the right rows; more is in {RESULTS} and {PLOT}"]
    for name, workload in result["workloads"].items():
        rows = {contender: heat["summary"] for contender, heat in workload["heats"].items()}
        names = [*next(iter(rows.values()))]
        titles = [f"{name}: {workload['rate']:,} a second for {workload['measured_s']} s", ""]
        for title, part in zip(titles, (names[:6], names[6:]), strict=True):
            lines += grid(title, {contender: {n: row[n] for n in part} for contender, row in rows.items()})
        if DEFAULTS in rows:
            lines += describe_readers(workload["heats"][DEFAULTS]["writing"], result["prices"])
    return "\n".join(lines + (verdict(result) if "targets" in result else []))

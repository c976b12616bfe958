"""How stale answers are with --live 100ms, from PostgreSQL and from Kafka."""

import time

import brokers
from bench.ch.shell import open_shell
from bench.live.deployment import Deployment, Servers, deploy
from bench.live.sources import PROBE, Probe, Shop, kafka_probe, postgres_probe
from bench.measure import BINARIES, say
from bench.report import Figures

LIVE = "--live=100ms"
QUERY_PERIOD_S = 0.1
WARM_UP_S = 2


def observe(deployment: Deployment, probe: Probe, tables: list[str], seconds: int) -> Figures:
    with open_shell(BINARIES / "meltrun", environment=deployment.meltrun.environment) as shell:
        with probe.queried(shell, QUERY_PERIOD_S, tables):
            time.sleep(WARM_UP_S)
        shell.notices.clear()
        with probe.queried(shell, QUERY_PERIOD_S, tables) as staleness:
            time.sleep(seconds)
    deployment.require_running()
    return staleness | {"notices": len(shell.notices)}


def from_postgres(shared: Servers, table_count: int, seconds: int) -> Figures:
    shop = Shop(shared, table_count, 10_000)
    with deploy(shared) as deployment, postgres_probe(shop.url) as probe, shop.load():
        deployment.mirror(shop.url, table_count + 1, LIVE)
        return observe(deployment, probe, shop.busy, seconds)


def from_kafka(shared: Servers, seconds: int) -> Figures:
    (shared.folder / "kafka").mkdir()
    with brokers.kafka(shared.folder / "kafka") as kafka, deploy(shared) as deployment, kafka_probe(kafka) as probe:
        deployment.follow(kafka.url(PROBE), PROBE, "--key=id", LIVE)
        deployment.wait_until(deployment.locations)
        return observe(deployment, probe, [], seconds)


def run(shared: Servers, quick: bool) -> Figures:
    table_count, seconds = (5, 3) if quick else (50, 30)
    say(f"querying for {seconds} s on each source")
    sources = {"PostgreSQL": from_postgres(shared, table_count, seconds), "Kafka": from_kafka(shared, seconds)}
    return {
        "grids": {"staleness with --live 100ms, s": sources},
        "ratios": {f"p99 at --live 100ms from {name}, s": (own["p99"], 0.25) for name, own in sources.items()},
    }

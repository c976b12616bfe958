"""How stale the mirror is under its load, with and without clients that keep the SQL port busy."""

import itertools
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from bench.ch.queries import QUERIES
from bench.ch.shell import Shell
from bench.live.sources import Probe
from bench.report import Figures
from bench.serve.service import Service, connect

CLIENTS = 20
QUERY_PERIOD_S = 0.1
ALONE, CROWDED = "with no client", f"with {CLIENTS} clients"


def observe(service: Service, shell: Shell, probe: Probe, clients: int, seconds: float) -> Figures:
    """The shell reads the probe from the pipeline itself, so it does not queue behind the clients."""
    stop, answered = threading.Event(), []

    def keep_asking(first: int) -> None:
        with connect(service.url) as client:
            for query in itertools.islice(itertools.cycle(QUERIES.values()), first, None):
                if stop.is_set():
                    return
                client.execute(query)
                answered.append(query)

    with ThreadPoolExecutor(CLIENTS) as pool:
        asking = pool.map(keep_asking, range(clients))
        try:
            with probe.queried(shell, QUERY_PERIOD_S, []) as staleness:
                time.sleep(seconds)
                answers = len(answered)
        finally:
            stop.set()
        list(asking)  # Raises a client's failure.
    return {"p50": staleness["p50"], "p99": staleness["p99"], "answers a s": answers / seconds}


def run(service: Service, shell: Shell, probe: Probe, rounds: int, seconds: float) -> Figures:
    """The medians of the rounds."""
    windows: dict[str, list[Figures]] = {ALONE: [], CROWDED: []}
    for _ in range(rounds):
        for name, clients in {ALONE: 0, CROWDED: CLIENTS}.items():
            windows[name].append(observe(service, shell, probe, clients, seconds))
    return {name: {key: statistics.median(one[key] for one in own) for key in own[0]} for name, own in windows.items()}

"""A long-lived `meltrun sql` that reads beside a writer: how stale its answers are, and what it uses itself."""

import random
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.ch.shell import Shell, open_shell
from bench.measure import take_peak_mib_below
from bench.report import Figures
from proxy import Proxy  # type: ignore[import-not-found]


@dataclass(frozen=True)
class Reader:
    """It reaches the store through a proxy, so that its requests can be taken out of the store's own counts."""

    shell: Shell
    proxy: Any

    def store_requests(self) -> Counter[str]:
        """So far, under the names that servers.requests_seen_by gives them."""
        kinds = {"GET": "get_requests", "HEAD": "headobject"}
        return Counter(
            "list_requests" if "list-type=" in request.path else kinds[request.method]
            for request in self.proxy.requests[:]
        )

    @contextmanager
    def metered(self) -> Iterator[Figures]:
        """The reader's usage, which is filled in at the end."""
        usage: Figures = {}
        start, cpu_seconds, requests = time.monotonic(), self.shell.cpu_seconds(), self.store_requests()
        yield usage
        usage |= {
            "seconds": time.monotonic() - start,
            "cpu_seconds": self.shell.cpu_seconds() - cpu_seconds,
            "peak_mib": take_peak_mib_below([self.shell.process_id]),
            "store_requests": dict(self.store_requests() - requests),
            "notices": [*self.shell.notices],
        }


@contextmanager
def open_reader(command: list[str | Path], environment: dict[str, str], timeout_s: float) -> Iterator[Reader]:
    """`environment` is the writer's, so that both have one cache folder."""
    with Proxy(environment["AWS_ENDPOINT_URL"]) as proxy:
        proxied = environment | {"AWS_ENDPOINT_URL": proxy.url}
        with open_shell(*command, environment=proxied, timeout_s=timeout_s) as shell:
            yield Reader(shell, proxy)


def query_turns(period_s: float, stop: threading.Event) -> Iterator[int]:
    """Yields at a random moment of each period. Even steps could meet a writer's timer always in the same phase."""
    start, turn, rng = time.monotonic(), 0, random.Random(1)
    while not stop.wait(max(0, start + (turn + rng.random()) * period_s - time.monotonic())):
        yield turn
        turn += 1


def staleness(asked_at: float, answered_at: float, oldest_missing_at: float) -> float:
    """The age of the oldest change that an answer lacks when it arrives, or the query's duration if it lacks none.

    `oldest_missing_at` is when the source got the first change that is not in the answer, or infinity if it never did.
    """
    return answered_at - (oldest_missing_at if oldest_missing_at < answered_at else asked_at)

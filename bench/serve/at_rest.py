"""A service whose source does not change: its requests for a repeated query, and its memory when idle."""

import time
from pathlib import Path
from unittest.mock import patch

from bench.ch.queries import QUERIES
from bench.live.deployment import Deployment
from bench.report import Figures
from bench.serve.service import connect, open_service
from proxy import Proxy  # type: ignore[import-not-found]

SETTLE_S = 15  # For the pipeline and the optimizer to do what they begin some seconds after the start.


def run(deployment: Deployment, source_url: str, empty_cache: Path) -> tuple[Figures, Figures]:
    """Returns the requests of two passes over the 22 queries, and the resident memory before and after them."""
    environment = deployment.meltrun.environment
    requests = {}
    with (
        Proxy(environment["AWS_ENDPOINT_URL"]) as proxy,
        patch.dict(environment, AWS_ENDPOINT_URL=proxy.url, MELTRUN_CACHE_DIR=str(empty_cache)),
        open_service(deployment, source_url, "--sql-idle-time=2s") as service,
    ):
        time.sleep(SETTLE_S)
        memory = {"before any query": {"MiB": service.resident_mib()}}
        with connect(service.url) as client:
            for name in ("the first time", "repeated"):
                known = len(proxy.requests)
                for query in QUERIES.values():
                    client.execute(query)
                paths = [request.path for request in proxy.requests[known:]]
                requests[name] = {"for data": sum("/data/" in path for path in paths), "all": len(paths)}
        deployment.wait_until(lambda: service.processes() == [service.process_id], timeout_s=60)
        memory["after the workers have gone"] = {"MiB": service.resident_mib()}
    if requests["the first time"]["for data"] == 0:
        raise AssertionError("the proxy saw no request for data, although the cache was empty")
    return requests, memory

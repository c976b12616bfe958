"""The servers that all runs share, and the part of them that one run has to itself."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import brokers
import servers
from bench.race.workloads import PARTITIONS, Workload
from harness import Meltrun

TABLE_PROPERTIES = {"write.parquet.compression-codec": "zstd", "write.parquet.compression-level": "1"}
FORMAT_VERSION = "3"
LOG_REQUESTS = "-Dorg.slf4j.simpleLogger.log.kafka.request.logger=debug"
OTHER_CLIENTS = (b"rdkafka", b"broker-")  # The benchmark's producer and admin client, and the broker itself.


@dataclass(frozen=True)
class Servers:
    kafka: Any
    store: Any
    database_url: str


@contextmanager
def start_servers(folder: Path) -> Iterator[Servers]:
    for name in ("kafka", "minio", "postgres"):
        (folder / name).mkdir()
    with (
        brokers.kafka(folder / "kafka", LOG_REQUESTS) as kafka,
        servers.minio(folder / "minio") as store,
        servers.postgres(folder / "postgres") as postgres,
    ):
        yield Servers(kafka, store, postgres.new_database())


class Track:
    """A bucket, a catalog and a topic, all called `name`."""

    def __init__(self, shared: Servers, folder: Path, workload: Workload) -> None:
        self.kafka, self.store, self.database_url = shared.kafka, shared.store, shared.database_url
        self.workload = workload
        self.name: str = self.store.new_bucket()
        self.kafka.new_topic(PARTITIONS, self.name)
        self.folder = folder / self.name
        self.folder.mkdir()
        self.own_gets = 0

    @property
    def catalog_properties(self) -> dict[str, str]:
        database = urlsplit(self.database_url)
        return {
            "catalog-impl": "org.apache.iceberg.jdbc.JdbcCatalog",
            "uri": f"jdbc:postgresql://{database.hostname}:{database.port}{database.path}",
            "jdbc.user": str(database.username),
            "jdbc.password": str(database.password),
            "warehouse": f"s3://{self.name}",
            **self.store.properties,
        }

    @property
    def environment(self) -> dict[str, str]:
        """Of meltrun."""
        meltrun = Meltrun(self.folder)
        meltrun.use(self.database_url, self.store, MELTRUN_WAREHOUSE=f"s3://{self.name}")
        return dict(meltrun.environment)

    def read(self, location: str) -> bytes:
        """Not counted among the requests."""
        self.own_gets += 1
        key = urlsplit(location).path.lstrip("/")
        return bytes(self.store.client.get_object(Bucket=self.name, Key=key)["Body"].read())

    def store_requests(self) -> Counter[str]:
        """So far, by kind."""
        return Counter(servers.requests_seen_by(self.store, self.name)) - Counter(get_requests=self.own_gets)

    def broker_log_bytes(self) -> int:
        return int((self.kafka.folder / "log").stat().st_size)

    def broker_requests(self, since_byte: int) -> Counter[str]:
        """Those of the contender, by kind, as the broker logs them."""
        header = re.compile(rb'"clientId":"([^"]*)".*?"requestApiKeyName":"(\w+)"')
        with (self.kafka.folder / "log").open("rb") as log:
            log.seek(since_byte)
            found = (header.search(line) for line in log if b'"listener":"PLAINTEXT"' in line)
            return Counter(one[2].decode() for one in found if one and not one[1].startswith(OTHER_CLIENTS))

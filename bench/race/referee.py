"""One warm Spark session for all runs. It creates the peers' tables, checks and queries all, and optimizes theirs."""

import json
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

import servers
from bench.measure import cpu_seconds_below, jit_seconds_below
from bench.peers import Rows
from bench.race.contenders import NO_METADATA, spark_catalog, spark_settings
from bench.race.stream import row_text
from bench.race.track import FORMAT_VERSION, TABLE_PROPERTIES, Track
from bench.race.workloads import NAMESPACE
from bench.report import Figures

TYPES = {"BIGINT": "long", "VARCHAR": "string", "DOUBLE": "double", "BOOLEAN": "boolean"}


class Referee:
    def __init__(self, folder: Path) -> None:
        os.environ.update(NO_METADATA, SPARK_LOCAL_IP=servers.HOST)
        settings: Figures = spark_settings("6g") | dict.fromkeys(
            ("spark.local.dir", "spark.sql.warehouse.dir"), str(folder)
        )
        self.session = SparkSession.builder.config(map=settings).getOrCreate()
        jvm: Any = self.session._jvm
        self.iceberg = jvm.org.apache.iceberg
        self.process = int(jvm.java.lang.ProcessHandle.current().pid())
        self.has_rewritten = False

    def close(self) -> None:
        self.session.stop()

    def sql(self, statement: str) -> Rows:
        return [*map(list, self.session.sql(statement).collect())]

    def attach(self, track: Track) -> None:
        """This also creates the catalog's own tables."""
        for name, value in spark_catalog(track).items():
            self.session.conf.set(name, value)
        self.sql(f"CREATE NAMESPACE {track.name}.{NAMESPACE}")

    def create_tables(self, track: Track) -> None:
        """Through the Java library, as Spark's SQL would take a second commit to give a table its key."""
        workload, iceberg = track.workload, self.iceberg
        fields = [
            {"id": number, "name": name, "type": TYPES[kind], "required": workload.upsert and name == "id"}
            for number, (name, kind) in enumerate(workload.columns.items(), 1)
        ]
        keys = [field["id"] for field in fields if field["required"]]
        schema = iceberg.SchemaParser.fromJson(
            json.dumps({"type": "struct", "fields": fields, "identifier-field-ids": keys})
        )
        properties = TABLE_PROPERTIES | {"format-version": FORMAT_VERSION, "write.merge.mode": "merge-on-read"}
        catalog = iceberg.spark.Spark3Util.loadIcebergCatalog(self.session._jsparkSession, track.name)
        for table in workload.tables:
            name = iceberg.catalog.TableIdentifier.parse(f"{NAMESPACE}.{table}")
            catalog.createTable(name, schema, iceberg.PartitionSpec.unpartitioned(), properties)

    @contextmanager
    def charged(self) -> Iterator[Figures]:
        """The figures are filled in at the end."""

        def now() -> Figures:
            cpu_seconds = cpu_seconds_below([self.process])["all"] - jit_seconds_below([self.process])
            return {"cpu_seconds": cpu_seconds, "seconds": time.monotonic()}

        start = now()
        cost: Figures = {}
        yield cost
        cost |= {name: value - start[name] for name, value in now().items()}

    def digest(self, track: Track) -> list[int]:
        """As digest_query gives it for all tables."""
        digest = f"count(*), sum(CAST(conv(substr(md5({row_text(track.workload)}), 1, 8), 16, 10) AS BIGINT))"

        def of_table(table: str) -> list[int]:
            rows = f"SELECT '{table}' AS table_name, * FROM {track.name}.{NAMESPACE}.{table}"
            return [part or 0 for part in self.sql(f"SELECT {digest} FROM ({rows})")[0]]

        with ThreadPoolExecutor(4) as pool:
            return [*map(sum, zip(*pool.map(of_table, track.workload.tables), strict=True))]

    def rewrite(self, track: Track, table: str) -> None:
        options = "map('rewrite-all', 'true')"
        call = f"CALL {track.name}.system.rewrite_data_files(table => '{NAMESPACE}.{table}', options => {options})"
        if self.sql(call)[0][0] == 0:
            raise AssertionError(f"Spark rewrote no file of {table}")

    def warm_up_rewriting(self, track: Track, table: str) -> None:
        """Once for the session. The table is left as it was."""
        if not self.has_rewritten:
            ((snapshot,),) = self.sql(f"SELECT snapshot_id FROM {track.name}.{NAMESPACE}.{table}.refs")
            self.rewrite(track, table)
            self.sql(f"CALL {track.name}.system.set_current_snapshot('{NAMESPACE}.{table}', {snapshot})")
            self.has_rewritten = True

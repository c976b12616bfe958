"""spark-submit spark_job.py JSON: Structured Streaming from the topic into the tables."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from pyspark.sql import DataFrame, SparkSession


def merge(changes: DataFrame, namespace: str, table: str) -> None:
    changes.select("after.*").createOrReplaceTempView(table)
    changes.sparkSession.sql(
        f"MERGE INTO {namespace}.{table} t USING {table} s ON t.id = s.id "
        "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
    )


def upsert(batch: DataFrame, namespace: str, tables: list[str]) -> None:
    """MERGE takes at most one change for each row."""
    key = "after.id" if len(tables) == 1 else "source.table, after.id"
    age = f"row_number() OVER (PARTITION BY {key} ORDER BY offset DESC) AS age"
    last = batch.selectExpr("*", age).where("age = 1")
    if len(tables) == 1:
        merge(last, namespace, tables[0])
        return
    # In order of the table, so that each merge skips most of the cache.
    last = last.selectExpr("source.table AS name", "after").sortWithinPartitions("name").persist()
    names = [row.name for row in last.select("name").distinct().collect()]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(lambda name: merge(last.where(last["name"] == name), namespace, name), names))
    last.unpersist()


def main(job: Any) -> None:
    namespace, tables = job["namespace"], job["tables"]
    members = f"after STRUCT<{job['row_type']}>" + (", source STRUCT<table STRING>" if len(tables) > 1 else "")
    source = {"startingOffsets": "earliest", "kafka.max.poll.records": "5000", **job["source"]}
    messages = SparkSession.builder.getOrCreate().readStream.format("kafka").options(**source).load()
    # Through a generator, or the optimizer may parse a message once for each use.
    events = messages.selectExpr("offset", f"inline(array(from_json(CAST(value AS STRING), '{members}')))")
    writer = (events if job["upsert"] else events.select("after.*")).writeStream
    writer = writer.trigger(processingTime=f"{job['interval_s']} seconds").option("checkpointLocation", "checkpoints")
    if job["upsert"]:
        query = writer.foreachBatch(lambda batch, _: upsert(batch, namespace, tables)).start()
    else:
        query = writer.format("iceberg").outputMode("append").toTable(f"{namespace}.{tables[0]}")
    query.awaitTermination()


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))

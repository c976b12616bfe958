"""A workload's messages, which are Debezium's events as in bench/events.py, and the rows that they must leave."""

import time
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow.compute
import pyarrow.ipc

from bench.events import COUNTRIES, START_US, STATUSES, WORDS
from bench.measure import TIMEOUT_S
from bench.race.workloads import PARTITIONS, Workload

CLOCK = "updated_at"  # The column that tells which event a row is from.
TICK_S = 0.01
BATCH_EVENTS = 5000
SCATTER = 2_654_435_761  # A prime, so that the hot keys are not neighbours.


def event_numbers(clock: Any) -> Any:
    return (clock - START_US) // 1000


def row_text(workload: Workload) -> str:
    """An expression that gives the same in DuckDB and Spark, which would print doubles differently."""
    values = [f"CAST(round({n} * 100) AS BIGINT)" if kind == "DOUBLE" else n for n, kind in workload.columns.items()]
    return f"concat_ws('|', table_name, {', '.join(f'CAST({value} AS STRING)' for value in values)})"


def digest_query(workload: Workload, rows: str) -> str:
    """The count and a checksum of the rows that a FROM clause gives, in DuckDB's SQL."""
    return f"SELECT count(*) AS n, sum(('0x' || md5({row_text(workload)})[:8])::BIGINT)::BIGINT AS checksum FROM {rows}"


def below(limit: int, salt: str) -> str:
    return f"(hash(xor(noise, hash('{salt}'))) % {limit})::BIGINT"


def choice(values: list[str], salt: str) -> str:
    return f"{values}[1 + {below(len(values), salt)}]"


def changes(workload: Workload) -> str:
    """A query. After the first row of each key, a tenth of the changes insert a new one."""
    keys = workload.keys
    updated = below(keys, "key")
    if workload.skewed:  # Zipf's law: the nth most frequent key has a share in proportion to 1 / n.
        updated = f"floor(pow({keys}, {below(10**9, 'key')} / 1e9))::BIGINT * {SCATTER} % {keys}"
    is_load = f"number < {keys}" if workload.upsert else "true"
    words = ", ".join(choice(WORDS, f"word{n}") for n in range(4))
    values = {
        "id": "md5(key::VARCHAR)::UUID::VARCHAR" if workload.string_keys else "key",
        "customer_id": below(1_000_000, "customer"),
        "status": choice(STATUSES, "status"),
        "country": choice(COUNTRIES, "country"),
        "quantity": f"1 + {below(20, 'quantity')}",
        "is_gift": f"{below(10, 'gift')} = 0",
        "note": f"concat_ws(' ', {words}, printf('%012x', {below(2**48, 'note')}))",
        "created_at": f"{START_US} + key * 2000",
        CLOCK: f"{START_US} + number * 1000 + {below(1000, 'clock')}",
    }
    for name, kind in workload.columns.items():
        by_type = {
            "BIGINT": below(100_000, name),
            "VARCHAR": choice(WORDS, name),
            "DOUBLE": f"(100 + {below(49_900, name)}) / 100",
        }
        if name not in values:
            values[name] = by_type[kind]
    columns = ", ".join(f"{value} AS {name}" for name, value in values.items())
    return f"""
        SELECT number, op, key, key % {PARTITIONS} AS part,
               key // {PARTITIONS} % {workload.table_count} AS table_number, 'orders' || table_number AS table_name,
               {columns}
        FROM (
            SELECT number, hash(number) AS noise, if({is_load} OR (number - {keys}) % 10 = 0, 'c', 'u') AS op,
                   CASE WHEN {is_load} THEN number WHEN op = 'c' THEN {keys} + (number - {keys}) // 10
                        ELSE {updated} END AS key
            FROM range({workload.phases[-1].stop}) numbers(number))"""


def envelope(workload: Workload) -> str:
    row = ", ".join(f"{name}: {name}" for name in workload.columns)
    lsn = "(24000000 + number * 136)"
    return f"""to_json({{
        before: NULL, after: {{{row}}},
        source: {{version: '3.0.8.Final', connector: 'postgresql', name: 'shop', ts_ms: {CLOCK} // 1000,
                  snapshot: 'false', db: 'shop', sequence: format('["{{}}","{{}}"]', {lsn} - 136, {lsn}),
                  schema: 'public', 'table': table_name, txId: 700 + number, lsn: {lsn}, xmin: NULL}},
        transaction: NULL, op: op, ts_ms: {CLOCK} // 1000 + 3}})"""


class Stream:
    """A lane is the events of one table in one partition, which every contender must take in order.

    Ten minutes of messages are 10 GB, so they wait compressed in the file at `path`.
    """

    def __init__(self, workload: Workload, path: Path) -> None:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            database.execute("SET enable_progress_bar = false")
            database.execute(f"CREATE TABLE changes AS {changes(workload)}")
            key = "to_json({id: id})" if workload.upsert else "NULL"
            parts = f"{key}::VARCHAR AS key, {envelope(workload)}::VARCHAR AS value, part"
            batches = database.sql(f"SELECT {parts} FROM changes").to_arrow_reader(BATCH_EVENTS)
            lengths = []
            compressed = pyarrow.ipc.IpcWriteOptions(compression="zstd")
            with pyarrow.ipc.new_file(path, batches.schema, options=compressed) as file:
                for batch in batches:
                    file.write_batch(batch)
                    lengths.append(pyarrow.compute.binary_length(batch["value"]).to_numpy())
            self.lengths = np.concatenate(lengths)
            lanes = database.sql(f"SELECT table_number * {PARTITIONS} + part AS lane FROM changes")
            self.lanes: Any = lanes.fetchnumpy()["lane"]
            last = "SELECT max(number) FROM changes GROUP BY id"
            digest = database.sql(digest_query(workload, f"changes WHERE number IN ({last})"))
            self.digest = [*digest.fetchall()[0]]
        order = np.argsort(self.lanes, kind="stable")
        self.events_of = np.split(order, np.cumsum(np.bincount(self.lanes))[:-1])
        self.file = pyarrow.ipc.open_file(path)
        self.batch_number, self.batch = 0, self.file.get_batch(0)

    def bytes_in(self, events: range) -> int:
        return int(self.lengths[events.start : events.stop].sum())

    def messages(self, first: int, count: int) -> Any:
        """Returns fewer than `count` at the end of one of the file's batches."""
        number, offset = divmod(first, BATCH_EVENTS)
        if number != self.batch_number:
            self.batch_number, self.batch = number, self.file.get_batch(number)
        return self.batch.slice(offset, count)

    def produce(self, producer: Any, topic: str, events: range, rate: float) -> Any:
        """Gives the time at which each was sent."""
        sent, start, done = np.empty(len(events)), time.monotonic(), 0
        while done < len(events):
            due = int(min(len(events), (time.monotonic() - start) * rate))
            batch = self.messages(events.start + done, due - done)
            sent[done : done + len(batch)] = time.monotonic()
            for key, value, partition in zip(*batch.to_pydict().values(), strict=True):
                producer.produce(topic, value, key, partition)
            while len(producer) > 50_000:
                producer.poll(TICK_S)
            producer.poll(0)
            done += len(batch)
            if done > (time.monotonic() - start - TICK_S) * rate:
                time.sleep(TICK_S)
        if producer.flush(TIMEOUT_S) != 0:
            raise AssertionError("the broker did not take all events")
        return sent

"""What each release stored still opens. An archive in stored/ is never changed; a new format gets one more.

To make one: MELTRUN_STORE_AS=2 ./dev test stored
"""

import json
import os
import tarfile
from pathlib import Path

import pyarrow
import pytest
from confluent_kafka import TopicCollection

from harness import TABLE, TIMEOUT_S, lines
from peers import pyiceberg_catalog

FOLDER = Path(__file__).parent / "stored"
NEW = os.environ.get("MELTRUN_STORE_AS")
BUCKET = "stored"  # Iceberg's locations are absolute, and on S3 they are the same on every machine.
FILES = 40  # The positions of so many are too long for a snapshot's summary.
VECTOR_COMMITS = [range(12), [0, 4, 5, 8]]  # The second writes three vectors into one file.
CONFIG = """
version = 1
warehouse = "s3://stored/lake"

[[pipeline]]
name = "orders"
source = "s3://stored/orders"
table = "shop.orders"
key = ["id"]
schema = "at timestamptz millis"
commit_rows = 20

[[pipeline]]
name = "notes"
source = "s3://stored/notes"
table = "shop.notes"

[optimizer]
tables = []
"""


def order(n):
    return {"id": n % 30, "token": f"token {n}", "at": 1000 * n}


@pytest.fixture
def bucket(meltrun, minio):
    meltrun.use("sqlite:///catalog.db", minio)
    minio.client.create_bucket(Bucket=BUCKET)

    class Bucket:
        def put(self, key, content):
            minio.client.put_object(Bucket=BUCKET, Key=key, Body=content)

        def get(self, key):
            return minio.client.get_object(Bucket=BUCKET, Key=key)["Body"].read()

        def list(self):
            return [one["Key"] for one in minio.client.list_objects_v2(Bucket=BUCKET).get("Contents", [])]

    yield Bucket()
    for key in Bucket().list():
        minio.client.delete_object(Bucket=BUCKET, Key=key)
    minio.client.delete_bucket(Bucket=BUCKET)


def store(meltrun, bucket, archive):
    for n in range(FILES):
        bucket.put(f"orders/{n:02}.jsonl", lines([order(n)]))
    bucket.put("notes/all.csv", "n\n1\n2\n")
    meltrun.configure(CONFIG)
    meltrun.run("run", "--once")
    meltrun.run("index", "create", "shop.orders", "token")
    meltrun.run("optimize", "shop.orders", "--mode", "full")
    for keys in VECTOR_COMMITS:
        meltrun.ingest([{"n": n} for n in keys], "--key=n", "--partition-by=truncate(4, n)", table="shop.vectors")
    for key in bucket.list():
        path = meltrun.folder / "bucket" / key
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bucket.get(key))
    with tarfile.open(archive, "x:xz") as packed:
        for name in ("bucket", "catalog.db", "meltrun.toml"):
            packed.add(meltrun.folder / name, name)


def unpack(meltrun, bucket, name):
    with tarfile.open(FOLDER / f"{name}.tar.xz") as packed:
        packed.extractall(meltrun.folder, filter="data")
    for path in (meltrun.folder / "bucket").rglob("*.*"):
        bucket.put(str(path.relative_to(meltrun.folder / "bucket")), path.read_bytes())


def delete_files_of_positions(minio, bucket):
    """As the orphan cleaning of Trino and S3 Tables does. Only version 1 has such files."""
    keys = [key for key in bucket.list() if "/_meltrun/positions/" in key]
    assert keys
    for key in keys:
        minio.client.delete_object(Bucket=BUCKET, Key=key)


@pytest.mark.parametrize("name", sorted({path.name.split(".")[0] for path in FOLDER.glob("*")} | {NEW or "1"}))
def test_it_opens_and_goes_on(meltrun, bucket, name):
    if name == NEW:
        store(meltrun, bucket, FOLDER / f"{name}.tar.xz")
    unpack(meltrun, bucket, name)
    assert any("/_meltrun/positions/" in key for key in bucket.list()) == (name == "1")
    if name != "1":
        assert meltrun.numbers("shop.vectors") == list(range(12))

    assert [(one["mode"], one["rows_written"]) for one in meltrun.passes()] == [("full", 30)]
    stats = meltrun.run("scan", "shop.orders", "--where", "token = 'token 15x'", "--stats").stderr
    assert '"data_files_read":0' in stats
    query = "SELECT name, sum(records)::INT AS n FROM meltrun.ledger WHERE records > 0 GROUP BY 1 ORDER BY 1"
    assert meltrun.sql(query)[:2] == [{"name": "notes", "n": 2}, {"name": "orders", "n": FILES}]
    costs = meltrun.json("cost", "--from", "2020-01-01")["pipelines"]
    assert {one["name"] for one in costs if one["usd"] > 0} >= {"notes", "orders"}

    bucket.put("orders/00.jsonl", lines([order(0), order(45)]))
    bucket.put("notes/all.csv", "n\n1\n2\n3\n")
    assert [one["records"] for one in meltrun.json("run", "--once")["pipelines"]] == [1, 1]
    assert meltrun.numbers("shop.notes") == [1, 2, 3]
    rows = meltrun.sql('SELECT id, token, epoch_ms("at") AS "at" FROM shop.orders ORDER BY id')
    assert rows == [order(45 if n == 15 else n + 30 if n < 10 else n) for n in range(30)]


@pytest.mark.parametrize("command", ["run --once", "clean shop.orders", "table set shop.orders owner=ann"])
def test_positions_move_out_of_their_file(meltrun, minio, bucket, command):
    unpack(meltrun, bucket, "1")
    meltrun.run(*command.split())
    delete_files_of_positions(minio, bucket)
    bucket.put("orders/new.jsonl", lines([order(45)]))
    assert [one["records"] for one in meltrun.json("run", "--once")["pipelines"]] == [1, 0]


@pytest.mark.parametrize("way_on", ["pipeline drop orders", "table set shop.orders --unset meltrun.positions"])
def test_positions_whose_file_is_gone_stop_their_pipeline_until_it_is_told_to_start_over(
    meltrun, minio, bucket, way_on
):
    unpack(meltrun, bucket, "1")
    delete_files_of_positions(minio, bucket)
    rows = meltrun.rows()
    assert "--unset meltrun.positions" in meltrun.fail("run", "--once")
    meltrun.run("optimize", "shop.orders", "--sort", "id")
    meltrun.run("clean", "shop.orders", "--older-than=0s")
    assert "has been deleted" in meltrun.fail("run", "--once")
    meltrun.run(*way_on.split())
    assert [one["records"] for one in meltrun.json("run", "--once")["pipelines"]] == [FILES, 0]
    assert meltrun.rows() == rows


def test_a_configuration_of_a_later_version_is_refused(meltrun):
    meltrun.configure(CONFIG.replace("version = 1", "version = 2"))
    assert "line 2: this meltrun knows only version = 1" in meltrun.fail("run", status=2)


# A server's ids differ on every run, so these two write version 1 of the formats out, through another engine.
def plant(meltrun, rows, sources, properties=()):
    catalog = pyiceberg_catalog(meltrun)
    catalog.create_namespace_if_not_exists("shop")
    table = catalog.create_table_if_not_exists(TABLE, rows.schema)
    table.transaction().remove_properties(*table.properties).set_properties(dict(properties)).commit_transaction()
    table.overwrite(rows, snapshot_properties={"meltrun.positions": json.dumps({"version": 1, "sources": sources})})


def test_a_position_in_a_topic_goes_on(meltrun, kafka):
    topic = kafka.topic_of([{"n": n} for n in range(5)])
    cluster = kafka.admin.list_topics(timeout=TIMEOUT_S).cluster_id
    topic_id = kafka.admin.describe_topics(TopicCollection([topic]))[topic].result(TIMEOUT_S).topic_id
    position = {"topic": topic, "partition": 0, "offset": 3}
    (meltrun.folder / "warehouse").mkdir()
    plant(meltrun, pyarrow.table({"n": [-1]}), {f"kafka:{cluster}:{topic_id}:0": position})
    meltrun.run("ingest", kafka.url(topic), "--table", TABLE)
    assert meltrun.numbers() == [-1, 3, 4]


def test_a_position_in_a_slot_goes_on(meltrun, database):
    database.run("CREATE TABLE orders (n int); ALTER TABLE orders REPLICA IDENTITY FULL")
    database.mirror("--format-version=2")
    database.run("INSERT INTO orders VALUES (1)")
    (now,) = database.run("""SELECT system_identifier::text AS system, slot_name::text AS slot,
        pg_current_wal_lsn()::text AS lsn, (pg_current_wal_lsn() - '0/0')::int8 AS offset,
        pg_snapshot_xmax(pg_current_snapshot())::text::int8 AS xid, c.oid::int8, relfilenode::int8 AS file,
        a.xmin::text::int8 AS stamp, r.oid::int8 + p.xmin::text::int8 AS membership
        FROM pg_control_system(), pg_replication_slots, pg_class c, pg_attribute a,
        pg_publication p JOIN pg_publication_rel r ON prpubid = p.oid
        WHERE database = current_database() AND relname = 'orders' AND attrelid = c.oid AND attname = 'n'""")
    column = {"number": 1, "name": "n", "type": 23, "modifier": -1, "dimensions": 0, "parts": []}
    shape = {"version": 1, "database": database.name, "schema": "public", "name": "orders", "partitions": []}
    shape |= {"column_count": 1, "columns": [column | {"stamp": now["stamp"], "fills_old_rows": False}], "key": []}
    shape |= {"sends_changes": True} | {name: now[name] for name in ("oid", "file", "membership")}
    position = {name: now[name] for name in ("offset", "lsn", "xid")}
    rows = pyarrow.table({"n": pyarrow.array([-1], pyarrow.int32())})
    plant(meltrun, rows, {f"postgres:{now['system']}:{now['slot']}": position}, {"meltrun.postgres": json.dumps(shape)})
    database.run("INSERT INTO orders VALUES (2)")
    database.mirror()
    assert meltrun.numbers() == [-1, 2]

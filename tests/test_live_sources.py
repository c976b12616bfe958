"""Live reads of PostgreSQL and Kafka, and when a pipeline commits that has no need to for its readers."""

import os
import subprocess

import pytest

import servers
from changes import create, delete, update
from databases import BUMP, PIPELINE, SHOP, SUMS, Database
from harness import TABLE, TIMEOUT_S, eventually, lines, unordered
from peers import duckdb_rows, pyiceberg_rows
from table_changes import COPIED, STREAMED
from tails import (
    LAZY,
    STALE,
    UNOPTIMIZED,
    add,
    await_writer,
    commit,
    committed,
    follow,
    kill,
    live,
    mirror,
    numbered,
    pipeline,
    snapshots,
    synced,
)

MIRRORED = [
    ("unchanged large values", "position"),
    ("unchanged large values", "equality"),
    ("a large value from the same batch", "position"),
    ("changed keys", "position"),
    ("a key that comes back", "equality"),
    ("truncate", "position"),
    ("no key", "position"),
    ("one of equal rows", "position"),
    ("a row that comes and goes", "position"),
    ("an added column", "position"),
    ("an added column without a key", "position"),
    ("a dropped column", "position"),
    ("wider in place", "position"),
    ("a move between partitions", "position"),
    ("a default", "position"),
    ("swapped names", "position"),
]


@pytest.mark.parametrize(("case", "deletes"), MIRRORED)
def test_a_mirror_is_read_as_its_source_after_each_transaction(meltrun, database, case, deletes):
    table, transactions = (STREAMED | COPIED)[case]
    database.run(table)
    process = mirror(database, "--deletes", deletes, table="shop.t")
    before = snapshots(meltrun, "shop.t")
    for transaction in transactions:
        database.run(transaction)
        assert synced(meltrun, table="shop.t") == database.run("SELECT * FROM t"), transaction
    assert (snapshots(meltrun, "shop.t") == before) == (case in STREAMED)
    meltrun.stop(process)
    assert committed(meltrun, "shop.t") == database.run("SELECT * FROM t")


def test_a_mirror_shows_new_tables_and_no_open_transaction(meltrun, database):
    database.run(SHOP)
    process = mirror(database)
    database.run(BUMP)
    eventually(lambda: live(meltrun) == database.run("SELECT * FROM orders"))
    assert committed(meltrun) == [{"id": 1, "n": 1}, {"id": 2, "n": 2}]
    with database.connect() as connection:
        connection.cursor().execute("DELETE FROM orders WHERE id = 1")
        assert synced(meltrun) == [{"id": 1, "n": 2}, {"id": 2, "n": 3}]
        connection.commit()
    assert synced(meltrun) == [{"id": 2, "n": 3}]
    database.run("CREATE TABLE parts (id int PRIMARY KEY); INSERT INTO parts VALUES (2)")
    assert meltrun.json("sql", f"SELECT n FROM shop.parts JOIN {TABLE} USING (id)", "--sync") == [{"n": 3}]
    database.run(BUMP)
    rows = synced(meltrun)
    meltrun.stop(process)
    assert rows == pyiceberg_rows(meltrun) == [{"id": 2, "n": 4}]


def test_a_rewrite_under_the_tail_of_a_table_without_a_key(meltrun, database):
    database.run("CREATE TABLE orders (n int); ALTER TABLE orders REPLICA IDENTITY FULL")
    database.run("INSERT INTO orders VALUES (0), (1), (1), (2)")
    process = mirror(database)
    database.run("DELETE FROM orders WHERE n = 0; INSERT INTO orders VALUES (1), (3)")
    commit(meltrun)
    database.run("DELETE FROM orders WHERE ctid = (SELECT min(ctid) FROM orders WHERE n = 1)")
    database.run("UPDATE orders SET n = 4 WHERE n = 2")
    expected = [{"n": n} for n in (1, 1, 3, 4)]
    assert synced(meltrun) == expected
    meltrun.run("optimize", TABLE, "--mode", "full")
    assert live(meltrun) == expected != committed(meltrun)
    meltrun.stop(process)
    assert duckdb_rows(meltrun) == expected


def test_every_live_query_balances_under_pgbench_with_kills(meltrun, database):
    def balance(*options):
        (sums,) = meltrun.json("sql", SUMS, *options)
        assert len({*sums.values()}) == 1, sums
        return int(sums["history"])

    def has_shown(goal):
        assert process.poll() is None, meltrun.log()
        seen.add(balance())
        return len(seen) >= goal

    subprocess.run(["pgbench", "-iq", database.url], check=True, capture_output=True, timeout=TIMEOUT_S)
    load = subprocess.Popen(["pgbench", "-n", "-c3", "-R200", "-T600", database.url], stdout=subprocess.DEVNULL)
    meltrun.services.append(load)
    seen = set()
    # In some lives all that is new comes from tails, and in the others commits and rewrites race the queries.
    for freshness in ("1h", "200ms", "1h", "200ms"):
        options = ["--live=100ms", "--property=self-optimizing.min-plan-interval=100"]
        process = database.follow(*options, freshness=freshness)
        eventually(lambda: committed(meltrun, "shop.pgbench_branches"))
        goal = len(seen) + 8
        eventually(lambda goal=goal: has_shown(goal))
        kill(process)
        assert balance() == balance("--committed")
    load.terminate()
    load.wait(TIMEOUT_S)
    eventually(lambda: not database.run("SELECT 1 FROM pg_stat_activity WHERE application_name = 'pgbench'"))
    process = mirror(database, table="shop.pgbench_branches")
    assert balance("--sync") == database.value("SELECT sum(delta) FROM pgbench_history")
    meltrun.stop(process)
    database.check("pgbench_tellers", "pgbench_branches", "pgbench_history")


def consume(meltrun, kafka, topic, *options):
    command = ["ingest", kafka.url(topic), "--table", TABLE, "--name", topic, *LAZY, UNOPTIMIZED]
    return meltrun.serve(*command, "--kafka=heartbeat.interval.ms=200", *options)


def test_a_topic_is_read_before_its_offsets_are_committed(meltrun, kafka):
    topic = kafka.topic_of([create(id=n, n=n) for n in (1, 2, 3)])
    process = await_writer(meltrun, consume(meltrun, kafka, topic, "--key", "id"))
    before = snapshots(meltrun)
    kafka.produce(topic, [update(id=1, n=7), delete(id=2)])
    assert synced(meltrun) == [{"id": 1, "n": 7}, {"id": 3, "n": 3}]
    kafka.produce(topic, [None], key={"id": 3})
    eventually(lambda: live(meltrun) == [{"id": 1, "n": 7}])
    assert snapshots(meltrun) == before
    assert kafka.group_offsets(f"meltrun-{topic}", topic)[0] <= 3
    meltrun.stop(process)
    assert pyiceberg_rows(meltrun) == [{"id": 1, "n": 7}]


def test_a_seek_keeps_the_rows_that_readers_have_seen(meltrun, kafka):
    topic = kafka.topic_of(numbered(1))
    await_writer(meltrun, consume(meltrun, kafka, topic))
    kafka.produce(topic, numbered(1, 4))
    assert (synced(meltrun), committed(meltrun)) == (numbered(4), numbered(1))
    (move,) = meltrun.json("pipeline", "seek", topic, "--to", 3)["partitions"]
    assert (move["from"], move["to"], committed(meltrun)) == (4, 3, numbered(4))
    eventually(lambda: live(meltrun) == unordered([*numbered(4), {"n": 3}]))


def test_dropping_a_mirror_keeps_the_rows_that_readers_have_seen(meltrun, database):
    database.run(SHOP)
    process = mirror(database)
    database.run(BUMP)
    assert synced(meltrun) != committed(meltrun)
    meltrun.run("pipeline", "drop", PIPELINE, "--source", database.url)
    assert process.wait(TIMEOUT_S) == 0
    database.check("orders", "items")


def test_a_table_of_a_dropped_mirror_does_not_cost_another_its_tails(meltrun, database):
    database.run(SHOP)
    meltrun.run("ingest", database.url, "--table", "old.{table}")
    meltrun.run("pipeline", "drop", "old.{table}", "--source", database.url)
    mirror(database)
    database.run(BUMP)
    for tables in ("old.items o, shop.items s", "shop.items s, old.items o"):
        assert meltrun.json("sql", f"SELECT o.n AS old, s.n AS new FROM {tables}", "--sync") == [{"old": 1, "new": 2}]


def test_rows_that_wait_do_not_bring_a_dropped_pipeline_back(meltrun):
    process = follow(meltrun, numbered(1))
    add(meltrun, numbered(1, 2))
    assert synced(meltrun) == numbered(2)
    meltrun.run("pipeline", "drop", TABLE, "--cache-dir", "elsewhere")  # From there it cannot ask for a commit.
    assert process.wait(TIMEOUT_S) == 0
    assert (committed(meltrun), meltrun.json("pipeline", "status")) == (numbered(2), [])


def test_two_processes_on_one_topic_give_each_record_once(meltrun, kafka):
    def send(*bounds):
        kafka.send(topic, [{"value": {"n": n}, "partition": n % 4} for n in range(*bounds)])

    def has_all(count):
        rows = [row["n"] for row in live(meltrun)]
        assert len(rows) == len(set(rows))
        return len(rows) == count

    topic = kafka.new_topic(partitions=4)
    send(4)
    first = await_writer(meltrun, consume(meltrun, kafka, topic))
    send(4, 12)
    assert synced(meltrun) == numbered(12)
    second = consume(meltrun, kafka, topic)
    eventually(lambda: len(kafka.members(f"meltrun-{topic}")) == 2)
    eventually(lambda: has_all(12))
    before = snapshots(meltrun)
    send(12, 20)
    assert synced(meltrun) == numbered(20)
    assert snapshots(meltrun) == before

    meltrun.stop(first)
    send(20, 28)
    eventually(lambda: has_all(28))
    assert STALE not in meltrun.run("scan", TABLE).stderr
    assert meltrun.stop(second)["records"] > 0
    assert duckdb_rows(meltrun) == numbered(28)


@pytest.mark.parametrize(("store", "default"), [("disk", 10), ("s3", 300)])
def test_the_default_freshness_goes_by_the_store(request, meltrun, store, default):
    if store == "s3":
        minio = request.getfixturevalue("minio")
        meltrun.use("sqlite:///catalog.db", minio, MELTRUN_WAREHOUSE=f"s3://{minio.new_bucket()}")
    source = add(meltrun, numbered(1))
    meltrun.configure(pipeline(source, "t.default", freshness=None) + pipeline(source, "t.given", freshness="20s"))
    with meltrun.serving() as site:
        targets = {one["name"]: one["freshness_target_seconds"] for one in site.get("/api/pipelines")}
    assert targets == {"t.default": default, "t.given": 20}


def test_a_pipe_does_not_wait_five_minutes_on_an_object_store(meltrun, minio):
    meltrun.use("sqlite:///catalog.db", minio, MELTRUN_WAREHOUSE=f"s3://{minio.new_bucket()}")
    process = meltrun.serve("ingest", "-", "--table", TABLE, "--follow", stdin=subprocess.PIPE)
    for n in range(2):
        process.stdin.write(lines([{"n": n}]).encode())
        process.stdin.flush()
        eventually(lambda n=n: committed(meltrun) == numbered(n + 1))


def test_a_rotation_is_committed_at_once(meltrun):
    follow(meltrun, numbered(1), name="app.log")
    add(meltrun, numbered(1, 2), "app.log")
    assert (synced(meltrun), committed(meltrun)) == (numbered(2), numbered(1))
    os.rename(meltrun.folder / "app.log", meltrun.folder / "app.log.1")
    add(meltrun, numbered(2, 3), "app.log")
    eventually(lambda: {"n": 1} in committed(meltrun))
    assert synced(meltrun) == numbered(3)


def test_the_rows_of_a_deleted_file_do_not_wait(meltrun):
    add(meltrun, numbered(1), "in/a.jsonl")
    await_writer(meltrun, meltrun.serve("ingest", "in", "--table", TABLE, *LAZY))
    name = add(meltrun, numbered(1, 2), "in/b.jsonl")
    assert (synced(meltrun), committed(meltrun)) == (numbered(2), numbered(1))
    (meltrun.folder / name).unlink()
    eventually(lambda: committed(meltrun) == numbered(2))


@pytest.mark.parametrize("count", [2, 300])
def test_the_rows_of_a_deleted_object_do_not_wait(meltrun, minio, count):
    def put(n):
        minio.client.put_object(Bucket=bucket, Key=f"in/{n:03}.jsonl", Body=lines([{"n": n}]).encode())

    bucket = minio.new_bucket()
    meltrun.use("sqlite:///catalog.db", minio)
    put(0)
    await_writer(meltrun, meltrun.serve("ingest", f"s3://{bucket}/in/", "--table", TABLE, *LAZY))
    for n in range(1, count):
        put(n)
    assert (synced(meltrun), committed(meltrun)) == (numbered(count), numbered(1))
    minio.client.delete_object(Bucket=bucket, Key=f"in/{count // 2:03}.jsonl")
    eventually(lambda: committed(meltrun) == numbered(count))


def test_records_do_not_wait_until_their_topic_drops_them(meltrun, kafka):
    topic = kafka.new_topic(settings={"retention.ms": "10000"})
    process = consume(meltrun, kafka, topic)
    eventually(lambda: kafka.members(f"meltrun-{topic}"))
    for n in range(2):
        kafka.produce(topic, [{"n": n}])
        eventually(lambda n=n: process.poll() is not None or committed(meltrun) == numbered(n + 1))
    assert meltrun.stop(process)["records"] == 2


def test_changes_do_not_wait_until_the_server_gives_up_the_slot(meltrun, tmp_path_factory):
    with servers.postgres(tmp_path_factory.mktemp("bounded"), "--max_slot_wal_keep_size=64MB") as server:
        database = Database(meltrun, server.new_database())
        database.run(SHOP, "CREATE TABLE other (n int)")
        process = mirror(database, "--exclude=other")
        database.run(BUMP, *["INSERT INTO other VALUES (1)", "SELECT pg_switch_wal()"] * 4)
        eventually(lambda: committed(meltrun) == database.run("SELECT * FROM orders"))
        meltrun.stop(process)

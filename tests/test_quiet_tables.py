"""A table without changes is not written, and still holds back neither its source nor a restart."""

import pytest

from changes import create
from databases import PIPELINE, SHOP
from harness import TABLE, TIMEOUT_S, eventually
from tails import (
    NO_OPTIMIZER,
    add,
    await_writer,
    commit,
    committed,
    kill,
    mirror,
    numbered,
    of_table,
    pipeline,
    snapshots,
    synced,
)

QUIET = "shop.items"
BUSY_CHANGE = "UPDATE orders SET n = n + 1"
QUIET_CHANGE = "UPDATE items SET n = n + 1"


def written(meltrun):
    """All that a commit to the quiet table would change."""
    files = {*meltrun.folder.glob("warehouse/shop/items/metadata/*")}
    return meltrun.show(QUIET)["metadata_location"], snapshots(meltrun, QUIET), files


def move_past_the_quiet_table(database):
    database.run(BUSY_CHANGE)
    end = database.log_end()
    eventually(lambda: database.confirmed() >= end)


@pytest.fixture
def running(database):
    """A mirror whose slot has moved past the position that its quiet table has stored."""
    database.run(SHOP)
    process = mirror(database, freshness="100ms")
    move_past_the_quiet_table(database)
    return process


def test_the_slot_moves_on_while_a_table_is_not_written(meltrun, database):
    database.run(SHOP)
    process = mirror(database, freshness="100ms")
    before = written(meltrun)
    for _ in range(3):
        move_past_the_quiet_table(database)
    eventually(lambda: meltrun.json("pipeline", "status", "--source", database.url)[0]["slot"]["lag_bytes"] == 0)
    assert written(meltrun) == before
    assert meltrun.json("table", "list") == [QUIET, TABLE]
    assert meltrun.show("meltrun.pipelines")["metadata_location"]

    database.run(QUIET_CHANGE)
    database.await_equal(process, "orders", "items")
    assert len(snapshots(meltrun, QUIET)) == len(before[1]) + 1


def test_a_stop_moves_the_slot_and_leaves_the_quiet_table_alone(meltrun, database):
    database.run(SHOP)
    process = mirror(database)
    before = written(meltrun)
    database.run(BUSY_CHANGE)
    end = database.log_end()
    assert synced(meltrun) == database.run("SELECT * FROM orders")
    meltrun.stop(process)
    assert database.confirmed() >= end
    assert written(meltrun) == before


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_a_restart_neither_copies_again_nor_loses_a_change(meltrun, database, running, end):
    {"stop": meltrun.stop, "kill": kill}[end](running)
    before = snapshots(meltrun, QUIET)
    database.run(BUSY_CHANGE, "INSERT INTO items VALUES (2, 2)")
    process = mirror(database)
    database.run(QUIET_CHANGE)
    assert synced(meltrun, table=QUIET) == [{"id": 1, "n": 2}, {"id": 2, "n": 3}]
    assert snapshots(meltrun, QUIET) == before
    meltrun.stop(process)
    database.check("orders", "items")
    assert "copying" not in meltrun.log()


@pytest.mark.parametrize("place", ["source", "warehouse"])
def test_dropping_the_busy_table_does_not_strand_the_quiet_one(meltrun, database, running, place):
    meltrun.stop(running)
    database.run("DROP TABLE orders") if place == "source" else meltrun.run("table", "drop", TABLE, "--purge")
    for _ in range(2):
        assert "copying public.items" not in database.mirror()
        database.check("items")
        database.run(QUIET_CHANGE)


def test_a_table_that_is_rolled_back_is_no_longer_taken_for_quiet(meltrun, database, running):
    first = snapshots(meltrun, QUIET)[-1]
    database.run(QUIET_CHANGE)
    database.await_equal(running, "items")
    move_past_the_quiet_table(database)
    meltrun.stop(running)
    meltrun.run("table", "rollback", QUIET, "--to", first, "--force")
    meltrun.run("pipeline", "resume", PIPELINE)
    assert "has moved on" in meltrun.fail(*database.ingest)


def test_a_pipeline_with_a_quiet_table_can_be_dropped(meltrun, database, postgres, running):
    assert "Drop those pipelines first" in meltrun.fail("table", "drop", "meltrun.pipelines")
    meltrun.environment["PGPASSWORD"] = postgres.password
    meltrun.run("pipeline", "drop", PIPELINE)
    assert running.wait(TIMEOUT_S) == 0
    assert database.slots() == meltrun.json("pipeline", "status") == []
    assert meltrun.run("scan", QUIET).stderr == ""
    meltrun.run("table", "drop", "meltrun.pipelines")
    database.check("orders", "items")


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_a_topic_may_drop_the_records_that_a_quiet_table_had_no_use_for(meltrun, kafka, end):
    def send(kind, *bounds):
        kafka.produce(topic, numbered(*bounds), headers={"type": kind})

    topic = kafka.new_topic()
    send("items", 1)
    send("orders", 1)
    routes = [f'[[pipeline.route]]\ntable = "shop.{name}"\nheaders.type = "{name}"\n' for name in ("orders", "items")]
    meltrun.configure(pipeline(kafka.url(topic), None, name=topic, freshness="100ms") + "".join(routes) + NO_OPTIMIZER)
    process = await_writer(meltrun, meltrun.serve("run"))
    eventually(lambda: kafka.group_offsets(f"meltrun-{topic}", topic) == [2])
    for n in range(1, 4):
        send("orders", n, n + 1)
        assert commit(meltrun) == numbered(n + 1)
        if n == 1:  # That commit has removed the quiet table's voucher for the other, which now exists.
            before = written(meltrun)
    eventually(lambda: kafka.group_offsets(f"meltrun-{topic}", topic) == [5])
    eventually(lambda: meltrun.json("pipeline", "status")[0]["lag"] == 0)
    {"stop": meltrun.stop, "kill": kill}[end](process)
    assert written(meltrun) == before

    kafka.delete_records(topic, before=5)
    send("items", 1, 2)
    assert meltrun.json("run", "--once")["pipelines"][0]["records"] == 1
    assert (committed(meltrun), committed(meltrun, QUIET)) == (numbered(4), numbered(2))


def test_a_repeated_seek_moves_a_table_that_was_quiet_after_the_first(meltrun, kafka):
    def run(condition):
        routes = "".join(f'[[pipeline.route]]\ntable = "{name}"\n' for name in (TABLE, QUIET))
        routes += f'where = "{condition}"\n'
        meltrun.configure(pipeline(kafka.url(topic), None, name=topic) + routes + NO_OPTIMIZER)
        meltrun.run("run", "--once")

    topic = kafka.topic_of(numbered(3))
    run("n = 0")
    for condition in ("n = 9", "n = 9", "n = 2"):
        meltrun.run("pipeline", "seek", topic, "--to", "earliest")
        run(condition)
    assert committed(meltrun, QUIET) == [{"n": 0}, {"n": 2}]


def test_a_file_of_several_tables_writes_only_those_that_change(meltrun):
    source = add(meltrun, [of_table(name, create(id=0)) for name in ("items", "orders")])
    meltrun.configure(pipeline(source, "shop.{table}", key="id", freshness="100ms") + NO_OPTIMIZER)
    process = await_writer(meltrun, meltrun.serve("run"))
    before = written(meltrun)
    for n in range(1, 4):
        add(meltrun, [of_table("orders", create(id=n))])
        eventually(lambda n=n: len(committed(meltrun)) == n + 1)
    meltrun.stop(process)
    assert written(meltrun) == before
    add(meltrun, [of_table("items", create(id=1))])
    meltrun.run("run", "--once")
    assert (len(committed(meltrun)), committed(meltrun, QUIET)) == (4, [{"id": 0}, {"id": 1}])

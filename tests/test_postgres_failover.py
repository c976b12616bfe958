"""Servers whose log is not the one that the mirror has read, or that lose changes by a fault of their own."""

import shutil
import signal
from contextlib import contextmanager

import pytest

import servers
import standbys
from databases import BUMP, SHOP, Database
from harness import eventually


def add(first, count):
    return f"INSERT INTO orders SELECT i, i FROM generate_series({first}, {first + count - 1}) i"


class Cluster:
    """A server with a mirror, and a copy of its disk, slot and all, that has fallen behind it."""

    def __init__(self, meltrun, folders):
        self.primary, self.behind = folders.mktemp("primary"), folders.mktemp("behind")
        self.port = None
        with self.running(self.primary) as server:
            self.database = Database(meltrun, server.new_database())
            self.database.run(SHOP)
            self.database.mirror()
            self.database.run(BUMP)
            self.database.mirror()
        shutil.copytree(self.primary / "data", self.behind / "data")
        owner = (self.primary / "data").stat()
        for path in [self.behind / "data", *(self.behind / "data").rglob("*")]:
            shutil.chown(path, owner.st_uid, owner.st_gid)

    @contextmanager
    def running(self, folder):
        with servers.postgres(folder, "--autovacuum=off", port=self.port, stop=signal.SIGINT) as server:
            self.port = server.port
            yield server

    @contextmanager
    def promoted(self):
        (self.behind / "data/standby.signal").touch()
        with self.running(self.behind):
            assert self.database.value("SELECT pg_promote()")
            yield


@pytest.fixture
def cluster(meltrun, tmp_path_factory):
    return Cluster(meltrun, tmp_path_factory)


@pytest.mark.parametrize("more", [20, 2000], ids=["a shorter log", "a longer log"])
def test_a_standby_that_lags_is_promoted(cluster, more):
    database = cluster.database
    with cluster.running(cluster.primary):
        database.run(add(100, 200))
        database.mirror()
    with cluster.promoted():
        database.run(add(1000, 20), add(2000, more))
        said = database.mirror()
        assert "public.orders again, because the source switched to another timeline" in said
        assert "items" not in said
        database.check("orders", "items")
        database.run(BUMP)
        assert "again" not in database.mirror()
        database.check("orders", "items")


def test_a_standby_that_has_everything_is_promoted(cluster):
    with cluster.promoted():
        cluster.database.run(BUMP)
        assert "again" not in cluster.database.mirror()
        cluster.database.check("orders", "items")


def test_a_server_is_restored_from_a_copy_of_its_disk(cluster):
    """It stays on its timeline."""
    database = cluster.database
    with cluster.running(cluster.primary):
        database.run(add(100, 200))
        database.mirror()
    with cluster.running(cluster.behind):
        database.run(add(1000, 2000))
        assert "no longer has the transactions" in database.mirror()
        database.check("orders", "items")


def test_a_promotion_with_a_synced_slot_copies_nothing(meltrun, tmp_path_factory):
    with standbys.pair(meltrun, tmp_path_factory) as pair:
        pair.primary.run(SHOP)
        pair.primary.ingest[1] = pair.both
        process = pair.primary.follow()
        pair.primary.await_equal(process, "orders")
        has_synced_slots = servers.postgres_version() >= 17
        if has_synced_slots:
            pair.sync_slots()
        pair.primary.run(BUMP)
        pair.await_replay()
        pair.fail_over()
        pair.standby.run(BUMP)
        pair.standby.await_equal(process, "orders", "items")
        assert ("copying" not in meltrun.log()) == has_synced_slots


def test_a_standby_is_mirrored_and_then_promoted(meltrun, tmp_path_factory):
    with standbys.pair(meltrun, tmp_path_factory) as pair:
        primary, standby = pair.primary, pair.standby
        primary.run(SHOP, "CREATE TABLE bag (n int); ALTER TABLE bag REPLICA IDENTITY FULL")
        pair.await_replay()
        standby.ingest.append("--publication=p")
        assert ("only from a primary" if servers.postgres_version() < 16 else "on the primary") in meltrun.fail(
            *standby.ingest
        )
        if servers.postgres_version() < 16:
            return
        primary.run("CREATE PUBLICATION p FOR ALL TABLES")
        pair.await_replay()
        with primary.repeating(lambda n: f"INSERT INTO bag VALUES ({n % 3}); {BUMP}; SELECT pg_log_standby_snapshot()"):
            process = standby.follow()
            standby.await_state(process, "bag", "active")
        pair.await_replay()
        standby.await_equal(process, "orders", "bag")
        pair.fail_over()
        standby.run(BUMP)
        standby.await_equal(process, "orders", "items")
        meltrun.stop(process)
        standby.run(BUMP)
        assert "copying" not in standby.mirror() + meltrun.log()
        standby.check("orders", "items", "bag")


@pytest.mark.parametrize("publisher", ["meltrun", "the user"])
def test_a_table_joins_while_a_transaction_is_open(meltrun, database, publisher):
    """Before May 2025, pgoutput then took the table for unpublished as long as its session lasted."""
    database.run(SHOP, "CREATE TABLE late (id int PRIMARY KEY, n int)")
    if publisher == "the user":
        database.run("CREATE PUBLICATION p FOR TABLE orders, items")
    database.mirror("--publication=p", "--exclude=late")
    with database.connect() as connection:
        connection.cursor().execute("INSERT INTO late VALUES (1, 1)")
        if publisher == "the user":
            database.run("ALTER PUBLICATION p ADD TABLE late")
        process = database.follow()
        eventually(
            lambda: (
                database.run("SELECT 1 FROM pg_publication_tables WHERE tablename = 'late'")
                and database.slots()[0]["active"]
            )
        )
        connection.commit()
    database.await_equal(process, "late")
    database.run(f"INSERT INTO late VALUES (2, 2); {BUMP}")
    database.await_equal(process, "orders")
    database.check("late")

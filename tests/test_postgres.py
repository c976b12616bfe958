"""Mirrors of PostgreSQL: crashes, slots, commands and catalogs."""

import json
import random
import signal
import subprocess
import time

import pytest

import servers
from databases import BANK, BUMP, PIPELINE, SHOP, SUMS, Database
from harness import TIMEOUT_S, eventually
from proxy import Proxy, Reply


def position(meltrun, table):
    (own,) = json.loads(meltrun.show(table)["properties"]["meltrun.positions"])["sources"].values()
    return own["offset"]


@pytest.mark.parametrize("deletes", ["position", "equality"])
def test_pgbench_with_kills(meltrun, database, deletes):
    subprocess.run(["pgbench", "-iq", database.url], check=True, capture_output=True, timeout=TIMEOUT_S)
    load = subprocess.Popen(["pgbench", "-n", "-c3", "-R200", "-T600", database.url], stdout=subprocess.DEVNULL)
    meltrun.services.append(load)
    dice, seen = random.Random(1), set()
    options = ["--deletes", deletes, "--property=self-optimizing.min-plan-interval=100"]
    for life in range(12):
        process = database.follow(*options)
        # The first lives end before or during the copy, and the others once they have shown something new.
        time.sleep(0.1 + 0.1 * life if life < 4 else 0)
        goal, deadline = len(seen) + (dice.randint(1, 3) if life >= 4 else 0), time.monotonic() + TIMEOUT_S
        while len(seen) < goal:
            assert process.poll() is None, meltrun.log()
            assert time.monotonic() < deadline, meltrun.log()
            result = meltrun.run("sql", SUMS, "--json", status=None)
            assert result.returncode == 0 or not seen, result.stderr
            for sums in json.loads(result.stdout) if result.returncode == 0 else []:
                assert len({*sums.values()}) == 1, sums
                seen.add(sums["history"])
        time.sleep(dice.random() / 4)
        process.kill()
        process.wait()
        if life == 8:
            meltrun.run("pipeline", "resnapshot", "--table=shop.pgbench_accounts")
    load.terminate()
    load.wait(TIMEOUT_S)
    database.mirror(*options)
    database.check(*(f"pgbench_{table}" for table in BANK))
    assert "because that was asked for" in meltrun.log()
    assert "lacks" not in meltrun.log()


def test_the_slot_follows_commits(meltrun, database):
    database.run(SHOP, "CREATE TABLE other (n int)")
    notice = database.mirror("--exclude=other")
    assert database.slots()[0]["slot_name"] in notice
    assert f"pipeline drop '{PIPELINE}'" in notice

    process = database.follow("--exclude=other", freshness="1h")
    database.run(BUMP)
    end = database.log_end()
    eventually(lambda: database.run(f"SELECT 1 FROM pg_stat_replication WHERE sent_lsn - '0/0' >= {end}"))
    time.sleep(1)
    assert database.confirmed() <= position(meltrun, "shop.orders") < end
    meltrun.stop(process)
    assert database.confirmed() == position(meltrun, "shop.orders") >= end

    process = database.follow("--exclude=other")
    database.run("INSERT INTO other VALUES (1)")
    end = database.log_end()
    eventually(lambda: database.confirmed() >= end)
    assert [one["offset"] >= end for one in meltrun.show("shop.items")["positions"].values()] == [True]


def test_an_idle_source_commits_nothing(meltrun, tmp_path_factory):
    with servers.postgres(tmp_path_factory.mktemp("idle"), "--autovacuum=off") as server:
        database = Database(meltrun, server.new_database())
        database.run(SHOP)
        database.mirror()
        database.run("CHECKPOINT")
        assert meltrun.json(*database.ingest)["commits"] == 0
        process = database.follow()
        time.sleep(3)
        assert meltrun.stop(process)["commits"] == 0


def test_tables_come_and_go(meltrun, database):
    database.run(SHOP, "CREATE UNLOGGED TABLE scratch (n int); CREATE TABLE orders_log (n int)")
    process = database.follow("--exclude=*_log")
    database.await_equal(process, "orders", "items")
    database.run("CREATE TABLE unfit (n int); INSERT INTO unfit VALUES (1); UPDATE unfit SET n = 2")
    database.run('CREATE TABLE "New One" (id int PRIMARY KEY); INSERT INTO "New One" VALUES (1)', BUMP)
    eventually(lambda: database.mirrored("New_One") == [{"id": 1}])
    database.run("ALTER TABLE items RENAME TO goods; UPDATE goods SET n = 7", "ALTER TABLE unfit REPLICA IDENTITY FULL")
    database.await_equal(process, "orders", "goods", "unfit")
    database.run("CREATE TABLE brief AS SELECT 1 AS n")
    database.await_equal(process, "brief")
    database.run("DROP TABLE brief")
    eventually(lambda: "shop.brief is no longer mirrored" in meltrun.log())
    database.run("UPDATE orders SET n = 9")
    database.await_equal(process, "orders")
    (status,) = meltrun.json("pipeline", "status", "--source", database.url)
    assert status["tables"] == ["shop.New_One", "shop.goods", "shop.orders", "shop.unfit"]
    assert status["slot"]["retained_bytes"] >= 0
    assert "scratch is unlogged" in meltrun.log()
    assert database.mirrored("brief") == [{"n": 1}]
    assert database.mirrored("items") is database.mirrored("orders_log") is None


def test_commands_reach_a_running_mirror(meltrun, database, postgres):
    database.run(SHOP)
    process = database.follow()
    database.await_equal(process, "orders", "items")
    meltrun.run("pipeline", "pause", PIPELINE)
    eventually(lambda: "is paused" in meltrun.log())
    database.run(BUMP)
    database.tamper(process, "orders", [{"id": 7, "n": 7}])
    assert database.verify("orders", status=1)["extra_rows"] == 1
    meltrun.run("pipeline", "resnapshot", PIPELINE, "--table=shop.orders")
    meltrun.run("pipeline", "resume", PIPELINE)
    eventually(lambda: process.poll() is not None or "copying public.orders again" in meltrun.log())
    database.await_equal(process, "orders", "items")
    assert "public.items" not in meltrun.log()

    assert "PGPASSWORD" in meltrun.fail("pipeline", "drop", PIPELINE)
    meltrun.environment["PGPASSWORD"] = postgres.password
    meltrun.run("pipeline", "drop", PIPELINE)
    assert process.wait(TIMEOUT_S) == 0
    assert database.slots() == database.run("SELECT * FROM pg_publication") == []
    database.check("orders")
    stored = b"".join(path.read_bytes() for path in meltrun.folder.rglob("*") if path.is_file())
    assert postgres.password.encode() not in stored


GAPS = {
    "dropped": (["SELECT pg_drop_replication_slot('{}')"], "is gone"),
    "advanced": (["SELECT pg_replication_slot_advance('{}', pg_current_wal_lsn())"], "has moved on"),
    "made anew": (
        ["SELECT pg_drop_replication_slot('{}')", "SELECT pg_create_logical_replication_slot('{}', 'pgoutput')"],
        "has moved on",
    ),
}


@pytest.mark.parametrize("gap", GAPS)
def test_a_slot_that_cannot_serve(meltrun, database, gap):
    database.run(SHOP)
    database.mirror("--slot", database.name)
    statements, reason = GAPS[gap]
    database.run(BUMP, *(one.format(database.name) for one in statements), BUMP)
    error = meltrun.fail(*database.ingest)
    assert reason in error
    assert "pipeline resnapshot" in error
    assert database.mirrored("items") == [{"id": 1, "n": 1}]
    meltrun.run("pipeline", "resnapshot")
    database.mirror()
    database.run(BUMP)
    database.mirror()
    database.check("orders", "items")


def test_a_rollback_is_not_skipped_over(meltrun, database):
    database.run(SHOP)
    database.mirror()
    first = meltrun.show()["snapshot_id"]
    database.run(BUMP)
    database.mirror()
    assert "cannot give them again" in meltrun.fail("table", "rollback", "shop.orders", "--to", first)
    meltrun.run("table", "rollback", "shop.orders", "--to", first, "--force")
    assert "has moved on" in meltrun.fail(*database.ingest)


def test_restarts_and_other_servers(meltrun, postgres, tmp_path_factory):
    folder = tmp_path_factory.mktemp("restarted")
    # A fast shutdown waits for the slot's reader.
    with servers.postgres(folder, stop=signal.SIGINT) as server:
        database = Database(meltrun, server.new_database())
        database.run(SHOP)
        process = database.follow()
        database.await_equal(process, "orders")
        database.run(BUMP)
    for _ in range(2):
        with servers.postgres(folder, port=server.port):
            database.run(BUMP)
            database.await_equal(process, "orders", "items")
            database.run(BUMP)
    assert "copying" not in meltrun.log()
    process.kill()

    with servers.postgres(folder, "--max_slot_wal_keep_size=1MB", port=server.port):
        database.run(*[BUMP, "SELECT pg_switch_wal()"] * 3, "CHECKPOINT")
        assert "has been invalidated" in meltrun.fail(*database.ingest)
        meltrun.run("pipeline", "resnapshot")
        database.mirror()
        database.check("orders", "items")

    other = Database(meltrun, postgres.new_database())
    other.run(SHOP)
    assert "another server" in meltrun.fail(*other.ingest)
    assert other.run("SELECT * FROM pg_publication") == []
    assert "--force" in meltrun.fail("pipeline", "drop")
    assert "pg_drop_replication_slot" in meltrun.run("pipeline", "drop", "--force").stderr


def test_a_second_process_stands_by(meltrun, database):
    database.run(SHOP)
    first = database.follow()
    database.await_equal(first, "orders")
    second = database.follow()
    assert "another process is reading the slot" in meltrun.fail(*database.ingest)
    first.kill()
    database.run(BUMP)
    database.await_equal(second, "orders", "items")


def test_a_stop_while_the_copy_waits(meltrun, database):
    database.run(SHOP)
    with database.connect() as connection:
        connection.cursor().execute(BUMP)
        process = database.follow()
        eventually(database.slots)
        assert meltrun.stop(process)["records"] == 0
        eventually(lambda: not database.slots())
        process = database.follow()
        eventually(database.slots)
        connection.commit()
    database.await_equal(process, "orders", "items")


def test_a_truncate_while_the_copy_waits(meltrun, database):
    database.run(SHOP)
    with database.connect() as connection:
        connection.cursor().execute("UPDATE items SET n = 5")
        process = database.follow()
        eventually(database.slots)
        database.run("TRUNCATE orders; INSERT INTO orders VALUES (3, 3)")
        connection.commit()
    database.await_equal(process, "orders", "items")


def test_routes_in_a_file(meltrun, database):
    database.run(SHOP)
    meltrun.configure(f"""[[pipeline]]
        name = "shop"
        source = "{database.url}"
        [[pipeline.route]]
        table = "shop.{{table}}"
        exclude = ["orders"]
        [[pipeline.route]]
        table = "shop.orders"
        include = ["public.orders"]
        partition_by = "n"
        """)
    (preview,) = meltrun.json("run", "--dry-run")["pipelines"]
    assert [table["table"] for table in preview["tables"]] == ["shop.items", "shop.orders"]
    assert database.slots() == database.run("SELECT * FROM pg_publication") == []
    meltrun.run("run", "--once")
    database.check("orders", "items")
    assert len([*meltrun.folder.glob("warehouse/shop/orders/data/n=*")]) == 2
    meltrun.run("pipeline", "drop")
    assert database.slots() == []


def test_the_catalog_in_the_source(meltrun, database):
    meltrun.use(database.url)
    database.run(SHOP)
    for _ in range(2):
        database.run(BUMP)
        assert meltrun.json(*database.ingest)["tables"] == ["shop.items", "shop.orders"]
    database.check("orders", "items")


@pytest.mark.parametrize("has_transactions", [True, False])
def test_a_rest_catalog(meltrun, database, reference_catalog, minio, has_transactions):
    space = servers.new_name()
    database.ingest[-1] = f"{space}.{{table}}"
    database.run(SHOP)
    with Proxy(reference_catalog.uri) as proxy:
        if not has_transactions:
            proxy.answer = lambda request: Reply(404) if "transactions" in request.path else proxy.forward(request)
        meltrun.use(proxy.url, minio)
        database.mirror()
        database.run(BUMP)
        proxy.requests.clear()
        database.mirror()
        posts = [one for one in proxy.requests if one.method == "POST" and "ledger" not in one.path]
        assert len(posts) == (1 if has_transactions else 3)
        for table in ("orders", "items"):
            assert meltrun.rows(table=f"{space}.{table}") == database.run(f"SELECT * FROM {table}")


def test_a_transaction_sees_one_moment(meltrun, database):
    database.run(SHOP)
    database.mirror()
    # The first answer fills the pipe, and so holds the second query back.
    reader = meltrun.serve("sql", "BEGIN; FROM shop.orders, range(100000); SELECT n AS m FROM shop.items")
    assert reader.stdout.read(1)
    database.run(BUMP)
    database.mirror()
    assert b'"m":1' in reader.communicate(timeout=TIMEOUT_S)[0].replace(b" ", b"")

"""A table with a fault is held while the others go on, and queries stay consistent."""

import json

import pytest

import servers
from databases import BUMP, SHOP, Database
from harness import eventually

PRICED = "ALTER TABLE items ADD price numeric(5, 2)"
BOTH = "SELECT (SELECT n FROM shop.orders WHERE id = 1) AS orders, (SELECT n FROM shop.items WHERE id = 1) AS items"

# What makes the fault, a part of its reason, and what fixes it.
FAULTS = {
    "a value": ("UPDATE items SET price = 'NaN'", "column price", "UPDATE items SET price = 1"),
    "no identity": (
        "ALTER TABLE items DROP CONSTRAINT items_pkey",
        "no replica identity",
        "ALTER TABLE items REPLICA IDENTITY FULL",
    ),
    "a reserved name": ("ALTER TABLE items ADD _pos int", "reserves that name", "ALTER TABLE items DROP _pos"),
}


def refs_of(meltrun, table):
    location = meltrun.show(f"shop.{table}")["metadata_location"].removeprefix("file://")
    return set(json.loads((meltrun.folder / location).read_text())["refs"])


@pytest.mark.parametrize("case", FAULTS)
def test_a_fault_holds_one_table_until_it_is_fixed(meltrun, database, case):
    fault, reason, fix = FAULTS[case]
    database.run(SHOP, PRICED)
    process = database.follow()
    database.run(BUMP)
    database.await_equal(process, "orders", "items")
    database.run(fault)
    state = database.await_state(process, "items", "stopped")
    assert reason in state["reason"]
    assert state["remedy"]
    assert "NaN" not in json.dumps(meltrun.show("shop.items")["properties"])

    database.run(BUMP)
    end = database.log_end()
    database.await_equal(process, "orders")
    eventually(lambda: database.confirmed() >= end)
    assert database.status()["state"] == "active"
    assert "shop.items has stopped" in database.status()["reason"]
    meltrun.run("clean", "shop.orders", "--older-than=0s", "--keep=1", status=None)
    for options in ([], ["--committed"]):
        result = meltrun.run("sql", BOTH, "--json", *options)
        assert json.loads(result.stdout) == [{"orders": 2, "items": 2}]
        assert "shop.items has stopped" in result.stderr
    assert "cannot sync" in meltrun.fail("sql", BOTH, "--sync")
    assert "Begin the transaction again" in meltrun.fail("sql", "BEGIN; FROM shop.orders; FROM shop.items")

    database.run("CREATE TABLE later (id int PRIMARY KEY)")
    database.await_equal(process, "later")
    assert "no snapshot from the same moment" in meltrun.fail("sql", "FROM shop.later, shop.items")

    database.run(fix)
    database.await_equal(process, "items")
    assert meltrun.sql(BOTH) == [{"orders": 3, "items": 3}]
    assert refs_of(meltrun, "orders") == refs_of(meltrun, "items") == {"main"}
    assert database.status()["reason"] is None


def test_a_publication_that_leaves_out_changes_for_a_while(database):
    database.run(SHOP)
    process = database.follow("--publication=p")
    database.await_equal(process, "orders", "items")
    database.run("ALTER PUBLICATION p SET (publish = 'insert')", BUMP)
    assert "leaves out some kinds" in database.await_state(process, "orders", "stopped")["reason"]
    database.run("ALTER PUBLICATION p SET (publish = 'insert, update, delete, truncate')")
    database.await_equal(process, "orders", "items")


def test_faults_of_names_and_layouts_stop_no_other_table(meltrun, database):
    database.run(SHOP)
    process = database.follow("--partition-by=n")
    database.await_equal(process, "orders", "items")
    database.run("CREATE SCHEMA audit; CREATE TABLE audit.orders (n int); ALTER TABLE items DROP n")
    assert "Drop the table" in database.await_state(process, "items", "stopped")["remedy"]
    database.run("UPDATE orders SET n = 7")
    database.await_equal(process, "orders")
    assert "audit.orders is not mirrored yet" in meltrun.log()


def test_a_run_to_the_end_commits_the_other_tables_and_then_fails(meltrun, database):
    database.run(SHOP, PRICED, "CREATE TABLE tags (n int); INSERT INTO tags VALUES (1), (2)")
    database.mirror()
    database.run(BUMP, f"{BUMP}; UPDATE items SET price = 'NaN'", "DELETE FROM tags WHERE n = 1", BUMP)
    database.await_statistics()
    assert "column price" in meltrun.fail(*database.ingest)
    database.check("orders")
    assert database.mirrored("items") == [{"id": 1, "n": 2, "price": None}]
    assert meltrun.sql(BOTH) == [{"orders": 2, "items": 2}]
    assert [one["state"] for one in database.status()["table_states"]] == ["stopped", "active", "stopped"]
    database.run("UPDATE items SET price = 1; ALTER TABLE tags REPLICA IDENTITY FULL")
    database.mirror()
    database.check("orders", "items", "tags")


def test_a_table_that_has_never_been_copied_is_in_the_status(meltrun, database):
    database.run(SHOP)
    meltrun.configure(f'[[pipeline]]\nsource = "{database.url}"\ntable = "shop.{{table}}"\nfreshness = "200ms"')
    with meltrun.serving() as site:
        database.await_equal(site.process, "orders")
        database.run("CREATE TABLE odd (id int PRIMARY KEY, _file text)")
        assert "Rename that column" in database.await_state(site.process, "odd", "stopped")["remedy"]
        eventually(lambda: site.metric("meltrun_pipeline_held_tables", state="stopped") == 1)
        database.run("ALTER TABLE odd RENAME _file TO file")
        database.await_state(site.process, "odd", "active")


@pytest.mark.parametrize("limit", ["--max_slot_wal_keep_size=64MB", None])
def test_a_slot_that_keeps_much_of_the_log(meltrun, tmp_path_factory, limit):
    with servers.postgres(tmp_path_factory.mktemp("full"), *[limit] if limit else []) as server:
        database = Database(meltrun, server.new_database())
        database.run(SHOP)
        own_limit = "" if limit else 'slot_limit = "64MiB"'
        meltrun.configure(
            f'[[pipeline]]\nsource = "{database.url}"\ntable = "shop.{{table}}"\nfreshness = "200ms"\n{own_limit}'
        )
        with meltrun.serving() as site, database.connect() as connection:
            database.await_equal(site.process, "orders")
            assert database.status()["slot"]["warning"] is None
            connection.cursor().execute("UPDATE items SET n = 5")
            database.run(*["UPDATE orders SET n = n + 1", "SELECT pg_switch_wal()"] * 4)
            eventually(lambda: "makes the source keep" in meltrun.log())
            assert ("gives it up" if limit else "--slot-limit is 64") in database.status()["slot"]["warning"]
            assert site.metric("meltrun_pipeline_retained_limit_bytes") == 64 << 20

"""An engine that loads a stale table from meltrun's REST catalog has it committed first. Nothing else does."""

import time

import pytest
from pyiceberg.catalog.rest import RestCatalog

from changes import create, delete, update
from databases import BUMP, SHOP
from harness import READS, TABLE, TOKENS, eventually
from peers import duckdb_connection, rows_of
from servers import new_name
from tails import (
    NO_OPTIMIZER,
    add,
    await_writer,
    commit,
    committed,
    follow,
    live,
    mirror,
    numbered,
    of_table,
    pipeline,
    snapshots,
    synced,
)

BOUND_S = 0.2
BOUND = "200ms"


def let_it_go_stale(meltrun, table=TABLE):
    """The pipeline then has a change that is older than the bound, and has not committed it."""
    assert synced(meltrun, table=table) != committed(meltrun, table)
    time.sleep(1.5 * BOUND_S)


def loaded(site, table=TABLE, **properties):
    return rows_of(RestCatalog("lake", uri=site.url, **properties).load_table(table).scan().to_arrow())


def by_duckdb(site):
    connection = duckdb_connection("httpfs")
    connection.execute(f"ATTACH '' AS lake (TYPE iceberg, ENDPOINT '{site.url}', AUTHORIZATION_TYPE 'none')")
    return rows_of(connection.sql(f"FROM lake.{TABLE}").to_arrow_table())


@pytest.mark.parametrize("engine", ["pyiceberg", "duckdb", "spark"])
def test_an_engine_gets_what_was_waiting(request, meltrun, engine):
    def by_spark(site):
        spark, lake = request.getfixturevalue("spark"), new_name()
        spark.attach(lake, {"type": "rest", "uri": site.url})
        return rows_of(spark.session.table(f"{lake}.{TABLE}").toArrow())

    read = {"pyiceberg": loaded, "duckdb": by_duckdb, "spark": by_spark}[engine]
    source = add(meltrun, [create(id=1, n=1), create(id=2, n=2)])
    meltrun.configure(pipeline(source, key="id", commit_on_read=BOUND) + NO_OPTIMIZER)
    with meltrun.serving() as site:
        await_writer(meltrun, site.process)
        add(meltrun, [update(id=1, n=7), delete(id=2), create(id=3, n=3)])
        let_it_go_stale(meltrun)
        assert read(site) == committed(meltrun) == [{"id": 1, "n": 7}, {"id": 3, "n": 3}]
        time.sleep(1.5 * BOUND_S)
        assert read(site) == live(meltrun)
        assert len(snapshots(meltrun)) == 2  # The second load found no changes.


@pytest.mark.parametrize("bound", ["off", "1h"])
def test_no_commit_within_the_bound_or_without_one(meltrun, bound):
    meltrun.configure(pipeline(add(meltrun, numbered(1)), commit_on_read=bound) + NO_OPTIMIZER)
    with meltrun.serving() as site:
        await_writer(meltrun, site.process)
        add(meltrun, numbered(1, 2))
        let_it_go_stale(meltrun)
        assert loaded(site) == committed(meltrun) == numbered(1)


def test_the_default_bound_holds_with_live_off(meltrun):
    meltrun.configure(pipeline(add(meltrun, numbered(1)), live="off") + NO_OPTIMIZER)
    with meltrun.serving() as site:
        await_writer(meltrun, site.process)
        add(meltrun, numbered(1, 2))
        eventually(lambda: time.sleep(0.5) or loaded(site) == numbered(2))
        assert len(snapshots(meltrun)) == 2


def test_the_pipeline_may_run_in_another_process_and_may_hang(meltrun):
    process = follow(meltrun, numbered(1), "--commit-on-read", BOUND)
    with meltrun.serving(env=TOKENS) as site:
        add(meltrun, numbered(1, 2))
        let_it_go_stale(meltrun)
        assert site.request("GET", "/v1/namespaces/shop/tables/orders", headers={"Authorization": None})[0] == 401
        assert committed(meltrun) == numbered(1)
        assert loaded(site, token=TOKENS["MELTRUN_READ_TOKEN"]) == numbered(2)

        add(meltrun, numbered(2, 3))
        let_it_go_stale(meltrun)
        meltrun.freeze(process)
        assert loaded(site, token=site.token) == numbered(2)


def test_only_the_table_that_is_loaded_commits(meltrun):
    def rows(key):
        return [of_table(name, create(id=key)) for name in ("orders", "items")]

    meltrun.configure(pipeline(add(meltrun, rows(1)), "shop.{table}", key="id", commit_on_read=BOUND) + NO_OPTIMIZER)
    with meltrun.serving() as site:
        await_writer(meltrun, site.process, "shop.items")
        add(meltrun, rows(2))
        let_it_go_stale(meltrun)
        assert loaded(site) == [{"id": 1}, {"id": 2}]
        assert committed(meltrun, "shop.items") == [{"id": 1}]
        add(meltrun, rows(3))
        assert synced(meltrun) == synced(meltrun, table="shop.items") == [{"id": n} for n in (1, 2, 3)]
    assert committed(meltrun) == committed(meltrun, "shop.items") == [{"id": n} for n in (1, 2, 3)]


def test_a_mirrors_changed_tables_commit_together(meltrun, database):
    database.run(SHOP, "CREATE TABLE quiet (id int PRIMARY KEY); INSERT INTO quiet VALUES (1)")
    mirror(database, "--commit-on-read", BOUND)
    before = snapshots(meltrun, "shop.quiet")
    with meltrun.serving() as site:
        database.run(BUMP)
        let_it_go_stale(meltrun)
        assert loaded(site) == database.run("SELECT * FROM orders")
        assert committed(meltrun, "shop.items") == database.run("SELECT * FROM items")
        assert snapshots(meltrun, "shop.quiet") == before


def test_meltruns_own_readers_and_upkeep_cause_no_commit(meltrun):
    meltrun.configure(pipeline(add(meltrun, numbered(1)), commit_on_read=BOUND))
    with meltrun.serving() as site:
        await_writer(meltrun, site.process)
        add(meltrun, numbered(1, 2))
        commit(meltrun)
        add(meltrun, numbered(2, 3))
        let_it_go_stale(meltrun)

        for method, path, body in READS:
            if not path.endswith("/tables/orders"):
                site.ask(method, path, body)
                assert committed(meltrun) == numbered(2), path
        site.get("/v1/namespaces/shop/tables")
        site.ask("HEAD", "/v1/namespaces/shop/tables/orders")
        assert site.post("/api/sql", {"query": f"SELECT count(*) FROM {TABLE}"})["rows"] == [["3"]]
        assert committed(meltrun) == numbered(2)

        eventually(lambda: live(meltrun, "--catalog", site.url) == numbered(3))
        for command in (["sql", f"FROM {TABLE}"], ["table", "show", TABLE], ["verify", TABLE], ["pipeline", "status"]):
            meltrun.run(*command, "--catalog", site.url)
            assert committed(meltrun) == numbered(2), command

        site.post(f"/api/tables/{TABLE}/optimize", {"mode": "full"})
        eventually(lambda: meltrun.show()["data_files"] == 1)
        assert (committed(meltrun), live(meltrun)) == (numbered(2), numbered(3))
        assert loaded(site) == numbered(3)

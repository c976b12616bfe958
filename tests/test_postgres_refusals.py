"""Sources and tables that a mirror cannot serve, and what it says of them."""

import re

import pytest

import peers
import servers
from databases import SHOP, Database

# PgBouncer itself sets application_name, for each client that has one.
SETTINGS = "SELECT name, setting FROM pg_settings WHERE name <> 'application_name'"


@pytest.mark.parametrize("settings", [[], ["ignore_startup_parameters = replication"]])
def test_a_pooler_is_named_and_its_sessions_are_left_alone(meltrun, database, postgres, tmp_path_factory, settings):
    database.run(SHOP, "ALTER TABLE items ADD at timestamptz DEFAULT now(), ADD days date[] DEFAULT '{2024-02-01}'")
    database.run(f"ALTER DATABASE {database.name} SET DateStyle = 'German'")
    folder = tmp_path_factory.mktemp("pooler")
    with servers.pgbouncer(folder, postgres, "default_pool_size = 1", *settings) as pooler:
        pooled = Database(meltrun, pooler.url(database.name))
        pooled.options = ""
        before = pooled.run(SETTINGS)
        assert "PgBouncer" in meltrun.fail(*pooled.ingest)
        assert pooled.run(SETTINGS) == before

        # Commands that need no replication connection work through it.
        database.mirror()
        assert pooled.verify("items")["rows"] == 1
        assert meltrun.json("pipeline", "status", "--source", pooled.url)[0]["slot"]["state"] == "idle"
        meltrun.run("pipeline", "drop", "--source", pooled.url)
        assert pooled.run(SETTINGS) == before
        assert pooled.value("SELECT count(*) FROM orders") == 2
    assert database.slots() == []


FAMILY = """CREATE TABLE m (n int PRIMARY KEY); INSERT INTO m VALUES (1)"""
CHILD = "CREATE TABLE child (PRIMARY KEY (n)) INHERITS (m); INSERT INTO child VALUES (2)"


def test_a_parent_is_refused_unless_only_its_own_rows_are_asked_for(meltrun, database):
    database.run(FAMILY, CHILD)
    assert "other tables inherit from public.m" in meltrun.fail(*database.ingest, "--include=m")
    database.mirror("--exclude=m")
    database.check("child")
    assert "--include 'm,ONLY public.m'" in meltrun.fail(*database.ingest, "--include=m")
    database.mirror("--include", re.search(r"--include '(.*?)'", meltrun.fail(*database.ingest))[1])
    assert meltrun.numbers("shop.m") == [1]
    database.verify("m")


def test_a_child_that_comes_later(meltrun, database):
    database.run(FAMILY)
    database.mirror("--include=m")
    database.run(CHILD)
    assert database.verify("m", status=1)["missing_rows"] == 1
    assert "inherit" in meltrun.fail(*database.ingest, "--include=m")


def test_tables_whose_changes_are_not_in_the_log(meltrun, database):
    """Citus is played by its catalog table, and another storage by a second name for an access method's code."""
    database.run(
        SHOP,
        "SET allow_system_table_mods = on",
        "CREATE TABLE pg_catalog.pg_dist_partition AS SELECT 'orders'::regclass AS logicalrelid",
        "CREATE FUNCTION handler(internal) RETURNS table_am_handler LANGUAGE internal AS 'heap_tableam_handler'",
        "CREATE ACCESS METHOD columnar TYPE TABLE HANDLER handler; CREATE TABLE columns (n int) USING columnar",
        "CREATE UNLOGGED TABLE scratch (n int)",
    )
    for table, cause in {"orders": "Citus", "columns": "access method columnar", "scratch": "SET LOGGED"}.items():
        assert cause in meltrun.fail(*database.ingest, f"--include=items,{table}")
    database.mirror("--include=items")
    database.check("items")


@pytest.mark.parametrize("name", ["_row_id", "_deleted", "a.element", "A.element.element"])
def test_a_column_that_engines_would_take_for_another(meltrun, database, name):
    database.run(f"""CREATE TABLE orders (id int PRIMARY KEY, a int[][], "a.b" int, "{name}" int)""")
    database.run("INSERT INTO orders VALUES (1, '{{2}}', 3, 4)")
    error = meltrun.fail(*database.ingest)
    assert name.lower() in error
    assert "--select" in error
    database.mirror("--select=a,a.b")
    assert peers.pyiceberg_rows(meltrun) == [{"id": 1, "a": [[2]], "a.b": 3}]


def test_such_a_column_that_comes_later(meltrun, database):
    database.run(SHOP)
    database.mirror()
    database.run("ALTER TABLE orders ADD _pos int")
    assert "Iceberg reserves that name" in meltrun.fail(*database.ingest)
    assert [*meltrun.types()] == ["id", "n"]

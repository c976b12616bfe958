"""Tables and columns that a mirror is told to leave out stay out."""

import pyarrow.parquet
import pytest

from databases import BUMP, SHOP
from harness import eventually

CUSTOMER = "CREATE TABLE customer (id int PRIMARY KEY, n int, email text); INSERT INTO customer VALUES (1, 1, 'a@b.c')"
MOVES = {
    "renamed": ("ALTER TABLE customer RENAME TO client", "public.client"),
    "moved": (
        "CREATE SCHEMA s; ALTER TABLE customer SET SCHEMA s; ALTER TABLE s.customer RENAME TO client",
        "s.client",
    ),
}


def stored_columns(paths):
    return {name for path in paths for name in pyarrow.parquet.read_schema(path).names}


def all_stored_columns(meltrun):
    return stored_columns(meltrun.folder.glob("warehouse/shop/**/*.parquet"))


def configure(meltrun, database, restricted):
    meltrun.configure(f"""[[pipeline]]
        name = "shop"
        source = "{database.url}"
        freshness = "200ms"
        [[pipeline.route]]
        table = "shop.{{table}}"
        exclude = ["{restricted}"]
        [[pipeline.route]]
        table = "shop.{{table}}"
        include = ["{restricted}"]
        select = ["n"]
        """)


def test_a_narrowed_select_clears_the_live_files(meltrun, database):
    database.run(CUSTOMER)
    database.mirror()
    database.mirror("--select=n")
    files = [one["path"].removeprefix("file://") for one in meltrun.json("table", "files", "shop.customer")]
    assert stored_columns(files) == {"id", "n"}
    assert "copying" not in database.mirror("--select=n")


@pytest.mark.parametrize("move", MOVES)
def test_a_restricted_table_is_renamed_between_runs(meltrun, database, move):
    statement, name = MOVES[move]
    database.run(SHOP, CUSTOMER)
    configure(meltrun, database, "customer")
    meltrun.run("run", "--once")
    database.run(statement)
    meltrun.run("table", "drop", "shop.customer")
    assert f"{name} was called public.customer" in meltrun.fail("run", "--once")
    configure(meltrun, database, name)
    meltrun.run("run", "--once")
    assert database.mirrored("client") == [{"id": 1, "n": 1}]
    assert "email" not in all_stored_columns(meltrun)


def test_a_restricted_table_is_renamed_while_the_mirror_runs(meltrun, database):
    database.run(SHOP, CUSTOMER)
    configure(meltrun, database, "customer")
    process = meltrun.serve("run")
    eventually(lambda: database.mirrored("customer"))
    database.run(f"ALTER TABLE customer RENAME TO client; {BUMP}")
    database.await_equal(process, "orders")
    eventually(lambda: "shop.customer is no longer mirrored" in meltrun.log())
    meltrun.stop(process)
    assert "email" not in all_stored_columns(meltrun)
    database.run("ALTER TABLE client RENAME TO buyer")
    assert "its column email is left out" in meltrun.fail("run", "--once")


@pytest.mark.parametrize(
    ("excluded", "statement"),
    [
        ("customer", "ALTER TABLE private.customer RENAME TO client"),
        ("private.*", "ALTER TABLE private.customer SET SCHEMA public; ALTER TABLE customer RENAME TO client"),
        ("private.*", "ALTER SCHEMA private RENAME TO open; ALTER TABLE open.customer RENAME TO client"),
    ],
)
def test_an_excluded_table_is_renamed(meltrun, database, excluded, statement):
    database.run(SHOP, f"CREATE SCHEMA private; SET search_path = private; {CUSTOMER}")
    database.mirror(f"--exclude={excluded}")
    database.run(statement)
    assert "was called private.customer" in meltrun.fail(*database.ingest, f"--exclude={excluded}")
    database.mirror(f"--exclude={excluded},client")
    assert "email" not in all_stored_columns(meltrun)
    database.mirror(f"--exclude={excluded}", "--include=*,client")
    assert database.mirrored("client") == [{"id": 1, "n": 1, "email": "a@b.c"}]


PARTITIONED = """CREATE TABLE whole (id int PRIMARY KEY, n int, email text) PARTITION BY RANGE (id)"""


@pytest.mark.parametrize(
    ("before", "restricted", "statement", "message"),
    [
        (
            f"{PARTITIONED}; ALTER TABLE whole ATTACH PARTITION customer DEFAULT",
            "whole",
            "ALTER TABLE whole DETACH PARTITION customer",
            "its column email is left out",
        ),
        (
            "ANALYZE customer",
            "customer",
            f"{PARTITIONED}; ALTER TABLE whole ATTACH PARTITION customer DEFAULT",
            "its column email is left out",
        ),
        (
            "ANALYZE customer",
            "customer",
            "ALTER TABLE customer DROP CONSTRAINT customer_pkey, ADD PRIMARY KEY (email)",
            "now has the column email",
        ),
    ],
    ids=["detached", "attached", "keyed"],
)
def test_other_ways_around_a_restriction_stop(meltrun, database, before, restricted, statement, message):
    database.run(SHOP, CUSTOMER, before)
    configure(meltrun, database, restricted)
    meltrun.run("run", "--once")
    database.run(statement)
    for _ in range(2):
        assert message in meltrun.fail("run", "--once")
    assert "email" not in all_stored_columns(meltrun)


def test_an_excluded_staging_table_may_replace_a_mirrored_one(database):
    database.run(CUSTOMER, "CREATE TABLE staged (LIKE customer INCLUDING ALL); INSERT INTO staged VALUES (2)")
    database.mirror("--exclude=stage*")
    database.run("DROP TABLE customer; ALTER TABLE staged RENAME TO customer")
    database.mirror("--exclude=stage*")
    database.check("customer")

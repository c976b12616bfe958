"""Mirrors as the first release left them. Each test makes one from a new mirror, as its ids are a server's."""

import json

import pyarrow
import pytest

from peers import pyiceberg_catalog

SHAPE = "version database schema name oid file partitions column_count columns key sends_changes membership"
COLUMN = "number name type modifier dimensions parts stamp fills_old_rows"


def only(names, members):
    return {name: members[name] for name in names.split()}


def make_released(meltrun, name, rows=None, without_column=None):
    """Leaves only what that release stored about the table, and gives it `rows` in place of its own."""
    table = pyiceberg_catalog(meltrun).load_table(f"shop.{name}")
    shape = only(SHAPE, json.loads(table.properties["meltrun.postgres"]))
    shape["columns"] = [only(COLUMN, column) for column in shape["columns"]]
    sources = json.loads(table.properties["meltrun.positions"])["sources"]
    positions = {"version": 1, "sources": {key: only("offset lsn xid", one) for key, one in sources.items()}}
    rows = pyarrow.Table.from_pylist(rows, table.schema().as_arrow()) if rows else table.scan().to_arrow()
    table.overwrite(rows, snapshot_properties={"meltrun.positions": json.dumps(positions)})
    edit = table.transaction().remove_properties("meltrun.positions")
    edit.set_properties({"meltrun.postgres": json.dumps(shape)}).commit_transaction()
    if without_column:
        table.update_schema().delete_column(without_column).commit()


def test_padding_is_corrected_once_and_numbers_stay_text(meltrun, database):
    database.run(
        "CREATE TABLE t (k char(3) PRIMARY KEY, total numeric); INSERT INTO t VALUES ('a', 1.50), ('b', 2)",
        "CREATE TABLE lists (id int PRIMARY KEY, codes char(2)[]); INSERT INTO lists VALUES (1, '{a}')",
        "CREATE TABLE filled (k char(2) PRIMARY KEY, total numeric); INSERT INTO filled VALUES ('de', 1.50)",
    )
    database.mirror("--format-version=2", "--schema=total string")
    make_released(meltrun, "t", [{"k": "a  ", "total": "1.50"}, {"k": "b  ", "total": "2"}])
    make_released(meltrun, "lists", [{"id": 1, "codes": ["a "]}])
    make_released(meltrun, "filled")
    database.run("DELETE FROM t WHERE k = 'b'; INSERT INTO filled VALUES ('fr', 0.125)")
    assert "public.filled" not in database.mirror()
    assert database.mirrored("t") == [{"k": "a", "total": "1.50"}]
    assert database.mirrored("lists") == [{"id": 1, "codes": ["a"]}]
    assert database.mirrored("filled") == [{"k": "de", "total": "1.50"}, {"k": "fr", "total": "0.125"}]
    database.run("ALTER TABLE t ADD more numeric")
    assert "copying" not in database.mirror()
    assert meltrun.types("shop.t") == {"k": "string", "total": "string", "more": "decimal(38, 0)"}
    database.verify("t")

    meltrun.run("pipeline", "resnapshot", "--table=shop.t")
    database.mirror()
    assert meltrun.types("shop.t")["total"] == "decimal(38, 1)"
    assert meltrun.types("shop.filled")["total"] == "string"


@pytest.mark.parametrize(
    ("columns", "options", "reason"),
    [
        ("k date, n int", [], "a change to it may have been missed"),
        ("k date PRIMARY KEY, n int", [], "may have merged"),
        ("k text PRIMARY KEY, n int", ["--select=k"], "may still hold column n"),
    ],
)
def test_other_faults_that_a_table_may_have_are_corrected_once(meltrun, database, columns, options, reason):
    database.run(f"CREATE TABLE t ({columns}); INSERT INTO t VALUES ('infinity', 1)")
    database.mirror("--format-version=2")
    make_released(meltrun, "t", without_column="n" if options else None)
    assert reason in database.mirror(*options)
    assert "copying" not in database.mirror(*options)
    database.verify("t")

"""Views in SQL and in each kind of catalog, and the functions that list a table's snapshots and files."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from harness import TABLE, TOKENS, eventually, unordered
from peers import pyiceberg_catalog
from servers import new_name
from tails import LAZY, add

VIEWS = "/v1/namespaces/shop/views"
SCHEMA = {"type": "struct", "fields": [{"id": 1, "name": "n", "type": "long", "required": False}]}


@pytest.fixture
def shop(meltrun):
    meltrun.ingest([{"n": n} for n in (1, 2, 3)], "--format-version=2")
    return meltrun


@pytest.fixture
def site(shop):
    with shop.serving(env=TOKENS) as site:
        yield site


def column(meltrun, statements):
    return sorted(next(iter(row.values())) for row in meltrun.sql(statements))


def metadata_of(meltrun, name):
    return json.loads(max((meltrun.folder / "warehouse/shop").glob(f"{name}-*/metadata/*")).read_text())


def version_with(namespace=("shop",), **sql_by_dialect):
    representations = [{"type": "sql", "dialect": dialect, "sql": sql} for dialect, sql in sql_by_dialect.items()]
    facts = {"version-id": 1, "schema-id": 0, "timestamp-ms": 1, "summary": {}, "default-namespace": namespace}
    return facts | {"representations": representations}


def view_with(name, **sql_by_dialect):
    return {"name": name, "schema": SCHEMA, "view-version": version_with(**sql_by_dialect), "properties": {}}


def console(site, query):
    return site.request("POST", "/api/sql", {"query": query})[1]


@pytest.mark.parametrize("kind", ["sqlite", "postgres", "reference", "meltrun"])
def test_a_views_life(meltrun, request, kind):
    if kind == "postgres":
        meltrun.use(request.getfixturevalue("postgres").new_database())
    elif kind == "reference":
        meltrun.use(request.getfixturevalue("reference_catalog").uri, request.getfixturevalue("minio"))
    elif kind == "meltrun":
        meltrun.use(request.getfixturevalue("site").url, MELTRUN_CATALOG_PROPERTY="token=may-write")
    space, other = new_name(), new_name()
    meltrun.ingest([{"n": n} for n in (1, 2, 3)], table=f"{space}.orders")
    meltrun.run("sql", f"CREATE VIEW {space}.big AS FROM orders WHERE n > 1")
    meltrun.run("sql", f"CREATE VIEW {other}.total (amount) AS SELECT sum(n) FROM {space}.big")
    assert meltrun.sql(f"FROM {other}.total") == [{"amount": 5}]
    assert column(meltrun, f"SHOW TABLES FROM {space}") == ["big", "orders"]
    assert f"{other}.total" in column(meltrun, "SHOW TABLES")
    assert [name for name in meltrun.json("table", "list") if name.startswith((space, other))] == [f"{space}.orders"]

    assert "exists already" in meltrun.fail("sql", f"CREATE VIEW {space}.big AS SELECT 0 AS n")
    meltrun.run("sql", f"CREATE VIEW IF NOT EXISTS {space}.big AS SELECT 0 AS n")
    assert column(meltrun, f"FROM {other}.total") == [5]
    for query, total in [("SELECT n, 'x' AS note FROM orders", 6), ("FROM orders WHERE n > 1", 5)]:
        assert column(meltrun, f"CREATE OR REPLACE VIEW {space}.big AS {query}; FROM {other}.total") == [total]

    assert "a table has that name" in meltrun.fail("sql", f"CREATE OR REPLACE VIEW {space}.orders AS SELECT 1")
    assert "a view has that name" in meltrun.fail("ingest", meltrun.write([{"n": 1}]), "--table", f"{space}.big")
    assert "is a view" in meltrun.fail("table", "drop", f"{space}.big")
    assert "is a table" in meltrun.fail("sql", f"DROP VIEW {space}.orders", status=2)

    meltrun.run("sql", f"DROP VIEW {space}.big; DROP VIEW IF EXISTS {space}.big")
    assert f"there is no view {space}.big" in meltrun.fail("sql", f"DROP VIEW {space}.big")
    assert "big does not exist" in meltrun.fail("sql", f"FROM {other}.total")
    assert not list(meltrun.folder.glob(f"warehouse/{space}/big-*/metadata/*"))


def test_a_rest_catalog_without_views(meltrun, seaweed):
    meltrun.use(seaweed.uri, seaweed, MELTRUN_CATALOG_PROPERTY="rest.sigv4-enabled=true")
    space = new_name()
    meltrun.ingest([{"n": 1}], "--format-version=2", table=f"{space}.orders")
    assert "does not support views" in meltrun.fail("sql", f"CREATE VIEW {space}.v AS FROM orders")
    assert column(meltrun, f"DROP VIEW IF EXISTS {space}.v; SHOW TABLES FROM {space}") == ["orders"]


def test_the_text_and_the_schema_are_stored(shop):
    text = "/* größe; */ select n AS \"as\", ';' , [{'u': 1.5}] l, uuid() u, map {1: now()} m\n  from ORDERS -- all"
    shop.run("sql", f'select \'é\'; create /* é as */ view SHOP."as" ("é as", b) As\n{text}\n; -- done')
    view = metadata_of(shop, "as")
    (version,) = view["versions"]
    assert version["representations"] == [{"type": "sql", "sql": text, "dialect": "duckdb"}]
    assert version["default-namespace"] == ["shop"]
    fields = view["schemas"][0]["fields"]
    assert [field["name"] for field in fields] == ["é as", "b", "l", "u", "m"]
    assert [field["type"] for field in fields if isinstance(field["type"], str)] == ["long", "string", "uuid"]
    assert fields[2]["type"]["element"]["fields"][0]["type"] == "decimal(2, 1)"
    assert fields[4]["type"]["value"] == "timestamptz"
    described = [(row["column_name"], row["column_type"]) for row in shop.sql("DESCRIBE shop.AS")]
    assert described[:2] == [("é as", "BIGINT"), ("b", "VARCHAR")]


def test_unqualified_names_are_in_the_default_namespace(shop):
    shop.ingest([{"n": 7}], table="eu.shop.orders")
    queries = {
        "FROM orders": [7],
        "WITH orders AS (SELECT n + 1 AS n FROM orders) FROM orders": [8],
        "FROM (WITH orders AS (SELECT 0 AS n) FROM orders) UNION ALL FROM orders": [0, 7],
        "SELECT (SELECT max(n) FROM orders) FROM orders a JOIN orders b ON a.n IN (FROM orders)": [7],
        "WITH RECURSIVE r AS (FROM orders UNION ALL SELECT n + 1 FROM r WHERE n < 8) FROM r": [7, 8],
        "FROM (VALUES ((FROM orders)))": [7],
        'SELECT "7" FROM (PIVOT orders ON n IN (7) USING count(*))': [1],
    }
    for query, expected in queries.items():
        shop.run("sql", f'USE "eu.shop"; CREATE OR REPLACE VIEW shop.v AS {query}')
        assert column(shop, "USE shop; CREATE TEMP TABLE orders AS SELECT 99 AS n; FROM v") == expected, query
    assert metadata_of(shop, "v")["versions"][0]["default-namespace"] == ["eu", "shop"]


def test_a_view_keeps_its_columns_when_its_tables_gain_more(shop):
    shop.run("sql", "CREATE VIEW shop.pairs (x) AS FROM orders a, orders b WHERE a.n = 1 AND b.n = 2")
    shop.ingest([{"n": 4, "note": "new"}])
    assert shop.sql("FROM shop.pairs") == [{"x": 1, "n_1": 2}]


def test_a_view_reads_uncommitted_rows_and_earlier_snapshots(shop):
    first = shop.show()["snapshot_id"]
    shop.serve("ingest", add(shop, [{"n": 4, "note": "new"}]), "--table", TABLE, *LAZY)
    eventually(lambda: column(shop, f"FROM {TABLE}") == [1, 2, 3, 4])
    shop.run("sql", "CREATE VIEW shop.v AS SELECT n FROM orders; CREATE VIEW shop.notes AS SELECT note FROM orders")
    assert column(shop, "FROM shop.v") == [1, 2, 3, 4]
    assert column(shop, "FROM shop.notes WHERE note IS NOT NULL") == ["new"]
    assert column(shop, "SET live = false; FROM shop.v") == [1, 2, 3]
    assert column(shop, f"FROM shop.v AT (VERSION => {first})") == [1, 2, 3]


def test_a_transaction_sees_its_own_changes_to_views(shop):
    replacing = "CREATE OR REPLACE VIEW fresh.v AS SELECT {0} AS n; CREATE TEMP TABLE t{0} AS FROM fresh.v;"
    assert column(shop, f"BEGIN; {replacing.format(1)} {replacing.format(2)} FROM t1 UNION FROM t2") == [1, 2]


def test_a_prepared_statement_sees_a_replaced_view(shop):
    prepared = "CREATE VIEW shop.v AS SELECT 1; PREPARE p AS FROM shop.v"
    assert column(shop, f"{prepared}; CREATE OR REPLACE VIEW shop.v AS SELECT 2; EXECUTE p") == [2]


def test_temporary_views_are_not_stored(shop):
    shop.run("sql", "CREATE VIEW shop.v AS SELECT 1")
    assert column(shop, "USE shop; CREATE TEMP VIEW v AS SELECT 2; DROP VIEW v; FROM v") == [1]


def test_a_bad_definition_changes_nothing(shop):
    shop.run("sql", "CREATE VIEW shop.a AS FROM orders; CREATE VIEW shop.b AS FROM a")
    for definition, complaint in {
        "shop.a AS FROM b": "view shop.a would read itself",
        "shop.v AS FROM nothing": "nothing does not exist",
        "shop.v AS SELECT m FROM orders": '"m" not found',
        "shop.v AS SELECT $1": "parameter",
        "shop.v (x, y) AS FROM orders": "More VIEW aliases",
        "shop.v (x, X) AS SELECT 1, 2": "two columns named X",
        "v AS SELECT 1": "needs one namespace",
        "eu.shop.v AS SELECT 1": '"eu.shop".paid_orders',
        'shop."../v" AS SELECT 1': "without a dot",
        'shop."a/b" AS SELECT 1': "without any of",
        "meltrun.ledger AS SELECT 1": "reserved",
        "TEMP.v AS SELECT 1": "reserved",
    }.items():
        assert complaint in shop.run("sql", f"CREATE OR REPLACE VIEW {definition}", status=None).stderr, definition
    assert "WITH RECURSIVE" in shop.fail("sql", "CREATE RECURSIVE VIEW shop.v (n) AS SELECT 1", status=2)
    assert column(shop, "SHOW TABLES") == ["shop.a", "shop.b", TABLE]
    assert column(shop, "FROM shop.b") == [1, 2, 3]


def test_views_that_others_stored(shop, site):
    site.post(VIEWS, view_with("theirs", spark="SELECT 1", trino="SELECT 1"))
    site.post(VIEWS, view_with("both", spark="SELECT 1", PostgreSQL="SELECT max(n) FROM orders"))
    site.post(VIEWS, view_with("ping", duckdb="FROM pong"))
    site.post(VIEWS, view_with("pong", duckdb="FROM ping"))
    site.post(VIEWS, view_with("broken", duckdb="SELEC 1"))
    assert shop.sql("FROM shop.both") == [{"n": 3}]
    assert "view shop.theirs has SQL only for spark and trino" in shop.fail("sql", "FROM shop.theirs")
    assert 'recursively bind view "ping"' in shop.fail("sql", "FROM shop.ping")
    assert "view shop.broken: syntax error" in shop.fail("sql", "FROM shop.broken")
    assert "theirs" in column(shop, "SHOW TABLES FROM shop")
    assert column(shop, "SELECT data_type FROM information_schema.columns WHERE table_name = 'theirs'") == ["BIGINT"]
    assert "CREATE VIEW shop.ping AS FROM pong" in column(shop, "SELECT sql FROM duckdb_views()")

    replacing = "CREATE OR REPLACE VIEW shop.theirs AS SELECT 5 AS n; FROM shop.theirs"
    assert "would lose its SQL for spark and trino" in shop.fail("sql", replacing, status=2)
    allowing = {"action": "set-properties", "updates": {"replace.drop-dialect.allowed": "true"}}
    site.post(f"{VIEWS}/theirs", {"updates": [allowing]})
    assert column(shop, replacing) == [5]


def test_the_console_stays_confined_inside_views(shop, site):
    shop.run("sql", "CREATE VIEW shop.v AS FROM orders; CREATE VIEW shop.settings AS FROM duckdb_settings()")
    site.post(VIEWS, view_with("file", duckdb=f"SELECT size FROM read_text('{shop.folder}/log')"))
    site.post(VIEWS, view_with("two", duckdb="SET threads = 9; SELECT 1"))
    assert console(site, "SELECT sum(n) FROM shop.v")["rows"] == [["6"]]
    for query, complaint in {
        "FROM shop.settings": "does not run duckdb_settings()",
        "FROM shop.file": "disabled by configuration",
        "FROM shop.two": "not one SELECT statement",
        "CREATE VIEW shop.w AS SELECT 1": "only runs queries",
        "DROP VIEW shop.v": "only runs queries",
    }.items():
        assert complaint in str(console(site, query)), query
    for call, count in {f"snapshots('{TABLE}')": "1", f"files('{TABLE}')": "1", f"changes('{TABLE}', 0)": "3"}.items():
        assert console(site, f"SELECT count(*) FROM {call}")["rows"] == [[count]]


def test_the_server_refuses_bad_changes_to_views(shop, site):
    stored = site.post(VIEWS, view_with("v", duckdb="SELECT 1"))
    outside = f"{shop.folder}/outside"
    current = {"action": "set-current-view-version", "view-version-id": -1}
    for path, body in [
        (VIEWS, view_with("w")),
        (VIEWS, view_with("w", duckdb=7)),
        (VIEWS, view_with("a.b", duckdb="SELECT 1")),
        *(
            (VIEWS, view_with("w", duckdb="SELECT 1") | more)
            for more in [{"location": outside}, {"properties": {"write.metadata.path": outside}}, {"schema": "long"}]
        ),
        ("/v1/namespaces/shop/register-view", {"name": "w", "metadata-location": shop.show()["metadata_location"]}),
        ("/v1/namespaces/shop/register", {"name": "w", "metadata-location": stored["metadata-location"]}),
        *(
            (f"{VIEWS}/v", {"updates": updates})
            for updates in [
                [{"action": "add-snapshot"}],
                [current],
                [current | {"view-version-id": 9}],
                [{"action": "set-location", "location": outside}],
                [{"action": "set-properties", "updates": {"version.history.num-entries": "0"}}],
                [{"action": "add-view-version", "view-version": version_with(spark="SELECT 1")}, current],
            ]
        ),
    ]:
        assert site.request("POST", path, body)[0] == 400, body
    stale = {"requirements": [{"type": "assert-view-uuid", "uuid": "other"}], "updates": []}
    assert site.request("POST", f"{VIEWS}/v", stale)[0] == 409
    assert site.request("DELETE", "/v1/namespaces/shop/tables/v")[0] == 404
    assert site.request("DELETE", f"{VIEWS}/orders")[0] == 404
    assert site.request("GET", f"{VIEWS}/v", headers={"Authorization": "Bearer may-read"}) == (200, stored)
    assert column(shop, "SHOW TABLES") == [TABLE, "shop.v"]


@pytest.mark.parametrize("kind", ["rest", "jdbc"])
def test_spark_and_meltrun_list_each_others_views(meltrun, spark, postgres, kind):
    lake, database = new_name(), postgres.new_database()
    meltrun.use(database, MELTRUN_CATALOG_NAME=lake)
    meltrun.ingest([{"n": 1}, {"n": 2}])
    meltrun.run("sql", "CREATE VIEW shop.ours AS SELECT n FROM orders WHERE n > 1")
    with meltrun.serving() as site:
        jdbc = f"jdbc:postgresql://{database.split('@')[1]}?user={postgres.user}&password={postgres.password}"
        uri = site.url if kind == "rest" else jdbc
        spark.attach(lake, {"type": kind, "uri": uri, "warehouse": str(meltrun.folder / "warehouse")})
        spark.sql(f"CREATE VIEW {lake}.shop.theirs AS SELECT 1 AS n")
        assert sorted(row.viewName for row in spark.sql(f"SHOW VIEWS IN {lake}.shop")) == ["ours", "theirs"]
        assert [row.n for row in spark.sql(f"SELECT * FROM {lake}.shop.ours")] == [2]
        assert [row.tableName for row in spark.sql(f"SHOW TABLES IN {lake}.shop")] == ["orders"]
    assert column(meltrun, "SHOW TABLES FROM shop") == ["orders", "ours", "theirs"]
    assert "has SQL only for spark" in meltrun.fail("sql", "FROM shop.theirs")


def test_the_first_view_upgrades_a_catalog_without_the_type_column(shop):
    with closing(sqlite3.connect(shop.folder / "warehouse/catalog.db")) as catalog:
        catalog.execute("ALTER TABLE iceberg_tables DROP COLUMN iceberg_type")
    with shop.serving() as site:
        assert site.get(VIEWS)["identifiers"] == []
        assert column(shop, "CREATE VIEW shop.v AS FROM orders; FROM shop.v") == [1, 2, 3]
        listed = [site.get(f"/v1/namespaces/shop/{kind}")["identifiers"] for kind in ("tables", "views")]
        assert [[one["name"] for one in names] for names in listed] == [["orders"], ["v"]]
    assert pyiceberg_catalog(shop).list_tables("shop") == [("shop", "orders")]


def test_cleaning_and_purging_leave_a_view_in_the_tables_folder(shop, site):
    view = site.post(VIEWS, view_with("v", duckdb="SELECT 1") | {"location": shop.show()["location"]})
    assert "or a view" in shop.run("clean", TABLE, "--orphans-older-than=0s").stderr
    shop.run("table", "drop", TABLE, "--purge")
    assert site.get(f"{VIEWS}/v") == view
    shop.ingest([{"n": 4}])
    assert shop.show()["location"] != view["metadata"]["location"]


def test_a_view_whose_file_is_lost_can_be_dropped(shop):
    shop.run("sql", "CREATE VIEW shop.v AS SELECT 1")
    shutil.rmtree(next(shop.folder.glob("warehouse/shop/v-*")))
    assert "metadata.json" in shop.fail("sql", "FROM shop.v")
    assert column(shop, "DROP VIEW shop.v; SHOW TABLES") == [TABLE]


def test_snapshots_and_files_give_what_the_commands_do(meltrun):
    rows = [{"id": n, "region": None if n > 2 else "eu"} for n in range(6)]
    meltrun.ingest(rows, "--key=id", "--partition-by=region", "--property=self-optimizing.enabled=false")
    meltrun.ingest(rows[:1])
    files = meltrun.json("table", "files", TABLE)
    assert {file["content"] for file in files} == {"data", "deletion_vector"}
    assert unordered(meltrun.sql(f"FROM files('{TABLE}')")) == unordered(files)

    instant = "strftime(committed_at, '%Y-%m-%dT%H:%M:%S.%gZ') AS committed_at"
    assert meltrun.sql(f"SELECT * REPLACE ({instant}) FROM snapshots('{TABLE}')") == meltrun.json(
        "table", "snapshots", TABLE
    )
    types = {row["column_name"]: row["column_type"] for row in meltrun.sql(f"DESCRIBE FROM snapshots('{TABLE}')")}
    assert (types["committed_at"], types["summary"]) == ("TIMESTAMP WITH TIME ZONE", "MAP(VARCHAR, VARCHAR)")
    assert "there is no table shop.order" in meltrun.fail("sql", "FROM files('shop.order')")

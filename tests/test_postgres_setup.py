"""What a mirror needs of PostgreSQL, and what it leaves behind when that is missing."""

import json
import re
import subprocess

import pytest

import servers
from databases import BUMP, PIPELINE, SHOP, Database
from harness import TIMEOUT_S, eventually


def test_each_missing_grant_names_its_statement(meltrun, database, postgres):
    role = servers.new_name()
    database.run(
        SHOP, f"CREATE ROLE {role} LOGIN PASSWORD '{postgres.password}'; ALTER TABLE items ENABLE ROW LEVEL SECURITY"
    )
    database.ingest[1] = database.url.replace(postgres.user, role)
    run = []
    while (result := meltrun.run(*database.ingest, status=None)).returncode != 0:
        statements = re.findall(r"(?:GRANT|ALTER) [^;]*;", result.stderr.split("Amazon")[0])
        assert statements, result.stderr
        assert len(run) < 12, result.stderr
        database.run(*statements)
        run += statements
    assert all(any(word in one for one in run) for word in ("REPLICATION", "SELECT", "BYPASSRLS", "OWNER", "CREATE ON"))
    database.check("orders", "items")


@pytest.mark.parametrize("is_owner", [True, False])
def test_a_dry_run_gives_one_script_for_all_that_is_missing(meltrun, tmp_path_factory, is_owner):
    folder = tmp_path_factory.mktemp("unready")
    with servers.postgres(folder, "--wal_level=replica", "--max_replication_slots=0") as server:
        database = Database(meltrun, server.new_database())
        owner = "ALTER TABLE orders OWNER TO reader; ALTER TABLE items OWNER TO reader; ALTER TABLE {} OWNER TO reader"
        odd = '"a\nDROP TABLE orders; --"'
        database.run(
            f"{SHOP}; CREATE ROLE reader LOGIN PASSWORD '{server.password}'",
            f"CREATE TABLE {odd} AS SELECT 1 AS n; UPDATE {odd} SET n = 2",
            "ALTER TABLE items ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
            owner.format(odd) if is_owner else "SELECT",
        )
        database.await_statistics()
        meltrun.configure(
            f'[[pipeline]]\nsource = "{database.url.replace(server.user, "reader")}"\ntable = "shop.{{table}}"'
        )
        script = meltrun.run("run", "--dry-run", status=1).stdout
        assert (
            json.loads(meltrun.run("run", "--dry-run", "--json", status=1).stdout)["pipelines"][0]["script"] == script
        )
        assert "SET wal_level = logical" in script
        assert "SET max_replication_slots" in script
        assert ("CREATE PUBLICATION" in script) != is_owner
        subprocess.run(
            ["psql", "-qv", "ON_ERROR_STOP=1", database.url], input=script, text=True, check=True, timeout=TIMEOUT_S
        )
    with servers.postgres(folder, port=server.port):
        assert "would write to shop.orders" in meltrun.run("run", "--dry-run").stdout
        meltrun.run("run", "--once")
        database.run(BUMP)
        meltrun.run("run", "--once")
        database.check("orders", "items")
        assert len(database.status()["tables"]) == 3


def test_someone_elses_publication_is_left_alone(meltrun, database, postgres):
    role = servers.new_name()
    database.run(SHOP, f"CREATE ROLE {role} LOGIN REPLICATION PASSWORD '{postgres.password}'")
    database.run(f"GRANT SELECT ON orders, items TO {role}")
    has_filters_and_schemas = servers.postgres_version() >= 15
    database.ingest[1:2] = [database.url.replace(postgres.user, role), "--publication=theirs"]
    database.run("CREATE PUBLICATION theirs FOR TABLE orders WITH (publish = 'insert')")
    assert "SET (publish = 'insert, update, delete, truncate')" in meltrun.fail(*database.ingest)
    database.run("ALTER PUBLICATION theirs SET (publish = 'insert, update, delete, truncate')")
    if has_filters_and_schemas:
        database.run("ALTER PUBLICATION theirs SET TABLE orders WHERE (id > 1)")
        assert "only some rows" in meltrun.fail(*database.ingest)
        database.run("ALTER PUBLICATION theirs SET TABLE orders")
    database.mirror()
    assert database.mirrored("items") is None
    assert "ADD TABLE" in meltrun.fail(*database.ingest, "--include=orders,items")
    items = "TABLES IN SCHEMA public" if has_filters_and_schemas else "TABLE items"
    database.run(BUMP, f"ALTER PUBLICATION theirs ADD {items}", BUMP)
    database.mirror()
    database.check("orders", "items")
    meltrun.run("pipeline", "drop", "--source", database.ingest[1])
    assert database.value("SELECT pubname FROM pg_publication") == "theirs"


UNIDENTIFIED = {
    "no key": ("CREATE TABLE t (n int)", "REPLICA IDENTITY FULL"),
    "nothing": (
        "CREATE TABLE t (n int PRIMARY KEY); ALTER TABLE t REPLICA IDENTITY NOTHING",
        "REPLICA IDENTITY DEFAULT",
    ),
    "a deferred key": ("CREATE TABLE t (n int PRIMARY KEY DEFERRABLE)", "REPLICA IDENTITY FULL"),
    "partitions": (
        "CREATE TABLE t (n int) PARTITION BY LIST (n); ALTER TABLE t REPLICA IDENTITY FULL;"
        " CREATE TABLE p PARTITION OF t DEFAULT",
        "ADD PRIMARY KEY",
    ),
}
if servers.postgres_version() >= 18:
    UNIDENTIFIED["a virtual column"] = (
        "CREATE TABLE t (n int, v int GENERATED ALWAYS AS (n) VIRTUAL); ALTER TABLE t REPLICA IDENTITY FULL",
        "ADD PRIMARY KEY",
    )


@pytest.mark.parametrize("case", UNIDENTIFIED)
def test_no_replica_identity(meltrun, database, case):
    table, remedy = UNIDENTIFIED[case]
    database.run(table, "INSERT INTO t VALUES (1)")
    assert remedy in database.mirror()
    database.run("INSERT INTO t VALUES (5)")
    database.mirror()
    assert meltrun.numbers("shop.t") == [1, 5]
    database.run("UPDATE t SET n = n + 1")  # It must not be refused.
    database.await_statistics()
    error = meltrun.fail(*database.ingest)
    assert remedy in error
    database.run(re.search(r"ALTER [^;]*", error)[0].replace("...", "n"))
    database.mirror()
    assert meltrun.numbers("shop.t") == [2, 6]


def test_a_key_that_goes_is_unpublished(meltrun, database):
    database.run(SHOP, BUMP)
    process = database.follow()
    database.await_equal(process, "orders")
    database.run("ALTER TABLE orders DROP CONSTRAINT orders_pkey")
    database.await_state(process, "orders", "stopped")
    database.run(BUMP)


@pytest.mark.parametrize(("setting", "value"), [("wal_level", "replica"), ("synchronous_standby_names", "ANY 1 (a,*)")])
def test_a_wrong_setting(meltrun, tmp_path_factory, setting, value):
    with servers.postgres(
        tmp_path_factory.mktemp("set"), f"--{setting}={value}", "--synchronous_commit=local"
    ) as server:
        assert f"ALTER SYSTEM SET {setting} = " in meltrun.fail(*Database(meltrun, server.new_database()).ingest)


def test_an_unlogged_partition(meltrun, database):
    database.run("CREATE TABLE t (n int) PARTITION BY LIST (n); CREATE UNLOGGED TABLE p PARTITION OF t DEFAULT")
    assert "SET LOGGED" in meltrun.fail(*database.ingest)


def test_a_lock_on_a_new_table_holds_up_no_other(database):
    database.run(SHOP)
    process = database.follow(freshness="1s")
    database.await_equal(process, "orders")
    with database.connect() as connection:
        connection.cursor().execute("CREATE TABLE t (n int PRIMARY KEY); COMMIT; BEGIN; LOCK t IN SHARE MODE")
        database.run(BUMP)
        database.await_equal(process, "orders")
    database.await_equal(process, "t")


def test_a_failed_first_commit_leaves_nothing(meltrun, database):
    database.run("CREATE TABLE t (n int PRIMARY KEY)")
    meltrun.write([], "warehouse/shop")
    meltrun.fail(*database.ingest)
    assert database.slots() == database.run("SELECT * FROM pg_publication") == []


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--include=order"], 1, "orders"),
        (["--include=x*"], 1, "no table to mirror"),
        (["--select=m"], 1, "none of the tables has a column m"),
        (["--table=shop.all"], 2, "would both go to shop.all"),
        (["--table=shop.{topic}"], 2, "no {topic}"),
        (["--partition-by=m"], 2, "--partition-by for public.items"),
        (["--slot=No"], 2, "small letters"),
        (["--key=n"], 2, "--key is not for a postgres:// source"),
        (["--where=m > 1"], 1, 'no column "m"'),
        (["events.jsonl"], 2, "must be the only one"),
    ],
)
def test_wrong_options_leave_nothing(meltrun, database, options, status, message):
    database.run(SHOP)
    command = database.ingest[:2] if "--table" in options[0] else database.ingest
    assert message in meltrun.fail(*command, *options, status=status)
    assert database.run("SELECT * FROM pg_publication") == []
    eventually(lambda: not database.slots())


def test_other_rows_are_not_replaced(meltrun, database):
    database.run(SHOP)
    meltrun.ingest([{"id": 7}], "--name", PIPELINE)
    assert "has rows that are not from public.orders" in meltrun.fail(*database.ingest)
    assert meltrun.rows() == [{"id": 7}]

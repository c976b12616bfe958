"""Other engines attached to meltrun's REST catalog, and requests that they would not send."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow
import pytest
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import CommitFailedException

from harness import FOLLOW, TABLE, TIMEOUT_S, Meltrun, eventually
from peers import duckdb_connection, pyiceberg_catalog, rows_of
from servers import new_name

TOKEN = "a-long-secret"
TABLES = "/v1/namespaces/shop/tables"
ORDERS = f"{TABLES}/orders"
SCHEMA = {"type": "struct", "fields": [{"id": 1, "name": "n", "type": "long", "required": False}]}


@pytest.fixture
def site(meltrun):
    with meltrun.serving(env={"MELTRUN_TOKEN": TOKEN}) as site:
        yield site


def numbers(values):
    return pyarrow.table({"n": pyarrow.array(values, pyarrow.int64())})


def commit(*updates, requirements=()):
    return {"requirements": list(requirements), "updates": list(updates)}


def setting(**properties):
    return {"action": "set-properties", "updates": properties}


@pytest.mark.parametrize(("kit", "count"), [("CatalogKit", 100), ("ViewCatalogKit", 50)])
def test_icebergs_own_catalog_tests_pass(meltrun, minio, kit, count):
    warehouse = f"s3://{minio.new_bucket()}/lake"
    meltrun.use("sqlite:///catalog.db", minio, MELTRUN_WAREHOUSE=warehouse)
    jars = ":".join([*map(str, Path(os.environ["MELTRUN_JARS"]).glob("catalog/*.jar")), "."])
    sources = Path(__file__).parent.glob("catalog/*Kit.java")
    subprocess.run(["javac", "-proc:none", "-cp", jars, "-d", ".", *sources], cwd=meltrun.folder, timeout=TIMEOUT_S)
    with meltrun.serving() as site:
        settings = {"uri": site.url, "warehouse": warehouse, **minio.properties}
        command = ["java", "-XX:TieredStopAtLevel=1", "-cp", jars, *(f"-Dkit.{k}={v}" for k, v in settings.items())]
        command += ["org.junit.platform.console.ConsoleLauncher", "execute", "-c", kit, "--details=summary"]
        result = subprocess.run(command, cwd=meltrun.folder, capture_output=True, text=True, timeout=3 * TIMEOUT_S)
    assert result.returncode == 0, result.stdout
    assert int(re.search(r"(\d+) tests successful", result.stdout)[1]) >= count


@pytest.mark.parametrize("version", [1, 2, 3])
def test_spark_creates_writes_and_reads(meltrun, site, spark, version):
    lake = new_name()
    spark.attach(lake, {"type": "rest", "uri": site.url, "token": TOKEN})
    for statement in [
        "CREATE NAMESPACE {0}.shop",
        "CREATE TABLE {0}.shop.draft USING iceberg PARTITIONED BY (bucket(2, n))"
        f" TBLPROPERTIES ('format-version' = '{version}') AS SELECT id AS n FROM range(5)",
        "ALTER TABLE {0}.shop.draft RENAME TO shop.orders",
        "ALTER TABLE {0}.shop.orders ADD COLUMN note string",
        "ALTER TABLE {0}.shop.orders WRITE ORDERED BY n",
        "ALTER TABLE {0}.shop.orders CREATE TAG before",
        "INSERT INTO {0}.shop.orders VALUES (5, 'five')",
        "DELETE FROM {0}.shop.orders WHERE n = 0",
        "CALL {0}.system.expire_snapshots('shop.orders', TIMESTAMP '2999-01-01')",
    ]:
        spark.sql(statement.format(lake))
    assert meltrun.numbers() == [1, 2, 3, 4, 5]
    assert len(meltrun.rows("--ref", "before")) == 5
    assert meltrun.show()["format_version"] == version
    if version > 1:
        meltrun.ingest([{"n": 6}])
    assert sorted(row.n for row in spark.sql(f"FROM {lake}.shop.orders SELECT n")) == meltrun.numbers()


def test_pyiceberg_creates_writes_and_reads(meltrun, site):
    catalog = RestCatalog("lake", uri=site.url, token=TOKEN)
    catalog.create_namespace("shop", {"team": "checkout"})
    with catalog.create_table_transaction(TABLE, numbers([]).schema) as creation:
        creation.append(numbers([1, 2]))
    meltrun.ingest([{"n": 3}])
    table = catalog.load_table(TABLE)
    table.delete("n = 1")
    assert rows_of(table.scan().to_arrow()) == meltrun.rows() == [{"n": 2}, {"n": 3}]
    assert pyiceberg_catalog(meltrun).load_namespace_properties("shop")["team"] == "checkout"

    catalog.drop_table(TABLE)
    assert catalog.register_table("shop.again", table.metadata_location).scan().to_arrow().num_rows == 2
    catalog.purge_table("shop.again")
    assert not [path for path in (meltrun.folder / "warehouse/shop").rglob("*") if path.is_file()]


def test_duckdb_attaches_reads_and_creates(meltrun, site):
    meltrun.ingest([{"id": 1, "n": 1}, {"id": 2, "n": 2}], "--key", "id")
    meltrun.ingest([{"id": 1, "n": 3}])
    connection = duckdb_connection("httpfs")
    connection.execute(f"ATTACH '' AS lake (TYPE iceberg, ENDPOINT '{site.url}', TOKEN '{TOKEN}')")
    assert rows_of(connection.sql("FROM lake.shop.orders").to_arrow_table()) == meltrun.rows() != []
    connection.execute("CREATE TABLE lake.shop.made AS SELECT 7 AS n")
    assert meltrun.numbers("shop.made") == [7]


def test_clients_learn_where_the_store_is_and_not_its_keys(meltrun, minio):
    meltrun.use("sqlite:///catalog.db", minio, MELTRUN_WAREHOUSE=f"s3://{minio.new_bucket()}")
    meltrun.ingest([{"n": 1}], "--format-version", 2)
    given = {name: value for name, value in minio.properties.items() if name != "io-impl"}
    with meltrun.serving(*(f"--storage-property={name}={value}" for name, value in given.items())) as site:
        keys = {name: value for name, value in given.items() if "key" in name}
        assert RestCatalog("lake", uri=site.url, **keys).load_table(TABLE).scan().to_arrow() == numbers([1])
        assert minio.secret_key not in str([site.get(path) for path in ("/v1/config", ORDERS, "/api/status")])


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_concurrent_committers_lose_nothing(meltrun, postgres, kind):
    if kind == "postgres":
        meltrun.use(postgres.new_database())
    meltrun.ingest([{"n": 0}], "--format-version", 2)
    with meltrun.serving() as site:
        local = meltrun.serve("ingest", f"{TABLE}.jsonl", "--table", TABLE, *FOLLOW)

        def append(n):
            while True:
                try:
                    return RestCatalog("lake", uri=site.url).load_table(TABLE).append(numbers([n]))
                except CommitFailedException:
                    continue

        def write(n):
            if n % 3 == 0:
                meltrun.write([{"n": n}], f"{TABLE}.jsonl", "a")
            elif n % 3 == 1:
                append(n)
            else:  # meltrun is a client of the catalog too.
                meltrun.run("ingest", meltrun.write([{"n": n}], f"{n}.jsonl"), "--table", TABLE, "--catalog", site.url)
            site.post(ORDERS, commit(setting(**{f"seen-{n}": "yes"})))

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(write, range(1, 25), timeout=TIMEOUT_S))
        eventually(lambda: len(meltrun.numbers()) >= 25)
        meltrun.stop(local)
    assert meltrun.numbers() == list(range(25))
    assert sum(name.startswith("seen-") for name in meltrun.show()["properties"]) == 24


def test_a_transaction_changes_all_of_its_tables_or_none(meltrun, site):
    for name in "ab":
        meltrun.ingest([{"n": 1}], table=f"shop.{name}")

    def attempt(schema_id):
        requirements = {"a": [], "b": [{"type": "assert-current-schema-id", "current-schema-id": schema_id}]}
        changes = [
            {"identifier": {"namespace": ["shop"], "name": name}, **commit(setting(x="1"), requirements=own)}
            for name, own in requirements.items()
        ]
        status, _ = site.request("POST", "/v1/transactions/commit", {"table-changes": changes})
        return status, ["x" in meltrun.show(f"shop.{name}")["properties"] for name in "ab"]

    assert attempt(7) == (409, [False, False])
    assert attempt(0) == (204, [True, True])


def test_a_renamed_table_keeps_its_folder_and_its_cost(meltrun):
    meltrun.ingest([{"n": 1}])
    names = [{"namespace": ["shop"], "name": name} for name in ("orders", "old")]
    with meltrun.serving() as site:
        site.post("/v1/tables/rename", dict(zip(["source", "destination"], names, strict=True)))
        site.post(TABLES, {"name": "orders", "schema": SCHEMA})
        site.ask("DELETE", ORDERS + "?purgeRequested=true")
    assert meltrun.numbers("shop.old") == [1]
    meltrun.ingest([{"n": 2}])
    meltrun.run("table", "drop", TABLE, "--purge")
    assert meltrun.numbers("shop.old") == [1]
    stored = {one["name"]: one["stored"]["data_bytes"] for one in meltrun.json("cost")["tables"]}
    assert stored == {TABLE: 0, "shop.old": meltrun.show("shop.old")["data_bytes"]}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """One server for the requests that must change nothing."""
    meltrun = Meltrun(tmp_path_factory.mktemp("shop"))
    meltrun.ingest([{"n": 1}])
    (meltrun.folder / "warehouse/link").symlink_to(meltrun.folder)
    with meltrun.serving() as site:
        site.folder = meltrun.folder
        site.before = site.get(ORDERS)
        yield site


def refusal(site, method, path, body=None):
    status, answer = site.request(method, path, body)
    assert answer["error"]["code"] == status
    assert answer["error"]["message"]
    assert site.get(ORDERS) == site.before
    assert site.get(TABLES)["identifiers"] == [{"namespace": ["shop"], "name": "orders"}]
    return status, answer["error"]["type"]


@pytest.mark.parametrize(
    "requirement",
    [
        {"type": "assert-create"},
        {"type": "assert-table-uuid", "uuid": "00000000-0000-0000-0000-000000000000"},
        {"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": None},
        {"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": 1},
        {"type": "assert-ref-snapshot-id", "ref": "other", "snapshot-id": 1},
        {"type": "assert-last-assigned-field-id", "last-assigned-field-id": 9},
        {"type": "assert-current-schema-id", "current-schema-id": 9},
        {"type": "assert-last-assigned-partition-id", "last-assigned-partition-id": 9},
        {"type": "assert-default-spec-id", "default-spec-id": 9},
        {"type": "assert-default-sort-order-id", "default-sort-order-id": 9},
    ],
    ids=str,
)
def test_a_requirement_that_fails_stops_the_commit(shop, requirement):
    body = commit(setting(x="1"), requirements=[requirement])
    assert refusal(shop, "POST", ORDERS, body) == (409, "CommitFailedException")


def table_with(**members):
    return {"name": "new", "schema": SCHEMA, **members}


def schema_with(**members):
    return {"type": "struct", "fields": [*SCHEMA["fields"], {**SCHEMA["fields"][0], "id": 2, "name": "m", **members}]}


def partitioned(source, transform):
    return table_with(**{"partition-spec": {"fields": [{"source-id": source, "name": "p", "transform": transform}]}})


MALFORMED = [
    *((TABLES, body) for body in [b"{", b"[]", b"null", b"\xff", b'{"a":' * 5000 + b"1" + b"}" * 5000, {}]),
    *((TABLES, table_with(name=name)) for name in ["", "..", "a/b", "a.b", "a\n", "x" * 300, 7, None]),
    *((TABLES, table_with(schema=schema)) for schema in [{}, 7, "long", {"type": "struct", "fields": 7}]),
    *((TABLES, table_with(schema=schema_with(**one))) for one in [{"id": 1}, {"name": "n"}, {"type": "lung"}]),
    (TABLES, table_with(schema=schema_with(type="variant"))),
    (TABLES, table_with(schema={**SCHEMA, "identifier-field-ids": [9]})),
    *((TABLES, table_with(properties=given)) for given in [{"format-version": "4"}, {"format-version": "x"}, {"a": 1}]),
    *((TABLES, partitioned(*field)) for field in [(9, "identity"), (1, "day"), (1, "bucket[0]"), (1, "what")]),
    *(("/v1/namespaces", {"namespace": levels}) for levels in [[], [""], [".."], ["a.b"], ["a/b"], "a", [7]]),
    ("/v1/tables/rename", {"source": {"namespace": ["shop"], "name": "orders"}}),
    ("/v1/transactions/commit", {"table-changes": 7}),
    (ORDERS, {"updates": []}),
    (ORDERS, {"requirements": [], "updates": {}}),
    (ORDERS, commit(requirements=[{"type": "assert-nothing"}])),
    (ORDERS, commit(requirements=[{"type": "assert-current-schema-id", "current-schema-id": "0"}])),
    *(
        (ORDERS, commit(update))
        for update in [
            7,
            {"action": "dance"},
            {"action": "assign-uuid", "uuid": "00000000-0000-0000-0000-000000000000"},
            {"action": "upgrade-format-version", "format-version": 2},
            {"action": "set-current-schema", "schema-id": -1},
            {"action": "set-current-schema", "schema-id": 9},
            {"action": "set-current-schema", "schema-id": 2**32},
            {"action": "set-current-schema", "schema-id": 0.0},
            {"action": "set-default-spec", "spec-id": 9},
            {"action": "set-default-sort-order", "sort-order-id": 9},
            {"action": "remove-schemas", "schema-ids": [0]},
            {"action": "add-snapshot", "snapshot": {"snapshot-id": 1}},
            {"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": 1},
            {"action": "set-properties", "updates": {"write.metadata.previous-versions-max": "many"}},
        ]
    ),
]


@pytest.mark.parametrize(("path", "body"), MALFORMED, ids=lambda value: str(value)[-60:])
def test_a_malformed_request_gets_a_400(shop, path, body):
    assert refusal(shop, "POST", path, body) == (400, "BadRequestException")


@pytest.mark.parametrize(
    ("method", "path", "body", "expected"),
    [
        ("GET", f"{TABLES}/none", None, (404, "NoSuchTableException")),
        ("GET", f"{TABLES}/..%2F..", None, (404, "NoSuchTableException")),
        ("GET", f"{TABLES}/%ff", None, (400, "BadRequestException")),
        ("POST", f"{TABLES}/none", commit(), (404, "NoSuchTableException")),
        ("GET", "/v1/namespaces/none/tables", None, (404, "NoSuchNamespaceException")),
        ("DELETE", "/v1/namespaces/shop", None, (409, "NamespaceNotEmptyException")),
        ("POST", TABLES, table_with(name="orders"), (409, "AlreadyExistsException")),
        ("PUT", TABLES, None, (405, "MethodNotAllowedException")),
        ("GET", "/v1/nothing", None, (404, "NotFoundException")),
        ("POST", TABLES, b" " * (9 << 20), (413, "BadRequestException")),
    ],
    ids=lambda value: str(value)[:30],
)
def test_other_refusals_have_the_specifications_form(shop, method, path, body, expected):
    assert refusal(shop, method, path, body) == expected


@pytest.mark.parametrize(
    "place",
    ["{}/outside", "{}/warehouse", "{}/warehouse-2/t", "{}/warehouse/../t", "{}/warehouse/link/t", "warehouse/t"],
)
def test_a_table_must_lie_in_the_warehouse(shop, place):
    place = place.format(shop.folder.as_uri())
    snapshot = {"snapshot-id": 1, "timestamp-ms": 1, "manifest-list": place, "first-row-id": 9, "added-rows": 0}
    for path, body in [
        (TABLES, table_with(location=place)),
        (TABLES, table_with(properties={"write.metadata.path": place})),
        ("/v1/namespaces/shop/register", {"name": "new", "metadata-location": place}),
        (ORDERS, commit({"action": "set-location", "location": place})),
        (ORDERS, commit(setting(**{"write.data.path": place}))),
        (ORDERS, commit({"action": "add-snapshot", "snapshot": snapshot})),
    ]:
        assert refusal(shop, "POST", path, body) == (400, "BadRequestException")
    assert {path.name for path in shop.folder.iterdir()} == {"log", "warehouse", f"{TABLE}.jsonl"}

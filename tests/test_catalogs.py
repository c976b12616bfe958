"""PostgreSQL and REST catalogs that others wrote, shared with other engines."""

import json
import subprocess
from contextlib import closing
from urllib.parse import parse_qs

import psycopg2
import pytest
from pyiceberg.catalog import load_catalog

from changes import SHOP_SCHEMA, create, replay, shop_events
from harness import TIMEOUT_S, lines, unordered
from peers import rows_of
from proxy import Proxy, Reply
from servers import free_ports, new_name

EVENTS = shop_events(seed=9, count=900, keys=400)
UPSERT = ["--key", "id", "--schema", SHOP_SCHEMA, "--commit-rows", 300]


@pytest.fixture
def table():
    return f"{new_name()}.orders"


@pytest.fixture(params=["postgres", "reference", "seaweed"])
def peer(request, meltrun):
    """Points meltrun at a catalog, and gives PyIceberg's view of the same."""
    if request.param == "seaweed":
        server = request.getfixturevalue("seaweed")
        meltrun.use(server.uri, server, MELTRUN_CATALOG_PROPERTY="rest.sigv4-enabled=true")
        keys = {"client.access-key-id": server.access_key, "client.secret-access-key": server.secret_key}
        signing = {"rest.sigv4-enabled": "true", "rest.signing-region": server.region}
        return load_catalog("peer", uri=server.uri, **server.properties, **keys, **signing)
    store = request.getfixturevalue("minio")
    if request.param == "reference":
        uri = request.getfixturevalue("reference_catalog").uri
        meltrun.use(uri, store)
        return load_catalog("peer", uri=uri, **store.properties)
    uri = request.getfixturevalue("postgres").new_database().replace("postgresql:", "postgresql+psycopg2:")
    meltrun.use(uri, store, MELTRUN_WAREHOUSE=f"s3://{store.new_bucket()}")
    return load_catalog("default", uri=uri, **store.properties)


def test_a_tables_life(meltrun, peer, table):
    meltrun.ingest(EVENTS[:600], *UPSERT, "--format-version=2", "--partition-by=bucket(2, id)", table=table)
    earlier = meltrun.show(table)["snapshot_id"]
    meltrun.ingest(EVENTS[600:], *UPSERT, table=table)
    assert table in meltrun.json("table", "list")
    assert meltrun.rows(table=table) == rows_of(peer.load_table(table).scan().to_arrow()) == replay(EVENTS)

    meltrun.run("table", "rollback", table, "--to", earlier)
    assert rows_of(peer.load_table(table).scan().to_arrow()) == replay(EVENTS[:600])
    meltrun.ingest([], *UPSERT, "--deletes=equality", table=table)
    meltrun.run("optimize", table, "--mode=full")
    peer.load_table(table).delete("id < 50")
    assert unordered(meltrun.sql(f"FROM {table}")) == [row for row in replay(EVENTS) if row["id"] >= 50]

    meltrun.run("table", "set", table, "a=1", "b=2")
    meltrun.run("table", "set", table, "--unset=a")
    meltrun.ingest([create(id=1, added="new")], table=table)
    loaded = peer.load_table(table)
    assert (loaded.properties.get("a"), loaded.properties["b"]) == (None, "2")
    assert rows_of(loaded.scan("id = 1", ["added"]).to_arrow()) == [{"added": "new"}]

    loaded.manage_snapshots().create_tag(earlier, "kept").create_tag(earlier, "stale", max_ref_age_ms=1).commit()
    rows = meltrun.rows(table=table)
    assert meltrun.json("clean", table, "--older-than=0s")["details"]["refs_expired"] == ["stale"]
    loaded = peer.load_table(table)
    assert (len(loaded.snapshots()), set(loaded.refs())) == (2, {"main", "kept"})
    assert rows_of(loaded.scan().to_arrow()) == rows
    assert rows_of(loaded.scan(snapshot_id=earlier).to_arrow()) == replay(EVENTS[:600])

    meltrun.run("table", "drop", table)
    assert not peer.table_exists(table)
    assert "there is no table" in meltrun.fail("table", "drop", table)


@pytest.mark.parametrize("peer", ["postgres", "reference"], indirect=True)
def test_the_partitioning_changes(meltrun, peer, table):
    meltrun.ingest(EVENTS[:300], *UPSERT, "--partition-by=bucket(8, id)", table=table)
    for start, spec in {300: "bucket(2, id), region", 500: "", 700: "bucket(8, id)"}.items():
        meltrun.run("table", "set", table, f"partition-by={spec}")
        meltrun.ingest(EVENTS[start : start + 200], *UPSERT, table=table)
        assert rows_of(peer.load_table(table).scan().to_arrow()) == replay(EVENTS[: start + 200])
    specs = {
        id: [(one.field_id, one.name) for one in spec.fields] for id, spec in peer.load_table(table).specs().items()
    }
    assert specs == {0: [(1000, "id_bucket")], 1: [(1001, "id_bucket_1001"), (1002, "region")], 2: []}
    meltrun.run("optimize", table, "--mode=full")
    assert {name for file in meltrun.json("table", "files", table) for name in file["partition"]} == {"id_bucket"}
    assert meltrun.rows(table=table) == replay(EVENTS)
    assert "nosuch" in meltrun.fail("table", "set", table, "partition-by=nosuch", status=2)


def test_vectors_or_the_way_around_them(request, meltrun, peer, table):
    ingest = ["ingest", meltrun.write(EVENTS), "--table", table, *UPSERT, "--partition-by=region"]
    if request.node.callspec.id == "seaweed":  # Its table buckets take no Puffin files.
        assert "--deletes equality" in meltrun.fail(*ingest)
        meltrun.run(*ingest, "--deletes=equality")
        meltrun.run("optimize", table)
    meltrun.run(*ingest)
    assert meltrun.rows(table=table) == rows_of(peer.load_table(table).scan().to_arrow()) == replay(EVENTS)


@pytest.mark.parametrize("peer", ["postgres", "reference"], indirect=True)
def test_racing_writers_lose_nothing(meltrun, peer, table):
    rows = [[{"writer": writer, "n": n} for n in range(8)] for writer in range(3)]
    sources = [meltrun.write(own, f"{writer}.jsonl") for writer, own in enumerate(rows)]
    writers = [meltrun.start("ingest", source, "--table", table, "--commit-rows=1") for source in sources]
    assert [writer.wait(TIMEOUT_S) for writer in writers] == [0, 0, 0]
    expected = unordered(row for own in rows for row in own)
    assert meltrun.rows(table=table) == rows_of(peer.load_table(table).scan().to_arrow()) == expected


@pytest.mark.parametrize("peer", ["postgres", "reference"], indirect=True)
def test_registering_in_nested_namespaces(meltrun, peer, table):
    meltrun.ingest([{"id": 1}], table=table)
    location = meltrun.show(table)["location"]
    meltrun.run("table", "drop", table)
    space = f"{new_name()}.sub spáce"
    meltrun.run("table", "register", f"{space}.a+b", location)
    assert "exists already" in meltrun.fail("table", "register", f"{space}.a+b", location)
    assert {"name": f"{space}.a+b"} in meltrun.sql("SHOW TABLES")
    assert meltrun.sql(f'FROM "{space}"."a+b"') == [{"id": 1}]
    assert peer.list_tables(space) == [(*space.split("."), "a+b")]


@pytest.mark.parametrize("kind", ["jdbc", "rest"])
def test_spark_shares_the_catalog(meltrun, spark, minio, postgres, reference_catalog, table, kind):
    name, warehouse = new_name(), f"s3://{minio.new_bucket()}"
    settings = {"type": kind, "uri": reference_catalog.uri, **minio.properties}
    if kind == "jdbc":
        login = f"?user={postgres.user}&password={postgres.password}"
        settings |= {"uri": f"jdbc:postgresql://{postgres.new_database().split('@')[1]}{login}", "warehouse": warehouse}
    spark.attach(name, settings)
    meltrun.use(settings["uri"], minio, MELTRUN_CATALOG_NAME=name, MELTRUN_WAREHOUSE=warehouse)
    spark.session.sql(f"CREATE NAMESPACE {name}.{table.split('.')[0]}")
    meltrun.ingest(EVENTS[:600], *UPSERT, table=table)
    spark.session.sql(f"DELETE FROM {name}.{table} WHERE id % 2 = 0")
    meltrun.ingest(EVENTS[600:], *UPSERT, table=table)
    expected = replay([create(**row) for row in replay(EVENTS[:600]) if row["id"] % 2] + EVENTS[600:])
    assert meltrun.rows(table=table) == rows_of(spark.session.table(f"{name}.{table}").toArrow()) == expected


def test_postgres_reconnects(meltrun, postgres, table):
    url = postgres.new_database()
    meltrun.use(url)
    assert meltrun.json("table", "list") == []
    ingest = meltrun.start("ingest", "-", "--table", table, "--commit-rows=1", stdin=subprocess.PIPE, text=True)
    with closing(psycopg2.connect(url)) as connection:
        connection.autocommit = True
        cursor = connection.cursor()
        others = "FROM pg_stat_activity WHERE application_name = 'meltrun' AND datname = current_database()"
        for _ in range(TIMEOUT_S * 20):
            cursor.execute(f"SELECT pg_terminate_backend(pid, 5000) {others} AND state = 'idle' AND query <> ''")
            if cursor.fetchall():
                break
            cursor.execute("SELECT pg_sleep(0.05)")
        assert cursor.rowcount == 1
    ingest.communicate(lines([{"id": 1}]), TIMEOUT_S)
    assert meltrun.rows(table=table) == [{"id": 1}]


@pytest.mark.parametrize(
    ("address", "status", "message"),
    [
        ("postgresql://tester:hush@127.0.0.1:{port}/postgres", 1, "password authentication failed"),
        ("postgresql://127.0.0.1:{closed}/postgres?password=hush", 1, "Connection refused"),
        ("postgresql://tester:a@hush@127.0.0.1:{port}/postgres", 2, "Percent-encode"),
        ("postgresql://tester:hush/a@127.0.0.1:{port}/postgres", 2, "Percent-encode"),
        ("postgresql://tester:hush%@127.0.0.1:{port}/postgres", 2, "Percent-encode"),
        ("jdbc:postgresql://127.0.0.1:{closed}/postgres?user=x&password=a@hush", 1, "Connection refused"),
        ("postgresql://127.0.0.1:{closed}?password=a@hush", 2, "Percent-encode"),
        ("jdbc:postgresql://127.0.0.1:{closed}/postgres?password=hush&currentSchema=a", 2, "currentSchema"),
        ("mysql://tester:hush@127.0.0.1:{closed}/db", 2, "It takes sqlite"),
        ("http://tester:hush@127.0.0.1:{closed}", 1, "no answer"),
    ],
)
def test_errors_keep_secrets(meltrun, postgres, address, status, message):
    meltrun.use(address.format(port=postgres.port, closed=free_ports(1)[0]))
    error = meltrun.fail("table", "list", "--catalog-property=rest.client.max-retries=0", status=status)
    assert message in error
    assert "hush" not in error


class Gateway:
    """What hosted catalogs add to the reference server: a prefix, OAuth2, small pages, and keys for each table."""

    def __init__(self, proxy, minio):
        self.proxy, self.minio = proxy, minio
        self.tokens = {}  # The requests that each is still good for.
        self.vends_useless_keys = 0

    def __call__(self, request):
        if request.path == "/login":
            form = {name: values[0] for name, values in parse_qs(request.body.decode()).items()}
            if form != {"grant_type": "client_credentials", "client_id": "me", "client_secret": "s&:t", "scope": "all"}:
                return Reply.of({"error": "invalid_client"}, 401)
            self.tokens[f"Bearer {(token := new_name())}"] = 3
            return Reply.of({"access_token": token, "token_type": "bearer", "expires_in": 3600})
        if not self.tokens.get(request.headers["Authorization"]):
            return Reply.of({"error": {"message": "Who are you?", "type": "NotAuthorizedException", "code": 401}}, 401)
        self.tokens[request.headers["Authorization"]] -= 1
        if request.path == "/v1/config?warehouse=sales":
            defaults = {"rest-page-size": "2", "s3.endpoint": self.minio.endpoint}
            return Reply.of({"defaults": defaults, "overrides": {"prefix": "ws/a%7Cb"}})
        assert request.path.startswith("/v1/ws/a%7Cb/")
        request.path = request.path.replace("/ws/a%7Cb", "")
        reply = self.proxy.forward(request)
        if reply.status != 200 or "metadata" not in (loaded := json.loads(reply.body)):
            return reply
        folder = loaded["metadata"]["location"].removeprefix("s3://") + (
            "/nothing" if self.vends_useless_keys > 0 else ""
        )
        self.vends_useless_keys -= 1
        vended = self.minio.temporary_keys(f"{folder}/*")
        return Reply.of(loaded | {"storage-credentials": [{"prefix": "s3", "config": vended}]})


@pytest.fixture
def front(reference_catalog):
    with Proxy(reference_catalog.uri) as proxy:
        yield proxy


def test_a_hosted_catalog(meltrun, front, minio):
    gateway = front.answer = Gateway(front, minio)
    meltrun.use(front.url, MELTRUN_WAREHOUSE="sales", AWS_ENDPOINT_URL=minio.endpoint, MELTRUN_DATA_CACHE="off")
    assert "Who are you?" in meltrun.fail("table", "list")
    login = [f"--catalog-property={pair}" for pair in (f"oauth2-server-uri={front.url}/login", "scope=all")]
    error = meltrun.fail("table", "list", *login, "--catalog-property=credential=me:hush")
    assert "invalid_client" in error
    assert "hush" not in error

    meltrun.environment["MELTRUN_CATALOG_PROPERTY"] = "credential=me:s&:t"
    space = new_name()
    tables = [f"{space}.t{n}" for n in range(5)]
    for n, table in enumerate(tables):
        meltrun.ingest([{"id": n}], *login, table=table)
    assert [name for name in meltrun.json("table", "list", *login) if name.startswith(space)] == tables
    assert any("tables?pageSize=2&pageToken=" in request.path and request.path[-1] != "=" for request in front.requests)

    gateway.vends_useless_keys = 1  # As if they had expired.
    query = f"SELECT a.id + b.id AS total FROM {tables[1]} a, {tables[2]} b"
    assert meltrun.json("sql", query, *login) == [{"total": 3}]


def test_a_query_asks_only_for_its_tables(meltrun, front, minio, table):
    meltrun.use(front.url, minio)
    meltrun.ingest([{"id": 1}], table=table)
    front.requests.clear()
    assert meltrun.sql(f"SELECT sum(id) AS n FROM {table}") == [{"n": 1}]
    assert len(front.requests) == 4  # The configuration, the namespace's tables, the table, and its writers.


@pytest.mark.parametrize(
    ("fault", "status"), [("lost reply", 1), ("failed after", 1), ("failed before", 1), ("sent twice", 0), ("busy", 0)]
)
def test_a_commit_goes_astray(meltrun, front, minio, table, fault, status):
    def astray(request):
        if b"add-snapshot" not in request.body:
            return front.forward(request)
        front.answer = front.forward
        if fault in ("failed before", "busy"):
            return Reply(429 if fault == "busy" else 502)
        front.forward(request)
        return front.forward(request) if fault == "sent twice" else Reply(504) if fault == "failed after" else None

    meltrun.use(front.url, minio)
    meltrun.ingest([{"id": 1}], table=table)
    front.answer = astray
    ingest = ["ingest", meltrun.write([{"id": 2}]), "--table", table]
    assert ("not known whether" in meltrun.run(*ingest, status=status).stderr) == bool(status)
    meltrun.run(*ingest)
    assert meltrun.rows(table=table) == [{"id": 1}, {"id": 2}]
    assert len(meltrun.json("table", "snapshots", table)) == 2


@pytest.mark.parametrize("denied", ["/tables?", "parent="])
def test_a_listing_that_is_denied_is_an_error(meltrun, reference_catalog, minio, table, denied):
    refusal = Reply.of({"error": {"message": "not for you", "type": "ForbiddenException", "code": 403}}, 403)
    with Proxy(reference_catalog.uri) as proxy:
        proxy.answer = lambda request: refusal if denied in request.path else proxy.forward(request)
        meltrun.use(proxy.url, minio)
        meltrun.ingest([{"n": 1}, {"n": 2}], "--commit-rows=1", table=table)
        for command in (["table", "list"], ["sql", "SHOW TABLES"], ["pipeline", "status"]):
            assert "not for you (status 403)" in meltrun.fail(*command)
        assert "could not check" in meltrun.run("clean", table, "--older-than=0s").stderr
        assert meltrun.numbers(table) == [1, 2]

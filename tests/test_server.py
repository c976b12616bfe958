"""Who may use the server, and what its API, metrics and console give."""

import re
import socket
import ssl
import subprocess
import time
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import quote, urlsplit

import pytest

from harness import READS, TABLE, TIMEOUT_S, TOKENS, Meltrun, eventually
from peers import pyiceberg_catalog
from servers import HOST

PUBLIC = ["/", "/app.js", "/app.css", "/healthz"]
WRITES = [
    *(("POST", f"/api/pipelines/{TABLE}/{verb}") for verb in ("pause", "resume", "sample")),
    *(("POST", f"/api/tables/{TABLE}/{verb}") for verb in ("optimize", "cancel")),
    *(("POST", f"/v1/{path}") for path in ("namespaces", "tables/rename", "transactions/commit", "views/rename")),
    *(("POST", f"/v1/namespaces/shop/{path}") for path in ("properties", "register", "tables", "tables/orders")),
    *(("POST", f"/v1/namespaces/shop/{path}") for path in ("register-view", "views", "views/paid")),
    *(("DELETE", f"/v1/namespaces/{path}") for path in ("shop", "shop/tables/orders", "shop/views/paid")),
]


def pipeline(source="in.jsonl", name="orders", more=""):
    return f'[[pipeline]]\nname = "{name}"\nsource = "{source}"\ntable = "{TABLE}"\nfreshness = "200ms"\n{more}\n'


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    meltrun = Meltrun(tmp_path_factory.mktemp("guarded"))
    meltrun.ingest([{"n": n} for n in range(10)])
    limits = ["--console-timeout", "3s", "--console-memory", "64MiB", "--console-rows", 5]
    with meltrun.serving("--allow-host", "lake.example", *limits, env=TOKENS) as site:
        site.meltrun = meltrun
        yield site


def status_with(site, token, *request):
    return site.request(*request, headers={"Authorization": token and f"Bearer {token}"})[0]


def test_only_the_page_and_healthz_need_no_token(guarded):
    assert {status_with(guarded, None, "GET", path) for path in PUBLIC} == {200}
    for token in (None, "may-writ", "may-write2"):
        assert {status_with(guarded, token, *request) for request in [*READS, *WRITES, ("GET", "/other")]} == {401}


def test_the_read_only_token_changes_nothing(guarded):
    assert {status_with(guarded, "may-read", *request) for request in READS} == {200}
    assert {status_with(guarded, "may-read", *request) for request in WRITES} == {403}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "Lake.example"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "localhost.other.example"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Origin": "https://lake.example"}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
        ({"Origin": f"http://{HOST}:2"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "null"}, 403),
    ],
    ids=str,
)
def test_host_and_origin_are_checked(guarded, headers, status):
    assert guarded.request("GET", "/api/status", headers=headers)[0] == status


def test_the_body_of_a_refused_request_is_not_taken_for_the_next(guarded):
    inner = (
        f"DELETE /v1/namespaces/shop/tables/orders HTTP/1.1\r\nHost: {HOST}\r\nAuthorization: Bearer may-write\r\n\r\n"
    )
    outer = f"POST /api/sql HTTP/1.1\r\nHost: {HOST}\r\nContent-Length: {len(inner)}\r\n\r\n"
    with socket.create_connection((HOST, urlsplit(guarded.url).port), TIMEOUT_S) as connection:
        connection.sendall(outer.encode())
        assert b"401" in connection.recv(4096)
        connection.sendall(f"{inner}not HTTP\r\nConnection: close\r\n\r\n".encode())
        connection.shutdown(socket.SHUT_WR)
        assert b"204" not in connection.makefile("rb").read()
    assert guarded.meltrun.numbers()


def test_a_connection_serves_on_after_a_delete_without_a_body(guarded):
    with closing(HTTPConnection(urlsplit(guarded.url).netloc, timeout=TIMEOUT_S)) as connection:
        for method, path, status in [("DELETE", "/v1/namespaces/none", 404), ("GET", "/healthz", 200)]:
            connection.request(method, path, headers={"Authorization": "Bearer may-write"})
            with connection.getresponse() as response:
                assert (response.status, response.read()[:1]) == (status, b"{")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--listen", "0.0.0.0:0"], "needs a token"),
        (["--listen", "[::]:0"], "needs a token"),
        (["--listen", "8181"], "like 127.0.0.1:8181"),
        (["--listen", f"{HOST}:0", "--token", "a", "--read-token", "a"], "the same"),
        (["--listen", f"{HOST}:0", "--token", ""], "ASCII"),
        (["--listen", f"{HOST}:0", "--tls-key", "key.pem"], "both"),
    ],
    ids=str,
)
def test_an_unsafe_or_wrong_setting_is_refused(meltrun, options, message):
    assert message in meltrun.fail("run", *options, status=2)


def test_a_port_that_is_taken_is_an_error(meltrun, guarded):
    assert "--listen off" in meltrun.fail("run", "--listen", urlsplit(guarded.url).netloc)


def test_it_speaks_tls(meltrun):
    request = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:{HOST}"
    command = [*request.split(), "-keyout", "key.pem", "-out", "certificate.pem"]
    subprocess.run(command, cwd=meltrun.folder, check=True, capture_output=True, timeout=TIMEOUT_S)
    meltrun.configure('tls_certificate = "certificate.pem"\ntls_key = "key.pem"')
    with meltrun.serving() as site:
        site.tls = ssl.create_default_context(cafile=meltrun.folder / "certificate.pem")
        assert site.url.startswith("https://")
        assert site.get("/healthz") == {"status": "ok"}
    assert "not a certificate" in meltrun.fail("run", "--listen", f"{HOST}:0", "--tls-key", "certificate.pem")


def test_the_console_answers_within_its_row_limit(guarded):
    answer = guarded.post(
        "/api/sql", {"query": f"select n, null as x, 9007199254740993 as big from {TABLE} order by n"}
    )
    assert [column["name"] for column in answer["columns"]] == ["n", "x", "big"]
    assert answer["rows"] == [[str(n), None, "9007199254740993"] for n in range(5)]
    assert answer["is_truncated"]
    assert answer["usage"]["get_requests"] > 0
    for query in ("show tables", f"describe {TABLE}", f"summarize {TABLE}", "explain select 1", "from range(2)"):
        assert guarded.post("/api/sql", {"query": query})["rows"]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (f"delete from {TABLE}", "only runs queries"),
        (f"explain analyze delete from {TABLE}", "only runs queries"),
        ("select 1; copy (select 1) to 'written.csv'", "only runs queries"),
        ("create temp table t as select 1", "only runs queries"),
        ("attach 'written.db'", "only runs queries"),
        ("install httpfs", "only runs queries"),
        ("load json", "only runs queries"),
        ("set enable_external_access = true", "only runs queries"),
        ("pragma profiling_output = 'written.txt'", "only runs queries"),
        ("from enable_profiling(save_location = 'written.txt')", "does not run"),
        ("from query('from enable_logging()')", "does not run"),
        (f"describe from read_text('{TABLE}.jsonl')", "does not run"),
        (f"from '{TABLE}.jsonl'", "disabled"),
        ("from glob('*')", "does not run"),
        ("select count(*) from range(1000000000000) where range % 7 = 9", "longer than"),
        ("select list(range) from range(100000000)", "--console-memory"),
        ("select length(repeat('x', 2000000000 + range)) from range(2)", "(?i)memory|needed more"),
        ("", "no query"),
    ],
)
def test_the_console_refuses(guarded, query, message):
    status, answer = guarded.request("POST", "/api/sql", {"query": query})
    assert status == 400
    assert re.search(message, answer["error"]["message"])
    assert not list(guarded.meltrun.folder.glob("written*"))


def test_metrics_follow_a_kafka_pipeline_through_a_pause(meltrun, kafka):
    name = 'odd "name" \\ here'
    topic = kafka.topic_of([{"n": 1}, b"{bad", {"n": 2}])
    more = 'owner = "checkout"\non_error = "reject"\nproperty = { "self-optimizing.enabled" = "false" }'
    meltrun.configure(pipeline(kafka.url(topic), name.replace("\\", "\\\\").replace('"', '\\"'), more))
    with meltrun.serving() as site:
        eventually(lambda: site.metric("meltrun_records_total", name=name) == 3)
        eventually(lambda: site.metric("meltrun_pipeline_freshness_seconds", pipeline=name) == 0)
        assert site.metric("meltrun_rejects_total", name=name) == 1
        assert site.metric("meltrun_pipeline_info", owner="checkout") == 1
        assert site.metric("meltrun_table_health", table=TABLE) == meltrun.show()["health"]["score"]
        assert site.metric("meltrun_cost_usd_total", name=name, dimension="sink") > 0

        site.post(f"/api/pipelines/{quote(name, safe='')}/pause")
        eventually(lambda: "is paused" in meltrun.log())
        kafka.produce(topic, [{"n": 3}, {"n": 4}])
        eventually(lambda: site.metric("meltrun_pipeline_lag_records") == 2)
        assert site.metric("meltrun_pipeline_paused") == 1
        assert site.metric("meltrun_pipeline_freshness_seconds") > 0
        site.post(f"/api/pipelines/{quote(name, safe='')}/resume")
        eventually(lambda: site.metric("meltrun_pipeline_lag_records") == 0)
    assert meltrun.numbers() == [1, 2, 3, 4]


def test_metrics_tell_of_a_mirrors_slot(meltrun, database):
    database.run("CREATE TABLE orders (n int PRIMARY KEY)", "INSERT INTO orders VALUES (1)")
    meltrun.configure(pipeline(database.url))
    with meltrun.serving() as site:
        eventually(lambda: site.metric("meltrun_pipeline_lag_bytes") == 0)
        eventually(lambda: site.metric("meltrun_records_total", name="orders") == 1)
        assert urlsplit(database.url).password not in str([site.get("/api/pipelines"), site.get("/api/cost")])


def test_a_pipeline_that_fails_before_it_has_a_table_is_shown(meltrun):
    meltrun.configure(pipeline(meltrun.write(["{bad"])))
    with meltrun.serving() as site:
        eventually(lambda: site.metric("meltrun_pipeline_up") == 0)
        (status,) = site.get("/api/pipelines")
        assert status["state"] == "failed"
        assert "line 1" in status["last_error"]


def test_a_pipeline_whose_table_is_taken_away_is_shown_as_failed(meltrun):
    meltrun.configure(pipeline(meltrun.write([{"n": 1}])))
    with meltrun.serving() as site:
        eventually(meltrun.numbers)
        meltrun.run("table", "drop", TABLE)
        meltrun.write([{"n": 2}], mode="a")
        eventually(lambda: "dropped while in use" in meltrun.log())
        time.sleep(1)
        assert [status["state"] for status in site.get("/api/pipelines")] == ["failed"]


def test_the_backlog_goes_when_a_table_is_optimized_on_request(meltrun):
    meltrun.ingest([{"n": n} for n in range(20)], "--commit-rows", 1)
    with meltrun.serving() as site:
        assert site.get(f"/api/tables/{TABLE}")["backlog_files"] == 20
        assert site.post(f"/api/tables/{TABLE}/cancel")["cancelled"] is False
        site.post(f"/api/tables/{TABLE}/optimize", {"mode": "full"})
        eventually(lambda: site.get(f"/api/tables/{TABLE}")["last_asked"])
        (table,) = site.get("/api/tables")
        assert (table["data_files"], table["backlog_files"]) == (1, 0)
        assert site.request("POST", "/api/tables/shop.none/optimize")[0] == 404
    assert meltrun.numbers() == list(range(20))
    assert meltrun.json("cost")["optimizer_groups"][0]["tables"] == [TABLE]


def test_a_table_with_a_name_that_meltrun_would_refuse_is_listed(meltrun):
    meltrun.ingest([{"n": 1}])
    pyiceberg_catalog(meltrun).register_table("shop.50%", meltrun.show()["metadata_location"])
    with meltrun.serving() as site:
        assert [table["table"] for table in site.get("/api/tables")] == ["shop.50%", TABLE]

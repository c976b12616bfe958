"""The machine's other users see no rows, and no literal of a query is stored."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from clients import url_of
from harness import TABLE, TIMEOUT_S, eventually
from servers import unprivileged

NOBODY = 65534
# It loads all that it needs before it becomes another user, who may have no right to this Python's files.
CLIENT = """
import encodings.idna, http.client, json, os, sys
user, host, port, requests = json.loads(sys.argv[1])
os.setuid(user)
for method, path in requests:
    connection = http.client.HTTPConnection(host, port, timeout=60)
    connection.request(method, path, '{"query": "select 1"}' if method == "POST" else None)
    print(connection.getresponse().status)
"""
OPEN = [("GET", "/healthz"), ("GET", "/metrics")]
DROP = ("DELETE", "/v1/namespaces/shop/tables/orders?purgeRequested=true")
PRIVATE = [("POST", "/api/sql"), ("GET", "/api/tables"), ("GET", "/v1/namespaces/shop/tables/orders"), DROP]

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


def statuses(user, host, port, requests):
    command = [sys.executable, "-c", CLIENT, json.dumps([user, host, port, requests])]
    return [int(line) for line in subprocess.check_output(command, timeout=TIMEOUT_S).split()]


def port_of_server(meltrun, address, *command):
    meltrun.serve(*command, "--listen", f"{address}:0")
    eventually(lambda: "are at" in meltrun.log())
    return urlsplit(re.search(r"are at (\S+)\n", meltrun.log())[1]).port


@needs_root
@pytest.mark.parametrize(
    ("address", "host"), [("127.0.0.1", "127.0.0.1"), ("127.0.0.1", "::ffff:127.0.0.1"), ("[::1]", "::1")]
)
def test_without_a_token_only_its_own_user_is_served(meltrun, address, host):
    meltrun.ingest([{"n": 1}])
    port = port_of_server(meltrun, address, "run")
    assert statuses(NOBODY, host, port, OPEN + PRIVATE) == [200, 200, 403, 403, 403, 403]
    assert meltrun.numbers() == [1]
    assert statuses(0, host, port, OPEN + PRIVATE) == [200, 200, 200, 200, 200, 204]


@needs_root
def test_without_a_token_the_sql_port_serves_only_its_own_user(meltrun):
    with meltrun.serving() as site:
        command = unprivileged("psql", "-X", url_of(site), "-c", "select 1")
        refusal = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S).stderr
    assert "only the user who runs it" in refusal


@needs_root
def test_the_demo_serves_only_its_own_user(meltrun):
    port = port_of_server(meltrun, "127.0.0.1", "demo", "--serve", "--events=100")
    assert statuses(NOBODY, "127.0.0.1", port, OPEN + PRIVATE[:2]) == [200, 200, 403, 403]


def test_a_client_that_has_gone_is_nobodys(meltrun):
    """The kernel reports a socket that has been closed as root's."""
    meltrun.ingest([{"n": 1}])
    with meltrun.serving() as site:
        meltrun.freeze(site.process)
        with socket.create_connection(("127.0.0.1", urlsplit(site.url).port), TIMEOUT_S) as client:
            client.sendall(f"{DROP[0]} {DROP[1]} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        site.process.send_signal(signal.SIGCONT)
        site.get("/api/tables")
    assert meltrun.numbers() == [1]


def test_no_literal_of_a_query_is_stored(meltrun):
    meltrun.ingest([{"n": 1, "email": "bob@example.com"}])
    secrets = ["ann@example.com", "987654321"]
    conditions = ["email = '{0}'", "n = {1}", "email = $${0}$$", 'email = "{0}"', "true -- {0}", "email = '{0}"]
    queries = [f"from {TABLE} where {condition.format(*secrets)}" for condition in conditions]
    with meltrun.serving() as site:
        for query in queries:
            site.request("POST", "/api/sql", {"query": query})
        shown = json.dumps([site.get("/api/cost"), site.get("/metrics")])
    meltrun.run("sql", queries[0], "--ledger=on")
    ledger = meltrun.sql("FROM meltrun.ledger")
    assert f"from {TABLE} where email = ?" in {row["name"] for row in ledger}
    stored = "".join(path.read_bytes().decode("latin-1") for path in meltrun.folder.rglob("*") if path.is_file())
    assert not [secret for secret in secrets if secret in stored + shown + json.dumps(ledger)]


def test_rows_that_a_query_spills_are_its_users_alone(meltrun):
    meltrun.environment["TMPDIR"] = str(shared := meltrun.folder / "shared")
    query = "SELECT md5(range::TEXT) FROM range(2000000) ORDER BY 1"
    with meltrun.start("sql", query, "--memory=48MiB", "--threads=1", "--format=csv", stdout=subprocess.PIPE) as sort:
        sort.stdout.readline()
        assert [path for path in shared.rglob("*") if path.is_file()]
        assert {path.stat().st_mode & 0o077 for path in shared.iterdir()} == {0}
        sort.kill()


def test_encryption_that_cannot_be_given_is_refused(meltrun):
    assert "would not be encrypted" in meltrun.fail("table", "list", "--storage-property=s3.sse.type=kms", status=2)

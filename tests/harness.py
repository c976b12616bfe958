"""Runs the built executable as a user would."""

import json
import os
import re
import signal
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPSConnection
from pathlib import Path
from urllib.parse import urlsplit

from prometheus_client.parser import text_string_to_metric_families

EXECUTABLE = Path(__file__).resolve().parent.parent / "build/release/bin/meltrun"
TIMEOUT_S = 120
TABLE = "shop.orders"
FOLLOW = ["--follow", "--freshness", "200ms"]
TOKENS = {"MELTRUN_TOKEN": "may-write", "MELTRUN_READ_TOKEN": "may-read"}
# Requests that a token which may only read is enough for.
READS = [
    *(("GET", f"/api/{name}", None) for name in ("status", "activity", "pipelines", "tables", "groups", "cost")),
    *(("GET", path, None) for path in ("/metrics", f"/api/tables/{TABLE}", "/v1/config", "/v1/namespaces")),
    *(("GET", f"/v1/namespaces/shop/{path}", None) for path in ("tables/orders", "views")),
    ("POST", "/api/sql", {"query": "select 1"}),
]


def lines(records):
    """JSON Lines. A string stands for itself, so that a test can hold a line that is not JSON."""
    return "".join((record if isinstance(record, str) else json.dumps(record)) + "\n" for record in records)


def unordered(rows):
    return sorted(rows, key=lambda row: json.dumps(row, sort_keys=True, default=str))


def eventually(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Site:
    """The servers of a running meltrun."""

    def __init__(self, url, process, token=None, sql_port=None):
        self.url, self.process, self.token, self.sql_port = url, process, token, sql_port
        self.tls = None

    def request(self, method, path, body=None, headers=()):
        """The status and the body, parsed if it is JSON. A header of None is left out."""
        address = urlsplit(self.url).netloc
        secure = self.url.startswith("https")
        connection = HTTPSConnection(address, context=self.tls) if secure else HTTPConnection(address)
        connection.timeout = TIMEOUT_S
        headers = {"Authorization": self.token and f"Bearer {self.token}", **dict(headers)}
        with closing(connection):
            body = body if body is None or isinstance(body, bytes) else json.dumps(body)
            connection.request(method, path, body, {name: value for name, value in headers.items() if value})
            response = connection.getresponse()
            text = response.read().decode()
        is_json = text and response.headers["Content-Type"] == "application/json"
        return response.status, json.loads(text) if is_json else text

    def ask(self, method, path, body=None):
        status, answer = self.request(method, path, body)
        assert status in (200, 204), answer
        return answer

    def get(self, path):
        return self.ask("GET", path)

    def post(self, path, body=None):
        return self.ask("POST", path, body)

    def metric(self, wanted, **labels):
        """The sum of its samples with these labels, or None."""
        samples = [one for family in text_string_to_metric_families(self.get("/metrics")) for one in family.samples]
        found = [one.value for one in samples if one.name == wanted and labels.items() <= one.labels.items()]
        return sum(found) if found else None


class Meltrun:
    """Works in its own folder, and so on its own ./warehouse."""

    def __init__(self, folder):
        self.folder = folder
        # No setting of the user's may lead a test to a real account or folder.
        theirs = ("MELTRUN_", "AWS_", "PG", "XDG_")
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith(theirs)}
        self.environment |= {"HOME": str(folder), "AWS_EC2_METADATA_DISABLED": "true", "AWS_REGION": "us-east-1"}
        self.environment |= {"MELTRUN_LISTEN": "off", "MELTRUN_SQL_LISTEN": "off"}
        self.services = []

    def use(self, catalog, store=None, **more):
        self.environment |= {"MELTRUN_CATALOG": catalog, **more}
        if store:
            keys = {"AWS_ACCESS_KEY_ID": store.access_key, "AWS_SECRET_ACCESS_KEY": store.secret_key}
            self.environment |= {"AWS_ENDPOINT_URL": store.endpoint, **keys}

    def serve(self, *arguments, **streams):
        """Starts a command that runs until it is stopped, at the latest with the test."""
        with (self.folder / "log").open("a") as log:
            self.services.append(self.start(*arguments, "--json", stdout=subprocess.PIPE, stderr=log, **streams))
        return self.services[-1]

    @contextmanager
    def serving(self, *arguments, command="run", env=()):
        """Gives the Site of `meltrun run`, or of the demo, and then stops it."""
        self.environment |= dict(env)
        known = len(self.log()) if (self.folder / "log").exists() else 0
        words = ["demo", "--serve"] if command == "demo" else [command]
        process = self.serve(*words, *arguments, "--listen", "127.0.0.1:0", "--sql-listen", "127.0.0.1:0")

        def address():
            assert process.poll() is None, self.log()
            return re.search(r"are at (\S+)\n", self.log()[known:])

        eventually(address)
        sql_port = int(re.search(r"can connect to \S+:(\d+)\n", self.log()[known:])[1])
        yield Site(address()[1], process, self.environment.get("MELTRUN_TOKEN"), sql_port)
        self.stop(process, status=None)

    def stop(self, process, status=0):
        process.terminate()
        report, _ = process.communicate(timeout=TIMEOUT_S)
        assert process.returncode in ((0, 1) if status is None else (status,)), self.log()
        return json.loads(report)

    def kill_services(self):
        for process in self.services:
            process.kill()
            process.wait()

    def freeze(self, process):
        """At a moment when it does not hold the lock of the SQLite catalog, which would freeze all others too."""
        with closing(sqlite3.connect(self.folder / "warehouse/catalog.db", timeout=TIMEOUT_S)) as catalog:
            catalog.execute("BEGIN EXCLUSIVE")
            process.send_signal(signal.SIGSTOP)
            os.waitpid(process.pid, os.WUNTRACED)

    def log(self):
        return (self.folder / "log").read_text()

    def configure(self, text, name="meltrun.toml"):
        return self.write([text], name)

    def start(self, *arguments, **streams):
        return subprocess.Popen([EXECUTABLE, *map(str, arguments)], cwd=self.folder, env=self.environment, **streams)

    def run(self, *arguments, status=0, stdin="", text=True):
        result = subprocess.run(
            [EXECUTABLE, *map(str, arguments)],
            cwd=self.folder,
            env=self.environment,
            input=stdin if text else stdin.encode(),
            capture_output=True,
            text=text,
            timeout=TIMEOUT_S,
        )
        assert status in (None, result.returncode), result.stderr
        return result

    def fail(self, *arguments, status=1):
        return self.run(*arguments, status=status).stderr

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def write(self, records, name="events.jsonl", mode="w"):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        with path.open(mode) as file:
            file.write(lines(records))
        return name

    def ingest(self, records, *options, table=TABLE):
        """Adds the records to the end of the table's one input file, and ingests that."""
        return self.json("ingest", self.write(records, f"{table}.jsonl", "a"), "--table", table, *options)

    def rows(self, *options, table=TABLE):
        """The committed ones. See tails.py for the others."""
        return unordered(self.json("scan", table, "--committed", *options))

    def numbers(self, table=TABLE):
        """The column n of the committed rows, sorted. Empty while there is no such table."""
        result = self.run("scan", table, "--committed", "--columns", "n", "--json", status=None)
        assert result.returncode == 0 or "no table" in result.stderr, result.stderr
        return sorted(row["n"] for row in json.loads(result.stdout or "[]"))

    def sql(self, query):
        return self.json("sql", query)

    def show(self, table=TABLE):
        return self.json("table", "show", table)

    def passes(self, table=TABLE):
        return self.show(table)["optimizing"]["history"]

    def types(self, table=TABLE):
        return {column["name"]: column["type"] for column in self.show(table)["columns"]}

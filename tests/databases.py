"""A PostgreSQL database beside its mirror."""

import json
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import count, takewhile

import psycopg2

import servers
from harness import TIMEOUT_S, eventually, unordered
from peers import plain

PIPELINE = "shop.{table}"
SHOP = """CREATE TABLE orders (id int PRIMARY KEY, n int); INSERT INTO orders VALUES (1, 1), (2, 2);
    CREATE TABLE items (id int PRIMARY KEY, n int); INSERT INTO items VALUES (1, 1)"""
BUMP = "UPDATE orders SET n = n + 1; UPDATE items SET n = n + 1"
# The column of each of pgbench's tables whose sum is the same in all of them.
BANK = {"accounts": "abalance", "tellers": "tbalance", "branches": "bbalance", "history": "delta"}
SUMS = "SELECT " + ", ".join(f"(SELECT coalesce(sum({c}), 0) FROM shop.pgbench_{t}) AS {t}" for t, c in BANK.items())
FLUSH_STATISTICS = "SELECT pg_stat_force_next_flush()" if servers.postgres_version() >= 15 else "SELECT"


class Database:
    def __init__(self, meltrun, url):
        self.meltrun = meltrun
        self.url = url
        self.name = url.rpartition("/")[2]
        self.options = "-cstatement_timeout=120s"
        self.ingest = ["ingest", url, "--table", PIPELINE]

    def connect(self):
        """Its statements are one transaction until it commits."""
        return closing(psycopg2.connect(self.url, connect_timeout=TIMEOUT_S, options=self.options))

    def run(self, *statements):
        """Each in a transaction of its own. Gives the last one's rows."""
        with self.connect() as connection:
            connection.autocommit = True
            cursor = connection.cursor()
            for statement in statements:
                cursor.execute(statement)
            names = [column.name for column in cursor.description or []]
            rows = [dict(zip(names, row, strict=True)) for row in cursor] if names else []
            cursor.execute(FLUSH_STATISTICS)
        return unordered(plain(rows))

    def value(self, query):
        ((value,),) = (row.values() for row in self.run(query))
        return value

    def await_statistics(self):
        """Before version 15 they go through a collector, and are read from a file that is up to half a second old."""
        time.sleep(0.7 if servers.postgres_version() < 15 else 0)

    def slots(self):
        return self.run("SELECT * FROM pg_replication_slots WHERE database = current_database()")

    def confirmed(self):
        """How far the database's slots have been acknowledged."""
        slots = "pg_replication_slots WHERE database = current_database()"
        return self.value(f"SELECT min(confirmed_flush_lsn - '0/0')::int8 FROM {slots}")

    def log_end(self):
        return self.value("SELECT (pg_current_wal_lsn() - '0/0')::int8")

    def drop_slots(self):
        own = "FROM pg_replication_slots WHERE database = current_database()"
        eventually(lambda: not self.run(f"SELECT pg_terminate_backend(active_pid) {own} AND active"))
        self.run(f"SELECT pg_drop_replication_slot(slot_name) {own}")

    def mirror(self, *options):
        """Gives what it said on standard error."""
        return self.meltrun.run(*self.ingest, *options).stderr

    def follow(self, *options, freshness="200ms"):
        return self.meltrun.serve(*self.ingest, "--follow", "--freshness", freshness, *options)

    def mirrored(self, table):
        """None while there is no such table."""
        result = self.meltrun.run("scan", f"shop.{table}", "--committed", "--json", status=None)
        assert result.returncode == 0 or "no table" in result.stderr, result.stderr
        return unordered(json.loads(result.stdout)) if result.returncode == 0 else None

    def check(self, *tables):
        for table in tables:
            columns = self.value(f"""SELECT string_agg(quote_ident(attname) || CASE WHEN atttypid = 'bpchar'::regtype
                THEN '::text' ELSE '' END, ', ') FROM pg_attribute
                WHERE attrelid = '{table}'::regclass AND attnum > 0 AND NOT attisdropped""")
            assert self.mirrored(table) == self.run(f"SELECT {columns} FROM {table}"), table

    def tamper(self, process, table, rows):
        """Upserts into the table of a paused mirror, by hiding for a moment that it is one."""
        self.meltrun.freeze(process)
        name, mark = f"shop.{table}", f"meltrun.pipeline.{PIPELINE}"
        state = self.meltrun.show(name)["properties"][mark]
        self.meltrun.run("table", "set", name, "--unset", mark)
        self.meltrun.ingest(rows, "--name=other", table=name)
        self.meltrun.run("table", "set", name, f"{mark}={state}")
        process.send_signal(signal.SIGCONT)

    def await_equal(self, process, *tables):
        def is_equal():
            assert process.poll() is None, self.meltrun.log()
            return all(self.mirrored(table) == self.run(f"SELECT * FROM {table}") for table in tables)

        eventually(is_equal)

    def status(self):
        """None while the pipeline has no table."""
        found = self.meltrun.json("pipeline", "status", "--source", self.url)
        return found[0] if found else None

    def state_of(self, table):
        """Its entry in the pipeline's status, which is empty until it has one."""
        states = (self.status() or {}).get("table_states", [])
        return next((one for one in states if one["table"] == f"shop.{table}"), {})

    def await_state(self, process, table, state):
        def has_it():
            assert process.poll() is None, self.meltrun.log()
            return self.state_of(table).get("state") == state

        eventually(has_it)
        return self.state_of(table)

    @contextmanager
    def repeating(self, statement_of):
        """Runs the statements for 0, 1, 2 and so on in another thread. None may wait a second for a lock."""
        stop = threading.Event()

        def repeat():
            with self.connect() as connection:
                connection.autocommit = True
                connection.cursor().execute("SET lock_timeout = '1s'")
                for number in takewhile(lambda _: not stop.wait(0.002), count()):
                    connection.cursor().execute(statement_of(number))

        with ThreadPoolExecutor(1) as pool:
            repeated = pool.submit(repeat)
            try:
                yield
            finally:
                stop.set()
            repeated.result()

    def verify(self, table, *options, status=0):
        return self.meltrun.json("verify", f"shop.{table}", "--against", self.url, *options, status=status)

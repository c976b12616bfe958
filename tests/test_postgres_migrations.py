"""Migrations as frameworks write them, beside writers, kills and a promotion."""

import json
import os
import random
import time

import pytest

import servers
import standbys
from databases import BUMP, SHOP
from peers import duckdb_rows, pyiceberg_rows

DEFAULTS = {
    "flag": "bool NOT NULL DEFAULT false",
    "note": "text DEFAULT 'it''s \"é\"'",
    "code": "char(5) DEFAULT 'ab'",
    "price": "numeric(6, 2) DEFAULT 1.5",
    "rate": "numeric DEFAULT 0.25",
    "ratio": "float8 DEFAULT 2",
    "big": "bigint DEFAULT 9007199254740993",
    "day": "date DEFAULT '2024-02-29'",
    "at": "timestamptz DEFAULT now()",
    "meta": "jsonb DEFAULT '{}'",
}


@pytest.mark.parametrize("version", [2, 3])
def test_other_engines_read_defaults_and_new_names(meltrun, database, spark, version):
    database.run(SHOP)
    database.mirror(f"--format-version={version}")
    files = meltrun.json("table", "files", "shop.orders")
    additions = ", ".join(f"ADD {name} {declaration}" for name, declaration in DEFAULTS.items())
    database.run(
        "INSERT INTO orders VALUES (3, 3)", f"ALTER TABLE orders {additions}", "ALTER TABLE orders RENAME n TO m"
    )
    database.run("INSERT INTO orders (id, flag, note) VALUES (4, true, NULL)")
    assert "copying" not in database.mirror()
    database.verify("orders")
    assert all(one in meltrun.json("table", "files", "shop.orders") for one in files) == (version == 3)
    assert meltrun.rows() == duckdb_rows(meltrun) == pyiceberg_rows(meltrun) == spark.rows(meltrun)


def test_live_readers_see_a_migration_before_its_commit(meltrun, database):
    database.run(SHOP)
    process = database.follow(freshness="1h")
    database.await_equal(process, "orders")
    database.run(BUMP)
    assert meltrun.json("sql", "SELECT max(n) AS n FROM shop.orders", "--sync") == [{"n": 3}]
    database.run(
        "ALTER TABLE orders RENAME n TO m; ALTER TABLE orders ADD n int DEFAULT 7", "DELETE FROM orders WHERE id = 1"
    )
    assert meltrun.json("sql", "FROM shop.orders", "--sync") == [{"id": 2, "m": 3, "n": 7}]
    meltrun.stop(process)
    database.check("orders")
    assert "copying" not in meltrun.log()


def test_renamed_tables_keep_their_files(meltrun, database):
    database.run(SHOP)
    database.mirror()
    location = meltrun.show("shop.orders")["location"]
    database.run(BUMP, "ALTER TABLE items RENAME TO goods; ALTER TABLE orders RENAME TO items; UPDATE items SET n = 7")
    assert "copying" not in database.mirror()
    database.check("items", "goods")
    assert meltrun.show("shop.items")["location"] == location
    assert database.mirrored("orders") is None


TABLES = ("accounts", "ledger")
BANK = """CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL DEFAULT 0, pad text);
    INSERT INTO accounts SELECT i, 0, repeat(md5(i::text), 15) FROM generate_series(1, 12000) i;
    CREATE TABLE ledger (id serial PRIMARY KEY, delta int NOT NULL); CREATE TYPE status AS ENUM ('new')"""
BALANCE = "SELECT (SELECT sum(balance) FROM shop.accounts) - (SELECT coalesce(sum(delta), 0) FROM shop.ledger) AS gap"


class Migrations:
    """Random statements of the kinds that Rails, Django and Prisma generate."""

    def __init__(self, dice):
        self.dice, self.number = dice, 0
        self.columns = {table: [] for table in TABLES}  # Those of type integer that may be changed.
        self.side_tables = []

    def next(self):
        self.number += 1
        table, new = self.dice.choice(TABLES), f"c{self.number}"
        kinds = [self.add_column, self.add_column, self.add_other, self.create_table]
        kinds += [self.rename_column, self.drop_column, self.alter_column] * bool(self.columns[table])
        kinds += [self.rename_table, self.drop_table] * bool(self.side_tables)
        return self.dice.choice(kinds)(table, new)

    def add_column(self, table, new):
        self.columns[table].append(new)
        add = f"ALTER TABLE {table} ADD {new} integer"
        return self.dice.choice(
            [add, f"{add} DEFAULT 7", f"{add} DEFAULT 3; ALTER TABLE {table} ALTER {new} DROP DEFAULT"]
        )

    def add_other(self, table, new):
        return self.dice.choice(
            [
                f"ALTER TABLE {table} ADD {new} boolean DEFAULT false NOT NULL",
                f"ALTER TABLE {table} ADD {new} timestamp(3) NOT NULL DEFAULT CURRENT_TIMESTAMP",
                f"ALTER TABLE {table} ADD {new} text[] DEFAULT '{{}}'",
                f"ALTER TABLE {table} ADD {new} uuid DEFAULT gen_random_uuid()",
                f"ALTER TABLE {table} ADD {new} status NOT NULL DEFAULT 'new'",
                f"ALTER TYPE status ADD VALUE '{new}'",
                f"CREATE INDEX CONCURRENTLY ON {table} (id)",
            ]
        )

    def rename_column(self, table, new):
        self.columns[table].append(new)
        return f"ALTER TABLE {table} RENAME {self.columns[table].pop(0)} TO {new}"

    def drop_column(self, table, _):
        return f"ALTER TABLE {table} DROP {self.columns[table].pop(0)} CASCADE"

    def alter_column(self, table, new):
        old = self.dice.choice(self.columns[table])
        return self.dice.choice(
            [
                f"ALTER TABLE {table} ALTER {old} TYPE bigint USING {old}::bigint",
                f"UPDATE {table} SET {old} = id WHERE id % 100 = 0",
                f"ALTER TABLE {table} ADD {new} integer; UPDATE {table} SET {new} = {old} WHERE id < 50;"
                f" ALTER TABLE {table} DROP {old}; ALTER TABLE {table} RENAME {new} TO {old}",
            ]
        )

    def create_table(self, _, new):
        self.side_tables.append(new)
        return f"CREATE TABLE {new} (id bigserial PRIMARY KEY, name varchar); INSERT INTO {new} (name) VALUES ('a')"

    def rename_table(self, _, new):
        self.side_tables.append(new)
        return f"ALTER TABLE {self.side_tables.pop(0)} RENAME TO {new}; INSERT INTO {new} (name) VALUES ('b')"

    def drop_table(self, *_):
        return f"DROP TABLE {self.side_tables.pop(0)} CASCADE"


def transfer(number):
    delta = number % 9 + 1
    return f"""UPDATE accounts SET balance = balance + {delta} WHERE id = {number * 37 % 12000 + 1};
        INSERT INTO ledger (delta) VALUES ({delta})"""


@pytest.mark.parametrize("seed", range(int(os.environ.get("MELTRUN_SEEDS", "2"))))
def test_random_migrations_with_kills_and_a_promotion(meltrun, tmp_path_factory, seed):
    dice = random.Random(seed)
    migrations, answers = Migrations(dice), []
    with standbys.pair(meltrun, tmp_path_factory) as pair:
        pair.primary.run(BANK)
        for database in (pair.primary, pair.standby):
            database.ingest[1:2] = [pair.both, f"--format-version={3 - seed % 2}"]
        process = pair.primary.follow()
        pair.primary.await_state(process, "accounts", "active")
        for database in (pair.primary, pair.standby):
            probe = database.repeating(lambda n: f"SELECT FROM accounts WHERE id = {n}")
            with database.repeating(transfer), probe:
                for _ in range(12):
                    database.run("SET lock_timeout = '1s'", migrations.next())
                    time.sleep(dice.random() / 5)
                    result = meltrun.run("sql", BALANCE, "--json", status=None)
                    assert result.returncode == 0 or "from the same moment" in result.stderr, result.stderr
                    answers += json.loads(result.stdout) if result.returncode == 0 else []
                    assert process.poll() is None, meltrun.log()
                    if dice.random() < 0.2:
                        process.kill()
                        process.wait()
                        process = database.follow()
                if database is pair.primary and servers.postgres_version() >= 17:
                    pair.sync_slots()
            if database is pair.primary:
                pair.fail_over()
        meltrun.stop(process)
        pair.standby.mirror()
        for table in [*TABLES, *migrations.side_tables]:
            pair.standby.verify(table)
    assert len(answers) > 15
    assert all(int(answer["gap"]) == 0 for answer in answers)

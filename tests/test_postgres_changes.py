"""Whatever happens to a table in PostgreSQL, its mirror ends with the same rows."""

import random
import time

import pytest

import servers
from databases import FLUSH_STATISTICS
from harness import eventually

LARGE = "(SELECT string_agg(md5(i::text || {}), '') FROM generate_series(1, 300) i)"
KEYED = f"""CREATE TABLE t (id int PRIMARY KEY, n int, body text);
    INSERT INTO t SELECT k, k, {LARGE.format("k")} FROM generate_series(1, 6) k"""
BAG = f"""CREATE TABLE t (n int, tags int[], body text); ALTER TABLE t REPLICA IDENTITY FULL;
    INSERT INTO t SELECT k % 2, ARRAY[k % 2], {LARGE.format("k % 2")} FROM generate_series(1, 6) k"""
PARTED = """CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
    CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20) PARTITION BY HASH (id);
    CREATE TABLE leaf (n int, id int NOT NULL);
    ALTER TABLE high ATTACH PARTITION leaf FOR VALUES WITH (MODULUS 1, REMAINDER 0);
    INSERT INTO t SELECT i, i FROM generate_series(5, 15) i"""
MOODS = "CREATE TYPE mood AS ENUM ('a'); CREATE TABLE t (id int PRIMARY KEY, m mood); INSERT INTO t VALUES (1, 'a')"
BUMP = "UPDATE t SET n = n + 1"
MORE = "CREATE TABLE more PARTITION OF t FOR VALUES FROM (20) TO (30)"
PUBLISH = "ALTER PUBLICATION p SET (publish = '{}')"
ATTACH = "ALTER TABLE t ATTACH PARTITION more FOR VALUES FROM (20) TO (30)"

# The table, and the transactions after its copy.
STREAMED = {
    "unchanged large values": (KEYED, [BUMP, BUMP]),
    "a large value from the same batch": (KEYED, [f"INSERT INTO t VALUES (9, 0, {LARGE.format(9)})", BUMP]),
    "changed keys": (KEYED, ["UPDATE t SET id = id + 10", "UPDATE t SET id = 1 WHERE id = 12"]),
    "a key that comes back": (
        KEYED,
        ["DELETE FROM t WHERE id < 3", "INSERT INTO t VALUES (1), (7)", "DELETE FROM t WHERE id = 7"],
    ),
    "a large key": (
        "CREATE TABLE t (k text PRIMARY KEY, n int); ALTER TABLE t ALTER k SET STORAGE EXTERNAL;"
        " INSERT INTO t VALUES (repeat('k', 2500), 1)",
        [BUMP],
    ),
    "full identity": (KEYED, ["ALTER TABLE t REPLICA IDENTITY FULL", BUMP, "UPDATE t SET id = -id"]),
    "an index as identity": (
        f"{KEYED}; ALTER TABLE t ALTER n SET NOT NULL; CREATE UNIQUE INDEX u ON t (n) INCLUDE (id);"
        " ALTER TABLE t REPLICA IDENTITY USING INDEX u",
        ["UPDATE t SET id = -id", "UPDATE t SET n = -n", "DELETE FROM t WHERE id = -1"],
    ),
    "a deferred key": (
        "CREATE TABLE t (n int PRIMARY KEY DEFERRABLE); ALTER TABLE t REPLICA IDENTITY FULL;"
        " INSERT INTO t VALUES (1), (2), (3)",
        [BUMP],
    ),
    "truncate": (KEYED, [f"{BUMP}; TRUNCATE t; INSERT INTO t VALUES (2, 0)", BUMP]),
    "truncate alone": (KEYED, ["TRUNCATE t"]),
    "a rollback": (KEYED, [f"BEGIN; {BUMP}; SAVEPOINT s; DELETE FROM t; ROLLBACK TO s; COMMIT"]),
    "vacuum full": (KEYED, ["VACUUM FULL t", BUMP]),
    "no key": ("CREATE TABLE t (n int); INSERT INTO t VALUES (1)", ["INSERT INTO t VALUES (1), (1), (NULL)"]),
    "one of equal rows": (BAG, ["DELETE FROM t WHERE ctid = '(0,1)'", "UPDATE t SET n = 5 WHERE ctid = '(0,2)'", BUMP]),
    "a row that comes and goes": (BAG, ["TRUNCATE t", "INSERT INTO t VALUES (7), (7)", "DELETE FROM t"]),
    "an added column": (KEYED, [BUMP, "ALTER TABLE t ADD c date[]; UPDATE t SET c = '{2024-01-01}' WHERE id = 1"]),
    "an added column and no change": (KEYED, ["ALTER TABLE t ADD c int"]),
    "an added column without a key": (BAG, ["ALTER TABLE t ADD c int", "UPDATE t SET c = 1 WHERE n = 0"]),
    "a dropped column": (KEYED, [BUMP, "ALTER TABLE t DROP body", BUMP]),
    "wider in place": (
        "CREATE TABLE t (id int PRIMARY KEY, a numeric(3,1), b varchar(1)); INSERT INTO t VALUES (1, 1.5, 'a')",
        ["ALTER TABLE t ALTER a TYPE numeric(20,1), ALTER b TYPE text", "INSERT INTO t VALUES (2, 1e18, 'long')"],
    ),
    "a new label": (MOODS, ["ALTER TYPE mood ADD VALUE 'b'", "INSERT INTO t VALUES (2, 'b')"]),
    "a move between partitions": (PARTED, ["UPDATE t SET id = 19 WHERE id = 5", BUMP]),
    "a new partition": (
        PARTED,
        [MORE, "INSERT INTO t VALUES (21)"],
    ),
    "an empty partition attached": (PARTED, ["CREATE TABLE more (LIKE t)", ATTACH, BUMP]),
}
if servers.postgres_version() >= 18:  # Older ones do not publish it.
    STREAMED["a generated column"] = (
        "CREATE TABLE t (id int PRIMARY KEY, n int, g int GENERATED ALWAYS AS (2 * n) STORED);"
        " INSERT INTO t VALUES (1, 1)",
        [BUMP],
    )

# These change rows without a word in the stream, or might.
COPIED = {
    "a default": (KEYED, ["ALTER TABLE t ADD c int DEFAULT 5; ALTER TABLE t ALTER c DROP DEFAULT"]),
    "a volatile default": (KEYED, ["ALTER TABLE t ADD c serial"]),
    "a default in partitions": (PARTED, ["ALTER TABLE t ADD c int DEFAULT 5"]),
    "a wider key": (KEYED, [BUMP, "ALTER TABLE t ALTER id TYPE bigint", "INSERT INTO t VALUES (1e15)"]),
    "using": (KEYED, ["ALTER TABLE t ALTER n TYPE int USING n * 100"]),
    "another type": (KEYED, ["ALTER TABLE t ALTER n TYPE text", "UPDATE t SET n = 'x' WHERE id = 1"]),
    "a renamed column": (KEYED, [BUMP, "ALTER TABLE t RENAME n TO m"]),
    "swapped names": (
        KEYED,
        ["ALTER TABLE t RENAME n TO x; ALTER TABLE t RENAME id TO n; ALTER TABLE t RENAME x TO id"],
    ),
    "a replaced column": (KEYED, [BUMP, "ALTER TABLE t DROP n, ADD n int"]),
    "a column that came twice": (
        KEYED,
        ["ALTER TABLE t ADD c int; UPDATE t SET c = 1", "ALTER TABLE t DROP c, ADD c int"],
    ),
    "another key": (KEYED, ["ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (n); UPDATE t SET id = 0"]),
    "a first key": ("CREATE TABLE t (n int); INSERT INTO t VALUES (1)", [f"ALTER TABLE t ADD PRIMARY KEY (n); {BUMP}"]),
    "created anew": (KEYED, ["DROP TABLE t; CREATE TABLE t (x text PRIMARY KEY); INSERT INTO t VALUES ('a')"]),
    "a renamed label": (MOODS, ["ALTER TYPE mood RENAME VALUE 'a' TO 'b'"]),
    "a partition truncated": (PARTED, ["TRUNCATE leaf"]),
    "a partition that came and went": (PARTED, [MORE, "INSERT INTO t VALUES (21)", "DROP TABLE more"]),
    "a new partition truncated": (PARTED, [MORE, "INSERT INTO t VALUES (21)", "TRUNCATE more"]),
    "the publication altered": (
        KEYED,
        [PUBLISH.format("insert"), BUMP, PUBLISH.format("insert, update, delete, truncate")],
    ),
    "a partition dropped": (PARTED, ["DROP TABLE low"]),
    "a partition attached": (PARTED, [f"CREATE TABLE more (LIKE t); INSERT INTO more VALUES (21); {ATTACH}"]),
    "out of the publication": (KEYED, [f"ALTER PUBLICATION p DROP TABLE t; {BUMP}; ALTER PUBLICATION p ADD TABLE t"]),
    "the publication dropped": (KEYED, ["DROP PUBLICATION p", BUMP]),
}


@pytest.mark.parametrize("case", STREAMED | COPIED)
def test_between_runs(database, case):
    table, transactions = (STREAMED | COPIED)[case]
    options = ["--publication=p", f"--deletes={'equality' if len(case) % 2 else 'position'}"]
    database.run(table)
    database.mirror(*options)
    database.run(*transactions)
    assert ("copying public.t again" in database.mirror(*options)) == (case in COPIED)
    database.check("t")
    assert "copying" not in database.mirror(*options)


def test_old_rows_are_decoded_as_they_were(database):
    """The stream starts before a copy, to serve the other table, and so has rows of a definition that is gone."""
    database.run(KEYED, "CREATE TABLE other (n int PRIMARY KEY)")
    database.mirror()
    database.run("UPDATE t SET n = 2000000000", "ALTER TABLE t ALTER n TYPE text")
    database.mirror()
    database.check("t")


def test_while_following(meltrun, database):
    """Each case has a schema of its own, and all happen at once."""
    cases = [one for name, one in (STREAMED | COPIED).items() if "publication" not in name]
    for number, (table, _) in enumerate(cases):
        database.run(f"CREATE SCHEMA s{number}; SET search_path = s{number}; {table}")
    database.ingest[-1] = "shop.{schema}"
    process = database.follow("--include=t")
    eventually(lambda: database.mirrored("s0"))
    for number, (_, transactions) in enumerate(cases):
        database.run(f"SET search_path = s{number}", *transactions)
    for number in range(len(cases)):
        rows = database.run(f"SELECT * FROM s{number}.t")
        eventually(lambda n=number, rows=rows: process.poll() is not None or database.mirrored(f"s{n}") == rows)
    meltrun.stop(process)


def test_keys_that_come_while_the_tables_are_inspected(meltrun, database):
    """The server's statistics can show an update before a running query sees the key that came with it."""
    tables = [f"t{number}" for number in range(120)]
    database.run(*(f"CREATE TABLE {one} AS SELECT 1 AS n" for one in tables))
    process = database.follow()
    eventually(lambda: database.mirrored(tables[-1]))
    for one in tables:
        database.run(f"ALTER TABLE {one} ADD PRIMARY KEY (n); UPDATE {one} SET n = 2; {FLUSH_STATISTICS}")
        time.sleep(0.01)
    rows = database.run(f"SELECT * FROM {tables[-1]}")
    eventually(lambda: process.poll() is not None or database.mirrored(tables[-1]) == rows)
    meltrun.stop(process)


@pytest.mark.parametrize("options", [[], ["--deletes=equality"], ["--format-version=2", "--partition-by=bucket(3, n)"]])
def test_a_transaction_larger_than_memory(meltrun, database, options):
    database.run(KEYED, "CREATE TABLE bag (n int); ALTER TABLE bag REPLICA IDENTITY FULL")
    database.mirror(*options)
    lineage = "SELECT n, _row_id FROM shop.t WHERE body IS NOT NULL ORDER BY 2"
    ids = [row["_row_id"] for row in meltrun.sql(lineage)] if not options else None
    database.run(f"""{BUMP}; INSERT INTO t SELECT i, i FROM generate_series(10, 60000) i;
        INSERT INTO bag SELECT n % 100 FROM t;
        UPDATE t SET id = -id WHERE id > 3 AND id % 2 = 0; DELETE FROM t WHERE id > 30000; {BUMP};
        DELETE FROM bag WHERE n > 9""")
    assert "again" not in database.mirror("--memory=16MiB", *options)
    database.check("t", "bag")
    # The server's log may have grown since, for which one more snapshot moves just the position.
    _, transaction, *later = meltrun.json("table", "snapshots", "shop.t")
    assert transaction["added_rows"] > 0
    assert [(one["operation"], one["added_rows"]) for one in later] in ([], [("append", 0)])
    assert len([*meltrun.folder.glob("warehouse/shop/t/data/**/*.parquet")]) > 2  # It took several rounds.
    if ids:
        assert {*ids[:3]} <= {row["_row_id"] for row in meltrun.sql(lineage)}


@pytest.mark.parametrize("seed", range(3))
def test_random_histories(meltrun, database, seed):
    dice = random.Random(seed)
    database.run(KEYED, BAG.replace(" t ", " bag "))
    process = database.follow(*[["--memory=16MiB"], ["--deletes=equality"], ["--format-version=2"]][seed])
    for step in range(300):
        a, b = dice.randrange(30), dice.randrange(30)
        usual = [
            f"INSERT INTO t VALUES ({a}, {b}, {LARGE.format(step)}) ON CONFLICT (id) DO UPDATE SET n = {b}",
            f"UPDATE t SET id = {b} WHERE id = {a} AND NOT EXISTS (SELECT FROM t WHERE id = {b})",
            f"{BUMP} WHERE id < {a}",
            f"DELETE FROM t WHERE id = {a}",
            f"INSERT INTO bag VALUES ({a % 3}), ({b % 3})",
            f"UPDATE bag SET n = {b % 3} WHERE ctid = (SELECT min(ctid) FROM bag WHERE n = {a % 3})",
        ]
        rare = ["TRUNCATE t, bag", f"ALTER TABLE t ADD c{step} int", f"ALTER TABLE bag ADD c{step} int DEFAULT {a}"]
        database.run("; ".join(dice.choices(usual + rare, [40] * len(usual) + [1] * len(rare), k=dice.randint(1, 3))))
    database.await_equal(process, "t", "bag")
    assert "lacks a row" not in meltrun.log()

"""Whatever happens to a table in PostgreSQL, its mirror ends with the same rows."""

import random
import time

import pytest

from databases import FLUSH_STATISTICS
from harness import eventually
from table_changes import BAG, BUMP, COPIED, KEYED, LARGE, STREAMED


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

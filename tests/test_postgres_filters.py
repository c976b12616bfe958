"""--where and --sample on a mirror. PostgreSQL says which rows the table must have."""

import random

import pytest

from databases import PIPELINE
from harness import eventually

# It does not compress, so PostgreSQL stores it apart from its row, and leaves it out of updates that keep it.
LARGE = "(SELECT string_agg(md5(i::text), '') FROM generate_series(1, 500) i)"


def change_at_random(database, dice, steps):
    statements = []
    for _ in range(steps):
        row, other, n = dice.randrange(40), dice.randrange(40), dice.choice([*range(10), "NULL"])
        free = f"NOT EXISTS (SELECT FROM t WHERE id = {other})"
        statements.append(
            dice.choice(
                [
                    f"INSERT INTO t SELECT {other}, {n}, 'new' WHERE {free}",
                    f"UPDATE t SET n = {n} WHERE id = {row}",
                    f"UPDATE t SET id = {other} WHERE id = {row} AND {free}",
                    f"DELETE FROM t WHERE id = {row}",
                ]
            )
        )
    database.run(*statements)


@pytest.mark.parametrize("identity", ["ADD PRIMARY KEY (id)", "REPLICA IDENTITY FULL"])
@pytest.mark.parametrize("options", [[], ["--deletes=equality"], ["--select=id,note"]])
def test_rows_enter_and_leave_a_filter(database, identity, options):
    database.run(
        f"CREATE TABLE t (id int, n int, note text); ALTER TABLE t {identity};"
        " INSERT INTO t SELECT i, i % 10, 'old' FROM generate_series(1, 30) i"
    )
    dice = random.Random(1)
    columns = "id, note" if "--select=id,note" in options else "*"
    for _ in range(4):
        assert "again" not in database.mirror("--where=n > 4", *options)
        assert database.mirrored("t") == database.run(f"SELECT {columns} FROM t WHERE n > 4") != []
        change_at_random(database, dice, 60)


@pytest.mark.parametrize("identity", ["ADD PRIMARY KEY (id)", "REPLICA IDENTITY FULL"])
def test_a_sample_is_the_same_from_the_stream_and_from_a_copy(meltrun, database, identity):
    database.run(f"CREATE TABLE t (id int, n int, note text); ALTER TABLE t {identity}")
    database.mirror("--sample=rate=0.5")
    database.run("INSERT INTO t SELECT i, i % 10, 'old' FROM generate_series(1, 400) i")
    change_at_random(database, random.Random(2), 100)
    assert "again" not in database.mirror("--sample=rate=0.5")
    streamed = database.mirrored("t")
    assert 140 < len(streamed) < 260
    assert all(row in database.run("SELECT * FROM t") for row in streamed[:20])
    meltrun.run("pipeline", "resnapshot", PIPELINE)
    database.mirror("--sample=rate=0.5")
    assert database.mirrored("t") == streamed


def test_a_sample_takes_the_same_keys_as_from_a_file(meltrun, database):
    database.run("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 100)")
    report = meltrun.json(*database.ingest, "--sample=rate=0.3")
    meltrun.ingest([{"id": number} for number in range(1, 101)], "--key=id", "--sample=rate=0.3", table="shop.file")
    assert database.mirrored("t") == database.mirrored("file")
    assert (report["records"], report["filtered"]) == (100, 100 - len(database.mirrored("t")))


@pytest.mark.parametrize("is_full", [False, True])
@pytest.mark.parametrize("condition", ["n > 0", "n > 0 and note <> 'x'"])
def test_a_row_that_enters_a_filter_is_whole(database, is_full, condition):
    database.run(f"CREATE TABLE t (id int PRIMARY KEY, n int, note text); INSERT INTO t VALUES (1, 0, {LARGE})")
    if is_full:
        database.run("ALTER TABLE t REPLICA IDENTITY FULL")
    database.mirror("--where", condition)
    assert database.mirrored("t") == []
    database.run("UPDATE t SET n = 1")
    said = database.mirror("--where", condition)
    database.check("t")
    assert ("REPLICA IDENTITY FULL" in said) != is_full


def test_another_filter_copies_again(meltrun, database):
    database.run("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t SELECT i, i FROM generate_series(1, 9) i")
    for options, condition in [([], "true"), (["--where=n > 6"], "n > 6"), (["--where=n < 3"], "n < 3"), ([], "true")]:
        database.mirror(*options)
        assert database.mirrored("t") == database.run(f"SELECT * FROM t WHERE {condition}")
        assert database.verify("t")["missing_rows"] == 0
    assert "tag" in meltrun.fail(*database.ingest, "--where=tag = 1")
    database.check("t")


def test_a_filter_column_that_is_replaced_copies_again(database):
    database.run("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1), (2, 2)")
    database.mirror("--where=n > 1", "--select=id")
    database.run("ALTER TABLE t DROP n; ALTER TABLE t ADD n int; INSERT INTO t VALUES (3, 3)")
    database.mirror("--where=n > 1", "--select=id")
    assert database.mirrored("t") == [{"id": 3}]


def test_a_command_changes_the_rate_of_a_running_mirror(meltrun, database):
    database.run("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 100)")
    process = database.follow("--sample=rate=0.2")
    eventually(lambda: 0 < len(database.mirrored("t") or []) < 50)
    meltrun.run("pipeline", "sample", PIPELINE, "--rate=1")
    database.await_equal(process, "t")
    assert meltrun.json("pipeline", "status")[0]["sample_rate"] == 1


def test_repeated_copies_for_a_filter_hold_the_table(meltrun, database):
    database.run(
        "CREATE TABLE t (id int PRIMARY KEY, n int, note text);"
        f" INSERT INTO t SELECT id, 0, {LARGE} FROM generate_series(1, 2) id"
    )
    process = database.follow("--where=n > 0")
    eventually(lambda: database.mirrored("t") == [])
    database.run("UPDATE t SET n = 1 WHERE id = 1")
    eventually(lambda: database.mirrored("t"))
    database.run("UPDATE t SET n = 1 WHERE id = 2")
    assert 'ALTER TABLE "public"."t" REPLICA IDENTITY FULL' in database.await_state(process, "t", "stopped")["remedy"]
    database.run("ALTER TABLE t REPLICA IDENTITY FULL")
    database.await_equal(process, "t")


def test_conditions_agree_with_postgres_or_are_refused(meltrun, database):
    database.run(
        "CREATE TYPE mood AS ENUM ('sad', 'ok', 'happy');"
        " CREATE TABLE t (id int PRIMARY KEY, price numeric, mood mood, span interval, code char(4));"
        " INSERT INTO t VALUES (1, 1.25, 'sad', '10 days', 'ab'), (2, 10.5, 'happy', '1 day', 'cd'),"
        " (3, -2, 'ok', NULL, NULL), (4, NULL, NULL, NULL, NULL)"
    )
    for condition in ["mood > 'ok'", "span > '3 days'", "code = 'ab  '"]:
        assert "as text" in meltrun.fail(*database.ingest, "--where", condition)
    assert "Add it to --select" in meltrun.fail(*database.ingest, "--where=price > 1", "--select=id")
    for condition in [
        *(f"price {test}" for test in ["> 9.999", ">= 1.251", "< 1.251", "<= -2.001", "> -2.001", "<> 1.251"]),
        *(f"price {test}" for test in ["= 1.251", "in (1.251, 10.5, 1.259)", "not in (1.251)"]),
        "mood in ('ok', 'sad')",
        "span is null",
        "code = 'ab'",
    ]:
        database.mirror("--where", condition)
        assert meltrun.sql("SELECT id FROM shop.t ORDER BY id") == database.run(f"SELECT id FROM t WHERE {condition}")


def test_a_table_without_a_key_is_sampled_by_values_of_any_type(database):
    database.run(
        "CREATE TABLE t (v float8, ok bool); INSERT INTO t SELECT i / 7.0, true FROM generate_series(1, 500) i"
    )
    database.mirror("--sample=rate=0.1")
    assert 25 < len(database.mirrored("t")) < 80


def test_a_key_of_any_type_can_be_sampled(meltrun, database):
    database.run(
        "CREATE TABLE t (id int, ok bool, PRIMARY KEY (id, ok)); INSERT INTO t SELECT generate_series(1, 200), true"
    )
    database.mirror("--sample=rate=0.3")
    meltrun.ingest(
        [{"id": n, "ok": True} for n in range(1, 201)], "--key=id,ok", "--sample=rate=0.3", table="shop.file"
    )
    assert database.mirrored("t") == database.mirrored("file")
    assert 35 < len(database.mirrored("t")) < 85


def test_a_condition_may_name_a_member_of_a_struct(database):
    database.run(
        f"CREATE TABLE t (id int PRIMARY KEY, j jsonb, n int, note text); INSERT INTO t VALUES (1, NULL, 0, {LARGE})"
    )
    options = ["--schema=j struct<a: int>", "--where=j.a is null"]
    database.mirror(*options)
    database.run("UPDATE t SET n = 1")
    assert "again" not in database.mirror(*options)
    database.check("t")

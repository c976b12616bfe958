"""Values that PostgreSQL compares otherwise than their text: numeric, char(n), and infinities in keys."""

import random
from decimal import Decimal

import pytest


@pytest.mark.parametrize("declared", ["numeric", "numeric(65,30)", "amount"])
def test_the_scale_follows_the_values(meltrun, database, declared):
    database.run(
        f"CREATE DOMAIN amount AS numeric; CREATE TABLE t (id {declared} PRIMARY KEY, total {declared},"
        f" parts {declared}[]); INSERT INTO t VALUES (1, 99.99, '{{1.5,NULL}}'), (2, 200, NULL)"
    )
    database.mirror()
    assert [*meltrun.types("shop.t").values()] == ["decimal(38, 0)", "decimal(38, 2)", "list<decimal(38, 1)>"]
    assert meltrun.sql("SELECT max(total) AS most, count(*) FILTER (total > '100') AS n FROM shop.t") == [
        {"most": "200.00", "n": 1}
    ]
    database.run("UPDATE t SET total = 7.500000 WHERE id = 2")
    assert "again" not in database.mirror()

    database.run("INSERT INTO t VALUES (2.5, 1 / 3.0, '{0.125}'); DELETE FROM t WHERE id = 1")
    assert "does not fit" in database.verify("t", status=1)["problems"][0]
    database.mirror()
    assert database.mirrored("t") == [
        {"id": "2.0", "total": "7.5" + "0" * 19, "parts": None},
        {"id": "2.5", "total": "0." + "3" * 20, "parts": ["0.125"]},
    ]
    database.verify("t")


def test_many_tables_grow_in_one_backlog(meltrun, database):
    tables = [f"t{number}" for number in range(6)]
    database.run(*(f"CREATE TABLE {one} (id int PRIMARY KEY, total numeric)" for one in tables))
    database.mirror()
    database.run(*(f"INSERT INTO {one} VALUES (1, 1.5)" for one in tables))
    assert database.mirror().count("again") <= len(tables) + 1
    assert all(database.mirrored(one) == [{"id": 1, "total": "1.5"}] for one in tables)


@pytest.mark.parametrize("value", ["'NaN'", "1e37", "1e-39"])
def test_a_number_that_no_decimal_holds_stops_after_all_before_it(meltrun, database, value):
    database.run("CREATE TABLE t (id int PRIMARY KEY, total numeric); INSERT INTO t VALUES (1, 0.25)")
    database.mirror()
    database.run("INSERT INTO t VALUES (2, 2)", f"INSERT INTO t VALUES (3, {value})", "INSERT INTO t VALUES (4, 4)")
    assert "--schema '\"total\" string'" in meltrun.fail(*database.ingest)
    assert database.mirrored("t") == [{"id": 1, "total": "0.25"}, {"id": 2, "total": "2.00"}]
    database.run("DELETE FROM t WHERE id = 3")
    database.mirror()
    database.verify("t")


def test_random_numbers_are_never_rounded(meltrun, database):
    dice = random.Random(0)
    database.run("CREATE TABLE t (id int, total numeric); ALTER TABLE t REPLICA IDENTITY FULL")
    process = database.follow()
    for step in range(120):
        number = Decimal(dice.randrange(-(10**9), 10**9)).scaleb(-dice.randint(0, step // 8))
        key = dice.randrange(20)
        changes = [f"INSERT INTO t VALUES ({key}, {number})", f"UPDATE t SET total = {number} WHERE id = {key}"]
        database.run(dice.choice([*changes, f"DELETE FROM t WHERE id = {key}"]))
    meltrun.stop(process)
    database.mirror()
    mirrored, source = database.mirrored("t"), database.run("SELECT id, total::text FROM t")
    assert sorted((row["id"], Decimal(row["total"])) for row in mirrored) == sorted(
        (row["id"], Decimal(row["total"])) for row in source
    )


def test_padding_is_dropped(meltrun, database):
    database.run(
        "CREATE DOMAIN code AS char(4); CREATE TABLE t (k code PRIMARY KEY, name char(25), codes code[], free text)",
        "INSERT INTO t VALUES ('de', 'GERMANY', '{a}', 'x '), ('fr', 'FRANCE', NULL, NULL), ('it', '', NULL, NULL)",
    )
    database.mirror()
    database.run("DELETE FROM t WHERE k = 'fr'; UPDATE t SET name = ' ITALY', codes = '{\"b c\"}' WHERE k = 'it'")
    assert "again" not in database.mirror()
    assert meltrun.sql("FROM shop.t WHERE name IN ('GERMANY', ' ITALY') ORDER BY k") == [
        {"k": "de", "name": "GERMANY", "codes": ["a"], "free": "x "},
        {"k": "it", "name": " ITALY", "codes": ["b c"], "free": None},
    ]
    assert database.verify("t")["rows"] == 2


@pytest.mark.parametrize("by_stream", [False, True])
@pytest.mark.parametrize(
    ("declared", "first", "second"),
    [
        ("date", "infinity", "9999-12-31"),
        ("timestamptz", "0001-01-01 00:00+00", "-infinity"),
        ("time", "24:00", "23:59:59.999999"),
    ],
)
def test_keys_that_would_become_one(meltrun, database, declared, first, second, by_stream):
    database.run(f"CREATE TABLE t (n int, k {declared}, PRIMARY KEY (n, k)); INSERT INTO t VALUES (1, '{first}')")
    if by_stream:
        database.mirror()
        database.run(f"INSERT INTO t VALUES (2, '{first}')")
        assert "again" not in database.mirror()
    database.run(f"INSERT INTO t VALUES (1, '{second}')")
    assert "--schema '\"k\" string'" in meltrun.fail(*database.ingest)
    database.mirror("--schema", '"k" string')
    assert meltrun.numbers("shop.t") == [1, 1, 2][: 2 + by_stream]


def test_a_number_that_is_gone_again_costs_one_copy(database):
    database.run("CREATE TABLE t (id int PRIMARY KEY, v numeric)")
    database.mirror()
    for key, is_copied in ((1, True), (2, False)):
        database.run(f"INSERT INTO t VALUES ({key}, 1 / 3.0); UPDATE t SET v = round(v, 2)")
        assert ("copying" in database.mirror()) == is_copied
    database.verify("t")

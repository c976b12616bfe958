"""Transforms and write modes on a mirror. PostgreSQL says which rows the table must have."""

import hashlib
import hmac
import random

import pytest

from databases import PIPELINE
from harness import eventually, unordered
from test_postgres_filters import LARGE, change_at_random
from traces import expire_snapshots, traces

KEY = "a long and random key"
TABLE = "CREATE TABLE t (id int PRIMARY KEY, n int, note text)"
ROWS = "INSERT INTO t SELECT i, i % 10, 'zebra' || i FROM generate_series(1, 30) i"
AUDIT = ["--audit=1", "--audit-interval=200ms"]
ENDS = {"history": "_valid_to", "soft-delete": "_deleted_at"}


@pytest.fixture(autouse=True)
def _mask_key(meltrun):
    meltrun.environment["MELTRUN_MASK_KEY"] = KEY


def hashed(value):
    return hmac.new(KEY.encode(), str(value).encode(), hashlib.sha256).hexdigest()


def current(meltrun, mode, columns="id, n, note"):
    return unordered(meltrun.json("sql", "--committed", f"SELECT {columns} FROM shop.t WHERE {ENDS[mode]} IS NULL"))


@pytest.mark.parametrize("identity", ["ADD PRIMARY KEY (id)", "REPLICA IDENTITY FULL"])
def test_computed_masked_and_filtered_rows(meltrun, database, identity):
    database.run(f"CREATE TABLE t (id int, n int, note text); ALTER TABLE t {identity}", ROWS)
    options = ["--compute=size=length(note) + n", "--where=size % 3 <> 0", "--mask=id=hash", "--drop=note"]
    dice = random.Random(1)
    for _ in range(3):
        assert "again" not in database.mirror(*options)
        rows = database.run("SELECT id, n, length(note) + n AS size FROM t WHERE (length(note) + n) % 3 <> 0")
        assert database.mirrored("t") == unordered(row | {"id": hashed(row["id"])} for row in rows) != []
        database.verify("t")
        change_at_random(database, dice, 60)
    assert traces(meltrun, "zebra") == []


def test_a_new_rule_or_expression_reaches_the_stored_rows_once(meltrun, database):
    database.run(TABLE, ROWS)
    database.mirror()
    assert traces(meltrun, "zebra") != []
    for options in (["--mask=note=hash"], ["--mask=note=hash", "--compute=m=n + 1"]):
        assert "again" in database.mirror(*options)
        assert "again" not in database.mirror(*options)
    rows = database.run("SELECT *, n + 1 AS m FROM t")
    assert database.mirrored("t") == unordered(row | {"note": hashed(row["note"])} for row in rows)
    expire_snapshots(meltrun, "shop.t")
    assert traces(meltrun, "zebra") == []
    assert "another mask key" in meltrun.fail(*database.ingest, "--mask=note=hash", "--mask-key=other", status=2)
    assert "matches no column" in meltrun.fail(*database.ingest, "--mask=note=hash", "--drop=nope", status=2)


@pytest.mark.parametrize("version", [2, 3])
def test_rules_reach_new_tables_new_columns_and_new_names(meltrun, database, version):
    database.run(TABLE, ROWS)
    process = database.follow("--drop=note", "--mask=n*=redact", f"--format-version={version}")
    database.await_state(process, "t", "active")
    database.run("CREATE TABLE u (id int PRIMARY KEY, note text); INSERT INTO u VALUES (1, 'zebra')")
    database.run(
        "ALTER TABLE t ADD name text DEFAULT 'zebra'", "ALTER TABLE t RENAME TO w", "DELETE FROM w WHERE id > 1"
    )
    eventually(lambda: database.mirrored("w") == [{"id": 1, "n": "[redacted]", "name": "[redacted]"}])
    eventually(lambda: database.mirrored("u") == [{"id": 1}])
    database.run("ALTER TABLE u RENAME note TO remark", "UPDATE u SET remark = 'zebra 2'")
    assert "renamed to remark" in database.await_state(process, "u", "stopped")["reason"]
    meltrun.stop(process)
    assert traces(meltrun, "zebra") == []


def test_a_row_whose_expression_fails_holds_its_table_until_it_is_fixed(meltrun, database):
    database.run(TABLE, "INSERT INTO t VALUES (1, 1, '7')")
    process = database.follow("--compute=number=CAST(note AS INT)", "--mask=note=null")
    database.await_state(process, "t", "active")
    database.run("UPDATE t SET note = 'zebra'")
    assert "column number cannot be computed" in database.await_state(process, "t", "stopped")["reason"]
    database.run("UPDATE t SET note = '8'")
    eventually(lambda: database.mirrored("t") == [{"id": 1, "n": 1, "note": None, "number": 8}])
    assert traces(meltrun, "zebra") == []


@pytest.mark.parametrize("mode", ["upsert", "history"])
def test_a_large_value_that_does_not_change_keeps_its_hash(meltrun, database, mode):
    options = ["--mask=note=hash", "--compute=size=length(note)", f"--write-mode={mode}"]
    database.run(TABLE, f"INSERT INTO t VALUES (1, 0, {LARGE})")
    database.mirror(*options)
    database.run("UPDATE t SET n = 1", "UPDATE t SET id = 2")
    assert "again" not in database.mirror(*options)
    assert {(row["note"], row["size"]) for row in database.mirrored("t")} == {
        (hashed(database.value(f"SELECT {LARGE}")), 16000)
    }


def test_history_has_the_table_as_it_was_after_each_transaction(meltrun, database):
    database.run(TABLE, ROWS)
    options = ["--write-mode=history", "--metadata-columns=_source_position,_source_table"]
    database.mirror(*options)
    dice, states = random.Random(3), {}
    for step in range(12):
        change_at_random(database, dice, 8)
        database.run("UPDATE t SET n = 0 WHERE id < 9; UPDATE t SET n = id WHERE id < 9; DELETE FROM t WHERE id = 3")
        if step == 7:
            database.run(f"TRUNCATE t; {ROWS}")
        states[database.value("SELECT clock_timestamp()::text")] = database.run("SELECT * FROM t")
        if step % 4 == 3:
            assert "again" not in database.mirror(*options)
    for time, rows in states.items():
        period = f"_valid_from <= '{time}' AND (_valid_to IS NULL OR _valid_to > '{time}')"
        assert unordered(meltrun.sql(f"SELECT id, n, note FROM shop.t WHERE {period}")) == rows
    assert meltrun.sql("FROM shop.t WHERE _valid_to <= _valid_from OR _source_table <> 'public.t'") == []
    database.verify("t")


def test_append_has_a_row_for_every_change(meltrun, database):
    options = ["--write-mode=append", "--metadata-columns=_source_position"]
    database.run(TABLE, f"INSERT INTO t VALUES (1, 0, {LARGE}), (2, 0, 'b')")
    database.mirror(*options)
    database.run("UPDATE t SET n = 1 WHERE id = 1; UPDATE t SET n = 1 WHERE id = 1; DELETE FROM t WHERE id = 2")
    database.mirror(*options)
    database.run("INSERT INTO t VALUES (2, 5, 'c'); UPDATE t SET id = 3 WHERE id = 2")
    database.mirror(*options)
    meltrun.run("pipeline", "resnapshot", PIPELINE)
    assert "again" in database.mirror(*options)
    database.verify("t")
    database.run("TRUNCATE t")
    database.mirror(*options)
    log = "string_agg(_op || n, ' ' ORDER BY _valid_from) AS log, min(length(note)) AS size"
    assert meltrun.sql(f"SELECT id, {log} FROM shop.t GROUP BY id ORDER BY id") == [
        {"id": 1, "log": "r0 u1 u1 d1", "size": 16000},
        {"id": 2, "log": "r0 d0 c5 d5", "size": 1},
        {"id": 3, "log": "c5 d5", "size": 1},
    ]
    copied, deleted = meltrun.sql("SELECT _source_position FROM shop.t WHERE id = 2 AND n = 0 ORDER BY _valid_from")
    assert copied != deleted != {"_source_position": None}


@pytest.mark.parametrize("mode", ENDS)
def test_a_new_copy_loses_no_old_row(meltrun, database, mode):
    database.run(TABLE, ROWS)
    database.mirror(f"--write-mode={mode}")
    database.run("DELETE FROM t WHERE id = 1", "UPDATE t SET n = 77 WHERE id = 2")
    database.mirror(f"--write-mode={mode}")
    before = database.mirrored("t")
    meltrun.run("pipeline", "resnapshot", PIPELINE)
    assert "again" in database.mirror(f"--write-mode={mode}")
    assert database.mirrored("t") == before

    meltrun.run("pipeline", "resnapshot", PIPELINE)
    database.run(
        "DELETE FROM t WHERE id = 3", "UPDATE t SET n = 88 WHERE id = 4", "INSERT INTO t VALUES (1, 5, 'back')"
    )
    database.mirror(f"--write-mode={mode}")
    assert current(meltrun, mode) == database.run("SELECT * FROM t")
    ended = meltrun.sql(f"SELECT id FROM shop.t WHERE {ENDS[mode]} IS NOT NULL ORDER BY id")
    assert [row["id"] for row in ended] == ([1, 2, 3, 4] if mode == "history" else [3])


@pytest.mark.parametrize("mode", ENDS)
def test_old_rows_keep_columns_that_are_dropped_or_retyped(meltrun, database, mode):
    database.run(TABLE, ROWS)
    database.mirror(f"--write-mode={mode}")
    database.run("DELETE FROM t WHERE id = 1")
    database.mirror(f"--write-mode={mode}")
    database.run("ALTER TABLE t DROP note, ALTER n TYPE text USING 'n' || n, ADD flag bool DEFAULT true")
    for _ in range(2):
        database.mirror(f"--write-mode={mode}")
        assert current(meltrun, mode, "id, n, flag") == database.run("SELECT * FROM t")
        database.run("UPDATE t SET flag = false WHERE id = 2")
    assert meltrun.sql("SELECT n_2, note FROM shop.t WHERE id = 1") == [{"n_2": 1, "note": "zebra1"}]
    database.run("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, n)")
    assert "another key now" in meltrun.fail(*database.ingest, f"--write-mode={mode}")


def test_a_large_history_is_copied_again_beside_its_changes(meltrun, database):
    database.run(TABLE, "INSERT INTO t SELECT i, 0, repeat(md5(i::text), 4) FROM generate_series(1, 300000) i")
    with database.repeating(lambda n: f"UPDATE t SET n = n + 1 WHERE id = {n * 7919 % 300000}"):
        process = database.follow("--write-mode=history", "--memory=128MiB")
        database.await_state(process, "t", "active")
        meltrun.run("pipeline", "resnapshot", PIPELINE)
        eventually(lambda: "again" in meltrun.log())
        database.await_state(process, "t", "active")
    database.verify("t")
    assert meltrun.sql("SELECT count(*) AS n FROM shop.t")[0]["n"] > 300_000
    gaps = """FROM (SELECT _valid_to, lead(_valid_from) OVER (PARTITION BY id ORDER BY _valid_from) AS next FROM shop.t)
        WHERE _valid_to IS DISTINCT FROM next"""
    assert meltrun.sql(gaps) == []


@pytest.mark.parametrize("mode", ENDS)
def test_the_audit_compares_current_rows_after_their_transforms(meltrun, database, mode):
    database.run(TABLE, ROWS)
    options = [f"--write-mode={mode}", "--mask=id=hash", "--compute=m=n + 1", "--metadata-columns=_ingested_at"]
    process = database.follow(*options, *AUDIT)
    database.await_state(process, "t", "active")
    database.run("DELETE FROM t WHERE id = 1", "UPDATE t SET n = 50 WHERE id = 2")
    scans = "SELECT seq_scan + idx_scan FROM pg_stat_user_tables WHERE relname = 't'"
    wanted = database.value(scans) + 6
    eventually(lambda: database.value(scans) >= wanted)
    assert "audit" not in meltrun.log()
    assert len(current(meltrun, mode)) == 29


@pytest.mark.parametrize(
    ("identity", "option", "words"),
    [
        ("REPLICA IDENTITY FULL", "--write-mode=history", "has no key"),
        ("REPLICA IDENTITY FULL", "--metadata-columns=_source_time", "has no key"),
        ("ADD PRIMARY KEY (id)", "--compute=id=id % 2", "key column id"),
        ("ADD PRIMARY KEY (id)", "--drop=id", "part of the key"),
    ],
)
def test_refusals(meltrun, database, identity, option, words):
    database.run(f"CREATE TABLE t (id int, n int); ALTER TABLE t {identity}")
    assert words in meltrun.fail(*database.ingest, option)

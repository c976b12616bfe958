"""meltrun verify finds each kind of fault, and none that is not there."""

import subprocess

import pytest

from databases import PIPELINE
from harness import TABLE, TIMEOUT_S, eventually

ROWS = [{"id": n, "n": n} for n in range(100)]


def damage(path):
    content = bytearray(path.read_bytes())
    content[60] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("pattern", "harm", "message"),
    [
        ("*.parquet", lambda path: path.unlink(), "is missing"),
        ("*.puffin", lambda path: path.unlink(), "is missing"),
        ("*.parquet", lambda path: path.write_bytes(b"PAR1"), "its manifest says"),
        ("*.parquet", damage, ".parquet"),
    ],
)
def test_files(meltrun, pattern, harm, message):
    meltrun.ingest(ROWS, "--key=id")
    meltrun.ingest(ROWS[:1])
    assert meltrun.json("verify", TABLE)["rows"] == 100
    harm(max((meltrun.folder / "warehouse/shop").rglob(pattern), key=lambda path: path.stat().st_size))
    report = meltrun.json("verify", TABLE, status=1)
    assert not report["ok"]
    assert message in report["problems"][0]


def test_duplicated_keys_beyond_memory(meltrun):
    meltrun.ingest([{"id": n} for n in range(100_000)], "--key=id")
    meltrun.ingest([{"id": 5}, {"id": 5}, {"id": 99_999}], "--write-mode=append")
    report = meltrun.json("verify", TABLE, "--memory=16MiB", status=1)
    assert report["duplicated_keys"] == 2
    assert '{"id":99999}' in report["problems"][0]


def test_differences_from_the_source(database):
    database.run(
        "CREATE TABLE t (id int PRIMARY KEY, v text[]); INSERT INTO t SELECT i, '{a,bc}' FROM generate_series(1, 9) i",
        "CREATE TABLE bag (n int); ALTER TABLE bag REPLICA IDENTITY FULL; INSERT INTO bag VALUES (1), (1), (2)",
    )
    database.mirror()
    assert database.verify("t")["ok"]
    assert database.verify("bag")["ok"]
    database.run(
        "UPDATE t SET v = '{ab,c}' WHERE id = 1; DELETE FROM t WHERE id > 7; INSERT INTO t VALUES (0), (-1), (-2)"
    )
    database.run("DELETE FROM bag WHERE ctid = '(0,1)'; INSERT INTO bag VALUES (2)")
    kinds = ("different_rows", "extra_rows", "missing_rows")
    report = database.verify("t", status=1)
    assert [report[kind] for kind in kinds] == [1, 2, 3]
    assert '{"id":1}' in report["problems"][-1]
    assert [database.verify("bag", status=1)[kind] for kind in kinds] == [0, 1, 1]
    database.mirror()
    database.run("ALTER TABLE t ADD c int")
    assert database.verify("t", status=1)["problems"] == ["the table has no column c"]


def test_a_table_that_no_mirror_wrote(meltrun, database):
    meltrun.ingest(ROWS, "--key=id")
    database.run("CREATE TABLE sales AS SELECT i AS id, i::numeric AS n FROM generate_series(0, 99) i")
    assert "--source-table" in meltrun.fail("verify", TABLE, "--against", database.url)
    assert database.verify("orders", "--source-table=sales")["source_rows"] == 100


def test_under_load(meltrun, database):
    subprocess.run(["pgbench", "-iq", database.url], check=True, capture_output=True, timeout=TIMEOUT_S)
    database.run("INSERT INTO pgbench_accounts VALUES (0, 0, 0, '')")
    process = database.follow()
    meltrun.services.append(subprocess.Popen(["pgbench", "-n", "-R200", "-T600", database.url]))
    eventually(lambda: database.mirrored("pgbench_history"))
    assert database.verify("pgbench_accounts")["rows_in_flight"] > 0
    meltrun.run("pipeline", "pause")
    eventually(lambda: "is paused" in meltrun.log())
    database.tamper(process, "pgbench_accounts", [{"aid": 0, "abalance": 1}])
    meltrun.run("pipeline", "resume", PIPELINE)
    eventually(lambda: database.slots()[0]["active"])
    assert database.verify("pgbench_accounts", status=1)["different_rows"] == 1

"""--write-mode overwrite, and the tables that ingest must leave alone."""

import pytest

from harness import TABLE

OVERWRITE = ("--table", TABLE, "--write-mode", "overwrite")


def snapshots(meltrun):
    return len(meltrun.json("table", "snapshots", TABLE))


def test_the_input_replaces_the_rows_and_later_runs_go_on_from_it(meltrun):
    meltrun.ingest([{"n": 9}])
    name = meltrun.write(["n", "1", "2"], "a.csv")
    meltrun.run("ingest", name, "--table", TABLE)
    meltrun.write(["n", "1", "3"], name)
    before = snapshots(meltrun)
    for _ in range(2):
        meltrun.run("ingest", name, *OVERWRITE)
        assert meltrun.numbers() == [1, 3]
    assert snapshots(meltrun) == before + 2
    meltrun.run("ingest", meltrun.write(["4"], name, "a"), "--table", TABLE)
    assert meltrun.numbers() == [1, 3, 4]
    meltrun.ingest([])  # The table no longer has this file's rows.
    assert meltrun.numbers() == [1, 3, 4, 9]


def test_a_bad_record_leaves_the_table_as_it_was(meltrun):
    meltrun.ingest([{"n": 9}])
    assert "line 2" in meltrun.fail("ingest", meltrun.write([{"n": 1}, {"n": "x"}]), *OVERWRITE, "--freshness", "1ms")
    assert meltrun.numbers() == [9]


def test_an_empty_input_empties_the_table(meltrun):
    meltrun.ingest([{"n": 9}])
    meltrun.run("ingest", meltrun.write([]), *OVERWRITE)
    assert meltrun.numbers() == []


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize(("options", "rows"), [((), 200_000), (("--key", "n"), 150_000)])
def test_an_input_larger_than_memory_is_one_commit(meltrun, exists, options, rows):
    if exists:
        meltrun.ingest([{"n": -1}], *options)
    name = meltrun.write({"n": n % 150_000, "text": f"{n:0150}"} for n in range(200_000))
    meltrun.run("ingest", name, *OVERWRITE, *options, "--memory", "128MiB")
    assert meltrun.sql(f"SELECT count(*) AS n, min(n) AS low FROM {TABLE}") == [{"n": rows, "low": 0}]
    assert snapshots(meltrun) == 1 + exists


@pytest.mark.parametrize("options", [("--follow",), ("--commit-rows", 1), ("--partial-updates",)])
def test_what_needs_more_commits_is_refused(meltrun, options):
    assert "overwrite" in meltrun.fail("ingest", meltrun.write([{"n": 1}]), *OVERWRITE, *options, status=2)


@pytest.mark.parametrize("options", [(), ("--write-mode", "overwrite")])
def test_a_mirror_s_table_takes_no_other_rows(meltrun, database, options):
    database.run("CREATE TABLE orders (id int PRIMARY KEY, note text); INSERT INTO orders VALUES (1, 'kept')")
    meltrun.run("ingest", database.url, "--table", "shop.{table}", "--name", "mirror")
    command = ["ingest", meltrun.write([{"id": 1}]), "--table", TABLE, *options]
    assert "pipeline drop 'mirror'" in meltrun.fail(*command, status=2)
    assert meltrun.rows() == [{"id": 1, "note": "kept"}]
    meltrun.run("pipeline", "drop", "mirror", "--source", database.url)
    meltrun.run(*command)

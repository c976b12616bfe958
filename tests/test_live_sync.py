"""Choosing the moment that a query reads: --committed, --sync and transactions."""

import json
import os
import subprocess

import pytest

from changes import create
from harness import TABLE, TIMEOUT_S, eventually
from peers import duckdb_rows
from tails import (
    COUNT,
    KEY,
    LAZY,
    NO_OPTIMIZER,
    add,
    await_writer,
    commit,
    committed,
    follow,
    kill,
    live,
    numbered,
    of_table,
    pipeline,
    read,
    snapshots,
    synced,
    with_a_tail,
)


def answers(meltrun, script):
    """The column n of all its queries."""
    return [json.loads(line)["n"] for line in meltrun.run("sql", script, "--format=jsonl").stdout.splitlines()]


def test_reads_that_take_only_snapshots(meltrun):
    with_a_tail(meltrun)
    (snapshot,) = snapshots(meltrun)
    assert meltrun.json("sql", COUNT, "--committed") == [{"n": 1}]
    assert answers(meltrun, f"{COUNT}; SET live = false; {COUNT}; SET live = true; {COUNT}") == [2, 1, 2]
    assert live(meltrun, "--snapshot", snapshot) == live(meltrun, "--as-of", "2999-01-01") == numbered(1)
    for at in (f"VERSION => {snapshot}", "TIMESTAMP => '2999-01-01'"):
        assert meltrun.sql(f"FROM {TABLE} EXCEPT FROM {TABLE} AT ({at})") == numbered(1, 2)
    assert meltrun.json("verify", TABLE)["rows"] == 1
    assert duckdb_rows(meltrun) == numbered(1)


def test_a_sync_does_not_wait_for_the_live_interval(meltrun):
    source = add(meltrun, numbered(1))
    await_writer(meltrun, meltrun.serve("ingest", source, "--table", TABLE, "--follow", "--freshness=1h", "--live=30m"))
    for n, query in enumerate([[COUNT, "--sync"], [f"SET sync = true; {COUNT}"]], start=1):
        add(meltrun, [{"n": n}])
        assert json.loads(meltrun.run("sql", *query, "--format=jsonl").stdout) == {"n": n + 1}
    assert committed(meltrun) == numbered(1)


def test_a_sync_of_committed_rows_commits_only_if_something_waits(meltrun):
    with_a_tail(meltrun)
    add(meltrun, numbered(2, 3))
    assert commit(meltrun) == duckdb_rows(meltrun) == live(meltrun) == numbered(3)
    assert commit(meltrun) == numbered(3)
    assert len(snapshots(meltrun)) == 2


def test_with_live_off_only_a_sync_shows_later_rows(meltrun):
    source = add(meltrun, numbered(1))
    process = meltrun.serve("ingest", source, "--table", TABLE, "--follow", "--freshness=1h", "--live=off")
    await_writer(meltrun, process)
    add(meltrun, numbered(1, 2))
    assert read(meltrun) == (numbered(1), "")
    assert synced(meltrun) == committed(meltrun) == numbered(2)
    kill(process)
    assert read(meltrun) == (numbered(2), "")
    assert "cannot sync" in meltrun.fail("scan", TABLE, "--sync")


def test_a_sync_waits_for_a_table_that_does_not_exist_yet(meltrun):
    source = add(meltrun, [of_table("orders", create(id=1))])
    process = meltrun.serve("ingest", source, "--table", "shop.{table}", *KEY, *LAZY)
    await_writer(meltrun, process)
    add(meltrun, [of_table("items", create(id=2))])
    assert meltrun.json("sql", "FROM shop.items", "--sync") == committed(meltrun, "shop.items") == [{"id": 2}]
    add(meltrun, [of_table("items", create(id=3)), of_table("parts", create(id=4))])
    assert synced(meltrun, table="shop.parts") == [{"id": 4}]
    assert synced(meltrun, table="shop.items") == [{"id": 2}, {"id": 3}]
    assert "no table" in meltrun.fail("scan", "shop.none", "--sync")


def test_a_sync_is_never_skipped_in_silence(meltrun):
    process = with_a_tail(meltrun)
    late = f"BEGIN; {COUNT}; SET sync = true; {COUNT}"
    assert "before BEGIN" in meltrun.fail("sql", late)
    kill(process)
    assert "cannot sync" in meltrun.fail("sql", f"BEGIN; {COUNT}; COMMIT", "--sync", "--committed")


def test_a_sync_waits_for_a_pipeline_that_was_just_resumed(meltrun):
    with_a_tail(meltrun)
    meltrun.run("pipeline", "pause", TABLE)
    eventually(lambda: "is paused; to go on" in meltrun.log())
    assert "is paused" in meltrun.fail("scan", TABLE, "--sync")
    add(meltrun, numbered(2, 3))
    meltrun.run("pipeline", "resume", TABLE)
    assert synced(meltrun) == numbered(3)


def test_rejects_are_shown_at_once_at_first_and_later_for_a_sync(meltrun):
    follow(meltrun, numbered(1), "--on-error=reject")
    add(meltrun, ["{bad"])
    eventually(lambda: committed(meltrun, f"{TABLE}_rejects"))
    add(meltrun, ["{worse"])
    assert len(synced(meltrun, table=f"{TABLE}_rejects")) == 2


@pytest.mark.parametrize("meanwhile", [synced, commit])
def test_a_transaction_keeps_its_tail(meltrun, meanwhile):
    with_a_tail(meltrun)
    # The first result fills the pipe, so the later statements wait until it is read.
    script = f"BEGIN; SELECT n FROM {TABLE}, range(100000); {COUNT}; COMMIT; SET sync = true; {COUNT}"
    reader = meltrun.start("sql", script, "--format=jsonl", stdout=subprocess.PIPE)
    meltrun.services.append(reader)
    assert os.read(reader.stdout.fileno(), 1)
    add(meltrun, numbered(2, 5))
    assert meanwhile(meltrun) == numbered(5)
    output, _ = reader.communicate(timeout=TIMEOUT_S)
    assert [json.loads(line)["n"] for line in output.splitlines()[-2:]] == [2, 5]


def test_tables_of_rejects_do_not_cost_a_transaction_its_tails(meltrun):
    names = [f"t{n}" for n in range(8)]
    sections = [pipeline(add(meltrun, [{"n": 0}, "{bad"], name), f"shop.{name}", on_error="reject") for name in names]
    meltrun.configure("".join(sections) + NO_OPTIMIZER)
    process = meltrun.serve("run", "--listen=off")
    for name in names:
        await_writer(meltrun, process, f"shop.{name}_rejects")
        add(meltrun, [{"n": 1}], name)
    counts = "; ".join(f"SELECT count(*) AS n FROM shop.{name}" for name in names)
    assert answers(meltrun, f"SET sync = true; BEGIN; {counts}") == [2] * len(names)


def test_a_sync_after_a_transaction_waits_for_a_new_table(meltrun):
    source = add(meltrun, [of_table("orders", create(id=1))])
    await_writer(meltrun, meltrun.serve("ingest", source, "--table", "shop.{table}", *KEY, "--follow", "--live=30m"))
    add(meltrun, [of_table("items", create(id=2))])
    script = f"SET live = false; BEGIN; {COUNT}; COMMIT; SET sync = true; SELECT id AS n FROM shop.items"
    assert answers(meltrun, script) == [1, 2]

"""table rollback, and what ingest does afterwards."""

import pytest

from changes import create, delete
from harness import TABLE, lines


def snapshots(meltrun):
    return meltrun.json("table", "snapshots", TABLE)


@pytest.mark.parametrize("by", ["snapshot_id", "committed_at"])
def test_ingest_continues_from_the_snapshot(meltrun, spark, by):
    meltrun.ingest([create(id=1), create(id=2), delete(id=1), create(id=3)], "--key=id", "--commit-rows=2")
    first, second = snapshots(meltrun)
    report = meltrun.json("table", "rollback", TABLE, "--to", first[by])
    assert (report["snapshot_id"], report["previous_snapshot_id"]) == (first["snapshot_id"], second["snapshot_id"])
    assert meltrun.rows() == meltrun.rows("--as-of=2999-01-01") == spark.rows(meltrun) == [{"id": 1}, {"id": 2}]
    assert "already" in meltrun.run("table", "rollback", TABLE, "--to", first[by]).stdout
    assert meltrun.ingest([])["records"] == 2
    assert meltrun.rows() == [{"id": 2}, {"id": 3}]
    assert "no snapshot 7" in meltrun.fail("table", "rollback", TABLE, "--to=7")
    assert "not a time" in meltrun.fail("table", "rollback", TABLE, "--to=yesterday", status=2)


@pytest.mark.parametrize("loss", ["pipe", "removed", "replaced"])
def test_rows_that_cannot_come_again_need_force(meltrun, loss):
    meltrun.ingest([{"id": 1}])
    source = "-" if loss == "pipe" else meltrun.write([{"id": 2}])
    meltrun.run("ingest", source, "--table", TABLE, stdin=lines([{"id": 2}]))
    if loss != "pipe":
        (meltrun.folder / source).unlink() if loss == "removed" else meltrun.write([{"id": 3}])
    rollback = ["table", "rollback", TABLE, "--to", snapshots(meltrun)[0]["snapshot_id"]]
    assert "--force" in meltrun.fail(*rollback)
    assert len(meltrun.rows()) == 2
    meltrun.run(*rollback, "--force")
    assert meltrun.rows() == [{"id": 1}]


def test_a_retyped_column_gets_its_values_back(meltrun, spark):
    rows = [{"id": 1, "at": {"x": 1}}, {"id": 2, "at": {"x": 1.5}, "later": "yes"}]
    meltrun.ingest(rows[:1])
    meltrun.ingest(rows[1:])
    now, (first, *_, last) = meltrun.rows(), snapshots(meltrun)
    assert "column at.x" in meltrun.run("table", "rollback", TABLE, "--to", first["snapshot_id"]).stderr
    assert meltrun.rows() == spark.rows(meltrun) == [rows[0] | {"later": None}]
    meltrun.run("table", "rollback", TABLE, "--to", last["snapshot_id"])
    assert meltrun.rows() == now
    meltrun.run("table", "rollback", TABLE, "--to", first["snapshot_id"])
    meltrun.ingest([])
    assert meltrun.rows() == spark.rows(meltrun) == now

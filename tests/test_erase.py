"""meltrun erase, and the bound on how long deleted rows stay."""

import shutil
import time
import uuid

import pytest

from changes import create, delete, update
from harness import FOLLOW, TABLE, eventually, unordered
from peers import duckdb_rows, pyiceberg_catalog
from tails import add, commit, follow, kill, snapshots, synced
from traces import traces

SECRET = "zebra"
EMAIL = f"{SECRET}@example.com"
WHERE = f"--where=email = '{EMAIL}'"


def person(number, n=0):
    return {"email": EMAIL if number == 0 else f"{number}@example.com", "name": f"{SECRET}{n}" * (number == 0), "n": n}


def others(count=6, n=0):
    return unordered(person(number, n) for number in range(1, count))


def erase(meltrun, *options, where=WHERE, table=TABLE):
    return meltrun.json("erase", table, where, *options)


def files(meltrun):
    return {path for path in (meltrun.folder / "warehouse/shop").rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--deletes=equality"],
        ["--format-version=2", "--partition-by=name"],
        ["--property=write.format.default=avro"],
        ["--version-column=n"],
        ["--write-mode=history"],
        ["--write-mode=soft-delete"],
    ],
)
def test_no_file_has_an_erased_value(meltrun, options):
    options = ["--key=email", "--on-error=reject", "--commit-rows=3", *options]
    meltrun.ingest([create(**person(number)) for number in range(6)], *options)
    bad = [create(**person(number) | {"n": [1]}) for number in (0, 1)]
    meltrun.ingest([update(**person(0, 1)), *bad, delete(**person(0, 1)), create(**person(0, 2))], *options)
    meltrun.run("optimize", TABLE, "--mode=full")
    meltrun.ingest([update(**person(0, 3))], *options)
    assert traces(meltrun, SECRET) != []

    before = files(meltrun)
    foreseen = erase(meltrun, "--dry-run")
    assert files(meltrun) == before
    report = erase(meltrun)
    assert traces(meltrun, SECRET) == []
    assert (report["keys"], report["rejects"]) == (1, 1)
    assert all(foreseen[name] == report[name] for name in ("rows", "keys", "rejects"))
    assert set(foreseen["files"]) <= set(report["files"])
    assert set(foreseen["snapshots_expired"]) <= set(report["snapshots_expired"])
    assert meltrun.rows("--columns=email,name,n") == others()
    assert len(meltrun.rows(table=f"{TABLE}_rejects")) == 1
    meltrun.run("verify", TABLE)
    assert erase(meltrun)["files"] == []


def test_only_the_file_with_the_row_is_rewritten(meltrun):
    meltrun.ingest([create(**person(number)) for number in (1, 2, 3, 4, 0, 5)], "--key=email", "--commit-rows=2")
    last = snapshots(meltrun)[-1]
    before = {path for path in files(meltrun) if path.suffix == ".parquet"}
    report = erase(meltrun, where="--where=upper(name) LIKE 'ZEB%'")
    assert (report["rows"], report["files_rewritten"]) == (1, 1)
    assert len(before - files(meltrun)) == 1
    assert last in report["snapshots_expired"]
    assert duckdb_rows(meltrun) == others()
    assert traces(meltrun, SECRET) == []


def test_tags_branches_orphans_and_indexes(meltrun):
    options = ["--key=email", "--format-version=2", "--commit-rows=2"]
    meltrun.ingest([create(**person(number)) for number in (1, 2, 0, 3, 4, 5)], *options)
    first, second, _ = snapshots(meltrun)
    refs = pyiceberg_catalog(meltrun).load_table(TABLE).manage_snapshots()
    refs.create_tag(first, "clean").create_tag(second, "audit").create_branch(second, "work").commit()
    meltrun.run("index", "create", TABLE, "name")
    for path in [path for path in files(meltrun) if path.suffix == ".parquet"]:
        shutil.copy(path, path.with_name(f"orphan-{path.name}"))
    assert "tags and branches that must go: audit, work" in meltrun.run("erase", TABLE, WHERE, "--dry-run").stdout
    assert erase(meltrun)["refs_expired"] == ["audit", "work"]
    assert traces(meltrun, SECRET) == []
    assert len([path for path in files(meltrun) if path.name.startswith("orphan")]) == 2
    assert meltrun.rows("--ref=clean") == others(3)
    assert meltrun.rows("--where=name = ''") == others()


@pytest.mark.parametrize("key", [["--key=email"], []])
def test_a_replay_or_a_rollback_does_not_bring_the_row_back(meltrun, key):
    rows = [person(number) for number in (1, 2, 3, 4, 5, 0)]
    meltrun.ingest(rows, "--commit-rows=5", "--format-version=2", *key)
    first = snapshots(meltrun)[0]
    pyiceberg_catalog(meltrun).load_table(TABLE).manage_snapshots().create_tag(first, "clean").commit()
    erase(meltrun)
    meltrun.run("ingest", meltrun.write(rows[-1:], "again.jsonl"), "--table", TABLE)
    assert meltrun.rows() == others()
    meltrun.run("table", "rollback", TABLE, "--to", first)
    meltrun.ingest([])
    meltrun.run("ingest", meltrun.write(rows[-1:], "third.jsonl"), "--table", TABLE)
    assert meltrun.rows() == others()
    assert traces(meltrun, SECRET) == []
    meltrun.ingest([person(0, 1)])
    assert len(meltrun.rows()) == (5 if key else 6)


def test_a_dead_version_that_matches_leaves_the_live_row(meltrun):
    meltrun.ingest([create(id=1, email=EMAIL), create(id=2, email="b")], "--key=id")
    meltrun.ingest([update(id=1, email="a")])
    assert erase(meltrun)["keys"] == 0
    assert traces(meltrun, SECRET) == []
    meltrun.ingest([update(id=1, email="c")])
    assert meltrun.rows() == unordered([{"id": 1, "email": "c"}, {"id": 2, "email": "b"}])


def test_beside_a_writer_with_the_row_in_its_tail(meltrun):
    process = follow(meltrun, [create(**person(number)) for number in range(1, 6)], "--key=email")
    add(meltrun, [create(**person(0))])
    assert len(synced(meltrun)) == 6
    assert erase(meltrun)["rows"] == 1
    add(meltrun, [update(**person(number, 1)) for number in range(6)])
    assert synced(meltrun) == commit(meltrun) == others(n=1)
    meltrun.stop(process)
    assert traces(meltrun, SECRET) == []


def test_killed_at_any_time_beside_a_busy_writer(meltrun):
    meltrun.ingest([create(**person(number)) for number in range(6)], "--key=email", "--commit-rows=1")
    writer = meltrun.serve("ingest", f"{TABLE}.jsonl", "--table", TABLE, *FOLLOW)
    for n in range(1, 25):
        add(meltrun, [update(**person(number, n)) for number in range(6)], f"{TABLE}.jsonl")
        process = meltrun.serve("erase", TABLE, WHERE)
        time.sleep(0.02 * n)
        kill(process)
    erase(meltrun)
    assert commit(meltrun) == others(n=24)
    meltrun.stop(writer)
    assert traces(meltrun, SECRET) == []
    meltrun.run("verify", TABLE)


@pytest.mark.parametrize("as_drafts", [False, True])
@pytest.mark.parametrize("left", ["*.avro", "*.parquet"])
@pytest.mark.parametrize("last", [update(id=1, email=EMAIL), update(id=1, email="a")], ids=["live", "dead"])
def test_a_second_run_deletes_the_files_that_a_crash_left(meltrun, left, last, as_drafts):
    records = [create(id=1, email=EMAIL), create(id=2, email="b"), create(id=[1], email=EMAIL), last]
    meltrun.ingest(records, "--key=id", "--on-error=reject", "--commit-rows=1")
    before = {path: path.read_bytes() for path in files(meltrun) if path.match(left)}
    assert erase(meltrun)["rejects"] == 1
    rows = meltrun.rows()
    for path in before.keys() - files(meltrun):
        path.parent.mkdir(exist_ok=True)
        (path.with_name(f".{uuid.uuid4()}.tmp") if as_drafts else path).write_bytes(before[path])
    assert traces(meltrun, SECRET) != []
    erase(meltrun)
    assert traces(meltrun, SECRET) == []
    assert meltrun.rows() == rows
    meltrun.run("verify", TABLE)


def test_a_second_run_removes_the_folder_that_a_crash_left_empty(meltrun):
    meltrun.ingest([person(0), person(1)], "--partition-by=name")
    (folder,) = meltrun.folder.rglob(f"*{SECRET}*")
    erase(meltrun)
    folder.mkdir()
    erase(meltrun)
    assert not folder.exists()


def test_a_mirror_keeps_the_row_out_of_a_new_copy_and_its_audit(meltrun, database):
    database.run("CREATE TABLE t (id int PRIMARY KEY, email text)", f"INSERT INTO t VALUES (1, '{EMAIL}'), (2, 'b')")
    database.mirror()
    erase(meltrun, table="shop.t")
    database.run("UPDATE t SET email = email || '!'")
    assert "again" in database.mirror("--compute=m=1 + id")
    process = database.follow("--compute=m=1 + id", "--audit=1", "--audit-interval=200ms")
    database.tamper(process, "t", [{"id": 2, "email": "wrong", "m": 3}])
    eventually(lambda: database.mirrored("t") == [{"id": 2, "email": "b!", "m": 3}])
    meltrun.stop(process)
    assert traces(meltrun, SECRET) == []


@pytest.mark.parametrize(
    ("where", "words"), [("nope = 1", "nope"), ("true", "names no column"), ("n < random()", "random")]
)
def test_a_bad_condition_changes_nothing(meltrun, where, words):
    meltrun.ingest([person(0)])
    assert words in meltrun.fail("erase", TABLE, "--where", where, status=2)
    assert meltrun.rows() == [person(0)]


@pytest.mark.parametrize("deletes", ["position", "equality"])
@pytest.mark.parametrize("bound", [["--property=deleted-rows.retention-time=2s"], []])
def test_a_deleted_row_leaves_every_file_within_the_bound(meltrun, deletes, bound):
    options = ["--key=email", f"--deletes={deletes}", *bound]
    meltrun.ingest([create(**person(number)) for number in range(200)], *options)
    meltrun.ingest([delete(**person(0))], *options)
    for _ in range(3):
        time.sleep(0.6)
        meltrun.run("optimize", TABLE)
        meltrun.run("clean", TABLE)
    assert bool(traces(meltrun, SECRET)) == (not bound)
    assert meltrun.rows() == others(200)


def test_the_bound_needs_a_unit_and_optimizing(meltrun):
    meltrun.ingest([person(1)])
    assert "unit" in meltrun.fail("table", "set", TABLE, "deleted-rows.retention-time=30", status=None)
    both = ["deleted-rows.retention-time=30d", "self-optimizing.enabled=false"]
    assert "optimized and cleaned" in meltrun.fail("table", "set", TABLE, *both, status=None)


@pytest.mark.parametrize(
    "where", ["id = 1", "email = 'josé@zebra'", "lower(email) = 'josé@zebra'", "email LIKE 'jos%'", "more.n::int = 7"]
)
def test_rejects_go_by_their_rows_and_not_by_their_spelling(meltrun, where):
    good = [{"id": 1, "email": "josé@zebra", "n": 1, "more": {"n": 7}}, {"id": 2, "email": "b", "n": 1}]
    bad = [good[0] | {"n": "x", "id": 9 if "email" in where else 1}, {"id": 6, "n": "x", "ref": {"id": 1}}]
    meltrun.ingest(good + bad, "--key=id", "--on-error=reject", "--schema=more variant")
    (position,) = erase(meltrun, "--dry-run", where=f"--where={where}")["reject_positions"]
    assert position.endswith("line 3")
    assert erase(meltrun, where=f"--where={where}")["rejects"] == 1
    assert (traces(meltrun, SECRET), len(meltrun.json("rejects", "list", TABLE))) == ([], 1)


def test_rejects_of_csv_go_by_a_short_key(meltrun):
    (meltrun.folder / "a.csv").write_text(f"id,name,n\n1,{SECRET},5\n2,b,5\n1,{SECRET},x\n11,c,x\n")
    meltrun.run("ingest", "a.csv", "--table", TABLE, "--key=id", "--on-error=reject")
    assert erase(meltrun, where="--where=id = 1")["rejects"] == 1
    assert traces(meltrun, SECRET) == []


@pytest.mark.parametrize("rows", ["erased", "deleted"])
def test_the_key_is_not_masked_while_that_would_bring_rows_back(meltrun, rows):
    options = ["--key=email", "--version-column=n"]
    meltrun.ingest([create(**person(0, 5)), create(**person(1))], *options)
    erase(meltrun) if rows == "erased" else meltrun.ingest([delete(**person(0, 5))], *options)
    again = ["ingest", meltrun.write([create(**person(0))]), "--table", TABLE, *options]
    assert f"its {rows} rows come back" in meltrun.fail(*again, "--mask=email=hash", "--mask-key=k", status=2)
    assert meltrun.rows() == others(2)

"""Reading rows before they are committed: each kind of change is seen as its commit will leave it."""

import random
import subprocess

import pytest

from changes import SHOP_SCHEMA, create, delete, event, replay, shop_events, update
from harness import TABLE, TIMEOUT_S, eventually, lines, unordered
from peers import duckdb_rows, pyiceberg_rows
from tails import (
    COUNT,
    FIRST,
    KEY,
    LAZY,
    NO_OPTIMIZER,
    UNOPTIMIZED,
    add,
    await_writer,
    commit,
    committed,
    follow,
    kill,
    live,
    numbered,
    pairs,
    pipeline,
    read,
    snapshots,
    synced,
    with_a_tail,
)

PLACEHOLDER = "__debezium_unavailable_value"

# The options, the committed records, the later ones, and the rows that they leave.
CHANGES = {
    "appends": ([], numbered(2), numbered(1, 4), numbered(2) + numbered(1, 4)),
    "upserts": (
        KEY,
        FIRST,
        [update(id=1, n=7), create(id=4, n=4), update(id=4, n=8), update(id=1, n=9)],
        pairs((1, 9), (2, 2), (3, 3), (4, 8)),
    ),
    "deletes alone": (KEY, FIRST, [delete(id=1), delete(id=3), delete(id=9)], pairs((2, 2))),
    "keys that come and go": (
        KEY,
        FIRST,
        [delete(id=1), create(id=1, n=7), create(id=4, n=4), delete(id=4)],
        pairs((1, 7), (2, 2), (3, 3)),
    ),
    "changed keys": (
        KEY,
        FIRST,
        [event("u", {"id": 4, "n": 1}, before={"id": 1}), event("u", {"id": 1, "n": 2}, before={"id": 2})],
        pairs((1, 2), (3, 3), (4, 1)),
    ),
    "a truncate": (KEY, FIRST, [create(id=4, n=4), event("t"), create(id=2, n=7)], pairs((2, 7))),
    "a truncate alone": (KEY, FIRST, [event("t")], []),
    "a new column": (
        KEY,
        FIRST[:2],
        [create(id=3, n=3), update(id=2, n=2, note="new")],
        [{"id": 1, "n": 1, "note": None}, {"id": 2, "n": 2, "note": "new"}, {"id": 3, "n": 3, "note": None}],
    ),
    "unchanged large values": (
        KEY,
        [create(id=n, n=n, big=f"v{n}") for n in (1, 2)],
        [
            update(id=1, n=7, big=PLACEHOLDER),
            update(id=2, n=2, big="new"),
            update(id=2, n=8, big=PLACEHOLDER),
            update(id=1, n=9, big=PLACEHOLDER),
        ],
        [{"id": 1, "n": 9, "big": "v1"}, {"id": 2, "n": 8, "big": "new"}],
    ),
    "moves between partitions": (
        [*KEY, "--partition-by", "n"],
        FIRST,
        [update(id=1, n=2), update(id=2, n=9), delete(id=3)],
        pairs((1, 2), (2, 9)),
    ),
    "nested types": (
        [*KEY, "--schema", "attrs map<string,long>"],
        [create(id=n, at={"x": n}, tags=["a"], attrs={"k": n}) for n in (1, 2)],
        [update(id=2, at={"x": 7, "y": "new"}, tags=["b", None], attrs={"l": 8}), create(id=3, tags=[])],
        [
            {"id": 1, "at": {"x": 1, "y": None}, "tags": ["a"], "attrs": {"k": 1}},
            {"id": 2, "at": {"x": 7, "y": "new"}, "tags": ["b", None], "attrs": {"l": 8}},
            {"id": 3, "at": None, "tags": [], "attrs": None},
        ],
    ),
}
BY_EQUALITY = ["upserts", "deletes alone", "a truncate", "unchanged large values", "moves between partitions"]


@pytest.mark.parametrize(
    ("case", "deletes"), [*((case, "position") for case in CHANGES), *((case, "equality") for case in BY_EQUALITY)]
)
def test_a_change_is_read_before_its_commit_as_it_is_after_it(meltrun, case, deletes):
    options, first, later, expected = CHANGES[case]
    process = follow(meltrun, first, *options, "--deletes", deletes)
    before = committed(meltrun), snapshots(meltrun)
    add(meltrun, later)
    assert synced(meltrun) == unordered(meltrun.sql(f"FROM {TABLE}")) == unordered(expected)
    assert meltrun.sql(COUNT) == [{"n": len(expected)}]
    assert (committed(meltrun), snapshots(meltrun)) == before
    meltrun.stop(process)
    assert committed(meltrun) == duckdb_rows(meltrun) == unordered(expected)


@pytest.mark.parametrize(
    ("seed", "options"),
    [(1, []), (2, ["--deletes=equality"]), (3, ["--format-version=2", "--partition-by=day(placed_at)"])],
    ids=str,
)
def test_random_histories_with_commits_rewrites_and_kills(meltrun, seed, options):
    dice, events = random.Random(seed), shop_events(seed, count=2000, keys=60)
    options = [*KEY, "--schema", SHOP_SCHEMA, *options]
    sent, events = events[:50], events[50:]
    process = follow(meltrun, sent, *options)
    stored = replay(sent)
    mishaps = ["commit", "rewrite", "kill", "truncate"] * 2 + [None] * 12
    for mishap in dice.sample(mishaps, len(mishaps)):
        count = dice.randint(1, 40)
        lot, events = events[:count], events[count:]
        if mishap == "truncate":
            lot.insert(dice.randrange(count), event("t"))
        add(meltrun, lot)
        sent += lot
        expected = replay(sent)
        assert synced(meltrun) == expected
        if mishap == "commit":
            stored = expected
            assert commit(meltrun) == expected
        elif mishap == "rewrite":
            meltrun.run("optimize", TABLE, "--mode", "full")
        elif mishap == "kill":
            kill(process)
            assert live(meltrun) == stored
            process = follow(meltrun, [], *options)
        bound = dice.randrange(1000)
        matching = [row for row in expected if row["quantity"] is not None and row["quantity"] < bound]
        assert unordered(meltrun.json("sql", f"FROM {TABLE} WHERE quantity < {bound}", "--sync")) == matching
    assert committed(meltrun) == stored
    meltrun.stop(process)
    assert duckdb_rows(meltrun) == replay(sent)


def test_the_defaults_show_a_row_to_every_reader_without_a_sync(meltrun):
    meltrun.configure(pipeline(add(meltrun, numbered(1)), live=None) + NO_OPTIMIZER)
    with meltrun.serving() as site:
        await_writer(meltrun, site.process)
        add(meltrun, numbered(1, 2))
        eventually(lambda: live(meltrun) == numbered(2))
        add(meltrun, numbered(2, 3))
        eventually(lambda: meltrun.sql(COUNT) == [{"n": 3}])
        add(meltrun, numbered(3, 4))
        eventually(lambda: site.post("/api/sql", {"query": COUNT})["rows"] == [["4"]])
        assert not site.post("/api/sql", {"query": COUNT}).get("notices")
        assert read(meltrun) == (numbered(4), "")
        assert (committed(meltrun), len(snapshots(meltrun))) == (numbered(1), 1)
    assert pyiceberg_rows(meltrun) == numbered(4)


def test_filters_apply_to_the_newest_version_of_a_row(meltrun):
    follow(meltrun, FIRST, *KEY, "--partition-by", "n")
    add(meltrun, [update(id=1, n=50), create(id=4, n=2), delete(id=3), create(id=5, n=5, note="new")])
    assert len(synced(meltrun)) == 4
    for condition, keys in {
        "n = 1": [],
        "n = 2": [2, 4],
        "n = 3": [],
        "n > 10": [1],
        "id in (1, 3, 5)": [1, 5],
        "note = 'new'": [5],
        "note is null": [1, 2, 4],
    }.items():
        expected = [{"id": key} for key in keys]
        assert live(meltrun, "--columns", "id", "--where", condition) == expected, condition
        assert meltrun.sql(f"SELECT id FROM {TABLE} WHERE {condition} ORDER BY id") == expected, condition
    # Neither the key nor the statistics of the files are enough for these.
    assert live(meltrun, "--columns", "n") == unordered({"n": n} for n in (2, 2, 5, 50))
    assert meltrun.sql(f"SELECT min(n) AS low, max(n) AS high FROM {TABLE}") == [{"low": 2, "high": 50}]


def test_a_join_takes_the_tails_of_two_processes(meltrun):
    follow(meltrun, FIRST, *KEY)
    follow(meltrun, [create(id=1, name="one")], *KEY, table="shop.names", name="names.jsonl")
    meltrun.ingest([{"id": n} for n in range(9)], table="shop.known")
    add(meltrun, [update(id=1, n=7), create(id=8, n=2), delete(id=3)])
    add(meltrun, [create(id=2, name="two"), create(id=3, name="three"), create(id=7, name="seven")], "names.jsonl")
    query = f"SELECT o.id, name FROM {TABLE} o JOIN shop.names m ON o.n = m.id JOIN shop.known k ON k.id = o.id"
    expected = [{"id": 1, "name": "seven"}, {"id": 2, "name": "two"}, {"id": 8, "name": "two"}]
    assert unordered(meltrun.json("sql", query, "--sync")) == expected
    assert meltrun.json("sql", query, "--committed") == [{"id": 1, "name": "one"}]


def test_partial_updates_of_two_pipelines_meet_in_one_row(meltrun):
    def row(key, a, b):
        return {"id": key, "a": a, "b": b}

    options = [*KEY, "--partial-updates", "--name"]
    left = follow(meltrun, [update(id=n, a=n) for n in (1, 2, 3)], *options, "left", name="left")
    right = follow(meltrun, [update(id=n, b=n) for n in (1, 2, 3)], *options, "right", name="right")
    eventually(lambda: commit(meltrun) == [row(n, n, n) for n in (1, 2, 3)])
    before = snapshots(meltrun)
    add(meltrun, [update(id=1, a=10), delete(id=2), delete(id=3), update(id=4, a=40)], "left")
    add(meltrun, [update(id=1, b=11), delete(id=3), update(id=4, b=41), update(id=5, b=51)], "right")
    expected = unordered([row(1, 10, 11), row(2, None, 2), row(4, 40, 41), row(5, None, 51)])
    assert synced(meltrun) == expected
    assert snapshots(meltrun) == before
    meltrun.stop(left)  # Its commit moves the rows that the other's tail was filled in from.
    assert live(meltrun) == expected
    meltrun.stop(right)
    assert duckdb_rows(meltrun) == expected


def test_reading_tiles_adds_none_to_their_commit(meltrun):
    tiles = [f"--tiles={one}" for one in ("time=ts", "every=1m", "by=page", "aggregates=count as n, sum(ms)")]
    merged = f"SELECT page, sum(n)::long AS n, sum(sum_ms)::long AS ms FROM {TABLE} GROUP BY 1"
    process = follow(meltrun, [{"ts": 0, "page": "a", "ms": 5}], "--schema", "ts timestamptz millis", *tiles)
    for count in range(2, 6):
        add(meltrun, [{"ts": count, "page": "a", "ms": 5}])
        assert meltrun.json("sql", merged, "--sync") == [{"page": "a", "n": count, "ms": 5 * count}]
    assert len(committed(meltrun)) == 1
    meltrun.stop(process)
    assert sorted((row["n"], row["sum_ms"]) for row in duckdb_rows(meltrun)) == [(1, 5), (4, 20)]


@pytest.mark.parametrize("deletes", ["position", "equality"])
def test_a_rewrite_moves_the_rows_under_a_tail(meltrun, deletes):
    events = [create(id=n, n=n, big=f"v{n}") for n in range(10)]
    process = follow(meltrun, events, *KEY, "--deletes", deletes)
    events += (more := [delete(id=0), delete(id=1), *(create(id=n, n=n, big=f"v{n}") for n in range(10, 20))])
    add(meltrun, more)
    stored = commit(meltrun)
    add(meltrun, [delete(id=2), update(id=5, n=-5, big=PLACEHOLDER), update(id=15, n=-15, big="new")])
    events += [delete(id=2), update(id=5, n=-5, big="v5"), update(id=15, n=-15, big="new")]
    assert synced(meltrun) == replay(events)
    meltrun.run("optimize", TABLE, "--mode", "full")
    assert (meltrun.show()["data_files"], committed(meltrun)) == (1, stored)
    assert live(meltrun) == replay(events)
    add(meltrun, [delete(id=12)])
    expected = replay([*events, delete(id=12)])
    assert synced(meltrun) == expected
    meltrun.stop(process)
    assert duckdb_rows(meltrun) == expected


def test_a_tail_does_not_apply_after_a_rollback(meltrun):
    process = with_a_tail(meltrun)
    commit(meltrun)
    add(meltrun, numbered(2, 3))
    assert synced(meltrun) == numbered(3)
    assert "is paused" in meltrun.run("table", "rollback", TABLE, "--to", snapshots(meltrun)[0]).stderr
    assert live(meltrun) == numbered(1)
    meltrun.run("pipeline", "resume")

    def has_caught_up():
        rows = live(meltrun)
        assert rows == numbered(len(rows))
        return len(rows) == 3

    eventually(has_caught_up)
    meltrun.stop(process)
    assert duckdb_rows(meltrun) == numbered(3)


def test_a_pipe_is_read_live_and_leaves_no_notice_at_its_end(meltrun):
    process = meltrun.serve("ingest", "-", "--table", TABLE, *LAZY, stdin=subprocess.PIPE)
    for n in range(2):
        process.stdin.write(lines([{"n": n}]).encode())
        process.stdin.flush()
        await_writer(meltrun, process)
    assert (live(meltrun), committed(meltrun)) == (numbered(2), numbered(1))
    process.stdin.close()
    assert process.wait(TIMEOUT_S) == 0
    assert read(meltrun) == read(meltrun, "--sync") == (numbered(2), "")


def test_a_warehouse_on_an_object_store(meltrun, minio):
    meltrun.use("sqlite:///catalog.db", minio, MELTRUN_WAREHOUSE=f"s3://{minio.new_bucket()}/lake")
    process = meltrun.serve("ingest", add(meltrun, FIRST), "--table", TABLE, *KEY, "--follow", UNOPTIMIZED)
    await_writer(meltrun, process)
    add(meltrun, [update(id=1, n=7), delete(id=2)])
    assert synced(meltrun) == pairs((1, 7), (3, 3))
    assert committed(meltrun) == replay(FIRST)


def test_staleness_grows_only_while_readers_cannot_see_a_change(meltrun):
    def staleness(name):
        return site.metric("meltrun_pipeline_staleness_seconds", pipeline=f"shop.{name}")

    intervals = {"seen": "100ms", "unseen": "off"}
    sections = [pipeline(add(meltrun, numbered(1), name), f"shop.{name}", live=one) for name, one in intervals.items()]
    meltrun.configure("".join(sections) + NO_OPTIMIZER)
    with meltrun.serving() as site:
        for name in intervals:
            await_writer(meltrun, site.process, f"shop.{name}")
            add(meltrun, numbered(1, 2), name)
        eventually(lambda: (staleness("unseen") or 0) > 2)
        eventually(lambda: staleness("seen") < 1)
        assert committed(meltrun, "shop.seen") == committed(meltrun, "shop.unseen") == numbered(1)
        commit(meltrun, "shop.unseen")
        eventually(lambda: staleness("unseen") < 1)

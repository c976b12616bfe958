"""--version-column, soft deletes and history on files and Kafka, against plain models."""

import random
from datetime import UTC, datetime
from itertools import pairwise

import pytest

from changes import create, event, update
from harness import TABLE, eventually, unordered
from tails import add, commit, follow, kill, synced

START_MS = 1_700_000_000_000
MODES = ["upsert", "soft-delete", "history"]
VERSIONED = ["--key=id", "--version-column=v"]


def at(time, op, **row):
    change = event(op, *((None, row) if op == "d" else (row or None, None)))
    return change | {"source": {"connector": "postgresql", "ts_ms": START_MS + time}}


def random_changes(dice, count=300, keys=25):
    """In their true order. A delete has the version of the row that it removes."""
    rows = {}
    for time in range(2, count):
        key = dice.randrange(1, keys)
        if key in rows and dice.random() < 0.25:
            yield at(time, "d", **rows.pop(key))
        else:
            op = "u" if key in rows else "c"
            rows[key] = {"id": key, "v": time, "n": dice.randrange(1, 100)}
            yield at(time, op, **rows[key])


def model(changes, mode):
    versions = []
    current = {}
    for change in changes:
        time = change["source"]["ts_ms"] - START_MS
        key = (change["after"] or change["before"])["id"]
        if key in current:
            current.pop(key)["_valid_to"] = time
        if change["after"]:
            current[key] = change["after"] | {"_valid_from": time, "_valid_to": None}
            versions.append(current[key])
    if mode == "history":
        return unordered(versions)
    last = {row["id"]: row for row in versions}.values()
    rows = [{"id": row["id"], "v": row["v"], "n": row["n"], "_deleted_at": row["_valid_to"]} for row in last]
    if mode == "soft-delete":
        return unordered(rows)
    return unordered(row for row in rows if row.pop("_deleted_at") is None)


def timed(rows):
    """With times as the milliseconds since START_MS."""

    def since_start(text):
        return round(
            (datetime.fromisoformat(text) - datetime.fromtimestamp(START_MS / 1000, UTC)).total_seconds() * 1000, 3
        )

    times = ("_valid_from", "_valid_to", "_deleted_at")
    return unordered({name: since_start(v) if name in times and v else v for name, v in row.items()} for row in rows)


def shuffled_and_repeated(dice, changes):
    return dice.sample(changes * 2, len(changes) * 2)


def assert_matches(rows, changes, mode, is_ordered):
    expected = model(changes, mode)
    if is_ordered or mode != "history":
        assert rows == expected
        return
    # A delete that comes before its row, and after a later delete, leaves no trace. That row then lasts until the next.
    assert unordered(row | {"_valid_to": 0} for row in rows) == unordered(row | {"_valid_to": 0} for row in expected)
    assert [row for row in rows if not row["_valid_to"]] == [row for row in expected if not row["_valid_to"]]
    for earlier, later in pairwise(sorted(rows, key=lambda row: (row["id"], row["_valid_from"]))):
        assert earlier["id"] != later["id"] or earlier["_valid_from"] < earlier["_valid_to"] <= later["_valid_from"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("seed", range(4))
def test_the_highest_version_wins_in_any_order(meltrun, mode, seed):
    dice = random.Random(seed)
    changes = [*random_changes(dice)]
    arrived = shuffled_and_repeated(dice, changes)
    options = [*VERSIONED, f"--write-mode={mode}", f"--deletes={['position', 'equality'][seed % 2]}"]
    for part in range(3):
        part_of = arrived[part * len(arrived) // 3 : (part + 1) * len(arrived) // 3]
        meltrun.ingest(
            part_of, *options, f"--commit-rows={dice.choice([7, 60, 1000])}", f"--format-version={2 + seed // 2}"
        )
        if part == 1:
            meltrun.run("optimize", TABLE, "--mode=full")
    assert_matches(timed(meltrun.rows()), changes, mode, is_ordered=False)
    meltrun.run("verify", TABLE)


@pytest.mark.parametrize("mode", MODES[1:])
@pytest.mark.parametrize("seed", range(3))
def test_changes_that_are_sent_again_add_nothing(meltrun, spark, mode, seed):
    dice = random.Random(seed)
    changes = [*random_changes(dice)]
    options = ["--key=id", f"--write-mode={mode}", f"--deletes={['position', 'equality'][seed % 2]}"]
    for end in (100, 200, len(changes)):
        meltrun.ingest(changes[max(0, end - 160) : end], *options, f"--commit-rows={dice.choice([9, 1000])}")
        assert timed(meltrun.rows()) == model(changes[:end], mode)
    assert len(spark.rows(meltrun)) == len(meltrun.rows())


@pytest.mark.parametrize("mode", MODES)
def test_live_reads_and_kills(meltrun, mode):
    dice = random.Random(mode)
    changes = [*random_changes(dice)]
    options = [*VERSIONED, f"--write-mode={mode}"]
    process = follow(meltrun, changes[:10], *options)
    for end in range(30, len(changes), 20):
        add(meltrun, changes[end - 20 : end] + dice.sample(changes[:end], 10))
        assert timed(synced(meltrun)) == model(changes[:end], mode)
        if end % 80 == 70:
            assert timed(commit(meltrun)) == model(changes[:end], mode)
        if end % 100 == 10:
            kill(process)
            process = follow(meltrun, [], *options)


@pytest.mark.parametrize("mode", MODES)
def test_kills_during_commits_with_other_transforms(meltrun, mode):
    dice = random.Random(mode)
    changes = [*random_changes(dice, count=900)]
    options = [*VERSIONED, f"--write-mode={mode}", "--compute=twice=n * 2", "--drop=n", "--commit-rows=11"]
    command = ["ingest", meltrun.write(shuffled_and_repeated(dice, changes)), "--table", TABLE, *options]

    def commits():
        return len([*meltrun.folder.glob("warehouse/shop/orders/metadata/snap-*")])

    for _ in range(6):
        wanted, process = commits() + dice.randrange(1, 12), meltrun.serve(*command)
        eventually(lambda wanted=wanted, process=process: commits() >= wanted or process.poll() is not None)
        kill(process)
    meltrun.run(*command)
    rows = unordered({"n": row.pop("twice") // 2} | row for row in timed(meltrun.rows()))
    assert_matches(rows, changes, mode, is_ordered=False)


@pytest.mark.parametrize("mode", MODES)
def test_partitions_of_a_topic_have_no_order(meltrun, kafka, mode):
    dice = random.Random(1)
    changes = [*random_changes(dice)]
    topic = kafka.new_topic(partitions=3)
    for partition in range(3):
        kafka.produce(topic, dice.sample(changes[partition::3], len(changes[partition::3])), partition=partition)
    meltrun.run("ingest", kafka.url(topic), "--table", TABLE, *VERSIONED, f"--write-mode={mode}", "--commit-rows=50")
    assert_matches(timed(meltrun.rows()), changes, mode, is_ordered=False)


@pytest.mark.parametrize("made_up", [None, 0, 1])
def test_a_delete_without_a_true_version_removes_the_row_for_good(meltrun, made_up):
    meltrun.ingest([at(1, "c", id=1, v=5, n=1), at(2, "d", id=1, v=made_up, n=None)], *VERSIONED)
    meltrun.ingest([at(1, "u", id=1, v=4, n=2), at(1, "c", id=1, v=5, n=1)], *VERSIONED)
    assert meltrun.rows() == []
    meltrun.ingest([at(3, "c", id=1, v=6, n=3), at(2, "d", id=1, v=1, n=9)], *VERSIONED)
    assert meltrun.numbers() == [3]


@pytest.mark.parametrize("options", [[], ["--commit-rows=1"]])
def test_a_delete_of_a_first_version_may_overtake_its_insert(meltrun, options):
    events = [at(2, "d", id=1, v=1, n=0), at(1, "c", id=1, v=1, n=0), at(1, "c", id=2, v=1, n=2)]
    meltrun.ingest(events, *VERSIONED, *options)
    assert meltrun.numbers() == [2]


def test_a_table_that_is_made_anew_has_no_old_tombstones(meltrun):
    meltrun.ingest([at(1, "c", id=1, v=5), at(2, "d", id=1, v=5)], *VERSIONED)
    meltrun.run("table", "drop", TABLE)
    for key in (2, 1):
        meltrun.run("ingest", meltrun.write([at(1, "c", id=key, v=2)], f"{key}.jsonl"), "--table", TABLE, *VERSIONED)
    assert len(meltrun.rows()) == 2


def test_versions_as_times_order_plain_rows_and_date_their_history(meltrun):
    rows = [{"id": 1, "changed": f"2024-01-0{day}T00:00:00Z", "n": day} for day in (2, 3, 1)]
    meltrun.ingest(rows, "--key=id", "--version-column=changed", "--write-mode=history", "--commit-rows=1")
    query = f"SELECT n, day(_valid_from) AS first, day(_valid_to) AS last FROM {TABLE} ORDER BY n"
    assert [tuple(row.values()) for row in meltrun.sql(query)] == [(1, 1, 2), (2, 2, 3), (3, 3, None)]


def test_each_stream_of_partial_updates_goes_by_its_version(meltrun):
    options = [*VERSIONED, "--partial-updates", "--commit-rows=2"]
    meltrun.ingest([{"id": 1, "v": 2, "a": 1, "b": 1}, {"id": 1, "v": 1, "a": 0}, {"id": 1, "v": 3, "b": 2}], *options)
    assert meltrun.rows() == [{"id": 1, "v": 3, "a": 1, "b": 2}]


def test_history_keeps_versions_of_one_millisecond_and_a_clock_that_goes_back(meltrun):
    changes = [at(5, "c", id=1, n=1), at(5, "u", id=1, n=2), at(3, "u", id=1, n=3), at(9, "u", id=1, n=3)]
    meltrun.ingest(changes, "--key=id", "--write-mode=history")
    assert sorted((row["n"], row["_valid_from"], row["_valid_to"]) for row in timed(meltrun.rows())) == [
        (1, 5, 5.001),
        (2, 5.001, 5.002),
        (3, 5.002, None),
    ]


@pytest.mark.parametrize(("mode", "end"), [("soft-delete", "_deleted_at"), ("history", "_valid_to")])
def test_a_truncate_a_new_key_and_a_filter_end_rows_and_keep_their_values(meltrun, mode, end):
    options = ["--key=id", f"--write-mode={mode}", "--where=n < 9"]
    meltrun.ingest([at(1, "c", id=key, n=key, body="large") for key in (1, 2, 3)], *options)
    moved = at(2, "u", id=4, n=4, body="__debezium_unavailable_value") | {"before": {"id": 1}}
    later = [moved, at(3, "u", id=2, n=9, body="x"), at(4, "c", id=5, n=5, body="large"), at(5, "t")]
    meltrun.ingest([*later, at(6, "c", id=6, n=6, body="large")], *options)
    assert {row["n"]: row[end] for row in timed(meltrun.rows())} == {1: 2, 2: 3, 3: 5, 4: 5, 5: 5, 6: None}
    assert {row["body"] for row in meltrun.rows()} == {"large"}


def test_a_table_can_begin_to_keep_a_history_and_cannot_stop(meltrun):
    meltrun.ingest([create(id=1, n=1)], "--key=id")
    meltrun.ingest([at(2, "u", id=1, n=2)], "--write-mode=history")
    meltrun.ingest([at(3, "u", id=1, n=3)], "--write-mode=history")
    periods = {row["n"]: (row["_valid_from"], row["_valid_to"]) for row in timed(meltrun.rows())}
    assert periods == {1: (None, 2), 2: (2, 3), 3: (3, None)}
    assert "--write-mode history" in meltrun.fail("ingest", f"{TABLE}.jsonl", "--table", TABLE, status=2)


@pytest.mark.parametrize("mode", MODES)
def test_a_commit_that_outgrows_memory(meltrun, mode):
    rows = [{"id": n % 50_000, "v": n * 7919 % 150_001, "text": f"{n:0200}"} for n in range(150_000)]
    meltrun.ingest(rows, *VERSIONED, f"--write-mode={mode}", "--memory=64MiB")
    highest = {row["id"]: row["v"] for row in sorted(rows, key=lambda row: row["v"])}
    current = "WHERE _valid_to IS NULL" if mode == "history" else ""
    assert meltrun.sql(f"SELECT count(*) AS n, sum(v) AS v FROM {TABLE} {current}") == [
        {"n": 50_000, "v": sum(highest.values())}
    ]


@pytest.mark.parametrize(
    ("row", "options", "status", "words"),
    [
        ({"id": 1, "v": "a"}, VERSIONED, 2, "not a number or a time"),
        ({"id": 1, "w": 1}, VERSIONED, 2, "names a column v"),
        ({"id": 1, "v": None}, VERSIONED, 1, "version column v is missing or null"),
        ({"id": 1, "v": 1}, ["--version-column=v"], 2, "--key"),
        ({"id": 1, "v": 1}, [*VERSIONED, "--drop=v"], 2, "cannot be dropped"),
        ({"id": 1, "v": 1}, ["--key=id", "--version-column=id"], 2, "part of the key"),
        ({"id": 1, "_deleted_at": 1}, ["--key=id", "--write-mode=soft-delete"], 2, "needs that name"),
        ({"id": 1}, ["--key=id", "--write-mode=history", "--partial-updates"], 2, "whole rows"),
    ],
)
def test_refusals(meltrun, row, options, status, words):
    assert words in meltrun.fail("ingest", meltrun.write([update(**row)]), "--table", TABLE, *options, status=status)

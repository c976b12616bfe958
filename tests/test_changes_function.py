"""changes() in SQL. Random histories of other writers are in test_histories.py."""

import random
import time
from datetime import UTC, datetime

import pytest

from changes import create, delete, replay, update
from harness import TABLE, unordered
from tails import snapshots


def changes(meltrun, *arguments):
    return unordered(meltrun.sql(f"FROM changes('{TABLE}', {', '.join(map(repr, arguments))})"))


def typed(kind, **row):
    return row | {"_change_type": kind}


def difference(before, after):
    keys_before, keys_after = ({row["id"] for row in rows} for rows in (before, after))
    gone = [
        typed("update_before" if row["id"] in keys_after else "delete", **row) for row in before if row not in after
    ]
    new = [typed("update_after" if row["id"] in keys_before else "insert", **row) for row in after if row not in before]
    return unordered(gone + new)


@pytest.mark.parametrize(
    "options", [[], ["--deletes=equality"], ["--format-version=2", "--partition-by=bucket(2, id)"]]
)
def test_any_two_snapshots_differ_as_a_model_says(meltrun, options):
    dice = random.Random(1)
    events = [create(id=n, n=0) for n in range(20)]
    meltrun.ingest(events, "--key=id", *options)
    states = {0: [], snapshots(meltrun)[-1]: replay(events)}
    for mode in (None, None, "minor", None, "full", None):
        keys = dice.sample(range(30), 10)
        more = [delete(id=key) if dice.random() < 0.3 else update(id=key, n=dice.randrange(3)) for key in keys]
        events += more
        meltrun.ingest(more, *options[:1])
        if mode:
            meltrun.run("optimize", TABLE, "--mode", mode)
        states |= dict.fromkeys(set(snapshots(meltrun)) - set(states), replay(events))
    for first, second in (dice.sample(sorted(states), 2) for _ in range(20)):
        assert changes(meltrun, first, second) == difference(states[first], states[second])


def test_a_rewrite_is_no_change_and_equal_rows_are_counted(meltrun):
    meltrun.ingest([{"n": 1}, {"n": 1}, {"n": None}], "--commit-rows=1")
    before = snapshots(meltrun)[-1]
    meltrun.run("optimize", TABLE, "--mode=full")
    assert snapshots(meltrun)[-1] != before
    assert changes(meltrun, before) == []
    meltrun.ingest([{"n": 1, "m": 2}, {"n": 1}, {"n": 1}])
    assert changes(meltrun, before) == unordered(typed("insert", n=1, m=m) for m in (2, None, None))


def test_times_and_refs_name_snapshots(meltrun):
    def now():
        time.sleep(0.01)
        return datetime.now(UTC).isoformat()

    start = now()
    meltrun.ingest([create(id=1, n=1)], "--key=id")
    middle = now()
    meltrun.ingest([update(id=1, n=2)])
    assert changes(meltrun, start, middle) == [typed("insert", id=1, n=1)]
    updated = unordered([typed("update_before", id=1, n=1), typed("update_after", id=1, n=2)])
    assert changes(meltrun, middle) == changes(meltrun, middle, "main") == updated
    assert len(meltrun.sql(f"FROM changes('{TABLE}', now() - INTERVAL 1 DAY) WHERE n = 2")) == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (f"'{TABLE}', 7", "snapshot 7"),
        (f"'{TABLE}', 'nope'", "nope"),
        (f"'{TABLE}', NULL", "NULL"),
        ("'a.b', 0", "a.b"),
    ],
)
def test_what_does_not_exist_is_named(meltrun, arguments, words):
    meltrun.ingest([{"n": 1}])
    assert words in meltrun.fail("sql", f"FROM changes({arguments})")

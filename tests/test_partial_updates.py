"""Records that hold part of a row: streams with their own columns, and unchanged large values."""

import collections
import random

import pytest

from changes import create, delete, update
from harness import TABLE, unordered
from peers import duckdb_rows

PLACEHOLDER = "__debezium_unavailable_value"


@pytest.mark.parametrize("options", [[], ["--deletes", "equality"], ["--format-version", 2]], ids=str)
def test_partial_updates_match_a_join(meltrun, options):
    rng = random.Random(5)
    model = collections.defaultdict(dict)
    for turn in range(10):
        name, columns = [("left", ["a", "b"]), ("right", ["c"])][turn % 2]
        events = []
        for _ in range(15):
            key = rng.randrange(12)
            row = {column: rng.randrange(100) for column in columns if not events or rng.random() < 0.7}
            if events and rng.random() < 0.3:
                events.append(delete(id=key))
                model[key] = {column: value for column, value in model[key].items() if column not in columns}
                model[key] = model[key] if set(model[key]) - {"id"} else {}
            else:
                events.append(update(id=key, **row))
                model[key] |= {"id": key, **row}
        meltrun.run(
            "ingest",
            meltrun.write(events, name, "a"),
            "--table",
            TABLE,
            "--key",
            "id",
            "--partial-updates",
            "--commit-rows",
            6,
            *options,
        )
        if turn == 5:
            meltrun.run("optimize", TABLE, "--mode", "full")
    expected = unordered({column: row.get(column) for column in ("id", "a", "b", "c")} for row in model.values() if row)
    assert meltrun.rows() == duckdb_rows(meltrun) == expected


@pytest.mark.parametrize("options", [[], ["--deletes", "equality"]], ids=str)
def test_unchanged_large_values_come_from_the_table(meltrun, options):
    meltrun.ingest(
        [create(id=n, big=f"v{n}", region="a") for n in range(3)], "--key", "id", "--partition-by", "region", *options
    )
    meltrun.ingest([update(id=0, big="new", region="a")], *options)
    meltrun.ingest([update(id=n, big=PLACEHOLDER, region="b") for n in (0, 1, 1)], *options)
    expected = [
        {"id": 0, "big": "new", "region": "b"},
        {"id": 1, "big": "v1", "region": "b"},
        {"id": 2, "big": "v2", "region": "a"},
    ]
    assert meltrun.rows() == unordered(expected)
    orphan = meltrun.write([delete(id=2), update(id=2, big=PLACEHOLDER, region="b")])
    error = meltrun.fail("ingest", orphan, "--table", TABLE, "--on-error", "reject", *options)
    assert 'events.jsonl line 2: column big of the row {"id":2}' in error
    assert meltrun.rows() == unordered(expected[:2])


def test_another_streams_row_does_not_stand_in_for_a_large_value(meltrun):
    options = ["--table", TABLE, "--key", "id", "--partial-updates"]
    meltrun.run("ingest", meltrun.write([{"id": 1, "y": 1}], "b"), *options)
    assert "a line 1: column big" in meltrun.fail(
        "ingest", meltrun.write([{"id": 1, "big": PLACEHOLDER}], "a"), *options
    )


def test_ignoring_new_columns_passes_over_only_those_that_the_table_lacks(meltrun):
    meltrun.ingest([{"id": 0, "a": 0, "b": 0}], "--key", "id")
    records = [{"id": 1, "a": 1, "c": 3}, {"id": 1, "b": 2}]
    meltrun.run(
        "ingest", meltrun.write(records, "parts"), "--table", TABLE, "--partial-updates", "--schema-changes", "ignore"
    )
    assert meltrun.rows() == unordered([{"id": 0, "a": 0, "b": 0}, {"id": 1, "a": 1, "b": 2}])

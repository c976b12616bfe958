"""meltrun reads random histories that Spark and Iceberg's Java library wrote, and agrees with Spark.

MELTRUN_SEEDS=100 asks for a longer run.
"""

import collections
import functools
import itertools
import os
import random
import re

import pyarrow
import pytest
from pyiceberg import types

from harness import TABLE, unordered
from histories import History, leaves
from peers import plain, rows_of

SEEDS = range(int(os.environ.get("MELTRUN_SEEDS", 5)))
SETTINGS = {
    "spark.sql.datetime.java8API.enabled": "true",  # Deletes.java takes java.time's values.
    # It gives one scan the equality deletes that another read with other columns.
    "spark.sql.iceberg.executor-cache.enabled": "false",
    # Tiny tables are quicker without these.
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.iceberg.vectorization.enabled": "false",
}


def literal(kind, value):
    if isinstance(kind, types.BinaryType | types.FixedType):
        return f"unhex('{value}')"
    return f"'{value}'" if isinstance(value, str) and not isinstance(kind, types.DecimalType) else str(value)


def random_condition(rng, columns, rows, depth=2):
    """Its constants come from the rows, so they fall on the bounds of files and pages."""
    if depth > 0 and rng.random() < 0.4:
        left, right = (random_condition(rng, columns, rows, depth - 1) for _ in range(2))
        return f"{rng.choice(['', 'NOT '])}({left} {rng.choice(['AND', 'OR'])} {right})"
    path = rng.choice(list(columns))
    kind = columns[path].field_type
    values = [functools.reduce(lambda row, name: row and row[name], path.split("."), row) for row in rows]
    tests = ["IS NULL", "IS NOT NULL"]
    if values := [value for value in values if value is not None]:
        a, b = (literal(kind, value) for value in rng.choices(values, k=2))
        tests += [f"{op} {a}" for op in ("=", "<>", "<", "<=", ">", ">=")]
        tests += [f"IN ({a}, {b})", f"NOT IN ({a}, {b})", f"BETWEEN {a} AND {b}"]
        if isinstance(kind, types.StringType):
            tests += [f"{op} '{rng.choice(values)[: rng.randint(1, 5)]}%'" for op in ("LIKE", "NOT LIKE")] * 2
    return f"{path} {rng.choice(tests)}"


def read(meltrun, *command):
    return rows_of(pyarrow.ipc.open_stream(meltrun.run(*command, "--format", "arrow", text=False).stdout).read_all())


def compare(meltrun, history, rng, at=None):
    """Reads the present, a snapshot or a ref."""
    table, session = history.table, history.session
    snapshot = at if isinstance(at, int) else table.snapshot(at or "main").snapshotId()
    schema = history.iceberg.util.SnapshotUtil.schemaFor(table, at or "main")
    option = ["--snapshot" if isinstance(at, int) else "--ref", at] if at else []
    version, clause = (f"VERSION AS OF {at!r}", f"AT (VERSION => {at!r})") if at else ("", "")
    meltrun.run("table", "register", TABLE, table.location())

    # Before an upgrade rows have no lineage, and what Spark says of it depends on the file format.
    lineage = "" if table.snapshot(snapshot).firstRowId() is None else ", _row_id, _last_updated_sequence_number"
    stored = session.sql(f"SELECT *{lineage} FROM {history.name} {version}").toArrow().sort_by("id")
    rows = plain(stored.to_pylist(maps_as_pydicts="strict"))
    columns = leaves(history.struct(schema))
    conditions = ["true"] + [random_condition(rng, columns, rows) for _ in range(12)]
    # Spark filters what it has read, so that no mistake in pruning can be on both sides.
    matches = session.createDataFrame(stored).selectExpr(*conditions).collect()

    for i, condition in enumerate(conditions):
        names = rng.sample(stored.column_names, rng.randint(1, 4)) if i > 1 else stored.column_names
        expected = unordered(
            {name: row[name] for name in names} for row, match in zip(rows, matches, strict=True) if match[i]
        )
        options = [*option, "--columns", ",".join(names), "--where", re.sub(r"unhex\((.*?)\)", r"\1", condition)]
        assert read(meltrun, "scan", TABLE, *options) == expected, options
        query = f"SELECT {', '.join(names)} FROM {TABLE} {clause} WHERE {condition}"
        assert read(meltrun, "sql", query) == expected, query
    meltrun.run("table", "drop", TABLE)


@pytest.fixture(scope="module")
def written(spark, deletes):
    """Gives a seed's history, and writes it the first time."""
    session = spark.session.newSession()
    for name, value in SETTINGS.items():
        session.conf.set(name, value)
    return functools.cache(lambda seed: History(session, deletes, seed))


@pytest.mark.parametrize("seed", SEEDS)
def test_history(meltrun, written, seed):
    history, rng = written(seed), random.Random(seed)
    for at in [*rng.sample(history.snapshots(), 2), *sorted(set(history.table.refs()) - {"main"})]:
        compare(meltrun, history, rng, at)
    history.drop_former_sources()
    compare(meltrun, history, rng)


@pytest.mark.parametrize("seed", SEEDS)
def test_changes_between_snapshots(meltrun, written, seed):
    history, rng = written(seed), random.Random(seed)
    schemas = {one.snapshotId(): one.schemaId() for one in history.table.snapshots()}
    pairs = [pair for pair in itertools.permutations(schemas, 2) if schemas[pair[0]] == schemas[pair[1]]]
    current = history.table.currentSnapshot().snapshotId()
    meltrun.run("table", "register", TABLE, history.table.location())

    def rows_at(snapshot):
        stored = history.session.sql(f"SELECT * FROM {history.name} VERSION AS OF {snapshot}").toArrow()
        return collections.Counter(map(repr, rows_of(stored)))

    for first, second in rng.sample([pair for pair in pairs if pair[1] != current], 3):
        before, after = rows_at(first), rows_at(second)
        found = {"delete": collections.Counter(), "insert": collections.Counter()}
        for row in read(meltrun, "sql", f"FROM changes('{TABLE}', {first}, {second})"):
            kind = row.pop("_change_type")
            found[kind][repr(row)] += 1
        assert found == {"delete": before - after, "insert": after - before}


def test_every_kind_of_delete_occurs(written, deletes):
    tables = [written(seed).table for seed in SEEDS]
    positions = ["in PARQUET", "in AVRO", "in PUFFIN", "for a file", "for a partition"]
    equalities = ["in PARQUET", "in AVRO", "for a partition", "for a table"]
    expected = {f"POSITION_DELETES {kind}" for kind in positions} | {f"EQUALITY_DELETES {kind}" for kind in equalities}
    assert {kind for table in tables for ref in table.refs() for kind in deletes.kinds(table, ref)} == expected

"""Spark, DuckDB and PyIceberg read what meltrun wrote, and agree with a replay."""

import pyarrow
import pytest

from changes import SHOP_SCHEMA, create, delete, replay, shop_events, update
from harness import TABLE, unordered
from peers import duckdb_rows, pyiceberg_catalog, pyiceberg_rows


def assert_all_read(expected, meltrun, spark, where="true"):
    assert meltrun.rows("--where", where) == expected
    assert unordered(meltrun.sql(f"FROM {TABLE} WHERE {where}")) == expected
    assert spark.rows(meltrun, where) == expected
    if meltrun.show()["properties"].get("write.format.default") == "avro":
        return  # The others read only Parquet.
    assert duckdb_rows(meltrun, where) == expected
    if meltrun.show()["equality_deletes"] == 0:  # PyIceberg refuses them.
        assert pyiceberg_rows(meltrun, where) == expected


@pytest.mark.parametrize("partition_by", ["", "region, day(placed_at), bucket(2, id)"])
@pytest.mark.parametrize("deletes", ["position", "equality"])
@pytest.mark.parametrize("version", [2, 3])
def test_upserts_before_and_after_optimizing(meltrun, spark, version, deletes, partition_by):
    events = shop_events(seed=version, count=2400, keys=600)
    options = ["--key", "id", "--schema", SHOP_SCHEMA, "--format-version", version, "--deletes", deletes]
    options += ["--partition-by", partition_by, "--commit-rows", 500]

    meltrun.ingest(events[:2000], *options)
    kind = {"equality": "equality_deletes", "position": "deletion_vector" if version == 3 else "position_deletes"}
    assert {file["content"] for file in meltrun.json("table", "files", TABLE)} == {"data", kind[deletes]}
    assert_all_read(replay(events[:2000]), meltrun, spark)

    meltrun.run("optimize", TABLE, "--mode", "full")
    files = meltrun.json("table", "files", TABLE)
    assert {file["content"] for file in files} == {"data"}
    assert len({str(file["partition"]) for file in files}) == len(files)
    assert_all_read(replay(events[:2000]), meltrun, spark)
    assert meltrun.json("optimize", TABLE, "--mode", "full")["commits"] == 0

    meltrun.ingest(events[2000:], *options)
    assert_all_read(replay(events), meltrun, spark)


EVERY_TYPE = {
    "b": ("boolean", True, False),
    "i": ("int", -(2**31), 2**31 - 1),
    "l": ("long", -(2**63), 2**63 - 1),
    "f": ("float", -0.5, 1.5),
    "d": ("double", -1e300, 0.1),
    "small": ("decimal(9,2)", "-0.01", "9999999.99"),
    "medium": ("decimal(18,0)", "-999999999999999999", "7"),
    "wide": ("decimal(38,10)", "-9999999999999999999999999999.9999999999", "0.0000000001"),
    "day": ("date", "0001-01-01", "9999-12-31"),
    "ts": ("timestamp", "1969-12-31T23:59:59.999999", "9999-12-31T23:59:59.999999"),
    "tz": ("timestamptz", "1900-01-01T00:00:00.000000+00:00", "2024-02-29T12:00:00.000001+00:00"),
    "s": ("string", "", "ünïcödé beyond sixteen characters \U0010ffff"),
    "u": ("uuid", "00000000-0000-4000-8000-000000000001", "f79c3e09-677c-4bbd-a479-3f349cb785e7"),
    "bin": ("binary", "", "ff" * 20),
    "fix": ("fixed[3]", "000102", "fffefd"),
    "point": ("struct<x: double, tag: string>", {"x": None, "tag": "a"}, {"x": 2.5, "tag": None}),
    "items": ("list<struct<sku: string, n: list<int>>>", [], [{"sku": "a", "n": [1, None]}, None]),
    "numbers": ("list<long>", [], [None, 1]),
    "attributes": ("map<string, decimal(5,1)>", {}, {"a": "1.5", "b": None}),
}


@pytest.mark.parametrize(("version", "kind"), [(2, "parquet"), (3, "parquet"), (2, "avro"), (3, "avro")])
def test_every_type(meltrun, spark, version, kind):
    rows = [{"id": n, **{name: case[n] if n else None for name, case in EVERY_TYPE.items()}} for n in range(3)]
    rows[0]["items"] = []  # PyIceberg reads a null list of structs as an empty one.
    schema = ", ".join(f"{name} {case[0]}" for name, case in EVERY_TYPE.items())
    options = ["--key=id", "--schema", schema, "--format-version", version, f"--property=write.format.default={kind}"]
    meltrun.ingest([*rows, rows[1]], *options, "--commit-rows", 3)
    assert_all_read(unordered(rows), meltrun, spark)
    meltrun.run("optimize", TABLE)
    assert_all_read(unordered(rows), meltrun, spark)


def test_types_that_spark_lacks(meltrun):
    rows = [{"at": "23:59:59.000001", "precise": "2024-02-29T12:00:00.123456789"}]
    meltrun.ingest(rows, "--schema", "at time, precise timestamp_ns")
    assert meltrun.rows() == meltrun.sql(f"FROM {TABLE}") == rows
    table = pyiceberg_catalog(meltrun).load_table(TABLE).scan().to_arrow()
    assert table["at"].cast(pyarrow.int64()).to_pylist() == [86_399_000_001]
    assert table["precise"].cast(pyarrow.int64()).to_pylist() == [1_709_208_000_123_456_789]


# Each engine prunes by its own transform of the constant, so a wrong partition value or bound loses the row.
@pytest.mark.parametrize(
    ("partition_by", "column"),
    [
        *[(f"bucket(7, {name})", name) for name in ("i", "l", "small", "day", "tz", "s")],
        *[(f"truncate(3, {name})", name) for name in ("medium", "s")],
        *[(f"{period}(tz)", "tz") for period in ("year", "month", "day", "hour")],
        *[(name, name) for name in ("b", "small", "day", "s")],
        ("month(day)", "day"),
    ],
)
def test_every_transform(meltrun, spark, partition_by, column):
    kind, *values = EVERY_TYPE[column]
    rows = [{"id": n, column: value} for n, value in enumerate([None, *values])]
    meltrun.ingest(rows, "--schema", f"{column} {kind}", "--partition-by", partition_by)
    for row in rows[1:]:
        constant = f"'{row[column]}'" if isinstance(row[column], str) and "decimal" not in kind else row[column]
        where = f"{column} = {constant}"
        assert meltrun.rows("--where", where) == spark.rows(meltrun, where) == [row]
        assert duckdb_rows(meltrun, where) == [row]


def test_schema_changes(meltrun, spark):
    options = ["--key", "id", "--commit-rows", 2]
    meltrun.ingest([create(id=1, n=1, later=None), create(id=2, n=2), update(id=1, n=3)], *options)
    meltrun.ingest([create(id=3, n=0.5, later=7, address={"city": "Oslo"}), create(id=4, address={"zip": 1})], *options)
    expected = [
        {"id": 1, "n": 3.0, "later": None, "address": None},
        {"id": 2, "n": 2.0, "later": None, "address": None},
        {"id": 3, "n": 0.5, "later": 7, "address": {"city": "Oslo", "zip": None}},
        {"id": 4, "n": None, "later": None, "address": {"city": None, "zip": 1}},
    ]
    assert_all_read(unordered(expected), meltrun, spark)


def test_row_ids_survive_updates_and_optimizing(meltrun, spark):
    columns = ["id", "_row_id", "_last_updated_sequence_number"]

    def lineage():
        rows = meltrun.rows("--columns", ",".join(columns))
        assert rows == spark.rows(meltrun, columns=columns)
        assert rows == unordered(meltrun.sql(f"SELECT {', '.join(columns)} FROM {TABLE}"))
        return {row["id"]: (row["_row_id"], row["_last_updated_sequence_number"]) for row in rows}

    meltrun.ingest([create(id=n, v=0) for n in range(4)], "--key", "id")
    assert lineage() == {0: (0, 1), 1: (1, 1), 2: (2, 1), 3: (3, 1)}
    meltrun.ingest([update(id=1, v=1), delete(id=2), create(id=4, v=1)])
    updated = lineage()
    assert updated == {0: (0, 1), 1: (1, 2), 3: (3, 1), 4: (5, 2)}
    meltrun.run("optimize", TABLE)
    assert lineage() == updated
    meltrun.ingest([update(id=4, v=2)])
    assert lineage() == {**updated, 4: (5, 4)}


def test_upgrading_from_position_deletes_to_vectors(meltrun, spark):
    events = shop_events(seed=7, count=900, keys=300)
    meltrun.ingest(events[:600], "--key", "id", "--schema", SHOP_SCHEMA, "--format-version", 2, "--commit-rows", 200)
    meltrun.run("table", "set", TABLE, "format-version=3")
    assert_all_read(replay(events[:600]), meltrun, spark)
    meltrun.ingest(events[600:], "--commit-rows", 200)
    assert "deletion_vector" in {file["content"] for file in meltrun.json("table", "files", TABLE)}
    assert_all_read(replay(events), meltrun, spark)
    row_ids = meltrun.rows("--columns", "id,_row_id")
    assert row_ids == spark.rows(meltrun, columns=["id", "_row_id"])
    assert len({row["_row_id"] for row in row_ids} - {None}) == len(row_ids)


def test_a_folder_shows_what_was_committed(meltrun):
    meltrun.ingest([{"id": 1}], "--format-version=2")
    folder = meltrun.show()["location"]
    pyiceberg_catalog(meltrun).load_table(TABLE).append(pyarrow.table({"id": [2]}))  # It leaves the version hint alone.
    assert meltrun.rows(table=folder) == [{"id": 1}, {"id": 2}]

    hint = meltrun.folder / "warehouse/shop/orders/metadata/version-hint.text"
    before = hint.read_text()
    meltrun.ingest([{"id": 3}])
    hint.write_text(before)  # As if the process had died before the catalog took that commit.
    assert meltrun.rows(table=folder) == [{"id": 1}, {"id": 2}]


def test_upserts_into_a_table_that_pyiceberg_made_and_writes(meltrun, spark):
    (meltrun.folder / "warehouse").mkdir()
    catalog = pyiceberg_catalog(meltrun)
    catalog.create_namespace("shop")
    schema = pyarrow.schema({"id": pyarrow.int32(), "v": pyarrow.string()})

    def append(**values):
        rows = [{"id": int(key[1:]), "v": value} for key, value in values.items()]
        catalog.load_table(TABLE).append(pyarrow.Table.from_pylist(rows, schema))

    catalog.create_table(TABLE, schema)
    append(k1="theirs", k2="theirs", k3="theirs")
    meltrun.ingest([update(id=1, v="ours")], "--key", "id")
    append(k1="duplicate", k2="duplicate", k4="theirs")
    report = meltrun.ingest([update(id=1, v="last"), delete(id=2), create(id=2**40, v="wide")], "--key", "id")

    assert report["records"] == 3
    expected = [{"id": 1, "v": "last"}, {"id": 3, "v": "theirs"}, {"id": 4, "v": "theirs"}, {"id": 2**40, "v": "wide"}]
    assert_all_read(unordered(expected), meltrun, spark)

"""Format 3's variant, with Spark and DuckDB on the other side."""

import decimal
import json
import random

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from changes import create, update
from harness import TABLE
from servers import new_name
from tails import add, follow, snapshots, synced

VARIANT = "--schema=v variant"
PLACEHOLDER = "__debezium_unavailable_value"


def document(dice, depth=0):
    """Its sizes cross those at which the encoding takes wider offsets."""
    kind = dice.randrange(8 if depth < 3 else 6)
    size = dice.choice([0, 1, 3, 300 if depth == 0 else 2])
    return [
        lambda: dice.choice([None, True, False]) if depth else True,
        lambda: dice.choice([-1, 1]) * 2 ** dice.randrange(63) - dice.randrange(2),
        lambda: dice.randrange(-(10**6), 10**6) / 64 + 0.001,
        lambda: 'é"\n' * dice.choice([0, 1, 15, 16, 20_000]),
        lambda: 10**30 + dice.randrange(9),
        lambda: 1.5e300,
        lambda: [document(dice, depth + 1) for _ in range(size)],
        lambda: {f"k{dice.randrange(999)}ü": document(dice, depth + 1) for _ in range(size)},
    ][kind]()


def documents(seed, count=60):
    dice = random.Random(seed)
    return [document(dice) for _ in range(count)]


def values(meltrun, table=TABLE):
    scanned = [row["v"] for row in sorted(meltrun.rows(table=table), key=lambda row: row["id"])]
    assert [row["v"] for row in meltrun.sql(f"SELECT v FROM {table} ORDER BY id")] == scanned
    return scanned


@pytest.mark.parametrize("file_format", ["parquet", "avro"])
def test_any_json_comes_back(meltrun, file_format):
    expected = [*documents(1), None]
    options = ["--key=id", VARIANT, "--commit-rows=25", f"--property=write.format.default={file_format}"]
    meltrun.ingest([{"id": n % 9, "v": n} for n in range(20)], *options)
    meltrun.ingest([{"id": n, "v": one} for n, one in enumerate(expected)], *options)
    assert values(meltrun) == expected
    meltrun.run("optimize", TABLE, "--mode=full")
    meltrun.run("verify", TABLE)
    assert (values(meltrun), meltrun.types()["v"]) == (expected, "variant")


def test_spark_reads_them(meltrun, spark):
    expected = [*documents(2), None]
    meltrun.ingest([{"id": n, "v": one} for n, one in enumerate(expected)], VARIANT)
    rows = spark.table(meltrun).orderBy("id").selectExpr("to_json(v)").collect()
    assert [text and json.loads(text) for (text,) in rows] == expected


@pytest.mark.parametrize("shreds", [False, True])
def test_those_of_spark_are_read_and_rewritten(meltrun, spark, shreds):
    expected = [{"a": n, "b": {"c": [f"x{n}", None]}} for n in range(200)]
    expected += [{"a": "text", "other": 1.5}, {"b": {"c": 7, "d": None}}, {}, [1], "alone"]
    with meltrun.serving() as site:
        name = new_name()
        spark.attach(name, {"type": "rest", "uri": site.url})
        spark.sql(f"CREATE NAMESPACE {name}.shop")
        properties = f"'format-version' = '3', 'write.parquet.shred-variants' = '{shreds}'"
        spark.sql(f"CREATE TABLE {name}.{TABLE} (id long, v variant) USING iceberg TBLPROPERTIES ({properties})")
        rows = ", ".join(f"({n}, '{json.dumps(one)}')" for n, one in enumerate(expected))
        spark.sql(f"INSERT INTO {name}.{TABLE} SELECT /*+ COALESCE(1) */ col1, parse_json(col2) FROM VALUES {rows}")
        spark.sql(f"INSERT INTO {name}.{TABLE} SELECT 999, CAST(DATE'2024-03-01' AS variant)")
    layouts = [str(pq.read_metadata(path).schema) for path in (meltrun.folder / "warehouse/shop").rglob("*.parquet")]
    assert any("typed_value" in layout for layout in layouts) == shreds
    assert values(meltrun) == [*expected, "2024-03-01"]
    meltrun.run("optimize", TABLE, "--mode=full")
    rows = spark.table(meltrun).orderBy("id").selectExpr("to_json(v)", "schema_of_variant(v)").collect()
    assert ([json.loads(text) for text, _ in rows], rows[-1][1]) == ([*expected, "2024-03-01"], "DATE")


def test_sql_reads_into_them(meltrun):
    rows = [{"id": n, "v": {"user": {"age": n}, "tags": ["a", f"t{n}"]}} for n in range(5000)]
    meltrun.ingest([*rows, {"id": -1}], VARIANT, "--compute=age=v.user.age::int", "--compute=tags=v.tags")
    assert meltrun.types() == {"v": "variant", "id": "long", "age": "int", "tags": "variant"}
    query = f"SELECT v.tags[2]::text AS tag, age, [v.user] AS users, tags FROM {TABLE} WHERE v.user.age::int = 4321"
    assert meltrun.sql(query) == [{"tag": "t4321", "age": 4321, "users": [{"age": 4321}], "tags": ["a", "t4321"]}]
    assert meltrun.sql(f"SELECT id FROM {TABLE} WHERE v IS NULL") == meltrun.rows("--columns=id", "--where=v is null")
    assert meltrun.sql(f"SELECT count(v) AS n FROM {TABLE}") == [{"n": 5000}]


def test_changes_of_variants(meltrun):
    meltrun.ingest([{"id": n, "v": {"a": [n]}} for n in range(3)], "--key=id", VARIANT)
    (first,) = snapshots(meltrun)
    meltrun.ingest([{"id": 1, "v": {"a": [1]}}, {"id": 2, "v": {"a": "2"}}])
    meltrun.run("optimize", TABLE, "--mode=full")
    assert meltrun.sql(f"SELECT v, _change_type FROM changes('{TABLE}', {first}) ORDER BY 2") == [
        {"v": {"a": "2"}, "_change_type": "update_after"},
        {"v": {"a": [2]}, "_change_type": "update_before"},
    ]


def test_variants_within_other_types(meltrun):
    rows = [{"id": 1, "v": {"all": [{"a": 1}, None, 2], "named": {"k": [True]}}}, {"id": 2, "v": None}]
    meltrun.ingest(rows, "--schema=v struct<all: list<variant>, named: map<string,variant>>")
    assert values(meltrun) == [row["v"] for row in rows]


def test_the_types_of_sql_are_kept_through_a_file(meltrun):
    typed = (
        "{'day': DATE '2024-03-01', 'at': TIMESTAMPTZ '2024-03-01 09:30:00Z', 'price': 1.50, 'raw': 'a'::blob, "
        "'id': '00000000-0000-0000-0000-000000000001'::uuid, 'real': 0.5::float, 'time': TIME '09:30'}::variant"
    )
    with (meltrun.folder / "a.parquet").open("wb") as file:
        meltrun.start("sql", "--format=parquet", f"SELECT 1 AS id, {typed} AS v", stdout=file).wait()
    meltrun.run("ingest", "a.parquet", "--table", TABLE)
    kinds = ", ".join(f'variant_typeof(v."{name}")' for name in ("day", "at", "raw", "id", "real", "time"))
    query = f"SELECT concat_ws(' ', {kinds}, v.price::text, v.id::text) AS kinds FROM "
    assert meltrun.sql(query + TABLE) == meltrun.sql(f"{query} (SELECT {typed} AS v)")
    assert duckdb.sql(f"SELECT v.price::text FROM '{meltrun.folder}/a.parquet'").fetchall() == [("1.50",)]


def test_each_source_has_its_way_to_write_json(meltrun):
    expected = [{"a": [1]}, "text"]
    texts = [json.dumps(one) for one in expected]
    meltrun.ingest([create(id=n, v=text) for n, text in enumerate(texts)], "--key=id", VARIANT)
    meltrun.ingest([update(id=0, v=PLACEHOLDER)])
    assert values(meltrun) == expected
    meltrun.ingest([{"id": n, "v": text} for n, text in enumerate(texts)], "--schema=v variant text", table="a.text")
    assert values(meltrun, "a.text") == expected
    (meltrun.folder / "a.csv").write_text('id,v\n0,"{""a"": [1]}"\n1,"""text"""\n')
    pq.write_table(pa.table({"id": [0, 1], "v": texts}), meltrun.folder / "a.parquet")
    for name in ("a.csv", "a.parquet"):
        meltrun.run("ingest", name, "--table", name, VARIANT)
        assert values(meltrun, name) == expected
    tags = pa.array([[("k", decimal.Decimal("1.5"))]], pa.map_(pa.string(), pa.decimal128(3, 1)))
    pq.write_table(
        pa.table({"id": [0], "v": pa.StructArray.from_arrays([tags], ["tags"])}), meltrun.folder / "b.parquet"
    )
    meltrun.run("ingest", "b.parquet", "--table=b.nested", VARIANT)
    assert values(meltrun, "b.nested") == [{"tags": {"k": 1.5}}]


def test_a_mirror_of_jsonb(meltrun, database):
    expected = documents(3, count=20)
    rows = [f"INSERT INTO t VALUES ({n}, '{json.dumps(one)}')" for n, one in enumerate(expected)]
    database.run("CREATE TABLE t (id int PRIMARY KEY, v jsonb)", *rows[:10])
    database.mirror(VARIANT)
    database.run(*rows[10:])
    database.mirror(VARIANT)
    assert values(meltrun, "shop.t") == expected
    database.verify("t")


def test_a_live_read(meltrun):
    follow(meltrun, [{"id": 1, "v": 1}], "--key=id", VARIANT)
    add(meltrun, [{"id": 1, "v": {"a": 1}}])
    assert synced(meltrun) == [{"id": 1, "v": {"a": 1}}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1, "a": 2}', 'the member "a" twice'),
        ("0." + "1" * 39, "would lose digits"),
        ("1e-999", "would lose digits"),
        ("[" * 600 + "]" * 600, "levels deep"),
        *((text, "not valid JSON") for text in ("hello", "1, 2", "1] [2", "", "01", "nul", '{"a": 1')),
    ],
    ids=lambda value: value[:12],
)
def test_a_value_that_no_variant_holds_is_a_bad_record(meltrun, text, message):
    meltrun.ingest([{"id": 1, "v": text}, {"id": 2, "v": "2"}], "--schema=v variant text", "--on-error=reject")
    assert values(meltrun) == [2]
    assert message in meltrun.json("rejects", "list", TABLE)[0]["reason"]


@pytest.mark.parametrize(
    ("option", "message"),
    [("--key=v", "cannot be a key"), ("--partition-by=v", "variant"), ("--format-version=2", "needs format version 3")],
)
def test_what_a_variant_cannot_be_is_refused(meltrun, option, message):
    name = meltrun.write([{"v": 1}])
    result = meltrun.run("ingest", name, "--table", TABLE, VARIANT, option, status=None)
    assert result.returncode != 0
    assert message in result.stderr

"""scan and sql: the same rows as a model, and only the files that are needed."""

import csv
import io
import json
import random
import subprocess
from pathlib import Path

import duckdb
import pyarrow
import pyarrow.parquet
import pytest

from changes import SHOP_SCHEMA, create, delete, replay, shop_events
from harness import TABLE, TIMEOUT_S, Meltrun, unordered
from peers import rows_of

EVENTS = shop_events(seed=5, count=6000, keys=3000)
CONSTANTS = {
    "id": [0, 7, 1500, 2999, 5000],
    "region": ["''", "'north'", "'o'", "'süd/west'"],
    "quantity": [-5, 0, 500],
    "price": ["-9.99", "0.00", "500.5"],
    "placed_at": ["'1969-12-31T23:30:00.000001+00:00'", "'1970-01-01T00:00:00Z'", "'2024-02-29T23:59:00Z'"],
}


def random_condition(rng, depth=2):
    if depth > 0 and rng.random() < 0.6:
        left, right = random_condition(rng, depth - 1), random_condition(rng, depth - 1)
        return f"{rng.choice(['', 'NOT '])}({left} {rng.choice(['AND', 'OR'])} {right})"
    column, constants = rng.choice(list(CONSTANTS.items()))
    a, b = rng.choices(constants, k=2)
    tests = [f"{op} {a}" for op in ("=", "<>", "<", "<=", ">", ">=")]
    tests += [f"IN ({a}, {b})", f"NOT IN ({a}, {b})", f"BETWEEN {a} AND {b}", "IS NULL", "IS NOT NULL"]
    return f"{column} {rng.choice(tests + ["LIKE 'sü%'", "NOT LIKE 'n%'"] * (column == 'region'))}"


@pytest.fixture(scope="module", params=["position", "equality"])
def shop(request, tmp_path_factory):
    meltrun = Meltrun(tmp_path_factory.mktemp("shop"))
    options = ["--key", "id", "--schema", SHOP_SCHEMA, "--commit-rows", 1500, "--deletes", request.param]
    options += ["--partition-by", "truncate(2, region), month(placed_at), truncate(1000, id)"]
    meltrun.ingest(EVENTS, *options, "--property", "write.parquet.row-group-size-bytes=1000")
    return meltrun


def test_random_conditions_match_a_model(shop):
    events = pyarrow.Table.from_pylist(replay(EVENTS))  # noqa: F841
    model = duckdb.connect(config={"autoinstall_known_extensions": False})
    model.sql(
        "CREATE TABLE t AS SELECT * "
        "REPLACE (price::DECIMAL(10,2) AS price, placed_at::TIMESTAMPTZ AS placed_at) FROM events"
    )
    rng = random.Random(1)
    for _ in range(60):
        condition = random_condition(rng)
        expected = rows_of(model.sql(f"SELECT id FROM t WHERE {condition}").to_arrow_table())
        assert shop.rows("--columns", "id", "--where", condition) == expected, condition
        assert unordered(shop.sql(f"SELECT id FROM {TABLE} WHERE {condition}")) == expected, condition


def test_counts_joins_and_limits(shop):
    rows = replay(EVENTS)
    assert shop.sql(f"SELECT count(*) AS n FROM {TABLE}") == [{"n": len(rows)}]
    by_id = {row["id"]: row for row in rows}
    pairs = sum(row["quantity"] in by_id for row in rows)
    assert shop.sql(f"SELECT count(*) AS n FROM {TABLE} a JOIN SHOP.Orders b ON a.quantity = b.id") == [{"n": pairs}]
    assert shop.sql(f"FROM {TABLE} ORDER BY id DESC LIMIT 3") == [by_id[key] for key in sorted(by_id)[:-4:-1]]


def test_filters_skip_files_and_row_groups(meltrun):
    rows = [{"id": n, "text": f"row {n}"} for n in range(40_000)]
    meltrun.ingest(rows, "--commit-rows", 10_000, "--property", "write.parquet.row-group-size-bytes=20000")
    result = meltrun.run("scan", TABLE, "--where", "id = 12345", "--format", "jsonl", "--stats")
    stats = json.loads(result.stderr.splitlines()[-1])
    assert json.loads(result.stdout) == rows[12345]
    assert (stats["data_files_total"], stats["data_files_read"], stats["delete_files_read"]) == (4, 1, 0)
    assert 0 < stats["rows_read"] < 2000
    assert stats["requests"] == 7  # The metadata, its manifest list, four manifests and one small file.
    for query in ("WHERE id = 12345", "JOIN (SELECT 12345 + range AS id FROM range(3)) USING (id)"):
        assert "Data files: 1 of 4" in meltrun.run("sql", f"EXPLAIN ANALYZE FROM {TABLE} {query}").stdout


def test_filters_skip_pages(meltrun):
    rows = [{"id": n, "rising": f"{n // 7:06}", "tags": [n]} for n in range(50_000)]
    meltrun.ingest(rows, "--property", "write.parquet.page-row-limit=100")
    for condition, ids, pages in [
        ("id IN (5, 43210)", [5, 43210], 2),
        ("rising = '001000' OR id < 0", range(7000, 7007), 1),
    ]:
        result = meltrun.run("scan", TABLE, "--where", condition, "--json", "--stats")
        assert json.loads(result.stdout) == meltrun.sql(f"FROM {TABLE} WHERE {condition}") == [rows[n] for n in ids]
        assert json.loads(result.stderr)["rows_read"] == 100 * pages


@pytest.mark.parametrize("deletes", ["position", "equality"])
def test_explain_analyze_shows_what_was_pruned_and_deleted(meltrun, deletes):
    events = [*(create(id=n) for n in range(30)), *(delete(id=n) for n in (1, 11, 12, 21))]
    meltrun.ingest(events, "--key=id", "--commit-rows=10", "--deletes", deletes)
    plan = meltrun.run("sql", f"EXPLAIN ANALYZE FROM {TABLE} WHERE id >= 20").stdout
    for fact in ("Data files: 1 of 3", "Files pruned: 2", "Delete files: 1", "Rows read: 10", "Rows deleted: 1"):
        assert fact in plan


@pytest.mark.parametrize("key", [lambda n: n * 1_000_003, "key {}".format], ids=["long", "string"])
def test_equality_deletes_spill(meltrun, key):
    rng = random.Random(4)
    changes = [(key(rng.randrange(200_000)), n if rng.random() < 0.8 else None) for n in range(400_000)]
    events = (delete(id=own) if n is None else create(id=own, n=n) for own, n in [(key(0), -1), *changes])
    meltrun.ingest(events, "--key=id", "--deletes=equality", "--commit-rows=80000")
    expected = sorted(n for n in dict([(key(0), -1), *changes]).values() if n is not None)
    for memory, spilled in {"1GiB": 0, "16MiB": 1}.items():
        result = meltrun.run("scan", TABLE, "--columns=n", "--format=csv", "--stats", "--memory", memory)
        assert sorted(map(int, result.stdout.split()[1:])) == expected
        assert json.loads(result.stderr)["delete_sets_spilled"] == spilled
        assert meltrun.json("sql", f"SELECT sum(n) AS n FROM {TABLE}", "--memory", memory) == [{"n": sum(expected)}]


@pytest.mark.parametrize("kind", ["parquet", "avro"])
def test_nested_values_survive_slicing(meltrun, kind):
    rng = random.Random(6)

    def maybe(value):
        return value if rng.random() < 0.8 else None

    def nested(n):
        return maybe({"a": maybe({"b": maybe(n), "c": maybe([maybe({"d": maybe({"e": str(n)})})] * (n % 3))})})

    rows = [{"id": n, "r": nested(n), "l": maybe([nested(n)]), "m": maybe({"k": nested(n)})} for n in range(20_000)]
    r = "struct<a: struct<b: long, c: list<struct<d: struct<e: string>>>>>"
    meltrun.ingest(rows, f"--schema=r {r}, l list<{r}>, m map<string, {r}>", f"--property=write.format.default={kind}")
    for first, last in [(0, 19_999), (10_001, 17_003), (5, 9)]:
        condition = f"id BETWEEN {first} AND {last}"
        assert meltrun.sql(f"FROM {TABLE} WHERE {condition}") == rows[first : last + 1]
        assert meltrun.json("scan", TABLE, "--where", condition) == rows[first : last + 1]


def test_threads_keep_the_order_of_rows(meltrun):
    rows = [{"id": n} for n in range(100_000)]
    meltrun.ingest(rows[:100], "--commit-rows=10")
    meltrun.ingest(rows[100:], "--commit-rows=30000")
    for command in (["scan", TABLE], ["sql", f"FROM {TABLE}"]):
        assert meltrun.json(*command, "--threads=4") == rows
    numbered = f"SELECT count(*) AS n FROM (SELECT id, row_number() OVER () AS place FROM {TABLE}) WHERE place = id + 1"
    assert meltrun.json("sql", numbered, "--threads=4") == [{"n": len(rows)}]


@pytest.mark.parametrize("name", ["table", "csv", "jsonl", "parquet", "arrow"])
def test_an_endless_result_ends_with_its_reader(meltrun, name):
    meltrun.ingest([{"id": 1}])
    query = f"FROM {TABLE}, range(1000000000000)"
    with meltrun.start("sql", query, "--format", name, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert len(process.stdout.read(1000)) == 1000
            process.stdout.close()
            process.wait(TIMEOUT_S)
            assert process.stderr.read() == b""
        finally:
            process.kill()


def test_nan_is_not_pruned_away(meltrun):
    meltrun.ingest([{"v": 1.5}, {"v": "NaN"}, {"v": -0.0}], "--schema", "v double")
    for condition, values in {"v > 2": ["NaN"], "v = 'NaN'": ["NaN"], "v <= 0": [0.0]}.items():
        expected = [{"v": value} for value in values]
        assert meltrun.rows("--where", condition) == meltrun.sql(f"FROM {TABLE} WHERE {condition}") == expected


@pytest.mark.parametrize("command", [["scan", TABLE], ["sql", f"FROM {TABLE}"]], ids=["scan", "sql"])
def test_formats(meltrun, command):
    rows = [{"id": 1, "s": 'a,"b"\n', "l": [1], "d": "1.50"}, {"id": 22, "s": "", "l": None, "d": None}]
    meltrun.ingest(rows, "--schema", "d decimal(4,2)")

    def output(name):
        return meltrun.run(*command, "--format", name, text=False).stdout

    assert [json.loads(line) for line in output("jsonl").splitlines()] == rows
    assert list(csv.reader(io.StringIO(output("csv").decode()))) == [
        list(rows[0]),
        ["1", 'a,"b"\n', "[1]", "1.50"],
        ["22", "", "", ""],
    ]
    assert rows_of(pyarrow.parquet.read_table(io.BytesIO(output("parquet")))) == unordered(rows)
    assert rows_of(pyarrow.ipc.open_stream(output("arrow")).read_all()) == unordered(rows)
    assert output("table").decode().splitlines() == [
        "id  s        l        d",
        "--  -------  ----  ----",
        ' 1  a,"b"\\n  [1]   1.50',
        "22           NULL  NULL",
        "(2 rows)",
    ]


def test_listing_tables(meltrun):
    for table in ("a.one", "b.two"):
        meltrun.ingest([{"id": 1}], table=table)
    assert meltrun.sql("SHOW TABLES;") == [{"name": "a.one"}, {"name": "b.two"}]
    assert [row["column_type"] for row in meltrun.sql("DESCRIBE a.one")] == ["BIGINT"]
    for _ in range(10):  # Several threads read the catalog at once.
        assert [row["name"] for row in meltrun.json("sql", "SHOW ALL TABLES", "--threads", 4)] == ["one", "two"]


def test_results_of_types_that_iceberg_lacks(meltrun):
    query = "SELECT sum(9223372036854775807) AS big, 1::TINYINT AS tiny, INTERVAL 2 DAY AS span, "
    query += "'infinity'::DATE AS never, NULL AS nothing FROM range(2)"
    assert meltrun.sql(query) == [{"big": 2**64 - 2, "tiny": 1, "span": "2 days", "never": "infinity", "nothing": None}]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("FROM shop.order", 'Did you mean "orders"'),
        ("FROM orders", "shop.orders"),
        ("SELECT idd FROM shop.orders", "idd"),
        ("SELEC 1", "syntax error"),
        ("DELETE FROM shop.orders", "only reads"),
        ("CREATE TABLE shop.other (a INT)", "only reads"),
        ("COPY shop.orders TO 'out.csv'", "only reads"),
        ("FROM read_json('shop.orders.jsonl')", "only reads"),
    ],
)
def test_sql_errors(meltrun, query, message):
    meltrun.ingest([{"id": 1}])
    assert message in meltrun.fail("sql", query)


def test_time_travel_and_tables_by_path(meltrun):
    meltrun.ingest([create(id=1), create(id=2)], "--key", "id")
    meltrun.ingest([delete(id=1), create(id=3, v="new")])
    first = meltrun.json("table", "snapshots", TABLE)[0]
    assert meltrun.rows("--snapshot", first["snapshot_id"]) == [{"id": 1}, {"id": 2}]
    assert meltrun.rows("--as-of", first["committed_at"]) == [{"id": 1}, {"id": 2}]
    assert "history starts at" in meltrun.fail("scan", TABLE, "--as-of", "2001-01-01")

    for at in (f"VERSION => {first['snapshot_id']}", f"TIMESTAMP => '{first['committed_at']}'"):
        assert meltrun.sql(f"FROM {TABLE} AT ({at}) ORDER BY id") == [{"id": 1}, {"id": 2}]
        assert meltrun.sql(f"FROM {TABLE} AT ({at}) EXCEPT SELECT id FROM {TABLE} AT (VERSION => 'main')") == [
            {"id": 1}
        ]
    assert "Did you mean main?" in meltrun.fail("sql", f"FROM {TABLE} AT (VERSION => 'man')")

    now, location = meltrun.rows(), meltrun.show()["location"]
    assert meltrun.rows("--ref", "main") == meltrun.rows(table=meltrun.show()["metadata_location"]) == now
    (meltrun.folder / "warehouse/shop/orders").rename(meltrun.folder / "moved")
    assert meltrun.rows("--relocate", f"{location}=moved", table="moved") == now


@pytest.mark.parametrize("harm", ["missing", "cut", "changed"])
@pytest.mark.parametrize("content", ["data", "deletion_vector"])
def test_a_damaged_file_is_named(meltrun, content, harm):
    meltrun.ingest(
        [*(create(id=n, v=f"text {n}") for n in range(1000)), delete(id=1)], "--key=id", "--commit-rows=1000"
    )
    (file,) = (file for file in meltrun.json("table", "files", TABLE) if file["content"] == content)
    path = Path(file["path"].removeprefix("file://"))
    data = bytearray(path.read_bytes())
    data[len(data) // 2 if content == "data" else 30] ^= 1
    path.unlink() if harm == "missing" else path.write_bytes(data[:20] if harm == "cut" else data)
    assert path.name in meltrun.fail("scan", TABLE)
    assert path.name in meltrun.fail("sql", f"SELECT sum(id), max(v) FROM {TABLE}")

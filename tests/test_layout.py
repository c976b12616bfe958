"""Sorting, Z-order, indexes and Bloom filters, as users and other engines see them."""

import json
import random
import subprocess
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import duckdb
import pytest

from changes import delete, replay, update
from harness import TABLE, eventually, lines, unordered
from peers import duckdb_rows
from servers import new_name

KEEP_FILES = "--property=self-optimizing.fragment-ratio=1000000000"
# For each type, its n-th value of 10,000, with a skew or a trap.
ASCENDING = {
    "long": lambda n: n**4 - 10**15,
    "double": lambda n: 1.05 ** (n - 5000),
    "decimal(30, 4)": lambda n: f"{n**6 - 10**20}.0001",
    "timestamptz": lambda n: (datetime(1960, 1, 1, tzinfo=UTC) + timedelta(seconds=20 * n * n)).isoformat(),
    "date": lambda n: (datetime(1960, 1, 1) + timedelta(days=n)).date().isoformat(),
    "string": lambda n: f"https://shop.example/a/long/path/that/they/all/share/{n:05}",
}


@pytest.fixture
def table(meltrun, spark, postgres):
    """Both engines use one catalog, in which Spark has this name for the table."""
    name, database = new_name(), postgres.new_database()
    uri = f"jdbc:postgresql://{database.split('@')[1]}?user={postgres.user}&password={postgres.password}"
    spark.attach(name, {"type": "jdbc", "uri": uri, "warehouse": str(meltrun.folder / "warehouse")})
    meltrun.use(database, MELTRUN_CATALOG_NAME=name)
    return f"{name}.{TABLE}"


def data_files(meltrun):
    return [file for file in meltrun.json("table", "files", TABLE) if file["content"] == "data"]


def scan(meltrun, where):
    result = meltrun.run("scan", TABLE, "--where", where, "--stats", "--json")
    return unordered(json.loads(result.stdout)), json.loads(result.stderr.splitlines()[-1])


def aim_at(meltrun, files):
    meltrun.run("table", "set", TABLE, f"self-optimizing.target-size={meltrun.show()['data_bytes'] // files + 1}")


def stored(file, columns):
    return duckdb.sql(f"SELECT {columns} FROM '{file['path'].removeprefix('file://')}'").fetchall()


def people(count, first=0):
    rng = random.Random(first)
    return [
        {"id": n, "email": f"{rng.getrandbits(64):x}@example.org", "age": n % 90} for n in range(first, first + count)
    ]


@pytest.mark.parametrize("version", [2, 3])
def test_the_order_is_global_within_each_partition(meltrun, spark, version):
    rng = random.Random(1)
    events = [update(id=n, part=n % 2, a=rng.choice([None, *range(20)]), b=rng.random()) for n in range(6000)]
    meltrun.ingest(events, "--key=id", "--commit-rows=1000", "--partition-by=part", f"--format-version={version}")
    events += (deletes := [delete(id=n) for n in range(0, 6000, 7)])
    meltrun.ingest(deletes, "--deletes=equality")
    aim_at(meltrun, 10)
    assert (
        "6 files to put in order by a desc, b" in meltrun.run("optimize", TABLE, "--sort=a desc,b", "--dry-run").stdout
    )
    assert meltrun.json("optimize", TABLE, "--sort=a desc,b")["data_files_sorted"] == 12

    for part in "01":
        files = [
            stored(file, "coalesce(-a, 99), b") for file in data_files(meltrun) if file["partition"]["part"] == part
        ]
        assert len(files) >= 3
        assert all(a <= b for a, b in pairwise(row for file in sorted(files) for row in file))
    assert meltrun.rows() == spark.rows(meltrun) == duckdb_rows(meltrun) == replay(events)
    assert meltrun.json("optimize", TABLE, "--sort=a desc,b")["commits"] == 0
    clustering = meltrun.show()["clustering"]
    assert (clustering["by"], clustering["standing"], clustering["unsorted_files"]) == ("a desc, b", False, 0)
    assert clustering["overlap"] < 2


@pytest.mark.parametrize("kind", ASCENDING)
def test_z_order_treats_its_columns_equally(meltrun, kind):
    rng, value = random.Random(2), ASCENDING[kind]
    odd = [None, "NaN"] if kind == "double" else [None]
    rows = [
        {
            "a": rng.choice(odd) if rng.random() < 0.05 else value(rng.randrange(10_000)),
            "b": rng.randrange(100),
            "c": rng.randbytes(40).hex(),
        }
        for _ in range(20_000)
    ]
    meltrun.ingest(rows, f"--schema=a {kind}")
    before = meltrun.rows()
    aim_at(meltrun, 100)
    meltrun.run("optimize", TABLE, "--zorder=a,b")
    assert meltrun.rows() == before
    for n in (0, 30, 50, 98):
        low, high = (repr(value(100 * edge)) for edge in (n, n + 1))
        for where in (f"a >= {low} AND a < {high}", f"b = {n}"):
            found, stats = scan(meltrun, where)
            assert 120 < len(found) < 280
            assert stats["data_files_read"] <= stats["data_files_total"] / 4, where


@pytest.mark.parametrize("order", ["x", "x desc", "part, x nulls last"])
@pytest.mark.parametrize("first_rows", [500, 30_000])
def test_nulls_and_nans_do_not_spoil_an_order(meltrun, order, first_rows):
    def rows(first, count):
        return [{"part": 1, "x": {0: None, 1: "NaN"}.get(n % 100, n + 0.5)} for n in range(first, first + count)]

    meltrun.ingest(rows(0, first_rows), "--schema=x double", "--property=self-optimizing.target-size=12000")
    meltrun.run("optimize", TABLE, "--sort", order)
    for first in range(first_rows, first_rows + 24_000, 3000):
        meltrun.ingest(rows(first, 3000))
        assert meltrun.json("optimize", TABLE, "--sort", order)["rows_written"] < 15_000
        assert meltrun.json("optimize", TABLE, "--sort", order)["commits"] == 0
    assert meltrun.show()["clustering"]["overlap"] < 0.5
    for where, count in [("x = 402.5", 1), ("x = 15050.5", 1), ("x = 'NaN'", 240 + first_rows // 100)]:
        found, stats = scan(meltrun, where)
        assert (len(found), stats["data_files_read"]) == (count, 1)


def test_a_z_order_follows_a_rename_and_never_holds_up_other_optimizing(meltrun, spark, table):
    meltrun.ingest(people(10), "--commit-rows=5", "--property=self-optimizing.zorder=id,age")
    spark.sql(f"ALTER TABLE {table} RENAME COLUMN age TO years")
    assert meltrun.json("optimize", TABLE)["data_files_sorted"] == 2
    assert meltrun.show()["clustering"]["by"] == "id, years"
    spark.sql(f"ALTER TABLE {table} DROP COLUMN years")
    meltrun.ingest([{"id": 11}])
    result = meltrun.run("optimize", TABLE)
    assert "rewrote 2 data files" in result.stdout
    assert 'no column "age", so it is ignored' in result.stderr


def test_a_sort_order_is_shared_with_spark(meltrun, spark, table):
    meltrun.ingest(rows := people(3000), "--commit-rows=500")
    aim_at(meltrun, 5)
    meltrun.run("table", "set", TABLE, "sort-order=age desc, truncate(2, email)")
    assert meltrun.show()["clustering"]["overlap"] == 5
    assert "a file overlaps 5.0 others" in meltrun.run("table", "show", TABLE).stdout
    meltrun.run("optimize", TABLE)
    assert meltrun.show()["clustering"]["overlap"] < 2

    assert {row[0] for row in spark.sql(f"SELECT sort_order_id FROM {table}.files")} == {1}
    assert "age DESC NULLS LAST" in spark.sql(f"SHOW TBLPROPERTIES {table} ('sort-order')")[0][1]
    spark.sql(f"ALTER TABLE {table} WRITE ORDERED BY email NULLS LAST")
    assert meltrun.show()["sort_order"] == "email nulls last"
    assert "so other passes will undo this" in meltrun.run("optimize", TABLE, "--sort=id", "--dry-run").stderr
    meltrun.run("optimize", TABLE)
    assert scan(meltrun, f"email = '{rows[7]['email']}'")[1]["data_files_read"] == 1

    # What Spark has sorted is left alone where it overlaps nothing.
    spark.sql(f"INSERT INTO {table} SELECT id, concat('z', md5(string(id))), 1 FROM range(5000, 6000)")
    assert meltrun.json("optimize", TABLE, "--sort=email nulls last")["commits"] == 0
    meltrun.run("table", "set", TABLE, "--unset=sort-order")
    assert (meltrun.show()["sort_order"], meltrun.rows()) == ("", spark.rows(meltrun))


def test_a_followed_table_is_kept_sorted_and_indexed(meltrun, spark):
    events = [update(**row) for row in people(2000)]
    policy = {"zorder": "age,id", "target-size": 20_000, "min-plan-interval": 0, "minor.trigger.interval": "1s"}
    meltrun.ingest(
        events, "--key=id", *(f"--property=self-optimizing.{name}={value}" for name, value in policy.items())
    )
    meltrun.run("index", "create", TABLE, "email")
    process = meltrun.serve("ingest", "-", "--table", TABLE, "--follow", "--commit-rows=100", stdin=subprocess.PIPE)
    for first in range(1000, 4000, 300):
        events += (
            more := [
                *(update(**row) for row in people(290, first)),
                *(delete(id=n) for n in range(first - 900, first - 890)),
            ]
        )
        process.stdin.write(lines(more).encode())
        process.stdin.flush()

    expected = replay(events)

    def is_done():
        (index,) = meltrun.json("index", "list", TABLE)
        found, stats = scan(meltrun, f"email = '{expected[-1]['email']}'")
        return (
            (found, stats["data_files_read"]) == (expected[-1:], 1)
            and index["data_files_indexed"] == index["data_files"]
            and meltrun.show()["clustering"]["unsorted_files"] == 0
        )

    eventually(lambda: meltrun.rows() == expected and is_done())
    meltrun.stop(process)
    assert "indexed" in meltrun.log()
    assert spark.rows(meltrun) == expected


def test_an_index_from_creation_to_dropping(meltrun, spark, table):
    meltrun.ingest(rows := people(4000), "--commit-rows=100", "--key=id", KEEP_FILES)
    emails = f"email IN ('{rows[5]['email']}', '{rows[3000]['email']}', '8')"
    assert meltrun.json("index", "create", TABLE, "EMAIL") == {"column": "email", "created": True, "table": TABLE}
    assert "has an index already" in meltrun.run("index", "create", TABLE, "email").stdout
    assert scan(meltrun, emails)[1]["data_files_unindexed"] == 40
    assert "would index 40 data files" in meltrun.run("optimize", TABLE, "--dry-run").stdout
    assert "indexed 40 data files" in meltrun.run("optimize", TABLE).stdout
    assert "nothing to optimize" in meltrun.run("optimize", TABLE).stdout

    found, stats = scan(meltrun, emails)
    assert found == unordered([rows[5], rows[3000]])
    assert (stats["data_files_read"], stats["data_files_pruned_by_index"], stats["indexes"]) == (2, 38, ["email"])
    assert unordered(meltrun.sql(f"FROM {TABLE} WHERE {emails}")) == found
    plan = " ".join(meltrun.run("sql", f"EXPLAIN ANALYZE FROM {TABLE} WHERE {emails}").stdout.split())
    assert all(fact in plan for fact in ("Index: email", "Pruned by index: 38", "Data files: 2 of 40"))

    old = meltrun.show()["snapshot_id"]
    meltrun.ingest([{**rows[5], "email": "8"}])
    assert [row["id"] for row in scan(meltrun, emails)[0]] == [3000, 5]
    assert meltrun.rows("--where", emails, "--snapshot", old) == found
    spark.sql(f"ALTER TABLE {table} RENAME COLUMN email TO address")
    assert scan(meltrun, f"address = '{rows[9]['email']}'")[1]["data_files_pruned_by_index"] == 39

    meltrun.run("clean", TABLE, "--orphans", "--orphans-older-than=0s", "--older-than=0s")
    (index,) = meltrun.json("index", "list", TABLE)
    assert (index["column"], index["data_files_indexed"], index["sidecars"]) == ("address", 40, 1)
    assert meltrun.json("index", "drop", TABLE, "address")["files_deleted"] == 1
    assert meltrun.json("index", "list", TABLE) == list(meltrun.folder.rglob("*.index")) == []


VALUES = {
    "int": lambda n: n * 7919 % 10_007 - 5000,
    "long": lambda n: n * 7919 % 10_007 << 40,
    "decimal(9, 2)": lambda n: f"{n * 7919 % 10_007 - 5000}.25",
    "decimal(18, 2)": lambda n: f"{n * 7919 % 10_007 - 5000}.25",
    "decimal(30, 2)": lambda n: f"{n * 7919 % 10_007 - 5000}.25",
    "date": lambda n: ASCENDING["date"](n * 7919 % 10_007),
    "timestamptz": lambda n: ASCENDING["timestamptz"](n * 7919 % 10_007),
    "string": lambda n: f"é{n * 7919 % 10_007}",
    "uuid": lambda n: f"{n * 7919 % 10_007:08x}-0000-4000-8000-000000000000",
}
TYPED = [{"id": n, **{f"c{i}": value(n) for i, value in enumerate(VALUES.values())}} for n in range(1000)]
SCHEMA = "--schema=" + ", ".join(f"c{i} {kind}" for i, kind in enumerate(VALUES))
BLOOM = [f"write.parquet.bloom-filter-enabled.column.c{i}=true" for i in range(len(VALUES))]


def expect_lookups(meltrun, rows_read_max):
    for i in range(len(VALUES)):
        for n in (3, 250, 998):
            where = f"c{i} = {TYPED[n][f'c{i}']!r}"
            found, stats = scan(meltrun, where)
            assert ([row["id"] for row in found], stats["rows_read"] <= rows_read_max) == ([n], True), where
        assert meltrun.sql(f"SELECT id FROM {TABLE} WHERE {where}") == [{"id": 998}]


@pytest.mark.parametrize("file_format", ["parquet", "avro"])
def test_indexes_on_every_type(meltrun, spark, table, file_format):
    meltrun.ingest(TYPED, SCHEMA, "--commit-rows=100", KEEP_FILES, f"--property=write.format.default={file_format}")
    for i in range(len(VALUES)):
        meltrun.run("index", "create", TABLE, f"c{i}")
    meltrun.run("optimize", TABLE)
    expect_lookups(meltrun, 100)
    spark.sql(f"ALTER TABLE {table} ALTER COLUMN c0 TYPE bigint")
    expect_lookups(meltrun, 1000)
    assert meltrun.json("optimize", TABLE)["data_files_indexed"] == 10
    expect_lookups(meltrun, 100)


def test_bloom_filters_work_both_ways_with_other_engines(meltrun, spark, table):
    meltrun.ingest(TYPED, SCHEMA, "--commit-rows=100", *(f"--property={one}" for one in BLOOM))
    expect_lookups(meltrun, 200)
    path = data_files(meltrun)[0]["path"].removeprefix("file://")
    probe = f"SELECT bloom_filter_excludes FROM parquet_bloom_probe('{path}', 'c7', ?)"
    assert [duckdb.execute(probe, [TYPED[n]["c7"]]).fetchone()[0] for n in (3, 250)] == [False, True]
    for i in (0, 1, 2, 3, 4, 5, 7):
        value = f"cast('{TYPED[250][f'c{i}']}' AS {list(VALUES)[i]})"
        assert [row[0] for row in spark.sql(f"SELECT id FROM {table} WHERE c{i} = {value}")] == [250]

    spark.sql(f"CREATE TEMP VIEW typed AS SELECT /*+ REPARTITION(10) */ * FROM {table}")
    spark.sql(f"INSERT OVERWRITE {table} SELECT * FROM typed")
    spark.sql(f"ALTER TABLE {table} ALTER COLUMN c0 TYPE bigint")
    spark.sql(f"ALTER TABLE {table} ALTER COLUMN c2 TYPE decimal(20, 2)")
    assert len(data_files(meltrun)) == 10
    expect_lookups(meltrun, 250)


def test_on_s3_behind_a_rest_catalog_a_lookup_takes_few_requests(meltrun, minio, reference_catalog):
    meltrun.use(reference_catalog.uri, minio, MELTRUN_DATA_CACHE="off")
    table = f"{new_name()}.people"
    meltrun.ingest(rows := people(6000), "--partition-by=age", table=table)
    for order in ("id desc", "email", "id desc", ""):
        meltrun.run("table", "set", table, f"sort-order={order}")
        assert meltrun.show(table)["sort_order"] == order
    meltrun.run("index", "create", table, "email")
    assert meltrun.json("optimize", table, "--sort=id desc")["data_files_indexed"] == 90
    result = meltrun.run("scan", table, "--where", f"email = '{rows[77]['email']}'", "--stats", "--json")
    assert json.loads(result.stdout) == [rows[77]]
    assert json.loads(result.stderr)["requests"] <= 8


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        (["optimize", TABLE, "--sort=emial"], 2, "Did you mean email?"),
        (["optimize", TABLE, "--sort=tags"], 2, "cannot sort by tags: column tags is of type list<string>"),
        (["optimize", TABLE, "--sort=id,id desc"], 2, "named twice"),
        (["optimize", TABLE, "--sort", ""], 2, "no column is named"),
        (["optimize", TABLE, "--zorder=id,home"], 2, "column home is of type struct"),
        (["optimize", TABLE, "--zorder=id desc,email"], 2, "takes plain columns"),
        (["optimize", TABLE, "--zorder=id,email", "--sort=id"], 2, "only one of"),
        (["table", "set", TABLE, "sort-order=day(email)"], 2, "sort-order: cannot sort by day(email)"),
        (["table", "set", TABLE, "self-optimizing.zorder=id,nope"], 2, 'zorder: there is no column "nope"'),
        (["table", "set", TABLE, "write.parquet.bloom-filter-enabled.column.tags=true"], 2, "cannot have a Bloom"),
        (["table", "set", TABLE, "write.parquet.bloom-filter-fpp.column.id=0"], 1, "above 0 and below 1"),
        (["index", "create", TABLE, "emial"], 2, "Did you mean email?"),
        (["index", "create", TABLE, "score"], 2, "cannot index score: it is of type double"),
        (["index", "create", TABLE, "tags"], 2, "cannot index tags"),
        (["index", "drop", TABLE, "home.zip"], 1, "column home.zip of shop.orders has no index"),
    ],
)
def test_unknown_and_unsuitable_columns(meltrun, command, status, words):
    meltrun.ingest([{"id": 1, "email": "a", "score": 0.5, "tags": ["x"], "home": {"zip": "1"}}])
    before = meltrun.show()
    assert words in meltrun.fail(*command, status=status)
    assert meltrun.show() == before


def test_members_of_structs(meltrun):
    rows = [{"id": n, "home": {"zip": f"{n * 37 % 500:03}"} if n % 9 else None, "tags": [n]} for n in range(500)]
    meltrun.ingest(rows, "--commit-rows=100")
    meltrun.run("index", "create", TABLE, "home.zip")
    meltrun.run("optimize", TABLE, "--sort=home.zip nulls last")
    assert meltrun.json("scan", TABLE) == sorted(rows, key=lambda row: (row["home"] or {"zip": "z"})["zip"])
    assert scan(meltrun, "home.zip = '037'")[0] == [rows[1]]
    assert scan(meltrun, "home.zip = '333'")[1]["data_files_pruned_by_index"] == 1
    assert not list(meltrun.folder.rglob("*.tmp"))

"""Every type, by the copy and by the stream, which read them in different forms."""

import pytest

import peers
import servers
from harness import unordered

NINES = "9" * 38
UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
DEFINITIONS = """
CREATE TYPE mood AS ENUM ('sad', 'a, "b"');
CREATE TYPE pair AS (a int, b text);
CREATE DOMAIN price AS numeric(7,2);
CREATE DOMAIN cheap AS price;
CREATE DOMAIN tags AS text[];
"""
SAME = object()

# PostgreSQL's type: Iceberg's, and values as they are written and as they are mirrored.
TYPES = {
    "boolean": ("boolean", {"t": True, "f": False}),
    "smallint": ("int", {"-32768": -32768, "32767": 32767}),
    "integer": ("int", {"-2147483648": -(2**31), "2147483647": 2**31 - 1}),
    "bigint": ("long", {str(-(2**63)): -(2**63), str(2**63 - 1): 2**63 - 1}),
    "oid": ("long", {"4294967295": 2**32 - 1}),
    "real": ("float", {"0.1": 0.1, "3.4028235e38": 3.4028235e38, "1e-45": 1e-45, "NaN": SAME, "-Infinity": SAME}),
    "double precision": ("double", {"0.30000000000000004": 0.1 + 0.2, "5e-324": 5e-324, "NaN": SAME, "Infinity": SAME}),
    "numeric(10,2)": ("decimal(10, 2)", {"-99999999.99": SAME, "0": "0.00", "0.01": SAME, "10000": "10000.00"}),
    "numeric(38,0)": ("decimal(38, 0)", {NINES: SAME, f"-{NINES}": SAME, "1e37": "1" + "0" * 37}),
    "numeric(38,37)": ("decimal(38, 37)", {f"9.{NINES[1:]}": SAME, "1e-37": "0." + "0" * 36 + "1"}),
    "numeric(39,1)": ("decimal(38, 0)", {NINES: SAME}),
    "numeric": ("decimal(38, 1)", {"1.500": "1.5", "-1e36": "-1" + "0" * 36 + ".0"}),
    "cheap": ("decimal(7, 2)", {"1.5": "1.50"}),
    "text": ("string", {"": SAME, "a\tb\n\\N \U0001f600": SAME, "NULL": SAME}),
    "varchar(3)": ("string", {"é ": SAME}),
    "char(3)": ("string", {"a": SAME, " b": SAME, "": SAME}),
    "char(3)[]": ("list<string>", {'{a,"",NULL}': ["a", "", None]}),
    "name": ("string", {"pg": SAME}),
    '"char"': ("string", {"x": SAME}),
    "bytea": ("binary", {"\\x00ff5c": "00ff5c", "": ""}),
    "uuid": ("uuid", {UUID: SAME}),
    "date": (
        "date",
        {
            "1969-12-31": SAME,
            "0001-01-01": SAME,
            "0001-02-29 BC": "0000-02-29",
            "4713-11-24 BC": "-4712-11-24",
            "5874897-12-31": "+5874897-12-31",
            "infinity": "9999-12-31",
            "-infinity": "0001-01-01",
        },
    ),
    "time": ("time", {"00:00": "00:00:00.000000", "12:34:56.000007": SAME, "24:00": "23:59:59.999999"}),
    "timestamp": (
        "timestamp",
        {
            "1969-12-31T23:59:59.999999": SAME,
            "0044-03-15 12:00 BC": "-0043-03-15T12:00:00.000000",
            "294246-01-01": "+294246-01-01T00:00:00.000000",
            "infinity": "9999-12-31T23:59:59.999999",
            "-infinity": "0001-01-01T00:00:00.000000",
        },
    ),
    "timestamptz": ("timestamptz", {"1800-01-01 00:30:00.5+05:45": "1799-12-31T18:45:00.500000+00:00"}),
    "timetz": ("string", {"01:02:03+04": SAME}),
    "interval": ("string", {"1 year -2 days 00:00:00.5": "1 year -2 days +00:00:00.5"}),
    "json": ("string", {'{"b": 1,  "b": 2}': SAME, "null": SAME}),
    "jsonb": ("string", {'{"b":1,"a":[1.50]}': '{"a": [1.50], "b": 1}'}),
    "mood": ("string", {"sad": SAME}),
    "pair": ("string", {"(,)": SAME, "(1,x)": SAME}),
    "inet": ("string", {"10.0.0.1": SAME, "::1/64": SAME}),
    "macaddr": ("string", {"08:00:2b:01:02:03": SAME}),
    "money": ("string", {"1234.5": "$1,234.50"}),
    "varbit": ("string", {"101": SAME}),
    "int4range": ("string", {"[1,5]": "[1,6)", "empty": SAME}),
    "point": ("string", {"(1.5,2)": SAME}),
    "tsvector": ("string", {"a": "'a'"}),
    "box[]": ("string", {"{(1,1),(0,0);(2,2),(0,0)}": SAME}),
    "int[]": ("list<int>", {"{}": [], "{1,NULL,-3}": [1, None, -3], "[0:1]={7,8}": [7, 8]}),
    "int[][]": ("list<list<int>>", {"{{1,2},{3,NULL}}": [[1, 2], [3, None]], "{}": []}),
    "tags": ("list<string>", {r'{"",NULL,"NULL","a,}\"\\","{x}"}': ["", None, "NULL", 'a,}"\\', "{x}"]}),
    "mood[]": ("list<string>", {r'{sad,"a, \"b\""}': ["sad", 'a, "b"']}),
    "price[]": ("list<decimal(7, 2)>", {"{1.5}": ["1.50"]}),
    "numeric(4,1)[]": ("list<decimal(4, 1)>", {"{-1}": ["-1.0"]}),
    "bytea[]": ("list<binary>", {r'{"\\x01"}': ["01"]}),
    "uuid[]": ("list<uuid>", {f"{{{UUID}}}": [UUID]}),
    "timestamptz[]": ("list<timestamptz>", {'{"2024-01-01 01:00+01"}': ["2024-01-01T00:00:00.000000+00:00"]}),
}
if servers.postgres_version() >= 15:
    TYPES["numeric(3,-2)"] = ("decimal(5, 0)", {"99949": "99900"})
    TYPES["numeric(2,5)"] = ("decimal(5, 5)", {"-0.00099": SAME})
COLUMNS = {f"c{number}": name for number, name in enumerate(TYPES)}
DEPTH = 1 + max(len(values) for _, values in TYPES.values())


def cell(name, row):
    """As it is written, and as it is mirrored. Past a type's values come nulls."""
    written, mirrored = [*TYPES[name][1].items(), *[(None, None)] * DEPTH][row]
    return written, written if mirrored is SAME else mirrored


def insert(database, table, first):
    with database.connect() as connection:
        for row in range(DEPTH):
            values = [first + row, *(cell(name, row)[0] for name in TYPES)]
            connection.cursor().execute(f"INSERT INTO {table} VALUES ({', '.join(['%s'] * len(values))})", values)
        connection.commit()


def expected(first):
    return [{"id": first + row} | {c: cell(name, row)[1] for c, name in COLUMNS.items()} for row in range(DEPTH)]


def test_every_type(meltrun, database):
    columns = ", ".join(map(" ".join, COLUMNS.items()))
    # What the database prefers must not change what values are read as.
    odd = {"DateStyle": "'German'", "TimeZone": "'Asia/Kathmandu'", "bytea_output": "escape", "extra_float_digits": -3}
    database.run(DEFINITIONS, *(f"ALTER DATABASE {database.name} SET {name} = {value}" for name, value in odd.items()))
    database.run(f"CREATE TABLE keyed (id int PRIMARY KEY, {columns});")
    database.run(f"CREATE TABLE bag (id int, {columns}); ALTER TABLE bag REPLICA IDENTITY FULL")
    for first in (0, 100):
        for table in ("keyed", "bag"):
            insert(database, table, first)
        assert "again" not in database.mirror()
    for table in ("keyed", "bag"):
        assert meltrun.types(f"shop.{table}") == {"id": "int"} | {c: TYPES[name][0] for c, name in COLUMNS.items()}
        assert database.mirrored(table) == unordered(expected(0) + expected(100))
        assert database.verify(table)["source_rows"] == 2 * DEPTH

    # Without a key, a row is found only if both forms of each value give the same bits.
    database.run("DELETE FROM bag WHERE id < 100")
    assert "again" not in database.mirror()
    assert database.mirrored("bag") == unordered(expected(100))


@pytest.mark.parametrize("deletes", ["position", "equality"])
def test_other_engines_read_the_mirror(meltrun, database, spark, deletes):
    database.run(
        "CREATE TABLE orders (id bigint PRIMARY KEY, total numeric(9,2), at timestamptz, day date, tags text[], n int)",
        "INSERT INTO orders SELECT i, i / 7.0, now(), '2024-02-28'::date + i, ARRAY['a', i::text], i"
        " FROM generate_series(1, 50) i",
    )
    database.mirror("--deletes", deletes, "--partition-by=bucket(2, id)")
    database.run("UPDATE orders SET id = -id WHERE id % 5 = 0; DELETE FROM orders WHERE id % 7 = 0")
    database.run("ALTER TABLE orders DROP n, ADD note text; INSERT INTO orders (id, note) VALUES (99, 'new')")
    assert "again" not in database.mirror("--deletes", deletes)
    rows = database.run("SELECT * FROM orders")
    assert meltrun.rows() == peers.duckdb_rows(meltrun) == spark.rows(meltrun) == rows


@pytest.mark.parametrize("by_stream", [False, True])
@pytest.mark.parametrize(
    ("column", "value", "shown"),
    [
        ("numeric(5,2)", "NaN", "NaN"),
        ("numeric", "NaN", "NaN"),
        ("numeric", "1" + "0" * 38, "1" + "0" * 38),
        ("int[]", "{{1},{2}}", "{{1},{2}}"),
        ("int[][]", "{1}", "{1}"),
        ("timestamp", "294276-01-01 00:00:00", "294276-01-01"),
    ],
)
def test_a_value_that_its_type_cannot_hold(meltrun, database, column, value, shown, by_stream):
    database.run(f"CREATE TABLE t (id int PRIMARY KEY, v {column}); INSERT INTO t VALUES (1)")
    if by_stream:
        database.mirror()
    database.run(f"INSERT INTO t VALUES (2, '{value}')")
    error = meltrun.fail(*database.ingest)
    assert all(part in error for part in ("public.t", "column v", shown, "--schema '\"v\" string'"))
    assert len(database.slots()) == by_stream or database.slots()[0]["temporary"]
    assert len([*meltrun.folder.glob("warehouse/shop/**/*.parquet")]) == by_stream
    database.mirror("--schema", '"v" string')
    assert database.mirrored("t") == [{"id": 1, "v": None}, {"id": 2, "v": value}]


def test_declared_types_and_selected_columns(meltrun, database):
    database.run(
        "CREATE TABLE t (k float8 PRIMARY KEY, total numeric, secret text); INSERT INTO t VALUES (1.5, 2.5, 'x')"
    )
    options = ["--schema=total decimal(9,2)", "--select=total"]
    database.mirror(*options)
    database.run("INSERT INTO t VALUES (2, 3, 'y'); UPDATE t SET secret = 'z'")
    assert "again" not in database.mirror(*options)
    assert database.mirrored("t") == [{"k": "1.5", "total": "2.50"}, {"k": "2", "total": "3.00"}]
    database.verify("t")
    database.run("UPDATE t SET total = 0.001")
    assert "0.001, which a decimal(9, 2) cannot hold" in meltrun.fail(*database.ingest, *options)
    assert "again" in database.mirror()
    assert database.mirrored("t") == [{"k": k, "total": "0.001", "secret": "z"} for k in ("1.5", "2")]

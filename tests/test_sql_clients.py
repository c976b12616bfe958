"""Real clients get from the SQL port what they get from the PostgreSQL that it mirrors."""

import asyncio
import datetime as dt
import os
import subprocess
import uuid
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import adbc_driver_postgresql.dbapi as adbc
import asyncpg
import pandas
import psycopg
import psycopg2
import pytest
import sqlalchemy

from clients import connect, outcome, psql, url_of
from databases import Database
from harness import TIMEOUT_S, TOKENS, Meltrun

VIEW = "create view shop.paid as select order_id, amount from shop.order_lines where amount > 0"
SETUP = r"""
create schema shop;
create table shop.order_lines (line int, order_id bigint, amount numeric(12, 2), "Note" text,
  primary key (order_id, line));
insert into shop.order_lines values (1, 7, 12.50, 'a,"b"'), (2, 7, 0, ''), (1, 8, null, null);
create table shop.edges (id int primary key, b bool, i int, l bigint, f real, d float8, n numeric(12, 2),
  wide numeric(38, 10), day date, t time, ts timestamp, tz timestamptz, s text, u uuid, bin bytea, ints int[],
  texts text[], amounts numeric(12, 2)[], days date[]);
insert into shop.edges values
  (1, false, -2147483648, -9223372036854775808, '-3.4028235e38', '-1.7976931348623157e308', -9999999999.99,
   -9999999999999999999999999999.9999999999, '0001-01-02', '00:00', '0001-01-02', '1880-01-01 00:00+00', '',
   '00000000-0000-0000-0000-000000000000', '', '{}', '{}', '{}', '{}'),
  (2, true, 2147483647, 9223372036854775807, '1e-45', '5e-324', 0.01, 0.0000000001, '9999-12-30', '23:59:59.999999',
   '9999-12-30 23:59:59.999999', '1969-12-31 23:59:59.999999+00', E'tab\t line\n\r back\\ "é" 😀 \\N',
   'ffffffff-ffff-ffff-ffff-ffffffffffff', '\x00ff5c', '{1,null,-1}', '{"",null,"NULL","a b","{,}","\"\\"}',
   '{0.00,-10000.00}', '{2024-02-29}'),
  (3, null, 0, 0, '-0', 0.1, 12.50, 10000, '2024-02-29', '12:30', '2024-02-29 12:30:00.25', '2024-07-01 12:00+00',
   'it''s', '7fffffff-ffff-ffff-8000-000000000001', null, null, null, null, null);
insert into shop.edges (id, f, d, n) values (4, 'NaN', 'Infinity', 0), (5, '-Infinity', 'NaN', -0.5),
  (6, 1e6, 1e15, null), (7, 999999, 123456789012345, null), (8, 0.0001, 0.00001, null);
"""
EDGES = "select * from shop.edges order by id"
# What a mirror would not keep as it is, and what only a query can make.
COMPUTED = """select 'infinity'::date, '-infinity'::timestamp, 'infinity'::timestamptz, date '0001-01-01' - 1,
  timestamp '0001-01-01' - interval '1 day', '12345-01-01'::date, 1::int2, '12:00:00+05:30'::timetz, interval '0 days',
  interval '1 year 2 months 3 days 04:05:06.7', interval '-1 month 1 day -1 second', interval '-1 day 25 hours',
  '{"a":[1]}'::json, 7::oid, sum(l), count(*) from shop.edges"""


@pytest.fixture(scope="module")
def servers(tmp_path_factory, postgres):
    meltrun = Meltrun(tmp_path_factory.mktemp("clients"))
    database = Database(meltrun, postgres.new_database())
    database.run(SETUP, VIEW)
    database.mirror()
    database.drop_slots()
    with meltrun.serving(env=TOKENS) as site:
        with connect(site) as client:
            client.execute(VIEW)
        yield SimpleNamespace(ours=url_of(site, postgres.user), theirs=database.url, meltrun=meltrun, site=site)


def same(servers, ask):
    ours = ask(servers.ours)
    assert ours == ask(servers.theirs)
    return ours


@pytest.mark.parametrize("query", [EDGES, COMPUTED], ids=["edges", "computed"])
@pytest.mark.parametrize("zone", ["UTC", "America/St_Johns", "GMT-05:30"])
@pytest.mark.parametrize("result_format", [0, 1], ids=["text", "binary"])
def test_values_have_the_same_bytes(servers, query, zone, result_format):
    def ask(url):
        with psycopg.connect(url, options=f"-c TimeZone={zone}") as client:
            result = client.pgconn.exec_params(query.encode(), [], result_format=result_format)
        assert result.ntuples, result.error_message
        columns = range(result.nfields)
        cells = [(result.fname(i), result.get_value(row, i)) for row in range(result.ntuples) for i in columns]
        return [(result.ftype(i), result.fmod(i), result.fsize(i)) for i in columns], cells

    same(servers, ask)


@pytest.mark.parametrize("placeholder", ["%t", "%b"])
def test_parameters_come_back_as_they_went(servers, placeholder):
    values = [True, -32768, 2**31 - 1, -(2**63), 10**30, 0.1, float("inf"), Decimal("-0.00012300"), Decimal("1E+5")]
    values += ["é'\\", b"\0\xff\\", uuid.UUID(int=2**127), dt.date.min, dt.time.max, dt.datetime.max]
    values += [dt.datetime(2024, 7, 1, tzinfo=dt.timezone(dt.timedelta(hours=2))), dt.timedelta(-1, 5, 7)]
    values += [[1, None], [Decimal("1.5"), Decimal("-20.25")], [dt.date.max], [b"\0"]]
    with psycopg.connect(servers.ours, autocommit=True) as client:
        assert [outcome(client, f"select {placeholder}", value) for value in values] == [[(one,)] for one in values]


def test_types_that_postgresql_lacks(servers):
    schema = "ns timestamp_ns, fixed fixed[2], v variant, m map<string,decimal(38,1)>, grid list<list<long>>"
    record = {"ns": "1969-12-31T23:59:59.999999999", "fixed": "00ff", "v": {"a": [1, None]}, "point": {"x": 1.5}}
    record |= {"m": {"k": "1234567890123456789012345.6"}, "grid": [[1], []]}
    servers.meltrun.ingest([record], "--schema", schema, table="other.kinds")
    query = "select ns, ns::text, fixed, v, point, m::text, grid from other.kinds"
    expected = (dt.datetime(1969, 12, 31, 23, 59, 59, 999999), "1969-12-31 23:59:59.999999999", b"\0\xff")
    expected += ({"a": [1, None]}, {"x": 1.5}, '{"k":"1234567890123456789012345.6"}', [[1], []])
    with psycopg.connect(servers.ours) as client:
        assert [outcome(client, query, binary=binary) for binary in (False, True)] == [[expected]] * 2


@pytest.mark.parametrize(
    "command",
    [
        r"\dn shop",
        r"\dt shop.*",
        r"\dv shop.*",
        r"\di shop.*",
        r"\df shop.*",
        r"\d shop.order_lines",
        r"\d shop.edges",
        r"\d shop.paid",
        r"\d shop.order_lines_pkey",
        r"\copy shop.edges to stdout",
        r"\copy shop.edges to stdout csv header",
        r"""\copy shop.order_lines ("Note", line) to stdout (format csv, null 'N/A', force_quote *, delimiter ';')""",
        "select table_name, column_name, data_type, udt_name, is_nullable, numeric_precision, numeric_scale,"
        " datetime_precision from information_schema.columns where table_schema = 'shop' order by 1, ordinal_position",
        "select table_name, table_type from information_schema.tables where table_schema = 'shop' order by 1",
        "select table_name, column_name, ordinal_position from information_schema.table_constraints"
        " join information_schema.key_column_usage using (table_schema, table_name, constraint_name)"
        " where constraint_type = 'PRIMARY KEY' and table_schema = 'shop' order by 1, 3",
        "select typname from pg_type t join pg_proc p on p.oid = t.typreceive"
        " where proname = 'array_recv' and typelem = 'uuid'::regtype",
        "set session authorization default; reset all; close all; unlisten *; select pg_advisory_unlock_all()",
        "select attrelid::regclass, attname, atttypid::regtype from pg_attribute"
        " where attrelid = 'shop.paid'::regclass and attnum > 0 order by attnum",
    ],
    ids=lambda command: command[:60],
)
def test_psql_prints_the_same(servers, command):
    printed = same(servers, lambda url: psql(url, command).partition("Publications:")[0])
    assert "ERROR" not in printed


def test_psql_browses_without_a_schema(servers):
    listed = psql(servers.ours, r"\dt", r"\d paid", r"\d+ paid", r"\d+ edges", r"\dt+", r"\l", r"\du", r"\dx", r"\dn+")
    assert "ERROR" not in listed
    assert all(text in listed for text in ("shop|order_lines|table", "where amount > 0", "lake|tester|UTF8"))


def test_a_name_without_a_schema_follows_the_search_path(servers):
    for space in ("east", "west"):
        servers.meltrun.ingest([{"side": space}], table=f"{space}.twin")
    with connect(servers.site) as client:
        assert outcome(client, "select count(*) from order_lines") == [(3,)]
        assert outcome(client, "select * from twin") == "42P01"
        client.execute("set search_path = missing, west, east")
        assert outcome(client, "select *, current_schema from twin") == [("west", "west")]
        assert outcome(client, "select count(*) from order_lines") == "42P01"


@pytest.mark.parametrize("query", [EDGES, "select 1 where false"])
def test_binary_copy(servers, query):
    def ask(url):
        with psycopg.connect(url) as client, client.cursor().copy(f"copy ({query}) to stdout (format binary)") as copy:
            return [bytes(piece) for piece in copy]

    assert same(servers, ask)[0].startswith(b"PGCOPY")


def test_pgjdbc(servers):
    def ask(url):
        parts = urlsplit(url)
        address = f"{parts.hostname}:{parts.port}{parts.path}?user={parts.username}&password={parts.password}"
        (driver,) = Path(os.environ["MELTRUN_JARS"]).glob("postgresql-*.jar")
        command = ["java", "-XX:TieredStopAtLevel=1", "-Duser.timezone=Asia/Kolkata", "-cp", driver]
        command += [Path(__file__).with_name("JdbcProbe.java"), f"jdbc:postgresql://{address}"]
        result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S)
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines()

    assert "key [line, 2, order_lines_pkey]" in same(servers, ask)


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_sqlalchemy_reflects_and_pandas_reads(servers, driver):
    def ask(url):
        engine = sqlalchemy.create_engine(
            url.replace("postgresql", f"postgresql+{driver}", 1), poolclass=sqlalchemy.NullPool
        )
        inspector, metadata = sqlalchemy.inspect(engine), sqlalchemy.MetaData()
        metadata.reflect(engine, schema="shop", views=True)
        return {
            "has_schema": "shop" in inspector.get_schema_names(),
            "tables": sorted(inspector.get_table_names("shop")),
            "views": inspector.get_view_names("shop"),
            "definition": "order_lines" in inspector.get_view_definition("paid", "shop"),
            "key": inspector.get_pk_constraint("order_lines", "shop"),
            "exists": [inspector.has_table(name, "shop") for name in ("edges", "nothing")],
            "ddl": {
                name: str(sqlalchemy.schema.CreateTable(one).compile(engine)) for name, one in metadata.tables.items()
            },
            "table": pandas.read_sql_table("order_lines", engine, schema="shop").to_json(),
            "query": repr(pandas.read_sql(EDGES, engine).drop(columns="bin").to_dict()),
        }

    assert same(servers, ask)["key"]["constrained_columns"] == ["order_id", "line"]


def test_psycopg2_writes_its_parameters_into_the_query(servers):
    def ask(url):
        query = "select id from shop.edges where bin = %s or s = %s or id = any(%s) or (d = %s and day = %s) order by 1"
        with psycopg2.connect(url).cursor() as cursor:
            cursor.execute(query, [b"\0\xff\\", "no\\'", [6], 0.1, dt.date(2024, 2, 29)])
            return cursor.fetchall()

    assert same(servers, ask) == [(2,), (3,), (6,)]


def test_adbc(servers):
    def ask(url):
        with adbc.connect(url) as connection, connection.cursor() as cursor:
            cursor.execute(EDGES)
            edges = cursor.fetch_arrow_table()
            cursor.execute("select line from shop.order_lines where order_id = $1 order by 1", [7])
            lines = cursor.fetchall()
            objects = connection.adbc_get_objects(db_schema_filter="shop", table_name_filter="order_lines").read_all()
            (table,) = (
                table
                for database in objects["catalog_db_schemas"].to_pylist()
                for schema in database or []
                for table in schema["db_schema_tables"]
            )
            columns = [column["column_name"] for column in table["table_columns"]]
            keys = [
                set(one["constraint_column_names"])
                for one in table["table_constraints"]
                if "KEY" in one["constraint_type"]
            ]
            schema = connection.adbc_get_table_schema("order_lines", db_schema_filter="shop")
            return edges.schema, repr(edges.to_pylist()), lines, columns, keys, schema

    assert same(servers, ask)[2] == [(1,), (2,)]


def test_asyncpg(servers):
    async def ask(url):
        connection = await asyncpg.connect(url, timeout=TIMEOUT_S)
        rows = await connection.fetch("select * from shop.edges where id < $1 and s <> $2 order by id", 4, "x")
        rows += await connection.fetch(
            "select id from shop.edges where id = any($1::int[]) and n = $2", [3], Decimal("12.5")
        )
        await connection.close()
        return [dict(row) for row in rows]

    assert len(same(servers, lambda url: asyncio.run(ask(url)))) == 4

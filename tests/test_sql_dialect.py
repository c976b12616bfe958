"""The SQL port answers queries as a real PostgreSQL does."""

import random
from decimal import Decimal
from pathlib import Path

import psycopg
import pytest

from clients import connect
from databases import Database
from harness import Meltrun

ORDERS = """
    CREATE SCHEMA shop;
    CREATE TABLE shop.orders (id int PRIMARY KEY, n int, big bigint, amount numeric(10, 2), ratio float8, name text,
        paid bool, day date, at timestamp, tags text[], doc jsonb);
    INSERT INTO shop.orders VALUES
        (1, 7, 7, 10.50, 2.5, 'bob', true, '2024-01-15', '2024-01-15 10:30:05.25', '{a,b}', '{"k": "x", "v": 7}'),
        (2, -3, 10, 0.25, 0.15, 'Ann', false, '2024-02-29', '2024-02-29 23:00', '{}', '{"k": 1}'),
        (3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
        (4, 5, 4, 99.99, -1, 'bob', false, '2024-03-03', '2024-03-03', '{c}', '[]')"""
ONE = (["one"], [[1]])
LINES = Path(__file__).with_name("dialect.sql").read_text().splitlines()
QUERIES = [
    line if line.startswith(("select", "with", "values")) else f"select {line}"
    for line in LINES
    if line and not line.startswith("--")
]


@pytest.fixture(scope="module")
def servers(tmp_path_factory, postgres):
    """Connections to meltrun and to the PostgreSQL that it has mirrored."""
    meltrun = Meltrun(tmp_path_factory.mktemp("dialect"))
    database = Database(meltrun, postgres.new_database())
    database.run(ORDERS)
    database.mirror()
    database.drop_slots()
    with meltrun.serving() as site, connect(site) as ours, psycopg.connect(database.url, autocommit=True) as theirs:
        theirs.execute("SET TimeZone = 'UTC'")
        yield ours, theirs


def comparable(value):
    """Numbers are compared to 13 digits and whatever their type, as some numerics are doubles in meltrun."""
    if isinstance(value, list | tuple):
        return [comparable(item) for item in value]
    if isinstance(value, bool):
        return {"bool": value}
    return float(f"{value:.13g}") if isinstance(value, float | Decimal) and value % 1 else value


def answer(connection, query):
    """The columns' names and the rows, or the error's SQLSTATE."""
    try:
        cursor = connection.execute(query)
    except psycopg.Error as error:
        return error.sqlstate
    return [column.name for column in cursor.description], comparable(cursor.fetchall())


def differences(servers, queries):
    answers = {query: [answer(server, query) for server in servers] for query in queries}
    return {query: (ours, theirs) for query, (ours, theirs) in answers.items() if ours != theirs}


def test_queries_are_answered_as_by_postgresql(servers):
    assert differences(servers, QUERIES) == {}


@pytest.mark.parametrize(
    "expression",
    [
        "'a' like any (array['a'])",
        "'{}'::jsonb || '{}'",
        "to_char(now(), 'DDth')",
        "to_char(1, 'RN')",
        "format('%5s', 1)",
    ],
)
def test_what_would_be_answered_otherwise_is_refused(servers, expression):
    assert answer(servers[0], f"select {expression}") == "0A000"


@pytest.mark.parametrize("expression", ["n + $1", "$1 * n", "big / $1", "n % $1", "ratio - $1", "at + $1", "at - $1"])
def test_a_parameter_takes_its_type_from_the_other_operand(servers, expression):
    def types(server):
        server.pgconn.prepare(b"", f"select {expression} from shop.orders".encode())
        description = server.pgconn.describe_prepared(b"")
        return description.param_type(0), description.ftype(0)

    assert types(servers[0]) == types(servers[1])


def arithmetic(chance, depth):
    if depth == 0:
        return chance.choice(["n", "id", "big", "0", "2", "(-7)", "1000", "3::int2", "5::int8", "length(name)"])
    forms = ["({} + {})", "({} - {})", "({} * {})", "({} / {})", "({} / {})", "({} % {})", "abs({})", "nullif({}, {})"]
    forms += ["greatest({}, {})", "({} * 0.5)::int", "round({} / 4.0)::int", "floor({} / 2)::int"]
    return chance.choice(forms).format(*(arithmetic(chance, chance.randrange(depth)) for _ in range(2)))


def test_random_arithmetic_agrees(servers):
    chance = random.Random(1)
    queries = [f"select {arithmetic(chance, 4)} from shop.orders where id = {chance.choice('124')}" for _ in range(300)]
    assert differences(servers, queries) == {}


@pytest.mark.parametrize(
    "condition",
    [
        "n = '7'::int",
        "n = 15 / 2",
        "n = any('{7}')",
        "name = 'bob'::text",
        "name like 'bo%'",
        "amount > 1.5::numeric",
        "amount > '1.5'",
        "day >= to_date('2024-02-01', 'YYYY-MM-DD')",
        "at >= '2024-02-01T00:00:00Z'",
        "at >= date_trunc('month', timestamp '2024-02-02') - interval '1 day'",
    ],
)
def test_a_comparison_with_a_constant_reaches_the_scan(servers, condition):
    plan = "\n".join(line for (line,) in servers[0].execute(f"explain select id from shop.orders where {condition}"))
    assert "Filters:" in plan, plan


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ("({} / 1)", ONE),
        ("round({} * 1.0, 1)", ONE),
        ("({})::text::int", ONE),
        ("length(substr(({})::text, 1, 1))", ONE),
        ("(select sum({}))", "54001"),
    ],
)
def test_deep_nesting_takes_no_exponential_time(servers, form, expected):
    expression = "1"
    for _ in range(25):
        expression = form.format(expression)
    assert answer(servers[0], f"select {expression} as one") == expected

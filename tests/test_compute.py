"""--compute, --where with any SQL, and --metadata-columns, on files and Kafka."""

import random

import pytest

from changes import create, delete, event, update
from harness import TABLE, unordered
from peers import duckdb_connection, rows_of

PLACEHOLDER = "__debezium_unavailable_value"


def refusal(meltrun, records, *options, status=2):
    return meltrun.fail("ingest", meltrun.write(records), "--table", TABLE, *options, status=status)


@pytest.mark.parametrize(
    ("expression", "condition"),
    [
        ("n * 2 + length(s)", "n % 3 = 0 OR s IS NULL"),
        ("upper(s) || '-' || o.x", "o.x > n"),
        ("CASE WHEN n > 50 THEN 'high' ELSE s END", "regexp_matches(s, 'a.*b')"),
        ("list_transform(l, lambda x: x + n)", "len(l) > 1"),
        ("{'a': n, 'b': [s]}", "n > 2.5"),
        ("CAST(n / 8 AS DECIMAL(9, 3))", "s LIKE '%b'"),
        ("DATE '2024-02-28' + CAST(n AS INT)", "coalesce(s, '') <> 'ab'"),
        ("j ->> 'k'", "(j -> 'k') IS NOT NULL"),
    ],
)
def test_expressions_give_what_duckdb_gives(meltrun, expression, condition):
    dice = random.Random(expression)
    rows = [
        {
            "n": dice.randrange(100),
            "s": dice.choice(["ab", "acb", "é", "", None]) if i else "x",
            "o": {"x": dice.randrange(100)},
            "l": [dice.randrange(9) for _ in range(dice.randrange(i == 0, 4))],
            "j": dice.choice(['{"k": "v"}', "{}"]),
        }
        for i in range(5000)
    ]
    report = meltrun.ingest(rows, f"--compute=c={expression}", "--where", condition, "--select=n")
    query = f"SELECT n, {expression} AS c FROM '{meltrun.folder / TABLE}.jsonl' WHERE {condition}"
    expected = rows_of(duckdb_connection().sql(query).to_arrow_table())
    assert meltrun.rows() == expected
    assert 0 < report["filtered"] == len(rows) - len(expected)


def test_a_filter_sees_computed_columns_and_guards_the_others(meltrun):
    rows = [{"cents": 250, "code": "7"}, {"cents": 50, "code": "8"}, {"cents": 900, "code": "none"}]
    computed = ["--compute=number=CAST(code AS INT)", "--compute=euros=cents / 100"]
    meltrun.ingest(rows, *computed[::-1], "--where=euros > 1 AND code <> 'none'")
    assert meltrun.rows() == [{"cents": 250, "code": "7", "euros": 2.5, "number": 7}]


def test_a_replaced_column_keeps_its_input_type_across_runs(meltrun):
    options = ['--compute=at=make_timestamp("at")', "--compute=n=n + 1"]
    for n in range(3):
        meltrun.ingest([{"at": n * 1_000_000, "n": n}], *options)
    assert meltrun.types() == {"at": "timestamp", "n": "long"}
    assert [(row["at"][17:19], row["n"]) for row in meltrun.rows()] == [("00", 1), ("01", 2), ("02", 3)]


def test_a_column_that_has_had_only_nulls_takes_any_type(meltrun):
    meltrun.ingest([{"id": 1, "x": None}], "--compute=y=x * 2")
    meltrun.ingest([{"id": 2, "x": 1}, {"id": 3, "x": 1.25}], "--compute=y=x * 2")
    assert {row["id"]: row["y"] for row in meltrun.rows()} == {1: None, 2: 2, 3: 2.5}


@pytest.mark.parametrize("deletes", ["position", "equality"])
def test_a_computed_key_upserts_and_deletes_and_a_computed_column_partitions(meltrun, spark, deletes):
    options = ["--compute=k=lower(email)", "--compute=domain=split_part(k, '@', 2)", f"--deletes={deletes}"]
    first = [create(email="A@x.example", n=1), create(email="b@y.example", n=2), create(email="c@y.example", n=3)]
    meltrun.ingest(first, *options, "--key=k", "--partition-by=domain")
    meltrun.ingest([update(email="a@X.example", n=4), delete(email="B@y.example")], *options)
    assert [(row["k"], row["n"]) for row in meltrun.rows()] == [("a@x.example", 4), ("c@y.example", 3)]
    assert spark.rows(meltrun) == meltrun.rows()


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--compute=c=random()", "another result"),
        ("--compute=c=now()", "another result"),
        ("--compute=c=current_date", "another result"),
        ("--compute=c=age(TIMESTAMP '2020-01-01')", "another result"),
        ("--where=n > 0 AND uuid() IS NULL", "another result"),
        ("--compute=c=(SELECT 1)", "no subquery"),
        ("--compute=c=sum(n)", "aggregate"),
        ("--compute=c=m + 1", "names a column m"),
        ("--compute=c=nosuch(n)", "nosuch"),
        ("--compute=c=n +", "syntax error"),
        ("--compute=c=1), (2", "not one expression"),
        ("--compute=c", "NAME=EXPRESSION"),
        ("--where=n + 1", "not true or false"),
        ("--metadata-columns=_source_tim", "Did you mean _source_time?"),
    ],
)
def test_bad_expressions_are_refused_before_any_row(meltrun, option, words):
    assert words in refusal(meltrun, [{"n": 1}], option, "--on-error=reject")
    assert meltrun.json("table", "list") == []


def test_a_row_whose_expression_fails_is_a_bad_record(meltrun):
    rows = [{"n": n, "s": "x" if n % 700 == 699 else str(n)} for n in range(20_000)]
    message = refusal(meltrun, rows, "--compute=c=CAST(s AS INT)", status=1)
    assert "line 700: column c cannot be computed" in message
    assert meltrun.numbers() == list(range(699))
    meltrun.run("ingest", "events.jsonl", "--table", TABLE, "--compute=c=CAST(s AS INT)", "--on-error=reject")
    assert meltrun.numbers() == [n for n in range(20_000) if n % 700 != 699]
    assert len(meltrun.rows(table=f"{TABLE}_rejects")) == 28


def test_nothing_is_computed_from_a_placeholder(meltrun):
    options = ["--key=id", "--compute=size=length(body)", "--compute=number=CAST(body AS INT) + id"]
    meltrun.ingest([create(id=1, body="40", n=0), update(id=1, body=PLACEHOLDER, n=1)], *options)
    meltrun.ingest([update(id=1, body=PLACEHOLDER, n=2), create(id=2, body="7", n=3)], *options)
    assert [(row["n"], row["size"], row["number"]) for row in meltrun.rows()] == [(2, 2, 41), (3, 1, 9)]

    meltrun.write([update(id=1, body=PLACEHOLDER, n=4)], f"{TABLE}.jsonl", "a")
    message = meltrun.fail("ingest", f"{TABLE}.jsonl", "--table", TABLE, *options, "--compute=both_=body || n")
    assert "REPLICA IDENTITY FULL" in message


def of_shard(database, op, **row):
    source = {"connector": "mysql", "db": database, "table": "orders", "ts_ms": 1_700_000_000_123}
    return event(op, *((None, row) if op == "d" else (row, None))) | {"source": source}


def test_shards_merge_without_collisions(meltrun):
    options = ["--merge-sources", "--metadata-columns=_source_table,_source_time", "--key=id,_source_table"]
    meltrun.ingest([of_shard(name, "c", id=n, n=0) for name in ("s1", "s2") for n in (1, 2)], *options)
    meltrun.ingest([of_shard("s1", "u", id=1, n=1), of_shard("s2", "d", id=2)], *options)
    assert sorted((row["_source_table"], row["id"], row["n"]) for row in meltrun.rows()) == [
        ("s1.orders", 1, 1),
        ("s1.orders", 2, 0),
        ("s2.orders", 1, 0),
    ]
    assert {row["_source_time"][:23] for row in meltrun.rows()} == {"2023-11-14T22:13:20.123"}


def test_metadata_of_messages(meltrun, kafka):
    topic = kafka.topic_of([{"n": 0}, {"n": 1}])
    columns = "--metadata-columns=_source_time,_ingested_at,_source_position,_source_table"
    meltrun.run("ingest", kafka.url(topic), "--table", TABLE, columns, "--compute=day=CAST(_ingested_at AS DATE)")
    query = f"""SELECT n, _source_position AS place, _source_table AS topic,
        _source_time <= _ingested_at AND _ingested_at - _source_time < INTERVAL 5 MINUTE AS is_timely FROM {TABLE}"""
    assert unordered(meltrun.sql(query)) == [
        {"n": n, "place": f"{topic}:0:{n}", "topic": topic, "is_timely": True} for n in (0, 1)
    ]

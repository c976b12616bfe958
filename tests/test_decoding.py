"""What records become, and what is refused. Each case runs in one commit and in a commit for each record."""

import base64
import json
import random
from dataclasses import dataclass

import pytest

from changes import create, decimal_field, delete, event, field, unscaled, update, with_schema
from harness import TABLE, lines, unordered

KEY = ("--key", "id")
ID = field("id", "int32")
PLACEHOLDER = "__debezium_unavailable_value"
UUID = "f79c3e09-677c-4bbd-a479-3f349cb785e7"


def typed(column, value, number=1):
    return with_schema([ID, column], create(id=number, v=value))


def time_field(logical, kind="int64"):
    return field("v", kind, f"io.debezium.time.{logical}")


def keyed(key, value):
    return {"key": key, "value": value}


VARIABLE = field("v", "struct", "io.debezium.data.VariableScaleDecimal", fields=[])
LOGICAL_TYPES = [
    (decimal_field("v", 10, 2), "decimal(10, 2)", {unscaled(-1): "-0.01", unscaled(128): "1.28", 12.5: "12.50"}),
    (decimal_field("v", 65, 0), "decimal(38, 0)", {unscaled(10**38 - 1): "9" * 38}),
    (time_field("Date", "int32"), "date", {-719162: "0001-01-01", -1: "1969-12-31", 2932896: "9999-12-31"}),
    (time_field("Time", "int32"), "time", {86_399_999: "23:59:59.999000"}),
    (time_field("MicroTime"), "time", {1: "00:00:00.000001"}),
    (time_field("ZonedTime", "string"), "time", {"01:00:00+02:00": "23:00:00.000000"}),
    (
        time_field("Timestamp"),
        "timestamp",
        {-1: "1969-12-31T23:59:59.999000", 9223372036825200000: "9999-12-31T23:59:59.999999"},
    ),
    (
        time_field("MicroTimestamp"),
        "timestamp",
        {-9223372036832400000: "0001-01-01T00:00:00.000000", 1: "1970-01-01T00:00:00.000001"},
    ),
    (time_field("NanoTimestamp"), "timestamp_ns", {-1: "1969-12-31T23:59:59.999999999"}),
    (
        time_field("ZonedTimestamp", "string"),
        "timestamptz",
        {
            "2024-03-01T00:30:00.5+01:00": "2024-02-29T23:30:00.500000+00:00",
            "infinity": "9999-12-31T23:59:59.999999+00:00",
            "0000-00-00 00:00:00": None,
        },
    ),
    (field("v", "string", "io.debezium.data.Uuid"), "uuid", {UUID.upper(): UUID}),
    (field("v", "bytes"), "binary", {"AP8=": "00ff", "": ""}),
    (field("v", "double"), "double", {"NaN": "NaN", "-Infinity": "-Infinity", 1: 1.0}),
]


@pytest.mark.parametrize(("column", "kind", "values"), LOGICAL_TYPES, ids=[case[1] for case in LOGICAL_TYPES])
def test_logical_types(meltrun, column, kind, values):
    meltrun.ingest([typed(column, value, n) for n, value in enumerate(values)], *KEY)
    assert meltrun.types() == {"id": "int", "v": kind}
    assert meltrun.rows() == [{"id": n, "v": value} for n, value in enumerate(values.values())]


@dataclass
class Case:
    records: list
    rows: list
    options: tuple = KEY
    types: dict | None = None
    error: str = ""  # The last record is bad, and the message has these parts, split by |.


def column(*values):
    return [{"v": value} for value in values]


GOOD = {
    "a changed key": Case([create(id=1), event("u", {"id": 2}, before={"id": 1})], [{"id": 2}]),
    "an unchanged large value": Case([create(id=1, v="a"), update(id=1, v=PLACEHOLDER)], [{"id": 1, "v": "a"}]),
    "an unchanged value of a changed key": Case(
        [create(id=1, v="a"), event("u", {"id": 2, "v": PLACEHOLDER}, before={"id": 1})], [{"id": 2, "v": "a"}]
    ),
    **{
        f"an unchanged {kind}": Case([create(id=1, v=None), update(id=1, v=value)], [{"id": 1, "v": None}])
        for kind, value in {
            "array of integers": list(PLACEHOLDER.encode()),
            "array of text": [PLACEHOLDER],
            "bytea": base64.b64encode(PLACEHOLDER.encode()).decode(),
            "hstore": json.dumps({PLACEHOLDER: PLACEHOLDER}),
        }.items()
    },
    "an old row without the key": Case(
        [create(id=1, v=1), event("u", {"id": 1, "v": 2}, {"v": 1})], [{"id": 1, "v": 2}]
    ),
    "deleted and made again": Case([create(id=1, v=1), delete(id=1), create(id=1, v=2)], [{"id": 1, "v": 2}]),
    "only a delete": Case([delete(id=1)], [], types={"id": "long"}),
    "a truncate in between": Case([event("t"), create(id=1), create(id=2), event("t"), create(id=3)], [{"id": 3}]),
    "a message": Case([create(id=1), event("m")], [{"id": 1}]),
    "a tombstone after its delete": Case([create(id=1), create(id=2), delete(id=1), None], [{"id": 2}]),
    "a tombstone alone": Case(
        [keyed({"id": 1}, create(id=1)), keyed({"id": 2}, create(id=2)), keyed({"id": 1}, None)],
        [{"id": 2}],
        ("--with-keys",),
    ),
    "a tombstone with a bare key": Case([keyed("a", {"id": "a"}), keyed("a", None)], [], ("--with-keys", *KEY)),
    "a key inside a string": Case([keyed(None, {"id": "a"}), keyed('{"id":"a"}', None)], [], ("--with-keys", *KEY)),
    "a delete without an old row": Case(
        [keyed({"id": 1}, create(id=1)), keyed({"id": 1}, event("d"))], [], ("--with-keys",)
    ),
    "a message key alone does not upsert": Case([keyed({"v": 1}, {"v": 1})] * 2, column(1, 1), ("--with-keys",)),
    "flattened events": Case(
        [{"id": 1, "__op": "c"}, {"id": 2, "__deleted": "false"}, {"id": 1, "__deleted": "true"}], [{"id": 2}]
    ),
    "appended events": Case(
        [create(id=1), delete(id=1)], [{"id": 1, "_op": "c"}, {"id": 1, "_op": "d"}], ("--write-mode", "append")
    ),
    "plain rows with a key": Case([{"id": 1, "v": 1}, {"v": 2, "id": 1}], [{"id": 1, "v": 2}]),
    "one key around a new column": Case(
        [create(id=1, v=1), update(id=1, v=2, w="x"), update(id=1, v=3, w="y")], [{"id": 1, "v": 3, "w": "y"}]
    ),
    "keys of several columns": Case(
        [{"a": "x", "b": "yz", "v": 1}, {"a": "xy", "b": "z", "v": 2}, {"a": "x", "b": "yz", "v": 3}],
        [{"a": "x", "b": "yz", "v": 3}, {"a": "xy", "b": "z", "v": 2}],
        ("--key", "a,b"),
    ),
    **{
        f"a {kind} key": Case(
            [{"id": key, "v": 1}, {"id": key, "v": 2}], [{"id": key, "v": 2}], (*KEY, "--schema", f"id {kind}")
        )
        for kind, key in {"date": "1969-12-31", "decimal(20,2)": "-1.50", "uuid": UUID, "boolean": False}.items()
    },
    "a key widened to long": Case(
        [
            with_schema([field("id", kind)], one)
            for kind, one in [("int32", create(id=-1)), ("int32", create(id=2)), ("int64", delete(id=-1))]
        ],
        [{"id": 2}],
        types={"id": "long"},
    ),
    "a wider decimal": Case(
        [typed(decimal_field("v", 3, 1), unscaled(15)), typed(decimal_field("v", 30, 1), unscaled(10**20), 2)],
        [{"id": 1, "v": "1.5"}, {"id": 2, "v": "10000000000000000000.0"}],
    ),
    "decimals of variable scale": Case(
        [
            typed(VARIABLE, {"scale": 3, "value": unscaled(-1234)}),
            typed(VARIABLE, {"scale": 0, "value": unscaled(7)}, 2),
        ],
        [{"id": 1, "v": "-1.234"}, {"id": 2, "v": "7.000"}],
    ),
    "a map with integer keys": Case(
        [typed(field("v", "map", keys={"type": "int32"}, values={"type": "string"}), [[1, "a"]])],
        [{"id": 1, "v": {"keys": [1], "values": ["a"]}}],
    ),
    "base64 decimals without a schema": Case(
        [create(id=1, v=unscaled(1999)), create(id=2, v="1234")],
        [{"id": 1, "v": "19.99"}, {"id": 2, "v": "-26588.24"}],
        (*KEY, "--schema", "v decimal(10,2)"),
    ),
    "a declared unit": Case(column(1500), column("1970-01-01T00:00:01.500000"), ("--schema", "v timestamp millis")),
    "anything as declared text": Case(
        column(1.50, {"a": [1]}, "007"), column("1.5", '{"a": [1]}', "007"), ("--schema", "v string")
    ),
    "null first": Case(column(None, None, 5), column(None, None, 5), (), {"v": "long"}),
    "always null": Case(column(None), column(None), (), {"v": "string"}),
    "an integer, then a fraction": Case(column(1, None, 2.5), column(1.0, None, 2.5), (), {"v": "double"}),
    "integers past a long": Case(column(1, 2**64 - 1), column("1", str(2**64 - 1)), (), {"v": "decimal(38, 0)"}),
    "empty lists first": Case(
        column([], [None], [1], [0.5]), column([], [None], [1.0], [0.5]), (), {"v": "list<double>"}
    ),
    "a struct that grows": Case(
        column({}, {"a": None}, {"a": 1}, {"a": 1.5, "b": True}),
        column(None, {"a": None, "b": None}, {"a": 1.0, "b": None}, {"a": 1.5, "b": True}),
        (),
    ),
    "a struct in a list that changes": Case(
        column([{"a": 1, "b": None}], [{"a": 2.5, "b": 2}]), column([{"a": 1.0, "b": None}], [{"a": 2.5, "b": 2}]), ()
    ),
    "a null struct before a member's first value": Case(
        column({"a": None}, None, {"a": 1}), column({"a": None}, None, {"a": 1}), ()
    ),
    "digits and dates stay text": Case(column("007", "2024-01-02"), column("007", "2024-01-02"), (), {"v": "string"}),
    "letter case": Case([{"v": 1}, {"V": 2}], column(1, 2), ()),
    "odd names": Case([{"a.b": 1, 'ü "x"': 2, "a": {"c": "s"}}] * 2, [{"a.b": 1, 'ü "x"': 2, "a": {"c": "s"}}] * 2, ()),
    "ignored columns": Case([{"v": 1}, {"v": 2, "w": 3}], column(1, 2), ("--schema-changes", "ignore")),
    "a byte-order mark and CRLF": Case(['\ufeff{"v": 1}\r', "", ' {"v": 2} \r'], column(1, 2), ()),
}

ONE = [{"id": 1, "v": 1}]
FIRST = create(id=1, v=1)
BAD = {
    "cut off": Case([FIRST, '{"before":null,"after":{"id":2,"v'], ONE, error="cut off|run the command again"),
    "cut off after the row": Case([FIRST, '{"after":{"id":2},"op":"c","source":{"a":1}'], ONE, error="cut off"),
    "two records on a line": Case([*ONE, '{"id":2}{"id":3}'], ONE, error="not valid JSON|one JSON object"),
    "not an object": Case([FIRST, "5"], ONE, error="not a JSON object"),
    "a leading zero": Case([*ONE, '{"id":2,"v":007}'], ONE, error="not valid JSON"),
    "a flattened event that lacks a colon": Case(
        [{**ONE[0], "__op": "c"}, '{"id":2,"v"2,"__op":"c"}'], ONE, error="not valid JSON"
    ),
    "no key": Case([FIRST, create(v=2)], ONE, error="key column id is missing|--key"),
    "a null key": Case([*ONE, {"id": None}], ONE, error="key column id is missing or null"),
    "a delete with no key": Case([FIRST, event("d")], ONE, error="matches no row|--with-keys"),
    "a tombstone with no key": Case([{**ONE[0], "__op": "c"}, None], ONE, error="tombstone has no key"),
    "no new row": Case([FIRST, event("u")], ONE, error="no new row"),
    "an unknown operation": Case([FIRST, event("x", {"id": 2})], ONE, error="not one of Debezium's operations"),
    "a row among events": Case([FIRST, {"id": 2}], ONE, error='no "op"'),
    "an event among rows": Case([*ONE, create(id=2)], ONE, error="change event of another kind"),
    "text for a number": Case(
        [FIRST, create(id=2, v="12")], ONE, error='v is of type long and cannot hold "12"|--schema "v string"'
    ),
    "a fraction for a declared long": Case(
        [FIRST, create(id=2, v=1.5)], ONE, (*KEY, "--schema", "v long"), error="hold 1.5"
    ),
    "a fraction for a key": Case([FIRST, create(id=1.5)], ONE, error="cannot be a key"),
    "a repeated member": Case([*ONE, '{"id":2,"v":1,"V":2}'], ONE, error="v appears twice"),
    "a fraction after a huge integer": Case(
        column(2**53 + 1, 0.5), column(2**53 + 1), (), error="cannot be read as double|decimal(38,9)"
    ),
    "a huge integer after a fraction": Case(column(0.5, 2**53 + 1), column(0.5), (), error="decimal(38,9)"),
    "too many decimal places": Case(
        column(1, 1.005), column("1.00"), ("--schema", "v decimal(5,2)"), error="cannot hold 1.005"
    ),
    "a word for a decimal": Case(
        [FIRST, create(id=2, v="oops")],
        [{"id": 1, "v": "1.00"}],
        (*KEY, "--schema", "v decimal(10,2)"),
        error='hold "oops"',
    ),
    "an unknown unit": Case(
        column(None, 1700000000), column(None), ("--schema", "v timestamp"), error="v timestamp millis"
    ),
    "an ambiguous date": Case(column(None, "01/02/2024"), column(None), ("--schema", "v date"), error="2024-03-01"),
    "a declared time past midnight": Case(
        column(None, 10**11), column(None), ("--schema", "v time micros"), error="no time of day"
    ),
    "another type in the schema": Case(
        [typed(field("v", "int64"), 1), typed(field("v", "string"), "x")],
        ONE,
        error="column v changes from long to string",
    ),
    "an unchanged value of no row": Case(
        [create(id=1, v="a"), update(id=2, v=PLACEHOLDER)], [{"id": 1, "v": "a"}], error="REPLICA IDENTITY FULL"
    ),
    "a reserved name": Case([*ONE, {"id": 2, "_row_id": 1}], ONE, error="_row_id is a name that Iceberg reserves"),
    "a name with two meanings": Case([*ONE, {"id": 2, "a.b": 1, "a": {"b": 2}}], ONE, error="a.b would name both"),
    "a repeated map key": Case(
        [{"v": {}}, '{"v":{"a":1,"a":2}}'], column({}), ("--schema", "v map<string,long>"), error="key a twice"
    ),
    "a column named like the operation": Case(
        [create(id=1), create(id=2, _OP="x")],
        [{"id": 1, "_op": "c"}],
        ("--write-mode", "append"),
        error="have a column _op",
    ),
    "a new column when told to stop": Case(
        [FIRST, create(id=2, w=1)], ONE, (*KEY, "--schema-changes", "stop"), error="no column w"
    ),
    "deep nesting": Case([*ONE, '{"id":2,"w":' + "[" * 9999 + "]" * 9999 + "}"], ONE, error="nested over 64"),
}
COMMITS = pytest.mark.parametrize("commits", [(), ("--commit-rows", 1)], ids=["one commit", "many commits"])


@COMMITS
@pytest.mark.parametrize("case", GOOD.values(), ids=GOOD)
def test_good_records(meltrun, case, commits):
    meltrun.ingest(case.records, *case.options, *commits)
    assert meltrun.rows() == unordered(case.rows)
    assert case.types in (None, meltrun.types())


@pytest.mark.parametrize("case", GOOD.values(), ids=GOOD)
def test_a_restart_after_each_record_changes_nothing(meltrun, case):
    for record in case.records:
        meltrun.ingest([record], *case.options)
    assert meltrun.rows() == unordered(case.rows)


@COMMITS
@pytest.mark.parametrize("case", BAD.values(), ids=BAD)
def test_a_bad_record_stops_after_committing_those_before(meltrun, case, commits):
    command = ["ingest", meltrun.write([*case.records, case.records[0]]), "--table", TABLE, *case.options, *commits]
    for _ in range(2):
        error = meltrun.fail(*command)
        assert f"events.jsonl line {len(case.records)}: " in error
        assert all(part in error for part in case.error.split("|")), error
        assert meltrun.rows() == unordered(case.rows)
    meltrun.write([*case.records[:-1], case.records[0]])
    assert meltrun.json(*command)["records"] == 1


def test_a_new_scale_for_base64_decimals_must_be_spelled_out(meltrun):
    meltrun.ingest([create(id=1, v=unscaled(258))], *KEY, "--schema", "v decimal(10,2) base64")
    meltrun.write([create(id=2, v=unscaled(258))])
    assert "base64(2)" in meltrun.fail("ingest", "events.jsonl", "--table", TABLE, "--schema", "v decimal(12,4) base64")
    meltrun.run("ingest", "events.jsonl", "--table", TABLE, "--schema", "v decimal(12,4) base64(2)")
    assert meltrun.rows("--columns", "v") == column("2.5800", "2.5800")


def test_a_key_given_later_is_remembered(meltrun):
    for options, value in [((), 1), (KEY, 2), ((), 3)]:
        meltrun.ingest([{"id": 1, "v": value}], *options)
    assert meltrun.rows() == [{"id": 1, "v": 3}]


def random_maker(rng, depth):
    """Makes values of one random shape, in which nulls, absent members, integers and fractions come in any order."""
    kind = rng.choice(["number", "text", "list", "struct"][: 4 if depth else 2])
    children = {name: random_maker(rng, depth - 1) for name in "ab"} if depth else {}
    makers = {
        "number": lambda: rng.choice([1, 2, 3, 0.5]),
        "text": lambda: "007",
        "list": lambda: [children["a"]() for _ in range(rng.randrange(3))],
        "struct": lambda: {name: children[name]() for name in rng.choice(["a", "b", "ba"])},
    }
    return lambda: makers[kind]() if rng.random() < 0.6 else None


def without_null_members(value):
    if isinstance(value, dict):
        return {name: without_null_members(member) for name, member in value.items() if member is not None}
    return [without_null_members(item) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("seed", range(20))
def test_random_nested_values_survive_inference(meltrun, seed):
    rng = random.Random(seed)
    makers = {name: random_maker(rng, depth=3) for name in "xyz"}
    records = [{"id": n, **{name: make() for name, make in makers.items()}} for n in range(15)]
    meltrun.ingest(records, "--commit-rows", rng.choice([1, 4, 100]))
    assert without_null_members(meltrun.sql(f"FROM {TABLE} ORDER BY id")) == without_null_members(records)


def test_a_bad_record_deep_in_a_large_file(meltrun):
    records = [{"n": n, "padding": "x" * 100} for n in range(100_000)]
    records[77_776]["n"] = "many"
    assert "line 77777: column n" in meltrun.fail("ingest", meltrun.write(records), "--table", TABLE)
    assert meltrun.sql(f"SELECT count(*) AS n, max(n) AS last FROM {TABLE}") == [{"n": 77_776, "last": 77_775}]
    meltrun.run("ingest", "events.jsonl", "--table", TABLE, "--schema", "n string")  # As the error suggests.
    assert meltrun.sql(f"SELECT count(DISTINCT n) AS n, min(n) AS low FROM {TABLE}") == [{"n": 100_000, "low": "0"}]


def test_order_is_kept_across_threads_and_schema_changes(meltrun):
    records = [{"id": n % 50, "n": n, f"c{n // 20_000}": n, "padding": "x" * 100} for n in range(120_000)]
    meltrun.ingest(records, *KEY, "--threads", 8)
    assert meltrun.rows("--columns", "id,n,c5") == unordered(
        {k: r[k] for k in ("id", "n", "c5")} for r in records[-50:]
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"id": 1, "v": "é"}'.encode("latin-1"), "not valid UTF-8"),
        (b'{"id": 1, "v": -Infinity}', "bare NaN or Infinity"),
        (b"id,v\n1,2", "one JSON object"),
        (lines([{"key": None, "value": FIRST}]).encode(), "--with-keys"),
        (lines([{"identifier": 1, "v": 1}]).encode(), "no column id"),
        (b'{"id": "' + b"x" * 2**26 + b'"}', "longer than 64.0 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_kinds_of_file_are_named_and_make_no_table(meltrun, content, message):
    (meltrun.folder / "input").write_bytes(content)
    assert message in meltrun.fail("ingest", "input", "--table", TABLE, *KEY)
    assert meltrun.json("table", "list") == []

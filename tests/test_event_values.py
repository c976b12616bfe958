"""Values that real sources send and that Iceberg has no plain type for."""

import base64
import hashlib
import json
import random
import uuid
from decimal import Decimal

import pytest

from changes import create, decimal_field, event, field, unscaled, update, with_schema
from harness import TABLE

KEY = ("--key", "id")
ID = field("id", "int32")
COMMITS = pytest.mark.parametrize("commits", [(), ("--commit-rows", 1)], ids=["one commit", "many commits"])


def time_type(name, kind="int64"):
    return {"type": kind, "optional": True, "name": f"io.debezium.time.{name}"}


def typed(kind, values, connector="postgresql"):
    source = {"source": {"connector": connector}}
    return [with_schema([ID, kind | {"field": "v"}], create(id=n, v=v) | source) for n, v in enumerate(values)]


def column(meltrun):
    return [row["v"] for row in meltrun.sql(f"SELECT v::VARCHAR AS v FROM {TABLE} ORDER BY id")]


def stored(meltrun):
    return [row["v"] for row in sorted(meltrun.rows(), key=lambda row: row["id"])]


@pytest.mark.parametrize("placeholder", [None, "UNCHANGED", "hex:00ff41"])
def test_a_placeholder_of_any_type_keeps_the_value(meltrun, placeholder):
    text = placeholder or "__debezium_unavailable_value"
    raw = bytes.fromhex(text[4:]) if text.startswith("hex:") else text.encode()
    codes, text = [byte - 256 * (byte > 127) for byte in raw], raw.decode(errors="replace")
    as_uuid, as_base64 = str(uuid.UUID(bytes=hashlib.md5(raw).digest(), version=3)), base64.b64encode(raw).decode()
    items = [
        (time_type("Date", "int32"), 19723, codes),
        (time_type("MicroTimestamp"), 5, codes),
        (time_type("Time", "int32"), 5, codes),
        ({"type": "int16"}, 5, codes),
        ({"type": "float"}, 0.5, [float(code) for code in codes]),
        ({"type": "boolean"}, True, codes),
        ({"type": "string"}, "a", [text]),
        ({"type": "bytes"}, "AP8=", [as_base64]),
        ({"type": "string", "name": "io.debezium.data.Uuid"}, str(uuid.UUID(int=1)), [as_uuid]),
    ]
    fields = [ID, field("t", "string"), *(field(f"c{n}", "array", items=one[0]) for n, one in enumerate(items))]
    options = [*KEY, *(["--unavailable-value", placeholder] if placeholder else [])]
    meltrun.ingest(
        [with_schema(fields, create(id=1, t="a", **{f"c{n}": [one[1]] for n, one in enumerate(items)}))], *KEY
    )
    before = meltrun.rows()
    unchanged = update(id=1, t=text, **{f"c{n}": one[2] for n, one in enumerate(items)})
    meltrun.ingest([with_schema(fields, unchanged)], *options)
    assert meltrun.rows() == before
    assert before[0]["c0"] == ["2024-01-01"]


def test_an_array_that_only_starts_like_the_placeholder_is_a_value(meltrun):
    codes = list(b"__debezium_unavailable_value")
    arrays = [codes[:-1], [*codes, 1], [*codes[:-1], 1010]]
    meltrun.ingest([create(id=n, v=array) for n, array in enumerate(arrays)], *KEY)
    assert stored(meltrun) == arrays


LAST, FIRST = "9999-12-31T23:59:59.999999", "0001-01-01T00:00:00.000000"
INFINITIES = [
    (time_type("Date", "int32"), [2146033979, -2147472692], [-2147472691]),
    (time_type("IsoDate", "string"), ["+5877611-06-21Z", "-5877611-06-21Z"], ["-5877611-06-22Z"]),
    (time_type("MicroTimestamp"), [2**63 - 1], [-(2**63)]),
    (time_type("Timestamp"), [2**63 - 1, 9223372036825200], [-9223372036832400]),
    (
        time_type("IsoTimestamp", "string"),
        ["+292278994-08-16T23:00:00Z", "+294247-01-10T04:00:25.2Z"],
        ["-292275055-05-16T23:00:00Z", "-290308-12-21T19:59:27.6Z"],
    ),
]


@pytest.mark.parametrize(("kind", "positive", "negative"), INFINITIES, ids=[one[0]["name"] for one in INFINITIES])
def test_infinities_become_the_ends_of_the_calendar(meltrun, kind, positive, negative):
    meltrun.ingest(typed(kind, positive + negative), *KEY)
    length = 10 if "Date" in kind["name"] else None
    assert stored(meltrun) == [LAST[:length]] * len(positive) + [FIRST[:length]] * len(negative)


VARIABLE = {"type": "struct", "name": "io.debezium.data.VariableScaleDecimal", "fields": []}


def variable(text):
    scale = -Decimal(text).as_tuple().exponent
    return {"scale": scale, "value": unscaled(int(text.replace(".", "")))}


@COMMITS
def test_a_decimal_s_scale_follows_its_values(meltrun, commits):
    numbers = ["200", "99.990", "0.33333333333333333333", "-5"]
    meltrun.ingest(typed(VARIABLE, map(variable, numbers)), *KEY, "--schema-changes", "stop", *commits)
    assert meltrun.types()["v"] == "decimal(38, 20)"
    assert list(map(Decimal, stored(meltrun))) == list(map(Decimal, numbers))


@COMMITS
def test_a_decimal_that_no_scale_holds_stops(meltrun, commits):
    name = meltrun.write(typed(VARIABLE, map(variable, ["1" * 30, "0." + "1" * 20])))
    error = meltrun.fail("ingest", name, "--table", TABLE, *KEY, *commits)
    assert "line 2" in error
    assert "column v" in error
    assert stored(meltrun) == ["1" * 30]


@COMMITS
def test_a_declared_scale_stays_until_a_value_needs_its_room(meltrun, commits):
    meltrun.ingest(typed(decimal_field("v", 40, 3), [unscaled(1500)]), *KEY)
    assert stored(meltrun) == ["1.500"]
    meltrun.ingest(typed(decimal_field("v", 40, 3), map(unscaled, [1500, 10**39, 100])), *KEY, *commits)
    assert stored(meltrun) == ["1.5", f"{10**36}.0", "0.1"]


def test_a_decimal_of_over_38_digits_follows_the_same_rule(meltrun):
    meltrun.ingest(typed(decimal_field("v", 65, 30), [unscaled(n * 10**28) for n in (9999, 10**14)]), *KEY)
    assert stored(meltrun) == ["99.99", "1000000000000.00"]


@pytest.mark.parametrize("seed", range(5))
def test_random_decimals_are_kept_exactly_also_as_keys(meltrun, seed):
    rng = random.Random(seed)
    numbers = [f"{Decimal(rng.randrange(-30, 30)).scaleb(-rng.randrange(n // 4 + 1)):f}" for n in range(30)]
    deletes = rng.choice(["position", "equality"])
    meltrun.ingest(typed(VARIABLE, map(variable, numbers)), "--key", "v", "--commit-rows", 3, "--deletes", deletes)
    assert {(Decimal(row["v"]), row["id"]) for row in meltrun.rows()} == {
        *{Decimal(number): n for n, number in enumerate(numbers)}.items()
    }


HOUR = 3_600_000_000


def test_postgresql_s_end_of_the_day(meltrun):
    meltrun.ingest(typed(time_type("MicroTime"), [24 * HOUR]), *KEY)
    assert stored(meltrun) == ["23:59:59.999999"]


@COMMITS
def test_mysql_s_durations_make_a_column_text(meltrun, commits):
    records = typed(time_type("MicroTime"), [HOUR, 24 * HOUR, 25 * HOUR, -HOUR - 1, 0], "mysql")
    meltrun.ingest(records[:-1], *KEY, *commits)
    meltrun.ingest(records[-1:])
    times = ["01:00:00.000000", "24:00:00.000000", "25:00:00.000000", "-01:00:00.000001", "00:00:00.000000"]
    assert stored(meltrun) == times


def canal(number, kind, value):
    types, rows = {"id": "int", "v": kind}, [{"id": str(number), "v": value}]
    return {"database": "d", "table": "t", "type": "INSERT", "isDdl": False, "data": rows, "mysqlType": types}


@COMMITS
def test_canal_s_durations(meltrun, commits):
    meltrun.ingest([canal(n, "time", v) for n, v in enumerate(["01:00:00", "-838:59:59", "02:00:00"])], *KEY, *commits)
    assert stored(meltrun) == ["01:00:00.000000", "-838:59:59.000000", "02:00:00.000000"]


@COMMITS
def test_canal_s_unsigned_integers_widen(meltrun, commits):
    meltrun.ingest(
        [canal(1, "int unsigned", "4294967295"), canal(2, "bigint unsigned", str(2**64 - 1))], *KEY, *commits
    )
    assert stored(meltrun) == ["4294967295", str(2**64 - 1)]


@pytest.mark.parametrize(
    ("kind", "sent", "kept"),
    [
        (time_type("NanoTime"), 1_234_567_800, "00:00:01.234567"),
        (time_type("ZonedTimestamp", "string"), "9999-12-31T23:59:59.9999999Z", LAST + "+00:00"),
    ],
)
def test_sql_server_s_seventh_digit(meltrun, kind, sent, kept):
    meltrun.ingest(typed(kind, [sent], "sqlserver"), *KEY)
    assert stored(meltrun) == [kept]


def mongo(operation, key, document=None):
    change = event(operation, document and json.dumps({"_id": key} | document)) | {"source": {"connector": "mongodb"}}
    return {"key": {"id": json.dumps(key)}, "value": change}


@COMMITS
@pytest.mark.parametrize("make_key", [lambda n: {"$oid": f"{n:024x}"}, str, int], ids=["ObjectId", "text", "number"])
def test_mongodb_s_documents(meltrun, make_key, commits):
    document = {
        "n": {"$numberLong": "5"},
        "at": {"$date": 1500},
        "price": {"$numberDecimal": "1.25"},
        "blob": {"$binary": "AP8=", "$type": "00"},
        "tags": [{"by": {"$oid": "ab"}}],
    }
    one, two, three, four = map(make_key, range(1, 5))
    records = [mongo("c", key, document) for key in (one, two, three, four)]
    records += [mongo("u", one, document | {"n": 6, "at": {"$date": "1970-01-01T00:00:02Z"}}), mongo("d", two)]
    records += [mongo("u", three), mongo("d", three)]  # The document was gone when Debezium looked it up.
    meltrun.ingest(records, "--with-keys", *commits)
    meltrun.ingest([mongo("d", four) | {"value": None}], "--with-keys")
    key = one["$oid"] if isinstance(one, dict) else one
    at = "1970-01-01T00:00:02.000000+00:00"
    assert meltrun.rows() == [{"_id": key, "n": 6, "at": at, "price": "1.25", "blob": "00ff", "tags": [{"by": "ab"}]}]


def test_an_update_without_its_document_stops(meltrun):
    name = meltrun.write([mongo("c", 1, {"n": 1}), mongo("u", 1)])
    assert "line 2: this update has no document" in meltrun.fail("ingest", name, "--table", TABLE, "--with-keys")
    assert meltrun.rows() == [{"_id": 1, "n": 1}]


@pytest.mark.parametrize(
    ("text", "kind"),
    [("2024-03-01T12:00:00Z", "timestamptz"), ("2024-03-01 12:00:00", "timestamp"), ("2024-03-01", "date")],
)
@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_column_that_is_used_as_a_time_is_one(meltrun, text, kind, suffix):
    name = meltrun.write(["n,ts", f"1,{text}"] if suffix == "csv" else [{"n": 1, "ts": text}], f"a.{suffix}")
    meltrun.run("ingest", name, "--table", TABLE, "--partition-by", "day(ts)")
    assert meltrun.types() == {"n": "long", "ts": kind}
    assert meltrun.sql(f"SELECT day(ts) AS day FROM {TABLE}") == [{"day": 1}]


@COMMITS
@pytest.mark.parametrize("options", [(), ("--key", "v")], ids=["no key", "key"])
def test_codes_turn_a_column_of_numbers_into_text(meltrun, commits, options):
    name = meltrun.write(["id,v,x", "0,10115,1.25E+03", "1,01067,1", "2,80331,2e-01"], "a.csv")
    meltrun.run("ingest", name, "--table", TABLE, *commits, *options)
    assert stored(meltrun) == ["10115", "01067", "80331"]
    assert sorted(row["x"] for row in meltrun.rows()) == [0.2, 1.0, 1250.0]

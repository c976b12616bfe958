"""Avro and Protobuf as Confluent's serializers write them, and messages in the other formats."""

import datetime
import io
import json
import random
import subprocess
import sys
import uuid
from decimal import Decimal

import fastavro
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from changes import create, delete, update
from harness import TABLE, TIMEOUT_S, eventually, unordered
from peers import plain
from proxy import Reply
from servers import new_name


def record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": own, "type": kind} for own, kind in fields.items()]}


def framed(number, schema, value):
    out = io.BytesIO()
    fastavro.schemaless_writer(out, fastavro.parse_schema(schema), value)
    return b"\0" + number.to_bytes(4) + out.getvalue()


def avro(registry, schema, value):
    return framed(registry.add("any", {"schema": json.dumps(schema)})["id"], schema, value)


def ingest(kafka, topic, registry, *options):
    return ["ingest", kafka.url(topic), "--table", TABLE, "--schema-registry", registry.url, *options]


def logical(kind, name, **more):
    return {"type": kind, "logicalType": name, **more}


def moment(rng):
    return datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC) + datetime.timedelta(
        milliseconds=rng.randrange(-(10**13), 10**14)
    )


AVRO_COLUMNS = {
    "flag": ("boolean", "boolean", lambda rng: rng.random() < 0.5),
    "small": ("int", "int", lambda rng: rng.randrange(-(2**31), 2**31)),
    "large": (["null", "long"], "long", lambda rng: rng.choice([None, -(2**63), 2**63 - 1, 1])),
    "single": ("float", "float", lambda rng: rng.randrange(-99, 99) / 4),
    "real": (["double", "null"], "double", lambda rng: rng.choice([None, rng.random()])),
    "text": ("string", "string", lambda rng: rng.choice(["", "süß 🙂", "x" * 200])),
    "blob": ("bytes", "binary", lambda rng: rng.randbytes(rng.randrange(4))),
    "pair": ({"type": "fixed", "name": "Pair", "size": 2}, "fixed[2]", lambda rng: rng.randbytes(2)),
    "suit": ({"type": "enum", "name": "Suit", "symbols": ["A", "B"]}, "string", lambda rng: rng.choice("AB")),
    "price": (
        logical("bytes", "decimal", precision=9, scale=2),
        "decimal(9, 2)",
        lambda rng: Decimal(rng.randrange(-9999, 9999)).scaleb(-2),
    ),
    "day": (logical("int", "date"), "date", lambda rng: moment(rng).date()),
    "clock": (logical("int", "time-millis"), "time", lambda rng: moment(rng).time()),
    "at": (logical("long", "timestamp-millis"), "timestamptz", moment),
    "local": (logical("long", "local-timestamp-micros"), "timestamp", lambda rng: moment(rng).replace(tzinfo=None)),
    "tag": (logical("string", "uuid"), "uuid", lambda rng: uuid.UUID(int=rng.getrandbits(128))),
    "items": (
        {"type": "array", "items": ["null", record("Item", n="int", suit="Suit")]},
        "list<struct<n: int, suit: string>>",
        lambda rng: [rng.choice([None, {"n": 1, "suit": "B"}]) for _ in range(rng.randrange(3))],
    ),
    "counts": (
        {"type": "map", "values": "long"},
        "map<string, long>",
        lambda rng: {f"k{n}": n for n in range(rng.randrange(3))},
    ),
}


@pytest.mark.parametrize("in_header", [False, True])
def test_avro_of_every_type(meltrun, kafka, registry, in_header):
    rng, topic = random.Random(1), kafka.new_topic()
    schema = record("Row", **{name: kind for name, (kind, _, _) in AVRO_COLUMNS.items()})
    settings = {"schema.id.serializer": header_schema_id_serializer} if in_header else {}
    serialize = AvroSerializer(SchemaRegistryClient({"url": registry.url}), json.dumps(schema), conf=settings)
    rows = [{name: make(rng) for name, (_, _, make) in AVRO_COLUMNS.items()} for _ in range(200)]
    contexts = [SerializationContext(topic, MessageField.VALUE, []) for _ in rows]
    kafka.send(
        topic, [{"value": serialize(row, own), "headers": own.headers} for row, own in zip(rows, contexts, strict=True)]
    )
    registry.requests.clear()
    meltrun.run(*ingest(kafka, topic, registry))
    assert len(registry.requests) == 1
    assert meltrun.types() == {name: kind for name, (_, kind, _) in AVRO_COLUMNS.items()}
    assert meltrun.rows() == unordered(plain(rows))
    meltrun.run("table", "drop", TABLE)
    meltrun.run(*ingest(kafka, topic, registry, "--select", "small,counts"))
    assert meltrun.rows() == unordered({"small": row["small"], "counts": row["counts"]} for row in rows)


def envelope(**columns):
    source = record("Source", schema="string", table="string", ts_ms="long")
    return record(
        "Envelope", before=["null", record("Value", **columns)], after=["null", "Value"], source=source, op="string"
    )


def send_avro(kafka, registry, topic, schema, key, event, table="orders", time_ms=0):
    event = event | {"source": {"schema": "shop", "table": table, "ts_ms": time_ms}}
    key_schema = record("Key", **dict.fromkeys(key, "int"))
    kafka.send(topic, [{"key": avro(registry, key_schema, key), "value": avro(registry, schema, event)}])


@pytest.mark.parametrize(
    ("key", "table", "message"),
    [({"id": 1, "n": 2}, "orders", "key is now (id, n)"), ({"id": 1}, "archive", "--merge-sources")],
)
def test_events_in_avro_stop_at_another_key_or_table(meltrun, kafka, registry, key, table, message):
    topic, schema = kafka.new_topic(), envelope(id="int", n="int")
    send_avro(kafka, registry, topic, schema, {"id": 1}, create(id=1, n=1))
    send_avro(kafka, registry, topic, schema, key, create(id=1, n=2), table)
    for _ in range(2):
        assert message in meltrun.fail(*ingest(kafka, topic, registry))
        assert meltrun.numbers() == [1]


def test_a_column_in_avro_comes_back_with_a_default(meltrun, kafka, registry):
    topic, with_default = kafka.new_topic(), envelope(id="int", n="int")
    with_default["fields"][0]["type"][1]["fields"][1]["default"] = 11
    send_avro(kafka, registry, topic, envelope(id="int", n="int"), {"id": 1}, create(id=1, n=1), time_ms=1)
    send_avro(kafka, registry, topic, envelope(id="int"), {"id": 2}, create(id=2), time_ms=2)
    send_avro(kafka, registry, topic, with_default, {"id": 3}, create(id=3, n=3), time_ms=3)
    meltrun.run(*ingest(kafka, topic, registry))
    assert meltrun.numbers() == [3, 11, 11]


def test_a_placeholder_in_an_array_of_avro_keeps_the_old_one(meltrun, kafka, registry):
    days = {"type": "array", "items": {"type": "int", "connect.name": "io.debezium.time.Date"}}
    topic, schema = kafka.new_topic(), envelope(id="int", days=days)
    for event in (create(id=1, days=[19723]), update(id=1, days=list(b"__debezium_unavailable_value"))):
        send_avro(kafka, registry, topic, schema, {"id": 1}, event)
    meltrun.run(*ingest(kafka, topic, registry))
    assert meltrun.rows() == [{"id": 1, "days": ["2024-01-01"]}]


def test_debezium_in_avro_with_keys_and_a_changing_schema(meltrun, kafka, registry):
    def connect(kind, name):
        return {"type": kind, "connect.name": f"io.debezium.time.{name}"}

    exact = record("Exact", scale="int", value="bytes") | {"connect.name": "io.debezium.data.VariableScaleDecimal"}
    old = envelope(id="int", big=["null", "string"], at=["null", connect("long", "Timestamp")])
    new = envelope(
        id="long", big=["null", "string"], at=["null", connect("long", "MicroTimestamp")], sum=["null", exact]
    )
    events = [
        (old, create(id=1, big="kept", at=1000)),
        (old, create(id=2, big="b", at=None)),
        (old, create(id=3, big="c", at=None)),
        (new, update(id=1, big="__debezium_unavailable_value", at=-1, sum={"scale": 3, "value": b"\xff"})),
        (old, create(id=4, big=None, at=1000)),
        (new, delete(id=2)),
    ]
    topic, key = kafka.new_topic(), record("Key", id="int")
    for schema, one in events:
        one["source"] = {"schema": "shop", "table": "orders", "ts_ms": 1000 if schema is old else 2000}
    kafka.send(
        topic,
        [
            {"key": avro(registry, key, one["after"] or one["before"]), "value": avro(registry, schema, one)}
            for schema, one in events
        ],
    )
    meltrun.run(
        "ingest", kafka.url(topic), "--table", "{schema}.{table}", "--schema-registry", registry.url, "--name", "a"
    )
    kafka.send(topic, [{"key": avro(registry, "long", 3), "value": None}])
    meltrun.run(*ingest(kafka, topic, registry))
    assert meltrun.rows() == unordered(
        [
            {"id": 1, "big": "kept", "at": "1969-12-31T23:59:59.999999", "sum": "-0.001"},
            {"id": 4, "big": None, "at": "1970-01-01T00:00:01.000000", "sum": None},
        ]
    )


def test_avro_unions_references_and_json_schemas(meltrun, kafka, registry):
    point = record("geo.Point", x="int")
    registry.add("point", {"schema": json.dumps(point)})
    references = [{"name": "geo.Point", "subject": "point", "version": 1}]
    number = registry.add(
        "row", {"schema": json.dumps(record("Row", v=["null", "long", "geo.Point"])), "references": references}
    )["id"]
    values = [framed(number, record("Row", v=["null", "long", point]), {"v": value}) for value in (None, 5, {"x": 1})]
    values.append(
        b"\0" + registry.add("json", {"schema": "{}", "schemaType": "JSON"})["id"].to_bytes(4) + b'{"v": {"long": 6}}'
    )
    meltrun.run(*ingest(kafka, kafka.topic_of(values), registry))
    expected = [None, {"long": 5, "Point": None}, {"long": None, "Point": {"x": 1}}, {"long": 6, "Point": None}]
    assert meltrun.rows() == unordered({"v": value} for value in expected)


NUMBER = record("Row", n="long")


def test_a_row_with_the_names_of_an_envelope_is_a_row(meltrun, kafka, registry):
    row = {"op": "add", "before": 1, "after": 2}
    topic = kafka.topic_of([avro(registry, record("Row", op="string", before="int", after="int"), row)])
    meltrun.run(*ingest(kafka, topic, registry))
    assert meltrun.rows() == [row]


def test_a_registry_that_is_down_rejects_nothing(meltrun, kafka, registry):
    good = avro(registry, NUMBER, {"n": 1})
    topic = kafka.topic_of([good, good + b"\0", good[:-1], framed(77, NUMBER, {"n": 2})])
    command = ingest(
        kafka, topic, registry, "--on-error", "reject", "--name", topic, "--schema-registry-property", "max.retries=0"
    )
    registry.answer = lambda request: (
        registry.serve(request) if request.headers["Authorization"] == "Basic bWU6cHc=" else Reply(401)
    )
    assert "status 401" in meltrun.fail(*command)
    guarded, registry.answer = registry.answer, lambda request: Reply(503)
    service = meltrun.serve(
        *command, "--follow", "--freshness", "200ms", "--schema-registry-property", "basic.auth.user.info=me:pw"
    )
    eventually(lambda: meltrun.log().count("status 503") >= 2)
    registry.answer = guarded
    eventually(lambda: meltrun.numbers() == [1])
    assert meltrun.stop(service)["rejected"] == 3
    reasons = [row["reason"] for row in meltrun.sql(f'FROM {TABLE}_rejects ORDER BY "offset"')]
    assert all(word in reason for word, reason in zip(["longer than", "cut off", "schema 77"], reasons, strict=True))


def test_an_avro_schema_file_describes_one_schema(meltrun, kafka):
    command = ["--table", TABLE, "--schema-file", meltrun.write([NUMBER], "row.avsc")]
    topic = kafka.topic_of([framed(7, NUMBER, {"n": 1}), framed(8, NUMBER, {"n": 2})])
    assert "--schema-registry URL" in meltrun.fail("ingest", kafka.url(topic), "--table", TABLE)
    for _ in range(2):
        assert "offset 1: the record has schema 8" in meltrun.fail("ingest", kafka.url(topic), *command)
    bare = kafka.topic_of([framed(0, NUMBER, {"n": n})[5:] for n in (0, 3)])
    meltrun.run("ingest", kafka.url(bare), *command, "--framing", "none")
    assert meltrun.numbers() == [0, 1, 3]


INTEGERS = {
    "int32": 31,
    "sint32": 31,
    "sfixed32": 31,
    "int64": 63,
    "sint64": 63,
    "sfixed64": 63,
    "uint32": 32,
    "fixed32": 32,
    "uint64": 64,
    "fixed64": 64,
}
PROTO = """
syntax = "proto3";
package {package};
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
import "{package}_point.proto";
message Other {{ int32 n = 1; }}
message Outer {{
  message Row {{
    enum Suit {{ A = 0; B = 1; }}
    {integers}
    bool flag = 20; float single = 21; double real = 22; string text = 23; bytes blob = 24; Suit suit = 25;
    optional int32 maybe = 26; repeated sint64 packed = 27; repeated int32 loose = 28 [packed = false];
    repeated Point points = 29; map<string, Point> places = 30; oneof choice {{ string word = 31; Point spot = 32; }}
    google.protobuf.Timestamp at = 33; google.protobuf.StringValue note = 34; Row next = 35;
  }}
}}
"""


def compile_proto(folder, package):
    (folder / f"{package}_point.proto").write_text(
        f'syntax = "proto3"; package {package}; message Point {{ int32 x = 1; int32 y = 2; }}'
    )
    integers = " ".join(f"{kind} a_{kind} = {number};" for number, kind in enumerate(INTEGERS, 1))
    (folder / f"{package}.proto").write_text(PROTO.format(package=package, integers=integers))
    command = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--include_imports", "-oset", f"{package}.proto"]
    subprocess.run(command, cwd=folder, check=True, timeout=TIMEOUT_S)
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString((folder / "set").read_bytes()).file:
        pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(f"{package}.Outer.Row"))


def random_message(rng, row_class):
    def point():
        return {"x": rng.randrange(-2, 3), "y": rng.randrange(2)}

    fields = {f"a_{kind}": rng.choice([0, 2**bits - 1, -(2**bits) * (bits % 2)]) for kind, bits in INTEGERS.items()}
    fields |= {
        "flag": True,
        "single": 1.5,
        "real": rng.random(),
        "text": "süß",
        "blob": b"\0\xff",
        "suit": rng.randrange(3),
    }
    fields |= {"maybe": rng.randrange(2), "packed": [-1, 2**40], "loose": [3, -4], "points": [point(), point()]}
    fields |= {"places": {"": point(), rng.choice("ab"): point()}, **rng.choice([{"word": ""}, {"spot": point()}])}
    fields |= {
        "at": {"seconds": rng.randrange(-(10**9), 10**9), "nanos": 5000},
        "note": {"value": rng.choice(["", "a"])},
        "next": {"text": "x"},
    }
    return row_class(**{name: value for name, value in fields.items() if rng.random() < 0.6})


def row_of(message):
    """By the reference library's own reading of it."""

    def point(one):
        return {"x": one.x, "y": one.y}

    row = {
        name: getattr(message, name)
        for name in [*(f"a_{kind}" for kind in INTEGERS), "flag", "single", "real", "text", "blob"]
    }
    row |= {name: str(row[name]) for name in ("a_uint64", "a_fixed64")}
    row |= {"suit": "AB2"[message.suit], "packed": list(message.packed), "loose": list(message.loose)}
    row |= {
        "points": [point(one) for one in message.points],
        "places": {name: point(one) for name, one in message.places.items()},
    }
    optional = {"maybe": message.maybe, "word": message.word, "spot": point(message.spot), "note": message.note.value}
    optional |= {"at": message.at.ToDatetime(datetime.UTC), "next": message.next.SerializeToString()}
    return plain(row | {name: value if message.HasField(name) else None for name, value in optional.items()})


def test_protobuf_of_every_type_from_a_file(meltrun, kafka):
    rng, package = random.Random(2), new_name()
    row_class = compile_proto(meltrun.folder, package)
    # Two messages end to end are one, merged: fields come out of order, and twice.
    bodies = [
        b"".join(random_message(rng, row_class).SerializeToString() for _ in range(1 + n % 2)) for n in range(300)
    ]
    topic = kafka.topic_of([b"\0\0\0\0\1" + bytes([4, 2, 0]) + body for body in bodies])
    meltrun.run("ingest", kafka.url(topic), "--table", TABLE, "--schema-file", f"{package}.proto")

    def comparable(rows):
        return unordered(
            row | {"next": row["next"] and row_class.FromString(bytes.fromhex(row["next"])).text} for row in rows
        )

    assert comparable(meltrun.rows()) == comparable(row_of(row_class.FromString(body)) for body in bodies)


def test_protobuf_through_a_registry(meltrun, kafka, registry):
    rng, package, topic = random.Random(3), new_name(), kafka.new_topic()
    row_class = compile_proto(meltrun.folder, package)
    serialize = ProtobufSerializer(row_class, SchemaRegistryClient({"url": registry.url}))
    messages = [random_message(rng, row_class) for _ in range(50)]
    kafka.produce(topic, [serialize(one, SerializationContext(topic, MessageField.VALUE)) for one in messages])
    # Python's serializer registers descriptors, which a registry gives back as text.
    for schema, name in zip(registry.schemas, [f"{package}_point.proto", f"{package}.proto"], strict=True):
        schema["schema"] = (meltrun.folder / name).read_text()
    meltrun.run(*ingest(kafka, topic, registry))
    assert meltrun.rows() == unordered(map(row_of, messages))


def test_debezium_in_protobuf_with_confluents_own_types(meltrun, kafka):
    def nested(number, body):
        return bytes([number << 3 | 2, len(body)]) + body

    meltrun.write(
        [
            """
        syntax = "proto3"; import "confluent/meta.proto"; import "confluent/type/decimal.proto";
        message Envelope {
          Value before = 1; Value after = 2; string op = 3;
          message Value {
            int32 id = 1;
            int32 day = 2 [(confluent.field_meta) = {
              params: [{ key: "connect.name", value: "io.debezium.time.Date" }] }];
            confluent.type.Decimal price = 3 [(confluent.field_meta) = {
              params: [{ key: "precision", value: "5" }, { key: "scale", value: "2" }] }];
          }
        }"""
        ],
        "events.proto",
    )
    row = b"\x10\x02" + nested(3, nested(1, b"\xff") + b"\x18\x02")
    events = [nested(2, bytes([8, key]) + row) + nested(3, b"c") for key in (1, 2)] + [
        nested(1, b"\x08\x01") + nested(3, b"d")
    ]
    meltrun.run(
        "ingest",
        kafka.url(kafka.topic_of(events)),
        "--table",
        TABLE,
        "--key",
        "id",
        "--schema-file",
        "events.proto",
        "--framing",
        "none",
    )
    assert meltrun.rows() == [{"id": 2, "day": "1970-01-03", "price": "-0.01"}]


def test_raw_messages_keep_everything(meltrun, kafka):
    topic = kafka.new_topic()
    headers = [("a", b"\xff"), ("a", None)]
    kafka.send(
        topic, [{"key": b"", "value": b"\0\1", "headers": headers, "timestamp": 1500}, {"value": None, "timestamp": 1}]
    )
    meltrun.run("ingest", kafka.url(topic), "--table", TABLE, "--input-format", "raw")
    place = {"topic": topic, "partition": 0}
    assert meltrun.sql(f'FROM {TABLE} ORDER BY "offset"') == [
        place
        | {
            "offset": 0,
            "timestamp": "1970-01-01T00:00:01.500000+00:00",
            "key": "",
            "value": "0001",
            "headers": [{"key": "a", "value": "ff"}, {"key": "a", "value": None}],
        },
        place
        | {"offset": 1, "timestamp": "1970-01-01T00:00:00.001000+00:00", "key": None, "value": None, "headers": []},
    ]


def test_csv_messages_go_by_the_declared_columns(meltrun, kafka):
    topic = kafka.new_topic()
    kafka.send(topic, [{"value": b'1,"a,b"'}, {"value": b"2,\r\n"}, {"value": b"3,c"}, {"key": b"3", "value": None}])
    meltrun.run(
        "ingest",
        kafka.url(topic),
        "--table",
        TABLE,
        "--input-format",
        "csv",
        "--schema",
        "id int, v string",
        "--key",
        "id",
    )
    assert meltrun.rows() == [{"id": 1, "v": "a,b"}, {"id": 2, "v": None}]

"""Finding a message's schema: the contexts of Confluent's registry, and Apicurio's framings and API."""

import io
import json
from urllib.parse import parse_qs, unquote, urlsplit

import fastavro
import pytest

from harness import TABLE
from proxy import Proxy, Reply


def record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": own, "type": kind} for own, kind in fields.items()]}


def encoded(schema, value):
    out = io.BytesIO()
    fastavro.schemaless_writer(out, fastavro.parse_schema(schema), value)
    return out.getvalue()


def ingest(kafka, topics, url, *options):
    return ["ingest", kafka.url(*topics), "--table", TABLE, "--schema-registry", url, *options]


ROW = {"price": 100, "qty": 2}
PRICE_FIRST, QTY_FIRST = record("Row", price="long", qty="long"), record("Row", qty="long", price="long")
NO_SCHEMA = Reply.of({"error_code": 40403, "message": "Schema not found"}, 404)


def test_one_id_has_a_schema_in_each_context(meltrun, kafka, registry):
    schemas = [PRICE_FIRST, QTY_FIRST]
    topics = [kafka.topic_of([b"\0\0\0\0\1" + encoded(schema, ROW)]) for schema in schemas]

    def answer(request):
        is_in_context = parse_qs(urlsplit(request.path).query).get("subject") == [f"{topics[1]}-value"]
        return Reply.of({"schema": json.dumps(schemas[is_in_context])})

    registry.answer = answer
    meltrun.run(*ingest(kafka, topics, registry.url))
    assert meltrun.rows() == [ROW, ROW]


def test_a_reference_is_to_the_context_of_its_schema(meltrun, kafka, registry):
    reference = {"name": "Row", "subject": "row", "version": 1}
    outer = {"subject": ":.eu:outer", "schema": json.dumps(record("Outer", row="Row")), "references": [reference]}
    found = {
        "/contexts": ["."],
        "/schemas/ids/1": outer,
        "/subjects/row/versions/1": {"schema": json.dumps(PRICE_FIRST)},
        "/subjects/:.eu:row/versions/1": {"schema": json.dumps(QTY_FIRST)},
    }
    # Some registries refuse a subject that does not have the id.
    registry.answer = lambda request: (
        NO_SCHEMA if "subject=" in request.path else Reply.of(found[unquote(urlsplit(request.path).path)])
    )
    meltrun.run(*ingest(kafka, [kafka.topic_of([b"\0\0\0\0\1" + encoded(QTY_FIRST, ROW)])], registry.url))
    assert meltrun.rows() == [{"row": ROW}]


def test_an_id_that_no_subject_ties_to_one_of_several_contexts_stops(meltrun, kafka, registry):
    found = {
        "/contexts": [".", ".eu"],
        "/schemas/ids/1": {"schema": json.dumps(PRICE_FIRST)},
        "/contexts/.eu/schemas/ids/1": {"schema": json.dumps(QTY_FIRST)},
    }
    registry.answer = lambda request: Reply.of(found[request.path]) if request.path in found else NO_SCHEMA
    topics = [kafka.topic_of([b"\0\0\0\0\1" + encoded(QTY_FIRST, ROW)])]
    assert "/contexts/.eu" in meltrun.fail(*ingest(kafka, topics, registry.url))
    meltrun.run(*ingest(kafka, topics, f"{registry.url}/contexts/.eu"))
    assert meltrun.rows() == [ROW]


def test_an_unknown_id_is_not_asked_for_again_with_each_record(meltrun, kafka, registry):
    topic = kafka.topic_of([b"\0\0\0\0\7" + encoded(PRICE_FIRST, ROW)] * 50)
    assert meltrun.json(*ingest(kafka, [topic], registry.url, "--on-error", "reject"))["rejected"] == 50
    assert len(registry.requests) <= 2


class Apicurio(Proxy):
    """The part of its own API that meltrun uses. The global and the content id of a schema differ."""

    def __init__(self, version):
        super().__init__("")
        self.base = f"/apis/registry/{version}/"
        self.content = "/content" if version == "v3" else ""
        self.paths = {}
        self.answer = self.serve

    def add(self, artifact, global_id, content_id, text, references=()):
        text = text if isinstance(text, str) else json.dumps(text)
        versions = f"groups/default/artifacts/{artifact}/versions"
        self.paths[versions] = json.dumps({"versions": [{"globalId": global_id, "contentId": content_id}]})
        self.paths[f"{versions}/1{self.content}"] = text
        for path in (f"ids/globalIds/{global_id}", f"ids/contentIds/{content_id}", f"{versions}/1"):
            self.paths.setdefault(path, text)
            listed = [{"groupId": None, "artifactId": name, "version": "1", "name": name} for name in references]
            self.paths[f"{path}/references"] = json.dumps(listed)

    def serve(self, request):
        text = self.paths.get(urlsplit(request.path).path.removeprefix(self.base))
        return Reply(200, text.encode()) if text else Reply.of({"error_code": 404}, 404)


def before(number, size):
    return lambda part, body: (b"\0" + number.to_bytes(size) + body, {})


def in_header(kind, number):
    return lambda part, body: (body, {f"apicurio.{part}.{kind}": number.to_bytes(8)})


@pytest.mark.parametrize(
    ("version", "path", "frame"),
    [
        ("v2", "/apis/ccompat/v7", before(1, 8)),
        ("v2", "", in_header("globalId", 1)),
        ("v2", "/apis/registry/v2", before(1, 8)),
        ("v3", "/apis/registry/v3", before(2, 4)),
        ("v3", "", before(2, 8)),
        ("v3", "/apis/ccompat/v7", in_header("contentId", 2)),
    ],
    ids=["global", "global in a header", "own API", "content", "wide content", "content in a header"],
)
def test_apicurios_framings(meltrun, kafka, version, path, frame):
    topic = kafka.new_topic()
    value, headers = frame("value", encoded(PRICE_FIRST, ROW))
    kafka.produce(topic, [value], headers=headers)
    with Apicurio(version) as registry:
        registry.add(f"{topic}-value", 1, 2, record("Outer", row="Row"), references=["Row"])
        registry.add("other", 2, 1, record("Outer", row=QTY_FIRST))
        registry.add("Row", 3, 3, PRICE_FIRST)
        meltrun.run(*ingest(kafka, [topic], registry.url + path))
    assert meltrun.rows() == [{"row": ROW}]


def test_apicurio_names_a_protobuf_message_and_frames_keys(meltrun, kafka):
    topic = kafka.new_topic()
    key = record("Key", n="long")
    name = b"\x05\x0a\x03Row"
    named = {"apicurio.value.globalId": (1).to_bytes(8), "apicurio.protobuf.type": b"Row"}
    messages = [
        {"value": b"\0" + (1).to_bytes(8) + name + b"\x08\x01"},
        {"value": b"\x08\x02", "headers": named},
        {"value": name + b"\x08\x03", "headers": named},
        {"value": b"\x08\x04", "headers": named},
        {"value": None, "key": encoded(key, {"n": 4}), "headers": {"apicurio.key.globalId": (2).to_bytes(8)}},
    ]
    kafka.send(topic, messages)
    with Apicurio("v2") as registry:
        registry.add("row", 1, 1, 'syntax = "proto3"; message Other { string s = 1; } message Row { int64 n = 1; }')
        registry.add("key", 2, 2, key)
        meltrun.run(*ingest(kafka, [topic], registry.url, "--key", "n"))
    assert meltrun.numbers() == [1, 2, 3]


@pytest.mark.parametrize("schema_id", [(0).to_bytes(4), (7).to_bytes(8)], ids=["zero", "wide"])
def test_a_schema_file_serves_both_sizes_of_id(meltrun, kafka, schema_id):
    topic = kafka.new_topic()
    rows = [{"price": 0, "qty": 2**40}, {"price": 2**40, "qty": 0}]
    for row in rows:
        kafka.produce(topic, [b"\0" + schema_id + encoded(PRICE_FIRST, row)])
        meltrun.run(
            "ingest", kafka.url(topic), "--table", TABLE, "--schema-file", meltrun.write([PRICE_FIRST], "a.avsc")
        )
    assert meltrun.rows() == rows

"""One source to many tables: matching, filters, samples and templates."""

import collections
import gzip
import json
import random
import re
import shlex
import time

import pytest
from pyiceberg.transforms import BucketTransform
from pyiceberg.types import LongType

from changes import create, delete, event, replay, update
from harness import TABLE, TIMEOUT_S, eventually, unordered
from servers import new_name


def configure(meltrun, source, *routes, more=""):
    name = source.rsplit("/", 1)[-1]
    head = f'[[pipeline]]\nname = "{name}"\nsource = "{source}"\nfreshness = "200ms"\n{more}\n'
    meltrun.configure(head + "".join(f"[[pipeline.route]]\n{route}\n" for route in routes) + "[optimizer]\ntables = []")


def run_once(meltrun, **options):
    (pipeline,) = meltrun.json("run", "--once", **options)["pipelines"]
    return pipeline


def typed(kind, values):
    return [{"value": value, "headers": {"type": kind}} for value in values]


def test_headers_and_topics_route_records_before_they_are_decoded(meltrun, kafka):
    first, second = kafka.new_topic(), kafka.topic_of([{"n": 9}])
    kafka.send(
        first, [*typed("a", [{"n": 1}]), *typed("junk", [b"\xff"]), *typed("b", [{"n": 2, "x": 0}]), {"value": b"{"}]
    )
    routes = [
        'table = "t.a"\nheaders = { type = "a" }',
        'table = "t.b"\nheaders.type = "b"',
        f'table = "t.c"\ntopic = "{second}"',
    ]
    configure(meltrun, kafka.url(first, second), *routes)
    tables = meltrun.json("run", "--dry-run")["pipelines"][0]["tables"]
    assert [[column["name"] for column in one["columns"]] for one in tables] == [["n"], ["n", "x"], ["n"]]
    assert meltrun.json("table", "list") == []
    assert run_once(meltrun)["unmatched"] == 2
    assert [meltrun.numbers(f"t.{name}") for name in "abc"] == [[1], [2], [9]]


@pytest.mark.parametrize("through", ["kafka", "file", "gzip"])
def test_each_table_resumes_from_its_own_position(meltrun, kafka, through):
    topic = kafka.new_topic()

    def add(*numbers):
        kafka.produce(topic, [{"n": n} for n in numbers])
        text = "".join(f'{{"n": {n}}}\n' for n in numbers).encode()
        with (meltrun.folder / "events").open("ab") as file:
            file.write(gzip.compress(text) if through == "gzip" else text)

    source = kafka.url(topic) if through == "kafka" else "events"
    configure(meltrun, source, 'table = "t.a"', 'table = "t.b"')
    add(0, 1)
    run_once(meltrun)
    snapshot = meltrun.json("table", "snapshots", "t.b")[-1]["snapshot_id"]
    add(2, 3)
    run_once(meltrun)
    meltrun.run("table", "rollback", "t.b", "--to", snapshot)  # As after a crash between the two commits.
    meltrun.run("pipeline", "resume")
    add(4)
    assert run_once(meltrun)["records"] == 3
    configure(meltrun, source, 'table = "t.a"', 'table = "t.b"', 'table = "t.new"')
    assert run_once(meltrun)["records"] == 5
    assert run_once(meltrun)["commits"] == 0
    assert [meltrun.numbers(name) for name in ("t.a", "t.b", "t.new")] == [[0, 1, 2, 3, 4]] * 3


def test_all_tables_stop_at_the_same_bad_record(meltrun, kafka):
    topic = kafka.topic_of([{"n": 0, "x": 0}, {"n": 1, "x": "bad"}, {"n": 2, "x": 2}])
    configure(meltrun, kafka.url(topic), 'table = "t.a"\nselect = "n"', 'table = "t.b"')
    assert "offset 1: column x" in run_once(meltrun, status=1)["error"]
    meltrun.run("pipeline", "seek", "--to", 2)
    run_once(meltrun)
    assert meltrun.numbers("t.a") == meltrun.numbers("t.b") == [0, 2]


@pytest.mark.parametrize("bad_offset", [0, 1])
def test_the_seek_that_an_error_suggests_passes_the_record_and_rewinds_no_table(meltrun, kafka, bad_offset):
    topic = kafka.topic_of([{"n": n, "x": "bad" if n == bad_offset else n} for n in range(4)])
    configure(meltrun, kafka.url(topic), 'table = "t.a"\nselect = "n"')
    run_once(meltrun)
    configure(meltrun, kafka.url(topic), 'table = "t.a"\nselect = "n"', 'table = "t.b"\nschema = "x long"')
    meltrun.run(*shlex.split(re.search("meltrun (pipeline seek .*)", meltrun.fail("run", "--once"))[1]))
    run_once(meltrun)
    assert (meltrun.numbers("t.a"), meltrun.numbers("t.b")) == ([0, 1, 2, 3], sorted({0, 1, 2, 3} - {bad_offset}))


def test_a_seek_leaves_the_tables_other_streams_alone(meltrun, kafka):
    topic = kafka.topic_of([{"id": 1, "x": 1, "y": 1}])
    command = ["ingest", kafka.url(topic), "--table", TABLE, "--key", "id", "--partial-updates"]
    for name in "xy":
        meltrun.run(*command, "--name", name, "--select", name)
    kafka.produce(topic, [{"id": 1, "x": 2, "y": 2}])
    meltrun.run("pipeline", "seek", "x", "--to", "latest")
    for name in "xy":
        meltrun.run(*command, "--name", name, "--select", name)
    assert meltrun.rows() == [{"id": 1, "x": 1, "y": 2}]


def test_only_an_event_names_its_table(meltrun, kafka):
    topic = kafka.new_topic(name=f"{new_name()}.shop.orders")
    kafka.produce(topic, [{"n": 1, "table": "12", "database": "pg", "source": {"table": "zz"}}])
    meltrun.run("ingest", kafka.url(topic), "--table", "{schema}.{table}")
    flattened = kafka.topic_of([{"__db": "a", "__table": "jobs", "__op": "c", "n": 2, "table": "users"}, b"junk"])
    meltrun.run("ingest", kafka.url(flattened), "--table", "{schema}.{table}", "--key", "n", "--on-error", "reject")
    assert meltrun.json("table", "list") == ["a.jobs", "shop.orders", f"unknown.{flattened}_rejects"]


def test_routes_and_source_tables_may_not_meet_in_one_table(meltrun):
    meltrun.write([create(id=1) | {"source": {"table": name}} for name in ("a b", "a_b")])
    assert '"a b" and "a_b" would both go to t.a_b' in meltrun.fail(
        "ingest", "events.jsonl", "--table", "t.{table}", "--key", "id"
    )
    configure(meltrun, "events.jsonl", 'table = "u.a_b"', 'table = "u.{table}"', more='key = "id"')
    assert "two routes bring the same topic to u.a_b" in meltrun.fail("run", "--once")


def test_quiet_and_absent_tables_hold_nothing_back(meltrun, kafka):
    topic = kafka.new_topic()
    kafka.send(topic, typed("quiet", [{"n": 0}]))
    routes = [f'table = "t.{name}"\nheaders.type = "{name}"' for name in ("quiet", "absent")]
    configure(meltrun, kafka.url(topic), *routes, 'table = "t.none"\nwhere = "n < 0"')
    service = meltrun.serve("run")
    eventually(lambda: meltrun.numbers("t.quiet") == [0])
    kafka.send(topic, typed("other", [{"n": n} for n in range(5)]))
    eventually(lambda: kafka.group_offsets(f"meltrun-{topic}", topic) == [6])
    service.kill()
    kafka.delete_records(topic, before=6)
    kafka.send(topic, typed("absent", [{"n": 7}]))
    assert run_once(meltrun)["records"] == 1
    assert [meltrun.numbers(f"t.{name}") for name in ("quiet", "absent", "none")] == [[0], [7], []]


@pytest.mark.parametrize("options", [[], ["--commit-rows", 1], ["--commit-rows", 7, "--deletes", "equality"]], ids=str)
def test_an_update_that_leaves_the_filter_deletes_its_row(meltrun, options):
    rng = random.Random(3)
    rows = [
        {
            "id": rng.randrange(12),
            "country": rng.choice(["XX", "DE", None]) if n else None,
            "at": {"x": n % 5},
            "n": n,
            "junk": [n, "a"],
        }
        for n in range(60)
    ]
    events = [event("u", row, {"id": rng.randrange(12)} if n % 9 == 8 else None) for n, row in enumerate(rows)]
    for part in (events[:30], events[30:]):
        meltrun.ingest(part, "--key", "id", "--select", "n", "--where", "country <> 'XX' AND at.x > 0", *options)
    expected = [row for row in replay(events) if row["country"] == "DE" and row["at"]["x"] > 0]
    assert meltrun.rows() == unordered({"id": row["id"], "n": row["n"]} for row in expected) != []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--where", "contry = 'DE'"], "country"),
        (["--select", "n,contry"], "country"),
        (["--where", "n >"], "syntax error"),
        (["--sample", "rate=2"], "from 0 to 1"),
        (["--sample", "rat=1"], "rate"),
        (["--tiles", "time=n", "--tiles", "every=1m"], "timestamptz millis"),
        (["--headers", "a=b"], "--with-keys"),
    ],
)
def test_mistakes_in_a_route_make_no_table(meltrun, options, message):
    assert message in meltrun.fail(
        "ingest", meltrun.write([{"n": 1, "country": "DE"}]), "--table", TABLE, *options, status=2
    )
    assert meltrun.json("table", "list") == []


def test_a_sample_is_consistent_and_changes_while_it_runs(meltrun, kafka):
    bucket = BucketTransform(2**31).transform(LongType())

    def sampled(rate, numbers):
        return [n for n in numbers if bucket(n % 500) < rate * 2**31]

    topic = kafka.topic_of([{"n": n, "user": n % 500} for n in range(1000)])
    configure(meltrun, kafka.url(topic), 'table = "t.some"\nsample = { rate = 0.1, by = "user" }', 'table = "t.all"')
    service = meltrun.serve("run")
    eventually(lambda: meltrun.numbers("t.some") == sampled(0.1, range(1000)))
    (before,) = kafka.members(f"meltrun-{topic}")
    meltrun.run("pipeline", "sample", "--rate", 0.5)
    eventually(lambda: [one for one in kafka.members(f"meltrun-{topic}") if one.member_id != before.member_id])
    kafka.produce(topic, [{"n": n, "user": n % 500} for n in range(1000, 2000)])
    eventually(lambda: len(meltrun.numbers("t.all")) == 2000)
    meltrun.stop(service)
    assert meltrun.numbers("t.some") == sampled(0.1, range(1000)) + sampled(0.5, range(1000, 2000))


def test_a_template_gives_each_source_table_its_own(meltrun, kafka):
    rng = random.Random(4)
    events = collections.defaultdict(list)
    topic = kafka.new_topic()
    meltrun.ingest([{"n": 0}], table="shop.foreign")
    for _ in range(2):
        messages = []
        for n in range(1500):
            name, key = f"t{rng.randrange(120)}", {"id": rng.randrange(5)}
            one = delete(**key) if events[name] and rng.random() < 0.2 else update(**key, **{name: n})
            events[name].append(one)
            messages.append({"key": key, "value": one | {"source": {"db": "shop", "table": name}}})
            messages += [{"key": key, "value": None}] if one["op"] == "d" else []
        kafka.send(topic, messages)
        report = meltrun.json("ingest", kafka.url(topic), "--table", "{schema}.{table}", "--memory", "64MiB")
        assert (report["records"], len(report["tables"])) == (len(messages), 120)
    everything = meltrun.sql(
        " UNION ALL ".join(f"SELECT '{name}' AS t, id, {name} AS n FROM shop.{name}" for name in events)
    )
    assert unordered(everything) == unordered(
        {"t": name, "id": row["id"], "n": row[name]} for name in events for row in replay(events[name])
    )
    assert len(meltrun.json("table", "snapshots", "shop.foreign")) == 1


def test_records_that_are_gathered_for_many_tables_land_once_and_stop_at_a_bad_one(meltrun, kafka):
    topic, names = kafka.new_topic(2), [f"t{n}" for n in range(12)]
    union = " UNION ALL ".join(f"SELECT n FROM many.{name}" for name in names)

    def numbers():
        return sorted(row["n"] for row in json.loads(meltrun.run("sql", union, "--json", status=None).stdout or "[]"))

    def send(numbers, partition):
        events = [create(n=n) | {"source": {"table": names[n % len(names)]}} for n in numbers]
        kafka.produce(topic, events, partition=partition)

    options = ["--table", "many.{table}", "--write-mode", "append", "--follow", "--freshness", "500ms"]
    process = meltrun.serve("ingest", kafka.url(topic), *options)
    for wave in range(60):
        send(range(20 * wave, 20 * wave + 20), wave % 2)
        time.sleep(0.05)
    eventually(lambda: numbers() == [*range(1200)])
    send(range(1200, 1300), 0)
    kafka.produce(topic, [event("x", {"n": -1}) | {"source": {"table": "t0"}}])
    send(range(1300, 1400), 0)
    assert process.wait(TIMEOUT_S) == 1
    assert f"{topic}[0] offset 700" in meltrun.log()
    assert numbers() == [*range(1300)]


def test_a_member_that_is_not_selected_may_be_nested_without_end(meltrun):
    deep = '{"n":2,"x":' + "[" * 200_000 + "]" * 200_000 + "}"
    meltrun.ingest([{"n": 1, "x": 1}, deep, deep], "--select", "n")
    assert meltrun.numbers() == [1, 2, 2]


def test_dumped_records_route_by_their_topics_and_headers(meltrun):
    dump = [{"topic": f"a.{n % 2}", "headers": {"keep": "yes" if n < 3 else "no"}, "value": {"n": n}} for n in range(5)]
    meltrun.run("ingest", meltrun.write(dump), "--with-keys", "--table", "t.{topic}", "--headers", "keep=yes")
    assert (meltrun.numbers("t.a_0"), meltrun.numbers("t.a_1")) == ([0, 2], [1])


def test_routes_join_streams_and_each_column_has_one_owner(meltrun, kafka):
    topic = kafka.new_topic()
    kafka.send(
        topic, typed("a", [{"id": n, "a": n} for n in range(50)]) + typed("b", [{"id": n, "b": -n} for n in range(50)])
    )
    configure(
        meltrun,
        kafka.url(topic),
        'headers.type = "a"',
        'headers.type = "b"',
        more=f'table = "{TABLE}"\nkey = "id"\npartial_updates = true',
    )
    run_once(meltrun)
    joined = unordered({"id": n, "a": n, "b": -n} for n in range(50))
    assert meltrun.rows() == joined
    other = ["ingest", meltrun.write([{"id": 1, "a": 7}]), "--table", TABLE]
    assert "column a is written by" in meltrun.fail(*other, "--partial-updates")
    assert "--partial-updates" in meltrun.fail(*other)
    assert meltrun.rows() == joined

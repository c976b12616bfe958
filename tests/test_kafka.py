"""Reading a real broker: where it starts, what stops it, and that each record lands once."""

import json
import random
import signal
import threading
import time
from contextlib import closing

import pytest
from confluent_kafka import Producer, TopicPartition

from brokers import QUICK_GROUP
from changes import SHOP_SCHEMA, create, event, replay, shop_events, update
from harness import FOLLOW, TABLE, TIMEOUT_S, eventually
from peers import duckdb_rows
from proxy import Proxy, Reply
from servers import new_name


def numbered(*bounds):
    return [{"n": n} for n in range(*bounds)]


def ingest(kafka, topic, *options, table=TABLE):
    return ["ingest", kafka.url(topic), "--table", table, "--name", topic, *options]


def status(meltrun):
    (one,) = meltrun.json("pipeline", "status")
    return one


def test_a_topic_gives_its_table_and_goes_on_where_it_stopped(meltrun, kafka):
    topic = kafka.new_topic(partitions=3)
    events = [one for one in shop_events(seed=1, count=3000, keys=300) if not (one["before"] and one["after"])]
    for part in (events[:1000], events[1000:], []):
        keys = [(one["after"] or one["before"])["id"] for one in part]
        kafka.send(
            topic,
            [{"value": one, "key": {"id": key}, "partition": key % 3} for one, key in zip(part, keys, strict=True)],
        )
        report = meltrun.json(*ingest(kafka, topic, "--schema", SHOP_SCHEMA, "--commit-rows", 700))
        assert (report["records"], report["commits"] > 0) == (len(part), bool(part))
    assert meltrun.rows() == duckdb_rows(meltrun) == replay(events)
    assert sum(kafka.group_offsets(f"meltrun-{topic}", topic)) == len(events)


def test_positions_go_by_the_topic_and_not_by_the_name_or_the_host(meltrun, kafka):
    topic = kafka.topic_of(numbered(5))
    meltrun.run(*ingest(kafka, topic))
    again = meltrun.json("ingest", f"kafka://localhost:{kafka.port}/{topic}", "--table", TABLE, "--name", "other")
    assert (again["records"], meltrun.numbers()) == (0, list(range(5)))


def test_tls_and_a_password(meltrun, kafka):
    topic = kafka.topic_of(numbered(3))
    command = ["ingest", f"kafka://{kafka.secure_address}/{topic}", "--table", TABLE]
    settings = ["security.protocol=SASL_SSL", "sasl.mechanism=PLAIN", f"sasl.username={kafka.user}"]
    command += [f"--kafka={setting}" for setting in settings]
    trust, password = f"--kafka=ssl.ca.location={kafka.certificate}", f"--kafka=sasl.password={kafka.password}"
    assert "certificate" in meltrun.fail(*command, password)
    error = meltrun.fail(*command, trust, "--kafka=sasl.password=mistaken")
    assert "Authentication failed" in error
    assert "mistaken" not in error
    meltrun.run(*command, trust, password)
    assert meltrun.numbers() == [0, 1, 2]
    assert not any(kafka.password.encode() in path.read_bytes() for path in meltrun.folder.rglob("*.json"))


def test_only_committed_transactions_are_read(meltrun, kafka):
    topic = kafka.new_topic()
    producer = Producer(kafka.settings(**{"transactional.id": topic}))
    producer.init_transactions(TIMEOUT_S)
    for n, end in enumerate([producer.commit_transaction, producer.abort_transaction, producer.flush]):
        producer.begin_transaction()
        producer.produce(topic, json.dumps({"n": n}))
        producer.flush(TIMEOUT_S)
        end(TIMEOUT_S)
    eventually(lambda: meltrun.run(*ingest(kafka, topic)) and meltrun.numbers() == [0])
    producer.commit_transaction(TIMEOUT_S)
    eventually(lambda: meltrun.run(*ingest(kafka, topic)) and meltrun.numbers() == [0, 2])
    assert status(meltrun)["lag"] == 0


@pytest.mark.parametrize(
    ("place", "first"),
    [
        ("earliest", 0),
        ("latest", 4),
        ("2001-09-09T01:46:42Z", 2),
        ("2100-01-01", 4),
        ("group:{}", 3),
        ("offsets:at.json", 1),
    ],
)
def test_start_from_counts_only_without_a_position(meltrun, kafka, place, first):
    topic = kafka.new_topic(partitions=2)
    kafka.send(topic, [{"value": {"n": n}, "timestamp": 10**12 + 1000 * n} for n in range(4)])
    meltrun.write([{topic: {"0": 1, "1": 0}}], "at.json")
    with closing(kafka.consumer(topic)) as consumer:
        consumer.commit(offsets=[TopicPartition(topic, 0, 3)], asynchronous=False)
    command = ingest(kafka, topic, "--start-from", place.format(topic))
    service = meltrun.serve(*command, *FOLLOW)
    eventually(lambda: min(kafka.group_offsets(f"meltrun-{topic}", topic)) >= 0)
    kafka.produce(topic, numbered(4, 5))
    eventually(lambda: 4 in meltrun.numbers())
    meltrun.stop(service)
    kafka.produce(topic, numbered(5, 6), partition=1)  # Which has had no record yet.
    meltrun.run(*command)
    assert meltrun.numbers() == list(range(first, 6))


@pytest.mark.parametrize("offset", [-1, 1.5, "1", 2**63])
def test_a_file_of_offsets_holds_nothing_else(meltrun, kafka, offset):
    topic = kafka.topic_of(numbered(1))
    meltrun.write([{topic: {"0": offset}}], "at.json")
    assert "at.json is not a file of offsets" in meltrun.fail(*ingest(kafka, topic, "--start-from", "offsets:at.json"))


def test_latest_stays_where_it_was_until_there_is_a_table(meltrun, kafka):
    topic = kafka.topic_of(numbered(1))
    command = ingest(kafka, topic, "--start-from", "latest")
    for n in (1, 2):
        meltrun.run(*command)
        kafka.produce(topic, numbered(n, n + 1))
    assert meltrun.numbers() == [1]
    meltrun.run("table", "drop", TABLE)
    assert meltrun.json(*command)["records"] == 0


@pytest.mark.parametrize("table", ["first.copy", "first.{topic}", "first.{table}"])
def test_taking_over_another_writers_table_needs_a_start(meltrun, kafka, table):
    topic = kafka.topic_of(numbered(4))
    meltrun.run(*ingest(kafka, topic, table=table))
    meltrun.run("pipeline", "drop", topic)
    assert "--start-from" in meltrun.fail(*ingest(kafka, topic, table=table), status=2)
    assert meltrun.json(*ingest(kafka, topic, "--start-from", "latest", table=table))["records"] == 0


def test_offsets_that_aged_out_stop_it(meltrun, kafka):
    topic = kafka.topic_of(numbered(2))
    meltrun.run(*ingest(kafka, topic))
    kafka.produce(topic, numbered(2, 6))
    kafka.delete_records(topic, before=4)
    assert f"{topic}[0]: offset 2 is next to be read, but the partition now begins at 4" in meltrun.fail(
        *ingest(kafka, topic)
    )
    assert (status(meltrun)["state"], meltrun.numbers()) == ("failed", [0, 1])
    assert "begins at 4" in meltrun.run(*ingest(kafka, topic, "--on-gap", "skip")).stderr
    assert (status(meltrun)["state"], meltrun.numbers()) == ("active", [0, 1, 4, 5])


@pytest.mark.parametrize("is_running", [False, True])
def test_a_recreated_topic_stops_it(meltrun, kafka, is_running):
    topic = kafka.topic_of(numbered(2))
    service = meltrun.serve(*ingest(kafka, topic, *FOLLOW))
    eventually(lambda: meltrun.numbers() == [0, 1])
    service.send_signal(signal.SIGSTOP if is_running else signal.SIGKILL)
    kafka.delete_topic(topic)
    kafka.produce(kafka.new_topic(name=topic), numbered(10, 15))
    if is_running:
        service.send_signal(signal.SIGCONT)
        assert service.wait(TIMEOUT_S) == 1
    assert "deleted and created again" in (meltrun.log() if is_running else meltrun.fail(*ingest(kafka, topic)))
    assert meltrun.numbers() == [0, 1]
    meltrun.run(*ingest(kafka, topic, "--on-gap", "skip"))
    meltrun.run(*ingest(kafka, topic))
    assert meltrun.numbers() == [0, 1, *range(10, 15)]


def test_a_rollback_pauses_the_pipeline_and_needs_the_records(meltrun, kafka):
    topic = kafka.topic_of(numbered(2))
    service = meltrun.serve(*ingest(kafka, topic, *FOLLOW))
    eventually(lambda: meltrun.numbers() == [0, 1])
    snapshot = meltrun.json("table", "snapshots", TABLE)[-1]["snapshot_id"]
    kafka.produce(topic, numbered(2, 4))
    eventually(lambda: meltrun.numbers() == [0, 1, 2, 3])
    assert "is paused" in meltrun.run("table", "rollback", TABLE, "--to", snapshot).stderr
    kafka.produce(topic, numbered(4, 5))
    eventually(lambda: "is paused" in meltrun.log())
    assert meltrun.numbers() == [0, 1]
    meltrun.run("pipeline", "resume")
    eventually(lambda: meltrun.numbers() == [0, 1, 2, 3, 4])
    meltrun.stop(service)

    kafka.delete_records(topic, before=3)
    assert f"{topic}[0], which cannot give them again" in meltrun.fail("table", "rollback", TABLE, "--to", snapshot)
    meltrun.run("table", "rollback", TABLE, "--to", snapshot, "--force")
    meltrun.run("pipeline", "resume")
    assert "now begins at 3" in meltrun.fail(*ingest(kafka, topic))


def test_status_pause_seek_and_drop_reach_a_running_pipeline(meltrun, kafka):
    topic = kafka.new_topic(partitions=2)
    kafka.produce(topic, numbered(2))
    service = meltrun.serve(*ingest(kafka, topic, *FOLLOW))
    eventually(lambda: meltrun.numbers() == [0, 1])
    meltrun.run("pipeline", "pause", topic)
    eventually(lambda: "is paused" in meltrun.log())
    kafka.produce(topic, numbered(2, 5))
    seen = status(meltrun)
    assert (seen["state"], seen["lag"], [one["lag"] for one in seen["partitions"]]) == ("paused", 3, [3, 0])
    assert "no offset 9" in meltrun.fail("pipeline", "seek", topic, "--partition", 0, "--to", 9)
    meltrun.run("pipeline", "seek", topic, "--partition", 0, "--to", 4)
    meltrun.run("pipeline", "resume", topic)
    eventually(lambda: meltrun.numbers() == [0, 1, 4])
    meltrun.run("pipeline", "seek", topic, "--to", "earliest")
    eventually(lambda: meltrun.numbers() == [0, 0, 1, 1, 2, 3, 4, 4])
    meltrun.run("pipeline", "drop", topic)
    assert service.wait(TIMEOUT_S) == 0
    assert (meltrun.json("pipeline", "status"), len(meltrun.numbers())) == ([], 8)


def test_a_bad_record_stops_it_until_it_is_passed_over(meltrun, kafka):
    bad, good = kafka.topic_of([{"n": 0}, b"{oops", {"n": 2}]), kafka.topic_of(numbered(1))
    pipeline = '[[pipeline]]\nname = "{}"\nsource = "{}"\ntable = "{}"\nfreshness = "200ms"\n'
    meltrun.configure(pipeline.format(bad, kafka.url(bad), TABLE) + pipeline.format(good, kafka.url(good), "a.b"))
    service = meltrun.serve("run")
    eventually(lambda: meltrun.json("pipeline", "status", bad)[0]["state"] == "failed")
    assert meltrun.json("pipeline", "status", bad)[0]["last_error"].startswith(
        f"{bad}[0] offset 1: the record is not valid JSON"
    )
    assert meltrun.numbers() == [0]
    meltrun.run("pipeline", "seek", bad, "--topic", bad, "--partition", 0, "--to", 2)
    eventually(lambda: meltrun.numbers() == [0, 2])
    assert [one["error"] for one in meltrun.stop(service)["pipelines"]] == [None, None]


def test_rejects_keep_their_bytes_once(meltrun, kafka):
    topic = kafka.topic_of([{"n": 0}, b"\xff\xfe", {"n": "x"}, {"n": 3}], key=b"k", headers={"h": b"1"})
    command = ingest(kafka, topic, "--on-error", "reject")
    assert "--max-rejects" in meltrun.fail(*command, "--max-rejects", 1)
    snapshot = meltrun.json("table", "snapshots", TABLE)[0]["snapshot_id"]
    assert meltrun.json(*command)["rejected"] == 1
    meltrun.run("table", "rollback", TABLE, "--to", snapshot)  # As after a crash between the two tables' commits.
    meltrun.run(*command)
    rejects = meltrun.sql(f'FROM {TABLE}_rejects ORDER BY "offset"')
    assert [(one["offset"], bytes.fromhex(one["value"])) for one in rejects] == [(1, b"\xff\xfe"), (2, b'{"n": "x"}')]
    assert (rejects[1]["key"], rejects[1]["headers"]) == ("6b", [{"key": "h", "value": "31"}])
    assert rejects[1]["reason"] == 'column n is of type long and cannot hold "x"'
    assert meltrun.numbers() == [0, 3]


@pytest.mark.parametrize(
    ("key", "options"),
    [
        ({"id": 1}, []),
        ({"schema": {"type": "struct", "fields": []}, "payload": {"id": 1}}, []),
        (b"1", []),
        (b'"1"', []),
        ({"id": 1}, ["--deletes", "equality"]),
    ],
)
def test_a_lone_tombstone_deletes_its_row(meltrun, kafka, key, options):
    topic = kafka.topic_of([create(id=1), create(id=2)])
    meltrun.run(*ingest(kafka, topic, "--key", "id", *options))
    kafka.produce(topic, [None], key=key)
    meltrun.run(*ingest(kafka, topic, *options))
    assert meltrun.rows() == [{"id": 2}]


def test_a_message_key_alone_makes_no_upsert_and_a_delete_needs_one(meltrun, kafka):
    meltrun.run(*ingest(kafka, kafka.topic_of(numbered(2), key={"n": 0})))
    assert (meltrun.numbers(), meltrun.show()["key"]) == ([0, 1], [])
    topic = kafka.topic_of([create(id=1), event("d")])
    assert "offset 1: this delete has no id" in meltrun.fail(*ingest(kafka, topic, "--key", "id", table="a.b"))


@pytest.mark.parametrize("partitions", [1, 2])
def test_a_truncate_needs_an_order(meltrun, kafka, partitions):
    topic = kafka.new_topic(partitions)
    kafka.produce(topic, [create(id=1), event("t"), create(id=2)])
    result = meltrun.run(*ingest(kafka, topic, "--key", "id", "--on-error", "reject"), status=partitions - 1)
    assert meltrun.rows() == [{"id": 2 if partitions == 1 else 1}]
    assert ("has no order" in result.stderr) == (partitions == 2)


def test_a_truncate_has_no_order_once_its_topic_has_grown(meltrun, kafka):
    topic = kafka.topic_of([create(id=1)])
    service = meltrun.serve(*ingest(kafka, topic, "--key", "id"), *FOLLOW, *QUICK_GROUP)
    eventually(lambda: meltrun.json("table", "list") and meltrun.rows() == [{"id": 1}])
    assert "at offset 1" in meltrun.run("table", "show", TABLE).stdout
    kafka.add_partitions(topic, 2)
    kafka.produce(topic, [event("t")], partition=0)
    assert service.wait(timeout=60) == 1
    assert "has no order" in meltrun.log()
    assert meltrun.rows() == [{"id": 1}]


def test_new_topics_partitions_and_columns_need_no_restart(meltrun, kafka):
    prefix = new_name()
    kafka.produce(kafka.new_topic(name=f"{prefix}.a"), numbered(1))
    kafka.produce(kafka.new_topic(name=f"not{prefix}.a"), numbered(50, 51))
    refresh = "--kafka=topic.metadata.refresh.interval.ms=300"
    service = meltrun.serve(
        "ingest",
        kafka.url(),
        "--topic-pattern",
        rf"{prefix}\..*",
        "--table",
        TABLE,
        "--name",
        prefix,
        refresh,
        *FOLLOW,
        *QUICK_GROUP,
    )
    eventually(lambda: meltrun.numbers() == [0])
    kafka.produce(kafka.new_topic(name=f"{prefix}.b"), [{"n": 1, "more": "x"}])
    kafka.add_partitions(f"{prefix}.a", 2)
    kafka.produce(f"{prefix}.a", numbered(2, 3), partition=1)
    eventually(lambda: meltrun.numbers() == [0, 1, 2])
    meltrun.stop(service)
    assert meltrun.types() == {"n": "long", "more": "string"}


def test_outages_of_the_catalog_and_a_commit_that_lands_late(meltrun, kafka, reference_catalog, minio):
    topic, table = kafka.topic_of(numbered(2)), f"{new_name()}.orders"
    with Proxy(reference_catalog.uri) as proxy:
        meltrun.use(proxy.url, minio)
        options = [
            "--on-error",
            "reject",
            "--catalog-property",
            "rest.client.max-retries=0",
            "--property",
            "self-optimizing.enabled=false",
        ]
        service = meltrun.serve(*ingest(kafka, topic, *FOLLOW, *options, table=table))
        eventually(lambda: meltrun.numbers(table) == [0, 1])
        proxy.answer = lambda request: Reply(503)
        kafka.produce(topic, numbered(2, 4))
        eventually(lambda: meltrun.log().count("Starting again") >= 2)
        held = []

        def time_out_then_land_late(request):
            if b"add-snapshot" in request.body:
                held.append(request)
                if len(held) == 1:
                    return Reply(504)
                if len(held) == 2:
                    assert proxy.forward(held[0]).status == 200
            return proxy.forward(request)

        proxy.answer = time_out_then_land_late
        eventually(lambda: len(held) >= 2)
        kafka.produce(topic, numbered(4, 5))
        eventually(lambda: 4 in meltrun.numbers(table))
        assert meltrun.stop(service)["rejected"] == 0
        assert meltrun.numbers(table) == list(range(5))


def test_a_stale_process_is_refused_after_a_rebalance(meltrun, kafka):
    topic = kafka.topic_of(numbered(1))
    meltrun.run(*ingest(kafka, topic))
    kafka.produce(topic, numbered(1, 4))
    stale = meltrun.serve(*ingest(kafka, topic, "--follow", "--freshness", "1h", "--commit-rows", 2, *QUICK_GROUP))
    eventually(lambda: meltrun.numbers() == [0, 1, 2])  # And it holds the next.
    stale.send_signal(signal.SIGSTOP)
    fresh = meltrun.serve(*ingest(kafka, topic, *FOLLOW, *QUICK_GROUP))
    eventually(lambda: meltrun.numbers() == [0, 1, 2, 3])
    stale.send_signal(signal.SIGCONT)
    eventually(lambda: "another process has moved the position" in meltrun.log())
    for process in (stale, fresh):
        meltrun.stop(process)
    assert meltrun.numbers() == [0, 1, 2, 3]


def test_each_record_lands_once_through_kills_a_pause_and_a_broker_restart(meltrun, kafka):
    """Appends show a duplicate, and upserts a replay out of order. The template's tables appear as it goes."""
    rng = random.Random(1)
    topic, sent = kafka.new_topic(partitions=4), []
    group = f"meltrun-{topic}"
    meltrun.configure(f"""
        [[pipeline]]
        name = "{topic}"
        source = "{kafka.url(topic)}"
        freshness = "200ms"
        kafka = {{ "session.timeout.ms" = 1500, "heartbeat.interval.ms" = 200 }}
        route = [
            {{ table = "every.event", write_mode = "append" }},
            {{ table = "latest.row", key = "id", merge_sources = true }},
            {{ table = "by.{{table}}", write_mode = "append" }},
        ]
    """)
    done = threading.Event()

    def produce():
        while not done.wait(0.02):
            batch = [
                update(id=n % 97, n=n) | {"source": {"table": f"t{n // 1500}_{n % 2}"}}
                for n in range(len(sent), len(sent) + 10)
            ]
            kafka.send(topic, [{"value": one, "partition": one["after"]["id"] % 4} for one in batch])
            sent.extend(batch)

    def await_progress(members):
        eventually(lambda: len(kafka.members(group)) == members)
        before = len(meltrun.numbers("every.event"))
        eventually(lambda: len(meltrun.numbers("every.event")) > before)

    producer = threading.Thread(target=produce, daemon=True)
    producer.start()
    try:
        processes = [meltrun.serve("run"), meltrun.serve("run")]
        await_progress(members=2)
        for turn in range(4):
            time.sleep(rng.random() / 3)
            processes[turn % 2].kill()
            processes[turn % 2] = meltrun.serve("run")
            await_progress(members=2)
        meltrun.freeze(processes[0])
        await_progress(members=1)
        processes[0].send_signal(signal.SIGCONT)
        await_progress(members=2)
        kafka.kill()
        kafka.start()
        await_progress(members=2)
    finally:
        done.set()
        producer.join()
    eventually(lambda: status(meltrun)["lag"] == 0)
    for process in processes:
        meltrun.stop(process)
    assert meltrun.numbers("every.event") == list(range(len(sent)))
    assert meltrun.rows(table="latest.row") == replay(sent)
    for name in {one["source"]["table"] for one in sent}:
        assert meltrun.numbers(f"by.{name}") == [one["after"]["n"] for one in sent if one["source"]["table"] == name]


@pytest.mark.parametrize(
    ("arguments", "exit_status", "message"),
    [
        (["{url}typo"], 1, "has no topic"),
        (["kafka://{address}"], 2, "kafka://host:9092/topic"),
        (["kafka://me:secret@{address}/a"], 2, "Passwords and other settings go in --kafka"),
        (["{url}", "--kafka", "fetch.max.byte=1"], 2, "fetch.max.bytes"),
        (["{url}", "--kafka", "auto.offset.reset=latest"], 2, "--start-from"),
        (["{url}", "--start-from", "yesterday"], 2, "no place in a topic"),
        (["{url}", "--start-from", "group:nobody"], 1, "group nobody has no offsets"),
        (["{url}", "--topic-pattern", "("], 2, "not a regular expression"),
        (["{url}", "--input-format", "csv"], 2, "--schema"),
    ],
)
def test_mistakes_are_named(meltrun, kafka, arguments, exit_status, message):
    url = kafka.url(kafka.topic_of(numbered(1)))
    error = meltrun.fail(
        "ingest",
        *(one.format(url=url, address=kafka.address) for one in arguments),
        "--table",
        TABLE,
        status=exit_status,
    )
    assert message in error
    assert "secret" not in error

"""A log that no longer continues at the stored position stops the pipeline, and one that does never does."""

import json
import os
import re

from confluent_kafka import Producer

from harness import FOLLOW, TABLE, TIMEOUT_S, Meltrun, eventually

COMPACTED = {
    "cleanup.policy": "compact",
    "delete.retention.ms": "500",
    "segment.ms": "100",
    "min.cleanable.dirty.ratio": "0",
}


def numbered(*bounds):
    return [{"n": n} for n in range(*bounds)]


def ingest(kafka, topic, *options, table=TABLE):
    return ["ingest", kafka.url(topic), "--table", table, *options]


def rewrite_metadata(meltrun, change):
    for path in meltrun.folder.rglob("*.metadata.json"):
        path.write_text(change(path.read_text()))


def test_a_cluster_that_is_rebuilt_at_the_same_address_is_a_gap(meltrun, kafka, tmp_path_factory):
    topic = kafka.topic_of(numbered(5))
    mover = Meltrun(tmp_path_factory.mktemp("mover"))
    for one in (meltrun, mover):
        one.run(*ingest(kafka, topic))
    kafka.kill()
    kafka.format()
    kafka.start()
    kafka.produce(kafka.new_topic(name=topic), numbered(6))
    for options in ([], ["--name", "other"], ["--start-from", "earliest"]):
        assert "is in another cluster" in meltrun.fail(*ingest(kafka, topic, *options))
    assert (meltrun.numbers(), meltrun.json("pipeline", "status")[0]["state"]) == (list(range(5)), "failed")
    meltrun.run("pipeline", "seek", "--to", 5)
    meltrun.run(*ingest(kafka, topic))
    assert meltrun.numbers() == list(range(6))

    # At another address, it may be a copy of the topic or one with other records.
    rewrite_metadata(mover, lambda text: text.replace(kafka.address, "127.0.0.1:1"))
    assert "--start-from" in mover.fail(*ingest(kafka, topic), status=2)
    assert mover.json(*ingest(kafka, topic, "--name", "west", "--start-from", "latest"))["records"] == 0
    kafka.produce(topic, numbered(6, 7))
    mover.run(*ingest(kafka, topic, "--name", "west"))
    assert mover.numbers() == [0, 1, 2, 3, 4, 6]


def test_an_upgrade_that_brings_topic_ids_is_no_gap(meltrun, kafka):
    topic = kafka.topic_of(numbered(2))
    meltrun.run(*ingest(kafka, topic))
    # Brokers before 2.8 have no ids, and their positions go by the topic's name.
    rewrite_metadata(meltrun, lambda text: re.sub(r"(kafka:[\w-]+):[\w+/-]+:0", rf"\1:{topic}:0", text))
    kafka.produce(topic, numbered(2, 4))
    assert meltrun.json("pipeline", "status")[0]["lag"] == 2
    meltrun.run("pipeline", "seek", "--to", 3)
    meltrun.run(*ingest(kafka, topic))
    assert meltrun.numbers() == [0, 1, 3]
    meltrun.run("table", "rollback", TABLE, "--to", meltrun.json("table", "snapshots", TABLE)[0]["snapshot_id"])
    meltrun.run(*ingest(kafka, topic))
    assert meltrun.numbers() == [0, 1, 2, 3]
    kafka.delete_topic(topic)
    kafka.produce(kafka.new_topic(name=topic), numbered(9))
    assert "deleted and created again" in meltrun.fail(*ingest(kafka, topic))


def test_a_log_that_was_cut_back_and_has_grown_again_is_a_gap(meltrun, kafka):
    """A broker that restarts with the end of its log missing is a new leader that lacks records."""
    cut, level, intact = topics = [kafka.topic_of(numbered(3)) for _ in range(3)]
    segments = [kafka.folder / f"data/{topic}-0/{0:020}.log" for topic in (cut, level)]
    sizes = [path.stat().st_size for path in segments]
    for topic in topics:
        kafka.produce(topic, numbered(3, 5))
        meltrun.run(*ingest(kafka, topic, table=f"t.{topic}"))
    kafka.kill()
    for path, size in zip(segments, sizes, strict=True):
        os.truncate(path, size)
    kafka.start()
    del kafka.producer
    for topic, count in ((cut, 4), (level, 2), (intact, 1)):
        kafka.produce(topic, numbered(10, 10 + count))

    for topic in (cut, level):
        assert "cut back at offset 3" in meltrun.fail(*ingest(kafka, topic, table=f"t.{topic}"))
    assert "cut back" in meltrun.run(*ingest(kafka, cut, "--on-gap", "skip", table=f"t.{cut}")).stderr
    for topic in (cut, intact):
        meltrun.run(*ingest(kafka, topic, table=f"t.{topic}"))
    assert meltrun.numbers(f"t.{cut}") == [0, 1, 2, 3, 4, 10, 11, 12, 13]
    assert meltrun.numbers(f"t.{intact}") == [0, 1, 2, 3, 4, 10]


def test_a_partition_that_was_added_and_has_lost_records_is_a_gap(meltrun, kafka):
    topic = kafka.topic_of(numbered(1))
    meltrun.run(*ingest(kafka, topic))
    kafka.add_partitions(topic, 2)
    kafka.produce(topic, numbered(1, 4), partition=1)
    kafka.delete_records(topic, before=2, partition=1)
    assert f"{topic}[1]: offset 0 is next to be read" in meltrun.fail(*ingest(kafka, topic))
    meltrun.run(*ingest(kafka, topic, "--on-gap", "skip"))
    assert meltrun.numbers() == [0, 3]


def upsert(kafka, topic, *numbers):
    kafka.send(topic, [{"key": {"n": n}, "value": {"n": n}} for n in numbers])


def compact_until_gone(kafka, topic, offset):
    """Only a segment that has been closed by a later record is compacted."""
    eventually(lambda: upsert(kafka, topic, 9) or offset not in kafka.offsets(topic))


def test_a_tombstone_that_expired_unread_is_a_gap(meltrun, kafka):
    topic = kafka.new_topic(settings=COMPACTED)
    upsert(kafka, topic, 1, 2)
    meltrun.run(*ingest(kafka, topic, "--key", "n"))
    upsert(kafka, topic, 3)
    kafka.produce(topic, [None], key={"n": 1})
    compact_until_gone(kafka, topic, offset=3)
    for options in ([], FOLLOW):
        error = meltrun.fail(*ingest(kafka, topic, *options))
        assert "compaction has removed offset 3 unread" in error
        assert meltrun.numbers() == [1, 2, 3]
    assert "delete.retention.ms" in meltrun.run(*ingest(kafka, topic, "--on-gap", "skip")).stderr
    assert meltrun.numbers() == [1, 2, 3, 9]


def test_a_compacted_topic_is_no_gap_for_a_table_that_has_missed_no_delete(meltrun, kafka):
    topic = kafka.new_topic(settings=COMPACTED | {"delete.retention.ms": "3600000"})
    old = {"timestamp": 10**12}
    kafka.send(topic, [{"key": {"n": n}, "value": {"n": n}, **old} for n in (1, 2, 3, 3)])
    compact_until_gone(kafka, topic, offset=2)
    command = ingest(kafka, topic, "--key", "n", "--commit-rows", 1)
    meltrun.run(*command)
    # A first load that is interrupted goes on through holes that are older than it.
    meltrun.run("table", "rollback", TABLE, "--to", meltrun.json("table", "snapshots", TABLE)[0]["snapshot_id"])
    meltrun.run(*command)
    assert meltrun.numbers() == [1, 2, 3, 9]


def test_the_markers_of_transactions_are_no_lost_tombstones(meltrun, kafka):
    topic = kafka.new_topic(settings={"cleanup.policy": "compact", "delete.retention.ms": "1"})
    upsert(kafka, topic, 0)
    meltrun.run(*ingest(kafka, topic, "--key", "n"))
    producer = Producer(kafka.settings(**{"transactional.id": topic}))
    producer.init_transactions(TIMEOUT_S)
    for n, end in enumerate([producer.commit_transaction, producer.abort_transaction, producer.commit_transaction], 1):
        producer.begin_transaction()
        producer.produce(topic, json.dumps({"n": n}), json.dumps({"n": n}))
        producer.flush(TIMEOUT_S)
        end(TIMEOUT_S)
    eventually(lambda: meltrun.run(*ingest(kafka, topic)) and meltrun.numbers() == [0, 1, 3])


def test_a_tombstone_without_the_headers_of_its_route_is_not_ignored(meltrun, kafka):
    topic = kafka.new_topic()
    rows = [{"key": {"n": n}, "value": {"n": n}, "headers": {"type": "a" if n < 3 else "b"}} for n in (1, 2, 3)]
    tombstones = [{"key": {"n": n}, "value": None} for n in (1, 2, 3)]
    kafka.send(topic, [rows[0], rows[1], tombstones[1], rows[2], tombstones[2], tombstones[0]])
    error = meltrun.fail(*ingest(kafka, topic, "--key", "n", "--headers", "type=a"))
    assert "offset 5: this tombstone lacks the headers" in error
    assert meltrun.numbers() == [1]


def test_a_pipeline_with_another_filter_does_not_take_over_a_position(meltrun, kafka):
    topic = kafka.topic_of(numbered(4))
    meltrun.run(*ingest(kafka, topic, "--name", "low", "--where", "n < 2"))
    error = meltrun.fail(*ingest(kafka, topic, "--name", "high", "--where", "n >= 2"), status=2)
    assert "would miss the records" in error
    meltrun.run(*ingest(kafka, topic, "--name", "renamed", "--where", "n < 2"))

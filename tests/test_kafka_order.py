"""A key's changes are applied in order, also when they lie in several partitions because the topic has grown."""

import random
import signal
import time
import zlib
from contextlib import closing

import pytest

from brokers import QUICK_GROUP
from changes import create, delete, replay, update
from harness import FOLLOW, TABLE, eventually

LONG_AGO_MS = 10**12
HOUR_MS = 3_600_000


def send(kafka, topic, events, time_ms=None):
    """Partitions by a hash of the key, as producers do. `time_ms` gives the time of each event by its number."""
    count = kafka.partitions(topic)
    messages = []
    for number, one in enumerate(events):
        key = (one["after"] or one["before"])["id"]
        message = {"value": one, "key": {"id": key}, "partition": zlib.crc32(b"%d" % key) % count}
        messages.append(message | ({"timestamp": time_ms(number)} if time_ms else {}))
    kafka.send(topic, messages)


def ingest(kafka, topic, *options):
    return ["ingest", kafka.url(topic), "--table", TABLE, "--name", topic, *options]


def positions_say_merging(meltrun):
    return "merging" in meltrun.show()["properties"]["meltrun.positions"]


INSERTS = [create(id=n, n=0) for n in range(30)]
UPDATES = [update(id=n, n=1) for n in range(30)]


@pytest.mark.parametrize("options", [[], ["--commit-rows", 7]], ids=["one commit", "many"])
def test_a_topic_that_has_grown_gives_each_keys_latest_change(meltrun, kafka, options):
    topic = kafka.new_topic(partitions=2)
    send(kafka, topic, INSERTS)
    kafka.add_partitions(topic, 3)
    send(kafka, topic, UPDATES)
    meltrun.run(*ingest(kafka, topic, *options))
    assert meltrun.rows() == replay(UPDATES)


def test_a_message_dated_in_the_future_holds_nothing_back(meltrun, kafka):
    topic, early = kafka.new_topic(partitions=2), [create(id=n, n=1) for n in (100, 104)]
    send(kafka, topic, early, time_ms=lambda _: int(time.time() * 1000) + HOUR_MS)
    send(kafka, topic, INSERTS)
    kafka.add_partitions(topic, 3)
    send(kafka, topic, UPDATES)
    meltrun.run(*ingest(kafka, topic))
    assert meltrun.rows() == replay(early + UPDATES)


def test_messages_of_the_same_time_go_by_their_log_position(meltrun, kafka):
    events = [one | {"source": {"connector": "postgresql", "lsn": lsn}} for lsn, one in enumerate(INSERTS + UPDATES)]
    topic = kafka.new_topic(partitions=2)
    send(kafka, topic, events[:30], lambda _: LONG_AGO_MS)
    kafka.add_partitions(topic, 3)
    send(kafka, topic, events[30:], lambda _: LONG_AGO_MS)
    meltrun.run(*ingest(kafka, topic))
    assert meltrun.rows() == replay(UPDATES)


@pytest.mark.parametrize("seed", range(3))
def test_random_histories_with_growth_and_runs_that_stop_halfway(meltrun, kafka, seed):
    rng = random.Random(seed)
    topic, events = kafka.new_topic(partitions=1 + seed), []
    for turn in range(4):
        part = [update(id=rng.randrange(40), n=len(events) + n) for n in range(150)]
        part = [delete(id=one["after"]["id"]) if n and rng.random() < 0.2 else one for n, one in enumerate(part)]
        send(kafka, topic, part, lambda number, turn=turn: LONG_AGO_MS + turn * HOUR_MS + number)
        events += part
        if rng.random() < 0.3:
            meltrun.run(*ingest(kafka, topic))
        kafka.add_partitions(topic, kafka.partitions(topic) + rng.randrange(1, 3))
    command = ingest(kafka, topic, "--commit-rows", 70)
    meltrun.run(*command)
    assert meltrun.rows() == replay(events)
    # A rollback leaves what a crash after that commit would.
    snapshot = rng.choice(meltrun.json("table", "snapshots", TABLE))["snapshot_id"]
    meltrun.run("table", "rollback", TABLE, "--to", snapshot, "--force")
    meltrun.run(*command)
    assert meltrun.rows() == replay(events)


def test_a_large_backlog_is_merged_only_until_every_producer_has_seen_the_growth(meltrun, kafka):
    topic = kafka.new_topic(partitions=2)
    send(kafka, topic, [create(id=n, n=0) for n in range(20_000)], lambda _: LONG_AGO_MS)
    kafka.add_partitions(topic, 3)
    send(kafka, topic, [update(id=n, n=1) for n in range(20_000)], lambda _: LONG_AGO_MS + HOUR_MS)
    send(kafka, topic, [update(id=n % 100, n=n) for n in range(70_000)], lambda _: LONG_AGO_MS + 2 * HOUR_MS)
    assert meltrun.json(*ingest(kafka, topic, "--memory", "64MiB"))["records"] == 110_000
    assert meltrun.numbers() == [1] * 19_900 + list(range(69_900, 70_000))
    assert not positions_say_merging(meltrun)


def test_a_topic_grows_while_it_is_followed(meltrun, kafka):
    topic = kafka.new_topic(partitions=2)
    send(kafka, topic, INSERTS)
    meltrun.run(*ingest(kafka, topic))
    service = meltrun.serve(*ingest(kafka, topic, *FOLLOW, *QUICK_GROUP))
    eventually(lambda: kafka.members(f"meltrun-{topic}"))
    meltrun.freeze(service)
    send(kafka, topic, UPDATES)
    kafka.add_partitions(topic, 3)
    send(kafka, topic, [update(id=n, n=2) for n in range(30)])
    service.send_signal(signal.SIGCONT)
    eventually(lambda: meltrun.json("pipeline", "status")[0]["lag"] == 0)
    assert meltrun.numbers() == [2] * 30
    send(kafka, topic, [update(id=n, n=3) for n in range(30)])
    eventually(lambda: meltrun.numbers() == [3] * 30)
    meltrun.stop(service)


@pytest.mark.parametrize("grew_long_ago", [False, True])
def test_one_of_several_processes_merges_for_all(meltrun, kafka, grew_long_ago):
    topic = kafka.new_topic(partitions=2)
    start_ms = LONG_AGO_MS if grew_long_ago else int(time.time() * 1000) - 100_000
    send(kafka, topic, INSERTS, lambda _: start_ms)
    kafka.add_partitions(topic, 3)
    send(kafka, topic, UPDATES, lambda _: start_ms + 90_000)
    # A member that is no meltrun holds up the group, so that the two get their partitions together.
    with closing(kafka.consumer(f"meltrun-{topic}", **{"partition.assignment.strategy": "cooperative-sticky"})) as one:
        one.subscribe([topic])
        eventually(lambda: one.poll(0.1) or one.assignment())
        services = [meltrun.serve(*ingest(kafka, topic, *FOLLOW, *QUICK_GROUP)) for _ in range(2)]
        eventually(lambda: len(kafka.describe_group(f"meltrun-{topic}")) == 3)
    eventually(lambda: len(kafka.members(f"meltrun-{topic}")) == 2)
    eventually(lambda: [one["lag"] for one in meltrun.json("pipeline", "status")] == [0])
    assert meltrun.numbers() == [1] * 30
    for n in (2, 3):
        send(kafka, topic, [update(id=key, n=n) for key in range(30)])
        eventually(lambda n=n: meltrun.numbers() == [n] * 30)
    assert positions_say_merging(meltrun) != grew_long_ago
    assert sum(meltrun.stop(service)["records"] for service in services) == 120


def test_a_raw_backfill_is_replayed_in_order(meltrun, kafka):
    topic = kafka.new_topic(partitions=2)
    send(kafka, topic, INSERTS)
    kafka.add_partitions(topic, 3)
    send(kafka, topic, UPDATES)
    meltrun.run("ingest", kafka.url(topic), "--table", "old.raw", "--input-format", "raw")
    meltrun.run(*ingest(kafka, topic, "--backfill", "old.raw"))
    assert meltrun.rows() == replay(UPDATES)

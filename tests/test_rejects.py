"""meltrun rejects list, replay and clear."""

import random
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from changes import create, delete, replay, update
from harness import FOLLOW, TABLE, eventually, unordered
from peers import duckdb_rows

REJECT = "--on-error=reject"
AS_TEXT = "--schema=n string"


def rejects(meltrun, command, *options):
    return meltrun.json("rejects", command, TABLE, *options)


def outcome(meltrun, *options):
    report = rejects(meltrun, "replay", *options)
    return report["applied"], report["superseded"], report["kept"]


def values(meltrun):
    return {row["id"]: row["n"] for row in meltrun.rows()}


def test_list_shows_text_and_clear_removes_it(meltrun):
    meltrun.ingest([{"n": 1}, {"n": "two"}, "{broken"], REJECT)
    listed = rejects(meltrun, "list")
    assert [one["value"] for one in listed] == ['{"n": "two"}', "{broken"]
    assert listed[0]["reason"] == 'column n is of type long and cannot hold "two"'
    assert listed[0]["position"].endswith("orders.jsonl line 2")
    assert "the first 1 of 2" in meltrun.run("rejects", "list", TABLE, "--limit=1").stderr
    assert rejects(meltrun, "clear") == {"table": TABLE, "removed": 2}
    meltrun.ingest([{"n": 3}], REJECT)
    assert (rejects(meltrun, "list"), meltrun.numbers()) == ([], [1, 3])
    assert "there is no table" in meltrun.fail("rejects", "list", "shop.other")


def test_a_replay_applies_once_what_decodes_now(meltrun):
    meltrun.ingest([{"n": 1}, {"n": "two"}, "{broken"], REJECT)
    report = rejects(meltrun, "replay")
    assert (report["applied"], report["kept"]) == (0, 2)
    assert 'cannot hold "two"' in report["reasons"][0]["reason"]
    (meltrun.folder / f"{TABLE}.jsonl").unlink()
    assert outcome(meltrun, AS_TEXT) == (1, 0, 1)
    assert outcome(meltrun, AS_TEXT) == (0, 0, 1)
    assert meltrun.numbers() == ["1", "two"]
    assert [one["value"] for one in rejects(meltrun, "list")] == ["{broken"]


def test_a_replay_overwrites_no_newer_row(meltrun):
    bad = [update(id=key, n="bad") for key in (1, 2, 3)]
    meltrun.ingest([create(id=key, n=0) for key in (1, 2, 3)] + bad, "--key=id", REJECT)
    meltrun.ingest([update(id=2, n=2), delete(id=3)], "--key=id", REJECT)
    assert outcome(meltrun, AS_TEXT) == (1, 2, 0)
    assert values(meltrun) == {1: "bad", 2: "2"}


def test_a_newer_change_in_another_file_counts(meltrun):
    meltrun.write([create(id=2, n=0), create(id=1, n="bad")], "in/1.jsonl")
    meltrun.write([update(id=1, n=1), update(id=2, n="bad")], "in/2.jsonl")
    meltrun.run("ingest", "in", "--table", TABLE, "--key=id", REJECT)
    assert outcome(meltrun, AS_TEXT) == (1, 1, 0)
    assert values(meltrun) == {1: "1", 2: "bad"}


@pytest.mark.parametrize(("options", "expected"), [([], (0, 0, 2)), (["--version-column=v"], (2, 0, 0))])
def test_without_its_source_only_a_version_tells_what_is_newer(meltrun, options, expected):
    events = [{"id": 1, "v": 2, "n": 0}, {"id": 1, "v": 1, "n": "old"}, {"id": 2, "v": 1, "n": "new"}]
    meltrun.ingest(events, "--key=id", REJECT, *options)
    (meltrun.folder / f"{TABLE}.jsonl").unlink()
    assert outcome(meltrun, AS_TEXT) == expected
    assert values(meltrun) == ({1: "0", 2: "new"} if options else {1: 0})


def test_a_reject_without_its_values_is_read_again_and_masked(meltrun):
    meltrun.environment["MELTRUN_MASK_KEY"] = "a key of some length"
    meltrun.ingest(
        [{"n": 1, "email": "a@example.com"}, {"n": "two", "email": "a@example.com"}], REJECT, "--mask=email=hash"
    )
    assert [one["value"] for one in rejects(meltrun, "list")] == [None]
    source = meltrun.folder / f"{TABLE}.jsonl"
    source.rename(meltrun.folder / "away")
    assert "stored without its values" in rejects(meltrun, "replay", AS_TEXT)["reasons"][0]["reason"]
    (meltrun.folder / "away").rename(source)
    assert outcome(meltrun, AS_TEXT) == (1, 0, 0)
    assert [len(email) for email in {row["email"] for row in meltrun.rows()}] == [64]


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_rows_of_other_formats_are_read_within_their_file(meltrun, name):
    if name == "a.csv":
        (meltrun.folder / name).write_text('id,n\n1,1\n2,"two\nlines"\n')
    else:
        pq.write_table(pa.table({"id": [1, 2], "n": ["1", "two\nlines"]}), meltrun.folder / name)
    meltrun.run("ingest", name, "--table", TABLE, "--compute=size=n::text::long", "--schema=n string", REJECT)
    assert outcome(meltrun, "--compute=size=length(n)") == (1, 0, 0)
    assert values(meltrun) == {1: "1", 2: "two\nlines"}


def test_a_condition_is_not_stored_and_must_be_given_again(meltrun):
    where = "--where=id <> 3"
    meltrun.ingest([{"id": 1, "n": 1}, {"id": 2, "n": "two"}, {"id": 3, "n": "three"}], REJECT, where)
    assert "runs with --where, which is not stored" in meltrun.fail("rejects", "replay", TABLE, AS_TEXT, status=2)
    rejects(meltrun, "replay", AS_TEXT, where)
    assert values(meltrun) == {1: "1", 2: "two"}


def test_an_erased_row_is_not_replayed(meltrun):
    meltrun.ingest([create(id=1, n=0), create(id=2, n=0), update(id=1, n="bad")], "--key=id", REJECT)
    meltrun.run("erase", TABLE, "--where=id = 1")
    rejects(meltrun, "replay", AS_TEXT)
    assert list(values(meltrun)) == [2]


def test_a_replay_beside_a_running_pipeline_of_a_topic(meltrun, kafka):
    topic = kafka.new_topic(2)

    def send(*events):
        kafka.send(topic, [{"key": {"id": one["after"]["id"]}, "value": one, "headers": {"h": b"1"}} for one in events])

    send(create(id=0, n=0))
    service = meltrun.serve("ingest", kafka.url(topic), "--table", TABLE, REJECT, *FOLLOW)
    eventually(lambda: meltrun.numbers() == [0])
    send(*(update(id=key, n="bad") for key in range(6)), update(id=5, n=5))
    eventually(lambda: meltrun.numbers() == [0, 5] and len(rejects(meltrun, "list")) == 6)
    assert outcome(meltrun, AS_TEXT) == (5, 1, 0)
    send(update(id=0, n=7))
    eventually(lambda: values(meltrun) == {0: "7", 5: "5"} | dict.fromkeys(range(1, 5), "bad"))
    meltrun.stop(service)
    assert rejects(meltrun, "list") == []


@pytest.mark.parametrize("seed", range(4))
def test_killed_replays_end_as_if_nothing_had_been_rejected(meltrun, seed):
    chance = random.Random(seed)
    is_keyed = seed % 2 == 0
    events = [create(id=0, n=0)]
    for number in range(1, 300):
        key = chance.randrange(60) if is_keyed else number
        is_delete = is_keyed and chance.random() < 0.2
        events.append(delete(id=key) if is_delete else create(id=key, n=chance.choice([number, f"#{number}"])))
    options = ["--key=id"] if is_keyed else []
    source = events if is_keyed else [one["after"] for one in events]
    meltrun.ingest(source, REJECT, f"--commit-rows={chance.choice([7, 1000])}", *options)
    for _ in range(8):
        process = meltrun.start("rejects", "replay", TABLE, AS_TEXT)
        time.sleep(chance.uniform(0.01, 0.15))
        process.kill()
        process.wait()
    assert outcome(meltrun, AS_TEXT)[2] == 0
    expected = unordered({"id": row["id"], "n": str(row["n"])} for row in replay(events))
    assert unordered(meltrun.rows()) == unordered(duckdb_rows(meltrun)) == expected


def test_a_new_rule_takes_the_values_out_of_stored_rejects(meltrun):
    meltrun.ingest([{"n": 1, "email": "zebra"}, {"n": "zebra", "email": "zebra"}], REJECT)
    meltrun.ingest([], REJECT, "--drop=email")
    (listed,) = rejects(meltrun, "list")
    assert (listed["value"], "zebra" in listed["reason"]) == (None, False)
    assert outcome(meltrun, AS_TEXT, "--drop=email") == (1, 0, 0)
    assert meltrun.rows() == [{"n": "1"}, {"n": "zebra"}]

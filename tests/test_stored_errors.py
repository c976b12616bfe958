"""What is stored about a bad record: no value in a table's metadata, and no left-out column in its rejects."""

import pytest

from harness import TABLE

SECRET = "hunter"
GOOD = {"id": 1, "n": 1, "at": "2024-01-01T00:00:00Z", "ssn": SECRET}
BAD_LINES = [
    f'{{"id": 2, "ssn": "{SECRET}", "n": "x"}}',
    f'{{"id": 2, "n": "{SECRET}"}}',
    f'{{"id": 2, "n": ["{SECRET}"]}}',
    f'{{"ssn": "{SECRET}", oops}}',
    f'"{SECRET}"',
    f"{SECRET} {SECRET}",
]


def files_with_secret(meltrun, pattern="*.metadata.json"):
    return [path for path in (meltrun.folder / "warehouse").rglob(pattern) if SECRET.encode() in path.read_bytes()]


@pytest.mark.parametrize(
    "options",
    [
        ["--select", "id,n"],
        ["--schema", "at timestamptz", "--tiles", "time=at", "--tiles", "every=1m", "--tiles", "aggregates=max(n)"],
        ["--schema-changes", "ignore"],
    ],
    ids=["select", "tiles", "ignore"],
)
def test_a_route_that_leaves_columns_out_rejects_no_values(meltrun, options):
    assert meltrun.ingest([GOOD, *BAD_LINES], "--on-error", "reject", *options)["rejected"] == len(BAD_LINES)
    rejects = meltrun.sql(f'FROM {TABLE}_rejects ORDER BY "offset"')
    assert [one["position"] for one in rejects] == [f"{TABLE}.jsonl line {n}" for n in range(2, 8)]
    assert {one["value"] for one in rejects} == {None}
    assert rejects[0]["reason"] == "column n is of type long and cannot hold ..."
    assert SECRET not in str(rejects)


def test_a_rejected_message_loses_its_key_and_headers_too(meltrun, kafka):
    topic = kafka.topic_of([GOOD, {"n": "x"}], key=SECRET.encode(), headers={"ssn": SECRET})
    meltrun.run("ingest", kafka.url(topic), "--table", TABLE, "--select", "n", "--on-error", "reject")
    (one,) = meltrun.rows(table=f"{TABLE}_rejects")
    assert (one["topic"], one["offset"], one["key"], one["value"], one["headers"]) == (topic, 1, None, None, [])


@pytest.mark.parametrize("line", BAD_LINES[1:])
def test_the_last_error_is_stored_without_values(meltrun, line):
    assert SECRET in meltrun.fail("ingest", meltrun.write([{"id": 1, "n": 1}, line]), "--table", TABLE)
    assert not files_with_secret(meltrun)
    (status,) = meltrun.json("pipeline", "status")
    assert status["last_error"].startswith(("events.jsonl line 2: column n is", "events.jsonl line 2: the line is not"))


def test_the_last_error_of_a_mirror_is_stored_without_values(meltrun, database):
    database.run("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, '1')")
    command = ["ingest", database.url, "--table", "m.{table}", "--schema", "v long"]
    meltrun.run(*command)
    database.run(f"INSERT INTO t VALUES (2, '{SECRET}')")
    assert SECRET in meltrun.fail(*command)
    assert not files_with_secret(meltrun)
    assert "column v" in meltrun.json("pipeline", "status")[0]["last_error"]

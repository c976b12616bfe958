"""The meter against independent counts, the ledger, and what `meltrun cost` makes of it."""

import datetime
import os
import subprocess
from collections import Counter

import pytest

from harness import TABLE, eventually
from peers import pyiceberg_catalog
from servers import METHODS, requests_seen_by

DIMENSIONS = ["compute", "state", "network", "sink"]
LISTS = ["pipelines", "optimizer_groups", "queries", "overhead", "other_storage"]


def rows(count, start=0):
    return [{"id": n, "noise": os.urandom(24).hex()} for n in range(start, start + count)]


def named(items):
    return {item["name"]: item for item in items}


def test_the_ledger_has_exactly_the_requests_that_minio_counts(meltrun, minio):
    # The ledger's own last write cannot be in it, so it gets another bucket.
    meltrun.use("sqlite:///catalog.db", minio, MELTRUN_WAREHOUSE=f"s3://{minio.new_bucket()}")
    meltrun.ingest([{"n": 1}], table="other.table")
    meltrun.run("table", "drop", "other.table")
    bucket = minio.new_bucket()
    meltrun.environment |= {"MELTRUN_WAREHOUSE": f"s3://{bucket}", "MELTRUN_LEDGER": "on"}
    before = requests_seen_by(minio, bucket)
    start = datetime.datetime.now(datetime.UTC).isoformat()

    parts = ["--storage-property", f"s3.multipart.part-size-bytes={5 << 20}"]
    meltrun.ingest(rows(300_000), "--key", "id", *parts)
    meltrun.ingest(rows(100), "--commit-rows", 20)
    meltrun.run("optimize", TABLE, "--mode", "full", *parts)
    assert meltrun.sql(f"select count(*) as n, min(noise) from {TABLE}")[0]["n"] == 300_000
    meltrun.run("clean", TABLE, "--older-than", "0s", "--orphans")

    report = meltrun.json("cost", "--from", start)
    usage = Counter(named(report["tables"])[TABLE]["usage"])
    total = Counter(report["total"]["usage"])
    assert usage["put_requests"] == total["put_requests"]
    seen = requests_seen_by(minio, bucket) - before
    assert seen.keys() == METHODS.keys()
    assert {name: total[name] for name in METHODS} == seen


def test_the_ledger_has_the_cpu_time_that_the_kernel_counts(meltrun, kafka):
    topic = kafka.new_topic()
    # Enough that the 30 ms which follow the last reading of the meters weigh little.
    for start in range(0, 1_000_000, 50_000):
        kafka.produce(topic, rows(50_000, start))
    pipeline = '[[pipeline]]\nname = "{}"\nsource = "{}"\ntable = "shop.{}"\nkey = ["id"]\ncommit_rows = 20000\n'
    small = meltrun.write(rows(10))
    meltrun.configure(pipeline.format("busy", kafka.url(topic), "a") + pipeline.format("quiet", small, "b"))
    process = meltrun.start("run", "--once", stdout=subprocess.DEVNULL)
    *_, used = os.wait4(process.pid, 0)
    report = meltrun.json("cost")
    assert report["total"]["cpu_hours"] * 3600 == pytest.approx(used.ru_utime + used.ru_stime, rel=0.05)
    busy, quiet = (named(report["pipelines"])[name] for name in ("busy", "quiet"))
    assert (busy["usage"]["records"], quiet["usage"]["records"]) == (1_000_000, 10)
    assert busy["cpu_hours"] > 10 * quiet["cpu_hours"] > 0
    assert busy["usage"]["broker_bytes"] > busy["usage"]["record_bytes"] > quiet["usage"]["broker_bytes"] == 0
    assert busy["upkeep_usd"] > 0


def test_every_view_adds_up_and_other_engines_read_the_ledger(meltrun):
    meltrun.ingest(rows(100), "--key", "id", "--name", "orders", "--owner", "checkout", "--commit-rows", 10)
    meltrun.ingest(rows(50), "--name", "clicks", "--owner", "growth", table="web.clicks")
    meltrun.run("optimize", TABLE, "--mode", "full")
    meltrun.run("sql", f"from {TABLE}", "--ledger", "on")
    report = meltrun.json("cost")

    items = [item for name in LISTS for item in report[name]]
    assert [item["name"] for item in items] == ["orders", "clicks", "default", f"from {TABLE}"]
    assert sum(item["usd"] for item in items) == pytest.approx(report["total"]["usd"])
    for item in items:
        assert sum(item[name] for name in DIMENSIONS) == pytest.approx(item["usd"])
        assert item["dominant"] == max(DIMENSIONS, key=item.get)
    orders = items[0]
    assert (orders["owner"], orders["usage"]["commits"]) == ("checkout", 10)
    assert orders["usd_per_million_records"] == pytest.approx(orders["usd"] * 10_000)
    assert orders["stored"]["data_bytes"] == meltrun.show()["data_bytes"]
    assert orders["stored"]["history_bytes"] > 0
    assert named(report["owners"])["checkout"]["usd"] == orders["usd"]
    assert named(report["tables"])[TABLE]["usd"] == pytest.approx(orders["usd"] + orders["upkeep_usd"], rel=0.01)

    ledger = pyiceberg_catalog(meltrun).load_table("meltrun.ledger").scan().to_arrow()
    assert sum(ledger["put_requests"].to_pylist()) == report["total"]["usage"]["put_requests"]
    assert meltrun.sql("select sum(records) as n from meltrun.ledger") == [{"n": 150}]
    for by, name in {
        "pipeline": "orders",
        "table": TABLE,
        "owner": "growth",
        "group": "default",
        "query": "from",
    }.items():
        text = meltrun.run("cost", "--by", by).stdout
        assert name in text
        assert "Estimates" in text


def test_only_commands_that_commit_write_the_ledger(meltrun):
    assert "nothing is recorded" in meltrun.run("cost").stdout
    meltrun.ingest(rows(1), "--ledger", "off")
    for command in (["sql", f"from {TABLE}"], ["scan", TABLE], ["optimize", TABLE, "--dry-run"], ["cost"]):
        meltrun.run(*command)
    meltrun.ingest([])
    assert not (meltrun.folder / "warehouse/meltrun").exists()
    meltrun.ingest(rows(1))
    assert meltrun.json("cost")["total"]["usage"]["records"] == 1
    assert meltrun.json("table", "list") == [TABLE]
    assert meltrun.json("cost", "--until", "2020-01-01")["pipelines"] == []


def test_a_table_without_a_commit_in_the_period_still_costs_its_bytes(meltrun):
    for _ in range(2):
        meltrun.ingest(rows(1000))
    (table,) = meltrun.json("cost", "--from", datetime.datetime.now(datetime.UTC).isoformat())["tables"]
    assert (table["name"], table["stored"]["data_bytes"]) == (TABLE, meltrun.show()["data_bytes"])
    assert table["usd"] == table["state"] > 0


def test_the_ledger_keeps_itself_small(meltrun):
    for _ in range(33):
        meltrun.ingest(rows(1))
    assert meltrun.show("meltrun.ledger")["data_files"] < 32
    assert meltrun.json("cost")["total"]["usage"]["records"] == 33


def test_a_ledger_that_cannot_be_written_stops_nothing(meltrun):
    meltrun.ingest([{"n": 1}], "--ledger", "off", table="meltrun.ledger")
    result = meltrun.run("ingest", meltrun.write([{"n": 2}]), "--table", TABLE)
    assert "the cost was not recorded" in result.stderr
    assert (meltrun.numbers(), meltrun.numbers("meltrun.ledger")) == ([2], [1])


def test_a_running_process_shows_what_it_has_not_written_yet(meltrun):
    meltrun.configure(f'[[pipeline]]\nsource = "{meltrun.write(rows(3))}"\ntable = "{TABLE}"\nfreshness = "200ms"')
    with meltrun.serving() as site:
        eventually(lambda: site.get("/api/cost")["total"]["usage"]["records"] == 3)
        site.post("/api/sql", {"query": "select  42"})
    report = meltrun.json("cost")
    assert report["total"]["usage"]["records"] == 3
    assert named(report["queries"])["select 42"]["compute"] > 0


def test_prices_can_be_edited(meltrun):
    meltrun.ingest(rows(10))
    shown = meltrun.run("cost", "--show-prices").stdout
    until = ["--until", datetime.datetime.now(datetime.UTC).isoformat()]
    usual = meltrun.json("cost", *until)
    assert meltrun.json("cost", *until, "--prices", meltrun.write([shown], "same.toml")) == usual
    meltrun.write(["put_thousand = 1000\nget_thousand = 0"], "ours.toml")
    meltrun.configure('prices = "ours.toml"')
    (pipeline,) = meltrun.json("cost")["pipelines"]
    assert pipeline["sink"] == pytest.approx(pipeline["usage"]["put_requests"])
    assert pipeline["compute"] == usual["pipelines"][0]["compute"]


@pytest.mark.parametrize(
    ("text", "message"),
    [("cpu_huor = 1", "cpu_hour"), ('cpu_hour = "0,04"', "line 1"), ("cpu_hour = -1", "not a price"), ("a,b", "TOML")],
)
def test_bad_prices_are_refused(meltrun, text, message):
    assert message in meltrun.fail("cost", "--prices", meltrun.write([text], "prices.toml"), status=2)

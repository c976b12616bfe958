"""A pipeline with a budget commits less often, says so, and keeps every record."""

import subprocess
import time

import pytest

from changes import create
from harness import TABLE, eventually, lines
from tails import NO_OPTIMIZER, add, committed, live, numbered, of_table, pipeline, snapshots, synced

LENGTHENED = "to stay within its budget"
UNMET = "cannot be met"
ESTIMATES = ["expected_usd_per_month", "freshness_seconds", "unread_freshness_seconds", "is_met"]


class Feed:
    """Keeps a file growing, so that every round has something to commit."""

    def __init__(self, meltrun, records_of=lambda n: [{"n": n}]):
        self.meltrun, self.records_of = meltrun, records_of
        self.count = 0
        self.source = self.grow()

    def grow(self):
        self.count += 1
        return add(self.meltrun, self.records_of(self.count - 1))

    def until(self, condition):
        eventually(lambda: self.grow() and condition())


def budget(site):
    (status,) = site.get("/api/pipelines")
    return status["budget"]


def test_a_tight_budget_spaces_commits_and_readers_do_not_notice(meltrun):
    feed = Feed(meltrun)
    meltrun.configure(pipeline(feed.source, freshness="100ms", budget=20) + NO_OPTIMIZER)
    with meltrun.serving() as site:
        feed.until(lambda: LENGTHENED in meltrun.log() and budget(site)["is_met"])
        chosen = budget(site)
        assert chosen["usd_per_month"] == 20
        assert 0 < chosen["expected_usd_per_month"] <= 20 * 1.01
        assert 0.1 <= chosen["freshness_seconds"] <= chosen["unread_freshness_seconds"] <= 3600
        # $20 buy four million writes, which is not even one commit a second.
        assert chosen["unread_freshness_seconds"] > 1

        before, start = len(snapshots(meltrun)), time.monotonic()
        feed.until(lambda: time.monotonic() > start + 2)
        assert len(snapshots(meltrun)) - before <= 2 + (time.monotonic() - start)
        assert synced(meltrun) == numbered(feed.count)
    assert UNMET not in meltrun.log()
    assert committed(meltrun) == numbered(feed.count)


def test_the_longest_freshness_wins_over_a_budget(meltrun):
    feed = Feed(meltrun)
    meltrun.configure(pipeline(feed.source, freshness="100ms", freshness_max="500ms", budget=0.01) + NO_OPTIMIZER)
    with meltrun.serving() as site:
        feed.until(lambda: UNMET in meltrun.log() and budget(site)["is_met"] is False)
        chosen = budget(site)
        assert chosen["freshness_seconds"] == chosen["unread_freshness_seconds"] == 0.5
        assert chosen["expected_usd_per_month"] > chosen["usd_per_month"] == 0.01
        feed.grow()
        eventually(lambda: committed(meltrun) == numbered(feed.count))


def test_a_generous_budget_changes_nothing(meltrun):
    feed = Feed(meltrun)
    meltrun.configure(pipeline(feed.source, freshness="100ms", budget=1_000_000) + NO_OPTIMIZER)
    with meltrun.serving() as site:
        feed.until(lambda: budget(site)["is_met"] is not None)
        chosen = budget(site)
        assert (chosen["is_met"], chosen["freshness_seconds"], chosen["unread_freshness_seconds"]) == (True, 0.1, 0.1)
        assert 0 < chosen["expected_usd_per_month"] < 1_000_000
        eventually(lambda: committed(meltrun) == numbered(feed.count))
    assert LENGTHENED not in meltrun.log()
    assert UNMET not in meltrun.log()


def test_the_api_before_the_first_estimate_and_without_a_budget(meltrun):
    source = add(meltrun, numbered(1))
    meltrun.configure(pipeline(source, "t.bound", budget=20) + pipeline(source, "t.free"))
    with meltrun.serving() as site:
        budgets = {one["name"]: one["budget"] for one in site.get("/api/pipelines")}
    assert budgets == {"t.bound": {"usd_per_month": 20, **dict.fromkeys(ESTIMATES)}, "t.free": None}


def test_tables_that_nobody_reads_wait_first(meltrun):
    tables = ["shop.read", "shop.unread"]

    def commits():
        live(meltrun, table="shop.read")
        return [len(snapshots(meltrun, table)) for table in tables]

    feed = Feed(meltrun, lambda n: [of_table(name, create(id=n)) for name in ("read", "unread")])
    meltrun.configure(pipeline(feed.source, "shop.{table}", key="id", freshness="100ms", budget=40) + NO_OPTIMIZER)
    with meltrun.serving() as site:
        eventually(lambda: meltrun.json("table", "list") == tables)
        feed.until(lambda: commits() and LENGTHENED in meltrun.log() and budget(site)["is_met"])
        chosen = budget(site)
        assert chosen["unread_freshness_seconds"] > chosen["freshness_seconds"]
        read, unread = commits()
        feed.until(lambda: commits()[0] >= read + 6)
        assert commits()[1] <= unread + 3
    assert [len(committed(meltrun, table)) for table in tables] == [feed.count] * 2


def test_a_pipe_is_never_made_to_wait(meltrun):
    options = ["--follow", "--freshness", "100ms", "--budget", "0.01"]
    process = meltrun.serve("ingest", "-", "--table", TABLE, *options, stdin=subprocess.PIPE)
    sent = []

    def send_and_await_its_commit():
        sent.append({"n": len(sent)})
        process.stdin.write(lines(sent[-1:]).encode())
        process.stdin.flush()
        eventually(lambda: committed(meltrun) == numbered(len(sent)))

    eventually(lambda: send_and_await_its_commit() or UNMET in meltrun.log())
    for _ in range(3):
        send_and_await_its_commit()
    assert LENGTHENED not in meltrun.log()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--follow", "--budget", "abc"], "--budget"),
        (["--follow", "--budget", "0"], "--budget"),
        (["--follow", "--budget=-5"], "--budget"),
        (["--follow", "--budget", "nan"], "--budget"),
        (["--budget", "20"], "--follow"),
        (["--follow", "--live", "5"], "--live"),
        (["--follow", "--commit-on-read", "soon"], "--commit-on-read"),
        (["--follow", "--budget", "20", "--freshness", "1m", "--freshness-max", "10s"], "--freshness-max"),
    ],
    ids=str,
)
def test_a_wrong_value_is_refused(meltrun, options, message):
    assert message in meltrun.fail("ingest", add(meltrun, numbered(1)), "--table", TABLE, *options, status=2)
    assert committed(meltrun) is None


@pytest.mark.parametrize("key", ["budget", "freshness_max", "live", "commit_on_read"])
def test_a_wrong_value_in_the_file_is_named_by_its_key(meltrun, key):
    meltrun.configure(pipeline(add(meltrun, numbered(1)), **{"budget": 20, key: "much"}))
    error = meltrun.fail("run", status=2)
    assert key in error
    assert "there is no key" not in error

"""Optimizing as a command, and beside other writers."""

import os
import random
import subprocess
import threading

import pytest
from py4j.protocol import Py4JJavaError

from changes import delete, replay, update
from harness import TABLE, TIMEOUT_S, eventually, lines, unordered
from peers import duckdb_rows, rows_of
from proxy import Proxy, Reply
from servers import new_name

# With these, a file of some hundred rows is a large one.
SMALL_TARGET = {"self-optimizing.target-size": 20_000, "self-optimizing.fragment-ratio": 4}
AS_OPTIONS = [f"--property={name}={value}" for name, value in SMALL_TARGET.items()]


def noisy(ids):
    return [update(id=n, v=os.urandom(20).hex()) for n in ids]


def data_files(meltrun):
    return {file["path"] for file in meltrun.json("table", "files", TABLE) if file["content"] == "data"}


@pytest.mark.parametrize("version", [2, 3])
def test_each_kind_of_pass(meltrun, spark, version):
    events = noisy(range(3000))
    meltrun.ingest(events, "--key=id", "--commit-rows=1000", f"--format-version={version}", *AS_OPTIONS)
    large = data_files(meltrun)
    events += (changes := [*noisy(range(0, 3000, 50)), *(delete(id=n) for n in range(1, 400))])
    meltrun.ingest(changes[:60], "--deletes=equality", "--commit-rows=5")
    meltrun.ingest(changes[60:], "--deletes=equality")
    before = meltrun.show()
    assert before["health"]["score"] < 80
    assert "13 equality-delete files" in meltrun.run("table", "show", TABLE).stdout

    (plan,) = meltrun.json("optimize", TABLE, "--dry-run")["plans"]
    assert (plan["mode"], set(plan["convert_files"])) == ("minor", large)
    assert set(plan["rewrite_files"]) == data_files(meltrun) - large
    assert plan["rewrite_bytes"] + plan["convert_bytes"] == before["data_bytes"]
    assert "minor pass: 12 fragments, 13 delete files" in meltrun.run("optimize", TABLE, "--dry-run").stdout
    assert meltrun.show() == before

    for mode, large_left, position_deletes in [("minor", 3, 452), ("major", 2, 40), ("full", 0, 0)]:
        meltrun.run("optimize", TABLE, "--mode", mode)
        shown = meltrun.show()
        assert len(large & data_files(meltrun)) == large_left
        assert (shown["equality_deletes"], shown["position_deletes"]) == (0, position_deletes)
        assert meltrun.rows() == spark.rows(meltrun) == duckdb_rows(meltrun) == replay(events)
        assert meltrun.json("optimize", TABLE, "--mode", mode)["commits"] == 0
    assert [one["mode"] for one in meltrun.passes()] == ["minor", "minor", "major", "full"]
    assert shown["health"] == {"score": 100, "reasons": []}
    assert 1.5 < shown["write_amplification"] < 2.5


def test_the_filter_limits_what_is_rewritten(meltrun):
    rows = [{"id": n, "day": n % 3} for n in range(12)]
    meltrun.ingest(rows, "--commit-rows=3", "--partition-by=day", "--property=self-optimizing.enabled=false")
    assert (
        "Did you mean self-optimizing.filter?" in meltrun.run("table", "set", TABLE, "self-optimizing.fitler=1").stderr
    )
    meltrun.run("table", "set", TABLE, "self-optimizing.filter=day >= 1")
    assert [plan["partition"] for plan in meltrun.json("optimize", TABLE)["plans"]] == ["day=1", "day=2"]
    assert (meltrun.show()["data_files"], meltrun.rows()) == (6, unordered(rows))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("self-optimizing.fragment-ratio=0", "at least 1"),
        ("self-optimizing.quota=half", "a number"),
        ("self-optimizing.minor.trigger.interval=soon", "milliseconds"),
        ("self-optimizing.filter=dy > 1", "dy"),
        ("history.expire.max-snapshot-age-ms=old", "milliseconds"),
        ("data-expire.enabled=true", "needs data-expire.field"),
        ("data-expire.retention-time=30", "Give its unit"),
        ("data-expire.level=row", "partition, file"),
        ("data-expire.datetime-string-pattern=dd/MM/yyyy", "in that order"),
        ("data-expire.enabled=true|data-expire.field=ok|data-expire.retention-time=1d", "of type boolean"),
        ("tag.auto-create.tag-format=tag-yyyy", "single quotes"),
    ],
)
def test_a_setting_that_makes_no_sense_is_refused(meltrun, setting, message):
    meltrun.ingest([{"day": 1, "ok": True}])
    assert message in meltrun.fail("table", "set", TABLE, *setting.split("|"))


def test_equality_deletes_far_larger_than_memory(meltrun):
    count = 900_000
    meltrun.ingest([f'{{"id":"key {n}"}}' for n in range(count)], "--key=id", "--commit-rows=300000", *AS_OPTIONS)
    gone = [f'{{"op":"d","before":{{"id":"key {n}"}}}}' for n in range(count) if n % 9]
    meltrun.run("ingest", meltrun.write(gone), "--table", TABLE, "--deletes=equality", "--commit-rows=200000")
    start = meltrun.show()["snapshot_id"]
    assert '"delete_sets_spilled":1' in meltrun.run("scan", TABLE, "--memory=16MiB", "--stats").stderr
    for mode in ("minor", "full"):
        meltrun.run("optimize", TABLE, "--mode", mode, "--memory=16MiB")
        assert meltrun.show()["equality_deletes"] == 0
        assert {row["id"] for row in meltrun.json("scan", TABLE)} == {f"key {n}" for n in range(0, count, 9)}
        meltrun.run("table", "rollback", TABLE, "--to", start)


@pytest.mark.parametrize(("version", "kind"), [(3, "position"), (2, "position"), (3, "equality")])
def test_beside_a_writer_that_never_pauses(meltrun, spark, version, kind):
    rng, done = random.Random(version), threading.Event()
    events = noisy(range(20_000))
    meltrun.ingest(events, "--key=id", "--commit-rows=5000", f"--format-version={version}")
    writer = meltrun.serve(
        "ingest", "-", "--table", TABLE, "--commit-rows=20", "--deletes", kind, stdin=subprocess.PIPE
    )

    def feed():
        while not done.is_set():
            events.extend(
                more := [*noisy(rng.sample(range(20_000), 18)), *(delete(id=rng.randrange(20_000)) for _ in range(2))]
            )
            writer.stdin.write(lines(more).encode())

    feeder = threading.Thread(target=feed, daemon=True)
    feeder.start()
    eventually(lambda: meltrun.show()["snapshots"] > 8)
    reports = []
    for mode in ["full", "minor", "full", "major", "full"]:
        reports.append(meltrun.json("optimize", TABLE, "--mode", mode))
        meltrun.run("clean", TABLE, "--older-than=0s")
    done.set()
    feeder.join(TIMEOUT_S)
    writer.communicate(timeout=TIMEOUT_S)
    assert writer.returncode == 0, meltrun.log()
    assert all(report["commits"] > 0 for report in reports)
    assert kind == "equality" or sum(report["deletes_carried"] for report in reports) > 0
    assert meltrun.rows() == spark.rows(meltrun) == replay(events)


class Shared:
    """A table that Spark made, in a REST catalog that each engine reaches through a proxy of its own."""

    def __init__(self, meltrun, spark, deletes, store, ours, theirs, version):
        self.meltrun, self.session, self.deletes, self.catalog = meltrun, spark.session, deletes, new_name()
        self.table, self.ours, self.theirs = f"{new_name()}.orders", ours, theirs
        self.name = f"{self.catalog}.{self.table}"
        spark.attach(self.catalog, {"type": "rest", "uri": theirs.url, **store.properties})
        meltrun.use(ours.url, store)
        properties = {
            "write.format.default": "parquet",
            "write.delete.format.default": "parquet",
            "format-version": version,
            "write.delete.mode": "merge-on-read",
            "self-optimizing.min-plan-interval": 0,
        }
        listed = ", ".join(f"'{name}' = '{value}'" for name, value in properties.items())
        self.session.sql(f"CREATE NAMESPACE {self.name.rsplit('.', 1)[0]}")
        self.session.sql(
            f"CREATE TABLE {self.name} (id long, v long) PARTITIONED BY (bucket(2, id)) TBLPROPERTIES ({listed})"
        )
        self.model = dict.fromkeys(range(200), 0)
        for first in (0, 100):
            self.session.sql(f"INSERT INTO {self.name} SELECT id, 0 FROM range({first}, {first + 100})")

    def by_position(self, ids):
        self.session.sql(f"DELETE FROM {self.name} WHERE id IN ({', '.join(map(str, ids))})")
        for n in ids:
            self.model.pop(n, None)

    def by_equality(self, ids):
        """Upserts one row at a time, as Flink would."""
        table = self.session._jvm.org.apache.iceberg.spark.Spark3Util.loadIcebergTable(
            self.session._jsparkSession, self.name
        )
        for n in ids:
            self.model[n] = self.model.get(n, 0) + 1
            rows = self.session.sql(f"SELECT {n}L AS id, {self.model[n]}L AS v")._jdf.collectAsList()
            self.deletes.byEquality(table, 0, ["id"], rows, True)

    def rewrite(self):
        options = "map('rewrite-all', 'true')"
        self.session.sql(f"CALL {self.catalog}.system.rewrite_data_files('{self.table}', options => {options})")

    def optimize(self, mode):
        return self.meltrun.json("optimize", self.table, "--mode", mode)

    @staticmethod
    def before_commit(proxy, action):
        def answer(request):
            if request.method == "POST" and b"add-snapshot" in request.body:
                proxy.answer = proxy.forward
                if reply := action():
                    return reply
            return proxy.forward(request)

        proxy.answer = answer

    def assert_rows(self):
        expected = unordered({"id": n, "v": v} for n, v in self.model.items())
        assert self.meltrun.rows(table=self.table) == rows_of(self.session.table(self.name).toArrow()) == expected


@pytest.fixture(params=[2, 3])
def shared(request, meltrun, spark, deletes, minio, reference_catalog):
    with Proxy(reference_catalog.uri) as ours, Proxy(reference_catalog.uri) as theirs:
        yield Shared(meltrun, spark, deletes, minio, ours, theirs, request.param)


def test_javas_deletes_land_during_a_rewrite(shared):
    shared.by_position([1, 150])
    shared.before_commit(shared.ours, lambda: shared.by_position([2, 3, 151]) or shared.by_equality([4, 152]))
    report = shared.optimize("full")
    assert (report["commits"], report["data_files_removed"], report["deletes_carried"]) == (1, 4, 3)
    shared.assert_rows()
    shared.by_position([5, 6])  # Java merges these with the deletes that were carried.
    shared.assert_rows()


def test_spark_rewrites_first(shared):
    for mode in ("full", "minor"):
        shared.by_equality([1, 2])
        shared.before_commit(shared.ours, shared.rewrite)
        assert shared.optimize(mode)["data_files_added"] == 0
        shared.assert_rows()


def test_a_conversion_stops_sparks_rewrite_from_bringing_rows_back(shared):
    def convert():
        shared.by_equality([7])
        assert shared.optimize("minor")["data_files_converted"] == 1

    shared.meltrun.run("table", "set", shared.table, "self-optimizing.fragment-ratio=1000000000")
    shared.before_commit(shared.theirs, convert)
    with pytest.raises(Py4JJavaError, match=r"found new (position )?delete"):
        shared.rewrite()
    assert shared.meltrun.show(shared.table)["equality_deletes"] == 0
    shared.assert_rows()


def test_the_service_beside_java_writing_and_rewriting(shared):
    meltrun, rng = shared.meltrun, random.Random(5)
    meltrun.run(
        "table", "set", shared.table, "self-optimizing.minor.trigger.file-count=3", "commit.retry.num-retries=20"
    )
    service = meltrun.serve("run", meltrun.configure(f'optimizer.tables = ["{shared.table}"]'))
    for step in range(9):
        shared.by_equality(rng.sample(range(200), 3))
        try:
            shared.rewrite() if step % 3 == 2 else shared.by_position(rng.sample(range(200), 3))
        except Py4JJavaError as error:  # Unlike meltrun, Spark gives up when a file that it read is rewritten.
            if "ValidationException" not in str(error):
                raise
    shared.assert_rows()
    (report,) = meltrun.stop(service)["tables"]
    assert (report["commits"] >= 3, report["error"]) == (True, None)
    shared.assert_rows()


@pytest.mark.parametrize("shared", [3], indirect=True)
def test_a_catalog_that_fails_in_mid_run(shared):
    meltrun = shared.meltrun
    meltrun.run(
        "table",
        "set",
        shared.table,
        "self-optimizing.execute.num-retries=0",
        "self-optimizing.minor.trigger.interval=0",
    )
    shared.before_commit(shared.ours, lambda: Reply.of({"error": {"message": "not today"}}, 403))
    service = meltrun.serve("run", meltrun.configure(f'optimizer.tables = ["{shared.table}"]'))
    eventually(lambda: meltrun.passes(shared.table))
    meltrun.stop(service)
    assert "not today" in meltrun.log()
    assert meltrun.show(shared.table)["optimizing"]["failure"] is None
    assert meltrun.json("clean", shared.table, "--orphans-older-than=0s", "--dry-run")["orphans_deleted"] == 0
    shared.assert_rows()


def test_keys_of_other_columns_and_of_a_dropped_one(meltrun, spark, deletes):
    session, name = spark.session, f"default_iceberg.shop.{new_name()}"
    session.sql(f"CREATE TABLE {name} USING iceberg AS SELECT id, id % 10 AS a, id % 7 AS b FROM range(100)")
    table = session._jvm.org.apache.iceberg.spark.Spark3Util.loadIcebergTable(session._jsparkSession, name)
    table.updateProperties().set("write.format.default", "parquet").set(
        "write.delete.format.default", "parquet"
    ).commit()
    for keys in (["id"], ["a"], ["a", "b"], ["b"]):
        n = 11 * len(keys) + ord(keys[0][0]) % 5
        deletes.byEquality(
            table, 0, keys, session.sql(f"SELECT {n}L AS id, {n % 10}L AS a, {n % 7}L AS b")._jdf.collectAsList(), False
        )
    expected = rows_of(session.table(name).select("id", "a").toArrow())
    assert 50 < len(expected) < 80
    session.sql(f"ALTER TABLE {name} DROP COLUMN b")
    meltrun.run("table", "register", TABLE, table.location())
    meltrun.run("table", "set", TABLE, "self-optimizing.fragment-ratio=1000000000")
    start = meltrun.show()["snapshot_id"]
    for mode in ("minor", "full"):
        meltrun.run("optimize", TABLE, "--mode", mode)
        assert (meltrun.show()["equality_deletes"], spark.rows(meltrun)) == (0, expected)
        meltrun.run("table", "rollback", TABLE, "--to", start)

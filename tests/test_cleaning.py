"""Cleaning deletes what nothing needs, and nothing else."""

import datetime
import os
import shutil
import time

import pyarrow
import pyarrow.parquet
import pytest
from pyiceberg.manifest import DataFile
from pyiceberg.table.statistics import StatisticsFile
from pyiceberg.typedef import Record

from changes import replay, update
from harness import TABLE, unordered
from peers import pyiceberg_catalog, pyiceberg_rows, rows_of
from servers import new_name

EVENTS = [update(id=n % 7, v=n) for n in range(30)]
UPSERT = ["--key=id", "--commit-rows=5", "--format-version=2"]
NOW = datetime.datetime.now(datetime.UTC)


def stored(meltrun, folder="warehouse/shop/orders"):
    return {path for path in (meltrun.folder / folder).rglob("*") if path.is_file()}


def age(paths, days):
    for path in paths:
        os.utime(path, (time.time() - days * 86400,) * 2)


def touch(meltrun, *names):
    paths = {meltrun.folder / "warehouse/shop/orders" / name for name in names}
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return paths


def test_expiry_keeps_what_branches_tags_and_recent_snapshots_reach(meltrun, spark):
    meltrun.ingest(EVENTS, *UPSERT)
    ids = [one["snapshot_id"] for one in meltrun.json("table", "snapshots", TABLE)]
    meltrun.run("table", "rollback", TABLE, "--to", ids[4])
    meltrun.run("optimize", TABLE)
    table = pyiceberg_catalog(meltrun).load_table(TABLE)
    table.manage_snapshots().create_tag(ids[0], "first").create_branch(
        ids[3], "audit", min_snapshots_to_keep=2
    ).commit()
    before = stored(meltrun)
    assert meltrun.run("clean", TABLE).stdout == f"{TABLE}: nothing to clean\n"
    foreseen = meltrun.json("clean", TABLE, "--older-than=0s", "--dry-run")["details"]
    assert stored(meltrun) == before

    assert meltrun.json("clean", TABLE, "--older-than=0s")["details"] == foreseen
    assert set(foreseen["snapshots_expired"]) == {ids[1], ids[4], ids[5]}
    assert {f"file://{path}" for path in before - stored(meltrun)} == set(foreseen["files_deleted"])
    assert meltrun.json("clean", TABLE, "--orphans-older-than=0s")["orphans_deleted"] == 0
    for commit in (0, 2, 3):
        assert rows_of(table.refresh().scan(snapshot_id=ids[commit]).to_arrow()) == replay(EVENTS[: 5 * commit + 5])
    assert spark.rows(meltrun) == replay(EVENTS[:25])
    assert meltrun.ingest([], *UPSERT)["records"] == 5


def test_another_writers_checkpoint_stays(meltrun):
    meltrun.ingest([{"id": 0}], "--format-version=2")
    table = pyiceberg_catalog(meltrun).load_table(TABLE)
    for n in (1, 2):
        table.append(pyarrow.table({"id": [n]}), {"flink.job-id": "a", "flink.max-committed-checkpoint-id": str(n)})
    meltrun.ingest([{"id": 3}, {"id": 4}], "--commit-rows=1")
    meltrun.run("clean", TABLE, "--older-than=0s")
    summaries = [one["summary"] for one in meltrun.json("table", "snapshots", TABLE)]
    assert [one.get("flink.max-committed-checkpoint-id") for one in summaries] == ["2", None, None]


def test_orphans_and_all_that_looks_like_one(meltrun):
    meltrun.ingest([{"id": 0}], "--format-version=2")
    table = pyiceberg_catalog(meltrun).load_table(TABLE)
    folder = meltrun.folder / "warehouse/shop/orders"
    (meltrun.folder / "link").symlink_to(folder)
    spellings = [f"file:{folder}", f"file://{folder}", str(folder), f"{folder}/", f"{meltrun.folder}/link"]
    for n, spelled in enumerate(spellings, 1):
        pyarrow.parquet.write_table(pyarrow.table({"id": [n]}), folder / f"data/{n}.parquet")
        table.add_files([f"{spelled}/data/{n}.parquet"])
    (statistics,) = touch(meltrun, "metadata/table.stats")
    file = StatisticsFile(
        snapshot_id=table.current_snapshot().snapshot_id,
        statistics_path=str(statistics),
        file_size_in_bytes=0,
        file_footer_size_in_bytes=0,
        blob_metadata=[],
    )
    table.update_statistics().set_statistics(file).commit()
    pyiceberg_catalog(meltrun).create_table("shop.inner", table.schema(), f"file://{folder}/inner").append(
        pyarrow.table({"id": [1]})
    )
    touch(meltrun, "_meltrun/index", "data/.0.parquet.crc", "other/metadata/v1.metadata.json", "other/data/a.parquet")
    draft = "data/.5c1e4b9e-0b1c-4a39-8f0e-6a1f6a3f6f11.tmp"
    orphans = touch(meltrun, "data/_day=1/1.parquet", "metadata/snap.avro", "_meltrun/positions/old.json.gz", draft)
    age(stored(meltrun), 3.1)
    age(touch(meltrun, "data/uncommitted.parquet"), 2.9)

    before = stored(meltrun)
    assert meltrun.json("clean", TABLE)["orphans_deleted"] == 0
    assert meltrun.json("clean", TABLE, "--orphans", "--dry-run")["orphans_deleted"] == len(orphans)
    meltrun.run("clean", TABLE, "--orphans")
    assert before - stored(meltrun) == orphans

    meltrun.ingest([{"id": 6}])
    meltrun.run("clean", TABLE, "--older-than=0s")
    assert (statistics.exists(), table.refresh().metadata.statistics) == (False, [])
    assert pyiceberg_rows(meltrun) == [{"id": n} for n in range(7)]


def test_orphans_on_s3_in_another_spelling(meltrun, minio):
    bucket, client = minio.new_bucket(), minio.client
    meltrun.use("sqlite:///catalog.db", minio, MELTRUN_WAREHOUSE=f"s3://{bucket}")
    meltrun.ingest(EVENTS, *UPSERT, f"--property=write.data.path=s3a://{bucket}/shop/orders/data")
    client.put_object(Bucket=bucket, Key="shop/orders/data/stray.parquet", Body=b"")
    client.put_object(Bucket=bucket, Key="shop/orders2/data/other.parquet", Body=b"")
    assert meltrun.json("clean", TABLE, "--orphans-older-than=10m")["orphans_deleted"] == 0
    report = meltrun.json("clean", TABLE, "--orphans-older-than=0s")
    assert report["details"]["orphans_deleted"] == [f"s3://{bucket}/shop/orders/data/stray.parquet"]
    assert meltrun.rows() == replay(EVENTS)


@pytest.mark.parametrize("reason", ["gc.enabled=false", "lies in the same folder"])
def test_files_that_may_be_anothers_are_kept(meltrun, reason):
    meltrun.ingest(EVENTS[:10], *UPSERT)
    if reason == "gc.enabled=false":
        meltrun.run("table", "set", TABLE, reason)
    else:
        meltrun.run("table", "register", "shop.twin", "warehouse/shop/orders")
    touch(meltrun, "data/stray.parquet")
    before = stored(meltrun)
    assert reason in meltrun.run("clean", TABLE, "--orphans-older-than=0s", "--older-than=0s").stderr
    assert stored(meltrun) == before


def test_a_table_of_another_catalog_in_the_same_folder_is_kept(meltrun):
    meltrun.ingest([{"id": 1}])
    meltrun.ingest([], "--catalog-name=other")
    assert "is of another table" in meltrun.run("clean", TABLE, "--orphans-older-than=0s").stderr
    assert meltrun.rows("--catalog-name=other") == [{"id": 1}]


def test_a_copy_within_the_tables_own_folder_is_not_purged(meltrun):
    meltrun.ingest([{"id": 1}])
    folder = meltrun.folder / "warehouse/shop/orders"
    shutil.copytree(folder / "metadata", folder / "backup/metadata")
    meltrun.run("table", "register", TABLE, folder / "backup", "--catalog-name=other")
    assert "is a copy" in meltrun.fail("table", "drop", TABLE, "--purge", "--catalog-name=other")
    assert meltrun.rows() == [{"id": 1}]


def test_old_metadata_files_and_small_manifests(meltrun):
    rows = [{"id": n} for n in range(12)]
    meltrun.ingest(rows[:1], "--property=write.metadata.previous-versions-max=3", "--format-version=2")
    meltrun.run("table", "set", TABLE, "--unset=write.metadata.delete-after-commit.enabled")
    meltrun.ingest(rows[1:], "--commit-rows=1")
    assert meltrun.json("clean", TABLE, "--older-than=0s")["manifests_merged"] == 12
    kinds = sorted(path.suffix for path in stored(meltrun, "warehouse/shop/orders/metadata"))
    assert kinds == [".avro"] * 2 + [".json"] * 4 + [".text"]
    assert pyiceberg_rows(meltrun) == unordered(rows)


@pytest.mark.parametrize(
    ("kind", "value", "more"),
    [
        ("timestamptz", lambda time: time.isoformat(), []),
        ("date", lambda time: time.date().isoformat(), []),
        ("long", lambda time: int(time.timestamp() * 1000), ["data-expire.base-on-rule=CURRENT_TIME"]),
        ("long", lambda time: int(time.timestamp()), ["data-expire.datetime-number-format=TIMESTAMP_S"]),
        ("string", lambda time: time.strftime("%Y%m%d"), ["data-expire.datetime-string-pattern=yyyyMMdd"]),
    ],
)
def test_data_expires_by_partition_or_by_file(meltrun, kind, value, more):
    files = [("old", [40, 50]), ("mixed", [40]), ("mixed", [40, 20]), ("unknown", [40, None])]
    for number, (part, ages) in enumerate(files):
        rows = [{"file": number, "part": part, "at": days and value(NOW - datetime.timedelta(days))} for days in ages]
        meltrun.ingest(rows, "--schema", f"at {kind}", "--partition-by=part", "--format-version=2")
    meltrun.run(
        "table",
        "set",
        TABLE,
        "data-expire.enabled=true",
        "data-expire.field=at",
        "data-expire.retention-time=30d",
        *more,
    )
    for level, left in [("partition", {1, 2, 3}), ("file", {2, 3})]:
        meltrun.run("table", "set", TABLE, f"data-expire.level={level}")
        assert meltrun.json("clean", TABLE)["data_files_expired"] == 1
        assert {row["file"] for row in pyiceberg_rows(meltrun)} == left
    assert meltrun.json("table", "snapshots", TABLE)[-1]["operation"] == "delete"


@pytest.mark.parametrize(
    ("value", "pattern", "expires"),
    [
        (f"{NOW:%m/%d/%Y}", "yyyy-MM-dd", False),
        (f"{NOW:%Y-%m-%d}", "yyyyMMdd", False),
        (f"{NOW:%m%d%Y}", "yyyyMMdd", False),
        (int(NOW.timestamp()), "yyyy", False),
        ("2020-01-01 10:29:00", "yyyy-MM-dd HH:mm:ss", True),
        ("2020-01-01T10:29:00Z", "yyyy-MM-dd", True),
    ],
    ids=lambda _: "",  # Workers must agree on them, and each has a time of its own.
)
def test_data_in_another_format_does_not_expire(meltrun, value, pattern, expires):
    meltrun.ingest([{"at": value}] * 2, "--commit-rows=1")
    meltrun.run("optimize", TABLE)
    meltrun.run("clean", TABLE, "--older-than=0s")  # No snapshot of a write is left.
    settings = {"enabled": "true", "field": "at", "retention-time": "1s", "datetime-string-pattern": pattern}
    meltrun.run("table", "set", TABLE, *(f"data-expire.{name}={value}" for name, value in settings.items()))
    assert ("not in the format" in meltrun.run("clean", TABLE).stderr) != expires
    assert len(meltrun.rows()) == (0 if expires else 2)


def expire_data(meltrun, *more):
    settings = ["enabled=true", "field=at", "retention-time=30d", "level=file", *more]
    meltrun.run("table", "set", TABLE, *(f"data-expire.{setting}" for setting in settings))
    return meltrun.run("clean", TABLE, status=None)


@pytest.mark.parametrize("unit", ["TIMESTAMP_MS", "TIMESTAMP_S"])
@pytest.mark.parametrize("value", [20261231, 2026, 20818])
def test_data_expiry_refuses_numbers_that_are_no_times(meltrun, value, unit):
    meltrun.ingest([{"at": value}])
    result = expire_data(meltrun, f"datetime-number-format={unit}")
    assert (result.returncode, meltrun.rows()) == (1, [{"at": value}])
    assert "neither seconds nor milliseconds" in result.stderr


@pytest.mark.parametrize(
    ("values", "pattern"),
    [
        ([1_500_000_000_000, 4_000_000_000], "yyyy"),  # Milliseconds and seconds.
        ([202612312359], "yyyy"),
        (["2020-01-01", "01/02/2099"], "yyyy-MM-dd"),
        (["20122099"], "yyyyMMdd"),
    ],
)
def test_one_value_in_another_format_keeps_its_file(meltrun, values, pattern):
    meltrun.ingest([{"at": value} for value in values])
    assert "not in the format" in expire_data(meltrun, f"datetime-string-pattern={pattern}").stderr
    assert len(meltrun.rows()) == len(values)


def add_file(meltrun, times, upper_bound):
    """Adds a file of TIMESTAMP_MILLIS with a bound of the caller's. Spark's add_files gives it in milliseconds."""
    (meltrun.folder / "warehouse").mkdir(exist_ok=True)
    catalog = pyiceberg_catalog(meltrun)
    catalog.create_namespace_if_not_exists("shop")
    table = catalog.create_table_if_not_exists(TABLE, pyarrow.schema({"at": pyarrow.timestamp("us", "UTC")}))
    path = meltrun.folder / f"{new_name()}.parquet"
    pyarrow.parquet.write_table(pyarrow.table({"at": pyarrow.array(times, pyarrow.timestamp("ms", "UTC"))}), path)
    bounds = {1: upper_bound.to_bytes(8, "little")}
    facts = {"record_count": len(times), "file_size_in_bytes": path.stat().st_size, "null_value_counts": {1: 0}}
    facts |= {"lower_bounds": bounds, "upper_bounds": bounds, "partition": Record(), "file_format": "PARQUET"}
    with table.transaction() as transaction:
        transaction.set_properties({"schema.name-mapping.default": '[{"field-id": 1, "names": ["at"]}]'})
        with transaction.update_snapshot().fast_append() as append:
            append.append_data_file(DataFile.from_args(content=0, file_path=f"file://{path}", **facts))


def test_bounds_in_the_wrong_unit_neither_expire_nor_hide_a_row(meltrun):
    today, old = int(NOW.timestamp()) * 1000, 1_500_000_000_000
    for time_ms in (today, old):
        add_file(meltrun, [time_ms], upper_bound=time_ms)
    assert meltrun.sql(f"SELECT count(*) AS n FROM {TABLE} WHERE \"at\" > '2020-01-01'") == [{"n": 1}]
    assert expire_data(meltrun).returncode == 0
    assert meltrun.sql(f'SELECT epoch_ms("at") AS ms FROM {TABLE}') == [{"ms": today}]


def test_a_full_pass_replaces_a_lone_file_with_bounds_in_the_wrong_unit(meltrun):
    add_file(meltrun, [1_500_000_000_000], upper_bound=1_500_000_000_000)
    meltrun.run("verify", TABLE, status=1)
    meltrun.run("optimize", TABLE, "--mode=full")
    meltrun.run("verify", TABLE)


def test_nothing_expires_on_the_word_of_a_manifest_and_verify_finds_wrong_bounds(meltrun):
    add_file(meltrun, [1_500_000_000_000, int(NOW.timestamp()) * 1000], upper_bound=1_500_000_000_000_000)
    assert "later rows than its manifest says" in expire_data(meltrun).stderr
    assert len(meltrun.rows()) == 2
    assert "above the upper bound" in meltrun.run("verify", TABLE, status=1).stdout
    meltrun.run("optimize", TABLE, "--mode=full")
    meltrun.run("verify", TABLE)


def test_commits_leave_the_metadata_file_of_a_second_name(meltrun):
    meltrun.ingest([{"n": 1}], "--property=write.metadata.previous-versions-max=1")
    meltrun.run("table", "register", "shop.copy", "warehouse/shop/orders")
    meltrun.ingest([{"n": 2}] * 3, "--commit-rows=1")
    assert meltrun.numbers("shop.copy") == [1]


def test_a_tag_is_created_once_and_outlives_expiry(meltrun, reference_catalog, minio):
    meltrun.use(reference_catalog.uri, minio)
    table = f"{new_name()}.orders"
    # The offset puts the start of the day half a day back, whenever this runs.
    offset = (NOW.hour * 60 + NOW.minute + 720) % 1440
    settings = {"enabled": "true", "trigger.offset.minutes": offset, "trigger.max-delay.minutes": 0}
    meltrun.ingest(EVENTS, *UPSERT, *(f"--property=tag.auto-create.{k}={v}" for k, v in settings.items()), table=table)
    name = f"tag-{NOW - datetime.timedelta(days=1, minutes=offset):%Y%m%d}"
    foreseen = meltrun.json("clean", table, "--older-than=0s", "--dry-run")["details"]
    assert meltrun.json("clean", table, "--older-than=0s")["details"] == foreseen
    assert foreseen["tags_created"] == [name]
    assert meltrun.json("clean", table)["tags_created"] == 0
    assert meltrun.rows("--ref", name, table=table) == replay(EVENTS[:5])

"""A table's positions outlast other engines' cleaning, and follow their rollbacks."""

import json
from pathlib import Path

import pyarrow
import pytest
from pyiceberg.catalog import load_catalog

from harness import TABLE
from peers import duckdb_rows, pyiceberg_catalog, pyiceberg_rows
from servers import new_name

FILES = 60  # Their positions take over 4 KiB.


def ingest_files(meltrun, numbers, table=TABLE, *options):
    for n in numbers:
        meltrun.write([{"n": n}], f"in/{n:03}.jsonl")
    return meltrun.json("ingest", "in", "--table", table, "--format-version=2", *options)


def append(table, n):
    table.refresh().append(pyarrow.table({"n": [n]}))


def expire_history(table):
    old = [one.snapshot_id for one in table.refresh().snapshots() if one != table.current_snapshot()]
    table.maintenance.expire_snapshots().by_ids(old).commit()


def reachable_files(table):
    """By Iceberg's metadata alone, as the orphan cleaning of Trino and S3 Tables sees it."""
    files = {table.refresh().metadata_location, *(entry.metadata_file for entry in table.metadata.metadata_log)}
    for snapshot in table.snapshots():
        files.add(snapshot.manifest_list)
        for manifest in snapshot.manifests(table.io):
            files.add(manifest.manifest_path)
            files |= {entry.data_file.file_path for entry in manifest.fetch_manifest_entry(table.io)}
    return files


@pytest.fixture(params=["sqlite", "rest"])
def lake(request, meltrun):
    """A table's name, a function that loads it in PyIceberg, and one that deletes its orphans."""
    name = f"{new_name()}.orders"
    store = request.getfixturevalue("minio") if request.param == "rest" else None
    if store:
        uri = request.getfixturevalue("reference_catalog").uri
        meltrun.use(uri, store)

    def load():
        return (load_catalog("peer", uri=uri, **store.properties) if store else pyiceberg_catalog(meltrun)).load_table(
            name
        )

    def delete_orphans(table):
        if store:
            bucket, prefix = table.location().removeprefix("s3://").split("/", 1)
            listed = store.client.list_objects_v2(Bucket=bucket, Prefix=prefix)["Contents"]
            files = {f"s3://{bucket}/{one['Key']}" for one in listed}
        else:
            files = {f"file://{path}" for path in Path(table.location().removeprefix("file://")).rglob("*.*")}
        for location in files - reachable_files(table):
            table.io.delete(location)

    return name, load, delete_orphans


def test_long_positions_outlast_cleaning_and_expiry(meltrun, lake):
    name, load, delete_orphans = lake
    ingest_files(meltrun, range(FILES), name)
    first = meltrun.show(name)["snapshot_id"]
    ingest_files(meltrun, [FILES], name)
    delete_orphans(table := load())
    table.manage_snapshots().rollback_to_snapshot(first).commit()
    assert ingest_files(meltrun, [], name)["records"] == 1

    for n in (-1, -2):
        append(table, n)
    expire_history(table)
    delete_orphans(table)
    assert ingest_files(meltrun, [FILES + 1], name)["records"] == 1
    assert meltrun.numbers(name) == list(range(-2, FILES + 2))


def test_metadata_does_not_grow_with_snapshots_times_sources(meltrun, spark):
    ingest_files(meltrun, range(15), TABLE, "--commit-rows=1")
    ingest_files(meltrun, range(15, FILES))
    metadata = json.loads(Path(meltrun.show()["metadata_location"].removeprefix("file://")).read_text())
    assert max(len(one["summary"]["meltrun.positions"]) for one in metadata["snapshots"]) < 600
    assert len(metadata["properties"]["meltrun.positions"]) < 100 * FILES
    assert meltrun.rows() == spark.rows(meltrun) == duckdb_rows(meltrun) == pyiceberg_rows(meltrun)


def two_commits(meltrun):
    meltrun.ingest([{"n": 1}, {"n": 2}], "--commit-rows=1", "--format-version=2")
    return pyiceberg_catalog(meltrun).load_table(TABLE)


def forget_earlier_metadata(table):
    for entry in table.refresh().metadata.metadata_log:
        table.io.delete(entry.metadata_file)


@pytest.mark.parametrize("later_commits", [1, 3])
def test_a_rollback_is_followed_after_its_history_has_expired(meltrun, later_commits):
    table = two_commits(meltrun)
    table.manage_snapshots().rollback_to_snapshot(table.snapshots()[0].snapshot_id).commit()
    for _ in range(later_commits):
        append(table, 0)
    expire_history(table)
    meltrun.ingest([{"n": 3}])
    assert meltrun.numbers() == [0] * later_commits + [1, 2, 3]


def test_files_of_the_last_commit_prove_that_there_was_no_rollback(meltrun):
    table = two_commits(meltrun)
    for n in (-1, 0):
        append(table, n)
    expire_history(table)
    forget_earlier_metadata(table)
    meltrun.ingest([{"n": 3}])
    assert meltrun.numbers() == [-1, 0, 1, 2, 3]


def test_without_any_trace_ingest_stops_until_it_is_told(meltrun):
    table = two_commits(meltrun)
    table.overwrite(table.scan().to_arrow())
    expire_history(table)
    forget_earlier_metadata(table)
    source = meltrun.write([{"n": 3}], f"{TABLE}.jsonl", "a")
    advice = f"meltrun table set {TABLE} meltrun.positions.valid-at={table.current_snapshot().snapshot_id}"
    assert advice in meltrun.fail("ingest", source, "--table", TABLE)
    meltrun.run("optimize", TABLE, "--mode=full")
    meltrun.run(*advice.split()[1:])
    meltrun.ingest([])
    assert meltrun.numbers() == [1, 2, 3]

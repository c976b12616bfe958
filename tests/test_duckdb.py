"""DuckDB, with its default settings, applies the right deletion vector whatever it has read and cached before."""

import os
import random
from urllib.parse import urlsplit

import pytest

from changes import delete, replay, update
from harness import TABLE, unordered
from peers import duckdb_connection, rows_of


class Reader:
    """One DuckDB session, and so one cache of files."""

    def __init__(self, meltrun, store=None):
        self.location = meltrun.show()["metadata_location"]
        self.connection = duckdb_connection("httpfs")
        for path in meltrun.folder.rglob("*.puffin"):
            os.utime(path, (1e9, 1e9))  # DuckDB caches no local file that has just changed.
        if store:
            self.connection.execute(f"""CREATE SECRET (TYPE s3, KEY_ID '{store.access_key}',
                SECRET '{store.secret_key}', REGION '{store.region}', ENDPOINT '{urlsplit(store.endpoint).netloc}',
                URL_STYLE 'path', USE_SSL false)""")

    def rows(self, snapshot_id, where="true"):
        query = f"FROM iceberg_scan('{self.location}', snapshot_from_id => {snapshot_id}) WHERE {where}"
        return rows_of(self.connection.sql(query).to_arrow_table())


def test_an_older_snapshot_after_a_newer_one(meltrun):
    events = [update(id=n) for n in range(12)]
    meltrun.ingest(events, "--key=id", "--partition-by=truncate(4, id)")
    history = []
    for ids in ([0, 5, 10], [7]):
        meltrun.ingest(more := [delete(id=n) for n in ids])
        history.append((meltrun.show()["snapshot_id"], replay(events := events + more)))
    reader = Reader(meltrun)
    for snapshot_id, rows in reversed(history):
        assert reader.rows(snapshot_id) == rows


@pytest.mark.parametrize("seed", range(int(os.environ.get("MELTRUN_SEEDS", 2))))
@pytest.mark.parametrize("place", ["local", "minio"])
def test_random_histories_in_any_order(request, meltrun, place, seed):
    store = request.getfixturevalue("minio") if place == "minio" else None
    if store:
        meltrun.use("sqlite:///catalog.db", store, MELTRUN_WAREHOUSE=f"s3://{store.new_bucket()}")
    rng, keys = random.Random(seed), 240
    events = [update(id=n, v=0) for n in range(keys)]
    meltrun.ingest(events, "--key=id", "--partition-by=truncate(20, id)")
    # A pass then converts equality deletes to vectors, and rewrites no file.
    meltrun.run("table", "set", TABLE, "self-optimizing.target-size=8")
    history = {}
    for step in range(1, 7):
        ids = rng.sample(range(keys), rng.choice([3, 12, 30]))
        more = [delete(id=n) if rng.random() < 0.8 else update(id=n, v=step) for n in ids]
        meltrun.ingest(more, f"--deletes={'equality' if step == 3 else 'position'}")
        if step == 3:
            meltrun.run("optimize", TABLE, "--mode=minor")
        history[meltrun.show()["snapshot_id"]] = replay(events := events + more)
    for _ in range(3):
        reader = Reader(meltrun, store)
        for snapshot_id, rows in rng.sample(list(history.items()), len(history)):
            low = rng.choice([0, rng.randrange(keys)])
            assert reader.rows(snapshot_id, f"id >= {low}") == [row for row in rows if row["id"] >= low]


def test_more_vectors_than_one_manifest_holds(meltrun):
    files = 20_100
    rng = random.Random(1)
    meltrun.ingest([{"id": n} for n in range(2 * files)], "--key=id", "--partition-by=truncate(2, id)")
    dead = {2 * n + rng.randrange(2) for n in range(files)}
    meltrun.run("ingest", meltrun.write([delete(id=n) for n in dead]), "--table", TABLE)
    expected = unordered({"id": n} for n in range(2 * files) if n not in dead)
    assert Reader(meltrun).rows(meltrun.show()["snapshot_id"]) == expected

"""The data cache, for a warehouse on MinIO behind a proxy that records the requests."""

import json
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog.sql import SqlCatalog

from changes import SHOP_SCHEMA, create, replay, shop_events, update
from harness import TABLE, unordered
from proxy import Proxy

EVENTS = shop_events(seed=8, count=1200, keys=500)
UPSERT = ["--key", "id", "--schema", SHOP_SCHEMA, "--commit-rows", 400]
ALL_COLUMNS = f"SELECT sum(id)::BIGINT AS id, max(a) AS a, max(b) AS b FROM {TABLE}"


@pytest.fixture
def store(minio, meltrun, bucket):
    with Proxy(minio.endpoint) as proxy:
        meltrun.use("sqlite:///catalog.db", minio, MELTRUN_WAREHOUSE=f"s3://{bucket}", MELTRUN_CACHE_DIR="cache")
        meltrun.environment |= {"AWS_ENDPOINT_URL": proxy.url, "MELTRUN_LEDGER": "off"}
        yield proxy


def take_reads(store):
    """The paths and ranges that were read since the last call, apart from listings and metadata files."""
    reads = [(one.path, one.headers["Range"] or "") for one in store.requests if one.method == "GET"]
    store.requests.clear()
    return sorted(read for read in reads if not read[0].endswith(".json") and "list-type" not in read[0])


def pieces(meltrun):
    return list(meltrun.folder.glob("cache/data-cache/*/*"))


def is_cached(meltrun, text):
    return any(text.encode() in piece.read_bytes() for piece in pieces(meltrun))


def noise(count):
    """About 80 bytes a row in Parquet."""
    rng = random.Random(1)
    return [{"id": n, "a": rng.randbytes(40).hex(), "b": rng.randbytes(40).hex()} for n in range(count)]


def summary(rows):
    """The answer to ALL_COLUMNS."""
    return [{"id": sum(row["id"] for row in rows), **{name: max(row[name] for row in rows) for name in "ab"}}]


@pytest.mark.parametrize(
    "options", [[], ["--deletes=equality"], ["--format-version=2"], ["--property=write.format.default=avro"]], ids=str
)
def test_a_repeated_query_makes_no_request_for_data(meltrun, store, options):
    meltrun.ingest(EVENTS, *UPSERT, *options, "--data-cache=off")
    assert pieces(meltrun) == []
    take_reads(store)
    assert unordered(meltrun.sql(f"FROM {TABLE}")) == replay(EVENTS)
    assert len(take_reads(store)) > 5
    assert unordered(meltrun.sql(f"FROM {TABLE}")) == replay(EVENTS)
    assert take_reads(store) == []
    result = meltrun.run("scan", TABLE, "--stats", "--json")
    assert unordered(json.loads(result.stdout)) == replay(EVENTS)
    assert json.loads(result.stderr)["requests"] == len(store.requests) == 1  # The metadata file.


def test_a_first_query_asks_for_no_more_than_without_a_cache(meltrun, store):
    meltrun.ingest(rows := noise(60_000), "--property=write.parquet.page-row-limit=1000")
    for options in (["--where=id = 54321"], ["--columns=id,a"], []):
        shutil.rmtree(meltrun.folder / "cache", ignore_errors=True)
        off, cold, warm = (
            json.loads(meltrun.run("scan", TABLE, *options, "--stats", "--json", f"--data-cache={size}").stderr)
            for size in ("0", "1GiB", "1GiB")
        )
        assert off["requests"] >= cold["requests"] > warm["requests"] == 1
        assert off["bytes_read"] >= cold["bytes_read"]
    take_reads(store)
    assert meltrun.json("scan", TABLE, "--where=id = 123") == [rows[123]]
    assert take_reads(store) == []


def test_a_repeated_lookup_reads_the_index_from_the_cache(meltrun, store):
    meltrun.ingest(rows := noise(3000), "--commit-rows=1000")
    meltrun.run("index", "create", TABLE, "a")
    meltrun.run("optimize", TABLE)
    take_reads(store)
    for reads_index in (True, False):
        assert meltrun.rows("--where", f"a = '{rows[7]['a']}'") == [rows[7]]
        assert any(path.endswith(".index") for path, _ in take_reads(store)) == reads_index


@pytest.mark.parametrize("is_queried", [True, False])
def test_filling_in_rows_and_optimizing_use_what_a_query_cached(meltrun, store, is_queried):
    rows = noise(40_000)
    meltrun.ingest([create(**row) for row in rows], "--key=id", "--commit-rows=20000", "--data-cache=off")
    files = [file["path"].split("/")[-1] for file in meltrun.json("table", "files", TABLE)]

    def reads_files():
        return any(path.endswith(tuple(files)) for path, _ in take_reads(store))

    if is_queried:
        assert meltrun.sql(ALL_COLUMNS) == summary(rows)
    take_reads(store)
    meltrun.ingest([update(id=n, a="new", b="__debezium_unavailable_value") for n in (5, 39_000)], "--key=id")
    assert reads_files() != is_queried

    size = sum(piece.stat().st_size for piece in pieces(meltrun))
    meltrun.run("optimize", TABLE, "--mode=full")
    assert reads_files() != is_queried
    assert sum(piece.stat().st_size for piece in pieces(meltrun)) < size + 100_000  # A rewrite adds no data files.
    assert meltrun.json("scan", TABLE, "--where=a = 'new' AND id = 5") == [rows[5] | {"a": "new"}]


def test_the_bound_holds_across_processes(meltrun, store):
    meltrun.configure('data_cache = "3MiB"')
    meltrun.ingest(rows := noise(100_000), "--commit-rows=10000")
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(meltrun.sql, [ALL_COLUMNS] * 4)) == [summary(rows)] * 4
    assert (
        1 << 20 < sum(path.stat().st_blocks * 512 for path in meltrun.folder.glob("cache/data-cache/**/*")) <= 3 << 20
    )
    assert "--data-cache" in meltrun.fail("scan", TABLE, "--data-cache=lots", status=2)


def test_a_damaged_cache_costs_only_requests(meltrun, store):
    meltrun.ingest(EVENTS, *UPSERT)
    meltrun.rows()
    for n, piece in enumerate(pieces(meltrun)):
        whole = piece.read_bytes()
        piece.unlink()
        piece.write_bytes([b"", whole[:-9], bytes(len(whole))][n % 3])
    for has_reads in (True, False):
        take_reads(store)
        assert meltrun.rows() == replay(EVENTS)
        assert bool(take_reads(store)) == has_reads
    assert meltrun.rows("--cache-dir", meltrun.write([], "a-file")) == replay(EVENTS)


@pytest.mark.parametrize("is_dropped", [True, False])
def test_a_location_that_is_used_again(meltrun, store, minio, bucket, is_dropped):
    catalog = SqlCatalog("default", uri=f"sqlite:///{meltrun.folder}/catalog.db", **minio.properties)
    catalog.create_namespace("shop")
    for n in (1, 2):
        rows = pa.table({"id": [n]})
        table = catalog.create_table_if_not_exists(TABLE, rows.schema, f"s3://{bucket}/orders")
        pq.write_table(rows, meltrun.folder / "part.parquet")
        minio.client.upload_file(meltrun.folder / "part.parquet", bucket, "part.parquet")
        table.add_files([f"s3://{bucket}/part.parquet"])
        assert meltrun.rows() == [{"id": n}]
        if is_dropped:
            catalog.drop_table(TABLE)
        else:
            table.delete()


def test_source_files_are_not_cached(meltrun, store, minio, bucket):
    pq.write_table(pa.table({"id": [1]}), meltrun.folder / "in.parquet")
    minio.client.upload_file(meltrun.folder / "in.parquet", bucket, "in.parquet")
    meltrun.run("ingest", f"s3://{bucket}/in.parquet", "--table", TABLE)
    assert not is_cached(meltrun, "PAR1")
    assert meltrun.rows() == [{"id": 1}]
    assert is_cached(meltrun, "PAR1")


@pytest.mark.parametrize("suffix", [".parquet", "-m0.avro"])
def test_verify_looks_at_the_store(meltrun, store, minio, bucket, suffix):
    meltrun.ingest([{"id": 1}])
    meltrun.rows()
    meltrun.run("verify", TABLE)
    listed = minio.client.list_objects_v2(Bucket=bucket)["Contents"]
    (file,) = (one for one in listed if one["Key"].endswith(suffix))
    minio.client.put_object(Bucket=bucket, Key=file["Key"], Body=bytes(file["Size"]))
    assert meltrun.rows() == [{"id": 1}]
    result = meltrun.run("verify", TABLE, status=1)
    assert file["Key"] in result.stdout + result.stderr


def test_erased_rows_leave_the_cache(meltrun, store):
    secret, elsewhere = "someone@example.com", "--cache-dir=elsewhere"
    plain = ["--key=id", "--property=write.parquet.compression-codec=uncompressed"]
    meltrun.ingest([{"id": 1, "email": secret}, {"id": 2, "email": "b"}], *plain, "--commit-rows=1")
    meltrun.rows()
    # The cache then also has files that another machine has deleted.
    meltrun.run("optimize", TABLE, "--mode=full", elsewhere)
    meltrun.run("clean", TABLE, "--older-than=0s", elsewhere)
    meltrun.rows()
    meltrun.rows(elsewhere)
    meltrun.run("erase", TABLE, "--where=id = 1", "--dry-run")
    assert is_cached(meltrun, secret)
    meltrun.run("erase", TABLE, "--where=id = 1", "--data-cache=off")
    assert not is_cached(meltrun, secret)

    assert meltrun.rows(elsewhere) == [{"id": 2, "email": "b"}]
    shutil.rmtree(meltrun.folder / "cache")
    (meltrun.folder / "elsewhere").rename(meltrun.folder / "cache")
    assert is_cached(meltrun, secret)
    meltrun.run("erase", TABLE, "--where=id = 1")
    assert not is_cached(meltrun, secret)


def test_cleaned_and_purged_files_leave_the_cache(meltrun, store):
    plain = "--property=write.parquet.compression-codec=uncompressed"
    for email in ("old@example.com", "new@example.com"):
        meltrun.ingest([{"id": 1, "email": email}], "--key=id", plain)
        meltrun.rows()
    assert is_cached(meltrun, "old@example.com")
    meltrun.run("clean", TABLE, "--older-than=0s")
    assert not is_cached(meltrun, "old@example.com")
    assert is_cached(meltrun, "new@example.com")
    meltrun.run("table", "drop", TABLE, "--purge")
    assert pieces(meltrun) == []

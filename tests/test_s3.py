"""Warehouses on MinIO, behind a proxy that can count requests and make them fail."""

import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from pyiceberg.catalog.sql import SqlCatalog

from changes import SHOP_SCHEMA, replay, shop_events
from harness import TABLE, unordered
from peers import rows_of
from proxy import Proxy, Reply

EVENTS = shop_events(seed=8, count=1200, keys=500)
UPSERT = ["--key", "id", "--schema", SHOP_SCHEMA, "--commit-rows", 400]


def s3_error(status, code):
    return Reply(status, f"<Error><Code>{code}</Code><Message>It failed</Message></Error>".encode())


@pytest.fixture
def store(minio, meltrun, bucket):
    with Proxy(minio.endpoint) as proxy:
        meltrun.environment |= {
            "AWS_ENDPOINT_URL": proxy.url,
            "AWS_ACCESS_KEY_ID": minio.access_key,
            "AWS_SECRET_ACCESS_KEY": minio.secret_key,
            "MELTRUN_WAREHOUSE": f"s3://{bucket}/lake",
            "MELTRUN_CATALOG": "sqlite:///catalog.db",
            "MELTRUN_DATA_CACHE": "off",  # These tests are about what reaches the store.
        }
        yield proxy


def keys_in(minio, bucket):
    pages = minio.client.get_paginator("list_objects_v2").paginate(Bucket=bucket)
    return [item["Key"] for page in pages for item in page.get("Contents", []) if "/ledger/" not in item["Key"]]


def noise(count):
    rng = random.Random(1)
    return [{"id": n, "a": rng.randbytes(40).hex(), "b": rng.randbytes(40).hex()} for n in range(count)]


@pytest.mark.parametrize("options", [[], ["--deletes=equality"], ["--format-version=2"]], ids=str)
def test_a_tables_life(meltrun, store, minio, bucket, options):
    meltrun.environment["MELTRUN_WAREHOUSE"] += "/ü +&%20=<x>/"
    meltrun.ingest(EVENTS[:600], *UPSERT, "--partition-by", "region", *options)
    meltrun.ingest(EVENTS[600:], *UPSERT, *options)
    assert meltrun.rows() == unordered(meltrun.sql(f"FROM {TABLE}")) == replay(EVENTS)
    assert meltrun.rows(table=meltrun.show()["location"].replace("s3:", "s3a:")) == replay(EVENTS)
    meltrun.run("optimize", TABLE, "--mode", "full")
    assert meltrun.rows() == replay(EVENTS)
    assert all(key.startswith("lake/ü +&%20=<x>/shop/orders/") for key in keys_in(minio, bucket))
    meltrun.run("table", "drop", TABLE, "--purge")
    assert keys_in(minio, bucket) == []


def test_pyiceberg_reads_and_writes_the_same_table(meltrun, store, minio):
    meltrun.ingest(EVENTS, *UPSERT, "--format-version", 2)
    table = SqlCatalog("default", uri=f"sqlite:///{meltrun.folder}/catalog.db", **minio.properties).load_table(TABLE)
    assert rows_of(table.scan().to_arrow()) == replay(EVENTS)
    table.delete("id < 100")
    assert meltrun.rows() == [row for row in replay(EVENTS) if row["id"] >= 100]


def test_faults_are_retried(meltrun, store):
    rng, failed = random.Random(2), set()

    def flaky(request):
        attempt = (request.method, request.path, request.headers["Range"])
        if attempt in failed:
            return store.forward(request)
        failed.add(attempt)
        fault = rng.choice(["busy", "broken", "late", "lost", "cut"])
        if fault in ("busy", "broken", "late"):
            return {"busy": s3_error(503, "SlowDown"), "broken": Reply(500), "late": s3_error(400, "RequestTimeout")}[
                fault
            ]
        reply = store.forward(request)
        reply.cut = True
        return reply if fault == "cut" else None

    store.answer = flaky
    meltrun.ingest(EVENTS, *UPSERT)
    assert meltrun.rows() == replay(EVENTS)

    store.answer = lambda _: s3_error(503, "SlowDown")
    store.requests.clear()
    assert "SlowDown" in meltrun.fail("scan", TABLE, "--storage-property", "s3.retry.num-retries=2")
    assert len(store.requests) == 3


@pytest.mark.parametrize("kind", ["parquet", "avro"])
def test_large_files_go_up_in_parts(meltrun, store, minio, bucket, kind):
    def loses_the_completion(request):
        reply = store.forward(request)
        return None if request.method == "POST" and "uploadId" in request.path and reply.status == 200 else reply

    rows = noise(150_000)
    options = ["--storage-property=s3.multipart.part-size-bytes=5242880", f"--property=write.format.default={kind}"]
    store.answer = lambda request: (
        s3_error(403, "AccessDenied") if "partNumber=2" in request.path else store.forward(request)
    )
    assert "AccessDenied" in meltrun.fail("ingest", meltrun.write(rows), "--table", TABLE, *options)
    assert "Uploads" not in minio.client.list_multipart_uploads(Bucket=bucket)
    assert store.requests[-1].method == "DELETE"

    store.answer = loses_the_completion
    meltrun.run("ingest", "events.jsonl", "--table", TABLE, *options)
    assert max(len(request.body) for request in store.requests) == 5 << 20
    assert meltrun.json("scan", TABLE) == rows


def test_reads_are_narrow_and_coalesced(meltrun, store):
    rows = noise(100_000)
    meltrun.ingest(rows, "--property=write.parquet.page-row-limit=1000")
    (file,) = meltrun.json("table", "files", TABLE)

    def scan(*options):
        store.requests.clear()
        result = meltrun.run("scan", TABLE, "--stats", "--json", *options)
        stats = json.loads(result.stderr)
        assert stats["requests"] == len(store.requests)
        return json.loads(result.stdout), stats["bytes_read"], sum(".parquet" in r.path for r in store.requests)

    found, size, requests = scan("--where", "id = 54321")
    assert (found, requests) == ([rows[54321]], 4)  # The footer, and a page of each column.
    assert size < file["bytes"] / 30
    found, size, requests = scan("--columns", "id,a")
    assert (len(found), requests) == (len(rows), 2)  # The footer, and both columns.
    assert size < file["bytes"] * 0.6


def test_small_files_are_fetched_side_by_side(meltrun, store):
    meltrun.ingest(EVENTS, *UPSERT[:-1], 30, "--deletes=equality")
    waiting, most, lock = [], {}, threading.Lock()

    def slow(request):
        kind = next(end for end in ("-deletes.parquet", ".parquet", "") if request.path.endswith(end))
        with lock:
            waiting.append(kind)
            most[kind] = max(most.get(kind, 0), waiting.count(kind))
        time.sleep(0.1)
        waiting.remove(kind)
        return store.forward(request)

    store.answer = slow
    store.requests.clear()
    assert meltrun.rows("--threads", 1) == replay(EVENTS)
    assert min(most.values()) >= 4, most
    paths = [request.path for request in store.requests]
    assert len(paths) == len(set(paths))


def test_listing_pages_and_deleting_batches(meltrun, store, minio, bucket):
    meltrun.ingest([{"id": 1}])
    with ThreadPoolExecutor(4) as pool:
        names = [f"lake/shop/orders/_meltrun/<{n}>&amp;" for n in range(1100)]
        list(pool.map(lambda name: minio.client.put_object(Bucket=bucket, Key=name), names))
    store.requests.clear()
    meltrun.run("table", "drop", TABLE, "--purge")
    assert keys_in(minio, bucket) == []
    assert sum("list-type" in request.path for request in store.requests) == 2
    assert [request.method for request in store.requests if request.method != "GET"] == ["POST", "POST"]


def test_the_credential_chain(meltrun, store, minio):
    meltrun.ingest([{"id": 1}])
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        del meltrun.environment[name]
    assert "AWS_ACCESS_KEY_ID" in meltrun.fail("scan", TABLE)

    keys = minio.temporary_keys("*")
    assert meltrun.rows(*(f"--storage-property={name}={value}" for name, value in keys.items())) == [{"id": 1}]

    home = meltrun.folder / ".aws"
    home.mkdir()
    printed = zip(["Version", "AccessKeyId", "SecretAccessKey", "SessionToken"], [1, *keys.values()], strict=True)
    (home / "keys.json").write_text(json.dumps(dict(printed)))
    (home / "credentials").write_text(
        f"[plain]\naws_access_key_id = {minio.access_key}\naws_secret_access_key = {minio.secret_key}\n"
    )
    (home / "config").write_text(f"[profile process]\ncredential_process = cat {home}/keys.json\nregion = eu-west-3\n")
    del meltrun.environment["AWS_REGION"]
    for profile, region in {"plain": "us-east-1", "process": "eu-west-3"}.items():
        meltrun.environment["AWS_PROFILE"] = profile
        assert meltrun.rows() == [{"id": 1}]
        assert f"/{region}/s3/" in store.requests[-1].headers["Authorization"]


def test_the_buckets_region_is_learnt(meltrun, store):
    moved = Reply(301, headers={"x-amz-bucket-region": "ap-south-1"})
    store.answer = lambda request: store.forward(request) if "ap-south-1" in request.headers["Authorization"] else moved
    meltrun.ingest([{"id": 1}])
    assert sum("us-east-1" in request.headers["Authorization"] for request in store.requests) == 1


@pytest.mark.parametrize("harm", ["missing", "cut", "empty"])
def test_a_damaged_file_is_named(meltrun, store, minio, bucket, harm):
    meltrun.ingest(EVENTS[:800], *UPSERT)
    first = ("00000-", "version-hint", f"snap-{meltrun.json('table', 'snapshots', TABLE)[0]['snapshot_id']}")
    for key in (key for key in keys_in(minio, bucket) if not any(part in key for part in first)):
        place = {"Bucket": bucket, "Key": key}
        whole = minio.client.get_object(**place)["Body"].read()
        minio.client.delete_object(**place)
        if harm != "missing":
            minio.client.put_object(**place, Body=whole[: 20 if harm == "cut" else 0])
        assert key in meltrun.fail("scan", TABLE)
        minio.client.put_object(**place, Body=whole)


def test_errors_say_what_to_check(meltrun, store, minio):
    ingest = ["ingest", meltrun.write([{"id": 1}]), "--table", TABLE]
    assert ". or .." in meltrun.fail(*ingest, "--warehouse", "s3://bucket/../other")
    assert "create it" in meltrun.fail(*ingest, "--warehouse", "s3://no-such-bucket")
    error = meltrun.fail(
        *ingest, "--storage-property=s3.access-key-id=who", "--storage-property=s3.secret-access-key=hush"
    )
    assert "credentials" in error
    assert "hush" not in error
    store.answer = lambda _: None
    error = meltrun.fail(*ingest, "--storage-property=s3.retry.num-retries=0", "--storage-property=s3.endpont=x")
    assert f"no answer from {store.url}" in error
    assert "Did you mean s3.endpoint?" in error
    del meltrun.environment["MELTRUN_CATALOG"]
    assert "needs --catalog" in meltrun.fail(*ingest, status=2)

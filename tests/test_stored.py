"""What each release stored still opens. An archive in stored/ is never changed; a new format gets one more.

To make one: MELTRUN_STORE_AS=2 ./dev test stored
"""

import os
import tarfile
from pathlib import Path

import pytest

from harness import lines

FOLDER = Path(__file__).parent / "stored"
NEW = os.environ.get("MELTRUN_STORE_AS")
BUCKET = "stored"  # Iceberg's locations are absolute, and on S3 they are the same on every machine.
FILES = 40  # The positions of so many are kept in a file of their own.
CONFIG = """
version = 1
warehouse = "s3://stored/lake"

[[pipeline]]
name = "orders"
source = "s3://stored/orders"
table = "shop.orders"
key = ["id"]
schema = "at timestamptz millis"
commit_rows = 20

[[pipeline]]
name = "notes"
source = "s3://stored/notes"
table = "shop.notes"

[optimizer]
tables = []
"""


def order(n):
    return {"id": n % 30, "token": f"token {n}", "at": 1000 * n}


@pytest.fixture
def bucket(meltrun, minio):
    meltrun.use("sqlite:///catalog.db", minio)
    minio.client.create_bucket(Bucket=BUCKET)

    class Bucket:
        def put(self, key, content):
            minio.client.put_object(Bucket=BUCKET, Key=key, Body=content)

        def get(self, key):
            return minio.client.get_object(Bucket=BUCKET, Key=key)["Body"].read()

        def list(self):
            return [one["Key"] for one in minio.client.list_objects_v2(Bucket=BUCKET).get("Contents", [])]

    yield Bucket()
    for key in Bucket().list():
        minio.client.delete_object(Bucket=BUCKET, Key=key)
    minio.client.delete_bucket(Bucket=BUCKET)


def store(meltrun, bucket, archive):
    for n in range(FILES):
        bucket.put(f"orders/{n:02}.jsonl", lines([order(n)]))
    bucket.put("notes/all.csv", "n\n1\n2\n")
    meltrun.configure(CONFIG)
    meltrun.run("run", "--once")
    meltrun.run("index", "create", "shop.orders", "token")
    meltrun.run("optimize", "shop.orders", "--mode", "full")
    for key in bucket.list():
        path = meltrun.folder / "bucket" / key
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bucket.get(key))
    with tarfile.open(archive, "x:xz") as packed:
        for name in ("bucket", "catalog.db", "meltrun.toml"):
            packed.add(meltrun.folder / name, name)


@pytest.mark.parametrize("name", sorted({path.name.split(".")[0] for path in FOLDER.glob("*")} | {NEW or "1"}))
def test_it_opens_and_goes_on(meltrun, bucket, name):
    archive = FOLDER / f"{name}.tar.xz"
    if name == NEW:
        store(meltrun, bucket, archive)
    with tarfile.open(archive) as packed:
        packed.extractall(meltrun.folder, filter="data")
    for path in (meltrun.folder / "bucket").rglob("*.*"):
        bucket.put(str(path.relative_to(meltrun.folder / "bucket")), path.read_bytes())
    assert any("/_meltrun/positions/" in key for key in bucket.list())

    assert [(one["mode"], one["rows_written"]) for one in meltrun.passes()] == [("full", 30)]
    stats = meltrun.run("scan", "shop.orders", "--where", "token = 'token 15x'", "--stats").stderr
    assert '"data_files_read":0' in stats
    query = "SELECT name, sum(records)::INT AS n FROM meltrun.ledger WHERE records > 0 GROUP BY 1 ORDER BY 1"
    assert meltrun.sql(query) == [{"name": "notes", "n": 2}, {"name": "orders", "n": FILES}]
    costs = meltrun.json("cost", "--from", "2020-01-01")["pipelines"]
    assert {one["name"] for one in costs if one["usd"] > 0} >= {"notes", "orders"}

    bucket.put("orders/00.jsonl", lines([order(0), order(45)]))
    bucket.put("notes/all.csv", "n\n1\n2\n3\n")
    assert [one["records"] for one in meltrun.json("run", "--once")["pipelines"]] == [1, 1]
    assert meltrun.numbers("shop.notes") == [1, 2, 3]
    rows = meltrun.sql('SELECT id, token, epoch_ms("at") AS "at" FROM shop.orders ORDER BY id')
    assert rows == [order(45 if n == 15 else n + 30 if n < 10 else n) for n in range(30)]


def test_a_configuration_of_a_later_version_is_refused(meltrun):
    meltrun.configure(CONFIG.replace("version = 1", "version = 2"))
    assert "line 2: this meltrun knows only version = 1" in meltrun.fail("run", status=2)

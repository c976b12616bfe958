"""Finds a value in whatever files meltrun has written, however they encode it."""

import gzip
import io

import fastavro
from pyarrow import parquet


def texts_of(path):
    data = path.read_bytes()
    yield str(path).encode()
    yield data
    if data.startswith(b"PAR1"):
        yield repr(parquet.ParquetFile(path).read().to_pylist()).encode()
    elif data.startswith(b"Obj\x01"):
        yield repr([*fastavro.reader(io.BytesIO(data))]).encode()
    elif data.startswith(b"\x1f\x8b"):
        yield gzip.decompress(data)


def traces(meltrun, value):
    """The files with the value, in the warehouse, the cache folder and the log. Those of the input do not count."""
    paths = (path for path in meltrun.folder.rglob("*") if path.is_file() and path.suffix not in (".jsonl", ".csv"))
    return sorted(path.name for path in paths if any(value.encode() in text for text in texts_of(path)))


def expire_snapshots(meltrun, table):
    meltrun.run("table", "set", table, "snapshot.keep.duration=0")
    meltrun.run("clean", table)

"""Input past a limit is refused quickly and in bounded memory, and no name or value reaches where it should not."""

import csv
import gzip
import io
import json
import os
import subprocess
import sys
import zlib

import fastavro
import pytest

from harness import EXECUTABLE, TABLE, TIMEOUT_S, lines

MIB = 2**20
# In a small process of its own, since a child starts with its parent's peak.
STATUS_AND_PEAK = f"""
import resource, subprocess, sys
print(subprocess.call(sys.argv[1:], timeout={TIMEOUT_S}), resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def avro_with_a_block_of(mebibytes):
    header = io.BytesIO()
    marker = b"0123456789abcdef"
    schema = {"type": "record", "name": "r", "fields": [{"name": "n", "type": "long"}]}
    fastavro.writer(header, schema, [], codec="deflate", sync_marker=marker)
    packer = zlib.compressobj(wbits=-15)
    piece = packer.compress(bytes(MIB)) + packer.flush(zlib.Z_FULL_FLUSH)
    fastavro.schemaless_writer(header, "long", 1)
    fastavro.schemaless_writer(header, "bytes", piece * mebibytes + packer.flush())
    return header.getvalue() + marker


CASES = {
    "a line without end": (lambda: gzip.compress(b"x" * MIB) * 8192, [], "the line is longer than 64", 400),
    "a quote without end": (
        lambda: gzip.compress(b'a\n"') + gzip.compress(b"x\n" * MIB) * 4096,
        ["--input-format", "csv"],
        "the line is longer than 64",
        400,
    ),
    "nesting": (lambda: b'{"a":' * 100_000 + b"1" + b"}" * 100_000, [], "64 levels", 200),
    "columns": (lambda: json.dumps({f"c{n}": n for n in range(100_000)}).encode(), [], "past 2000", 200),
    "members of a column": (
        lambda: json.dumps({"m": {f"c{n}": n for n in range(100_000)}}).encode(),
        [],
        "past 2000",
        200,
    ),
    "columns of CSV": (
        lambda: (",".join(f"c{n}" for n in range(100_000)) + "\n" + "1," * 99_999 + "1\n").encode(),
        ["--input-format", "csv"],
        "past 2000",
        200,
    ),
    "partitions": (
        lambda: lines({"n": n} for n in range(100_001)).encode(),
        ["--partition-by", "n"],
        "over 100,000 partitions",
        200,
    ),
    "a compressed block": (lambda: avro_with_a_block_of(8192), [], "expands to over 1 GiB", 1300),
}


def measure(meltrun, content, *options):
    (meltrun.folder / "input").write_bytes(content)
    command = [sys.executable, "-c", STATUS_AND_PEAK, EXECUTABLE, "ingest", "input", "--table", TABLE, *options]
    result = subprocess.run(command, cwd=meltrun.folder, env=meltrun.environment, capture_output=True, text=True)
    status, peak_kib = map(int, result.stdout.split()[-2:])
    return status, result.stderr, peak_kib // 1024


@pytest.mark.parametrize("case", CASES)
def test_past_a_limit(meltrun, case):
    content, options, message, most_mib = CASES[case]
    status, errors, peak_mib = measure(meltrun, content(), *options)
    assert (status, message in errors) == (1, True), errors
    assert peak_mib < most_mib
    assert meltrun.json("table", "list") == []


def test_columns_that_come_one_at_a_time(meltrun):
    content = lines({"m": {f"k{n}": n}} for n in range(3000)).encode()
    status, errors, peak_mib = measure(meltrun, content, "--memory", "256MiB")
    assert (status, "line 2001: column m.k2000 takes the table past 2000" in errors) == (1, True), errors
    assert peak_mib < 400
    query = f"SELECT count(*) AS n, sum(m.k7) AS a, sum(m.k1999) AS b, count(m.k1999) AS c FROM {TABLE}"
    assert [int(value) for value in meltrun.sql(query)[0].values()] == [2000, 7, 1999, 1]


def test_short_records_for_a_wide_table(meltrun):
    content = lines([{f"c{n}": n for n in range(500)}] + [{"c1": 1}] * 100_000).encode()
    status, errors, peak_mib = measure(meltrun, content, "--memory", "256MiB")
    assert (status, peak_mib < 256) == (0, True), (errors, peak_mib)
    assert meltrun.sql(f"SELECT count(c1) AS a, count(c2) AS b FROM {TABLE}") == [{"a": 100_001, "b": 1}]


def test_many_new_columns_leave_bad_records_no_trace(meltrun):
    records = [{"n": n, f"k{n}": n} for n in range(200)]
    records[50] |= {"n": "bad"}
    records[90] |= {"__op": "d"}
    records[120] |= {"late": {}}
    records[122] |= {"late": 1}
    meltrun.ingest(records, "--on-error", "reject")
    rows = [{name: value for name, value in row.items() if value is not None} for row in meltrun.rows()]
    del records[120]["late"], records[90], records[50]
    assert sorted(rows, key=lambda row: row["n"]) == records
    assert {"k50", "k90", "__op"}.isdisjoint(meltrun.rows()[0])


HOSTILE = [
    "../../../out",
    "..",
    "/etc/x",
    "a'; DROP TABLE iceberg_tables; --",
    'b" OR 1=1',
    "s3://other/x",
    "%2e%2e",
    "$1",
]


def test_names_and_values_stay_in_the_warehouse(meltrun):
    events = [
        {"op": "c", "after": {"../p": name, name: 1}, "source": {"table": f"{name}{n}"}}
        for n, name in enumerate(HOSTILE)
    ]
    options = ["--table", "in.{table}", "--write-mode", "append", "--partition-by", '"../p"']
    meltrun.run("ingest", meltrun.write(events), *options, "--warehouse", "a/b/c/lake")
    tables = meltrun.json("table", "list", "--warehouse", "a/b/c/lake")
    rows = [row for table in tables for row in meltrun.json("scan", table, "--warehouse", "a/b/c/lake")]
    assert sorted(row["../p"] for row in rows if row[row["../p"]] == 1) == sorted(HOSTILE)
    files = [os.path.relpath(path, meltrun.folder) for path in meltrun.folder.rglob("*") if path.is_file()]
    assert [name for name in files if not name.startswith("a/b/c/lake/")] == ["events.jsonl"]


def test_no_table_lies_in_the_cache(meltrun):
    assert "reserved" in meltrun.run("ingest", meltrun.write([{"n": 1}]), "--table", "_meltrun.cache", status=2).stderr


def test_a_name_cannot_alter_the_catalogs_statements(meltrun):
    names = [TABLE, "a.x'); DELETE FROM iceberg_tables; --", "a.y' OR '1'='1"]
    for number, name in enumerate(names):
        meltrun.run("ingest", meltrun.write([{"n": number}]), "--table", name)
    meltrun.run("table", "drop", names.pop())
    assert meltrun.json("table", "list") == sorted(names)
    assert [meltrun.numbers(name) for name in names] == [[0], [1]]


def test_safe_csv_starts_no_formula(meltrun):
    safe = {
        "=1+1": "'=1+1",
        "+1": "'+1",
        "-2": "'-2",
        "@x": "'@x",
        "\t=1": "\t'=1",
        " =1": "' =1",
        "a;=1": "a;'=1",
        "a=b": "a=b",
    }
    meltrun.ingest([{"=n": -1, "text": text} for text in safe])
    rows = [*csv.reader(io.StringIO(meltrun.run("scan", TABLE, "--format", "csv-safe").stdout))]
    assert rows == [["'=n", "text"], *(["-1", text] for text in safe.values())]
    assert "\n-1,=1+1\n" in meltrun.run("scan", TABLE, "--format", "csv").stdout

"""Files other than plain JSON Lines, Canal's and Maxwell's events, and folders and prefixes that keep growing."""

import csv
import datetime
import gzip
import io
import os
import random
from decimal import Decimal

import fastavro
import pyarrow
import pyarrow.parquet
import pytest
import zstandard

from harness import FOLLOW, TABLE, TIMEOUT_S, eventually, lines, unordered
from peers import rows_of
from proxy import Proxy


def numbered(*bounds):
    return lines({"n": n} for n in range(*bounds)).encode()


def ingest(meltrun, name, content, *options, **more):
    (meltrun.folder / name).write_bytes(content)
    return meltrun.run("ingest", name, "--table", TABLE, *options, **more)


@pytest.mark.parametrize("compress", [gzip.compress, zstandard.compress])
def test_compressed_files_open_as_they_are(meltrun, compress):
    first, second = compress(numbered(200_000)), compress(numbered(200_000, 200_005))
    assert "cut off" in ingest(meltrun, "events", first[:-9], status=1).stderr
    for content in (first, first + second, first + second):
        ingest(meltrun, "events", content)
    assert meltrun.sql(f"SELECT count(*) AS n, count(DISTINCT n) AS d FROM {TABLE}") == [{"n": 200_005, "d": 200_005}]
    with (meltrun.folder / "events").open("rb") as file:
        assert meltrun.start("ingest", "-", "--table", "a.b", stdin=file).wait() == 0
    assert len(meltrun.numbers("a.b")) == 200_005


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("a,b,c,d\n1,1.5,TRUE,x\n  \n-2,2,false,7\n", [[1, 1.5, True, "x"], [-2, 2.0, False, "7"]]),
        ("\ufeffa;b\r\n007;x,5\r\n\r\n1;\r\n", [["007", "x,5"], ["1", None]]),
        ('"a"\t"b"\n"1"\t""\n"x\n""y"""\t5" nail', [["1", ""], ['x\n"y"', '5" nail']]),
        ("\n,,\na,b,c\n1,2,3\n,,\n , ,\n", [[1, 2, 3]]),
        ("\ufeffsep=:\r\na:b\r\n1:2\r\n", [[1, 2]]),
        ("a\nx;y\nz\n", [["x;y"], ["z"]]),
        ("a,b\n,1\n2,2.5\n", [[None, 1.0], [2, 2.5]]),
        ("a,b\n99999999999999999999,1e5\n", [["99999999999999999999", "1e5"]]),
    ],
)
def test_csv_infers_only_what_is_certain(meltrun, text, rows):
    ingest(meltrun, "rows.csv", text.encode())
    assert meltrun.rows() == unordered(dict(zip("abcd", row, strict=False)) for row in rows)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"a,b\n1,2\n3\n", "line 3: the row has 1 value, and there are 2 columns"),
        (b'a,b\n"x\ny",2\n"z,4\n', "line 4: a quote in the row is never closed"),
        (b"a,b\n1,2\nx,2\n", 'line 3: column a is of type long and cannot hold "x"'),
        (b"a\n1.5\n9007199254740993\n", "line 3: column a is of type double and cannot hold"),
        (b"a,A\n1,2\n", "line 1: the header row has A twice"),
        (b"a,b\n\xe9,2\n", "line 2: column a is of type string and cannot hold text that is not UTF-8"),
    ],
)
def test_bad_csv_is_named_by_its_line(meltrun, text, message):
    assert message in ingest(meltrun, "rows.csv", text, status=1).stderr


@pytest.mark.parametrize("title", ["Sales\n", "Sales\n\n", "Report,Sales\nYear,2024\n", "Sales,,\n,,\n"])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_title_is_not_taken_for_the_header(meltrun, title, delimiter):
    text = (title + "a,b,c\n1,2,3\n4,5,6\n").replace(",", delimiter)
    error = ingest(meltrun, "rows.csv", text.encode(), status=1).stderr
    assert "line 1" in error
    assert "a title" in error
    assert meltrun.json("table", "list") == []


def test_decimal_commas_are_read_only_when_asked_for(meltrun):
    text = b'price;note;host\n1.234,5;x;10.200.100.100\n"-0,25";1,5;10.0.0.1\n2.000;;\n'
    assert "give --decimal-comma" in ingest(meltrun, "rows.csv", text, status=1).stderr
    ingest(meltrun, "rows.csv", text, "--schema", "price string")
    assert {row["price"] for row in meltrun.rows()} == {"1.234,5", "-0,25", "2.000"}
    meltrun.run("ingest", "rows.csv", "--table", "a.inferred", "--decimal-comma")
    rows = [[1234.5, "x", "10.200.100.100"], [-0.25, "1,5", "10.0.0.1"], [2000, None, None]]
    assert [[*row.values()] for row in meltrun.json("scan", "a.inferred")] == rows
    meltrun.run("ingest", "rows.csv", "--table", "a.exact", "--decimal-comma", "--schema", "price decimal(6,2)")
    assert [row["price"] for row in meltrun.json("scan", "a.exact")] == ["1234.50", "-0.25", "2000.00"]


@pytest.mark.parametrize("day", ["01/02/2024", "1.2.24", "45293"])
def test_an_ambiguous_date_is_not_guessed(meltrun, day):
    error = ingest(meltrun, "rows.csv", f"day\n{day}\n".encode(), "--schema", "day date", status=1).stderr
    assert f'line 2: column day is of type date and cannot hold "{day}"' in error


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        *((name, '{"n": 1}\n'.encode("utf-16-le"), "--encoding UTF-16LE") for name in ("a.csv", "a")),
        ("a.csv", "id,n\n1,a".encode("utf-16-be"), "--encoding UTF-16BE"),
        ("a.tsv", b"Last, First\tAmount\nDoe, Jane\t12\n", "--delimiter tab"),
        ("a.csv", b"Preis, netto;Menge\n1,5;3\n2,25;4\n", "--delimiter ';'"),
        ("a.csv", b"Report, May\n\nid,amount\n1,10\n2,20\n", "like a title"),
        ("a.csv", b"id;p\n1;1.234\n2;2,5\n", "line 2: column p has a value with two meanings"),
    ],
    ids=str,
)
def test_other_ways_to_save_text_are_named(meltrun, name, text, message):
    assert message in ingest(meltrun, name, text, "--on-error", "reject", status=1).stderr
    assert meltrun.json("table", "list") == []


def test_a_row_that_was_read_unfinished_is_not_split(meltrun):
    for text in (b"n\n1", b"n\n1\n12"):
        ingest(meltrun, "rows.csv", text)
    assert "line 3: the row has grown" in ingest(meltrun, "rows.csv", b"n\n1\n123\n4\n", status=1).stderr
    assert meltrun.numbers() == [1, 12]
    meltrun.run("table", "rollback", TABLE, "--to", meltrun.json("table", "snapshots", TABLE)[0]["snapshot_id"])
    meltrun.run("ingest", "rows.csv", "--table", TABLE)
    assert meltrun.numbers() == [1, 4, 123]


def test_a_raw_line_that_was_read_unfinished_is_not_split(meltrun):
    for text in (b"one", b"one\ntw"):
        ingest(meltrun, "log", text, "--input-format=raw")
    assert "line 2: the row has grown" in ingest(meltrun, "log", b"one\ntwo\n", "--input-format=raw", status=1).stderr
    assert len(meltrun.rows()) == 2


def test_a_followed_raw_line_waits_for_its_newline_though_it_looks_like_an_object(meltrun):
    ingest(meltrun, "log", b"one\n", "--input-format=raw")
    append(meltrun.folder / "log", "two\n{}")
    service = meltrun.serve("ingest", "log", "--table", TABLE, "--input-format=raw", *FOLLOW)
    eventually(lambda: len(meltrun.rows()) > 1)
    assert len(meltrun.rows()) == 2
    append(meltrun.folder / "log", " and more\n")
    eventually(lambda: len(meltrun.rows()) == 3)
    meltrun.stop(service)


def add_route_beside_an_unfinished_row(meltrun, count, parting="\n", more=""):
    """The first table has the numbers up to `count`, the last from a row without a newline."""
    (meltrun.folder / "rows.csv").write_text("\n".join(["n", *map(str, range(count))]) + f"{parting}{count}")
    pipeline = '[[pipeline]]\nname = "p"\nsource = "rows.csv"\nfreshness = "100ms"\n'
    routes = [f'[[pipeline.route]]\ntable = "{table}"\n' for table in (TABLE, "later.table")]
    meltrun.run("run", "--once", meltrun.configure(pipeline + routes[0]))
    meltrun.configure(pipeline + more + "".join(routes))


def append(path, text):
    with path.open("a") as file:
        file.write(text)


@pytest.mark.parametrize("count", [2, 200_000])
def test_a_last_row_that_one_table_has_is_not_repeated_when_its_newline_comes(meltrun, count):
    add_route_beside_an_unfinished_row(meltrun, count)
    service = meltrun.serve("run")
    eventually(lambda: len(meltrun.numbers("later.table")) == count)
    append(meltrun.folder / "rows.csv", f"\n{count + 1}\n")
    eventually(lambda: count + 1 in meltrun.numbers())
    meltrun.stop(service)
    assert meltrun.numbers() == meltrun.numbers("later.table") == list(range(count + 2))


def test_a_row_that_one_of_two_tables_has_unfinished_stops_both(meltrun):
    add_route_beside_an_unfinished_row(meltrun, 2)
    service = meltrun.serve("run")
    eventually(lambda: meltrun.numbers("later.table") == [0, 1])
    append(meltrun.folder / "rows.csv", "5\n3\n")
    eventually(lambda: "line 4: the row has grown" in meltrun.log())
    meltrun.stop(service, status=None)
    assert "line 4: the row has grown" in meltrun.fail("run", "--once")
    assert meltrun.numbers() == [0, 1, 2]


def test_a_table_whose_part_of_a_changed_file_is_as_it_was_gets_no_row_twice(meltrun):
    add_route_beside_an_unfinished_row(meltrun, 2, parting="\n\n", more='on_replaced = "append"\n')
    service = meltrun.serve("run")
    eventually(lambda: meltrun.numbers("later.table") == [0, 1])
    with (meltrun.folder / "rows.csv").open("r+") as file:
        file.write("n\n0\n1\n\n4\n")
    eventually(lambda: 4 in meltrun.numbers("later.table"))
    meltrun.stop(service)
    assert meltrun.numbers("later.table") == [0, 1, 4]


def test_wide_rows_after_one_that_fitted_are_bad_rows_and_show_no_title(meltrun):
    first, wide = b"n,name\n1,a\n", b"2,b,x\n3,c,y\n"
    ingest(meltrun, "rows.csv", first)
    assert "rows.csv line 3" in ingest(meltrun, "rows.csv", first + wide, status=1).stderr
    meltrun.run("ingest", "rows.csv", "--table", TABLE, "--on-error=reject")
    assert (meltrun.numbers(), len(meltrun.rows(table=f"{TABLE}_rejects"))) == ([1], 2)


def test_rows_that_cast_doubt_on_those_committed_say_so(meltrun):
    first = b"Report\nid;v\n"
    ingest(meltrun, "rows.csv", first)
    assert (
        "If they were misread, use a new table" in ingest(meltrun, "rows.csv", first + b"1;2\n3;4\n", status=1).stderr
    )


def test_first_rows_are_checked_though_they_come_one_by_one(meltrun):
    path = meltrun.folder / "rows.csv"
    path.write_text("n;a;b\n0;x;1.5\n")
    service = meltrun.serve("ingest", path, "--table", TABLE, *FOLLOW)
    for n, row in enumerate(["1;x;1.234\n", "2;x;1.234\n", "3;1,5;1.234\n"]):
        eventually(lambda n=n: n in meltrun.numbers())
        append(path, row)
    assert service.wait(TIMEOUT_S) == 1
    assert "column b has a value with two meanings" in meltrun.log()
    assert meltrun.numbers() == [0, 1, 2]


def test_a_large_followed_file_is_continued(meltrun):
    path = meltrun.folder / "rows.csv"
    path.write_text("n;text\n")
    service = meltrun.serve("ingest", path, "--table", TABLE, *FOLLOW)
    for first in (0, 2000, 4000):
        append(path, "".join(f"{n};{'x' * 600}\n" for n in range(first, first + 2000)))
        eventually(lambda first=first: len(meltrun.numbers()) >= first + 2000)
    meltrun.stop(service)
    assert meltrun.numbers() == list(range(6000))
    assert meltrun.json("ingest", path, "--table", TABLE)["records"] == 0


def test_json_lines_under_the_name_of_csv_are_still_json(meltrun):
    for count in (2, 3):
        ingest(meltrun, "rows.csv", numbered(count))
    assert meltrun.numbers() == [0, 1, 2]


def test_csv_agrees_with_pythons_across_blocks_and_runs(meltrun):
    rng = random.Random(1)
    rows = [{"n": n, "text": "t" + "".join(rng.choices('ab,"\n\r é', k=rng.randrange(80)))} for n in range(40_000)]
    for count in (100, len(rows)):
        out = io.StringIO()
        csv.writer(out).writerows([["n", "text"], *(row.values() for row in rows[:count])])
        ingest(meltrun, "rows", out.getvalue().encode(), "--input-format", "csv")
    assert meltrun.sql(f"FROM {TABLE} ORDER BY n") == rows


def test_parquet_and_avro_files_keep_their_types(meltrun):
    at = datetime.datetime(1969, 1, 2, 3, 4, 5, 6000, datetime.UTC)
    table = pyarrow.table(
        {
            "n": pyarrow.array([1, 2], pyarrow.uint8()),
            "at": pyarrow.array([at, None], pyarrow.timestamp("ms", "UTC")),
            "price": [Decimal("-1.25"), None],
            "kind": pyarrow.array(["a", "a"]).dictionary_encode(),
            "items": pyarrow.array(
                [[{"x": 1.5}, None], None], pyarrow.large_list(pyarrow.struct({"x": pyarrow.float32()}))
            ),
            "tags": pyarrow.array([[("k", b"v")], []], pyarrow.map_(pyarrow.string(), pyarrow.binary())),
        }
    )
    (meltrun.folder / "in").mkdir()
    pyarrow.parquet.write_table(table, meltrun.folder / "in/first", row_group_size=1)
    with (meltrun.folder / "in/second").open("wb") as file:
        fastavro.writer(
            file, {"type": "record", "name": "r", "fields": [{"name": "n", "type": ["null", "long"]}]}, [{"n": 2**40}]
        )
    assert [meltrun.json("ingest", "in", "--table", TABLE)["records"] for _ in range(2)] == [3, 0]
    os.utime(meltrun.folder / "in/first")
    assert meltrun.json("ingest", "in", "--table", TABLE)["records"] == 0
    assert meltrun.rows() == unordered([*rows_of(table), dict.fromkeys(table.column_names) | {"n": 2**40}])


def test_decimals_too_wide_for_iceberg_keep_their_values(meltrun):
    columns = {
        name: pyarrow.array([Decimal("1.5")], pyarrow.decimal256(*size))
        for name, size in {"a": (50, 2), "b": (76, 38)}.items()
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), meltrun.folder / "wide")
    meltrun.run("ingest", "wide", "--table", TABLE)
    assert meltrun.rows() == [{"a": "1.50", "b": "1.5".ljust(40, "0")}]


def test_canal_decodes_its_strings_and_follows_a_changed_key(meltrun):
    types = {
        "a": "int(11)",
        "b": "varchar(9)",
        "price": "decimal(6,2)",
        "at": "datetime(3)",
        "blob": "blob",
        "big": "bigint(20) unsigned",
    }

    def canal(kind, rows, old=None):
        return {
            "database": "shop",
            "table": "orders",
            "type": kind,
            "isDdl": not rows,
            "pkNames": ["a", "b"],
            "mysqlType": types,
            "data": rows,
            "old": old,
        }

    def row(a, b="x"):
        return {
            "a": str(a),
            "b": b,
            "price": "-1.50",
            "at": "2024-02-29 01:02:03.004",
            "blob": "\0ÿ",
            "big": str(2**64 - 1),
        }

    events = [
        canal("CREATE", None),
        canal("INSERT", [row(9)]),
        canal("TRUNCATE", None),
        canal("INSERT", [row(1), row(2), row(3)]),
    ]
    events += [
        canal("UPDATE", [row(1, "y"), row(2) | {"at": "0000-00-00 00:00:00"}], [{"b": "x"}, {"at": None}]),
        canal("DELETE", [row(3)]),
    ]
    meltrun.run("ingest", meltrun.write(events), "--table", "{schema}.{table}")
    decoded = {"at": "2024-02-29T01:02:03.004000", "blob": "00ff"}
    assert meltrun.rows() == [row(1, "y") | decoded | {"a": 1}, row(2) | decoded | {"a": 2, "at": None}]


def test_maxwell_takes_its_key_from_the_message(meltrun):
    def maxwell(kind, row, **more):
        return {
            "key": {"database": "d", "table": "t", "pk.id": row.get("id")},
            "value": {"database": "d", "table": "t", "type": kind, "ts": 1, "data": row, **more},
        }

    events = [maxwell("bootstrap-start", {}), *(maxwell("bootstrap-insert", {"id": n, "v": n}) for n in (1, 2))]
    events += [maxwell("update", {"id": 3, "v": 1}, old={"id": 1}), maxwell("delete", {"id": 2, "v": 2})]
    meltrun.ingest(events, "--with-keys")
    assert meltrun.rows() == [{"id": 3, "v": 1}]


def test_a_followed_folder_waits_for_files_to_be_whole(meltrun):
    folder = meltrun.folder / "in"
    folder.mkdir()
    parquet = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table({"n": [0, 1]}), parquet)
    contents = {"z.parquet": parquet.getvalue(), "y.gz": gzip.compress(numbered(2, 5000)), "x.csv": b"n\n5000\n5001\n"}
    for name, content in contents.items():
        (folder / name).write_bytes(content[:-3])
    service = meltrun.serve("ingest", "in", "--table", TABLE, *FOLLOW)
    eventually(lambda: 5000 in meltrun.numbers())
    for name, content in contents.items():
        with (folder / name).open("ab") as file:
            file.write(content[-3:])
    (folder / "a/late").mkdir(parents=True)
    (folder / "a/late/first").write_bytes(numbered(5002, 5003))
    eventually(lambda: len(meltrun.numbers()) >= 5003)
    append(folder / "x.csv", "5003\n")
    eventually(lambda: len(meltrun.numbers()) >= 5004)
    meltrun.stop(service)
    assert meltrun.numbers() == list(range(5004))


def test_polling_a_prefix_lists_little_and_still_finds_a_late_file(meltrun, minio):
    bucket = minio.new_bucket()

    def put(name, content):
        minio.client.put_object(Bucket=bucket, Key=f"in/{name}", Body=content)

    for n in range(1100):
        put(f"b{n:04}", b"" if n else numbered(1))
    put("_SUCCESS", b"junk")
    with Proxy(minio.endpoint) as proxy:
        meltrun.use(f"sqlite:///{meltrun.folder}/catalog.db", minio, AWS_ENDPOINT_URL_S3=proxy.url)
        command = ["ingest", f"s3://{bucket}/in", "--table", TABLE]
        service = meltrun.serve(*command, *FOLLOW)
        eventually(lambda: meltrun.numbers() == [0])
        proxy.requests.clear()
        put("c.gz", gzip.compress(numbered(1, 2)))
        put("b1050-late", numbered(2, 3))
        eventually(lambda: meltrun.numbers() == [0, 1, 2] and len(proxy.requests) > 20)
        meltrun.stop(service)
        from_start = [
            request for request in proxy.requests if "list-type" in request.path and "start-after" not in request.path
        ]
        assert len(from_start) <= len(proxy.requests) / 6
        proxy.requests.clear()
        assert meltrun.json(*command)["records"] == 0
        assert all("list-type" in request.path for request in proxy.requests)
        assert meltrun.json("ingest", f"s3://{bucket}/in/c.gz", "--table", "one.file")["records"] == 1

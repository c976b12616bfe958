"""CSV and JSON as people and their tools save them give the rows of the clean file, or a stop that names the doubt."""

import gzip
import json
import random

import pytest

from harness import FOLLOW, TABLE, eventually, lines, unordered

CLEAN = "id,name,price,paid\n1,Zoë,1250.0,true\n2,,2.5,false\n"
ROWS = [{"id": 1, "name": "Zoë", "price": 1250.0, "paid": True}, {"id": 2, "name": None, "price": 2.5, "paid": False}]
TYPES = {"id": "long", "name": "string", "price": "double", "paid": "boolean"}
JSON_LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
PRETTY = [json.dumps(row, indent=2) for row in ROWS]


def ingest(meltrun, name, content, *options, **more):
    (meltrun.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return meltrun.run("ingest", name, "--table", TABLE, *options, **more)


def each_line(edit):
    return "".join(edit(line) + "\n" for line in CLEAN.splitlines())


FORMS = {
    "quoted.csv": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "spaced.csv": CLEAN.replace(",", ", "),
    "spaced-quotes.csv": CLEAN.replace("Zoë", '"Zoë"').replace(",", ", "),
    "aligned.csv": CLEAN.replace("2.5", "  2.5 "),
    "exponent.csv": CLEAN.replace("1250.0", "1.25E+03"),
    "trailing.csv": each_line(lambda line: line + ","),
    "trailing-in-rows.csv": CLEAN.replace("e\n", "e,\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "cr-cr-lf.csv": CLEAN.replace("\n", "\r\r\n"),
    "joined.csv": CLEAN.replace("\n2,", "\nid,name,price,paid\n2,"),
    "excel.tsv": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "big-endian.csv": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "utf-32.csv.gz": gzip.compress(CLEAN.encode("utf-32")),
    "cr.json": JSON_LINES.replace("\n", "\r"),
    "utf-16.json": JSON_LINES.encode("utf-16"),
    "array.json": json.dumps(ROWS),
    "indented-array.json": "\ufeff" + json.dumps(ROWS, indent=2).replace("\n", "\r\n"),
    "arrays.json": "[]\n" + lines([row] for row in ROWS),
    "spanning.json": "\n".join(PRETTY),
    "touching.json": "".join(PRETTY),
    "mixed.json": lines([ROWS[0], PRETTY[1]]),
}


@pytest.mark.parametrize("name", FORMS)
def test_other_forms_give_the_rows_of_the_clean_file_once(meltrun, name):
    for _ in range(2):
        assert "notice" not in ingest(meltrun, name, FORMS[name]).stderr
    assert (meltrun.rows(), meltrun.types()) == (ROWS, TYPES)


@pytest.mark.parametrize("name", ["excel.tsv", "indented-array.json", "cr.csv"])
def test_other_forms_come_through_a_pipe_and_from_s3(meltrun, minio, name):
    content = FORMS[name] if isinstance(FORMS[name], bytes) else FORMS[name].encode()
    bucket = minio.new_bucket()
    minio.client.put_object(Bucket=bucket, Key=name, Body=content)
    meltrun.use(f"sqlite:///{meltrun.folder}/catalog.db", minio)
    for _ in range(2):
        meltrun.run("ingest", f"s3://{bucket}/{name}", "--table", TABLE)
        kind = "json" if name.endswith("json") else "csv"
        with meltrun.start("ingest", "-", "--table", "a.piped", "--input-format", kind, stdin=-1) as process:
            process.communicate(content)
    assert meltrun.rows() == meltrun.rows(table="a.piped") == ROWS


def test_codes_with_leading_zeros_stay_text(meltrun):
    ingest(meltrun, "a.csv", "zip\n10115\n01067\n")
    assert meltrun.rows() == [{"zip": "01067"}, {"zip": "10115"}]


def test_quotes_mark_text_where_numbers_have_none(meltrun):
    ingest(meltrun, "a.csv", '"id","zip","note"\n1,"10115",""\n')
    assert meltrun.rows() == [{"id": 1, "zip": "10115", "note": ""}]


def test_the_unnamed_index_of_pandas_is_a_column(meltrun):
    ingest(meltrun, "a.csv", ",name\n0,Ann\n1,Bob\n")
    assert meltrun.rows() == [{"column0": 0, "name": "Ann"}, {"column0": 1, "name": "Bob"}]


def test_a_delimiter_within_a_value_is_not_taken_for_a_trailing_one(meltrun):
    text = "id,name,note\n1,Ann,\n2,Doe, Jane,\n"
    assert "line 3: the row has 4 values" in ingest(meltrun, "a.csv", text, status=1).stderr


def test_an_encoding_is_named_and_goes_on_from_the_stop(meltrun):
    text = "n,name\n1,Ann\n2,Zoë €\n".encode("cp1252")
    assert "line 3" in ingest(meltrun, "a.csv", text, status=1).stderr
    assert "no encoding" in ingest(meltrun, "a.csv", text, "--encoding=klingon", status=2).stderr
    assert "not ASCII text at byte 17" in ingest(meltrun, "a.csv", text, "--encoding=ASCII", status=1).stderr
    meltrun.configure(f'[[pipeline]]\nname = "p"\nsource = "a.csv"\ntable = "{TABLE}"\nencoding = "windows-1252"')
    meltrun.run("run", "--once")
    ingest(meltrun, "marked.csv", "n,name\n3,Åsa\n".encode("utf-8-sig"), "--encoding=windows-1252")
    assert [row["name"] for row in meltrun.rows()] == ["Ann", "Zoë €", "Åsa"]


@pytest.mark.parametrize(
    "text",
    ["1,Ann,5\n", "Ann,x,1.5\nBob,y,2\n", "Ann,Rome,x\nBob,Rome,y\n", "A1,x,y\nA22,v,w\n", "Ann,,2024-01-02\nBob,b,\n"],
)
def test_a_first_row_that_may_be_data_stops(meltrun, text):
    assert "--header" in ingest(meltrun, "a.csv", text, "--on-error=reject", status=1).stderr
    assert meltrun.json("table", "list") == []
    assert "--schema" in ingest(meltrun, "a.csv", text, "--header=no", status=2).stderr
    for content in (text, text + "d,e,f\n"):
        ingest(meltrun, "a.csv", content, "--header=no", "--schema=a string, b string, c string")
    assert [row["a"] for row in meltrun.rows()] == [*(line.split(",")[0] for line in text.splitlines()), "d"]


@pytest.mark.parametrize("text", ["Sales;March\nid;n\n1;10\n2;20\n", "Sales\n\nemail\na@b\n"])
def test_a_first_row_that_may_be_a_title_stops(meltrun, text):
    assert "may be data or a title" in ingest(meltrun, "a.csv", text, status=1).stderr


def test_years_are_names_once_the_user_says_so(meltrun):
    ingest(meltrun, "a.csv", "land,2023\nDE,1\n", "--header=yes")
    assert meltrun.rows() == [{"land": "DE", "2023": 1}]


@pytest.mark.parametrize("before", [0, 50])
@pytest.mark.parametrize(
    ("option", "amount"), [("--decimal-comma", 1234), ("--schema=amount double", 1.234)], ids=["thousands", "point"]
)
def test_a_point_among_semicolons_is_ambiguous(meltrun, before, option, amount):
    text = "n;amount\n" + "0;7\n" * before + "1;1.234\n"
    error = ingest(meltrun, "a.csv", text, "--on-error=reject", status=1).stderr
    assert f"line {before + 2}: column amount has a value with two meanings" in error
    assert meltrun.numbers() == [0] * before
    ingest(meltrun, "a.csv", text, option)
    assert meltrun.rows("--where", "n = 1") == [{"n": 1, "amount": amount}]


def test_other_decimal_points_settle_it(meltrun):
    ingest(meltrun, "a.csv", "n;amount\n1;1.234\n2;0.5\n")
    assert [row["amount"] for row in meltrun.rows()] == [0.5, 1.234]


@pytest.mark.parametrize(
    "broken", ['{"n": ', '{"n": 9,', "{", '{"n": [', '{"n": "x', "[1, 2]", '{\n  "l": [\n    {"n": 9}\n  \n}']
)
def test_a_broken_record_is_one_bad_record(meltrun, broken):
    ingest(meltrun, "a", lines([broken, {"n": 1}, broken, {"n": 2}, {"n": 3}]), "--on-error=reject")
    assert (meltrun.numbers(), len(meltrun.rows(table=f"{TABLE}_rejects"))) == ([1, 2, 3], 2)


def test_an_array_goes_on_after_its_last_item(meltrun):
    assert "the JSON array is cut off" in ingest(meltrun, "a", '[{"n": 1}, {"n": 2}, {"n', status=1).stderr
    assert "a line 1, at byte 31" in ingest(meltrun, "a", '[{"n": 1}, {"n": 2}, {"n": 3}, 7]', status=1).stderr
    ingest(meltrun, "a", json.dumps([{"n": n} for n in range(1, 6)]))
    assert meltrun.numbers() == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("name", "content"),
    [("a", json.dumps([{"n": 1}, {"n": 2}], indent=1).encode()), ("a.csv", "n\r1\r2\r".encode("utf-16"))],
    ids=["array", "utf-16"],
)
def test_a_followed_file_waits_within_a_record(meltrun, name, content):
    (meltrun.folder / name).write_bytes(content[:-3])
    service = meltrun.serve("ingest", name, "--table", TABLE, *FOLLOW)
    eventually(lambda: meltrun.numbers() == [1])
    with (meltrun.folder / name).open("ab") as file:
        file.write(content[-3:])
    eventually(lambda: len(meltrun.numbers()) > 1)
    meltrun.stop(service)
    assert meltrun.numbers() == [1, 2]


@pytest.mark.parametrize("seed", range(4))
def test_json_of_any_layout_is_read_once_however_it_grows(meltrun, seed):
    rng = random.Random(seed)
    rows = [{"n": n, "l": [{"s": "".join(rng.choices('{}[],"\\\n é', k=rng.randrange(200)))}]} for n in range(6000)]
    texts = [json.dumps(row, indent=rng.choice([None, 0, 2])) for row in rows]
    text = f"[{','.join(texts)}]" if seed % 2 else "\n".join(texts)
    content = text.replace("\n", rng.choice(["\n", "\r\n", "\r"])).encode(rng.choice(["utf-8", "utf-16"]))
    for size in sorted(rng.sample(range(len(content)), 3)):
        ingest(meltrun, "a", content[:size], status=None)
    ingest(meltrun, "a", content)
    assert meltrun.rows() == unordered(rows)


def test_a_first_row_of_words_that_names_no_known_column_stops(meltrun):
    meltrun.write(["name,city", "Ann,Rome"], "in/a.csv")
    meltrun.write(["Bob,Paris", "Eve,Oslo"], "in/b.csv")
    assert "--header no" in meltrun.fail("ingest", "in", "--table", TABLE)
    command = ["ingest", "in/b.csv", "--table", "shop.other", "--schema=name string, city string"]
    assert "--header no" in meltrun.fail(*command)
    assert meltrun.rows() == [{"name": "Ann", "city": "Rome"}]


def test_an_encoding_that_holds_a_letter_back_loses_none(meltrun):
    (meltrun.folder / "a.csv").write_bytes(b"id,name\n1,Ha")
    meltrun.run("ingest", "a.csv", "--table", TABLE, "--encoding=cp1258")
    assert meltrun.rows() == [{"id": 1, "name": "Ha"}]

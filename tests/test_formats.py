"""The formats and codecs that `write.*` chooses, and what is refused by name."""

import io
import json
import re
from pathlib import Path

import fastavro
import pyarrow.parquet
import pytest

from changes import SHOP_SCHEMA, replay, shop_events
from harness import TABLE

EVENTS = shop_events(seed=3, count=900, keys=400)
UPSERT = ["--key", "id", "--schema", SHOP_SCHEMA, "--commit-rows", 300, "--format-version", 2]


def local(location):
    return Path(location.removeprefix("file://"))


def codec_of(file):
    if file["format"] == "AVRO":
        return fastavro.reader(io.BytesIO(local(file["path"]).read_bytes())).codec
    return pyarrow.parquet.read_metadata(local(file["path"])).row_group(0).column(0).compression


@pytest.mark.parametrize(
    ("kind", "codec", "stored"),
    [
        *(("parquet", name, name.upper()) for name in ("zstd", "snappy", "gzip", "lz4", "uncompressed")),
        ("avro", "zstd", "zstandard"),
        ("avro", "snappy", "snappy"),
        ("avro", "gzip", "deflate"),
        ("avro", "uncompressed", "null"),
    ],
)
def test_spark_reads_each_codec(meltrun, spark, kind, codec, stored):
    properties = [f"--property=write.format.default={kind}", f"--property=write.{kind}.compression-codec={codec}"]
    meltrun.ingest(EVENTS[:600], *UPSERT, *properties)
    meltrun.ingest(EVENTS[600:], *UPSERT, "--deletes=equality")
    assert {(file["content"], codec_of(file)) for file in meltrun.json("table", "files", TABLE)} == {
        (content, stored) for content in ("data", "position_deletes", "equality_deletes")
    }
    assert meltrun.rows() == spark.rows(meltrun) == replay(EVENTS)


def test_delete_files_have_properties_of_their_own(meltrun):
    properties = ["write.delete.format.default=avro", "write.delete.avro.compression-codec=snappy"]
    meltrun.ingest(EVENTS, *UPSERT, *(f"--property={pair}" for pair in properties))
    stored = {(file["content"], codec_of(file)) for file in meltrun.json("table", "files", TABLE)}
    assert stored == {("data", "ZSTD"), ("position_deletes", "snappy")}


def test_avro_files_are_pruned_and_optimized(meltrun):
    rows = [{"id": n, "x": "NaN" if n == 7 else n / 2} for n in range(400)]
    meltrun.ingest(rows, "--schema=x double", "--commit-rows=100", "--property=write.format.default=avro")
    for condition, ids in {"id = 250": [250], "x > 1000": [7]}.items():
        result = meltrun.run("scan", TABLE, "--where", condition, "--stats", "--json")
        assert json.loads(result.stdout) == [rows[n] for n in ids]
        assert json.loads(result.stderr)["data_files_read"] == 1
    meltrun.run("optimize", TABLE, "--mode=full")
    assert [file["format"] for file in meltrun.json("table", "files", TABLE)] == ["AVRO"]
    assert meltrun.json("scan", TABLE) == rows


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        ("write.format.default=orc", "ORC files are not supported"),
        ("write.avro.compression-codec=lz4", '"lz4" is not an Avro codec'),
        ("write.parquet.page-row-limit=0", "page-row-limit"),
    ],
)
def test_what_cannot_be_written_is_refused_at_once(meltrun, pair, message):
    assert message in meltrun.fail("ingest", meltrun.write([{"id": 1}]), "--table", TABLE, "--property", pair)
    assert meltrun.json("table", "list") == []


def edit_metadata(meltrun, edit):
    path = local(meltrun.show()["metadata_location"])
    metadata = json.loads(path.read_text())
    edit(metadata)
    path.write_text(json.dumps(metadata))


def edit_data_file(meltrun, edit_schema=str, **changes):
    (path,) = local(meltrun.show()["location"]).glob("metadata/*-m0.avro")
    reader = fastavro.reader(io.BytesIO(path.read_bytes()))
    entries = [entry | {"data_file": entry["data_file"] | changes} for entry in reader]
    with path.open("wb") as file:
        fastavro.writer(file, json.loads(edit_schema(reader.metadata["avro.schema"])), entries)


@pytest.mark.parametrize(("usual", "other"), [("", ""), ('"bytes"', '["null","bytes"]'), ('"int"', '"long"')])
def test_bounds_prune_however_their_maps_are_typed(meltrun, usual, other):
    meltrun.ingest([{"id": 5}, {"id": 7}])

    def retype(schema):
        edited, count = re.subn(f'("name":"(?:key|value)","type":){usual}', rf"\1{other}", schema)
        assert count > 0
        return edited

    edit_data_file(meltrun, retype)
    assert [meltrun.rows("--where", f"id = {n}") for n in (5, 7)] == [[{"id": 5}], [{"id": 7}]]
    (data,) = local(meltrun.show()["location"]).glob("data/*.parquet")
    data.unlink()
    assert meltrun.rows("--where", "id < 5") == meltrun.rows("--where", "id > 7") == []


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda meltrun: edit_data_file(meltrun, file_format="ORC"), "ORC files are not supported"),
        (lambda meltrun: edit_data_file(meltrun, key_metadata=b"key"), "encrypted files are not supported"),
        (lambda meltrun: edit_metadata(meltrun, lambda m: m.update({"format-version": 4})), "format version 4"),
    ],
    ids=["orc", "encryption", "v4"],
)
def test_what_cannot_be_read_is_refused_by_name(meltrun, edit, message):
    meltrun.ingest([{"id": 1}])
    edit(meltrun)
    assert message in meltrun.fail("scan", TABLE)
    assert message in meltrun.fail("sql", f"FROM {TABLE}")


@pytest.mark.parametrize("kind", ["geometry(srid:3857)", "geography"])
def test_unsupported_columns_are_refused_only_when_selected(meltrun, kind):
    meltrun.ingest([{"id": 1}])
    column = {"id": 2, "name": "odd", "required": False, "type": kind}
    edit_metadata(meltrun, lambda metadata: metadata["schemas"][0]["fields"].append(column))
    assert meltrun.rows("--columns=id") == meltrun.sql(f"SELECT id FROM {TABLE}") == [{"id": 1}]
    assert f"odd is of type {kind}" in meltrun.fail("scan", TABLE)
    assert f"odd is of type {kind}" in meltrun.fail("sql", f"SELECT id FROM {TABLE} WHERE odd IS NULL")


def test_the_members_of_a_null_struct_are_null_in_sql(meltrun):
    rows = [{"id": 1, "s": {"a": "0a", "b": "0a"}}, {"id": 2, "s": None}, {"id": 3, "s": {"a": None, "b": None}}]
    meltrun.ingest(rows, "--schema=s struct<a: string, b: fixed[1]>", "--property=write.format.default=avro")
    assert meltrun.sql(f"SELECT count(s.a) AS a, count(s.b) AS b FROM {TABLE}") == [{"a": 1, "b": 1}]


@pytest.mark.parametrize("block_bytes", [1, 16_000])
def test_a_manifest_list_that_lost_its_last_blocks_is_noticed(meltrun, block_bytes):
    meltrun.ingest(EVENTS, *UPSERT[:4], "--commit-rows=8", "--deletes=equality")
    path = local(json.loads(local(meltrun.show()["metadata_location"]).read_text())["snapshots"][-1]["manifest-list"])
    reader, out = fastavro.reader(io.BytesIO(path.read_bytes())), io.BytesIO()
    fastavro.writer(out, json.loads(reader.metadata["avro.schema"]), reader, sync_interval=block_bytes)
    whole = out.getvalue()
    path.write_bytes(whole)
    assert meltrun.rows() == replay(EVENTS)
    path.write_bytes(whole[: whole.rindex(whole[-16:], 0, -16) + 16])
    assert f"{path.name}: the manifest list is cut off" in meltrun.fail("scan", TABLE)


def test_wrong_totals_alone_are_no_damage(meltrun):
    meltrun.ingest([{"id": 1}])
    edit_metadata(meltrun, lambda metadata: metadata["snapshots"][0]["summary"].update({"total-data-files": "9"}))
    assert meltrun.rows() == [{"id": 1}]


def replace_data(meltrun, values, **options):
    """The table's one column gets other values, as pyarrow writes them."""
    (file,) = meltrun.json("table", "files", TABLE)
    field = pyarrow.field("v", values.type, metadata={"PARQUET:field_id": "1"})
    pyarrow.parquet.write_table(pyarrow.table([values], pyarrow.schema([field])), local(file["path"]), **options)
    return file["path"]


@pytest.mark.parametrize("dictionary", [False, True])
@pytest.mark.parametrize(
    ("values", "message"),
    [([b"a"], "has 1 row, and its manifest says 2"), ([b"a", b"\xff"], "v holds text that is not")],
)
def test_a_file_with_wrong_contents_is_named(meltrun, values, message, dictionary):
    meltrun.ingest([{"v": "a"}, {"v": "b"}])
    path = replace_data(meltrun, pyarrow.array(values).view(pyarrow.string()), use_dictionary=dictionary)
    for error in (meltrun.fail("scan", TABLE), meltrun.fail("sql", f"SELECT upper(v) FROM {TABLE}")):
        assert path in error
        assert message in error


@pytest.mark.parametrize("kind", ["parquet", "avro"])
def test_wide_rows_come_in_small_batches(meltrun, kind):
    meltrun.ingest([{"v": f"{n % 3}" * 20_000} for n in range(6000)], f"--property=write.format.default={kind}")
    result = meltrun.run("scan", TABLE, "--format=arrow", text=False)
    sizes = [batch.nbytes for batch in pyarrow.ipc.open_stream(result.stdout)]
    assert sum(sizes) > 120_000_000
    assert max(sizes) < 3 << 20


@pytest.mark.parametrize("pattern", ["data/*.avro", "metadata/*-m0.avro", "metadata/snap-*.avro"])
def test_avro_cut_between_blocks_is_noticed(meltrun, pattern):
    meltrun.ingest([{"id": 1}], "--property=write.format.default=avro")
    (path,) = local(meltrun.show()["location"]).glob(pattern)
    whole = path.read_bytes()
    path.write_bytes(whole[: whole.index(whole[-16:]) + 16])
    assert path.name in meltrun.fail("scan", TABLE)

"""Parquet and Avro files with the types, layouts and codecs of other writers."""

import datetime
import io

import fastavro
import numpy
import pyarrow
import pyarrow.parquet
import pytest

from harness import TABLE


def parquet_of(columns):
    out = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(columns), out, store_schema=False)
    return out.getvalue()


def ingest(meltrun, content):
    (meltrun.folder / "file").write_bytes(content)
    meltrun.run("ingest", "file", "--table", TABLE)


def test_half_floats_and_durations(meltrun):
    halves = pyarrow.array(numpy.array([1.5, -0.25], numpy.float16))
    spans = pyarrow.array([datetime.timedelta(seconds=2), None], pyarrow.duration("ms"))
    nested = pyarrow.ListArray.from_arrays([0, 2, 2], halves)
    pyarrow.parquet.write_table(pyarrow.table({"h": halves, "d": spans, "l": nested}), meltrun.folder / "file")
    meltrun.run("ingest", "file", "--table", TABLE)
    assert meltrun.rows() == [{"h": 1.5, "d": 2000, "l": [1.5, -0.25]}, {"h": -0.25, "d": None, "l": []}]
    assert meltrun.types() == {"h": "float", "d": "long", "l": "list<float>"}


def test_a_map_whose_keys_are_optional(meltrun):
    """Presto wrote such maps. Arrow cannot, so the footer of a list of entries is made to say that it is a map."""
    entry = pyarrow.field("element", pyarrow.struct({"key": pyarrow.string(), "value": pyarrow.int64()}), False)
    out = io.BytesIO()
    pyarrow.parquet.write_table(
        pyarrow.table({"m": pyarrow.array([[{"key": "a", "value": 1}], []], pyarrow.list_(entry))}),
        out,
        store_schema=False,
    )
    content = out.getvalue()
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    footer = content[start:-8]
    # In Thrift: 5 nodes and not 6, a map for the list, and two children in place of the group between.
    for old, new in [
        (b"\x19\x6c", b"\x19\x5c"),
        (b"\x01m\x15\x02\x15\x06\x4c\x3c", b"\x01m\x15\x02\x15\x02\x4c\x2c"),
        (b"list\x15\x02\x00\x35\x00\x18\x07element\x15\x04", b"list\x15\x04"),
    ]:
        assert old in footer
        footer = footer.replace(old, new, 1)
    ingest(meltrun, content[:start] + footer + len(footer).to_bytes(4, "little") + b"PAR1")
    assert meltrun.types() == {"m": "map<string, long>"}
    assert meltrun.sql(f"SELECT m['a'] AS a FROM {TABLE} ORDER BY 1") == [{"a": 1}, {"a": None}]


def test_a_footer_that_leaves_the_count_of_rows_at_zero(meltrun):
    content = parquet_of({"n": [1, 2, 3]})
    count_and_row_groups = b"\x16\x06\x19\x1c"
    assert content.count(count_and_row_groups) == 1
    ingest(meltrun, content.replace(count_and_row_groups, b"\x16\x00\x19\x1c"))
    assert meltrun.numbers() == [1, 2, 3]


@pytest.mark.parametrize("codec", ["bzip2", "xz"])
def test_avro_codecs_that_tables_do_not_use(meltrun, codec):
    out = io.BytesIO()
    schema = {"type": "record", "name": "r", "fields": [{"name": "n", "type": "long"}]}
    fastavro.writer(out, schema, ({"n": n // 1000} for n in range(40_000)), codec)
    ingest(meltrun, out.getvalue())
    assert meltrun.numbers() == [n // 1000 for n in range(40_000)]

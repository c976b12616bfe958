"""Folders named like region=eu give their files' rows a column."""

import duckdb
import pyarrow
import pyarrow.csv
import pyarrow.parquet
import pytest

from harness import TABLE, lines, unordered

WRITERS = {
    "csv": pyarrow.csv.write_csv,
    "parquet": pyarrow.parquet.write_table,
    "json": lambda rows, path: path.write_text(lines(rows.to_pylist())),
}


def put(meltrun, folder, kind, **columns):
    path = meltrun.folder / "in" / folder / f"a.{kind}"
    path.parent.mkdir(parents=True)
    WRITERS[kind](pyarrow.table(columns), path)


@pytest.mark.parametrize("kind", WRITERS)
def test_the_columns_are_those_that_duckdb_gives(meltrun, kind):
    put(meltrun, "region=eu/year=2024", kind, id=[1, 2])
    put(meltrun, "region=north%20america/year=2025", kind, id=[1])
    put(meltrun, "region=__HIVE_DEFAULT_PARTITION__/year=2025", kind, id=[1])
    meltrun.run("ingest", "in", "--table", TABLE)
    theirs = duckdb.sql(f"FROM read_{kind}('{meltrun.folder}/in/*/*/*')")
    assert meltrun.rows() == unordered(dict(zip(theirs.columns, row, strict=True)) for row in theirs.fetchall())


@pytest.mark.parametrize("kind", WRITERS)
def test_a_folder_s_column_can_be_in_the_key_and_partition_the_table(meltrun, kind):
    for n, region in enumerate(["eu", "us"]):
        put(meltrun, f"region={region}", kind, id=[1], n=[n])
    meltrun.run("ingest", "in", "--table", TABLE, "--key=region,id", "--partition-by=region")
    assert meltrun.rows() == [{"id": 1, "n": 0, "region": "eu"}, {"id": 1, "n": 1, "region": "us"}]


def test_a_folder_that_comes_later_adds_its_column(meltrun):
    put(meltrun, "plain", "csv", id=[1])
    meltrun.run("ingest", "in", "--table", TABLE)
    put(meltrun, "code=007", "csv", id=[2])
    put(meltrun, "code=008", "json", id=[3], code=["own"])
    meltrun.run("ingest", "in", "--table", TABLE)
    assert {row["id"]: row["code"] for row in meltrun.rows()} == {1: None, 2: "007", 3: "own"}

"""A route with a template, among tables that come later or are not its own."""

from pathlib import Path

import pytest

from changes import create
from harness import FOLLOW, eventually


def of_table(name, n):
    return create(n=n) | {"source": {"db": "shop", "table": name}}


def test_a_sample_rate_outlasts_a_table_that_is_created_later(meltrun):
    command = ["ingest", "events.jsonl", "--table", "{schema}.{table}", "--key=n", "--name=p", "--sample=rate=1"]
    meltrun.write([of_table("m", 1)])
    service = meltrun.serve(*command, *FOLLOW)
    eventually(lambda: meltrun.numbers("shop.m") == [1])
    meltrun.stop(service)
    meltrun.run("pipeline", "sample", "p", "--rate", 0)
    for n in (2, 3):
        meltrun.write([of_table("a", n), of_table("m", n)], mode="a")
        meltrun.run(*command)
    assert (meltrun.numbers("shop.a"), meltrun.numbers("shop.m")) == ([], [1])
    meltrun.run("table", "drop", "shop.m")
    meltrun.write([of_table("a", 4)], mode="a")
    meltrun.run(*command)
    assert meltrun.numbers("shop.a") == []


@pytest.mark.parametrize("broken", ["foreign", "own"])
def test_a_table_that_cannot_be_read_stops_only_records_that_are_for_it(meltrun, broken):
    command = ["ingest", "events.jsonl", "--table", "{schema}.{table}", "--key=n"]
    meltrun.ingest([{"n": 0}], table="shop.foreign")
    meltrun.write([of_table("own", 1), of_table("other", 1)])
    meltrun.run(*command)
    metadata = Path(meltrun.show(f"shop.{broken}")["metadata_location"].removeprefix("file://"))
    metadata.rename(meltrun.folder / "aside")

    meltrun.write([of_table("other", 2)], mode="a")
    meltrun.run(*command, status=None if broken == "own" else 0)
    meltrun.write([of_table("own", 3), of_table("other", 3)], mode="a")
    result = meltrun.run(*command, "--on-error=reject", status=int(broken == "own"))
    assert ("error" in result.stderr and "shop.own" in result.stderr) == (broken == "own")

    (meltrun.folder / "aside").rename(metadata)
    meltrun.run(*command)
    assert (meltrun.numbers("shop.own"), meltrun.numbers("shop.other")) == ([1, 3], [1, 2, 3])

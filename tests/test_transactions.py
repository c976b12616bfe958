"""The queries between BEGIN and COMMIT see all tables at one moment."""

import json
import subprocess

import pytest

from servers import new_name


@pytest.mark.parametrize("catalog", ["sqlite", "rest"])
def test_a_table_is_pinned_however_many_commits_come_before_its_first_read(request, meltrun, catalog):
    space = new_name()
    table = f"{space}.orders"
    if catalog == "rest":
        meltrun.use(request.getfixturevalue("reference_catalog").uri, request.getfixturevalue("minio"))
    meltrun.ingest([{"n": 0}], table=f"{space}.other")
    meltrun.ingest([{"n": 1}], "--property=write.metadata.previous-versions-max=2", table=table)
    count = f"SELECT count(*) AS n FROM {table};"
    # The first result fills the pipe, so the later statements wait until it is read.
    script = f"BEGIN; SELECT n FROM {space}.other, range(200000); {count} COMMIT; {count}"
    with meltrun.start("sql", script, "--format=jsonl", stdout=subprocess.PIPE, text=True) as query:
        assert json.loads(query.stdout.readline()) == {"n": 0}
        meltrun.ingest([{"n": 2}] * 5, "--commit-rows=1", table=table)
        assert [json.loads(line)["n"] for line in query.stdout.readlines()[-2:]] == [1, 6]

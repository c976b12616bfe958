"""The queries between BEGIN and COMMIT see all tables at one moment."""

import json
import subprocess

from harness import TABLE


def test_a_table_is_pinned_however_many_commits_come_before_its_first_read(meltrun):
    meltrun.ingest([{"n": 0}], table="shop.other")
    meltrun.ingest([{"n": 1}], "--property=write.metadata.previous-versions-max=2")
    count = f"SELECT count(*) AS n FROM {TABLE};"
    # The first result fills the pipe, so the later statements wait until it is read.
    script = f"BEGIN; SELECT n FROM shop.other, range(200000); {count} COMMIT; {count}"
    with meltrun.start("sql", script, "--format=jsonl", stdout=subprocess.PIPE, text=True) as query:
        assert json.loads(query.stdout.readline()) == {"n": 0}
        meltrun.ingest([{"n": 2}] * 5, "--commit-rows=1")
        assert [json.loads(line)["n"] for line in query.stdout.readlines()[-2:]] == [1, 6]

"""Pipelines that are slow to commit, and the ways to read their tables."""

import json

from changes import create
from harness import TABLE, eventually, unordered

LAZY = ["--follow", "--freshness", "1h", "--live", "100ms"]
UNOPTIMIZED = "--property=self-optimizing.enabled=false"  # So that every snapshot is the pipeline's.
NO_OPTIMIZER = "[optimizer]\ntables = []\n"
STALE = "as of its last commit"
KEY = ["--key", "id"]
FIRST = [create(id=n, n=n) for n in (1, 2, 3)]
COUNT = f"SELECT count(*) AS n FROM {TABLE}"


def numbered(*bounds):
    return unordered({"n": n} for n in range(*bounds))


def pairs(*rows):
    return [{"id": key, "n": n} for key, n in rows]


def of_table(name, event):
    return event | {"source": {"table": name}}


def add(meltrun, records, name="events.jsonl"):
    return meltrun.write(records, name, "a")


def pipeline(source, table=TABLE, **keys):
    """A section of meltrun.toml. A key of None is left out."""
    keys = {"source": source, "table": table, "freshness": "1h", "live": "100ms", **keys}
    return "[[pipeline]]\n" + "".join(f"{key} = {json.dumps(one)}\n" for key, one in keys.items() if one is not None)


def live(meltrun, *options, table=TABLE):
    return unordered(meltrun.json("scan", table, *options))


def read(meltrun, *options):
    """The rows, and the notices."""
    result = meltrun.run("scan", TABLE, "--json", *options)
    return unordered(json.loads(result.stdout)), result.stderr


def synced(meltrun, *options, table=TABLE):
    return live(meltrun, "--sync", *options, table=table)


def committed(meltrun, table=TABLE):
    """None while there is no such table."""
    result = meltrun.run("scan", table, "--committed", "--json", status=None)
    assert result.returncode == 0 or "no table" in result.stderr, result.stderr
    return unordered(json.loads(result.stdout)) if result.returncode == 0 else None


def commit(meltrun, table=TABLE):
    """Has the pipeline commit all that its source has, and gives the table's rows."""
    return synced(meltrun, "--committed", table=table)


def snapshots(meltrun, table=TABLE):
    return [one["snapshot_id"] for one in meltrun.json("table", "snapshots", table)]


def await_writer(meltrun, process, table=TABLE):
    """Until a process that was just started answers for the table, and has all that its source has."""

    def answers():
        assert process.poll() is None, meltrun.log()
        result = meltrun.run("scan", table, "--sync", status=None)
        assert result.returncode == 0 or "no table" in result.stderr or "cannot sync" in result.stderr, result.stderr
        return result.returncode == 0

    eventually(answers)
    return process


def follow(meltrun, records, *options, table=TABLE, name="events.jsonl", **streams):
    """Follows a file. If the table is new, these records are its first commit."""
    command = ["ingest", add(meltrun, records, name), "--table", table, *LAZY, UNOPTIMIZED, *options]
    return await_writer(meltrun, meltrun.serve(*command, **streams), table)


def with_a_tail(meltrun, **streams):
    """The row 0 is committed, and the row 1 is not."""
    process = follow(meltrun, numbered(1), **streams)
    add(meltrun, numbered(1, 2))
    assert (synced(meltrun), committed(meltrun)) == (numbered(2), numbered(1))
    return process


def mirror(database, *options, table=TABLE, freshness="1h"):
    process = database.follow("--live", "100ms", UNOPTIMIZED, *options, freshness=freshness)
    return await_writer(database.meltrun, process, table)


def kill(process):
    process.kill()
    process.wait()

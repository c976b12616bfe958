"""The command line: options, reports and the demo."""

import json
import os
import pty
import re
import shutil
import subprocess

import pytest

from changes import create, delete
from harness import TABLE, TIMEOUT_S
from peers import pyiceberg_catalog

INGEST = ["ingest", "events.jsonl", "--table", "shop.new"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "ingest"),
        (["injest"], 2, "Did you mean ingest?"),
        (["table", "sow", TABLE], 2, "Did you mean show?"),
        (["ingest", "events.jsonl"], 2, "--table is required"),
        (["ingest", "events.jsonl", "--tabel", TABLE], 2, "Did you mean --table?"),
        (["ingest", "events.jsonl", "--table", "orders"], 2, "namespace.table"),
        (["ingest", "events.jsonl", "--table", "../up.orders"], 2, "not a table name"),
        (["ingest", "absent.jsonl", "--table", TABLE], 1, "no file absent.jsonl"),
        (["ingest", "events.jsonl", "--table", TABLE, "--key", "v"], 2, "the table's key is id"),
        (INGEST, 2, "--key id"),
        ([*INGEST, "--key", "id", "--write-mode", "append"], 2, "no use"),
        ([*INGEST, "--key", "id", "--deletes", "both"], 2, "position, equality"),
        ([*INGEST, "--key", "id", "--freshness", "5"], 2, "10s"),
        ([*INGEST, "--key", "id", "--commit-rows", "0"], 2, "at least 1"),
        ([*INGEST, "--key", "id", "--schema", "v strng"], 2, '"strng" is not a type'),
        ([*INGEST, "--key", "id", "--partition-by", "day(v)"], 2, '--schema "v timestamptz"'),
        ([*INGEST, "--key", "id", "--partition-by", "week(v)"], 2, "bucket(N, c)"),
        ([*INGEST, "--key", "id", "--property", "write.parquet.compression-codec=zip"], 1, "not a Parquet codec"),
        (
            [*INGEST, "--key", "id", "--property", "write.delete.parquet.compression-codec=zip"],
            1,
            "not a Parquet codec",
        ),
        ([*INGEST, "--key", "id", "--property", "self-optimizing.target-size=large"], 1, "whole number"),
        (["scan", "shop.order"], 1, "Did you mean shop.orders?"),
        (["scan", TABLE, "--columns", "idd"], 2, "Did you mean id?"),
        (["scan", TABLE, "--where", "id = 'x'"], 2, "of type long"),
        (["scan", TABLE, "--where", "id = 1 AND"], 2, "expected a column"),
        (["scan", TABLE, "--memory", "5"], 2, "16MiB"),
        (["sql", "select", "1"], 2, "quotes"),
        (["table", "list", "--catalog", "mysql://user:secret@localhost/db"], 2, "sqlite:///"),
    ],
    ids=str,
)
def test_mistakes(meltrun, arguments, status, message):
    meltrun.run("ingest", meltrun.write([create(id=1, v="a")]), "--table", TABLE, "--key", "id")
    error = meltrun.fail(*arguments, status=status)
    assert message in error
    assert "secret" not in error
    assert meltrun.json("table", "list") == [TABLE]


def test_a_flag_beats_a_variable_and_goes_anywhere(meltrun):
    meltrun.environment["MELTRUN_WAREHOUSE"] = "from variable"
    meltrun.ingest([{"n": 1}], table="a.b")
    meltrun.ingest([{"n": 2}], "--warehouse", "flag", table="c.d")
    assert meltrun.json("table", "list") == meltrun.json("table", "list", "--warehouse", "from variable") == ["a.b"]
    assert meltrun.json("--warehouse", "flag", "table", "list") == ["c.d"]
    assert meltrun.json("table", "--catalog", "sqlite:///flag/catalog.db", "list") == ["c.d"]
    assert meltrun.json("table", "list", "--catalog-name", "other") == []


def commands_under(meltrun, *words):
    """Each with its help."""
    text = meltrun.run(*words, "--help").stdout
    yield words, text
    for child in re.findall(r"^  (\w+)  ", text.partition("SUBCOMMANDS:")[2].partition("Examples:")[0], re.MULTILINE):
        yield from commands_under(meltrun, *words, child)


def test_every_command_has_examples_with_options_that_exist(meltrun):
    helps = dict(commands_under(meltrun))
    assert ("pipeline", "seek") in helps
    for words, text in helps.items():
        examples = [
            line for line in text.partition("Examples:")[2].splitlines() if " ".join(["meltrun", *words]) in line
        ]
        assert examples, words
        if "SUBCOMMANDS:" not in text:
            known = helps[()] + text.partition("Examples:")[0]
            assert all(option in known for option in re.findall(r" (--[\w-]+)", " ".join(examples))), words
    assert re.fullmatch(r"meltrun \d+\.\d+\.\d+\n", meltrun.run("--version").stdout)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("s", "sql scan"),
        ("--json table r", "register rollback"),
        ("ingest a.jsonl --fr", "--freshness --freshness-max --framing"),
        ("pipeline seek --wa", "--warehouse"),
        ("ingest s", ""),
        ("--warehouse s", ""),
        ("--v", "--version"),
    ],
)
def test_completion(meltrun, typed, offered):
    ask = f'COMP_WORDS=(meltrun {typed}); COMP_CWORD={len(typed.split())}; _meltrun; echo "${{COMPREPLY[@]}}"'
    script = meltrun.run("completion", "bash").stdout + ask
    answer = subprocess.run(["bash", "-c", script], capture_output=True, text=True, timeout=TIMEOUT_S, check=True)
    assert set(answer.stdout.split()) == set(offered.split())


def test_show_tables_follows_use(meltrun):
    for table in ("a.x", "b.y"):
        meltrun.ingest([{"n": 1}], table=table)
    assert (
        meltrun.run("sql", "SHOW TABLES; USE b; SHOW TABLES", "--format", "csv").stdout == "name\na.x\nb.y\nname\ny\n"
    )


def test_reading_creates_nothing(meltrun):
    assert meltrun.json("table", "list") == []
    assert meltrun.sql("SELECT 1 AS one") == [{"one": 1}]
    assert list(meltrun.folder.iterdir()) == []


def test_table_reports(meltrun):
    events = [create(id=1, region="a"), create(id=2, region="a"), create(id=3, region=None), delete(id=1)]
    meltrun.ingest(events, "--key", "id", "--partition-by", "region", "--commit-rows", 3, "--property", "owner=a=b")
    shown = meltrun.show()
    expected = {"key": ["id"], "partition_by": "region", "data_files": 2, "stored_rows": 3, "position_deletes": 1}
    assert {name: shown[name] for name in expected} == expected
    assert shown["properties"]["owner"] == "a=b"
    files = [(file["content"], file["partition"], file["rows"]) for file in meltrun.json("table", "files", TABLE)]
    assert files == [
        ("data", {"region": "a"}, 2),
        ("data", {"region": None}, 1),
        ("deletion_vector", {"region": "a"}, 1),
    ]

    assert "would rewrite 1 data file" in meltrun.run("optimize", TABLE, "--dry-run").stdout
    assert meltrun.show() == shown
    assert "rewrote 1 data file" in meltrun.run("optimize", TABLE, "--mode", "full").stdout
    snapshots = [(one["operation"], one["current"]) for one in meltrun.json("table", "snapshots", TABLE)]
    assert snapshots == [("append", False), ("delete", False), ("replace", True)]
    for report, text in {"show": "partition_by       region", "snapshots": "replace", "files": "region=a"}.items():
        assert text in meltrun.run("table", report, TABLE).stdout


def test_setting_properties(meltrun):
    meltrun.ingest([{"n": 1}], "--property", "old=1")
    meltrun.run("table", "set", TABLE, "a=1", "b=", "--unset", "old")
    properties = meltrun.show()["properties"]
    assert (properties["a"], properties["b"], "old" in properties) == ("1", "", False)
    for pair, message in {"format-version=2": "cannot go back", "write.parquet.compression-codec=zip": "codec"}.items():
        assert message in meltrun.fail("table", "set", TABLE, "a=2", pair)
    assert meltrun.show()["properties"] == properties


def test_dropping_registering_and_purging(meltrun):
    meltrun.ingest([create(id=1), create(id=2), delete(id=1)], "--key", "id", "--commit-rows", 2)
    meltrun.run("optimize", TABLE)
    folder = meltrun.folder / "warehouse/shop/orders"
    (folder / "notes.txt").touch()
    assert "takes true or false" in meltrun.fail("table", "drop", TABLE, "--purge=maybe", status=2)
    assert meltrun.json("table", "drop", TABLE, "--purge=no")["files_deleted"] == 0
    assert meltrun.json("table", "list") == []

    meltrun.run("table", "register", "a.copy", shutil.copytree(folder, meltrun.folder / "copy"))
    assert "is a copy" in meltrun.fail("table", "drop", "a.copy", "--purge")
    meltrun.run("table", "drop", "a.copy")

    meltrun.run("table", "register", "a.one", "warehouse/shop/orders")
    meltrun.run("table", "register", "a.two", meltrun.show("a.one")["metadata_location"])
    assert "exists already" in meltrun.fail("table", "register", "a.one", folder)
    assert "a.two" in meltrun.fail("table", "drop", "a.one", "--purge")
    meltrun.run("table", "drop", "a.two")
    meltrun.run("table", "set", "a.one", "gc.enabled=false")
    assert "gc.enabled" in meltrun.fail("table", "drop", "a.one", "--purge")
    assert meltrun.rows(table="a.one") == [{"id": 2}]

    meltrun.run("table", "set", "a.one", "--unset", "gc.enabled")
    meltrun.run("table", "drop", "a.one", "--purge")
    assert [path.name for path in folder.rglob("*") if path.is_file()] == ["notes.txt"]


def test_a_property_that_another_needs_cannot_be_unset(meltrun):
    meltrun.ingest([{"at": 1}])
    meltrun.run("table", "set", TABLE, "data-expire.enabled=1", "data-expire.field=at", "data-expire.retention-time=1d")
    assert "needs data-expire.field" in meltrun.fail("table", "set", TABLE, "--unset", "data-expire.field")


def test_no_statement_is_suggested_for_a_slot_that_cannot_exist(meltrun):
    meltrun.ingest([{"n": 1}], "--format-version=2")
    state = {"version": 1, "postgres": {"url": "postgresql://", "slot": "a'); SELECT ('", "publication": "a"}}
    table = pyiceberg_catalog(meltrun).load_table(TABLE)
    table.transaction().set_properties({"meltrun.pipeline.a": json.dumps(state)}).commit_transaction()
    assert "pg_drop_replication_slot" not in meltrun.run("table", "drop", TABLE).stderr


def test_a_broken_table_is_in_no_others_way(meltrun):
    for table in ("shop.broken", TABLE):
        meltrun.ingest([{"id": 1}], table=table)
    (meltrun.folder / "warehouse/shop/broken").rename(meltrun.folder / "gone")
    assert meltrun.sql("SHOW TABLES FROM shop") == [{"name": "broken"}, {"name": "orders"}]
    assert "shop.broken" in meltrun.run("table", "drop", TABLE, "--purge").stderr
    assert "hush" not in meltrun.fail("table", "list", "--catalog-property", "token", "hush", status=2)


def test_options_for_a_new_table_leave_an_old_one_alone(meltrun):
    meltrun.ingest([{"n": 1}], "--format-version", 2)
    result = meltrun.run(
        "ingest", meltrun.write([{"n": 2}]), "--table", TABLE, "--format-version=3", "--partition-by=n"
    )
    assert result.stderr.count("applies only to a new table") == 2
    assert (meltrun.show()["format_version"], meltrun.show()["partition_by"]) == (2, "")


def test_optimizing_keeps_to_the_target_size(meltrun):
    rows = [{"id": n, "noise": os.urandom(40).hex()} for n in range(30_000)]
    meltrun.ingest(rows, "--commit-rows", 1000, "--property", "self-optimizing.target-size=300000")
    meltrun.run("optimize", TABLE)
    sizes = [file["bytes"] for file in meltrun.json("table", "files", TABLE)]
    assert all(300_000 <= size < 450_000 for size in sizes[:-1])
    assert 3 <= len(sizes) <= 6
    assert meltrun.json("optimize", TABLE)["commits"] == 0
    assert meltrun.sql(f"SELECT count(DISTINCT id) AS n FROM {TABLE}") == [{"n": len(rows)}]


def test_metadata_files_and_manifests_stay_few(meltrun):
    properties = ["write.metadata.previous-versions-max=3", "commit.manifest.min-count-to-merge=5"]
    rows = [{"n": n} for n in range(10, 40)]
    meltrun.ingest(rows, "--commit-rows", 1, *(f"--property={pair}" for pair in properties))
    assert len(list(meltrun.folder.glob("warehouse/shop/orders/metadata/*.json"))) == 4
    stats = meltrun.run("scan", TABLE, "--where", "n < 0", "--stats").stderr
    assert json.loads(stats)["requests"] <= 2 + 5
    assert meltrun.rows() == rows


def test_progress_shows_on_a_terminal(meltrun):
    ours, theirs = pty.openpty()
    command = ["ingest", "-", "--table", TABLE, "--commit-rows", 1]
    with meltrun.start(*command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=theirs) as process:
        os.close(theirs)
        process.stdin.write(b'{"n": 1}\n')
        process.stdin.flush()
        shown = subprocess.run(["head", "-c", "25"], stdin=ours, capture_output=True, timeout=TIMEOUT_S).stdout
    os.close(ours)
    assert shown.startswith(b"\rshop.orders: 1 record")


def test_the_demo_runs_twice(meltrun):
    assert meltrun.run("demo", "--events", 20_000).stdout.count("the same as the shop's own books") == 2
    rows = meltrun.rows(table="demo.orders")
    steps = meltrun.json("demo", "--events", 20_000)["steps"]
    assert steps["query_after"]["requests"] < steps["query_before"]["requests"]
    assert meltrun.rows(table="demo.orders") == rows


def test_the_demo_spares_a_table_of_the_same_name(meltrun):
    meltrun.ingest([{"n": 1}], table="demo.orders")
    assert "--warehouse" in meltrun.fail("demo")
    assert meltrun.rows(table="demo.orders") == [{"n": 1}]

"""What a keyed table does when its source changes: another key, another table, other columns, or DDL.

Each case runs in one commit, in a commit for each record, and in a run for each record.
"""

import base64
import random

import pytest

from changes import create, decimal_field, delete, event, field, update, with_schema
from harness import TABLE, unordered
from peers import duckdb_rows

KEY = ("--key", "id")
DUMP = ("--with-keys",)
ID = field("id", "int32")
PLACEHOLDER = "__debezium_unavailable_value"


@pytest.fixture(params=["one commit", "many commits", "many runs"])
def load(request, meltrun):
    """Ingests records. If the last one is to stop the run, it gives the error."""

    def run(records, *options, stops=False):
        options = [*options, *(["--commit-rows", 1] if request.param == "many commits" else [])]
        lots = [[record] for record in records] if request.param == "many runs" else [records]
        for lot in lots:
            name = meltrun.write(lot, mode="a")
            status = 1 if stops and lot is lots[-1] else 0
            errors = meltrun.run("ingest", name, "--table", TABLE, *options, status=status).stderr
        if stops:
            assert f"line {len(records)}: " in errors
            assert meltrun.fail("ingest", name, "--table", TABLE, *options).split("\n")[0] in errors
        return errors

    return run


def keyed(key, value):
    return {"key": key, "value": value}


def of(table, change, **source):
    schema, name = table.split(".")
    return change | {"source": {"connector": "postgresql", "db": "shop", "schema": schema, "table": name, **source}}


def canal(kind, rows, table="orders", keys=("id",), **more):
    return {"database": "shop", "table": table, "type": kind, "isDdl": False, "data": rows, "pkNames": keys, **more}


def maxwell(kind, row, table="orders", **more):
    return {"database": "shop", "table": table, "type": kind, "ts": 1, "data": row, **more}


def wrapped_key(**key):
    return {"schema": {"type": "struct", "fields": [field(name, "string") for name in key]}, "payload": key}


EU, US = {"id": 1, "region": "eu"}, {"id": 1, "region": "us"}
REDEFINED = {
    "envelope": [keyed({"id": 1}, create(**EU)), keyed(US, create(**US))],
    "wrapped key": [keyed(wrapped_key(id=1), create(**EU)), keyed(wrapped_key(**US), create(**US))],
    "tombstone": [keyed({"id": 1}, create(**EU)), keyed(US, None)],
    "flattened": [keyed({"id": 1}, EU | {"__op": "c"}), keyed(US, US | {"__op": "c"})],
    "canal": [keyed(None, canal("INSERT", [EU])), keyed(None, canal("INSERT", [US], keys=("id", "region")))],
    "maxwell": [keyed({"pk.id": 1}, maxwell("insert", EU)), keyed({"pk.id": 1, "pk.region": 1}, maxwell("insert", US))],
}


@pytest.mark.parametrize("options", [(), KEY], ids=["the messages' key", "--key"])
@pytest.mark.parametrize("records", REDEFINED.values(), ids=REDEFINED)
def test_a_redefined_key_stops(meltrun, load, records, options):
    assert "key is now (id, region), and the table's is (id)" in load(records, *DUMP, *options, stops=True)
    assert meltrun.rows() == [EU]


def test_a_redefined_key_can_be_overruled(meltrun):
    command = ["ingest", meltrun.write(REDEFINED["envelope"]), "--table", TABLE, *DUMP]
    assert "--unset meltrun.source" in meltrun.fail(*command)
    meltrun.run("table", "set", TABLE, "--unset", "meltrun.source")
    assert "--key" in meltrun.fail(*command)
    meltrun.run(*command, *KEY)
    assert meltrun.rows() == [US]


ANN = {"id": 1, "email": "a@example.com", "n": 5}


@pytest.mark.parametrize(
    ("key", "old"),
    [
        ("email", {"email": ""}),
        ("email", {"email": "1970-01-01T00:00:00.000000Z"}),
        ("n", {"n": 0}),
        ("id,n", {"n": 0}),
    ],
)
def test_a_delete_with_a_filled_in_key_stops(meltrun, load, key, old):
    records = [keyed({"id": 1}, create(**ANN)), keyed({"id": 1}, delete(id=1, **old))]
    assert "REPLICA IDENTITY FULL" in load(records, *DUMP, "--key", key, stops=True)
    assert meltrun.rows() == [ANN]


def test_a_delete_filled_in_with_a_default_stops(load):
    fields = [ID, field("email", "string", default="nobody")]
    changes = [create(id=1, email="a"), delete(id=1, email="nobody")]
    records = [keyed({"id": 1}, with_schema(fields, one)) for one in changes]
    assert "filler" in load(records, *DUMP, "--key", "email", stops=True)


def test_a_delete_without_its_key_is_not_rejected(load):
    records = [keyed({"id": 1}, create(**ANN)), keyed({"id": 1}, delete(id=1, email=None))]
    assert "matches no row" in load(records, *DUMP, "--key=email", "--on-error=reject", stops=True)


def test_a_filled_in_key_stops_without_message_keys(load):
    assert "filler" in load([create(**ANN), delete(id=1, email="")], "--key", "email", stops=True)


def test_an_update_that_changes_another_key_than_the_source_has_stops(meltrun, load):
    changes = [create(**ANN), update(**ANN | {"n": 6}), update(**ANN | {"email": "b@example.com"})]
    error = load([keyed({"id": 1}, one) for one in changes], *DUMP, "--key", "email", stops=True)
    assert "which key its row had" in error
    assert meltrun.rows() == [ANN | {"n": 6}]


def test_whole_old_rows_serve_any_key(meltrun, load):
    moved, other = ANN | {"email": "b@example.com"}, {"id": 2, "email": "c", "n": 0}
    changes = [create(**ANN), create(**other), event("u", moved, before=ANN), delete(**other)]
    load([keyed({"id": 1}, one) for one in changes], *DUMP, "--key", "email")
    assert meltrun.rows() == [moved]


def test_mysql_fills_nothing_in(meltrun, load):
    changes = [of("shop.orders", one, connector="mysql") for one in (create(id=1, n=0), delete(id=1, n=0))]
    load([keyed({"id": 1}, one) for one in changes], *DUMP, "--key", "id,n")
    assert meltrun.rows() == []


FIRST, SECOND = {"id": 1, "v": "first"}, {"id": 1, "v": "second"}
TWO_SOURCES = {
    "schemas": [of("public.orders", create(**FIRST)), of("archive.orders", create(**SECOND))],
    "tables": [of("public.orders", create(**FIRST)), of("public.orderz", create(**SECOND))],
    "databases": [of("public.orders", create(**FIRST)), of("public.orders", create(**SECOND), db="other")],
    "servers": [of("a.b", create(**FIRST), name="east"), of("a.b", create(**SECOND), name="west")],
    "flattened": [FIRST | {"__op": "c", "__table": "a"}, SECOND | {"__op": "c", "__table": "b"}],
    "canal": [canal("INSERT", [FIRST]), canal("INSERT", [SECOND], table="customers")],
    "maxwell": [maxwell("insert", FIRST), maxwell("insert", SECOND, table="customers")],
}


@pytest.mark.parametrize("records", TWO_SOURCES.values(), ids=TWO_SOURCES)
def test_two_source_tables_stop_unless_merged(meltrun, load, records):
    first, second = records
    assert "--merge-sources" in load([first, first, first, second], *KEY, "--on-error", "reject", stops=True)
    assert meltrun.rows() == [FIRST]
    meltrun.run("ingest", "events.jsonl", "--table", TABLE, *KEY, "--merge-sources")
    assert meltrun.rows() == [SECOND]


def test_appended_events_may_come_from_any_table(meltrun, load):
    load(TWO_SOURCES["schemas"], "--write-mode", "append")
    assert len(meltrun.rows()) == 2


def test_a_truncate_of_one_merged_source_stops(meltrun, load):
    records = [of("a.t", create(id=1)), of("b.t", create(id=2)), of("b.t", event("t"))]
    assert "only one of the source tables" in load(records, *KEY, "--merge-sources", stops=True)
    assert meltrun.rows() == [{"id": 1}, {"id": 2}]


def test_debezium_s_shard_identifier_is_part_of_the_key(meltrun, load):
    shard = "__dbz__physicalTableIdentifier"
    changes = [("a", create(id=1, v=1)), ("b", create(id=1, v=2)), ("c", create(id=1, v=3)), ("a", delete(id=1))]
    records = [keyed({"id": 1, shard: name}, of(f"s.{name}", change)) for name, change in changes]
    load([*records, keyed({"id": 1, shard: "c"}, None)], *DUMP)
    assert meltrun.rows() == [{"id": 1, "v": 2, shard: "b"}]


def test_one_filtered_source_table_does_not_hide_another(meltrun):
    command = ["ingest", meltrun.write(TWO_SOURCES["schemas"]), "--table", "shop.{table}", *KEY]
    assert "--merge-sources" in meltrun.fail(*command)


DEFAULTS = [
    (field("w", "int32", optional=False, default=11), 12, 11, 12),
    (field("w", "string", default="new"), "old", "new", "old"),
    (field("w", "boolean", optional=False, default=False), True, False, True),
    (decimal_field("w", 5, 2) | {"default": base64.b64encode(b"\x7d").decode()}, 2, "1.25", "2.00"),
    (field("w", "int32", "io.debezium.time.Date", default=19723), 1, "2024-01-01", "1970-01-02"),
    (field("w", "int32", "io.debezium.time.Date", default=0), 1, None, "1970-01-02"),
    (field("w", "array", items={"type": "int32"}, default=[]), [1], [], [1]),
]


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(("column", "sent", "older", "newer"), DEFAULTS)
def test_older_rows_get_a_new_column_s_default(meltrun, load, version, column, sent, older, newer):
    records = [with_schema([ID], create(id=n)) for n in (1, 2)] + [with_schema([ID, column], update(id=2, w=sent))]
    load(records, *KEY, "--format-version", version)
    assert meltrun.rows() == [{"id": 1, "w": older}, {"id": 2, "w": newer}]


@pytest.mark.parametrize("version", [2, 3])
def test_other_engines_see_the_default(meltrun, spark, version):
    meltrun.ingest([with_schema([ID], create(id=1))], *KEY, "--format-version", version)
    meltrun.ingest([with_schema([ID, DEFAULTS[0][0]], create(id=2, w=12))])
    expected = [{"id": 1, "w": 11}, {"id": 2, "w": 12}]
    assert duckdb_rows(meltrun) == spark.rows(meltrun) == expected


def at(time_ms, fields, change):
    return with_schema(fields, of("public.orders", change, ts_ms=time_ms))


NOTE = field("note", "string")


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    ("again", "value", "older"),
    [(NOTE, "new", None), (field("note", "int64"), 7, None), (field("note", "string", default="x"), "new", "x")],
)
def test_a_column_that_comes_back_is_a_new_one(meltrun, load, version, again, value, older):
    records = [
        with_schema([ID, NOTE], create(id=1, note="old")),
        with_schema([ID], create(id=2)),
        with_schema([ID, again], create(id=3, note=value)),
    ]
    load(records, *KEY, "--format-version", version)
    assert meltrun.rows() == [{"id": 1, "note": older}, {"id": 2, "note": older}, {"id": 3, "note": value}]


@pytest.mark.parametrize("is_one_run", [True, False])
def test_files_that_each_gain_a_column_lose_no_value(meltrun, is_one_run):
    for n in (1, 2):
        events = [with_schema([ID], create(id=n)), with_schema([ID, NOTE], create(id=n + 2, note="kept"))]
        meltrun.write(events, f"in/partition-{n}")
        if n == 2 or not is_one_run:
            meltrun.run("ingest", "in", "--table", TABLE, *KEY)
    assert [row["note"] for row in meltrun.rows()] == [None, None, "kept", "kept"]


def test_a_column_comes_back_in_the_file_of_a_later_run(meltrun):
    for n, fields in enumerate([[ID, NOTE], [ID], [ID, NOTE]]):
        event = with_schema(fields, create(id=n, **({"note": str(n)} if NOTE in fields else {})))
        meltrun.run("ingest", meltrun.write([event], str(n)), "--table", TABLE, *KEY)
    assert [row["note"] for row in meltrun.rows()] == [None, None, "2"]


def test_merging_keeps_the_values_of_a_column_that_was_renamed_and_retyped(meltrun):
    before, after = field("m", "int32", default=11), field("n", "string", default="11")
    meltrun.ingest([with_schema([ID, before], create(id=1, m=3)), with_schema([ID, after], create(id=2, n="4"))], *KEY)
    meltrun.run("table", "merge-columns", TABLE, "m", "n")
    assert meltrun.numbers() == ["3", "4"]


def test_canal_s_column_that_comes_back_is_a_new_one(meltrun, load):
    both = {"id": "int", "note": "text"}
    rows = [({"id": "1", "note": "old"}, both), ({"id": "2"}, {"id": "int"}), ({"id": "3", "note": "new"}, both)]
    load([canal("INSERT", [row], mysqlType=types) for row, types in rows])
    assert [row["note"] for row in meltrun.rows()] == [None, None, "new"]


def test_a_late_event_of_an_earlier_schema_drops_nothing(meltrun, load):
    records = [
        at(20, [ID, NOTE], create(id=1, note="kept")),
        at(10, [ID], create(id=2)),
        at(11, [ID], create(id=3)),
        at(21, [ID, NOTE], create(id=4, note="too")),
    ]
    load(records, *KEY)
    assert [row["note"] for row in meltrun.rows()] == ["kept", None, None, "too"]
    later = [at(12, [ID], create(id=5)), at(30, [ID], create(id=6)), at(40, [ID, NOTE], create(id=7, note="new"))]
    load(later, *KEY)
    assert [row["note"] for row in meltrun.rows()] == [None] * 6 + ["new"]


@pytest.mark.parametrize("seed", range(10))
def test_random_columns_come_and_go(meltrun, seed):
    rng = random.Random(seed)
    columns, model, records = {"a": None}, {}, []
    for time_ms in range(1, 40):
        name = rng.choice("abc")
        if rng.random() < 0.3 and name in columns:
            del columns[name]
        elif rng.random() < 0.4 and name not in columns:
            columns[name] = rng.choice([None, 11])
            for row in model.values():
                row[name] = columns[name]
        key = rng.randrange(8)
        row = model[key] = {"id": key} | {one: rng.randrange(9) for one in columns}
        fields = [ID, *(field(one, "int32", default=default) for one, default in columns.items())]
        records.append(at(time_ms, fields, update(**row)))
    for start in range(0, len(records), 13):
        meltrun.ingest(records[start : start + 13], *KEY, "--commit-rows", rng.choice([1, 5, 99]))
    wanted = ["id", *columns]
    assert meltrun.rows("--columns", ",".join(wanted)) == unordered({n: r[n] for n in wanted} for r in model.values())


def test_a_rename_gets_a_notice_and_can_be_merged(meltrun):
    old, new = [ID, field("state", "string"), NOTE], [ID, field("status", "string", default="new"), NOTE]
    meltrun.ingest([with_schema(old, create(id=n, state=f"s{n}", note="")) for n in (1, 2, 3)], *KEY)
    later = [update(id=2, status="paid", note=""), update(id=3, status=PLACEHOLDER, note="")]
    name = meltrun.write([with_schema(new, one) for one in later])
    command = f"table merge-columns {TABLE} state status"
    assert command in meltrun.run("ingest", name, "--table", TABLE).stderr
    meltrun.run(*command.split())
    meltrun.ingest([with_schema(new, create(id=4, status="s4", note=""))])
    assert [row["status"] for row in meltrun.rows()] == ["s1", "paid", "s3", "s4"]
    assert list(meltrun.types()) == ["id", "note", "status"]


def test_merging_columns_refuses_what_would_lose_values(meltrun):
    meltrun.ingest([{"id": 1, "a": "x", "b": None}, {"id": 2, "b": 5}], *KEY)
    before = meltrun.rows()
    for columns, status, message in [
        ("a b", 1, "cannot be read"),
        ("id b", 1, "key"),
        ("a a", 2, "same"),
        ("z b", 2, "z"),
    ]:
        assert message in meltrun.fail("table", "merge-columns", TABLE, *columns.split(), status=status)
    assert meltrun.rows() == before


def ddl(statement, table="orders", **source):
    source = {"connector": "mysql", "db": "shop", "table": table, "snapshot": "false", **source}
    return {"source": source, "ts_ms": 1, "databaseName": "shop", "schemaName": None, "ddl": statement}


def in_mysql(change):
    return change | {"source": {"connector": "mysql", "db": "shop", "table": "orders"}}


RECREATED = {
    "debezium": [
        in_mysql(create(id=1)),
        ddl("DROP TABLE `orders`"),
        ddl("CREATE TABLE orders"),
        in_mysql(create(id=2)),
    ],
    **{
        name: [in_mysql(create(id=1)), message, in_mysql(create(id=2))]
        for name, message in {
            "a list": ddl("DROP TABLE a, orders", table="a,orders"),
            "a database": ddl("DROP DATABASE shop", table=None),
            "no source": {"databaseName": "shop", "ddl": "DROP TABLE IF EXISTS `shop`.`orders`"},
            "no statement": ddl(None) | {"tableChanges": [{"type": "DROP"}]},
        }.items()
    },
    "canal's database": [
        canal("INSERT", [{"id": 1}]),
        canal("QUERY", None, table="", isDdl=True, sql="drop database shop"),
        canal("INSERT", [{"id": 2}]),
    ],
    "canal": [canal("INSERT", [{"id": 1}]), canal("ERASE", None, isDdl=True), canal("INSERT", [{"id": 2}])],
    "maxwell": [maxwell("insert", {"id": 1}), maxwell("table-drop", None, sql="DROP"), maxwell("insert", {"id": 2})],
}


@pytest.mark.parametrize("records", RECREATED.values(), ids=RECREATED)
def test_a_table_that_is_dropped_loses_its_rows(meltrun, load, records):
    load(records, *KEY)
    assert meltrun.rows() == [{"id": 2}]


HEARTBEAT = {"ts_ms": 1700000000000}
BEGIN = {"status": "BEGIN", "id": "571:53195829", "event_count": None, "data_collections": None, "ts_ms": 1}
STATUS = [
    HEARTBEAT,
    {"schema": {"type": "struct", "fields": [field("ts_ms", "int64")]}, "payload": HEARTBEAT},
    BEGIN,
    BEGIN | {"status": "END", "event_count": 1, "data_collections": [{"data_collection": "a", "event_count": 1}]},
    ddl("ALTER TABLE orders COMMENT 'drop table'"),
    ddl("DROP TABLE others", table="others"),
    ddl("DROP TABLE IF EXISTS orders", snapshot="true"),
]


@pytest.mark.parametrize("table", [TABLE, "{schema}.{table}"])
@pytest.mark.parametrize(
    "shape", [in_mysql, lambda one: one["after"] | {"__op": "c", "__db": "shop", "__table": "orders"}]
)
def test_status_messages_are_no_rows(meltrun, shape, table):
    records = [*STATUS, shape(create(id=1)), *STATUS, shape(create(id=2)), *STATUS]
    meltrun.ingest(records, *KEY, table=table)
    meltrun.ingest(STATUS, *KEY, table=table)
    assert meltrun.rows() == [{"id": 1}, {"id": 2}]
    assert meltrun.json("table", "list") == [TABLE]


def test_status_messages_have_keys_of_their_own(meltrun, load):
    status = [
        keyed({"databaseName": "shop"}, STATUS[4]),
        keyed({"serverName": "a"}, HEARTBEAT),
        keyed({"id": "5"}, BEGIN),
    ]
    load([*status, keyed({"n": 1}, create(n=1)), *status], *DUMP)
    assert meltrun.rows() == [{"n": 1}]


def test_rows_that_look_like_status_messages_can_be_stored(meltrun):
    meltrun.ingest([HEARTBEAT, HEARTBEAT | {"n": 1}], table="a.plain")
    meltrun.ingest([BEGIN], "--input-format", "json", table="a.transactions")
    meltrun.ingest([BEGIN], table="a.transactions")
    assert len(meltrun.rows(table="a.plain")) == len(meltrun.rows(table="a.transactions")) == 2


@pytest.mark.parametrize("options", [("--commit-rows", 1), ("--commit-rows", 2, "--deletes", "equality")], ids=str)
def test_a_replayed_placeholder_waits_for_its_delete(meltrun, options):
    once = [update(id=1, v=PLACEHOLDER), *(create(id=n, v="x") for n in range(2, 9)), delete(id=1)]
    meltrun.ingest([create(id=1, v="large"), *once], *KEY)
    assert meltrun.ingest([*once, create(id=9, v="x")], *options)["records"] == len(once) + 1
    assert [row["id"] for row in meltrun.rows()] == list(range(2, 10))

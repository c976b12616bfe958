"""--drop and --mask on files and Kafka."""

import hashlib
import hmac

import pytest

from changes import create, delete, field, update, with_schema
from harness import TABLE, unordered
from tails import add, await_writer, follow, of_table, snapshots, synced
from traces import expire_snapshots, traces

KEY = "a long and random key"
SECRET = "zebra"  # Each value to hide starts so, since statistics keep only a prefix.
RULES = ["--drop=ssn,card_*", "--mask=email=hash", "--mask=name=redact", "--mask=phone=null"]


def hashed(text):
    return hmac.new(KEY.encode(), text.encode(), hashlib.sha256).hexdigest()


@pytest.fixture(autouse=True)
def _mask_key(meltrun):
    meltrun.environment["MELTRUN_MASK_KEY"] = KEY


def person(number, **more):
    columns = ["ssn", "card_number", "email", "name", "phone"]
    return {"id": number, **{name: f"{SECRET}-{name}-{number}" for name in columns}, **more}


def masked(number):
    return {"id": number, "email": hashed(f"{SECRET}-email-{number}"), "name": "[redacted]", "phone": None}


def fail(meltrun, *options, status=2):
    return meltrun.fail("ingest", f"{TABLE}.jsonl", "--table", TABLE, *options, status=status)


@pytest.mark.parametrize("rules", [RULES, []])
@pytest.mark.parametrize("deletes", ["position", "equality"])
def test_no_file_has_a_marked_value(meltrun, rules, deletes):
    options = [*rules, "--key=email", f"--deletes={deletes}", "--on-error=reject", "--commit-rows=2"]
    events = [*(create(**person(n)) for n in range(4)), delete(**person(0)), update(**person(1))]
    bad = [create(**person(9) | {"id": {SECRET: 1}}), f'{{"op": "c", "after": {{"ssn": "{SECRET}']
    meltrun.stop(follow(meltrun, [*events, *bad], *options))
    assert len(meltrun.rows(table=f"{TABLE}_rejects")) == 2
    assert bool(traces(meltrun, SECRET)) == (not rules)
    assert meltrun.rows() == unordered((masked if rules else person)(n) for n in (1, 2, 3))


def test_an_error_shows_no_marked_value(meltrun):
    meltrun.ingest([person(1, pin=1)], *RULES, "--mask=pin=hash")
    meltrun.write([person(2, pin=[SECRET])], f"{TABLE}.jsonl", "a")
    message = fail(meltrun, *RULES, "--mask=pin=hash", status=1)
    assert "line 2: column pin" in message
    assert SECRET not in message


def test_equal_values_hash_alike_in_tables_that_appear_later(meltrun):
    options = ["--key=id", "--mask=*id=hash", "--drop=ssn"]
    source = add(meltrun, [of_table("orders", create(id=7, ssn=SECRET))])
    process = await_writer(meltrun, meltrun.serve("ingest", source, "--table=shop.{table}", "--follow", *options))
    add(meltrun, [of_table("items", create(id="a", order_id="7", ssn=SECRET))])
    synced(meltrun)
    meltrun.stop(process)
    assert meltrun.rows() == [{"id": hashed("7")}]
    assert meltrun.rows(table="shop.items") == [{"id": hashed("a"), "order_id": hashed("7")}]


def test_a_hashed_integer_key_upserts_and_deletes_across_runs(meltrun):
    meltrun.ingest([create(id=n, n=0) for n in range(3)], "--key=id", "--mask=id=hash")
    meltrun.ingest([update(id=1, n=1), delete(id=2)], "--mask=id=hash")
    assert meltrun.rows() == unordered([{"id": hashed("0"), "n": 0}, {"id": hashed("1"), "n": 1}])


def test_a_placeholder_is_not_masked_and_a_dropped_column_can_be_computed_from(meltrun):
    options = ["--key=id", "--mask=body=hash", "--drop=email", "--compute=domain=split_part(email, '@', 2)"]
    meltrun.ingest([create(id=1, body="text", email="a@x.example", n=0)], *options)
    unchanged = "__debezium_unavailable_value"
    meltrun.ingest([update(id=1, body=unchanged, email=unchanged, n=1)], *options)
    assert meltrun.rows() == [{"id": 1, "body": hashed("text"), "domain": "x.example", "n": 1}]


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--drop=id", "part of the key"),
        ("--mask=id=null", "part of the key"),
        ("--mask=id=redact", "part of the key"),
        ("--drop=snn", "--drop snn matches no column"),
        ("--mask=emial=hash", "Did you mean email?"),
        ("--mask=email=md5", "is not a mask"),
        ("--mask=email", "is not a mask"),
    ],
)
def test_bad_rules_store_nothing(meltrun, option, words):
    meltrun.write([person(1)], f"{TABLE}.jsonl")
    assert words in fail(meltrun, "--key=id", option)
    assert traces(meltrun, SECRET) == []


def test_a_table_keeps_to_its_masks_and_their_key(meltrun):
    meltrun.ingest([person(1)], *RULES)
    meltrun.write([person(2)], f"{TABLE}.jsonl", "a")
    assert "another mask key" in fail(meltrun, *RULES, "--mask-key=other")
    assert "--mask" in fail(meltrun, *RULES[:-1])
    del meltrun.environment["MELTRUN_MASK_KEY"]
    assert "MELTRUN_MASK_KEY" in fail(meltrun, *RULES)
    assert traces(meltrun, KEY) == traces(meltrun, SECRET) == []


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("deletes", ["position", "equality"])
def test_a_new_rule_changes_the_stored_values_once(meltrun, spark, version, deletes):
    options = ["--key=id", f"--deletes={deletes}", f"--format-version={version}"]
    meltrun.ingest([create(**person(n)) for n in range(4)], *options)
    meltrun.ingest([delete(id=0), update(**person(1))], *options)
    before = snapshots(meltrun)[-1]
    rules = [*options, *RULES, "--mask=id=hash"]
    meltrun.ingest([], *rules)
    assert "dropped or masked" in meltrun.fail("table", "rollback", TABLE, "--to", before, "--force")
    expire_snapshots(meltrun, TABLE)
    assert traces(meltrun, SECRET) == []
    meltrun.ingest([delete(id=2), update(**person(3))], *rules)
    meltrun.ingest([create(**person(4))], *rules)
    assert meltrun.rows() == spark.rows(meltrun) == unordered(masked(n) | {"id": hashed(str(n))} for n in (1, 3, 4))


def test_a_dry_run_changes_no_stored_value(meltrun):
    meltrun.ingest([person(1)])
    meltrun.configure(f'[[pipeline]]\nsource = "{TABLE}.jsonl"\ntable = "{TABLE}"\nmask = {{ id = "hash" }}\n')
    meltrun.run("run", "--dry-run")
    assert meltrun.rows() == [person(1)]


@pytest.mark.parametrize("rule", ["--drop={}", "--mask={}=hash"])
def test_a_marked_column_that_is_renamed_stops_the_pipeline(meltrun, rule):
    def named(column, number):
        return with_schema([field("id", "int32"), field(column, "string")], create(id=number, **{column: SECRET}))

    meltrun.write([named("ssn", 1), named("tax_id", 2)], f"{TABLE}.jsonl")
    assert "renamed to column tax_id" in fail(meltrun, "--key=id", rule.format("ssn"), status=1)
    meltrun.ingest([], rule.format("ssn"), rule.format("tax_id"))
    assert len(meltrun.rows()) == 2
    assert traces(meltrun, SECRET) == []


@pytest.mark.parametrize(
    ("option", "remembered"), [("--drop=c*", "ingest.dropped-columns"), ("--version-column=v", "ingest.version-column")]
)
def test_a_run_that_forgets_an_option_is_refused(meltrun, option, remembered):
    meltrun.ingest([{"id": 1, "v": 5, "card": "4111"}], "--key=id", option)
    later = ["ingest", meltrun.write([{"id": 1, "v": 1, "card": "4222"}]), "--table", TABLE]
    assert f"meltrun table set {TABLE} --unset {remembered}" in meltrun.fail(*later, status=2)
    meltrun.run("table", "set", TABLE, "--unset", remembered)
    meltrun.run(*later)
    assert meltrun.rows() == [{"id": 1, "v": 1, "card": "4222"}]


def test_two_masks_for_one_column_are_refused(meltrun):
    command = ["ingest", meltrun.write([{"a": 1}]), "--table", TABLE, "--mask=a=null", "--mask=a=redact"]
    assert "contradicts" in meltrun.fail(*command, status=2)

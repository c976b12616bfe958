"""Copies in the background: in ranges, resumed, beside the stream, and giving way."""

import random
import re
import time

import pytest

import servers
from databases import BUMP, SHOP
from harness import eventually
from table_changes import LARGE
from valve import Valve

PAD = "repeat(md5(i::text), 30)"  # About a kilobyte, which is too short to be compressed.
BIG = f"""CREATE TABLE big (id int PRIMARY KEY, n int, pad text);
    INSERT INTO big SELECT i, 0, {PAD} FROM generate_series(1, {{}}) i"""
KEYLESS = BIG.replace(" PRIMARY KEY", "") + "; ALTER TABLE big REPLICA IDENTITY FULL"
# The server does not log the changes of a table that it takes for unlogged.
UNSEEN = """UPDATE pg_class SET relpersistence = 'u' WHERE relname = 'big'; {};
    UPDATE pg_class SET relpersistence = 'p' WHERE relname = 'big'"""


@pytest.fixture
def valve(database, postgres):
    with Valve(postgres.port, "big") as valve:
        database.ingest[1] = database.url.replace(f":{postgres.port}/", f":{valve.port}/")
        yield valve


def await_holding(process, valve):
    eventually(lambda: valve.is_holding or process.poll() is not None)
    assert valve.is_holding


def await_right(database, process):
    """Requires that big, which nothing writes any more, becomes equal to its source."""
    database.await_state(process, "big", "active")
    assert not database.verify("big", "--wait=30s")["rows_in_flight"]


def test_a_copy_that_is_killed_near_its_end_resumes(meltrun, database, valve):
    rows = 150_000
    database.run(BIG.format(rows))
    whole = rows * 982  # The bytes of a row in the binary format of COPY.
    valve.set_limit(0.9 * whole)
    with database.repeating(lambda n: f"UPDATE big SET n = 2 WHERE id = {n + 1}"):
        process = database.follow("--copy-connections=2")
        await_holding(process, valve)
        eventually(lambda: (database.state_of("big").get("copied_share") or 0) > 0.85)
    state = database.state_of("big")
    assert (database.status()["state"], state["state"]) == ("copying", "copying")
    assert state["copied_rows"] > 0.8 * rows
    assert state["expected_end_at"]
    assert "% done" in meltrun.run("pipeline", "status", "--source", database.url).stdout
    assert "there is no table shop.big yet" in meltrun.fail("scan", "shop.big")
    process.kill()
    process.wait()

    database.run(
        "UPDATE big SET n = 1 WHERE id % 1000 = 0; DELETE FROM big WHERE id % 1001 = 0",
        "ALTER TABLE big ADD flag bool DEFAULT true; ALTER TABLE big RENAME n TO m",
    )
    valve.set_limit(None)
    assert "resuming the copy of public.big" in database.mirror()
    assert valve.copied <= 0.15 * whole
    database.verify("big")
    assert len(meltrun.json("table", "snapshots", "shop.big")) == 1


@pytest.mark.parametrize("table", [BIG, KEYLESS], ids=["with a key", "without"])
def test_a_copy_gives_way_and_holds_up_no_other_table(meltrun, database, valve, table):
    database.run(SHOP)
    process = database.follow()
    database.await_equal(process, "orders")
    valve.set_limit(1_000_000)
    database.run(table.format(30_000))
    await_holding(process, valve)
    database.run(BUMP)
    database.await_equal(process, "orders", "items")
    with database.repeating(lambda _: "SELECT FROM big LIMIT 1"):
        database.run("SET lock_timeout = '1s'", "ALTER TABLE big ADD flag bool DEFAULT false")
        valve.set_limit(1_000_000)
        await_holding(process, valve)
        database.run("SET lock_timeout = '1s'", "CREATE INDEX CONCURRENTLY ON items (n)")
    valve.set_limit(None)
    await_right(database, process)


def test_an_open_transaction_holds_up_only_the_copy_of_a_table_that_it_has_written(database):
    database.run(SHOP, "CREATE TABLE late (id int PRIMARY KEY)")
    database.mirror("--exclude=late")
    with database.connect() as connection:
        connection.cursor().execute("INSERT INTO late VALUES (1)")
        process = database.follow()
        database.run("CREATE TABLE new (n int); INSERT INTO new VALUES (1)", BUMP)
        database.await_equal(process, "orders", "new")
        assert "waits for transactions" in database.await_state(process, "late", "stalled")["reason"]
        connection.commit()
    database.await_equal(process, "late")


def test_ranges_take_turns_if_the_server_refuses_more_connections(meltrun, database):
    role = f"limited_{database.name}"
    database.run(BIG.format(30_000), f"CREATE ROLE {role} LOGIN REPLICATION PASSWORD 'p' CONNECTION LIMIT 4")
    database.run(f"GRANT SELECT ON big TO {role}; CREATE PUBLICATION p FOR TABLE big")
    database.ingest[1] = re.sub("//.*@", f"//{role}:p@", database.url)
    database.mirror("--publication=p", "--copy-connections=8")
    database.verify("big")


def test_a_killed_process_leaves_no_slot_in_the_making(database):
    database.run(SHOP)
    with database.connect() as connection:
        connection.cursor().execute("UPDATE items SET n = 2")
        process = database.follow()
        eventually(database.slots)
        process.kill()
        # Before version 14, a server that waits does not notice that its client is gone.
        eventually(lambda: bool(database.slots()) == (servers.postgres_version() < 14))


def test_a_resnapshot_does_not_resume_a_copy(meltrun, database, valve):
    database.run(BIG.format(30_000))
    valve.set_limit(20_000_000)
    process = database.follow()
    eventually(lambda: (database.state_of("big").get("copied_share") or 0) > 0.3)
    process.kill()
    process.wait()
    valve.set_limit(None)
    meltrun.run("pipeline", "resnapshot", "--source", database.url)
    assert "resuming" not in database.mirror()
    database.verify("big")
    meltrun.run("pipeline", "resnapshot", "--source", database.url)
    assert database.status()["state"] == "copying"


def test_copies_that_follow_each_other_are_spaced_out(meltrun, database):
    database.run(BIG.format(10))
    process = database.follow()
    database.await_equal(process, "big")
    start = time.monotonic()
    with database.repeating(lambda _: "ALTER TABLE big ALTER n TYPE int USING n + 1; SELECT pg_sleep(0.05)"):
        eventually(lambda: meltrun.log().count("copying public.big again") >= 7)
    assert time.monotonic() - start > 0.1 + 0.2 + 0.4 + 0.8 + 0.8  # The least that the pauses take.
    database.await_equal(process, "big")


KEYS = {
    "text in a collation": (
        'k text COLLATE "und-x-icu"',
        "k",
        "CASE WHEN i % 2 = 0 THEN 'a' ELSE 'B' || chr(39) END || md5(i::text)",
    ),
    "two columns": ("k int, l uuid", "k, l", "i % 3, md5(i::text)::uuid"),
    "a type of an extension": ("k citext", "k", "CASE WHEN i % 2 = 0 THEN upper(md5(i::text)) ELSE md5(i::text) END"),
    "a label and padding": ("k feeling, l char(40)", "k, l", "(ARRAY['z', 'a'])[i % 2 + 1]::mood, i"),
    "an array": ("k int[]", "k", "ARRAY[i % 7, i]"),
}


@pytest.mark.parametrize("case", KEYS)
def test_ranges_of_any_key(meltrun, database, case):
    columns, key, values = KEYS[case]
    database.run(f"""CREATE EXTENSION citext; CREATE TYPE mood AS ENUM ('z', 'a'); CREATE DOMAIN feeling AS mood;
        CREATE TABLE big ({columns}, pad text, PRIMARY KEY ({key}));
        INSERT INTO big SELECT {values}, {PAD} FROM generate_series(1, 12000) i""")
    database.mirror()
    assert meltrun.show("shop.big")["data_files"] > 2
    database.verify("big")


@pytest.mark.parametrize("options", [[], ["--format-version=2", "--partition-by=bucket(2, id)"]])
def test_rows_move_between_ranges_without_their_large_values(meltrun, database, options):
    database.run(BIG.format(40_000), f"UPDATE big SET pad = {LARGE.format('id')} WHERE id % 200 = 0")
    dice = random.Random(1)

    def change(_):
        a, b = 200 * dice.randrange(200), 200 * dice.randrange(200)
        return dice.choice(
            [
                f"UPDATE big SET n = n + 1 WHERE id = {a}",
                f"UPDATE big SET id = {b} WHERE id = {a} AND NOT EXISTS (SELECT FROM big WHERE id = {b})",
                f"DELETE FROM big WHERE id = {a}",
                f"INSERT INTO big VALUES ({a}, 0, {LARGE.format(b)}) ON CONFLICT DO NOTHING",
            ]
        )

    with database.repeating(change):
        process = database.follow(*options)
        database.await_state(process, "big", "active")
    await_right(database, process)
    assert "again" not in meltrun.log()


def test_a_table_without_a_key_gets_each_change_once(meltrun, database):
    database.run(KEYLESS.format(20_000))
    with database.repeating(lambda n: f"INSERT INTO big VALUES ({n % 5}); DELETE FROM big WHERE ctid = '(0,{n % 9})'"):
        process = database.follow()
        database.await_state(process, "big", "active")
    await_right(database, process)
    assert "again" not in meltrun.log()


@pytest.mark.parametrize("table", [BIG, KEYLESS], ids=["with a key", "without"])
def test_the_audit_repairs_what_the_log_never_had(meltrun, database, table):
    rows = 70_000 if table is BIG else 100
    database.run(table.format(rows))
    database.mirror()
    changes = "UPDATE big SET n = 9 WHERE id = 1; DELETE FROM big WHERE id = 2; INSERT INTO big VALUES (0)"
    database.run(UNSEEN.format(changes))
    with database.repeating(lambda n: f"UPDATE big SET n = n + 1 WHERE id = {10 + n % 50}"):
        process = database.follow("--audit=1", "--audit-interval=200ms")
        eventually(lambda: process.poll() is not None or database.state_of("big")["last_repair"])
    await_right(database, process)
    found = "a part of shop.big again, because the audit has found 3 rows" if table is BIG else "found 4 rows"
    assert meltrun.log().count(found) == meltrun.log().count("the audit") == 1


@pytest.mark.parametrize("prefix", ["'c'", "CASE WHEN i % 10 = 0 THEN 'C' ELSE 'c' END"], ids=["one case", "both"])
def test_the_audit_of_text_keys_in_a_collation(meltrun, database, prefix):
    database.run(f"""CREATE TABLE big (id varchar(40) COLLATE "und-x-icu" PRIMARY KEY, n int, pad text);
        INSERT INTO big SELECT {prefix} || md5(i::text), i, {PAD} FROM generate_series(1, 100000) i""")
    database.mirror()
    database.run(UNSEEN.format("UPDATE big SET n = 0 WHERE n = 10; DELETE FROM big WHERE n = 2"))
    database.run(UNSEEN.format("INSERT INTO big VALUES ('Cf')"))
    process = database.follow("--audit=1", "--audit-interval=200ms")

    def found():
        return sum(map(int, re.findall(r"a part of shop.big again, because the audit has found (\d+)", meltrun.log())))

    eventually(lambda: process.poll() is not None or found() >= 3)
    await_right(database, process)
    assert found() == 3
    assert "could not be audited" not in meltrun.log()


def test_the_audit_rests_for_its_share(database, valve):
    database.run(BIG.format(1000))
    database.mirror()
    valve.set_limit(None)
    database.follow("--audit=0.00001", "--audit-interval=100ms")
    eventually(lambda: valve.copied > 0)
    time.sleep(3)
    assert valve.copied < 1.5 * 1000 * 982

"""What changes rows without a word in the stream, and leaves the catalog looking as it did."""

import pytest

import servers
from databases import Database

TABLE = "CREATE TABLE t (id int PRIMARY KEY, a int, b int); INSERT INTO t VALUES (1, 1, 10), (2, 2, 20), (3, 3, 30)"
FULL = f"{TABLE}; ALTER TABLE t REPLICA IDENTITY FULL"
PARTITIONED = """CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
    CREATE TABLE p PARTITION OF t FOR VALUES FROM (0) TO (10); INSERT INTO t VALUES (1, 1)"""
SWAP = "ALTER TABLE t RENAME a TO x; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME x TO b"
RENAME = "ALTER TYPE mood RENAME VALUE '{}' TO '{}'"


def holding(declared, value):
    return f"""CREATE TYPE mood AS ENUM ('sad'); CREATE TYPE pair AS (n int, m mood); CREATE DOMAIN moods AS mood[];
        CREATE TYPE nest AS (p pair, ms moods); CREATE TYPE span AS RANGE (subtype = mood);
        CREATE TABLE t (id int PRIMARY KEY, v {declared}); INSERT INTO t VALUES (1, '{value}')"""


# The table, and what happens to it between two runs.
CASES = {
    "a key dropped and added": (
        FULL,
        ["ALTER TABLE t DROP CONSTRAINT t_pkey; UPDATE t SET id = id + 1; ALTER TABLE t ADD PRIMARY KEY (id)"],
    ),
    "an index dropped and added": (
        f"{TABLE}; ALTER TABLE t ALTER a SET NOT NULL; CREATE UNIQUE INDEX u ON t (a);"
        " ALTER TABLE t REPLICA IDENTITY USING INDEX u",
        [
            "ALTER TABLE t REPLICA IDENTITY FULL; DROP INDEX u; UPDATE t SET a = a + 1;"
            " CREATE UNIQUE INDEX u ON t (a); ALTER TABLE t REPLICA IDENTITY USING INDEX u"
        ],
    ),
    "names swapped and swapped back": (TABLE, [SWAP, "INSERT INTO t VALUES (4, 4, 40)", SWAP]),
    "a dropped column's name borrowed": (
        TABLE,
        ["ALTER TABLE t DROP b; ALTER TABLE t RENAME a TO b; UPDATE t SET b = 7; ALTER TABLE t RENAME b TO a"],
    ),
    "a new column's name reused": (
        TABLE,
        ["ALTER TABLE t ADD c int; UPDATE t SET c = 1; ALTER TABLE t RENAME c TO d; ALTER TABLE t ADD c int"],
    ),
    "a new name dropped and added": (
        TABLE,
        ["ALTER TABLE t RENAME b TO c", "UPDATE t SET c = 1", "ALTER TABLE t DROP c, ADD c int"],
    ),
    "a label renamed and renamed back": (
        holding("mood", "sad"),
        [RENAME.format("sad", "blue"), "INSERT INTO t VALUES (2, 'blue')", RENAME.format("blue", "sad")],
    ),
    "a label added and renamed": (
        holding("moods", "{sad}"),
        ["ALTER TYPE mood ADD VALUE 'ok'", "INSERT INTO t VALUES (2, '{ok}')", RENAME.format("ok", "fine")],
    ),
    "a label in a key added and renamed": (
        holding("mood[] NOT NULL", "{sad}") + "; ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (v)",
        ["ALTER TYPE mood ADD VALUE 'ok'", "INSERT INTO t VALUES (2, '{ok}')", RENAME.format("ok", "fine")],
    ),
    "a partition for a while": (
        f"{TABLE}; CREATE TABLE whole (id int PRIMARY KEY, a int, b int) PARTITION BY RANGE (id)",
        [
            "ALTER TABLE whole ATTACH PARTITION t DEFAULT; DELETE FROM whole WHERE id = 1;"
            " ALTER TABLE whole DETACH PARTITION t"
        ],
    ),
    "a partition with partitions attached": (
        PARTITIONED,
        [
            "CREATE TABLE s (LIKE t INCLUDING ALL) PARTITION BY RANGE (id); CREATE TABLE leaf PARTITION OF s DEFAULT;"
            " INSERT INTO s VALUES (21, 1); ALTER TABLE t ATTACH PARTITION s DEFAULT"
        ],
    ),
    "a new partition emptied while detached": (
        PARTITIONED,
        [
            "CREATE TABLE s PARTITION OF t DEFAULT; INSERT INTO t VALUES (21, 1)",
            "ALTER TABLE t DETACH PARTITION s; DELETE FROM s; ALTER TABLE t ATTACH PARTITION s DEFAULT",
            "VACUUM s",
        ],
    ),
    "a label in a composite": (holding("pair", "(1,sad)"), [RENAME.format("sad", "blue")]),
    "a label deep in a composite": (holding("nest", "(,{sad})"), [RENAME.format("sad", "blue")]),
    "a label in a range": (holding("span", "[sad,sad]"), [RENAME.format("sad", "blue")]),
    "a member of an inner composite": (holding("nest", '("(1,sad)",)'), ["ALTER TYPE pair ADD ATTRIBUTE more int"]),
    "unlogged for a while": (
        f"{TABLE}; CREATE PUBLICATION p FOR ALL TABLES",
        ["ALTER TABLE t SET UNLOGGED", "UPDATE t SET a = 0", "ALTER TABLE t SET LOGGED"],
    ),
}
if servers.postgres_version() >= 15:
    CASES["in another schema for a while"] = (
        f"{TABLE}; CREATE SCHEMA s; CREATE PUBLICATION p FOR TABLES IN SCHEMA public",
        ["ALTER TABLE t SET SCHEMA s", "UPDATE s.t SET a = 0", "ALTER TABLE s.t SET SCHEMA public"],
    )


@pytest.mark.parametrize("case", CASES)
def test_stamps_or_the_stream_reveal_it(database, case):
    table, transactions = CASES[case]
    database.run(table)
    database.mirror("--publication=p")
    database.run(*transactions)
    database.mirror()
    database.verify("t")
    assert "copying" not in database.mirror()


def test_harmless_ddl_copies_nothing(database):
    database.run(holding("mood", "sad"), "ALTER TABLE t ADD n int")
    database.mirror()
    database.run(
        "REINDEX TABLE CONCURRENTLY t",
        "ALTER TABLE t ALTER v SET NOT NULL, ALTER n SET DEFAULT 1; CREATE INDEX ON t (n); ANALYZE t",
        "ALTER TYPE mood ADD VALUE 'ok'",
        "ALTER TYPE mood RENAME TO feeling; GRANT SELECT (n) ON t TO PUBLIC; INSERT INTO t VALUES (2, 'ok')",
    )
    assert "copying" not in database.mirror()
    database.check("t")


KEYLESS = "CREATE TABLE t (n int); INSERT INTO t VALUES (1), (2)"


@pytest.mark.parametrize("reset", ["pg_stat_reset()", "pg_stat_reset_single_table_counters('t'::regclass)"])
def test_statistics_are_reset_after_an_update(database, reset):
    database.run(KEYLESS)
    database.mirror()
    database.run("UPDATE t SET n = n + 10")
    database.await_statistics()
    database.run(f"SELECT {reset}::text")
    database.await_statistics()
    database.mirror()
    database.check("t")


def test_a_crash_clears_the_statistics_after_an_update(meltrun, tmp_path_factory):
    folder = tmp_path_factory.mktemp("crashed")
    with servers.postgres(folder) as server:
        database = Database(meltrun, server.new_database())
        database.run(KEYLESS)
        database.mirror()
        database.run("UPDATE t SET n = n + 10")
    with servers.postgres(folder, port=server.port):
        database.mirror()
        database.check("t")

"""What can happen to a table in PostgreSQL, and whether its mirror then needs a copy."""

import servers

LARGE = "(SELECT string_agg(md5(i::text || {}), '') FROM generate_series(1, 300) i)"
KEYED = f"""CREATE TABLE t (id int PRIMARY KEY, n int, body text);
    INSERT INTO t SELECT k, k, {LARGE.format("k")} FROM generate_series(1, 6) k"""
BAG = f"""CREATE TABLE t (n int, tags int[], body text); ALTER TABLE t REPLICA IDENTITY FULL;
    INSERT INTO t SELECT k % 2, ARRAY[k % 2], {LARGE.format("k % 2")} FROM generate_series(1, 6) k"""
PARTED = """CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
    CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20) PARTITION BY HASH (id);
    CREATE TABLE leaf (n int, id int NOT NULL);
    ALTER TABLE high ATTACH PARTITION leaf FOR VALUES WITH (MODULUS 1, REMAINDER 0);
    INSERT INTO t SELECT i, i FROM generate_series(5, 15) i"""
MOODS = "CREATE TYPE mood AS ENUM ('a'); CREATE TABLE t (id int PRIMARY KEY, m mood); INSERT INTO t VALUES (1, 'a')"
BUMP = "UPDATE t SET n = n + 1"
MORE = "CREATE TABLE more PARTITION OF t FOR VALUES FROM (20) TO (30)"
PUBLISH = "ALTER PUBLICATION p SET (publish = '{}')"
ATTACH = "ALTER TABLE t ATTACH PARTITION more FOR VALUES FROM (20) TO (30)"

# The table, and the transactions after its copy.
STREAMED = {
    "unchanged large values": (KEYED, [BUMP, BUMP]),
    "a large value from the same batch": (KEYED, [f"INSERT INTO t VALUES (9, 0, {LARGE.format(9)})", BUMP]),
    "changed keys": (KEYED, ["UPDATE t SET id = id + 10", "UPDATE t SET id = 1 WHERE id = 12"]),
    "a key that comes back": (
        KEYED,
        ["DELETE FROM t WHERE id < 3", "INSERT INTO t VALUES (1), (7)", "DELETE FROM t WHERE id = 7"],
    ),
    "a large key": (
        "CREATE TABLE t (k text PRIMARY KEY, n int); ALTER TABLE t ALTER k SET STORAGE EXTERNAL;"
        " INSERT INTO t VALUES (repeat('k', 2500), 1)",
        [BUMP],
    ),
    "full identity": (KEYED, ["ALTER TABLE t REPLICA IDENTITY FULL", BUMP, "UPDATE t SET id = -id"]),
    "an index as identity": (
        f"{KEYED}; ALTER TABLE t ALTER n SET NOT NULL; CREATE UNIQUE INDEX u ON t (n) INCLUDE (id);"
        " ALTER TABLE t REPLICA IDENTITY USING INDEX u",
        ["UPDATE t SET id = -id", "UPDATE t SET n = -n", "DELETE FROM t WHERE id = -1"],
    ),
    "a deferred key": (
        "CREATE TABLE t (n int PRIMARY KEY DEFERRABLE); ALTER TABLE t REPLICA IDENTITY FULL;"
        " INSERT INTO t VALUES (1), (2), (3)",
        [BUMP],
    ),
    "truncate": (KEYED, [f"{BUMP}; TRUNCATE t; INSERT INTO t VALUES (2, 0)", BUMP]),
    "truncate alone": (KEYED, ["TRUNCATE t"]),
    "a rollback": (KEYED, [f"BEGIN; {BUMP}; SAVEPOINT s; DELETE FROM t; ROLLBACK TO s; COMMIT"]),
    "vacuum full": (KEYED, ["VACUUM FULL t", BUMP]),
    "no key": ("CREATE TABLE t (n int); INSERT INTO t VALUES (1)", ["INSERT INTO t VALUES (1), (1), (NULL)"]),
    "one of equal rows": (BAG, ["DELETE FROM t WHERE ctid = '(0,1)'", "UPDATE t SET n = 5 WHERE ctid = '(0,2)'", BUMP]),
    "a row that comes and goes": (BAG, ["TRUNCATE t", "INSERT INTO t VALUES (7), (7)", "DELETE FROM t"]),
    "an added column": (KEYED, [BUMP, "ALTER TABLE t ADD c date[]; UPDATE t SET c = '{2024-01-01}' WHERE id = 1"]),
    "an added column and no change": (KEYED, ["ALTER TABLE t ADD c int"]),
    "an added column without a key": (BAG, ["ALTER TABLE t ADD c int", "UPDATE t SET c = 1 WHERE n = 0"]),
    "a default": (KEYED, ["ALTER TABLE t ADD c int DEFAULT 5; ALTER TABLE t ALTER c DROP DEFAULT"]),
    "a default in partitions": (PARTED, ["ALTER TABLE t ADD c int DEFAULT 5"]),
    "a renamed column": (KEYED, [BUMP, "ALTER TABLE t RENAME n TO m"]),
    "swapped names": (
        KEYED,
        ["ALTER TABLE t RENAME n TO x; ALTER TABLE t RENAME id TO n; ALTER TABLE t RENAME x TO id"],
    ),
    "a default between changes": (
        KEYED,
        [BUMP, "ALTER TABLE t ADD c text DEFAULT 'x'", "UPDATE t SET c = NULL WHERE id = 1"],
    ),
    "a default without a key": (BAG, [BUMP, "ALTER TABLE t ADD c int DEFAULT 5", "DELETE FROM t WHERE n = 1"]),
    "a default for an array": (KEYED, [BUMP, "ALTER TABLE t ADD c int[] DEFAULT '{1,NULL}'", BUMP]),
    "a column dropped and another added": (KEYED, [BUMP, "ALTER TABLE t DROP body, ADD c int", "UPDATE t SET c = 1"]),
    "a renamed key": (KEYED, [BUMP, "ALTER TABLE t RENAME id TO k", "UPDATE t SET k = -k"]),
    "a name that moves on": (KEYED, [BUMP, "ALTER TABLE t RENAME n TO old; ALTER TABLE t ADD n int DEFAULT 1", BUMP]),
    "a dropped column's name taken": (
        KEYED,
        [BUMP, "ALTER TABLE t DROP n; ALTER TABLE t RENAME body TO n", "UPDATE t SET id = -id"],
    ),
    "the publication set as it was": (KEYED, [BUMP, PUBLISH.format("insert, update, delete, truncate"), BUMP]),
    "a dropped column": (KEYED, [BUMP, "ALTER TABLE t DROP body", BUMP]),
    "wider in place": (
        "CREATE TABLE t (id int PRIMARY KEY, a numeric(3,1), b varchar(1)); INSERT INTO t VALUES (1, 1.5, 'a')",
        ["ALTER TABLE t ALTER a TYPE numeric(20,1), ALTER b TYPE text", "INSERT INTO t VALUES (2, 1e18, 'long')"],
    ),
    "a new label": (MOODS, ["ALTER TYPE mood ADD VALUE 'b'", "INSERT INTO t VALUES (2, 'b')"]),
    "a move between partitions": (PARTED, ["UPDATE t SET id = 19 WHERE id = 5", BUMP]),
    "a new partition": (
        PARTED,
        [MORE, "INSERT INTO t VALUES (21)"],
    ),
    "an empty partition attached": (PARTED, ["CREATE TABLE more (LIKE t)", ATTACH, BUMP]),
}
if servers.postgres_version() >= 18:  # Older ones do not publish it.
    STREAMED["a generated column"] = (
        "CREATE TABLE t (id int PRIMARY KEY, n int, g int GENERATED ALWAYS AS (2 * n) STORED);"
        " INSERT INTO t VALUES (1, 1)",
        [BUMP],
    )

# These change rows without a word in the stream, or might.
COPIED = {
    "a volatile default": (KEYED, ["ALTER TABLE t ADD c serial"]),
    "a wider key": (KEYED, [BUMP, "ALTER TABLE t ALTER id TYPE bigint", "INSERT INTO t VALUES (1e15)"]),
    "using": (KEYED, ["ALTER TABLE t ALTER n TYPE int USING n * 100"]),
    "another type": (KEYED, ["ALTER TABLE t ALTER n TYPE text", "UPDATE t SET n = 'x' WHERE id = 1"]),
    "a replaced column": (KEYED, [BUMP, "ALTER TABLE t DROP n, ADD n int"]),
    "a column that came twice": (
        KEYED,
        ["ALTER TABLE t ADD c int; UPDATE t SET c = 1", "ALTER TABLE t DROP c, ADD c int"],
    ),
    "another key": (KEYED, ["ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (n); UPDATE t SET id = 0"]),
    "a first key": ("CREATE TABLE t (n int); INSERT INTO t VALUES (1)", [f"ALTER TABLE t ADD PRIMARY KEY (n); {BUMP}"]),
    "created anew": (KEYED, ["DROP TABLE t; CREATE TABLE t (x text PRIMARY KEY); INSERT INTO t VALUES ('a')"]),
    "a renamed label": (MOODS, ["ALTER TYPE mood RENAME VALUE 'a' TO 'b'"]),
    "a partition truncated": (PARTED, ["TRUNCATE leaf"]),
    "a partition that came and went": (PARTED, [MORE, "INSERT INTO t VALUES (21)", "DROP TABLE more"]),
    "a new partition truncated": (PARTED, [MORE, "INSERT INTO t VALUES (21)", "TRUNCATE more"]),
    "the publication altered": (
        KEYED,
        [PUBLISH.format("insert"), BUMP, PUBLISH.format("insert, update, delete, truncate")],
    ),
    "a partition dropped": (PARTED, ["DROP TABLE low"]),
    "a partition attached": (PARTED, [f"CREATE TABLE more (LIKE t); INSERT INTO more VALUES (21); {ATTACH}"]),
    "out of the publication": (KEYED, [f"ALTER PUBLICATION p DROP TABLE t; {BUMP}; ALTER PUBLICATION p ADD TABLE t"]),
    "the publication dropped": (KEYED, ["DROP PUBLICATION p", BUMP]),
}

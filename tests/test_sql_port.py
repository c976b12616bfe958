"""The SQL port: PostgreSQL's protocol, who may use it, its limits and its workers."""

import asyncio
import os
import signal
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import asyncpg
import psycopg
import pytest
from psycopg import errors, pq

from clients import RawClient, connect, outcome, psql, url_of, workers_of
from harness import TABLE, TIMEOUT_S, TOKENS, Meltrun, eventually
from servers import HOST

COUNT = f"select count(*) from {TABLE}"
ENDLESS = "select count(*) from range(1000000000000) where range % 7 = 9"
NONE = struct.pack(">h", 0)


def fill(meltrun):
    meltrun.ingest([{"n": n, "status": "paid" if n % 2 else "new"} for n in range(10)], "--key", "n")
    return meltrun


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    meltrun = fill(Meltrun(tmp_path_factory.mktemp("port")))
    with meltrun.serving("--sql-workers", 1, "--sql-memory", "256MiB") as site:
        site.meltrun = meltrun
        yield site


@pytest.fixture
def client(site):
    with connect(site) as client:
        yield client


@pytest.fixture
def raw(site):
    with closing(RawClient(site)) as raw:
        yield raw


def kinds(messages):
    return "".join(kind for kind, _ in messages)


def start_endless(site):
    """Returns a raw client whose query has a worker."""
    raw = RawClient(site)
    raw.send(b"Q", ENDLESS)
    with connect(site, options="-c%20statement_timeout%3D300") as probe:
        eventually(lambda: outcome(probe, "select 1") == "57014")
    return raw


def test_psql_runs_several_statements(site):
    query = f"select status, count(*) from {TABLE} group by 1 order by 1; ; select ';' -- ;"
    assert psql(url_of(site), query) == "status|count\nnew|5\npaid|5\n(2 rows)\n?column?\n;\n(1 row)\n"


@pytest.mark.parametrize("prepare", [False, True])
def test_parameters_are_values(client, prepare):
    def rows(condition, *values):
        return outcome(client, f"select n from {TABLE} where {condition} order by n", *values, prepare=prepare)

    assert [rows("n = %s", n) for n in (3, 4, None, 2**40)] == [[(3,)], [(4,)], [], []]
    assert rows("n = %s", "5") == [(5,)]
    assert rows("status = %s", "new' or 'a' = 'a") == []
    assert rows("n = any(%s) and status like %s", [1, 2, 3], "p%") == [(1,), (3,)]
    assert rows("n = any(%b)", []) == []
    assert rows("n = any(%s)", list(range(9, 50_000))) == [(9,)]
    assert outcome(client, f"select n from {TABLE} order by n limit %s offset %s", 1, 2, prepare=prepare) == [(2,)]


def test_a_statement_is_described_without_being_run(client):
    client.pgconn.prepare(b"s", f"select n, $3 as text, 1 / (n - n) from {TABLE} where n = $1 and status = $2".encode())
    description = client.pgconn.describe_prepared(b"s")
    assert [description.param_type(i) for i in range(3)] == [20, 25, 25]
    assert [description.ftype(i) for i in range(3)] == [20, 25, 20]
    assert client.pgconn.exec_prepared(b"s", [b"1", b"paid", b""]).error_field(pq.DiagnosticField.SQLSTATE) == b"22012"


@pytest.mark.parametrize(
    ("condition", "types"),
    [
        ("n::numeric(5, 2) = $1 and $2 < now() - $3::interval", [1700, 1184, 1186]),
        ("n = any($1) and status <> all($2) and n = any($3::int[])", [1016, 1009, 1007]),
        ("n + $1 between $2 and $3 and n / $4 in ($5, 1)", [20] * 5),
        ("$1 * n::numeric(5, 2) > 1", [1700]),
        ("date_trunc($1, now()) < $2", [25, 1184]),
        ("$1 is null or status like $2 limit $3", [25, 25, 20]),
    ],
)
def test_parameters_take_their_types_from_their_places(client, condition, types):
    client.pgconn.prepare(b"", f"select n from {TABLE} where {condition}".encode())
    description = client.pgconn.describe_prepared(b"")
    assert [description.param_type(i) for i in range(description.nparams)] == types, description.error_message


def test_a_statement_with_a_name_is_checked_as_it_is_prepared(client):
    results = [client.pgconn.prepare(b"s", query) for query in (b"selec 1", b"select $1 from nothing", b"select 1")]
    assert [result.error_field(pq.DiagnosticField.SQLSTATE) for result in results] == [b"42601", b"42P01", None]


def test_a_portal_gives_as_many_rows_as_are_asked_for(raw):
    raw.send(b"P", "", "select * from range(5)", NONE)
    raw.send(b"B", "p", "", NONE * 3)
    for _ in range(3):
        raw.send(b"E", "p", struct.pack(">i", 2))
    raw.send(b"S")
    messages = raw.until_ready()
    assert kinds(messages) == "12DDsDDsDC"
    assert [body[6:] for kind, body in messages if kind == "D"] == [b"0", b"1", b"2", b"3", b"4"]


def test_after_an_error_the_messages_up_to_the_sync_are_skipped(raw):
    for query in ("select nothing", "select 1"):
        raw.send(b"P", "", query, NONE)
        raw.send(b"B", "", "", NONE * 3)
        raw.send(b"E", "", struct.pack(">i", 0))
    raw.send(b"S")
    assert kinds(raw.until_ready()) == "12E"
    raw.send(b"Q", "")
    assert kinds(raw.until_ready()) == "I"


def test_a_newer_protocol_is_negotiated_down(site):
    with closing(RawClient(site, version=(3 << 16) + 2)) as raw:
        assert kinds(raw.greeting).startswith("vRK")


def test_cursors_stream_side_by_side(site):
    with connect(site, autocommit=False) as client, client.cursor("a") as one, client.cursor("b", binary=True) as other:
        one.execute("select range from range(1000000000000)")
        other.execute("select -range from range(%s)", [300_000])
        for start in range(0, 300_000, 100_000):
            expected = range(start, start + 100_000)
            assert one.fetchmany(100_000) == [(n,) for n in expected]
            assert client.execute(COUNT).fetchone() == (10,)
            assert other.fetchmany(100_000) == [(-n,) for n in expected]
        assert other.fetchall() == []


def test_prepare_and_execute_in_sql(site):
    commands = [
        f"prepare p(int) as select n from {TABLE} where n = $1",
        "execute p(1 + 1)",
        "deallocate p",
        "execute p(1)",
    ]
    assert psql(url_of(site), *commands).split("\n")[1:-1] == [
        *("n", "2", "(1 row)", "DEALLOCATE"),
        'ERROR:  prepared statement "p" does not exist',
    ]


@pytest.mark.parametrize(
    ("query", "code"),
    [
        ("selec 1", "42601"),
        ("select 'open", "42601"),
        ("select * from shop.nothing", "42P01"),
        ("select * from nothing", "42P01"),
        (f"select nothing from {TABLE}", "42703"),
        ("select nothing(1)", "42883"),
        ("select 'x'::int", "22P02"),
        ("select 2147483647 + 1", "22003"),
        ("set nothing = 1", "42704"),
        ("set time zone 'Mars/Olympus'", "22023"),
        ("set client_encoding = 'LATIN1'", "22023"),
        ("set enable_external_access = true; select * from read_text('log')", "42501"),
        (f"select * from '{TABLE}.jsonl'", "42501"),
        ("select * from glob('*')", "42501"),
        ("select * from query('select 1')", "42501"),
        ("select * from enable_profiling(save_location = 'written.txt')", "42501"),
        ("copy (select 1) to 'written.csv'", "42501"),
        ("copy (copy (select 1) to 'written.csv') to stdout", "25006"),
        ("create view shop.v as select * from read_text('log')", "42501"),
        (f"copy {TABLE} from stdin", "25006"),
        (f"delete from {TABLE}", "25006"),
        (f"explain analyze delete from {TABLE}", "25006"),
        (f"with t as (select 1) delete from {TABLE}", "25006"),
        ("create temp table t as select 1", "25006"),
        ("attach 'written.db'", "25006"),
        ("install httpfs", "25006"),
        ("pragma profiling_output = 'written.txt'", "25006"),
        ("select list(range) from range(1000000000)", "53200"),
        ("select length(repeat('x', 2000000000 + range)) from range(2)", "53200"),
        ("select repeat('x', 40000000)", "54000"),
    ],
)
def test_an_error_has_its_code_and_the_session_goes_on(site, client, query, code):
    assert outcome(client, query) == code
    assert outcome(client, COUNT) == [(10,)]
    assert not list(site.meltrun.folder.glob("written*"))


def test_a_failed_transaction_waits_for_its_rollback(site):
    with connect(site, autocommit=False) as client:
        client.execute("set time zone 'Asia/Tokyo'")
        with pytest.raises(errors.UndefinedColumn), client.transaction():
            client.execute("select nothing")
        assert outcome(client, "show timezone") == [("Asia/Tokyo",)]
        assert [outcome(client, query) for query in ("select 1 / 0", "select 1")] == ["22012", "25P02"]
        client.rollback()
        assert client.info.parameter_status("TimeZone") == "UTC"


def test_a_transaction_sees_one_moment_of_live_rows(meltrun):
    def add(number):
        for name in ("a", "b"):
            meltrun.write([{"n": number}], f"{name}.jsonl", "a")

    add(1)
    pipeline = '[[pipeline]]\nname = "{0}"\nsource = "{0}.jsonl"\ntable = "shop.{0}"\nfreshness = "1h"\n'
    meltrun.configure(pipeline.format("a") + pipeline.format("b"))
    with meltrun.serving() as site, connect(site, autocommit=False) as early, connect(site) as late:
        late.execute("set sync = true")
        both = "select sum(n) from (select n from shop.a union all select n from shop.b) t"
        eventually(lambda: outcome(late, both) == [(2,)])
        add(2)
        assert outcome(late, both) == [(6,)]
        assert outcome(early, "select sum(n) from shop.a") == [(3,)]
        add(4)
        assert outcome(late, both) == [(14,)]
        assert outcome(early, both) == [(6,)]
        early.commit()
        assert outcome(early, both) == [(14,)]
        late.execute("reset sync; set live = false")
        assert outcome(late, both) == [(2,)]


def test_a_transaction_keeps_its_snapshot_from_cleaning(meltrun):
    with fill(meltrun).serving() as site, connect(site, autocommit=False) as client:
        assert outcome(client, f"select sum(n) from {TABLE}") == [(45,)]
        meltrun.ingest([{"n": 10, "status": "new"}])
        meltrun.run("optimize", TABLE, "--mode", "full")
        meltrun.run("table", "set", TABLE, "history.expire.max-snapshot-age-ms=1")
        meltrun.run("clean", TABLE)
        assert outcome(client, f"select sum(n) from {TABLE}") == [(45,)]
        client.commit()
        eventually(lambda: meltrun.run("clean", TABLE) and len(meltrun.json("table", "snapshots", TABLE)) == 1)


def test_a_prepared_statement_does_not_change_its_columns_unsaid(meltrun):
    with fill(meltrun).serving() as site, closing(RawClient(site)) as raw:
        raw.send(b"P", "s", f"select * from {TABLE}", NONE)
        raw.send(b"D", b"S", "s")
        raw.send(b"S")
        assert kinds(raw.until_ready()) == "1tT"
        meltrun.ingest([{"n": 10, "more": 1.5}])
        raw.send(b"B", "", "s", NONE * 3)
        raw.send(b"E", "", struct.pack(">i", 0))
        raw.send(b"S")
        assert b"C0A000\0Mcached plan must not change result type" in raw.until_ready()[-1][1]


def test_a_driver_prepares_again_when_columns_are_added_or_swapped(meltrun):
    async def ask(site):
        connection = await asyncpg.connect(url_of(site), timeout=TIMEOUT_S)
        for columns in ("100 as price, 2 as qty", "2 as qty, 100 as price", "0 as more, 2 as qty, 100 as price"):
            await connection.execute(f"create or replace view shop.v as select {columns}")
            assert (await connection.fetchrow("select * from shop.v"))["price"] == 100
        await connection.close()

    with meltrun.serving() as site:
        asyncio.run(ask(site))


def test_a_new_view_finds_the_tables_that_a_query_would(site, client):
    client.execute("create view reports.total as select sum(n) from orders")
    assert outcome(client, "select * from reports.total") == [(45,)]
    assert outcome(client, "create view reports.both as select * from orders, total") == "0A000"
    client.execute("drop view reports.total")


def test_a_view_made_here_has_the_same_rows_everywhere(site, client):
    client.execute(f"create view shop.halves as select n / 2 as Half from {TABLE} where status ~ 'ai' and n < 4")
    assert outcome(client, "select * from halves order by 1") == [(0,), (1,)]
    assert site.meltrun.sql("from shop.halves order by 1") == [{"half": 0}, {"half": 1}]
    assert outcome(client, "create view shop.halves as select 1") == "42P07"
    assert outcome(client, "begin read only; drop view shop.halves") == "25006"
    client.execute("rollback; drop view shop.halves")
    assert outcome(client, "select * from shop.halves") == "42P01"


def test_it_serves_the_tables_of_a_rest_catalog(meltrun, site):
    meltrun.use(site.url)
    with meltrun.serving() as other, connect(other, autocommit=False) as client:
        for _ in range(2):
            assert outcome(client, "select column_name from information_schema.columns") == [("n",), ("status",)]
            assert outcome(client, COUNT) == [(10,)]


def test_a_query_can_be_canceled_or_time_out(site, client):
    with ThreadPoolExecutor() as threads:
        running = threads.submit(outcome, client, ENDLESS)
        eventually(lambda: client.cancel_safe() or running.done())
    assert running.result() == "57014"
    client.execute("set statement_timeout = '100ms'")
    with pytest.raises(errors.QueryCanceled, match="statement timeout"):
        client.execute(ENDLESS)


def test_a_canceled_sleep_leaves_other_transactions_alone(site, client):
    with connect(site, autocommit=False) as holder:
        assert outcome(holder, COUNT) == [(10,)]
        client.execute("set statement_timeout = '100ms'")
        assert outcome(client, "select pg_sleep(100)") == "57014"
        assert outcome(holder, COUNT) == [(10,)]


def test_a_long_query_keeps_out_of_a_transactions_worker(meltrun):
    with fill(meltrun).serving() as site, connect(site, autocommit=False) as holder, closing(RawClient(site)) as other:
        assert outcome(holder, COUNT) == [(10,)]
        other.send(b"Q", ENDLESS)
        eventually(lambda: len(workers_of(site)) == 2)
        assert outcome(holder, COUNT) == [(10,)]


def test_an_endless_result_takes_turns_with_other_queries(raw, client):
    raw.send(b"Q", "select * from range(1000000000000)")
    assert raw.receive()[0] == "T"
    client.execute("set statement_timeout = '60s'")
    with ThreadPoolExecutor() as threads:
        other = threads.submit(outcome, client, COUNT)
        while not other.done():
            raw.stream.read(1 << 20)
    assert other.result() == [(10,)]


def test_sessions_that_hold_much_leave_room_for_others(site, client):
    large = b"select 1 -- " + b"x" * 7_000_000 + b"\n, 2"
    with ExitStack() as stack:
        hoarders = [stack.enter_context(closing(connect(site))).pgconn for _ in range(4)]
        results = [one.prepare(b"%d" % n, large) for one in hoarders for n in range(10) if one.status == 0]
        assert b"all sessions may hold" in b"".join(result.error_message for result in results)
        assert outcome(client, COUNT) == [(10,)]


def test_a_client_that_vanishes_frees_its_worker(site, client):
    start_endless(site).close()
    assert outcome(client, COUNT) == [(10,)]


def test_a_client_that_stops_reading_frees_its_worker(raw, client):
    raw.send(b"Q", "select * from range(1000000000000)")
    assert raw.receive()[0] == "T"
    assert outcome(client, COUNT) == [(10,)]
    assert [raw.receive()[1][6:] for _ in range(1_000_000)][-1] == b"999999"


def test_idle_transactions_hold_no_worker(site):
    with ExitStack() as stack:
        clients = [stack.enter_context(connect(site, autocommit=False)) for _ in range(20)]
        assert [outcome(client, COUNT) for client in clients * 2] == [[(10,)]] * 40


def test_the_queue_is_fair_among_clients(site):
    with ExitStack() as stack:
        names = ["chart"] * 5 + ["psql"]
        clients = [stack.enter_context(closing(connect(site, application_name=name))) for name in names]
        with closing(start_endless(site)):
            for client in clients:
                client.pgconn.send_query(b"select epoch_us(now())")
            with connect(site, options="-c%20statement_timeout%3D500") as probe:
                assert outcome(probe, "select 1") == "57014"
        served_at = [int(client.pgconn.get_result().get_value(0, 0)) for client in clients]
    assert served_at[-1] in sorted(served_at)[:2]


def test_the_console_waits_for_a_worker(site):
    with ThreadPoolExecutor(6) as threads:
        answers = threads.map(lambda _: site.post("/api/sql", {"query": COUNT})["rows"], range(6))
    assert list(answers) == [[["10"]]] * 6


def test_a_worker_that_dies_fails_only_what_it_had(site, client):
    with connect(site, autocommit=False) as holder:
        assert outcome(holder, COUNT) == [(10,)]
        (worker,) = workers_of(site)
        os.kill(worker, signal.SIGKILL)
        eventually(lambda: outcome(client, COUNT) == [(10,)])
        assert outcome(holder, COUNT) == "40001"
        holder.rollback()
        assert outcome(holder, COUNT) == [(10,)]


def test_workers_start_on_demand_and_go_when_idle(meltrun):
    with fill(meltrun).serving("--sql-idle-time", "200ms", "--sql-timeout", "2s") as site, connect(site) as client:
        assert outcome(client, "show server_encoding") == [("UTF8",)]
        assert workers_of(site) == []
        with client.transaction():
            assert outcome(client, COUNT) == [(10,)]
            assert len(workers_of(site)) == 1
        eventually(lambda: workers_of(site) == [])
        with pytest.raises(errors.QueryCanceled, match="--sql-timeout"):
            client.execute(ENDLESS)


def test_connections_and_messages_are_limited(meltrun):
    with meltrun.serving("--sql-connections", 2) as site, connect(site) as first, connect(site):
        with pytest.raises(psycopg.OperationalError, match="too many clients"):
            connect(site)
        assert outcome(first, "select length(%s)", "x" * 8_000_000) == [(8_000_000,)]
        with pytest.raises(psycopg.Error, match=r"up to 8(\.0)? MiB"):
            first.execute("select length(%s)", ["x" * 9_000_000])


def test_tokens_are_passwords(meltrun):
    with fill(meltrun).serving(env=TOKENS) as site:
        for password in ("may-writ", "may-write2"):
            with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
                connect(site, password=password)
        with connect(site, password="may-read") as reader, connect(site, require_auth="scram-sha-256") as writer:
            create = "create view shop.one as select 1 as n"
            assert outcome(reader, create) == "42501"
            writer.execute(create)
            assert outcome(reader, "drop view shop.one") == "42501"
            assert outcome(reader, "select * from shop.one") == [(1,)]


def test_with_a_certificate_it_takes_only_tls(meltrun):
    request = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:{HOST}"
    command = [*request.split(), "-keyout", "key.pem", "-out", "certificate.pem"]
    subprocess.run(command, cwd=meltrun.folder, check=True, capture_output=True, timeout=TIMEOUT_S)
    with meltrun.serving("--tls-certificate", "certificate.pem", "--tls-key", "key.pem", env=TOKENS) as site:
        trusted = {"sslmode": "verify-full", "sslrootcert": meltrun.folder / "certificate.pem"}
        for binding in ("require", "disable"):
            with connect(site, channel_binding=binding, **trusted) as client:
                assert len(outcome(client, "select * from range(500000)")) == 500_000
        with pytest.raises(psycopg.OperationalError, match="needs TLS"):
            connect(site, sslmode="disable")


def test_an_unsafe_or_taken_address_is_refused(meltrun, site):
    assert "needs a token" in meltrun.fail("run", "--sql-listen", "0.0.0.0:0", status=2)
    assert "--sql-listen off" in meltrun.fail("run", "--sql-listen", f"{HOST}:{site.sql_port}")


def test_queries_are_in_the_ledger_by_client(meltrun):
    with fill(meltrun).serving("--ledger", "on") as site:
        for user, application in (("ann", "superset"), ("bob", "notebook")):
            with connect(site, user=user, application_name=application) as client:
                client.execute(f"select sum(n) from {TABLE} where status = 'secret'")
    clients = {one["name"]: one for one in meltrun.json("cost")["clients"]}
    assert set(clients) == {"superset/ann", "notebook/bob"}
    assert all(one["usage"]["cpu_ns"] > 0 for one in clients.values())
    assert "notebook/bob" in meltrun.run("cost", "--by", "client").stdout
    recorded = meltrun.sql("select name from meltrun.ledger where owner = 'superset/ann'")
    assert recorded == [{"name": f"select sum(n) from {TABLE} where status = ?"}]

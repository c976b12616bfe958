"""How a reader finds the process that has a table's tail, who may read it, and what happens if nothing answers."""

import base64
import shutil
import signal
import socket
import stat
from contextlib import chdir

import pytest

from changes import create, delete, update
from harness import TABLE, TIMEOUT_S, TOKENS, Meltrun, eventually
from peers import duckdb_rows
from servers import HOST, free_ports
from tails import (
    COUNT,
    FIRST,
    KEY,
    LAZY,
    NO_OPTIMIZER,
    STALE,
    add,
    await_writer,
    commit,
    committed,
    follow,
    kill,
    live,
    numbered,
    of_table,
    pairs,
    pipeline,
    read,
    snapshots,
    synced,
    with_a_tail,
)

ELSEWHERE = ["--cache-dir", "elsewhere"]  # A reader with another cache folder is as on another machine.


def sockets(meltrun):
    return [path for path in meltrun.folder.glob("warehouse/_meltrun/cache/live/*") if path.is_socket()]


@pytest.mark.parametrize("fate", ["hung", "killed", "stopped"])
def test_without_its_writer_a_table_is_read_as_of_its_last_commit(meltrun, fate):
    process = with_a_tail(meltrun)
    {"hung": meltrun.freeze, "killed": kill, "stopped": meltrun.stop}[fate](process)
    stored = numbered(2 if fate == "stopped" else 1)
    rows, notice = read(meltrun)
    assert rows == stored
    assert f"pipeline {TABLE}" in notice
    assert notice.count(STALE) == meltrun.run("sql", f"FROM {TABLE} a, {TABLE} b").stderr.count(STALE) == 1
    assert read(meltrun, "--committed") == (stored, "")
    with meltrun.serving() as site:
        answer = site.post("/api/sql", {"query": COUNT})
    assert answer["rows"] == [[str(len(stored))]]
    assert any(STALE in one for one in answer["notices"])

    if fate == "hung":
        process.send_signal(signal.SIGCONT)
    else:
        assert "cannot sync" in meltrun.fail("scan", TABLE, "--sync")
        assert "cannot sync" in meltrun.fail("sql", f"SET sync = true; {COUNT}")
        follow(meltrun, [])
    assert read(meltrun, "--sync") == (numbered(2), "")


def test_a_pipeline_of_another_warehouse_is_not_taken_for_this_ones(meltrun):
    other = Meltrun(meltrun.folder)
    other.environment["MELTRUN_WAREHOUSE"] = "other"
    other.services = meltrun.services
    processes = []
    for one, name in ((meltrun, "orders"), (other, "items")):
        one.environment["MELTRUN_CACHE_DIR"] = "shared"
        source = add(one, [of_table(name, create(id=1))], name)
        processes.append(one.serve("ingest", source, "--table", "shop.{table}", "--name=shop", *KEY, *LAZY))
        await_writer(one, processes[-1], f"shop.{name}")
        add(one, [of_table(name, create(id=2))], name)
    assert commit(meltrun) == synced(other, table="shop.items") == [{"id": 1}, {"id": 2}]
    assert committed(other, "shop.items") == [{"id": 1}]
    kill(processes[0])
    assert STALE in read(meltrun)[1]
    assert "cannot sync" in meltrun.fail("scan", TABLE, "--sync")


def test_a_table_that_nothing_follows_needs_no_writer(meltrun):
    meltrun.ingest(numbered(2))
    assert read(meltrun) == read(meltrun, "--sync") == (numbered(2), "")


@pytest.mark.parametrize(("umask", "mode"), [(0o077, 0o600), (0o007, 0o660)], ids=oct)
def test_the_socket_follows_the_umask(meltrun, umask, mode):
    with_a_tail(meltrun, umask=umask)
    assert {stat.S_IMODE(path.stat().st_mode) for path in sockets(meltrun)} == {mode}


@pytest.mark.parametrize("proof", ["", "&proof=", f"&proof={'0' * 64}"])
def test_the_socket_gives_no_rows_without_proof_of_the_tables_uuid(meltrun, proof):
    secret = "a-private-value"
    follow(meltrun, [{"note": "first"}])
    add(meltrun, [{"note": secret}])
    assert {"note": secret} in synced(meltrun)
    (path,) = sockets(meltrun)
    with socket.socket(socket.AF_UNIX) as connection, chdir(path.parent):  # Its whole path may be too long.
        connection.settimeout(TIMEOUT_S)
        connection.connect(path.name)
        request = f"GET /?want=tail&table={TABLE}{proof} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
        connection.sendall(request.encode())
        answer = connection.makefile("rb").read()
    assert answer.startswith(b"HTTP/")
    assert secret.encode() not in answer


def test_the_cache_folder_may_be_deleted_under_a_writer(meltrun):
    process = follow(meltrun, FIRST, *KEY)
    add(meltrun, [update(id=1, n=7)])
    assert synced(meltrun) == pairs((1, 7), (2, 2), (3, 3))
    shutil.rmtree(meltrun.folder / "warehouse/_meltrun/cache", ignore_errors=True)
    add(meltrun, [delete(id=2)])
    eventually(lambda: live(meltrun) == pairs((1, 7), (3, 3)))
    assert len(snapshots(meltrun)) == 1
    meltrun.stop(process)
    assert duckdb_rows(meltrun) == pairs((1, 7), (3, 3))


def test_a_warehouse_whose_path_is_too_long_for_a_socket(meltrun):
    meltrun.environment["MELTRUN_WAREHOUSE"] = str(meltrun.folder / ("w" * 120))
    with_a_tail(meltrun)
    assert read(meltrun) == (numbered(2), "")


def test_another_machine_reads_through_the_server(meltrun):
    meltrun.configure(pipeline(add(meltrun, FIRST), key="id") + NO_OPTIMIZER)
    for n in (7, 8):  # The second server has another port.
        with meltrun.serving() as site:
            await_writer(meltrun, site.process)
            before = snapshots(meltrun)
            add(meltrun, [update(id=1, n=n), delete(id=2)])
            eventually(lambda n=n: live(meltrun, *ELSEWHERE) == pairs((1, n), (3, 3)))
            add(meltrun, [create(id=2, n=n)])
            assert read(meltrun, "--sync", *ELSEWHERE) == (pairs((1, n), (2, n), (3, 3)), "")
            assert snapshots(meltrun) == before
    assert meltrun.json("table", "list") == [TABLE]
    assert meltrun.show("meltrun.pipelines")["metadata_location"]


def test_another_machine_cannot_reach_a_writer_without_a_server(meltrun):
    with_a_tail(meltrun)
    rows, notice = read(meltrun, *ELSEWHERE)
    assert rows == numbered(1)
    assert STALE in notice
    assert "cannot sync" in meltrun.fail("scan", TABLE, "--sync", *ELSEWHERE)


def test_another_machine_needs_a_token_that_may_read(meltrun):
    def reader(**variables):
        other = Meltrun(meltrun.folder)
        other.environment |= variables
        return other

    meltrun.configure(pipeline(add(meltrun, numbered(1))) + NO_OPTIMIZER)
    with meltrun.serving(env=TOKENS) as site:
        await_writer(meltrun, site.process)
        add(meltrun, numbered(1, 2))
        assert synced(reader()) == numbered(2)  # On its own machine, the warehouse's permissions decide.
        for name, token in TOKENS.items():
            eventually(lambda given={name: token}: live(reader(**given), *ELSEWHERE) == numbered(2))
        for option in ("--token=may-write", "--token=may-read", "--read-token=may-read"):
            assert synced(reader(), option, *ELSEWHERE) == numbered(2)
        for stranger in (reader(), reader(MELTRUN_TOKEN="mistaken")):
            rows, notice = read(stranger, *ELSEWHERE)
            assert rows == numbered(1)
            assert "token" in notice.lower()
            stranger.fail("scan", TABLE, "--sync", "--committed", *ELSEWHERE)
        assert committed(meltrun) == numbered(1)


def test_whatever_takes_over_the_servers_port_learns_no_token(meltrun):
    (port,) = free_ports(1)
    meltrun.environment |= TOKENS
    meltrun.configure(pipeline(add(meltrun, numbered(1))) + NO_OPTIMIZER)
    process = await_writer(meltrun, meltrun.serve("run", "--listen", f"{HOST}:{port}"))
    add(meltrun, numbered(1, 2))
    eventually(lambda: live(meltrun, *ELSEWHERE) == numbered(2))
    kill(process)
    with socket.create_server((HOST, port)) as successor:
        rows, notice = read(meltrun, *ELSEWHERE)
        successor.settimeout(TIMEOUT_S)
        with successor.accept()[0] as connection:
            connection.settimeout(TIMEOUT_S)
            request = connection.makefile("rb").read()
    assert rows == numbered(1)
    assert STALE in notice
    assert b" HTTP/1." in request
    for token in map(str.encode, TOKENS.values()):
        assert token not in request
        assert base64.b64encode(token) not in request


def test_the_server_answers_to_the_name_that_it_advertises(meltrun):
    meltrun.ingest(numbered(1))
    with meltrun.serving("--advertise", "https://lake.example:8443/") as site:
        statuses = [site.request("GET", "/api/status", headers={"Host": f"{n}.example:8443"})[0] for n in ("lake", "x")]
    assert statuses == [200, 403]


def test_a_pipeline_is_missed_before_its_first_commit_after_a_batch_run(meltrun):
    meltrun.ingest(numbered(1))
    before = snapshots(meltrun)
    process = meltrun.serve("ingest", "events.jsonl", "--table", TABLE, *LAZY)
    add(meltrun, numbered(1, 2))
    eventually(lambda: live(meltrun) == numbered(2))
    kill(process)
    assert snapshots(meltrun) == before
    assert STALE in read(meltrun)[1]
    assert "cannot sync" in meltrun.fail("scan", TABLE, "--sync")

"""Exactly once: kills, reruns, files that change, and two processes at a time."""

import json
import random
import shutil
import signal
import subprocess
import time

import pytest

from changes import SHOP_SCHEMA, create, replay, shop_events, update
from harness import EXECUTABLE, TABLE, TIMEOUT_S, lines, unordered
from peers import pyiceberg_catalog

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def numbered(numbers):
    return [{"n": n} for n in numbers]


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def metadata_files(meltrun):
    return set(meltrun.folder.glob("warehouse/shop/orders/metadata/*.json"))


def kill_repeatedly(meltrun, command, rng, feed=None):
    """Kills each run at a random moment after it starts to commit, until one finishes. Returns how many it killed."""
    for kills in range(1000):
        before = metadata_files(meltrun)
        feeder = subprocess.Popen(["cat", meltrun.folder / feed], stdout=subprocess.PIPE) if feed else None
        with meltrun.start(*command, stdin=feeder and feeder.stdout, **QUIET) as process:
            wait_until(lambda: process.poll() is not None or metadata_files(meltrun) - before)  # noqa: B023
            time.sleep(rng.choice([0, 0.002, 0.02]) * rng.random())
            process.kill()
        if feeder:
            feeder.stdout.close()
            feeder.wait(TIMEOUT_S)
        if process.returncode == 0:
            return kills
        assert process.returncode == -signal.SIGKILL
    raise AssertionError("it never finished")


@pytest.mark.parametrize(
    "options",
    [[], ["--format-version", 2, "--partition-by", "region"], ["--deletes", "equality"], ["--memory", "16MiB"]],
    ids=str,
)
def test_sigkill_with_a_key(meltrun, options):
    events = shop_events(seed=1, count=90_000, keys=200_000)
    command = ["ingest", meltrun.write(events), "--table", TABLE, "--key", "id", "--schema", SHOP_SCHEMA, *options]
    assert kill_repeatedly(meltrun, [*command, "--commit-rows", 3000], random.Random(1)) >= 3
    assert meltrun.rows() == replay(events)
    before = meltrun.show()
    assert meltrun.json(*command)["commits"] == 0
    assert meltrun.show() == before


@pytest.mark.parametrize("piped", [False, True])
def test_sigkill_without_a_key(meltrun, piped):
    rows = numbered(n // 2 for n in range(60_000))
    name = meltrun.write(rows)
    command = ["ingest", "-" if piped else name, "--table", TABLE]
    assert kill_repeatedly(meltrun, [*command, "--commit-rows", 1000], random.Random(2), name if piped else None) >= 3
    assert meltrun.rows() == unordered(rows)
    assert meltrun.json(*command, stdin=lines(rows))["commits"] == 0


def test_sigkill_while_optimizing(meltrun):
    events = shop_events(seed=3, count=20_000, keys=9000)
    meltrun.ingest(events, "--key", "id", "--schema", SHOP_SCHEMA, "--commit-rows", 1000, "--partition-by", "region")
    for attempt in range(20):
        with meltrun.start("optimize", TABLE, **QUIET) as process:
            time.sleep(attempt * 0.006)
            process.kill()
    meltrun.run("optimize", TABLE)
    assert meltrun.show()["delete_files"] == 0
    assert meltrun.rows() == replay(events)


def test_two_hundred_sigkills_among_all_commands(meltrun):
    rng, events, kills = random.Random(4), shop_events(seed=4, count=100_000, keys=2000), 0
    ingest = ["ingest", "events.jsonl", "--table", TABLE, "--key", "id", "--schema", SHOP_SCHEMA, "--commit-rows", 50]
    others = [["optimize", TABLE, "--mode", "full"], ["clean", TABLE, "--older-than", "0s"]]
    for end in range(2000, len(events), 2000):
        meltrun.write(events[:end])
        for command in [[*ingest, "--deletes", rng.choice(["position", "equality"])], *others]:
            kills += kill_repeatedly(meltrun, command, rng)
        assert meltrun.rows() == replay(events[:end])
        meltrun.run("verify", TABLE)
        if kills >= 200:
            break
    assert kills >= 200


@pytest.mark.parametrize("kib", [4, 16, 64, 256, 512])
def test_a_full_disk_loses_nothing(meltrun, kib):
    """Where the system lets no user mount a small disk, the size of each file is limited in its place."""
    events = shop_events(seed=5, count=30_000, keys=20_000)
    (meltrun.folder / "warehouse").mkdir()
    may_mount = (
        subprocess.run(["unshare", "-rm", "mount", "-t", "tmpfs", "none", meltrun.folder], **QUIET).returncode == 0
    )
    fill, free = f"mount -t tmpfs -o size={kib}k none warehouse", "mount -o remount,size=64m warehouse"
    if not may_mount:
        fill, free = f"trap '' XFSZ; ulimit -Sf {max(1, kib // 8)}", "ulimit -Sf unlimited"
    ingest = f'"$0" ingest {meltrun.write(events)} --table {TABLE} --key id --schema "{SHOP_SCHEMA}" --commit-rows 2000'
    script = (
        f'{fill}; {ingest} >&2; echo $?; {free}; {ingest} >&2 && "$0" verify {TABLE} >&2 && "$0" scan {TABLE} --json'
    )
    command = [*(["unshare", "-rm"] if may_mount else []), "bash", "-c", script, EXECUTABLE]
    result = subprocess.run(
        command, cwd=meltrun.folder, env=meltrun.environment, capture_output=True, text=True, timeout=TIMEOUT_S
    )
    status, _, rows = result.stdout.partition("\n")
    assert (status, result.returncode) == ("1", 0), result.stderr
    assert any(words in result.stderr for words in (["No space", "disk is full"] if may_mount else ["error"]))
    assert unordered(json.loads(rows)) == replay(events)


def test_a_file_that_grew_gives_its_new_lines(meltrun):
    path = meltrun.folder / "rows.jsonl"
    for text, records in [('{"n":1}', 1), ('\r\n\n{"n":2}\n', 1), ("\n", 0), ('{"n":2}\n{"n":3}\n', 2)]:
        with path.open("a") as file:
            file.write(text)
        assert meltrun.json("ingest", path, "--table", TABLE)["records"] == records
    assert meltrun.rows() == numbered([1, 2, 2, 3])
    meltrun.write(["{"], "rows.jsonl", "a")
    assert "rows.jsonl line 7:" in meltrun.fail("ingest", "./rows.jsonl", "--table", TABLE)


@pytest.mark.parametrize("replacement", [[1, 9, 3], [1], [7, 8, 9, 9]], ids=["middle", "shorter", "longer"])
def test_a_replaced_file_is_read_anew_if_asked(meltrun, replacement):
    meltrun.run("ingest", meltrun.write(numbered([1, 2, 3])), "--table", TABLE)
    result = meltrun.run("ingest", meltrun.write(numbered(replacement)), "--table", TABLE, "--on-replaced=append")
    assert "read from the start" in result.stderr
    assert meltrun.rows() == numbered(sorted([1, 2, 3, *replacement]))


def test_a_folder_gives_its_new_files_in_order(meltrun):
    meltrun.write([create(id=1, v="a")], "in/1.jsonl")
    meltrun.write([update(id=1, v="b")], "in/2.jsonl")
    meltrun.write(["not JSON"], "in/_SUCCESS")
    meltrun.run("ingest", "in", "--table", TABLE, "--key", "id")
    meltrun.write([create(id=2, v="c")], "in/0/late.jsonl")
    assert meltrun.json("ingest", "in", "in/1.jsonl", "--table", TABLE)["records"] == 1
    assert meltrun.rows() == [{"id": 1, "v": "b"}, {"id": 2, "v": "c"}]


def test_the_positions_of_many_files_stay_out_of_the_metadata(meltrun):
    for n in range(400):
        meltrun.write(numbered([n]), f"{n}.jsonl")
    (meltrun.folder / "circle").symlink_to(".")
    command = ["ingest", ".", "--table", TABLE, "--commit-rows", 40]
    assert [meltrun.json(*command)["records"] for _ in range(2)] == [400, 0]
    assert max(path.stat().st_size for path in metadata_files(meltrun)) < 30_000
    assert meltrun.rows() == unordered(numbered(range(400)))


def test_a_writer_keeps_what_another_has_learnt_of_a_column(meltrun):
    meltrun.ingest([{"n": 1, "v": None}])
    with meltrun.start("ingest", "-", "--table", TABLE, "--freshness", "50ms", stdin=subprocess.PIPE, **QUIET) as slow:
        slow.stdin.write(b'{"n": 2}\n')
        slow.stdin.flush()
        wait_until(lambda: len(meltrun.rows()) == 2)
        meltrun.ingest([{"n": 3, "v": "007"}])
        slow.communicate(b'{"n": 4, "w": 1}\n', TIMEOUT_S)
    assert "of type string and cannot hold 5" in meltrun.fail("ingest", meltrun.write([{"v": 5}]), "--table", TABLE)
    assert meltrun.rows("--columns", "v", "--where", "n >= 3") == [{"v": "007"}, {"v": None}]


def test_standard_input_skips_only_what_it_gave_last_time(meltrun):
    def records(numbers, *options):
        return meltrun.json("ingest", "-", "--table", TABLE, *options, stdin=lines(numbered(numbers)))["records"]

    assert [records([1, 2]), records([1, 2, 3]), records([1, 4, 5, 6]), records([7]), records([7])] == [2, 1, 4, 1, 0]
    assert records([7], "--name", "again") == 1
    assert meltrun.rows() == numbered([1, 1, 2, 3, 4, 5, 6, 7, 7])


def test_a_stale_process_is_fenced(meltrun):
    meltrun.run("ingest", meltrun.write(numbered([0])), "--table", TABLE)
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "stdout": subprocess.DEVNULL, "text": True}
    with meltrun.start("ingest", "-", "--table", TABLE, "--freshness", "50ms", **pipes) as stale:
        stale.stdin.write(lines(numbered([1])))
        stale.stdin.flush()
        wait_until(lambda: meltrun.rows() == numbered([0, 1]))  # Which also shows that an idle pipe commits.
        meltrun.run("ingest", "-", "--table", TABLE, stdin=lines(numbered([1, 2])))
        _, error = stale.communicate(lines(numbered([2])), TIMEOUT_S)
    assert stale.returncode == 1
    assert "another process has moved the position" in error
    assert meltrun.rows() == numbered([0, 1, 2])


def test_processes_that_race_on_one_file_double_nothing(meltrun):
    rows = numbered(range(5000))
    command = ["ingest", meltrun.write(rows), "--table", TABLE, "--commit-rows", 200]
    processes = [meltrun.start(*command, **QUIET) for _ in range(3)]
    assert 0 in [process.wait(TIMEOUT_S) for process in processes]
    assert meltrun.rows() == unordered(rows)


@pytest.mark.parametrize("version", [2, 3])
def test_writers_and_an_optimizer_share_a_table(meltrun, version):
    streams = [[update(id=2 * (n * 7 % 300) + own, v=n) for n in range(4000)] for own in (0, 1)]
    options = ["--table", TABLE, "--key", "id", "--format-version", version, "--commit-rows", 100]
    writers = [
        meltrun.start("ingest", meltrun.write(s, f"{i}.jsonl"), *options, **QUIET) for i, s in enumerate(streams)
    ]
    while any(writer.poll() is None for writer in writers):
        meltrun.start("optimize", TABLE, **QUIET).wait(TIMEOUT_S)
    assert [writer.returncode for writer in writers] == [0, 0]
    assert meltrun.rows() == replay(streams[0] + streams[1])


def test_positions_follow_a_rollback(meltrun):
    first = meltrun.ingest([create(id=1, v="a"), create(id=2, v="a")], "--key=id", "--format-version=2")["snapshot_id"]
    meltrun.ingest([update(id=1, v="b")])
    table = pyiceberg_catalog(meltrun).load_table(TABLE)
    table.manage_snapshots().rollback_to_snapshot(first).commit()
    assert meltrun.ingest([])["records"] == 1
    assert meltrun.rows() == [{"id": 1, "v": "b"}, {"id": 2, "v": "a"}]


def test_a_small_key_index_needs_no_cache_folder(meltrun):
    meltrun.write([], "cache/keys")
    rows = [{"id": f"key {n % 40_000}"} for n in range(50_000)]
    meltrun.ingest(rows, "--key", "id", "--commit-rows", 20_000, "--cache-dir", "cache")
    assert meltrun.sql(f"SELECT count(*) AS n FROM {TABLE}") == [{"n": 40_000}]


@pytest.mark.parametrize("harm", ["none", "deleted", "cut", "overwritten"])
def test_the_key_index_is_only_a_cache(meltrun, harm):
    count = 150_000
    meltrun.ingest([{"id": n**3, "v": 0} for n in range(count)], "--key", "id", "--memory", "16MiB")
    runs = list(meltrun.folder.glob("warehouse/_meltrun/cache/keys/*/*.keys"))
    assert runs
    for run in runs:
        data = run.read_bytes()
        if harm in ("cut", "overwritten"):
            run.write_bytes(data[:-9] if harm == "cut" else bytes(len(data) // 2) + data[len(data) // 2 :])
    if harm == "deleted":
        shutil.rmtree(meltrun.folder / "warehouse/_meltrun")
    meltrun.ingest([{"id": n**3, "v": 1} for n in range(0, count, 1000)], "--memory", "16MiB")
    assert meltrun.sql(f"SELECT count(*) AS n, sum(v) AS v FROM {TABLE}") == [{"n": count, "v": count // 1000}]

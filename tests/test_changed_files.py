"""Files that are moved, rotated, edited or deleted after they were read."""

import gzip
import io
import os
import random
import shutil
import subprocess

import pyarrow
import pyarrow.parquet
import pytest

from harness import FOLLOW, TABLE, TIMEOUT_S, eventually, lines

WAYS_ON = ("--key", "--on-replaced append", "--write-mode overwrite")


def numbered(*bounds):
    return lines({"n": n} for n in range(*bounds))


def append(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(text)


def copy_and_truncate(path, to):
    shutil.copy(path, to)
    os.truncate(path, 0)


def compress(path, to):
    to.with_name(to.name + ".gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


ROTATIONS = [os.rename, copy_and_truncate, compress]


def rotate(log, move):
    for older in sorted(log.parent.glob(f"{log.name}.*"), key=lambda path: -int(path.name.split(".")[2])):
        parts = older.name.split(".")
        older.rename(older.with_name(".".join([*parts[:2], str(int(parts[2]) + 1), *parts[3:]])))
    move(log, log.with_name(f"{log.name}.1"))


@pytest.mark.parametrize("source", ["in", "in/app.log"])
@pytest.mark.parametrize("move", ROTATIONS)
def test_rotations_while_stopped_lose_and_double_nothing(meltrun, source, move):
    rng, log, count = random.Random(1), meltrun.folder / "in/app.log", 0
    for rotations in (0, 1, 0, 2, 1, 3):
        for step in range(rotations + 1):
            if step > 0:
                rotate(log, move)
            append(log, numbered(count, count := count + rng.randrange(1, 4)))
        meltrun.run("ingest", source, "--table", TABLE)
        assert meltrun.numbers() == list(range(count))
    assert meltrun.json("ingest", source, "--table", TABLE)["commits"] == 0


@pytest.mark.parametrize("source", ["in", "in/app.log"])
@pytest.mark.parametrize("move", ROTATIONS)
def test_rotations_while_following_lose_and_double_nothing(meltrun, source, move):
    log = meltrun.folder / "in/app.log"
    append(log, numbered(3))
    service = meltrun.serve("ingest", source, "--table", TABLE, *FOLLOW)
    for count in (3, 6):
        eventually(lambda count=count: count - 1 in meltrun.numbers())
        append(log, numbered(count, count + 1))
        rotate(log, move)
        append(log, numbered(count + 1, count + 3))
    eventually(lambda: len(meltrun.numbers()) >= 9)
    meltrun.stop(service)
    meltrun.run("ingest", source, "--table", TABLE)
    assert meltrun.numbers() == list(range(9))


@pytest.mark.parametrize("source", ["in", "in/app.log"])
def test_a_log_s_successor_may_have_the_same_bytes(meltrun, source):
    log = meltrun.folder / "in/app.log"
    append(log, numbered(1))
    meltrun.run("ingest", source, "--table", TABLE)
    rotate(log, os.rename)
    append(log, numbered(1))
    for _ in range(2):
        meltrun.run("ingest", source, "--table", TABLE)
        assert meltrun.numbers() == [0, 0]


def test_a_copy_waits_for_its_original_to_be_emptied(meltrun):
    log = meltrun.folder / "in/app.log"
    append(log, numbered(3))
    service = meltrun.serve("ingest", "in", "--table", TABLE, *FOLLOW)
    eventually(lambda: 2 in meltrun.numbers())
    shutil.copy(log, meltrun.folder / "in/app.log.1")
    append(log, numbered(3, 4))
    eventually(lambda: 3 in meltrun.numbers())
    log.write_text(numbered(4, 5))
    eventually(lambda: 4 in meltrun.numbers())
    meltrun.stop(service)
    for _ in range(2):
        meltrun.run("ingest", "in", "--table", TABLE)
    assert meltrun.numbers() == list(range(5))


def test_rotated_changes_are_applied_in_their_order(meltrun):
    log = meltrun.folder / "in/app.log"
    for value in range(4):
        append(log, lines([{"id": 1, "n": value}]))
        if value == 0:
            meltrun.run("ingest", "in", "--table", TABLE, "--key=id")
        elif value < 3:
            rotate(log, os.rename)
    meltrun.run("ingest", "in", "--table", TABLE)
    assert meltrun.numbers() == [3]


def test_a_writer_may_add_to_a_file_after_its_rotation(meltrun):
    path, old = meltrun.folder / "rows.csv", meltrun.folder / "rows.1"
    path.write_text("n\n1\n")
    service = meltrun.serve("ingest", path, "--table", TABLE, *FOLLOW)
    eventually(lambda: 1 in meltrun.numbers())
    path.rename(old)
    path.write_text("n\n2\n")
    eventually(lambda: 2 in meltrun.numbers())
    append(old, "3\n4")
    eventually(lambda: 4 in meltrun.numbers())
    meltrun.stop(service)
    append(old, "\n5\n")
    meltrun.run("ingest", path, "--table", TABLE)
    assert meltrun.numbers() == [1, 2, 3, 4, 5]


def parquet(numbers):
    out = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table({"n": numbers}), out)
    return out.getvalue()


def csv(numbers):
    return "".join(f"{n}\n" for n in ["n", *numbers]).encode()


FORMATS = {
    "a.csv": csv,
    "a.json": lambda numbers: lines({"n": n} for n in numbers).encode(),
    "a.csv.gz": lambda numbers: gzip.compress(csv(numbers)),
    "a.parquet": parquet,
}


@pytest.mark.parametrize("name", FORMATS)
def test_moved_files_and_folders_are_not_read_again(meltrun, name):
    (meltrun.folder / "in/done").mkdir(parents=True)
    (meltrun.folder / "in" / name).write_bytes(FORMATS[name]([1, 2]))
    meltrun.run("ingest", "in", "--table", TABLE)
    (meltrun.folder / "in" / name).rename(meltrun.folder / f"in/done/other-{name}")
    meltrun.run("ingest", "in", "--table", TABLE)
    shutil.copytree(meltrun.folder / "in", meltrun.folder / "elsewhere")
    shutil.rmtree(meltrun.folder / "in")
    meltrun.run("ingest", "elsewhere", "--table", TABLE)
    assert meltrun.numbers() == [1, 2]


def test_other_files_with_the_same_records_are_read(meltrun):
    for name in ("monday", "tuesday", "wednesday"):
        append(meltrun.folder / "in" / name, numbered(1))
        meltrun.run("ingest", "in", "--table", TABLE)
        if name == "tuesday":
            (meltrun.folder / "in/monday").unlink()
    assert meltrun.numbers() == [0, 0, 0]


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("edited", [[9, 2, 3], [1, 2, 9], [2], [3, 4, 5]], ids=str)
def test_an_edited_file_stops_a_table_without_a_key(meltrun, name, edited):
    path, command = meltrun.folder / name, ["ingest", name, "--table", TABLE]
    path.write_bytes(FORMATS[name]([1, 2, 3]))
    meltrun.run(*command)
    before = path.stat()
    path.write_bytes(FORMATS[name](edited))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    error = meltrun.fail(*command)
    assert all(way in error for way in WAYS_ON)
    meltrun.run(*command, "--on-replaced=append")
    path.write_bytes(FORMATS[name]([7, 8]))  # New data under the old name.
    meltrun.run(*command)
    assert meltrun.numbers() == sorted([1, 2, 3, *edited, 7, 8])


@pytest.mark.parametrize(
    "edit",
    [
        "sed -i.bak s/x/z/ a.csv",
        "sed -i 's/,/;/; s/$/\\r/' a.csv",
        "sed -i 's/$/,c/' a.csv; sed -i 1s/c/d/ a.csv",
        "sed -i '2,$s/,/.0,/' a.csv",
    ],
    ids=["backup", "saved otherwise", "new column", "as fractions"],
)
def test_other_ways_to_edit_a_file_stop_too(meltrun, edit):
    append(meltrun.folder / "a.csv", "n,s\n1,x\n2,y\n")
    meltrun.run("ingest", "a.csv", "--table", TABLE)
    subprocess.run(["bash", "-ec", edit], cwd=meltrun.folder, check=True, timeout=TIMEOUT_S)
    assert "--on-replaced append" in meltrun.fail("ingest", "a.csv", "--table", TABLE)
    meltrun.run("ingest", "a.csv", "--table", TABLE, "--key=n")
    assert meltrun.numbers() == [1, 2]


def test_a_table_with_a_key_follows_an_edit_and_its_undoing(meltrun):
    path = meltrun.folder / "a.csv"
    append(path, "id,n\n1,1\n2,2\n")
    for edit, numbers in (("true", [1, 2]), ("sed -i.bak s/,1/,5/ a.csv", [2, 5]), ("mv a.csv.bak a.csv", [1, 2])):
        subprocess.run(["bash", "-ec", edit], cwd=meltrun.folder, check=True, timeout=TIMEOUT_S)
        meltrun.run("ingest", path, "--table", TABLE, "--key=id")
        assert meltrun.numbers() == numbers


def test_a_rotated_log_may_start_with_the_same_banner(meltrun):
    log = meltrun.folder / "app.log"
    for first in (1, 3):
        append(log, numbered(1) + numbered(first, first + 2))
        meltrun.run("ingest", log, "--table", TABLE)
        rotate(log, os.rename)
    assert meltrun.numbers() == [0, 0, 1, 2, 3, 4]


@pytest.mark.parametrize("edited", [[9, 2, 3], [1, 99, 3]], ids=str)
def test_edited_standard_input_stops(meltrun, edited):
    command = ["ingest", "-", "--table", TABLE]
    meltrun.run(*command, stdin=numbered(1, 4))
    assert "standard input has changed" in meltrun.run(*command, stdin=lines({"n": n} for n in edited), status=1).stderr
    assert meltrun.numbers() == [1, 2, 3]


def test_objects_are_recognised_when_moved_or_edited(meltrun, minio):
    bucket = minio.new_bucket()
    meltrun.use(f"sqlite:///{meltrun.folder}/catalog.db", minio)
    command = ["ingest", f"s3://{bucket}/in", "--table", TABLE]
    minio.client.put_object(Bucket=bucket, Key="in/a.csv", Body=csv([1, 2]))
    meltrun.run(*command)
    minio.client.delete_object(Bucket=bucket, Key="in/a.csv")
    minio.client.put_object(Bucket=bucket, Key="in/done/b.csv", Body=csv([1, 2, 3]))
    meltrun.run(*command)
    minio.client.put_object(Bucket=bucket, Key="in/done/b.csv", Body=csv([1, 22, 3]))
    assert "--on-replaced append" in meltrun.fail(*command)
    assert meltrun.numbers() == [1, 2, 3]


def test_a_half_rewritten_file_is_waited_for(meltrun):
    path = meltrun.folder / "in/a"
    append(path, numbered(4))
    service = meltrun.serve("ingest", "in", "--table", TABLE, *FOLLOW)
    eventually(lambda: 3 in meltrun.numbers())
    path.write_text(numbered(2))
    append(meltrun.folder / "in/b", numbered(5, 6))
    eventually(lambda: 5 in meltrun.numbers())
    append(path, numbered(2, 5))
    eventually(lambda: 4 in meltrun.numbers())
    meltrun.stop(service)
    assert meltrun.numbers() == list(range(6))


@pytest.mark.parametrize("width", [1, 2000])
def test_a_followed_file_that_changes_in_the_middle_as_it_grows_stops(meltrun, width):
    path = meltrun.folder / "rows.csv"
    text = "n,s\n" + "".join(f"{n},{'x' * width}\n" for n in range(1001))
    path.write_text(text[: text.index("1000,")])
    service = meltrun.serve("ingest", path, "--table", TABLE, *FOLLOW)
    eventually(lambda: 999 in meltrun.numbers())
    with path.open("r+") as file:
        file.write(text.replace("\n500,", "\n-50,"))
    assert service.wait(TIMEOUT_S) == 1
    assert "--on-replaced append" in meltrun.log()
    assert meltrun.numbers()[:1000] == list(range(1000))


def test_each_table_of_a_pipeline_goes_on_in_a_rotated_file(meltrun):
    log = meltrun.folder / "in/app.log"
    pipeline = '[[pipeline]]\nname = "p"\nsource = "in"\n'
    routes = [f'[[pipeline.route]]\ntable = "{table}"\n' for table in (TABLE, "other.table")]
    for step, chosen in enumerate([routes, routes[:1], routes]):
        append(log, numbered(4 * step, 4 * step + 2))
        if step == 1:
            rotate(log, os.rename)
        append(log, numbered(4 * step + 2, 4 * step + 4))
        meltrun.run("run", "--once", meltrun.configure(pipeline + "".join(chosen)))
    assert meltrun.numbers() == meltrun.numbers("other.table") == list(range(12))


def is_remembered(meltrun, name):
    """Whether the file, once it is back, is known to have been read."""
    append(meltrun.folder / "in" / name, lines([{"n": int(name)}]))
    return meltrun.json("ingest", "in", "--table", TABLE)["records"] == 0


@pytest.mark.parametrize("follows", [False, True])
def test_positions_of_deleted_files_are_dropped(meltrun, follows):
    folder = meltrun.folder / "in"
    append(folder / "stays", numbered(-1, 0))
    service = meltrun.serve("ingest", "in", "--table", TABLE, *FOLLOW) if follows else None
    for first in range(0, 300, 50):
        for path in folder.glob("0*"):
            path.unlink()
        for n in range(first, first + 50):
            append(folder / f"{n:04}", numbered(n, n + 1))
        (folder / "stays").rename(folder / "moved")
        (folder / "moved").rename(folder / "stays")
        if not follows:
            meltrun.run("ingest", "in", "--table", TABLE)
        eventually(lambda first=first: first + 49 in meltrun.numbers())
    if follows:
        meltrun.stop(service)
    assert meltrun.numbers() == list(range(-1, 300))
    assert [is_remembered(meltrun, name) for name in ("0000", "0249")] == [False, True]


def test_the_files_of_a_folder_that_is_not_mounted_are_not_forgotten(meltrun):
    folder = meltrun.folder / "in"
    for n in range(50):
        append(folder / str(n), numbered(n, n + 1))
    meltrun.run("ingest", "in", "--table", TABLE)
    folder.rename(meltrun.folder / "away")
    folder.mkdir()
    meltrun.run("ingest", "in", "--table", TABLE)
    (meltrun.folder / "away").rename(folder)
    assert meltrun.json("ingest", "in", "--table", TABLE)["records"] == 0

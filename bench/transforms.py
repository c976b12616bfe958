"""What transforms and write modes add to plain upserts, and how much of a table changes() and erase read."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

from bench.measure import BINARIES, TIMEOUT_S, Cost, measure, median, say
from bench.report import Figures, grid, judge, verdict

COMMITS = 10
FILES = 100
PLAIN = "plain upserts"
# The options of each variant, and the most CPU time that it may take relative to plain upserts.
VARIANTS: dict[str, tuple[list[str], float | None]] = {
    PLAIN: ([], None),
    "a computed column and a filter": (["--compute=total=price * quantity", "--where=lower(country) <> 'ng'"], 1.25),
    "a version column": (["--version-column=updated_at"], 1.3),
    "history": (["--write-mode=history"], 2),
    "soft deletes": (["--write-mode=soft-delete"], None),
    "a hashed column": (["--mask=note=hash", "--mask-key=benchmark"], None),
}
TABLE = ["--table=bench.orders", "--key=id", "--freshness=1h", "--property=self-optimizing.enabled=false"]

# So that the pass which builds the index merges no files.
FULL_SIZE = [
    "--property=self-optimizing.fragment-ratio=1000000",
    "--property=self-optimizing.min-target-size-ratio=0.0001",
]


def shares_read(meltrun: list[str | Path], folder: Path, rows_a_file: int) -> dict[str, float]:
    """The bytes that each command reads, metadata included, as a share of the table's data files."""
    rows, update = folder / "rows.parquet", folder / "update.jsonl"
    note = "md5(range::VARCHAR)"
    query = f"SELECT range AS id, {note} || '@example.com' AS email, {note} AS note FROM range({FILES * rows_a_file})"
    with rows.open("w") as file:
        subprocess.run([*meltrun, "sql", query, "--format=parquet"], stdout=file, check=True, timeout=TIMEOUT_S)
    measure(*meltrun, "ingest", rows, *TABLE, f"--commit-rows={rows_a_file}", *FULL_SIZE)
    measure(*meltrun, "index", "create", "bench.orders", "email")
    measure(*meltrun, "optimize", "bench.orders")
    files = list((folder / "warehouse/bench/orders/data").rglob("*.parquet"))
    if len(files) != FILES:
        raise AssertionError(f"expected {FILES} files, and there are {len(files)}")
    table_bytes = sum(file.stat().st_size for file in files)
    before = json.loads(measure(*meltrun, "table", "snapshots", "bench.orders", "--json")[1])[-1]["snapshot_id"]
    update.write_text("".join(json.dumps({"id": n, "email": "", "note": ""}) + "\n" for n in range(10)))
    measure(*meltrun, "ingest", update, *TABLE)

    def bytes_read(*command: str) -> tuple[int, Figures]:
        """By the kernel's count, so it includes the catalog and the cache folder."""
        script = '"$@" && grep rchar /proc/$$/io'
        *output, count = measure("sh", "-c", script, "sh", *meltrun, *command, "--json")[1].splitlines()
        return int(count.split()[1]), json.loads("".join(output))

    for_changes, changes = bytes_read("sql", f"FROM changes('bench.orders', {before})")
    sought = json.loads(measure(*meltrun, "scan", "bench.orders", f"--where=id = {rows_a_file * 50}", "--json")[1])
    for_erase, erased = bytes_read("erase", "bench.orders", f"--where=email = '{sought[0]['email']}'")
    if len(changes) != 20 or erased["rows"] != 1:
        raise AssertionError(f"expected 10 updates and one erased row: {changes}, {erased}")
    return {"changes()": for_changes / table_bytes, "erase": for_erase / table_bytes}


def run(folder: Path, quick: bool) -> Figures:
    count, rounds = (200_000, 1) if quick else (1_000_000, 7)
    events, warehouse = folder / "events.jsonl", folder / "warehouse"
    say(f"generating {count:,} events")
    measure(sys.executable, "-m", "bench.events", str(count), events)
    meltrun: list[str | Path] = [BINARIES / "meltrun", "--warehouse", warehouse]
    costs: dict[str, list[Cost]] = {name: [] for name in VARIANTS}
    for number in range(rounds):
        say(f"round {number + 1} of {rounds}")
        for name, (options, _) in VARIANTS.items():
            os.sync()
            costs[name].append(
                measure(*meltrun, "ingest", events, *TABLE, f"--commit-rows={count // COMMITS}", *options)[0]
            )
            shutil.rmtree(warehouse)
    medians = {name: median(own) for name, own in costs.items()}
    ratios = {
        f"CPU with {name} / plain": (medians[name].cpu_seconds / medians[PLAIN].cpu_seconds, limit)
        for name, (_, limit) in VARIANTS.items()
        if limit
    }
    shares = shares_read(meltrun, folder, count // 20)
    ratios |= {f"bytes read by {name} / the table's": (share, 0.05) for name, share in shares.items()}
    return {"events": count, "costs": {name: asdict(cost) for name, cost in medians.items()}} | judge(ratios, quick)


def describe(result: Figures) -> str:
    heading = f"transforms: {result['events']:,} events in {COMMITS} commits"
    return "\n".join([heading, *grid("", result["costs"]), *verdict(result)])

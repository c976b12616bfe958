"""Runs the built executable as a user would."""

import json
import os
import subprocess
from pathlib import Path

EXECUTABLE = Path(__file__).resolve().parent.parent / "build/release/bin/meltrun"
TIMEOUT_S = 120
TABLE = "shop.orders"


def lines(records):
    """JSON Lines. A string stands for itself, so that a test can hold a line that is not JSON."""
    return "".join((record if isinstance(record, str) else json.dumps(record)) + "\n" for record in records)


def unordered(rows):
    return sorted(rows, key=lambda row: json.dumps(row, sort_keys=True, default=str))


class Meltrun:
    """Works in its own folder, and so on its own ./warehouse."""

    def __init__(self, folder):
        self.folder = folder
        # No setting of the user's may lead a test to a real account or folder.
        theirs = ("MELTRUN_", "AWS_", "PG", "XDG_")
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith(theirs)}
        self.environment |= {"HOME": str(folder), "AWS_EC2_METADATA_DISABLED": "true", "AWS_REGION": "us-east-1"}

    def start(self, *arguments, **streams):
        return subprocess.Popen([EXECUTABLE, *map(str, arguments)], cwd=self.folder, env=self.environment, **streams)

    def run(self, *arguments, status=0, stdin="", text=True):
        result = subprocess.run(
            [EXECUTABLE, *map(str, arguments)],
            cwd=self.folder,
            env=self.environment,
            input=stdin if text else stdin.encode(),
            capture_output=True,
            text=text,
            timeout=TIMEOUT_S,
        )
        assert result.returncode == status, result.stderr
        return result

    def fail(self, *arguments, status=1):
        return self.run(*arguments, status=status).stderr

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def write(self, records, name="events.jsonl", mode="w"):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        with path.open(mode) as file:
            file.write(lines(records))
        return name

    def ingest(self, records, *options, table=TABLE):
        """Adds the records to the end of the table's one input file, and ingests that."""
        return self.json("ingest", self.write(records, f"{table}.jsonl", "a"), "--table", table, *options)

    def rows(self, *options, table=TABLE):
        return unordered(self.json("scan", table, *options))

    def sql(self, query):
        return self.json("sql", query)

    def show(self, table=TABLE):
        return self.json("table", "show", table)

    def types(self, table=TABLE):
        return {column["name"]: column["type"] for column in self.show(table)["columns"]}

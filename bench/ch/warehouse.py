"""A meltrun warehouse that holds the twelve tables, in the namespace ch."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.ch.shell import Shell, open_shell
from bench.measure import TIMEOUT_S, Cost, measure

TEMPLATE = "ch.{table}"


def read_metadata(location: str) -> Any:
    return json.loads(Path(location.removeprefix("file://")).read_text())


@dataclass(frozen=True)
class Warehouse:
    executable: Path
    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def command(self) -> list[str | Path]:
        return [self.executable, "--warehouse", self.folder]

    def meltrun(self, *arguments: str | Path) -> tuple[Cost, str]:
        return measure(*self.command, *arguments)

    @contextmanager
    def shell(self, namespace: str = "ch") -> Iterator[Shell]:
        """It reads only what has been committed."""
        with open_shell(*self.command) as shell:
            shell.ask(f"USE {namespace}; SET live = false")
            yield shell

    def locations(self) -> dict[str, str]:
        """Each table's metadata file, all at one moment."""
        if not (catalog := self.folder / "catalog.db").exists():
            return {}
        with closing(sqlite3.connect(catalog, timeout=TIMEOUT_S)) as connection:
            if not connection.execute("PRAGMA table_info(iceberg_tables)").fetchall():
                return {}
            query = "SELECT table_name, metadata_location FROM iceberg_tables WHERE table_namespace = 'ch'"
            return dict(connection.execute(query))

    def adopt(self, tables: dict[str, Any]) -> None:
        """Takes in another warehouse's tables by their metadata. Their files are read, and new ones go here."""
        for name, metadata in tables.items():
            path = self.folder / "ch" / name / "metadata/00000-adopted.metadata.json"
            path.parent.mkdir(parents=True)
            # A commit may delete the files in the log.
            own = metadata | {"location": path.parents[1].as_uri(), "metadata-log": []}
            path.write_text(json.dumps(own | {"properties": metadata["properties"] | {"gc.enabled": "false"}}))
            self.meltrun("table", "register", f"ch.{name}", path)

    def optimize(self) -> None:
        for name in self.locations():
            self.meltrun("optimize", f"ch.{name}", "--mode", "full")
        if self.files()["delete_files"] > 0:
            raise AssertionError(f"{self.name} is not fully optimized: {self.files()}")

    def files(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for table in map(read_metadata, self.locations().values()):
            (summary,) = [
                one["summary"] for one in table["snapshots"] if one["snapshot-id"] == table["current-snapshot-id"]
            ]
            counts.update({f"{kind}_files": int(summary[f"total-{kind}-files"]) for kind in ("data", "delete")})
        return counts

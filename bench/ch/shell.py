"""A running `meltrun sql`, which tells what each query adds to its CPU time."""

import json
import os
import pty
import subprocess
import threading
import tty
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from bench.measure import TIMEOUT_S, cpu_seconds_of
from bench.peers import Rows


@dataclass(frozen=True)
class Shell:
    process_id: int
    keyboard: IO[str]
    screen: IO[str]
    notices: list[str] = field(default_factory=list)

    def cpu_seconds(self) -> float:
        return cpu_seconds_of(self.process_id)

    def ask(self, query: str) -> tuple[float, Rows]:
        start, rows = self.cpu_seconds(), []
        print(*query.split(), "; SELECT true AS answered;", file=self.keyboard, flush=True)
        while (line := self.screen.readline()) != '{"answered":true}\n':
            if line.startswith("{"):
                rows.append(list(json.loads(line).values()))
            elif line.startswith("notice: "):
                self.notices.append(line.strip())
            else:
                raise RuntimeError(f"meltrun sql said {line!r} to {query}")
        return self.cpu_seconds() - start, rows


@contextmanager
def open_shell(
    *command: str | Path, environment: Mapping[str, str] = os.environ, timeout_s: float = TIMEOUT_S
) -> Iterator[Shell]:
    """Only from a terminal does it take one statement at a time. It is given no place to save its history."""
    ours, theirs = pty.openpty()
    tty.setraw(theirs)
    with (
        open(ours, "w") as keyboard,
        open(theirs) as terminal,
        subprocess.Popen(
            [*command, "sql", "--format", "jsonl"],
            stdin=terminal,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**environment, "XDG_STATE_HOME": os.devnull, "EDITRC": str(Path(__file__).with_suffix(".editrc"))},
            text=True,
        ) as process,
    ):
        watchdog = threading.Timer(timeout_s, process.kill)
        watchdog.start()
        try:
            assert process.stdout
            process.stdout.readline()  # The greeting.
            yield Shell(process.pid, keyboard, process.stdout)
        finally:
            watchdog.cancel()
            process.kill()

"""meltrun sql on a terminal."""

import os
import pty
import select
import signal
from contextlib import contextmanager

from harness import TABLE, TIMEOUT_S


class Terminal:
    def __init__(self, descriptor, process):
        self.descriptor, self.process = descriptor, process
        self.unread = ""

    def expect(self, *texts):
        for text in texts:
            while text not in self.unread:
                assert select.select([self.descriptor], [], [], TIMEOUT_S)[0], self.unread
                self.unread += os.read(self.descriptor, 4096).decode()
            self.unread = self.unread.split(text, 1)[1]

    def type(self, keys, *expected):
        os.write(self.descriptor, keys.encode())
        self.expect(*expected)


@contextmanager
def shell(meltrun):
    ours, theirs = pty.openpty()
    meltrun.environment["TERM"] = "xterm"
    process = meltrun.start("sql", stdin=theirs, stdout=theirs, stderr=theirs)
    try:
        terminal = Terminal(ours, process)
        terminal.expect("sql> ")
        yield terminal
        assert process.wait(TIMEOUT_S) == 0
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)


def test_history_outlasts_the_shell(meltrun):
    meltrun.ingest([{"id": 20}])
    with shell(meltrun) as terminal:
        terminal.type("SELEC;\n", "syntax error", "sql> ")
        terminal.type("SELECT 1; SELECT length('a;\n", "...> ")
        terminal.type("b') * 111; -- done\n", "444", "sql> ")
        terminal.type("SELECT upper('ü') || id + 1 -- a comment\n", "...> ")
        terminal.type(f"FROM {TABLE};\n", "Ü21", "(1 row)", "sql> ")
        terminal.type("quit\n")
    meltrun.ingest([{"id": 30}])
    with shell(meltrun) as terminal:
        terminal.type("\x1b[A\n", "Ü31", "(2 rows)", "sql> ")
        terminal.type("\x04")


def test_ctrl_c_stops_only_the_query(meltrun):
    with shell(meltrun) as terminal:
        terminal.type("FROM range(1000000000000);\n", "1999")
        terminal.process.send_signal(signal.SIGINT)
        terminal.expect("Interrupt", "sql> ")
        terminal.type("SELECT 6 * 7;\n", "42", "sql> ")
        terminal.type("\\q\n")

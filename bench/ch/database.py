"""The PostgreSQL database that is mirrored."""

from typing import Any

import psycopg2
from psycopg2.extensions import new_type, register_type

from bench.measure import TIMEOUT_S
from bench.peers import Rows

# PostgreSQL sends a char(n) with its padding, which is no part of the value: it compares and casts without it.
UNPADDED_CHAR = new_type((1042,), "UNPADDED_CHAR", lambda text, _: text and text.rstrip(" "))


class Database:
    """A connection on which each statement is a transaction."""

    def __init__(self, url: str) -> None:
        self.url = url
        settings = f"-c statement_timeout={TIMEOUT_S}s -c work_mem=256MB -c jit=off"
        self.connection = psycopg2.connect(url, connect_timeout=TIMEOUT_S, options=settings)
        self.connection.autocommit = True
        register_type(UNPADDED_CHAR, self.connection)
        self.cursor = self.connection.cursor()

    def run(self, statement: str, *parameters: object) -> Rows:
        self.cursor.execute(statement, parameters or None)
        return [*map(list, self.cursor)] if self.cursor.description else []

    def value(self, expression: str, *parameters: object) -> Any:
        return self.run(f"SELECT {expression}", *parameters)[0][0]

    def position(self) -> int:
        """The end of the write-ahead log."""
        return int(self.value("pg_current_wal_lsn() - '0/0'"))

    def close(self) -> None:
        self.connection.close()

"""PostgreSQL's clients, pointed at meltrun's SQL port or at a real server."""

import os
import socket
import struct
import subprocess
from pathlib import Path

import psycopg

from harness import TIMEOUT_S
from servers import HOST


def url_of(site, user="analyst", password=None, **parameters):
    password = password or site.token
    query = "&".join(f"{name}={value}" for name, value in parameters.items())
    return f"postgresql://{user}{f':{password}' if password else ''}@{HOST}:{site.sql_port}/lake?{query}".rstrip("?")


def connect(site, autocommit=True, **parameters):
    return psycopg.connect(url_of(site, **parameters), autocommit=autocommit, connect_timeout=TIMEOUT_S)


def psql(url, *commands, cwd=None):
    """What it prints, unaligned and with its errors."""
    words = ["psql", "-X", "-A", url, *(word for command in commands for word in ("-c", command))]
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(words, cwd=cwd, env=variables, text=True, timeout=TIMEOUT_S, **streams).stdout


def outcome(connection, query, *parameters, **options):
    """The rows, or the error's SQLSTATE."""
    try:
        return connection.execute(query, parameters or None, **options).fetchall()
    except psycopg.Error as error:
        return error.sqlstate


def workers_of(site):
    """The ids of the service's child processes."""
    lists = Path(f"/proc/{site.process.pid}/task").glob("*/children")
    try:
        return [int(child) for path in lists for child in path.read_text().split()]
    except (FileNotFoundError, ProcessLookupError):  # A thread has just ended, and left its children to another.
        return workers_of(site)


class RawClient:
    """Sends the protocol's messages one by one, for what no driver would do."""

    def __init__(self, site, version=3 << 16):
        self.socket = socket.create_connection((HOST, site.sql_port), TIMEOUT_S)
        self.stream = self.socket.makefile("rb")
        self.send(b"", struct.pack(">i", version), b"user\0raw\0\0")
        self.greeting = self.until_ready()

    def send(self, kind, *fields):
        body = b"".join(field.encode() + b"\0" if isinstance(field, str) else field for field in fields)
        self.socket.sendall(kind + struct.pack(">i", len(body) + 4) + body)

    def receive(self):
        """A message's type and body, or None at the end."""
        header = self.stream.read(5)
        return (chr(header[0]), self.stream.read(struct.unpack(">i", header[1:])[0] - 4)) if header else None

    def until_ready(self):
        messages = []
        while (message := self.receive()) and message[0] != "Z":
            messages.append(message)
        return messages

    def close(self):
        self.stream.close()
        self.socket.close()

"""A TCP proxy in front of PostgreSQL that counts what copies read, and can hold them up."""

import socket
import threading
from contextlib import suppress

from servers import HOST


class Valve:
    """Once `limit` bytes have been sent for COPY statements that mention `table`, their sessions get no more."""

    def __init__(self, port, table):
        self.target, self.mark = port, f'"{table}" source'.encode()
        self.copied, self.limit, self.is_holding = 0, None, False
        self.changed = threading.Condition()
        self.listener = socket.create_server((HOST, 0))
        self.port = self.listener.getsockname()[1]
        threading.Thread(target=self.accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
        self.set_limit(None)

    def set_limit(self, limit):
        """Also starts the count again."""
        with self.changed:
            self.copied, self.limit, self.is_holding = 0, limit, False
            self.changed.notify_all()

    def accept(self):
        with suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                server = socket.create_connection((HOST, self.target))
                is_copying = threading.Event()
                for end in (client, server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self.pump, args=(client, server, is_copying, False), daemon=True).start()
                threading.Thread(target=self.pump, args=(server, client, is_copying, True), daemon=True).start()

    def pump(self, source, sink, is_copying, is_from_server):
        with suppress(OSError):
            while data := source.recv(65536):
                if not is_from_server:
                    (is_copying.set if b"COPY (" in data and self.mark in data else is_copying.clear)()
                elif is_copying.is_set():
                    self.count(len(data))
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
        source.close()

    def count(self, size):
        with self.changed:
            self.copied += size
            while self.limit is not None and self.copied > self.limit:
                self.is_holding = True
                self.changed.wait()

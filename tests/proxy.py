"""An HTTP server on loopback that stands before a real one, to watch its requests and to interfere with them."""

import http.client
import json
import threading
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from harness import TIMEOUT_S
from servers import HOST


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    body: bytes


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    cut: bool = False  # The connection closes halfway through the body.

    @staticmethod
    def of(document, status=200):
        return Reply(status, json.dumps(document).encode())


class Proxy:
    """`answer(request)` gives the reply, or None to close the connection without one."""

    def __init__(self, upstream):
        self.upstream = urlsplit(upstream).netloc
        self.answer = self.forward
        self.requests = []
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def serve(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                request = Request(self.command, self.path, self.headers, body)
                proxy.requests.append(request)
                reply = proxy.answer(request)
                self.close_connection = reply is None or reply.cut
                if reply is None:
                    return
                self.send_response_only(reply.status)
                for name, value in {**reply.headers, "Content-Length": len(reply.body)}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(reply.body[: len(reply.body) // 2] if reply.cut else reply.body)

            do_HEAD = do_GET = do_PUT = do_POST = do_DELETE = serve

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

        self.server = Server((HOST, 0), Handler)
        self.url = f"http://{HOST}:{self.server.server_port}"

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()

    def forward(self, request):
        """With the same Host header, which a signature covers."""
        connection = http.client.HTTPConnection(self.upstream, timeout=TIMEOUT_S)
        connection.request(request.method, request.path, request.body, dict(request.headers))
        response = connection.getresponse()
        headers = {name: value for name, value in response.getheaders() if name in ("Content-Range", "ETag")}
        reply = Reply(response.status, response.read(), headers)
        connection.close()
        return reply

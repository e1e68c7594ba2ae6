"""An HTTP proxy in front of one server, which counts requests, delays them and makes them fail."""

import http.client
import socket
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

DROP_REQUEST = "drop the request"  # The server never hears of it.
DROP_REPLY = "drop the reply"  # The server carries it out.
CUT_BODY = "cut the body"  # Half of the reply's body arrives.


@dataclass
class Request:
    method: str
    path: str  # Decoded, as in /bucket/key.
    query: dict
    headers: dict
    sent_bytes: int
    started: float
    status: int = 0
    served_bytes: int = 0


class Proxy(ThreadingHTTPServer):
    """`fault` sees each `Request` first, and may block.

    It returns None, one of the faults above, an HTTP status, or a status and an S3 error's code.
    """

    request_queue_size = 256

    def __init__(self, target, delay_s, host):
        super().__init__((host, 0), _Handler)
        self.target, self.delay_s = urlsplit(target).netloc, delay_s
        self.url = f"http://{host}:{self.server_port}"
        self.requests = []
        self.fault = lambda request: None

    def server_bind(self):
        """The usual one looks its own name up."""
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]


@contextmanager
def proxy_to(target, delay_s=0.0, host="127.0.0.1"):
    with Proxy(target, delay_s, host) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.upstream = http.client.HTTPConnection(self.server.target)
        with suppress(OSError, http.client.HTTPException):
            super().handle()
        self.upstream.close()

    def log_message(self, *_):
        pass

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, _, query = self.path.partition("?")
        fields = {name: values[0] for name, values in parse_qs(query, True).items()}
        headers = {name: value for name, value in self.headers.items() if name != "Expect"}
        request = Request(self.command, unquote(path), fields, headers, len(body), time.monotonic())
        self.server.requests.append(request)
        fault = self.server.fault(request)
        time.sleep(self.server.delay_s)
        if fault == DROP_REQUEST:
            return self.drop()
        if isinstance(fault, int | tuple):
            request.status, code = fault if isinstance(fault, tuple) else (fault, "InternalError")
            error = f"<Error><Code>{code}</Code><Message>Injected</Message></Error>".encode()
            return self.reply(request.status, [("Content-Length", len(error))], error)
        self.upstream.request(self.command, self.path, body or None, headers)
        reply = self.upstream.getresponse()
        request.status, data = reply.status, reply.read()
        if fault == DROP_REPLY:
            return self.drop()
        kept = [(name, value) for name, value in reply.getheaders() if name != "Transfer-Encoding"]
        if "Content-Length" not in reply.headers:
            kept.append(("Content-Length", len(data)))
        data = data[: len(data) // 2] if fault == CUT_BODY else data
        request.served_bytes = len(data)
        self.reply(reply.status, kept, data)
        return self.drop() if fault == CUT_BODY else None

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward

    def reply(self, status, headers, data):
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def drop(self):
        self.close_connection = True
        self.connection.shutdown(socket.SHUT_RDWR)

"""A folder served on this machine, as a web server or S3 would serve it."""

import re
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import unquote

SECRET = "s3cr3t"
QUERY = f"sig={SECRET}%2Bx%2Fy%3D&se=2030-01-01T00%3A00"
LOGIN = f"ann:{SECRET}%2F1"
_AUTHORISED = (f"Basic {b64encode(unquote(LOGIN).encode()).decode()}", "AWS4-HMAC-SHA256 ")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        server, (route, _, query) = self.server, self.path.partition("?")
        server.requests.append(route)
        fault = server.faults.pop(0) if server.faults else None
        path = server.root / unquote(route).lstrip("/")
        if query != QUERY and not self.headers.get("Authorization", "").startswith(_AUTHORISED):
            return self.answer(403, code="AccessDenied")
        if isinstance(fault, int):
            return self.answer(fault, code="SlowDown")
        if not path.is_file():
            return self.answer(404, code="NoSuchKey")
        body = path.read_bytes()
        if server.ranges and (asked := re.match(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")):
            body = body[int(asked[1]) : int(asked[2]) + 1]
            return self.answer(206, body, fault) if body else self.answer(416, code="InvalidRange")
        return self.answer(200, body, fault)

    do_HEAD = do_GET

    def answer(self, status, body=b"", fault=None, code=None):
        body = f"<Error><Code>{code}</Code><Message>no</Message></Error>".encode() if code else body
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)
        self.close_connection = fault == "cut"

    def log_message(self, *arguments):
        pass


@contextmanager
def serve(root):
    """`faults` lists what the next requests meet: a status, "cut" or None."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.root, server.requests, server.faults, server.ranges = root, [], [], True
        server.host = f"127.0.0.1:{server.server_port}"
        server.socket.listen(64)
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()

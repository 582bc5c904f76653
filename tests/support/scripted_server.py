"""A loopback server that misbehaves as it is told to, as proxies and overloaded servers do."""

import gzip
import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

STORED = (201, {"result_count": 1}, {})
HANG_UP = None


@contextmanager
def scripted_server(answer=lambda document: STORED):
    """`answer` gives a posted document's status, body and headers. `posts` records what arrived."""
    posts = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.reply(200, {"status": "ok"}, {})

        def do_POST(self):
            document = json.loads(gzip.decompress(self.rfile.read(int(self.headers["Content-Length"]))))
            posts.append(SimpleNamespace(path=self.path, headers=self.headers, document=document))
            if (reply := answer(document)) is not HANG_UP:
                self.reply(*reply)

        def reply(self, status, body, headers):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", posts=posts)
        finally:
            server.shutdown()


@contextmanager
def closed_port():
    """The URL of a port that we hold, and that refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"

"""Loopback stand-ins for Slack and for a Standard Webhooks receiver, with their documented limits and errors."""

import base64
import hmac
import json
import re
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

SECRET_PATH = "/services/T000/B000/hidden-part"
HANG_UP = None


def slack_problem(message):
    """Why Slack would refuse the message, or cut it short."""
    sections = [block["text"]["text"] for block in message.get("blocks", [])]
    if not message.get("text") or len(sections) > 50 or not all(0 < len(text) <= 3000 for text in sections):
        return "invalid_blocks"
    if sum(map(len, [message["text"], *sections])) > 40_000:
        return "msg_too_long"
    return None


def is_signed(secret, headers, body):
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    digest = hmac.digest(base64.b64decode(secret.removeprefix("whsec_")), signed, "sha256")
    fresh = abs(int(headers["webhook-timestamp"]) - time.time()) < 300
    well_formed = re.fullmatch(r"\w+", headers["webhook-id"]) and len(body) < 20_000
    return fresh and well_formed and f"v1,{base64.b64encode(digest).decode()}" in headers["webhook-signature"].split()


class Receiver:
    """`script` holds (status, body, headers) answers, or functions that give one, to use before its own."""

    def __init__(self, kind):
        self.kind, self.url, self.secret = kind, None, None
        self.script, self.requests, self.accepted = [], [], []
        self._last_accepted = -1

    def register(self, server, **options):
        response = server.post("/destinations", json={"kind": self.kind, "url": self.url}, **options)
        assert response.status_code == 201, response.text
        self.id, self.secret = response.json()["id"], response.json()["secret"]
        return self

    def answer(self, request):
        self.requests.append(request)
        if self.script:
            scripted = self.script.pop(0)
            return scripted() if callable(scripted) else scripted
        message = json.loads(request.body)
        if self.kind == "webhook" and not is_signed(self.secret, request.headers, request.body):
            return 401, "bad signature", {}
        if self.kind == "slack" and (problem := slack_problem(message)):
            return 400, problem, {}
        if self.kind == "slack" and request.at - self._last_accepted < 1:
            return 429, "rate_limited", {"Retry-After": "1"}
        self._last_accepted = request.at
        self.accepted.append(message)
        return 200, "ok", {}


@contextmanager
def receiving(kind):
    receiver = Receiver(kind)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            request = SimpleNamespace(path=self.path, headers=self.headers, body=body, at=time.monotonic())
            if (answer := receiver.answer(request)) is HANG_UP:
                return
            status, text, headers = answer
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        receiver.url = f"http://127.0.0.1:{server.server_port}{SECRET_PATH}"
        try:
            yield receiver
        finally:
            server.shutdown()

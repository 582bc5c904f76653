"""A stand-in for GitHub's REST API on loopback, which enforces its documented limits, errors and paging."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qs, urlsplit

REPOSITORY, FORMER_NAME = "example/kernels", "example/before"
WORKFLOW_TOKEN, FORK_TOKEN, PERSONAL_TOKEN = "ghs_workflow", "ghs_fork", "ghp_personal"
BOT, PERSON = {"login": "github-actions[bot]", "type": "Bot"}, {"login": "maintainer", "type": "User"}

_USERS = {WORKFLOW_TOKEN: BOT, FORK_TOKEN: BOT, PERSONAL_TOKEN: PERSON}
_FORBIDDEN = 403, {"message": "Resource not accessible by integration"}, {}
_NOT_FOUND = 404, {"message": "Not Found"}, {}
_INVALID = 422, {"message": "Validation Failed"}, {}


class GitHubStandIn:
    """`refusals` are answered first, one a request. `lost_answers` writes take effect and are then answered 502."""

    def __init__(self):
        self.url = None
        self.heads, self.merged = {}, {}  # by pull request, and by sha
        self.statuses, self.comments, self.requests, self.refusals = [], [], [], []
        self.lost_answers = 0
        self._ids = count(1)

    def add_comment(self, number, body, user):
        self.comments.append({"id": next(self._ids), "issue": number, "body": body, "user": user})
        return self.comments[-1]

    def answer(self, method, target, headers, body):
        self.requests.append((method, urlsplit(target).path))
        token = headers.get("Authorization", "").removeprefix("Bearer ")
        if self.refusals:
            return self.refusals.pop(0)
        if token not in _USERS:
            return 401, {"message": "Bad credentials"}, {}
        if not headers.get("User-Agent") or (method != "GET" and token == FORK_TOKEN):
            return _FORBIDDEN
        if target == "/user":
            return (200, PERSON, {}) if token == PERSONAL_TOKEN else _FORBIDDEN
        if target.startswith(f"/repos/{FORMER_NAME}/"):
            location = target.replace(f"/repos/{FORMER_NAME}", f"{self.url}/repositories/1")
            return 301 if method == "GET" else 307, {"message": "Moved Permanently"}, {"Location": location}
        path = re.sub(f"^/repos/{REPOSITORY}|^/repositories/1", "", urlsplit(target).path)
        answer = self._read(path, target) if method == "GET" else self._write(method, path, body, _USERS[token])
        if method != "GET" and self.lost_answers:
            self.lost_answers -= 1
            return 502, {"message": "Server Error"}, {}
        return answer

    def _read(self, path, target):
        if match := re.fullmatch(r"/pulls/(\d+)", path):
            return (200, {"head": {"sha": head}}, {}) if (head := self.heads.get(int(match[1]))) else _NOT_FOUND
        if match := re.fullmatch(r"/commits/(\w+)/pulls", path):
            number = self.merged.get(match[1])
            return self._page([{"number": number, "merged_at": "2026-03-02T10:15:00Z"}] if number else [], path, target)
        if match := re.fullmatch(r"/issues/(\d+)/comments", path):
            return self._page([one for one in self.comments if one["issue"] == int(match[1])], path, target)
        return _NOT_FOUND

    def _page(self, items, path, target):
        query = parse_qs(urlsplit(target).query)
        size, page = min(int(query.get("per_page", [30])[0]), 100), int(query.get("page", [1])[0])
        link = f'<{self.url}/repositories/1{path}?per_page={size}&page={page + 1}>; rel="next"'
        return 200, items[(page - 1) * size : page * size], {"Link": link} if page * size < len(items) else {}

    def _write(self, method, path, body, user):
        if match := re.fullmatch(r"/statuses/([0-9a-f]{40})", path):
            return self._add_status(match[1], body)
        if method != "DELETE" and not 0 < len(body["body"]) <= 65_536:
            return _INVALID
        if match := re.fullmatch(r"/issues/(\d+)/comments", path):
            return 201, self.add_comment(int(match[1]), body["body"], user), {}
        comment = next((one for one in self.comments if path == f"/issues/comments/{one['id']}"), None)
        if comment is None:
            return _NOT_FOUND
        if method == "DELETE":
            self.comments.remove(comment)
            return 204, None, {}
        comment["body"] = body["body"]
        return 200, comment, {}

    def _add_status(self, sha, status):
        earlier = sum((one["sha"], one["context"]) == (sha, status["context"]) for one in self.statuses)
        valid = status["state"] in ("error", "failure", "pending", "success") and len(status["description"]) <= 140
        valid &= all(len(character.encode()) < 4 for character in status["description"])
        if not valid or earlier >= 1000 or not (status.get("target_url") or "http").startswith("http"):
            return _INVALID
        self.statuses.append({"sha": sha, **status})
        return 201, status, {}


@contextmanager
def github_stand_in():
    github = GitHubStandIn()

    class Handler(BaseHTTPRequestHandler):
        def reply(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body, headers = github.answer(self.command, self.path, self.headers, sent and json.loads(sent))
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if body is None else json.dumps(body).encode())

        do_GET = do_POST = do_PATCH = do_DELETE = reply  # noqa: N815

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        github.url = f"http://127.0.0.1:{server.server_port}"
        try:
            yield github
        finally:
            server.shutdown()

import re

import pytest
from sqlalchemy import select, update

from kernelgauge_dashboard.server import build_app
from kernelgauge_service.app.auth import COOKIE, CSRF_HEADER
from kernelgauge_service.catalog.access import csrf_token, revoke_token
from kernelgauge_service.storage.tables import now, projects, sessions, tokens
from tests.support.documents import run
from tests.support.servers import PROJECT


def change(server, statement):
    with server.database.write() as connection:
        connection.execute(statement)


def revoke_first(server):
    with server.database.write() as connection:
        revoke_token(connection, 1)


@pytest.mark.parametrize(
    "headers",
    [
        {"X-Forwarded-For": "127.0.0.1"},
        {"Forwarded": "for=127.0.0.1"},
        {"Host": "dashboard.example"},
        {"Host": "localhost.example:8000"},
        {"Origin": "https://site.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_a_tokenless_server_takes_only_local_writes(sqlite_server, headers):
    refused = sqlite_server.post("/runs", json=run(), headers=headers)

    assert refused.status_code == 403
    assert "kernelgauge token create" in refused.json()["detail"]
    assert sqlite_server.post("/runs", json=run(), headers={"Origin": sqlite_server.url}).status_code == 201


def test_the_first_token_closes_the_server_for_good(server):
    headers = server.bearer("admin")
    assert server.post("/runs", json=run()).status_code == 401
    assert server.post("/runs", json=run(), headers={**headers, "X-Forwarded-For": "127.0.0.1"}).status_code == 201

    revoke_first(server)

    assert server.post("/runs", json=run()).status_code == 401
    assert server.post("/runs", json=run(), headers=headers).status_code == 401
    assert server.http.get("/healthz").status_code == 200


def test_what_each_role_may_do(server):
    def statuses(role):
        headers = server.bearer(role)
        return (
            server.http.get("/openapi.json", headers=headers).status_code,
            server.post("/runs", json=run(purpose="pull_request"), headers=headers).status_code,
            server.post("/runs", json=run(), headers=headers).status_code,
        )

    assert statuses("reader") == (200, 403, 403)
    assert statuses("contributor") == (200, 201, 403)
    assert statuses("agent") == (403, 403, 403)
    assert statuses("writer") == statuses("maintainer") == statuses("admin") == (200, 201, 201)


def test_a_token_can_be_limited_to_a_project(server):
    headers = server.bearer("writer", project=PROJECT)

    assert server.post("/runs", json=run(), headers=headers).status_code == 201
    assert server.http.post("/api/v1/projects/other/runs", json=run(), headers=headers).status_code == 403


def test_a_public_project_is_readable_and_no_more(server):
    server.store(run())
    server.token("admin")
    assert server.get("/alerts").status_code == 401

    change(server, update(projects).values(public=True))

    assert server.get("/alerts").status_code == 200
    assert server.post("/runs", json=run()).status_code == 401
    assert server.http.get("/api/v1/projects/absent/alerts").status_code == 401


def test_only_hashes_are_stored(server):
    secret = server.token("reader")
    cookie = server.http.post("/api/v1/session", headers={"Authorization": f"Bearer {secret}"}).cookies[COOKIE]

    with server.database.read() as connection:
        stored = repr([connection.execute(select(table)).one() for table in (tokens, sessions)])
    assert secret not in stored
    assert cookie not in stored


@pytest.mark.parametrize("ending", ["sign out", "revoke", "expire"])
def test_a_session_needs_its_csrf_token_and_can_end(sqlite_server, ending):
    server = sqlite_server
    signed_in = server.http.post("/api/v1/session", headers=server.bearer("writer"))
    assert "HttpOnly" in signed_in.headers["set-cookie"]
    cookie = {"Cookie": f"{COOKIE}={signed_in.cookies[COOKIE]}"}
    with_csrf = {**cookie, CSRF_HEADER: csrf_token(signed_in.cookies[COOKIE])}

    assert server.http.get("/openapi.json", headers=cookie).status_code == 200
    assert server.post("/runs", json=run(), headers=cookie).status_code == 403
    assert server.post("/runs", json=run(), headers=with_csrf).status_code == 201

    if ending == "sign out":
        server.http.delete("/api/v1/session", headers=with_csrf)
    elif ending == "revoke":
        revoke_first(server)
    else:
        change(server, update(sessions).values(expires_at=now()))
    assert server.post("/runs", json=run(), headers=with_csrf).status_code == 401


def every_route(app):
    from fastapi.routing import iter_route_contexts

    return [(method, route.path) for route in iter_route_contexts(app.routes) for method in route.methods or ["GET"]]


def test_every_route_has_an_access_rule(sqlite_server):
    sqlite_server.store(run())
    sqlite_server.token("admin")
    routes = every_route(build_app(sqlite_server.database))

    def status(method, path):
        filled = re.sub(r"\{[^}]+\}", "1", path.replace("{project}", PROJECT))
        return sqlite_server.http.request(method, filled).status_code

    assert ("POST", "/api/v1/projects/{project}/runs") in routes
    assert {path for method, path in routes if status(method, path) != 401 and "/static" not in path} == {"/healthz"}

import json
import re
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.documents import result, run
from tests.support.servers import PROJECT, server_in_process


def test_metrics_count_runs_and_requests_by_route(sqlite_server):
    document = run(results=[result(), result(provider="torch")])
    sqlite_server.store(document)
    sqlite_server.post("/runs", json=document)

    text = sqlite_server.http.get("/metrics").text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    values = {(sample.name, *sample.labels.values()): sample.value for sample in samples}

    assert values["kernelgauge_runs_stored_total",] == 1
    assert values["kernelgauge_results_stored_total",] == 2
    assert values["kernelgauge_backlog", "analysis"] == 0
    assert values["kernelgauge_request_seconds_count", "POST", "/api/v1/projects/{project}/runs", "201"] == 1
    assert PROJECT not in text


def test_the_health_check_answers_head(sqlite_server):
    assert sqlite_server.http.head("/healthz").status_code == 200


def test_a_run_in_flight_at_sigterm_is_stored(tmp_path):
    with server_in_process(f"sqlite:///{tmp_path}/a.db") as server:

        def slowly(body):
            yield body[:10]
            server.http.get("/healthz")  # by its answer, the server has begun on this request too
            server.process.terminate()
            time.sleep(1)
            yield body[10:]

        assert server.post("/runs", content=slowly(json.dumps(run()).encode())).status_code == 201
        assert server.process.wait(30) == 0


def test_the_log_is_json_without_secrets_and_sigterm_ends_it_cleanly(sqlite_server, tmp_path):
    secret = sqlite_server.token("writer", name="nightly")
    headers = {"Authorization": f"Bearer {secret}"}
    with (tmp_path / "log").open("w") as log, server_in_process(sqlite_server.database_url, log=log) as server:
        server.post("/runs", json=run(), headers=headers)
        cookie = server.http.post("/api/v1/session", headers=headers).cookies["kernelgauge_session"]
        server.http.get("/metrics", params={"token": secret})
        server.get(f"/runs/{secret}%0Aforged")
        server.process.terminate()
        assert server.process.wait(30) == 0

    text = (tmp_path / "log").read_text()
    first, *others = map(json.loads, text.splitlines())
    assert (first["method"], first["status"], first["caller"]) == ("POST", 201, "nightly")
    assert len(others) == 3
    assert secret not in text
    assert cookie not in text


@pytest.mark.parametrize("forwarded_prefix", ["/perf", ""], ids=["proxy keeps the prefix", "proxy strips it"])
def test_every_link_stays_under_the_public_path(tmp_path, forwarded_prefix):
    with server_in_process(f"sqlite:///{tmp_path}/a.db", "--public-url", "https://example.org/perf/") as server:
        server.http.post(f"{forwarded_prefix}/api/v1/projects/{PROJECT}/runs", json=run()).raise_for_status()
        assert server.http.get(forwarded_prefix or "/").headers["location"] == f"/perf/projects/{PROJECT}"
        assert server.http.get(f"{forwarded_prefix}/openapi.json").json()["servers"] == [{"url": "/perf"}]

        page = server.http.get(f"{forwarded_prefix}/projects/{PROJECT}")
        links = set(re.findall(r'(?:src|href|action)="(/[^"#]*)', page.text))

        assert len(links) > 3
        assert [link for link in links if not link.startswith("/perf/")] == []
        for link in links:
            assert server.http.get(forwarded_prefix + link.removeprefix("/perf")).status_code < 400, link

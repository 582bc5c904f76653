"""Schemathesis sends each route of the OpenAPI document valid and invalid requests."""

from http.cookiejar import DefaultCookiePolicy

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis.checks import not_a_server_error

from kernelgauge.document.schema import WITHOUT_NUL
from kernelgauge_service.actions.notifications import worker
from kernelgauge_service.actions.notifications.sending import Answer
from tests.support.documents import result, run, sha
from tests.support.servers import PROJECT

EXAMPLES_PER_ROUTE = 12


@pytest.fixture(autouse=True)
def no_deliveries(monkeypatch):
    """A generated destination could be anybody's address."""
    monkeypatch.setattr(worker, "send", lambda *_, **__: Answer(200, "OK"))


@pytest.fixture
def session():
    with requests.Session() as kept_alive:
        kept_alive.cookies.set_policy(DefaultCookiePolicy(allowed_domains=[]))  # or signing in would affect the rest
        yield kept_alive


def allowing_nul(schema):
    """Merged with a limit on length, this pattern takes seconds to compile. Without it, valid texts have NULs too."""
    return {key: value for key, value in schema.items() if (key, value) != ("pattern", WITHOUT_NUL)}


def test_no_request_gets_a_5xx(server, session):
    server.store(*(run(index, [result(10 if index < 8 else 13)], id=f"run-{index}") for index in range(12)))
    [alert] = server.items("/alerts")
    real = {"project": PROJECT, "alert_id": alert["id"], "series_id": 1, "run_id": "run-1", "ref": sha(8)}
    schema = schemathesis.openapi.from_dict(server.http.get("/openapi.json").json(object_hook=allowing_nul))
    schema.config.generation.update(with_security_parameters=False)  # an unknown token would stop at the 401
    operations = [found.ok() for found in schema.get_all_operations()]
    statuses = set()

    for operation in operations:
        fixed = {"path_parameters": {"project": PROJECT}} if "{project}" in operation.path else {}
        valid, invalid = (operation.as_strategy(generation_mode=mode, **fixed) for mode in schemathesis.GenerationMode)

        @given(case=valid | invalid)
        @settings(max_examples=EXAMPLES_PER_ROUTE, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
        def send(case):
            # Random ids would stop at the 404, so every request is also sent with ids that exist.
            generated = case.path_parameters or {}
            known = {name: real.get(name, value) for name, value in generated.items()}
            for case.path_parameters in (generated, known):
                statuses.add(case.call_and_validate(server.url, session, checks=[not_a_server_error]).status_code)

        send()

    assert len(operations) > 20
    assert {200, 404, 422} <= statuses

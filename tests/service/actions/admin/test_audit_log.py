import pytest

from kernelgauge_service.actions.admin import api, settings
from kernelgauge_service.actions.notifications import worker
from kernelgauge_service.actions.notifications.sending import Answer
from kernelgauge_service.catalog.projects import spelt_alike
from tests.support.agents import trigger
from tests.support.documents import H100, run, sha
from tests.support.histories import history, store_at_once
from tests.support.servers import PROJECT

API = f"/api/v1/projects/{PROJECT}"
SILU, HIDDEN = "silu_and_mul", "T000/B000/k3J9xQ2mV8pL5nR7wZ4yB6cD"
# Routes that store results, queue work or sign in. Those keep their own record, or change nothing.
UNLOGGED = ("/session", "/gate", "/runs", "/release", "/jobs", "/investigate", "/lease", "/heartbeat", "/report")


def test_every_change_is_logged_once_with_its_maker_and_without_a_secret(server, monkeypatch):
    monkeypatch.setattr(worker, "send", lambda *_, **__: Answer(410, "Gone", final=True))
    server.store(run(0, id="one", purpose="local"))
    store_at_once(server, history(range(8), {6: 1.3}))
    trigger(server, 9)
    secret = api.create_token(server.database_url, "admin", name="ops").secret
    server.http.headers["Authorization"] = f"Bearer {secret}"
    changes = [
        ("PATCH", "/settings", "", {"min_effect": 0.03, "benchmarks": {"rope": {"muted": True}}}),
        ("POST", "/exclusions", "", {"run": "one", "reason": f"posted with KERNELGAUGE_TOKEN={secret}"}),
        ("DELETE", "/exclusions/{exclusion_id}", "1", None),
        ("POST", "/alerts/triage", "", {"commit": sha(6), "triage": "expected"}),
        ("POST", "/acceptances", "", {"pull_request": 7, "benchmark": SILU}),
        ("DELETE", "/acceptances/{acceptance_id}", "1", None),
        ("POST", "/jobs/{job_id}/cancel", "1", None),
        ("POST", "/destinations", "", {"kind": "webhook", "url": f"https://hooks.invalid/{HIDDEN}"}),
        ("PATCH", "/destinations/{destination_id}", "1", {"name": "chat"}),
        ("POST", "/destinations/{destination_id}/test", "1", None),
        ("POST", "/destinations/{destination_id}/retry", "1", None),
        ("POST", "/deliveries/{delivery_id}/retry", "1", None),
        ("DELETE", "/destinations/{destination_id}", "1", None),
        ("POST", "/benchmark-renames", "", {"old": "rope", "new": "rotary"}),
        ("DELETE", "/benchmark-renames/{old}", "rope", None),
        ("POST", "/provider-renames", "", {"old": "triton", "new": "ours"}),
        ("DELETE", "/provider-renames/{old}", "triton", None),
        ("POST", "/axis-renames", "", {"old": "dim", "new": "n"}),
        ("DELETE", "/axis-renames/{old}", "dim", None),
        ("POST", "/axis-defaults", "", {"benchmark": SILU, "axis": "bias", "default": None}),
        ("DELETE", "/axis-defaults/{axis}", "bias", None),
        ("POST", "/gpu-aliases", "", {"alias": "H100", "gpu": H100}),
        ("DELETE", "/gpu-aliases/{alias}", "H100", None),
        ("POST", "/api/v1/tokens", "", {"role": "reader"}),
        ("DELETE", "/api/v1/tokens/{token_id}", "2", None),
        ("DELETE", "/runs/{id}", "one", None),
        ("DELETE", "/benchmarks/{name}", "rotary", None),
        ("DELETE", "", "", None),
    ]
    secrets = [secret, HIDDEN[-12:]]
    for method, route, value, body in changes:
        path = route.format_map(dict.fromkeys([route.partition("{")[2].partition("}")[0]], value))
        url = path if path.startswith("/api") else API + (path or f"?confirm={PROJECT}")
        answer = server.http.request(method, url, json=body).raise_for_status()
        secrets += [answer.json()["secret"]] if "secret" in answer.text else []

    log = server.http.get("/api/v1/audit-log")
    *made, by_command, created = log.json()["items"]
    assert [(entry["created_by"], entry["token_id"]) for entry in made] == [("ops", 1)] * len(changes)
    assert len({entry["action"] for entry in made}) == len(changes)
    assert by_command["created_by"].endswith(" on the command line")
    assert (created["action"], created["created_by"]) == ("project.created", "local user")
    assert made[-1]["summary"] == "Changed min_effect from 0.02 to 0.03; benchmarks.rope.muted from false to true."
    assert (len(secrets), [secret for secret in secrets if secret in log.text]) == (4, [])
    paths = server.http.get("/openapi.json").json()["paths"]
    writing = {(m.upper(), p.removeprefix("/api/v1/projects/{project}")) for p in paths for m in paths[p] if m != "get"}
    untried = writing - {change[:2] for change in changes}
    assert [route for _, route in untried if not route.endswith(UNLOGGED) and "/agents" not in route] == []


def test_a_change_and_its_entry_stand_or_fall_together(server, monkeypatch):
    server.store(run())
    server.patch("/settings", json={"min_effect": 0.02}).raise_for_status()  # as it was
    monkeypatch.setattr(settings, "read_settings", lambda *_: 1 / 0)

    assert server.patch("/settings", json={"public": True}).status_code == 500

    assert not server.http.get(API).json()["public"]
    assert [entry["action"] for entry in server.http.get(f"{API}/audit-log").json()["items"]] == ["project.created"]


@pytest.mark.parametrize(
    ("name", "alike"),
    [
        ("sglnag", ["sglang"]),
        ("Liger_Kernel", ["liger-kernel"]),
        ("liger", ["liger-kernel"]),
        ("vlm", ["vllm"]),
        ("flashinfer", []),
    ],
)
def test_names_that_are_spelt_alike(name, alike):
    assert spelt_alike(name, ["sglang", "liger-kernel", "vllm", "flash-attention", name]) == alike

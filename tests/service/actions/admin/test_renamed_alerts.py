"""Alerts under a new benchmark name or GPU name."""

from tests.support.documents import H100
from tests.support.histories import configure, events, history, only_alert, store_at_once, triage, verdicts

REGRESSION = [(12, "regression", "confirmed")]


def renamed(documents):
    for document in documents:
        for one in document["results"]:
            one["benchmark"] = one["benchmark"].replace("silu_and_mul", "swiglu")
    return documents


def test_an_alert_keeps_its_id_triage_and_settings_when_two_names_become_one(server):
    runs = history(range(26), {12: 1.1})
    store_at_once(server, renamed(runs[20:]) + runs[:20])
    configure(server, benchmarks={"silu_and_mul": {"min_effect": 0.05}})
    (before,) = triage(server, ids=[only_alert(server)["id"]], triage="acknowledged")
    server.post("/benchmark-renames?wait=true", json={"old": "silu_and_mul", "new": "swiglu"}).raise_for_status()
    after = only_alert(server, benchmark="silu_and_mul")
    assert (after["id"], after["benchmark"], after["triage"]) == (before["id"], "swiglu", "acknowledged")
    assert list(server.json("/settings")["benchmarks"]) == ["swiglu"]
    assert (verdicts(server), len(events(server))) == (REGRESSION, 1)


def test_the_alerts_of_two_names_for_one_gpu_are_merged(server):
    store_at_once(server, history(range(16), {12: 1.1}) + history(range(16), {12: 1.1}, gpu="H100 SXM"))
    ids = {alert["id"] for alert in server.items("/alerts")}
    server.post("/gpu-aliases?wait=true", json={"alias": "H100 SXM", "gpu": H100}).raise_for_status()
    kept, merged = only_alert(server), only_alert(server, status="dismissed")
    assert ({kept["id"], merged["id"]}, merged["superseded_by"], kept["gpu"]) == (ids, kept["id"], H100)
    assert (verdicts(server), len(events(server))) == (REGRESSION, 2)

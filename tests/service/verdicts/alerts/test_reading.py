import csv
import shlex

import pytest

from kernelgauge.document.cells import Cell
from kernelgauge_runners.planning.filter_parser import parse_filter
from kernelgauge_service.catalog.projects import get_project
from kernelgauge_service.runs.history import load_branch
from kernelgauge_service.verdicts.alerts.listing import moves_of_series
from tests.support.documents import H100, H200, result, run, sha
from tests.support.histories import history, measured, number, only_alert, store_at_once, triage, verdicts
from tests.support.servers import PROJECT


def test_filters_and_pages(server):
    store_at_once(server, history(range(25), {12: 0.8, 18: 0.86, 24: 0.93}) + history(range(22), {18: 1.1}, gpu=H200))
    everything = server.items("/alerts")

    def found(**filters):
        return [(number(alert["commit"]), alert["gpu"]) for alert in server.items("/alerts", **filters)]

    assert found() == [(24, H100), (18, H100), (18, H200), (12, H100)]
    assert found(kind="improvement") == [(12, H100)]
    assert found(status="suspected") == [(24, H100)]
    assert found(gpu="h200") == [(18, H200)]
    assert found(commit=sha(18)[:7], gpu=H100) == [(18, H100)]
    assert found(benchmark="silu_and_mul", kind=["regression", "failure"], open=True) == found()[:3]
    assert found(benchmark="rope") == found(commit="unknown") == found(branch="topic") == []

    first = server.json("/alerts", limit=3)
    second = server.json("/alerts", limit=3, cursor=first["next"])
    assert (first["items"] + second["items"], second["next"]) == (everything, None)

    (noise,) = triage(server, ids=[everything[2]["id"]], triage="noise")
    assert found(since=noise["updated_at"]) == found(triage="noise") == [(18, H200)]
    assert found(open=True) == found(triage="none", kind="regression") == [(24, H100), (18, H100)]
    store_at_once(server, history(range(25, 28), {25: 0.93}))
    assert found(since=noise["updated_at"]) == [(24, H100), (18, H200)]


@pytest.mark.parametrize("query", ["kind=slower", "status=open", "since=yesterday", "since=0001-01-01T00:00%2B10:00"])
def test_a_bad_filter_is_named(sqlite_server, query):
    sqlite_server.store(measured(0))
    response = sqlite_server.get(f"/alerts?{query}")
    assert response.status_code == 422
    assert response.json()["field"].startswith(query.partition("=")[0])


def test_an_alert_explains_itself(server):
    def launching(registers):
        def edit(one):
            samples = [round(one["value"] * scale, 3) for scale in (0.999, 1, 1.001)]
            return {**one, "samples": samples, "fingerprint": {"kernels": [{"name": "silu", "registers": registers}]}}

        return edit

    origin = {"command": "run", "sources": {"silu_and_mul": "bench/my suite.py"}}
    runs = history(range(12), edit=launching(64)) + history(range(12, 16), {12: 1.2}, edit=launching(72), origin=origin)
    others = history(range(16), {12: 1.1}, gpu=H200) + history(range(16), gpu="L4") + history(range(5), gpu="T4")
    store_at_once(server, runs + others)
    alert = only_alert(server, gpu=H100)

    assert sorted(cell["params"]["batch_size"] for cell in alert["cells"]) == [256, 1024]
    worst = alert["cells"][0]
    assert (worst["series_id"], worst["change"]) == (alert["series_id"], alert["change"])
    assert (worst["provider"], worst["metric"], worst["unit"], worst["worse"]) == ("triton", "latency", "us", True)
    assert worst["after"] / worst["before"] == pytest.approx(1.2, abs=0.01)
    assert 0.15 < worst["interval"][0] < worst["change"] < worst["interval"][1] < 0.25
    assert (alert["before"]["run"], alert["after"]["run"]) == (runs[11]["id"], runs[12]["id"])
    assert alert["after"]["samples"] == pytest.approx([worst["after"]] * 3, rel=0.01)
    assert [change["text"] for change in alert["fingerprint_changes"]] == ["registers 64 → 72"]
    assert (alert["environment_changes"], alert["axes"]) == ([], ["dim", "batch_size"])
    assert alert["other_gpus"] == [
        {"gpu": "L4", "change": pytest.approx(0, abs=0.01), "alert": None},
        {"gpu": H200, "change": pytest.approx(0.1, abs=0.01), "alert": only_alert(server, gpu=H200)["id"]},
        {"gpu": "T4", "change": None, "alert": None},
    ]
    assert shlex.split(alert["command"])[:3] == ["kernelgauge", "run", "bench/my suite.py"]

    with server.database.read() as connection:
        project = get_project(connection, PROJECT)
        main = load_branch(connection, project)
        (move,) = moves_of_series(connection, project, alert["series_id"], main)
        assert (move.alert.id, move.cell.change) == (alert["id"], alert["change"])
        assert moves_of_series(connection, project, 1, main) == []


def test_the_command_selects_a_cell_with_awkward_names(sqlite_server):
    cell = Cell("a b; $(c)", {"shape": '2, "3"', "size": "1024", "causal": True, "mask": None, "eps": 1e-6}, "it's")
    fields = {"benchmark": cell.benchmark, "params": cell.params, "provider": cell.provider}
    origin = {"command": "run", "sources": {cell.benchmark: "suite.py"}}
    sqlite_server.store(run(0, [result(**fields)]), run(1, [result(status="error", **fields)], origin=origin))
    assert verdicts(sqlite_server) == [(1, "failure", "suspected")]
    wanted = parse_filter(shlex.split(only_alert(sqlite_server)["command"])[-1])
    assert wanted.matches(cell)
    assert not wanted.matches(Cell(cell.benchmark, {**cell.params, "causal": False}, cell.provider))


def test_export(sqlite_server):
    sqlite_server.store(run(0, [result(benchmark="=1+1")]), run(1, [result(benchmark="=1+1", status="error")]))
    (row,) = csv.DictReader(sqlite_server.get("/alerts?format=csv").text.splitlines())
    assert (row["benchmark"], row["commit"], row["summary"]) == ("'=1+1", sha(1), "Errors in its only cell")
    assert "| `=1+1` |" in sqlite_server.get("/alerts?format=markdown").text


def test_an_alert_belongs_to_its_project(sqlite_server):
    sqlite_server.store(run(0), run(1, [result(status="error")]))
    other = "/api/v1/projects/other"
    sqlite_server.http.post(f"{other}/runs", json=run(0)).raise_for_status()
    alert_id = only_alert(sqlite_server)["id"]
    assert sqlite_server.http.get(f"{other}/alerts/{alert_id}").status_code == 404
    assert (
        sqlite_server.http.post(f"{other}/alerts/triage", json={"ids": [alert_id], "triage": None}).status_code == 404
    )

from kernelgauge_service.verdicts.analysis import worker
from tests.support.documents import H100, result, run


def cause(response):
    return response.status_code, response.json().get("code")


def test_the_code_tells_what_is_missing(sqlite_server):
    assert cause(sqlite_server.get("/runs/absent")) == (404, "project_not_found")
    sqlite_server.store(run())

    assert cause(sqlite_server.get("/runs/absent")) == (404, "run_not_found")
    assert cause(sqlite_server.post("/agents/7/lease", json={"gpus": [H100]})) == (404, "agent_not_found")
    assert cause(sqlite_server.get("/absent")) == (404, None)


def test_other_content_under_a_stored_id_is_a_run_conflict(sqlite_server):
    sqlite_server.store(run(0, [result(10)], id="same"))

    assert cause(sqlite_server.post("/runs", json=run(0, [result(11)], id="same"))) == (409, "run_conflict")


def test_a_wait_that_times_out_says_that_the_analysis_is_pending(sqlite_server, monkeypatch):
    monkeypatch.setattr(worker, "next_gpu", lambda *_: None)
    monkeypatch.setattr(worker, "_WAIT_SECONDS", 0)

    assert cause(sqlite_server.post("/runs?wait=true", json=run())) == (503, "analysis_pending")
    assert len(sqlite_server.items("/runs")) == 1

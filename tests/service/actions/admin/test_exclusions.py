import pytest

from tests.support.documents import H100
from tests.support.histories import events, exclude, history, measured, only_alert, store_at_once, verdicts


def test_an_excluded_run_moves_the_alert_and_undoing_that_moves_it_back(server):
    runs = history(range(18), {12: 1.1})
    store_at_once(server, runs)
    before = only_alert(server)
    exclusion = exclude(server, run=runs[12]["id"], reason="Wrong build")
    assert (exclusion["run"], exclusion["run_count"], exclusion["created_by"]) == (runs[12]["id"], 1, "local user")
    assert server.items("/exclusions") == [exclusion]
    assert verdicts(server) == [(13, "regression", "confirmed")]

    assert server.delete(f"/exclusions/{exclusion['id']}?wait=true").json() == exclusion
    assert (verdicts(server), server.items("/exclusions")) == ([(12, "regression", "confirmed")], [])
    assert events(server) == [(before["id"], "confirmed")]


def test_a_card_is_excluded_over_a_time_range_also_for_runs_to_come(server):
    def on_day(index, factor, uuid="GPU-first"):
        time = f"2026-02-{index + 1:02}T12:00:00Z"
        return measured(index, factor, measured_at=time, device={"name": H100, "uuid": uuid})

    store_at_once(server, [on_day(index, 1.2 if index >= 12 else 1) for index in range(16)])
    alert = only_alert(server)
    exclusion = exclude(server, card="GPU-first", since="2026-02-13T00:00:00Z", until="2026-02-20T00:00:00Z")
    assert (exclusion["run_count"], verdicts(server)) == (4, [])
    server.store(on_day(16, 1.2), on_day(17, 1, "GPU-second"), on_day(20, 1))
    assert (verdicts(server), server.items("/exclusions")[0]["run_count"]) == ([], 5)

    server.delete(f"/exclusions/{exclusion['id']}?wait=true").raise_for_status()
    assert only_alert(server)["id"] == alert["id"]


def test_excluding_every_run_leaves_no_alert(sqlite_server):
    store_at_once(sqlite_server, history(range(120), {20: 1.1}))
    assert exclude(sqlite_server, card="GPU-first")["run_count"] == 120
    assert verdicts(sqlite_server) == []


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ({}, 422, "either run or card"),
        ({"run": "a", "card": "b"}, 422, "either run or card"),
        ({"run": "a", "since": "2026-01-01T00:00:00Z"}, 422, "goes with card"),
        ({"card": "GPU-first", "since": "2026-01-02", "until": "2026-01-01"}, 422, "before since"),
        ({"card": "GPU-first", "from": "2026-01-02"}, 422, "from"),
        ({"card": "GPU-frist"}, 404, "no run on the card 'GPU-frist'"),
        ({"run": "nothing"}, 404, "no run 'nothing'"),
    ],
)
def test_a_bad_exclusion_is_refused(sqlite_server, body, status, words):
    sqlite_server.store(measured(0))
    response = sqlite_server.post("/exclusions", json=body)
    assert (response.status_code, sqlite_server.items("/exclusions")) == (status, [])
    assert words in response.json()["detail"]


def test_only_an_admin_of_the_project_excludes(server):
    server.store(measured(0))
    server.http.post("/api/v1/projects/other/runs", json=measured(0)).raise_for_status()
    path = f"/exclusions/{exclude(server, card='GPU-first')['id']}"
    assert server.http.delete(f"/api/v1/projects/other{path}").status_code == 404
    assert server.delete(f"/exclusions/{10**30}").status_code == 422
    maintainer = server.bearer("maintainer")
    assert server.post("/exclusions", json={"card": "GPU-first"}, headers=maintainer).status_code == 403
    assert server.delete(path, headers=maintainer).status_code == 403

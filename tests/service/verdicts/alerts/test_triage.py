import pytest

from tests.support.documents import H100, H200, result, run, sha
from tests.support.histories import triage


def three_alerts(server):
    """One at commit 2, then two at commit 1."""
    for gpu, broken in ((H100, 1), (H200, 1), ("L4", 2)):
        server.store(run(broken - 1, gpu=gpu), run(broken, [result(status="incorrect")], gpu))
    return [alert["id"] for alert in server.items("/alerts")]


def decisions(server):
    return [alert["triage"] for alert in server.items("/alerts")]


def test_singly_in_bulk_and_for_a_commit(server):
    ids = three_alerts(server)
    (alert,) = triage(server, ids=ids[:1], triage="acknowledged")
    assert (alert["status"], alert["open"], decisions(server)) == ("confirmed", True, ["acknowledged", None, None])
    assert [alert["open"] for alert in triage(server, commit=sha(1)[:8], triage="expected")] == [False, False]
    assert decisions(server) == ["acknowledged", "expected", "expected"]
    triage(server, ids=[ids[0], ids[2], ids[0]], triage="noise")
    assert decisions(server) == ["noise", "expected", "noise"]


def test_the_audit_trail_keeps_who_said_what(server):
    ids = three_alerts(server)[:1]
    assert (
        server.post("/alerts/triage", json={"ids": ids, "triage": "noise"}, headers=server.bearer("writer")).status_code
        == 403
    )
    server.project.headers.update(server.bearer("maintainer", name="release manager"))
    triage(server, ids=ids, triage="expected", note="<b>More exact</b>", link="https://example.org/pull/7")
    triage(server, ids=ids, triage=None)
    alert = server.json(f"/alerts/{ids[0]}")
    assert (alert["triage"], alert["open"]) == (None, True)
    assert [tuple(decision.values())[:4] for decision in alert["triage_history"]] == [
        ("expected", "<b>More exact</b>", "https://example.org/pull/7", "release manager"),
        (None, None, None, "release manager"),
    ]


@pytest.mark.parametrize(
    ("change", "status", "words"),
    [
        ({"ids": None}, 422, "either ids or commit"),
        ({"commit": "main"}, 422, "either ids or commit"),
        ({"triage": "fixed"}, 422, "triage"),
        ({"link": "javascript:alert(1)"}, 422, "https://"),
        ({"note": "\0"}, 422, "note"),
        ({"ids": None, "commit": "unknown"}, 404, "No commit"),
        ({"ids": None, "commit": sha(0)}, 404, "No alert stands"),
    ],
)
def test_a_bad_decision_is_refused(sqlite_server, change, status, words):
    response = sqlite_server.post(
        "/alerts/triage", json={"ids": three_alerts(sqlite_server), "triage": "noise", **change}
    )
    assert (response.status_code, decisions(sqlite_server)) == (status, [None] * 3)
    assert words in response.json()["detail"]


def test_one_unknown_id_refuses_the_whole_list(sqlite_server):
    response = sqlite_server.post(
        "/alerts/triage", json={"ids": [*three_alerts(sqlite_server), "x"], "triage": "noise"}
    )
    assert (response.status_code, decisions(sqlite_server)) == (404, [None] * 3)

import pytest
from sqlalchemy import insert, select, update

from kernelgauge_service.storage.tables import alert_events, alerts, now
from tests.service.actions.notifications.telling import tell
from tests.support.agents import ScriptedAgent
from tests.support.documents import H100, H200, sha
from tests.support.histories import configure, events, history, only_alert, triage, verdicts
from tests.support.launches import FAST, SPILLS, launching, spilling_history
from tests.support.receivers import receiving


def slow(indices=range(5, 9), **fields):
    return history(indices, {5: 1.2}, **fields)


def told(hook):
    return [
        (data["commit"]["sha"], sorted((alert["event"], alert["gpu"]) for alert in data["alerts"]))
        for data in (message["data"] for message in hook.accepted)
    ]


def test_a_commit_gets_one_digest_for_all_gpus_and_its_revert_another(server, hook, slack):
    server.store(*slow(), *slow(range(9), gpu=H200))
    assert server.items("/deliveries") == []
    tell(server)
    server.store(*history(range(9, 13)))
    configure(server, min_effect=0.03)  # judges everything again
    log = tell(server)

    assert told(hook) == [(sha(5), [("confirmed", H100), ("confirmed", H200)]), (sha(9), [("recovered", H100)])]
    assert [[attempt["status"] for attempt in delivery["attempts"]] for delivery in log] == [[200]] * 4
    alert, message = only_alert(server, gpu=H100), hook.accepted[1]
    assert (message["type"], message["data"]["project"], message["data"]["omitted"]) == ("alerts.changed", "kernels", 0)
    assert message["data"]["alerts"][0]["url"] == f"https://perf.example.org/projects/kernels/alerts/{alert['id']}"
    for url in (message["data"]["alerts"][0]["url"], message["data"]["commit"]["url"]):
        assert server.http.get(url.removeprefix("https://perf.example.org")).status_code == 200
    assert [message["text"] for message in slack.accepted] == [
        f"`kernels` at `{sha(5)[:8]}`: 2 regressions",
        f"`kernels` at `{sha(9)[:8]}`: 1 recovered alert",
    ]


def test_a_suspicion_tells_nobody(server, hook):
    server.store(*slow([5]))
    assert verdicts(server) == [(5, "regression", "suspected")]
    assert tell(server) == []


def test_imported_history_tells_nobody(server, hook):
    server.store(*slow(imported=True))
    assert verdicts(server) == [(5, "regression", "confirmed")]
    assert tell(server) == []


@pytest.mark.parametrize(("decision", "count"), [("expected", 0), ("noise", 0), ("acknowledged", 1), ("mute", 0)])
def test_what_people_have_settled_is_not_told(server, hook, decision, count):
    server.store(*slow())
    if decision == "mute":
        configure(server, benchmarks={"silu_and_mul": {"muted": True}})
    else:
        triage(server, commit=sha(5), triage=decision)
    assert len(events(server)) == 1
    assert len(tell(server)) == count


def test_an_alert_that_is_dismissed_before_its_digest_is_told_if_it_returns(server, hook):
    server.store(*history(range(7, 11), {6: 1.2}))
    ScriptedAgent(server).drain(lambda _: 1)
    assert (verdicts(server), tell(server)) == ([], [])

    server.store(*history([11, 12], {6: 1.2}))
    tell(server)
    assert told(hook) == [(sha(7), [("confirmed", H100)])]


def test_a_new_destination_gets_no_old_news(server):
    server.store(*slow())
    tell(server)
    with receiving("webhook") as late:
        late.register(server)
        assert tell(server) == []


def test_a_range_that_narrows_during_the_wait_is_told_narrowed(server, hook):
    server.store(*history(range(7, 11), {6: 1.2}))
    assert verdicts(server) == [(7, "regression", "confirmed")]
    server.store(*history([5, 6], {6: 1.2}))
    tell(server)
    assert told(hook) == [(sha(6), [("confirmed", H100)])]


@pytest.mark.parametrize("heir_was_told", [False, True])
def test_alerts_that_merge_are_told_once(server, hook, heir_was_told):
    server.store(*slow())
    if heir_was_told:
        tell(server)
    with server.database.write() as connection:
        heir = connection.execute(select(alerts)).mappings().one()
        connection.execute(insert(alerts), {**heir, "id": "merged", "status": "dismissed", "superseded_by": heir["id"]})
        if heir_was_told:
            connection.execute(insert(alert_events), {"alert_id": "merged", "event": "confirmed", "created_at": now()})
        else:
            connection.execute(update(alert_events).values(alert_id="merged"))
    tell(server)
    assert [alert["id"] for message in hook.accepted for alert in message["data"]["alerts"]] == [heir["id"]]


def test_a_regression_is_told_with_its_diagnosis_and_its_fix_without(server, hook, slack):
    server.store(*spilling_history([5]))
    tell(server)
    server.store(*history(range(9, 12), edit=launching(FAST)))

    *fixes, first, second = tell(server)

    assert all(f"(2 of 6 cells). {SPILLS}" in delivery["text"] for delivery in (first, second))
    assert ["spills" in delivery["text"] for delivery in fixes] == [False, False]

"""A team upgrades its runners, whose checks then call a cell wrong that always passed."""

import pytest

from kernelgauge.compare.gate import Gate
from kernelgauge.compare.gate_text import to_markdown
from tests.service.verdicts.test_gate import outline
from tests.support.agents import ScriptedAgent
from tests.support.documents import sha
from tests.support.histories import chain, events, history, measured, number, only_alert, store_at_once
from tests.support.proposals import ending_in, proposed

OLD = history(range(6))
WRONG = ending_in("incorrect", "After the call, args[0].workspace differs")


def upgraded(document):
    results = [one if "status" in one else one | {"timer_revision": 2} for one in document["results"]]
    return document | {"check_revision": 2, "results": results}


def new(index, edit=dict, **fields):
    return upgraded(measured(index, edit=edit, **fields))


def request(base, edit=WRONG):
    return upgraded(proposed(100, base, edit=edit))


def only_failures(document):
    return document | {"results": [one for one in document["results"] if "status" in one]}


def also(status, document, benchmark="silu_and_mul"):
    """Another cell fails too."""
    other = next(one for one in document["results"] if one["benchmark"] == benchmark)
    return document | {"results": [ending_in(status)(one) if one is other else one for one in document["results"]]}


def alerts(server):
    """(commit, cause, status, what was told) of each alert."""
    told = events(server)
    return sorted(
        (number(one["commit"]), one["cause"], one["status"], *(event for own, event in told if own == one["id"]))
        for one in server.items("/alerts")
    )


@pytest.mark.parametrize("cells", [dict, only_failures])
@pytest.mark.parametrize(
    ("later", "base", "standing"),
    [
        ([], 5, "checks revised"),
        ([new(6, WRONG)], 3, "inherited"),
        ([new(6, WRONG)], 6, "inherited"),
        ([only_failures(new(6, WRONG))], 3, "inherited"),
        ([new(6, WRONG), new(7)], 3, "inherited"),
    ],
    ids=["main not upgraded", "old base", "new base", "all of main fails", "fixed since"],
)
def test_an_empty_pull_request_passes_and_shows_the_cell(gate, cells, later, base, standing):
    answer = gate([*OLD, *later], cells(request(base)))

    assert outline(answer) == ("pass", (standing, "silu_and_mul"))
    text = to_markdown(Gate.model_validate(answer), None, 60_000)
    assert "workspace differs" in text
    assert "checks became stricter" in text


@pytest.mark.parametrize(
    ("past", "document"),
    [
        (OLD, request(5, ending_in("error"))),
        (OLD, request(5, ending_in("timeout"))),
        (OLD, also("error", request(5))),
        (OLD, proposed(100, 5, edit=WRONG)),
        ([*OLD, new(6)], request(6)),
        ([*OLD, new(6)], only_failures(request(6))),
        ([*OLD, new(6)], proposed(100, 6, edit=WRONG)),
        ([*OLD, new(6), measured(7)], request(7)),
        ([*history(range(60)), new(60)], request(3)),
        (history(range(3), edit=ending_in("skipped")), request(2)),
        ([*OLD, measured(6, edit=ending_in("timeout"))], request(6)),
    ],
    ids=[
        *("crash", "timeout", "crash beside it", "no revisions", "same checks", "all cells fail", "older runner"),
        *("half upgraded", "main passes them long after", "never passed", "timed out at the base"),
    ],
)
def test_what_the_checks_do_not_explain_fails_the_gate(gate, past, document):
    assert gate(past, document)["verdict"] == "fail"


@pytest.mark.parametrize("cells", [dict, only_failures])
def test_the_alert_blames_no_commit_and_starts_nothing(sqlite_server, cells):
    store_at_once(sqlite_server, OLD)
    sqlite_server.store(cells(new(9, WRONG, on=chain(9))))

    alert = only_alert(sqlite_server)
    assert alert["summary"].endswith("since the runner's method changed and checks more; no commit is to blame")
    assert "nobody has been notified" in sqlite_server.http.get(f"/projects/kernels/alerts/{alert['id']}").text
    assert ScriptedAgent(sqlite_server).lease() is None
    assert sqlite_server.post(f"/alerts/{alert['id']}/investigate").status_code == 409
    assert sqlite_server.json(f"/commits/{sha(9)}")["gpus"][0]["alerts"] == []

    sqlite_server.store(new(10))
    assert alerts(sqlite_server) == [(9, "method", "recovered")]
    assert sqlite_server.json("/gate", commit=sha(9))["verdict"] == "pass"


QUIET = (6, "method", "confirmed")


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ([new(6), new(7, WRONG)], [(7, "code", "confirmed", "confirmed")]),
        ([new(6, WRONG), also("incorrect", new(7, WRONG))], [QUIET, (7, "code", "confirmed", "confirmed")]),
        (
            [new(6, WRONG), new(7), new(8, WRONG)],
            [(6, "method", "recovered"), (8, "code", "confirmed", "confirmed")],
        ),
        ([also("timeout", new(6, WRONG)), new(7, WRONG)], [QUIET]),
        (
            [also("error", new(index, WRONG)) for index in (6, 7)],
            [QUIET, (6, "unknown", "confirmed", "confirmed")],
        ),
        ([new(6, WRONG), measured(7), new(8, WRONG), measured(9), new(10, WRONG)], [QUIET]),
        ([new(6), measured(7), new(8, WRONG)], [(8, "code", "confirmed", "confirmed")]),
        (
            [new(6, WRONG), measured(7), measured(8, edit=WRONG)],
            [(6, "method", "recovered"), (8, "code", "confirmed", "confirmed")],
        ),
        ([new(6, WRONG), new(5, seed=1)], [(6, "code", "confirmed", "confirmed")]),
        ([new(5, WRONG, seed=1), new(6, WRONG)], [(5, "method", "confirmed")]),
        ([measured(6, edit=WRONG), new(7, WRONG)], [(6, "code", "confirmed", "confirmed")]),
    ],
    ids=[
        *("same checks", "another cell later", "again after a fix", "one timeout beside it", "a crash beside it"),
        *("half upgraded", "broken while half upgraded", "broken after a rollback", "the parent passes them"),
        *("a commit measured again", "broken before"),
    ],
)
def test_only_a_real_breakage_notifies(sqlite_server, runs, expected):
    store_at_once(sqlite_server, OLD)
    for run in runs:
        sqlite_server.store(run)

    assert alerts(sqlite_server) == expected

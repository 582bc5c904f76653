"""Where a diagnosis shows, and where there must be none."""

import csv
import io

import pytest
from markdown_it import MarkdownIt
from sqlalchemy import select, update

from kernelgauge.compare.gate import Gate
from kernelgauge.compare.gate_text import to_markdown
from kernelgauge_service.storage.tables import runs
from tests.dashboard.reading import read
from tests.support.documents import sha
from tests.support.histories import history, measured, only_alert, setting, store_at_once
from tests.support.launches import FAST, IDENTICAL, SPILLING, SPILLS, launching, spilling_history

AS_RELEASED = ("name", "grid", "block", "registers", "shared_memory")  # of a kernel that is not Triton's


def diagnosed(server, **query):
    return [item for item in server.items("/compare", **query) if item["diagnosis"]]


def test_a_spill_is_named_in_the_alert_the_comparison_and_the_gate(server):
    store_at_once(server, spilling_history())

    alert = only_alert(server)
    assert (alert["diagnosis"]["summary"], alert["slowest_cell"]) == (SPILLS, alert["cells"][0])
    shares = [
        (pair["after"]["short_name"], pair["before"]["share"], pair["after"]["share"]) for pair in alert["kernels"]
    ]
    assert shares == [("rms_norm_kernel", 0.9, 0.928), ("memset", 0.1, 0.072)]
    page = read(server, f"/alerts/{alert['id']}").text
    assert f"{alert['summary']}. {SPILLS}" in page
    assert "rms_norm_kernel 90% → 93% 25% → 12% registers 7.76 → 15.52 128 → 255 0 B → 184 B" in page
    assert f"kernelgauge explain {alert['id']} --server {server.url} --project " in page

    query = {"head": sha(6)}
    worst, second, *_ = server.items("/compare", **query)
    assert (diagnosed(server, **query), second["verdict"]) == ([worst], "regressed")
    assert SPILLS in read(server, "/compare", **query).text
    rows = csv.DictReader(io.StringIO(server.get("/compare", params={**query, "format": "csv"}).text))
    assert [row["diagnosis"] for row in rows if row["diagnosis"]] == [SPILLS]
    for chosen in ({}, {"verdict": "regressed"}):
        markdown = server.get("/compare", params={**query, **chosen, "format": "markdown"}).text
        assert f"`38% slower`. `{SPILLS}`" in markdown
    assert server.json("/gate", commit=sha(6))["findings"][0]["diagnosis"] == worst["diagnosis"]


def test_a_forks_run_is_diagnosed_against_the_stored_base_and_its_names_stay_text(sqlite_server):
    name = "<b>`[a](b)|@team*&amp;"
    store_at_once(sqlite_server, history(range(6), edit=launching({**FAST, "name": name})))
    fork = measured(6, 1.38, edit=launching({**SPILLING, "name": name}), purpose="pull_request")

    gate = Gate.model_validate(sqlite_server.post("/gate", json={"runs": [fork]}).json())

    tokens = MarkdownIt("commonmark").enable("table").parse(to_markdown(gate, None, 60_000))
    spans = [child.content for token in tokens for child in token.children or () if child.type == "code_inline"]
    assert spans[spans.index(gate.findings[0].summary) + 1] == SPILLS.replace("rms_norm_kernel", name)


@pytest.mark.parametrize(
    ("sides", "kind", "kernel_count"),
    [
        ({"factor": 0.7}, "improvement", 2),
        ({"old": launching(FAST, timer="host"), "new": launching(SPILLING, timer="host")}, "regression", 2),
        ({"old": launching(FAST, unit="MB"), "new": launching(SPILLING, unit="MB")}, "regression", 2),
        ({"old": dict}, "regression", 0),
        ({"new": dict}, "regression", 0),
    ],
    ids=["improvement", "host time", "memory", "nothing recorded before", "nothing recorded after"],
)
def test_what_has_no_diagnosis(sqlite_server, sides, kind, kernel_count):
    store_at_once(sqlite_server, spilling_history(**sides))

    alert = only_alert(sqlite_server)

    assert (alert["kind"], alert["diagnosis"], len(alert["kernels"])) == (kind, None, kernel_count)
    assert diagnosed(sqlite_server, head=sha(6)) == []
    assert ("Share of the time" in read(sqlite_server, f"/alerts/{alert['id']}").text) == bool(kernel_count)


@pytest.mark.parametrize("side", ["old", "new"])
@pytest.mark.parametrize("of_triton", [(), ("spills", "code_hash")])
def test_fields_that_one_runner_lacks_are_no_cause_and_no_difference(sqlite_server, side, of_triton):
    sparse = {"kernels": [{"name": "memset"}, {name: SPILLING[name] for name in (*AS_RELEASED, *of_triton)}]}
    sides = {"old": launching(SPILLING), "new": launching(SPILLING), side: setting(fingerprint=sparse)}
    store_at_once(sqlite_server, spilling_history(**sides))

    alert = only_alert(sqlite_server)

    assert (alert["diagnosis"]["causes"], alert["fingerprint_changes"]) == ([], [])
    assert alert["diagnosis"]["summary"].startswith(IDENTICAL if of_triton else "No cause found")
    assert diagnosed(sqlite_server, head=sha(6))[0]["diagnosis"] == alert["diagnosis"]
    table = read(sqlite_server, f"/alerts/{alert['id']}").text.partition("Spills a thread")[2].partition("Reproduce")[0]
    assert "15.52" in table
    assert "→" not in table


def test_kernels_that_two_revisions_of_a_timer_recorded_are_not_compared(sqlite_server):
    store_at_once(sqlite_server, spilling_history())
    cell = only_alert(sqlite_server)
    assert cell["diagnosis"]

    with sqlite_server.database.write() as connection:
        own = runs.c.document_id == cell["after"]["run"]
        details = {**connection.scalar(select(runs.c.details).where(own)), "timer_revisions": {"graph-cold": 2}}
        connection.execute(update(runs).where(own).values(details=details))

    alert = only_alert(sqlite_server)
    assert (alert["diagnosis"], alert["kernels"], alert["fingerprint_changes"]) == (None, [], [])


def test_a_copy_that_costs_more_memory_than_time_is_still_named(sqlite_server):
    copying = {"kernels": [{"name": "memset"}, FAST, {"name": "copy_kernel"}], "sm_count": 132}
    documents = spilling_history(new=setting(fingerprint=copying, kernel_shares=[0.07, 0.65, 0.28]))
    for index, document in enumerate(documents):
        first = {name: document["results"][0][name] for name in ("benchmark", "params", "provider")}
        document["results"].append({**first, "metric": "peak_memory", "unit": "MB", "value": 8 if index < 6 else 16})
    store_at_once(sqlite_server, documents)

    alert, (finding,) = only_alert(sqlite_server), sqlite_server.json("/gate", commit=sha(6))["findings"]

    assert (alert["cells"][0]["metric"], alert["slowest_cell"]["metric"]) == ("peak_memory", "latency")
    why = "Also 38% slower. The call now launches an extra copy or cast, which takes 28% of its time: copy_kernel."
    assert alert["diagnosis"]["summary"] == finding["diagnosis"]["summary"] == why
    assert "copy_kernel added 28%" in read(sqlite_server, f"/alerts/{alert['id']}").text


def test_each_lane_is_diagnosed_against_its_own_runs(sqlite_server):
    nightly = {"environment": {"triton": "3.7.0"}, "seed": 1}
    other = launching({**SPILLING, "name": "of_the_nightly"})
    steady = spilling_history(old=other, new=other, factor=1, **nightly)
    store_at_once(sqlite_server, [*steady, *spilling_history(environment={"triton": "3.6.0"})])

    assert [item["diagnosis"]["summary"] for item in diagnosed(sqlite_server, head=sha(6))] == [SPILLS]

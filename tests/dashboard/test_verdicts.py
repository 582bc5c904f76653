"""What the pages say of dismissals, stopped benchmarks, lanes, expected levels and clocks."""

import pytest

from tests.dashboard.reading import read
from tests.dashboard.story import LANES, lanes_story, outlier_story, stopped_story
from tests.support.agents import ScriptedAgent
from tests.support.documents import sha
from tests.support.histories import chain, configure, exclude, history, measured, only_alert, setting, store_at_once
from tests.support.proposals import ending_in, proposed


def by_later_runs(server):
    server.store(*history(range(11, 16)))


def by_an_agent(server):
    ScriptedAgent(server).drain(lambda _: 1)
    configure(server)


def by_a_force_push(server):
    server.store(measured(50, on={"parents": [sha(9)]}), measured(51))


@pytest.mark.parametrize(
    ("dismiss", "reason", "sentence"),
    [
        (by_later_runs, "not borne out", "Later runs did not bear this out"),
        (by_an_agent, "refuted", "An agent measured both commits side by side"),
        (by_a_force_push, "left the branch", "Its commit has left the branch"),
        (lambda server: exclude(server, run="slow"), "excluded", "The runs that showed it were excluded"),
        (lambda server: configure(server, min_effect=0.5), "settings", "Under the present settings it is too small"),
    ],
    ids=["later runs", "agent", "force-push", "exclusion", "settings"],
)
def test_a_dismissed_alert_gives_the_real_reason(sqlite_server, dismiss, reason, sentence):
    store_at_once(sqlite_server, [*history(range(10)), measured(10, 1.2, id="slow", on=chain(10))])
    alert = only_alert(sqlite_server)

    dismiss(sqlite_server)

    text = read(sqlite_server, f"/alerts/{alert['id']}").text
    assert (sentence in text, text.count("so it was dismissed")) == (True, 1)
    assert f"dismissed: {reason}" in read(sqlite_server, "/alerts", show="dismissed").text


def test_an_alert_that_is_no_longer_measured_is_neither_open_nor_fixed(sqlite_server):
    store_at_once(sqlite_server, stopped_story())
    alert = only_alert(sqlite_server)
    link = f"/alerts/{alert['id']}"

    def lists_it(path, **params):
        return any(url.endswith(link) for url in read(sqlite_server, path, **params).urls())

    assert [lists_it("/alerts", show=show) for show in ("open", "recovered", "no longer measured")] == [0, 0, 1]
    assert ("show", "no longer measured") in read(sqlite_server, "/alerts").options
    assert "1 alert is no longer measured, and may not be fixed" in read(sqlite_server).text
    text = read(sqlite_server, link).text
    assert ("neither open nor recovered" in text, "Fixed" in text) == (True, False)


def test_lanes_are_told_apart_in_the_plot_and_in_every_table(sqlite_server):
    store_at_once(sqlite_server, lanes_story())
    alert, (stable, nightly) = only_alert(sqlite_server), (f"triton {version}" for version in LANES)

    series = read(sqlite_server, f"/series/{alert['series_id']}")

    lines = {trace["name"]: trace["y"] for trace in series.figures[0]["data"] if "yaxis" not in trace}
    rises = {name: line[-1] / line[0] for name, line in lines.items()}
    assert rises == pytest.approx({stable: 1, nightly: 1.25}, abs=0.02)
    table = series.text.partition("Commit Value Lane")[2]
    assert (table.count(stable), table.count(nightly)) == (16, 16)
    cells = read(sqlite_server, f"/alerts/{alert['id']}").text.partition("2 changed values")[2]
    assert (cells.count(stable), cells.count(nightly)) == (0, 2)
    regressed = read(sqlite_server, "/compare", head=sha(8), verdict="regressed").text
    assert (regressed.count(stable), regressed.count(nightly)) == (0, 2)
    assert "18 values" in read(sqlite_server, "/compare", head=sha(8), match=LANES[0]).text


def test_a_row_shows_the_expected_level_only_where_the_verdict_rests_on_it(sqlite_server):
    store_at_once(sqlite_server, outlier_story())

    text = read(sqlite_server, "/compare", head="topic").text

    worst, *_ = sqlite_server.items("/compare", head="topic")
    assert (worst["verdict"], worst["change"]) == ("regressed", pytest.approx(0, abs=0.01))
    assert (text.count("µs expected"), text.count("+30% from expected")) == (2, 2)
    smallest_first = read(sqlite_server, "/compare", head="topic", sort="change").text
    assert smallest_first.rindex("same") < smallest_first.index("from expected")


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (proposed(100, 5, edit=ending_in("skipped")), ("Not judged: 2 cells of silu_and_mul", "(skipped)")),
        (proposed(100, 5, 1.3, environment={"triton": "3.7.0"}), ("Not judged: silu_and_mul", "another environment")),
    ],
    ids=["skipped", "other environment"],
)
def test_a_commit_without_an_answer_says_why(sqlite_server, document, words):
    store_at_once(sqlite_server, [*history(range(6)), document])

    text = read(sqlite_server, "/commits/topic").text

    assert [some for some in words if some not in text] == []


def test_a_values_clock_is_shown_where_it_has_one(sqlite_server):
    store_at_once(sqlite_server, history(range(8), edit=setting(sm_clock_mhz=1980)))
    store_at_once(sqlite_server, history(range(8, 12), {8: 1.2}, edit=setting(sm_clock_mhz=1650.4)))
    alert = only_alert(sqlite_server)

    series = read(sqlite_server, f"/series/{alert['series_id']}")

    assert (series.text.count("1,980 MHz"), series.text.count("1,650 MHz")) == (8, 4)
    assert sum("at 1,650 MHz" in text for one in series.figures[0]["data"] for text in one.get("hovertext", ())) == 4
    assert "1,980 MHz before, and 1,650 MHz after" in read(sqlite_server, f"/alerts/{alert['id']}").text
    assert "SM clock" not in read(sqlite_server, "/series/1").text

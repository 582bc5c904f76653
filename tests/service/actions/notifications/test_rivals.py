import json
import random
from datetime import timedelta

import pytest
from sqlalchemy import select, update

from kernelgauge_service.storage.tables import now, overtakes
from tests.service.actions.notifications.telling import settled_log
from tests.support.commands import kernelgauge
from tests.support.documents import H200, result, run, sha
from tests.support.histories import configure, store_at_once
from tests.support.waiting import eventually

sqlite_only = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def race(index, rival, providers=("triton", "flashinfer"), **fields):
    """Ours takes 10 µs. The rival takes `rival` for the two large sizes, and 12 µs for the small one."""
    noise = random.Random(f"{index} {providers}")
    results = [
        result(value * noise.gauss(1, 0.002), benchmark="norm", params={"n": n}, provider=provider)
        for n in (1, 2, 4)
        for provider, value in (("triton", 10), ("flashinfer", rival if n > 1 else 12))
        if provider in providers
    ]
    return run(index, results, **fields)


@pytest.fixture(autouse=True)
def rival(server):
    configure(server, comparison_providers=["flashinfer"])


def tell(server):
    with server.database.write() as connection:
        connection.execute(update(overtakes).values(created_at=now() - timedelta(hours=2)))

    def is_handled():
        with server.database.read() as connection:
            return not connection.execute(select(overtakes).where(overtakes.c.handled_at.is_(None))).all()

    eventually(is_handled)
    return settled_log(server)


def test_an_overtake_is_told_once_and_gates_nothing(server, hook, slack):
    store_at_once(server, [race(index, 12) for index in range(5, 12)])
    for index in range(12, 17):
        server.store(race(index, 8))
        tell(server)

    ((message,), (post,)) = hook.accepted, slack.accepted
    (told,) = message["data"]["overtakes"]
    assert message["type"] == "lead.lost"
    assert (told["rival"], told["provider"], told["commit"], told["cell_count"]) == ("flashinfer", "triton", sha(12), 2)
    assert told["summary"] == "25% behind for n ≥ 2 (2 of 3 cells)"
    assert "`flashinfer` *overtook* `triton` in `norm`" in post["blocks"][1]["text"]["text"]
    assert server.http.get(told["url"].removeprefix("https://perf.example.org")).status_code == 200
    assert server.items("/alerts", benchmark="norm") == []
    assert server.json("/compare", base=sha(11), head=sha(16))["verdict"] == "clean"

    lead = server.json("/lead")
    (rivalry,) = lead["rivalries"]
    assert (rivalry["ahead"], rivalry["level"], rivalry["behind"]) == (1, 0, 2)
    expected = [1.2] * 7 + [(1.2 * 0.8 * 0.8) ** (1 / 3)] * 5
    assert [point["lead"] for point in rivalry["points"]] == pytest.approx(expected, abs=0.01)
    assert [(cell["standing"], cell["behind_since"]) for cell in lead["cells"]] == [
        *[("behind", sha(12))] * 2,
        ("ahead", None),
    ]


@sqlite_only
def test_a_lead_that_is_won_back_can_be_lost_again(server, hook):
    start = 5
    for value, count, told in ((12, 6, 0), (8, 6, 1), (7, 6, 1), (12, 13, 1), (8, 4, 2)):
        store_at_once(server, [race(index, value) for index in range(start, start + count)])
        start += count
        assert len(tell(server)) == told


@sqlite_only
@pytest.mark.parametrize(
    "values", [[12, 12, 8, 12, 12, 12] * 3, [12, 8, 8, 12, 12, 8] * 4 + [8, 8], [9.85] * 9 + [9.75] * 6]
)
def test_odd_runs_two_modes_and_a_change_below_the_minimum_effect_bring_no_notice(server, hook, values):
    store_at_once(server, [race(index, value) for index, value in enumerate(values[:-4], 5)])
    server.store(*(race(index, value) for index, value in enumerate(values[-4:], len(values) + 1)))

    assert tell(server) == []


@sqlite_only
def test_a_rival_that_creeps_past_is_told_once(server, hook):
    runs = [race(index, 12 * 0.99 ** max(index - 8, 0)) for index in range(5, 50)]
    store_at_once(server, runs[:15])
    server.store(*runs[15:])

    assert len(tell(server)) == 1
    assert server.json("/lead")["cells"][0]["behind_since"] in map(sha, range(28, 31))


@sqlite_only
def test_an_overtake_that_a_deleted_run_had_hidden_is_not_told(server, hook):
    values = [12] * 8 + [8, 12, 8]
    store_at_once(server, [race(index, value, id=str(index)) for index, value in enumerate(values, 5)])

    server.delete("/runs/14").raise_for_status()
    server.store(race(16, 8))

    assert (tell(server), server.json("/lead")["cells"][0]["behind_since"]) == ([], sha(13))


@sqlite_only
@pytest.mark.parametrize("reason", ["imported", "muted"])
def test_nobody_is_told_of_imported_history_or_a_muted_benchmark(server, hook, reason):
    store_at_once(
        server, [race(index, 12 if index < 12 else 8, imported=reason == "imported") for index in range(5, 14)]
    )
    configure(server, benchmarks={"norm": {"muted": reason == "muted"}})
    store_at_once(server, [race(index, 8) for index in range(14, 18)])

    assert tell(server) == []
    assert server.json("/lead")["cells"][0]["behind_since"] == sha(12)


@sqlite_only
def test_a_gpu_that_has_stopped_is_shown_only_by_name(server):
    store_at_once(server, [race(index, 8, gpu=H200) if index < 8 else race(index, 12) for index in range(5, 20)])

    assert [cell["standing"] for cell in server.json("/lead")["cells"]] == ["ahead"] * 3
    assert server.json("/lead", gpu="H200")["cells"][0]["standing"] == "behind"


@sqlite_only
def test_a_rival_with_a_rare_job_of_its_own(server, hook):
    own = [race(index, 0, ["triton"]) for index in range(5, 40)]
    packages = {"environment": {"triton": "3.6.0", "flashinfer": "0.6.1"}}
    rare = [race(index, 12 if index < 20 else 8, ["flashinfer"], **packages) for index in range(6, 38, 5)]
    store_at_once(server, sorted([*own, *rare], key=lambda one: one["commit"]["committed_at"]))

    assert [delivery["commit"] for delivery in tell(server)] == [sha(21)]
    shown = kernelgauge("lead", "--benchmark", "norm", "--server", server.url, "--project", "kernels", "--json")
    assert shown.returncode == 0
    assert [one["rival_commits_back"] for one in json.loads(shown.stdout)["rivalries"]] == [3]


def test_an_overtake_is_not_told_again_after_a_rename(server, hook):
    runs = [race(index, 12 if index < 14 else 8) for index in range(5, 19)]
    for one in (one for document in runs[2:] for one in document["results"] if one["provider"] == "triton"):
        one["provider"] = "ours"
    store_at_once(server, runs)
    (told,) = tell(server)
    assert told["text"].startswith("flashinfer overtook ours in norm")

    renaming = {"old": "triton", "new": "ours", "benchmark": "norm"}
    server.post("/provider-renames", params={"wait": True}, json=renaming).raise_for_status()

    assert len(tell(server)) == 1

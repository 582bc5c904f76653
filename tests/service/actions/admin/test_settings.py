import pytest

from tests.support.histories import configure, events, history, measured, only_alert, setting, store_at_once, verdicts

REGRESSION = [(12, "regression", "confirmed")]


def test_a_change_keeps_what_it_leaves_out(server):
    server.store(measured(0))
    defaults = server.json("/settings")
    assert defaults == {
        "min_effect": 0.02,
        "comparison_providers": [],
        "tracked_branches": [],
        "own_packages": [],
        "daily_gpu_minutes": 60,
        "benchmarks": {},
        "default_branch": "main",
        "public": False,
        "notes": [],
    }
    configure(server, min_effect=0.05, benchmarks={"rope": {"muted": True}, "rmsnorm": {"muted": True}})
    changed = configure(server, benchmarks={"rope": {"min_effect": 0.1}, "rmsnorm": None})
    own = {"min_effect": 0.1, "muted": True, "comparison_providers": None}
    assert changed == server.json("/settings") == {**defaults, "min_effect": 0.05, "benchmarks": {"rope": own}}
    assert configure(server, **changed) == changed


def test_a_benchmarks_minimum_effect_replaces_the_projects(sqlite_server):
    store_at_once(sqlite_server, history(range(16), {12: 1.06}))
    assert verdicts(sqlite_server) == REGRESSION
    configure(sqlite_server, min_effect=0.1)
    assert verdicts(sqlite_server) == []
    configure(sqlite_server, benchmarks={"silu_and_mul": {"min_effect": 0.04}})
    assert verdicts(sqlite_server) == REGRESSION


def test_a_lower_minimum_effect_finds_old_changes_but_tells_only_of_recent_ones(sqlite_server):
    sqlite_server.store(measured(0))
    configure(sqlite_server, min_effect=0.2)
    store_at_once(sqlite_server, history(range(1, 140), {12: 1.1, 130: 1.21}))
    configure(sqlite_server, min_effect=0.02)
    assert verdicts(sqlite_server) == [(130, "regression", "confirmed"), *REGRESSION]
    assert events(sqlite_server) == [(sqlite_server.items("/alerts")[0]["id"], "confirmed")]


def test_a_muted_benchmark_keeps_its_alerts_and_tells_nobody(sqlite_server):
    sqlite_server.store(measured(0))
    configure(sqlite_server, benchmarks={"silu_and_mul": {"muted": True}})
    store_at_once(sqlite_server, history(range(1, 16), {12: 1.1}))
    assert (only_alert(sqlite_server)["muted"], verdicts(sqlite_server, open=True)) == (True, [])
    configure(sqlite_server, benchmarks={"silu_and_mul": {"muted": False}})
    sqlite_server.store(measured(16, 1.1))
    assert (verdicts(sqlite_server, open=True), events(sqlite_server)) == (REGRESSION, [])


@pytest.mark.parametrize("edit", [setting(provider="torch"), setting(provider="torch", status="incorrect")])
def test_a_provider_that_is_only_for_comparison_raises_nothing(sqlite_server, edit):
    store_at_once(sqlite_server, history(range(12), edit=setting(provider="torch")))
    configure(sqlite_server, comparison_providers=["torch"])
    sqlite_server.store(*history(range(12, 16), {12: 1.1}, edit=edit))
    assert (verdicts(sqlite_server), events(sqlite_server)) == ([], [])
    configure(sqlite_server, benchmarks={"silu_and_mul": {"comparison_providers": []}})
    assert " for provider = torch (2 of 6 cells)" in only_alert(sqlite_server)["summary"]


def test_another_default_branch(sqlite_server):
    store_at_once(sqlite_server, history(range(16), {12: 1.1}, on={"branch": "develop"}))
    assert verdicts(sqlite_server) == []
    configure(sqlite_server, default_branch="develop")
    assert only_alert(sqlite_server)["branch"] == "develop"


def test_a_name_that_no_run_has_is_taken_and_pointed_out(server):
    server.store(measured(0), measured(1, on={"branch": "release/1"}))
    configure(server, tracked_branches=["release/*", "hotfix/*"], comparison_providers=["triton", "troch"])
    benchmarks = {"rope": {"comparison_providers": ["cublas"]}, "ropes": {"muted": True}}
    changed = configure(server, default_branch="develop", benchmarks=benchmarks)

    assert changed["default_branch"] == "develop"
    assert changed["notes"] == [
        "default_branch: 'develop' has no history runs yet, so it gives no baselines or alerts.",
        "tracked_branches: 'hotfix/*' matches no branch with history runs yet.",
        "benchmarks: no run has 'ropes' yet.",
        "comparison_providers: no run has 'cublas' yet.",
        "comparison_providers: no run has 'troch' yet.",
    ]
    server.store(measured(2, on={"branch": "develop"}))
    assert server.json("/settings")["notes"] == changed["notes"][1:]


def test_only_an_admin_makes_a_project_public_and_then_anyone_reads_it(sqlite_server):
    sqlite_server.store(measured(0))
    admin, maintainer = sqlite_server.bearer("admin"), sqlite_server.bearer("maintainer")
    assert sqlite_server.patch("/settings", json={"public": True}, headers=maintainer).status_code == 403
    assert sqlite_server.get("/alerts").status_code == 401
    assert sqlite_server.patch("/settings", json={"public": True}, headers=admin).status_code == 200
    assert sqlite_server.get("/alerts").status_code == 200
    assert sqlite_server.patch("/settings", json={"public": False}).status_code == 401


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"min_effect": 0}, "min_effect"),
        ({"min_effect": 5}, "min_effect"),
        ({"min_effect": None}, "min_effect"),
        ({"min_effect": "2%"}, "min_effect"),
        ({"minimum_effect": 0.1}, "minimum_effect"),
        ({"public": "yes"}, "public"),
        ({"default_branch": "a\0"}, "default_branch"),
        ({"tracked_branches": "release/*"}, "tracked_branches"),
        ({"public": True, "benchmarks": {"rope": {"mute": True}}}, "benchmarks.rope.mute"),
    ],
)
def test_a_bad_setting_is_named_and_changes_nothing(sqlite_server, body, field):
    sqlite_server.store(measured(0))
    before = sqlite_server.json("/settings")
    response = sqlite_server.patch("/settings", json=body)
    assert (response.status_code, response.json()["field"]) == (422, field)
    assert sqlite_server.json("/settings") == before

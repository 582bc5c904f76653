"""Bare timer calls and a harness, through the commands that use what is captured."""

import json
import shlex

import pytest

from kernelgauge.document.schema import Result
from kernelgauge_runners.capture.noise import advise_retiming
from tests.support.capturing import capture
from tests.support.histories import only_alert
from tests.support.library_stand_ins import LIBRARIES, PROFILER
from tests.support.paired import CostedProject
from tests.support.servers import PROJECT

BARE = """
import mylib
from clock import work
from triton.testing import do_bench

for dim in mylib.COSTS:
    ours_ms = do_bench(lambda: work(mylib.COSTS[dim]))
"""
HARNESS = """
import mylib, utils
from clock import work
from triton.testing import do_bench

def speed(case):
    return utils.SingleBenchmarkRunOutput(*do_bench(lambda: work(mylib.COSTS[case.x]), quantiles=[0.2, 0.5, 0.8]))

utils.run_benchmarks(speed, "norm", "speed", "ms", "dim", "", list(mylib.COSTS), ["liger"], ["full"], [{}])
"""
CSV = "all_benchmark_data.csv"


def start(tmp_path, source):
    project = CostedProject.start(tmp_path / "project")
    project.commit_costs({1: 10, 2: 10}, files={**LIBRARIES, "bench.py": source, CSV: "", "tuned_configs.json": ""})
    return project


@pytest.mark.end_to_end
@pytest.mark.parametrize("source", [BARE, HARNESS], ids=["bare", "harness"])
def test_a_retimed_slowdown_is_alerted_confirmed_by_an_agent_and_repeated(tmp_path, sqlite_server, source):
    project = start(tmp_path, PROFILER + source)
    target = {"KERNELGAUGE_SERVER": sqlite_server.url, "KERNELGAUGE_PROJECT": PROJECT}

    def measured(*arguments):
        finished = project.kernelgauge(*arguments, "--output", "-")
        assert finished.returncode == 0, finished.stderr
        return json.loads(finished.stdout)

    first = measured("capture", "--retime")
    earlier = [project.commit() for _ in range(5)]
    guilty = project.commit_costs({1: 10, 2: 15})
    slow = measured("capture", "--retime")
    assert slow["results"][1]["timer"] == "cupti-cold"
    for sha in earlier:
        ancestors = project.git("rev-list", f"{sha}~").split()
        commit = {"sha": sha, "branch": "main", "ancestors": ancestors, "parents": ancestors[:1]}
        sqlite_server.store({**first, "id": sha, "commit": commit})
    sqlite_server.store(slow)

    assert only_alert(sqlite_server)["status"] == "suspected"
    sqlite_server.post(f"/alerts/{only_alert(sqlite_server)['id']}/investigate")
    drained = project.kernelgauge("agent", "--device", "cpu", "--once", **target)
    alert = only_alert(sqlite_server)
    assert (alert["status"], alert["commit"]) == ("confirmed", guilty), drained.stderr
    assert [job["status"] for job in sqlite_server.items("/jobs")] == ["succeeded"] * 2  # the A/B, and explaining

    (again,) = measured(*shlex.split(alert["command"])[1:])["results"]
    assert again == slow["results"][1]


@pytest.mark.parametrize("source", [BARE, HARNESS], ids=["bare", "harness"])
def test_ab_finds_the_slower_cell(tmp_path, source):
    project = start(tmp_path, source)
    project.write_costs({1: 10, 2: 11})
    finished = project.kernelgauge("ab", "HEAD", "--json")
    items = json.loads(finished.stdout)["items"]
    assert {item["params"]["dim"]: item["verdict"] for item in items} == {1: "same", 2: "regressed"}, finished.stderr


@pytest.mark.end_to_end
def test_with_the_setting_every_command_retimes(tmp_path, sqlite_server):
    project = start(tmp_path, PROFILER + BARE)
    sha = project.commit(
        files={"kernelgauge.toml": f"retime = true\n{(project.path / 'kernelgauge.toml').read_text()}"}
    )
    target = {"KERNELGAUGE_SERVER": sqlite_server.url, "KERNELGAUGE_PROJECT": PROJECT}
    assert project.kernelgauge("capture", **target).returncode == 0
    sqlite_server.post(
        "/jobs", json={"commit": sha, "gpus": [sqlite_server.items("/runs")[0]["gpu"]]}
    ).raise_for_status()
    drained = project.kernelgauge("agent", "--device", "cpu", "--once", **target)
    assert len(sqlite_server.items("/runs")) == 2, drained.stderr
    compared = json.loads(project.kernelgauge("ab", "HEAD~", "--json").stdout)["items"]
    assert [one["timer"] for one in (*sqlite_server.items("/series"), *compared)] == ["cupti-cold"] * 4


@pytest.mark.parametrize(
    ("slowest", "facts", "is_advised"),
    [(70, {}, True), (38, {}, False), (70, {"tainted": "shared"}, False), (70, {"timer": "cupti-cold"}, False)],
)
def test_timers_that_wait_for_launches_are_pointed_out(slowest, facts, is_advised):
    fields = {"benchmark": "b", "unit": "us", "timer": "do_bench"} | facts
    results = [Result(samples=[36, 37] * 3 + [one] * 4, **fields) for one in (slowest, 37, 37)]
    notes = []
    advise_retiming(results, notes.append)
    assert [note[:17] for note in notes] == ["In 1 of 3 timings"] * is_advised


def test_only_the_results_that_a_script_rewrites_leave_the_tree_clean(tmp_path):
    from kernelgauge_runners.context.git import Repository

    project = start(tmp_path, HARNESS)
    repository = Repository(project.path)

    def changes():
        return capture(project.path, env=project.variables()).document.commit.changes

    (project.path / CSV).write_text("from a run without kernelgauge")
    assert changes() is repository.changes() is None
    assert project.git("status", "--porcelain", "--untracked-files=no") == f"M {CSV}"

    (project.path / "bench.py").write_text(f"{HARNESS}\nopen('tuned_configs.json', 'w').write('1')")
    changes()
    assert repository.changed_files() == ["bench.py", "tuned_configs.json"]
    (project.path / CSV).write_text("edited")
    assert changes() is not None
    assert CSV not in repository.changed_files()
    (project.path / CSV).write_text("edited again")
    assert CSV in repository.changed_files()


def test_a_dry_run_lists_the_series_and_stores_nothing(tmp_path, sqlite_server):
    project = start(tmp_path, BARE)
    target = ("--server", sqlite_server.url, "--spool", tmp_path / "spool", "--output", tmp_path / "run.json")
    finished = project.kernelgauge("capture", "--dry-run", *target)
    assert finished.stdout.split("\n")[1:-1] == [
        "bench(dim=1) [ours]  latency, do_bench, 10.0 ms",
        "bench(dim=2) [ours]  latency, do_bench, 10.0 ms",
        "2 series in 1 benchmark.",
    ]
    assert (finished.returncode, [path.name for path in tmp_path.glob("[sr]*")]) == (0, [])
    assert sqlite_server.get("/runs").status_code == 404

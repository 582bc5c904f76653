from urllib.parse import quote

from kernelgauge_service.catalog.gpus import find_gpu
from kernelgauge_service.catalog.projects import get_project
from kernelgauge_service.runs.values import commits_that_measured
from tests.support.documents import H100, H200, commit, result, run, sha
from tests.support.histories import number
from tests.support.proposals import ending_in
from tests.support.servers import PROJECT

NAME = "silu_and_mul"


def values(server, **params):
    found = server.json("/values", benchmark=NAME, **params)
    return number(found["commit"]), found["commits_back"], [item["value"] or item["status"] for item in found["items"]]


def test_a_benchmark_describes_its_matrix(server):
    name = "ops/norm|1"
    results = [result(benchmark=name, params={"n": n, "dtype": "fp8"}) for n in (64, "all", 8, True, 1, None)]
    results += [result(benchmark=name, unit="B", timer="", params={}), {"benchmark": "never", "status": "skipped"}]
    server.store(run(0, results), run(0, [result(benchmark=name, params={}, provider="torch")], gpu=H200))

    never, found = server.items("/benchmarks")

    assert repr(found["axes"]) == repr({"n": [1, 8, 64, "all", True, None], "dtype": ["fp8"]})
    assert (found["providers"], found["gpus"], found["cell_count"]) == (["triton", "torch"], [H100, H200], 8)
    assert [(metric["metric"], metric["unit"]) for metric in found["metrics"]] == [("latency", "us"), ("memory", "B")]
    assert (never["name"], never["metrics"]) == ("never", [])
    assert server.json(f"/benchmarks/{quote(name)}") == found


def test_values_are_those_of_the_nearest_commit_that_ran_the_benchmark(server):
    other = [result(benchmark="rope")]
    runs = [run(0, other), run(1, [result(1)]), run(2, [ending_in("error")(result())]), run(3, [result(3)])]
    server.store(*runs, run(4, other), run(4, [result(4)], gpu=H200), run(4, [result(99)], purpose="pull_request"))

    assert values(server) == (3, 1, [3])
    assert values(server, gpu="H200") == (4, 0, [4])
    assert values(server, commit=sha(2)) == (2, 0, ["error"])
    assert values(server, commit=sha(1)) == (1, 0, [1])
    refused = server.get("/values", params={"benchmark": NAME, "commit": sha(0)})
    assert (refused.status_code, "at or before" in refused.json()["detail"]) == (404, True)
    with server.database.read() as connection:
        project = get_project(connection, PROJECT)
        listed = commits_that_measured(connection, project, NAME, find_gpu(connection, project, "H100"))
    assert [number(facts.sha) for facts in listed] == [3, 2, 1]


def test_repeats_give_their_median_with_rates_derived(server):
    device = {"name": H100, "copy_bandwidth": 2000}
    repeats = [result(value, bytes_moved=4e6, flops=8e6) for value in (3, 4, 9)] + [result(1, tainted="throttled")]
    server.store(*(run(0, [one], device=device) for one in repeats))

    found = server.json("/values", benchmark=NAME)

    (item,) = found["items"]
    assert (item["value"], item["bandwidth"], item["bandwidth_share"], item["flop_rate"]) == (4, 1000, 0.5, 2)
    assert (item["tainted"], found["copy_bandwidth"], len(found["runs"])) == (None, 2000, 4)
    assert ",1000.0,0.5,2.0" in server.get("/values", params={"benchmark": NAME, "format": "csv"}).text


def test_a_benchmark_in_no_history_shows_its_last_run(server):
    server.store(*(run(0, [result(value)], commit=commit(0, dirty=True), purpose="local") for value in (1, 2)))

    assert values(server) == values(server, commit=sha(0)) == (0, 0, [2])

import csv
import io
from urllib.parse import quote

import pytest

from tests.support.documents import H100, H200, commit, result, run, sha
from tests.support.histories import exclude, history, only_alert, setting, store_at_once


def test_a_run_is_found_by_any_id(server):
    ids = ["a", "a/b", "a/results", "/lead/and/trail/", "100% ü?#&", "a\n", "%2F"]
    server.store(*(run(index, [result(params={"n": n}) for n in range(index)], id=i) for index, i in enumerate(ids)))

    for index, run_id in enumerate(ids):
        found = server.json(f"/runs/{quote(run_id, safe='')}")
        assert (found["id"], found["result_count"], found["commit"]) == (run_id, index, sha(index))
        assert len(server.items("/results", run=run_id)) == index
    assert server.json("/runs/a/b")["id"] == "a/b"
    assert "no run 'b'" in server.get("/runs/b").json()["detail"]


def test_runs_are_filtered_and_paged_while_more_arrive(server):
    request = {"purpose": "pull_request", "pull_request": {"number": 7}, "commit": commit(9, branch="topic")}
    server.store(run(0, id="0"), run(1, id="1"), run(1, gpu=H200, id="2"), run(id="3", **request))
    exclude(server, run="0")

    def ids(**filters):
        return "".join(found["id"] for found in server.items("/runs", **filters))

    assert [ids(), ids(gpu="h200"), ids(commit=sha(1)[:7]), ids(branch="main")] == ["3210", "2", "21", "210"]
    assert ids(pull_request=7) == ids(purpose="pull_request") == "3"
    first = server.json("/runs", limit=2)
    server.store(run(2))
    rest = server.json("/runs", cursor=first["next"])
    assert [(found["id"], found["excluded"]) for found in rest["items"]] == [("1", False), ("0", True)]
    assert rest["next"] is None


def test_the_kernels_shares_come_back_and_make_no_new_fingerprint(server):
    two, one = ({"kernels": [{"name": name} for name in names]} for names in (["copy", "ζ" * 5000], ["silu"]))
    for index, shares in enumerate([[0.25, 0.75], [0.0, 1.0], [0.3337, 0.6663]]):
        lone = result(provider="lone", fingerprint=one, kernel_shares=[1.0])
        server.store(run(index, [result(fingerprint=two, kernel_shares=shares), lone], id=str(index)))

        several, single = server.items("/results", run=str(index))

        assert several["kernel_shares"] == pytest.approx(shares, abs=0.0021)
        assert (several["fingerprint"]["kernels"][1]["name"], single["kernel_shares"]) == ("ζ" * 5000, None)
    with server.database.read() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM fingerprints").scalar() == 2


def test_results_come_in_stored_units_with_samples_and_rates(server):
    fingerprint = {"kernels": [{"name": "silu", "registers": 64}]}
    work = {"bytes_moved": 6e6, "flops": 8e6}
    results = [
        result(None, unit="ms", samples=[0.004, 0.00419, 0.003], fingerprint=fingerprint, **work),
        result(20, metric="launch_time", timer="host", **work),
        result(2, metric="peak_memory", timer="", unit="MiB"),
        {"benchmark": "relu2", "status": "error", "message": "illegal memory access"},
        result(0, benchmark="instant", tainted="throttled", **work),
        result(1.5, benchmark="copy", unit="TB/s"),
    ]
    server.store(run(0, results, id="r", device={"name": H100, "copy_bandwidth": 3000}))

    timed, launch, memory, failed, instant, copy = server.items("/results", run="r")

    assert (timed["unit"], timed["value"], timed["samples"]) == ("us", 4.0, [4.0, 4.19, 3.0])
    assert (timed["bandwidth"], timed["bandwidth_share"], timed["flop_rate"]) == (1500, 0.5, 2)
    assert timed["fingerprint"]["kernels"][0]["registers"] == 64
    assert (launch["bandwidth"], instant["bandwidth"], instant["tainted"]) == (None, None, "throttled")
    assert (memory["value"], memory["unit"], memory["samples"]) == (2 * 2**20, "B", None)
    assert (failed["status"], failed["message"], failed["value"]) == ("error", "illegal memory access", None)
    assert copy["bandwidth_share"] == pytest.approx(0.5)
    assert server.items("/results", run="r", benchmark="relu2") == [failed]
    assert server.items("/results", run="r", series=memory["series_id"]) == [memory]
    page = server.json("/results", run="r", limit=3)
    assert server.items("/results", run="r", cursor=page["next"]) == [failed, instant, copy]


def test_an_export_has_every_row_and_keeps_formulas_as_text(sqlite_server):
    sqlite_server.store(run(0, [result(benchmark="=1+1", params={"n": n}) for n in range(150)], id="r"))

    response = sqlite_server.get("/results", params={"run": "r", "format": "csv"})

    rows = list(csv.DictReader(io.StringIO(response.text)))
    assert response.headers["content-type"] == "text/csv; charset=utf-8"
    assert [(row["benchmark"], row["params"], row["value"]) for row in rows] == [
        ("'=1+1", f"n={n}", "10.0") for n in range(150)
    ]


def test_a_results_clock_is_read_back_everywhere(server):
    clocks = {"first": 1980, "second": 1410.5, "third": 1755, "without": None}
    server.store(*(run(0, [result(sm_clock_mhz=mhz)], id=name) for name, mhz in clocks.items()))

    assert {name: server.items("/results", run=name)[0]["sm_clock_mhz"] for name in clocks} == clocks
    assert {point["run"]: point["sm_clock_mhz"] for point in server.items("/series/1/history")} == clocks
    assert server.json("/values", benchmark="silu_and_mul")["items"][0]["sm_clock_mhz"] == 1755
    for path, query in (("/results", {"run": "first"}), ("/series/1/history", {})):
        exported = server.get(path, params={"format": "csv", **query}).text
        assert next(csv.DictReader(io.StringIO(exported)))["sm_clock_mhz"] == "1980.0"


def test_a_clock_neither_raises_an_alert_nor_excuses_one_and_a_changed_tuning_is_named(sqlite_server):
    def at(mhz, block):
        return setting(sm_clock_mhz=mhz, fingerprint={"kernels": [{"name": "silu", "config": f"BLOCK={block}"}]})

    store_at_once(sqlite_server, history(range(8), edit=at(1980, 512)) + history(range(8, 14), edit=at(1500, 512)))
    assert sqlite_server.items("/alerts") == []
    store_at_once(sqlite_server, history(range(14, 19), {14: 1.5}, edit=at(1000, 64)))

    alert = only_alert(sqlite_server, status="confirmed")
    assert alert["change"] == pytest.approx(0.5, abs=0.01)
    assert (alert["before"]["sm_clock_mhz"], alert["after"]["sm_clock_mhz"]) == (1500, 1000)
    assert [one["text"] for one in alert["fingerprint_changes"]] == ["autotuner's choice BLOCK=512 → BLOCK=64"]

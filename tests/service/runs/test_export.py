import csv
import gzip
import io
import sys

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kernelgauge
from kernelgauge.errors import UserError
from kernelgauge.reports.columns import FIXED, param_columns
from kernelgauge_service.catalog.projects import get_project
from kernelgauge_service.runs.export import Export, ExportFilter
from tests.support import commands
from tests.support.documents import H200, commit, result, run, sha
from tests.support.histories import configure, exclude, history, store_at_once

RESULTS = [
    result(2, benchmark="a", params={"n": 1, "value": "=1+1", "mixed": True, "=x": 0.5}, bytes_moved=4000),
    result(3, benchmark="a", params={"n": 2, "value": "b,\n\u2028c", "mixed": 1, "=x": 2}, tainted="throttled"),
    result(0, benchmark="b", params={"param_value": False, "mixed": "1", "seed": 2**70}, provider="torch", unit="B"),
    {"benchmark": "a", "params": {"n": 3}, "provider": "triton", "status": "error", "message": "@crash"},
    {"benchmark": "a", "params": {"n": 4}, "provider": "triton", "status": "skipped"},
]


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def test_a_row_for_each_measurement_and_a_column_for_each_param(server):
    server.store(run(1, RESULTS[:1]), run(0, RESULTS))

    with kernelgauge.Client(server.url, "kernels") as client:
        frame = client.history()
    rows = rows_of(server.get("/measurements").text)

    assert list(frame.columns) == [name.lstrip("'") for name in rows[0]]
    assert "'=x" in rows[0]
    assert frame.commit.tolist() == [row["commit"] for row in rows] == [sha(0)] * 4 + [sha(1)]
    assert frame.value.fillna(-1).tolist() == [2, 3, 0, -1, 2]
    assert frame.status.tolist() == ["ok", "ok", "ok", "error", "ok"]
    assert frame.tainted.notna().tolist() == [False, True, False, False, False]
    assert (str(frame.n.dtype), frame.n.fillna(0).tolist()) == ("Int64", [1, 2, 0, 3, 1])
    assert list(map(repr, frame.mixed[:3])) == ["True", "1", "'1'"]
    assert (frame.seed[2], frame.param_value[2], frame.bandwidth[0]) == (2**70, False, 2)
    assert frame.param_param_value[:2].tolist() == ["=1+1", "b,\n\u2028c"]
    assert frame.committed_at[4] == pd.Timestamp("2026-01-01T01:00Z")
    assert [row["param_param_value"] for row in rows[:2]] == ["'=1+1", "b,\n\u2028c"]
    assert [(row["value"], row["message"]) for row in rows[2:4]] == [("0.0", ""), ("", "'@crash")]


def test_filters_and_which_runs_count(sqlite_server):
    proposed = run(9, commit=commit(9, branch="topic"), purpose="pull_request", pull_request={"number": 1})
    sqlite_server.store(run(0, RESULTS), run(1, gpu=H200), run(2, id="bad"), proposed)
    exclude(sqlite_server, run="bad")

    with kernelgauge.Client(sqlite_server.url, "kernels") as client:
        assert set(client.history().commit) == {sha(0), sha(1)}
        assert client.history("silu_and_mul", all_runs=True).in_history.tolist() == [True, False, False]
        assert client.history(branch="topic").commit.tolist() == [sha(9)]
        assert client.history(gpu="h200").commit.tolist() == [sha(1)]
        assert client.history(["a", "b"], provider="torch", metric="memory").value.tolist() == [0]
        assert client.history(since=pd.Timestamp("2026-01-01T01:00")).commit.tolist() == [sha(1)]
        empty = client.history(until="2025-12-31")
        assert (len(empty), set(empty.columns), empty.value.dtype) == (0, set(FIXED), float)
        for name in ("benchmark", "gpu", "provider", "metric", "branch"):
            with pytest.raises(UserError, match="'typo'"):
                client.history(**{name: "typo"})
        for time in ("20260102", "2026"):
            with pytest.raises(UserError, match="since: must be a time in ISO 8601"):
                client.history(since=time)
        for method in (client.alerts, client.compare, client.lead):
            with pytest.raises(UserError, match="one benchmark at a time"):
                method(benchmark=["a", "b"])


def test_alerts_comparisons_and_reports_come_the_same_way(sqlite_server, monkeypatch):
    store_at_once(sqlite_server, history(range(12), {6: 1.3}))
    configure(sqlite_server, comparison_providers=["torch"])
    (alert,) = sqlite_server.items("/alerts")
    monkeypatch.setenv("KERNELGAUGE_TOKEN", sqlite_server.token("reader"))

    with kernelgauge.Client(sqlite_server.url, "kernels") as client:
        alerts, compared = client.alerts(open=True), client.compare(sha(3), sha(10))
        assert (alerts.commit.tolist(), set(alerts.columns)) == ([sha(6)], set(alert))
        assert compared[compared.verdict == "regressed"].dim.tolist() == [4096, 4096]
        assert compared.attrs["verdict"] == "regressed"
        assert client.report(sha(3)).alert.tolist() == [alert["id"]]
        assert set(client.history().merge(client.runs(), on="run").triton) == {"3.6.0"}
        assert client.lead().lead.tolist() == client.alerts(kind="failure").id.tolist() == []
    with kernelgauge.Client(sqlite_server.url, "kernels", token="") as client, pytest.raises(UserError, match="401"):
        client.history()


def test_without_pandas_the_error_says_what_to_do(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    monkeypatch.delitem(sys.modules, "kernelgauge.notebook.frames", raising=False)
    monkeypatch.delattr("kernelgauge.notebook.frames", raising=False)

    with pytest.raises(ImportError, match="pip install pandas"):
        kernelgauge.Client("http://127.0.0.1:8000", "kernels").history()


def test_the_command_writes_a_file_whole_or_not_at_all(sqlite_server, tmp_path):
    sqlite_server.store(run(0, RESULTS))
    whole, path = sqlite_server.get("/measurements").content, tmp_path / "history.csv.gz"

    def export(*flags):
        return commands.kernelgauge("export", "--server", sqlite_server.url, "--project", "kernels", *flags)

    assert export("-o", path).returncode == 0
    commands.assert_refused(export("-o", path, "--benchmark", "typo"), "no benchmark 'typo'")
    commands.assert_refused(export("-o", tmp_path / "history.XLSX"), "CSV, not .xlsx")
    assert gzip.decompress(path.read_bytes()) == whole
    assert [row["value"] for row in rows_of(export("--provider", "torch").stdout)] == ["0.0"]


def test_an_export_breaks_off_when_a_merge_would_lose_its_rows(sqlite_server):
    sqlite_server.store(run(0, [result(benchmark="old")]), run(1, [result(benchmark="new")]))
    with sqlite_server.database.read() as connection:
        export = Export(sqlite_server.database, get_project(connection, "kernels"), ExportFilter())
    assert sqlite_server.post("/benchmark-renames", json={"old": "old", "new": "new"}).is_success

    with pytest.raises(RuntimeError, match="renamed or merged"):
        list(export.as_csv())


@given(st.sets(st.sampled_from(["n", "value", "param_value", "param_param_value", "run", "param_run", ""])))
def test_every_param_gets_a_column_of_its_own(names):
    columns = param_columns([dict.fromkeys(names)], FIXED)

    assert len({*columns.values(), *FIXED}) == len(names) + len(FIXED)
    assert all(column == name for name, column in columns.items() if name not in FIXED)

import csv
import gzip
import json
import socket
from datetime import datetime

import pytest

from kernelgauge.client import Client
from kernelgauge_runners.delivery.spool import SUFFIX
from tests.core.importers.test_csv import CLEAN, LIGER, SAVED_AS
from tests.core.importers.test_json import NVBENCH, case, pytest_benchmark
from tests.core.importers.test_public_files import FORMATS
from tests.support.commands import assert_refused, kernelgauge
from tests.support.git import ScratchRepository
from tests.support.scripted_server import scripted_server
from tests.support.servers import PROJECT

needs_public_files = pytest.mark.skipif(not FORMATS.exists(), reason="the public sample files are not in ../shared")


def write(path, content):
    path.parent.mkdir(exist_ok=True)
    content = json.dumps(content) if isinstance(content, dict) else content
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.fixture
def table(tmp_path):
    return write(tmp_path / "softmax.csv", CLEAN)


@pytest.fixture
def repository(tmp_path):
    repository = ScratchRepository.create(tmp_path / "checkout")
    repository.commit("First")
    repository.commit("Second")
    return repository


def documents(*arguments, cwd, env=None):
    finished = kernelgauge("import", *arguments, "--output", "-", cwd=cwd, env=env)
    assert finished.returncode == 0, finished.stderr
    return [json.loads(line) for line in finished.stdout.splitlines()]


def send(server, *arguments, cwd):
    finished = kernelgauge("import", *arguments, "--server", server.url, "--project", PROJECT, cwd=cwd)
    assert finished.returncode == 0, finished.stderr
    return finished


def data_js(*runs):
    entries = [
        {
            "commit": {"id": sha, "timestamp": f"2026-03-{day:02}T10:00:00Z"},
            "date": 1772446500000 + day,
            "tool": "julia",
            "benches": [{"name": "norm", "unit": "ns", "value": value}],
        }
        for sha, day, value in runs
    ]
    return f"window.BENCHMARK_DATA = {json.dumps({'entries': {'Suite': entries}})}"


def test_flags_supply_what_the_file_lacks(tmp_path):
    path = write(tmp_path / "out.csv", "M,N,ours\n1,2,300\n")
    flags = ["--commit", "abc", "--gpu", "H100", "--unit", "tokens/s", "--better", "higher", "--axes", "M,N"]
    (document,) = documents(path, *flags, "--benchmark", "decode", cwd=tmp_path)
    assert (document["commit"], document["device"], document["imported"]) == ({"sha": "abc"}, {"name": "H100"}, True)
    (result,) = document["results"]
    assert (result["benchmark"], result["params"], result["provider"]) == ("decode", {"M": 1, "N": 2}, "ours")
    assert (result["value"], result["unit"], result["better"]) == (300, "tokens/s", "higher")


def test_head_is_not_assumed(table, repository):
    finished = kernelgauge("import", table, "-o", "-", cwd=repository.path)
    document = json.loads(finished.stdout)
    assert (document["commit"]["sha"], document["purpose"], document["device"]["name"]) == (
        "unversioned",
        "local",
        "unknown",
    )
    assert "--commit HEAD" in finished.stderr
    assert "--gpu" in finished.stderr


def test_git_places_a_commit_that_it_has(table, repository):
    (document,) = documents(table, "--commit", "HEAD", cwd=repository.path)
    commit = document["commit"]
    assert (commit["sha"], commit["message"], commit["branch"]) == (repository.head, "Second", "main")
    assert commit["parents"] == [repository.git("rev-parse", "HEAD^")]
    assert_refused(kernelgauge("import", table, "--commit", "HEAD", cwd=table.parent), "pass the sha")


def test_a_checkout_adds_nothing_to_a_commit_that_it_lacks(table, repository):
    assert documents(table, "--commit", "abc", cwd=repository.path) == documents(
        table, "--commit", "abc", cwd=table.parent
    )


def test_a_pull_requests_job_places_only_its_own_commit(tmp_path, repository):
    old = repository.head
    repository.git("switch", "--create", "tiles")
    new = repository.commit("Tiles")
    event = write(tmp_path / "event.json", {"pull_request": {"number": 7, "head": {"sha": new}, "base": {"sha": old}}})
    job = {"GITHUB_ACTIONS": "true", "GITHUB_EVENT_NAME": "pull_request", "GITHUB_EVENT_PATH": str(event)}
    job |= {"GITHUB_SHA": new, "GITHUB_REF": "refs/pull/7/merge", "GITHUB_HEAD_REF": "tiles", "GITHUB_BASE_REF": "main"}
    path = write(tmp_path / "data.js", data_js(("ancient", 1, 5), (old, 2, 6), (new, 3, 7)))
    found = documents(path, cwd=repository.path, env=job)
    assert [(d["commit"].get("branch"), d.get("purpose", "history")) for d in found] == [
        (None, "history"),
        ("main", "history"),
        ("tiles", "pull_request"),
    ]


def test_what_the_file_states_is_kept(tmp_path):
    dirty = write(tmp_path / "a.json", pytest_benchmark(case("a"), id="def", dirty=True, branch="main"))
    found = documents(dirty, write(tmp_path / "b.json", NVBENCH), "--commit", "abc", "--gpu", "L4", cwd=tmp_path)
    assert [(d["commit"]["sha"], d["device"]["name"], d.get("purpose")) for d in found] == [
        ("def", "L4", "local"),
        ("abc", "H100", None),
        ("abc", "A100", None),
    ]


def test_ligers_releases_stay_off_the_tracked_branch_unless_told(tmp_path):
    path = write(tmp_path / "liger.csv", LIGER)
    apart, tracked = documents(path, cwd=tmp_path), documents(path, "--branch", "main", cwd=tmp_path)
    assert [d["commit"] for d in apart] == [{"sha": sha, "branch": "(releases)"} for sha in ("v0.7.0", "v0.8.0")]
    assert {d["commit"]["branch"] for d in tracked} == {"main"}
    assert not {d["id"] for d in apart} & {d["id"] for d in tracked}


def test_ids_follow_the_content(tmp_path, table):
    copies = {**SAVED_AS, "capitals": CLEAN.upper(), "underscores": CLEAN.replace("g F", "g_F")}
    paths = [write(tmp_path / how / "softmax.csv", content) for how, content in copies.items()]
    (document,) = documents(*paths, "--commit", "abc", cwd=tmp_path)
    # Servers hold runs under such ids, so a new release must make the same one.
    assert document["id"] == "import-65217bee3c9d205df53c7a6bb252bcff"
    changed = write(tmp_path / "changed" / "softmax.csv", CLEAN.replace("4.19", "4.20"))
    assert len(documents(table, changed, write(tmp_path / "other.csv", CLEAN), cwd=tmp_path)) == 3


def test_a_second_import_stores_nothing_even_from_elsewhere(sqlite_server, table, repository):
    flags = ["--commit", repository.head, "--gpu", "H100"]
    assert "Sent 1 run" in send(sqlite_server, table, *flags, cwd=repository.path).stderr
    copy = write(table.parent / "copy" / "softmax.csv", SAVED_AS["decimal commas"])
    assert "already has 1 run" in send(sqlite_server, copy, *flags, cwd=copy.parent).stderr
    assert [(run["imported"], run["result_count"]) for run in sqlite_server.items("/runs")] == [(True, 4)]


def test_another_spelling_goes_on_with_the_same_series_though_no_server_saw_the_import(sqlite_server, tmp_path):
    tables = ["seq_len,dtype,Hugging Face (us)\n8,bf16,1.5\n", "SEQ LEN,dType,hugging_face (us)\n8,BF16,2.5\n"]
    first, second = (
        documents(write(tmp_path / "a.csv", text), "--commit", sha * 40, "--gpu", "L4", cwd=tmp_path)[0]
        for sha, text in zip("ab", tables, strict=True)
    )
    files = write(tmp_path / "first.json", first), write(tmp_path / "second.json", second)
    (item,) = json.loads(kernelgauge("compare", *files, "--json", cwd=tmp_path).stdout)["items"]
    assert (item["params"], item["provider"]) == ({"seq_len": 8, "dtype": "bf16"}, "Hugging Face")
    first["commit"]["branch"], second["commit"]["parents"] = "main", ["a" * 40]
    sqlite_server.store(first)
    sqlite_server.post("/benchmark-renames", json={"old": "a", "new": "b"}).raise_for_status()
    summary = sqlite_server.post("/gate", json={"runs": [second]}).json()["summary"]
    assert (summary["missing"], sum(summary.values())) == (0, 1)
    sqlite_server.store(second)
    assert (len(sqlite_server.items("/runs")), len(sqlite_server.items("/series"))) == (2, 1)


def test_a_history_that_has_grown_adds_only_what_is_new(sqlite_server, tmp_path):
    runs = [("c", 1, 5000), ("a", 2, 6000), ("b", 3, 7000)]
    send(sqlite_server, write(tmp_path / "data.js", data_js(*runs[:2])), cwd=tmp_path)
    finished = send(sqlite_server, write(tmp_path / "data.js", data_js(*runs)), cwd=tmp_path)
    assert "already has 2 runs" in finished.stderr
    (series,) = sqlite_server.items("/series")
    points = sqlite_server.items(f"/series/{series['id']}/history")
    assert [(point["commit"], point["value"]) for point in points] == [("c", 5), ("a", 6), ("b", 7)]


def test_run_documents(sqlite_server, tmp_path):
    result = {"benchmark": "norm", "unit": "us", "value": 4.0}
    first, second = (
        {"schema": 1, "id": n, "commit": {"sha": n}, "device": {"name": "L4"}, "results": [result]} for n in "ab"
    )
    sqlite_server.store(first)
    send(
        sqlite_server,
        write(tmp_path / "runs.jsonl", f"{json.dumps(first)}\n{json.dumps(second)}\n".encode("utf-16")),
        cwd=tmp_path,
    )
    assert {run["id"]: run["imported"] for run in sqlite_server.items("/runs")} == {"a": False, "b": True}


def test_a_dry_run_shows_what_was_understood_and_stores_nothing(sqlite_server, tmp_path):
    path = write(tmp_path / "[b]softmax.csv", CLEAN.replace("6.250000", "N/A"))
    finished = send(sqlite_server, path, "--dry-run", "--output", "out.json", cwd=tmp_path)
    for told in ("Triton's layout", "3 values", "[b]softmax: 3 cells", "axes N", "lower is better", "Skipped 1 value"):
        assert told in finished.stdout
    assert "[b]softmax(N=1024) [Triton] = 4.19 µs" in finished.stdout
    assert (sqlite_server.get("/runs").status_code, (tmp_path / "out.json").exists()) == (404, False)


def test_one_bad_file_stops_the_whole_import(sqlite_server, table, tmp_path):
    bad = write(tmp_path / "bad.csv", "N,Triton\n1,1.5\n")
    server = ["--server", sqlite_server.url, "--project", PROJECT]
    finished = kernelgauge("import", "absent.csv", table, bad, *server, cwd=tmp_path)
    assert_refused(finished, "pass --unit")
    assert "Cannot read absent.csv" in finished.stderr
    assert sqlite_server.get("/runs").status_code == 404


def test_runs_wait_in_the_spool_while_the_server_is_down(sqlite_server, table, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert_refused(
            kernelgauge("import", table, "--server", down, "--project", PROJECT, cwd=tmp_path), "spool keeps 1 run"
        )
    assert kernelgauge("upload", "--redirect", "--server", sqlite_server.url, cwd=tmp_path).returncode == 0
    assert len(sqlite_server.items("/runs")) == 1


@needs_public_files
def test_cuda_jls_history_on_a_server(sqlite_server, tmp_path):
    path = FORMATS / "gha_data_js" / "cuda_jl.data.js"
    send(sqlite_server, path, "--gpu", "A100", cwd=tmp_path)
    ((suite, runs),) = json.loads(path.read_text().partition("=")[2])["entries"].items()
    runs.sort(key=lambda run: datetime.fromisoformat(run["commit"]["timestamp"].replace("Z", "+00:00")))
    all_series = sqlite_server.items("/series")
    assert len(all_series) == 17
    for series in all_series:
        points = sqlite_server.items(f"/series/{series['id']}/history")
        values = [
            b["value"] / 1e3 for run in runs for b in run["benches"] if f"{suite} / {b['name']}" == series["benchmark"]
        ]
        assert [point["commit"] for point in points] == [run["commit"]["id"] for run in runs]
        assert [point["value"] for point in points] == pytest.approx(values)


@needs_public_files
def test_ligers_files_on_a_server(sqlite_server, tmp_path):
    paths = sorted((FORMATS / "liger").glob("*.csv"))
    send(sqlite_server, *paths, "--branch", "main", cwd=tmp_path)
    scales = {"ms": 1e3, "MB": 1e6}
    expected = sorted(
        (
            (row["gpu_name"], f"v{row['liger_version']}", row["kernel_name"], row["kernel_provider"]),
            (row["kernel_operation_mode"], int(row["x_value"]), float(row["y_value_50"]) * scales[row["metric_unit"]]),
        )
        for path in paths
        for row in csv.DictReader(path.read_text().splitlines())
    )
    with Client(sqlite_server.url, PROJECT) as client:
        stored = sorted(
            (
                (run["gpu"], run["commit"], result["benchmark"], result["provider"]),
                (result["params"]["operation_mode"], result["params"][result["params"]["sweep"]], result["value"]),
            )
            for run in client.items("/runs")
            for result in client.items("/results", {"run": run["id"]})
        )
        assert len(list(client.items("/series"))) == 1649 + 799 + 1336 + 492
    assert stored == expected


def test_lists_of_columns_combine(tmp_path):
    (tmp_path / "t.csv").write_text("m,n,a (us),b (us),c (us)\n1,2,3.5,4.5,5.5\n")
    flags = ("--axes=m", "--axes=n", "--values=a (us)", "--values=b (us)", "--output=-")
    results = json.loads(kernelgauge("import", "t.csv", *flags, cwd=tmp_path).stdout)["results"]
    assert [(one["params"], one["provider"]) for one in results] == [({"m": 1, "n": 2}, name) for name in "ab"]


def test_a_name_in_brackets_is_one_axis(tmp_path):
    write(tmp_path / "a.csv", '"(M, N)",k,"a, b",time_ms\n"(1, 2)",3,4,0.5\n')
    (document,) = documents("a.csv", "--axes", '(M, N), "a, b"', cwd=tmp_path)
    assert document["results"][0]["params"] == {"(M, N)": "(1, 2)", "a, b": 4}


@pytest.mark.parametrize(
    "command",
    [
        "import big.gz --dry-run",
        "compare big.gz big.gz",
        "upload big.gz --server {server} --project p",
        "upload big{spooled} --server {server} --project p",
        "check --results big.gz --server {server} --project p",
    ],
)
def test_a_gigabyte_in_a_small_file_is_refused(tmp_path, command):
    for name in ("big.gz", f"big{SUFFIX}"):
        write(tmp_path / name, gzip.compress(b" " * 2**20) * 1024)
    with scripted_server() as server:
        finished = kernelgauge(*command.format(server=server.url, spooled=SUFFIX).split(), cwd=tmp_path)
    assert_refused(finished, "more than 128 MiB")

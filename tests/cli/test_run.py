import json
import os
import pty
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

import pytest

from kernelgauge.document.parsing import parse_document
from kernelgauge_kernels import SUITES
from kernelgauge_runners.delivery.spool import AddressedRun, Spool
from tests.support import documents
from tests.support.commands import KERNELGAUGE, assert_refused, kernelgauge
from tests.support.requirements import ROOT
from tests.support.scripted_server import scripted_server
from tests.support.small_suite import SMALL_SUITE, repository_with_suite

QUICK = ("run", "--quick", "--device", "cpu")


@pytest.fixture
def repository(tmp_path):
    return repository_with_suite(tmp_path / "kernels")


def test_list_as_json_prints_only_the_available_cells(repository):
    finished = kernelgauge("run", "--list", "--json", "--filter", "size=16", cwd=repository.path)
    assert json.loads(finished.stdout) == [
        {"benchmark": "double", "params": {"size": 16}, "provider": provider} for provider in ("plain", "gpu")
    ]
    assert "Provider vendor is unavailable: absent_library is not installed (1 cell of double)." in finished.stderr


def test_list_has_every_built_in_benchmark_by_default(tmp_path):
    finished = kernelgauge("run", "--list", "--json", "--quick", cwd=tmp_path)
    assert {cell["benchmark"] for cell in json.loads(finished.stdout)} == set(SUITES)


def test_outside_a_repository_a_run_is_local_and_a_wrong_cell_fails_it(tmp_path):
    (tmp_path / "suite.py").write_text(SMALL_SUITE)
    finished = kernelgauge(*QUICK, "suite.py", "--output", "-", cwd=tmp_path, env={"WITH_WRONG": "1"})
    assert finished.returncode == 1, finished.stderr
    document = parse_document(finished.stdout)
    assert (document.purpose, document.origin.sources, document.origin.quick) == ("local", {"double": "suite.py"}, True)
    assert {r.provider: r.status for r in document.results} == {"plain": "ok", "gpu": "skipped", "wrong": "incorrect"}
    assert "1 cell measured, 1 skipped, 1 failed." in finished.stderr
    assert not Spool.at(None).folder.exists()


def test_standard_output_by_its_path_gets_only_the_document(repository):
    finished = kernelgauge(*QUICK, "--output", "/dev/stdout", cwd=repository.path)
    assert parse_document(finished.stdout).commit.sha == repository.head


def test_a_run_reaches_the_server_and_takes_the_backlog_along(repository, sqlite_server):
    spool = Spool.at(None)
    spool.add(AddressedRun(sqlite_server.url, "kernels", json.dumps(documents.run(id="earlier")).encode()))
    spool.add(AddressedRun(sqlite_server.url, "kernels", b"{}"))
    environment = {"KERNELGAUGE_SERVER": sqlite_server.url, "KERNELGAUGE_TOKEN": sqlite_server.token("writer")}
    finished = kernelgauge(*QUICK, "--output", "out/run.json", cwd=repository.path, env=environment)
    assert finished.returncode == 0, finished.stderr
    assert "B/s" in finished.stdout
    assert f"Sent 1 run to {sqlite_server.url}/projects/kernels" in finished.stderr
    document = parse_document((repository.path / "out/run.json").read_bytes())
    assert (document.commit.sha, document.commit.branch, document.purpose) == (repository.head, "main", "history")
    sqlite_server.project.headers.update(sqlite_server.bearer("reader"))
    assert sqlite_server.json(f"/runs/{document.id}")["result_count"] == len(document.results)
    assert sqlite_server.json("/runs/earlier")["result_count"] == 1
    assert (spool.pending(), len(spool.refused())) == ([], 1)

    again = kernelgauge("upload", "out/run.json", cwd=repository.path, env=environment)
    assert (again.returncode, "already has 1 run" in again.stderr) == (0, True)


def test_a_server_named_by_a_file_gets_no_token_now_or_from_the_spool(repository, sqlite_server):
    repository.commit(files={"kernelgauge.toml": f'suites = ["suite.py"]\nserver = "{sqlite_server.url}"'})
    environment = {"KERNELGAUGE_TOKEN": sqlite_server.token("writer")}
    for arguments in (QUICK, ["upload"]):
        finished = kernelgauge(*arguments, cwd=repository.path, env=environment)
        assert_refused(finished, "the token goes only to a server named by --server")
        assert len(Spool.at(None).pending()) == 1
    finished = kernelgauge("upload", "--server", sqlite_server.url, cwd=repository.path, env=environment)
    assert (finished.returncode, Spool.at(None).pending()) == (0, [])


def test_with_neither_spool_nor_server_the_results_are_still_kept(repository, tmp_path):
    with scripted_server(lambda document: (403, {"detail": "No"}, {})) as server:
        flags = ["--server", server.url, "--spool", "suite.py/spool"]
        finished = kernelgauge(*QUICK, *flags, cwd=repository.path, env={"TMPDIR": str(tmp_path)})
    (rescued,) = tmp_path.glob("kernelgauge-*.json")
    assert_refused(finished, f"403: No; the results are in {rescued}.")
    assert json.loads(rescued.read_text()) == server.posts[0].document


def test_a_terminal_gets_a_progress_bar(repository):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen([*KERNELGAUGE, *QUICK], cwd=repository.path, env=environment, stdout=theirs, stderr=theirs):
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # how a terminal says that it has closed
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert shown.index(b"0/2") < shown.index(b"2/2") < shown.index(b"1 cell measured")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--filter", "sise=8"], "'sise'"),
        (["--filter", "provider=vendor"], "No selected provider is available: absent_library is not installed"),
        (["--output", "suite.py/run.json"], "Cannot write suite.py/run.json"),
        (["--output", "."], "is a folder"),
        (["--server", "kernelgauge"], "must be a URL"),
        (["--server", "{server}"], "pass --project"),
        (["--server", "{server}", "--project", "a/b"], "cannot be a project's name"),
        (["--timer", "fast"], "no timer called 'fast'"),
        (["--cell-timeout", "nan"], "--cell-timeout"),
        (["--json"], "--json goes with --list"),
        (["long.py"], "could not be stored"),
    ],
)
def test_bad_input_is_refused_before_measuring(tmp_path, arguments, cause):
    (tmp_path / "suite.py").write_text(SMALL_SUITE)
    (tmp_path / "long.py").write_text(SMALL_SUITE.replace("double", "other").replace("32]", "'x' * 5000]"))
    with scripted_server() as server:
        finished = kernelgauge("run", "suite.py", *(text.format(server=server.url) for text in arguments), cwd=tmp_path)
    assert_refused(finished, cause)
    assert "Measuring" not in finished.stderr


def test_settings_with_only_scripts_do_not_mean_the_built_in_benchmarks(tmp_path):
    (tmp_path / "suite.py").write_text(SMALL_SUITE)
    (tmp_path / "kernelgauge.toml").write_text('scripts = ["bench.py"]')
    for arguments in (QUICK, ["run", "--list"]):
        assert_refused(kernelgauge(*arguments, cwd=tmp_path), "run `kernelgauge capture`, or name a suite")
    assert kernelgauge("run", "--list", "suite.py", cwd=tmp_path).stdout.endswith("6 cells of 1 benchmark.\n")


def test_the_example_suite_runs():
    finished = kernelgauge(*QUICK, "--filter", "rows=8", cwd=ROOT / "examples/own_suite")
    assert finished.returncode == 0, finished.stderr
    assert "2 cells measured" in finished.stdout


def test_the_examples_of_model_kernels_run():
    finished = kernelgauge(*QUICK, "gemm.py", "attention.py", "training_step.py", cwd=ROOT / "examples/model_kernels")
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert "5 cells measured, 3 skipped" in finished.stdout


@contextmanager
def run_held_at_its_last_case(folder, *flags, prefix=(), **streams):
    """It goes on once the file `held` is removed."""
    holding = """
    if size == 32:
        open("held", "w").close()
        while os.path.exists("held"):
            __import__("time").sleep(0.05)
        print("going on")
    import torch
"""
    (folder / "suite.py").write_text(SMALL_SUITE.replace("\n    import torch\n", holding))
    command = [*prefix, *KERNELGAUGE, "run", "suite.py", "--device", "cpu", *flags]
    with subprocess.Popen(command, cwd=folder, env={**os.environ, "TERM": "xterm"}, **streams) as process:
        while process.poll() is None and not (folder / "held").exists():
            time.sleep(0.05)
        yield process


def measured_sizes(path):
    return [result.params["size"] for result in parse_document(path.read_bytes()).results if result.value]


def test_a_closed_pipe_costs_neither_the_run_nor_its_exit_code(tmp_path):
    with run_held_at_its_last_case(tmp_path, "-o", "run.json", stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as run:
        run.stdout.close()
        (tmp_path / "held").unlink()
    assert (run.returncode, measured_sizes(tmp_path / "run.json")) == (0, [8, 16, 32])


@pytest.mark.parametrize(("prefix", "code", "sizes"), [((), 2, [8, 16]), (("nohup",), 0, [8, 16, 32])])
def test_a_lost_terminal_keeps_what_was_measured(tmp_path, prefix, code, sizes):
    if not prefix and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        pytest.skip("the tests themselves run under nohup")
    ours, theirs = pty.openpty()
    with run_held_at_its_last_case(tmp_path, "-o", "run.json", prefix=prefix, stdout=theirs, stderr=theirs) as run:
        os.close(theirs)
        os.close(ours)
        run.send_signal(signal.SIGHUP)
        if code == 0:
            (tmp_path / "held").unlink()
    assert (run.returncode, measured_sizes(tmp_path / "run.json")) == (code, sizes)


def test_signal_after_signal_does_not_lose_the_results(tmp_path):
    with run_held_at_its_last_case(tmp_path, "-o", "run.json") as run:
        while run.poll() is None:
            run.terminate()
            time.sleep(0.001)
    assert measured_sizes(tmp_path / "run.json") == [8, 16]


def test_sigterm_keeps_and_sends_what_was_measured(tmp_path):
    with scripted_server() as server:
        flags = ["--server", server.url, "--project", "p"]
        with run_held_at_its_last_case(tmp_path, *flags, stderr=subprocess.PIPE, text=True) as process:
            process.terminate()
            last_line = process.stderr.read().splitlines()[-1]
    assert process.returncode == 2
    assert last_line.startswith("Error: The run was interrupted after")
    (post,) = server.posts
    assert post.document["origin"]["interrupted"]
    assert [result["params"]["size"] for result in post.document["results"] if "value" in result] == [8, 16]


def test_a_wrong_gradient_gets_no_timing(tmp_path):
    (tmp_path / "suite.py").write_text("""
import torch
import kernelgauge as kg

def backward(scale):
    return lambda x: (scale * x).sum().backward()

@kg.benchmark(providers={"right": backward(2), "wrong": backward(3)}, reference=backward(2))
def gradient():
    return kg.Case((torch.ones(4, requires_grad=True),))
""")
    document = parse_document(kernelgauge(*QUICK, "suite.py", "--output", "-", cwd=tmp_path).stdout)
    assert {result.provider: result.status for result in document.results} == {"right": "ok", "wrong": "incorrect"}


def test_filters_combine(tmp_path):
    filters = ("benchmark=relu2 or benchmark=rope", "provider=torch", "dim=1024, batch_size=1")
    finished = kernelgauge("run", "--list", *(f"--filter={text}" for text in filters), cwd=tmp_path)
    assert finished.stdout.splitlines() == ["relu2(dim=1024, batch_size=1) [torch]", "1 cell of 1 benchmark."]
    assert_refused(kernelgauge("run", "--list", "--filter=dim=1) or (dim=2", "--filter=dim=3"), "The filter 'dim=1)")

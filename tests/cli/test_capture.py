"""The command, with scripts that load neither torch nor Triton."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

from tests.support.capturing import capture, write
from tests.support.commands import KERNELGAUGE, assert_refused, kernelgauge
from tests.support.git import ScratchRepository
from tests.support.servers import PROJECT

RECORD = """
import os, sys
import kernelgauge as kg

def record(name, n=1):
    kg.record(name, 2.5, unit="us", params={"n": n})
"""


def script(folder, name="bench.py", source="record('add')"):
    return write(folder, name, source, RECORD)


def with_site(folder):
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder / "site"), os.environ.get("PYTHONPATH")]))}


def test_a_run_gets_its_commit_and_waits_in_the_spool_until_a_server_takes_it(tmp_path, sqlite_server):
    repository = ScratchRepository.create(tmp_path / "checkout")
    settings = 'scripts = ["benchmarks/add.py"]'
    sha = repository.commit(files={"benchmarks/add.py": RECORD + "record('add')", "kernelgauge.toml": settings})
    token = sqlite_server.token("admin")
    target = ("--server", sqlite_server.url, "--project", PROJECT, "--spool", tmp_path / "spool")

    refused = kernelgauge("capture", *target, "--output", "-", cwd=repository.path)
    assert (refused.returncode, len(list((tmp_path / "spool/pending").iterdir()))) == (2, 1)
    document = json.loads(refused.stdout)
    assert (document["commit"]["sha"], document["commit"]["branch"]) == (sha, "main")
    assert document["origin"]["sources"] == {"add": "benchmarks/add.py"}

    sent = kernelgauge("capture", *target, cwd=repository.path, env={"KERNELGAUGE_TOKEN": token})
    assert sent.returncode == 0, sent.stderr
    stored = sqlite_server.get(f"/runs/{document['id']}", headers={"Authorization": f"Bearer {token}"}).json()
    assert (stored["commit"], stored["result_count"]) == (sha, 1)


def test_the_scripts_output_stays_out_of_a_printed_document(tmp_path):
    name = script(tmp_path, source="print('warming up'); record('add')")
    finished = kernelgauge("capture", "--output", "-", name, cwd=tmp_path)
    assert json.loads(finished.stdout)["results"][0]["value"] == 2.5
    assert "warming up" in finished.stderr


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("import pytest; raise OSError('disk full')", "dies.py ended with OSError: disk full (dies.py, line 8)"),
        ("sys.exit(3)", "dies.py exited with code 3."),
        ("os.kill(os.getpid(), 9)", "SIGKILL"),
    ],
)
def test_a_script_that_dies_halfway_keeps_its_cells_and_the_next_one_runs(tmp_path, ending, message):
    dies = script(tmp_path, "dies.py", f"print('halfway'); record('first')\n{ending}\nrecord('never')")
    captured = capture(tmp_path, dies, script(tmp_path))
    assert (captured.returncode, captured.outcomes) == (1, {"first(n=1)": 2.5, "dies": "error", "add(n=1)": 2.5})
    assert message in captured.results[1].message
    assert captured.stdout.startswith("halfway\n")


def test_a_suite_runners_scripts_are_each_accounted_for(tmp_path):
    names = [
        script(tmp_path, "suite/add.py"),
        write(tmp_path, "suite/silent.py", "print('took 3 ms')"),
        write(tmp_path, "suite/broken.py", "import absent_library"),
        write(tmp_path, "suite/garbled.py", "def"),
    ]
    source = "import subprocess, sys\nfor name in sys.argv[1:]: subprocess.run([sys.executable, name])"
    captured = capture(tmp_path, "--", sys.executable, write(tmp_path, "run_suite.py", source), *names)
    assert (captured.returncode, captured.outcomes) == (1, {"add(n=1)": 2.5, "broken": "error", "garbled": "error"})
    assert "No module named 'absent_library'" in captured.results[1].message
    assert "No cells came from suite/silent.py;" in captured.stderr
    assert captured.document.origin.sources == {name: f"suite/{name}.py" for name in ("add", "broken", "garbled")}


@pytest.mark.parametrize("job", ["bench.py 'a b'", f"{sys.executable} bench.py 'a b'"], ids=["script", "command"])
@pytest.mark.parametrize("in_settings", [True, False])
def test_one_text_is_split_into_words_and_is_the_source_of_cells_and_crash(tmp_path, job, in_settings):
    script(tmp_path, source="record('add', sys.argv[1]); 1 / 0")
    write(tmp_path, "kernelgauge.toml", f'scripts = ["{job}"]')
    captured = capture(tmp_path, *([] if in_settings else [job]))
    assert captured.outcomes == {"add(n=a b)": 2.5, "bench": "error"}
    assert captured.document.origin.sources == {"add": job, "bench": job}


def test_a_lone_program_is_captured_again_by_its_source(tmp_path):
    script(tmp_path, source="record('add', sys.argv[1])")
    write(tmp_path, "run.sh", f"#!/bin/sh\n{sys.executable} bench.py 1")
    (tmp_path / "run.sh").chmod(0o755)
    source = capture(tmp_path, "--", "./run.sh").document.origin.sources["add"]
    assert capture(tmp_path, source).outcomes == {"add(n=1)": 2.5}


def test_a_benchmark_that_takes_two_jobs_has_both_as_its_source(tmp_path):
    script(tmp_path, "my bench.py", "record('whole')")
    script(tmp_path, source="record('add', sys.argv[1])")
    captured = capture(tmp_path, "bench.py 1", "bench.py 2", "my bench.py")
    assert list(captured.outcomes) == ["add(n=1)", "add(n=2)", "whole(n=1)"]
    assert captured.document.origin.sources == {"add": "bench.py 1\nbench.py 2", "whole": "my bench.py"}


@pytest.mark.parametrize("flags", [[], ["--list"]])
def test_run_points_to_capture_if_the_settings_have_only_scripts(tmp_path, flags):
    write(tmp_path, "kernelgauge.toml", 'scripts = ["bench.py"]')
    assert_refused(kernelgauge("run", *flags, cwd=tmp_path), "run `kernelgauge capture`")


def test_only_rank_0_of_torchrun_reports(tmp_path):
    pytest.importorskip("torch")
    source = "rank = int(os.environ['RANK']); print(f'rank {rank} ran'); record('reduce', n=rank)"
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    captured = capture(tmp_path, "--", *launcher, script(tmp_path, source=source))
    assert captured.returncode == 0, captured.stderr
    assert [result.params for result in captured.results] == [{"world_size": 2, "n": 0}]
    assert "rank 1 ran" in captured.stdout


def test_a_script_gets_its_arguments_and_the_users_own_sitecustomize(tmp_path):
    write(tmp_path, "site/sitecustomize.py", "import builtins, kernelgauge.recording; builtins.NAME = 'from_site'")
    name = script(tmp_path, source="record(NAME, sys.argv[1]); 1 / 0")
    captured = capture(tmp_path, "--", name, "--quick", env=with_site(tmp_path))
    assert captured.outcomes == {"from_site(n=--quick)": 2.5, "bench": "error"}
    assert "ZeroDivisionError" in captured.results[1].message
    assert not captured.document.origin.quick


def test_it_works_without_torch(tmp_path):
    write(tmp_path, "site/torch.py", "raise ImportError('not installed')")
    captured = capture(tmp_path, script(tmp_path), env=with_site(tmp_path))
    assert (captured.returncode, captured.outcomes) == (0, {"add(n=1)": 2.5})


def test_scripts_with_the_same_cells_are_kept_apart(tmp_path):
    captured = capture(tmp_path, script(tmp_path, "a.py"), script(tmp_path, "b.py", "record('add'); record('add')"))
    assert list(captured.outcomes) == ["a.add(n=1)", "b.add(n=1)"]
    assert "b.add measured 1 of its cells again" in captured.stderr


def test_an_interrupted_capture_keeps_its_cells_and_ends_the_script(tmp_path):
    name = script(tmp_path, source="record('add'); print(os.getpid()); import time; time.sleep(120)")
    command = [*KERNELGAUGE, "capture", "--output", "run.json", name, script(tmp_path, "next.py", "record('next')")]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        pid = int(process.stdout.readline())
        process.send_signal(signal.SIGTERM)
        assert process.communicate(timeout=60)[1].endswith("The capture was interrupted.\n")
    document = json.loads((tmp_path / "run.json").read_text())
    assert (process.returncode, [result["benchmark"] for result in document["results"]]) == (2, ["add"])
    assert document["origin"]["interrupted"]
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_signal_after_signal_does_not_lose_the_cells(tmp_path):
    name = script(tmp_path, source="record('add'); print(flush=True); import time; time.sleep(120)")
    command = [*KERNELGAUGE, "capture", "--output", "run.json", name]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        while process.poll() is None:
            process.terminate()
            time.sleep(0.001)
    assert [result["benchmark"] for result in json.loads((tmp_path / "run.json").read_text())["results"]] == ["add"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "Name the scripts"),
        (["bench.py", "absent.py"], "no script called absent.py"),
        (["bench.py 'a"], "no closing quotation"),
        (["."], "is a folder"),
        (["sh", "bench.py"], "put a command after --"),
        (["--", "absent-program"], "no such program"),
        (["bench.py", "--", "sh"], "not both"),
        (["bench.py", "--quick", "--full"], "exclude each other"),
        (["bench.py", "--cell-timeout", "0"], "above zero"),
        (["bench.py", "--filter", "n >"], "filter"),
    ],
)
def test_bad_input_is_refused_before_any_script_runs(tmp_path, arguments, cause):
    write(tmp_path, "bench.py", "print('ran')")
    finished = kernelgauge("capture", *arguments, cwd=tmp_path)
    assert_refused(finished, cause)
    assert finished.stdout == ""


@pytest.mark.parametrize(
    ("source", "arguments", "cause"),
    [
        ("print('took 3 ms')", [], "No cells came from bench.py; a script with a timing loop of its own"),
        ("record('add')", ["--filter", "n=2"], "selects no cell"),
        ("record('add')", ["--filter", "size=1"], "size"),
    ],
)
def test_a_capture_without_cells_says_why(tmp_path, source, arguments, cause):
    assert_refused(kernelgauge("capture", script(tmp_path, source=source), *arguments, cwd=tmp_path), cause)


def test_record_keeps_all_that_it_is_given(tmp_path):
    source = """
import numpy as np
kg.record("decode", samples=np.array([4.0, 5, 9]), unit="ms", params={"shape": (np.int64(2), 3)}, provider="ours",
          timer="events", bytes_moved=np.int64(4096), flops=8)
kg.record("decode", np.float32(200), unit="tokens/s", better="higher", metric="speed")
"""
    timed, rate = capture(tmp_path, script(tmp_path, source=source), "--quick").results
    assert (str(timed.cell), timed.value, timed.samples) == ("decode(shape=(2, 3)) [ours]", 5, [4, 5, 9])
    assert (timed.metric, timed.timer, timed.bytes_moved, timed.flops) == ("latency", "events+quick", 4096, 8)
    assert (rate.value, rate.unit, rate.metric, rate.better) == (200, "tokens/s", "speed", "higher")


def test_secrets_stay_on_the_host_and_make_no_new_series(tmp_path):
    record = "import sys, kernelgauge as kg\nkg.record('b', 1.0, unit='us', params={'url': sys.argv[4]})\n"
    fail = "import os\nraise ValueError(os.environ['HF_TOKEN'], os.environ['TOKENIZERS_PARALLELISM'])\n"
    write(tmp_path, "bench.py", record), write(tmp_path, "fail.py", fail)
    arguments = "bench.py --hf-token {0}1 --url https://u:{0}2@x.invalid/ --num-tokens 16"
    variables = {"HF_TOKEN": "MADEUP3", "TOKENIZERS_PARALLELISM": "parallel"}
    captured = capture(tmp_path, arguments.format("MADEUP"), "fail.py", env=variables)

    assert "MADEUP" not in (tmp_path / "run.json").read_text()
    assert "MADEUP1" not in captured.stdout + captured.stderr
    measured, failed = captured.results
    assert measured.params == {"url": "https://u:REDACTED@x.invalid/"}
    assert "ValueError: ('REDACTED', 'parallel')" in failed.message
    assert captured.document.origin.sources["b"] == arguments.replace("{0}1", "{0}").replace("{0}2", "{0}").format(
        "REDACTED"
    )

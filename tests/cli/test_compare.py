import gzip
import json
import re
import subprocess
import sys

import pytest

from tests.dashboard.story import lanes_story
from tests.support.commands import assert_refused, kernelgauge
from tests.support.documents import H200, result, run, sha
from tests.support.git import ScratchRepository
from tests.support.histories import configure, history, measured, store_at_once
from tests.support.proposals import ending_in, proposed
from tests.support.servers import PROJECT

WITHOUT_SERVER_LIBRARIES = """
import sys
sys.modules.update(dict.fromkeys(["alembic", "fastapi", "sqlalchemy", "starlette", "torch", "uvicorn"]))
from kernelgauge_cli.main import main
main()
"""


@pytest.fixture
def files(tmp_path):
    for name, document in {"a": measured(0), "slow": measured(1, 1.5), "same": measured(1)}.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(document))
    (tmp_path / "other.json").write_text(json.dumps(run(1, [result(benchmark="[red]\x1b[2J")])))
    (tmp_path / "broken.json").write_text("{")
    return tmp_path


def on(server, *arguments, **options):
    return kernelgauge("compare", *arguments, "--server", server.url, "--project", PROJECT, **options)


def test_two_files_compare_with_no_server_and_none_of_its_libraries(files):
    command = [sys.executable, "-c", WITHOUT_SERVER_LIBRARIES, "compare", "a.json", "slow.json"]

    finished = subprocess.run(command, cwd=files, capture_output=True, text=True, check=False)

    lines = finished.stdout.splitlines()
    assert finished.returncode == 1, finished.stderr
    assert lines[0] == f"slow.json ({sha(1)[:8]}) against a.json ({sha(0)[:8]})"
    assert sum(bool(re.search(r"dim=4096 .* µs +\+(49|50|51)%", line)) for line in lines) == 2
    assert lines[-1] == "Regressed (2 regressed, 16 same)."


def test_exit_codes_tell_a_pass_from_no_answer(files):
    same, disjoint = (kernelgauge("compare", "a.json", name, cwd=files) for name in ("same.json", "other.json"))

    assert (same.returncode, same.stdout.splitlines()[-1]) == (0, "No regression (18 same).")
    assert (disjoint.returncode, disjoint.stdout.splitlines()[-1][:9]) == (2, "No answer")
    assert "[red]\\x1b[2J" in disjoint.stdout


@pytest.mark.parametrize(("status", "code"), [("incorrect", 0), ("error", 1)])
def test_a_wrong_result_by_stricter_checks_is_shown_and_does_not_count(files, status, code):
    (files / "new.json").write_text(json.dumps(measured(1, edit=ending_in(status), check_revision=2)))

    finished = kernelgauge("compare", "a.json", "new.json", cwd=files)

    assert (finished.returncode, "Failed (2)" in finished.stdout) == (code, True)


def test_a_cell_that_fails_on_both_sides_is_no_regression_but_still_a_failed_cell(files):
    (files / "crash.json").write_text(json.dumps(measured(0, edit=ending_in("error"))))

    finished = kernelgauge("compare", "crash.json", "crash.json", cwd=files)

    assert (finished.returncode, finished.stdout.splitlines()[-1]) == (1, "No regression (16 same, 2 failed).")


def test_files_may_hold_several_gpus_and_be_filtered(files):
    lines = "\n".join(json.dumps(document) for document in (measured(1, 1.5), measured(1, gpu=H200)))
    (files / "both.jsonl.gz").write_bytes(gzip.compress(lines.encode()))

    finished = kernelgauge("compare", "a.json", "both.jsonl.gz", "--gpu=h100", "--benchmark=rope", "--json", cwd=files)

    assert finished.returncode == 0
    assert [(item["benchmark"], item["verdict"]) for item in json.loads(finished.stdout)["items"]] == [
        ("rope", "same")
    ] * 6


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a.json absent.json", "Cannot read absent.json"),
        ("a.json broken.json", "broken.json is not a run document"),
        ("a.json main", "needs a second file"),
        ("a.json same.json --gpu A100", "'A100' does not name exactly one GPU"),
        ("a.json same.json --benchmark mm", "Neither file has a benchmark 'mm'"),
        ("v1 main", "No server is named"),
    ],
)
def test_bad_input_gets_one_sentence(files, arguments, cause):
    assert_refused(kernelgauge("compare", *arguments.split(), cwd=files), cause)


def test_a_server_answers_with_the_same_model(sqlite_server):
    store_at_once(sqlite_server, [*history(range(12), {8: 1.2}), proposed(100, 5, 1.5)])

    as_json, as_markdown = (
        on(sqlite_server, sha(5)[:7], "main", "--json"),
        on(sqlite_server, "topic", "--format=markdown"),
    )

    assert (as_json.returncode, as_markdown.returncode) == (1, 1)
    assert json.loads(as_json.stdout) | {"next": None} == sqlite_server.json("/compare", base=sha(5)[:7], head="main")
    assert as_markdown.stdout == sqlite_server.get("/compare", params={"head": "topic", "format": "markdown"}).text
    assert_refused(on(sqlite_server, "v9", "main"), "matches 'v9'")
    configure(sqlite_server, comparison_providers=["triton"])
    not_gating = on(sqlite_server, "topic")
    assert (not_gating.returncode, not_gating.stdout.count("does not gate")) == (0, 2)
    sqlite_server.token("reader")
    assert_refused(on(sqlite_server, "topic"), "set KERNELGAUGE_TOKEN")


def test_git_resolves_head_and_its_parents(sqlite_server, tmp_path):
    repository = ScratchRepository.create(tmp_path / "repository")
    base, head = repository.commit(), repository.commit()
    sqlite_server.store(measured(0, on={"sha": base}), measured(1, 0.5, on={"sha": head, "parents": [base]}))

    finished = on(sqlite_server, "HEAD~1", "HEAD", cwd=repository.path)

    assert (finished.returncode, finished.stdout.splitlines()[-1]) == (0, "Improved (2 improved, 16 same).")


def test_several_gpus_and_benchmarks_combine_alike_for_files_and_a_server(sqlite_server, tmp_path):
    for place, factor in enumerate((1, 1.5)):
        documents = [measured(place, factor), measured(place, gpu=H200)]
        sqlite_server.store(*documents)
        (tmp_path / f"{place}.jsonl").write_text("\n".join(map(json.dumps, documents)))
    everything = json.loads(on(sqlite_server, sha(0), sha(1), "--json").stdout)["items"]
    kept = sorted({item["benchmark"] for item in everything})[:2]
    flags = ("--gpu=H100", "--gpu=H200", "--gpu=h100", *(f"--benchmark={name}" for name in kept), "--json")
    expected = sorted((item["gpu"], item["benchmark"]) for item in everything if item["benchmark"] in kept)

    assert len(set(expected)) == 4 < len({(item["gpu"], item["benchmark"]) for item in everything})
    for finished in (
        on(sqlite_server, sha(0), sha(1), *flags),
        kernelgauge("compare", "0.jsonl", "1.jsonl", *flags, cwd=tmp_path),
    ):
        assert sorted((item["gpu"], item["benchmark"]) for item in json.loads(finished.stdout)["items"]) == expected


def test_several_benchmarks_keep_every_lane(sqlite_server):
    store_at_once(sqlite_server, lanes_story())

    finished = on(sqlite_server, sha(8), "--benchmark=silu_and_mul", "--benchmark=rope")

    assert (finished.returncode, finished.stdout.splitlines()[-1]) == (1, "Regressed (2 regressed, 22 same).")


def test_a_new_benchmark_alone_passes_against_the_merge_base_but_no_other(sqlite_server):
    store_at_once(sqlite_server, [*history(range(4)), proposed(100, 3) | {"results": [result(benchmark="new")]}])

    assert [on(sqlite_server, *base, "topic").returncode for base in ([], [sha(1)])] == [0, 2]

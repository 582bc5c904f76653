import pytest

from kernelgauge_runners.api.capture import capture_scripts
from kernelgauge_runners.api.check import check_commit
from kernelgauge_runners.api.run import plan_run
from kernelgauge_runners.context.changes import Candidate, find_unaffected
from kernelgauge_runners.context.run_context import Overrides, detect_context
from kernelgauge_runners.context.settings import load_settings
from tests.support.documents import result, run
from tests.support.git import ScratchRepository
from tests.support.servers import PROJECT

SETTINGS = """
scripts = ["bench_norm.py", "bench_rope.py --fast"]
ignored_paths = ["server"]
[paths]
bench_norm = ["src/norm.py", "csrc/**/*.cu"]
"bench_rope.py" = ["./src/rope/"]
"""
SCRIPT = "import kernelgauge as kg\nkg.record({0!r}, float(open({1!r}).read()), unit='us')\n"
FILES = {
    "kernelgauge.toml": SETTINGS,
    "bench_norm.py": SCRIPT.format("norm", "src/norm.py"),
    "bench_rope.py": SCRIPT.format("rope", "src/rope/a.py"),
    **dict.fromkeys(["src/norm.py", "src/rope/a.py", "src/shared.py", "csrc/norm.cu"], "100"),
}
NORM, ROPE = "bench_norm.py", "bench_rope.py --fast"


@pytest.fixture
def repository(tmp_path, monkeypatch):
    repository = ScratchRepository.create(tmp_path / PROJECT)
    repository.commit(files=FILES)
    monkeypatch.chdir(repository.path)
    return repository


def unaffected(names=(NORM, ROPE), environ=(), **place):
    context = detect_context(Overrides(**place), environ=dict(environ))
    return find_unaffected([Candidate(name, name) for name in names], context, load_settings(), print)


@pytest.mark.parametrize(
    ("changed", "left_out"),
    [
        ("src/norm.py", [ROPE]),
        ("csrc/norm.cu", [ROPE]),
        ("src/rope/new.py", [NORM]),
        ("bench_rope.py", [NORM]),
        ("README.md", [NORM, ROPE]),
        ("server/app.py", [NORM, ROPE]),
        ("src/shared.py", []),
        ("kernelgauge.toml", []),
    ],
)
def test_what_a_changed_file_affects(repository, changed, left_out):
    repository.git("switch", "--create", "topic")
    repository.commit(files={changed: FILES.get(changed, "") + "\n"})
    assert unaffected(pull_request=1) == left_out


def test_only_the_requests_own_changes_count_and_a_moved_file_counts_where_it_was(repository):
    repository.commit(files={"src/shared.py": "main moves on"})
    repository.git("switch", "--create", "topic", "HEAD~1")
    repository.git("mv", "src/norm.py", "norm.md")
    assert unaffected() == [ROPE]


def test_in_doubt_it_is_measured(repository, capsys):
    repository.commit(files={"README.md": ""})
    assert unaffected() == []  # the default branch's runs are baselines
    assert unaffected(pull_request=1, base="f" * 40) == []
    assert "lacks the pull request's base" in capsys.readouterr().out
    assert unaffected([NORM, "bench_new.py"], pull_request=1, base="HEAD~1") == [NORM]

    repository.commit(files={"kernelgauge.toml": SETTINGS.replace("src/norm.py", "src/nrom.py")})
    repository.commit(files={"README.md": "1"})
    assert unaffected(pull_request=1, base="HEAD~1") == [ROPE]


def test_a_suites_benchmarks_are_chosen_one_by_one(repository):
    paths = '[paths]\nrelu2 = ["src/norm.py"]\n"silu*" = ["src/rope"]'
    repository.commit(files={"kernelgauge.toml": paths})
    (repository.path / "src/norm.py").write_text("1")
    plan = plan_run(["relu2", "silu_and_mul"], quick=True, changed=True)
    assert ({one.cell.benchmark for one in plan.cells}, plan.unaffected) == ({"relu2"}, ["silu_and_mul"])


@pytest.mark.parametrize(("changes", "verdict"), [({"README.md": ""}, "pass"), ({"src/norm.py": "150"}, "fail")])
def test_the_gate_judges_what_was_measured(repository, sqlite_server, tmp_path, monkeypatch, changes, verdict):
    monkeypatch.setattr("kernelgauge_runners.api.capture.find_spec", lambda _: None)  # torch is slow to start
    access = {"server": sqlite_server.url}
    capture_scripts(changed=True, **access)
    repository.git("switch", "--create", "topic")
    repository.commit(files=changes)

    document = capture_scripts(
        changed=True, overrides=Overrides(pull_request=1), output=tmp_path / "run.json", **access
    )

    assert "rope" not in {one.benchmark for one in document.results}
    for results in ([], [tmp_path / "run.json"]):
        gate = check_commit(pull_request=1, results=results, **access).gate
        assert gate.verdict == verdict
        assert ROPE in gate.notes[-1]


@pytest.mark.parametrize("call", ['Benchmark(plot_name="speed")', "Benchmark(plot_name=name)", 'kg.record("speed", 1)'])
def test_reports_of_one_name_are_captured_together(repository, call):
    repository.commit(files={NORM: call, "bench_rope.py": call.replace('"', "'")})
    (repository.path / "src/norm.py").write_text("1")
    assert unaffected() == []


def test_affected_benchmarks_that_gave_nothing_do_not_pass(sqlite_server):
    sqlite_server.store(run(0, [result(benchmark=name) for name in ("norm", "rope")]))
    skipped = {"benchmark": "new", "status": "skipped"}

    def verdict(*runs):
        left_out = {"command": "run", "unaffected": ["rope"]}
        heads = [run(1, results, origin=left_out | more) for results, more in runs]
        return sqlite_server.post("/gate", json={"runs": heads}).json()["verdict"]

    nothing, unavailable = ([], {}), ([], {"sources": {"norm": "suite.py"}})
    assert verdict(nothing, nothing) == "pass"
    assert {verdict(unavailable), verdict(nothing, unavailable), verdict(([skipped], {}))} == {"no answer"}


def test_a_benchmark_without_an_available_provider_is_still_chosen(repository):
    suite = (
        "import kernelgauge as kg\n@kg.benchmark(providers={'p': kg.Provider(abs, requires=['no_such_module'])})\n"
        "def norm(): return kg.Case((1,))"
    )
    (repository.path / "suite.py").write_text(suite)
    plan = plan_run(["suite.py"])
    assert (plan.cells, list(plan.sources)) == ([], ["norm"])

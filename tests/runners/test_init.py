import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from kernelgauge.errors import UserError
from kernelgauge_runners.api.init import init_repository
from kernelgauge_runners.context.settings import load_settings
from tests.support.git import ScratchRepository
from tests.support.requirements import missing
from tests.support.servers import PROJECT

MAIN = "\nif __name__ == '__main__':\n    main()\n"
RECORDS = "import kernelgauge as kg\nkg.record('norm', 1.0, unit='us')\n"
SUITE = "from kernelgauge import benchmark as b\n@b(providers={})\ndef norm(): ...\n"
FILES = {
    "suite.py": SUITE,
    "src/lib/__init__.py": "",
    "src/lib/perf.py": f"from . import ops\n{SUITE}",
    "src/lib/tuner.py": f"import triton\ntriton.testing.do_bench(f){MAIN}",
    "benchmarks/it's a report.py": "import triton\n@triton.testing.perf_report([])\ndef f(): ...",
    "benchmarks/utils.py": "from triton.testing import do_bench\ndef timed(f): return do_bench(f)",
    "benchmarks/bench_helped.py": f"from utils import timed{MAIN}",
    "benchmarks/bench_model.py": f"from utils import timed\nparser.add_argument('--model', required=True){MAIN}",
    "benchmarks/bench_ranks.py": f"from utils import timed\ndist.init_process_group(){MAIN}",
    "benchmarks/bench_clock.py": f"import time, torch{MAIN}",
    "benchmarks/plot.py": f"import matplotlib{MAIN}",
    "benchmarks/bench_python2.py": "print 'do_bench'",
    "src/lib/utils/benchmark.py": "import torch.utils.benchmark as b\ndef forward(f): return b.Timer(f)",
    "benchmarks/bench_packaged.py": f"from lib.utils.benchmark import forward{MAIN}",
    "src/lib/bench_serving.py": f"from other.utils import benchmark{MAIN}",
    "examples/add.py": f"from helion._testing import run_example\nrun_example(f){MAIN}",
    "tests/test_add.py": "def test(): bench_kineto(f)\nif __name__ == '__main__': unittest.main()",
    "tests/test_speed.py": "def test_it(kernel_benchmark): ...",
    "third_party/other/bench.py": RECORDS,
}


@pytest.fixture
def repository(tmp_path, monkeypatch):
    repository = ScratchRepository.create(tmp_path / PROJECT)
    monkeypatch.chdir(repository.path)
    return repository


def test_it_finds_what_can_run_and_says_why_the_rest_cannot(repository):
    repository.commit(files=FILES)

    found, settings = init_repository().found, load_settings()

    assert settings.suites == ["lib.perf", "suite.py"]
    assert settings.scripts == [
        "benchmarks/bench_helped.py",
        "benchmarks/bench_packaged.py",
        "benchmarks/it's a report.py",
        "examples/add.py",
        "pytest tests/test_speed.py",
    ]
    assert {Path(name).stem: why.split(";")[0] for name, why in found.doubtful.items()} == {
        "bench_clock": "calls no timer that kernelgauge knows",
        "bench_model": "needs the argument '--model'",
        "bench_ranks": "needs several GPUs",
    }


@pytest.mark.parametrize(
    ("files", "build", "import_paths"),
    [
        ({"pyproject.toml": "[project]\nname = 'lib'"}, None, []),
        ({"setup.py": "import torch\nsetup(ext_modules=[])"}, "python setup.py build_ext --inplace", []),
        ({"setup.py": "setup(ext_modules=[])"}, "python -m pip install --quiet --no-deps --target .site .", [".site"]),
        (
            {"setup.py": "import torch\nsetup(ext_modules=[], cmdclass={'build_py': CopyHeaders})"},
            "python -m pip install --quiet --no-deps --no-build-isolation --target .site .",
            [".site"],
        ),
        (
            {"python/pyproject.toml": "[build-system]\nbuild-backend = 'mesonpy'"},
            "python -m pip install --quiet --no-deps --target .site ./python",
            [".site"],
        ),
    ],
)
def test_only_a_package_that_needs_a_build_gets_one(repository, files, build, import_paths):
    repository.commit(files={"bench.py": RECORDS, **files})
    init_repository(ci="none")
    assert (load_settings().build, load_settings().import_paths) == (build, import_paths)


@pytest.mark.parametrize(
    ("files", "arguments"),
    [
        ({"pyproject.toml": "[project.optional-dependencies]\ncu13 = []"}, "--editable ."),
        ({"pyproject.toml": "[project.optional-dependencies]\ndev = []\nbench = []"}, "--editable '.[bench]'"),
        ({"python/setup.py": "setup(extras_require={'dev': ['transformers']})"}, "--editable './python[dev]'"),
        ({"setup.py": "setup(cmdclass={'build_py': CopyHeaders})"}, "."),
    ],
)
def test_the_job_installs_what_the_scripts_need(repository, files, arguments):
    repository.commit(files={"bench.py": RECORDS, **files})
    assert f"pip install {arguments}\n" in init_repository().files[".github/workflows/kernelgauge.yml"]


def test_it_changes_no_file(repository):
    own = {"pyproject.toml": "[tool.kernelgauge]\nscripts = ['old.py']", ".github/workflows/kernelgauge.yml": "mine"}
    repository.commit(files={"bench.py": RECORDS, **own})

    setup = init_repository()

    assert (setup.files, repository.git("status", "--porcelain")) == ({}, "")
    assert "The settings do not list bench.py." in setup.advice


def test_it_writes_nothing_in_a_dry_run_or_without_benchmarks(repository):
    with pytest.raises(UserError, match="No suite or benchmark script"):
        init_repository()
    repository.commit(files={"bench.py": RECORDS})
    assert (
        "secret" not in init_repository(dry_run=True, server="https://me:secret@example.com").files["kernelgauge.toml"]
    )
    assert repository.git("status", "--porcelain") == ""


@pytest.mark.parametrize("place", [".gitlab-ci.yml", ".buildkite/pipeline.yml"])
def test_the_pipeline_is_for_the_ci_system_in_use(repository, place):
    repository.commit(files={"bench.py": RECORDS, place: "{}"})
    _, (name, text) = init_repository().files.items()
    assert name == f"{place.partition('/')[0].removesuffix('-ci.yml')}/kernelgauge.yml"
    assert "kernelgauge_cli capture --changed" in str(yaml.safe_load(text))


def test_the_workflow_passes_actionlint(repository):
    repository.commit(files={"bench.py": RECORDS, "suite.py": SUITE, "setup.py": "import torch; ext_modules"})
    init_repository(server="https://kernelgauge.example.com")
    finished = subprocess.run([shutil.which("actionlint") or missing("actionlint")], capture_output=True, text=True)
    assert (finished.returncode, finished.stdout) == (0, "")


@pytest.mark.end_to_end
def test_the_workflows_steps_give_a_verdict_with_a_token_and_without(repository, sqlite_server, tmp_path):
    repository.commit(files={"bench.py": RECORDS})
    workflow = init_repository().files[".github/workflows/kernelgauge.yml"]
    scripts = [step["run"] for step in yaml.safe_load(workflow)["jobs"]["kernels"]["steps"][1:]]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    job = {**os.environ, "PATH": path, "KERNELGAUGE_SERVER": sqlite_server.url, "RUNNER_TEMP": str(tmp_path)}

    def run_job(token):
        options = {"env": {**job, "KERNELGAUGE_TOKEN": token}, "capture_output": True, "text": True, "check": True}
        return [subprocess.run(["bash", "-ec", script], **options).stdout for script in scripts][-1]

    assert "first known commit" in run_job("unchecked")
    repository.commit(files={"README.md": ""})
    assert "Passed" in run_job("")
    assert len(sqlite_server.get("/runs").json()["items"]) == 1

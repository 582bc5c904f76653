import compileall
import gc
import os
import subprocess
import sys
import uuid

import pytest
from hypothesis import settings

sys.dont_write_bytecode = False  # or each worker of each run would rewrite the asserts of every test again
pytest.register_assert_rewrite("tests.support")
pytest_plugins = ["tests.support.fixtures"]

from tests.support.forking import SCRIPT_KIND, ForkingPopen, forks  # noqa: E402
from tests.support.network import load_certificates_once, refuse_other_machines  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# Variables that would make a test believe that it runs in a CI job or should talk to a real server.
_OUTSIDE_PREFIXES = ("BUILDKITE", "CI_", "GITHUB_", "GITLAB_", "JOB_COMPLETION_", "KERNELGAUGE_", "SLURM_")
_FIXTURES_THAT_MARK = {"browser", "postgres"}
_LONG = {"browser", "end_to_end", "slurm"}


def pytest_configure(config):
    for name in list(os.environ):
        if name.startswith(_OUTSIDE_PREFIXES):
            del os.environ[name]
    subprocess.Popen, forks.variables = ForkingPopen, dict(os.environ)
    load_certificates_once()
    gc.set_threshold(50_000, 50, 50)
    if hasattr(config, "workerinput"):
        forks.folder = config.workerinput["forks"]
        return
    # Under PYTHONDONTWRITEBYTECODE, each of hundreds of children would compile the packages again.
    for package in config.rootpath.glob("[!.]*/kernelgauge*/__init__.py"):
        compileall.compile_dir(package.parent, quiet=2)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    node.workerinput["forks"] = forks.start()


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    return os.cpu_count() + 1  # many tests wait for a child or a timeout


def pytest_itemcollected(item):
    for name in _FIXTURES_THAT_MARK.intersection(item.fixturenames):
        item.add_marker(name)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Each worker gets an equal stretch of the list. Begin each with long tests, so that none is left for the end."""
    count = getattr(config, "workerinput", {}).get("workercount", 0)
    long = [item for item in items if count and _LONG.intersection(mark.name for mark in item.iter_markers())]
    files = list(dict.fromkeys(item.path for item in long))
    total, items[:] = len(items), [item for item in items if item not in long]
    for worker in range(count):
        start = worker * (total // count + 1)
        items[start:start] = [item for item in long if item.path in files[worker::count]]


def pytest_collection_finish():
    sys.dont_write_bytecode = bool(sys.flags.dont_write_bytecode)
    gc.freeze()  # or each full collection would walk through all of torch


def pytest_runtest_setup(item):
    needs_gpu = item.get_closest_marker("gpu")
    forks.enabled = not needs_gpu  # what is timed on a GPU starts as it does for a user
    if needs_gpu and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def refused_hosts():
    return refuse_other_machines()


@pytest.fixture(autouse=True)
def no_other_machine(refused_hosts):
    refused_hosts.clear()
    yield
    assert not refused_hosts, "the test tried to reach another machine"


@pytest.fixture(autouse=True)
def script_kind(request, monkeypatch):
    """The tests of capture are about how a script's interpreter starts, so theirs is a new one."""
    if request.node.get_closest_marker("with_triton"):
        monkeypatch.setenv(SCRIPT_KIND, "triton")
    elif request.path.parent.name == "capture" or request.path.name == "test_capture.py":
        monkeypatch.setenv(SCRIPT_KIND, "")


@pytest.fixture(autouse=True)
def private_state_folder(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state" / uuid.uuid4().hex))

import os

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.support")
pytest_plugins = ["tests.support.fixtures"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# Variables that would make a test believe that it runs in a CI job or should talk to a real server.
_OUTSIDE_PREFIXES = ("BUILDKITE", "CI_", "GITHUB_", "GITLAB_", "JOB_COMPLETION_", "KERNELGAUGE_", "SLURM_")


def pytest_configure():
    for name in list(os.environ):
        if name.startswith(_OUTSIDE_PREFIXES):
            del os.environ[name]


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def refused_hosts():
    from tests.support.network import refuse_other_machines

    return refuse_other_machines()


@pytest.fixture(autouse=True)
def no_other_machine(refused_hosts):
    refused_hosts.clear()
    yield
    assert not refused_hosts, "the test tried to reach another machine"


@pytest.fixture(autouse=True)
def private_state_folder(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))

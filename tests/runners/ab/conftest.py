import pytest

from kernelgauge_runners.ab.builds import Recipe
from kernelgauge_runners.ab.checkouts import CheckoutCache
from kernelgauge_runners.context.git import Repository
from tests.support.git import ScratchRepository


@pytest.fixture
def project(tmp_path):
    return ScratchRepository.create(tmp_path / "my project")


@pytest.fixture
def notes():
    return []


@pytest.fixture
def checkouts(project, notes, tmp_path):
    def make(*recipe, root=project.path, **named):
        return CheckoutCache(Repository(root), Recipe(*recipe, **named), notes.append, cache=tmp_path / "cache")

    return make

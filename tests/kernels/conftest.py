import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("triton")

from tests.kernels.backends import Gpu, Interpreter  # noqa: E402


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def interpreter():
    backend = Interpreter()
    with backend.process:
        yield backend


@pytest.fixture
def gpu():
    yield Gpu()
    torch.cuda.empty_cache()


@pytest.fixture(params=["interpreter", pytest.param("gpu", marks=pytest.mark.gpu)])
def backend(request):
    return request.getfixturevalue(request.param)

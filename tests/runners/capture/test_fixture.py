import os
import subprocess
import sys

from tests.support.capturing import capture, write

PYTEST = (sys.executable, "-m", "pytest", "-q", "-p", "no:hypothesispytest", "-p", "no:schemathesis")  # slow to load

TESTS = """
import pytest, torch

@pytest.mark.parametrize("provider", ["right", "wrong"])
@pytest.mark.parametrize("dtype", [torch.float32])
def test_add(kernel_benchmark, provider, dtype):
    x = torch.zeros(64, dtype=dtype)
    kernel_benchmark.bytes_moved = 2 * x.nbytes
    assert kernel_benchmark(torch.Tensor.add_, x, other=1 if provider == "right" else 2) is x
    assert x.sum() == 64

class TestMore:
    def test_providers(self, kernel_benchmark):
        for kernel_benchmark.provider in ("abs", "neg", "filtered"):
            assert kernel_benchmark(torch.neg, torch.ones(1)) == -1
        kernel_benchmark.provider = "abs"
        with pytest.raises(Exception, match="set kernel_benchmark.provider"):
            kernel_benchmark(torch.neg, torch.ones(1))

def test_breaks_first(kernel_benchmark):
    raise RuntimeError("no kernel image")

def test_skips(kernel_benchmark):
    pytest.skip("needs Hopper")
"""


def test_captured_tests_are_cells_and_a_failed_test_has_no_time(tmp_path):
    captured = capture(tmp_path, "--filter", "provider!=filtered", "--", *PYTEST, write(tmp_path, "test_it.py", TESTS))
    assert captured.returncode == 1
    assert {str(result.cell): (result.status, result.timer) for result in captured.results} == {
        "test_it.test_add(dtype=torch.float32) [right]": ("ok", "cpu-wall"),
        "test_it.test_add(dtype=torch.float32) [wrong]": ("incorrect", ""),
        "test_it.TestMore.test_providers [abs]": ("ok", "cpu-wall"),
        "test_it.TestMore.test_providers [neg]": ("ok", "cpu-wall"),
        "test_it.test_breaks_first": ("error", ""),
        "test_it.test_skips": ("skipped", ""),
    }
    assert (captured.results[0].bytes_moved, len(captured.results[0].samples) >= 6) == (512, True)
    assert captured.results[0].timer_revision == 2
    sources = captured.document.origin.sources
    assert "pytest" in sources["test_it.test_add"]
    assert "test_it.test_breaks_first" not in sources  # or it would pass for a crash of the whole command


def test_plain_pytest_shows_the_times_of_its_workers(tmp_path):
    command = [*PYTEST, "-n", "1", "-k", "test_add", write(tmp_path, "test_it.py", TESTS)]
    summary = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout.partition(
        "= kernel_benchmark ="
    )
    assert summary[2].splitlines()[1].endswith("s  cpu-wall  test_it.test_add(dtype=torch.float32) [right]")
    assert "cpu-wall" not in summary[2].splitlines()[2]


def test_the_plugin_loads_nothing_until_it_is_used(tmp_path):
    source = """
        import sys

        def test_modules(pytestconfig):
            assert pytestconfig.pluginmanager.has_plugin("kernelgauge")
            assert not {"torch", "triton", "pydantic", "numpy", "kernelgauge"} & set(sys.modules)
    """
    command = [*PYTEST, "-p", "kernelgauge", write(tmp_path, "test_it.py", source)]
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    finished = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (finished.returncode, "kernel_benchmark" in finished.stdout) == (0, False), finished.stdout

import pytest

from tests.support.commands import kernelgauge


def test_a_host_without_a_gpu_is_not_fit_but_still_gets_its_noise_floor(tmp_path):
    (tmp_path / "kernelgauge.toml").write_text('packages = ["numpy", "[bold]absent"]\ntimers = ["graph-warm"]\n')
    finished = kernelgauge("doctor", cwd=tmp_path, env={"CUDA_VISIBLE_DEVICES": ""})
    assert finished.returncode == 1, finished.stderr
    assert "torch finds no GPU" in finished.stdout
    assert "[bold]absent not found" in finished.stdout
    assert finished.stdout.count("between 6 processes") == 3
    assert finished.stdout.endswith("This host is not fit to measure on.\n")


@pytest.mark.gpu
def test_a_gpu_is_described_and_the_exit_code_follows_the_findings(tmp_path):
    finished = kernelgauge("doctor", cwd=tmp_path)
    print(finished.stdout)
    for expected in ("copies at", "driver", "Other processes", "Throttling", "MHz"):
        assert expected in finished.stdout, finished.stderr
    assert finished.stdout.count("between 6 processes") == 4
    assert finished.returncode == ("problem" in finished.stdout)

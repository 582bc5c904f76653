import pytest

from tests.runners.measuring.running import Run, cells_of
from tests.support.requirements import ROOT

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def run():
    return Run(cells_of("training_suite.py", "doubling", "held"), device="cuda", timers=("graph-cold", "graph-warm"))


def launches(result):
    return sum(kernel.launches for kernel in result.fingerprint.kernels)


def test_a_backward_pass_is_checked_and_timed_with_or_without_its_forward(run):
    def timed(provider, timer):
        return [result for result in run.all("doubling", provider) if result.timer == timer]

    assert [result.message for result in run.all("doubling", "in place") if result.message] == []
    backward, both = timed("in place", "graph-cold")
    assert launches(both) == launches(backward) + 1
    assert backward.value < both.value
    assert len(timed("compiled", "graph-cold")) == len(timed("synchronises", "cupti-cold")) == 2
    assert ["args[0].grad differs" in result.message for result in run.all("doubling", "wrong")] == [True, True]


def test_tensors_outside_the_arguments_are_cold_or_named(run):
    found = {provider: run.first("held", provider) for provider in ("lazy", "closure", "module", "too large")}
    assert {(result.timer, result.timer_revision) for result in found.values()} == {("graph-cold", 2)}, [
        one.message for one in found.values()
    ]
    assert found.pop("too large").message.startswith("Not cold: all calls share held,")
    assert [result.message for result in found.values()] == [None] * 3
    assert launches(found["lazy"]) == 1


def test_compiled_modules_optimizers_generators_and_activations_as_arguments():
    results = Run(cells_of("training_suite.py", "trained", "activations"), device="cuda").measurement.results
    assert {result.status for result in results} == {"ok"}, [result.message for result in results]
    plain, compiled, _, activations = (result for result in results if result.metric == "latency")
    assert {plain.timer, compiled.timer, activations.timer} == {"graph-cold"}
    is_fused = [any("triton" in kernel.name for kernel in one.fingerprint.kernels) for one in (plain, compiled)]
    assert is_fused == [False, True]


def test_sustained_load_has_a_time_an_energy_and_a_clock():
    run = Run(
        cells_of("training_suite.py", "product", "long_and_small"), device="cuda", timers=("sustained", "graph-cold")
    )
    cells = [
        ("product", "graph", "graph-cold"),
        ("product", "synchronises", "cupti-cold"),
        ("long_and_small", "torch", "graph-cold"),
    ]
    for benchmark, provider, timer in cells:
        series = {(result.timer, result.metric): result for result in run.all(benchmark, provider)}
        rested, sustained, energy = (
            series[timer, "latency"],
            series["sustained", "latency"],
            series["sustained", "energy"],
        )
        print(benchmark, provider, *((one.value, one.sm_clock_mhz, one.samples) for one in (rested, sustained, energy)))
        assert 20 < energy.value / sustained.value * 1e6 < 1500  # watts
        assert 200 < sustained.sm_clock_mhz <= 1.02 * rested.sm_clock_mhz
        assert not any(result.tainted for result in series.values())


def test_sustained_load_leaves_out_restoring_and_the_forward_pass():
    cells = [planned for planned in cells_of("training_suite.py", "doubling") if planned.cell.provider == "in place"]
    results = Run(cells, device="cuda", timers=("graph-cold", "sustained")).measurement.results
    rested, sustained = (
        [result.value for result in results if (result.timer, result.metric) == (timer, "latency")]
        for timer in ("graph-cold", "sustained")
    )
    print(rested, sustained)
    assert len(sustained) == 2
    assert sustained == pytest.approx(rested, rel=0.25)


def test_the_examples_are_correct_and_an_autotuners_choice_is_in_the_fingerprint():
    files = sorted((ROOT / "examples/model_kernels").glob("*.py"))
    run = Run([cell for file in files for cell in cells_of(file)], device="cuda")
    assert {(result.status, result.message) for result in run.measurement.results} == {("ok", None)}
    (kernel,) = run.first("gemm", "triton").fingerprint.kernels
    assert kernel.config.startswith("ROWS=64, COLUMNS=64, num_warps=4")

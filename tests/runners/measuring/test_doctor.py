import pytest

from kernelgauge.document.schema import Fingerprint, GpuState, KernelLaunch, Result
from kernelgauge_runners.measuring.doctor import judge_fingerprints, judge_results, judge_state


def verdicts(findings):
    return {finding.topic: finding.verdict for finding in findings}


def timings(*values, **fields):
    return [Result(benchmark="copy", unit="us", value=value, **fields) for value in values]


def test_a_silent_nvml_is_unknown_and_not_clean():
    assert set(verdicts(judge_state(GpuState())).values()) == {"unknown"}


@pytest.mark.parametrize(
    ("others", "reasons", "problems"),
    [
        (0, [], set()),
        (0, ["software_power_cap", "application_clocks"], set()),
        (0, ["hardware_slowdown"], {"Throttling"}),
        (2, [], {"Other processes"}),
    ],
)
def test_neighbours_and_slowdowns_are_problems(others, reasons, problems):
    found = verdicts(judge_state(GpuState(other_processes=others, throttle_reasons=reasons, sm_clock_mhz=1980.0)))
    assert {topic for topic, verdict in found.items() if verdict != "ok"} == problems


def test_the_noise_floor_is_the_spread_between_processes():
    (steady,) = judge_results(timings(99.5, 100.0, 100.5))
    assert (steady.verdict, steady.detail) == ("ok", "0.50% between 3 processes, for a copy that takes 100 µs")
    assert verdicts(judge_results(timings(98.0, 100.0, 102.0))) == {"Noise floor": "problem"}


def test_taints_and_failures_are_problems():
    results = [*timings(1.0, tainted="a neighbour"), Result(benchmark="copy", status="error", message="no kernel")]
    assert [(one.verdict, one.detail) for one in judge_results(results)] == [
        ("problem", "a neighbour"),
        ("problem", "no kernel"),
    ]


def test_a_host_that_takes_no_fingerprints_says_so():
    assert judge_fingerprints(timings(1.0)).verdict == "unknown"
    assert judge_fingerprints(timings(1.0, fingerprint=Fingerprint(kernels=[KernelLaunch(name="k")]))).verdict == "ok"

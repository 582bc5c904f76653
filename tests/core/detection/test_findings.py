"""Which of a benchmark's steps make one alert."""

import pytest

from kernelgauge.detection.alerts import AlertCell, Finding
from kernelgauge.detection.findings import one_for_each_commit
from kernelgauge.detection.lanes import Environment, Run, Timeline

STABLE, NIGHTLY = (Environment.of({"triton": version}, (), {}) for version in ("3.6.0", "3.7.0"))
RUNS = [Run(100 * lane + n, n, n + lane / 2, None, one) for n in range(9) for lane, one in enumerate((STABLE, NIGHTLY))]


def step(lane, base, commit, cause, series_id=1):
    cell = AlertCell(series_id, 100 * lane + base, 100 * lane + commit, series_id=series_id, before=10, after=11)
    cell = cell._replace(lane=f"lane {lane}")
    return Finding("norm", commit, base, True, cause, [cell])


@pytest.mark.parametrize(
    ("nightly", "alerts"),
    [
        (step(1, 3, 6, "environment"), [(5, "code", 2)]),
        (step(0, 3, 6, "code"), [(5, "code", 1), (6, "code", 1)]),
        (step(1, 5, 8, "environment"), [(5, "code", 1), (8, "environment", 1)]),
        (step(1, 3, 6, "environment", series_id=2), [(5, "code", 1), (6, "environment", 1)]),
    ],
)
def test_a_sparse_lane_joins_the_step_of_the_same_series_within_its_range(nightly, alerts):
    found = one_for_each_commit(Timeline(RUNS, range(9)), [step(0, 4, 5, "code"), nightly])
    assert [(one.commit, one.cause, len(one.cells)) for one in found] == alerts

"""Real files from other projects, against the counts and values in their expected.json. They lie beside a checkout."""

import json
import re
from pathlib import Path

import pytest

from kernelgauge.document.cells import format_scalar
from kernelgauge.document.units import TIME, parse_unit
from tests.core.importers.reading import Imported

FORMATS = Path(__file__).resolve().parents[4] / "shared" / "formats"
EXPECTED = json.loads((FORMATS / "expected.json").read_text()) if (FORMATS / "expected.json").exists() else []

pytestmark = pytest.mark.skipif(not EXPECTED, reason="the public sample files are not in ../shared")

_ASKED_FOR = {"pytest_benchmark": ("mean",), "google_benchmark/v1_10_non_finite_counters.json": ("hits",)}


def read(expected):
    name = expected["file"]
    hints = {"values": _ASKED_FOR.get(name) or _ASKED_FOR.get(expected["format"], ())}
    if expected.get("unit_in_file") is False:
        hints["unit"] = expected["unit"]
    if expected["format"] in ("gha_custom", "bmf") or hints["values"]:
        hints["better"] = "higher" if "bigger" in name else "lower"
    imported = Imported((FORMATS / name).read_bytes(), name, **hints)
    return [(run, r) for run, results in zip(imported.runs, imported.results_of_runs, strict=True) for r in results]


@pytest.mark.parametrize("expected", EXPECTED, ids=lambda expected: expected["file"])
def test_counts(expected):
    found = read(expected)
    series = {(run.gpu, r.cell, r.metric) for run, r in found if r.status == "ok"}
    metrics = [metric for _, _, metric in series]
    has_main_metric = expected["format"] in ("nvbench", "google_benchmark", "pytest_benchmark", "liger")
    counted = {
        "series": metrics.count("latency") if has_main_metric else len(series),
        "time_series": metrics.count("latency"),
        "memory_series": metrics.count("memory"),
        "skipped": sum(r.status == "skipped" for _, r in found),
        "devices": list(dict.fromkeys(run.gpu for run, _ in found)),
        "points": len(found),
        "commits": len({run.commit.sha for run, _ in found if run.commit}),
        "x_columns": list(found[0][1].params),
    }
    assert {key: counted[key] for key in counted if key in expected} == {
        k: expected[k] for k in counted if k in expected
    }
    if "unit" in expected:
        assert {(r.unit, r.better) for _, r in found} == {
            (expected["unit"], "lower" if expected["unit"] == "ms" else "higher")
        }
        assert all(type(value) is int for _, r in found for value in r.params.values())


@pytest.mark.parametrize("expected", EXPECTED, ids=lambda expected: expected["file"])
def test_spot_values(expected):
    found = read(expected)
    for spot in expected["spot"]:
        if spot["what"] == "errored rows":
            assert sum(r.status == "error" for _, r in found) == spot["value"]
        else:
            described = [r for run, r in found if is_described(spot["what"], run, r)]
            assert any(has_value(r, spot) for r in described), spot["what"]


def is_described(what, run, result):
    """Whether a spot's sentence mentions the result's provider, GPU, commit, numeric parameters and name."""
    numbers = [format_scalar(value) for value in result.params.values() if type(value) is int and value != 100_000]
    names = [result.provider, run.gpu or "", run.commit.sha if run.commit and "at commit" in what else ""]
    if " at " not in what or " / " in what or ": " in what:  # a CSV's spots leave out the file's name
        names.append(result.benchmark)
    return all(name in what for name in names) and set(numbers) <= set(re.findall(r"-?\d+", what))


def has_value(result, spot):
    if result.status != "ok":
        return False
    if "cold samples" in spot["what"]:
        return result.metric == "latency" and f"mean of {spot['value']} samples" in result.message
    unit = parse_unit(result.unit)
    if "seconds" in spot:
        return unit.dimension is TIME and result.value * unit.scale == pytest.approx(spot["seconds"] * 1e6, rel=1e-12)
    return result.value == spot["value"] and spot["unit"] in (result.unit, "unspecified")

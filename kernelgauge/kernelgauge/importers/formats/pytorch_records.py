"""The records of PyTorch's benchmark database, version 3, as PyTorch, vLLM, torchao, tritonbench and Helion write them.

A record holds one metric of one model. The model is the benchmark and its backend the provider. `extra_info` may hold
anything, so only the fields that are named like inputs become params.
"""

from __future__ import annotations

import math
import re
import statistics
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pydantic import AliasPath, BaseModel, Field

from kernelgauge.document.cells import Cell, Params
from kernelgauge.document.schema import Status
from kernelgauge.document.units import TIME, Better, parse_unit
from kernelgauge.errors import UserError
from kernelgauge.importers.columns import taint_zero
from kernelgauge.importers.formats import tritonbench
from kernelgauge.importers.labels import is_rate, read_label, split_header, tidy_unit
from kernelgauge.importers.numbers import as_param, parse_pairs, typed_param
from kernelgauge.importers.reading import Entry, Epoch, Figure, FoundRun, Reading, list_some, validate
from kernelgauge.importers.results import without_spare_speedups
from kernelgauge.importers.roles import is_unlike, names_input, names_spread, names_time
from kernelgauge.importers.verdicts import names_verdict, read_verdict

NAME = "PyTorch's benchmark records"

_SETTINGS = {
    *("backend", "use_compile", "compile", "tensor_parallel_size", "request_rate", "max_concurrency", "num_prompts"),
    *("dataset_name", "random_input_len", "random_output_len", "sparsity"),
}
# The units that these writers leave unsaid.
_OF_TORCHINDUCTOR = {"abs_latency": "ms", "compilation_latency": "s", "eager_peak_mem": "GB", "dynamo_peak_mem": "GB"}
_OF_VLLM = {"latency": "s", "avg_latency": "s", "request_throughput": "requests/s", "output_throughput": "tokens/s"}
_OF_HELION = re.compile(r"(?P<provider>.+?)_(?P<metric>speedup|accuracy|latency_ms|compile_time_s)")
_DEVICE_TYPE = re.compile(r"|unknown|(?:cuda|rocm|xpu|mps|gpu)(?::\d+)?", re.IGNORECASE)


class _Part(BaseModel):
    name: str | None = None
    extra_info: dict[str, Any] | None = None


class _Benchmark(_Part):
    mode: str | None = None
    dtype: str | None = None


class _Model(_Part):
    type: str | None = None
    backend: str | None = None


class _Metric(BaseModel):
    name: str
    unit: str | None = None
    benchmark_values: list[Figure] = []
    as_written: list[Any] = Field(default=[], validation_alias=AliasPath("benchmark_values"))
    extra_info: dict[str, Any] | None = None


class _Input(BaseModel):
    dtype: str | None = None
    extra_info: dict[str, Any] | None = None


class _Runner(BaseModel):
    gpu_info: str | None = None


class _Record(BaseModel):
    benchmark: _Benchmark = _Benchmark()
    model: _Model = _Model()
    metric: _Metric
    inputs: dict[str, _Input] | None = None
    shape: list[Any] | None = None  # Helion's: one for each value
    runners: list[_Runner] | None = None
    head_sha: str | None = None
    head_branch: str | None = None
    timestamp: Epoch | None = None

    def info(self) -> dict[str, Any]:
        """All its `extra_info`, with the command line's arguments that vLLM puts there."""
        info = {**(self.model.extra_info or {}), **(self.metric.extra_info or {}), **(self.benchmark.extra_info or {})}
        return {**info["args"], **info} if isinstance(info.get("args"), dict) else info


def recognises(record: dict[str, Any]) -> bool:
    return (
        isinstance(record.get("metric"), dict)
        and "name" in record["metric"]
        and bool({"benchmark", "model"} & {*record})
    )


def read(values: list[Any], reading: Reading) -> None:
    """One run for each commit and GPU."""
    reading.used_hints |= {"axes", "values"}
    records = validate(list[_Record], values, reading)
    names = list(dict.fromkeys(record.metric.name for record in records))
    if unknown := [name for name in reading.hints.values if name not in (*names, "speedup")]:
        raise UserError(f"--values names {unknown[0]!r}, but the metrics are {list_some(names, most=20)}.")
    runs: dict[int, FoundRun] = {}
    for number, record in enumerate(records, 1):
        run = _run(record, reading)
        run.entries += _entries(record, f"record {number}", reading, is_only_metric=len(names) == 1)
        runs[id(run)] = run
    for run in runs.values():
        run.entries = without_spare_speedups(_tell_errors_from_wrong_results(run.entries), reading)


def _run(record: _Record, reading: Reading) -> FoundRun:
    info = record.info()
    named = [info.get("arch"), info.get("device"), *(runner.gpu_info for runner in record.runners or [])]
    gpu = next((name for name in named if isinstance(name, str) and not _DEVICE_TYPE.fullmatch(name)), None)
    run = reading.run(gpu, record.head_sha)
    if run.commit and record.head_branch:
        run.commit.branch = record.head_branch.removeprefix("refs/heads/")
    run.note_epoch(record.timestamp)
    return run


def _entries(record: _Record, place: str, reading: Reading, *, is_only_metric: bool) -> Iterator[Entry]:
    name, figures = record.metric.name, record.metric.benchmark_values
    benchmark = record.model.name or record.benchmark.name or reading.default_benchmark()
    cell = Entry(f"{name!r} in {place}", benchmark, _params(record, reading), record.model.backend or "")
    cases = [(cell, figures)]
    if record.shape is not None and (match := _OF_HELION.fullmatch(name)):
        cell.provider, name = match["provider"], match["metric"]
    if record.shape:
        if len(record.shape) != len(figures):
            raise UserError(f"{cell.place} has {len(figures)} values for {len(record.shape)} shapes.")
        shapes = list(map(typed_param, record.shape))
        cases = [(replace(cell, params={**cell.params, "shape": s}), [f]) for s, f in zip(shapes, figures, strict=True)]
    if (name.casefold() == "accuracy" or names_verdict(name)) and name not in reading.hints.values:
        yield from _failures(record, name, cases)
        return
    if (measure := _measure(record, name, reading, is_only_metric=is_only_metric)) is None:
        reading.note(f"Left out the metric {record.metric.name!r}, unless --values names it.")
        return
    for case, found in cases:
        samples = [figure for figure in found if figure is not None and math.isfinite(figure)]
        entry = replace(case, metric=measure[0], unit=measure[1], better=measure[2])
        if any(samples) or (samples and record.shape is None and name != "speedup"):  # Helion writes 0 for a failure
            entry.value, entry.samples = statistics.median(samples), samples if len(samples) > 1 else None
        yield taint_zero(entry, reading)


def _failures(record: _Record, name: str, cases: list[tuple[Entry, list[float | None]]]) -> Iterator[Entry]:
    said = record.info().get("benchmark_values")  # PyTorch's own writer keeps words out of the values
    said = record.metric.as_written or (said if isinstance(said, list) else [])
    topic = "success" if name == "pass" else name  # tritonbench's says whether the operator ran
    for case, figures in cases:
        for verdict in map(str, figures if record.shape else said):
            if (status := _read_verdict(topic, verdict)) != "ok":
                yield replace(case, status=status, message=f"{name}: {verdict}")


def _read_verdict(topic: str, verdict: str) -> Status:
    """TorchInductor's words begin with pass or fail, and those about its baseline say nothing of the compiler."""
    if verdict.startswith("pass") or verdict == "None":
        return "ok"
    return "skipped" if verdict.startswith("eager_") else read_verdict(topic, verdict) or "ok"


def _tell_errors_from_wrong_results(entries: list[Entry]) -> list[Entry]:
    """Helion gives an accuracy of 0 also to a kernel that did not run, whose figures are then all 0."""
    ran: dict[Cell, bool] = {}
    cells = [Cell(entry.benchmark, entry.params, entry.provider) for entry in entries]
    for cell, entry in zip(cells, entries, strict=True):
        if entry.status == "ok" and entry.metric != "compile_time":
            ran[cell] = ran.get(cell, False) or bool(entry.value)
    return [
        replace(entry, status="error", message="it did not run")
        if entry.status == "incorrect" and not ran.get(cell, True)
        else entry
        for cell, entry in zip(cells, entries, strict=True)
    ]


def _measure(
    record: _Record, name: str, reading: Reading, *, is_only_metric: bool
) -> tuple[str | None, str | None, Better | None] | None:
    """A metric's name, unit and direction, or None if it is to be left out."""
    if name == "speedup":
        return name, "x", "higher"
    bare, label = split_header(name)
    stated = record.metric.unit or (record.metric.extra_info or {}).get("unit")
    in_name = None if is_unlike(bare, label.unit or "") else label.unit or read_label(name).unit  # not the s of mem/s
    unit = (tidy_unit(stated) if isinstance(stated, str) else None) or in_name or _unsaid_units(record).get(name)
    dimension = parse_unit(unit or "").dimension
    better: Better | None = "higher" if dimension is None and is_rate(unit or "") else None
    given = parse_unit(tidy_unit(reading.hints.unit or ""))
    needs_unit = not unit and (is_only_metric or (names_time(name) and (not given.stored or given.dimension is TIME)))
    needs_unit = needs_unit and not is_unlike(name, reading.hints.unit or "")
    is_plain = (dimension or better or needs_unit) and not names_spread(name) and not name.endswith("-avg")
    return (bare or None, unit, better) if is_plain or record.metric.name in reading.hints.values else None


def _unsaid_units(record: _Record) -> dict[str, str]:
    if (record.model.type or "").startswith("tritonbench"):
        return tritonbench.UNITS
    return {"TorchInductor": _OF_TORCHINDUCTOR, "vLLM benchmark": _OF_VLLM}.get(record.benchmark.name or "", {})


def _params(record: _Record, reading: Reading) -> Params:
    stated = {"mode": record.benchmark.mode, "dtype": record.benchmark.dtype}
    info = record.info() | {name: value for name, value in stated.items() if value}
    if isinstance(config := info.get("input_config"), str) and (pairs := parse_pairs(config)):
        info |= {**pairs, "input_config": None}
    else:
        pairs = {}
    for name, given in (record.inputs or {}).items():
        pairs |= {f"{name}.{key}": as_param(v) for key, v in {"dtype": given.dtype, **(given.extra_info or {})}.items()}
    info |= pairs
    names = reading.hints.axes
    if names is None:
        names = tuple(name for name in info if name in pairs or name in _SETTINGS or _is_input(name))
    found = {name: info.get(name) for name in names if not isinstance(info.get(name), dict)}
    return {name: typed_param(value) for name, value in found.items() if value not in (None, "", "unknown")}


def _is_input(name: str) -> bool:
    """`output` and `model` are paths on the command line."""
    return name == "input_config" or (names_input(name) and name not in ("output", "input", "model", "rank"))

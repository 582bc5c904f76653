"""tritonbench's results: a row for each input, and a column `provider-metric` for each figure. Here is also its JSON.

The input's parts are the params. An accuracy of 0 makes a cell incorrect, and a message in place of a figure a failure.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from kernelgauge.document.cells import Params
from kernelgauge.document.schema import Status
from kernelgauge.document.units import Better
from kernelgauge.errors import UserError
from kernelgauge.importers.columns import measured_entry
from kernelgauge.importers.labels import words
from kernelgauge.importers.numbers import (
    DecimalMark,
    as_param,
    is_missing,
    is_number,
    parse_number,
    parse_param,
    split_list,
)
from kernelgauge.importers.reading import Entry, Reading, list_some
from kernelgauge.importers.results import without_spare_speedups
from kernelgauge.importers.verdicts import read_verdict

JSON_NAME = "tritonbench's JSON"

UNITS = {
    **dict.fromkeys(("latency", "walltime", "cuda_time", "compile_time"), "ms"),
    **dict.fromkeys(("gpu_peak_mem", "cpu_peak_mem"), "GB"),
    "tflops": "TFLOPS",
    "gbps": "GB/s",
    "tbps": "TB/s",
    "speedup": "x",
}
KNOWN_METRICS = {*UNITS, "accuracy"}
UNNAMED_INPUT = "x_val"
SUMMARIES = ("average", "hashes")

_RATES = ("tflops", "gbps", "tbps")
_SPREAD = re.compile(r" ?\(±.*\)$")
_TUPLE = re.compile(r"(?:torch\.Size\()?[(\[](?P<parts>.*?),?[)\]]\)?")
_KEY = re.compile(r"tritonbench_(?P<name>[^\[]+)\[x_(?P<input>.*)-(?P<provider>[^-\]]*)\]_(?P<metric>[^\]]*)")


@dataclass(frozen=True)
class Case:
    """One row. `figures` holds the text under each header."""

    place: str
    input: str
    figures: dict[str, str]


def split_column(header: str) -> tuple[str, str]:
    """A column's provider and metric. A column that describes the input has no provider."""
    provider, _, metric = header.rpartition("-")
    return provider.strip(), "_".join(words(metric))


def read_cases(benchmark: str, label: str, cases: Iterable[Case], mark: DecimalMark, reading: Reading) -> list[Entry]:
    """`label` is the header of the inputs, such as `(M, N)`."""
    entries = []
    columns: dict[str, tuple[str, str]] = {}
    for case in cases:
        if case.input.casefold() in SUMMARIES:
            continue
        by_provider: dict[str, dict[str, str]] = {}
        for header, text in case.figures.items():
            provider, metric = columns.get(header) or columns.setdefault(header, split_column(header))
            by_provider.setdefault(provider, {})[metric] = _SPREAD.sub("", text)
        params = _params(label, case.input, mark, reading)
        for provider, figures in by_provider.items():
            if provider and not {*KNOWN_METRICS, *reading.hints.values}.isdisjoint(figures):
                cell = Entry(f"{case.place}, {provider}", benchmark, params, provider)
                entries += _entries(cell, figures, mark, reading)
    metrics = {metric for _, metric in columns.values()}
    if spare := sorted(metrics - KNOWN_METRICS - {*reading.hints.values}):
        reading.note(f"Left out these metrics, unless --values names them: {list_some(spare, most=8)}.")
    if unknown := next((name for name in reading.hints.values if metrics and name not in metrics), None):
        raise UserError(f"--values names {unknown!r}, but the metrics are {list_some(sorted(metrics), most=20)}.")
    reading.used_hints |= {"axes", "values"}
    return without_spare_speedups(entries, reading)


def input_params(names: list[str], text: str, mark: DecimalMark | None = None) -> Params | None:
    """The parts of an input such as `(512, 1024)` under their names, or None if they are not as many."""
    if len(names) == 1:
        return {names[0]: parse_param(text, mark if re.search(r"[.,]0", text) else None)}
    parts = _parts(text)
    return dict(zip(names, map(parse_param, parts), strict=True)) if len(names) == len(parts) else None


def _params(label: str, text: str, mark: DecimalMark, reading: Reading) -> Params:
    text = " ".join(str(as_param(text)).split())
    if names := reading.hints.axes:
        if (params := input_params(list(names), text, mark)) is None:
            raise UserError(f"--axes gives {len(names)} names, but the input {text} has {len(_parts(text))} parts.")
        return params
    label = UNNAMED_INPUT if words(label) == words(UNNAMED_INPUT) else label
    named = _parts(label)
    is_split = len(set(named)) == len(named) > 1
    return (is_split and input_params(named, text)) or input_params([label], text, mark) or {}


def _parts(text: str) -> list[str]:
    """flex_attention has a word after its tuple: `(4, 16) | causal`."""
    parts: list[str] = []
    for piece in text.split(" | "):
        match = _TUPLE.fullmatch(piece)
        parts += split_list(match["parts"]) if match else [piece]
    return [part.strip("'") for part in parts]


def _entries(cell: Entry, figures: dict[str, str], mark: DecimalMark, reading: Reading) -> list[Entry]:
    if failure := _failure(figures):
        return [replace(cell, status=failure[0], message=failure[1])]
    asked = reading.hints.values
    has_latency = "latency" in figures
    entries = []
    for metric, text in figures.items():
        if metric in asked or (metric in UNITS and not (has_latency and metric in _RATES)):
            better: Better | None = "higher" if metric == "speedup" else None
            name = None if metric == "latency" or metric in _RATES else metric
            entry = replace(cell, place=f"{cell.place}-{metric}", unit=UNITS.get(metric), metric=name, better=better)
            entries.append(measured_entry(entry, text, mark, reading))
            if metric == "speedup":
                entry.value = entry.value or None  # 0 beside a latency of inf
            for rate in _RATES if metric == "latency" else ():
                entry.derive_work(parse_number(figures.get(rate, ""), mark), UNITS[rate])
    return entries


def _failure(figures: dict[str, str]) -> tuple[Status, str] | None:
    """A provider's error stands in its first column, and leaves the others empty."""
    filled = {metric: text for metric, text in figures.items() if not is_missing(text)}
    verdict = read_verdict("accuracy", filled.get("accuracy", ""))
    if len(filled) == 1:
        ((metric, text),) = filled.items()
        is_figure = is_number(text) or text == "inf" or (metric == "accuracy" and text.casefold() in ("true", "false"))
        if not is_figure and (metric in KNOWN_METRICS or not UNITS.keys().isdisjoint(figures.keys() - {"speedup"})):
            return "skipped" if text.casefold() == "not supported" else "error", text
    if verdict != "ok":
        return "incorrect", f"accuracy: {filled['accuracy']}"
    failed = (f"{metric}: {text}" for metric, text in filled.items() if text.casefold() in ("fail", "failed"))
    return next((("incorrect", message) for message in failed), None)


def recognises_json(value: Any) -> bool:
    return isinstance(value, dict) and any(map(_KEY.fullmatch, _metrics(value)))


def read_json(value: Any, reading: Reading) -> None:
    """The file of one operator, or the nightly one that gathers them. Neither names the parts of an input."""
    operators: dict[str, dict[str, Case]] = {}
    for key, figure in _metrics(value).items():
        if match := _KEY.fullmatch(key):
            cases = operators.setdefault(match["name"].removesuffix("_fwd"), {})
            case = cases.setdefault(match["input"], Case(f"{match['name']} at {match['input']}", match["input"], {}))
            if match["metric"].startswith("best_config-"):  # a key for each of its settings
                continue
            # The writer parts a header at its first hyphen, even one within a provider's name.
            header = "-".join(filter(None, [match["provider"], match["metric"]]))
            case.figures[header] = "" if figure is None else str(figure).strip()
        elif key.endswith("-pass") and not figure:
            reading.count("The file says that {} failed as a whole", "operator", key.removesuffix("-pass"))
    gpu = value["env"].get("device") if isinstance(value.get("env"), dict) else None
    run = reading.run(gpu if isinstance(gpu, str) and gpu != "unknown" else None)
    for name, cases in operators.items():
        run.entries += read_cases(name, UNNAMED_INPUT, cases.values(), "point", reading)


def _metrics(value: dict[str, Any]) -> dict[str, Any]:
    return value["metrics"] if isinstance(value.get("metrics"), dict) else value

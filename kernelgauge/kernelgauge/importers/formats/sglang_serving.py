"""The JSONL of SGLang's end-to-end benchmarks: a line for each configuration, with its settings and figures mixed.

The script is the benchmark, and the settings that shape its workload are the params.
"""

from __future__ import annotations

import re
from typing import Any

from kernelgauge.document.cells import Params
from kernelgauge.errors import UserError
from kernelgauge.importers.labels import split_header
from kernelgauge.importers.numbers import typed_param
from kernelgauge.importers.reading import Entry, Figure, Reading, validate
from kernelgauge.importers.roles import is_irregular, looks_generated

NAME = "SGLang's JSONL"

# Each script, by the fields that tell it. They are also its results: the others follow from them, or are tails.
_SCRIPTS = {
    "bench_one_batch": ("prefill_latency", "median_decode_latency", "total_latency"),
    "bench_one_batch_server": ("last_ttft", "latency", "output_throughput"),
    "bench_serving": (
        "median_ttft_ms",
        "median_tpot_ms",
        "median_itl_ms",
        "median_e2e_latency_ms",
        "output_throughput",
    ),
    "bench_offline_throughput": ("total_latency", "output_throughput"),
}
_TELLING = {
    "bench_one_batch": {"batch_size", "input_len", "prefill_latency"},
    "bench_one_batch_server": {"batch_size", "input_len", "latency", "output_throughput"},
    "bench_serving": {"backend", "dataset_name", "median_ttft_ms"},
    "bench_offline_throughput": {"backend", "successful_requests", "total_latency"},
}
_SETTING = re.compile(
    r"run_name|tag|batch_size|(?:in|out)put_len|dataset_name|request_rate|max_concurrency|(?:random|sharegpt|gsp)_(?!seed)\w+"
)
_OF_THE_SERVER = ("model_path", "tp_size")


def recognises(record: dict[str, Any]) -> bool:
    return _script(record) is not None


def _script(record: dict[str, Any]) -> str | None:
    return next((script for script, fields in _TELLING.items() if fields <= record.keys()), None)


def read(values: list[Any], reading: Reading) -> None:
    reading.used_hints |= {"axes", "values", "benchmark"}
    records = validate(list[dict[str, Any]], values, reading)
    for flag, names in (("--values", reading.hints.values), ("--axes", reading.hints.axes or ())):
        if unknown := [name for name in names if not any(name in _fields(record) for record in records)]:
            raise UserError(f"{flag} names {unknown[0]!r}, but no record has that field.")
    for number, record in enumerate(records, 1):
        if (script := _script(record)) is None:
            raise UserError(f"record {number} is not of the same kind as the first.")
        reading.run().entries += _entries(record, script, f"record {number}", reading)


def _fields(record: dict[str, Any]) -> dict[str, Any]:
    server = record.get("server_info")
    return {**server, **record} if isinstance(server, dict) else record


def _entries(record: dict[str, Any], script: str, place: str, reading: Reading) -> list[Entry]:
    benchmark, params, provider = reading.hints.benchmark or script, _params(record, reading), record.get("backend")
    provider = provider if isinstance(provider, str) else ""
    if 0 in (record.get("completed"), record.get("successful_requests")):
        return [Entry(place, benchmark, params, provider, status="error", message="no request was completed")]
    names = [name for name in dict.fromkeys([*_SCRIPTS[script], *reading.hints.values]) if name in record]
    errors = record.get("errors")
    failed = sum(map(bool, errors)) if isinstance(errors, list) else 0
    entries = []
    for name, value in validate(dict[str, Figure], {name: record[name] for name in names}, reading).items():
        entry = Entry(f"{name} of {place}", benchmark, params, provider, value or None)  # 0 where nothing was decoded
        entry.metric, entry.unit = split_header(name)[0], split_header(name)[1].unit
        if name.endswith("throughput"):
            entry.unit, entry.better = "requests/s" if name.startswith("request") else "tokens/s", "higher"
        elif name.endswith(("latency", "ttft", "duration")):
            entry.unit = "s"
        entry.tainted = f"{failed} of its requests failed" if failed else None
        entries.append(entry)
    return entries


def _params(record: dict[str, Any], reading: Reading) -> Params:
    fields = _fields(record)
    names = reading.hints.axes
    if names is None:
        names = (*filter(_SETTING.fullmatch, record), *_OF_THE_SERVER)
        for name in (labels := [name for name in names if _is_of_the_run(name, fields.get(name))]):
            reading.note(f"Left out {name}, which no later run will share, unless --axes names it.")
        names = tuple(name for name in names if name not in labels)
    return {name: typed_param(fields[name]) for name in names if fields.get(name) not in (None, "default")}


def _is_of_the_run(name: str, value: Any) -> bool:
    is_label = name in ("run_name", "tag")
    return isinstance(value, str) and (looks_generated(value) or (is_label and is_irregular([value])))

"""The JSONL that SGLang's `marker` records: a line for each case and provider, with its samples, commit and GPU."""

from __future__ import annotations

from pathlib import PurePosixPath
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field

from kernelgauge.importers.numbers import typed_param
from kernelgauge.importers.reading import Entry, Epoch, Figure, Reading, validate
from kernelgauge.importers.results import tell_apart

NAME = "SGLang marker's JSONL"

_SLOWDOWNS = 0x8 | 0x20 | 0x40 | 0x80  # NVML's thermal and hardware reasons; a heavy kernel meets the power cap anyway


class _Metrics(BaseModel):
    p50_us: Figure
    samples_us: list[float] = []


class _GpuState(BaseModel):
    throttle_reasons: int = 0


class _Environment(BaseModel):
    gpu_name: str | None = None
    commit: str | None = None
    hostname: str | None = None
    driver: str | None = None
    cuda: str | None = Field(default=None, alias="cuda_runtime")
    torch: str | None = None
    triton: str | None = None
    nvcc: str | None = None


class _Run(BaseModel):
    kind: str = ""


class _Record(BaseModel):
    schema_version: Annotated[Literal[1], BeforeValidator(typed_param)] = 1
    bench_id: str
    params: dict[str, Any]
    line: str
    world_size: int = 1
    status: Literal["ok", "skip"] = "ok"
    skip_reason: str | None = None
    metrics: _Metrics | None = None
    gbps: Figure = None
    tflops: Figure = None
    gpu_before: _GpuState = _GpuState()
    gpu_after: _GpuState = _GpuState()
    env: _Environment = _Environment()
    run: _Run = _Run()
    timestamp: Epoch | None = None


def recognises(record: dict[str, Any]) -> bool:
    return {"bench_id", "line", "params"} <= record.keys()


def read(values: list[Any], reading: Reading) -> None:
    """One run for each commit, GPU and toolchain."""
    records = validate(list[_Record], values, reading)
    reading.repeats_are_samples = True
    entries = [_entry(record, number) for number, record in enumerate(records, 1)]
    tell_apart(entries, [record.bench_id for record in records], "bench_id")
    for record, entry in zip(records, entries, strict=True):
        env = record.env
        run = reading.run(
            env.gpu_name, env.commit, env.model_dump(exclude={"gpu_name", "commit", "hostname"}, exclude_none=True)
        )
        run.host = run.host or env.hostname
        if run.commit and record.run.kind in ("pr", "local", "manual"):
            run.commit.branch = f"({record.run.kind})"  # so that only git or a flag can put it on the tracked branch
        run.note_epoch(record.timestamp)
        run.entries.append(entry)


def _entry(record: _Record, number: int) -> Entry:
    """The benchmark is named after the script, as that of a printed table is, and after any but its usual function."""
    path, _, function = record.bench_id.partition("::")
    benchmark = PurePosixPath(path).stem + ("" if function in ("", "benchmark") else f".{function}")
    params = {name: typed_param(value) for name, value in record.params.items()}
    if record.world_size != 1:
        params["world_size"] = record.world_size
    entry = Entry(f"record {number}", benchmark, params, record.line)
    if record.status == "skip":
        entry.status, entry.message = "skipped", record.skip_reason
    elif record.metrics:
        entry.value, entry.samples, entry.unit = record.metrics.p50_us, record.metrics.samples_us or None, "us"
        entry.derive_work(record.gbps, "GiB/s")  # it divides by 2**30
        entry.derive_work(record.tflops, "TFLOPS")
        if (record.gpu_before.throttle_reasons | record.gpu_after.throttle_reasons) & _SLOWDOWNS:
            entry.tainted = "the GPU was throttled"
    return entry

"""The run document: everything that one run measured, as it is spooled, sent and imported.

Unknown fields are ignored, so that an older server accepts what a newer runner sends.
"""

from __future__ import annotations

import math
import re
import statistics
from datetime import datetime, timezone
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    StrictBool,
    model_validator,
)
from pydantic_core import PydanticCustomError

from kernelgauge.document import limits
from kernelgauge.document.cells import Cell, Scalar, params_identity
from kernelgauge.document.units import BYTES, Better, parse_unit, size_direction

SCHEMA_VERSION = 1

Status = Literal["ok", "skipped", "incorrect", "error", "timeout"]
Purpose = Literal["history", "pull_request", "paired", "local"]
FAILED_STATUSES: tuple[Status, ...] = ("incorrect", "error", "timeout")
DEFAULT_BRANCHES = ("main", "master")

WITHOUT_NUL = r"^[^\x00]*$"  # PostgreSQL cannot store it
Label = Annotated[str, Field(strict=True, max_length=limits.NAME_LENGTH, pattern=WITHOUT_NUL)]
Name = Annotated[Label, Field(min_length=1)]
ShortLabel = Annotated[str, Field(strict=True, max_length=limits.SHORT_NAME_LENGTH, pattern=WITHOUT_NUL)]
Text = Annotated[str, Field(strict=True, max_length=limits.TEXT_LENGTH, pattern=WITHOUT_NUL)]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Amount = Annotated[Number, Field(ge=0)]
Count = Annotated[int, Field(strict=True, ge=0, lt=2**31)]


def is_sha(text: str) -> bool:
    """Whether a commit's name is a whole git sha. A run's may be any text."""
    return re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", text) is not None


def invalid(field: str, problem: str) -> PydanticCustomError:
    """An error from a model's validator that still points at one of its fields."""
    return PydanticCustomError("invalid_field", "{problem}", {"field": field, "problem": problem})


def _check_scalar(value: Any) -> Scalar:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        if len(value) > limits.NAME_LENGTH:
            raise PydanticCustomError("too_long", f"must have at most {limits.NAME_LENGTH} characters")
        if not value.isprintable() and any(c == "\0" or "\ud800" <= c <= "\udfff" for c in value):
            raise ValueError("must not contain a NUL byte or a lone surrogate")
        return value
    if isinstance(value, (int, float)):
        if not abs(value) <= limits.LARGEST_VALUE:
            raise ValueError(f"must be a finite number, at most {limits.LARGEST_VALUE:g} in size")
        return int(value) if value == math.floor(value) else value
    raise ValueError("must be a number, text, a boolean or null")


def _refuse_numbers(value: Any) -> Any:
    # Text too, or 20260302 would be taken for seconds since 1970.
    if isinstance(value, int | float) or (isinstance(value, str) and value.strip().replace(".", "", 1).isdigit()):
        raise ValueError("must be a time in ISO 8601 form, such as 2026-03-02T10:15:00+00:00")
    return value


def _to_utc(moment: datetime) -> datetime:
    if not 1 < moment.year < 9999:
        raise ValueError("is out of range")
    return moment.astimezone(timezone.utc) if moment.tzinfo else moment.replace(tzinfo=timezone.utc)


ScalarValue = Annotated[Scalar, PlainValidator(_check_scalar, json_schema_input_type=Scalar)]
Moment = Annotated[datetime, BeforeValidator(_refuse_numbers), AfterValidator(_to_utc)]


class Part(BaseModel):
    model_config = ConfigDict(extra="ignore")


class Commit(Part):
    sha: Name
    parents: list[Name] = Field(default=[], max_length=limits.ANCESTORS)
    ancestors: list[Name] = Field(
        default=[], max_length=limits.ANCESTORS, description="The first-parent chain, nearest first."
    )
    branch: Label | None = Field(default=None, description="The default branch unless given.")
    tags: list[Name] = Field(default=[], max_length=limits.ENTRIES)
    committed_at: Moment | None = None
    message: Text | None = None
    author: Label | None = None
    dirty: StrictBool = Field(default=False, description="The tree had uncommitted changes, so the run is no history.")
    changes: Label | None = Field(default=None, description="A digest of the uncommitted changes.")
    repository_url: Label | None = Field(default=None, description="The repository's page on its forge.")


class Device(Part):
    name: Name = Field(description="With `mig_profile`, the GPU model.")
    uuid: Label | None = Field(default=None, description="Tells this card from others of its model.")
    mig_profile: ShortLabel | None = None
    host: Label | None = None
    memory_bytes: Amount | None = None
    copy_bandwidth: Amount | None = Field(default=None, description="GB/s of a large copy, measured on this card.")

    @property
    def model(self) -> str:
        """The name that series are kept under."""
        if self.mig_profile and self.mig_profile not in self.name:
            return f"{self.name} MIG {self.mig_profile}"
        return self.name


class GpuState(Part):
    """One look at the card. Null means that the query failed, not that all was well."""

    sm_clock_mhz: Amount | None = None
    memory_clock_mhz: Amount | None = None
    temperature_celsius: Number | None = None
    power_watts: Amount | None = None
    throttle_reasons: list[Name] | None = Field(default=None, max_length=limits.ENTRIES)
    other_processes: Count | None = None


class Conditions(Part):
    before: GpuState | None = None
    after: GpuState | None = None


class PullRequest(Part):
    number: Count
    head: Name | None = None
    base: Name | None = Field(default=None, description="The merge base.")


class Pair(Part):
    id: Name
    side: Name


class Shard(Part):
    group: Name
    index: Count = Field(description="From 0.")
    count: Count = Field(ge=1)

    @model_validator(mode="after")
    def _check_index(self) -> Shard:
        if self.index >= self.count:
            raise invalid("index", f"counts from 0, so it must be below count ({self.count})")
        return self


class Origin(Part):
    """How the run was made, so that a person can repeat it."""

    command: Name
    version: Label | None = None
    sources: dict[Name, Label] = Field(
        default={}, max_length=limits.RESULTS, description="Each benchmark's suite, or its scripts, one a line."
    )
    quick: StrictBool = False
    unaffected: list[Name] = Field(
        default=[], max_length=limits.RESULTS, description="The benchmarks or scripts that `--changed` left out."
    )
    interrupted: StrictBool = False
    ci_url: Label | None = None


class KernelLaunch(Part):
    """A kernel that one call launches `launches` times."""

    name: Text
    launches: Count = 1
    grid: list[Count] | None = Field(default=None, max_length=3)
    block: list[Count] | None = Field(default=None, max_length=3)
    registers: Count | None = None
    shared_memory: Count | None = None
    spills: Count | None = Field(default=None, description="32-bit words of local memory, for each thread.")
    code_hash: Label | None = None
    instructions: dict[ShortLabel, Count] | None = Field(
        default=None,
        max_length=limits.PARAMS,
        description="How many the machine code has: `all`, and by class, such as `load_128`, `mma` or `barrier`.",
    )
    blocks_per_sm: Count | None = Field(default=None, description="How many fit on an SM at once.")
    occupancy: Amount | None = Field(default=None, le=1, description="The share of an SM's warps that they fill.")
    limited_by: ShortLabel | None = Field(
        default=None, description="`registers`, `shared memory`, `warps` or `blocks`."
    )
    waves: Amount | None = Field(default=None, description="The grid's blocks, over those that fit on the GPU at once.")
    config: Text | None = Field(default=None, description="What the kernel's autotuner chose.")


class Fingerprint(Part):
    kernels: list[KernelLaunch] = Field(max_length=limits.ENTRIES)
    sm_count: Count | None = None


class Result(Part):
    """One metric of one cell, or the reason why the cell has none.

    After validation an `ok` result always has `unit`, `metric`, `better` and `value`.
    """

    benchmark: Name
    params: dict[Name, ScalarValue] = Field(
        default_factory=dict,
        max_length=limits.PARAMS,
        description='In any order. `1024.0` equals `1024`, but `"1024"` does not, nor does `true` equal `1`.',
    )
    provider: Label = ""
    status: Status = Field(default="ok", description="Any but `ok` stands for the whole cell.")
    message: Text | None = Field(default=None, description="Why it failed or was skipped, or a note on its timing.")
    metric: ShortLabel | None = Field(
        default=None,
        description="By default `latency`, `memory`, `bandwidth`, `flop_rate` or `value`, as the unit implies.",
    )
    timer: ShortLabel = ""
    timer_revision: Count = Field(default=1, description="Goes up when the timer's method changes what it reads.")
    unit: Name | None = Field(
        default=None, description="Such as `ms`, `MiB`, `GB/s` or `TFLOPS`. An unknown unit is kept as text."
    )
    better: Better | None = None
    value: Number | None = Field(default=None, description="The samples' median unless given.")
    samples: list[Number] | None = Field(default=None, max_length=limits.SAMPLES)
    bytes_moved: Amount | None = None
    flops: Amount | None = None
    sm_clock_mhz: Amount | None = Field(default=None, description="The clock that the timed calls really had.")
    tainted: Name | None = Field(default=None, description="Why this measurement cannot be trusted.")
    fingerprint: Fingerprint | None = None
    kernel_shares: list[Annotated[Amount, Field(le=1)]] | None = Field(
        default=None, max_length=limits.ENTRIES, description="Of the call's time, for each of several kernels."
    )

    @property
    def cell(self) -> Cell:
        return Cell(self.benchmark, self.params, self.provider)

    @property
    def direction_by_name(self) -> Better | None:
        """The direction that the result's names would imply for a size, such as `higher` for `free_memory`."""
        return size_direction(self.metric or "", [self.benchmark, self.provider, *self.params.values()])

    @model_validator(mode="after")
    def _check_shares(self) -> Result:
        if self.kernel_shares and len(self.kernel_shares) != len(self.fingerprint.kernels if self.fingerprint else ()):
            raise invalid("kernel_shares", "needs one share for each kernel of the fingerprint")
        return self

    @model_validator(mode="after")
    def _complete(self) -> Result:
        if self.status != "ok":
            return self
        if self.unit is None or self.unit.isspace():
            raise invalid("unit", "is required when the status is ok")
        if self.value is None and not self.samples:
            raise invalid("samples", "a result whose status is ok needs samples or a value")
        unit = parse_unit(self.unit)
        if unit.dimension is None and self.better is None:
            raise invalid("better", f"must say 'lower' or 'higher', because the unit {self.unit!r} does not")
        samples = sorted(self.samples or ())
        for field, numbers in (("samples", samples), ("value", None if self.value is None else [self.value])):
            if numbers and unit.dimension and numbers[0] < 0:
                raise invalid(field, f"a {unit.dimension.name} cannot be negative")
            if numbers and max(numbers[-1], -numbers[0]) * unit.scale > limits.LARGEST_VALUE:
                raise invalid(field, f"must be at most {limits.LARGEST_VALUE:g} {unit.stored} in size")
        if self.value is None:
            self.value = statistics.median(samples)
        self.metric = self.metric or (unit.dimension.metric if unit.dimension else "value")
        if self.better is None and unit.dimension is BYTES:
            self.better = self.direction_by_name
        self.better = self.better or (unit.dimension.better if unit.dimension else None)
        return self


class RunDocument(Part):
    model_config = ConfigDict(populate_by_name=True)

    schema_version: int = Field(alias="schema", strict=True)
    id: Name
    commit: Commit
    device: Device
    purpose: Purpose = Field(default="history", description="Only `history` runs form baselines and raise alerts.")
    measured_at: Moment | None = None
    imported: StrictBool = Field(default=False, description="An imported run notifies nobody.")
    environment: dict[Name, ScalarValue] = Field(
        default={}, max_length=limits.ENTRIES, description="Versions of the driver, toolchain and packages."
    )
    local_builds: list[Name] = Field(
        default=[], max_length=limits.ENTRIES, description="The keys of `environment` that are not releases."
    )
    check_revision: Count = Field(default=1, description="Goes up when stricter checks decide what is `incorrect`.")
    conditions: Conditions | None = None
    pull_request: PullRequest | None = None
    pair: Pair | None = None
    shard: Shard | None = None
    origin: Origin | None = None
    results: list[Result] = Field(max_length=limits.RESULTS, fail_fast=True)  # errors take far more memory than values

    @model_validator(mode="before")
    @classmethod
    def _check_schema(cls, data: Any) -> Any:
        # First, so that a newer format is not reported as a heap of wrong fields.
        version = data.get("schema", SCHEMA_VERSION) if isinstance(data, dict) else SCHEMA_VERSION
        if version != SCHEMA_VERSION:
            raise invalid("schema", f"must be {SCHEMA_VERSION}; a later format needs a newer kernelgauge")
        return data

    @model_validator(mode="after")
    def _check_duplicates(self) -> RunDocument:
        seen: dict[object, dict[tuple[str | None, str] | None, int]] = {}
        for index, result in enumerate(self.results):
            of_cell = seen.setdefault((result.benchmark, result.provider, params_identity(result.params)), {})
            series = (result.metric, result.timer) if result.status == "ok" else None
            # A status other than ok covers the whole cell, so it clashes with anything.
            clash = next(iter(of_cell.values()), None) if series is None else of_cell.get(series, of_cell.get(None))
            if clash is not None:
                raise invalid(f"results[{index}]", f"repeats results[{clash}], which is also {result.cell}")
            of_cell[series] = index
        return self

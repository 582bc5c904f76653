"""What the formats have in common: what the user says about a file, and what was found in it."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from datetime import datetime, timezone
from functools import cache, cached_property
from typing import Annotated, Any, Literal, TypeVar, cast

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from kernelgauge.document import limits
from kernelgauge.document.cells import Params, params_key
from kernelgauge.document.parsing import describe_error
from kernelgauge.document.schema import Commit, Status
from kernelgauge.document.units import BYTE_RATE, FLOP_RATE, TIME, Better, parse_unit
from kernelgauge.errors import UserError
from kernelgauge.importers.numbers import DecimalMark, is_blank, parse_moment
from kernelgauge.importers.text import storable, without_stamps

Repeats = Literal["samples", "separate"]

Figure = Annotated[float | None, BeforeValidator(lambda v: None if isinstance(v, str) and is_blank(v) else v)]
Epoch = Annotated[float, Field(ge=0, lt=1e14)]

_T = TypeVar("_T")


@dataclass(frozen=True)
class Hints:
    """The flags that describe a file. Each supplies what the file lacks, and overrules nothing that it states."""

    unit: str | None = None
    better: Better | None = None
    benchmark: str | None = None
    axes: tuple[str, ...] | None = None
    values: tuple[str, ...] = ()
    benchmark_column: str | None = None
    provider_column: str | None = None
    decimal: DecimalMark | None = None
    repeats: Repeats | None = None

    @property
    def describes_columns(self) -> bool:
        """Whether the user says how to read a table, which is then not read as its writer's."""
        return bool(self.values or self.benchmark_column or self.provider_column)


@dataclass
class Entry:
    """One figure as the file gives it, or a cell's failure. `place` tells a person where to find it."""

    place: str
    benchmark: str
    params: Params = field(default_factory=dict)
    provider: str = ""
    value: float | None = None
    unit: str | None = None
    better: Better | None = None
    metric: str | None = None
    timer: str = ""
    samples: list[float] | None = None
    status: Status = "ok"
    message: str | None = None
    tainted: str | None = None
    bytes_moved: float | None = None
    flops: float | None = None
    heading: str = ""  # of its column

    def derive_work(self, rate: float | None, rate_unit: str, given_unit: str | None = None) -> None:
        """Keep a rate that was computed from this time as the work done, so that no change counts twice."""
        time, given = parse_unit(self.unit or given_unit or ""), parse_unit(rate_unit)
        if self.value and rate and time.dimension is TIME and 0 < rate * self.value < 1e30:
            work = rate * given.scale * self.value * time.scale
            if given.dimension is BYTE_RATE:
                self.bytes_moved = round(work * 1e3)
            elif given.dimension is FLOP_RATE:
                self.flops = round(work * 1e6)


@dataclass
class FoundRun:
    """Entries that were measured together, with as much of their circumstances as the file tells."""

    entries: list[Entry] = field(default_factory=list)
    gpu: str | None = None
    host: str | None = None
    commit: Commit | None = None
    pull_request: int | None = None
    release: str | None = None  # stands in for a commit when there is none
    measured_at: datetime | None = None
    dated_by_rows: bool = False  # a spreadsheet rewrites such dates
    environment: Params = field(default_factory=dict)

    def note_epoch(self, timestamp: float | None) -> None:
        """A record's time, in seconds or milliseconds. A run was measured when the first of its records was."""
        if timestamp:
            moment = datetime.fromtimestamp(timestamp / (1000 if timestamp > 1e11 else 1), timezone.utc)
            self.measured_at = min(moment, self.measured_at or moment)


@dataclass
class Reading:
    """The reading of one file. Whatever a reader leaves out, it tells here."""

    hints: Hints
    name: str | None  # for a benchmark that the file does not name
    format: str = ""
    runs: list[FoundRun] = field(default_factory=list)
    repeats_are_samples: bool = False  # in this format a repeated name is a repeated measurement
    used_hints: set[str] = field(default_factory=set)
    _runs: dict[Hashable, FoundRun] = field(default_factory=dict)
    _notes: dict[str, None] = field(default_factory=dict)
    _counted: dict[tuple[str, str], list[str]] = field(default_factory=dict)

    def run(
        self, gpu: str | None = None, sha: str | None = None, environment: Params | None = None, card: Hashable = None
    ) -> FoundRun:
        """The run of this GPU, commit and toolchain, which all the file's tables share. `card` tells two GPUs apart."""
        key = (gpu or None, sha or None, params_key(environment or {}), card)
        if key not in self._runs:
            commit = Commit(sha=name) if (name := storable(sha, limits.NAME_LENGTH)) else None
            self._runs[key] = FoundRun(gpu=gpu or None, commit=commit, environment=environment or {})
            self.runs.append(self._runs[key])
        return self._runs[key]

    def note(self, sentence: str) -> None:
        self._notes[sentence] = None

    def count(self, what: str, noun: str, place: str) -> None:
        """One more of a kind. `what` has a gap for their number: `Skipped {} without a number`."""
        self._counted.setdefault((what, noun), []).append(place)

    def notes(self) -> list[str]:
        lines = []
        for (what, noun), places in self._counted.items():
            amount = f"{len(places):,} {noun}{'' if len(places) == 1 else 's'}"
            lines.append(f"{what.format(amount)}: {list_some(places, '; ')}.")
        return [*lines, *self._notes]

    def default_benchmark(self) -> str:
        self.used_hints.add("benchmark")
        if name := self.hints.benchmark or self._lasting_name:
            return name
        raise UserError("nothing names the benchmark; pass --benchmark.")

    @cached_property
    def _lasting_name(self) -> str:
        name = without_stamps(self.name or "")
        if name and name != self.name:
            self.note(f"Named the benchmark {name!r}, since the rest of the file's name changes from run to run.")
        return name

    def moment(self, text: str | None) -> datetime | None:
        moment = parse_moment(text) if text else None
        if text and moment is None:
            self.count("Left out {} that cannot be read beyond doubt, as 2026-03-02 10:15 can", "date", repr(text))
        return moment


def list_some(items: list[str], separator: str = ", ", most: int = 3) -> str:
    rest = len(items) - most
    return separator.join([*items[:most], *([f"and {rest:,} more"] if rest > 0 else [])])


@cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


def validate(shape: type[_T], value: Any, reading: Reading) -> _T:
    """A JSON value in the shape that the format prescribes, or an error with the path of the field that is not."""
    try:
        return cast(_T, _adapter(cast(Hashable, shape)).validate_python(value))
    except ValidationError as error:
        problem = describe_error(error.errors(include_url=False, include_input=False)[0])
        raise UserError(f"it looks like {reading.format}, but {problem}.") from None

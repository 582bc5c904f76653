"""What a column's header and cells say about its role: an input, a result, or neither."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from kernelgauge.document.units import BYTE_RATE, BYTES, FLOP_RATE, TIME, parse_unit
from kernelgauge.importers.labels import Label, is_quantity, split_header, tidy_unit, words
from kernelgauge.importers.numbers import has_spread, is_blank, is_missing, parse_quantity
from kernelgauge.importers.table import Table, header_key

_Kind = Literal["empty", "text", "whole", "setting", "round", "measured"]

_ASIDES = re.compile(r"(?:remark|note|comment)s?|description|(?:max|mean|abs|rel)+(?:err|error|diff)")
_OF_THE_RUN = re.compile(
    r"(?:ci|github|slurm|workflow)?(?:run|job|build|workflow|pipeline|session|process)(?:id|uuid|url|attempt|number)"
    r"|pid|uuid|(?:start|end|finish)(?:ed)?at|createdat"
)
# With a unit, these look like results: how the timer was set, what was allowed, and when it ran.
_NOT_MEASURED = re.compile(r"warmup|rep|timeout|threshold|limit|budget|timestamp|ts|start|begin|end|stop")
_COMPARISONS = {"speedup", "slowdown", "ratio", "gain", "improvement", "diff", "vs"}
_DIFFERENCE = re.compile(r"(?:abs|rel|pct|percent)?(?:delta|diff|difference|change|saved|savings?)")
_SETTINGS = re.compile(r"(?:sm|softmax)?scale|(?:top|min|dropout)?p|dropout|eps|sparsity|density|temperature")
_SPREAD = re.compile(
    r"std|sd|stdev|stddev|stderr|var|variance|cv|iqr|mad|sem|min|max|err|error|noise|jitter|ci\d*|[pq](?!50)\d\d?"
)
_BOUNDS = {"lo", "low", "lower", "hi", "high", "upper"}
_CENTRES = {"mean", "median", "avg", "average", "p50"}
USUAL_PROVIDERS = re.compile(r"(?:py)?torch|triton|cublas|cudnn|cutlass|rocblas|flashinfer|vllm|sglang|liger|apex")
_OF_RATE = {"gbps", "tbps", "qps", "tps", "bandwidth", "bw", "throughput"}
OF_DIMENSION = {
    TIME: {"latency", "time", "runtime", "duration", "walltime"},
    BYTES: {"mem", "memory"},
    BYTE_RATE: _OF_RATE,
    FLOP_RATE: _OF_RATE,
}
_WITHOUT_DIMENSION = re.compile(
    r"speedup|slowdown|ratio|improvement|accuracy|efficiency|util(?:i[sz]ation)?|occupancy|pct|percent(?:age)?|mfu|mbu"
)
# These may also be part of a provider's name, so they count only at its ends.
_MAY_LACK_DIMENSION = re.compile(
    r"(?:rel|relative|normali[sz]ed)\b.*|loss|sol|.*\b(?:rel|relative|faster|slower|factor|rate|sim|similarity|psnr)"
)
_INPUT = re.compile(
    r"[a-z]|b[st]|[hd](?:q|k|v|kv)|qo?|kv|num|in|out|input|output|size|len|length|batch|seq|seqlen|token|ctx|context|"
    r"hidden|dim|head|row|col|column|element|numel|shape|dtype|type|precision|layout|causal|mode|vocab|expert|topk|top|"
    r"group|page|block|width|height|channel|stride|rank|world|tp|thread|quantization|model|intermediate|window|byte|"
    r"act|activation|bias|mask|quant|is|has|format|trans[ab]?|transposed?|direction|phase|layer|dist|distribution"
)
_COUNTED = re.compile(
    r"(?:n|num|total)?(?:iter|iteration|rep|repeat|repetition|run|trial|call|loop|launche|sample|round|warmup)s?"
    r"|(?:n|num)?(?:cycle|error|failure|mismatche|recompile|graphbreak|retrie|instance|count)s?"
)
# What a run finds out or is given anew, though it may as well be an input.
_MAY_CHANGE = re.compile(
    rf"{_COUNTED.pattern}|attempt|branch|user|author|node|gpu|card|pr|check|verify|winner|fastest|best\w*|no|nr"
    r"|(?:run|job|experiment)name|temp[cf]?|power(?:w|watts|draw)?"
)
_MEASURED_WORDS = re.compile(
    r"latency|elapsed|throughput|bandwidth|speedup|occupancy|m?hz|clocks?|peak|err|iters|regs|registers|spills|smem"
)
# With a digit in the cells, such a column says when, where or with which build the run was made.
_RUN_WORDS = re.compile(
    r"id|idx|uid|guid|run|job|build|pipeline|workflow|session|experiment|invocation|nightly|rev|revision|sha|hash"
    r"|commit|version|release|driver|runner|machine|host|pod|port|log|trace|path|day|date|timestamp"
)
_GENERATED = re.compile(
    r"""(?:0x)?(?=.*\d)(?=.*[a-f])(?!.*f(?:16|32))[\da-f-]{7,} | .*-g[\da-f]{7,}.*     # a hash, git describe
    | (?=(?:.*?\d[a-wyz]){4})[\da-z]{20,}                                              # a random name
    | .*(?:\d{4}-\d\d-\d\d | \d\d?[/.]\d\d?[/.]20\d\d | (?<!\d)20[2-9]\d[01]\d[0-3]\d).*  # a date
    | .*\b\d\d?:\d\d:\d\d\b.* | 1[5-9]\d{8}(?:\d{3})?(?:\.\d+)? | /tmp/.*""",
    re.VERBOSE | re.IGNORECASE,
)
# A card, a tuned config, a version or a speedup.
_FOUND_OUT = re.compile(r"cuda:[1-9]|BLOCK_\w+['\" ]*[=:]|num_warps|\d\.\d+\.\d|^\d+[.,]\d+ ?[x×]$")
_LONGEST_NAME = 500


@dataclass(frozen=True, eq=False)
class Column:
    index: int
    header: str
    name: str  # the header without its unit
    label: Label
    kind: _Kind
    has_unit: bool  # in the header or beside the numbers
    has_few_values: bool  # as an axis has, in a sweep over several
    cells: list[str]  # those that are filled

    @cached_property
    def key(self) -> str:
        return header_key(self.header)

    @property
    def is_fractional(self) -> bool:
        return self.kind in ("round", "measured")

    @cached_property
    def is_figure(self) -> bool:
        """Whether the header names a quantity: `median_time`, `TFLOPS`."""
        return self.kind != "text" and is_quantity(self.name) and (self.has_unit or not self.is_vague)

    @property
    def is_vague(self) -> bool:
        return set(words(self.name)) <= {"cpu", "cuda", "gpu", "kernel", "run", "total"}

    @property
    def is_usual_provider(self) -> bool:
        return any(map(USUAL_PROVIDERS.fullmatch, words(self.header)))


def describe(table: Table, index: int, given_unit: str | None) -> Column:
    header = table.headers[index]
    name, label = split_header(header)
    if given_unit and header.casefold().endswith(suffix := f" ({given_unit.casefold()})") and not label.unit:
        name, label = header[: -len(suffix)], Label(tidy_unit(given_unit))
    elif given_unit and header.casefold() == given_unit.casefold() and not label.unit:
        name, label = "", Label(tidy_unit(given_unit))
    cells = [cell for cell in table.column(index) if cell]
    parsed = [parse_quantity(cell, table.decimal) for cell in cells]
    numbers = [number for number, _ in parsed if number is not None]
    kind: _Kind
    if all(is_missing(cell) or cell.casefold() in ("inf", "oom") for cell in cells):
        kind = "empty"
    elif table.has_shapes(index) or len(numbers) * 2 < sum(not is_blank(cell) for cell in cells) or not numbers:
        kind = "text"
    elif any(map(has_spread, cells)):
        kind = "measured"
    elif all(number.is_integer() for number in numbers):
        kind = "whole"
    elif _SETTINGS.fullmatch(header_key(header)):
        kind = "setting"
    else:
        kind = "round" if all(float(f"{number:.3g}") == number for number in numbers) else "measured"
    # Sizes such as 4KB are what a sweep's axis looks like.
    cell_units = {unit for _, unit in parsed if unit and (kind != "whole" or parse_unit(unit).dimension is not BYTES)}
    has_unit = bool(label.unit or cell_units)
    return Column(index, header, name, label, kind, has_unit, len(set(numbers)) <= max(len(numbers) / 2, 1), cells)


def names_input(name: str) -> bool:
    """Whether a name is made of the words for a kernel's inputs, as `num_kv_heads` and `batchSize` are."""
    parts = words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    is_named = all(_INPUT.fullmatch(part) or _INPUT.fullmatch(part.removesuffix("s")) for part in parts)
    return is_named and parts not in ([], ["ts"])


def names_time(name: str) -> bool:
    return not OF_DIMENSION[TIME].isdisjoint(words(name))


def names_spread(name: str) -> bool:
    return any(_SPREAD.fullmatch(word) for word in words(name) if word != "max")


def looks_generated(text: str) -> bool:
    """Whether a text is an id or a moment, which no later run will have."""
    return _GENERATED.fullmatch(text[:_LONGEST_NAME]) is not None


def may_change(name: str, cells: Sequence[str]) -> bool:
    """Whether a field is named like something that a run finds out or is given anew."""
    parts = words(re.sub(r"(?<=[a-z])(?=I[dD]$)", " ", name))
    has_digits = bool(cells) and all(re.search(r"\d", cell) for cell in cells)
    is_named = any(_MEASURED_WORDS.fullmatch(part) or _RUN_WORDS.fullmatch(part) for part in parts)
    return bool(_MAY_CHANGE.fullmatch(header_key(name))) or (has_digits and is_named)


def is_irregular(cells: Sequence[str]) -> bool:
    """Whether the numbers look counted, like 8123, and not chosen, like 4096, 4097 or 5000."""

    def is_odd(n: int) -> bool:
        return n > 128 and n % (8 if n < 4096 else 32) > 0 and n % 50 > 0 and (n + 1) % 32 > 2

    def is_found(cell: str) -> bool:
        numbers = re.findall(r"\d{1,18}" if cell.isdecimal() else r"(?<![\d.])\d{4,18}", cell)
        return any(is_odd(int(number)) for number in numbers) or _FOUND_OUT.search(cell) is not None

    return sum(map(is_found, cells)) * 2 > len(cells)


def is_aside(name: str) -> bool:
    """Whether a column holds remarks, or how far a result is from its reference."""
    return _ASIDES.fullmatch(header_key(name)) is not None


def spare_columns(columns: list[Column], given_unit: str | None) -> set[Column]:
    """Those that are neither an input nor a result, unless a flag says so."""
    asides = {c for c in columns if is_aside(c.header) or _OF_THE_RUN.fullmatch(c.key)}
    asides |= _unmeasured(columns)
    return asides | _spreads(columns) | _comparisons(columns) | _of_another_quantity(columns, given_unit)


def _unmeasured(columns: list[Column]) -> set[Column]:
    """`warmup_ms` or `start_ns` beside a result, or a `time` that is a moment."""
    named = {c for c in columns if c.has_unit and _NOT_MEASURED.fullmatch(header_key(c.name).removesuffix("time"))}
    moments = {c for c in columns if c.key == "time" and c.cells and all(map(looks_generated, c.cells))}
    has_result = any(c.has_unit or c.is_fractional for c in {*columns} - named - moments)
    return named | moments if has_result else set()


def _spreads(columns: list[Column]) -> set[Column]:
    """`std_time` or `Triton-min`, but not the axis `max_len`."""
    centres = {c for c in columns if c.is_fractional and _CENTRES.intersection(words(c.name))}
    names = {tuple(words(name)) for c in columns if c.is_fractional for name in (c.name, c.header)}
    names |= {tuple(word for word in words(c.name) if word not in _CENTRES) for c in centres}
    has_centre = any((c.is_figure or c in centres) and not any(map(_SPREAD.fullmatch, words(c.name))) for c in columns)
    spreads = set()
    for column in columns:
        rest = tuple(word for word in words(column.name) if not _SPREAD.fullmatch(word))
        if len(rest) < len(words(column.name)) and column.kind != "text":
            rest = tuple(word for word in rest if word not in _BOUNDS or "ci" not in column.key)
            is_measured = column.is_fractional or column.has_unit
            if (rest and rest in names) or (is_quantity(" ".join(rest)) and has_centre and is_measured):
                spreads.add(column)
    return spreads


def _comparisons(columns: list[Column]) -> set[Column]:
    """Speedups that follow what they compare. In a table of nothing but speedups, they are the results."""
    found: set[Column] = set()
    earlier: set[frozenset[str]] = set()
    results: list[Column] = []
    for column in columns[1:]:
        named = frozenset(_COMPARISONS.intersection(words(re.sub("(?i)speed.up", "speedup", column.header))))
        if len(results) > 1 and _DIFFERENCE.fullmatch(header_key(column.name)):
            found.add(column)
        is_compared = bool(named) and any(map(named.isdisjoint, earlier))
        if is_compared and ("speedup" in named or not (column.has_unit or column.has_few_values)):
            found.add(column)
        if column.is_fractional:
            earlier.add(named)
            results += [column] if column.has_unit or column.kind == "measured" else []
    return found


def _of_another_quantity(columns: list[Column], given_unit: str | None) -> set[Column]:
    """--unit must not make a time of a speedup or a bandwidth."""
    dimension = parse_unit(tidy_unit(given_unit or "")).dimension
    if not given_unit:
        return set()
    own = OF_DIMENSION[dimension or BYTE_RATE]
    others = set().union(*OF_DIMENSION.values()) - own
    has_rival = any(own.intersection(words(c.header)) and c.is_fractional for c in columns)
    found = set()
    for column in (c for c in columns if not c.has_unit and own.isdisjoint(words(c.header))):
        named = words(column.header)
        is_swept = named[-1:] == ["ratio"] and (column.index == 0 or (column.kind == "round" and column.has_few_values))
        is_ratio = dimension and column.kind != "text" and any(map(_WITHOUT_DIMENSION.fullmatch, named))
        if (has_rival and others.intersection(named)) or (is_ratio and not is_swept and _is_computed(column)):
            found.add(column)
    return found


def _is_computed(column: Column) -> bool:
    """A `skip_ratio` of 0.25 and 0.5 is set, and not found."""
    is_share = not {"ratio", "pct", "percent", "percentage"}.isdisjoint(words(column.header))
    return not is_share or column.kind == "measured"


def is_unlike(name: str, unit: str) -> bool:
    """Whether a name says that its figures are not in this unit, as `throughput` and `rel_time` say of `ms`."""
    dimension, named = parse_unit(tidy_unit(unit)).dimension, words(name)
    if dimension is None or not named:
        return False
    if named[-1].endswith(("s", "count")) and _COUNTED.fullmatch("".join(named)):
        return True
    is_ratio = any(map(_WITHOUT_DIMENSION.fullmatch, named)) or _MAY_LACK_DIMENSION.fullmatch(" ".join(named))
    if dimension is TIME and re.search(r"(?:tok|token|item|sample|img|op|req)s? s(?:ec)?$", " ".join(named)):
        return True
    others = set().union(*OF_DIMENSION.values()) - OF_DIMENSION[dimension]
    return bool(is_ratio) or "speedup" in "".join(named) or named[-1] in others

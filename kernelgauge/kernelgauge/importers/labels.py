"""What an axis label or a column's header says about unit and direction. What it does not say is None."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

from kernelgauge.document.units import TIME, Better, parse_unit

_DIRECTION = re.compile(
    r"(?:(?P<lower>lower|smaller|less)|higher|larger|bigger|more)\s+(?:is\s+|the\s+)?better|(?P<down>↓)|↑", re.I
)
_SECOND = r"(?:s|secs?|seconds?)"
_RATE = re.compile(rf"[^\W\d]\w+/{_SECOND}", re.I)
_SPAN = rf"(?:[munµμ]s|[mun]secs?|(?:milli|micro|nano)?{_SECOND}|min(?:ute)?s?)"
_PREFIXES = {"nano": "n", "micro": "u", "milli": "m", "kilo": "K", "mega": "M", "giga": "G", "tera": "T", "peta": "P"}
_SPELLED_TIME = re.compile(rf"(nano|micro|milli)[\s_-]{_SECOND}(?![^\W_])", re.I | re.ASCII)
_SPELLED_FLOPS = re.compile(r"(kilo|mega|giga|tera|peta)[\s_-]?(?=flop)", re.I | re.ASCII)
_MULTIPLE = re.compile(
    r"(?:^|[\s(\[,])(?:(?P<letter>[kKMGT])|"
    r"(?i:thousand|[mb]illion|kilo|mega|giga|tera)(?:s? of|s|-)?|1e\d+|10\^\d+)$"
)
_PER_CALL = re.compile(r"/(?:op|it|iter|iteration|call|run)$", re.I)
_BYTES_IN_ANY_CASE = re.compile(rf"(?P<prefix>[kmgtp])(?P<binary>i?)b(?P<rate>/{_SECOND})?", re.I)
_UNDERSCORED_RATE = re.compile(r"(?<![a-z])([kmgt]i?b|[kmgt]flops?)_s$", re.I)
_LAST_WORD = re.compile(r"(?<![^\s_,:/-])[^\s_,:/-]+(?:/\w+)?$")
# Also the names of axes and statistics, so they count as units only where nothing else can be meant.
_DOUBTFUL = {"s", "b", "min", "ps", "second", "flops", "bps"}
_QUANTITIES = set(
    """avg average bandwidth bw cpu cuda duration elapsed exec execution gpu kernel latency mean median mem memory
    p50 peak perf performance real result run runtime score speed throughput time total usage value wall""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Label:
    unit: str | None = None
    better: Better | None = None


@lru_cache(maxsize=1024)
def read_label(text: str) -> Label:
    """For free text such as `us`, `Latency (ms)` or `tokens/s (higher is better)`.

    A time, size, byte rate or FLOP rate brings its direction; any other unit has one only if the text states it.
    """
    units = _units_in(text)
    unit = units[0] if len(units) == 1 else None
    if stated := _DIRECTION.search(text):
        return Label(unit, "lower" if stated["lower"] or stated["down"] else "higher")
    dimension = parse_unit(unit).dimension if unit else None
    return Label(unit, dimension.better if dimension else None)


@lru_cache(maxsize=1024)
def states_direction(text: str) -> bool:
    return bool(_DIRECTION.search(text))


def split_header(header: str) -> tuple[str, Label]:
    """`Triton (GB/s)` is the name `Triton` and a label; all of `Triton [FP16]` is a name, and none of `TFLOPS`."""
    header = unicodedata.normalize("NFKC", header).strip() if "\uff08" in header else header.strip()
    name, bracketed = _split_brackets(header)
    if bracketed is not None:
        if bracketed and not (_units_in(f"({bracketed})") or _DIRECTION.search(bracketed) or _is_ylabel(bracketed)):
            return header, Label()
        outer = read_label(f"({bracketed})")
        if bracketed in ("min", "MIN", "Min", "B", "S") and not is_quantity(name):
            return header, Label()  # a statistic, or a model's size
        return split_line_name(name, outer)
    before_slash = header.partition("/")[0]  # time/us
    text = header.replace("/", " ", 1) if is_quantity(before_slash) else _join_units(header)
    match = _LAST_WORD.search(text)
    if match and (unit := _known_unit(match[0])):
        name = text[: match.start()].rstrip(" _,:/-")
        if match[0].lower() not in _DOUBTFUL or (match[0].lower() == "s" and name and is_quantity(name)):
            return name, read_label(unit)
    return header, Label()


def split_line_name(name: str, ylabel: Label) -> tuple[str, Label]:
    """A line of one of Triton's reports may have a unit of its own, such as `Time (ms)` in a plot of TFLOPS."""
    inner_name, inner = split_header(name)
    is_acronym = re.search(r"(?<![^\W_])[A-Z]{2}$", name) and not is_quantity(inner_name or name)  # Triton NS
    if inner.unit is None or (is_acronym and ylabel.unit not in (None, inner.unit)):
        return name.rstrip("_"), ylabel
    return inner_name, inner if ylabel.unit else Label(inner.unit, ylabel.better or inner.better)


def is_quantity(name: str) -> bool:
    """Whether a name says what was measured, like `median_time`, and not what ran, like `Triton`."""
    return set(words(name)) <= _QUANTITIES


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).casefold())


def is_rate(unit: str) -> bool:
    """Whether it counts something in a span of time: `ops/s`, `ops/ms`."""
    _, slash, span = _join_units(unit).rpartition("/")
    return bool(slash) and parse_unit(span).dimension is TIME


@lru_cache(maxsize=1024)
def tidy_unit(text: str) -> str:
    """One spelling for a unit that stands alone: `µs/iter` is `us`, and `gb/s` is `GB/s`."""
    return _known_unit(_join_units(text.strip().removesuffix("."))) or " ".join(text.split())


def _is_ylabel(text: str) -> bool:
    return bool({"time", "latency", "runtime", "throughput", "bandwidth"} & set(words(text))) and is_quantity(text)


def _units_in(text: str) -> list[str]:
    text = _join_units(_DIRECTION.sub("", unicodedata.normalize("NFKC", text))).strip()
    found = []
    for match in re.finditer(r"(?:[^\W_]|[/%])+", text):
        before, after = text[: match.start()].rstrip(), text[match.end() :].lstrip()
        alone = before[-1:] in ("", "(", "[", ",") and after[:1] in ("", "(", ")", "]", ",")
        multiple = _MULTIPLE.search(before)
        if multiple and (not multiple["letter"] or re.search("/|flop", match[0], re.I)):
            continue  # M tokens/s is not tokens/s
        if before[-1:].isdigit() and not re.search(r"[^\W\d]\d+$", before):
            continue  # an amount, such as 64 KB
        whole = _known_unit(match[0])
        parts = [match[0]] if whole else match[0].split("/")
        units = [_known_unit(part) for part in parts]
        if len(parts) > 1 and not units[0]:  # time/us
            units = units[1:] if is_quantity(parts[0]) else []
        elif len(parts) > 1 and not all(units):  # ms/token is not quite a time
            units = [match[0]]
        if alone or before.lower().endswith(" in") or match[0].lower() not in _DOUBTFUL:
            found += [unit for unit in units if unit]
    return list(dict.fromkeys(found))


def _known_unit(word: str) -> str | None:
    word = unicodedata.normalize("NFKC", word).replace("μ", "u").replace("\u039c", "u")
    if parse_unit(once := _PER_CALL.sub("", word)).dimension is TIME:
        return once.lower()
    # Gb/s counts bits, but a header that was put in one letter case, or in title case, has lost the difference.
    if (match := _BYTES_IN_ANY_CASE.fullmatch(word)) and not (word[0].isupper() and word[1:].islower()):
        word = f"{match['prefix'].upper()}{match['binary'].lower()}B{'/s' if match['rate'] else ''}"
    if "flop" in word.lower() and parse_unit(word).dimension:
        return f"{word.upper().partition('FLOP')[0]}FLOPS"
    if parse_unit(word).dimension or word == "%":
        return word
    return word if _RATE.fullmatch(word) and not is_quantity(word.partition("/")[0]) else None


def _join_units(text: str) -> str:
    """`tb_per_sec`, `GB / s` and `micro seconds`, each as one word."""
    text = _SPELLED_TIME.sub(lambda found: f"{_PREFIXES[found[1].casefold()]}s", text)
    text = _SPELLED_FLOPS.sub(lambda found: _PREFIXES[found[1].casefold()], text)
    text = re.sub(rf"[\s_]per[\s_](?={_SPAN}\b)|\s*/\s*(?={_SECOND}\b)", "/", text, flags=re.I)
    return _UNDERSCORED_RATE.sub(r"\1/s", text)


def _split_brackets(text: str) -> tuple[str, str | None]:
    """The text before its last bracket, and what that holds."""
    if text.endswith((")", "]")):
        depth = 0
        for index in reversed(range(len(text))):
            depth += (text[index] in ")]") - (text[index] in "([")
            if depth == 0:
                return text[:index].strip(), text[index + 1 : -1].strip()
    return text, None

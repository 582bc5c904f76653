"""What the names in a benchmark script usually mean."""

from __future__ import annotations

import re

_WORD = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z\d]+")
_TIMES = (
    r"[mun]?s|sec|secs|seconds|msec|usec|(t|[mu]s|time)\d+|t|dt"
    r"|times?|timings?|lat|latency|latencies|dur|durations?|elapsed|runtime"
)
_FILLER = re.compile(
    rf"{_TIMES}|measurements?|measured?|samples?|results?|res|ret|rows?|out|outputs?|stats|perf|speed|total|list|all"
    r"|median|med|mean|avg|min|max|p\d\d|q\d\d|bench|benchmarks?|run|test|timeit|timer|timed|profile|get|do|gpu"
    r"|tflops|gbps|bw|cost|value|data|record|experiment|speedup|_|\d+"
)
_UNIT = re.compile(rf"([ _]+[(\[]?({_TIMES})[)\]]?)+$", re.IGNORECASE)
_PLACEHOLDER = re.compile(
    r"f|g|fn|fns|func|function|callable|call|closure|run|runner|step|once|one|single|case|config|shape|inner|only"
    r"|bench|benchmark|test|timed|work|target|to|stmt|op|impl|kernel"
)
_PROVIDER = re.compile(r"((cur|current|attn|attention)_)?(provider|backend|impl|implementation|method)(_name)?")
_LABEL = re.compile(r"(\w+_)?(name|label|desc|description|title|tag)")
_COUNT = re.compile(
    r"(?!block_|tile_)(\w+_)?(warm_?ups?|reps?|repeats?|repetitions?|n?iters?|iterations?|trials?|runs|rounds?|replays?|attempts?)"
    r"(_(ms|s|time|time_ms|steps|count|idx|within_graph))?|n_?(warmup|repeat|run|iter)s?|dry_run\w*|num_tests"
    r"|(min|max)_run_time|number|(bench|measure)_(ms|time)"
)
_SETTING = re.compile(
    r"(\w+_)?(devices?|seed|verbose|quiet|debug|dir|folder|file|filename|csv|json|jsonl|port|quantiles|[ar]tol)"
    r"|(device|gpu)(_id|_idx|_index)?|(local|global|node|[tedp]p)_rank|dev|out|output|return_mode|markdown|tol|overwrite|progress|command"
    r"|(no_|skip_|do_)?(ref_?)?(check|verify|validate|print|log|save|plot|show|export|dump|trace)(_\w+)?"
    r"|(?!(fast|slow|code|kernel)_)\w+_path|(\w+_)?(idx|index)|repro_command|generate_repro_command"
)
_KNOB = re.compile(
    r"block_?[A-Z]\w*|BLOCK_\w+|(block|tile)_[mnk]|(num_)?(stages|warps|ctas|threads)|thread_num|enable_rasteration"
)
_MEASURED = re.compile(rf"{_TIMES}|t?flops|gbps|bandwidth|bw|speedup|baseline|best")
_TIMER = re.compile(
    r"do_bench\w*|bench_gpu_time\w*|bench_kineto|timeit|(blocked|adaptive)_autorange|run_example|run_perftest"
    r"|benchmark_(forward|backward|combined|fwd_bwd|all)"
)
_TUNER = re.compile(r"_*(auto_?tune|tune)(_\w+)?|(?![bB]ench|[tT]est)\w*([tT]uner|best_(config|tactic)s?)")
_TIMING = re.compile(r"bench|tim(e|ing)|perf|profil|test|measur", re.IGNORECASE)


def without_filler(name: str) -> str:
    """Return what a variable's or function's name says of the thing timed: `torch` for `torch_time_ms`."""
    kept = [word for word in name.split("_") if word and not _FILLER.fullmatch(word.lower())]
    rest = "_".join(kept)
    return "" if len(rest) < 2 or is_placeholder(rest) else rest


def without_unit(text: str) -> str:
    """Return a result's key without the unit that ends it: `torch` for `torch_ms` or `torch (ms)`."""
    return _UNIT.sub("", text) or text


def is_placeholder(name: str) -> bool:
    """Whether the name could be any function's, as `fn` and `run_once` could."""
    return all(_PLACEHOLDER.fullmatch(word) for word in _words(name))


def is_provider(name: str) -> bool:
    return bool(_PROVIDER.fullmatch(name.lower()))


def is_label(name: str) -> bool:
    return bool(_LABEL.fullmatch(name.lower())) and name not in ("sub_label", "dtype_name", "model_name")


def is_count(name: str) -> bool:
    """Whether it says how often or how long to time."""
    return bool(_COUNT.fullmatch(name.lower()))


def is_incidental(name: str) -> bool:
    """Whether it says how to measure or report, and not what."""
    return name.startswith("_") or is_count(name) or bool(_SETTING.fullmatch(name.lower()))


def is_knob(name: str) -> bool:
    """Whether it tunes a kernel. A new value is a change to judge, and so must not start a new series."""
    return bool(_KNOB.fullmatch(name))


def is_measured(name: str) -> bool:
    return any(_MEASURED.fullmatch(word) for word in _words(name))


def is_timer(name: str) -> bool:
    return bool(_TIMER.fullmatch(name))


def is_tuner(name: str) -> bool:
    return bool(_TUNER.fullmatch(name))


def speaks_of_timing(name: str) -> bool:
    return bool(_TIMING.search(name))


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]

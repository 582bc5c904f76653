"""Measures the share of each library's benchmark scripts that `capture` covers. It needs no GPU.

    python benchmarks/capture/covered.py liger=../Liger-Kernel flashinfer=../flashinfer [--details FOLDER]

A script counts if it calls a known timer or harness. It runs unmodified in a copy of the checkout, with the library's
real timers and with stand-ins for torch and the kernels (`without_gpu.py`). It is covered if it gives a series, no
calls collide, and a second run, with other times and random numbers, gives the same names. A script that cannot run on
the stand-ins is not covered. Exits 1 if a library is below its goal.
"""

import argparse
import ast
import os
import re
import shutil
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from libraries import LIBRARIES
from without_gpu import CUT_SHORT

from kernelgauge_runners.capture.options import CaptureOptions, Job
from kernelgauge_runners.capture.supervisor import capture

KNOWN = re.compile(
    r"do_bench(_cudagraph)?|bench_gpu_time\w*|bench_kineto|Timer|benchmark_(forward|backward|fwd_bwd|combined|all)"
    r"|perf_report|run_benchmarks|run_example|(run_)?perftest|process_func"
    r"|benchmark_cuda_function_in_microseconds"  # torchao's helper around do_bench
)
LOST_SHAPE = re.compile(r"[=( ](tensor|shape|item|max)[,)]")  # in an operator's x_val
VERDICTS = ("covered", "collides", "unstable", "no series", "did not run")


@dataclass
class Run:
    series: list[str] = field(default_factory=list)
    benchmarks: set[str] = field(default_factory=set)
    problems: list[str] = field(default_factory=list)
    printed: str = ""
    has_failed: bool = False
    is_cut_short: bool = False


def is_benchmark(path):
    """Whether the file calls a known timer or harness, and does anything when it is run."""
    tree = ast.parse(path.read_bytes())
    calls = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
    own = {node.name for node in tree.body if isinstance(node, ast.FunctionDef)}
    names = {getattr(call, "id", "") for call in calls} - own | {getattr(call, "attr", "") for call in calls}
    is_timed = any(map(KNOWN.fullmatch, names))
    has_main = any(isinstance(node, ast.If) and "__main__" in ast.unparse(node.test) for node in tree.body)
    has_loop = any(isinstance(node, ast.For) for node in tree.body)
    ends_in_call = isinstance(tree.body[-1], ast.Expr) if tree.body else False
    return is_timed and (has_main or has_loop or ends_in_call)


def commands_of(library, checkout):
    if library.operators:
        found = sorted(path.parent.name for path in checkout.glob(library.operators))
        return {name: ["run.py", "--op", name, *library.arguments.get(name, "").split()] for name in found}
    paths = sorted({path for pattern in library.scripts for path in checkout.glob(pattern) if is_benchmark(path)})
    names = [str(path.relative_to(checkout)) for path in paths]
    return {name: [name, *library.arguments.get(Path(name).name, "").split()] for name in names}


def run(checkout, command, options):
    launcher = Path(__file__).resolve().with_name("without_gpu.py")
    folders = os.pathsep.join(map(str, [checkout, *options.folders]))
    job = Job((sys.executable, "-O", str(launcher), folders, str(options.seconds), *command), is_script=False)
    with tempfile.TemporaryFile() as output:
        cached = {"PYTHONPYCACHEPREFIX": options.bytecode, "PYTHONDONTWRITEBYTECODE": ""}
        capturing = CaptureOptions(
            directory=checkout, variables=cached, output=output.fileno(), probes=False, unit="ms", better="lower"
        )
        captured = capture([job], capturing, lambda _: None)
        output.seek(0)
        printed = output.read().decode(errors="replace")
    results = captured.measurement.results
    measured = [result for result in results if result.status == "ok"]
    return Run(
        series=[f"{result.cell}  {result.metric}, {result.timer}" for result in measured],
        benchmarks={result.benchmark for result in measured},
        problems=[problem for problem in captured.problems if not problem.startswith("No cells")],
        has_failed=any(result.status == "error" for result in results),
        printed=printed[-1500:],
        is_cut_short=CUT_SHORT in printed,
    )


def judge(checkout, command, options):
    first = run(checkout, command, options)
    if first.problems:
        return "collides", first
    if "--op" in command and any(map(LOST_SHAPE.search, first.series)):
        return "did not run", first
    if not first.series:
        return "did not run" if first.has_failed or first.is_cut_short else "no series", first
    if options.once:
        return "covered", first
    second = run(checkout, command, options)
    fewer, more = sorted((set(first.series), set(second.series)), key=len)
    is_same = fewer <= more if first.is_cut_short or second.is_cut_short else fewer == more
    return "covered" if is_same else "unstable", first


def measure(name, checkout, options):
    """Return each script's verdict, and its run."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, name).resolve()  # scripts write their results into the checkout
        shutil.copytree(checkout, copy, symlinks=True, ignore=shutil.ignore_patterns(".git", "3rdparty", "csrc"))
        options.bytecode = str(Path(folder, "bytecode"))
        commands = commands_of(LIBRARIES[name], copy)
        wanted = {script: words for script, words in commands.items() if re.search(options.only, script)}
        judged = {script: judge(copy, words, options) for script, words in wanted.items()}
    # A TileLang example may time only when its regression script calls it.
    reached = {benchmark for verdict, one in judged.values() if verdict == "covered" for benchmark in one.benchmarks}
    return {
        script: ("covered" if verdict == "no series" and Path(script).stem in reached else verdict, one)
        for script, (verdict, one) in judged.items()
    }


def write_details(folder, judged):
    folder.mkdir(parents=True, exist_ok=True)
    for script, (verdict, one) in judged.items():
        lines = [verdict, *one.problems, *one.series, one.printed]
        (folder / f"{script.replace('/', '+')}.txt").write_text("\n".join(lines))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkouts", nargs="+", metavar="LIBRARY=FOLDER", help=", ".join(LIBRARIES))
    parser.add_argument("--details", type=Path, help="write each script's verdict, series and last output here")
    parser.add_argument("--seconds", type=float, default=0.5, help="of processor time for each script")
    parser.add_argument("--only", default="", help="a pattern for the scripts' paths")
    parser.add_argument("--once", action="store_true", help="leave out the second run")
    options = parser.parse_args()
    checkouts = dict(text.partition("=")[::2] for text in options.checkouts)
    if wrong := [name for name, folder in checkouts.items() if name not in LIBRARIES or not Path(folder).is_dir()]:
        parser.error(f"{wrong[0]} is no known library with a folder")

    options.folders = [Path(folder).resolve() for folder in checkouts.values()]

    print(f"| library | scripts | {' | '.join(VERDICTS)} | covered, and ran to the end | share | goal |")
    print(f"|{'---|' * (len(VERDICTS) + 5)}")
    is_met = True
    for name, folder in checkouts.items():
        judged = measure(name, Path(folder), options)
        counts = Counter(verdict for verdict, _ in judged.values())
        whole = sum(
            verdict == "covered" and not (one.has_failed or one.is_cut_short) for verdict, one in judged.values()
        )
        share, goal = counts["covered"] / max(len(judged), 1), LIBRARIES[name].goal
        cells = [name, len(judged), *(counts[verdict] for verdict in VERDICTS), whole, f"{share:.0%}", f"{goal:.0%}"]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
        is_met &= share >= goal
        if options.details:
            write_details(options.details / name, judged)
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())

import sys
from pathlib import Path

import pytest

from kernelgauge.errors import UserError
from kernelgauge_runners.planning.filter_parser import parse_filter
from kernelgauge_runners.planning.plan import Unavailable, select_cells, split_available

SUITE = """
import kernelgauge as kg

@kg.benchmark(providers={"ours": abs, "theirs": kg.Provider(abs, requires=["json", "absent_library.ops"])})
@kg.axis("size", [1, 2, 3], quick=[2])
def first(size):
    return kg.Case((size,))

@kg.benchmark(providers={"ours": abs})
def second():
    return kg.Case((1,))
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write_suite(text=SUITE, name="suite.py"):
        (tmp_path / name).write_text(text)
        return str(tmp_path / name)

    return write_suite


def names(cells):
    return [str(planned.cell) for planned in cells]


def test_a_file_gives_all_its_benchmarks_with_providers_adjacent(write):
    assert names(select_cells([write()], {}, quick=True)) == [
        "first(size=2) [ours]",
        "first(size=2) [theirs]",
        "second [ours]",
    ]


def test_a_built_in_name_gives_one_benchmark_of_its_module(write):
    built_in = dict.fromkeys(["first", "second"], write())
    assert names(select_cells(["second"], built_in)) == ["second [ours]"]
    assert len(select_cells([], built_in)) == 7


def test_a_benchmark_reached_twice_is_measured_once(write):
    suite, gathering = write(name="shared_suite.py"), write("from shared_suite import first", "all.py")
    assert len(select_cells([suite, suite, gathering], {})) == 7


@pytest.mark.parametrize("function", ["lambda n: kg.Case()", "partial(lambda n: kg.Case())"])
def test_different_benchmarks_of_one_name_from_one_factory_are_refused(write, function):
    factory = f"make = lambda n: kg.benchmark(name='f', providers={{'a': abs}})(kg.axis('n', [n])({function}))"
    module = f"factory_{len(function)}"
    write(f"import kernelgauge as kg\nfrom functools import partial\n{factory}", f"{module}.py")
    with pytest.raises(UserError, match="have a benchmark called f"):
        select_cells([write(f"from {module} import make\nf = make({n})", f"s{n}.py") for n in (1, 2)], {})


def test_a_suite_does_not_move_the_working_directory(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    select_cells([write(f"{SUITE}\nimport os\nos.chdir('..')")], {})
    assert Path.cwd() == tmp_path


def test_two_benchmarks_of_one_name_are_refused(write):
    with pytest.raises(UserError, match="have a benchmark called first"):
        select_cells([write(), write(name="copy.py")], {})


def test_a_provider_without_its_module_is_left_out(write):
    available, unavailable = split_available(select_cells([write()], {}))
    assert {planned.cell.provider for planned in available} == {"ours"}
    assert unavailable == [Unavailable("first", "theirs", "absent_library.ops is not installed", 3)]


def test_a_filter_that_selects_nothing_is_refused(write):
    with pytest.raises(UserError, match="matches none of the 3 quick cells"):
        select_cells([write()], {}, quick=True, cell_filter=parse_filter("size=3"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x = 1", "has no function marked"),
        ("\nraise RuntimeError('no\\ndriver')", r"RuntimeError: no driver \(suite.py, line 2\)"),
        ("import absent_library", "No module named 'absent_library'"),
        ("def (", "SyntaxError"),
        ("raise SystemExit(0)", "SystemExit"),
        ("import pytest; pytest.importorskip('absent_library')", "could not import 'absent_library'"),
    ],
)
def test_a_broken_suite_is_named(write, text, cause):
    with pytest.raises(UserError, match=cause):
        select_cells([write(text)], {})


@pytest.mark.parametrize(
    ("suite", "cause"),
    [("rms_nrom", "did you mean rms_norm"), ("absent.py", "no suite file"), ("./", "is a folder"), ("", "called ''")],
)
def test_an_unknown_suite_is_named(write, suite, cause):
    with pytest.raises(UserError, match=cause):
        select_cells([suite], {"rms_norm": write()})

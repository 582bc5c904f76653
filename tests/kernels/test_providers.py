import shutil
import sys
from functools import partial

import pytest
import torch

from kernelgauge.document.cells import Cell
from kernelgauge.suite import Skip
from kernelgauge_kernels import SUITES
from kernelgauge_kernels.providers import compiled, library_function
from tests.kernels.suites import benchmark_called, difference_from_reference
from tests.support.requirements import missing


@pytest.fixture
def graphs(monkeypatch):
    """The input shapes of every graph that Dynamo hands to its backend."""
    shapes = []

    def backend(graph, inputs):
        shapes.append([getattr(one, "shape", "symbolic") for one in inputs])
        return graph.forward

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    return shapes


def test_every_cell_compiles_for_its_own_shape_however_many_came_before(graphs):
    sizes = range(2, 2 * torch._dynamo.config.recompile_limit)
    for size in sizes:
        assert compiled(torch.neg, "cuda")(torch.ones(size)).sum() == -size
    assert graphs == [[(size,)] for size in sizes]


def test_compile_never_falls_back_to_eager(graphs):
    function = compiled(torch.neg, "cuda")
    with torch.compiler.set_stance("force_eager"), pytest.raises(RuntimeError, match="would time eager PyTorch"):
        function(torch.ones(2))


@pytest.mark.parametrize("name", SUITES)
def test_each_operation_traces_as_one_graph(graphs, name):
    *_, params = benchmark_called(name).points(quick=True)
    assert difference_from_reference(Cell(name, params | {"batch_size": 2}, "compile"), "cpu") is None
    assert len(graphs) == 1


def test_inductor_really_builds_a_cell():
    from torch._inductor import config

    if not shutil.which("g++"):
        missing("g++")
    cell = Cell("silu_and_mul", {"dim": 64, "batch_size": 2}, "compile")
    # Inductor would first compile a probe for each kind of vector instruction, and its headers for later kernels.
    with config.patch({"cpp.vec_isa_ok": False, "cpp_cache_precompile_headers": False}):
        assert difference_from_reference(cell, "cpu") is None


def test_compile_skips_on_a_cpu_without_a_compiler(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(Skip, match="no-such-compiler is not installed"):
        compiled(torch.neg, "cpu")


@pytest.fixture
def library(tmp_path, monkeypatch):
    (tmp_path / "some_library").mkdir()
    (tmp_path / "some_library/norm.py").write_text("def rmsnorm(): return 'called'")
    (tmp_path / "some_library/broken.py").write_text("import its_missing_dependency")
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for name in ("some_library", "some_library.norm"):
        sys.modules.pop(name, None)


def test_a_function_that_has_moved_skips_but_a_broken_install_fails(library):
    assert library_function("some_library.norm", "rmsnorm")() == "called"
    for module in ("some_library.norm", "some_library.ops.gone"):
        with pytest.raises(Skip, match=f"this version of some_library has no {module}.qknorm"):
            library_function(module, "qknorm")
    with pytest.raises(ModuleNotFoundError, match="its_missing_dependency"):
        library_function("some_library.broken", "qknorm")


def test_a_library_without_the_operation_says_so():
    benchmark = benchmark_called("relu2")
    assert benchmark.providers["flashinfer"].requires == ["flashinfer"]
    with pytest.raises(Skip, match="flashinfer does not have this operation"):
        benchmark.make_function(Cell("relu2", {"dim": 8, "batch_size": 1}, "flashinfer"), "cuda")

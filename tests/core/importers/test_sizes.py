import pytest

from kernelgauge.document.schema import Result
from tests.core.importers.reading import Imported, refusal

MORE = ["free_memory", "MemAvailable", "memory.free", "min free", "headroom", "peak_memory_saved", "kv_cache_capacity"]
LESS = ["peak_memory", "memory", "binary_size", "Triton", "lock_free", "saved_activations", "cache_used", "freeze"]
MORE += ["memfree", "freemem", "usable_memory", "peak_memory_reduction"]
LESS += ["reduction_workspace", "saved_model_size", "non_free_memory"]


def table(*names):
    return f"n,{','.join(f'{name} (MiB)' for name in names)}\n1{',5.5' * len(names)}\n2{',6.5' * len(names)}\n"


def directions(content, **hints):
    return [result.better for result in Imported(content, **hints).results if result.params.get("n", 1) == 1]


@pytest.mark.parametrize("name", MORE + LESS)
def test_a_columns_name_gives_a_sizes_direction(name):
    expected = ["higher" if name in MORE else "lower"]
    assert directions(table(name)) == expected
    assert directions(f"benchmark,n,metric,value,unit\nb,1,{name},5,MiB\nb,2,{name},6,MiB\n") == expected


@pytest.mark.parametrize(
    "content",
    [
        "benchmark,n,free_memory_mib\nb,1,5\nb,2,6\n",
        "n,free_memory\n1,5 MiB\n2,6 MiB\n",
        "benchmark,n,value,unit\nfree_gpu_memory,1,5,MiB\n",
        "kv:\n     n  Triton (Free memory (MiB))\n0  1.0                         5.5\n",
        [{"name": "Free memory", "unit": "MiB", "value": 5}],
    ],
)
def test_the_name_may_stand_elsewhere(content):
    assert directions(content) == ["higher"]


@pytest.mark.parametrize("name", ["kv_cache_size", "memory_limit", "unused", "peak_free_memory", "idle_memory"])
def test_where_it_is_unclear_the_flag_decides_and_spares_the_others(name):
    assert "pass --better" in refusal(table(name))
    assert directions(table(name, "peak_memory", "free_memory"), better="higher") == ["higher", "lower", "higher"]
    assert directions(table(f"{name} (MiB, lower is better)").replace(") (MiB)", ")").replace("MiB, ", "MiB ")) == [
        "lower"
    ]


def test_the_flag_overrules_a_name_that_stands_alone():
    assert directions(table("free_memory"), better="lower") == ["lower"]


@pytest.mark.parametrize("name", ["reduction", "sum_reduction_memory", "shared_memory_reduction"])
def test_a_kernel_that_reduces_is_no_saving(name):
    assert directions(f"benchmark,n,memory_mib\n{name},1,5\n{name},2,6\n") == ["lower"]


def test_a_result_goes_by_its_names_too():
    named = [{"benchmark": "b", "metric": "free_memory"}, {"benchmark": "free_memory"}, {"benchmark": "cuda_free"}]
    assert [Result(**names, unit="MiB", value=1.0).better for names in named] == ["higher", "higher", "lower"]

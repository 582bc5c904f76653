import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelgauge.compare.report import Item
from kernelgauge.document.cells import format_params
from kernelgauge_service.verdicts.comparison_rows import matching_rows


def row(provider="triton", **params):
    return Item("same", "NVIDIA H100", "rms_norm", params, provider, True, metric="peak_memory", timer="graph-cold")


ROWS = [
    row(name="Llama 3", dim=64),
    row("tiles=2", name="Llama", dim=3),
    row("torch compile", name="Llama 3 8B", dim=640),
    row(**{"shape": "(1, 2)", "Hidden Size": 64}),
    row(name="Qwen 2.5 7B", dtype="torch.bfloat16", p=0.5),
]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("name=Llama 3", [0]),
        ('NAME = "llama 3"', [0]),
        ("name=Llama dim=3", [1]),
        ("name=Llama 3 8B, dim=640 torch", [2]),
        ("provider=torch compile", [2]),
        ("dim=64", [0]),
        ("tiles=2", [1]),
        ("shape=(1,2) hidden size=64", [3]),
        ("rms_norm(name=Llama 3, dim=64) [triton]", [0]),
        ("llama peak memory by graph-cold h100", [0, 1, 2]),
        ("name=Mistral", []),
        ("name=Qwen 2.5", [4]),
        ("dtype=bfloat16 name=qwen", [4]),
        ("name=Qwen 2", []),
        ("dtype=float16", []),
        ("dim=6", []),
        ("p=5", []),
    ],
)
def test_a_filter_reads_as_the_rows_do(text, found):
    assert matching_rows(ROWS, text) == [ROWS[index] for index in found]


@given(st.dictionaries(st.text("ab _", min_size=1), st.text('aB1 ,=("') | st.integers() | st.none(), max_size=1))
def test_a_row_is_found_by_its_own_param(params):
    own = row(**params)

    assert own in matching_rows([*ROWS, own], format_params(params))

"""A suite that takes no time, for tests of what happens around measuring."""

from tests.support.git import ScratchRepository

SMALL_SUITE = """
import os

import kernelgauge as kg

os.write(1, b"a library's banner\\n")


def wrong(x):
    return x + 1


@kg.benchmark(
    providers={
        "plain": lambda x: x + x,
        "gpu": kg.Provider(wrong, gpu_only=True),
        "vendor": kg.Provider(wrong, requires=["absent_library"]),
        **({"wrong": wrong} if os.environ.get("WITH_WRONG") else {}),
    },
    reference=lambda x: 2 * x,
)
@kg.axis("size", [8, 16, 32], quick=[8])
def double(size, device):
    import torch

    x = torch.randn(size, device=device)
    return kg.Case((x,), bytes_moved=2 * x.nbytes)
"""


def repository_with_suite(path):
    repository = ScratchRepository.create(path)
    repository.commit("Add a suite", {"suite.py": SMALL_SUITE, "kernelgauge.toml": 'suites = ["suite.py"]\n'})
    return repository

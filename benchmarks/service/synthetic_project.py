"""Post a large, seeded project of made-up runs to a server.

    python benchmarks/service/synthetic_project.py --server http://127.0.0.1:8000

It has what makes a real one costly to read: two cards of each model, slowdowns of a slice, a revert, an improvement, a
failure, a toolchain upgrade, a tag and a pull request.
"""

from __future__ import annotations

import argparse
import hashlib
import itertools
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from functools import cache, cached_property
from typing import Any

import numpy as np

from kernelgauge.client import Client

COPY_BANDWIDTH = {"NVIDIA H100 80GB HBM3": 3000.0, "NVIDIA H200": 4200.0}  # GB/s
PULL_REQUEST = 7

_AXES = {
    "dtype": ["bfloat16", "float16", "float32", "float8_e4m3", "int8"],
    "dim": [1024, 2048, 4096, 6144, 8192],
    "batch_size": [4**power // 2 or 1 for power in range(10)],
}
_PROVIDERS = {"triton": 1.0, "torch": 1.8}  # relative time
_SAMPLES = 10
_RUN_NOISE, _SAMPLE_NOISE, _CARD_OFFSET = 0.003, 0.005, 0.012
# From and until (as shares of the history), benchmark, smallest batch size, factor.
_STEPS = [(0.3, 2, 0, 512, 1.12), (0.5, 0.6, 1, 1, 1.3), (0.7, 2, 2, 1, 0.85), (0.9, 2, 3, 2048, 1.05)]
_UPGRADE_FROM, _FAILURE_FROM = 0.8, 0.95
_EDIT_EVERY = 5  # commits, after which one benchmark's Triton kernel has other code in all its cells
_TORCH_SHARES = (30, 50, 20)
_SM_COUNT = 132
_CLASSES = ("load_32", "load_128", "store_128", "shared", "barrier", "shuffle", "special", "branch", "convert")
_TYPES = {"bfloat16": "c10::BFloat16", "float16": "c10::Half", "float32": "float", "int8": "signed char"}
_LAMBDA = (
    "at::native::(anonymous namespace)::{op}_kernel(at::TensorIteratorBase&)::{{lambda()#1}}::operator()() const::"
    "{{lambda()#6}}::operator()() const::{{lambda({type})#1}}"
)
_PRODUCT = "at::native::BinaryFunctor<{type}, {type}, {type}, at::native::binary_internal::MulFunctor<float> >"
_STRIDED = (
    f"at::native::gpu_kernel_impl_nocast<{_PRODUCT} >(at::TensorIteratorBase&, {_PRODUCT} const&)"
    "::{{lambda(int)#1}}"
)
_MEAN = "at::native::ReduceOp<{type}, at::native::MeanOps<{type}, float, float, {type}>, unsigned int, {type}, 4, 4>"
_TORCH_NAMES = (
    f"void at::native::vectorized_elementwise_kernel<8, {_LAMBDA}, std::array<char*, 2ul> >"
    f"(int, {_LAMBDA}, std::array<char*, 2ul>)",
    f"void at::native::reduce_kernel<512, 1, {_MEAN} >({_MEAN})",
    f"void at::native::elementwise_kernel<128, 4, {_STRIDED}>(int, {_STRIDED})",
)


@dataclass(frozen=True)
class SyntheticProject:
    series: int = 10_000  # of each run
    commits: int = 200
    seed: int = 0
    oldest: int = 0  # below 0, uneventful commits come before the same history
    fingerprints: bool = False  # with the shares and the clock, as `kernelgauge run` records them on a GPU

    def sha(self, index: int) -> str:
        return hashlib.sha1(f"{self.seed} {index}".encode()).hexdigest()

    def documents(self, gpus: int = len(COPY_BANDWIDTH)) -> Iterator[dict[str, Any]]:
        """Each commit's runs in order, and then a pull request's."""
        for index in range(self.oldest, self.commits + 1):
            for gpu in list(COPY_BANDWIDTH)[:gpus]:
                yield self.document(index, gpu) if index < self.commits else self._pull_request(gpu)

    def document(self, index: int, gpu: str) -> dict[str, Any]:
        """The run of one commit. An index past `commits` continues the history."""
        model = list(COPY_BANDWIDTH).index(gpu)
        random = np.random.default_rng([self.seed, index % 2**32, model])
        card = int(random.integers(2))
        time = datetime(2026, 1, 1, tzinfo=timezone.utc) + timedelta(hours=5 * index)
        results = self._results(index / self.commits, gpu, 1 + card * _CARD_OFFSET, random)
        if self.fingerprints:
            self._add_fingerprints(results, index, random)
        return {
            "schema": 1,
            "id": f"synthetic/{self.seed}/{index}/{model}",
            "commit": {
                "sha": self.sha(index),
                "parents": [self.sha(index - 1)] if index > self.oldest else [],
                "branch": "main",
                "tags": ["v1.0"] if index == self.commits // 2 else [],
                "committed_at": time.isoformat(),
                "message": f"Synthetic change {index}",
            },
            "measured_at": (time + timedelta(minutes=20)).isoformat(),
            "device": {
                "name": gpu,
                "uuid": f"GPU-{model}-{card}",
                "host": f"node-{model}",
                "copy_bandwidth": COPY_BANDWIDTH[gpu],
            },
            "environment": {
                "driver": "580.178.04",
                "triton": "3.6.0" if index >= _UPGRADE_FROM * self.commits else "3.5.1",
            },
            "results": results,
        }

    def _add_fingerprints(self, results: list[dict[str, Any]], index: int, random: np.random.Generator) -> None:
        """The upgrade rebuilds every Triton kernel."""
        benchmarks, is_upgraded = self._cells[-1][0] + 1, index >= _UPGRADE_FROM * self.commits
        shares = random.dirichlet(_TORCH_SHARES, self.series).round(3).tolist()
        for result, (number, params, provider, _), own in zip(results, self._cells, shares, strict=True):
            if "status" not in result:
                edits = (index // _EDIT_EVERY - number) // benchmarks
                build = f"{edits} {is_upgraded}" if provider == "triton" else ""
                result["fingerprint"] = _fingerprint(result["benchmark"], provider, build, **params)
                result |= {"sm_clock_mhz": 1980.0, **({"kernel_shares": own} if provider == "torch" else {})}

    @cached_property
    def _cells(self) -> list[tuple[int, dict[str, Any], str, int]]:
        """Benchmark number, params, provider and bytes moved."""
        cases = [dict(zip(_AXES, values, strict=True)) for values in itertools.product(*_AXES.values())]
        every = (
            (benchmark, params, provider, params["batch_size"] * params["dim"] * (2 + benchmark % 5))
            for benchmark in itertools.count()
            for params in cases
            for provider in _PROVIDERS
        )
        return list(itertools.islice(every, self.series))

    def _results(self, progress: float, gpu: str, offset: float, random: np.random.Generator) -> list[dict[str, Any]]:
        steps = [step[2:] for step in _STEPS if step[0] <= progress < step[1]]
        true = np.array([(1.5 + size / COPY_BANDWIDTH[gpu] / 900) * _PROVIDERS[p] for _, _, p, size in self._cells])
        for changed, smallest, factor in steps:
            true[[b == changed and p == "triton" and x["batch_size"] >= smallest for b, x, p, _ in self._cells]] *= (
                factor
            )
        measured = true * offset * random.normal(1, _RUN_NOISE, self.series)
        samples = (measured[:, None] * random.normal(1, _SAMPLE_NOISE, (self.series, _SAMPLES))).round(4).tolist()
        results: list[dict[str, Any]] = [
            {"benchmark": f"kernel_{benchmark:02}", "params": params, "provider": provider}
            | {"timer": "graph-cold", "unit": "us", "samples": of_cell, "bytes_moved": size}
            for (benchmark, params, provider, size), of_cell in zip(self._cells, samples, strict=True)
        ]
        if progress >= _FAILURE_FROM:
            cell = {key: results[0][key] for key in ("benchmark", "params", "provider")}
            results[0] = cell | {"status": "error", "message": "an illegal memory access was encountered"}
        return results

    def _pull_request(self, gpu: str) -> dict[str, Any]:
        document = self.document(self.commits, gpu)
        document["commit"]["branch"] = "slower-tiles"
        document["purpose"] = "pull_request"
        document["pull_request"] = {"number": PULL_REQUEST, "base": self.sha(self.commits - 1)}
        for result in document["results"][2:100:2]:
            result["samples"] = [round(sample * 1.1, 4) for sample in result["samples"]]
        return document


@cache
def _fingerprint(benchmark: str, provider: str, build: str, dtype: str, dim: int, batch_size: int) -> dict[str, Any]:
    """As large as a real one: a Triton kernel, or three of torch's. Each `build` has other machine code."""
    if provider == "triton":
        kernel = _kernel(f"_{benchmark}_forward_kernel", f"{dtype} {dim} {build}", [batch_size, dim // 1024, 1])
        kernels = [kernel | {"config": f"BLOCK_SIZE={dim // 4}, num_warps=4, num_ctas=1, num_stages=3"}]
    else:
        names = (name.format(op=benchmark, type=_TYPES.get(dtype, "c10::Float8_e4m3fn")) for name in _TORCH_NAMES)
        kernels = [_kernel(name, build, [batch_size * dim // (1024 >> at), 1, 1]) for at, name in enumerate(names)]
    return {"kernels": kernels, "sm_count": _SM_COUNT}


def _kernel(name: str, variant: str, grid: list[int]) -> dict[str, Any]:
    digest = hashlib.sha256(f"{name} {variant}".encode()).digest()
    counts = {one: 1 + byte // 4 for one, byte in zip(_CLASSES, digest, strict=False)}
    resident = 4 + digest[-1] % 13
    return {
        "name": name,
        "grid": grid,
        "block": [128, 1, 1],
        "registers": 512 // resident,
        "shared_memory": 16 * digest[-2],
        "spills": 0,
        "code_hash": digest[:8].hex(),
        "instructions": {"all": 3 * sum(counts.values()), **counts},
        "blocks_per_sm": resident,
        "occupancy": resident / 16,
        "limited_by": "registers",
        "waves": round(grid[0] * grid[1] / (_SM_COUNT * resident), 3),
    }


def post_project(client: Client, project: SyntheticProject, gpus: int = len(COPY_BANDWIDTH)) -> None:
    """Return once every run is analysed. Runs that the server already has cost it little."""
    for document in project.documents(gpus):
        client.post_run(json.dumps(document).encode(), wait=document.get("purpose") == "pull_request")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--server", required=True)
    parser.add_argument("--project", default="synthetic")
    parser.add_argument("--series", type=int, default=SyntheticProject.series)
    parser.add_argument("--commits", type=int, default=SyntheticProject.commits)
    parser.add_argument("--gpus", type=int, choices=(1, 2), default=2)
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    with Client(flags.server, flags.project, os.environ.get("KERNELGAUGE_TOKEN")) as client:
        post_project(client, SyntheticProject(flags.series, flags.commits, flags.seed), flags.gpus)


if __name__ == "__main__":
    main()
